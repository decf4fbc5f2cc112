/* depot.h: where a channel's messages wait on disk while the way to their broker is cut or busy. Each subscription
 * has its own, so they keep their order and hold up no other's. It is a topic, named `depot TAG`, and goes when empty.
 */
#pragma once

#include "network/wants.h"

struct depot {
    struct map_node node;
    struct network *network;
    uint64_t tag;
    struct topic *topic;
    struct link link; /* Among the due or the parked, unless it waits for a bridge or the disk. */
    struct sender sender;
    struct reader reader;
};

static inline struct depot *depot_find(const struct network *network, uint64_t tag) {
    return MAP_FIND(&network->depots, hash_id(&tag), struct depot);
}

bool depot_restore(struct network *network, struct topic *topic); /* False if it is not one. */
void depot_store(struct network *network, const struct heading *heading, struct cargo cargo);
void depots_retry(struct network *network); /* The ways may have changed. */
void depots_work(struct network *network);
void depots_free(struct network *network);
uint64_t depots_length(const struct network *network);
uint64_t depots_discard_parked(struct network *network); /* Those that have no way on. Returns how many messages. */
