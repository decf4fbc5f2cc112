/* steering.h: what an operator does to topics and subscriptions, whichever protocol made them. */
#pragma once

#include "core/subscription.h"

/* A durable one that has a dispatcher, and starts at that offset. Its name must be free. */
struct subscription *subscription_start(struct topic *topic, slice name, uint64_t offset);

uint64_t subscription_purge(struct subscription *subscription); /* Drops what waits, and returns how many. */

/* All from that offset on is delivered (again), and nothing before it. Connected consumers are cancelled. */
enum read_result subscription_jump(struct subscription *subscription, struct reader *reader, uint64_t offset);

void subscription_retire(struct subscription *subscription); /* With its queue, if it is a queue's. */
bool namespace_has_sessions(const struct namespace *space);  /* Mailboxes with clients; then it cannot be deleted. */
/* Removes up to `count_max` of what it holds, and returns whether that was all; only then is it deleted. */
bool namespace_delete(struct namespace *space, size_t count_max);
void topic_retire(struct topic *topic); /* With its bindings and partitions. Not one that a key or an exchange owns. */
