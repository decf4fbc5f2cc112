/* choosing.c: which message is next: the highest priority, then one that came back, then the oldest.
 * No index of messages is kept. Each priority has a cursor, and each block says which priorities it holds. */
#include "core/copies.h"
#include "core/queue/dispatcher.h"

enum { PASSED_MAX = 32768 }; /* Messages looked at in one call; after that the others get a turn. */

uint64_t dispatcher_ready(const struct dispatcher *dispatcher) {
    const struct subscription *subscription = dispatcher->subscription;
    const struct backlog *backlog = dispatcher_backlog(dispatcher);
    uint64_t live = backlog->length - backlog_count(backlog, 0, subscription->next);
    return live - MIN(live, subscription->taken_count + dispatcher->out_count) + subscription_returned(subscription);
}

uint64_t dispatcher_first_fresh(const struct dispatcher *dispatcher, uint64_t from, uint64_t to) {
    for (;;) {
        uint64_t untaken = subscription_first_untaken(dispatcher->subscription, from, to);
        from = offsets_next_out(&dispatcher->out, untaken, to);
        if (from == untaken || from == to) return from;
    }
}

uint64_t dispatcher_fresh_until(const struct dispatcher *dispatcher, uint64_t from) {
    uint64_t gone = backlog_run_end(dispatcher_backlog(dispatcher), from),
             out = offsets_next_in(&dispatcher->out, from);
    uint64_t taken = offsets_next_in(&dispatcher->subscription->taken, from);
    return MIN(gone, MIN(taken, out));
}

/* A run has one size and one slot for all its members. */
uint32_t dispatcher_run_length(const struct dispatcher *dispatcher, const struct entry *entry, uint64_t most) {
    if (dispatcher_counts_bytes(dispatcher) || (entry->encoding == ENCODING_LETTERS && dispatcher->grouping_count))
        return 1;
    uint64_t fresh = dispatcher_fresh_until(dispatcher, entry->offset) - entry->offset;
    return (uint32_t)MIN(MIN(fresh, most), entry_span(entry) - entry->member);
}

uint8_t dispatcher_level(const struct dispatcher *dispatcher, uint8_t priority) {
    return MIN(priority, dispatcher->policy->priority_max);
}

struct delivery delivery_of(const struct dispatcher *dispatcher, const struct entry *entry,
                            const struct pending *pending) {
    bool is_parcel = entry->encoding == ENCODING_PARCEL;
    return (struct delivery){
        .offset = entry->offset,
        .id = entry->id,
        .count = 1,
        .member = (uint16_t)(is_parcel ? entry->member : 0),
        .span = (uint16_t)(is_parcel ? entry_span(entry) : 1),
        .earlier = pending ? pending->deliveries : 0,
        .expires_ms = expiry_of(dispatcher, entry),
        .size = dispatcher_counts_bytes(dispatcher) ? (uint32_t)message_size(entry) : 0,
        .level = dispatcher_level(dispatcher, entry->priority),
        .has_pending = pending != NULL,
        .maybe_seen = pending || entry->offset < dispatcher->doubtful_below,
    };
}

static int top_level(const struct dispatcher *dispatcher) {
    for (int word = dispatcher->policy->priority_max / 64; word >= 0; word--)
        if (dispatcher->levels[word]) return 64 * word + 63 - __builtin_clzll(dispatcher->levels[word]);
    return -1;
}

/* The priorities, as a block notes them, that count as this level. */
static uint64_t priorities_of(const struct dispatcher *dispatcher, uint8_t level) {
    return level == dispatcher->policy->priority_max ? ~(priority_bit(level) - 1) : priority_bit(level);
}

struct search {
    struct dispatcher *dispatcher;
    struct reader *reader;
    struct entry *entry;
    size_t passed;
    enum read_result result;
};

static bool look_at(struct search *search, uint64_t offset, enum read_intent intent) {
    struct backlog *backlog = dispatcher_backlog(search->dispatcher);
    if (!backlog_is_at_hand(backlog, offset))
        search->result = backlog_fetch(backlog, search->reader, offset, offset + 1, intent);
    if (search->result == READ_OK) *search->entry = backlog_entry(backlog, offset);
    return search->result == READ_OK;
}

/* Moves the level's cursor to its oldest fresh message. If there is none, the level is struck off. */
static bool find_fresh(struct search *search, uint8_t level) {
    struct dispatcher *dispatcher = search->dispatcher;
    struct backlog *backlog = dispatcher_backlog(dispatcher);
    uint64_t *scan = &dispatcher->scan[level], block_end = dispatcher->policy->priority_max ? 0 : NEVER;
    for (; (*scan = dispatcher_next_fresh(dispatcher, *scan)) < backlog->end; ++*scan, search->passed++) {
        if (*scan >= block_end) {
            struct place at;
            bool may_hold = backlog_row(backlog, *scan, &at)->priorities & priorities_of(dispatcher, level);
            block_end = backlog_row_end(backlog, at);
            if (!may_hold) *scan = block_end - 1;
            if (!may_hold) continue;
        }
        if (!look_at(search, *scan, READ_ONWARD)) return false;
        if (dispatcher_level(dispatcher, search->entry->priority) == level) return true;
        if (search->passed >= PASSED_MAX) return false;
    }
    dispatcher->levels[level / 64] &= ~(UINT64_C(1) << level % 64);
    return false;
}

bool dispatcher_screen(struct dispatcher *dispatcher, const struct delivery *delivery, const struct entry *entry) {
    if (delivery->expires_ms < dispatcher_broker(dispatcher)->env->now_ms)
        dispatcher_bury(dispatcher, delivery, entry, DIED_EXPIRED);
    else if (dispatcher_delays(dispatcher, entry))
        dispatcher_postpone(dispatcher, delivery, entry->due_ms);
    else
        return true;
    return false;
}

/* Returns whether it is worth another try, and sets *found if this one succeeded. */
static bool try_choosing(struct search *search, struct delivery *delivery, bool *found) {
    struct dispatcher *dispatcher = search->dispatcher;
    const struct pending *back = pending_first_held(dispatcher->subscription, HELD_RELEASED);
    int level = top_level(dispatcher);
    if (back && !backlog_has(dispatcher_backlog(dispatcher), back->offset))
        return pending_forget(dispatcher->subscription, back->id);
    if (back && level > UINT8_MAX - (int)MIN(back->delivered_ms, UINT8_MAX)) back = NULL;
    if (!back && level < 0) return false;
    if (!(back ? look_at(search, back->offset, READ_HERE) : find_fresh(search, (uint8_t)level)))
        return search->result == READ_OK;
    *delivery = delivery_of(dispatcher, search->entry, back);
    *found = dispatcher_screen(dispatcher, delivery, search->entry);
    if (*found) return false;
    search->passed += 64;
    return true;
}

enum read_result dispatcher_choose(struct dispatcher *dispatcher, struct reader *reader, struct delivery *delivery,
                                   struct entry *entry, bool *found) {
    struct search search = {dispatcher, reader, entry};
    *found = false;
    if (reader != &dispatcher->reader) {
        subscription_adopt(dispatcher->subscription);
        subscription_stir(dispatcher->subscription, true);
    }
    while (try_choosing(&search, delivery, found))
        if (search.passed >= PASSED_MAX) return READ_AGAIN;
    return search.result;
}
