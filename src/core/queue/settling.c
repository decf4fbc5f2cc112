/* settling.c: what becomes of a message once it is chosen. */
#include "core/queue/dispatcher.h"

enum { MARK_AHEAD = 1024 };

void taking_flush(struct taking *taking) {
    struct dispatcher *dispatcher = taking->dispatcher;
    if (!dispatcher) return;
    if (taking->were_pending) {
        topic_collect(dispatcher->subscription->topic, taking->from, taking->to, NULL);
    } else {
        dispatcher->out_count -= offsets_remove(&dispatcher->out, taking->from, taking->to);
        dispatcher->out_bytes -= MIN(dispatcher->out_bytes, taking->bytes);
        dispatcher_count_bytes(dispatcher, -(int64_t)taking->bytes);
        subscription_take(dispatcher->subscription, taking->from, taking->to);
    }
    *taking = (struct taking){0};
}

/* The message must be out, or pending. */
static void taking_add(struct taking *taking, struct dispatcher *dispatcher, const struct delivery *delivery) {
    if (taking->dispatcher != dispatcher || taking->to != delivery->offset ||
        taking->were_pending != delivery->has_pending) {
        taking_flush(taking);
        *taking = (struct taking){dispatcher, delivery->offset, .were_pending = delivery->has_pending};
    }
    taking->to = delivery->offset + delivery->count;
    /* One that was removed meanwhile left the count then. */
    if (delivery->size && backlog_has(dispatcher_backlog(dispatcher), delivery->offset))
        taking->bytes += (uint64_t)delivery->size * delivery->count;
}

static void make_out(struct dispatcher *dispatcher, const struct delivery *delivery) {
    dispatcher->out_count += offsets_add(&dispatcher->out, delivery->offset, delivery->offset + delivery->count);
    dispatcher->out_bytes += (uint64_t)delivery->size * delivery->count;
}

