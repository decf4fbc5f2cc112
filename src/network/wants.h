/* wants.h: what the consumers of each broker want, and which way that broker lies.
 *
 * A want spreads from its origin with the path that it has taken. A broker passes on only the shortest that it has
 * heard, and to nobody who is on it: so demand cannot loop, and goes when its origin withdraws it.
 *
 * A *lasting* want says that something durable waits. It is stored, and outlives cuts and restarts; only its origin or
 * the removal of a link ends it. It has a twin that is not lasting, which shows the way while there is one.
 *
 * A queue's want has an *allowance* on each link: how many messages may be sent for it. Its origin grants as much as
 * its consumers have room for, and the brokers on the way pass on what they have been granted. */
#pragma once

#include "network/bridge.h"

enum { WANT_COUNT_MAX = 65536, WANTS_PER_LINK_MAX = 1 << 22 };

/* These numbers are on disk. Those below are the kinds of channel. */
enum {
    WISH_QUEUE = CHANNEL_KINDS,
    WISH_QUEUES,   /* To be told of those that match a pattern. */
    WISH_BROKER,   /* It only says that its origin is there. */
    WISH_QUESTION, /* These two are no demand either; see inquiries.c. */
    WISH_ANSWER,
    WISH_KINDS,
};

/* What tells one want from another. All of it is borrowed. */
struct wish {
    uint64_t origin;
    uint8_t kind;
    bool is_lasting;
    uint8_t form; /* Of a queue; see station.h. */
    slice space, name;
    slice subscription; /* Of a channel: the name of the queue that is bound, if other brokers may have that too. */
    slice selector, arguments;
};

/* A want at a bridge. */
struct leg {
    struct map_node node;
    struct link link;
    struct want *want;
    struct bridge *bridge;

    slice path; /* If the peer has it: the ids from its origin to the peer. */
    uint32_t count, allowance, ceiling;
    bool is_unconfirmed; /* By this connection. */

    bool is_told; /* To the peer. */
    uint32_t granted;
};

struct want {
    struct map_node node;
    struct network *network;
    uint64_t tag; /* The digest of its key. The lowest bit says whether it is lasting. */
    slice key;
    struct wish wish;
    uint32_t count; /* Of consumers, if this broker is its origin. */
    struct link legs, stale;
    struct leg *best;
    bool has_news;
    uint32_t room, ceiling; /* At a queue's origin: what to grant, and the most that a peer may keep. */

    union {
        struct channel_want channel;
        struct queue_want *queue;
        struct scout *scout;
        struct link broker; /* Among the network's. */
        struct {
            struct station *station;
            struct link link;
        } inquiry;
    };
};

static inline bool wish_is_demand(const struct wish *wish) { return wish->kind < WISH_BROKER; }

static inline bool wish_is_inquiry(const struct wish *wish) { return wish->kind > WISH_BROKER; }

static inline bool want_is_own(const struct want *want) { return want->wish.origin == want->network->id; }

static inline struct want *want_find(const struct network *network, uint64_t tag) {
    return MAP_FIND(&network->wants, hash_id(&tag), struct want);
}

static inline struct leg *leg_find(const struct bridge *bridge, uint64_t tag) {
    return MAP_FIND(&bridge->legs, hash_id(&tag), struct leg);
}

/* A lasting want's is, even while its link is down. */
static inline bool leg_is_a_way(const struct leg *leg) {
    return leg->path.len > 0 && (leg->want->wish.is_lasting || leg->bridge->state == BRIDGE_UP);
}

bool leg_is_better(const struct leg *leg, const struct leg *than); /* Any is better than NULL. */
bool wish_may_cross(const struct wish *wish, const struct bridge *bridge, bool is_outward, size_t hops);

struct want *want_open(struct network *network, const struct wish *wish); /* It goes in wants_work, unless counted. */
void want_count(struct want *want, uint32_t count);
void want_count_in(struct network *network, const struct wish *wish, int change);
void want_touch(struct want *want); /* What it can grant may have changed. */
void wants_work(struct network *network);
void wants_free(struct network *network);

/* An ITEM_WANT. */
struct heard_want {
    slice item, path;
    uint32_t count;
    struct wish wish;
};

bool heard_want_decode(slice item, struct heard_want *heard);
void wants_take(struct bridge *bridge, const struct heard_want *heard);
void wants_take_withdrawal(struct bridge *bridge, uint64_t tag);
void wants_take_grant(struct bridge *bridge, uint64_t tag, int32_t change, uint32_t ceiling);
void wants_take_synced(struct bridge *bridge);
void wants_tell_all(struct bridge *bridge);
void leg_send(struct leg *leg, const struct cargo *cargo); /* A queue's message. */

void wants_restore(struct bridge *bridge); /* The lasting ones. */
void wants_cut(struct bridge *bridge);     /* All but those go. */
void wants_forget(struct bridge *bridge);  /* All go. */
void wants_unlink(struct bridge *bridge);  /* From memory alone. */

/* For telling.c. */
struct leg *leg_open(struct bridge *bridge, struct want *want);
void leg_set_told(struct leg *leg, bool is_told); /* Destroys one that is then neither told nor heard. */
void want_destroy(struct want *want);
