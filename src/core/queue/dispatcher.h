/* dispatcher.h: hands a subscription's messages to consumers under a policy, and takes them back.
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

enum { UNREADABLE_REST_MS = 10000 };
enum { WORK_PER_TURN = 4096 }; /* In messages delivered; a death costs more. */

/* One message, or neighbouring members of a batch. */
struct delivery {
    uint64_t offset;
    struct message_id id;
    uint64_t earlier;    /* Deliveries before this one. */
    uint64_t expires_ms; /* Or NEVER. */
    uint32_t count;
    uint32_t size; /* Of each. */
    uint16_t member, span;
    uint16_t slot;
    uint8_t level;        /* Its priority, as far as the policy has priorities. */
    bool has_pending : 1; /* Otherwise it is fresh, or out. */
    bool maybe_seen : 1;  /* It may have been delivered before a crash. */
    bool has_slot : 1;    /* It went out by its key. */
};

static inline struct delivery delivery_after(struct delivery delivery, uint32_t count) {
    delivery.offset += count;
    delivery.id.seq += count;
    delivery.member = (uint16_t)(delivery.member + count);
    delivery.count -= count;
    return delivery;
}

enum sharing { SHARED, NOT_SHARED, SHARED_BY_FAILOVER, SHARED_BY_KEY };

struct receiver;

struct dispatcher {
    struct queue *queue; /* If it serves one. */
    const struct policy *policy;
    struct policy *own_policy; /* If the configuration has added to it. */
    struct subscription *subscription;
    struct link link; /* In its topic. */
    struct link due;  /* In the broker, while there may be something to do. */
    struct timer timer;
    struct reader reader;
    bool deaths_wait; /* death_must_wait has said so in this turn. */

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

    enum sharing sharing;
    struct link receivers;  /* By priority. */
    struct link ready;      /* Those that have room, by priority and then in turn. */
    struct link selections; /* Of the receivers that have a selector. */
    uint64_t joined_count;
    size_t solo_count, grouping_count; /* Receivers with `goes_solo`, and with `keeps_groups`. */
    struct keyed *keyed;
    struct timer abandonment;
    struct receiver *active;
};

/* dispatcher.c */
struct dispatcher *dispatcher_new(struct queue *queue, struct subscription *subscription);
struct dispatcher *dispatcher_for(struct subscription *subscription); /* Its own, made if need be. */
void warden_appoint(
    struct subscription *subscription); /* If it is read in order, and the configuration gives it a policy. */
void dispatcher_reconfigure(struct subscription *subscription);       /* After the rules have changed. */
void dispatcher_free(struct dispatcher *dispatcher);                  /* Accepts NULL. */
void dispatcher_seek(struct dispatcher *dispatcher, uint64_t offset); /* Its receivers are cancelled. */
bool dispatcher_is_temporary(const struct dispatcher *dispatcher); /* Its subscription goes with its last receiver. */
void dispatcher_wake(struct dispatcher *dispatcher);
void dispatcher_note_append(struct dispatcher *dispatcher, const struct appended *appended);
void dispatcher_note_removal(struct dispatcher *dispatcher, uint64_t from, uint64_t to); /* Before it happens. */
void dispatchers_work(struct broker *broker);

static inline struct backlog *dispatcher_backlog(const struct dispatcher *dispatcher) {
    return &dispatcher->subscription->topic->backlog;
}

static inline struct broker *dispatcher_broker(const struct dispatcher *dispatcher) {
    return topic_broker(dispatcher->subscription->topic);
}

/* choosing.c */
uint64_t dispatcher_ready(const struct dispatcher *dispatcher);
/* As subscription_first_untaken. */
uint64_t dispatcher_first_fresh(const struct dispatcher *dispatcher, uint64_t from, uint64_t to);
uint64_t dispatcher_fresh_until(const struct dispatcher *dispatcher, uint64_t from); /* Which is fresh. */
/* How many members of a bundle, from this fresh one on, may go as one delivery. */
uint32_t dispatcher_run_length(const struct dispatcher *dispatcher, const struct entry *entry, uint64_t most);
uint8_t dispatcher_level(const struct dispatcher *dispatcher, uint8_t priority);
struct delivery delivery_of(const struct dispatcher *dispatcher, const struct entry *entry,
                            const struct pending *pending);

/* Whether it may be delivered now. If not, it has been buried as expired or set aside as delayed. */
bool dispatcher_screen(struct dispatcher *dispatcher, const struct delivery *delivery, const struct entry *entry);

/* The message to deliver next, fetched; *found says whether there is one. On the way, expired ones die. */
enum read_result dispatcher_choose(struct dispatcher *dispatcher, struct reader *reader, struct delivery *delivery,
                                   struct entry *entry, bool *found);

static inline uint64_t dispatcher_next_fresh(const struct dispatcher *dispatcher, uint64_t from) {
    return dispatcher_first_fresh(dispatcher, from, UINT64_MAX);
}

static inline bool dispatcher_is_fresh(const struct dispatcher *dispatcher, uint64_t offset) {
    return dispatcher_first_fresh(dispatcher, offset, offset + 1) == offset;
}

/* A subscription with one consumer at a time keeps its order instead. */
static inline bool dispatcher_delays(const struct dispatcher *dispatcher, const struct entry *entry) {
    return entry->delayed && entry->due_ms > dispatcher_broker(dispatcher)->env->now_ms &&
           (dispatcher->sharing == SHARED || dispatcher->sharing == SHARED_BY_KEY);
}

