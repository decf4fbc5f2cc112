/* conn.h: one client's socket, as a protocol sees it.
 *
 * The output gate: output that shows durable state is marked with the batch that it depends on, and waits, with all
 * that follows it, until that batch is committed. This is what makes an acknowledgement mean "on disk". */
#pragma once

#include <event2/event_struct.h>

#include "net/net.h"

enum {
    CONN_HOLDS = 4,
    CONN_UNSENT_MAX = 1 << 20, /* With more than this unsent, no more of its input is run. */
    NET_SHARED_SIZE = 1 << 20,
};

enum conn_pause {
    PAUSE_NONE,
    PAUSE_FOR_OTHERS, /* For as long as it takes; if the client hangs up, that is the end. */
    PAUSE_FOR_DISK,   /* Briefly; what the client sent before hanging up is still run. */
    PAUSE_STALLED,    /* Until net_retry_stalled. Nothing is read meanwhile, which slows the client down. */
};

struct conn {
    struct net *net;
    const struct protocol *protocol;
    enum { CONN_OPEN, CONN_FINISHING, CONN_LINGERING, CONN_ABORTED } state;
    enum conn_pause pause;
    bool choked, congested, hung_up, ended, awaits_room;
    bool never_chokes;    /* Its input is run however much is unsent: its protocol bounds that itself. */
    bool is_done_sending; /* See conn_half_close. */
    const char *failure;  /* In `end`: what broke it or kept it from connecting, as static text; or NULL. */

    struct buf loans; /* Its output is these (see shared.c), then `out`, then `borrowed`. */
    size_t loaned;
    struct buf out;
    slice borrowed;
    uint64_t sent; /* Positions count from the connection's first byte. */
    struct link output;
    unsigned hold_count;
    struct gate_hold {
        uint64_t position, batch;
    } holds[CONN_HOLDS];
    size_t out_hint;
    uint64_t turn_end;

    int fd;
    struct layer *top; /* See layer.h. */
    struct dial *dial; /* Until its call gets through. */
    uint64_t received;
    size_t overdraft; /* What its input has taken while there was no memory to spare. */
    struct buf in;
    struct link link, turn;
    struct event readable, writable;
};

static inline bool conn_is_open(const struct conn *conn) { return conn->state == CONN_OPEN; }

static inline size_t conn_unsent(const struct conn *conn) {
    return conn->loaned + buf_len(&conn->out) + conn->borrowed.len;
}

static inline uint64_t conn_position(const struct conn *conn) { return conn->sent + conn_unsent(conn); }

static inline bool conn_may_run(const struct conn *conn) {
    return conn_is_open(conn) && conn->pause == PAUSE_NONE &&
           (conn_unsent(conn) < CONN_UNSENT_MAX || conn->never_chokes);
}

/* Within `receive`, after `used` bytes. */
static inline bool conn_may_go_on(const struct conn *conn, size_t used) {
    return conn_may_run(conn) && used < NET_TURN_BYTES && conn_position(conn) < conn->turn_end;
}

/* For pushing what could as well wait on disk. It leaves room for replies below CONN_UNSENT_MAX. */
static inline bool conn_is_congested(struct conn *conn) {
    struct net *net = conn->net;
    if (net->env->memory_used > net->ceiling) conn->congested = net->has_held_back = true;
    return conn->congested |= !conn_is_open(conn) || conn_unsent(conn) >= CONN_UNSENT_MAX / 2;
}

void conn_pause(struct conn *conn, enum conn_pause pause);
void conn_park(struct conn *conn);   /* As PAUSE_STALLED, but only conn_resume ends it. */
void conn_resume(struct conn *conn); /* Its input is offered again in net_run, even if there is none. */

/* Neither calls the protocol's `end` at once, so they are safe anywhere. */
void conn_finish(struct conn *conn);                /* Closes once the output has been sent. */
void conn_abort(struct conn *conn);                 /* Closes without sending more. */
void conn_fail(struct conn *conn, const char *why); /* Aborts, and keeps the first `why` as conn->failure. */

void conn_reset(struct conn *conn);      /* Aborts, and also takes back what the system has yet to deliver. */
void conn_half_close(struct conn *conn); /* Ends the output once it has been sent, and goes on reading. No layers. */

/* For a connection that is not being read. A hang-up can be stuck behind unread input. */
enum conn_peek { PEEK_NOTHING, PEEK_INPUT, PEEK_HANG_UP };
enum conn_peek conn_peek(const struct conn *conn);

struct address conn_peer(const struct conn *conn);
struct address conn_local(const struct conn *conn);
void conn_log_dismissal(const struct conn *conn, enum log_level level, const char *why);

/* output.c */
void conn_prepare_out(struct conn *conn);

/* The buffer to append to, for now. */
static inline struct buf *conn_out(struct conn *conn) {
    if (conn->borrowed.len || !conn->out.data || !link_listed(&conn->output)) conn_prepare_out(conn);
    return &conn->out;
}

void conn_add_hold(struct conn *conn, uint64_t position, uint64_t batch);

/* The newest batch that any of its output waits for, or 0. */
static inline uint64_t conn_awaited_batch(const struct conn *conn) {
    return conn->hold_count ? conn->holds[conn->hold_count - 1].batch : 0;
}

/* Output from `position` on must wait for `batch`. */
static inline void conn_hold(struct conn *conn, uint64_t position, uint64_t batch) {
    if (batch > conn->net->committed && batch > conn_awaited_batch(conn)) conn_add_hold(conn, position, batch);
}

static inline void conn_hold_next(struct conn *conn, uint64_t batch) { conn_hold(conn, conn_position(conn), batch); }

/* Goes ahead of gated output. Does nothing if the socket is busy, which shows as much life. */
void conn_send_heartbeat(struct conn *conn);

/* Fan-out: a message is encoded once, in memory from net_share, and pushed to each subscriber without being copied.
 * The memory is good until shared_round changes. */
char *net_share(struct net *net, size_t size);
void conn_borrow(struct conn *conn, slice shared);
void conn_drop_slow(struct conn *conn);

void conn_drop_for_memory(struct conn *conn);

static inline bool net_lacks_memory(const struct net *net, size_t wanted) {
    return net->env->memory_used + wanted > net->options.memory_tight + 2 * net->options.memory_margin;
}

/* Whether there is memory for that much more output. If not, the connection has been dropped. */
static inline bool conn_may_buffer(struct conn *conn, size_t size) {
    if (size < conn->out.capacity - conn->out.tail || !net_lacks_memory(conn->net, conn->out.capacity + size))
        return true;
    conn_drop_for_memory(conn);
    return false;
}

/* Whether to push to it. A subscriber that is too far behind is disconnected, so that it never sees a gap. */
static inline bool conn_takes_push(struct conn *conn, uint64_t after_batch) {
    if (conn_unsent(conn) > conn->net->options.subscriber_max) conn_drop_slow(conn);
    if (net_lacks_memory(conn->net, 0)) conn_drop_for_memory(conn);
    if (!conn_is_open(conn)) return false;
    if (after_batch) conn_hold_next(conn, after_batch);
    return true;
}

static inline void conn_push(struct conn *conn, slice shared) {
    if (conn->borrowed.len && conn->borrowed.ptr + conn->borrowed.len == shared.ptr)
        conn->borrowed.len += shared.len;
    else
        conn_borrow(conn, shared);
}
