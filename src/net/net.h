/* net.h: listeners and connections, on one event loop.
 * A turn of that loop: input arrives and protocols answer into buffers; net_run; net_flush writes each buffer once. */
#pragma once

#include <event2/event.h>

#include "base/buf.h"
#include "base/list.h"
#include "net/address.h"

struct conn;

/* How much of one connection's input is run, or of its output made, before the others get their turn. */
enum { NET_TURN_BYTES = 256 << 10, NET_TURN_OUTPUT = 64 << 10 };

enum { NET_DIAL_TIMEOUT_S = 5 };

#define NO_MEMORY_FOR_CONN "there is no memory for what this connection holds (memory.limit)"

struct protocol {
    const char *name;
    size_t size;     /* Of its connection type, which starts with a struct conn. It is zeroed for `begin`. */
    slice refusal;   /* What a client over the connection limit is told. */
    slice heartbeat; /* A frame that may come between any two others, if it has one. */
    void (*begin)(struct conn *conn, void *service);
    /* Returns how much it used, stopping once conn_may_go_on is false. The rest comes again. */
    size_t (*receive)(struct conn *conn, slice input);
    void (*drained)(struct conn *conn);       /* After conn_is_congested, once it no longer is. */
    void (*announce_stop)(struct conn *conn); /* Optional: last words, when the broker stops. */
    void (*end)(struct conn *conn);           /* Between commands. Output may still be on its way. */
    void (*connected)(struct conn *conn);     /* Optional: a call from net_dial has got through. */
    /* For one whose frames each need a WebSocket message: the size of the first in `output`, or 0 if that is cut. */
    size_t (*frame_size)(slice output);
    void (*lacks_memory)(struct conn *conn); /* Optional: last words, which say NO_MEMORY_FOR_CONN. */
    bool is_vital; /* It joins brokers, bounds its own buffers, and is never closed for want of memory. */
};

struct net_options {
    uint64_t port_offset;
    uint64_t connections_max;
    uint64_t input_max;      /* What a connection may send ahead of what is being answered. */
    uint64_t subscriber_max; /* What may wait to be pushed to one connection. */
    /* With more than `memory_tight` in use the connections that hold most are closed; with two margins more, any that
     * would take more. 0 is no limit. */
    size_t memory_tight, memory_margin;
};

/* Takes every new client, in place of the protocol that it has come for. */
struct diversion {
    const struct protocol *protocol;
    void *service;
    void (*welcome)(struct conn *conn, void *service, const struct protocol *meant); /* In place of `begin`. */
    const struct protocol *decrypted; /* Only this one's TLS is opened. */
};

struct net {
    struct env *env;
    struct event_base *events;
    struct net_options options;
    uint64_t committed;                /* Output that waits for a later batch than this is held back. */
    struct tls *tls;                   /* The owner sets it, if TLS may be wanted. */
    const struct diversion *diversion; /* Or NULL. */
    struct link listeners, conns, handshakes;
    struct link runnable, yielded, stalled, held_back, ending; /* Of conn.turn */
    struct link unflushed, gated;                              /* Of conn.output */
    size_t conn_count;
    uint64_t scanned_in_vain_ms, crowding_logged_ms;
    size_t ceiling; /* With more memory in use than this, pushes and new input are held back until the next turn. */
    bool has_held_back;
    bool awaits_reads;   /* The owner sets it while memory is taken for reads from disk that have yet to finish. */
    char *input;         /* Every read goes here, so an idle connection holds no buffer. */
    char *raw;           /* Except that those with layers read here, and decode to `input`. */
    struct sheet *sheet; /* See conn_push. NULL until one is needed. */
    size_t shared_len;
    uint64_t shared_round; /* Changes whenever the sheet is emptied. */
    struct {
        uint64_t accepted, refused, slow_subscribers, crowded_out, bytes_in, bytes_out;
    } stats;
};

void net_init(struct net *net, struct env *env, struct event_base *events, const struct net_options *options);
void net_announce_stop(struct net *net);                         /* Before the last net_flush. */
void net_close_all(struct net *net, const struct protocol *but); /* Output that is still gated is never sent. */
void net_free(struct net *net);

/* Returns 0 or an errno. With TLS, which needs a certificate in net->tls, `begin` follows the handshake. */
int net_listen(struct net *net, const union endpoint *at, bool use_tls, const struct protocol *protocol, void *service);

/* Calls HOST:PORT, whose certificate must name HOST if TLS is used.
 * `begin` has run when this returns, and output may be written at once: it waits for the connection.
 * Any failure, a bad address too, calls `end` in a later net_run, with conn->failure set. The connection belongs to
 * the net: forget it in `end`. */
struct conn *net_dial(struct net *net, const char *address, bool use_tls, const struct protocol *protocol,
                      void *service);

void net_run(struct net *net);
void net_flush(struct net *net, uint64_t committed);
void net_retry_stalled(struct net *net);

static inline bool net_busy(const struct net *net) {
    return !list_empty(&net->runnable) || !list_empty(&net->ending) || net->has_held_back ||
           !list_empty(&net->held_back);
}

/* Adds the event with a timeout. Returns whether libevent took it. */
static inline bool event_add_us(struct event *event, uint64_t us) {
    struct timeval timeout = {(time_t)(us / 1000000), (suseconds_t)(us % 1000000)};
    return event_add(event, &timeout) == 0;
}

/* For the layer's own files. */
struct conn *conn_new(struct net *net, const struct protocol *protocol); /* It has no socket until conn_attach. */
void conn_attach(struct conn *conn, int fd);
void conn_established(struct conn *conn);
struct conn *conn_new_client(struct net *net, const struct protocol *meant);
void conn_welcome(struct conn *conn, const struct protocol *meant, void *service);
struct conn *conn_take_over(struct conn *old, const struct protocol *protocol); /* Its socket and its layers. */
size_t conn_send_now(struct conn *conn, slice bytes); /* Sets awaits_room. An error ends the connection. */
void socket_set_no_delay(int fd);
void conn_flush(struct conn *conn);
void conn_drained(struct conn *conn);
void conn_turn_away(struct conn *conn); /* For want of memory. Not within its `receive`. */
void net_make_room(struct net *net);
void net_raise_ceiling(struct net *net); /* Once in a turn, when the connections that were closed have gone. */
void conn_note_overdraft(struct conn *conn, size_t used_before); /* Neither counts its output. */
void shared_empty(struct net *net);                              /* Nobody may be borrowing. */
void shared_free(struct net *net);
void conn_take_loan(struct conn *conn);     /* In place of what it has borrowed, if that is much. */
void conn_keep_borrowed(struct conn *conn); /* As a loan, or as a copy. */
slice conn_first_loan(const struct conn *conn);
void conn_repay(struct conn *conn, size_t len); /* Of the first loan. */
void dial_free(struct conn *conn);
void listeners_free(struct net *net);
