/* named_policy.h: rules that an operator sets while the broker runs, as RabbitMQ's policies. Of those that match a
 * name, the one of the highest priority applies. It is laid over the configuration's rules where those are applied:
 * in queue/rules.c and retention.c. */
#pragma once

#include "core/topic.h"

enum { POLICIES_MAX = 1000, PATTERN_MAX = 4096 };

/* These numbers are on disk. */
enum policy_reach {
    REACH_ALL, /* Queues and exchanges. */
    REACH_QUEUES,
    REACH_CLASSIC,
    REACH_QUORUM,
    REACH_STREAMS,
    REACH_EXCHANGES,
    REACH_TOPICS, /* Every lasting subscription of any topic, not just a queue's own. */
    REACHES
};

extern const char *const reach_names[REACHES];

struct policy_terms {
    slice pattern; /* A regular expression. */
    enum policy_reach reach;
    int64_t priority;
    slice definition; /* A table. */
};

struct named_policy {
    struct object object;
    struct map_node node;
    struct namespace *space;
    struct policy_terms terms;
    struct regex *regex;
    struct buf arguments; /* What it says to subscriptions, as a queue's. */

    /* Each of these may be NO_LIMIT, for not said. */
    uint64_t retention[RETENTION_LIMITS], stream_age_ms, stream_bytes;
    uint64_t consumed_age_ms, consumed_bytes, deduplicates;
    struct value dead_letter_topic, alternate;
};

bool policy_key_check(struct env *env, struct field key, struct fault *fault); /* Of a definition. */

struct named_policy *policy_find(const struct namespace *space, slice name);
/* Creates or replaces it. The terms must not point into the one that it replaces. */
bool policy_set(struct namespace *space, slice name, struct policy_terms terms, struct fault *fault);
void policy_delete(struct named_policy *policy);

/* A change reaches existing topics a few at a time. */
static inline bool policies_are_spreading(const struct namespace *space) { return space->spreading.slot; }

const struct named_policy *topic_policy(const struct topic *topic); /* Or NULL. */

/* For the core's own files. */
void exchange_follow_policy(struct exchange *exchange);
bool policy_apply_create(struct namespace *space, const struct record *record);
void policies_free(struct namespace *space);
