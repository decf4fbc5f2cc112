/* wire.h: RESP's smallest pieces. Each function returns the end of what it wrote. */
#pragma once

#include "base/number.h"

#define WIRE_HEAD_MAX ((size_t)DECIMAL_MAX + 3)

static inline char *wire_crlf(char *to) { return slice_copy(to, S("\r\n")); }

/* | type | number | \r\n | */
static inline char *wire_head(char *to, char type, uint64_t number) {
    *to++ = type;
    if (number >= 10) return wire_crlf(format_u64(to, number));
    *to++ = (char)('0' + number);
    return wire_crlf(to);
}

static inline size_t wire_bulk_size(slice bytes) { return digit_count(bytes.len) + bytes.len + 5; }

static inline char *wire_bulk(char *to, slice bytes) {
    return wire_crlf(slice_copy(wire_head(to, '$', bytes.len), bytes));
}
