/* bytes.c: how much room a queue's messages take, if its policy limits that. The subscription's count covers the live
 * messages that are fresh, out, or waiting to be delivered again; those that are out are then left out of the limit.
 *
 * No sizes are kept for single messages. So when another protocol or retention changes which of them wait, they are
 * read on the spot, even from the disk. */
#include "core/queue/dispatcher.h"

bool dispatcher_counts_bytes(const struct dispatcher *dispatcher) {
    return dispatcher->policy->bytes_max != NO_LIMIT && dispatcher->policy->type != QUEUE_STREAM;
}

uint64_t dispatcher_ready_bytes(const struct dispatcher *dispatcher) {
    uint64_t untaken = dispatcher->subscription->untaken_bytes;
    return dispatcher_ready(dispatcher) ? untaken - MIN(untaken, dispatcher->out_bytes) : 0;
}

void dispatcher_count_bytes(struct dispatcher *dispatcher, int64_t change) {
    if (dispatcher_counts_bytes(dispatcher) && change) subscription_count_bytes(dispatcher->subscription, change);
}

void dispatcher_set_ready_bytes(struct dispatcher *dispatcher, uint64_t bytes) {
    dispatcher_count_bytes(dispatcher,
                           (int64_t)(bytes + dispatcher->out_bytes - dispatcher->subscription->untaken_bytes));
}

struct sizes {
    uint64_t fresh, out, returned;
    uint64_t other;
    uint64_t unreadable; /* At most. It is subtracted but never added, so that the count errs low. */
};

static uint64_t *share_of(const struct dispatcher *dispatcher, const struct entry *entry, struct sizes *sizes) {
    if (offsets_has(&dispatcher->out, entry->offset)) return &sizes->out;
    if (subscription_is_untaken(dispatcher->subscription, entry->offset)) return &sizes->fresh;
    const struct pending *pending = pending_find(dispatcher->subscription, entry->id);
    return pending && pending_is_waiting(pending) ? &sizes->returned : &sizes->other;
}

static struct sizes measure(const struct dispatcher *dispatcher, uint64_t from, uint64_t to) {
    struct backlog *backlog = dispatcher_backlog(dispatcher);
    struct store *store = topic_store(dispatcher->subscription->topic);
    struct sizes sizes = {0};
    while ((from = backlog_next(backlog, from)) < to) {
        struct reader reader = {.in_place = true};
        struct place at;
        const struct block_row *row = backlog_row(backlog, from, &at);
        uint64_t end = MIN(to, backlog_row_end(backlog, at));
        bool only_passing = !row->resident && end < to; /* Such blocks would otherwise pile up in memory. */
        if (backlog_fetch(backlog, &reader, from, end, READ_HERE) == READ_OK) {
            for (; from < end; from = backlog_next(backlog, from + 1)) {
                struct entry entry = backlog_entry(backlog, from);
                *share_of(dispatcher, &entry, &sizes) += message_size(&entry);
            }
        } else {
            sizes.unreadable += row->size;
        }
        reader_release(store, &reader);
        if (only_passing && row->resident) cache_drop(store, row->resident);
        from = end;
    }
    return sizes;
}

/* Nothing below this is in the count. */
static uint64_t counted_from(const struct subscription *subscription) {
    const struct pending *oldest = table_first(&subscription->pending, &(struct place){0});
    return subscription_returned(subscription) ? MIN(oldest->offset, subscription->next) : subscription->next;
}

void dispatcher_recount_bytes(struct dispatcher *dispatcher) {
    if (!dispatcher_counts_bytes(dispatcher)) return;
    struct sizes sizes =
        measure(dispatcher, counted_from(dispatcher->subscription), dispatcher_backlog(dispatcher)->end);
    dispatcher_set_ready_bytes(dispatcher, sizes.fresh + sizes.returned);
}

void dispatcher_uncount_bytes(struct dispatcher *dispatcher, uint64_t from, uint64_t to) {
    const struct backlog *backlog = dispatcher_backlog(dispatcher);
    if (!dispatcher_counts_bytes(dispatcher)) return;
    if (backlog_count(backlog, from, to) == backlog->length) {
        dispatcher->out_bytes = 0;
        dispatcher_set_ready_bytes(dispatcher, 0);
        return;
    }
    struct sizes sizes = measure(dispatcher, MAX(from, counted_from(dispatcher->subscription)), to);
    dispatcher->out_bytes -= MIN(dispatcher->out_bytes, sizes.out);
    dispatcher_count_bytes(dispatcher, -(int64_t)(sizes.fresh + sizes.out + sizes.returned + sizes.unreadable));
}

void dispatcher_note_waiting(struct dispatcher *dispatcher, uint64_t offset, bool waits) {
    if (!dispatcher_counts_bytes(dispatcher) || !backlog_has(dispatcher_backlog(dispatcher), offset)) return;
    if (!waits && dispatcher->subscription->untaken_bytes <= dispatcher->out_bytes) return; /* As in a purge. */
    const struct delivery *known = dispatcher->returning;
    struct sizes sizes = known ? (struct sizes){.other = known->size} : measure(dispatcher, offset, offset + 1);
    int64_t size = (int64_t)(sizes.fresh + sizes.out + sizes.returned + sizes.other);
    dispatcher_count_bytes(dispatcher, waits ? size : -size - (int64_t)sizes.unreadable);
}
