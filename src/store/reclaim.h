/* reclaim.h: moves live messages out of packs that are mostly dead, and merges runs of small blocks. */
#pragma once

#include "store/cache.h"

struct reclaim {
    struct link unswept;   /* Backlogs that the current sweep has not finished. */
    uint64_t owner, next;  /* How far it has got in the first of them. */
    uint64_t small_blocks; /* Placed, and not yet merged or passed by a sweep... */
    uint64_t small_older;  /* ...and those of them that were there when this one began. */
    struct reader reader;
    bool sweeping;
};

void reclaim_begin(struct store *store);
bool reclaim_work(struct store *store);       /* Returns whether it could do more at once. */
bool reclaim_lags(const struct store *store); /* Small blocks come faster than they are merged. Each costs memory. */
void reclaim_tick(struct store *store);
