#include "store/object.h"

#include "store/store.h"

void unit_begin(struct store *store, struct unit *unit, const struct unit_class *class) {
    *unit = (struct unit){.class = class, .epoch = store->checkpoint.epoch};
    list_append(&store->checkpoint.units, &unit->link);
}

void unit_end(struct store *store, struct unit *unit) {
    unit_touch(store, unit);
    link_remove(&unit->link);
}

void unit_owe(struct store *store, struct unit *unit) {
    unit->epoch = store->checkpoint.epoch - 1;
    link_remove(&unit->link);
    list_append(store->checkpoint.owed.next, &unit->link);
}

uint64_t object_new_id(struct store *store) { return store->next_object_id++; }

bool object_id_is_free(const struct store *store, uint64_t id) {
    return id >= OBJECT_FIRST_FREE && !object_find(store, id, NULL);
}

void object_begin(struct store *store, struct object *object, const struct unit_class *class, uint64_t id) {
    unit_begin(store, &object->unit, class);
    object->unit.transient = store->unjournaled;
    object->id = id;
    object->node = node_for(hash_id(&object->id));
    map_insert(store->env, &store->objects, &object->node);
    store->next_object_id = MAX(store->next_object_id, id + 1);
}

void object_end(struct store *store, struct object *object) {
    unit_end(store, &object->unit);
    map_remove(store->env, &store->objects, &object->node);
}

struct object *object_find(const struct store *store, uint64_t id, const struct unit_class *class) {
    struct object *object = MAP_FIND(&store->objects, hash_id(&id), struct object);
    return object && (!class || object->unit.class == class) ? object : NULL;
}
