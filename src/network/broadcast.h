/* broadcast.h: the messages of channels. One is sent once on each link that has a taker behind it, and names them.
 * It is stored and handed over exactly once if something durable waits for it, or if its link is behind. */
#pragma once

#include "core/abroad.h"
#include "core/routing/exchange.h"
#include "network/cargo.h"

struct network;
struct want;

struct channel_want {
    struct listener listener; /* In its namespace's `abroad` index. */
    struct namespace *space;  /* NULL if it is not. */
    uint64_t queue;           /* The digest of the name of the queue that is bound, or 0. */
};

/* A broker that wants a channel. */
struct heading {
    uint64_t broker;
    struct leg *leg;     /* The way there, or NULL. */
    struct depot *depot; /* Where earlier messages wait, or NULL. */
    uint64_t depot_tag;  /* What to call one if they must. */
    uint32_t listeners;
    bool is_lasting;
};

/* For the channel that was last asked about. */
struct plan {
    bool is_good, is_origin;
    struct namespace *space;
    struct buf channel, feeders;
    struct buf headings; /* Those of one bridge lie together. */
};

struct broadcast {
    struct plan plan;
    struct buf matches, bound_for, head; /* Scratch. */
};

/* plan.c */
void broadcast_free(struct network *network);
void broadcast_file(struct want *want);
void broadcast_unfile(struct want *want);
void broadcast_note_listeners(struct network *network, struct namespace *space, const struct channel *channel,
                              int change);
void broadcast_note_binding(struct network *network, const struct binding *binding, int change);
void broadcast_note_bindings(struct network *network, int change); /* All: -1 before links change, and 1 after. */

/* Returns headings, which are good until the next plan. `feeders` has a NULL pointer where the message starts. */
const struct buf *broadcast_plan(struct network *network, struct namespace *space, slice channel, slice feeders);

/* broadcast.c */
enum carriage broadcast_foresee(struct network *network, struct namespace *space, slice channel);
enum carriage broadcast_publish(struct network *network, struct namespace *space,
                                const struct publication *publication);
void broadcast_relay(struct network *network, struct namespace *space, const struct cargo *cargo, uint64_t after_batch);
