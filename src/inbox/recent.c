/* recent.c: the hashes that buckets may still lack, in memory. Raising `floor` is all it takes to drop the oldest. */
#include <stdlib.h>

#include "inbox/inbox.h"

enum { FIRST_BITS = 10 };

static struct link *link_of(const struct recent *recent, uint64_t number) {
    return &recent->ring[number & ((UINT64_C(1) << recent->bits) - 1)];
}

static uint64_t chain_of(const struct recent *recent, uint32_t hash) { return (uint64_t)hash << recent->bits >> 32; }

static void append(struct recent *recent, uint32_t hash) {
    uint64_t number = ++recent->last, *head = &recent->heads[chain_of(recent, hash)];
    *link_of(recent, number) = (struct link){hash, *head > recent->floor ? (uint32_t)(number - *head) : 0};
    *head = number;
}

static status grow(struct recent *recent) {
    struct recent grown = {.bits = MAX(recent->bits + 1, FIRST_BITS), .floor = recent->floor, .last = recent->floor};
    grown.ring = calloc((size_t)1 << grown.bits, sizeof *grown.ring);
    grown.heads = calloc((size_t)1 << grown.bits, sizeof *grown.heads);
    if (!grown.ring || !grown.heads) {
        recent_clear(&grown);
        return OUT_OF_MEMORY();
    }
    while (recent->ring && grown.last < recent->last) append(&grown, link_of(recent, grown.last + 1)->hash);
    struct recent old = *recent;
    *recent = grown;
    recent_clear(&old);
    return WEIR_INBOX_OK;
}

status recent_add(struct recent *recent, uint32_t hash) {
    if (!recent->ring || (recent->last - recent->floor) >> recent->bits) TRY(grow(recent));
    append(recent, hash);
    return WEIR_INBOX_OK;
}

bool recent_next(const struct recent *recent, struct walk *walk, struct entry *entry) {
    while (recent->ring) {
        if (walk->next > MAX(walk->after, recent->floor)) {
            struct link link = *link_of(recent, walk->next);
            *entry = (struct entry){link.hash, walk->next};
            walk->next = link.back ? walk->next - link.back : 0;
            if (link.hash >= walk->low && link.hash <= walk->high) return true;
        } else {
            uint64_t chain = chain_of(recent, walk->low) + walk->chains_done++;
            if (chain > chain_of(recent, walk->high)) break;
            walk->next = recent->heads[chain];
        }
    }
    return false;
}

void recent_clear(struct recent *recent) {
    free(recent->ring);
    free(recent->heads);
    *recent = (struct recent){0};
}
