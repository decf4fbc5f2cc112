/* session.c: from a connection's bytes to its frames; heartbeats, and waiting for the disk. */
#include "protocol/amqp/session.h"

#include <inttypes.h>

enum { SILENT_PULSES_MAX = 4 /* Two heartbeats. */ };

static struct session *session_of(struct conn *conn) { return CONTAINER_OF(conn, struct session, visitor.conn); }

bool arguments_sound(struct session *session, const struct cursor *args) {
    return !args->failed ||
           session_fail(session, SYNTAX_ERROR, "the method's arguments are cut short, or hold a malformed table");
}

slice take_table(struct cursor *args) {
    slice table = take_sized(args, 4);
    args->failed |= !fields_are_sound(table);
    return args->failed ? (slice){0} : table;
}

static void tell_blocking(struct session *session, enum admission blocked) {
    struct buf *out = method_begin(session, 0, blocked ? CONNECTION_BLOCKED : CONNECTION_UNBLOCKED);
    const char *why = blocked == REFUSED_DISK     ? "low on disk"
                      : blocked == REFUSED_MEMORY ? "low on memory"
                                                  : refusal_reason(blocked);
    if (blocked) add_sized(session->env, out, slice_of(why), 1);
    method_end(session);
}

bool session_admit(struct session *session, enum demand demand) {
    bool was_free = session->visitor.blocked == ADMITTED, admitted = visitor_admit_or_block(&session->visitor, demand);
    if (was_free != (session->visitor.blocked == ADMITTED) && session->hears_blocked)
        tell_blocking(session, session->visitor.blocked);
    return admitted;
}

bool check_quota(struct amqp_channel *channel, enum quota quota, uint64_t count) {
    struct fault fault;
    return quota_check(channel->session->space, quota, count, &fault) ||
           channel_fail(channel, PRECONDITION_FAILED, "%s", fault.text);
}

bool session_read(struct amqp_channel *channel, enum read_result result) {
    struct visitor *visitor = &channel->session->visitor;
    if (visitor_read(visitor, result)) return true;
    if (!visitor->repeat) return channel_fail(channel, PRECONDITION_FAILED, UNREADABLE);
    reader_narrow(&visitor->broker->store, &visitor->reader); /* A search goes on from where it stopped. */
    return false;
}

static void on_pulse(struct visitor *visitor) {
    struct session *session = session_of(&visitor->conn);
    if (session->stage != SESSION_OPEN)
        visitor_disconnect(visitor, "it did not finish its handshake");
    else if (visitor->silent_pulses >= SILENT_PULSES_MAX)
        visitor_disconnect(visitor, "it missed two heartbeats");
    else if (visitor->conn.sent == session->sent_at_pulse)
        conn_send_heartbeat(&visitor->conn);
    session->sent_at_pulse = visitor->conn.sent;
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

static size_t take_frame(struct visitor *visitor, slice input) {
    struct session *session = session_of(&visitor->conn);
    if (session->stage == AWAITING_HEADER) return handshake_begin(session, input);
    if (input.len < WIRE_HEAD) return 0;
    size_t size = load_be(input.ptr + 3, 4);
    if (size > session->frame_max) /* Some clients do not count the frame's own bytes, and RabbitMQ lets them. */
        return session_fail(session, FRAME_ERROR, "a frame of %zu bytes is larger than the %zu that were agreed", size,
                            session->frame_max);
    if (input.len < size + WIRE_OVERHEAD) return 0;
    if ((uint8_t)input.ptr[WIRE_HEAD + size] != WIRE_END)
        return session_fail(session, FRAME_ERROR, "a frame does not end with 0xCE");
    handle_frame(session, (uint8_t)input.ptr[0], load_be(input.ptr + 1, 2), (slice){input.ptr + WIRE_HEAD, size});
    return size + WIRE_OVERHEAD;
}

static size_t receive(struct conn *conn, slice input) {
    struct session *session = session_of(conn);
    size_t used = visitor_take_frames(&session->visitor, input, take_frame);
    confirms_flush(session);
    broker_dispatch(session->amqp->broker);
    return used;
}

static void drained(struct conn *conn) {
    MAP_EACH (channel, &session_of(conn)->channels, struct amqp_channel) tray_resume(&channel->tray);
}

/* No method is to blame. */
static bool force_close(struct conn *conn, const char *why) {
    if (session_of(conn)->stage == AWAITING_HEADER) return false;
    session_of(conn)->method = 0;
    return session_fail(session_of(conn), CONNECTION_FORCED, "%s", why);
}

static void begin(struct conn *conn, void *service) {
    struct session *session = session_of(conn);
    session->amqp = service;
    session->env = conn->net->env;
    session->frame_max = WIRE_FRAME_MAX;
    list_init(&session->confirming);
    list_init(&session->owned_queues);
    visitor_begin(&session->visitor, session->amqp->broker, on_pulse, HANDSHAKE_MS);
    pass_begin(&session->visitor.pass, conn, &session->amqp->broker->users, force_close);
}

void session_release(struct session *session) {
    MAP_DRAIN (channel, &session->channels, struct amqp_channel) channel_free(channel);
    queues_delete_owned(&session->owned_queues);
}

static void end(struct conn *conn) {
    struct session *session = session_of(conn);
    session_release(session);
    visitor_end(&session->visitor);
}

static void announce_stop(struct conn *conn) {
    force_close(conn, "broker forced connection closure with reason 'shutdown'");
}

static void lacks_memory(struct conn *conn) {
    session_of(conn)->method = 0;
    session_fail(session_of(conn), RESOURCE_ERROR, NO_MEMORY_FOR_CONN);
}

/* connection.close, 530, before anything has been agreed. */
#define REFUSAL "\x01\0\0\0\0\0\x2d\0\x0a\0\x32\x02\x12\x22NOT_ALLOWED - too many connections\0\0\0\0\xCE"

const struct protocol amqp_protocol = {
    .name = "AMQP",
    .size = sizeof(struct session),
    .refusal = {REFUSAL, sizeof REFUSAL - 1},
    .heartbeat = {"\x08\0\0\0\0\0\0\xCE", WIRE_OVERHEAD},
    .begin = begin,
    .receive = receive,
    .drained = drained,
    .announce_stop = announce_stop,
    .end = end,
    .lacks_memory = lacks_memory,
};

void amqp_init(struct amqp *amqp, struct broker *broker, const struct amqp_options *options) {
    *amqp = (struct amqp){broker, *options};
}

void amqp_free(struct amqp *amqp) {
    buf_free(amqp->broker->env, &amqp->converted);
    buf_free(amqp->broker->env, &amqp->annotated);
}
