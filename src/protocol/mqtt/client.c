/* client.c: from a connection's bytes to its packets, and how it ends. */
#include "protocol/mqtt/client.h"

#include <stdio.h>

enum {
    CONNECT_MAX = 1 << 20,
    SILENT_PULSES_MAX = 6, /* One and a half keep-alives. */
    ANY_FLAGS = 16,
};

static struct mqtt_client *client_of(struct conn *conn) { return CONTAINER_OF(conn, struct mqtt_client, visitor.conn); }

void mqtt_send(struct mqtt_client *client, enum packet_type type, slice rest) {
    struct buf *out = conn_out(mqtt_conn(client));
    char *to = buf_reserve(mqtt_env(client), out, PACKET_HEAD_MAX + rest.len);
    buf_commit(out, slice_copy(put_packet_head(to, type, type == PUBREL ? 2 : 0, rest.len), rest));
}

void mqtt_send_ack(struct mqtt_client *client, enum packet_type type, uint16_t id, enum reason reason) {
    char rest[] = {(char)(id >> 8), (char)id, (char)reason};
    mqtt_send(client, type, (slice){rest, reason && client->version == MQTT_5 ? 3 : 2});
}

/* What MQTT 3 calls it in a CONNACK, or 0 if it has no word for it. */
static char old_code(enum reason reason) {
    return (char)(reason == UNSUPPORTED_VERSION ? 1
                  : reason == INVALID_CLIENT_ID ? 2
                  : reason == QUOTA_EXCEEDED    ? 3
                  : reason == BAD_LOGIN         ? 4
                  : reason == NOT_AUTHORIZED    ? 5
                                                : 0);
}

static void send_last_words(struct mqtt_client *client, enum reason reason, slice why) {
    char rest[sizeof(struct fault) + 16] = {0, (char)reason}, *to = rest + 2;
    if (mqtt_is_text(why) && why.len + 16 <= client->packet_max)
        to = put_sized(put_be(varint_put(to, 3 + why.len), REASON_STRING, 1), why, 2);
    else
        *to++ = 0;
    mqtt_send(client, client->mailbox ? DISCONNECT : CONNACK, slice_between(rest + (client->mailbox != NULL), to));
}

void mqtt_close(struct mqtt_client *client, enum reason reason, slice why) {
    if (!conn_is_open(mqtt_conn(client))) return;
    if (client->version == MQTT_5)
        send_last_words(client, reason, why);
    else if (!client->mailbox && old_code(reason))
        mqtt_send(client, CONNACK, (slice){(char[]){0, old_code(reason)}, 2});
    conn_finish(mqtt_conn(client));
}

bool mqtt_fail(struct mqtt_client *client, enum reason reason, const char *format, ...) {
    struct fault why;
    va_list arguments;
    if (!conn_is_open(mqtt_conn(client))) return false;
    va_start(arguments, format);
    vsnprintf(why.text, sizeof why.text, format, arguments);
    va_end(arguments);
    conn_log_dismissal(mqtt_conn(client), LOG_WARNING, why.text);
    mqtt_close(client, reason, slice_of(why.text));
    return false;
}

bool mqtt_check_end(struct mqtt_client *client, const struct packet *packet) {
    if (packet->in.failed)
        return mqtt_fail(client, MALFORMED_PACKET,
                         "a packet of type %d is cut short, or has a string that is not UTF-8 or holds U+0000",
                         packet->type);
    return packet->in.rest.len == 0 || mqtt_fail(client, MALFORMED_PACKET, "a packet of type %d has %zu bytes too many",
                                                 packet->type, packet->in.rest.len);
}

bool mqtt_read_properties(struct mqtt_client *client, struct packet *packet, enum packet_type type,
                          struct mqtt_properties *properties) {
    struct fault fault;
    properties->all = (slice){0};
    properties->present = 0;
    enum reason reason =
        client->version == MQTT_5 ? mqtt_take_properties(&packet->in, type, properties, &fault) : SUCCESS;
    return !reason || mqtt_fail(client, reason, "%s", fault.text);
}

bool mqtt_read_id(struct mqtt_client *client, struct packet *packet, uint16_t *id) {
    *id = (uint16_t)take_be(&packet->in, 2);
    if (packet->in.failed) return mqtt_check_end(client, packet);
    return *id || mqtt_fail(client, PROTOCOL_ERROR, "a packet identifier must not be 0");
}

bool mqtt_read_reason(struct mqtt_client *client, struct packet *packet, enum reason *reason,
                      struct mqtt_properties *properties) {
    *reason = client->version == MQTT_5 && packet->in.rest.len ? (enum reason)take_be(&packet->in, 1) : SUCCESS;
    properties->present = 0;
    return (packet->in.rest.len == 0 || mqtt_read_properties(client, packet, packet->type, properties)) &&
           mqtt_check_end(client, packet);
}

/* Its answer also says that the acknowledgements before it are on disk. */
static void on_pingreq(struct mqtt_client *client, struct packet *packet) {
    if (!mqtt_check_end(client, packet)) return;
    conn_hold_next(mqtt_conn(client), client->visitor.wrote_batch);
    mqtt_send(client, PINGRESP, S(""));
}

static const struct handler {
    void (*run)(struct mqtt_client *client, struct packet *packet);
    unsigned flags;
} handlers[AUTH + 1] = {
    [CONNECT] = {mqtt_on_connect},
    [PUBLISH] = {mqtt_on_publish, ANY_FLAGS},
    [PUBACK] = {mqtt_on_ack},
    [PUBREC] = {mqtt_on_ack},
    [PUBREL] = {mqtt_on_pubrel, 2},
    [PUBCOMP] = {mqtt_on_ack},
    [SUBSCRIBE] = {mqtt_on_subscribe, 2},
    [UNSUBSCRIBE] = {mqtt_on_unsubscribe, 2},
    [PINGREQ] = {on_pingreq},
    [DISCONNECT] = {mqtt_on_disconnect},
};

