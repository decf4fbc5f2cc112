/* dispatcher.h: hands a subscription's messages to consumers under a queue's policy, and takes them back.
 *
 * A message is *fresh* until it is delivered. A first delivery writes no record: the message is *out*, which only
 * memory knows, and after a crash it is fresh again. When it is acknowledged or dies it is *taken*. When it comes back
 * instead, it is taken too, and a pending entry with its count of deliveries stands for it from then on.
 *
 * Everything here can be rebuilt from the subscription; nothing is saved. Reading is done by dispatcher_work, which
 * can wait for the disk, so that acknowledging, rejecting and publishing never have to. But see bytes.c. */
#pragma once

#include "core/queue/queue.h"
#include "store/offsets.h"

struct delivery {
    uint64_t offset;
    struct message_id id;
    uint64_t earlier;    /* Deliveries before this one. */
    uint64_t expires_ms; /* Or NEVER. */
    uint32_t size;
    uint8_t level;    /* Its priority, as far as the queue has priorities. */
    bool has_pending; /* Otherwise it is fresh, or out. */
    bool maybe_seen;  /* It may have been delivered before a crash. */
};

struct dispatcher {
    struct queue *queue;
    struct subscription *subscription;
    struct link link; /* In its topic. */
    struct link due;  /* In the broker, while there may be something to do. */
    struct timer timer;
    struct reader reader;

    struct table out;
    uint64_t out_count, out_bytes;
    const struct delivery *returning; /* While it is being put back, so that its size need not be read. */
    uint64_t *scan;                   /* For each priority: no fresh message of it is below this offset. */
    uint64_t levels[4];               /* A bit for each priority that may have a fresh message. */

    struct table sweeps; /* For each block with a message that will expire: when to look. */
    struct view sweeps_by_time;

    uint64_t doubtful_below;             /* The subscription's mark when the broker started. */
    uint64_t old_mark;                   /* Deliveries below it wait for old_mark_batch, */
    uint64_t old_mark_batch, mark_batch; /* and the others for mark_batch. */

    struct link ready; /* Receivers that have room, by priority and then in turn. */
    struct receiver *active;
};

/* dispatcher.c */
struct dispatcher *dispatcher_new(struct queue *queue, struct subscription *subscription);
void dispatcher_free(struct dispatcher *dispatcher);
void dispatcher_wake(struct dispatcher *dispatcher);
void dispatcher_note_append(struct dispatcher *dispatcher, const struct appended *appended);
void dispatcher_note_removal(struct dispatcher *dispatcher, uint64_t from, uint64_t to); /* Before it happens. */
void dispatchers_work(struct broker *broker);

static inline struct backlog *dispatcher_backlog(const struct dispatcher *dispatcher) {
    return &dispatcher->queue->topic->backlog;
}

static inline struct broker *dispatcher_broker(const struct dispatcher *dispatcher) {
    return topic_broker(dispatcher->queue->topic);
}

/* choosing.c */
uint64_t dispatcher_ready(const struct dispatcher *dispatcher);
uint64_t dispatcher_next_fresh(const struct dispatcher *dispatcher, uint64_t from);
uint8_t dispatcher_level(const struct dispatcher *dispatcher, uint8_t priority);
struct delivery delivery_of(const struct dispatcher *dispatcher, const struct entry *entry,
                            const struct pending *pending);

/* The message to deliver next, fetched; *found says whether there is one. On the way, expired ones die. */
enum read_result dispatcher_choose(struct dispatcher *dispatcher, struct reader *reader, struct delivery *delivery,
                                   struct entry *entry, bool *found);

/* settling.c */
enum outcome { ACKNOWLEDGED, RETURNED, REJECTED };

/* Neighbouring messages that are taken by one record. Their blocks last until taking_flush, which must end it.
 * All zeroes is an empty one. */
struct taking {
    struct dispatcher *dispatcher;
    uint64_t from, to, bytes;
    bool were_pending; /* Then they are taken already, and have only to be collected. */
};

void taking_add(struct taking *taking, struct dispatcher *dispatcher, const struct delivery *delivery);
void taking_flush(struct taking *taking);

/* Makes it out, or taken if no acknowledgement will come. Its entry stays good until `taking` is next used.
 * Returns the batch that the consumer must not see it before. */
uint64_t dispatcher_hand_out(struct dispatcher *dispatcher, const struct delivery *delivery, bool needs_ack,
                             struct taking *taking);
void dispatcher_assign(struct dispatcher *dispatcher, const struct delivery *delivery, struct consumer *consumer,
                       bool needs_ack);
void dispatcher_settle(struct dispatcher *dispatcher, const struct delivery *delivery, enum outcome outcome,
                       struct taking *taking);
void dispatcher_bury(struct dispatcher *dispatcher, const struct delivery *delivery, const struct entry *entry,
                     enum death death);
void dispatcher_recover(struct dispatcher *dispatcher); /* What connections held when the broker stopped comes back. */
void dispatcher_unmark(struct dispatcher *dispatcher);  /* If nothing is out, a restart need doubt nothing. */
uint64_t dispatcher_purge(struct dispatcher *dispatcher);

/* bytes.c */
bool dispatcher_counts_bytes(const struct dispatcher *dispatcher); /* If not, the others do nothing. */
uint64_t dispatcher_ready_bytes(const struct dispatcher *dispatcher);
void dispatcher_count_bytes(struct dispatcher *dispatcher, int64_t change);
void dispatcher_set_ready_bytes(struct dispatcher *dispatcher, uint64_t bytes);
void dispatcher_recount_bytes(struct dispatcher *dispatcher);
void dispatcher_uncount_bytes(struct dispatcher *dispatcher, uint64_t from, uint64_t to);
void dispatcher_note_waiting(struct dispatcher *dispatcher, uint64_t offset, bool waits); /* Of a pending message. */

/* expiry.c */
enum { EXPIRY_LATE_MS_MAX = 100 }; /* How long a sweep may be put off, so that it does for many messages. */

uint64_t expiry_of(const struct dispatcher *dispatcher, const struct entry *entry); /* Or NEVER. */
void expiry_init(struct dispatcher *dispatcher);
void expiry_free(struct dispatcher *dispatcher);
void expiry_schedule(struct dispatcher *dispatcher, uint64_t offset, uint64_t due_ms);
uint64_t expiry_next_due(struct dispatcher *dispatcher);
enum read_result expiry_sweep(struct dispatcher *dispatcher, size_t *work); /* Of the block that is due first. */

/* receivers.c */
void receivers_cancel(struct queue *queue);
struct receiver *receivers_next(struct dispatcher *dispatcher); /* Whose turn it is, or NULL. */
void receiver_deliver(struct receiver *receiver, const struct delivery *delivery, const struct entry *entry,
                      struct taking *taking);
