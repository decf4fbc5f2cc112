/* handshake.c: the connection class. */
#include <inttypes.h>

#include "base/version.h"
#include "core/naming.h"
#include "net/tls.h"
#include "protocol/amqp/session.h"

static void send_start(struct session *session) {
    static const char *const capabilities[] = {
        "publisher_confirms",           "exchange_exchange_bindings", "basic.nack",
        "consumer_cancel_notify",       "connection.blocked",         "consumer_priorities",
        "authentication_failure_close", "per_consumer_qos",           "direct_reply_to",
    };
    struct env *env = session->env;
    struct buf *out = method_begin(session, 0, CONNECTION_START);
    add_be(env, out, 0x0009, 2);
    size_t properties = open_sized(env, out), table = open_field(env, out, S("capabilities"), 'F');
    for (size_t i = 0; i < COUNT_OF(capabilities); i++)
        add_integer_field(env, out, slice_of(capabilities[i]), 't', true);
    close_sized(out, table);
    add_text_field(env, out, S("product"), S("weir"));
    add_text_field(env, out, S("version"), S(WEIR_VERSION));
    add_text_field(env, out, S("platform"), S("C"));
    close_sized(out, properties);
    add_sized(env, out,
              conn_verified_name(&session->visitor.conn).len ? S("PLAIN AMQPLAIN EXTERNAL") : S("PLAIN AMQPLAIN"), 4);
    add_sized(env, out, S("en_US"), 4);
    method_end(session);
}

/* To anything else the answer is the header that we do speak. */
size_t handshake_begin(struct session *session, slice input) {
    slice header = PROTOCOL_HEADER;
    if (input.len < header.len) return 0;
    input.len = header.len;
    if (slice_equal(input, header) || slice_equal(input, S("AMQP\x01\x01\0\x09"))) {
        send_start(session);
        session->stage = AWAITING_START_OK;
    } else {
        buf_add(session->env, conn_out(&session->visitor.conn), header);
        conn_finish(&session->visitor.conn);
    }
    return header.len;
}

static bool has_capability(slice properties, slice name) {
    struct value capabilities = fields_find(properties, S("capabilities"));
    struct value value = capabilities.type == 'F' ? fields_find(capabilities.bytes, name) : (struct value){0};
    return value.type == 't' && value.bytes.ptr[0];
}

static void on_start_ok(struct session *session, struct cursor *args) {
    slice properties = take_table(args), mechanism = take_sized(args, 1), response = take_sized(args, 4);
    if (!arguments_sound(session, args) || !session_log_in(session, mechanism, response)) return;
    session->hears_cancel = has_capability(properties, S("consumer_cancel_notify"));
    session->hears_blocked = has_capability(properties, S("connection.blocked"));
    /* Unless a server calls itself RabbitMQ, Celery expects a new prefetch to reach consumers that are running. */
    session->qos_reaches_consumers = slice_equal(fields_find(properties, S("product")).bytes, S("py-amqp"));

    struct buf *out = method_begin(session, 0, CONNECTION_TUNE);
    add_be(session->env, out, CHANNELS_MAX, 2);
    add_be(session->env, out, WIRE_FRAME_MAX, 4);
    add_be(session->env, out, HEARTBEAT_S, 2);
    method_end(session);
    session->stage = AWAITING_TUNE_OK;
}

static void on_tune_ok(struct session *session, struct cursor *args) {
    uint64_t channel_max = take_be(args, 2), frame_max = take_be(args, 4);
    session->heartbeat_s = take_be(args, 2);
    if (!arguments_sound(session, args)) return;
    if (frame_max && (frame_max < WIRE_FRAME_MIN || frame_max > WIRE_FRAME_MAX)) {
        session_fail(session, NOT_ALLOWED, "frame_max must be from %d to %d, not %" PRIu64, WIRE_FRAME_MIN,
                     WIRE_FRAME_MAX, frame_max);
        return;
    }
    session->channel_max = channel_max && channel_max < CHANNELS_MAX ? channel_max : CHANNELS_MAX;
    if (frame_max) session->frame_max = frame_max;
    session->stage = AWAITING_OPEN;
}

static void on_open(struct session *session, struct cursor *args) {
    struct broker *broker = session->amqp->broker;
    slice vhost = take_sized(args, 1);
    if (!arguments_sound(session, args)) return;
    struct login *login = &session->visitor.pass.login;
    if (!login_may_enter(login, namespace_of_vhost(vhost))) {
        session_fail(session, NOT_ALLOWED, "access to vhost '%.*s' refused for user '%.*s'", SHOWN(vhost),
                     SHOWN(login_name(login)));
        return;
    }
    session->space = namespace_open(broker, namespace_of_vhost(vhost));
    if (!session->space) {
        session_fail(session, NOT_ALLOWED, "vhost %.*s cannot be made: there may be %d", SHOWN(vhost), NAMESPACES_MAX);
        return;
    }
    struct fault fault;
    if (!quota_enter(session->space, &session->visitor.home, &fault)) {
        session_fail(session, NOT_ALLOWED, "%s", fault.text);
        return;
    }
    login_settle(login, node_name(&session->space->node));
    exchanges_provide(session->space);
    add_be(session->env, method_begin(session, 0, CONNECTION_OPEN + 1), 0, 1);
    method_end(session);
    session->stage = SESSION_OPEN;
    visitor_set_pulse(&session->visitor, session->heartbeat_s * 500);
}

static void agree(struct session *session) {
    method_begin(session, 0, session->method + 1);
    method_end(session);
}

static void on_update_secret(struct session *session, struct cursor *args) {
    slice secret = take_sized(args, 4);
    if (arguments_sound(session, args) && session_renew_login(session, secret)) agree(session);
}

/* The answer waits for the disk, so a client that closes properly knows that its acknowledgements are safe. */
static void on_close(struct session *session) {
    confirms_flush(session);
    broker_dispatch(session->amqp->broker);
    session_release(session);
    visitor_hold(&session->visitor);
    agree(session);
    conn_finish(&session->visitor.conn);
}

void connection_handle(struct session *session, struct cursor *args) {
    if (session->method == CONNECTION_START_OK && session->stage == AWAITING_START_OK)
        on_start_ok(session, args);
    else if (session->method == CONNECTION_TUNE_OK && session->stage == AWAITING_TUNE_OK)
        on_tune_ok(session, args);
    else if (session->method == CONNECTION_OPEN && session->stage == AWAITING_OPEN)
        on_open(session, args);
    else if (session->method == CONNECTION_UPDATE_SECRET && session->stage == SESSION_OPEN)
        on_update_secret(session, args);
    else if (session->method == CONNECTION_CLOSE)
        on_close(session);
    else
        session_fail(session, COMMAND_INVALID, "method %u.%u was not expected on channel 0", session->method >> 16,
                     session->method & 0xffff);
}
