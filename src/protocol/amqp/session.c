/* session.c: from a connection's bytes to its frames; heartbeats, and waiting for the disk. */
#include "protocol/amqp/session.h"

#include <inttypes.h>

enum {
    HANDSHAKE_MS = 10000,
    SILENT_PULSES_MAX = 4 /* Two heartbeats. */,
    UNBLOCK_CHECK_US = 100000,
    CHECKS_PER_PROBE = 20
};

#define HEARTBEAT S("\x08\0\0\0\0\0\0\xCE")

static struct session *session_of(struct conn *conn) { return CONTAINER_OF(conn, struct session, conn); }

static struct store *store_of(const struct session *session) { return &session->amqp->broker->store; }

bool arguments_sound(struct session *session, const struct cursor *args) {
    return !args->failed ||
           session_fail(session, SYNTAX_ERROR, "the method's arguments are cut short, or hold a malformed table");
}

slice take_table(struct cursor *args) {
    slice table = take_sized(args, 4);
    args->failed |= !fields_are_sound(table);
    return args->failed ? (slice){0} : table;
}

static void set_blocked(struct session *session, bool blocked, slice reason) {
    if (blocked && !evtimer_pending(&session->unblocking, NULL))
        evtimer_add(&session->unblocking, &(struct timeval){.tv_usec = UNBLOCK_CHECK_US});
    if (blocked && session->blocked) session->amqp->broker->stats.refused--; /* It was counted at the first try. */
    if (blocked == session->blocked) return;
    session->blocked = blocked;
    if (!session->hears_blocked) return;
    struct buf *out = method_begin(session, 0, blocked ? CONNECTION_BLOCKED : CONNECTION_UNBLOCKED);
    if (blocked) add_sized(session->env, out, reason, 1);
    method_end(session);
}

/* A publisher that cannot be taken is not read until it can, so nothing that it has sent is lost. */
bool session_admit(struct session *session, enum demand demand) {
    enum admission admission = broker_admit(session->amqp->broker, demand);
    if (demand == DEMAND_ROOM && admission != ADMIT_LATER)
        set_blocked(session, admission != ADMITTED, admission == REFUSED_DISK ? S("low on disk") : S("low on memory"));
    if (admission == ADMITTED) return true;
    session->repeat = true;
    conn_pause(&session->conn, PAUSE_STALLED);
    return false;
}

static void disconnect(struct session *session, const char *reason) {
    env_read_clock(session->env);
    env_log(session->env, LOG_WARNING, "disconnected the AMQP client %s: it %s", conn_peer(&session->conn).text,
            reason);
    conn_abort(&session->conn);
}

/* A blocked client that has gone must give back what it holds. If its hang-up cannot get past its unread input,
 * writing to it brings a reset. */
static void on_unblocking(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct session *session = argument;
    struct conn *conn = &session->conn;
    enum conn_peek peek = session->blocked && conn_is_open(conn) ? conn_peek(conn) : PEEK_NOTHING;
    if (peek == PEEK_HANG_UP) disconnect(session, "hung up while it was blocked");
    if (peek == PEEK_INPUT && ++session->blocked_checks % CHECKS_PER_PROBE == 0) conn_interject(conn, HEARTBEAT);
    if (conn->pause == PAUSE_STALLED) conn_resume(conn);
}

bool session_read(struct amqp_channel *channel, enum read_result result) {
    struct session *session = channel->session;
    if (result == READ_OK) return true;
    if (result == READ_FAILED)
        return channel_fail(channel, PRECONDITION_FAILED, "stored messages cannot be read; weir's log names the file");
    session->repeat = true;
    reader_narrow(store_of(session), &session->reader);
    conn_pause(&session->conn, PAUSE_FOR_DISK);
    if (result == READ_AGAIN) conn_resume(&session->conn);
    return false;
}

static void on_read(struct reader *reader) { conn_resume(&CONTAINER_OF(reader, struct session, reader)->conn); }

static void on_pulse(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct session *session = argument;
    struct conn *conn = &session->conn;
    unsigned silent_pulses = conn_count_silence(conn, &session->silence);
    if (session->stage != SESSION_OPEN || (session->heartbeat_s && silent_pulses >= SILENT_PULSES_MAX)) {
        disconnect(session, session->stage == SESSION_OPEN ? "missed two heartbeats" : "did not finish its handshake");
        return;
    }
    if (conn->sent == session->sent_at_pulse) conn_interject(conn, HEARTBEAT);
    session->sent_at_pulse = conn->sent;
}

void session_start_pulse(struct session *session, uint64_t ms) {
    if (ms)
        event_add(&session->pulse, &(struct timeval){(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)});
    else
        event_del(&session->pulse);
}

