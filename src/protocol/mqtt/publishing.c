/* publishing.c: messages on their way in. */
#include "core/mailbox/retained.h"
#include "core/routing/post.h"
#include "protocol/mqtt/client.h"

struct publish {
    unsigned flags, qos;
    uint16_t id;
    slice channel, body;
    struct mqtt_properties properties;
    struct mqtt_name room;
};

bool mqtt_may_publish(struct mqtt_client *client, slice topic) {
    if (mqtt_is_topic(topic)) return true;
    if (!mqtt_is_text(topic)) return mqtt_fail(client, MALFORMED_PACKET, "a topic name is not UTF-8, or holds U+0000");
    return mqtt_fail(client, INVALID_TOPIC, "a topic name must have from 1 to %d bytes, and no + or #: '%.*s'",
                     MQTT_NAME_MAX, SHOWN(topic));
}

bool mqtt_deny(struct mqtt_client *client, slice channel) {
    struct fault why;
    login_deny(mqtt_login(client), mqtt_login(client)->space,
               (struct denial){CAN_WRITE | AS_CHANNEL, channel, "channel"}, &why);
    return mqtt_fail(client, NOT_AUTHORIZED, "%s", why.text);
}

void mqtt_forget_aliases(struct mqtt_client *client) {
    for (size_t i = 0; i < BUF_COUNT(&client->aliases, slice); i++)
        mem_free(mqtt_env(client), BUF_ITEMS(&client->aliases, slice)[i].ptr);
    buf_free(mqtt_env(client), &client->aliases);
}

/* Defines the alias, or with no topic gives its own. */
static bool apply_alias(struct mqtt_client *client, uint32_t alias, slice *topic) {
    struct env *env = mqtt_env(client);
    if (alias == 0 || alias > ALIASES_MAX)
        return mqtt_fail(client, INVALID_ALIAS, "a topic alias must be from 1 to %d, not %u", ALIASES_MAX, alias);
    while (BUF_COUNT(&client->aliases, slice) < alias) BUF_PUSH(env, &client->aliases, slice, {0});
    slice *known = &BUF_ITEMS(&client->aliases, slice)[alias - 1];
    if (topic->len > 0) {
        mem_free(env, known->ptr);
        *known = mem_copy(env, *topic);
    }
    *topic = *known;
    return topic->len > 0 || mqtt_fail(client, PROTOCOL_ERROR, "the topic alias %u has not been set", alias);
}

static bool read_publish(struct mqtt_client *client, struct packet *packet, struct publish *publish) {
    publish->flags = packet->flags;
    publish->qos = packet->flags >> 1 & 3;
    publish->id = 0;
    publish->channel = publish->body = (slice){0}; /* The rest is large, and is not cleared. */
    if (publish->qos == 3 || (publish->qos == 0 && packet->flags & PUBLISH_DUP))
        return mqtt_fail(client, MALFORMED_PACKET, "PUBLISH must not have the flags %u", packet->flags);
    slice topic = take_sized(&packet->in, 2);
    if ((publish->qos && !mqtt_read_id(client, packet, &publish->id)) ||
        !mqtt_read_properties(client, packet, PUBLISH, &publish->properties))
        return false;
    if (packet->in.failed) return mqtt_check_end(client, packet);
    if (mqtt_has(&publish->properties, TOPIC_ALIAS) &&
        !apply_alias(client, publish->properties.numbers[TOPIC_ALIAS], &topic))
        return false;
    if (topic.len == 0) return mqtt_fail(client, PROTOCOL_ERROR, "PUBLISH has neither a topic name nor an alias");
    if (!mqtt_may_publish(client, topic)) return false;
    publish->channel = mqtt_swapped(topic, &publish->room);
    publish->body = packet->in.rest;
    return true;
}

static void answer(struct mqtt_client *client, const struct publish *publish, enum reason reason) {
    if (publish->qos) mqtt_send_ack(client, publish->qos == 1 ? PUBACK : PUBREC, publish->id, reason);
}

