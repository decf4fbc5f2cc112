/* conn.c: a connection's input, and its life from accept to close. */
#include "net/conn.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/handshake.h"
#include "net/layer.h"

enum {
    CARRIED_MAX = 16 << 10, /* Left-over input up to this size is copied in front of the next read. */
    LINGER_S = 5,
};

void net_init(struct net *net, struct env *env, struct event_base *events, const struct net_options *options) {
    *net = (struct net){.env = env, .events = events, .options = *options, .ceiling = SIZE_MAX};
    if (!options->memory_tight) net->options.memory_tight = SIZE_MAX;
    struct link *lists[] = {&net->listeners, &net->conns,     &net->runnable, &net->yielded,    &net->stalled,
                            &net->ending,    &net->unflushed, &net->gated,    &net->handshakes, &net->held_back};
    for (size_t i = 0; i < COUNT_OF(lists); i++) list_init(lists[i]);
    net->input = mem_alloc(env, CARRIED_MAX + NET_TURN_BYTES);
}

static void end(struct conn *conn) {
    if (!conn->ended) conn->protocol->end(conn);
    conn->ended = true;
    buf_free(conn->net->env, &conn->in);
}

static void conn_free(struct conn *conn) {
    struct net *net = conn->net;
    conn->state = CONN_ABORTED;
    end(conn);
    event_del(&conn->readable);
    event_del(&conn->writable);
    if (conn->dial) dial_free(conn);
    layers_free(conn);
    if (conn->fd >= 0) close(conn->fd);
    link_remove(&conn->link);
    link_remove(&conn->turn);
    link_remove(&conn->output);
    while (conn->loaned) conn_repay(conn, conn_first_loan(conn).len);
    buf_free(net->env, &conn->out);
    net->conn_count--;
    mem_free(net->env, conn);
}

void net_announce_stop(struct net *net) {
    LIST_EACH (conn, &net->conns, struct conn, link)
        if (conn->protocol->announce_stop && !conn->ended) conn->protocol->announce_stop(conn);
}

void net_close_all(struct net *net, const struct protocol *but) {
    LIST_EACH (conn, &net->conns, struct conn, link) {
        if (conn->protocol == but) continue;
        if (conn->top && conn->state != CONN_ABORTED) layers_close(conn);
        conn_free(conn);
    }
    handshakes_give_up(net);
}

void net_free(struct net *net) {
    listeners_free(net);
    net_close_all(net, NULL);
    mem_free(net->env, net->raw);
    mem_free(net->env, net->input);
    shared_free(net);
}

void conn_abort(struct conn *conn) {
    conn->state = CONN_ABORTED;
    list_move_last(&conn->net->ending, &conn->turn);
}

void conn_fail(struct conn *conn, const char *why) {
    if (!conn->failure) conn->failure = why;
    conn_abort(conn);
}

void conn_finish(struct conn *conn) {
    if (!conn_is_open(conn)) return;
    conn->state = CONN_FINISHING;
    list_move_last(&conn->net->ending, &conn->turn);
    if (!conn->hung_up || conn->top) event_add(&conn->readable, NULL);
}

void conn_reset(struct conn *conn) {
    if (conn->fd >= 0) setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    conn_abort(conn);
}

void conn_half_close(struct conn *conn) {
    conn->is_done_sending = true;
    list_move_last(&conn->net->unflushed, &conn->output);
}

static void on_lingered(evutil_socket_t fd, short what, void *conn) {
    (void)fd, (void)what;
    conn_abort(conn);
}

/* Closing with input unread resets the connection, which can cost the client our last words. */
static void linger(struct conn *conn) {
    conn->state = CONN_LINGERING;
    shutdown(conn->fd, SHUT_WR);
    event_add(&conn->readable, NULL);
    event_del(&conn->writable);
    evtimer_assign(&conn->writable, conn->net->events, on_lingered, conn);
    evtimer_add(&conn->writable, &(struct timeval){.tv_sec = LINGER_S});
}

void conn_drained(struct conn *conn) {
    if (conn->choked && conn_may_run(conn)) conn_resume(conn);
    if (conn->congested && conn_is_open(conn) && conn_unsent(conn) < CONN_UNSENT_MAX / 4) {
        conn->congested = false;
        conn->protocol->drained(conn);
    }
    if (conn->is_done_sending && !conn->dial && conn_unsent(conn) == 0) shutdown(conn->fd, SHUT_WR);
    if (conn->state != CONN_FINISHING || conn_unsent(conn) > 0) return;
    if (conn->top && (!conn->top->closed || conn->awaits_room)) return;
    if ((conn->hung_up && !conn->top) || conn->dial)
        conn_abort(conn);
    else
        linger(conn);
}

