#include "core/retention.h"

#include "base/glob.h"
#include "core/named_policy.h"
#include "core/queue/queue.h"

enum { TOPICS_PER_CALL = 64, AGE_STEP_MS = 100, TIDY_AFTER_MS = 1000 };

/* Only a topic that has a limit has one of these. */
struct topic_retention {
    struct topic *topic;
    uint64_t limit[RETENTION_LIMITS];
    struct link due;
    struct timer ageing, tidying;
};

static void make_due(struct topic *topic) {
    if (!link_listed(&topic->retention->due)) list_append(&topic_broker(topic)->retention.due, &topic->retention->due);
}

static void on_aged(struct timer *timer) { make_due(CONTAINER_OF(timer, struct topic_retention, ageing)->topic); }

/* Nothing is consumed until a lasting subscription says so. The whole of a partitioned topic is only a copy, though. */
static uint64_t consumed_below(const struct topic *topic) {
    uint64_t floor = NEVER;
    MAP_EACH (subscription, &topic->subscriptions, struct subscription)
        if (!subscription->object.unit.transient) floor = MIN(floor, subscription->next);
    return floor != NEVER ? floor : topic->flags & TOPIC_PARTITIONED ? topic->backlog.end : 0;
}

static uint64_t unless_unsaid(uint64_t said, uint64_t otherwise) { return said != NO_LIMIT ? said : otherwise; }

static uint64_t consumed_age_ms(const struct topic *topic) {
    const struct named_policy *policy = topic_policy(topic);
    return unless_unsaid(policy ? policy->consumed_age_ms : NO_LIMIT, topic_broker(topic)->options.consumed_age_ms);
}

static uint64_t consumed_bytes(const struct topic *topic) {
    const struct named_policy *policy = topic_policy(topic);
    return unless_unsaid(policy ? policy->consumed_bytes : NO_LIMIT, topic_broker(topic)->options.consumed_bytes);
}

/* By whole blocks, so that it needs no reading. */
static void drop_consumed(struct timer *timer) {
    struct topic *topic = CONTAINER_OF(timer, struct topic_retention, tidying)->topic;
    struct broker *broker = topic_broker(topic);
    struct backlog *backlog = &topic->backlog;
    uint64_t bytes = backlog_bytes_below(backlog, consumed_below(topic)), to = 0;
    struct place at;
    for (const struct block_row *row = table_first(&backlog->blocks, &at); row && bytes > 0;
         row = table_next(&backlog->blocks, &at)) {
        uint64_t due_ms = add_saturating(row->last_time_ms, consumed_age_ms(topic));
        if (bytes <= consumed_bytes(topic) && due_ms > broker->env->now_ms) {
            timer_set(&broker->timers, timer, due_ms);
            break;
        }
        bytes -= row->size;
        to = backlog_row_end(backlog, at);
    }
    topic_trim(topic, to, UINT64_MAX, REMOVE_IF_CONSUMED);
}

/* A busy topic is tidied at once, so that what it drops need never have been written to a pack. */
void retention_note_consumption(struct topic *topic) {
    struct timers *timers = &topic_broker(topic)->timers;
    bool is_large = topic->backlog.bytes > consumed_bytes(topic);
    uint64_t due_ms = timers->env->now_ms + (is_large ? 1 : TIDY_AFTER_MS);
    if (due_ms < timer_due(timers, &topic->retention->tidying)) timer_set(timers, &topic->retention->tidying, due_ms);
}

void retention_forget(struct topic *topic) {
    if (!topic->retention) return;
    link_remove(&topic->retention->due);
    timer_set(&topic_broker(topic)->timers, &topic->retention->ageing, NEVER);
    timer_set(&topic_broker(topic)->timers, &topic->retention->tidying, NEVER);
    mem_free(topic_broker(topic)->env, topic->retention);
    topic->retention = NULL;
}

static void set_limit(struct topic *topic, enum retention_limit limit, uint64_t value) {
    if (!topic->retention) {
        topic->retention = mem_alloc(topic_broker(topic)->env, sizeof *topic->retention);
        *topic->retention = (struct topic_retention){topic, .ageing = {on_aged}, .tidying = {drop_consumed}};
        list_init(&topic->retention->due);
    }
    topic->retention->limit[limit] = value == NO_LIMIT ? 0 : value;
    make_due(topic);
}

