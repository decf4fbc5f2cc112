/* peer.c: from a connection's bytes to its commands, and back.
 *
 * | size: u32 | command's size: u32 | command | for a message: 0x0e01, parcel |
 * A command is a protobuf message whose field 1 is its type, and whose field of that number holds the rest. */
#include "protocol/pulsar/peer.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/version.h"

enum { VERSION = 20, FRAME_SLACK = 10 << 10, PULSE_MS = 30000, SILENT_PULSES_MAX = 3, TYPE_TAG = 1 << 3, SIZED = 2 };

enum { SHORT_COMMAND_MAX = 127 }; /* Its size takes one byte. */

static struct peer *peer_of(struct conn *conn) { return CONTAINER_OF(conn, struct peer, visitor.conn); }

/* Or more. Measuring costs as much as packing, so the two commands that come with every message are not measured. */
static size_t command_size(enum command_type type, const void *command) {
    bool is_short = type == SEND_RECEIPT || (type == MESSAGE && ((const Pb__Delivery *)command)->n_unacknowledged == 0);
    return is_short ? SHORT_COMMAND_MAX : protobuf_c_message_get_packed_size(command);
}

void peer_frame(struct peer *peer, enum command_type type, const void *command, slice head, slice body) {
    size_t room = command_size(type, command);
    struct buf *out = conn_out(&peer->visitor.conn);
    char *frame = buf_reserve(peer->env, out, 32 + room + head.len + body.len);
    char *size_at = varint_put(varint_put(varint_put(frame + 8, TYPE_TAG), type), (uint64_t)type << 3 | SIZED);
    char *to = varint_put(size_at, room);
    size_t size = protobuf_c_message_pack(command, (uint8_t *)to);
    varint_put(size_at, size);
    to += size;
    put_be(frame + 4, (uint64_t)(to - frame - 8), 4);
    if (head.len) to = slice_copy(slice_copy(put_be(to, CHECKSUM_MAGIC, 2), head), body);
    put_be(frame, (uint64_t)(to - frame - 4), 4);
    buf_commit(out, to);
}

void peer_tell(struct peer *peer, enum command_type type, const void *command) {
    if (!conn_is_open(&peer->visitor.conn)) return;
    visitor_hold(&peer->visitor);
    peer_frame(peer, type, command, (slice){0}, (slice){0});
}

void peer_succeed(struct peer *peer, uint64_t request) { peer_tell(peer, SUCCESS, PB(Request, request, request)); }

void peer_report(struct peer *peer, enum command_type type, uint64_t request) {
    if (!peer->visitor.repeat) peer_tell(peer, type, PB(Failure, failure, request, peer->error, peer_error_text(peer)));
}

bool peer_read(struct peer *peer, enum read_result result) {
    if (result == READ_FAILED) return peer_refuse(peer, NOT_ALLOWED_ERROR, UNREADABLE);
    return visitor_read(&peer->visitor, result);
}

/* The protocol has no way to say why. */
static size_t disconnect(struct peer *peer, const char *why) {
    conn_log_dismissal(&peer->visitor.conn, LOG_WARNING, why);
    conn_finish(&peer->visitor.conn);
    return 0;
}

/* The methods token and tls give no name, and basic gives NAME:PASSWORD. */
static bool log_in(struct peer *peer, const Pb__Connect *connect) {
    slice method = slice_of_binary(connect->method), name = S("");
    slice secret = slice_is(method, "tls") ? S("") : slice_of_binary(connect->credentials);
    if (slice_is(method, "basic") && secret.len && memchr(secret.ptr, ':', secret.len)) name = take_part(&secret, ':');
    enum login_result result = visitor_log_in(&peer->visitor, name, secret);
    if (result != LOGIN_REFUSED) return result == LOGIN_ACCEPTED;
    peer_refuse(peer, AUTHENTICATION_ERROR, LOGIN_REFUSAL);
    peer_report(peer, ERROR, UINT64_MAX);
    conn_finish(&peer->visitor.conn);
    return false;
}

