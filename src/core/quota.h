/* quota.h: how much of the broker one namespace may use. Protocols ask before they add something for a client.
 * What the broker makes of its own accord, such as a dead-letter topic, is counted but never refused. */
#pragma once

#include "base/timers.h"

enum quota {
    QUOTA_TOPICS,        /* With exchanges, but for the built-in ones. */
    QUOTA_SUBSCRIPTIONS, /* Named ones but a queue's own, bindings, and listeners to channels. */
    QUOTA_CONNECTIONS,
    QUOTA_BYTES, /* Of topics' messages. */
    QUOTA_RATE,  /* Messages added to topics in a second. */
    QUOTAS
};

struct quota_rule {
    slice pattern; /* A glob of namespaces. The last rule that matches decides. */
    enum quota quota;
    uint64_t value;
};

struct quotas {
    uint64_t limit[QUOTAS];
    uint64_t used[QUOTAS]; /* For the rate: since it was last looked at. */
    uint64_t paid_until_ns;
    struct timer rest;
};

struct namespace;

void quotas_assign(struct namespace *space); /* From the broker's rules. */

/* Whether `count` more topics, subscriptions or connections may be added. Memory that is far too full refuses too. */
bool quota_check(struct namespace *space, enum quota quota, uint64_t count, struct fault *fault);
bool quota_check_topic(struct namespace *space, slice name, struct fault *fault); /* One that exists passes. */

/* Counts a connection against the namespace, and sets *home, unless that is set already. quota_leave undoes it. */
bool quota_enter(struct namespace *space, struct namespace **home, struct fault *fault);
void quota_leave(struct namespace **home);

bool quota_is_full(const struct namespace *space); /* Of bytes. */

/* Whether producers must wait. If so, the broker will be woken when they need not. */
bool quota_is_outrun(struct namespace *space);
