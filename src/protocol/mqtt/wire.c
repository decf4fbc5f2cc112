#include "protocol/mqtt/wire.h"

#include "base/text.h"
#include "base/utf8.h"

#define IN(type) (1U << (type))
#define IN_MESSAGES (IN(PUBLISH) | IN(WILL))
#define IN_ACKS (IN(PUBACK) | IN(PUBREC) | IN(PUBREL) | IN(PUBCOMP))

/* The forms that are numbers of a fixed width have that width as their value. */
enum form { UNKNOWN, FLAG, SHORT, VARIABLE, LONG, TEXT, BYTES, PAIR };

static const struct property_rule {
    enum form form;
    unsigned packets; /* In which a client may send it. */
    bool never_zero;
} rules[MQTT_PROPERTY_COUNT] = {
    [PAYLOAD_FORMAT] = {FLAG, IN_MESSAGES},
    [MESSAGE_EXPIRY] = {LONG, IN_MESSAGES},
    [PAYLOAD_TYPE] = {TEXT, IN_MESSAGES},
    [RESPONSE_TOPIC] = {TEXT, IN_MESSAGES},
    [CORRELATION_DATA] = {BYTES, IN_MESSAGES},
    [SUBSCRIPTION_ID] = {VARIABLE, IN(SUBSCRIBE), true},
    [SESSION_EXPIRY] = {LONG, IN(CONNECT) | IN(DISCONNECT)},
    [AUTHENTICATION_METHOD] = {TEXT, IN(CONNECT)},
    [AUTHENTICATION_DATA] = {BYTES, IN(CONNECT)},
    [REQUEST_PROBLEM_INFORMATION] = {FLAG, IN(CONNECT)},
    [WILL_DELAY] = {LONG, IN(WILL)},
    [REQUEST_RESPONSE_INFORMATION] = {FLAG, IN(CONNECT)},
    [SERVER_REFERENCE] = {TEXT, IN(DISCONNECT)},
    [REASON_STRING] = {TEXT, IN_ACKS | IN(DISCONNECT)},
    [RECEIVE_MAXIMUM] = {SHORT, IN(CONNECT), true},
    [TOPIC_ALIAS_MAXIMUM] = {SHORT, IN(CONNECT)},
    [TOPIC_ALIAS] = {SHORT, IN(PUBLISH)},
    [USER_PROPERTY] = {PAIR, ~0U},
    [MAXIMUM_PACKET_SIZE] = {LONG, IN(CONNECT), true},
};

bool mqtt_is_text(slice bytes) {
    return bytes.len == 0 || (bytes.len <= UINT16_MAX && !memchr(bytes.ptr, 0, bytes.len) && is_utf8(bytes));
}

slice mqtt_take_text(struct cursor *in) {
    slice text = take_sized(in, 2);
    if (!mqtt_is_text(text)) *in = (struct cursor){.failed = true};
    return text;
}

static uint32_t take_varint(struct cursor *in) {
    slice start = {in->rest.ptr, MIN(in->rest.len, 4)};
    uint64_t value = 0;
    if (!varint_take(&start, &value)) *in = (struct cursor){.failed = true};
    if (!in->failed) in->rest = slice_after(in->rest, (size_t)(start.ptr - in->rest.ptr));
    return (uint32_t)value;
}

static struct mqtt_field take_field(struct cursor *in) {
    slice start = in->rest;
    struct mqtt_field field = {(enum mqtt_property)take_be(in, 1)};
    enum form form = field.id < MQTT_PROPERTY_COUNT ? rules[field.id].form : UNKNOWN;
    if (form == UNKNOWN) in->failed = true;
    if (form == FLAG || form == SHORT || form == LONG) field.number = (uint32_t)take_be(in, form);
    if (form == VARIABLE) field.number = take_varint(in);
    if (form == PAIR) field.name = take_sized(in, 2);
    if (form >= TEXT) field.text = take_sized(in, 2);
    field.whole = (slice){start.ptr, start.len - in->rest.len};
    return field;
}

