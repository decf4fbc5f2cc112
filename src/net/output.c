/* output.c: the gate, and writing to sockets. */
#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>

#include "net/layer.h"

enum { FINISH_STALL_S = 30 };

void conn_prepare_out(struct conn *conn) {
    if (!conn->out.data) buf_grow(conn->net->env, &conn->out, conn->out_hint);
    conn_keep_borrowed(conn);
    if (!link_listed(&conn->output)) list_append(&conn->net->unflushed, &conn->output);
}

void conn_drop_slow(struct conn *conn) {
    struct net *net = conn->net;
    if (!conn_is_open(conn)) return;
    env_log(net->env, LOG_WARNING,
            "disconnected the subscriber %s: it is more than %" PRIu64 " bytes behind (server.subscriber_buffer)",
            conn_peer(conn).text, net->options.subscriber_max);
    net->stats.slow_subscribers++;
    conn_abort(conn);
}

static void open_gates(struct conn *conn) {
    unsigned passed = 0;
    while (passed < conn->hold_count && conn->holds[passed].batch <= conn->net->committed) passed++;
    conn->hold_count -= passed;
    if (passed) memmove(conn->holds, conn->holds + passed, conn->hold_count * sizeof *conn->holds);
}

void conn_add_hold(struct conn *conn, uint64_t position, uint64_t batch) {
    open_gates(conn);
    if (conn->hold_count == CONN_HOLDS) position = conn->holds[--conn->hold_count].position; /* Longer is safe. */
    while (conn->hold_count > 0 && conn->holds[conn->hold_count - 1].position >= position) conn->hold_count--;
    conn->holds[conn->hold_count++] = (struct gate_hold){position, batch};
}

static size_t count_sent(struct conn *conn, ssize_t result) {
    if (result < 0 && errno != EAGAIN && errno != EINTR) conn_fail(conn, strerror(errno));
    size_t sent = result < 0 ? 0 : (size_t)result;
    conn->net->stats.bytes_out += sent;
    return sent;
}

size_t conn_send_now(struct conn *conn, slice bytes) {
    size_t sent = bytes.len ? count_sent(conn, send(conn->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL)) : 0;
    conn->awaits_room = sent < bytes.len;
    return sent;
}

static size_t past_the_gate(const struct conn *conn) {
    return conn->hold_count ? conn->holds[0].position - conn->sent : conn_unsent(conn);
}

static void note_sent(struct conn *conn, size_t sent) {
    size_t own = MIN(sent, buf_len(&conn->out));
    buf_consume(&conn->out, own);
    conn->borrowed = slice_after(conn->borrowed, sent - own);
    conn->sent += sent;
}

/* Returns whether all have gone. */
static bool send_loans(struct conn *conn) {
    while (conn->loaned) {
        slice loan = conn_first_loan(conn), allowed = {loan.ptr, MIN(loan.len, past_the_gate(conn))};
        size_t sent = conn->top ? layers_send(conn, allowed) : conn_send_now(conn, allowed);
        conn->sent += sent;
        conn_repay(conn, sent);
        if (sent < loan.len) return false;
    }
    return true;
}

static void send_layered(struct conn *conn) {
    if (buf_len(&conn->out)) conn_keep_borrowed(conn);
    const char *start = conn->borrowed.len ? conn->borrowed.ptr : buf_slice(&conn->out).ptr;
    note_sent(conn, layers_send(conn, (slice){start, past_the_gate(conn)}));
    if (conn->state == CONN_FINISHING && conn->ended && conn_unsent(conn) == 0) layers_close(conn);
}

static void send_plain(struct conn *conn) {
    size_t allowed = past_the_gate(conn), own = MIN(allowed, buf_len(&conn->out));
    if (own == 0 || own == allowed) {
        note_sent(conn, conn_send_now(conn, (slice){own ? buf_slice(&conn->out).ptr : conn->borrowed.ptr, allowed}));
        return;
    }
    struct iovec parts[] = {{(void *)buf_slice(&conn->out).ptr, own}, {(void *)conn->borrowed.ptr, allowed - own}};
    size_t sent =
        count_sent(conn, sendmsg(conn->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL));
    note_sent(conn, sent);
    conn->awaits_room = sent < allowed;
}

void conn_send_heartbeat(struct conn *conn) {
    slice frame = conn->protocol->heartbeat;
    if (conn->awaits_room || past_the_gate(conn) > 0) return;
    if (conn->top) {
        if (!conn->top->closed) conn->top->transport->encode(conn->top, frame);
        list_move_last(&conn->net->unflushed, &conn->output);
        return;
    }
    ssize_t sent = send(conn->fd, frame.ptr, frame.len, MSG_NOSIGNAL);
    if (sent != (ssize_t)frame.len && (sent >= 0 || errno != EAGAIN)) conn_abort(conn);
}

void conn_flush(struct conn *conn) {
    link_remove(&conn->output);
    if (conn->state == CONN_ABORTED || conn->state == CONN_LINGERING) {
        conn->borrowed = (slice){0};
        return;
    }
    conn->out_hint = MIN(buf_len(&conn->out), (size_t)NET_TURN_BYTES);
    open_gates(conn);
    bool awaited_room = conn->awaits_room;
    conn_take_loan(conn);
    if (!awaited_room && send_loans(conn)) (conn->top ? send_layered : send_plain)(conn);
    conn_keep_borrowed(conn);
    if (conn->awaits_room && (!awaited_room || !conn_is_open(conn)))
        event_add(&conn->writable, conn_is_open(conn) ? NULL : &(struct timeval){.tv_sec = FINISH_STALL_S});
    else if (conn_unsent(conn) == 0)
        buf_free(conn->net->env, &conn->out);
    else if (!conn->awaits_room)
        list_append(&conn->net->gated, &conn->output);
    conn_drained(conn);
}

void net_flush(struct net *net, uint64_t committed) {
    if (committed != net->committed) list_splice(&net->unflushed, &net->gated);
    net->committed = committed;
    for (struct conn *conn; (conn = LIST_FRONT(&net->unflushed, struct conn, output));) conn_flush(conn);
    shared_empty(net);
}
