/* dead_letter.c: where a message goes when its queue is done with it undelivered, and the history that it carries.
 * The caller takes it off the queue in the same command, so the move is atomic. */
#include "base/text.h"
#include "core/access/warrants.h"
#include "core/census.h"
#include "core/notes.h"
#include "core/queue/dispatcher.h"
#include "core/routing/schedule.h"

/* The note that lists the queues where it has died since a client last published or rejected it. x-death cannot
 * tell that, because clients copy it into what they publish. */
#define TRAIL S("died-in")

const char *const death_reasons[] = {[DIED_REJECTED] = "rejected",
                                     [DIED_GIVEN_UP] = "rejected",
                                     [DIED_EXPIRED] = "expired",
                                     [DIED_OF_LENGTH] = "maxlen",
                                     [DIED_OF_DELIVERIES] = "delivery_limit"};

static bool text_is(slice table, slice name, slice text) {
    struct value value = fields_find(table, name);
    return value_is_text(value) && slice_equal(value.bytes, text);
}

static slice deaths_in(slice headers) {
    struct value deaths = fields_find(headers, S("x-death"));
    return deaths.type == 'A' ? deaths.bytes : (slice){0};
}

bool death_would_repeat(const struct letter *letter, const struct topic *topic) {
    slice trail = fields_find(letter->notes, TRAIL).bytes;
    for (struct value name; !topic->delays_for && values_next(&trail, &name);)
        if (slice_equal(name.bytes, node_name(&topic->node))) return true;
    return false;
}

struct obituary {
    struct env *env;
    const struct letter *letter;
    struct properties properties;
    slice queue, reason;
    struct buf headers;
};

static bool is_same_death(const struct obituary *obituary, struct value death) {
    return death.type == 'F' && text_is(death.bytes, S("queue"), obituary->queue) &&
           text_is(death.bytes, S("reason"), obituary->reason);
}

static void add_new_death(struct obituary *obituary) {
    struct env *env = obituary->env;
    struct buf *out = &obituary->headers;
    struct value copies = fields_find(obituary->properties.of[HEADERS], S("CC"));
    add_text_field(env, out, S("reason"), obituary->reason);
    add_text_field(env, out, S("queue"), obituary->queue);
    add_integer_field(env, out, S("time"), 'T', (int64_t)(env->now_ms / 1000));
    add_text_field(env, out, S("exchange"), obituary->letter->exchange);
    size_t keys = open_field(env, out, S("routing-keys"), 'A');
    add_value(env, out, (struct value){'S', obituary->letter->routing_key});
    if (copies.type == 'A') buf_add(env, out, copies.bytes);
    close_sized(out, keys);
    if (obituary->properties.of[EXPIRATION].ptr)
        add_text_field(env, out, S("original-expiration"), obituary->properties.of[EXPIRATION]);
}

/* The latest death comes first. One that has happened before, in that queue for that reason, is counted up. */
static void add_deaths(struct obituary *obituary) {
    struct env *env = obituary->env;
    struct buf *out = &obituary->headers;
    slice deaths = deaths_in(obituary->properties.of[HEADERS]), earlier = {0};
    struct value death;
    for (slice rest = deaths; values_next(&rest, &death);)
        if (is_same_death(obituary, death)) earlier = death.bytes;
    int64_t count = 0;
    value_integer(fields_find(earlier, S("count")), &count);

    size_t array = open_field(env, out, S("x-death"), 'A');
    add_value(env, out, (struct value){'F'});
    size_t table = buf_len(out);
    add_integer_field(env, out, S("count"), 'l', MIN(count, INT64_MAX - 1) + 1);
    if (earlier.len == 0) add_new_death(obituary);
    for (struct field field; fields_next(&earlier, &field);)
        if (!slice_equal(field.name, S("count"))) add_field(env, out, field.name, field.value);
    close_sized(out, table);
    while (values_next(&deaths, &death))
        if (!is_same_death(obituary, death)) add_value(env, out, death);
    close_sized(out, array);
}

