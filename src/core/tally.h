/* tally.h: what has happened to messages since the broker started. Nothing here is stored. */
#pragma once

#include "base/base.h"

struct tally {
    uint64_t delivered, redelivered, acknowledged, dead_lettered, dropped;
};

/* Counts for the subscription and for its broker. */
#define TALLY(subscription, what, count) \
    ((subscription)->tally.what += (count), topic_broker((subscription)->topic)->stats.what += (count))

/* Turns a counter into a rate, at no cost until someone looks. All zeroes is a new one. */
struct meter {
    uint64_t count, ms;
    double per_second;
};

/* The mean since the last look that was a second ago or more; 0 at the first. */
static inline double meter_read(struct meter *meter, uint64_t count, uint64_t now_ms) {
    if (now_ms - meter->ms < 1000) return meter->per_second;
    double rate = meter->ms && count > meter->count ? (double)(count - meter->count) / (double)(now_ms - meter->ms) : 0;
    *meter = (struct meter){count, now_ms, 1000 * rate};
    return meter->per_second;
}
