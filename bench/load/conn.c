/* conn.c: moving bytes between sockets, cycles and the workload's readers. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "load.h"

enum { CHUNK = 256 * KIB, EVENTS_MAX = 256, PATIENCE_S = 30 };

const struct cycle *cycle_new(struct run *run, void (*encode)(struct run *run, struct buf *to, uint64_t topic)) {
    struct cycle *cycle = mem_zalloc(&run->env, sizeof *cycle);
    for (uint64_t i = 0; i % run->options.topics || buf_len(&cycle->bytes) < CHUNK; i++) {
        encode(run, &cycle->bytes, i % run->options.topics);
        if (i == 0) cycle->frame_size = buf_len(&cycle->bytes);
        assert(buf_len(&cycle->bytes) == (i + 1) * cycle->frame_size);
    }
    return cycle;
}

/* Up to `len` bytes from `position` on; fewer where the cycle starts again. */
static slice cycle_span(const struct cycle *cycle, uint64_t position, size_t len) {
    size_t size = buf_len(&cycle->bytes), at = position % size;
    return (slice){cycle->bytes.data + at, MIN(size - at, len)};
}

void conn_read_expected(struct conn *conn, slice *in) {
    while (in->len) {
        slice wanted = cycle_span(conn->expected, conn->matched, in->len);
        if (memcmp(in->ptr, wanted.ptr, wanted.len) != 0) {
            size_t same = 0;
            while (in->ptr[same] == wanted.ptr[same]) same++;
            die("unexpected reply: %.*s", SHOWN(slice_after(*in, same)));
        }
        conn->matched += wanted.len;
        *in = slice_after(*in, wanted.len);
    }
    conn->done = conn->matched / conn->expected->frame_size;
}

static void watch(struct conn *conn, int operation) {
    struct epoll_event event = {EPOLLIN | (conn->congested ? EPOLLOUT : 0), {.ptr = conn}};
    if (epoll_ctl(conn->run->epoll, operation, conn->fd, &event)) die("epoll: %s", strerror(errno));
}

static void enlist(struct conns *conns, struct conn *conn) {
    conns->at = mem_resize(&conn->run->env, conns->at, (conns->count + 1) * sizeof(struct conn *));
    conns->at[conns->count++] = conn;
}

struct conn *conn_open(struct run *run, struct conns *role, void (*read)(struct conn *conn, slice *in)) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)run->options.port), {htonl(INADDR_LOOPBACK)}};
    struct conn *conn = mem_alloc(&run->env, sizeof *conn);
    *conn = (struct conn){.run = run, .fd = socket(AF_INET, SOCK_STREAM, 0), .read = read};
    if (conn->fd < 0 || connect(conn->fd, (struct sockaddr *)&address, sizeof address) ||
        setsockopt(conn->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)))
        die("cannot connect to port %u: %s", (unsigned)run->options.port, strerror(errno));
    if (run->options.tls || run->options.websocket) tunnel_open(conn);
    watch(conn, EPOLL_CTL_ADD);
    enlist(&run->all, conn);
    if (role) enlist(role, conn);
    return conn;
}

static size_t send_some(struct conn *conn, slice bytes) {
    ssize_t count = send(conn->fd, bytes.ptr, bytes.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) die("send: %s", strerror(errno));
    conn->congested = count < (ssize_t)bytes.len;
    if (conn->congested) watch(conn, EPOLL_CTL_MOD);
    return (size_t)MAX(count, 0);
}

static size_t transmit(struct conn *conn, slice bytes, size_t frame_size) {
    if (!conn->tunnel) return send_some(conn, bytes);
    tunnel_wrap(conn, bytes, frame_size);
    buf_consume(&conn->wire, send_some(conn, buf_slice(&conn->wire)));
    return bytes.len;
}

static void flush(struct conn *conn) {
    if (!conn->congested && buf_len(&conn->wire)) buf_consume(&conn->wire, send_some(conn, buf_slice(&conn->wire)));
    for (; conn->compose && conn->composed < conn->asked; conn->composed++) conn->compose(conn);
    if (!conn->congested && buf_len(&conn->out))
        buf_consume(&conn->out, transmit(conn, buf_slice(&conn->out), SIZE_MAX));
    uint64_t end = conn->requests ? conn->asked * conn->requests->frame_size : 0;
    while (!conn->congested && conn->written < end)
        conn->written +=
            transmit(conn, cycle_span(conn->requests, conn->written, end - conn->written), conn->requests->frame_size);
}

static void flush_all(struct run *run) {
    /* Consumers first, so that they are waiting when the message arrives. */
    for (size_t i = 0; i < run->consumers.count; i++) flush(run->consumers.at[i]);
    for (size_t i = 0; i < run->all.count; i++) flush(run->all.at[i]);
}

/* Into a buffer that all connections share, so that it stays in the cache; only a cut frame is kept in conn->in. */
static void receive(struct conn *conn) {
    char chunk[CHUNK];
    ssize_t count = recv(conn->fd, chunk, sizeof chunk, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) die("recv: %s", count ? strerror(errno) : "the server closed a connection");
    slice in = {chunk, (size_t)count};
    if (conn->tunnel || buf_len(&conn->in)) {
        if (conn->tunnel)
            tunnel_unwrap(conn, in);
        else
            buf_add(&conn->run->env, &conn->in, in);
        in = buf_slice(&conn->in);
        conn->read(conn, &in);
        buf_consume(&conn->in, buf_len(&conn->in) - in.len);
    } else {
        conn->read(conn, &in);
        buf_add(&conn->run->env, &conn->in, in);
    }
}

void conns_turn(struct run *run) {
    flush_all(run);
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(run->epoll, events, EVENTS_MAX, PATIENCE_S * 1000);
    if (count == 0) die("replies or messages are missing after %d s", PATIENCE_S);
    for (int i = 0; i < count; i++) {
        struct conn *conn = events[i].data.ptr;
        if (events[i].events & EPOLLOUT) {
            conn->congested = false;
            watch(conn, EPOLL_CTL_MOD);
        }
        if (events[i].events != EPOLLOUT) receive(conn);
    }
}

void conn_await(struct conn *conn, uint64_t count) {
    for (uint64_t goal = conn->done + count; conn->done < goal;) conns_turn(conn->run);
}