static void handle_frame(struct session *session, uint64_t type, uint64_t channel, slice payload) {
    session->method = type == FRAME_METHOD && payload.len >= 4 ? (enum method)load_be(payload.ptr, 4) : 0;
    if (type == FRAME_HEARTBEAT && channel == 0) return;
    if (type < FRAME_METHOD || type > FRAME_BODY || (type == FRAME_METHOD && payload.len < 4))
        session_fail(session, FRAME_ERROR,
                     "a frame of type %" PRIu64 " and %zu bytes on channel %" PRIu64 " makes no sense", type,
                     payload.len, channel);
    else if (channel == 0 && type == FRAME_METHOD)
        connection_handle(session, &(struct cursor){slice_after(payload, 4)});
    else if (channel == 0 || session->stage != SESSION_OPEN)
        session_fail(session, UNEXPECTED_FRAME, "a frame of type %" PRIu64 " on channel %" PRIu64 " was not expected",
                     type, channel);
    else
        channel_handle(session, channel, (enum frame_type)type, payload);
}

/* Returns how many bytes it is done with. */
static size_t take_frame(struct session *session, slice input) {
    if (session->stage == AWAITING_HEADER) return handshake_begin(session, input);
    if (input.len < WIRE_HEAD) return 0;
    size_t size = load_be(input.ptr + 3, 4);
    if (size > session->frame_max) /* Some clients do not count the frame's own bytes, and RabbitMQ lets them. */
        return session_fail(session, FRAME_ERROR, "a frame of %zu bytes is larger than the %zu that were agreed", size,
                            session->frame_max);
    if (input.len < size + WIRE_OVERHEAD) return 0;
    if ((uint8_t)input.ptr[WIRE_HEAD + size] != WIRE_END)
        return session_fail(session, FRAME_ERROR, "a frame does not end with 0xCE");

    struct store *store = store_of(session);
    uint64_t journaled_count = store->journaled_count;
    session->repeat = false;
    handle_frame(session, (uint8_t)input.ptr[0], load_be(input.ptr + 1, 2), (slice){input.ptr + WIRE_HEAD, size});
    if (store->journaled_count != journaled_count) session->wrote_batch = store_newest(store);
    if (session->repeat) return 0;
    if (session->reader.pins) reader_release(store, &session->reader);
    return size + WIRE_OVERHEAD;
}

static size_t receive(struct conn *conn, slice input) {
    struct session *session = session_of(conn);
    size_t used = 0;
    for (size_t taken = 1; taken > 0 && conn_may_go_on(conn, used); used += taken)
        taken = take_frame(session, slice_after(input, used));
    confirms_flush(session);
    broker_dispatch(session->amqp->broker);
    return used;
}

static void drained(struct conn *conn) {
    MAP_EACH (channel, &session_of(conn)->channels, struct amqp_channel) tray_resume(&channel->tray);
}

static void begin(struct conn *conn, void *service) {
    struct session *session = session_of(conn);
    session->amqp = service;
    session->env = conn->net->env;
    session->frame_max = WIRE_FRAME_MAX;
    session->reader.resume = on_read;
    list_init(&session->confirming);
    list_init(&session->owned_queues);
    event_assign(&session->pulse, conn->net->events, -1, EV_PERSIST, on_pulse, session);
    evtimer_assign(&session->unblocking, conn->net->events, on_unblocking, session);
    session_start_pulse(session, HANDSHAKE_MS);
}

void session_release(struct session *session) {
    MAP_DRAIN (channel, &session->channels, struct amqp_channel) channel_free(channel);
    for (struct queue *queue; (queue = LIST_FRONT(&session->owned_queues, struct queue, owned));) queue_delete(queue);
}

static void end(struct conn *conn) {
    struct session *session = session_of(conn);
    session_release(session);
    reader_release(store_of(session), &session->reader);
    event_del(&session->pulse);
    event_del(&session->unblocking);
}

/* connection.close, 530, before anything has been agreed. */
#define REFUSAL "\x01\0\0\0\0\0\x2d\0\x0a\0\x32\x02\x12\x22NOT_ALLOWED - too many connections\0\0\0\0\xCE"

const struct protocol amqp_protocol = {
    .size = sizeof(struct session),
    .refusal = {REFUSAL, sizeof REFUSAL - 1},
    .begin = begin,
    .receive = receive,
    .drained = drained,
    .end = end,
};

void amqp_init(struct amqp *amqp, struct broker *broker, const struct amqp_options *options) {
    *amqp = (struct amqp){broker, *options};
}

void amqp_announce_stop(struct net *net) {
    LIST_EACH (conn, &net->conns, struct conn, link) {
        if (conn->protocol != &amqp_protocol || session_of(conn)->stage == AWAITING_HEADER) continue;
        session_of(conn)->method = 0;
        session_fail(session_of(conn), CONNECTION_FORCED, "broker forced connection closure with reason 'shutdown'");
    }
}

void amqp_free(struct amqp *amqp) {
    buf_free(amqp->broker->env, &amqp->converted);
    buf_free(amqp->broker->env, &amqp->annotated);
}
