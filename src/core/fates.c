#include "core/fates.h"

#include "core/subscription.h"

void fates_begin(struct subscription *subscription) {
    const struct backlog *backlog = &subscription->topic->backlog;
    bool has_gaps = subscription->taken_count > 0 || backlog->holes.rows > 0;
    subscription->fates_known_from = has_gaps ? backlog->end : MAX(subscription->next, backlog->first);
}

static bool continues(const struct fate *last, const struct fate *next) {
    return last->subscription == next->subscription && last->to == next->from && last->reason == next->reason &&
           last->is_kept == next->is_kept && last->kept_in == next->kept_in && next->time_ms - last->time_ms < 1000 &&
           (!last->kept_in || last->kept_at + (last->to - last->from) == next->kept_at);
}

static void forget_oldest(struct broker *broker) {
    const struct fate *oldest = BUF_ITEMS(&broker->fates.kept, struct fate);
    struct subscription *its =
        OBJECT_FIND(&broker->store, oldest->subscription, &subscription_class, struct subscription);
    if (its) its->fates_known_from = MAX(its->fates_known_from, oldest->to);
    buf_consume(&broker->fates.kept, sizeof *oldest);
}

void fate_note(struct subscription *subscription, struct fate fate) {
    struct broker *broker = topic_broker(subscription->topic);
    size_t count = BUF_COUNT(&broker->fates.kept, struct fate);
    struct fate *last = count ? &BUF_ITEMS(&broker->fates.kept, struct fate)[count - 1] : NULL;
    fate.subscription = subscription->object.id;
    fate.time_ms = broker->env->now_ms;
    if (fate.from >= fate.to) return;
    if (last && continues(last, &fate)) {
        last->to = fate.to;
        return;
    }
    if (count == FATES_MAX) forget_oldest(broker);
    BUF_PUSH(broker->env, &broker->fates.kept, struct fate, fate);
}

const struct fate *fate_of(const struct subscription *subscription, uint64_t offset) {
    const struct buf *kept = &topic_broker(subscription->topic)->fates.kept;
    for (size_t i = BUF_COUNT(kept, struct fate); i-- > 0;) {
        const struct fate *fate = &BUF_ITEMS(kept, struct fate)[i];
        if (fate->subscription == subscription->object.id && offset >= fate->from && offset < fate->to) return fate;
    }
    return NULL;
}

void fates_forget(struct subscription *subscription, uint64_t from) {
    const struct buf *kept = &topic_broker(subscription->topic)->fates.kept;
    for (size_t i = 0; i < BUF_COUNT(kept, struct fate); i++) {
        struct fate *fate = &BUF_ITEMS(kept, struct fate)[i];
        if (fate->subscription == subscription->object.id) fate->to = MIN(fate->to, from);
    }
    if (subscription->topic->backlog.holes.rows == 0)
        subscription->fates_known_from =
            MIN(subscription->fates_known_from, MAX(from, subscription->topic->backlog.first));
}