static void add_summary(struct obituary *obituary, slice queue_name, slice reason_name, slice exchange_name) {
    add_text_field(obituary->env, &obituary->headers, queue_name, obituary->queue);
    add_text_field(obituary->env, &obituary->headers, reason_name, obituary->reason);
    add_text_field(obituary->env, &obituary->headers, exchange_name, obituary->letter->exchange);
}

static bool is_replaced(slice name, bool readdressed) {
    return slice_equal(name, S("x-death")) ||
           (readdressed && (slice_equal(name, S("CC")) || slice_equal(name, S("BCC")))) ||
           has_prefix(name, S("x-last-death-"));
}

/* The letter with its death recorded and its expiration gone. Its properties are in `room`. */
static struct letter record_death(const struct dispatcher *dispatcher, const struct letter *letter, enum death death,
                                  struct buf *room) {
    struct obituary obituary = {dispatcher_broker(dispatcher)->env, letter,
                                .queue = node_name(&dispatcher->subscription->topic->node),
                                .reason = slice_of(death_reasons[death])};
    properties_parse(letter->properties, &obituary.properties);
    slice headers = obituary.properties.of[HEADERS];
    bool died_before = fields_find(headers, S("x-first-death-queue")).type;
    for (struct field field; fields_next(&headers, &field);)
        if (!is_replaced(field.name, dispatcher->policy->dead_letter_key.type))
            add_field(obituary.env, &obituary.headers, field.name, field.value);
    add_deaths(&obituary);
    if (!died_before)
        add_summary(&obituary, S("x-first-death-queue"), S("x-first-death-reason"), S("x-first-death-exchange"));
    add_summary(&obituary, S("x-last-death-queue"), S("x-last-death-reason"), S("x-last-death-exchange"));
    if (!dispatcher->queue)
        add_text_field(obituary.env, &obituary.headers, DEATH_SUBSCRIPTION_HEADER,
                       node_name(&dispatcher->subscription->node));

    struct letter dead = *letter;
    obituary.properties.of[HEADERS] = buf_slice(&obituary.headers);
    obituary.properties.of[EXPIRATION] = (slice){0};
    letter_set_properties(obituary.env, &dead, &obituary.properties, room);
    buf_free(obituary.env, &obituary.headers);
    return dead;
}

/* The notes that the letter has after this death. They are in `out`. */
static slice note_death(const struct dispatcher *dispatcher, slice notes, enum death death, struct buf *out) {
    struct env *env = dispatcher_broker(dispatcher)->env;
    struct value bcc = fields_find(notes, S("BCC"));
    if (bcc.type && !dispatcher->policy->dead_letter_key.type) add_field(env, out, S("BCC"), bcc);
    if (death != DIED_REJECTED && death != DIED_GIVEN_UP) {
        size_t trail = open_field(env, out, TRAIL, 'A');
        buf_add(env, out, fields_find(notes, TRAIL).bytes);
        add_value(env, out, (struct value){'S', node_name(&dispatcher->subscription->topic->node)});
        close_sized(out, trail);
    }
    return buf_slice(out);
}

/* What that queue's own policy has put out is dropped: taking it back would never end. */
struct topic *post_to_last_resort(struct namespace *space, const struct letter *letter) {
    struct topic *topic = topic_find(space, hash_name(space->broker->env, DEAD_LETTER_QUEUE));
    if (topic && death_would_repeat(letter, topic)) {
        space->broker->stats.dropped++;
        return NULL;
    }
    if (!topic || queue_was_deleted(topic))
        topic = queue_declare(space, DEAD_LETTER_QUEUE, QUEUE_DURABLE, S(""))->topic;
    post_to_topic(topic, letter);
    return topic;
}

bool keeps_dead(const struct dispatcher *dispatcher, enum death death) {
    return dispatcher->policy->dead_letter_exchange.type || death == DIED_OF_DELIVERIES || death == DIED_GIVEN_UP ||
           dispatcher->subscription->topic->delays_for;
}