static void on_connect(struct peer *peer, const void *command) {
    const Pb__Connect *connect = command;
    if (!log_in(peer, connect)) return;
    peer->connected = true;
    peer_tell(peer, CONNECTED,
              PB(Connected, connected, binary_of(S("weir " WEIR_VERSION)), MIN(connect->version, VERSION),
                 (int32_t)peer->pulsar->options.message_max, PB(Features, features, true, true)));
}

static void on_ping(struct peer *peer, const void *command) { peer_tell(peer, PONG, command); }

static void on_pong(struct peer *peer, const void *command) { (void)peer, (void)command; }

static const struct handler {
    const ProtobufCMessageDescriptor *type;
    void (*handle)(struct peer *peer, const void *command);
} handlers[] = {
    [CONNECT] = {&pb__connect__descriptor, on_connect},
    [SUBSCRIBE] = {&pb__subscribe__descriptor, on_subscribe},
    [PRODUCER] = {&pb__produce__descriptor, on_producer},
    [SEND] = {&pb__send__descriptor, on_send},
    [ACK] = {&pb__ack__descriptor, on_ack},
    [FLOW] = {&pb__flow__descriptor, on_flow},
    [UNSUBSCRIBE] = {&pb__about__descriptor, on_unsubscribe},
    [CLOSE_PRODUCER] = {&pb__about__descriptor, on_close_producer},
    [CLOSE_CONSUMER] = {&pb__about__descriptor, on_close_consumer},
    [PING] = {&pb__empty__descriptor, on_ping},
    [PONG] = {&pb__empty__descriptor, on_pong},
    [REDELIVER] = {&pb__redeliver__descriptor, on_redeliver},
    [COUNT_PARTITIONS] = {&pb__count_partitions__descriptor, on_count_partitions},
    [LOOKUP] = {&pb__lookup__descriptor, on_lookup},
    [CONSUMER_STATS] = {&pb__get_stats__descriptor, on_consumer_stats},
    [SEEK] = {&pb__seek__descriptor, on_seek},
    [GET_LAST_ID] = {&pb__about__descriptor, on_get_last_id},
    [LIST_TOPICS] = {&pb__list_topics__descriptor, on_list_topics},
    [GET_SCHEMA] = {&pb__get_schema__descriptor, on_get_schema},
    [ADD_SCHEMA] = {&pb__add_schema__descriptor, on_add_schema},
};

static void refuse_command(struct peer *peer, uint64_t type, const Pb__Request *asked) {
    if (type < FIRST_OF_TRANSACTIONS || type > COORDINATOR_CONNECT) {
        peer_refuse(peer, NOT_ALLOWED_ERROR, "weir does not support Pulsar's command %" PRIu64, type);
        peer_report(peer, ERROR, asked->request);
        return;
    }
    peer_refuse(peer, NOT_ALLOWED_ERROR, NO_TRANSACTIONS);
    if (type == COORDINATOR_CONNECT)
        peer_report(peer, COORDINATOR_CONNECT + 1, asked->request);
    else
        peer_tell(peer, (enum command_type)(type + 1),
                  PB(TransactionFailure, transaction_failure, asked->request, peer->error, peer_error_text(peer)));
}

static bool open_envelope(slice envelope, uint64_t *type, slice *inner) {
    for (uint64_t tag, number; envelope.len > 0;) {
        if (!varint_take(&envelope, &tag) || !varint_take(&envelope, &number)) return false;
        if (tag == TYPE_TAG)
            *type = number;
        else if ((tag & 7) != SIZED || !slice_take(&envelope, number, inner))
            return false;
    }
    return true;
}

