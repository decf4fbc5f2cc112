/* waiting.h: consumers that pull, and wait for something to happen to a name, which need not exist yet.
 * A signal only takes note. The waiters are woken between commands, longest waiting first. */
#pragma once

#include "base/map.h"

struct broker;

struct waiter {
    /* Either calls waiter_cancel and returns true, or returns false to keep its place. */
    bool (*wake)(struct waiter *waiter);
    struct wait *waits;
};

/* Waiters that give the same `want` compete: once one of them stays, the rest are not woken. */
enum { WANT_ALONE = 0 };

/* `names` is a map that only these functions touch. */
void waiter_add(struct broker *broker, struct waiter *waiter, struct map *names, struct hashed name, uint64_t want);
void waiter_cancel(struct broker *broker, struct waiter *waiter);
void waiters_signal(struct broker *broker, const struct map *names, struct hashed name);
void waiters_wake(struct broker *broker);
