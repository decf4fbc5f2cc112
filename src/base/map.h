/* map.h: a hash map from names to items that hold their own node. All zeroes is an empty one.
 * It grows and shrinks by one bucket at a time (linear hashing), so no change ever pauses to rehash. */
#pragma once

#include "base/env.h"

struct map_node {
    struct map_node *next;
    const char *name; /* The item owns the bytes. */
    uint32_t name_len;
    uint32_t hash;
};

struct map {
    struct map_node **buckets;
    uint32_t count;
    uint32_t width; /* Buckets in use. */
};

/* A name with its hash, so that several look-ups pay for one. */
struct hashed {
    slice name;
    uint32_t hash;
};

struct hashed hash_name(const struct env *env, slice name); /* Keyed, since clients choose names. */

static inline slice node_name(const struct map_node *node) { return (slice){node->name, node->name_len}; }

static inline struct hashed node_hashed(const struct map_node *node) {
    return (struct hashed){node_name(node), node->hash};
}

struct map_node *map_find(const struct map *map, struct hashed key);
void map_insert(struct env *env, struct map *map, struct map_node *node); /* Its name must be new. */
void map_remove(struct env *env, struct map *map, struct map_node *node); /* An empty map holds no memory. */

/* Look-ups in a large map mostly wait for memory, and those that are known ahead can wait together. */
enum { MAP_PROBES_MAX = 32 };

struct map_probe {
    const struct map *map;
    uint32_t hash;
    const struct map_node *found; /* Afterwards: likely what a look-up will find, or NULL. */
};

static inline bool map_is_large(const struct map *map) { return map->count >= 16384; }

void map_probe(struct map_probe *probes, size_t count); /* Brings what they need into the processor's cache. */

/* A zeroed item of `size` bytes, with a copy of the name behind it and its node, at `node_at`, inserted. */
void *map_add(struct env *env, struct map *map, struct hashed key, size_t size, size_t node_at);

/* The node after `node`, or the first after NULL. Any change to the map ends a walk. */
struct map_node *map_next(const struct map *map, const struct map_node *node);
struct map_node *map_any(const struct map *map); /* NULL if empty. Cheap enough to empty a map with. */
struct map_node *map_pick(const struct map *map, uint64_t random);

/* Visits a few nodes and returns the cursor to go on from; it starts and ends at 0. A node that stays in the map is
 * visited at least once, however the map changes between calls. */
uint64_t map_scan(const struct map *map, uint64_t cursor, void (*visit)(struct map_node *, void *), void *context);

/* For items whose node is called `node`. */
#define MAP_ITEM(found, type) ((type *)item_around(found, offsetof(type, node)))
#define MAP_FIND(map, key, type) MAP_ITEM(map_find(map, key), type)
#define MAP_ADD(env, map, key, type) ((type *)map_add(env, map, key, sizeof(type), offsetof(type, node)))
#define MAP_EACH(item, map, type) \
    for (type *item = MAP_ITEM(map_next(map, NULL), type); item; item = MAP_ITEM(map_next(map, &item->node), type))
#define MAP_DRAIN(item, map, type) for (type * item; (item = MAP_ITEM(map_any(map), type));)

/* The key for a number that weir chose itself. It points at `id`, which must stay where it is. */
static inline struct hashed hash_id(const uint64_t *id) {
    uint64_t spread = *id * 0x9e3779b97f4a7c15U; /* Only its highest bits are even, and buckets go by the lowest. */
    return (struct hashed){{(const char *)id, sizeof *id},
                           (uint32_t)((spread ^ spread >> 32) * 0x9e3779b97f4a7c15U >> 32)};
}

static inline struct map_node node_for(struct hashed key) {
    return (struct map_node){.name = key.name.ptr, .name_len = (uint32_t)key.name.len, .hash = key.hash};
}