bool death_must_wait(struct dispatcher *dispatcher, enum death death) {
    const struct broker *broker = dispatcher_broker(dispatcher);
    const struct store *store = &broker->store;
    bool must = broker_memory_left(broker) == 0 && keeps_dead(dispatcher, death) &&
                (store_lags(store, true) || store->cache.new_bytes > store->options.new_bytes);
    dispatcher->deaths_wait |= must;
    return must;
}

struct topic *dead_letter(struct dispatcher *dispatcher, const struct letter *letter,
                          enum death death) { // NOLINT(misc-no-recursion): see post
    struct namespace *space = dispatcher->subscription->topic->space;
    struct store *store = topic_store(dispatcher->subscription->topic);
    const struct policy *policy = dispatcher->policy;
    if (!keeps_dead(dispatcher, death)) return NULL;
    struct buf room = {0}, notes = {0};
    struct posting posting = {record_death(dispatcher, letter, death, &room), .has_died = true,
                              .after_batch = journal_begin_batch(&store->journal)};
    struct posted posted = {0};
    posting.letter.notes = note_death(dispatcher, letter->notes, death, &notes);
    bool is_closed = dispatcher->queue && way_on_is_closed(&dispatcher->queue->as_destination);
    if (policy->dead_letter_exchange.type && !is_closed) {
        posting.letter.exchange = policy->dead_letter_exchange.bytes;
        if (policy->dead_letter_key.type) posting.letter.routing_key = policy->dead_letter_key.bytes;
        if (policy->makes_dead_letter_topic) topic_open(space, posting.letter.routing_key, 0);
        posting.exchange = exchange_find(space, posting.letter.exchange);
        properties_parse(posting.letter.properties, &posting.properties);
        if (posting.exchange || posting.letter.exchange.len == 0) posted = post(space, &posting);
    }
    struct topic *kept_in = posted.last_stored;
    if (posted.refused || !(posted.stored || posted.heard)) kept_in = post_to_last_resort(space, &posting.letter);
    if (kept_in) note_open(kept_in, DEAD_LETTERS_NOTE, S(""));
    TALLY(dispatcher->subscription, dead_lettered, 1);
    buf_free(store->env, &notes);
    buf_free(store->env, &room);
    return kept_in;
}

/* Its delay is made negative, so that it is not delayed again should it come back. */
static void release_delayed(struct exchange *exchange, struct letter letter) {
    struct store *store = &exchange->space->broker->store;
    struct buf room = {0};
    int64_t delay = -(int64_t)letter_delay_ms(letter_headers(&letter));
    char type = delay >= INT32_MIN ? 'I' : 'l'; /* pika reads the wide type as unsigned. */
    letter_set_integer_header(store->env, &letter, S("x-delay"), type, delay, &room);
    struct posting posting = {letter, exchange, .after_batch = journal_begin_batch(&store->journal)};
    properties_parse(letter.properties, &posting.properties);
    struct posted posted = post(exchange->space, &posting);
    if (posted.refused > posted.dead_lettered)
        post_to_last_resort(exchange->space, &letter); /* Its publisher has gone. */
    buf_free(store->env, &room);
}

struct topic *dead_letter_entry(struct dispatcher *dispatcher, const struct entry *entry, enum death death) {
    struct env *env = dispatcher_broker(dispatcher)->env;
    struct buf room = {0};
    struct topic *kept_in = NULL;
    struct entry copy = entry_alone(*entry); /* It may be posted to the block that it is in. */
    copy.payload = mem_copy(env, copy.payload);
    struct letter letter = topic_letter(dispatcher->subscription->topic, &copy, &room);
    struct exchange *delayer = dispatcher->subscription->topic->delays_for;
    if (!delayer)
        kept_in = dead_letter(dispatcher, &letter, death);
    else if (!schedule_made(&letter))
        release_delayed(delayer, letter);
    else if (!schedule_release(delayer->space, &letter, entry->due_ms))
        post_to_last_resort(delayer->space, &letter);
    mem_free(env, copy.payload.ptr);
    buf_free(env, &room);
    return kept_in;
}
