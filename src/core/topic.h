/* topic.h: a stored, ordered run of messages, and the subscriptions that consume it. */
#pragma once

#include "core/broker.h"
#include "core/message.h"
#include "store/backlog.h"

struct topic {
    struct object object;
    struct namespace *space;
    struct link link;
    struct map_node node;
    bool listed; /* Otherwise only its creator knows it, and its name need not be unique. */
    struct backlog backlog;
    struct map subscriptions;
    uint64_t added_bias; /* A client may set the count of messages ever added. */
    struct message_id max_deleted_id;
    struct dedupe *dedupe; /* NULL until it is used. */
    struct topic_retention retention;
};

extern const struct unit_class topic_class;

enum topic_record {
    TOPIC_COUNTERS = RECORD_OWN_FIRST, /* {added bias, max deleted id} */
    TOPIC_ADD_SUBSCRIPTION,            /* See subscription.c. */
    TOPIC_DEDUPE_WINDOW,               /* See dedupe.c. */
    TOPIC_ADD_PRODUCER,
};

static inline struct broker *topic_broker(const struct topic *topic) { return topic->space->broker; }

static inline struct store *topic_store(const struct topic *topic) { return &topic_broker(topic)->store; }

static inline uint64_t topic_added(const struct topic *topic) { return topic->backlog.end + topic->added_bias; }

struct topic *topic_find(const struct namespace *space, struct hashed name);
struct topic *topic_create(struct namespace *space, slice name, bool listed); /* A listed name must be free. */
void topic_adopt(struct namespace *space, uint64_t id); /* Stands in for a topic whose own record was lost. */

/* The id that a message gets unless its producer chose one. False if the ids have run out. */
bool topic_next_id(const struct topic *topic, struct message_id *id);
void topic_append(struct topic *topic, struct message_id id, enum encoding encoding, slice prefix, slice rest);
void topic_set_counters(struct topic *topic, uint64_t added, struct message_id max_deleted_id);

/* What removing a message does about subscriptions that have not finished with it. */
enum removal {
    REMOVE_KEEPING_PENDING, /* Their pending entries stay, pointing at nothing. */
    REMOVE_WITH_PENDING,
    REMOVE_IF_CONSUMED,
};

/* Whether every subscription has been given the message and has acknowledged it. */
bool topic_consumed(const struct topic *topic, struct message_id id);
void topic_forget_pending(struct topic *topic, struct message_id id);
void topic_delete_message(struct topic *topic, uint64_t offset, struct message_id id); /* It must be live. */

/* Removes the oldest messages below `to`, at most `count_max` of them, and returns how many. */
uint64_t topic_trim(struct topic *topic, uint64_t to, uint64_t count_max, enum removal removal);

void topic_signal(struct topic *topic); /* Its waiting consumers should look again. */

/* Effects, for the `apply` of the object that owns a topic. They write no record of their own. */
bool topic_apply_create(struct namespace *space, const struct record *record);
void topic_rename(struct topic *topic, slice name, bool listed);
void topic_destroy(struct topic *topic);
