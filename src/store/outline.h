/* outline.h: what is remembered of a block, so that it need not be read whole again. A block has one checksum, so it
 * must be read whole once. Its *outline* then has where some of its entries start, and a checksum for each stretch
 * between those. Its *sieve* tells most payloads that it does not hold. */
#pragma once

#include "base/map.h"
#include "store/block.h"

struct store;
struct block_row;

struct outlines {
    struct map by_place;
    struct link all; /* Least lately used first. */
    size_t bytes;
    struct block *excerpt; /* What was last read by one, or NULL. */
};

void outline_draw(struct store *store, const struct block_row *row); /* Of its resident block, unless there is one. */

/* Makes the row's offsets [from, to) the excerpt. False if that would take much of the block, or any waiting. */
bool outline_read(struct store *store, uint64_t owner, const struct block_row *row, uint64_t from, uint64_t to);

static inline bool excerpt_has(const struct block *excerpt, uint64_t owner, uint64_t from, uint64_t to) {
    return excerpt && excerpt->owner == owner && from >= excerpt->first && to <= excerpt->end;
}

void sieve_draw(struct store *store, const struct block_row *row); /* Of its resident block, if there is room. */
bool sieve_rules_out(struct store *store, const struct block_row *row, slice payload);

void outlines_shrink(struct store *store, size_t bytes);
