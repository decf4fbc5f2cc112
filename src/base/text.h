/* text.h: taking text apart. */
#pragma once

#include "base/slice.h"

/* Takes what comes before the next `separator`. The list has a NULL pointer after its last item, so "a," holds two. */
static inline slice take_item(slice *list, char separator) {
    const char *end = list->len ? memchr(list->ptr, separator, list->len) : NULL;
    slice item = end ? slice_between(list->ptr, end) : *list;
    *list = end ? slice_after(*list, item.len + 1) : (slice){0};
    return item;
}

/* The same, but what is left after the last is empty, not absent. */
static inline slice take_part(slice *text, char separator) {
    slice part = take_item(text, separator);
    if (!text->ptr) *text = slice_after(part, part.len);
    return part;
}

static inline bool is_among(char c, const char *characters) { return c && strchr(characters, c); }

/* Takes the next run of bytes that are not among `separators`, which is empty if there is none. */
static inline slice take_word(slice *text, const char *separators) {
    while (text->len > 0 && is_among(text->ptr[0], separators)) *text = slice_after(*text, 1);
    slice word = {text->ptr, 0};
    while (word.len < text->len && !is_among(word.ptr[word.len], separators)) word.len++;
    *text = slice_after(*text, word.len);
    return word;
}

static inline bool has_prefix(slice text, slice prefix) {
    return text.len >= prefix.len && slice_equal((slice){text.ptr, prefix.len}, prefix);
}

static inline bool has_suffix(slice text, slice suffix) {
    return text.len >= suffix.len && slice_equal(slice_after(text, text.len - suffix.len), suffix);
}

/* These three pay no heed to letter case. */
static inline bool same_letters(slice a, slice b) {
    size_t same = 0;
    while (a.len == b.len && same < a.len && ascii_lower(a.ptr[same]) == ascii_lower(b.ptr[same])) same++;
    return a.len == b.len && same == a.len;
}

static inline bool contains_letters(slice text, slice part) {
    for (; text.len >= part.len; text = slice_after(text, 1))
        if (same_letters((slice){text.ptr, part.len}, part)) return true;
    return false;
}

static inline bool starts_as(slice text, const char *lowercase) {
    return text.len >= strlen(lowercase) && slice_is((slice){text.ptr, strlen(lowercase)}, lowercase);
}

static inline bool take_prefix(slice *text, slice prefix) {
    bool has_it = has_prefix(*text, prefix);
    if (has_it) *text = slice_after(*text, prefix.len);
    return has_it;
}

static inline bool take_byte_order_mark(slice *text) { return take_prefix(text, S("\xef\xbb\xbf")); }

static inline bool is_marked_utf16(slice text) {
    return has_prefix(text, S("\xff\xfe")) || has_prefix(text, S("\xfe\xff"));
}

static inline bool is_white_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static inline slice without_white_space(slice text) {
    while (text.len > 0 && is_white_space(text.ptr[0])) text = slice_after(text, 1);
    while (text.len > 0 && is_white_space(text.ptr[text.len - 1])) text.len--;
    return text;
}

static inline slice without_spaces(slice text) {
    while (text.len > 0 && text.ptr[0] == ' ') text = slice_after(text, 1);
    while (text.len > 0 && text.ptr[text.len - 1] == ' ') text.len--;
    return text;
}

/* `words` are parted by spaces, and may be NULL. */
static inline bool words_include(const char *words, slice word) {
    for (slice rest = slice_of(words ? words : ""); rest.len > 0;)
        if (slice_equal(take_part(&rest, ' '), word)) return true;
    return false;
}
