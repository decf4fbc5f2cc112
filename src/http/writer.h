/* writer.h: JSON, written as it goes. No tree is built, so a reply can be of any size and be made over several turns.
 * `name` is the member's, which needs no escaping; it is NULL in an array, at the top, and after out_name. */
#pragma once

#include "core/format/fields.h"

/* All zeroes but for `env` is an empty one. */
struct writer {
    struct env *env;
    struct buf buf;
    uint64_t arrays; /* A bit for each open level, innermost lowest. */
    bool follows;    /* A value, so that a comma comes next. */
};

void out_object(struct writer *out, const char *name);
void out_array(struct writer *out, const char *name);
void out_end(struct writer *out);
void out_name(struct writer *out, slice name); /* Of any bytes. */

void out_json(struct writer *out, const char *name, slice json);
void out_text(struct writer *out, const char *name, slice text); /* Bytes that are not UTF-8 become U+FFFD. */
void out_base64(struct writer *out, const char *name, slice bytes);
bool out_if_text(struct writer *out, const char *name, slice bytes); /* Unless they are UTF-8, writes nothing. */
void out_number(struct writer *out, const char *name, uint64_t number);
void out_signed(struct writer *out, const char *name, int64_t number);
void out_real(struct writer *out, const char *name, double real);
void out_value(struct writer *out, const char *name, struct value value);
void out_table(struct writer *out, const char *name, slice fields);

static inline void out_word(struct writer *out, const char *name, const char *word) {
    out_text(out, name, slice_of(word));
}

static inline void out_flag(struct writer *out, const char *name, bool flag) {
    out_json(out, name, flag ? S("true") : S("false"));
}

static inline void out_null(struct writer *out, const char *name) { out_json(out, name, S("null")); }

/* Null for UINT64_MAX, which stands for never, no limit and unknown. */
static inline void out_optional(struct writer *out, const char *name, uint64_t number) {
    if (number == UINT64_MAX)
        out_null(out, name);
    else
        out_number(out, name, number);
}

/* Bytes that are no part of the JSON. What follows them starts afresh. */
static inline void out_plain(struct writer *out, slice bytes) {
    buf_add(out->env, &out->buf, bytes);
    out->follows = false;
}
