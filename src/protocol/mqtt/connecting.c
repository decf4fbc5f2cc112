/* connecting.c: CONNECT and DISCONNECT: a client takes up its session, and leaves it. */
#include <inttypes.h>
#include <stdio.h>

#include "core/mailbox/will.h"
#include "protocol/mqtt/client.h"

enum connect_flag {
    RESERVED = 1,
    CLEAN_START = 2,
    HAS_WILL = 4,
    WILL_QOS = 8 | 16,
    WILL_RETAIN = 32,
    HAS_PASSWORD = 64,
    HAS_USER = 128,
};

enum { PULSES_PER_KEEP_ALIVE = 4 };

struct connect {
    unsigned flags;
    uint64_t keep_alive_s;
    struct mqtt_properties properties, will_properties;
    slice name, will_topic, will_body;
    slice user, password; /* With a NULL pointer if absent. */
};

static uint64_t lifetime_ms_of(uint32_t expiry_s) { return expiry_s == UINT32_MAX ? NEVER : expiry_s * UINT64_C(1000); }

static bool read_version(struct mqtt_client *client, struct cursor *in) {
    slice protocol = take_sized(in, 2);
    uint64_t version = take_be(in, 1);
    if (!slice_equal(protocol, S("MQTT")) && !slice_equal(protocol, S("MQIsdp")))
        return mqtt_fail(client, MALFORMED_PACKET, "its CONNECT does not name the protocol MQTT");
    if (protocol.len == strlen("MQTT") ? version != 4 && version != MQTT_5 : version != 3)
        return mqtt_fail(client, UNSUPPORTED_VERSION, "protocol level %" PRIu64 " is not supported", version);
    client->version = (uint8_t)version;
    return true;
}

static bool flags_are_sound(const struct mqtt_client *client, unsigned flags) {
    if (flags & RESERVED || (flags & WILL_QOS) == WILL_QOS) return false;
    if (!(flags & HAS_WILL) && flags & (WILL_QOS | WILL_RETAIN)) return false;
    return client->version == MQTT_5 || flags & HAS_USER || !(flags & HAS_PASSWORD);
}

static bool read_connect(struct mqtt_client *client, struct packet *packet, struct connect *connect) {
    struct cursor *in = &packet->in;
    if (!read_version(client, in)) return false;
    connect->flags = (unsigned)take_be(in, 1);
    connect->keep_alive_s = take_be(in, 2);
    if (!flags_are_sound(client, connect->flags))
        return mqtt_fail(client, MALFORMED_PACKET, "CONNECT must not have the flags 0x%02x", connect->flags);
    if (!mqtt_read_properties(client, packet, CONNECT, &connect->properties)) return false;
    client->packet_max = MIN(mqtt_number(&connect->properties, MAXIMUM_PACKET_SIZE, UINT32_MAX), PACKET_REST_MAX);
    connect->name = mqtt_take_text(in);
    if (connect->flags & HAS_WILL) {
        if (!mqtt_read_properties(client, packet, WILL, &connect->will_properties)) return false;
        connect->will_topic = mqtt_take_text(in);
        connect->will_body = take_sized(in, 2);
    }
    if (connect->flags & HAS_USER) connect->user = mqtt_take_text(in);
    if (connect->flags & HAS_PASSWORD) connect->password = take_sized(in, 2);
    return mqtt_check_end(client, packet);
}

static struct namespace *go_home(struct mqtt_client *client, const struct connect *connect) {
    struct fault fault;
    enum login_result result = visitor_log_in(&client->visitor, connect->user, connect->password);
    if (result == LOGIN_REFUSED)
        mqtt_close(client, connect->password.ptr ? BAD_LOGIN : NOT_AUTHORIZED, S(LOGIN_REFUSAL));
    if (result != LOGIN_ACCEPTED) return NULL;
    struct namespace *space = login_go_home(mqtt_login(client), client->mqtt->broker, &fault);
    if (space && quota_enter(space, &client->visitor.home, &fault)) return space;
    mqtt_fail(client, space ? QUOTA_EXCEEDED : NOT_AUTHORIZED, "%s", fault.text);
    return NULL;
}

