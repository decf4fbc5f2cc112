/* subscription.h: one way through a topic: a cursor, and the messages behind it that are not yet acknowledged.
 * Its consumers compete for the messages. */
#pragma once

#include "core/tally.h"
#include "core/topic.h"
#include "store/offsets.h"
#include "store/view.h"

#define COUNT_UNKNOWN UINT64_MAX
#define DELIVERIES_MAX ((uint64_t)INT64_MAX) /* The count stays here once it is reached. */

/* Where a pending message is, if not with a named consumer. These numbers are on disk. */
enum hold {
    HELD_RELEASED,      /* Anyone may have it. Ordered by priority or by turn, which both sort before any time. */
    HELD_BY_CONNECTION, /* Keeps that order. */
    HELD_BACKING_OFF,   /* Ordered by the time when it will be released << 8 | its order then. */
    HELD_DOOMED,        /* It is to be dead-lettered. Its order is the enum death. */
    HOLDS,
};

/* Delivered, and not acknowledged. It outlives the message, should that be removed. */
struct pending {
    struct message_id id;
    uint64_t offset;
    uint64_t consumer;     /* Its id, or an enum hold. */
    uint64_t delivered_ms; /* Without a consumer, its order among those that are held alike. */
    uint64_t deliveries;
};

struct held_place {
    uint64_t order;
    struct message_id id;
};

struct consumer {
    struct object object;
    struct map_node node;
    struct subscription *subscription;
    uint64_t pending_count;
    uint64_t seen_ms, active_ms; /* When it last asked, and last got something (or 0). No record is spent on these. */
};

struct subscription {
    struct object object;
    struct map_node node;
    struct topic *topic;
    struct message_id last_id; /* Only messages above it are delivered. A client may set it to anything. */
    uint64_t next;             /* No message below this offset is above last_id. */
    uint64_t read_count;       /* Of all the messages ever added, those up to last_id; or COUNT_UNKNOWN. */
    struct map consumers;
    struct table pending; /* By id. */
    struct view by_consumer, by_time, by_hold;
    uint64_t held[HOLDS], release_turns;
    struct tally tally;
    struct meter delivery_meter, acknowledgement_meter;
    uint64_t fates_known_from; /* What it has finished with from here on was acknowledged, unless fates.h says not. */

    /* Only a dispatcher uses these. It moves `next` past what is taken, and leaves last_id alone. */
    struct table taken; /* Live offsets from `next` on that it has finished with, or made pending. */
    uint64_t taken_count;
    uint64_t mark;          /* No message from here on has been delivered. */
    uint64_t untaken_bytes; /* And of those that came back; see queue/bytes.c. */
    bool dispatched;        /* It has had one, and must have one from now on. */
    struct dispatcher *dispatcher;
    struct dispatcher
        *warden;             /* Instead, for one that is read in order but has a policy: it only retries and buries. */
    struct station *station; /* See abroad.h. */
};

struct position {
    struct message_id last_id;
    uint64_t next, read_count;
};

/* Live messages that a command is about to use. */
struct span {
    uint64_t from, to, count;
};

struct subscription *subscription_find(const struct topic *topic, slice name);
struct subscription *subscription_create(struct topic *topic, slice name, struct position position, bool transient);
void subscription_move(struct subscription *subscription, struct position position);
void subscription_delete(struct subscription *subscription);

/* How many messages it has yet to be given, or COUNT_UNKNOWN where deletions have made the counters unreliable.
 * `first_id` is that of the topic's oldest live message. */
uint64_t subscription_lag(const struct subscription *subscription, struct message_id first_id);

/* The messages that it has not acknowledged, delivered or not. */
uint64_t subscription_backlog(const struct subscription *subscription);

/* taken.c */
/* A live one, or else the lower of `to` and the topic's end. It passes all that is taken, so ask no further than
 * needed. */
uint64_t subscription_first_untaken(const struct subscription *subscription, uint64_t from, uint64_t to);
void subscription_take(struct subscription *subscription, uint64_t from, uint64_t to);
void subscription_reset(struct subscription *subscription,
                        uint64_t next); /* Nothing is taken from there on, or pending. */
void subscription_set_mark(struct subscription *subscription, uint64_t mark);
void subscription_count_bytes(struct subscription *subscription, int64_t change);

static inline uint64_t subscription_next_untaken(const struct subscription *subscription, uint64_t from) {
    return subscription_first_untaken(subscription, from, UINT64_MAX);
}

static inline bool subscription_has_untaken(const struct subscription *subscription, uint64_t from, uint64_t to) {
    return subscription_first_untaken(subscription, from, to) < to;
}

static inline bool subscription_is_untaken(const struct subscription *subscription, uint64_t offset) {
    return subscription_first_untaken(subscription, offset, offset + 1) == offset;
}

/* It is read in order, and no message is above its id, whatever `next` says. */
static inline bool subscription_is_at_end(const struct subscription *subscription) {
    return !subscription->dispatcher && id_compare(subscription->last_id, subscription->topic->backlog.last_id) >= 0;
}

/* Its dispatcher or its warden, or NULL. */
static inline struct dispatcher *subscription_keeper(const struct subscription *subscription) {
    return subscription->dispatcher ? subscription->dispatcher : subscription->warden;
}

