#include "core/format/letter.h"

#include "base/number.h"

const struct property_form property_forms[] = {
    [CONTENT_TYPE] = {"content-type", 1},
    [CONTENT_ENCODING] = {"content-encoding", 1},
    [HEADERS] = {"headers", 4},
    [DELIVERY_MODE] = {"delivery-mode", 0, 1},
    [PRIORITY] = {"priority", 0, 1},
    [CORRELATION_ID] = {"correlation-id", 1},
    [REPLY_TO] = {"reply-to", 1},
    [EXPIRATION] = {"expiration", 1},
    [MESSAGE_ID] = {"message-id", 1},
    [TIMESTAMP] = {"timestamp", 0, 8},
    [MESSAGE_TYPE] = {"type", 1},
    [USER_ID] = {"user-id", 1},
    [APP_ID] = {"app-id", 1},
    [CLUSTER_ID] = {"cluster-id", 1},
};

#define HAS_NOTES (UINT64_C(1) << 31)

bool properties_parse(slice bytes, struct properties *properties) {
    struct cursor in = {bytes};
    unsigned flags = (unsigned)take_be(&in, 2);
    *properties = (struct properties){0};
    if (flags % property_flag(PROPERTY_COUNT - 1)) return false;
    while (flags) {
        size_t property = (size_t)__builtin_clz(flags) - 16;
        const struct property_form *form = &property_forms[property];
        properties->of[property] =
            form->length_width ? take_sized(&in, form->length_width) : take_bytes(&in, form->fixed_width);
        flags -= property_flag(property);
    }
    return !in.failed && in.rest.len == 0;
}

void properties_encode(struct env *env, struct buf *out, const struct properties *properties) {
    unsigned flags = 0;
    for (size_t i = 0; i < PROPERTY_COUNT; i++) flags |= properties->of[i].ptr ? property_flag(i) : 0;
    add_be(env, out, flags, 2);
    for (size_t i = 0; i < PROPERTY_COUNT; i++)
        if (properties->of[i].ptr) add_sized(env, out, properties->of[i], property_forms[i].length_width);
}

struct letter letter_decode(slice payload) {
    struct cursor in = {payload};
    struct letter letter = {0};
    letter.exchange = take_sized(&in, 1);
    letter.routing_key = take_sized(&in, 1);
    uint64_t length = take_be(&in, 4);
    letter.properties = take_bytes(&in, length & ~HAS_NOTES);
    letter.notes = length & HAS_NOTES ? take_sized(&in, 4) : (slice){0};
    letter.body = in.rest;
    return letter;
}

char *put_letter_head(char *to, const struct letter *letter) {
    to = put_sized(put_sized(to, letter->exchange, 1), letter->routing_key, 1);
    to = slice_copy(put_be(to, letter->properties.len | (letter->notes.len ? HAS_NOTES : 0), 4), letter->properties);
    return letter->notes.len ? put_sized(to, letter->notes, 4) : to;
}

void letter_encode_head(struct env *env, struct buf *out, const struct letter *letter) {
    buf_commit(out, put_letter_head(buf_reserve(env, out, letter_size(letter) - letter->body.len), letter));
}

void letter_set_properties(struct env *env, struct letter *letter, const struct properties *properties,
                           struct buf *room) {
    buf_clear(room);
    properties_encode(env, room, properties);
    letter->properties = buf_slice(room);
}

void letter_set_header(struct env *env, struct letter *letter, slice name, struct value value, struct buf *room) {
    struct properties properties;
    struct buf headers = {0};
    properties_parse(letter->properties, &properties);
    buf_reserve(env, &headers, properties.of[HEADERS].len + 64);
    for (struct field field; fields_next(&properties.of[HEADERS], &field);)
        if (!slice_equal(field.name, name)) add_field(env, &headers, field.name, field.value);
    if (value.type) add_field(env, &headers, name, value);
    properties.of[HEADERS] = buf_slice(&headers);
    letter_set_properties(env, letter, &properties, room);
    buf_free(env, &headers);
}

void letter_set_integer_header(struct env *env, struct letter *letter, slice name, char type, int64_t integer,
                               struct buf *room) {
    char bytes[sizeof integer];
    letter_set_header(env, letter, name, integer_value(type, integer, bytes), room);
}

slice letter_headers(const struct letter *letter) {
    struct properties properties;
    properties_parse(letter->properties, &properties);
    return properties.of[HEADERS];
}

uint64_t letter_ttl_ms(const struct letter *letter) {
    struct properties properties;
    uint64_t ttl_ms;
    if (!(load_be(letter->properties.ptr, 2) & property_flag(EXPIRATION))) return NEVER;
    properties_parse(letter->properties, &properties);
    return parse_u64(properties.of[EXPIRATION], &ttl_ms) ? ttl_ms : NEVER;
}
