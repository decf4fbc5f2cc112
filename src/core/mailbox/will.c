#include "core/mailbox/will.h"

#include "core/mailbox/retained.h"
#include "core/routing/post.h"

enum { WILL_DELETE = RECORD_OWN_FIRST, WILL_ARM /* {due} */ };

static struct store *store_of(const struct will *will) { return &will->space->broker->store; }

static void arm(struct will *will, uint64_t due_ms) {
    will->due_ms = due_ms;
    timer_set(&will->space->broker->timers, &will->timer, due_ms ? due_ms : NEVER);
}

static bool apply(struct object *object, const struct record *record) {
    struct will *will = CONTAINER_OF(object, struct will, object);
    if (record->type == WILL_ARM) arm(will, record->word[0]);
    if (record->type == WILL_DELETE) will_destroy(will);
    return record->type == WILL_ARM || record->type == WILL_DELETE;
}

/* NAMESPACE_ADD_WILL is {id, retains, delay, due} {name, letter}. */
static void save(struct unit *unit, struct store *store) {
    struct will *will = CONTAINER_OF(unit, struct will, object.unit);
    unit_touch(store, &will->space->object.unit);
    store_save(store, will->space->object.id,
               RECORD(NAMESPACE_ADD_WILL, {will->object.id, will->retains, will->delay_ms, will->due_ms},
                      {node_name(&will->node), will->letter}));
}

static const struct unit_class will_class = {.save = save, .apply = apply};

static void publish(struct will *will) {
    struct letter letter = letter_decode(will->letter);
    if (will->retains) retained_set(will->space, &letter);
    post_to_channel(will->space, letter.routing_key, &letter, store_newest(store_of(will)));
    will_cancel(will);
}

static void on_due(struct timer *timer) { publish(CONTAINER_OF(timer, struct will, timer)); }

struct will *will_find(const struct namespace *space, slice name) {
    return space->wills.count ? MAP_FIND(&space->wills, hash_name(space->broker->env, name), struct will) : NULL;
}

bool will_apply_create(struct namespace *space, const struct record *record) {
    struct store *store = &space->broker->store;
    if (!object_id_is_free(store, record->word[0]) || will_find(space, record->text[0])) return false;
    struct will *will = MAP_ADD(store->env, &space->wills, hash_name(store->env, record->text[0]), struct will);
    will->space = space;
    will->letter = mem_copy(store->env, record->text[1]);
    will->retains = record->word[1];
    will->delay_ms = record->word[2];
    will->timer.fire = on_due;
    arm(will, record->word[3]);
    object_begin(store, &will->object, &will_class, record->word[0]);
    return true;
}

void will_destroy(struct will *will) {
    struct store *store = store_of(will);
    object_end(store, &will->object);
    arm(will, 0);
    map_remove(store->env, &will->space->wills, &will->node);
    mem_free(store->env, will->letter.ptr);
    mem_free(store->env, will);
}

void will_make(struct mailbox *mailbox, const struct letter *letter, bool retains, uint64_t delay_ms) {
    struct store *store = &mailbox->space->broker->store;
    struct buf encoded = {0};
    letter_encode_head(store->env, &encoded, letter);
    buf_add(store->env, &encoded, letter->body);
    store_change(store, &mailbox->space->object,
                 RECORD(NAMESPACE_ADD_WILL, {object_new_id(store), retains, delay_ms},
                        {node_name(&mailbox->node), buf_slice(&encoded)}));
    buf_free(store->env, &encoded);
}

void will_cancel(struct will *will) { store_change(store_of(will), &will->object, RECORD(WILL_DELETE)); }

void will_set_off(struct will *will, uint64_t delay_ms_max) {
    uint64_t delay_ms = MIN(will->delay_ms, delay_ms_max);
    if (delay_ms == 0)
        publish(will);
    else
        store_change(store_of(will), &will->object, RECORD(WILL_ARM, {store_of(will)->env->now_ms + delay_ms}));
}

void wills_set_off_unarmed(struct namespace *space) {
    MAP_EACH (will, &space->wills, struct will)
        if (!will->due_ms) store_change(store_of(will), &will->object, RECORD(WILL_ARM, {store_of(will)->env->now_ms}));
}
