#include "core/trace.h"

#include "core/census.h"

static struct trace held(const struct subscription *subscription, uint64_t offset, uint64_t deliveries) {
    struct trace trace = {STANDS_PENDING, deliveries};
    trays_find_holder(subscription, offset, &trace.holder, &trace.time_ms);
    return trace;
}

static struct trace came_back(const struct subscription *subscription, const struct pending *pending) {
    const struct consumer *consumer = pending_consumer(subscription, pending);
    if (consumer)
        return (struct trace){STANDS_PENDING, pending->deliveries, .time_ms = pending->delivered_ms,
                              consumer_as_holder(consumer)};
    if (pending->consumer == HELD_BACKING_OFF)
        return (struct trace){STANDS_DELAYED, pending->deliveries, .time_ms = pending->delivered_ms >> 8};
    if (pending->consumer == HELD_RELEASED) return (struct trace){STANDS_WAITING, pending->deliveries};
    return held(subscription, pending->offset, pending->deliveries);
}

static struct trace untried(const struct subscription *subscription, const struct entry *entry) {
    const struct dispatcher *dispatcher = subscription->dispatcher;
    uint64_t offset = entry->offset;
    if (dispatcher && offsets_has(&dispatcher->out, offset)) return held(subscription, offset, 1);
    if (dispatcher && dispatcher_delays(dispatcher, entry))
        return (struct trace){STANDS_DELAYED, .time_ms = entry->due_ms};
    uint64_t before = backlog_count(&subscription->topic->backlog, subscription->next, offset);
    uint64_t gone = subscription->taken_count + (dispatcher ? dispatcher->out_count : 0);
    return (struct trace){STANDS_WAITING, .ahead = before - MIN(before, gone) + subscription->held[HELD_RELEASED]};
}

struct trace trace_message(const struct subscription *subscription, uint64_t offset, const struct entry *entry) {
    const struct pending *pending = pending_at(subscription, offset);
    if (pending && (entry || pending_has_consumer(pending))) return came_back(subscription, pending);
    if (entry && !subscription_has_finished(subscription, offset)) return untried(subscription, entry);
    const struct fate *fate = fate_of(subscription, offset);
    if (fate) return (struct trace){fate->is_kept ? STANDS_DEAD_LETTERED : STANDS_DROPPED, .fate = fate};
    return (struct trace){offset >= subscription->fates_known_from && !pending ? STANDS_ACKNOWLEDGED : STANDS_FINISHED};
}