void conn_pause(struct conn *conn, enum conn_pause pause) {
    conn->pause = pause;
    if (pause == PAUSE_FOR_OTHERS && conn->hung_up) conn_finish(conn);
    if (pause != PAUSE_STALLED || !conn_is_open(conn)) return;
    event_del(&conn->readable);
    list_move_last(&conn->net->stalled, &conn->turn);
}

void conn_park(struct conn *conn) {
    conn_pause(conn, PAUSE_STALLED);
    if (conn_is_open(conn)) link_remove(&conn->turn);
}

void conn_resume(struct conn *conn) {
    if (!conn_is_open(conn)) return;
    if (conn->pause == PAUSE_STALLED && !conn->hung_up) event_add(&conn->readable, NULL);
    conn->pause = PAUSE_NONE;
    list_move_last(&conn->net->runnable, &conn->turn);
}

void net_retry_stalled(struct net *net) {
    LIST_EACH (conn, &net->stalled, struct conn, turn) conn_resume(conn);
}

/* Returns how much of the input is done with. */
static size_t offer(struct conn *conn, slice input) {
    conn->turn_end = conn_position(conn) + NET_TURN_OUTPUT;
    size_t memory_before = conn->net->env->memory_used - conn->out.capacity;
    size_t used = conn_may_run(conn) ? conn->protocol->receive(conn, input) : 0;
    if (net_lacks_memory(conn->net, 0))
        conn_note_overdraft(conn, memory_before);
    else
        conn->overdraft = 0;
    conn->choked = conn_unsent(conn) >= CONN_UNSENT_MAX;
    if (conn_may_run(conn) && !conn_may_go_on(conn, used) && used < input.len)
        list_move_last(&conn->net->yielded, &conn->turn);
    else if (conn->hung_up && (conn->pause == PAUSE_FOR_OTHERS || (conn_may_run(conn) && !link_listed(&conn->turn))))
        conn_finish(conn);
    return used;
}

static void offer_buffered(struct conn *conn) {
    buf_consume(&conn->in, offer(conn, buf_slice(&conn->in)));
    if (buf_len(&conn->in) == 0) buf_free(conn->net->env, &conn->in);
}

void net_run(struct net *net) {
    struct link due;
    list_init(&due);
    list_splice(&due, &net->runnable);
    for (struct conn *conn; (conn = LIST_FRONT(&due, struct conn, turn));) {
        link_remove(&conn->turn);
        offer_buffered(conn);
    }
    if (net->env->memory_used > net->options.memory_tight) net_make_room(net);
    for (struct conn *conn; (conn = LIST_FRONT(&net->ending, struct conn, turn));) {
        link_remove(&conn->turn);
        end(conn);
        if (conn->state == CONN_ABORTED)
            conn_free(conn);
        else
            list_move_last(&net->unflushed, &conn->output);
    }
    net_raise_ceiling(net);
    for (struct conn *conn;
         net->env->memory_used <= net->ceiling && (conn = LIST_FRONT(&net->held_back, struct conn, turn));) {
        link_remove(&conn->turn);
        offer_buffered(conn);
    }
    list_splice(&net->runnable, &net->yielded); /* They have had this turn. */
}

/* Returns the number of bytes; with none, the connection may have changed state. */
static size_t read_socket(struct conn *conn, char *to, size_t room) {
    ssize_t got = recv(conn->fd, to, room, 0);
    if (got > 0) {
        conn->net->stats.bytes_in += (size_t)got;
        conn->received += (size_t)got;
        return (size_t)got;
    }
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    if (got < 0) conn_fail(conn, strerror(errno));
    conn->hung_up = true;
    event_del(&conn->readable);
    if (conn->state == CONN_LINGERING) conn_abort(conn);
    return 0;
}

/* Up to NET_TURN_BYTES of plain input. */
static size_t receive(struct conn *conn, char *to) {
    struct net *net = conn->net;
    if (!conn->top) return read_socket(conn, to, NET_TURN_BYTES);
    if (!net->raw) net->raw = mem_alloc(net->env, NET_TURN_BYTES);
    size_t len = read_socket(conn, net->raw, NET_TURN_BYTES - LAYER_HELD_MAX);
    return len && !conn->hung_up && !conn->top->closed ? layers_decode(conn, (slice){net->raw, len}, to) : 0;
}

/* Many small requests, each with a large answer, can come before any connection has been closed to make room. */
static bool holds_back(struct conn *conn) {
    struct net *net = conn->net;
    if (net->env->memory_used <= net->ceiling || conn->protocol->is_vital || !conn_may_run(conn)) return false;
    if (!link_listed(&conn->turn)) list_append(&net->held_back, &conn->turn);
    return true;
}

