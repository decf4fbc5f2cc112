/* collection.h: what lists, hashes, sets and sorted sets have in common. Each is an object that one key owns.
 * A large one is neither saved nor freed at once: when its key goes it is retired, and freed between commands. */
#pragma once

#include "store/store.h"

struct keyspace;

/* The keyspace's records that make values. Its others are in keyspace.c. */
enum {
    KEYSPACE_ADD_DEQUE = RECORD_OWN_FIRST,    /* {id, chunks to come} */
    KEYSPACE_ADD_DICT = RECORD_OWN_FIRST + 8, /* {id, whether it is ranked} */
};

struct collection {
    struct object object; /* Once it is retired, only the id is left, and the unit's link serves for the queue. */
    struct keyspace *keyspace;
    struct store *store;
    size_t length;
    uint32_t retired_epoch; /* Or 0. */
};

struct collection_class {
    struct unit_class unit;
    /* Frees about `effort` elements' worth of a retired value. Returns true if that was all, the value included. */
    bool (*shed)(struct collection *value, size_t effort);
    bool (*is_small)(const struct collection *value); /* Enough so to be saved and freed at once. */
};

/* NULL if the id is taken. Otherwise `size` zeroed bytes that start with the value. */
void *collection_begin(struct keyspace *keyspace, const struct collection_class *class, uint64_t id, size_t size);
void collection_retire(struct collection *value);
void collection_shed_later(struct collection *value); /* One that is no longer, or never was, an object. */
void collections_shed(struct keyspace *keyspace, size_t effort);
bool collections_shed_some(struct keyspace *keyspace); /* Where no timer runs. Returns whether it could go on. */

/* A retired value belongs in the checkpoint that was under way, if any, and in no later one. */
static inline bool collection_is_wanted(const struct collection *value) {
    return !value->retired_epoch || value->retired_epoch == value->store->checkpoint.epoch;
}
