/* trace.h: where one message stands in one subscription. */
#pragma once

#include "core/queue/receivers.h"

enum standing {
    STANDS_WAITING,
    STANDS_DELAYED,
    STANDS_PENDING,
    STANDS_ACKNOWLEDGED,
    STANDS_DEAD_LETTERED,
    STANDS_DROPPED,
    STANDS_FINISHED, /* In a way that is no longer known. */
    STANDINGS
};

struct trace {
    enum standing standing;
    uint64_t deliveries;
    uint64_t ahead;       /* Waiting: roughly how many come first. */
    uint64_t time_ms;     /* Delayed: until when. Pending: since when. */
    struct holder holder; /* Pending; its protocol is NULL if it is on its way to the dead letters. */
    const struct fate *fate;
};

/* `entry` is NULL if the message is no longer stored. The result is good until the next change. */
struct trace trace_message(const struct subscription *subscription, uint64_t offset, const struct entry *entry);
