/* delivering.c: messages on their way out. One that is heard live, or is retained, goes straight to the socket while
 * the client has room. Otherwise it is stashed in the inbox, and all that follow it are too, until that is empty. */
#include <inttypes.h>

#include "core/mailbox/retained.h"
#include "protocol/mqtt/client.h"

struct matching {
    struct mqtt_client *client;
    const struct mqtt_message *message;
    struct grant *grant;
    unsigned match;
};

/* A wildcard at the first level does not stand for a name that starts with `$`. */
static bool is_hidden_from(const struct filter *filter, slice channel) {
    slice pattern = filter->pattern;
    return channel.ptr[0] == '$' && (pattern.ptr[0] == '#' || pattern.ptr[0] == '*');
}

static void add_identifier(struct mqtt *mqtt, struct grant *grant, uint32_t identifier) {
    if (grant->identifiers.len == 0) buf_clear(&mqtt->identifiers);
    char *to = buf_reserve(mqtt->broker->env, &mqtt->identifiers, 1 + VARINT_MAX);
    buf_commit(&mqtt->identifiers, varint_put(put_be(to, SUBSCRIPTION_ID, 1), identifier));
    grant->identifiers = buf_slice(&mqtt->identifiers);
}

static inline void add_match(struct matching *matching, const struct filter *filter) {
    const struct mqtt_message *message = matching->message;
    struct filter_options options = filter->options;
    struct grant *grant = matching->grant;
    if (filter_is_stored(filter)) matching->match |= MATCH_STORED;
    if (is_hidden_from(filter, message->letter.routing_key) ||
        (options.flags & FILTER_NOT_OWN && message->sender == filter->mailbox->object.id))
        return;
    matching->match |= MATCH_GRANTED;
    grant->qos = MAX(grant->qos, MIN(options.quality, message->qos));
    grant->retain |= message->retain && options.flags & FILTER_KEEPS_RETAIN;
    if (options.identifier) add_identifier(matching->client->mqtt, grant, options.identifier);
}

static void on_match(struct word_filing *filing, void *matching) {
    add_match(matching, CONTAINER_OF(filing, struct filter, filing));
}

unsigned mqtt_match(struct mqtt_client *client, const struct filter *only, const struct mqtt_message *message,
                    struct grant *grant) {
    struct matching matching = {client, message, grant};
    *grant = (struct grant){0};
    if (only)
        add_match(&matching, only);
    else
        filters_search(client->mailbox, message->letter.routing_key, on_match, &matching);
    return matching.match;
}

static size_t properties_size(struct mqtt_client *client, struct mqtt_message *message, struct grant grant) {
    return mqtt_passed_properties(client->mqtt, message).len + grant.identifiers.len +
           (message->ttl_ms == NEVER ? 0 : 5);
}

static size_t rest_size(struct mqtt_client *client, struct mqtt_message *message, struct grant grant) {
    size_t size = 2 + message->letter.routing_key.len + (grant.qos ? 2 : 0) + message->letter.body.len;
    if (client->version != MQTT_5) return size;
    size_t properties = properties_size(client, message, grant);
    return size + varint_size(properties) + properties;
}

static size_t packet_size(size_t rest) { return 1 + varint_size(rest) + rest; }

static char *put_publish(char *to, struct mqtt_client *client, struct mqtt_message *message, struct grant grant,
                         uint16_t id, bool is_repeat) {
    slice channel = message->letter.routing_key;
    to = put_packet_head(to, PUBLISH, (is_repeat ? PUBLISH_DUP : 0U) | (unsigned)grant.qos << 1 | grant.retain,
                         rest_size(client, message, grant));
    to = mqtt_put_swapped(put_be(to, channel.len, 2), channel);
    if (grant.qos) to = put_be(to, id, 2);
    if (client->version == MQTT_5) {
        to = varint_put(to, properties_size(client, message, grant));
        to = slice_copy(slice_copy(to, message->properties), grant.identifiers);
        if (message->ttl_ms != NEVER)
            to = put_be(put_be(to, MESSAGE_EXPIRY, 1), howmany(MIN(message->ttl_ms, UINT32_MAX * UINT64_C(1000)), 1000),
                        4);
    }
    return slice_copy(to, message->letter.body);
}

bool mqtt_fits(struct mqtt_client *client, struct mqtt_message *message, struct grant grant) {
    bool fits = packet_size(rest_size(client, message, grant)) <= client->packet_max;
    client->mqtt->broker->stats.dropped += !fits;
    return fits;
}

void mqtt_send_publish(struct mqtt_client *client, struct mqtt_message *message, struct grant grant, uint16_t id,
                       bool is_repeat) {
    struct buf *out = conn_out(mqtt_conn(client));
    char *to = buf_reserve(mqtt_env(client), out, packet_size(rest_size(client, message, grant)));
    buf_commit(out, put_publish(to, client, message, grant, id, is_repeat));
}

static void send_now(struct mqtt_client *client, struct mqtt_message *message, struct grant grant) {
    if (!mqtt_fits(client, message, grant)) return;
    uint16_t id = grant.qos ? mqtt_begin_flight(client, grant.qos, NOT_IN_INBOX, UNTAGGED) : 0;
    mqtt_send_publish(client, message, grant, id, false);
}

bool mqtt_has_waiting(struct mqtt_client *client) {
    return client->may_have_waiting && (client->may_have_waiting = queue_length(client->mailbox->inbox) > 0);
}

