/* conn.c: moving bytes between sockets, cycles and the workload's readers. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "load.h"

enum { CHUNK = 256 * KIB, EVENTS_MAX = 4096, PATIENCE_S = 30 };

const struct cycle *cycle_new(struct run *run, void (*encode)(struct run *run, struct buf *to, uint64_t topic)) {
    struct cycle *cycle = mem_zalloc(&run->env, sizeof *cycle);
    uint64_t period = MAX(run->options.topics, run->options.keys);
    for (uint64_t i = 0; i % period || buf_len(&cycle->bytes) < CHUNK; i++) {
        encode(run, &cycle->bytes, i % period);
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

void conn_shuffle(struct conn *conn, size_t start) {
    struct run *run = conn->run;
    if (!run->options.shuffle || run->has_sent_all) return;
    if (!conn->withheld) conn->withheld = mem_zalloc(&run->env, (run->options.shuffle + 1) * sizeof(struct buf));
    struct buf *spare = conn->withheld, *slot = spare + draw(run, 1, run->options.shuffle), earlier = *slot;
    buf_add(&run->env, spare, slice_after(buf_slice(&conn->out), start));
    conn->out.tail = conn->out.head + start;
    buf_add(&run->env, &conn->out, buf_slice(&earlier));
    buf_clear(&earlier);
    *slot = *spare;
    *spare = earlier;
}

static void release_withheld(struct conn *conn) {
    for (uint64_t i = 1; i <= conn->run->options.shuffle; i++)
        buf_add(&conn->run->env, &conn->out, buf_slice(&conn->withheld[i]));
    conn->withheld = NULL;
}

static void flush(struct conn *conn) {
    if (conn->withheld && conn->run->has_sent_all) release_withheld(conn);
    if (!conn->congested && buf_len(&conn->wire)) buf_consume(&conn->wire, send_some(conn, buf_slice(&conn->wire)));
    for (; conn->compose && conn->composed < conn->asked; conn->composed++) conn->compose(conn);
    if (!conn->congested && buf_len(&conn->out))
        buf_consume(&conn->out, transmit(conn, buf_slice(&conn->out), SIZE_MAX));
    uint64_t end = conn->requests ? conn->asked * conn->requests->frame_size : 0;
    while (!conn->congested && conn->written < end)
        conn->written +=
            transmit(conn, cycle_span(conn->requests, conn->written, end - conn->written), conn->requests->frame_size);
}

/* Into a buffer that all connections share, so that it stays in the cache; only a cut frame is kept in conn->in. */
static void receive(struct conn *conn) {
    struct env *env = &conn->run->env;
    char chunk[CHUNK];
    bool is_in_place = !conn->tunnel && buf_len(&conn->in) > CHUNK / 16; /* A large frame is copied no more. */
    char *to = is_in_place ? buf_reserve(env, &conn->in, CHUNK) : chunk;
    ssize_t count = recv(conn->fd, to, CHUNK, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) die("recv: %s", count ? strerror(errno) : "the server closed a connection");
    slice in = {to, (size_t)count};
    if (!conn->tunnel && !buf_len(&conn->in)) {
        conn->read(conn, &in);
        buf_add(env, &conn->in, in);
        return;
    }
    if (conn->tunnel)
        tunnel_unwrap(conn, in);
    else if (is_in_place)
        buf_commit(&conn->in, to + count);
    else
        buf_add(env, &conn->in, in);
    in = buf_slice(&conn->in);
    conn->read(conn, &in);
    buf_consume(&conn->in, buf_len(&conn->in) - in.len);
}

static void take_events(struct run *run, uint64_t due_ns) {
    struct epoll_event events[EVENTS_MAX];
    struct timespec wait = {PATIENCE_S};
    if (due_ns != UINT64_MAX) {
        uint64_t at_ns = now_ns(), wait_ns = due_ns - MIN(due_ns, at_ns);
        wait = (struct timespec){(time_t)(wait_ns / SECOND_NS), (long)(wait_ns % SECOND_NS)};
    }
    int count = epoll_pwait2(run->epoll, events, EVENTS_MAX, &wait, NULL);
    if (count < 0 && errno != EINTR) die("epoll: %s", strerror(errno));
    if (count == 0 && due_ns == UINT64_MAX) die("replies or messages are missing after %d s", PATIENCE_S);
    for (int i = 0; i < count; i++) {
        struct conn *conn = events[i].data.ptr;
        if (events[i].events & EPOLLOUT) {
            conn->congested = false;
            watch(conn, EPOLL_CTL_MOD);
        }
        if (events[i].events != EPOLLOUT) receive(conn);
    }
}

void conns_turn_until(struct run *run, uint64_t due_ns) {
    /* Consumers first, so that they are waiting when the message arrives. */
    for (size_t i = 0; i < run->consumers.count; i++) flush(run->consumers.at[i]);
    for (size_t i = 0; i < run->all.count; i++) flush(run->all.at[i]);
    take_events(run, due_ns);
}

void conns_turn(struct run *run) { conns_turn_until(run, UINT64_MAX); }

void conn_turn(struct conn *conn) {
    flush(conn);
    take_events(conn->run, UINT64_MAX);
}

void conn_await(struct conn *conn, uint64_t count) {
    for (uint64_t goal = conn->done + count; conn->done < goal;) conn_turn(conn);
}

void conn_close(struct conn *conn) {
    flush(conn);
    for (char ignored[KIB]; recv(conn->fd, ignored, sizeof ignored, 0) > 0;) {
    }
    close(conn->fd);
}
