/* subscribing.c: SUBSCRIBE and UNSUBSCRIBE. A filter's messages come through a group, through the inbox, or live. */
#include "protocol/mqtt/client.h"

enum option { OPTION_QOS = 3, NO_LOCAL = 4, RETAIN_AS_PUBLISHED = 8, RETAIN_HANDLING_SHIFT = 4 };
enum retain_handling { SEND_RETAINED, SEND_RETAINED_IF_NEW, SEND_NO_RETAINED };

enum { SEARCHED_AT_ONCE_MAX = 64 };

static enum channel_kind kind_of(const struct filter *filter) {
    for (size_t i = 0; i < filter->pattern.len; i++)
        if (strchr("*#\\", filter->pattern.ptr[i])) return CHANNEL_WORDS;
    return CHANNEL_NAME;
}

static void start(struct mqtt_client *client, const struct filter *filter) {
    struct channels *channels = &client->mailbox->space->channels;
    if (filter->options.flags & FILTER_SHARED)
        mqtt_join_group(client, filter);
    else if (filter_is_stored(filter))
        channels_leave(channels, &client->listener, kind_of(filter), filter->pattern);
    else
        channels_join(channels, &client->listener, kind_of(filter), filter->pattern);
}

static void stop(struct mqtt_client *client, const struct filter *filter) {
    if (filter->options.flags & FILTER_SHARED)
        mqtt_leave_group(client, filter);
    else
        channels_leave(&client->mailbox->space->channels, &client->listener, kind_of(filter), filter->pattern);
}

static void note_filters_changed(struct mqtt_client *client) {
    const struct map *filters = &client->mailbox->filters;
    client->sole_filter = filters->count == 1 ? MAP_ITEM(map_any(filters), struct filter) : NULL;
    mqtt_take_from_inbox(client);
}

void mqtt_resume_filters(struct mqtt_client *client) {
    MAP_EACH (filter, &client->mailbox->filters, struct filter) start(client, filter);
    note_filters_changed(client);
    client->may_have_waiting = mailbox_inbox(client->mailbox);
}

static bool check_options(struct mqtt_client *client, slice filter, unsigned options) {
    struct mqtt_name room;
    bool is_shared;
    if (options & (client->version == MQTT_5 ? 0xC0 : 0xFC))
        return mqtt_fail(client, MALFORMED_PACKET, "a subscription has reserved options: 0x%02x", options);
    if ((options & OPTION_QOS) == 3 || options >> RETAIN_HANDLING_SHIFT > SEND_NO_RETAINED)
        return mqtt_fail(client, PROTOCOL_ERROR, "a subscription's QoS and retain handling must not be 3");
    return !(options & NO_LOCAL) || !mqtt_filter_pattern(filter, &room, &(slice){0}, &is_shared) || !is_shared ||
           mqtt_fail(client, PROTOCOL_ERROR, "a shared subscription must not be no-local");
}

/* Checks all of it, so that a bad packet has no effect. It leaves the packet at its first filter, and `reply` begun. */
static bool read_request(struct mqtt_client *client, struct packet *packet, struct mqtt_properties *properties,
                         struct buf *reply) {
    uint16_t id;
    if (!mqtt_read_id(client, packet, &id) || !mqtt_read_properties(client, packet, packet->type, properties))
        return false;
    if (packet->in.rest.len == 0 && !packet->in.failed)
        return mqtt_fail(client, PROTOCOL_ERROR, "SUBSCRIBE and UNSUBSCRIBE need a topic filter");
    struct packet rest = *packet;
    while (rest.in.rest.len > 0) {
        slice filter = mqtt_take_text(&rest.in);
        if (packet->type == SUBSCRIBE && !check_options(client, filter, (unsigned)take_be(&rest.in, 1))) return false;
    }
    if (!mqtt_check_end(client, &rest) || visitor_admit(&client->visitor, DEMAND_CHANGE) != ADMITTED) return false;
    add_be(mqtt_env(client), reply, id, 2);
    if (client->version == MQTT_5) add_be(mqtt_env(client), reply, 0, 1);
    return true;
}

static void send_reply(struct mqtt_client *client, enum packet_type type, struct buf *reply) {
    note_filters_changed(client);
    mqtt_hold_if_lasting(client);
    mqtt_send(client, type, buf_slice(reply));
    buf_free(mqtt_env(client), reply);
}

