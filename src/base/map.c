#include "base/map.h"

#include <sodium/crypto_shorthash.h>

struct hashed hash_name(const struct env *env, slice name) {
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)(name.len ? name.ptr : ""), name.len,
                     env->hash_key);
    return (struct hashed){name, (uint32_t)hash};
}

static uint32_t floor_power_of_two(uint32_t value) { return 1U << (31 - __builtin_clz(value)); }

/* Buckets below width - low have been split in two by one more bit of the hash. */
static uint32_t bucket_of(const struct map *map, uint32_t hash) {
    uint32_t low = floor_power_of_two(map->width), bucket = hash & (2 * low - 1);
    return bucket < map->width ? bucket : bucket - low;
}

static void push(struct map *map, struct map_node *node) {
    struct map_node **bucket = &map->buckets[bucket_of(map, node->hash)];
    node->next = *bucket;
    *bucket = node;
}

static void push_chain(struct map *map, struct map_node *chain) {
    for (struct map_node *next; chain; chain = next) {
        next = chain->next;
        push(map, chain);
    }
}

/* For going through the buckets in order. Each node is asked for a while before it is looked at. A call
 * would be dropped, as having no effect. */
__attribute__((always_inline)) static inline void prefetch_after(const struct map *map, size_t bucket) {
    if (bucket + 16 >= map->width) return;
    const struct map_node *far = map->buckets[bucket + 16], *near = map->buckets[bucket + 8];
    __builtin_prefetch(far);
    if (!near) return;
    __builtin_prefetch(near->next);
    __builtin_prefetch(near->name);
}

static bool is_full(uint32_t width) { return (width & (width - 1)) == 0; }

static void widen(struct env *env, struct map *map) {
    if (is_full(map->width))
        map->buckets = mem_resize(env, map->buckets, MAX(2 * (size_t)map->width, 1) * sizeof(void *));
    map->buckets[map->width] = NULL;
    if (map->width++ == 0) return;
    struct map_node **source = &map->buckets[map->width - 1 - floor_power_of_two(map->width - 1)], *chain = *source;
    *source = NULL;
    prefetch_after(map, (size_t)(source - map->buckets));
    push_chain(map, chain);
}

static void narrow(struct env *env, struct map *map) {
    struct map_node *chain = map->buckets[--map->width];
    push_chain(map, chain);
    if (is_full(map->width)) map->buckets = mem_resize(env, map->buckets, map->width * sizeof(void *));
}

struct map_node *map_find(const struct map *map, struct hashed key) {
    if (map->count == 0) return NULL;
    struct map_node *node = map->buckets[bucket_of(map, key.hash)];
    while (node && !(node->hash == key.hash && slice_equal(node_name(node), key.name))) node = node->next;
    return node;
}

void map_probe(struct map_probe *probes, size_t count) {
    const struct map_probe *end = probes + count;
    for (const struct map_probe *probe = probes; probe < end; probe++)
        if (probe->map->count) __builtin_prefetch(&probe->map->buckets[bucket_of(probe->map, probe->hash)]);
    for (struct map_probe *probe = probes; probe < end; probe++) {
        probe->found = probe->map->count ? probe->map->buckets[bucket_of(probe->map, probe->hash)] : NULL;
        __builtin_prefetch(probe->found);
    }
    for (bool moved = true; moved;) { /* A step along each chain in turn. */
        moved = false;
        for (struct map_probe *probe = probes; probe < end; probe++) {
            if (!probe->found || probe->found->hash == probe->hash) continue;
            __builtin_prefetch(probe->found = probe->found->next);
            moved = true;
        }
    }
    for (const struct map_probe *probe = probes; probe < end; probe++)
        for (size_t line = 0; probe->found && line < 3; line++) __builtin_prefetch(probe->found->name + 64 * line);
}

void map_insert(struct env *env, struct map *map, struct map_node *node) {
    if (map->count++ >= map->width) widen(env, map);
    push(map, node);
}

void map_remove(struct env *env, struct map *map, struct map_node *node) {
    struct map_node **at = &map->buckets[bucket_of(map, node->hash)];
    while (*at != node) at = &(*at)->next;
    *at = node->next;
    if (--map->count == 0) {
        mem_free(env, map->buckets);
        *map = (struct map){0};
    }
    while (map->width > 4 * (uint64_t)map->count) narrow(env, map);
}

void *map_add(struct env *env, struct map *map, struct hashed key, size_t size, size_t node_at) {
    char *item = mem_alloc(env, size + key.name.len);
    memset(item, 0, size);
    slice_copy(item + size, key.name);
    struct map_node *node = (void *)(item + node_at);
    *node = node_for((struct hashed){{item + size, key.name.len}, key.hash});
    map_insert(env, map, node);
    return item;
}

struct map_node *map_next(const struct map *map, const struct map_node *node) {
    if (node && node->next) return node->next;
    for (uint32_t bucket = node ? bucket_of(map, node->hash) + 1 : 0; bucket < map->width; bucket++) {
        prefetch_after(map, bucket);
        if (map->buckets[bucket]) return map->buckets[bucket];
    }
    return NULL;
}

/* Starts at a bucket that moves with the count, so that emptying a map does not cross the same gap each time. */
struct map_node *map_any(const struct map *map) {
    return map_pick(map, map->count * 0x9e3779b97f4a7c15U >> 16);
}

struct map_node *map_pick(const struct map *map, uint64_t random) {
    if (map->count == 0) return NULL;
    uint32_t bucket = (uint32_t)random % map->width;
    while (!map->buckets[bucket]) bucket = (bucket + 1) % map->width;
    struct map_node *node = map->buckets[bucket];
    for (random >>= 32; node->next && (random & 1); random >>= 1) node = node->next;
    return node;
}

/* The cursor counts with its bits reversed, so that the buckets behind it stay behind it when they split or merge. */
uint64_t map_scan(const struct map *map, uint64_t cursor, void (*visit)(struct map_node *, void *), void *context) {
    if (map->count == 0) return 0;
    uint32_t low = floor_power_of_two(map->width);
    cursor &= low - 1;
    for (uint64_t bucket = cursor; bucket < map->width; bucket += low)
        for (struct map_node *node = map->buckets[bucket]; node; node = node->next) visit(node, context);
    uint32_t bit = low >> 1;
    for (; cursor & bit; bit >>= 1) cursor ^= bit;
    return cursor | bit;
}
