#include "core/format/message.h"

#include <murmurhash.h>

#include "base/number.h"

#define CLASH_PREFIX "header."

enum { HEADERS_MAX = 64 << 10 }; /* Headers share one frame, and clients refuse a large one. */

/* | type | digits | \r\n |, which weir wrote or checked itself. */
static size_t take_resp_number(slice *in) {
    const char *end = memchr(in->ptr, '\r', in->len);
    uint64_t number = 0;
    parse_u64(slice_between(in->ptr + 1, end), &number);
    *in = slice_after(*in, (size_t)(end + 2 - in->ptr));
    return number;
}

static slice take_resp_text(slice *in) {
    size_t len = take_resp_number(in);
    slice text = {in->ptr, len};
    *in = slice_after(*in, len + 2);
    return text;
}

static bool next_pair(slice *pairs, slice *name, slice *text) {
    if (pairs->len == 0) return false;
    *name = take_resp_text(pairs);
    *text = take_resp_text(pairs);
    return true;
}

/* Which field is the body: the first one called so, or else the only one. */
static const char *body_field(slice pairs, size_t count) {
    for (slice name, text; next_pair(&pairs, &name, &text);)
        if (count == 1 || slice_equal(name, S("body"))) return name.ptr;
    return NULL;
}

static void add_json_body(struct env *env, struct buf *out, slice pairs) {
    struct buf table = {0};
    for (slice name, text; next_pair(&pairs, &name, &text);) add_text_field(env, &table, name, text);
    add_value_as_json(env, out, (struct value){'F', buf_slice(&table)});
    buf_free(env, &table);
}

bool add_header_if_room(struct env *env, struct buf *headers, slice name, slice text) {
    bool fits = name.len <= SHORT_TEXT_MAX && buf_len(headers) + text.len <= HEADERS_MAX;
    if (fits) add_text_field(env, headers, name, text);
    return fits;
}

static void fields_as_letter(struct env *env, slice pairs, struct letter *letter, struct buf *room) {
    size_t count = take_resp_number(&pairs) / 2;
    const char *body_name = body_field(pairs, count);
    struct buf headers = {0};
    int64_t omitted = 0;
    for (slice rest = pairs, name, text; next_pair(&rest, &name, &text);) {
        if (name.ptr == body_name) letter->body = text;
        if (name.ptr == body_name && !slice_equal(name, S("body")) && name.len <= HEADERS_MAX)
            add_text_field(env, &headers, BODY_NAME_HEADER, name);
        if (name.ptr == body_name) continue;
        omitted += !add_header_if_room(env, &headers, slice_equal(name, S("key")) ? KEY_HEADER : name, text);
    }
    if (omitted) add_integer_field(env, &headers, OMITTED_HEADER, 'l', omitted);
    struct properties properties = {{[HEADERS] = buf_slice(&headers), [DELIVERY_MODE] = S("\2")}};
    if (!body_name) properties.of[CONTENT_TYPE] = S("application/json");
    properties_encode(env, room, &properties);
    size_t properties_len = buf_len(room);
    if (!body_name) add_json_body(env, room, pairs);
    if (!body_name) letter->body = slice_after(buf_slice(room), properties_len);
    letter->properties = (slice){buf_slice(room).ptr, properties_len};
    buf_free(env, &headers);
}

void converter_init(struct converter *converter, struct env *env) {
    *converter = (struct converter){env, {.arena = {env}, .member_arena = {env}}, {env}};
}

void converter_free(struct converter *converter) {
    opened_parcel_free(&converter->opened);
    arena_free(&converter->keys);
}

static bool is_letter(const struct entry *entry) {
    return entry->encoding == ENCODING_LETTER || entry->encoding == ENCODING_LETTERS;
}

static struct letter letter_in(const struct entry *entry) {
    return letter_decode(entry->encoding == ENCODING_LETTER ? entry->payload : entry_alone(*entry).payload);
}

struct letter message_as_letter(struct converter *converter, uint64_t topic_id, slice topic_name,
                                const struct entry *entry, struct buf *room) {
    if (is_letter(entry)) return letter_in(entry);
    struct letter letter = {.properties = NO_PROPERTIES, .body = entry_alone(*entry).payload};
    buf_clear(room);
    if (entry->encoding == ENCODING_FIELDS) fields_as_letter(converter->env, entry->payload, &letter, room);
    if (entry->encoding == ENCODING_PARCEL) letter = parcel_as_letter(&converter->opened, topic_id, entry, room);
    letter.routing_key = (slice){topic_name.ptr, MIN(topic_name.len, SHORT_TEXT_MAX)};
    letter.lacks_address = true;
    return letter;
}

