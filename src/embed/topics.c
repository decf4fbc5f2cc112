/* topics.c: making and deleting topics, and asking how far their subscriptions have got. */
#include "core/partitions.h"
#include "core/steering.h"
#include "embed/embed.h"

static weir_status open_topic(weir *w, const char *name, bool creates, struct topic **topic) {
    struct namespace *space = broker_of(w)->default_namespace;
    *topic = topic_find_recent(space, slice_of(name));
    if (!*topic && !creates) return call_fails(WEIR_NOT_FOUND, "there is no topic '%s'; create it first", name);
    if (!*topic) *topic = topic_open(space, slice_of(name), TOPIC_CONSUMED_ONCE);
    return WEIR_OK;
}

weir_status call_find_topic(weir *w, const char *name, struct topic **topic) {
    return open_topic(w, name, w->options.create_topics, topic);
}

weir_status weir_topic_create(weir *w, const char *name, uint64_t capacity) {
    struct topic *topic;
    if (call_check_name("topic", name)) return WEIR_INVALID;
    weir_status status = turn_take(w);
    if (status || (status = open_topic(w, name, true, &topic))) return turn_give(w, status);
    outlet_flush(w, slice_of(name), false);
    topic_set_capacity(topic, capacity);
    wake_all(&w->awaiting_room);
    return turn_give(w, turn_commit(w));
}

static weir_status delete_topic(weir *w, const char *name) {
    struct topic *topic;
    weir_status status = open_topic(w, name, false, &topic);
    if (status) return status;
    if (partition_whole(topic) != topic)
        return call_fails(WEIR_INVALID, "'%s' is a partition, and goes only with the whole topic", name);
    outlet_flush(w, slice_of(name), false);
    keyspace_retire_topic(&w->server.instance.keyspace, topic);
    wake_all(&w->awaiting_room);
    return turn_commit(w);
}

weir_status weir_topic_delete(weir *w, const char *name) {
    if (call_check_name("topic", name)) return WEIR_INVALID;
    weir_status status = turn_take(w);
    return turn_give(w, status ? status : delete_topic(w, name));
}

static weir_status check_names(const char *topic, const char *subscription) {
    return call_check_name("topic", topic) || (subscription && call_check_name("subscription", subscription))
               ? WEIR_INVALID
               : WEIR_OK;
}

static weir_status find_subscription(struct topic *topic, const char *name, struct subscription **subscription) {
    if ((*subscription = subscription_find(topic, slice_of(name)))) return WEIR_OK;
    return call_fails(WEIR_NOT_FOUND, "the topic '%.*s' has no subscription '%s'", SHOWN(node_name(&topic->node)),
                      name);
}

static weir_status count_remaining(weir *w, const char *topic_name, const char *name, uint64_t *count) {
    struct topic *topic;
    struct subscription *subscription = NULL;
    weir_status status = call_find_topic(w, topic_name, &topic);
    if (status || (name && (status = find_subscription(topic, name, &subscription)))) return status;
    outlet_flush(w, slice_of(topic_name), true);
    intakes_flush(w, topic);
    *count = subscription ? subscription_backlog(subscription) : topic_unconsumed(topic);
    return WEIR_OK;
}

weir_status weir_remaining(weir *w, const char *topic, const char *subscription, uint64_t *count) {
    if (!count) return call_lacks("place for the count");
    *count = 0;
    if (check_names(topic, subscription)) return WEIR_INVALID;
    weir_status status = turn_take(w);
    return turn_give(w, status ? status : count_remaining(w, topic, subscription, count));
}

weir_status weir_drain(weir *w, const char *topic, const char *subscription, int timeout_ms) {
    if (check_names(topic, subscription)) return WEIR_INVALID;
    uint64_t deadline_us = deadline_after(timeout_ms), count;
    weir_status status = turn_take(w);
    while (!status && !(status = count_remaining(w, topic, subscription, &count)) && count > 0) {
        if (is_past(deadline_us)) return turn_give(w, call_fails(WEIR_TIMEOUT, "messages remain in '%s'", topic));
        turn_work(w);
        status = sleep_in(w, &w->awaiting_room, deadline_us);
    }
    return turn_give(w, status ? status : turn_commit(w));
}

static weir_status unsubscribe(weir *w, const char *topic_name, const char *name) {
    struct topic *topic;
    struct subscription *subscription;
    weir_status status = open_topic(w, topic_name, false, &topic);
    if (status || (status = find_subscription(topic, name, &subscription))) return status;
    if (subscription->dispatcher && subscription->dispatcher->queue)
        return call_fails(WEIR_INVALID, "'%s' is a queue's own subscription, and goes only with the queue", name);
    subscription_retire(subscription);
    wake_all(&w->awaiting_room);
    return turn_commit(w);
}

weir_status weir_unsubscribe(weir *w, const char *topic, const char *subscription) {
    if (call_check_name("topic", topic) || call_check_name("subscription", subscription)) return WEIR_INVALID;
    weir_status status = turn_take(w);
    return turn_give(w, status ? status : unsubscribe(w, topic, subscription));
}
