/* namespace.h: names mean nothing outside their namespace. */
#pragma once

#include "base/timers.h"
#include "core/channels.h"
#include "core/quota.h"
#include "store/object.h"

enum { NAMESPACES_MAX = 10000 };

struct namespace {
    struct object object;
    struct map_node node;
    struct broker *broker;
    bool deleted;        /* Connections may still point at it, so it stays, empty, to be used again. */
    struct map topics;   /* Those that are listed. */
    struct map durables; /* The topics of durable subscribers. */
    struct link all_topics;
    struct topic *recent_topic;
    struct map topic_waiters; /* Signalled when the topic of that name changes for its consumers. */
    struct map exchanges;
    struct exchange *channel_exchange; /* amq.topic, whose routing keys are the channels' names. */
    struct channels channels;
    struct quotas quotas;
    struct map policies; /* See named_policy.h. */
    uint64_t policy_round, spread_cursor;
    struct timer spreading;
    struct channels abroad;                        /* What other brokers want of them. */
    struct map mailboxes, groups, wills, retained; /* See mailbox/. */
    struct word_trie retained_words;
    struct word_trie queue_watches; /* See routing/wildcards.h. */
    struct link watches;            /* Those of this broker's own clients. */
};

struct namespace *namespace_find(const struct broker *broker, slice name);
struct namespace *namespace_find_listed(const struct broker *broker, slice name); /* Unless it is deleted. */
struct namespace *namespace_open(struct broker *broker,
                                 slice name); /* Made on first use; NULL if there are too many. */

/* For the core's own files. */
enum namespace_record {
    NAMESPACE_ADD_TOPIC = RECORD_OWN_FIRST,
    NAMESPACE_ADD_EXCHANGE,
    NAMESPACE_ADD_MAILBOX,
    NAMESPACE_ADD_WILL,
    NAMESPACE_ADD_RETAINED,
    NAMESPACE_SET_DELETED, /* {whether} */
    NAMESPACE_ADD_POLICY,
};

struct namespace *namespace_begin(struct broker *broker, slice name, uint64_t id);
bool namespace_apply_create(struct broker *broker, const struct record *record);
void namespace_destroy(struct namespace *space);
