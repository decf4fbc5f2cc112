/* tray.c: what a client holds, until it settles it, leaves, or takes too long. */
#include "core/queue/receivers.h"

struct held {
    uint64_t tag;
    struct delivery delivery;
    uint64_t subscription;     /* By id, since it may be deleted meanwhile. */
    struct receiver *receiver; /* NULL if it was pulled. */
    uint64_t since_ms, timeout_ms;
};

static const struct table_shape held_shape = {.words = WORDS_IN(struct held), .key_words = 1};

static uint64_t deadline_of(const struct held *held) { return add_saturating(held->since_ms, held->timeout_ms); }

static void on_timer(struct timer *timer) {
    struct tray *tray = CONTAINER_OF(timer, struct tray, timer);
    const struct held *soonest = NULL;
    struct place at;
    TABLE_EACH (held, at, &tray->held, const struct held)
        if (!soonest || deadline_of(held) < deadline_of(soonest)) soonest = held;
    if (soonest && deadline_of(soonest) <= tray->broker->env->now_ms)
        tray->calls->overdue(tray, soonest->tag, soonest->timeout_ms);
    else if (soonest)
        timer_set(&tray->broker->timers, timer, deadline_of(soonest));
}

void tray_init(struct tray *tray, struct broker *broker, const struct tray_calls *calls, uint64_t timeout_ms) {
    *tray = (struct tray){.broker = broker, .timeout_ms = timeout_ms, .timer = {on_timer}, .calls = calls};
    table_init(&tray->held, &broker->store, &held_shape, NULL);
    list_init(&tray->resting);
}

void tray_free(struct tray *tray) {
    tray_settle(tray, 0, UINT64_MAX, RETURNED);
    timer_set(&tray->broker->timers, &tray->timer, NEVER);
}

struct handover tray_hand_over(struct tray *tray, struct dispatcher *dispatcher, struct receiver *receiver,
                               const struct delivery *delivery, const struct entry *entry, bool needs_ack,
                               struct taking *taking) {
    struct handover handover = {dispatcher->queue, entry, delivery, ++tray->last_tag,
                                dispatcher_hand_out(dispatcher, delivery, needs_ack, taking)};
    if (!needs_ack) return handover;
    uint64_t queue_timeout_ms = dispatcher->queue->policy.consumer_timeout_ms;
    struct held held = {handover.tag,
                        *delivery,
                        dispatcher->subscription->object.id,
                        receiver,
                        tray->broker->env->now_ms,
                        receiver && receiver->timeout_ms ? receiver->timeout_ms
                        : queue_timeout_ms != NO_LIMIT   ? queue_timeout_ms
                                                         : tray->timeout_ms};
    table_put(&tray->held, &held);
    if (deadline_of(&held) < timer_due(&tray->broker->timers, &tray->timer))
        timer_set(&tray->broker->timers, &tray->timer, deadline_of(&held));
    if (receiver) receiver->unsettled++;
    tray->pushed += receiver != NULL;
    return handover;
}

bool tray_holds(const struct tray *tray, uint64_t tag) { return table_find(&tray->held, &tag, &(struct place){0}); }

static void return_credit(struct tray *tray, struct receiver *receiver) {
    tray->pushed--;
    if (--receiver->unsettled == 0 && receiver->dismissed)
        tray->calls->release(receiver);
    else
        receiver_resume(receiver);
}

void tray_settle(struct tray *tray, uint64_t first_tag, uint64_t last_tag, enum outcome outcome) {
    struct taking taking = {0};
    struct subscription *subscription = NULL;
    struct place at;
    for (const struct held *held = table_seek(&tray->held, &first_tag, &at); held && held->tag <= last_tag;
         held = table_remove(&tray->held, &at)) {
        if (!subscription || subscription->object.id != held->subscription)
            subscription =
                OBJECT_FIND(&tray->broker->store, held->subscription, &subscription_class, struct subscription);
        if (subscription && subscription->dispatcher)
            dispatcher_settle(subscription->dispatcher, &held->delivery, outcome, &taking);
        if (held->receiver) return_credit(tray, held->receiver);
    }
    struct dispatcher *last = taking.dispatcher;
    taking_flush(&taking);
    if (last && last->queue->receiver_count == 0 && outcome == RETURNED) dispatcher_unmark(last);
    tray_resume(tray);
}
