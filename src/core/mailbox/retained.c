#include "core/mailbox/retained.h"

/* NAMESPACE_ADD_RETAINED and RETAINED_REPLACE are {id, expiry} {a letter, in two parts}. */
enum { RETAINED_DELETE = RECORD_OWN_FIRST, RETAINED_REPLACE };

static struct store *store_of(const struct retained *retained) { return &retained->space->broker->store; }

static void replace(struct retained *retained, const struct record *record) {
    size_t size = record->text[0].len + record->text[1].len;
    char *letter = mem_alloc(store_of(retained)->env, size);
    slice_copy(slice_copy(letter, record->text[0]), record->text[1]);
    mem_free(store_of(retained)->env, retained->letter.ptr);
    retained->letter = (slice){letter, size};
    retained->expires_ms = record->word[1];
    timer_set(&retained->space->broker->timers, &retained->expiry, record->word[1] ? record->word[1] : NEVER);
}

static bool apply(struct object *object, const struct record *record) {
    struct retained *retained = CONTAINER_OF(object, struct retained, object);
    if (record->type == RETAINED_REPLACE) replace(retained, record);
    if (record->type == RETAINED_DELETE) retained_destroy(retained);
    return record->type == RETAINED_REPLACE || record->type == RETAINED_DELETE;
}

static void save(struct unit *unit, struct store *store) {
    struct retained *retained = CONTAINER_OF(unit, struct retained, object.unit);
    unit_touch(store, &retained->space->object.unit);
    store_save(store, retained->space->object.id,
               RECORD(NAMESPACE_ADD_RETAINED, {retained->object.id, retained->expires_ms}, {retained->letter}));
}

static const struct unit_class retained_class = {.save = save, .apply = apply};

static void on_expiry(struct timer *timer) {
    struct retained *retained = CONTAINER_OF(timer, struct retained, expiry);
    store_change(store_of(retained), &retained->object, RECORD(RETAINED_DELETE));
}

bool retained_apply_create(struct namespace *space, const struct record *record) {
    struct store *store = &space->broker->store;
    struct hashed channel = hash_name(store->env, letter_decode(record->text[0]).routing_key);
    if (!object_id_is_free(store, record->word[0]) || map_find(&space->retained, channel)) return false;
    struct retained *retained = MAP_ADD(store->env, &space->retained, channel, struct retained);
    retained->space = space;
    retained->expiry.fire = on_expiry;
    replace(retained, record);
    word_trie_add_key(store->env, &space->retained_words, &retained->filing, channel.name);
    object_begin(store, &retained->object, &retained_class, record->word[0]);
    return true;
}

void retained_destroy(struct retained *retained) {
    struct store *store = store_of(retained);
    object_end(store, &retained->object);
    timer_set(&retained->space->broker->timers, &retained->expiry, NEVER);
    word_trie_remove(store->env, &retained->space->retained_words, &retained->filing);
    map_remove(store->env, &retained->space->retained, &retained->node);
    mem_free(store->env, retained->letter.ptr);
    mem_free(store->env, retained);
}

void retained_set(struct namespace *space, const struct letter *letter) {
    struct store *store = &space->broker->store;
    struct retained *old = MAP_FIND(&space->retained, hash_name(store->env, letter->routing_key), struct retained);
    if (letter->body.len == 0) {
        if (old) store_change(store, &old->object, RECORD(RETAINED_DELETE));
        return;
    }
    struct buf *head = &space->broker->routing.head;
    uint64_t ttl_ms = letter_ttl_ms(letter);
    buf_clear(head);
    letter_encode_head(store->env, head, letter);
    store_change(
        store, old ? &old->object : &space->object,
        RECORD(old ? RETAINED_REPLACE : NAMESPACE_ADD_RETAINED,
               {old ? 0 : object_new_id(store), ttl_ms == NEVER ? 0 : add_saturating(store->env->now_ms, ttl_ms)},
               {buf_slice(head), letter->body}));
}

void retained_search(struct namespace *space, slice pattern, void (*visit)(struct word_filing *, void *),
                     void *context) {
    word_trie_gather(space->broker->env, &space->retained_words, pattern, visit, context);
}
