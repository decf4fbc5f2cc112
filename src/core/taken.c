/* taken.c: the messages that a subscription has finished with, in any order: a floor, and a bitmap above it. */
#include "core/subscription.h"

const struct table_shape taken_shape = OFFSETS_SHAPE(2);

static void change(struct subscription *subscription, const struct record *record) {
    store_change(topic_store(subscription->topic), &subscription->object, record);
}

uint64_t subscription_first_untaken(const struct subscription *subscription, uint64_t from, uint64_t to) {
    for (from = MAX(from, subscription->next);;) {
        uint64_t live = backlog_next(&subscription->topic->backlog, from);
        from = offsets_next_out(&subscription->taken, live, to);
        if (from == live || from == to) return from;
    }
}

void subscription_note_removal(struct subscription *subscription, uint64_t from, uint64_t to) {
    if (subscription->taken_count == 0) return;
    unit_touch(topic_store(subscription->topic), &subscription->object.unit);
    subscription->taken_count -= offsets_remove(&subscription->taken, from, to);
}

static void apply_take(struct subscription *subscription, uint64_t from, uint64_t to) {
    const struct backlog *backlog = &subscription->topic->backlog;
    if (!subscription_has_untaken(subscription, 0, from)) {
        subscription->next = subscription_next_untaken(subscription, to);
        subscription_note_removal(subscription, 0, subscription->next);
        return;
    }
    for (to = MIN(to, backlog->end); (from = backlog_next(backlog, from)) < to;) {
        uint64_t run_end = MIN(to, backlog_run_end(backlog, from));
        subscription->taken_count += offsets_add(&subscription->taken, from, run_end);
        from = run_end;
    }
}

bool taken_apply(struct subscription *subscription, const struct record *record) {
    switch (record->type) {
    case SUBSCRIPTION_TAKE: apply_take(subscription, record->word[0], record->word[1]); return true;
    case SUBSCRIPTION_MARK: subscription->mark = record->word[0]; return subscription->dispatched = true;
    case SUBSCRIPTION_RESET:
        pending_drop_all(subscription);
        subscription_note_removal(subscription, 0, UINT64_MAX);
        subscription->next = record->word[0];
        return true;
    case SUBSCRIPTION_BYTES: subscription->untaken_bytes = record->word[0]; return true;
    default: return table_restore(&subscription->taken, record);
    }
}

/* Above the floor only whole rows of the bitmap are collected. Single messages would make a hole each, which costs
 * more memory than their bits; but one stuck message must not keep all that came after it. */
void subscription_take(struct subscription *subscription, uint64_t from, uint64_t to) {
    uint64_t floor = subscription->next;
    change(subscription, RECORD(SUBSCRIPTION_TAKE, {from, to}));
    if (subscription->next > floor) {
        topic_collect(subscription->topic, floor, subscription->next, subscription);
        return;
    }
    uint64_t row_from = from - from % OFFSETS_PER_ROW, row_to = roundup(to, OFFSETS_PER_ROW);
    if (subscription_has_untaken(subscription, row_from, from)) row_from += OFFSETS_PER_ROW;
    if (row_from < row_to && subscription_has_untaken(subscription, to, row_to)) row_to -= OFFSETS_PER_ROW;
    if (row_from < row_to) topic_collect(subscription->topic, row_from, row_to, subscription);
}

void subscription_reset(struct subscription *subscription, uint64_t next) {
    change(subscription, RECORD(SUBSCRIPTION_RESET, {next}));
    topic_collect(subscription->topic, 0, next, subscription);
}

void subscription_set_mark(struct subscription *subscription, uint64_t mark) {
    change(subscription, RECORD(SUBSCRIPTION_MARK, {mark}));
}

void subscription_count_bytes(struct subscription *subscription, int64_t more) {
    change(subscription, RECORD(SUBSCRIPTION_BYTES, {(uint64_t)MAX((int64_t)subscription->untaken_bytes + more, 0)}));
}
