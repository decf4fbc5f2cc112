/* message.c: between MQTT's messages and letters. Other protocols see the letter's properties and headers. MQTT's own
 * subscribers are sent what its notes hold, which is exact:
 *
 *   mqtt:       | PUBLISH's flags: u8 | sender: u64 | the properties that are passed on |
 *   mqtt-grant: | QoS << 1 | retain: u8 | subscription identifiers |, on a copy for one subscriber */
#include "base/text.h"
#include "core/routing/post.h"
#include "protocol/mqtt/client.h"

#define GRANT_NOTE S("mqtt-grant")

/* The properties that have a place of their own on both sides. */
static const struct twin {
    enum mqtt_property id;
    enum property property;
} twins[] = {{PAYLOAD_TYPE, CONTENT_TYPE}, {CORRELATION_DATA, CORRELATION_ID}, {RESPONSE_TOPIC, REPLY_TO}};

static bool is_passed_on(enum mqtt_property id) {
    return id != MESSAGE_EXPIRY && id != TOPIC_ALIAS && id != WILL_DELAY;
}

/* Returns whether there was room for it. */
static bool convert_field(struct mqtt *mqtt, struct mqtt_field field, struct properties *converted,
                          struct mqtt_name *room) {
    for (const struct twin *twin = twins; twin < twins + COUNT_OF(twins); twin++) {
        if (twin->id != field.id) continue;
        field.name = slice_of(property_forms[twin->property].name);
        if (field.text.len > SHORT_TEXT_MAX) break;
        converted->of[twin->property] = field.id == RESPONSE_TOPIC ? mqtt_swapped(field.text, room) : field.text;
        return true;
    }
    return !field.name.ptr || add_header_if_room(mqtt->broker->env, &mqtt->headers, field.name, field.text);
}

static slice convert_properties(struct mqtt *mqtt, const struct mqtt_properties *properties, slice delivery_mode) {
    struct env *env = mqtt->broker->env;
    struct properties converted = {{[DELIVERY_MODE] = delivery_mode}};
    struct mqtt_name room;
    char digits[DECIMAL_MAX];
    int64_t omitted = 0;
    slice rest = properties->all;
    buf_clear(&mqtt->headers);
    for (struct mqtt_field field; mqtt_next_field(&rest, &field);) {
        if (is_passed_on(field.id)) buf_add(env, &mqtt->notes, field.whole);
        if (field.id == MESSAGE_EXPIRY)
            converted.of[EXPIRATION] = slice_between(digits, format_u64(digits, field.number * UINT64_C(1000)));
        omitted += !convert_field(mqtt, field, &converted, &room);
    }
    if (omitted) add_integer_field(env, &mqtt->headers, OMITTED_HEADER, 'l', omitted);
    if (buf_len(&mqtt->headers)) converted.of[HEADERS] = buf_slice(&mqtt->headers);
    buf_clear(&mqtt->properties);
    properties_encode(env, &mqtt->properties, &converted);
    return buf_slice(&mqtt->properties);
}

struct letter mqtt_make_letter(struct mqtt_client *client, slice channel, slice body, unsigned flags,
                               const struct mqtt_properties *properties) {
    struct mqtt *mqtt = client->mqtt;
    struct env *env = mqtt_env(client);
    slice encoded = flags & 6 ? S("\x10\0\2") : S("\x10\0\1"); /* Just a delivery mode: persistent above QoS 0. */
    buf_clear(&mqtt->notes);
    char *to = put_sized(buf_reserve(env, &mqtt->notes, 32), MQTT_NOTE, 1);
    to = put_be(put_be(to, 'x', 1), 0, 4);
    size_t opened = (size_t)(to - mqtt->notes.data);
    buf_commit(&mqtt->notes, put_be(put_be(to, flags, 1), client->mailbox->object.id, 8));
    if (properties->all.len) encoded = convert_properties(mqtt, properties, slice_after(encoded, 2));
    close_sized(&mqtt->notes, opened);
    return (struct letter){S("amq.topic"), channel, encoded, body, buf_slice(&mqtt->notes)};
}

/* Another protocol's message has whatever QoS a subscription asks for. */
struct mqtt_message mqtt_message_of(const struct letter *letter, uint64_t ttl_ms) {
    struct cursor note = {letter->notes.len ? fields_find(letter->notes, MQTT_NOTE).bytes : (slice){0}};
    if (note.rest.len == 0) return (struct mqtt_message){*letter, ttl_ms, .qos = 2};
    uint64_t flags = take_be(&note, 1), sender = take_be(&note, 8);
    return (struct mqtt_message){*letter, ttl_ms, sender, note.rest, flags >> 1 & 3, flags & PUBLISH_RETAIN, true};
}

