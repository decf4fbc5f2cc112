/* tray.c: what a client holds, until it settles it, leaves, or takes too long. */
#include "core/queue/receivers.h"

/* A delivery of several messages has as many tags. */
struct held {
    uint64_t last_tag;
    struct delivery delivery;
    uint64_t subscription;     /* By id, since it may be deleted meanwhile. */
    struct receiver *receiver; /* NULL if it was pulled. */
    uint64_t since_ms, timeout_ms;
};

static const struct table_shape held_shape = {.words = WORDS_IN(struct held), .key_words = 1};

static uint64_t first_tag_of(const struct held *held) { return held->last_tag - (held->delivery.count - 1); }

static uint64_t deadline_of(const struct held *held) { return add_saturating(held->since_ms, held->timeout_ms); }

static void on_timer(struct timer *timer) {
    struct tray *tray = CONTAINER_OF(timer, struct tray, timer);
    const struct held *soonest = NULL;
    struct place at;
    TABLE_EACH (held, at, &tray->held, const struct held)
        if (!soonest || deadline_of(held) < deadline_of(soonest)) soonest = held;
    if (soonest && deadline_of(soonest) <= tray->broker->env->now_ms)
        tray->calls->overdue(tray, soonest->last_tag, soonest->timeout_ms);
    else if (soonest)
        timer_set(&tray->broker->timers, timer, deadline_of(soonest));
}

void tray_init(struct tray *tray, struct broker *broker, const struct tray_calls *calls, uint64_t timeout_ms) {
    *tray = (struct tray){.broker = broker, .timeout_ms = timeout_ms, .timer = {on_timer}, .calls = calls};
    table_init(&tray->held, &broker->store, &held_shape, NULL);
    list_init(&tray->resting);
    list_init(&tray->laden);
}

void tray_free(struct tray *tray, enum outcome outcome) {
    tray_settle(tray, 0, UINT64_MAX, outcome);
    timer_set(&tray->broker->timers, &tray->timer, NEVER);
}

static uint64_t timeout_for(const struct tray *tray, const struct dispatcher *dispatcher,
                            const struct receiver *receiver) {
    if (!tray->calls->overdue) return NEVER;
    if (receiver && receiver->timeout_ms) return receiver->timeout_ms;
    return dispatcher->policy->consumer_timeout_ms != NO_LIMIT ? dispatcher->policy->consumer_timeout_ms
                                                               : tray->timeout_ms;
}

struct handover tray_hand_over(struct tray *tray, struct dispatcher *dispatcher, struct receiver *receiver,
                               const struct delivery *delivery, const struct entry *entry, bool needs_ack,
                               struct taking *taking) {
    tray->last_tag = tray->by_offset ? delivery->offset + delivery->count - 1 : tray->last_tag + delivery->count;
    struct handover handover = {dispatcher, entry, delivery, tray->last_tag,
                                dispatcher_hand_out(dispatcher, delivery, needs_ack, taking)};
    if (!needs_ack) return handover;
    struct held held = {handover.tag,
                        *delivery,
                        dispatcher->subscription->object.id,
                        receiver,
                        tray->broker->env->now_ms,
                        timeout_for(tray, dispatcher, receiver)};
    table_put(&tray->held, &held);
    tray->has_held_runs |= delivery->count > 1;
    if (!link_listed(&tray->laden)) list_append(&tray->broker->laden_trays, &tray->laden);
    if (deadline_of(&held) < timer_due(&tray->broker->timers, &tray->timer))
        timer_set(&tray->broker->timers, &tray->timer, deadline_of(&held));
    if (receiver) receiver->unsettled += delivery->count;
    if (receiver) tray->pushed += delivery->count;
    return handover;
}

const struct delivery *tray_find(const struct tray *tray, uint64_t tag) {
    const struct held *held = table_seek(&tray->held, &tag, &(struct place){0});
    return held ? &held->delivery : NULL;
}

bool tray_holds(const struct tray *tray, uint64_t tag) {
    const struct held *held = table_seek(&tray->held, &tag, &(struct place){0});
    return held && first_tag_of(held) <= tag;
}