/* For one that is fresh. */
static void take_now(struct dispatcher *dispatcher, const struct delivery *delivery) {
    struct taking taking = {0};
    make_out(dispatcher, delivery);
    taking_add(&taking, dispatcher, delivery);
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

static void tally_delivery(struct subscription *subscription, const struct delivery *delivery, bool needs_ack) {
    TALLY(subscription, delivered, delivery->count);
    if (delivery->earlier) TALLY(subscription, redelivered, delivery->count);
    if (!needs_ack) TALLY(subscription, acknowledged, delivery->count);
}

static void tally_drop(struct subscription *subscription, uint64_t from, uint32_t count, const char *reason) {
    TALLY(subscription, dropped, count);
    fate_note(subscription, (struct fate){0, from, from + count, reason});
}

uint64_t dispatcher_hand_out(struct dispatcher *dispatcher, const struct delivery *delivery, bool needs_ack,
                             struct taking *taking) {
    struct subscription *subscription = dispatcher->subscription;
    struct broker *broker = dispatcher_broker(dispatcher);
    tally_delivery(subscription, delivery, needs_ack);
    if (!needs_ack) taking_add(taking, dispatcher, delivery);
    if (!delivery->has_pending) {
        make_out(dispatcher, delivery);
        return batch_covering(dispatcher, delivery->offset + delivery->count - 1);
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
    tally_delivery(dispatcher->subscription, delivery, needs_ack);
    if (needs_ack) pending_assign(consumer, pending);
    if (!needs_ack && delivery->has_pending) pending_forget(dispatcher->subscription, delivery->id);
    if (delivery->has_pending) return;
    take_now(dispatcher, delivery);
}

void dispatcher_take_back(struct dispatcher *dispatcher, struct pending pending, uint64_t rank, uint64_t expires_ms) {
    const struct policy *policy = dispatcher->policy;
    uint64_t backoff_ms = pending.deliveries ? policy_backoff_ms(policy, pending.deliveries) : 0;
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

void dispatcher_postpone(struct dispatcher *dispatcher, const struct delivery *delivery, uint64_t until_ms) {
    struct pending pending = {delivery->id, delivery->offset, .deliveries = delivery->earlier};
    pending_hold(dispatcher->subscription, pending, HELD_BACKING_OFF, until_ms << 8 | (uint8_t)~delivery->level);
    if (!delivery->has_pending) take_now(dispatcher, delivery);
    dispatcher_wake(dispatcher);
}

void dispatcher_recover(struct dispatcher *dispatcher) {
    for (const struct pending *pending; (pending = pending_first_held(dispatcher->subscription, HELD_BY_CONNECTION));)
        dispatcher_take_back(dispatcher, *pending, pending->delivered_ms, 0);
}

/* Someone else may have claimed or acknowledged it meanwhile. */
static bool is_still_ours(const struct dispatcher *dispatcher, const struct delivery *delivery) {
    if (!delivery->has_pending) return offsets_has(&dispatcher->out, delivery->offset);
    const struct pending *pending = pending_find(dispatcher->subscription, delivery->id);
    return pending && pending->consumer == HELD_BY_CONNECTION;
}

static void keep_pending(struct dispatcher *dispatcher, const struct delivery *delivery, enum outcome outcome) {
    struct pending pending = pending_for(delivery);
    unsigned rank = UINT8_MAX - (unsigned)delivery->level;
    dispatcher->returning = delivery;
    pending.deliveries -= outcome == RETURNED_UNTRIED;
    if (outcome == RETURNED) {
        dispatcher_take_back(dispatcher, pending, rank, delivery->expires_ms);
    } else if (outcome == REJECTED || outcome == GIVEN_UP) {
        pending_hold(dispatcher->subscription, pending, HELD_DOOMED,
                     outcome == REJECTED ? DIED_REJECTED : DIED_GIVEN_UP);
    } else {
        pending_hold(dispatcher->subscription, pending, HELD_RELEASED, rank);
        expiry_schedule(dispatcher, pending.offset, delivery->expires_ms);
    }
    dispatcher->returning = NULL;
    dispatcher_wake(dispatcher);
}

void dispatcher_settle(struct dispatcher *dispatcher, const struct delivery *delivery, enum outcome outcome,
                       struct taking *taking) {
    if (delivery->has_pending && !is_still_ours(dispatcher, delivery)) return;
    if (dispatcher->policy->type == QUEUE_STREAM) outcome = ACKNOWLEDGED;
    if (outcome == ACKNOWLEDGED || (outcome == REJECTED && !keeps_dead(dispatcher, DIED_REJECTED))) {
        if (outcome == ACKNOWLEDGED)
            TALLY(dispatcher->subscription, acknowledged, delivery->count);
        else
            tally_drop(dispatcher->subscription, delivery->offset, delivery->count, death_reasons[DIED_REJECTED]);
        if (delivery->has_pending) pending_forget(dispatcher->subscription, delivery->id);
    } else {
        for (struct delivery one = *delivery; one.count > 0; one = delivery_after(one, 1))
            if (is_still_ours(dispatcher, &one)) keep_pending(dispatcher, &one, outcome);
    }
    if (!delivery->has_pending) taking_add(taking, dispatcher, delivery);
}

void dispatcher_acknowledge(struct dispatcher *dispatcher, uint64_t from, uint64_t to) {
    pending_forget_between(dispatcher->subscription, from, to);
    if (!subscription_has_untaken(dispatcher->subscription, from, to)) return;
    dispatcher_uncount_bytes(dispatcher, from, to);
    taking_flush(&(struct taking){dispatcher, from, to});
}

void dispatcher_bury(struct dispatcher *dispatcher, const struct delivery *delivery, const struct entry *entry,
                     enum death death) {
    if (keeps_dead(dispatcher, death)) {
        const struct topic *to = dead_letter_entry(dispatcher, entry, death);
        fate_note(dispatcher->subscription,
                  (struct fate){0, delivery->offset, delivery->offset + 1, death_reasons[death], .is_kept = true,
                                to ? to->object.id : 0, to ? to->backlog.end - 1 : 0});
    } else {
        tally_drop(dispatcher->subscription, delivery->offset, 1, death_reasons[death]);
    }
    if (delivery->has_pending) {
        pending_forget(dispatcher->subscription, delivery->id);
        return;
    }
    take_now(dispatcher, delivery);
}

uint64_t dispatcher_purge(struct dispatcher *dispatcher) {
    struct subscription *subscription = dispatcher->subscription;
    uint64_t count = dispatcher_ready(dispatcher), end = dispatcher_backlog(dispatcher)->end;
    for (uint64_t from = 0; (from = dispatcher_next_fresh(dispatcher, from)) < end;) {
        uint64_t to = dispatcher_fresh_until(dispatcher, from);
        fate_note(subscription, (struct fate){0, from, to, "purged"});
        subscription_take(subscription, from, to);
    }
    dispatcher_set_ready_bytes(dispatcher, 0);
    for (const struct pending *pending; (pending = pending_first_held(subscription, HELD_RELEASED)) ||
                                        (pending = pending_first_held(subscription, HELD_BACKING_OFF));) {
        fate_note(subscription, (struct fate){0, pending->offset, pending->offset + 1, "purged"});
        pending_forget(subscription, pending->id);
    }
    TALLY(subscription, dropped, count);
    return count;
}
