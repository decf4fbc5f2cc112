/* settling.c: what becomes of a message once it is chosen. */
#include "core/queue/dispatcher.h"

enum { MARK_AHEAD = 1024 };

void taking_flush(struct taking *taking) {
    struct dispatcher *dispatcher = taking->dispatcher;
    if (!dispatcher) return;
    if (taking->were_pending) {
        topic_collect(dispatcher->queue->topic, taking->from, taking->to, NULL);
    } else {
        dispatcher->out_count -= offsets_remove(&dispatcher->out, taking->from, taking->to);
        dispatcher->out_bytes -= MIN(dispatcher->out_bytes, taking->bytes);
        dispatcher_count_bytes(dispatcher, -(int64_t)taking->bytes);
        subscription_take(dispatcher->subscription, taking->from, taking->to);
    }
    *taking = (struct taking){0};
}

/* The message must be out, or pending. */
void taking_add(struct taking *taking, struct dispatcher *dispatcher, const struct delivery *delivery) {
    if (taking->dispatcher != dispatcher || taking->to != delivery->offset ||
        taking->were_pending != delivery->has_pending) {
        taking_flush(taking);
        *taking = (struct taking){dispatcher, delivery->offset, .were_pending = delivery->has_pending};
    }
    taking->to = delivery->offset + 1;
    /* One that was removed meanwhile left the count then. */
    if (delivery->size && backlog_has(dispatcher_backlog(dispatcher), delivery->offset))
        taking->bytes += delivery->size;
}

static void make_out(struct dispatcher *dispatcher, const struct delivery *delivery) {
    dispatcher->out_count += offsets_add(&dispatcher->out, delivery->offset, delivery->offset + 1);
    dispatcher->out_bytes += delivery->size;
}

static void take_now(struct dispatcher *dispatcher, const struct delivery *delivery) {
    struct taking taking = {dispatcher, delivery->offset, delivery->offset + 1, delivery->size};
    taking_flush(&taking);
}

/* A first delivery waits only for a mark that covers it, and marks are written well ahead. A mark is never above the
 * topic's end, so its batch is also no earlier than the message's. */
static uint64_t batch_covering(struct dispatcher *dispatcher, uint64_t offset) {
    struct subscription *subscription = dispatcher->subscription;
    struct topic *topic = subscription->topic;
    if (subscription->object.unit.transient) return topic->append_batch;
    if (subscription->mark < MIN(topic->backlog.end, offset + MARK_AHEAD / 2)) {
        dispatcher->old_mark = subscription->mark;
        dispatcher->old_mark_batch = dispatcher->mark_batch;
        subscription_set_mark(subscription, MIN(topic->backlog.end, offset + MARK_AHEAD));
        dispatcher->mark_batch = store_newest(topic_store(topic));
    }
    return offset < dispatcher->old_mark ? dispatcher->old_mark_batch : dispatcher->mark_batch;
}

void dispatcher_unmark(struct dispatcher *dispatcher) {
    struct subscription *subscription = dispatcher->subscription;
    if (dispatcher->out_count > 0 || subscription->mark <= MAX(subscription->next, dispatcher->doubtful_below)) return;
    subscription_set_mark(subscription, dispatcher->doubtful_below);
    dispatcher->old_mark = 0;
    dispatcher->mark_batch = store_newest(topic_store(subscription->topic));
}

static struct pending pending_for(const struct delivery *delivery) {
    return (struct pending){.id = delivery->id, .offset = delivery->offset, .deliveries = delivery->earlier + 1};
}

uint64_t dispatcher_hand_out(struct dispatcher *dispatcher, const struct delivery *delivery, bool needs_ack,
                             struct taking *taking) {
    struct subscription *subscription = dispatcher->subscription;
    struct broker *broker = dispatcher_broker(dispatcher);
    broker->stats.delivered++;
    if (!needs_ack) taking_add(taking, dispatcher, delivery);
    if (!delivery->has_pending) {
        make_out(dispatcher, delivery);
        return batch_covering(dispatcher, delivery->offset);
    }
    if (needs_ack)
        pending_hold(subscription, pending_for(delivery), HELD_BY_CONNECTION, UINT8_MAX - delivery->level);
    else
        pending_forget_only(subscription, delivery->id);
    return subscription->object.unit.transient ? subscription->topic->append_batch : store_newest(&broker->store);
}

