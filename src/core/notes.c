#include "core/notes.h"

/* To a topic: TOPIC_ADD_NOTE {id} {name, text}. To a note: */
enum { NOTE_SET = RECORD_OWN_FIRST /* {number, expiry} */, NOTE_DELETE };

static void destroy(struct note *note) {
    struct store *store = topic_store(note->topic);
    object_end(store, &note->object);
    timer_set(&topic_broker(note->topic)->timers, &note->expiry, NEVER);
    map_remove(store->env, &note->topic->notes, &note->node);
    mem_free(store->env, note->text.ptr);
    mem_free(store->env, note);
}

void note_delete(struct note *note) { store_change(topic_store(note->topic), &note->object, RECORD(NOTE_DELETE)); }

static void on_expiry(struct timer *timer) { note_delete(CONTAINER_OF(timer, struct note, expiry)); }

static bool apply(struct object *object, const struct record *record) {
    struct note *note = CONTAINER_OF(object, struct note, object);
    if (record->type == NOTE_DELETE) destroy(note);
    if (record->type != NOTE_SET) return record->type == NOTE_DELETE;
    note->number = record->word[0];
    if (note->expires_ms != record->word[1])
        timer_set(&topic_broker(note->topic)->timers, &note->expiry, record->word[1] ? record->word[1] : NEVER);
    note->expires_ms = record->word[1];
    return true;
}

static void save(struct unit *unit, struct store *store) {
    struct note *note = CONTAINER_OF(unit, struct note, object.unit);
    unit_touch(store, &note->topic->object.unit);
    store_save(store, note->topic->object.id,
               RECORD(TOPIC_ADD_NOTE, {note->object.id}, {node_name(&note->node), note->text}));
    store_save(store, note->object.id, RECORD(NOTE_SET, {note->number, note->expires_ms}));
}

static const struct unit_class note_class = {.save = save, .apply = apply};

struct note *note_find(const struct topic *topic, slice name) {
    return topic->notes.count ? MAP_FIND(&topic->notes, hash_name(topic_store(topic)->env, name), struct note) : NULL;
}

bool note_apply_create(struct topic *topic, const struct record *record) {
    struct store *store = topic_store(topic);
    if (!object_id_is_free(store, record->word[0]) || note_find(topic, record->text[0])) return false;
    struct note *note = MAP_ADD(store->env, &topic->notes, hash_name(store->env, record->text[0]), struct note);
    note->topic = topic;
    note->text = mem_copy(store->env, record->text[1]);
    note->expiry.fire = on_expiry;
    object_begin(store, &note->object, &note_class, record->word[0]);
    return true;
}

struct note *note_open(struct topic *topic, slice name, slice text) {
    struct note *note = note_find(topic, name);
    if (note) return note;
    store_change(topic_store(topic), &topic->object,
                 RECORD(TOPIC_ADD_NOTE, {object_new_id(topic_store(topic))}, {name, text}));
    return note_find(topic, name);
}

void note_write(struct topic *topic, slice name, slice text) {
    struct note *note = note_find(topic, name);
    if (note && !slice_equal(note->text, text)) note_delete(note);
    note_open(topic, name, text);
}

void note_set(struct note *note, uint64_t number, uint64_t expires_ms) {
    store_change(topic_store(note->topic), &note->object, RECORD(NOTE_SET, {number, expires_ms}));
}

void notes_free(struct topic *topic) {
    MAP_DRAIN (note, &topic->notes, struct note) destroy(note);
}