static slice letter_key(const struct letter *letter, slice headers) {
    struct value key = fields_find(headers, KEY_HEADER);
    return value_is_text(key)                                  ? key.bytes
           : letter->routing_key.len && !letter->lacks_address ? letter->routing_key
                                                               : (slice){0};
}

static slice key_of(struct converter *converter, const struct entry *entry) {
    slice pairs = entry->payload, name, text;
    struct letter letter;
    struct parcel parcel;
    switch (entry->encoding) {
    case ENCODING_LETTER:
    case ENCODING_LETTERS: letter = letter_in(entry); return letter_key(&letter, letter_headers(&letter));
    case ENCODING_PARCEL:
        arena_reset(&converter->keys);
        return parcel_decode(&converter->keys, entry->payload, &parcel) ? parcel_key(&converter->keys, parcel.metadata)
                                                                        : (slice){0};
    case ENCODING_FIELDS:
        for (take_resp_number(&pairs); next_pair(&pairs, &name, &text);)
            if (slice_equal(name, S("key"))) return text;
        return (slice){0};
    default: return (slice){0};
    }
}

uint32_t key_hash(slice key) {
    uint32_t hash;
    if (!key.ptr) key = S("NONE_KEY");
    lmmh_x86_32(key.ptr, (unsigned)key.len, 0, &hash);
    return hash & INT32_MAX;
}

bool message_key_hash(struct converter *converter, const struct entry *entry, uint32_t *hash) {
    slice key = key_of(converter, entry);
    *hash = key_hash(key);
    return key.ptr;
}

bool message_has_group(struct converter *converter, const struct entry *entry) {
    if (!is_letter(entry)) return key_of(converter, entry).ptr;
    struct letter letter = letter_in(entry);
    return value_is_text(fields_find(letter_headers(&letter), KEY_HEADER));
}

uint16_t message_slot(struct converter *converter, const struct entry *entry) {
    return (uint16_t)(entry->slot ? entry->slot - 1 : key_hash(key_of(converter, entry)) % KEY_SLOTS);
}

struct flattening {
    struct env *env;
    void (*visit)(void *context, slice name, slice text);
    void *context;
    bool avoids_clashes; /* With the names of the body and the key. */
    size_t count;
    struct buf text;
};

static void emit(struct flattening *flat, slice name, struct value value) {
    buf_clear(&flat->text);
    if (!value_is_text(value)) add_value_as_json(flat->env, &flat->text, value);
    flat->visit(flat->context, name, value_is_text(value) ? value.bytes : buf_slice(&flat->text));
    flat->count++;
}

static void emit_headers(struct flattening *flat, slice headers) {
    for (struct field field; fields_next(&headers, &field);) {
        if (value_is_text(field.value) &&
            (slice_equal(field.name, KEY_HEADER) || slice_equal(field.name, BODY_NAME_HEADER)))
            continue;
        if (flat->avoids_clashes && slice_equal(field.name, S("body"))) field.name = S(CLASH_PREFIX "body");
        if (flat->avoids_clashes && slice_equal(field.name, S("key"))) field.name = S(CLASH_PREFIX "key");
        emit(flat, field.name, field.value);
    }
}

static void emit_properties(struct flattening *flat, const struct properties *properties) {
    for (size_t i = 0; i < PROPERTY_COUNT; i++) {
        const struct property_form *form = &property_forms[i];
        if (!properties->of[i].ptr || i == HEADERS || i == DELIVERY_MODE) continue;
        emit(flat, slice_of(form->name),
             (struct value){(char)(form->length_width       ? 'S'
                                   : form->fixed_width == 1 ? 'B'
                                                            : 'T'),
                            properties->of[i]});
    }
    emit_headers(flat, properties->of[HEADERS]);
    buf_free(flat->env, &flat->text);
}

size_t letter_flatten(struct env *env, const struct letter *letter, void (*visit)(void *, slice, slice),
                      void *context) {
    struct flattening flat = {env, visit, context, .avoids_clashes = true};
    struct properties properties;
    properties_parse(letter->properties, &properties);
    struct value body_name = fields_find(properties.of[HEADERS], BODY_NAME_HEADER);
    slice key = letter_key(letter, properties.of[HEADERS]);

    emit(&flat, value_is_text(body_name) ? body_name.bytes : S("body"), (struct value){'S', letter->body});
    if (key.ptr) emit(&flat, S("key"), (struct value){'S', key});
    emit_properties(&flat, &properties);
    return flat.count;
}

slice letter_visit_headers(struct env *env, const struct letter *letter, void (*visit)(void *, slice, slice),
                           void *context) {
    struct properties properties;
    properties_parse(letter->properties, &properties);
    emit_properties(&(struct flattening){env, visit, context}, &properties);
    return letter_key(letter, properties.of[HEADERS]);
}
