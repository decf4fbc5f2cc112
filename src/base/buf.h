/* buf.h: a growing run of bytes, added at the back and consumed from the front. All zeroes is an empty one. */
#pragma once

#include <stdarg.h>

#include "base/env.h"

struct buf {
    char *data;
    size_t head, tail, capacity;
};

void buf_grow(struct env *env, struct buf *buf, size_t room);
void buf_free(struct env *env, struct buf *buf);                             /* Leaves it empty and usable. */
char *buf_open_gap(struct env *env, struct buf *buf, size_t at, size_t len); /* These move the shorter side. */
void buf_close_gap(struct buf *buf, size_t at, size_t len);
void buf_printf(struct env *env, struct buf *buf, const char *format, ...) PRINTF_LIKE(3);

static inline size_t buf_len(const struct buf *buf) { return buf->tail - buf->head; }

static inline slice buf_slice(const struct buf *buf) {
    return (slice){buf->head ? buf->data + buf->head : buf->data, buf_len(buf)};
}

/* Where up to `room` bytes may be written; buf_commit then says where they ended. */
static inline char *buf_reserve(struct env *env, struct buf *buf, size_t room) {
    if (buf->capacity - buf->tail <= room) buf_grow(env, buf, room);
    return buf->data + buf->tail;
}

static inline void buf_commit(struct buf *buf, const char *end) { buf->tail = (size_t)(end - buf->data); }

static inline void buf_add(struct env *env, struct buf *buf, slice bytes) {
    buf_commit(buf, slice_copy(buf_reserve(env, buf, bytes.len), bytes));
}

static inline void buf_clear(struct buf *buf) { buf->head = buf->tail = 0; }

static inline void buf_consume(struct buf *buf, size_t count) {
    buf->head += count;
    if (buf->head == buf->tail) buf_clear(buf);
}

/* A buf as an array of one type. */
#define BUF_PUSH(env, buf, type, ...) buf_add(env, buf, (slice){(const char *)(type[]){__VA_ARGS__}, sizeof(type)})
#define BUF_ITEMS(buf, type) ((type *)(void *)buf_slice(buf).ptr)
#define BUF_COUNT(buf, type) (buf_len(buf) / sizeof(type))
