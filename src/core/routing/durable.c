#include "core/routing/durable.h"

#define ESCAPES_TABLE S("\x09" BINDING_ESCAPES "t\1")

struct queue *durable_find(const struct namespace *space, slice name) {
    struct topic *topic = MAP_FIND(&space->durables, hash_name(space->broker->env, name), struct topic);
    return topic ? topic->queue : NULL;
}

struct queue *durable_create(struct namespace *space, slice name, slice arguments) {
    unsigned flags = TOPIC_OF_DURABLE | TOPIC_MADE_AS_QUEUE | TOPIC_CONSUMED_ONCE | TOPIC_INTERNAL;
    return queue_attach(topic_create(space, name, flags), QUEUE_DURABLE, arguments);
}

struct queue *durable_create_fleeting(struct namespace *space, slice name, slice arguments) {
    unsigned flags = TOPIC_TRANSIENT | TOPIC_MADE_AS_QUEUE | TOPIC_CONSUMED_ONCE | TOPIC_INTERNAL;
    return queue_attach(topic_create(space, name, flags), QUEUE_AUTO_DELETE, arguments);
}

void durable_delete(struct queue *durable) {
    topic_broker(durable->topic)->stats.dropped += queue_length(durable);
    queue_delete(durable);
}

static slice arguments_for(slice pattern) {
    return pattern.len && memchr(pattern.ptr, '\\', pattern.len) ? ESCAPES_TABLE : S("");
}

void durable_bind(struct queue *durable, slice pattern) {
    struct namespace *space = durable->topic->space;
    assert(pattern.len <= DURABLE_PATTERN_MAX);
    if (!space->channel_exchange) exchanges_provide(space);
    exchange_bind(space->channel_exchange, &durable->as_destination, pattern, arguments_for(pattern), NULL);
}

void durable_unbind(struct queue *durable, slice pattern) {
    struct exchange *exchange = durable->topic->space->channel_exchange;
    if (exchange) exchange_unbind(exchange, &durable->as_destination, pattern, arguments_for(pattern));
}
