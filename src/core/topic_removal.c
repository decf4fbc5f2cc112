/* topic_removal.c: taking messages out of a topic, with regard to its subscriptions. */
#include "core/census.h"
#include "core/queue/dispatcher.h"

static bool has_consumed(const struct subscription *subscription, struct message_id id, uint64_t offset) {
    bool was_given = subscription->dispatcher
                         ? !subscription_is_untaken(subscription, offset)
                         : id_compare(id, subscription->last_id) <= 0 || offsets_has(&subscription->taken, offset);
    return was_given && !pending_find(subscription, id);
}

bool topic_consumed(const struct topic *topic, struct message_id id, uint64_t offset) {
    MAP_EACH (subscription, &topic->subscriptions, struct subscription)
        if (!has_consumed(subscription, id, offset)) return false;
    return true;
}

bool topic_handled(const struct topic *topic, struct message_id id, uint64_t offset) {
    bool is_handled = false;
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) {
        if (subscription->object.unit.transient && !topic->object.unit.transient) continue;
        if (!has_consumed(subscription, id, offset)) return false;
        is_handled = true;
    }
    return is_handled;
}

void topic_forget_pending(struct topic *topic, struct message_id id) {
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) pending_forget(subscription, id);
}

static void warn_dispatchers(struct topic *topic, uint64_t from, uint64_t to) {
    LIST_EACH (dispatcher, &topic->dispatchers, struct dispatcher, link) dispatcher_note_removal(dispatcher, from, to);
}

static void note_trimmed(struct topic *topic, uint64_t from, uint64_t to) {
    MAP_EACH (subscription, &topic->subscriptions, struct subscription)
        fate_note(subscription, (struct fate){0, subscription_next_unfinished(subscription, from), to, "trimmed"});
}

void topic_delete_message(struct topic *topic, uint64_t offset, struct message_id id) {
    note_trimmed(topic, offset, offset + 1);
    warn_dispatchers(topic, offset, offset + 1);
    backlog_remove(&topic->backlog, offset, offset + 1);
    if (id_compare(id, topic->max_deleted_id) > 0) topic_set_counters(topic, topic_added(topic), id);
}

static uint64_t undelivered_from(const struct subscription *subscription) {
    return subscription_is_at_end(subscription) ? subscription->topic->backlog.end : subscription->next;
}

uint64_t subscription_backlog(const struct subscription *subscription) {
    const struct backlog *backlog = &subscription->topic->backlog;
    uint64_t live = backlog->length - backlog_count(backlog, 0, undelivered_from(subscription));
    return live - MIN(live, subscription->taken_count) + subscription->pending.rows;
}

/* How many of the live messages in the range the slowest subscription has not acknowledged. */
static uint64_t count_unconsumed(const struct topic *topic, uint64_t from, uint64_t to) {
    uint64_t most = 0;
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) {
        uint64_t count = backlog_count(&topic->backlog, MAX(from, undelivered_from(subscription)), to) -
                         offsets_count(&subscription->taken, from, to);
        struct place at;
        for (const struct pending *pending = pending_from_offset(subscription, from, &at);
             pending && pending->offset < to; pending = table_next(&subscription->pending, &at))
            count += backlog_has(&topic->backlog, pending->offset) &&
                     !subscription_is_untaken(subscription, pending->offset);
        most = MAX(most, count);
    }
    return most;
}

static void forget_pending_in(struct topic *topic, uint64_t from, uint64_t to) {
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) {
        struct place at;
        for (const struct pending *pending = pending_from_offset(subscription, from, &at);
             pending && pending->offset < to;) {
            struct message_id id = pending->id;
            if (backlog_has(&topic->backlog, pending->offset)) pending_forget(subscription, id);
            pending = id_increment(&id) ? table_seek(&subscription->pending, &id, &at) : NULL;
        }
    }
}

/* The first offset from `from` on that is pending in some subscription, or `to`. */
static uint64_t first_pending_offset(const struct topic *topic, uint64_t from, uint64_t to) {
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) {
        struct place at;
        const struct pending *pending = pending_from_offset(subscription, from, &at);
        if (pending) to = MIN(to, MAX(from, pending->offset));
    }
    return to;
}

static uint64_t remove_oldest(struct topic *topic, uint64_t from, uint64_t to, uint64_t count_max,
                              enum removal removal) {
    uint64_t count = MIN(count_max, backlog_count(&topic->backlog, from, to));
    if (count == 0) return 0;
    to = backlog_skip(&topic->backlog, from, &count);
    if (removal != REMOVE_IF_CONSUMED)
        topic_broker(topic)->stats.trimmed_unconsumed += count_unconsumed(topic, from, to);
    if (removal != REMOVE_IF_CONSUMED) note_trimmed(topic, from, to);
    if (removal == REMOVE_WITH_PENDING) forget_pending_in(topic, from, to);
    if (removal != REMOVE_IF_CONSUMED) warn_dispatchers(topic, from, to);
    backlog_remove(&topic->backlog, from, to);
    return count;
}

static uint64_t remove_consumed(struct topic *topic, uint64_t from, uint64_t to, uint64_t count_max,
                                const struct subscription *finished) {
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) {
        if (subscription != finished) to = MIN(to, undelivered_from(subscription));
        if (to <= from) return 0;
    }
    uint64_t removed = 0;
    for (from = backlog_next(&topic->backlog, from); from < to && removed < count_max;) {
        uint64_t kept = first_pending_offset(topic, from, to);
        removed += remove_oldest(topic, from, kept, count_max - removed, REMOVE_IF_CONSUMED);
        from = backlog_next(&topic->backlog, kept + 1);
    }
    return removed;
}

uint64_t topic_trim(struct topic *topic, uint64_t to, uint64_t count_max, enum removal removal) {
    uint64_t removed = removal == REMOVE_IF_CONSUMED
                           ? remove_consumed(topic, 0, to, count_max, NULL)
                           : remove_oldest(topic, topic->backlog.first, to, count_max, removal);
    topic_broker(topic)->stats.trimmed += removed;
    return removed;
}

void topic_collect(struct topic *topic, uint64_t from, uint64_t to, const struct subscription *finished) {
    if (topic->flags & TOPIC_KEEPS_CONSUMED) retention_note_consumption(topic);
    if (topic->flags & TOPIC_CONSUMED_ONCE && topic->subscriptions.count > 0)
        remove_consumed(topic, from, to, UINT64_MAX, finished);
}
