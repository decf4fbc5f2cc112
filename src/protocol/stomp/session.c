/* session.c: from a connection's bytes to its commands; receipts and errors. */
#include "protocol/stomp/session.h"

static struct stomp_session *session_of(struct conn *conn) {
    return CONTAINER_OF(conn, struct stomp_session, visitor.conn);
}

void stomp_send_error(struct stomp_session *session, slice receipt, const char *text) {
    if (!conn_is_open(&session->visitor.conn)) return;
    struct buf *out = conn_out(&session->visitor.conn);
    buf_add(session->env, out, S("ERROR\n"));
    add_header_line(session->env, out, session->framing.version, S("message"), slice_of(text));
    if (receipt.ptr) add_header_line(session->env, out, session->framing.version, S("receipt-id"), receipt);
    if (!session->space) buf_add(session->env, out, S("version:1.0,1.1,1.2\n"));
    buf_printf(session->env, out, "content-type:text/plain\ncontent-length:%zu\n\n%s", strlen(text), text);
    buf_add(session->env, out, S("\0\n"));
}

/* A SEND's waits only for what this session has stored, so a topic's is not slowed by the queues of others. */
static void send_receipt(struct stomp_session *session, const struct stomp_frame *frame) {
    struct conn *conn = &session->visitor.conn;
    slice id = frame->of[HEADER_RECEIPT];
    conn_hold_next(conn, frame->command == SEND ? session->owed_batch : store_newest(session_store(session)));
    struct buf *out = conn_out(conn);
    char *to = slice_copy(buf_reserve(session->env, out, 32 + ESCAPED_MAX * id.len), S("RECEIPT\nreceipt-id:"));
    buf_commit(out, slice_copy(put_escaped(to, id, session->framing.version), S("\n\n\0\n")));
}

static bool carry_out(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    static handler *const handlers[COMMANDS] = {
        [SEND] = stomp_send,       [ACK] = stomp_settle,          [NACK] = stomp_settle,
        [BEGIN] = stomp_begin,     [COMMIT] = stomp_commit,       [ABORT] = stomp_abort,
        [CONNECT] = stomp_connect, [SUBSCRIBE] = stomp_subscribe, [UNSUBSCRIBE] = stomp_unsubscribe,
    };
    if (frame->command != CONNECT && !session->space) return fail(fault, "the first frame must be CONNECT or STOMP");
    if (frame->command <= NACK && frame->of[HEADER_TRANSACTION].ptr) return stomp_defer(session, frame, fault);
    if (frame->command != SEND && visitor_admit(&session->visitor, DEMAND_CHANGE) != ADMITTED) return false;
    return !handlers[frame->command] || handlers[frame->command](session, frame, fault);
}

/* As in ActiveMQ, a command that fails leaves the connection usable. */
static void handle(struct stomp_session *session, const struct stomp_frame *frame) {
    struct store *store = session_store(session);
    uint64_t journaled_count = store->journaled_count;
    struct fault fault;
    bool succeeded = carry_out(session, frame, &fault);
    if (session->visitor.repeat) return;
    if (store->journaled_count != journaled_count &&
        !(frame->command == SEND && slice_is(frame->of[HEADER_PERSISTENT], "false")))
        session->owed_batch = store_newest(store);
    if (!succeeded)
        stomp_send_error(session, frame->of[HEADER_RECEIPT], fault.text);
    else if (frame->of[HEADER_RECEIPT].ptr && frame->command != CONNECT)
        send_receipt(session, frame);
    if (frame->command == DISCONNECT || !session->space) conn_finish(&session->visitor.conn);
}

/* Line ends between frames are heart-beats. Some clients pad with zero bytes too. */
static size_t take_frame(struct visitor *visitor, slice input) {
    struct stomp_session *session = session_of(&visitor->conn);
    struct stomp_decoder *decoder = &session->stomp->decoder;
    size_t gap = 0;
    while (gap < input.len && (input.ptr[gap] == '\n' || input.ptr[gap] == '\r' || input.ptr[gap] == '\0')) gap++;
    if (gap > 0 || input.len == 0) return gap;

    struct stomp_frame frame;
    struct fault fault;
    enum decoded decoded = stomp_decode(decoder, &session->framing, input, &frame, &fault);
    if (decoded == FRAME_WHOLE) handle(session, &frame);
    if (decoded == FRAME_BAD) {
        stomp_send_error(session, frame.of[HEADER_RECEIPT], fault.text);
        conn_finish(&visitor->conn);
    }
    if (decoder->arena.used) arena_reset(&decoder->arena);
    return frame.bytes.len;
}

static size_t receive(struct conn *conn, slice input) {
    struct stomp_session *session = session_of(conn);
    size_t used = visitor_take_frames(&session->visitor, input, take_frame);
    broker_dispatch(session->stomp->broker);
    return used;
}

static void drained(struct conn *conn) {
    MAP_EACH (subscription, &session_of(conn)->subscriptions, struct stomp_subscription)
        tray_resume(&subscription->tray);
}

static bool on_eviction(struct conn *conn, const char *why) {
    stomp_send_error(session_of(conn), (slice){0}, why);
    return false;
}

static void begin(struct conn *conn, void *service) {
    struct stomp_session *session = session_of(conn);
    session->stomp = service;
    session->env = conn->net->env;
    list_init(&session->temporary_queues);
    visitor_begin(&session->visitor, session->stomp->broker, stomp_on_pulse, HANDSHAKE_MS);
    pass_begin(&session->visitor.pass, conn, &session->stomp->broker->users, on_eviction);
}

static void end(struct conn *conn) {
    struct stomp_session *session = session_of(conn);
    stomp_abort_all(session);
    MAP_DRAIN (subscription, &session->subscriptions, struct stomp_subscription) stomp_subscription_end(subscription);
    queues_delete_owned(&session->temporary_queues);
    stomp_forget_client(session);
    visitor_end(&session->visitor);
}

static void announce_stop(struct conn *conn) {
    stomp_send_error(session_of(conn), (slice){0}, "the broker is shutting down");
}

static void lacks_memory(struct conn *conn) { stomp_send_error(session_of(conn), (slice){0}, NO_MEMORY_FOR_CONN); }

#define REFUSAL "ERROR\nmessage:too many connections\n\n\0"

const struct protocol stomp_protocol = {
    .name = "STOMP",
    .size = sizeof(struct stomp_session),
    .refusal = {REFUSAL, sizeof REFUSAL - 1},
    .heartbeat = {"\n", 1},
    .begin = begin,
    .receive = receive,
    .drained = drained,
    .announce_stop = announce_stop,
    .end = end,
    .lacks_memory = lacks_memory,
    .frame_size = stomp_frame_size,
};

void stomp_init(struct stomp *stomp, struct broker *broker, const struct stomp_options *options) {
    *stomp = (struct stomp){broker, *options, .decoder = {{broker->env}}};
}

void stomp_free(struct stomp *stomp) {
    struct env *env = stomp->broker->env;
    struct buf *bufs[] = {&stomp->decoder.lines, &stomp->targets,   &stomp->headers,
                          &stomp->properties,    &stomp->converted, &stomp->json};
    for (size_t i = 0; i < COUNT_OF(bufs); i++) buf_free(env, bufs[i]);
    for (size_t i = 0; i < STOMP_VERSIONS; i++) buf_free(env, &stomp->heard[i].headers);
    arena_free(&stomp->decoder.arena);
}
