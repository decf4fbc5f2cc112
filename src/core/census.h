/* census.h: how a topic or a subscription stands, for those who watch. Nothing here reads the disk. */
#pragma once

#include "core/subscription.h"

struct census {
    uint64_t backlog;                 /* Not acknowledged: the sum of... */
    uint64_t ready, delayed, pending; /* ...these. */
    uint64_t consumers;
    struct tally tally;
};

struct census subscription_census(const struct subscription *subscription);
/* The sum of its subscriptions'. With none, a queue or a stream has no backlog, only a length. */
struct census topic_census(const struct topic *topic);
void census_add(struct census *sum, struct census more);

/* Of the oldest message in the backlog, or 0. It is an estimate while that message is on disk alone. */
uint64_t subscription_age_ms(const struct subscription *subscription);
uint64_t topic_age_ms(const struct topic *topic);

uint64_t subscription_next_unfinished(const struct subscription *subscription, uint64_t from); /* Or the topic's end. */
bool subscription_has_finished(const struct subscription *subscription, uint64_t offset);   /* With a live message. */
const struct pending *pending_at(const struct subscription *subscription, uint64_t offset); /* Or NULL. */

enum topic_kind { KIND_QUEUE, KIND_STREAM, KIND_TOPIC, TOPIC_KINDS };

extern const char *const topic_kind_names[TOPIC_KINDS];

enum topic_kind topic_kind(const struct topic *topic);

#define DEAD_LETTERS_NOTE S("dead-letters") /* A topic gets this with its first one. */

bool topic_holds_dead_letters(const struct topic *topic);
