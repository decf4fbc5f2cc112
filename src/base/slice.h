/* slice.h: bytes that belong to someone else. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *ptr; /* May be NULL when len is 0. */
    size_t len;
} slice;

#define S(literal) ((slice){"" literal, sizeof(literal) - 1})

/* The arguments of "%.*s", cut to a length that suits a message. */
#define SHOWN(s) (int)MIN((s).len, 128), (s).len ? (s).ptr : ""

static inline slice slice_of(const char *text) { return (slice){text, strlen(text)}; }

static inline slice slice_between(const char *from, const char *to) { return (slice){from, (size_t)(to - from)}; }

static inline slice slice_after(slice s, size_t count) { return count ? (slice){s.ptr + count, s.len - count} : s; }

static inline bool slice_equal(slice a, slice b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline int slice_compare(slice a, slice b) {
    size_t common = a.len < b.len ? a.len : b.len;
    int order = common ? memcmp(a.ptr, b.ptr, common) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static inline char ascii_lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c); }

/* Whether `s` spells the lowercase `word` in any letter case. */
static inline bool slice_is(slice s, const char *word) {
    if (s.len != strlen(word)) return false;
    for (size_t i = 0; i < s.len; i++)
        if (ascii_lower(s.ptr[i]) != word[i]) return false;
    return true;
}

/* Returns the end of the copy. */
static inline char *slice_copy(char *to, slice s) {
    if (s.len) memcpy(to, s.ptr, s.len);
    return to + s.len;
}

/* Moves the first `count` bytes of `in` to `out`, if there are that many. */
static inline bool slice_take(slice *in, size_t count, slice *out) {
    if (count > in->len) return false;
    *out = (slice){in->ptr, count};
    *in = slice_after(*in, count);
    return true;
}
