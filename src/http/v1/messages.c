/* messages.c: a message as JSON, both ways. */
#include "base/number.h"
#include "http/v1/v1.h"

static const char *const property_names[PROPERTY_COUNT] = {
    [CONTENT_TYPE] = "content_type",
    [CONTENT_ENCODING] = "content_encoding",
    [DELIVERY_MODE] = "delivery_mode",
    [PRIORITY] = "priority",
    [CORRELATION_ID] = "correlation_id",
    [REPLY_TO] = "reply_to",
    [EXPIRATION] = "expiration",
    [MESSAGE_ID] = "message_id",
    [TIMESTAMP] = "timestamp",
    [MESSAGE_TYPE] = "type",
    [USER_ID] = "user_id",
    [APP_ID] = "app_id",
    [CLUSTER_ID] = "cluster_id",
    [HEADERS] = "headers",
};

void out_id(struct writer *out, const char *name, struct message_id id) {
    char text[2 * DECIMAL_MAX + 3] = "\"";
    char *end = format_u64(slice_copy(format_u64(text + 1, id.ms), S("-")), id.seq);
    out_json(out, name, slice_between(text, slice_copy(end, S("\""))));
}

/* But the headers. */
static void out_properties(struct writer *out, const struct properties *properties) {
    out_object(out, "properties");
    for (size_t i = 0; i < PROPERTY_COUNT; i++) {
        slice value = properties->of[i];
        if (!value.ptr || i == HEADERS) continue;
        if (property_forms[i].fixed_width)
            out_number(out, property_names[i], load_be(value.ptr, value.len));
        else
            out_text(out, property_names[i], value);
    }
    out_end(out);
}

/* A text is not cut inside a character. */
static slice cut_body(slice body, size_t body_max) {
    size_t len = MIN(body.len, body_max);
    while (len < body.len && len > 0 && body_max - len < 3 && (body.ptr[len] & 0xc0) == 0x80) len--;
    return (slice){body.ptr, len};
}

void out_letter(struct writer *out, const struct letter *letter, size_t body_max) {
    slice body = cut_body(letter->body, body_max);
    if (!letter->lacks_address) {
        out_text(out, "exchange", letter->exchange);
        out_text(out, "routing_key", letter->routing_key);
    }
    if (!slice_equal(letter->properties, NO_PROPERTIES)) {
        struct properties properties;
        properties_parse(letter->properties, &properties);
        struct value key = fields_find(properties.of[HEADERS], KEY_HEADER);
        if (value_is_text(key)) out_text(out, "key", key.bytes);
        out_properties(out, &properties);
        out_object(out, "headers");
        for (struct field field; properties.of[HEADERS].len > 0 && fields_next(&properties.of[HEADERS], &field);) {
            if (value_is_text(key) && slice_equal(field.name, KEY_HEADER)) continue;
            out_name(out, field.name);
            out_value(out, NULL, field.value);
        }
        out_end(out);
    }
    out_number(out, "size", letter->body.len);
    if (body.len < letter->body.len) out_flag(out, "truncated", true);
    if (!out_if_text(out, "body", body)) out_base64(out, "body_base64", body);
}

struct letter request_letter(struct request *request, const struct topic *topic, const struct entry *entry) {
    struct buf *room = &request->http->converted;
    if (room->capacity > MIB) buf_free(request->env, room);
    return topic_letter(topic, entry, room);
}

void out_entry(struct request *request, const struct topic *topic, const struct entry *entry, size_t body_max) {
    struct letter letter = request_letter(request, topic, entry);
    out_number(&request->out, "offset", entry->offset);
    out_id(&request->out, "id", entry->id);
    out_number(&request->out, "time_ms", entry->time_ms);
    out_letter(&request->out, &letter, body_max);
}

void read_properties(const struct form *form, json_t *object, struct properties *properties) {
    struct form inner = {object, form->arena, form->fault};
    if (!object || (json_is_array(object) && json_array_size(object) == 0)) return;
    form_allows(&inner, "content_type content_encoding delivery_mode priority correlation_id reply_to expiration "
                        "message_id timestamp type user_id app_id cluster_id headers");
    for (size_t i = 0; i < PROPERTY_COUNT; i++) {
        size_t width = property_forms[i].fixed_width;
        if (!form_member(&inner, property_names[i])) continue;
        if (width) {
            char *bytes = arena_alloc(form->arena, width);
            int64_t number = form_integer(&inner, property_names[i], 0, 0, width == 1 ? UINT8_MAX : INT64_MAX);
            properties->of[i] = slice_between(bytes, put_be(bytes, (uint64_t)number, width));
        } else {
            properties->of[i] = (i == HEADERS ? form_table : form_short_text)(&inner, property_names[i]);
        }
    }
}

slice envelope_encode(struct arena *arena, struct envelope envelope) {
    struct buf headers = {0}, encoded = {0};
    if (envelope.key.ptr) add_text_field(arena->env, &headers, KEY_HEADER, envelope.key);
    buf_add(arena->env, &headers, envelope.headers);
    buf_add(arena->env, &headers, envelope.properties.of[HEADERS]);
    envelope.properties.of[HEADERS] = buf_len(&headers) ? buf_slice(&headers) : (slice){0};
    properties_encode(arena->env, &encoded, &envelope.properties);
    slice properties = arena_join(arena, (slice[]){buf_slice(&encoded)}, 1);
    buf_free(arena->env, &headers);
    buf_free(arena->env, &encoded);
    return properties;
}
