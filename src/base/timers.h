/* timers.h: a heap of deadlines on the broker's clock, for those that must outlast a restart. */
#pragma once

#include "base/buf.h"

struct timer {
    void (*fire)(struct timer *timer);
    size_t slot; /* One more than its place in the heap; 0 while it is not set. */
};

struct timers {
    struct env *env;
    struct buf heap;
};

void timer_set(struct timers *timers, struct timer *timer, uint64_t due_ms); /* NEVER cancels. */
uint64_t timer_due(const struct timers *timers, const struct timer *timer);
uint64_t timers_next_due(const struct timers *timers);
void timers_fire(struct timers *timers, size_t count_max); /* A timer is no longer set when it fires. */
