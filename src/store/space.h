/* space.h: whether the disk has room for new messages, beyond a reserve for draining what it holds. */
#pragma once

#include "base/base.h"

struct store;

struct space {
    bool low;
    bool tight; /* The journal is eating into the room that a checkpoint needs. */
    uint64_t free;
    uint64_t checked_ms, checked_at_bytes, checked_at_memory;
};

bool space_is_low(struct store *store);    /* Looks again if its answer may be stale. */
void space_exhausted(struct store *store); /* A write found the disk full. */
