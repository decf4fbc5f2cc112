/* queue.h: a topic, declared as a queue. Its consumers compete for the subscription `default`, under its policy;
 * the topic's other subscriptions are not affected. A stream's consumers each get a subscription of their own. */
#pragma once

#include "core/queue/policy.h"
#include "core/routing/exchange.h"
#include "core/subscription.h"

#define DEFAULT_SUBSCRIPTION S("default")
#define DEAD_LETTER_QUEUE S("weir.dead-letters") /* For what could not be delivered and has nowhere else to go. */

#define SELECTOR_ARGUMENT S("x-selector") /* If its topic is not listed: it is given only what this selects. */

/* These numbers are on disk. */
enum queue_flag { QUEUE_DURABLE = 1, QUEUE_EXCLUSIVE = 2, QUEUE_AUTO_DELETE = 4 };

struct queue {
    struct destination as_destination;
    struct topic *topic;
    unsigned flags;
    slice arguments;
    struct policy policy;
    struct selector *selector;     /* From SELECTOR_ARGUMENT, or NULL. */
    struct dispatcher *dispatcher; /* NULL for a stream, and until the broker has started. */

    size_t receiver_count;
    struct timer unused;
    const void *owner; /* Of an exclusive queue, which is listed in `owned` for it. */
    struct link owned;
};

extern const struct unit_class queue_class;

static inline uint64_t queue_id(const struct queue *queue) { return queue->as_destination.object.id; }

static inline slice queue_name(const struct queue *queue) { return node_name(&queue->topic->node); }

static inline bool queue_is_transient(unsigned flags) { return !(flags & QUEUE_DURABLE) || flags & QUEUE_EXCLUSIVE; }

/* The topic stays only for its other subscriptions. To clients of queues, it is not there. */
static inline bool queue_was_deleted(const struct topic *topic) {
    return topic->flags & TOPIC_MADE_AS_QUEUE && !topic->queue;
}

static inline struct topic *topic_for_queueing(struct namespace *space, slice name) { /* Or NULL. */
    struct topic *topic = topic_find_recent(space, name);
    return topic && !queue_was_deleted(topic) ? topic : NULL;
}

/* The arguments must have passed policy_parse. Messages that the topic already holds are in the queue, unless a deleted
 * queue left them. */
struct queue *queue_declare(struct namespace *space, slice name, unsigned flags, slice arguments);
struct queue *queue_attach(struct topic *topic, unsigned flags, slice arguments);
void queue_delete(struct queue *queue);
void queue_give_to(struct queue *queue, const void *owner, struct link *all); /* `all` is the owner's list. */
void queues_delete_owned(struct link *all);
void queue_note_use(struct queue *queue);
struct dispatcher *queue_open_reader(struct queue *queue, uint64_t from); /* Of a stream, for one receiver. */
uint64_t queue_length(const struct queue *queue);                         /* Messages that are ready for delivery. */

/* For the core's own files. */
bool queue_apply_create(struct topic *topic, const struct record *record);
void queue_start(struct queue *queue);
void queue_destroy(struct queue *queue);
