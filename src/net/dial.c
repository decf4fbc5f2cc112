/* dial.c: outgoing connections, from a name to a connected socket. */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/workers.h"
#include "net/handshake.h"

enum { ENDPOINTS_MAX = 8 };

struct answer {
    int error; /* Of getaddrinfo. */
    unsigned count;
    union endpoint endpoints[ENDPOINTS_MAX];
};

struct dial {
    struct conn *conn;
    struct host_port target;
    bool use_tls;
    struct answer answer;
    unsigned tried;
    uint64_t deadline_us;
    int fd; /* What `ready` watches: the resolver's socket, then each attempt's. */
    struct event ready;
    struct handshake *handshake;
};

/* The system's resolver blocks, and cannot be cancelled. So it gets a thread that shares nothing, and answers through
 * a socket that may have been closed by then. */
struct question {
    struct host_port target;
    int fd;
};

static void *resolve(void *argument) {
    struct question *question = argument;
    char port[8];
    snprintf(port, sizeof port, "%u", question->target.port);
    struct addrinfo *found = NULL, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct answer answer = {.error = getaddrinfo(question->target.host, port, &hints, &found)};
    for (const struct addrinfo *one = found; one && answer.count < ENDPOINTS_MAX; one = one->ai_next)
        memcpy(&answer.endpoints[answer.count++], one->ai_addr, MIN(one->ai_addrlen, sizeof(union endpoint)));
    if (found) freeaddrinfo(found);
    send(question->fd, &answer, sizeof answer, MSG_NOSIGNAL);
    close(question->fd);
    free(question);
    return NULL;
}

static void drop_socket(struct dial *dial) {
    if (dial->fd >= 0) close(dial->fd);
    dial->fd = -1;
}

/* Waits for one of `shares` equal parts of the time that is left. */
static void await(struct dial *dial, short what, event_callback_fn then, unsigned shares) {
    uint64_t us = (dial->deadline_us - MIN(dial->deadline_us, monotonic_us())) / shares;
    event_assign(&dial->ready, dial->conn->net->events, dial->fd, what, then, dial);
    event_add_us(&dial->ready, us);
}

static void on_connected(evutil_socket_t fd, short what, void *argument);

static void try_next(struct dial *dial, int error) {
    for (drop_socket(dial); dial->tried < dial->answer.count; drop_socket(dial)) {
        const union endpoint *endpoint = &dial->answer.endpoints[dial->tried++];
        dial->fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (dial->fd >= 0 && (connect(dial->fd, &endpoint->any, sizeof *endpoint) == 0 || errno == EINPROGRESS)) {
            await(dial, EV_WRITE, on_connected, dial->answer.count - dial->tried + 1);
            return;
        }
        error = errno;
    }
    conn_fail(dial->conn, strerror(error));
}

/* If nothing listens on a local port, the system may pick that very port to call from, and the socket meets itself. */
static bool met_itself(const struct dial *dial) {
    union endpoint local = {.v6 = {0}};
    getsockname(dial->fd, &local.any, &(socklen_t){sizeof local});
    return strcmp(endpoint_address(&local).text, endpoint_address(&dial->answer.endpoints[dial->tried - 1]).text) == 0;
}

static void on_shaken(struct handshake *handshake) {
    struct dial *dial = handshake->owner;
    struct conn *conn = dial->conn;
    dial->handshake = NULL;
    if (handshake->failure) {
        conn_fail(conn, handshake->failure);
        return;
    }
    dial_free(conn);
    handshake_hand_over(handshake, conn);
    conn_established(conn);
}

static void on_connected(evutil_socket_t fd, short what, void *argument) {
    struct dial *dial = argument;
    struct conn *conn = dial->conn;
    int error = ETIMEDOUT;
    if (conn->state == CONN_ABORTED) return;
    if (what & EV_WRITE) getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error || met_itself(dial)) {
        try_next(dial, error ? error : ECONNREFUSED);
        return;
    }
    env_read_clock(conn->net->env);
    socket_set_no_delay(fd);
    dial->fd = -1;
    if (dial->use_tls) {
        dial->handshake = handshake_start(&(struct handshake){conn->net, fd, dial->target.host, on_shaken, dial});
        return;
    }
    dial_free(conn);
    conn_attach(conn, fd);
    conn_established(conn);
}

static void on_resolved(evutil_socket_t fd, short what, void *argument) {
    struct dial *dial = argument;
    if (!(what & EV_READ) || recv(fd, &dial->answer, sizeof dial->answer, 0) != sizeof dial->answer)
        conn_fail(dial->conn, "its name was not resolved in time");
    else if (dial->answer.error)
        conn_fail(dial->conn, gai_strerror(dial->answer.error));
    else
        try_next(dial, EHOSTUNREACH);
}

/* Returns 0 or an errno. */
static int ask_resolver(struct dial *dial) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0) return errno;
    dial->fd = pair[0];
    struct question *question = malloc(sizeof *question);
    if (question) *question = (struct question){dial->target, pair[1]};
    pthread_t thread;
    int error = question ? thread_start(&thread, "weir-resolver", resolve, question) : ENOMEM;
    if (error) {
        free(question);
        close(pair[1]);
        return error;
    }
    pthread_detach(thread);
    await(dial, EV_READ, on_resolved, 1);
    return 0;
}

static void start(struct dial *dial, const char *address) {
    struct tls *tls = dial->conn->net->tls;
    if (!host_port_parse(slice_of(address), &dial->target)) {
        conn_fail(dial->conn, "the address is not of the form HOST:PORT");
    } else if (dial->use_tls && !(tls && tls_prepare_to_call(tls))) {
        conn_fail(dial->conn, "TLS could not be set up");
    } else if (endpoint_parse(dial->target.host, dial->target.port, dial->answer.endpoints)) {
        dial->answer.count = 1;
        try_next(dial, 0);
    } else {
        int error = ask_resolver(dial);
        if (error) conn_fail(dial->conn, strerror(error));
    }
}

struct conn *net_dial(struct net *net, const char *address, bool use_tls, const struct protocol *protocol,
                      void *service) {
    struct conn *conn = conn_new(net, protocol);
    conn->awaits_room = true;
    conn->dial = mem_alloc(net->env, sizeof *conn->dial);
    *conn->dial = (struct dial){
        .conn = conn, .use_tls = use_tls, .deadline_us = monotonic_us() + NET_DIAL_TIMEOUT_S * 1000000UL, .fd = -1};
    evtimer_assign(&conn->dial->ready, net->events, on_connected, conn->dial);
    protocol->begin(conn, service);
    start(conn->dial, address);
    return conn;
}

void dial_free(struct conn *conn) {
    event_del(&conn->dial->ready);
    drop_socket(conn->dial);
    if (conn->dial->handshake) handshake_give_up(conn->dial->handshake);
    mem_free(conn->net->env, conn->dial);
    conn->dial = NULL;
}
