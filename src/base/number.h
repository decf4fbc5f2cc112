/* number.h: integers as decimal text and as varints, on bytes that have no terminator. */
#pragma once

#include "base/base.h"

enum { DECIMAL_MAX = 21, VARINT_MAX = 10 }; /* Bytes that one number can take. */

bool parse_u64(slice text, uint64_t *value); /* Digits only. */
bool parse_i64(slice text, int64_t *value);  /* Only what format_i64 writes: no plus, no leading zero. */

static inline size_t digit_count(uint64_t value) {
    size_t count = 1;
    for (; value >= 10000; value /= 10000) count += 4;
    return count + (value >= 10) + (value >= 100) + (value >= 1000);
}

/* These return the end of what they wrote. */
char *format_u64(char *to, uint64_t value);
char *format_i64(char *to, int64_t value);

static inline char *varint_put(char *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *to++ = (char)(value | 0x80);
    *to++ = (char)value;
    return to;
}

static inline bool varint_take(slice *in, uint64_t *value) {
    uint64_t sum = 0;
    for (size_t i = 0; i < in->len && i < VARINT_MAX; i++) {
        uint8_t byte = (uint8_t)in->ptr[i];
        sum |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            *in = slice_after(*in, i + 1);
            *value = sum;
            return true;
        }
    }
    return false;
}

static inline uint64_t add_saturating(uint64_t a, uint64_t b) { return a + b < a ? UINT64_MAX : a + b; }
