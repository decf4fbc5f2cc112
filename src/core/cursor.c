/* cursor.c: a subscription that is read in order: which messages come next, and how far along it is. */
#include "core/queue/dispatcher.h"

static enum read_result seek(struct subscription *subscription, struct reader *reader, uint64_t *offset) {
    struct backlog *backlog = &subscription->topic->backlog;
    struct message_id lowest = subscription->last_id;
    *offset = subscription_next_untaken(subscription, 0);
    if (id_compare(lowest, backlog->last_id) >= 0) *offset = backlog->end;
    if (*offset == backlog->end) return READ_OK;
    enum read_result result = backlog_fetch(backlog, reader, *offset, *offset + 1, READ_ONWARD);
    if (result != READ_OK || id_compare(backlog_entry(backlog, *offset).id, lowest) > 0) return result;
    id_increment(&lowest);
    return backlog_seek_id(backlog, reader, lowest, offset);
}

enum read_result subscription_seek(struct subscription *subscription, struct reader *reader, uint64_t *offset) {
    subscription_stir(subscription, true);
    return seek(subscription, reader, offset);
}

enum read_result subscription_catch_up(struct subscription *subscription, struct reader *reader) {
    uint64_t next;
    if (subscription->dispatcher) return READ_OK;
    enum read_result result = seek(subscription, reader, &next);
    if (result == READ_OK && next > backlog_next(&subscription->topic->backlog, subscription->next))
        subscription_move(subscription, (struct position){subscription->last_id, next, subscription->read_count});
    return result;
}

static bool is_zero(struct message_id id) { return id.ms == 0 && id.seq == 0; }

static bool deleted_from(const struct topic *topic, struct message_id id) {
    return !is_zero(topic->max_deleted_id) && id_compare(topic->max_deleted_id, id) >= 0;
}

/* Deletions are not counted by place, so the number of messages ever added up to `id` is known only at the topic's
 * ends. `to_first` compares `id` with the oldest live message's, and `first_intact` says that no deletion is above
 * that. */
static uint64_t count_up_to(const struct topic *topic, struct message_id id, int to_first, bool first_intact) {
    if (!is_zero(id) && id_compare(id, topic->max_deleted_id) < 0) return COUNT_UNKNOWN;
    if (id_compare(id, topic->backlog.last_id) == 0) return topic_added(topic);
    if (to_first > 0 || !first_intact) return COUNT_UNKNOWN;
    return topic_added(topic) - topic->backlog.length + (to_first == 0);
}

uint64_t subscription_lag(const struct subscription *subscription, struct message_id first_id) {
    const struct topic *topic = subscription->topic;
    if (subscription->dispatcher) return dispatcher_ready(subscription->dispatcher);
    int to_first = id_compare(subscription->last_id, first_id);
    bool first_intact = !deleted_from(topic, first_id);
    if (topic->backlog.length == 0 || (to_first < 0 && first_intact)) return topic->backlog.length;
    uint64_t read_count = subscription->read_count;
    if (read_count == COUNT_UNKNOWN || deleted_from(topic, subscription->last_id))
        read_count = count_up_to(topic, subscription->last_id, to_first, first_intact);
    return read_count == COUNT_UNKNOWN ? COUNT_UNKNOWN : topic_added(topic) - MIN(read_count, topic_added(topic));
}

static void advance(struct position *position, const struct topic *topic, const struct entry *entry) {
    bool is_first = entry->offset == topic->backlog.first;
    if (position->read_count != COUNT_UNKNOWN && !is_first && !deleted_from(topic, position->last_id))
        position->read_count++;
    else
        position->read_count = count_up_to(topic, entry->id, !is_first, !deleted_from(topic, entry->id));
    position->last_id = entry->id;
    position->next = entry->offset + 1;
}

void subscription_deliver(struct consumer *consumer, struct span span, bool needs_ack) {
    struct subscription *subscription = consumer->subscription;
    struct topic *topic = subscription->topic;
    struct backlog *backlog = &topic->backlog;
    struct position position = {subscription->last_id, subscription->next, subscription->read_count};
    uint64_t now_ms = topic_broker(topic)->env->now_ms;
    for (uint64_t offset = span.from; offset < span.to; offset = backlog_next(backlog, offset + 1)) {
        struct entry entry = backlog_entry(backlog, offset);
        advance(&position, topic, &entry);
        if (needs_ack)
            pending_assign(consumer,
                           (struct pending){.id = entry.id, .offset = offset, .delivered_ms = now_ms, .deliveries = 1});
    }
    subscription_move(subscription, position);
    TALLY(subscription, delivered, span.count);
}
