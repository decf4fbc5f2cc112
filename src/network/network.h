/* network.h: a broker's part in a network of brokers. It opens no socket: frames come in and go out over *wires*.
 *
 * Each broker tells its neighbours what its consumers *want* (wants.h), and they tell theirs. Messages go the other
 * way, over *bridges* (bridge.h): a channel's by broadcast.h, a queue's by station.h. All that comes from another
 * broker is let in by arrival.h.
 *
 * What must outlast a restart is in unlisted topics and their notes, so any node of a cluster can take over. */
#pragma once

#include "core/abroad.h"
#include "core/notes.h"
#include "network/broadcast.h"
#include "network/terms.h"

enum { BROKER_NAME_MAX = 255 };

#define FRAME_MAX (GIB + MIB)

struct wire;

struct wire_calls {
    void (*send)(struct wire *wire, slice frame, uint64_t after_batch);
    size_t (*unsent)(struct wire *wire); /* From WIRE_BUSY bytes on, call network_wake when half of that is left. */
    void (*hang_up)(struct wire *wire, const char *why); /* After what was sent. Call wire_end later, not from here. */
};

enum { WIRE_BUSY = 512 << 10 };

/* A connection to another broker, which has proved that it may be one. */
struct wire {
    struct network *network;
    const struct wire_calls *calls;
    const struct link_spec *spec; /* If this end called. It is borrowed until there is a bridge. */
    struct bridge *bridge;
    bool has_ended;
};

struct network {
    struct abroad abroad;
    struct broker *broker;
    struct env *env;
    slice name;
    slice user; /* For links that name none; it may be empty. */
    uint64_t id, draw_count;
    struct topic *ledger; /* Its notes are the id and the links that were added. NULL until there is a link. */

    struct link bridges, wired; /* All, and those that have a wire. */
    size_t bridge_count;
    struct timer pulse;
    bool is_full; /* It would refuse a producer. */

    struct map wants, stations, depots;
    struct link brokers; /* The wants that stand for them. */
    struct link stale_wants, stale_stations, due_depots, parked_depots;
    struct broadcast broadcast;

    struct buf key, front, room; /* Scratch. */
    struct arena arena;
    uint64_t given_up; /* Channel messages that had left their broker, and could not go on. */
};

/* The broker has recovered. `name` is for people, and borrowed. */
void network_init(struct network *network, struct broker *broker, slice name);
void network_free(struct network *network); /* After its wires have ended. */
void network_open(struct network *network); /* Gives it an id and a ledger, if it lacks them. */

static inline void network_wake(struct network *network) { network->abroad.has_work = true; }

void wire_begin(struct wire *wire); /* Fill in the first three members. */
void wire_end(struct wire *wire);

/* False if the disk is behind: offer the frame again when a job is done. Otherwise call broker_dispatch. */
bool wire_take(struct wire *wire, slice frame);

/* For the network's own files. */
uint64_t digest_of(slice bytes);
uint64_t network_draw(struct network *network); /* A random number, and never 0. */
struct topic *network_create_topic(struct network *network, slice name);
void network_store(struct network *network, struct topic *topic, const struct cargo *cargo);
bool network_fetch(struct topic *topic, struct reader *reader, uint64_t offset, slice *cargo);
