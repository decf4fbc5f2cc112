/* bridge.h: one link to one broker, through any number of connections and restarts.
 *
 * A stored message crosses through the *outbox*, a topic whose offsets are the link's sequence numbers. The sender
 * commits the move into it; the receiver commits the message and its number together, and then acknowledges; the sender
 * removes it. Until then it is *in doubt*, and goes nowhere else unless an operator says so.
 *
 * A frame is a run of items, | type: u8 | size: u32 | ... |. A connection starts so:
 *
 *   caller: HELLO                    RESUME, ACK, its wants, SYNCED
 *   callee:        HELLO, RESUME                                      ACK, its wants, SYNCED */
#pragma once

#include "network/network.h"

enum { BRIDGES_MAX = 1024 };

enum item {
    ITEM_HELLO,   /* | id: u64 | name | the link's terms | */
    ITEM_REFUSAL, /* | why | */
    ITEM_RESUME,  /* Of the outbox: | incarnation: u64 | first: u64 | end: u64 | */
    ITEM_ACK,     /* | the sequence number that it expects: u64 | whether it is full: u8 | */
    ITEM_WANT,    /* | count: u32 | path | key | */
    ITEM_UNWANT,  /* | tag: u64 | */
    ITEM_SYNCED,
    ITEM_GRANT,   /* | tag: u64 | change of the allowance: i64 | ceiling: u64 | */
    ITEM_PING,    /* | time: u64 | */
    ITEM_PONG,    /* | the same | */
    ITEM_LIVE,    /* | cargo | */
    ITEM_STORED,  /* | sequence number: u64 | cargo | */
    ITEM_CLOSING, /* The link is being removed: send nothing new. */
    ITEM_CLOSED,  /* Nothing is in doubt at this end. */
    ITEM_FOUND,   /* A queue for a WISH_QUEUES: | tag: u64 | hops: u8 | form: u8 | name | arguments | */
    ITEMS,
};

enum bridge_state { BRIDGE_DOWN, BRIDGE_GREETED, BRIDGE_RESUMED, BRIDGE_UP, BRIDGE_CLOSING };

/* Whatever has messages for a bridge, and waits its turn while that is busy. */
struct sender {
    struct link link;
    void (*resume)(struct sender *sender);
    int64_t turn_bytes; /* What it may still send though the bridge is busy, so that no other can starve it. */
};

struct traffic {
    uint64_t messages, bytes;
    size_t wants;
};

struct bridge {
    struct link link, wired;
    struct network *network;
    uint64_t peer;
    bool is_caller, is_retired;
    struct topic *outbox;
    struct note *received; /* The sequence number that comes next. */
    slice peer_name;       /* These three point into a note. */
    struct link_spec spec;
    struct terms terms;
    slice user; /* Whose rights it has had since it last connected; empty for all rights. */
    struct map legs;

    struct wire *wire;
    enum bridge_state state;
    struct buf frame;     /* That is being filled, */
    uint64_t frame_batch; /* and what it must wait for. */
    bool has_resumed, owes_ack, owes_wants, peer_is_full, said_closed, heard_closed;
    bool was_denied; /* That has been logged for this wire. */
    uint64_t cursor; /* The first in the outbox that this wire has not been given; NEVER until the peer has said. */
    struct reader reader;
    struct link senders;
    uint64_t rtt_ms; /* The least on this wire, or NEVER. */

    struct traffic in, out;
    uint64_t connections;
};

static inline bool bridge_sends(const struct bridge *bridge) { return bridge->is_caller || bridge->terms.duplex; }

static inline bool bridge_receives(const struct bridge *bridge) { return !bridge->is_caller || bridge->terms.duplex; }

static inline uint64_t bridge_in_doubt(const struct bridge *bridge) { return bridge->outbox->backlog.length; }

/* Only its sequence numbers are kept, in case the link is made again. */
static inline bool bridge_is_done(const struct bridge *bridge) {
    return bridge->is_retired && !bridge->wire && !bridge_in_doubt(bridge);
}

/* bridge.c */
void bridge_restore(struct network *network, struct topic *outbox);
void bridge_free(struct bridge *bridge);
bool bridge_take_hello(struct wire *wire, slice hello, struct fault *fault);
void bridge_retire(struct bridge *bridge); /* Nothing more is stored for it. It hangs up once nothing is in doubt. */
void bridge_work(struct bridge *bridge);
void bridge_ping(struct bridge *bridge);
void wire_hang_up(struct wire *wire, const char *why);

/* rights.c */
struct queue;
struct wish;
bool bridge_may(const struct bridge *bridge, slice space, unsigned want, slice name);
bool bridge_may_declare(const struct bridge *bridge, const struct wish *queue);
void bridge_vouch_for(const struct bridge *bridge, struct queue *queue); /* It has just made it. */
/* CAN_READ for a want that it has brought, and CAN_WRITE for one that it would be told. */
bool bridge_may_serve(const struct bridge *bridge, const struct wish *wish, unsigned right);
bool bridge_check_user(const struct network *network, slice name, struct fault *fault);
void bridges_note_rights(struct abroad *abroad, slice user);

/* frames.c */
void wire_send_item(struct wire *wire, enum item type, slice body); /* At once, and after all that is recorded. */
char *bridge_add_item(struct bridge *bridge, enum item type, size_t size); /* Returns where to write it. */
void bridge_flush(struct bridge *bridge);

static inline void bridge_hold(struct bridge *bridge, uint64_t batch) {
    bridge->frame_batch = MAX(bridge->frame_batch, batch);
}

static inline void bridge_hold_newest(struct bridge *bridge) {
    bridge_hold(bridge, store_newest(&bridge->network->broker->store));
}

/* outbox.c */
bool bridge_keeps_up(struct bridge *bridge);                      /* Whether bridge_send_live may be used. */
bool bridge_admits(struct bridge *bridge, struct sender *sender); /* If not, it is resumed in its turn. */
void bridge_send_live(struct bridge *bridge, const struct cargo *cargo, uint64_t after_batch);
void bridge_send_stored(struct bridge *bridge, const struct cargo *cargo);
void bridge_resume_senders(struct bridge *bridge);
uint64_t bridge_reassign(struct bridge *bridge); /* It is down. What is in doubt starts again here. Returns how many. */

void outbox_begin(struct bridge *bridge);
void outbox_work(struct bridge *bridge);
bool outbox_take_resume(struct bridge *bridge, struct cursor *in, struct fault *fault);
bool outbox_take_ack(struct bridge *bridge, struct cursor *in, struct fault *fault);
bool outbox_take_stored(struct bridge *bridge, struct cursor *in, struct fault *fault);
