/* latch.h: a lock for a few instructions, at a third of a mutex's cost. All zeroes is an open one. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

struct latch {
    atomic_bool shut;
};

/* Its holder may have lost its core. A yield does not help one of a lower priority; a sleep does. */
static inline void latch_shut(struct latch *latch) {
    for (unsigned tries = 0; atomic_exchange_explicit(&latch->shut, true, memory_order_acquire); tries++) {
        for (int i = 0; i < 200 && atomic_load_explicit(&latch->shut, memory_order_relaxed); i++) {
        }
        if (tries > 20)
            nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
        else if (tries > 4)
            sched_yield();
    }
}

static inline void latch_open(struct latch *latch) { atomic_store_explicit(&latch->shut, false, memory_order_release); }
