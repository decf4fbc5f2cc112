/* durable.h: a subscriber to channels that misses nothing while it is away. It is a queue on a topic of its own, bound
 * to amq.topic: so whatever any protocol publishes to a matching channel is stored for it, once, and the publisher's
 * acknowledgement waits for the disk. A stored letter's routing key is its channel.
 *
 * Its name is apart from those of topics, so no client can reach it as one. A protocol starts the names that it makes
 * with its own, as in `stomp:CLIENT:NAME`. Consume it as any queue. */
#pragma once

#include "core/queue/queue.h"

enum { DURABLE_PATTERN_MAX = SHORT_TEXT_MAX };

#define STOMP_DURABLE_PREFIX S("stomp:")

struct queue *durable_find(const struct namespace *space, slice name);

/* The name must be free. The arguments are a queue's, and may also hold what the protocol wants to remember.
 * SELECTOR_ARGUMENT and RULED_ARGUMENT are for these queues alone. */
struct queue *durable_create(struct namespace *space, slice name, slice arguments);

/* The same for as long as it has a receiver: it is transient, and durable_find does not know it. */
struct queue *durable_create_fleeting(struct namespace *space, slice name, slice arguments);

void durable_delete(struct queue *durable); /* What waits in it counts as dropped. */

/* A pattern is as for CHANNEL_WORDS. Binding twice, or unbinding what is not bound, does nothing. */
void durable_bind(struct queue *durable, slice pattern);
void durable_unbind(struct queue *durable, slice pattern);
