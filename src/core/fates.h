/* fates.h: what became of the latest messages that a subscription finished with other than by an acknowledgement.
 * It is all that a trace cannot work out from the subscription itself, and is kept in memory only. */
#pragma once

#include "base/buf.h"

struct subscription;

enum { FATES_MAX = 1 << 15 };

struct fate {
    uint64_t subscription; /* Its id. */
    uint64_t from, to;
    const char *reason;
    uint64_t time_ms;
    bool is_kept;              /* As a dead letter; otherwise it was dropped. */
    uint64_t kept_in, kept_at; /* A topic's id, or 0; and the offset there that `from` got. */
};

/* All zeroes is an empty one. */
struct fates {
    struct buf kept; /* Of struct fate, oldest first. */
};

void fates_begin(struct subscription *subscription); /* Nothing is known of what it has finished with so far. */
void fate_note(struct subscription *subscription, struct fate fate); /* Fills in whose it is, and when. */
const struct fate *fate_of(const struct subscription *subscription, uint64_t offset); /* The latest, or NULL. */
void fates_forget(struct subscription *subscription, uint64_t from); /* What is to be delivered again. */
