/* bodies.h: small messages stored as one entry, so that a flood of them is cheap. All are bare bodies, or all letters:
 *
 *   | where each member ends, counted from the first one's start: u32 ... | (member, a zero byte) ... | */
#pragma once

#include "core/format/letter.h"
#include "store/block.h"

enum { BODIES_COUNT_MAX = 2048, BODIES_BYTES_MAX = 32 << 10 };

/* One that is being made. */
struct bodies {
    uint32_t count, size;
    bool are_letters;
    uint32_t ends[BODIES_COUNT_MAX];
    char bytes[BODIES_BYTES_MAX];
};

/* Returns where to write the new member, or NULL if it does not fit or is of the other kind. */
static inline char *bodies_extend(struct bodies *bodies, size_t size, bool is_letter) {
    if (bodies->count == BODIES_COUNT_MAX || size >= BODIES_BYTES_MAX - bodies->size ||
        (bodies->count > 0 && bodies->are_letters != is_letter))
        return NULL;
    char *member = bodies->bytes + bodies->size;
    bodies->are_letters = is_letter;
    bodies->ends[bodies->count++] = bodies->size += (uint32_t)size + 1;
    return member;
}

static inline bool bodies_add(struct bodies *bodies, slice body) {
    char *to = bodies_extend(bodies, body.len, false);
    if (to) *slice_copy(to, body) = '\0';
    return to;
}

/* It must have no priority and no expiration, which are an entry's. */
static inline bool bodies_add_letter(struct bodies *bodies, const struct letter *letter) {
    char *to = bodies_extend(bodies, letter_size(letter), true);
    if (to) *slice_copy(put_letter_head(to, letter), letter->body) = '\0';
    return to;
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
