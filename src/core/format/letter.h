/* letter.h: a message with an address and properties, as AMQP brings it. Exchanges route letters, and it is the
 * common view through which every other encoding is converted. Stored, it is ENCODING_LETTER:
 *
 *   | exchange: u8 length, bytes | routing key: u8 length, bytes | properties: u32 length, bytes | body |
 *
 * If the top bit of the properties' length is set, | notes: u32 length, bytes | comes before the body. */
#pragma once

#include "core/format/fields.h"

#define NO_PROPERTIES S("\0\0")

/* All of it is borrowed. */
struct letter {
    slice exchange, routing_key;
    slice properties; /* As in an AMQP content header: flags, then those that are present. */
    slice body;
    slice notes;        /* A table for the broker alone: no client sees it, or can write it. */
    bool lacks_address; /* It was converted, and its routing key is just its topic's name. */
};

enum property {
    CONTENT_TYPE,
    CONTENT_ENCODING,
    HEADERS,
    DELIVERY_MODE,
    PRIORITY,
    CORRELATION_ID,
    REPLY_TO,
    EXPIRATION,
    MESSAGE_ID,
    TIMESTAMP,
    MESSAGE_TYPE,
    USER_ID,
    APP_ID,
    CLUSTER_ID,
    PROPERTY_COUNT
};

/* Each without its length, and with a NULL pointer if it is absent. */
struct properties {
    slice of[PROPERTY_COUNT];
};

extern const struct property_form {
    const char *name;
    uint8_t length_width, fixed_width; /* One of them is 0. */
} property_forms[PROPERTY_COUNT];

static inline unsigned property_flag(size_t property) { return 0x8000U >> property; }

bool properties_parse(slice bytes, struct properties *properties); /* Does not look inside the headers. */
void properties_encode(struct env *env, struct buf *out, const struct properties *properties);

static inline size_t letter_size(const struct letter *letter) {
    return 6 + letter->exchange.len + letter->routing_key.len + letter->properties.len +
           (letter->notes.len ? 4 + letter->notes.len : 0) + letter->body.len;
}

struct letter letter_decode(slice payload);
char *put_letter_head(char *to, const struct letter *letter); /* All but the body. Returns the end. */
void letter_encode_head(struct env *env, struct buf *out, const struct letter *letter);

/* Gives the letter `properties`, which are encoded into `room`. They must not point into it. */
void letter_set_properties(struct env *env, struct letter *letter, const struct properties *properties,
                           struct buf *room);

/* Sets one header, or with a value of no type removes it. The letter must not point into `room`. */
void letter_set_header(struct env *env, struct letter *letter, slice name, struct value value, struct buf *room);
void letter_set_integer_header(struct env *env, struct letter *letter, slice name, char type, int64_t integer,
                               struct buf *room);
slice letter_headers(const struct letter *letter);
uint64_t letter_ttl_ms(const struct letter *letter); /* From its expiration, or NEVER. */