/* dead_letter.c */
#define DEATH_SUBSCRIPTION_HEADER S("x-last-death-subscription")

enum death { DIED_REJECTED, DIED_EXPIRED, DIED_OF_LENGTH, DIED_OF_DELIVERIES, DIED_GIVEN_UP };

extern const char *const death_reasons[];

bool keeps_dead(const struct dispatcher *dispatcher, enum death death); /* Otherwise they are dropped, and counted. */
/* Dead letters have no producer to slow down, so while memory is full they wait for the disk to catch up. */
bool death_must_wait(struct dispatcher *dispatcher, enum death death);
/* These return the topic that it was last stored in, if any. */
struct topic *dead_letter(struct dispatcher *dispatcher, const struct letter *letter, enum death death);
struct topic *dead_letter_entry(struct dispatcher *dispatcher, const struct entry *entry, enum death death);
struct topic *post_to_last_resort(struct namespace *space, const struct letter *letter); /* DEAD_LETTER_QUEUE */
bool death_would_repeat(const struct letter *letter, const struct topic *topic); /* With no client having had a say. */

/* settling.c */
enum outcome {
    ACKNOWLEDGED,
    RETURNED,
    RETURNED_UNTRIED, /* Its client had only fetched it ahead, so this delivery does not count. */
    REJECTED,
    GIVEN_UP,  /* Rejected, but kept as a dead letter even if the policy names no place for those. */
    FORGOTTEN, /* The subscription no longer thinks of it as out. */
};

/* Neighbouring messages that are taken by one record. Their blocks last until taking_flush, which must end it.
 * All zeroes is an empty one. */
struct taking {
    struct dispatcher *dispatcher;
    uint64_t from, to, bytes;
    bool were_pending; /* Then they are taken already, and have only to be collected. */
};

void taking_flush(struct taking *taking);

/* Makes it out, or taken if no acknowledgement will come. Its entry stays good until `taking` is next used.
 * Returns the batch that the consumer must not see it before. */
uint64_t dispatcher_hand_out(struct dispatcher *dispatcher, const struct delivery *delivery, bool needs_ack,
                             struct taking *taking);
void dispatcher_assign(struct dispatcher *dispatcher, const struct delivery *delivery, struct consumer *consumer,
                       bool needs_ack);
void dispatcher_settle(struct dispatcher *dispatcher, const struct delivery *delivery, enum outcome outcome,
                       struct taking *taking);
void dispatcher_acknowledge(struct dispatcher *dispatcher, uint64_t from, uint64_t to); /* Wherever they are. */
/* `rank` orders those that have come back: 0 is the highest priority. `expires_ms` is 0 if it is not known. */
void dispatcher_take_back(struct dispatcher *dispatcher, struct pending pending, uint64_t rank, uint64_t expires_ms);
void dispatcher_postpone(struct dispatcher *dispatcher, const struct delivery *delivery, uint64_t until_ms);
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
void receivers_cancel(struct dispatcher *dispatcher);
struct receiver *receivers_next(struct dispatcher *dispatcher); /* Whose turn it is, or NULL. */
void receiver_deliver(struct receiver *receiver, const struct delivery *delivery, const struct entry *entry,
                      struct taking *taking);

/* Delivers it, unless it is of a group and so starts sharing by key. */
void receiver_offer(struct receiver *receiver, const struct delivery *delivery, const struct entry *entry,
                    struct taking *taking);
void receiver_line_up(struct receiver *receiver);    /* Behind the others of its priority. */
void receiver_step_aside(struct receiver *receiver); /* Until receiver_resume. */

static inline bool dispatcher_has_one_active(const struct dispatcher *dispatcher) {
    return dispatcher->sharing == SHARED_BY_FAILOVER || dispatcher->policy->single_active || dispatcher->solo_count;
}

/* selecting.c */
void selection_begin(struct receiver *receiver);
void selection_end(struct receiver *receiver);
bool selection_take_turn(struct receiver *receiver, struct taking *taking, size_t *work); /* False: none need try. */
void selections_resume(struct dispatcher *dispatcher);
void selections_note_release(struct dispatcher *dispatcher, const struct pending *pending);
bool receiver_selects(const struct receiver *receiver, const struct entry *entry);

/* tray.c */
void trays_disown(const struct subscription *subscription); /* Settling what they hold of it will do nothing. */

/* keyed.c */
static inline bool keyed_is_in_charge(const struct dispatcher *dispatcher) {
    return dispatcher->keyed && (dispatcher->sharing == SHARED_BY_KEY || !dispatcher_has_one_active(dispatcher));
}

void keyed_begin(struct dispatcher *dispatcher);
void keyed_end(struct dispatcher *dispatcher);
void keyed_reassign(struct dispatcher *dispatcher); /* A receiver has come or gone. */
void keyed_note_pending(struct dispatcher *dispatcher, const struct pending *pending, bool comes);
void keyed_note_held(struct dispatcher *dispatcher, struct receiver *receiver, const struct delivery *delivery);
void keyed_note_settled(struct dispatcher *dispatcher, const struct receiver *receiver,
                        const struct delivery *delivery);
enum read_result keyed_push(struct dispatcher *dispatcher, size_t *work);
