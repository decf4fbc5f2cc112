/* message.h: a message keeps the encoding that it arrived in, so that its own protocol sends it on without decoding.
 * For any other it is converted: from each encoding to a letter, and from a letter to what that protocol wants. */
#pragma once

#include "core/format/letter.h"
#include "store/block.h"

/* These numbers are on disk. */
enum encoding {
    ENCODING_BODY,   /* Just a body. */
    ENCODING_FIELDS, /* Names and values in turn, as a RESP array of bulk strings. */
    ENCODING_LETTER,
};

/* One that had no address is addressed to `topic_name`. It points into the entry, the name and `room`. */
struct letter message_as_letter(struct env *env, const struct entry *entry, slice topic_name, struct buf *room);

/* What a limit on bytes counts of it. */
static inline size_t message_size(const struct entry *entry) {
    return entry->encoding == ENCODING_LETTER ? letter_decode(entry->payload).body.len : entry->payload.len;
}

/* Calls `visit` for the body, the key, each property and each header, as names and text; returns how many. */
size_t letter_flatten(struct env *env, const struct letter *letter,
                      void (*visit)(void *context, slice name, slice text), void *context);

/* json.c. Bytes that are not UTF-8 become {"base64": "..."}. */
void add_value_as_json(struct env *env, struct buf *out, struct value value);
