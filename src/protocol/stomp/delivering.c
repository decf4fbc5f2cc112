/* delivering.c: from a letter to MESSAGE. */
#include "protocol/stomp/session.h"

enum { NUMBERS_ROOM = 256 };

struct message {
    struct stomp_session *session;
    struct letter letter;
    const struct topic *topic; /* NULL on a channel, where one encoding serves many sessions. */
    struct message_id id;
    uint64_t time_ms;
    bool redelivered;
    struct buf *out;
};

static void add_text(const struct message *message, slice name, slice text) {
    add_header_line(message->session->env, message->out, message->session->framing.version, name, text);
}

/* `label` ends with its colon. */
static void add_address(const struct message *message, slice label, slice prefix, slice name) {
    char *to = buf_reserve(message->session->env, message->out, label.len + prefix.len + ESCAPED_MAX * name.len + 1);
    *(to = put_escaped(slice_copy(slice_copy(to, label), prefix), name, message->session->framing.version)) = '\n';
    buf_commit(message->out, to + 1);
}

static void add_queue_address(const struct message *message, slice label, slice name) {
    slice prefix = queue_prefix(message->topic ? message->session : NULL, &name);
    add_address(message, label, prefix, name);
}

static void add_destination(const struct message *message) {
    const struct letter *letter = &message->letter;
    bool is_from_queue = message->topic && message->topic->flags & TOPIC_LISTED;
    if (is_from_queue) add_queue_address(message, S("destination:"), node_name(&message->topic->node));
    if (!is_from_queue || slice_equal(letter->exchange, S("amq.topic")))
        add_address(message, is_from_queue ? S("original-destination:") : S("destination:"), S("/topic/"),
                    letter->routing_key);
}

static void add_numbers(const struct message *message, const slice *of) {
    uint64_t ttl_ms, expires_ms = of[EXPIRATION].ptr && parse_u64(of[EXPIRATION], &ttl_ms)
                                      ? add_saturating(message->time_ms, ttl_ms)
                                      : 0;
    char *to = slice_copy(buf_reserve(message->session->env, message->out, NUMBERS_ROOM), S("message-id:"));
    to = format_message_name(to, message->topic ? message->topic->object.id : 0, message->id);
    to = format_u64(slice_copy(to, S("\ntimestamp:")), message->time_ms);
    to = format_u64(slice_copy(to, S("\nexpires:")), expires_ms);
    to = format_u64(slice_copy(to, S("\npriority:")),
                    of[PRIORITY].ptr ? (uint8_t)of[PRIORITY].ptr[0] : DEFAULT_PRIORITY);
    to = format_u64(slice_copy(to, S("\ncontent-length:")), message->letter.body.len);
    if (of[DELIVERY_MODE].ptr ? of[DELIVERY_MODE].ptr[0] == 2 : message->topic != NULL)
        to = slice_copy(to, S("\npersistent:true"));
    if (message->redelivered) to = slice_copy(to, S("\nredelivered:true"));
    buf_commit(message->out, slice_copy(to, S("\n")));
}

static void add_properties(const struct message *message, const slice *of) {
    static const struct {
        enum property property;
        const char *name;
    } texts[] = {{CONTENT_TYPE, "content-type"},
                 {CONTENT_ENCODING, "content-encoding"},
                 {CORRELATION_ID, "correlation-id"},
                 {MESSAGE_TYPE, "type"},
                 {MESSAGE_ID, "amqp-message-id"},
                 {USER_ID, "user-id"},
                 {APP_ID, "app-id"}};
    char digits[DECIMAL_MAX];
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (of[texts[i].property].ptr) add_text(message, slice_of(texts[i].name), of[texts[i].property]);
    if (of[TIMESTAMP].ptr)
        add_text(message, S("amqp-timestamp"),
                 slice_between(digits, format_u64(digits, load_be(of[TIMESTAMP].ptr, 8))));
    if (of[REPLY_TO].len > 0 && fields_find(message->letter.notes, MQTT_NOTE).type)
        add_address(message, S("reply-to:"), S("/topic/"), of[REPLY_TO]);
    else if (of[REPLY_TO].len > 0 && of[REPLY_TO].ptr[0] != '/')
        add_queue_address(message, S("reply-to:"), of[REPLY_TO]);
    else if (of[REPLY_TO].ptr)
        add_text(message, S("reply-to"), of[REPLY_TO]);
}

/* What cannot be a header's text as it is becomes JSON. */
static void add_own_headers(const struct message *message, slice headers) {
    struct env *env = message->session->env;
    struct buf *json = &message->session->stomp->json;
    for (struct field field; headers.len > 0 && fields_next(&headers, &field);) {
        slice text = field.value.bytes;
        if (!value_is_text(field.value) || (text.len > 0 && memchr(text.ptr, '\0', text.len))) {
            buf_clear(json);
            add_value_as_json(env, json, field.value);
            text = buf_slice(json);
        }
        if (header_named(field.name) < HEADER_ID) buf_add(env, message->out, S("header."));
        add_text(message, slice_equal(field.name, KEY_HEADER) ? S("JMSXGroupID") : field.name, text);
    }
}

