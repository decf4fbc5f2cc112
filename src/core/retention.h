/* retention.h: limits that the configuration and named policies put on topics by name. The oldest messages go first. */
#pragma once

#include "base/timers.h"
#include "store/cache.h"

struct broker;
struct topic;

enum retention_limit { RETAIN_COUNT, RETAIN_BYTES, RETAIN_AGE_MS, RETENTION_LIMITS };

/* Each of a topic's limits comes from the last rule for it whose pattern matches. */
struct retention_rule {
    slice pattern;
    enum retention_limit limit;
    uint64_t value; /* 0: no limit. */
};

struct retention {
    struct link due; /* Topics that may be over a limit. */
    struct reader reader;
};

static inline bool retention_has_work(const struct retention *retention) {
    return !list_empty(&retention->due) && !retention->reader.awaited;
}

void retention_assign(struct topic *topic); /* Its name, its queue or the rules have changed. */
void retention_forget(struct topic *topic);
void retention_note_append(struct topic *topic);
void retention_note_consumption(struct topic *topic);
void retention_work(struct broker *broker);