bool mqtt_next_field(slice *properties, struct mqtt_field *field) {
    struct cursor in = {*properties};
    if (properties->len == 0) return false;
    *field = take_field(&in);
    *properties = in.rest;
    return true;
}

static bool has_wildcard(slice name) { return memchr(name.ptr, '+', name.len) || memchr(name.ptr, '#', name.len); }

static enum reason refuse(struct fault *fault, enum reason reason, const struct mqtt_field *field, const char *why) {
    fail(fault, "the property 0x%02x %s", field->id, why);
    return reason;
}

enum reason mqtt_take_properties(struct cursor *in, enum packet_type type, struct mqtt_properties *properties,
                                 struct fault *fault) {
    properties->present = 0;
    properties->all = take_bytes(in, take_varint(in));
    for (struct cursor fields = {properties->all}; fields.rest.len > 0;) {
        struct mqtt_field field = take_field(&fields);
        if (fields.failed) return refuse(fault, MALFORMED_PACKET, &field, "is unknown or cut short");
        const struct property_rule *rule = &rules[field.id];
        if (!(rule->packets & IN(type)))
            return refuse(fault, field.id == SUBSCRIPTION_ID ? PROTOCOL_ERROR : MALFORMED_PACKET, &field,
                          "does not belong in this packet");
        if (rule->form != BYTES && !(mqtt_is_text(field.name) && mqtt_is_text(field.text)))
            return refuse(fault, MALFORMED_PACKET, &field, "is not UTF-8, or holds U+0000");
        if (field.id != USER_PROPERTY && mqtt_has(properties, field.id))
            return refuse(fault, PROTOCOL_ERROR, &field, "comes twice");
        if ((rule->never_zero && field.number == 0) || (rule->form == FLAG && field.number > 1) ||
            (field.id == RESPONSE_TOPIC && (field.text.len == 0 || has_wildcard(field.text))))
            return refuse(fault, PROTOCOL_ERROR, &field, "has a value that is not allowed");
        properties->present |= UINT64_C(1) << field.id;
        properties->numbers[field.id] = field.number;
    }
    return SUCCESS;
}

char *mqtt_put_swapped(char *to, slice name) {
    _Static_assert(('.' ^ 1) == '/', "they differ in the lowest bit");
    for (size_t i = 0; i < name.len; i++) to[i] = (char)(name.ptr[i] ^ ((name.ptr[i] | 1) == '/'));
    return to + name.len;
}

bool mqtt_is_topic(slice name) {
    bool is_plain = true;
    if (name.len == 0 || name.len > MQTT_NAME_MAX) return false;
    for (size_t i = 0; i < name.len; i++) is_plain &= (signed char)name.ptr[i] > '+';
    return is_plain || (!has_wildcard(name) && mqtt_is_text(name));
}

bool mqtt_filter_pattern(slice filter, struct mqtt_name *room, slice *pattern, bool *is_shared) {
    *is_shared = take_prefix(&filter, S("$share/"));
    if (*is_shared) {
        slice group = take_item(&filter, '/');
        if (group.len == 0 || has_wildcard(group)) return false;
    }
    if (filter.len == 0 || filter.len > MQTT_NAME_MAX) return false;
    char *to = room->text;
    while (filter.ptr) {
        slice level = take_item(&filter, '/');
        if (has_wildcard(level) && (level.len > 1 || (level.ptr[0] == '#' && filter.ptr))) return false;
        if (slice_equal(level, S("*")) || (level.len > 0 && level.ptr[0] == '\\')) *to++ = '\\';
        to = mqtt_put_swapped(to, slice_equal(level, S("+")) ? S("*") : level);
        if (filter.ptr) *to++ = '.';
    }
    *pattern = slice_between(room->text, to);
    return pattern->len <= MQTT_NAME_MAX;
}