static bool can_be_refused(const struct mqtt_client *client, const struct publish *publish) {
    return publish->qos && client->version == MQTT_5;
}

/* Only what would be stored needs room. A client that cannot be told of a refusal waits instead. */
static bool admit(struct mqtt_client *client, const struct publish *publish) {
    struct namespace *space = client->mailbox->space;
    bool retains = publish->flags & PUBLISH_RETAIN;
    bool stores = (retains && publish->body.len) ||
                  (channels_lead_to_queues(space) && route_from_channel(space, publish->channel));
    if (!stores) client->visitor.blocked = ADMITTED;
    if (!stores && !retains && !publish->qos) return true;
    enum demand demand = stores ? DEMAND_ROOM : DEMAND_CHANGE;
    if (!can_be_refused(client, publish)) return visitor_admit_or_block(&client->visitor, demand);
    enum admission admission = visitor_admit(&client->visitor, demand);
    if (is_refusal(admission)) answer(client, publish, QUOTA_EXCEEDED);
    return admission == ADMITTED;
}

static void let_in(struct mqtt_client *client, const struct publish *publish) {
    struct mailbox *mailbox = client->mailbox;
    struct store *store = &mailbox->space->broker->store;
    struct letter letter =
        mqtt_make_letter(client, publish->channel, publish->body, publish->flags, &publish->properties);
    uint64_t journaled_count = store->journaled_count;
    if (publish->qos == 2) receipt_add(mailbox, publish->id);
    if (publish->flags & PUBLISH_RETAIN) retained_set(mailbox->space, &letter);
    bool has_recorded = store->journaled_count != journaled_count;
    struct posted posted = post_to_channel(mailbox->space, publish->channel, &letter,
                                           has_recorded ? store_newest(store) : conn_awaited_batch(mqtt_conn(client)));
    if (!publish->qos || !conn_is_open(mqtt_conn(client))) return;
    if (has_recorded || posted.durable) visitor_hold(&client->visitor);
    if (posted.refused && publish->qos == 2) receipt_remove(mailbox, publish->id);
    if (posted.refused && !can_be_refused(client, publish))
        mqtt_fail(client, QUOTA_EXCEEDED, "a queue that is bound to its topic is full, and refused the message");
    else
        answer(client, publish,
               posted.refused                  ? QUOTA_EXCEEDED
               : posted.heard || posted.stored ? SUCCESS
                                               : NO_SUBSCRIBERS);
}

static bool check_right(struct mqtt_client *client, const struct publish *publish) {
    if (login_may(mqtt_login(client), CAN_WRITE | AS_CHANNEL, publish->channel)) return true;
    if (!can_be_refused(client, publish)) return mqtt_deny(client, publish->channel);
    answer(client, publish, NOT_AUTHORIZED);
    return false;
}

void mqtt_on_publish(struct mqtt_client *client, struct packet *packet) {
    struct publish publish;
    if (!read_publish(client, packet, &publish) || !check_right(client, &publish)) return;
    if (publish.qos == 2 && receipt_exists(client->mailbox, publish.id))
        answer(client, &publish, SUCCESS); /* Behind the first answer or the CONNACK, which waited for the disk. */
    else if (admit(client, &publish))
        let_in(client, &publish);
}

void mqtt_on_pubrel(struct mqtt_client *client, struct packet *packet) {
    struct mqtt_properties properties;
    enum reason reason;
    uint16_t id;
    if (!mqtt_read_id(client, packet, &id) || !mqtt_read_reason(client, packet, &reason, &properties)) return;
    bool is_known = receipt_exists(client->mailbox, id);
    if (is_known) receipt_remove(client->mailbox, id);
    mqtt_hold_if_lasting(client);
    mqtt_send_ack(client, PUBCOMP, id, is_known ? SUCCESS : PACKET_ID_NOT_FOUND);
}
