/* receivers.h: consumers on a connection. Messages are pushed to them as far as they have credit, and what they hold
 * goes back to the queue when they leave. */
#pragma once

#include "core/queue/dispatcher.h"

#define TRAY_MAX ((size_t)1 << 20) /* Unacknowledged messages, whatever the credit. */

/* What one client has been given and has not settled, under tags that count up from 1. It may hold for many queues. */
struct tray {
    struct broker *broker;
    struct table held;
    uint64_t last_tag;
    uint64_t credit;     /* For all its receivers together; 0 is no limit. */
    uint64_t pushed;     /* Of what it holds. */
    uint64_t timeout_ms; /* Unless the queue or the receiver has its own. */
    struct link resting; /* Receivers that wait for the tray, not for credit of their own. */
    struct timer timer;
    const struct tray_calls *calls;
};

struct receiver {
    struct tray *tray;
    uint64_t credit;     /* 0 is no limit. */
    uint64_t timeout_ms; /* Or 0. */
    int64_t priority;
    bool needs_ack, exclusive;

    struct queue *queue; /* NULL once it has left. */
    struct dispatcher *dispatcher;
    struct link link, turn;
    uint64_t unsettled;
    bool lined_up, dismissed;
};

struct handover {
    const struct queue *queue;
    const struct entry *entry;
    const struct delivery *delivery;
    uint64_t tag;
    uint64_t after_batch; /* The client must not see it before this is committed. */
};

struct tray_calls {
    bool (*is_congested)(struct tray *tray); /* If so, call tray_resume when it no longer is. */
    void (*deliver)(struct receiver *receiver, const struct handover *handover);
    void (*cancelled)(
        struct receiver *receiver); /* Its queue has gone. Must do no more than tell it, and dismiss it. */
    void (*overdue)(struct tray *tray, uint64_t tag, uint64_t timeout_ms);
    void (*release)(struct receiver *receiver); /* It was dismissed, and now nothing points at it. */
};

void tray_init(struct tray *tray, struct broker *broker, const struct tray_calls *calls, uint64_t timeout_ms);
void tray_free(struct tray *tray); /* Dismiss its receivers first. All that it holds is returned. */
void tray_resume(struct tray *tray);
bool tray_holds(const struct tray *tray, uint64_t tag);
void tray_settle(struct tray *tray, uint64_t first_tag, uint64_t last_tag, enum outcome outcome);

/* Hands over a message that dispatcher_choose has just found; for a client that pulls, with no receiver. */
struct handover tray_hand_over(struct tray *tray, struct dispatcher *dispatcher, struct receiver *receiver,
                               const struct delivery *delivery, const struct entry *entry, bool needs_ack,
                               struct taking *taking);

/* Fill in the first group of members. `from` is where a stream's receiver starts. */
bool receiver_may_join(const struct queue *queue, bool exclusive);
void receiver_join(struct receiver *receiver, struct queue *queue, uint64_t from);
void receiver_resume(struct receiver *receiver);  /* After raising its credit. */
void receiver_dismiss(struct receiver *receiver); /* May delete its queue. What it holds stays in the tray. */
