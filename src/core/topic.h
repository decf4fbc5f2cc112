/* topic.h: a stored, ordered run of messages, and the subscriptions that consume it. */
#pragma once

#include "core/broker.h"
#include "core/format/message.h"
#include "core/tally.h"
#include "store/backlog.h"

/* These numbers are on disk. */
enum topic_flag {
    TOPIC_LISTED = 1,        /* Otherwise only its creator knows it, and its name need not be unique. */
    TOPIC_CONSUMED_ONCE = 2, /* It drops what all its subscriptions have acknowledged. */
    TOPIC_MADE_AS_QUEUE = 4, /* It goes with its queue and its last subscription. */
    TOPIC_INTERNAL = 8,      /* No retention rule applies to it. */
    TOPIC_TRANSIENT = 16,
    TOPIC_KEEPS_CONSUMED =
        32, /* It drops what all its subscriptions have acknowledged only after a time or beyond a size. */
    TOPIC_PARTITIONED = 64, /* See partitions.h. */
    TOPIC_PARTITION = 128,
    TOPIC_OF_DURABLE = 256, /* See routing/durable.h. */
    TOPIC_OF_LINKS = 4096,  /* See network/network.h. */
};

struct subscription;

struct topic {
    struct object object;
    struct namespace *space;
    struct link link;
    struct map_node node;
    unsigned flags;
    struct backlog backlog;
    struct map subscriptions, notes;
    uint64_t added_bias; /* A client may set the count of messages ever added. */
    struct message_id max_deleted_id;
    uint64_t capacity; /* It refuses more unacknowledged messages than this; 0 is no limit. */
    struct meter append_meter;
    struct dedupe *dedupe; /* NULL until it is used. */
    struct topic_retention *retention;
    const struct named_policy *policy; /* As of this round of its namespace; ask topic_policy. */
    uint64_t policy_round;
    uint64_t append_batch;       /* Of its newest message; 0 if that need not be waited for. */
    struct queue *queue;         /* If it has been declared as one. */
    struct link dispatchers;     /* Those of its subscriptions that have one. */
    struct exchange *delays_for; /* If that is what it is for. */
};

extern const struct unit_class topic_class;

enum topic_record {
    TOPIC_COUNTERS = RECORD_OWN_FIRST, /* {added bias, max deleted id} */
    TOPIC_ADD_SUBSCRIPTION,            /* See subscription.c. */
    TOPIC_DEDUPE_WINDOW,               /* See dedupe.c. */
    TOPIC_ADD_PRODUCER,
    TOPIC_ADD_QUEUE, /* See queue.c. */
    TOPIC_DELETE,
    TOPIC_ADD_NOTE, /* See notes.c. */
    TOPIC_CAPACITY, /* {count} */
};

static inline struct broker *topic_broker(const struct topic *topic) { return topic->space->broker; }

static inline struct store *topic_store(const struct topic *topic) { return &topic_broker(topic)->store; }

/* See message_as_letter. */
static inline struct letter topic_letter(const struct topic *topic, const struct entry *entry, struct buf *room) {
    return message_as_letter(&topic_broker(topic)->converter, topic->object.id, node_name(&topic->node), entry, room);
}

static inline uint64_t topic_added(const struct topic *topic) {
    return MIN(topic->backlog.end + topic->added_bias, (uint64_t)INT64_MAX);
}

struct topic *topic_find(const struct namespace *space, struct hashed name);
struct topic *topic_find_recent(struct namespace *space, slice name); /* Quicker, where one name comes many times. */
struct topic *topic_create(struct namespace *space, slice name, unsigned flags); /* A listed name must be free. */
struct topic *topic_open(struct namespace *space, slice name, unsigned flags);   /* The listed one, made if need be. */
void topic_adopt(struct namespace *space, uint64_t id); /* Stands in for a topic whose own record was lost. */

void topic_delete(struct topic *topic);             /* Not one that a key or an exchange owns. */
void topic_delete_if_unwanted(struct topic *topic); /* See TOPIC_MADE_AS_QUEUE. */

/* The id that a message gets unless its producer chose one. False if the ids have run out. */
bool topic_next_id(const struct topic *topic, struct message_id *id);
uint64_t topic_unconsumed(const struct topic *topic); /* By the subscription that is furthest behind, or all. */
void topic_set_capacity(struct topic *topic, uint64_t capacity);
uint64_t topic_room(const struct topic *topic);      /* For how many more messages; UINT64_MAX if it never refuses. */
bool topic_limits_length(const struct topic *topic); /* Then call broker_dispatch after each append. */
bool topic_refuses(const struct topic *topic, size_t size); /* It or its queue is full, and keeps what it has. */
void topic_append(struct topic *topic, const struct appended *appended);
void topic_append_here(struct topic *topic, const struct appended *appended); /* With no regard to partitions. */
bool topic_takes_bodies(const struct topic *topic); /* Not if each message must be counted or placed by itself. */
void topic_append_bodies(struct topic *topic, struct bodies *bodies); /* Leaves them empty. */
void topic_set_counters(struct topic *topic, uint64_t added, struct message_id max_deleted_id);

/* What removing a message does about subscriptions that have not finished with it. */
enum removal {
    REMOVE_KEEPING_PENDING, /* Their pending entries stay, pointing at nothing. */
    REMOVE_WITH_PENDING,
    REMOVE_IF_CONSUMED,
};

/* Whether every subscription has been given the message and has acknowledged it. */
bool topic_consumed(const struct topic *topic, struct message_id id, uint64_t offset);
/* The same, but readers, which only look, do not count, and there must be one that does. */
bool topic_handled(const struct topic *topic, struct message_id id, uint64_t offset);
void topic_forget_pending(struct topic *topic, struct message_id id);
void topic_delete_message(struct topic *topic, uint64_t offset, struct message_id id); /* It must be live. */

/* Removes the oldest messages below `to`, at most `count_max` of them, and returns how many. */
uint64_t topic_trim(struct topic *topic, uint64_t to, uint64_t count_max, enum removal removal);

/* A subscription has finished with the range, but for its pending entries. See TOPIC_CONSUMED_ONCE. */
void topic_collect(struct topic *topic, uint64_t from, uint64_t to, const struct subscription *finished);

void topic_signal(struct topic *topic); /* Its waiting consumers should look again. */

/* Effects, for the `apply` of the object that owns a topic. They write no record of their own. */
bool topic_apply_create(struct namespace *space, const struct record *record);
void topic_rename(struct topic *topic, slice name, bool listed);
void topic_destroy(struct topic *topic);