void retention_assign(struct topic *topic) {
    const struct broker_options *options = &topic_broker(topic)->options;
    topic->policy_round = 0;
    const struct named_policy *named = topic_policy(topic);
    retention_forget(topic);
    if (topic->flags & TOPIC_KEEPS_CONSUMED) {
        set_limit(topic, RETAIN_COUNT, NO_LIMIT);
        retention_note_consumption(topic);
    }
    if (topic->flags & TOPIC_INTERNAL) return;
    if (topic->queue && topic->queue->policy.type == QUEUE_STREAM) {
        set_limit(topic, RETAIN_BYTES, MIN(topic->queue->policy.bytes_max, named ? named->stream_bytes : NO_LIMIT));
        set_limit(topic, RETAIN_AGE_MS, MIN(topic->queue->policy.age_max_ms, named ? named->stream_age_ms : NO_LIMIT));
    }
    for (size_t i = 0; i < options->retention_rule_count; i++)
        if (glob_match(options->retention_rules[i].pattern, node_name(&topic->node)))
            set_limit(topic, options->retention_rules[i].limit, options->retention_rules[i].value);
    for (enum retention_limit limit = 0; named && limit < RETENTION_LIMITS; limit++)
        if (named->retention[limit] != NO_LIMIT) set_limit(topic, limit, named->retention[limit]);
}

static bool exceeds(const struct topic *topic, enum retention_limit limit, uint64_t value) {
    return topic->retention->limit[limit] && value > topic->retention->limit[limit];
}

void retention_note_append(struct topic *topic) {
    if (!topic->retention) return;
    if (topic->flags & TOPIC_PARTITIONED) retention_note_consumption(topic);
    if (exceeds(topic, RETAIN_COUNT, topic->backlog.length) || exceeds(topic, RETAIN_BYTES, topic->backlog.bytes) ||
        (topic->retention->limit[RETAIN_AGE_MS] && !topic->retention->ageing.slot))
        make_due(topic);
}

static enum read_result enforce_bytes(struct topic *topic, struct reader *reader) {
    struct backlog *backlog = &topic->backlog;
    if (!exceeds(topic, RETAIN_BYTES, backlog->bytes)) return READ_OK;
    uint64_t to;
    enum read_result result = backlog_seek_size(backlog, reader, topic->retention->limit[RETAIN_BYTES], &to);
    /* The newest message stays, however large: otherwise it would be acknowledged and never seen. */
    if (result == READ_OK) topic_trim(topic, to, backlog->length - 1, REMOVE_KEEPING_PENDING);
    return result;
}

static enum read_result enforce_age(struct topic *topic, struct reader *reader) {
    struct broker *broker = topic_broker(topic);
    struct backlog *backlog = &topic->backlog;
    uint64_t age_ms = topic->retention->limit[RETAIN_AGE_MS], now_ms = broker->env->now_ms, to;
    if (!age_ms || topic->retention->ageing.slot) return READ_OK;
    enum read_result result = backlog_seek_time(backlog, reader, now_ms + 1 - MIN(age_ms, now_ms), &to);
    if (result == READ_OK) result = backlog_fetch(backlog, reader, to, to + 1, READ_HERE);
    if (result == READ_FAILED) timer_set(&broker->timers, &topic->retention->ageing, now_ms + 60000);
    if (result != READ_OK) return result;
    if (to < backlog->end)
        timer_set(&broker->timers, &topic->retention->ageing,
                  MAX(add_saturating(backlog_entry(backlog, to).time_ms, age_ms), now_ms + AGE_STEP_MS));
    topic_trim(topic, to, UINT64_MAX, REMOVE_KEEPING_PENDING);
    return READ_OK;
}

void retention_work(struct broker *broker) {
    struct retention *retention = &broker->retention;
    for (int i = 0; i < TOPICS_PER_CALL && !list_empty(&retention->due); i++) {
        struct topic *topic = CONTAINER_OF(retention->due.next, struct topic_retention, due)->topic;
        if (exceeds(topic, RETAIN_COUNT, topic->backlog.length))
            topic_trim(topic, topic->backlog.end, topic->backlog.length - topic->retention->limit[RETAIN_COUNT],
                       REMOVE_KEEPING_PENDING);
        if (enforce_bytes(topic, &retention->reader) == READ_LATER ||
            enforce_age(topic, &retention->reader) == READ_LATER)
            return;
        reader_release(&broker->store, &retention->reader);
        link_remove(&topic->retention->due);
    }
}