/* The namespace that it may use; or NULL if it has been refused, or must wait. */
static struct namespace *log_in(struct mqtt_client *client, const struct connect *connect) {
    if (mqtt_has(&connect->properties, AUTHENTICATION_METHOD))
        mqtt_fail(client, BAD_AUTHENTICATION_METHOD, "no authentication method is supported");
    else if (mqtt_has(&connect->properties, AUTHENTICATION_DATA))
        mqtt_fail(client, PROTOCOL_ERROR, "authentication data needs a method");
    else if (connect->name.len == 0 && client->version != MQTT_5 && !(connect->flags & CLEAN_START))
        mqtt_fail(client, INVALID_CLIENT_ID, "a session that is not clean needs a client identifier");
    else
        return go_home(client, connect);
    return NULL;
}

static void send_connack(struct mqtt_client *client, bool is_resumed, slice assigned_name) {
    char rest[96] = {(char)(is_resumed && client->version > 3), SUCCESS}, *to = rest + 2;
    if (client->version == MQTT_5) {
        to = put_be(put_be(to + 1, TOPIC_ALIAS_MAXIMUM, 1), ALIASES_MAX, 2);
        to = put_be(put_be(to, MAXIMUM_PACKET_SIZE, 1), client->mqtt->options.packet_max, 4);
        if (assigned_name.len) to = put_sized(put_be(to, ASSIGNED_CLIENT_ID, 1), assigned_name, 2);
        rest[2] = (char)(to - rest - 3);
    }
    mqtt_send(client, CONNACK, slice_between(rest, to));
}

static void make_will(struct mqtt_client *client, const struct connect *connect) {
    bool retains = connect->flags & WILL_RETAIN;
    struct mqtt_name room;
    struct letter letter = mqtt_make_letter(client, mqtt_swapped(connect->will_topic, &room), connect->will_body,
                                            (connect->flags & WILL_QOS) >> 2 | retains, &connect->will_properties);
    will_make(client->mailbox, &letter, retains,
              mqtt_number(&connect->will_properties, WILL_DELAY, 0) * UINT64_C(1000));
}

static bool check_will(struct mqtt_client *client, slice topic) {
    struct mqtt_name room;
    if (!mqtt_may_publish(client, topic)) return false;
    slice channel = mqtt_swapped(topic, &room);
    return login_may(mqtt_login(client), CAN_WRITE | AS_CHANNEL, channel) || mqtt_deny(client, channel);
}

static bool may_keep(struct mqtt_client *client, const struct filter *filter) {
    return login_may_hear(mqtt_login(client), mqtt_login(client)->space, filter->pattern);
}

/* Each user's client identifiers are its own. A session from before there were users goes to one who may read it. */
static slice session_name(struct mqtt_client *client, struct namespace *space, slice id, struct buf *room) {
    const struct mailbox *unowned = mailbox_find(space, id);
    bool takes_it = unowned != NULL;
    if (!mqtt_login(client)->user) return id;
    buf_add(mqtt_env(client), room, id);
    buf_add(mqtt_env(client), room, S("\0"));
    buf_add(mqtt_env(client), room, login_name(mqtt_login(client)));
    if (unowned)
        MAP_EACH (filter, &unowned->filters, struct filter) takes_it &= may_keep(client, filter);
    return takes_it && !mailbox_find(space, buf_slice(room)) ? id : buf_slice(room);
}

/* What waits in the inbox for them alone is then dropped. */
static void drop_forbidden_filters(struct mqtt_client *client) {
    struct buf forbidden = {0};
    MAP_EACH (filter, &client->mailbox->filters, struct filter)
        if (!may_keep(client, filter)) BUF_PUSH(mqtt_env(client), &forbidden, struct filter *, filter);
    for (size_t i = 0; i < BUF_COUNT(&forbidden, struct filter *); i++)
        filter_delete(BUF_ITEMS(&forbidden, struct filter *)[i]);
    buf_free(mqtt_env(client), &forbidden);
}

