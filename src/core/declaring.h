/* declaring.h: the rules for declaring a queue or an exchange, whichever way a client asks. */
#pragma once

#include "core/queue/queue.h"

/* Each of these returns NULL if there is no such thing. */
const char *queue_forbidden_property(const struct policy *policy, unsigned flags); /* One that its type cannot have. */
const char *queue_difference(const struct queue *queue, unsigned flags, slice arguments); /* But for `exclusive`. */
const char *exchange_difference(const struct exchange *exchange, enum exchange_type type, unsigned flags,
                                slice arguments);

/* The queue that a topic is, or becomes by being used as one. */
static inline struct queue *topic_as_queue(struct topic *topic) {
    return topic->queue ? topic->queue : queue_attach(topic, QUEUE_DURABLE, S(""));
}
