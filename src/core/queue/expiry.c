/* expiry.c: messages die on time wherever they stand in the queue, though memory holds only one time for each block. */
#include "core/queue/dispatcher.h"

enum { SWEEP_WORK = 16, DEATH_WORK = 2, SPARED_PER_MS = 4 };

struct sweep {
    uint64_t first; /* Of the block, when it was scheduled. */
    uint64_t due_ms;
};

struct sweep_by_time {
    uint64_t due_ms, first;
};

static const struct table_shape sweep_shape = {.words = 2, .key_words = 1};
static const struct view_shape by_time_shape = {{.words = 2, .key_words = 2}, {1, 0}};

uint64_t expiry_of(const struct dispatcher *dispatcher, const struct entry *entry) {
    const struct policy *policy = dispatcher->policy;
    uint64_t own_ms =
        entry->due_ms && !entry->delayed && dispatcher->queue && policy->type != QUEUE_STREAM ? entry->due_ms : NEVER;
    return MIN(own_ms, add_saturating(entry->time_ms, policy->message_ttl_ms));
}

static void unschedule(struct dispatcher *dispatcher, const struct sweep *sweep, struct place at) {
    view_remove(&dispatcher->sweeps_by_time, sweep);
    table_remove(&dispatcher->sweeps, &at);
}

static void schedule(struct dispatcher *dispatcher, struct sweep sweep) {
    struct place at;
    const struct sweep *old = table_find(&dispatcher->sweeps, &sweep, &at);
    if (sweep.due_ms == NEVER || (old && old->due_ms <= sweep.due_ms)) return;
    if (old) unschedule(dispatcher, old, at);
    view_insert(&dispatcher->sweeps_by_time, table_put(&dispatcher->sweeps, &sweep));
}

/* No message in the block expires before this, given one that was appended no later than any of them. */
static uint64_t earliest_in(const struct dispatcher *dispatcher, const struct block_row *row, uint64_t time_ms) {
    return expiry_of(dispatcher, &(struct entry){.time_ms = time_ms, .due_ms = row->earliest_due_ms});
}

void expiry_schedule(struct dispatcher *dispatcher, uint64_t offset, uint64_t due_ms) {
    const struct block_row *row = backlog_row(dispatcher_backlog(dispatcher), offset, &(struct place){0});
    if (row && earliest_in(dispatcher, row, 0) != NEVER)
        schedule(dispatcher, (struct sweep){row->first, MAX(due_ms, earliest_in(dispatcher, row, 0))});
}

void expiry_init(struct dispatcher *dispatcher) {
    struct store *store = &dispatcher_broker(dispatcher)->store;
    table_init(&dispatcher->sweeps, store, &sweep_shape, NULL);
    view_init(&dispatcher->sweeps_by_time, store, &by_time_shape);
    struct place at;
    uint64_t time_ms = 0;
    TABLE_EACH (row, at, &dispatcher_backlog(dispatcher)->blocks, const struct block_row) {
        schedule(dispatcher, (struct sweep){row->first, earliest_in(dispatcher, row, time_ms)});
        time_ms = row->last_time_ms;
    }
}

void expiry_free(struct dispatcher *dispatcher) {
    table_clear(&dispatcher->sweeps);
    table_clear(&dispatcher->sweeps_by_time.table);
}

/* The sweep's block may since have been merged, or cut, or have gone. This is what is left of it, and maybe more. */
static struct span span_of(const struct dispatcher *dispatcher, uint64_t first) {
    const struct backlog *backlog = dispatcher_backlog(dispatcher);
    struct place at;
    struct span span = {backlog_next(backlog, first)};
    span.to =
        span.from < backlog->end && backlog_row(backlog, span.from, &at) ? backlog_row_end(backlog, at) : span.from;
    const struct sweep *next = table_seek(&dispatcher->sweeps, &(uint64_t){first + 1}, &at);
    if (next && next->first <= span.from) span.to = span.from;
    return span;
}

/* Also forgets the blocks that have been consumed, or a long TTL would keep a row for each. */
uint64_t expiry_next_due(struct dispatcher *dispatcher) {
    struct place at;
    for (const struct sweep *oldest; (oldest = table_first(&dispatcher->sweeps, &at));) {
        struct span span = span_of(dispatcher, oldest->first);
        if (span.from < span.to &&
            (span.to > dispatcher->subscription->next || dispatcher->subscription->pending.rows > 0))
            break;
        unschedule(dispatcher, oldest, at);
    }
    const struct sweep_by_time *first = table_first(view_of(&dispatcher->sweeps_by_time, &dispatcher->sweeps), &at);
    return first ? first->due_ms : NEVER;
}

enum read_result expiry_sweep(struct dispatcher *dispatcher, size_t *work) {
    struct backlog *backlog = dispatcher_backlog(dispatcher);
    struct subscription *subscription = dispatcher->subscription;
    struct place at;
    struct sweep sweep = {((const struct sweep_by_time *)table_first(&dispatcher->sweeps_by_time.table, &at))->first,
                          NEVER};
    struct span span = span_of(dispatcher, sweep.first);
    uint64_t now_ms = dispatcher_broker(dispatcher)->env->now_ms, spared = 0;
    bool with_returned = subscription->held[HELD_RELEASED] > 0;
    uint64_t offset = with_returned ? span.from : dispatcher_first_fresh(dispatcher, span.from, span.to);
    enum read_result result = backlog_fetch(backlog, &dispatcher->reader, offset, span.to, READ_HERE);
    if (result != READ_OK) return result;

    const struct sweep *scheduled = table_find(&dispatcher->sweeps, &sweep, &at);
    unschedule(dispatcher, scheduled, at);
    for (; offset < span.to; offset = with_returned ? backlog_next(backlog, offset + 1)
                                                    : dispatcher_first_fresh(dispatcher, offset + 1, span.to)) {
        struct entry entry = backlog_entry(backlog, offset);
        bool is_fresh = !with_returned || dispatcher_is_fresh(dispatcher, offset);
        const struct pending *pending = is_fresh ? NULL : pending_find(subscription, entry.id);
        if (!is_fresh && !(pending && pending->consumer == HELD_RELEASED)) continue;
        uint64_t due_ms = expiry_of(dispatcher, &entry);
        if (due_ms > now_ms || death_must_wait(dispatcher, DIED_EXPIRED)) {
            spared++;
            sweep.due_ms = MIN(sweep.due_ms, due_ms);
            continue;
        }
        struct delivery delivery = delivery_of(dispatcher, &entry, pending);
        dispatcher_bury(dispatcher, &delivery, &entry, DIED_EXPIRED);
        *work += DEATH_WORK;
    }
    *work += SWEEP_WORK + spared / SWEEP_WORK;
    /* The next sweep looks at all that this one spared, so the more they are, the longer it waits. */
    sweep.due_ms = MAX(sweep.due_ms, now_ms + MIN(spared / SPARED_PER_MS, (uint64_t)EXPIRY_LATE_MS_MAX));
    schedule(dispatcher, sweep);
    return READ_OK;
}
