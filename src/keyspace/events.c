#include "keyspace/events.h"

#include "keyspace/keyspace.h"

enum { EVENTS_USUAL = EVENT_NEW - 1 }; /* What the letter A stands for. */

bool events_parse(slice letters, unsigned *events) {
    unsigned sum = 0;
    for (size_t i = 0; i < letters.len; i++) {
        const char *known = EVENT_LETTERS, *found = memchr(known, letters.ptr[i], sizeof EVENT_LETTERS - 1);
        if (!found && letters.ptr[i] != 'A') return false;
        sum |= found ? 1U << (found - known) : EVENTS_USUAL;
    }
    *events = sum;
    return true;
}

slice events_format(unsigned events, char room[sizeof EVENT_LETTERS]) {
    char *end = room;
    if ((events & EVENTS_USUAL) == EVENTS_USUAL) {
        *end++ = 'A';
        events &= ~(unsigned)EVENTS_USUAL;
    }
    for (unsigned i = 0; EVENT_LETTERS[i]; i++)
        if (events & 1U << i) *end++ = EVENT_LETTERS[i];
    *end = '\0';
    return slice_between(room, end);
}

static void publish(const struct database *database, slice prefix, slice subject, slice body) {
    struct keyspace *keyspace = database->keyspace;
    struct broker *broker = keyspace->broker;
    char *name = mem_alloc(broker->env, prefix.len + DECIMAL_MAX + subject.len);
    char *end = slice_copy(slice_copy(format_u64(slice_copy(name, prefix), database->number), S("__:")), subject);
    channels_publish(&keyspace->space->channels, &(struct publication){
                                                     .channel = slice_between(name, end),
                                                     .body = body,
                                                     .stays_home = true,
                                                     .after_batch = store_newest(&broker->store),
                                                     .number = ++broker->stats.published,
                                                 });
    mem_free(broker->env, name);
}

void events_publish(const struct database *database, enum event_class class, const char *event, slice key) {
    if (class != EVENT_MISS) journal_begin_batch(&database->keyspace->broker->store.journal);
    if (database->keyspace->events & EVENTS_BY_KEY) publish(database, S("__keyspace@"), key, slice_of(event));
    if (database->keyspace->events & EVENTS_BY_EVENT) publish(database, S("__keyevent@"), slice_of(event), key);
}
