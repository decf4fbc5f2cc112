/* abroad.h: what the core tells the links to other brokers. broker->abroad is NULL until there is a link.
 * The calls that only tell come in the middle of changes, so they may do no more than take note. */
#pragma once

#include "core/channels.h"

struct binding;
struct namespace;
struct subscription;

enum carriage { NOT_CARRIED, CARRIED_LIVE, CARRIED_STORED };

struct abroad {
    bool has_work;
    void (*work)(struct abroad *abroad); /* Once a turn, if it has any. */

    void (*listened)(struct abroad *abroad, struct namespace *space, const struct channel *channel, int change);
    void (*bound)(struct abroad *abroad, const struct binding *binding, int change);            /* To amq.topic. */
    void (*watched)(struct abroad *abroad, struct namespace *space, slice pattern, int change); /* For queues. */
    /* Its consumers or what they hold may have changed; `pulled` if one has asked for messages. */
    void (*stirred)(struct abroad *abroad, struct subscription *subscription, bool pulled);
    void (*ended)(struct subscription *subscription);   /* One that has a station goes, or changes its name. */
    void (*granted)(struct abroad *abroad, slice user); /* Its rights are about to change, or it is about to go. */

    /* These two are for a namespace whose channels are wanted_abroad. */
    enum carriage (*foresee)(struct abroad *abroad, struct namespace *space, slice channel);
    enum carriage (*carry)(struct abroad *abroad, struct namespace *space, const struct publication *publication);
};
