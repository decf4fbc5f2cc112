/* bodies.h: messages that have nothing but a body, stored as one entry so that a flood of small ones is cheap:
 *
 *   | where each member ends, counted from the first one's start: u32 ... | (body, a zero byte) ... | */
#pragma once

#include "store/block.h"

enum { BODIES_COUNT_MAX = 2048, BODIES_BYTES_MAX = 32 << 10 };

/* One that is being made. */
struct bodies {
    uint32_t count, size;
    uint32_t ends[BODIES_COUNT_MAX];
    char bytes[BODIES_BYTES_MAX];
};

static inline bool bodies_add(struct bodies *bodies, slice body) {
    if (bodies->count == BODIES_COUNT_MAX || body.len >= BODIES_BYTES_MAX - bodies->size) return false;
    *slice_copy(bodies->bytes + bodies->size, body) = '\0';
    bodies->ends[bodies->count++] = bodies->size += (uint32_t)body.len + 1;
    return true;
}

static inline uint32_t bodies_start(const char *ends, uint32_t member) {
    uint32_t start = 0;
    if (member > 0) memcpy(&start, ends + (member - 1) * sizeof start, sizeof start);
    return start;
}

/* `count` neighbouring members from the entry's own on, each with its zero byte. */
static inline slice bodies_run(const struct entry *entry, uint32_t count) {
    const char *ends = entry->payload.ptr, *bytes = ends + entry_span(entry) * sizeof(uint32_t);
    return slice_between(bytes + bodies_start(ends, entry->member), bytes + bodies_start(ends, entry->member + count));
}
