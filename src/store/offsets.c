#include "store/offsets.h"

struct stretch {
    uint64_t number, bits;
};

static uint64_t start_of(uint64_t number) { return number * OFFSETS_PER_ROW; }

/* The bits of that stretch that lie in the range, which overlaps it. */
static uint64_t mask_of(uint64_t number, uint64_t from, uint64_t to) {
    uint64_t start = start_of(number), mask = from > start ? UINT64_MAX << (from - start) : UINT64_MAX;
    return to - start < OFFSETS_PER_ROW ? mask & ~(UINT64_MAX << (to - start)) : mask;
}

static uint64_t count_bits(uint64_t bits) { return (uint64_t)__builtin_popcountll(bits); }

static struct stretch *seek(const struct table *set, uint64_t offset, struct place *at) {
    return set->rows ? table_seek(set, &(uint64_t){offset / OFFSETS_PER_ROW}, at) : NULL;
}

uint64_t offsets_add(struct table *set, uint64_t from, uint64_t to) {
    uint64_t added = 0;
    for (uint64_t number = from / OFFSETS_PER_ROW; from < to && start_of(number) < to; number++) {
        struct place at;
        struct stretch *stretch =
            table_find(set, &number, &at) ? table_edit(set, at) : table_put(set, &(struct stretch){number});
        added += count_bits(mask_of(number, from, to) & ~stretch->bits);
        stretch->bits |= mask_of(number, from, to);
    }
    return added;
}

uint64_t offsets_remove(struct table *set, uint64_t from, uint64_t to) {
    uint64_t removed = 0;
    struct place at;
    for (struct stretch *stretch = from < to ? seek(set, from, &at) : NULL;
         stretch && start_of(stretch->number) < to;) {
        uint64_t leaving = stretch->bits & mask_of(stretch->number, from, to);
        removed += count_bits(leaving);
        if (leaving == stretch->bits) {
            stretch = table_remove(set, &at);
            continue;
        }
        if (leaving) ((struct stretch *)table_edit(set, at))->bits -= leaving;
        stretch = table_next(set, &at);
    }
    return removed;
}

uint64_t offsets_count(const struct table *set, uint64_t from, uint64_t to) {
    uint64_t count = 0;
    struct place at;
    for (const struct stretch *stretch = from < to ? seek(set, from, &at) : NULL;
         stretch && start_of(stretch->number) < to; stretch = table_next(set, &at))
        count += count_bits(stretch->bits & mask_of(stretch->number, from, to));
    return count;
}

uint64_t offsets_next_in(const struct table *set, uint64_t from) {
    struct place at;
    for (const struct stretch *stretch = seek(set, from, &at); stretch; stretch = table_next(set, &at)) {
        uint64_t bits = stretch->bits & mask_of(stretch->number, from, UINT64_MAX);
        if (bits) return start_of(stretch->number) + (uint64_t)__builtin_ctzll(bits);
    }
    return UINT64_MAX;
}

uint64_t offsets_next_out(const struct table *set, uint64_t from, uint64_t to) {
    struct place at;
    for (const struct stretch *stretch = seek(set, from, &at);
         stretch && start_of(stretch->number) <= from && from < to; stretch = table_next(set, &at)) {
        uint64_t gaps = ~stretch->bits & mask_of(stretch->number, from, UINT64_MAX);
        from = start_of(stretch->number) + (gaps ? (uint64_t)__builtin_ctzll(gaps) : OFFSETS_PER_ROW);
        if (gaps) break;
    }
    return MIN(from, to);
}