uint64_t tray_tag_of(const struct tray *tray, uint64_t topic_id, struct message_id id) {
    struct place at;
    TABLE_EACH (held, at, &tray->held, const struct held) {
        if (id_compare(held->delivery.id, id) != 0) continue;
        const struct subscription *subscription =
            OBJECT_FIND(&tray->broker->store, held->subscription, &subscription_class, struct subscription);
        if (!subscription || subscription->topic->object.id == topic_id) return held->last_tag;
    }
    return 0;
}

struct holder tray_holder(struct tray *tray, struct receiver *receiver) {
    struct holder holder = {"library"};
    if (tray->calls->describe) tray->calls->describe(tray, receiver, &holder);
    return holder;
}

bool trays_find_holder(const struct subscription *subscription, uint64_t offset, struct holder *holder,
                       uint64_t *since_ms) {
    struct place at;
    LIST_EACH (tray, &topic_broker(subscription->topic)->laden_trays, struct tray, laden)
        TABLE_EACH (held, at, &tray->held, const struct held) {
            if (held->subscription != subscription->object.id || offset - held->delivery.offset >= held->delivery.count)
                continue;
            *holder = tray_holder(tray, held->receiver);
            *since_ms = held->since_ms;
            return true;
        }
    return false;
}

void trays_disown(const struct subscription *subscription) {
    struct place at;
    LIST_EACH (tray, &topic_broker(subscription->topic)->laden_trays, struct tray, laden)
        TABLE_EACH (held, at, &tray->held, struct held)
            if (held->subscription == subscription->object.id) held->subscription = 0;
}

static void return_credit(struct tray *tray, struct receiver *receiver, uint32_t count) {
    tray->pushed -= count;
    if ((receiver->unsettled -= count) == 0 && receiver->dismissed)
        receiver_release(receiver);
    else
        receiver_resume(receiver);
}

/* Makes `tag` the last of its row. */
static void split_after(struct tray *tray, uint64_t tag) {
    struct place at;
    struct held *held = table_seek(&tray->held, &tag, &at);
    if (!held || held->last_tag == tag || first_tag_of(held) > tag) return;
    struct held front = *held;
    front.delivery.count = (uint32_t)(tag + 1 - first_tag_of(held));
    front.last_tag = tag;
    held->delivery = delivery_after(held->delivery, front.delivery.count);
    table_put(&tray->held, &front);
}

uint64_t tray_settle(struct tray *tray, uint64_t first_tag, uint64_t last_tag, enum outcome outcome) {
    if (tray->has_held_runs && first_tag > 0) split_after(tray, first_tag - 1);
    if (tray->has_held_runs) split_after(tray, last_tag);
    struct taking taking = {0};
    struct subscription *subscription = NULL;
    struct place at;
    uint64_t count = 0;
    for (const struct held *held = table_seek(&tray->held, &first_tag, &at); held && held->last_tag <= last_tag;
         held = table_remove(&tray->held, &at)) {
        if (outcome != FORGOTTEN && (!subscription || subscription->object.id != held->subscription))
            subscription =
                OBJECT_FIND(&tray->broker->store, held->subscription, &subscription_class, struct subscription);
        struct dispatcher *dispatcher = subscription ? subscription->dispatcher : NULL;
        if (dispatcher) dispatcher_settle(dispatcher, &held->delivery, outcome, &taking);
        if (dispatcher && dispatcher->keyed && held->delivery.has_slot)
            keyed_note_settled(dispatcher, held->receiver, &held->delivery);
        if (held->receiver) return_credit(tray, held->receiver, held->delivery.count);
        count += held->delivery.count;
    }
    if (tray->held.rows == 0) link_remove(&tray->laden);
    struct dispatcher *last = taking.dispatcher;
    taking_flush(&taking);
    if (last && list_empty(&last->receivers) && outcome != ACKNOWLEDGED) dispatcher_unmark(last);
    tray_resume(tray);
    return count;
}