static bool handle_frame(struct peer *peer, slice frame) {
    struct cursor in = {frame};
    uint64_t type = 0;
    slice inner = S("");
    if (!open_envelope(take_sized(&in, 4), &type, &inner) || in.failed || peer->connected == (type == CONNECT))
        return false;
    const struct handler *handler = type < COUNT_OF(handlers) && handlers[type].handle ? &handlers[type] : NULL;
    arena_reset(&peer->pulsar->commands);
    const void *command =
        protobuf_decode(&peer->pulsar->commands, handler ? handler->type : &pb__request__descriptor, inner);
    if (!command) return false;
    if (type != ACK) acks_flush(peer);
    peer->payload = in.rest;
    if (handler)
        handler->handle(peer, command);
    else
        refuse_command(peer, type, command);
    return true;
}

static size_t take_frame(struct visitor *visitor, slice input) {
    struct peer *peer = peer_of(&visitor->conn);
    if (input.len < 4) return 0;
    size_t size = load_be(input.ptr, 4);
    if (size > peer->pulsar->options.message_max + FRAME_SLACK)
        return disconnect(peer, "a frame is larger than pulsar.max_message, or this is not Pulsar's protocol");
    if (input.len < 4 + size) return 0;
    if (visitor_admit(&peer->visitor, DEMAND_CHANGE) == ADMIT_LATER) return 0;
    if (!handle_frame(peer, (slice){input.ptr + 4, size}))
        return disconnect(peer, "a command is malformed, or out of place");
    return 4 + size;
}

static size_t receive(struct conn *conn, slice input) {
    struct peer *peer = peer_of(conn);
    size_t used = visitor_take_frames(&peer->visitor, input, take_frame);
    acks_flush(peer);
    broker_dispatch(peer_broker(peer));
    return used;
}

static void on_pulse(struct visitor *visitor) {
    if (!peer_of(&visitor->conn)->connected)
        visitor_disconnect(visitor, "it did not finish its handshake");
    else if (visitor->silent_pulses >= SILENT_PULSES_MAX)
        visitor_disconnect(visitor, "it did not answer two pings");
    else if (visitor->silent_pulses > 0)
        conn_send_heartbeat(&visitor->conn);
}

static void drained(struct conn *conn) {
    MAP_EACH (consumer, &peer_of(conn)->consumers, struct pulsar_consumer) tray_resume(&consumer->tray);
}

static void begin(struct conn *conn, void *service) {
    struct peer *peer = peer_of(conn);
    peer->pulsar = service;
    peer->env = conn->net->env;
    visitor_begin(&peer->visitor, peer->pulsar->broker, on_pulse, PULSE_MS);
    pass_begin(&peer->visitor.pass, conn, &peer->pulsar->broker->users, NULL);
}

static void end(struct conn *conn) {
    struct peer *peer = peer_of(conn);
    MAP_DRAIN (consumer, &peer->consumers, struct pulsar_consumer) consumer_close(consumer, RETURNED_UNTRIED);
    MAP_DRAIN (producer, &peer->producers, struct producer) producer_free(producer);
    visitor_end(&peer->visitor);
}

#define PING_FRAME "\0\0\0\x09\0\0\0\x05\x08\x12\x92\x01\0"

/* ERROR, TooManyRequests. */
#define REFUSAL "\0\0\0\x22\0\0\0\x1e\x08\x0e\x72\x1a\x08\0\x10\x0e\x1a\x14too many connections"

const struct protocol pulsar_protocol = {
    .name = "Pulsar",
    .size = sizeof(struct peer),
    .refusal = {REFUSAL, sizeof REFUSAL - 1},
    .heartbeat = {PING_FRAME, sizeof PING_FRAME - 1},
    .begin = begin,
    .receive = receive,
    .drained = drained,
    .end = end,
};

void pulsar_init(struct pulsar *pulsar, struct broker *broker, const struct pulsar_options *options) {
    *pulsar = (struct pulsar){broker, *options, .commands = {broker->env}, .deliveries = {broker->env}};
}

void pulsar_free(struct pulsar *pulsar) {
    arena_free(&pulsar->commands);
    arena_free(&pulsar->deliveries);
    buf_free(pulsar->broker->env, &pulsar->converted);
    buf_free(pulsar->broker->env, &pulsar->head);
}
