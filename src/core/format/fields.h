/* fields.h: tables of typed values, as RabbitMQ encodes them. They are weir's form for headers and for the arguments
 * of queues, exchanges and bindings. A table here is its fields alone, without a length in front. */
#pragma once

#include "base/binary.h"

enum { FIELDS_DEPTH_MAX = 32, SHORT_TEXT_MAX = 255 };

struct value {
    char type;   /* 0 if there is none. */
    slice bytes; /* Without a length. */
};

struct field {
    slice name;
    struct value value;
};

/* The functions after this one take only tables that it has passed. */
bool fields_are_sound(slice table);

bool fields_next(slice *table, struct field *field);
bool values_next(slice *array, struct value *value);
struct value fields_find(slice table, slice name);

static inline bool value_is_text(struct value value) { return value.type == 'S' || value.type == 'x'; }

bool value_integer(struct value value, int64_t *integer); /* Of any width. */
bool value_real(struct value value, double *real);
struct value integer_value(char type, int64_t integer, char room[sizeof(int64_t)]);
bool values_equal(struct value a, struct value b); /* Numbers compare by value. */

/* A name longer than SHORT_TEXT_MAX is cut. */
void add_value(struct env *env, struct buf *out, struct value value);
void add_field(struct env *env, struct buf *out, slice name, struct value value);
void add_text_field(struct env *env, struct buf *out, slice name, slice text);
void add_integer_field(struct env *env, struct buf *out, slice name, char type, int64_t integer);
size_t open_field(struct env *env, struct buf *out, slice name, char type); /* A table or array; then close_sized. */

/* For a writer that has no env. The name must be short. */
static inline size_t text_field_size(size_t name_len, size_t text_len) { return 6 + name_len + text_len; }

static inline char *put_text_field(char *to, slice name, slice text) {
    return put_sized(put_be(put_sized(to, name, 1), 'S', 1), text, 4);
}

/* Sorted by name and with integers widened, so that tables that mean the same are the same bytes. */
void add_canonical_fields(struct env *env, struct buf *out, slice table);
