/* object.h: how durable state plugs into the store.
 *
 * A unit is a piece of state small enough to save at once. A checkpoint shows every unit as it was when the checkpoint
 * began, yet saves them a few at a time: so whoever is about to change or free a unit calls unit_touch first, which
 * saves it on the spot if it is still owed.
 *
 * An object is a unit with an id, to which records are addressed. Its `apply` is the only code that changes it,
 * whether the record is new, replayed from the journal, or read from the state file. */
#pragma once

#include "base/buf.h"
#include "base/list.h"
#include "base/map.h"
#include "store/record.h"

struct store;
struct unit;
struct object;

struct unit_class {
    /* Calls store_save with records that rebuild the unit, after touching any unit that they depend on. May be NULL. */
    void (*save)(struct unit *unit, struct store *store);
    /* Objects that take records. Never reads a pack. Returns false, having changed nothing, if the record makes no
     * sense. */
    bool (*apply)(struct object *object, const struct record *record);
    /* Objects only, and optional: what to call it in a report of damage. */
    void (*describe)(struct object *object, struct buf *out);
};

struct unit {
    struct link link;
    const struct unit_class *class;
    uint32_t epoch; /* Of the last checkpoint that has no more need of it. */
    bool transient; /* It is neither journaled nor saved, so a restart does not find it. */
    bool is_owned;  /* By another unit, which alone may end it. */
};

struct object {
    struct unit unit;
    struct map_node node;
    uint64_t id;
};

enum { OBJECT_DEFAULT_NAMESPACE = 1, OBJECT_KEYSPACE, OBJECT_BROKER, OBJECT_USERS, OBJECT_FIRST_FREE = 16 };

void unit_begin(struct store *store, struct unit *unit, const struct unit_class *class);
void unit_end(struct store *store, struct unit *unit); /* Call it while the unit is still whole. */
/* From a `save` that leaves work over: the checkpoint under way saves this unit next, even if it already has. */
void unit_owe(struct store *store, struct unit *unit);

uint64_t object_new_id(struct store *store); /* Never one that was used before. */
bool object_id_is_free(const struct store *store, uint64_t id);
void object_begin(struct store *store, struct object *object, const struct unit_class *class, uint64_t id);
void object_end(struct store *store, struct object *object);
struct object *object_find(const struct store *store, uint64_t id, const struct unit_class *class); /* NULL: any. */

/* For types whose object is called `object`. */
#define OBJECT_FIND(store, id, class, type) ((type *)item_around(object_find(store, id, class), offsetof(type, object)))