void mqtt_stash(struct mqtt_client *client, const struct mqtt_message *message, struct grant grant) {
    mqtt_post_granted(mailbox_open_inbox(client->mailbox)->topic, message, grant);
    client->may_have_waiting = true;
    mqtt_take_from_inbox(client);
}

/* No publisher was admitted for this copy, so it is the subscriber that is refused: it never sees a gap. */
static void stash_if_room(struct mqtt_client *client, struct mqtt_message *message, struct grant grant) {
    struct mqtt *mqtt = client->mqtt;
    const struct queue *inbox = client->mailbox->inbox;
    bool lasts = mailbox_lasts(client->mailbox);
    bool is_behind = !lasts && inbox && inbox->topic->backlog.bytes > mqtt->options.backlog_max;
    if (!is_behind && !space_is_low(&mqtt->broker->store) && !broker_memory_full(mqtt->broker)) {
        mqtt_stash(client, message, grant);
    } else if (lasts && grant.qos == 0) { /* It must be able to drain its inbox. */
        send_now(client, message, grant);
    } else {
        mqtt_conn(client)->net->stats.slow_subscribers++;
        mqtt_fail(client, QUOTA_EXCEEDED, "%s",
                  is_behind ? "it is too far behind (mqtt.max_backlog)" : "there is no room for what waits for it");
    }
}

/* What a lasting session must be sent again has to be in its inbox. */
static void offer(struct mqtt_client *client, struct mqtt_message *message, struct grant grant) {
    bool has_room =
        grant.qos ? !mailbox_lasts(client->mailbox) && mqtt_has_room(client) : !conn_is_congested(mqtt_conn(client));
    if (has_room && !mqtt_has_waiting(client))
        send_now(client, message, grant);
    else
        stash_if_room(client, message, grant);
}

static void fan_out(struct mqtt_client *client, const struct publication *publication, struct grant grant) {
    struct mqtt *mqtt = client->mqtt;
    struct conn *conn = mqtt_conn(client);
    struct mqtt_message *message = &mqtt->heard.message;
    uint64_t variant = (client->version == MQTT_5 ? 2U : 0U) | grant.retain;
    if (!fan_out_has(&mqtt->fan_out, conn->net, publication, variant)) {
        size_t size = packet_size(rest_size(client, message, grant));
        put_publish(fan_out_begin(&mqtt->fan_out, conn->net, publication, variant, size), client, message, grant, 0,
                    false);
    }
    if (mqtt->fan_out.frame.len <= client->packet_max)
        conn_push(conn, mqtt->fan_out.frame);
    else
        mqtt->broker->stats.dropped++;
}

static void note_publication(struct mqtt *mqtt, const struct publication *publication) {
    struct letter letter = publication->letter ? *publication->letter : (struct letter){.properties = NO_PROPERTIES};
    letter.routing_key = publication->channel;
    letter.body = publication->body;
    mqtt->heard.number = publication->number;
    mqtt->heard.has_topic = mqtt_is_topic(publication->channel);
    mqtt->heard.message = mqtt_message_of(&letter, letter_ttl_ms(&letter));
}

void mqtt_hear(struct listener *listener, const struct channel *via, const struct publication *publication) {
    (void)via;
    struct mqtt_client *client = CONTAINER_OF(listener, struct mqtt_client, listener);
    struct mqtt *mqtt = client->mqtt;
    struct grant grant;
    if (client->heard_number == publication->number) return;
    client->heard_number = publication->number;
    if (mqtt->heard.number != publication->number) note_publication(mqtt, publication);
    if (!mqtt->heard.has_topic) {
        mqtt->broker->stats.dropped++;
        return;
    }
    if (mqtt_match(client, client->sole_filter, &mqtt->heard.message, &grant) != MATCH_GRANTED ||
        !conn_takes_push(mqtt_conn(client), publication->after_batch))
        return;
    if (grant.qos || mqtt_has_waiting(client))
        offer(client, &mqtt->heard.message, grant);
    else if (grant.identifiers.len)
        send_now(client, &mqtt->heard.message, grant);
    else
        fan_out(client, publication, grant);
}

struct retained_offer {
    struct mqtt_client *client;
    const struct filter *filter;
};

static void on_retained(struct word_filing *filing, void *context) {
    const struct retained *retained = CONTAINER_OF(filing, struct retained, filing);
    struct mqtt_client *client = ((struct retained_offer *)context)->client;
    uint64_t now_ms = mqtt_env(client)->now_ms;
    if ((retained->expires_ms && retained->expires_ms <= now_ms) || !conn_takes_push(mqtt_conn(client), 0)) return;
    struct letter letter = letter_decode(retained->letter);
    struct mqtt_message message =
        mqtt_message_of(&letter, retained->expires_ms ? retained->expires_ms - now_ms : NEVER);
    struct grant grant;
    message.sender = 0; /* It was not published on this subscription, so no-local does not apply. */
    if (!(mqtt_match(client, ((struct retained_offer *)context)->filter, &message, &grant) & MATCH_GRANTED)) return;
    grant.retain = true;
    visitor_hold(&client->visitor);
    offer(client, &message, grant);
}

void mqtt_offer_retained(struct mqtt_client *client, const struct filter *filter) {
    retained_search(client->mailbox->space, filter->pattern, on_retained, &(struct retained_offer){client, filter});
}