/* One that is shared, or stored for a session that lasts, needs a topic. */
static bool has_room_for_filter(struct mqtt_client *client, bool is_shared, unsigned options) {
    struct mailbox *mailbox = client->mailbox;
    bool needs_topic = is_shared || (options & OPTION_QOS && mailbox_lasts(mailbox) && !mailbox_inbox(mailbox));
    struct fault ignored; /* SUBACK has only a code for each filter. */
    return !broker_memory_full(client->mqtt->broker) && quota_check(mailbox->space, QUOTA_SUBSCRIPTIONS, 1, &ignored) &&
           quota_check(mailbox->space, QUOTA_TOPICS, needs_topic, &ignored);
}

/* Every subscription is let in here. Returns the QoS granted, or why not. */
static unsigned subscribe(struct mqtt_client *client, slice name, unsigned options, uint32_t identifier) {
    struct mqtt_name room;
    slice pattern;
    bool is_shared, is_new = !filter_find(client->mailbox, name);
    if (!mqtt_filter_pattern(name, &room, &pattern, &is_shared)) return INVALID_FILTER;
    if (!login_may_hear(mqtt_login(client), mqtt_login(client)->space, pattern)) return NOT_AUTHORIZED;
    if (is_new && !has_room_for_filter(client, is_shared, options)) return QUOTA_EXCEEDED;
    unsigned flags = (is_shared ? FILTER_SHARED : 0) | (options & NO_LOCAL ? FILTER_NOT_OWN : 0) |
                     (options & RETAIN_AS_PUBLISHED ? FILTER_KEEPS_RETAIN : 0);
    struct filter *filter = filter_set(client->mailbox, name, pattern,
                                       (struct filter_options){identifier, options & OPTION_QOS, (uint8_t)flags});
    start(client, filter);
    unsigned handling = options >> RETAIN_HANDLING_SHIFT;
    if (!is_shared && (handling == SEND_RETAINED || (handling == SEND_RETAINED_IF_NEW && is_new)))
        BUF_PUSH(mqtt_env(client), &client->owed, struct filter *, filter);
    return filter->options.quality;
}

/* A wildcard may have to pass every retained message, so the others get a turn after each. */
bool mqtt_offer_owed(struct mqtt_client *client) {
    struct conn *conn = mqtt_conn(client);
    for (bool has_searched = false; buf_len(&client->owed) > 0 && conn_is_open(conn);) {
        if (has_searched) {
            visitor_read(&client->visitor, READ_AGAIN);
            return false;
        }
        const struct filter *filter = *BUF_ITEMS(&client->owed, struct filter *);
        buf_consume(&client->owed, sizeof(void *));
        mqtt_offer_retained(client, filter);
        has_searched =
            kind_of(filter) == CHANNEL_WORDS && client->mailbox->space->retained.count > SEARCHED_AT_ONCE_MAX;
    }
    buf_free(mqtt_env(client), &client->owed);
    return conn_is_open(conn);
}

/* SUBACK has only a code, and in MQTT 3 one for all causes. */
static void log_invalid(struct mqtt_client *client, slice filter) {
    env_log(mqtt_env(client), LOG_WARNING,
            "refused a filter of the MQTT client %s: it must have from 1 to %d bytes, + and # only as whole levels, "
            "and # only last: '%.*s'",
            conn_peer(mqtt_conn(client)).text, MQTT_NAME_MAX, SHOWN(filter));
}

void mqtt_on_subscribe(struct mqtt_client *client, struct packet *packet) {
    struct mqtt_properties properties;
    struct buf reply = {0};
    bool has_logged = false;
    if (!read_request(client, packet, &properties, &reply)) return;
    while (packet->in.rest.len > 0) {
        slice name = take_sized(&packet->in, 2);
        unsigned code =
            subscribe(client, name, (unsigned)take_be(&packet->in, 1), mqtt_number(&properties, SUBSCRIPTION_ID, 0));
        if (code == INVALID_FILTER && !has_logged) log_invalid(client, name);
        has_logged |= code == INVALID_FILTER;
        add_be(mqtt_env(client), &reply, client->version == MQTT_5 ? code : MIN(code, FIRST_FAILURE), 1);
    }
    send_reply(client, SUBACK, &reply);
    if (buf_len(&client->owed) > 0) conn_resume(mqtt_conn(client)); /* Should its turn end here. */
}

void mqtt_on_unsubscribe(struct mqtt_client *client, struct packet *packet) {
    struct mqtt_properties properties;
    struct buf reply = {0};
    if (!read_request(client, packet, &properties, &reply)) return;
    while (packet->in.rest.len > 0) {
        struct filter *filter = filter_find(client->mailbox, take_sized(&packet->in, 2));
        if (client->version == MQTT_5) add_be(mqtt_env(client), &reply, filter ? SUCCESS : NO_SUBSCRIPTION, 1);
        if (!filter) continue;
        stop(client, filter);
        filter_delete(filter);
    }
    send_reply(client, UNSUBACK, &reply);
}