/* A client that is paused or choked is still read: many write a whole pipeline before they read any reply. */
static void on_readable(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct conn *conn = argument;
    struct net *net = conn->net;
    size_t carried = buf_len(&conn->in);
    env_read_clock(net->env);
    if (!conn_is_open(conn)) {
        receive(conn, net->input);
    } else if (carried <= CARRIED_MAX) {
        slice input = {net->input, carried + receive(conn, slice_copy(net->input, buf_slice(&conn->in)))};
        buf_free(net->env, &conn->in);
        slice rest = holds_back(conn) ? input : slice_after(input, offer(conn, input));
        if (rest.len > 0) buf_add(net->env, &conn->in, rest);
    } else if (carried <= net->options.input_max) {
        char *room = buf_reserve(net->env, &conn->in, NET_TURN_BYTES);
        buf_commit(&conn->in, room + receive(conn, room));
        if (!holds_back(conn)) offer_buffered(conn);
    } else {
        env_log(net->env, LOG_WARNING,
                "disconnected %s: it sent more than %" PRIu64 " bytes ahead of the replies it read",
                conn_peer(conn).text, net->options.input_max);
        conn_abort(conn);
    }
    if (conn->in.capacity > CARRIED_MAX && !conn->protocol->is_vital && net_lacks_memory(net, 0)) conn_turn_away(conn);
    if (!conn_is_open(conn)) buf_free(net->env, &conn->in); /* Many more may be read before the turn ends. */
    if (net->shared_len > NET_SHARED_SIZE / 2) net_flush(net, net->committed);
}

static void on_writable(evutil_socket_t fd, short what, void *argument) {
    (void)fd;
    struct conn *conn = argument;
    conn->awaits_room = false;
    if (what & EV_TIMEOUT)
        conn_abort(conn);
    else
        list_move_last(&conn->net->unflushed, &conn->output);
}

static void assign_events(struct conn *conn, int fd) {
    conn->fd = fd;
    event_assign(&conn->readable, conn->net->events, fd, EV_READ | EV_PERSIST, on_readable, conn);
    event_assign(&conn->writable, conn->net->events, fd, EV_WRITE, on_writable, conn);
}

struct conn *conn_new(struct net *net, const struct protocol *protocol) {
    struct conn *conn = mem_zalloc(net->env, protocol->size);
    conn->net = net;
    conn->protocol = protocol;
    list_append(&net->conns, &conn->link);
    list_init(&conn->turn);
    list_init(&conn->output);
    assign_events(conn, -1);
    net->conn_count++;
    return conn;
}

void socket_set_no_delay(int fd) { setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)); }

void conn_attach(struct conn *conn, int fd) {
    event_del(&conn->readable);
    event_del(&conn->writable);
    assign_events(conn, fd);
}

void conn_established(struct conn *conn) {
    conn->awaits_room = false;
    if (conn->pause != PAUSE_STALLED) event_add(&conn->readable, NULL);
    list_move_last(&conn->net->unflushed, &conn->output);
    if (conn->protocol->connected && conn_is_open(conn)) conn->protocol->connected(conn);
}

struct conn *conn_new_client(struct net *net, const struct protocol *meant) {
    return conn_new(net, net->diversion ? net->diversion->protocol : meant);
}

void conn_welcome(struct conn *conn, const struct protocol *meant, void *service) {
    const struct diversion *diversion = conn->net->diversion;
    event_add(&conn->readable, NULL);
    conn->net->stats.accepted++;
    if (diversion)
        diversion->welcome(conn, diversion->service, meant);
    else
        meant->begin(conn, service);
}

struct conn *conn_take_over(struct conn *old, const struct protocol *protocol) {
    struct conn *conn = conn_new(old->net, protocol);
    int fd = old->fd;
    conn_attach(old, -1);
    conn_attach(conn, fd);
    event_add(&conn->readable, NULL);
    conn->top = old->top;
    for (struct layer *layer = conn->top; layer; layer = layer->below) layer->conn = conn;
    old->top = NULL;
    conn_abort(old);
    return conn;
}

enum conn_peek conn_peek(const struct conn *conn) {
    struct pollfd watched = {.fd = conn->fd, .events = POLLIN | POLLRDHUP};
    if (poll(&watched, 1, 0) <= 0) return PEEK_NOTHING;
    return watched.revents == POLLIN ? PEEK_INPUT : PEEK_HANG_UP;
}

static struct address address_of(int fd, bool peer) {
    union endpoint endpoint = {.v6 = {0}};
    (peer ? getpeername : getsockname)(fd, &endpoint.any, &(socklen_t){sizeof endpoint});
    return endpoint_address(&endpoint);
}

struct address conn_peer(const struct conn *conn) {
    return address_of(conn->fd, true);
}

struct address conn_local(const struct conn *conn) {
    return address_of(conn->fd, false);
}

void conn_log_dismissal(const struct conn *conn, enum log_level level, const char *why) {
    env_log(conn->net->env, level, "disconnected the %s client %s: %s", conn->protocol->name, conn_peer(conn).text,
            why);
}
