#include "base/buf.h"

#include <stdio.h>

enum { CAPACITY_MIN = 32 };

void buf_grow(struct env *env, struct buf *buf, size_t room) {
    size_t len = buf_len(buf);
    if (buf->head > 0 && buf->head >= len) { /* Moving costs no more than what was consumed. */
        memmove(buf->data, buf->data + buf->head, len);
        buf->head = 0;
        buf->tail = len;
        if (buf->capacity - buf->tail > room) return;
    }
    buf->capacity = MAX(2 * buf->capacity, buf->tail + room + CAPACITY_MIN);
    buf->data = mem_resize(env, buf->data, buf->capacity);
}

void buf_free(struct env *env, struct buf *buf) {
    if (buf->data) mem_free(env, buf->data);
    *buf = (struct buf){0};
}

char *buf_open_gap(struct env *env, struct buf *buf, size_t at, size_t len) {
    size_t used = buf_len(buf);
    if (at >= used - at) {
        char *gap = buf_reserve(env, buf, len) - (used - at);
        memmove(gap + len, gap, used - at);
        buf->tail += len;
        return gap;
    }
    if (buf->head < len) {
        struct buf moved = {.head = len + roundup(used / 2, sizeof(void *))}; /* Keeps an array aligned. */
        moved.tail = moved.head + used;
        moved.capacity = moved.tail + CAPACITY_MIN;
        moved.data = mem_alloc(env, moved.capacity);
        memcpy(moved.data + moved.head, buf->data + buf->head, used);
        buf_free(env, buf);
        *buf = moved;
    }
    buf->head -= len;
    return (char *)memmove(buf->data + buf->head, buf->data + buf->head + len, at) + at;
}

void buf_close_gap(struct buf *buf, size_t at, size_t len) {
    char *start = buf->data + buf->head;
    size_t after = buf_len(buf) - at - len;
    if (at <= after) {
        memmove(start + len, start, at);
        buf_consume(buf, len);
    } else {
        memmove(start + at, start + at + len, after);
        buf->tail -= len;
    }
}

void buf_printf(struct env *env, struct buf *buf, const char *format, ...) {
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    size_t len = (size_t)vsnprintf(NULL, 0, format, args);
    buf->tail += (size_t)vsnprintf(buf_reserve(env, buf, len + 1), len + 1, format, again);
    va_end(again);
    va_end(args);
}
