/* message.h: a message keeps the encoding that it arrived in, so that its own protocol sends it on without decoding.
 * For any other it is converted: from each encoding to a letter, and from a letter to what that protocol wants. */
#pragma once

#include "base/utf8.h"
#include "core/format/bodies.h"
#include "core/format/parcel.h"

#define KEY_HEADER S("x-key")
#define BODY_NAME_HEADER S("x-body-field") /* What the body was called, if not `body`. */
#define MQTT_NOTE S("mqtt")                /* A letter that has it came by MQTT, so its reply-to names a channel. */
#define OMITTED_HEADER S("x-omitted-fields")

enum { KEY_SLOTS = 65536 };

/* These numbers are on disk. */
enum encoding {
    ENCODING_BODY,   /* Just a body. */
    ENCODING_FIELDS, /* Names and values in turn, as a RESP array of bulk strings. */
    ENCODING_LETTER,
    ENCODING_PARCEL,
    ENCODING_BODIES, /* See bodies.h for these two. */
    ENCODING_LETTERS,
};

static inline bool entry_is_bundle(const struct entry *entry) {
    return entry->encoding == ENCODING_BODIES || entry->encoding == ENCODING_LETTERS;
}

/* A member of a bundle as if it had been stored by itself. Any other entry stays as it is. */
static inline struct entry entry_alone(struct entry entry) {
    if (!entry_is_bundle(&entry)) return entry;
    entry.payload = bodies_run(&entry, 1);
    entry.payload.len--;
    entry.encoding = entry.encoding == ENCODING_BODIES ? ENCODING_BODY : ENCODING_LETTER;
    entry.member = entry.span = 0;
    return entry;
}

struct converter {
    struct env *env;
    struct opened_parcel opened;
    struct arena keys;
};

void converter_init(struct converter *converter, struct env *env);
void converter_free(struct converter *converter); /* Leaves it usable. */

/* One that had no address is addressed to its topic. It points into the entry, the name, `room`, and the converter
 * until that is used again. */
struct letter message_as_letter(struct converter *converter, uint64_t topic_id, slice topic_name,
                                const struct entry *entry, struct buf *room);

/* Murmur3, as Pulsar's clients expect. Returns whether it has a key; without one it has a fixed hash. */
bool message_key_hash(struct converter *converter, const struct entry *entry, uint32_t *hash);
bool message_has_group(struct converter *converter, const struct entry *entry); /* A key, but no mere routing key. */
uint32_t key_hash(slice key);
uint16_t message_slot(struct converter *converter, const struct entry *entry);

/* What a limit on bytes counts of it. */
static inline size_t message_size(const struct entry *entry) {
    struct entry alone = entry_alone(*entry);
    return alone.encoding == ENCODING_LETTER ? letter_decode(alone.payload).body.len
                                             : alone.payload.len / entry_span(&alone);
}

/* Calls `visit` for the body, the key, each property and each header, as names and text; returns how many. */
size_t letter_flatten(struct env *env, const struct letter *letter,
                      void (*visit)(void *context, slice name, slice text), void *context);

/* For those whose messages are a key, headers of text and a body. The key has a NULL pointer if there is none. */
slice letter_visit_headers(struct env *env, const struct letter *letter,
                           void (*visit)(void *context, slice name, slice text),
                           void *context); /* Properties too. Returns the key. */

/* For the formats' own files. */
bool add_header_if_room(struct env *env, struct buf *headers, slice name, slice text);
slice decoded_key(struct arena *arena, ProtobufCBinaryData key, bool is_base64);

/* json.c. Bytes that are not UTF-8 become {"base64": "..."}. */
void add_value_as_json(struct env *env, struct buf *out, struct value value);