static bool check_first_byte(struct mqtt_client *client, const struct packet *packet) {
    const struct handler *handler = &handlers[packet->type];
    unsigned flags = client->version == 3 ? packet->flags & ~(unsigned)PUBLISH_DUP : packet->flags;
    if ((packet->type == CONNECT) != !client->mailbox)
        return mqtt_fail(client, PROTOCOL_ERROR, "CONNECT must be the first packet, and come only once");
    if (!handler->run)
        return mqtt_fail(client, packet->type ? PROTOCOL_ERROR : MALFORMED_PACKET,
                         "a packet of type %d was not expected", packet->type);
    return handler->flags == ANY_FLAGS || handler->flags == flags ||
           mqtt_fail(client, MALFORMED_PACKET, "a packet of type %d must not have the flags %u", packet->type, flags);
}

static size_t take_packet(struct visitor *visitor, slice input) {
    struct mqtt_client *client = client_of(&visitor->conn);
    if ((client->owed.data && !mqtt_offer_owed(client)) || input.len < 2) return 0;
    struct packet packet = {(enum packet_type)((uint8_t)input.ptr[0] >> 4), input.ptr[0] & 15};
    slice head = {input.ptr + 1, MIN(input.len, PACKET_HEAD_MAX) - 1};
    uint64_t rest, limit = client->mailbox ? client->mqtt->options.packet_max : CONNECT_MAX;
    if (!check_first_byte(client, &packet)) return 0;
    if (!varint_take(&head, &rest))
        return input.len >= PACKET_HEAD_MAX &&
               mqtt_fail(client, MALFORMED_PACKET, "a packet's length takes over 4 bytes");
    size_t size = (size_t)(head.ptr - input.ptr) + rest;
    if (size > limit)
        return mqtt_fail(client, PACKET_TOO_LARGE, "a packet of %zu bytes is larger than the %zu that are allowed%s",
                         size, (size_t)limit, client->mailbox ? " (mqtt.max_packet)" : "");
    if (input.len < size) return 0;
    packet.in.rest = (slice){head.ptr, rest};
    if (client->intake && packet.type != PUBACK) mqtt_flush_acks(client);
    handlers[packet.type].run(client, &packet);
    return size;
}

static size_t receive(struct conn *conn, slice input) {
    struct mqtt_client *client = client_of(conn);
    size_t used = visitor_take_frames(&client->visitor, input, take_packet);
    mqtt_resume_intake(client);
    broker_dispatch(client->mqtt->broker);
    return used;
}

static void drained(struct conn *conn) { mqtt_resume_intake(client_of(conn)); }

static void on_pulse(struct visitor *visitor) {
    struct mqtt_client *client = client_of(&visitor->conn);
    env_read_clock(mqtt_env(client));
    if (!client->mailbox && !client->visitor.repeat)
        visitor_disconnect(visitor, "it did not send CONNECT");
    else if (visitor->silent_pulses >= SILENT_PULSES_MAX)
        mqtt_fail(client, KEEP_ALIVE_TIMEOUT, "it was silent for one and a half times its keep-alive");
}

static bool on_eviction(struct conn *conn, const char *why) {
    return mqtt_fail(client_of(conn), NOT_AUTHORIZED, "%s", why);
}

static void begin(struct conn *conn, void *service) {
    struct mqtt_client *client = client_of(conn);
    client->mqtt = service;
    client->listener.hear = mqtt_hear;
    client->packet_max = PACKET_REST_MAX;
    visitor_begin(&client->visitor, client->mqtt->broker, on_pulse, HANDSHAKE_MS);
    pass_begin(&client->visitor.pass, conn, &client->mqtt->broker->users, on_eviction);
}

static void end(struct conn *conn) {
    struct mqtt_client *client = client_of(conn);
    mqtt_leave(client);
    mqtt_forget_aliases(client);
    buf_free(mqtt_env(client), &client->owed);
    visitor_end(&client->visitor);
}

static void announce_stop(struct conn *conn) { mqtt_close(client_of(conn), SHUTTING_DOWN, S("weir is stopping")); }

static void lacks_memory(struct conn *conn) { mqtt_fail(client_of(conn), QUOTA_EXCEEDED, NO_MEMORY_FOR_CONN); }

const struct protocol mqtt_protocol = {
    .name = "MQTT",
    .size = sizeof(struct mqtt_client),
    .refusal = {"\x20\2\0\3", 4}, /* CONNACK, server unavailable, before the version is known. */
    .heartbeat = {"\xD0", 2},     /* PINGRESP. */
    .begin = begin,
    .receive = receive,
    .drained = drained,
    .announce_stop = announce_stop,
    .end = end,
    .lacks_memory = lacks_memory,
};

void mqtt_init(struct mqtt *mqtt, struct broker *broker, const struct mqtt_options *options) {
    *mqtt = (struct mqtt){broker, *options};
    mailboxes_orphan(broker);
}

void mqtt_free(struct mqtt *mqtt) {
    struct buf *rooms[] = {&mqtt->heard.converted, &mqtt->properties, &mqtt->notes,
                           &mqtt->headers,         &mqtt->converted,  &mqtt->identifiers};
    for (size_t i = 0; i < COUNT_OF(rooms); i++) buf_free(mqtt->broker->env, rooms[i]);
}
