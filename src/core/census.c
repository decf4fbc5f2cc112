#include "core/census.h"

#include "base/text.h"
#include "core/notes.h"
#include "core/queue/receivers.h"

#define PLAUSIBLE_MS_MIN UINT64_C(1000000000000) /* An id below this is one that a client chose, and no time. */

const char *const topic_kind_names[] = {[KIND_QUEUE] = "queue", [KIND_STREAM] = "stream", [KIND_TOPIC] = "topic"};

struct census subscription_census(const struct subscription *subscription) {
    const struct dispatcher *dispatcher = subscription->dispatcher;
    struct census census = {
        .backlog = subscription_backlog(subscription),
        .delayed = subscription->held[HELD_BACKING_OFF],
        .pending = subscription->pending.rows - subscription_returned(subscription),
        .consumers = subscription->consumers.count,
        .tally = subscription->tally,
    };
    if (dispatcher) census.pending += dispatcher->out_count;
    if (dispatcher)
        LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link) census.consumers++;
    census.ready = census.backlog - MIN(census.backlog, census.delayed + census.pending);
    return census;
}

void census_add(struct census *sum, struct census more) {
    sum->backlog += more.backlog;
    sum->ready += more.ready;
    sum->delayed += more.delayed;
    sum->pending += more.pending;
    sum->consumers += more.consumers;
    sum->tally.delivered += more.tally.delivered;
    sum->tally.redelivered += more.tally.redelivered;
    sum->tally.acknowledged += more.tally.acknowledged;
    sum->tally.dead_lettered += more.tally.dead_lettered;
    sum->tally.dropped += more.tally.dropped;
}

struct census topic_census(const struct topic *topic) {
    struct census sum = {0};
    MAP_EACH (subscription, &topic->subscriptions, struct subscription)
        census_add(&sum, subscription_census(subscription));
    return sum;
}

const struct pending *pending_at(const struct subscription *subscription, uint64_t offset) {
    const struct pending *pending = pending_from_offset(subscription, offset, &(struct place){0});
    return pending && pending->offset == offset ? pending : NULL;
}

bool subscription_has_finished(const struct subscription *subscription, uint64_t offset) {
    return (subscription_is_at_end(subscription) || !subscription_is_untaken(subscription, offset)) &&
           !pending_at(subscription, offset);
}

uint64_t subscription_next_unfinished(const struct subscription *subscription, uint64_t from) {
    const struct backlog *backlog = &subscription->topic->backlog;
    uint64_t untaken =
        subscription_is_at_end(subscription) ? backlog->end : subscription_next_untaken(subscription, from);
    struct place at;
    const struct pending *pending = pending_from_offset(subscription, MAX(from, backlog->first), &at);
    while (pending && pending->offset < untaken && !backlog_has(backlog, pending->offset))
        pending = table_next(&subscription->pending, &at);
    return pending ? MIN(untaken, pending->offset) : untaken;
}

/* A block's row has the time of its last message, and the id of its first, which as a rule is a time too. */
static uint64_t appended_ms(struct backlog *backlog, uint64_t offset) {
    struct place at;
    const struct block_row *row = backlog_row(backlog, offset, &at);
    if (row->resident && block_is_readable(row->resident)) return backlog_entry(backlog, offset).time_ms;
    uint64_t first_ms = row->first_id.ms, count = backlog_row_end(backlog, at) - row->first;
    if (first_ms < PLAUSIBLE_MS_MIN || first_ms > row->last_time_ms || count == 1) return row->last_time_ms;
    return first_ms + (row->last_time_ms - first_ms) * (offset - row->first) / (count - 1);
}

uint64_t subscription_age_ms(const struct subscription *subscription) {
    struct backlog *backlog = &subscription->topic->backlog;
    uint64_t offset = subscription_next_unfinished(subscription, 0),
             now_ms = topic_broker(subscription->topic)->env->now_ms;
    return offset < backlog->end ? now_ms - MIN(now_ms, appended_ms(backlog, offset)) : 0;
}

uint64_t topic_age_ms(const struct topic *topic) {
    uint64_t oldest = 0;
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) {
        uint64_t age_ms = subscription_age_ms(subscription);
        oldest = MAX(oldest, age_ms);
    }
    return oldest;
}

enum topic_kind topic_kind(const struct topic *topic) {
    if (topic->flags & TOPIC_KEEPS_CONSUMED) return KIND_TOPIC;
    return topic->flags & TOPIC_CONSUMED_ONCE ? KIND_QUEUE : KIND_STREAM;
}

/* Pulsar's clients make their own, and name the topic so. */
bool topic_holds_dead_letters(const struct topic *topic) {
    slice name = node_name(&topic->node);
    return slice_equal(name, DEAD_LETTER_QUEUE) || note_find(topic, DEAD_LETTERS_NOTE) ||
           (name.len > 4 && has_suffix(name, S("-DLQ")));
}
