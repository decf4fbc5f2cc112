#include "keyspace/collection.h"

#include "keyspace/keyspace.h"

enum { EFFORT_PER_MS = 4096 };

static const struct collection_class *class_of(const struct collection *value) {
    return CONTAINER_OF(value->object.unit.class, const struct collection_class, unit);
}

void *collection_begin(struct keyspace *keyspace, const struct collection_class *class, uint64_t id, size_t size) {
    struct store *store = &keyspace->broker->store;
    if (!object_id_is_free(store, id)) return NULL;
    struct collection *value = mem_zalloc(store->env, size);
    value->keyspace = keyspace;
    value->store = store;
    object_begin(store, &value->object, &class->unit, id);
    return value;
}

static bool is_being_saved(const struct collection *value) {
    const struct store *store = value->store;
    return store->phase == STORE_RUNNING && store->checkpoint.phase == CHECKPOINT_SAVING && collection_is_wanted(value);
}

void collections_shed(struct keyspace *keyspace, size_t effort) {
    struct collection *value = LIST_FRONT(&keyspace->retired, struct collection, object.unit.link);
    if (!value || is_being_saved(value)) return;
    link_remove(&value->object.unit.link);
    if (!class_of(value)->shed(value, effort)) list_append(keyspace->retired.next, &value->object.unit.link);
}

static void shed_soon(struct keyspace *keyspace) {
    if (!list_empty(&keyspace->retired))
        timer_set(&keyspace->broker->timers, &keyspace->shedding, keyspace->broker->env->now_ms + 1);
}

bool collections_shed_some(struct keyspace *keyspace) {
    for (int step = 0; step < 32 && !list_empty(&keyspace->retired); step++)
        collections_shed(keyspace, EFFORT_PER_MS / 32);
    const struct collection *next = LIST_FRONT(&keyspace->retired, struct collection, object.unit.link);
    return next && !is_being_saved(next);
}

static void on_shedding(struct timer *timer) {
    struct keyspace *keyspace = CONTAINER_OF(timer, struct keyspace, shedding);
    collections_shed_some(keyspace);
    shed_soon(keyspace);
}

void collection_shed_later(struct collection *value) {
    list_append(&value->keyspace->retired, &value->object.unit.link);
    value->keyspace->shedding.fire = on_shedding;
    shed_soon(value->keyspace);
}

void collection_retire(struct collection *value) {
    struct store *store = value->store;
    object_end(store, &value->object);
    value->retired_epoch = store->checkpoint.epoch;
    if (store->phase != STORE_RUNNING || value->object.unit.transient || class_of(value)->is_small(value))
        class_of(value)->shed(value, SIZE_MAX);
    else
        collection_shed_later(value);
}
