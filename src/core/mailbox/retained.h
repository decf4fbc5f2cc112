/* retained.h: the last letter of a channel, kept for those who subscribe later. It is journaled, and stays in memory.
 */
#pragma once

#include "core/broker.h"

struct retained {
    struct object object;
    struct map_node node; /* Named as its channel. */
    struct namespace *space;
    struct word_filing filing;
    slice letter;        /* Encoded. */
    uint64_t expires_ms; /* Or 0. */
    struct timer expiry;
};

/* For the channel that is its routing key, until its expiration. A letter with no body leaves the channel with none. */
void retained_set(struct namespace *space, const struct letter *letter);

/* Visits the `filing` of each whose channel matches; see word_trie_gather. */
void retained_search(struct namespace *space, slice pattern, void (*visit)(struct word_filing *, void *),
                     void *context);

/* For the core's own files. */
bool retained_apply_create(struct namespace *space, const struct record *record);
void retained_destroy(struct retained *retained);
