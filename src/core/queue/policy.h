/* policy.h: how a queue treats its messages and consumers. It is declared as a table of arguments, which is what is
 * stored. */
#pragma once

#include "core/format/fields.h"

#define NO_LIMIT UINT64_MAX

/* Its texts point into the arguments. */
struct policy {
    enum queue_type { QUEUE_CLASSIC, QUEUE_QUORUM, QUEUE_STREAM } type;
    enum overflow { OVERFLOW_DROP_OLDEST, OVERFLOW_REFUSE, OVERFLOW_REFUSE_AND_DEAD_LETTER } overflow;
    bool single_active;
    bool strict_order; /* Sharing by key, each key has one message out at a time, and waits for its retries. */
    bool makes_dead_letter_topic;
    uint8_t priority_max;

    /* Each of these may be NO_LIMIT. */
    uint64_t message_ttl_ms, unused_ttl_ms, consumer_timeout_ms;
    uint64_t length_max, bytes_max, age_max_ms;
    uint64_t redeliveries_max;
    uint64_t backoff_ms, backoff_max_ms, backoff_factor; /* Without a factor it grows in even steps. */

    struct value dead_letter_exchange, dead_letter_key;
};

extern const char *const queue_type_names[3];
extern const struct policy default_policy;

/* If false, `fault` says what is wrong with *culprit. Arguments that weir has never heard of are left alone. */
bool policy_parse(slice arguments, struct policy *policy, const char **culprit, struct fault *fault);

/* Lays more arguments under those that it was parsed from. Of two limits, the lower holds. */
bool policy_overlay(struct policy *policy, slice arguments, slice more, struct fault *fault);

/* The first argument in which two declarations differ in effect, or NULL. */
const char *policy_difference(slice arguments, slice others);

uint64_t policy_backoff_ms(const struct policy *policy, uint64_t deliveries);
bool parse_interval(slice text, uint64_t *ms); /* Such as 30s or 7D. */

static inline bool policy_limits_length(const struct policy *policy) {
    return policy->type != QUEUE_STREAM && (policy->length_max != NO_LIMIT || policy->bytes_max != NO_LIMIT);
}
