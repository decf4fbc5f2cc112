/* binary.h: big-endian binary formats. Every read is checked: a cursor that runs out stays failed and gives zeroes,
 * so a decoder reads all its fields and asks once. */
#pragma once

#include "base/buf.h"

struct cursor {
    slice rest;
    bool failed;
};

static inline slice take_bytes(struct cursor *in, size_t count) {
    slice bytes = {0};
    if (!slice_take(&in->rest, count, &bytes)) *in = (struct cursor){.failed = true};
    return bytes;
}

static inline uint64_t load_be(const char *from, size_t width) {
    uint64_t value = 0;
    memcpy((char *)&value + sizeof value - width, from, width);
    return __builtin_bswap64(value);
}

static inline uint64_t take_be(struct cursor *in, size_t width) {
    slice bytes = take_bytes(in, width);
    return bytes.ptr ? load_be(bytes.ptr, width) : 0;
}

/* Bytes after a length of `width` bytes. */
static inline slice take_sized(struct cursor *in, size_t width) { return take_bytes(in, take_be(in, width)); }

/* These return the end of what they wrote. */
static inline char *put_be(char *to, uint64_t value, size_t width) {
    value = __builtin_bswap64(value);
    return mempcpy(to, (char *)&value + sizeof value - width, width);
}

static inline char *put_sized(char *to, slice bytes, size_t width) {
    return slice_copy(put_be(to, bytes.len, width), bytes);
}

static inline void add_be(struct env *env, struct buf *out, uint64_t value, size_t width) {
    buf_commit(out, put_be(buf_reserve(env, out, width), value, width));
}

static inline void add_sized(struct env *env, struct buf *out, slice bytes, size_t width) {
    buf_commit(out, put_sized(buf_reserve(env, out, width + bytes.len), bytes, width));
}

/* For bytes whose 32-bit length is not known until they are written. */
static inline size_t open_sized(struct env *env, struct buf *out) {
    add_be(env, out, 0, 4);
    return buf_len(out);
}

static inline void close_sized(struct buf *out, size_t opened) {
    put_be(out->data + out->head + opened - 4, buf_len(out) - opened, 4);
}
