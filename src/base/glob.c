#include "base/glob.h"

/* `at` is just past the '['; returns the place past the ']', which may be missing at the very end. */
static size_t match_class(slice pattern, size_t at, unsigned char c, bool *matched) {
    const unsigned char *bytes = (const unsigned char *)pattern.ptr;
    bool negated = at < pattern.len && bytes[at] == '^', found = false;
    for (at += negated; at < pattern.len && bytes[at] != ']'; at++) {
        if (bytes[at] == '\\' && at + 1 < pattern.len) {
            found |= bytes[++at] == c;
        } else if (at + 2 < pattern.len && bytes[at + 1] == '-') {
            found |= c >= MIN(bytes[at], bytes[at + 2]) && c <= MAX(bytes[at], bytes[at + 2]);
            at += 2;
        } else {
            found |= bytes[at] == c;
        }
    }
    *matched = found != negated;
    return MIN(at + 1, pattern.len);
}

/* Tests `c` against the element at *at, which is not a star, and moves past it. */
static bool match_one(slice pattern, size_t *at, char c) {
    char element = pattern.ptr[(*at)++];
    bool matched = element == '?';
    if (element == '[')
        *at = match_class(pattern, *at, (unsigned char)c, &matched);
    else if (element == '\\' && *at < pattern.len)
        matched = pattern.ptr[(*at)++] == c;
    else
        matched |= element == c;
    return matched;
}

/* Only the latest star ever needs to take more, so there is no recursion. */
bool glob_match(slice pattern, slice text) {
    size_t at = 0, after_star = 0, star_end = 0;
    for (size_t i = 0; i < text.len;) {
        if (at < pattern.len && pattern.ptr[at] == '*') {
            after_star = ++at;
            star_end = i;
            if (at == pattern.len) return true;
        } else if (at < pattern.len && match_one(pattern, &at, text.ptr[i])) {
            i++;
        } else if (after_star) {
            at = after_star;
            i = ++star_end;
        } else {
            return false;
        }
    }
    while (at < pattern.len && pattern.ptr[at] == '*') at++;
    return at == pattern.len;
}

static bool is_special(char c) { return c == '*' || c == '?' || c == '[' || c == '\\'; }

slice glob_next_literal(slice *pattern) {
    size_t from = 0;
    while (from < pattern->len && is_special(pattern->ptr[from])) match_one(*pattern, &from, 0);
    size_t to = from;
    while (to < pattern->len && !is_special(pattern->ptr[to])) to++;
    slice literal = {slice_after(*pattern, from).ptr, to - from};
    *pattern = slice_after(*pattern, to);
    return literal;
}
