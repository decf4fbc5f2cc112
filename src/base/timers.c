#include "base/timers.h"

struct deadline {
    uint64_t due_ms;
    struct timer *timer;
};

static struct deadline *heap_of(const struct timers *timers) { return BUF_ITEMS(&timers->heap, struct deadline); }

static size_t count_of(const struct timers *timers) { return BUF_COUNT(&timers->heap, struct deadline); }

static void put(struct deadline *heap, size_t at, struct deadline deadline) {
    heap[at] = deadline;
    deadline.timer->slot = at + 1;
}

/* Fills the hole at `at` with `deadline`, moving the hole up or down as far as order demands. */
static void settle(struct timers *timers, size_t at, struct deadline deadline) {
    struct deadline *heap = heap_of(timers);
    size_t count = count_of(timers);
    for (; at > 0 && heap[(at - 1) / 2].due_ms > deadline.due_ms; at = (at - 1) / 2) put(heap, at, heap[(at - 1) / 2]);
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && heap[child + 1].due_ms < heap[child].due_ms) child++;
        if (heap[child].due_ms >= deadline.due_ms) break;
        put(heap, at, heap[child]);
    }
    put(heap, at, deadline);
}

static void cancel(struct timers *timers, struct timer *timer) {
    struct deadline last = heap_of(timers)[count_of(timers) - 1];
    timers->heap.tail -= sizeof last;
    if (last.timer != timer) settle(timers, timer->slot - 1, last);
    timer->slot = 0;
    if (count_of(timers) == 0) buf_free(timers->env, &timers->heap);
}

void timer_set(struct timers *timers, struct timer *timer, uint64_t due_ms) {
    if (due_ms == NEVER) {
        if (timer->slot) cancel(timers, timer);
        return;
    }
    struct deadline deadline = {due_ms, timer};
    if (!timer->slot) {
        BUF_PUSH(timers->env, &timers->heap, struct deadline, deadline);
        timer->slot = count_of(timers);
    }
    settle(timers, timer->slot - 1, deadline);
}

uint64_t timer_due(const struct timers *timers, const struct timer *timer) {
    return timer->slot ? heap_of(timers)[timer->slot - 1].due_ms : NEVER;
}

uint64_t timers_next_due(const struct timers *timers) { return count_of(timers) ? heap_of(timers)->due_ms : NEVER; }

void timers_fire(struct timers *timers, size_t count_max) {
    while (count_max-- > 0 && timers_next_due(timers) <= timers->env->now_ms) {
        struct timer *timer = heap_of(timers)->timer;
        cancel(timers, timer);
        timer->fire(timer);
    }
}