static inline void subscription_stir(struct subscription *subscription, bool pulled) {
    struct abroad *abroad = topic_broker(subscription->topic)->abroad;
    if (abroad) abroad->stirred(abroad, subscription, pulled);
}

/* Pulling: find where the undelivered messages start; fetch some; then hand them over. */
enum read_result subscription_seek(struct subscription *subscription, struct reader *reader, uint64_t *offset);
enum read_result subscription_catch_up(struct subscription *subscription,
                                       struct reader *reader); /* Makes `next` exact. */
void subscription_deliver(struct consumer *consumer, struct span span, bool needs_ack);

struct consumer *consumer_find(const struct subscription *subscription, slice name);
struct consumer *consumer_create(struct subscription *subscription, slice name);
void consumer_copy(struct subscription *subscription, const struct consumer *original); /* Its name and times. */
void consumer_delete(struct consumer *consumer);                                        /* With its pending entries. */

/* pending.c */
const struct pending *pending_find(const struct subscription *subscription, struct message_id id);
struct consumer *pending_consumer(const struct subscription *subscription,
                                  const struct pending *pending);                /* Or NULL. */
void pending_assign(struct consumer *consumer, struct pending pending);          /* Adds or replaces it. */
void pending_copy(struct consumer *consumer, struct pending pending);            /* Likewise, but it is no activity. */
void pending_release(struct subscription *subscription, struct pending pending); /* Anyone may claim it at once. */
/* Whether it has had all the deliveries that a policy allows. Then release it, which dooms it, rather than claim it. */
bool pending_is_spent(const struct subscription *subscription, const struct pending *pending);
void pending_hold(struct subscription *subscription, struct pending pending, enum hold hold, uint64_t order);
const struct pending *pending_first_held(struct subscription *subscription, enum hold hold);
/* The first that is held so, from that place in their order on. */
const struct pending *pending_held_from(struct subscription *subscription, enum hold hold, struct held_place from);
bool pending_forget(struct subscription *subscription, struct message_id id);      /* May free the message's block. */
void pending_forget_only(struct subscription *subscription, struct message_id id); /* It exists; the caller collects. */
void pending_forget_between(struct subscription *subscription, uint64_t from, uint64_t to); /* Offsets. */
const struct pending *pending_from_offset(const struct subscription *subscription, uint64_t offset, struct place *at);
bool pending_acknowledge(struct subscription *subscription, struct message_id id); /* Forgets, and counts. */

static inline bool pending_has_consumer(const struct pending *pending) { return pending->consumer >= HOLDS; }

static inline bool pending_is_claimable(const struct pending *pending) {
    return pending_has_consumer(pending) || pending->consumer == HELD_RELEASED;
}

/* It came back, and counts towards its queue's length again. */
static inline bool pending_is_waiting(const struct pending *pending) {
    return pending->consumer == HELD_RELEASED || pending->consumer == HELD_BACKING_OFF;
}

static inline uint64_t subscription_returned(const struct subscription *subscription) {
    return subscription->held[HELD_RELEASED] + subscription->held[HELD_BACKING_OFF];
}

static inline uint64_t pending_delivered_ms(const struct pending *pending) {
    return pending_has_consumer(pending) ? pending->delivered_ms : 0;
}

/* Walks pending entries in one of three orders. Any change to them ends the walk. */
struct pending_walk {
    struct subscription *subscription;
    const struct table *table;
    uint64_t consumer;
    struct place at;
};

const struct pending *pending_by_id(struct pending_walk *walk, struct subscription *subscription,
                                    const struct consumer *only /* or NULL */, struct message_id lowest);
const struct pending *pending_by_age(struct pending_walk *walk, struct subscription *subscription);
const struct pending *pending_next(struct pending_walk *walk);

/* For the core's own files. */
enum subscription_record {
    SUBSCRIPTION_MOVE = RECORD_OWN_FIRST, /* {last id, next, read count + 1} */
    SUBSCRIPTION_DELETE,
    SUBSCRIPTION_ADD_CONSUMER,    /* {id, seen, active, pending count} {name} */
    SUBSCRIPTION_DELETE_CONSUMER, /* {id} */
    SUBSCRIPTION_SET_PENDING,     /* struct pending, and by how much it is backdated */
    SUBSCRIPTION_FORGET_PENDING,  /* {id} */
    SUBSCRIPTION_TAKE,            /* {from, to} */
    SUBSCRIPTION_MARK,            /* {offset} */
    SUBSCRIPTION_BYTES,           /* {untaken bytes} */
    SUBSCRIPTION_COUNTS,          /* {each of held, release turns, taken count, mark, untaken bytes, dispatched} */
    SUBSCRIPTION_RESET,           /* {next} */
};

extern const struct unit_class subscription_class, consumer_class;
extern const struct table_shape taken_shape;
bool taken_apply(struct subscription *subscription, const struct record *record);
void subscription_note_removal(struct subscription *subscription, uint64_t from, uint64_t to);
bool subscription_apply_create(struct topic *topic, const struct record *record);
void subscription_destroy(struct subscription *subscription);
void pending_init(struct subscription *subscription);
bool pending_apply(struct subscription *subscription, const struct record *record);
void pending_drop_all(struct subscription *subscription);
void pending_drop_all_of(struct consumer *consumer);
void pending_free(struct subscription *subscription);
