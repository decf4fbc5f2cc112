/* offsets.h: a set of offsets, as a table with a row of 64 bits for each stretch that has a member. */
#pragma once

#include "store/table.h"

#define OFFSETS_PER_ROW ((uint64_t)64)

#define OFFSETS_SHAPE(its_tag) \
    { .tag = (its_tag), .words = 2, .key_words = 1, .saved_words = 2 }

/* Ranges are [from, to). These return how many offsets came or went. */
uint64_t offsets_add(struct table *set, uint64_t from, uint64_t to);
uint64_t offsets_remove(struct table *set, uint64_t from, uint64_t to);

uint64_t offsets_count(const struct table *set, uint64_t from, uint64_t to);
uint64_t offsets_next_in(const struct table *set, uint64_t from);               /* UINT64_MAX if there is none. */
uint64_t offsets_next_out(const struct table *set, uint64_t from, uint64_t to); /* The first non-member, or `to`. */

static inline bool offsets_has(const struct table *set, uint64_t offset) {
    return set->rows && offsets_next_out(set, offset, offset + 1) != offset;
}