struct conversion {
    struct env *env;
    struct buf *out;
    uint64_t present;
};

static bool add_twin(struct conversion *conversion, slice name, slice text) {
    for (const struct twin *twin = twins; twin < twins + COUNT_OF(twins); twin++) {
        if (!slice_equal(name, slice_of(property_forms[twin->property].name))) continue;
        if (twin->id == RESPONSE_TOPIC && text.len > strlen("/topic/"))
            take_prefix(&text, S("/topic/")); /* As STOMP names a channel. */
        bool suits = twin->id == RESPONSE_TOPIC ? mqtt_is_topic(text)
                     : twin->id == PAYLOAD_TYPE ? mqtt_is_text(text)
                                                : text.len <= UINT16_MAX;
        if (!suits || conversion->present >> twin->id & 1) return false;
        struct mqtt_name room;
        conversion->present |= UINT64_C(1) << twin->id;
        add_be(conversion->env, conversion->out, twin->id, 1);
        add_sized(conversion->env, conversion->out, twin->id == RESPONSE_TOPIC ? mqtt_swapped(text, &room) : text, 2);
        return true;
    }
    return false;
}

/* What is not text to MQTT becomes JSON, and is left out if even that will not do. */
static void add_user_property(struct conversion *conversion, slice name, slice text) {
    struct buf json = {0};
    if (!mqtt_is_text(text)) {
        add_value_as_json(conversion->env, &json, (struct value){'S', text});
        text = buf_slice(&json);
    }
    if (mqtt_is_text(name) && text.len <= UINT16_MAX) {
        add_be(conversion->env, conversion->out, USER_PROPERTY, 1);
        add_sized(conversion->env, conversion->out, name, 2);
        add_sized(conversion->env, conversion->out, text, 2);
    }
    buf_free(conversion->env, &json);
}

static void on_header(void *conversion, slice name, slice text) {
    if (!slice_equal(name, slice_of(property_forms[EXPIRATION].name)) && !add_twin(conversion, name, text))
        add_user_property(conversion, name, text);
}

slice mqtt_passed_properties(struct mqtt *mqtt, struct mqtt_message *message) {
    if (message->has_properties) return message->properties;
    struct conversion conversion = {mqtt->broker->env,
                                    message == &mqtt->heard.message ? &mqtt->heard.converted : &mqtt->converted};
    buf_clear(conversion.out);
    slice key = letter_visit_headers(conversion.env, &message->letter, on_header, &conversion);
    if (key.ptr && key.ptr != message->letter.routing_key.ptr) add_user_property(&conversion, KEY_HEADER, key);
    message->has_properties = true;
    return message->properties = buf_slice(conversion.out);
}

void mqtt_post_granted(struct topic *topic, const struct mqtt_message *message, struct grant grant) {
    struct env *env = topic_broker(topic)->env;
    struct letter letter = message->letter;
    struct buf room = {0}, properties = {0};
    size_t opened = open_field(env, &room, GRANT_NOTE, 'x');
    add_be(env, &room, (unsigned)grant.qos << 1 | grant.retain, 1);
    buf_add(env, &room, grant.identifiers);
    close_sized(&room, opened);
    buf_add(env, &room, letter.notes);
    size_t notes_len = buf_len(&room);
    buf_add(env, &room, letter.body); /* It may lie in a group's topic. */
    letter.notes = (slice){room.data, notes_len};
    letter.body = slice_after(buf_slice(&room), notes_len);
    if (message->ttl_ms != NEVER) {
        struct properties aged;
        char digits[DECIMAL_MAX];
        properties_parse(letter.properties, &aged);
        aged.of[EXPIRATION] = slice_between(digits, format_u64(digits, message->ttl_ms));
        letter_set_properties(env, &letter, &aged, &properties);
    }
    post_to_topic(topic, &letter);
    buf_free(env, &room);
    buf_free(env, &properties);
}

bool mqtt_noted_grant(const struct letter *letter, struct grant *grant) {
    slice note = fields_find(letter->notes, GRANT_NOTE).bytes;
    if (note.len) *grant = (struct grant){(uint8_t)note.ptr[0] >> 1, note.ptr[0] & 1, slice_after(note, 1)};
    return note.len > 0;
}
