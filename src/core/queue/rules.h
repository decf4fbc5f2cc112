/* rules.h: what the configuration says about subscriptions, by a glob pattern on TOPIC/SUBSCRIPTION. */
#pragma once

#include "core/queue/policy.h"

#define RULED_ARGUMENT S("x-ruled") /* With it, the rules apply even to the queue of a TOPIC_INTERNAL. */

enum subscription_setting {
    RULE_ATTEMPTS,
    RULE_BACKOFF,
    RULE_BACKOFF_MAX,
    RULE_BACKOFF_FACTOR,
    RULE_DEAD_LETTER_TOPIC,
    RULE_STRICT_ORDER,
    SUBSCRIPTION_SETTINGS
};

struct subscription_rule {
    slice pattern;
    enum subscription_setting setting;
    uint64_t number;
    slice text;
};

struct subscription;

/* Fills in what the policy's own arguments leave open: from the configuration, and over that from the topic's named
 * policy, into which it then points. Returns whether any rule matched. */
bool rules_apply(const struct subscription *subscription, slice arguments, struct policy *policy);