/* Returns whether there was one to go on with. */
static bool take_session(struct mqtt_client *client, struct namespace *space, slice name, bool afresh) {
    struct mailbox *old = mailbox_find(space, name);
    if (old && old->client) {
        mqtt_close(old->client, SESSION_TAKEN_OVER, S("another connection has this client identifier"));
        mqtt_leave(old->client);
    }
    bool is_resumed = !afresh && mailbox_find(space, name);
    client->mailbox = mailbox_attach(space, name, afresh, client->lifetime_ms, client);
    drop_forbidden_filters(client);
    return is_resumed;
}

void mqtt_on_connect(struct mqtt_client *client, struct packet *packet) {
    struct connect connect = {0};
    struct namespace *space = read_connect(client, packet, &connect) ? log_in(client, &connect) : NULL;
    if (!space || (connect.flags & HAS_WILL && !check_will(client, connect.will_topic))) return;
    bool afresh = connect.flags & CLEAN_START;
    client->lifetime_ms = client->version == MQTT_5
                              ? lifetime_ms_of(mqtt_number(&connect.properties, SESSION_EXPIRY, 0))
                          : afresh ? 0
                                   : NEVER;
    if (visitor_admit(&client->visitor, DEMAND_CHANGE) != ADMITTED) return;

    char assigned[32] = "";
    if (connect.name.len == 0) snprintf(assigned, sizeof assigned, "weir%016" PRIx64, random_u64());
    struct buf room = {0};
    slice name = session_name(client, space, connect.name.len ? connect.name : slice_of(assigned), &room);
    bool fits = !client->lifetime_ms || mailbox_find(space, name) || !broker_memory_full(space->broker);
    bool is_resumed = fits && take_session(client, space, name, afresh);
    buf_free(mqtt_env(client), &room);
    if (!fits && !mqtt_fail(client, QUOTA_EXCEEDED, "there is no memory for another session (memory.limit)")) return;
    if (connect.flags & HAS_WILL) make_will(client, &connect);
    client->window = (uint16_t)MIN(mqtt_number(&connect.properties, RECEIVE_MAXIMUM, WINDOW_MAX), WINDOW_MAX);
    visitor_set_pulse(&client->visitor, connect.keep_alive_s * 1000 / PULSES_PER_KEEP_ALIVE);
    visitor_hold(&client->visitor);
    send_connack(client, is_resumed, slice_of(assigned));
    mqtt_resume_filters(client);
    mqtt_resume_flights(client);
}

void mqtt_on_disconnect(struct mqtt_client *client, struct packet *packet) {
    struct mqtt_properties properties;
    enum reason reason;
    if (!mqtt_read_reason(client, packet, &reason, &properties)) return;
    if (!client->lifetime_ms && mqtt_number(&properties, SESSION_EXPIRY, 0)) {
        mqtt_fail(client, PROTOCOL_ERROR, "a session whose expiry interval was 0 cannot be given another");
        return;
    }
    if (mqtt_has(&properties, SESSION_EXPIRY)) client->lifetime_ms = lifetime_ms_of(properties.numbers[SESSION_EXPIRY]);
    struct will *will = will_find(client->mailbox->space, node_name(&client->mailbox->node));
    if (will && reason == SUCCESS) will_cancel(will);
    conn_finish(mqtt_conn(client));
    mqtt_leave(client);
}

void mqtt_leave(struct mqtt_client *client) {
    struct mailbox *mailbox = client->mailbox;
    if (!mailbox) return;
    struct will *will = will_find(mailbox->space, node_name(&mailbox->node));
    if (will && !login_is_in(mqtt_login(client))) will_cancel(will); /* It may have lost the right to that. */
    visitor_set_pulse(&client->visitor, 0);
    channels_leave_all(&mailbox->space->channels, &client->listener);
    mqtt_end_intake(client);
    client->mailbox = NULL;
    mailbox_detach(mailbox, client->lifetime_ms);
}