/* All but those that name the subscription, and the empty line after them. */
static void add_headers(const struct message *message) {
    struct properties properties;
    properties_parse(message->letter.properties, &properties);
    add_destination(message);
    add_numbers(message, properties.of);
    add_properties(message, properties.of);
    add_own_headers(message, properties.of[HEADERS]);
    buf_add(message->session->env, message->out, S("\n"));
}

#define FRAME_END S("\0\n")

void stomp_deliver(struct receiver *receiver, const struct handover *handover) {
    const struct stomp_subscription *subscription = CONTAINER_OF(receiver->tray, struct stomp_subscription, tray);
    struct stomp_session *session = subscription->session;
    struct conn *conn = &session->visitor.conn;
    const struct topic *topic = handover->dispatcher->subscription->topic;
    struct buf *converted = &session->stomp->converted;
    conn_hold_next(conn, handover->after_batch);
    struct message message = {session,
                              topic_letter(topic, handover->entry, converted),
                              topic,
                              handover->entry->id,
                              handover->entry->time_ms,
                              handover->delivery->maybe_seen,
                              conn_out(conn)};
    buf_add(session->env, message.out, subscription->opening);
    if (receiver->needs_ack && session->framing.version == STOMP_1_2) {
        char tag[DECIMAL_MAX + 1];
        add_address(&message, S("ack:"), slice_between(tag, slice_copy(format_u64(tag, handover->tag), S("@"))),
                    node_name(&subscription->node));
    }
    add_headers(&message);
    char *to = buf_reserve(session->env, message.out, message.letter.body.len + FRAME_END.len);
    buf_commit(message.out, slice_copy(slice_copy(to, message.letter.body), FRAME_END));
    if (converted->capacity > MIB) buf_free(session->env, converted);
}

static struct letter letter_heard(const struct publication *publication) {
    return (struct letter){.routing_key = publication->channel,
                           .properties = publication->letter ? publication->letter->properties : NO_PROPERTIES,
                           .body = publication->body,
                           .notes = publication->letter ? publication->letter->notes : (slice){0}};
}

static slice headers_heard(struct stomp_session *session, const struct publication *publication) {
    struct stomp_heard *heard = &session->stomp->heard[session->framing.version];
    uint64_t now_ms = session->env->now_ms;
    if (heard->number != publication->number) {
        heard->number = publication->number;
        buf_clear(&heard->headers);
        add_headers(&(struct message){session, letter_heard(publication), .id = {now_ms, publication->number},
                                      .time_ms = now_ms, .out = &heard->headers});
    }
    return buf_slice(&heard->headers);
}

static bool wants(struct stomp_subscription *subscription, const struct publication *publication) {
    if (subscription->last_heard == publication->number) return false; /* By another of its patterns. */
    subscription->last_heard = publication->number;
    if (subscription->skips_own && subscription->session->stomp->sender == subscription->session) return false;
    if (!subscription->selector) return true;
    struct letter letter = letter_heard(publication);
    return selector_matches_letter(subscription->selector, &letter);
}

/* Clients of one program give their subscriptions the same id, and so can share a whole frame. */
void stomp_hear(struct listener *listener, const struct channel *via, const struct publication *publication) {
    (void)via;
    struct stomp_subscription *subscription = CONTAINER_OF(listener, struct stomp_subscription, listener);
    struct stomp_session *session = subscription->session;
    struct conn *conn = &session->visitor.conn;
    struct fan_out *fan_out = &session->stomp->fan_out;
    if (!wants(subscription, publication) || !conn_takes_push(conn, publication->after_batch)) return;
    slice opening = subscription->opening;
    uint64_t variant = opening.len * STOMP_VERSIONS + session->framing.version;
    if (fan_out_has(fan_out, conn->net, publication, variant) &&
        memcmp(fan_out->frame.ptr, opening.ptr, opening.len) == 0) {
        conn_push(conn, fan_out->frame);
        return;
    }
    slice headers = headers_heard(session, publication);
    size_t size = opening.len + headers.len + publication->body.len + FRAME_END.len;
    char *shared =
        fan_out->number == publication->number ? NULL : fan_out_begin(fan_out, conn->net, publication, variant, size);
    char *to = shared ? shared : buf_reserve(session->env, conn_out(conn), size);
    to = slice_copy(slice_copy(slice_copy(slice_copy(to, opening), headers), publication->body), FRAME_END);
    if (shared)
        conn_push(conn, fan_out->frame);
    else
        buf_commit(&conn->out, to);
}