void dispatcher_assign(struct dispatcher *dispatcher, const struct delivery *delivery, struct consumer *consumer,
                       bool needs_ack) {
    struct pending pending = pending_for(delivery);
    pending.delivered_ms = dispatcher_broker(dispatcher)->env->now_ms;
    dispatcher_broker(dispatcher)->stats.delivered++;
    if (needs_ack) pending_assign(consumer, pending);
    if (!needs_ack && delivery->has_pending) pending_forget(dispatcher->subscription, delivery->id);
    if (delivery->has_pending) return;
    make_out(dispatcher, delivery);
    take_now(dispatcher, delivery);
}

/* `rank` orders those that have come back: 0 is the highest priority. */
static void hold_returned(struct dispatcher *dispatcher, struct pending pending, uint64_t rank, uint64_t expires_ms) {
    const struct policy *policy = &dispatcher->queue->policy;
    uint64_t backoff_ms = policy_backoff_ms(policy, pending.deliveries);
    uint64_t until_ms = add_saturating(dispatcher_broker(dispatcher)->env->now_ms, backoff_ms);
    if (pending.deliveries > policy->redeliveries_max)
        pending_hold(dispatcher->subscription, pending, HELD_DOOMED, DIED_OF_DELIVERIES);
    else if (backoff_ms)
        pending_hold(dispatcher->subscription, pending, HELD_BACKING_OFF, MIN(until_ms, DUE_MAX) << 8 | rank);
    else
        pending_hold(dispatcher->subscription, pending, HELD_RELEASED, rank);
    expiry_schedule(dispatcher, pending.offset, expires_ms);
    dispatcher_wake(dispatcher);
}

void dispatcher_recover(struct dispatcher *dispatcher) {
    for (const struct pending *pending; (pending = pending_first_held(dispatcher->subscription, HELD_BY_CONNECTION));)
        hold_returned(dispatcher, *pending, pending->delivered_ms, 0);
}

static bool is_still_ours(const struct dispatcher *dispatcher, const struct delivery *delivery) {
    const struct pending *pending = delivery->has_pending ? pending_find(dispatcher->subscription, delivery->id) : NULL;
    return !delivery->has_pending || (pending && pending->consumer == HELD_BY_CONNECTION);
}

void dispatcher_settle(struct dispatcher *dispatcher, const struct delivery *delivery, enum outcome outcome,
                       struct taking *taking) {
    struct broker *broker = dispatcher_broker(dispatcher);
    if (!is_still_ours(dispatcher, delivery)) return; /* A Redis client has claimed or acknowledged it. */
    if (dispatcher->queue->policy.type == QUEUE_STREAM) outcome = ACKNOWLEDGED;
    broker->stats.acknowledged += outcome == ACKNOWLEDGED;
    if (outcome == RETURNED) {
        dispatcher->returning = delivery;
        hold_returned(dispatcher, pending_for(delivery), UINT8_MAX - delivery->level, delivery->expires_ms);
        dispatcher->returning = NULL;
    } else if (outcome == REJECTED && queue_keeps_dead(dispatcher->queue, DIED_REJECTED)) {
        pending_hold(dispatcher->subscription, pending_for(delivery), HELD_DOOMED, DIED_REJECTED);
        dispatcher_wake(dispatcher);
    } else {
        broker->stats.dropped += outcome == REJECTED;
        if (delivery->has_pending) pending_forget(dispatcher->subscription, delivery->id);
    }
    if (!delivery->has_pending) taking_add(taking, dispatcher, delivery);
}

void dispatcher_bury(struct dispatcher *dispatcher, const struct delivery *delivery, const struct entry *entry,
                     enum death death) {
    if (queue_keeps_dead(dispatcher->queue, death))
        dead_letter_entry(dispatcher->queue, entry, death);
    else
        dispatcher_broker(dispatcher)->stats.dropped++;
    if (delivery->has_pending) {
        pending_forget(dispatcher->subscription, delivery->id);
        return;
    }
    make_out(dispatcher, delivery);
    take_now(dispatcher, delivery);
}

uint64_t dispatcher_purge(struct dispatcher *dispatcher) {
    struct subscription *subscription = dispatcher->subscription;
    uint64_t count = dispatcher_ready(dispatcher), end = dispatcher_backlog(dispatcher)->end;
    for (uint64_t from = 0; (from = dispatcher_next_fresh(dispatcher, from)) < end;)
        subscription_take(subscription, from, MIN(end, offsets_next_in(&dispatcher->out, from)));
    dispatcher_set_ready_bytes(dispatcher, 0);
    for (const struct pending *pending; (pending = pending_first_held(subscription, HELD_RELEASED)) ||
                                        (pending = pending_first_held(subscription, HELD_BACKING_OFF));)
        pending_forget(subscription, pending->id);
    dispatcher_broker(dispatcher)->stats.dropped += count;
    return count;
}
