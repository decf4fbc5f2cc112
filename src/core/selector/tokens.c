/* tokens.c: a selector's words, symbols, strings and numbers. */
#include <errno.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "core/selector/tree.h"

enum { NUMBER_MAX = 64 };

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_in_word(char c) {
    return is_digit(c) || (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z') || c == '_' || c == '$' || c & 0x80;
}

/* With base 0, integers are spelled as in Java. */
static struct operand convert(slice text, int base) {
    char copy[NUMBER_MAX], *end;
    if (text.len == 0 || text.len >= sizeof copy) return (struct operand){UNKNOWN};
    *slice_copy(copy, text) = '\0';
    errno = 0;
    int64_t integer = strtoll(copy, &end, base);
    if (end == copy + text.len && !errno) return integer_operand(integer);
    if (strspn(copy, "0123456789+-.eE") < text.len) return (struct operand){UNKNOWN};
    double real = strtod(copy, &end);
    return (struct operand){end == copy + text.len ? REAL : UNKNOWN, .real = real};
}

struct operand number_in(slice text) {
    int64_t integer;
    return parse_i64(text, &integer) ? integer_operand(integer) : convert(text, 10);
}

static struct token bad(slice spelling, const char *why) {
    return (struct token){TOKEN_BAD, spelling, text_operand(slice_of(why))};
}

static struct token number_at(slice in) {
    bool is_hex = in.len > 1 && ascii_lower(in.ptr[1]) == 'x';
    size_t len = 1;
    while (len < in.len && (is_in_word(in.ptr[len]) || in.ptr[len] == '.' ||
                            (!is_hex && is_among(in.ptr[len], "+-") && ascii_lower(in.ptr[len - 1]) == 'e')))
        len++;
    slice spelling = {in.ptr, len};
    struct operand value = convert((slice){in.ptr, len - is_among(in.ptr[len - 1], is_hex ? "lL" : "lLfFdD")}, 0);
    return value.type ? (struct token){TOKEN_LITERAL, spelling, value} : bad(spelling, "a number is malformed");
}

/* A quote that is doubled stands for itself. */
static struct token quoted_at(struct selector *selector, slice in) {
    char quote = in.ptr[0];
    size_t end = 1;
    while (end < in.len && (in.ptr[end] != quote || (end + 1 < in.len && in.ptr[end + 1] == quote)))
        end += in.ptr[end] == quote ? 2 : 1;
    if (end == in.len) return bad(in, "a quote is not closed");
    char *text = selector_alloc(selector, end), *to = text;
    for (size_t i = 1; i < end; i += in.ptr[i] == quote ? 2 : 1) *to++ = in.ptr[i];
    return (struct token){
        quote == '"' ? TOKEN_QUOTED_NAME : TOKEN_LITERAL, {in.ptr, end + 1}, text_operand(slice_between(text, to))};
}

static struct token token_at(struct selector *selector, slice in) {
    if (in.len == 0) return (struct token){TOKEN_END, in};
    char first = in.ptr[0], second = (char)(in.len > 1 ? in.ptr[1] : '\0');
    if (first == '\'' || first == '"') return quoted_at(selector, in);
    if (is_digit(first) || (first == '.' && is_digit(second))) return number_at(in);
    slice word = {in.ptr, 0};
    while (word.len < in.len && is_in_word(in.ptr[word.len])) word.len++;
    if (word.len > 0) return (struct token){TOKEN_WORD, word, text_operand(word)};
    bool is_pair = (is_among(first, "<>") && second == '=') || (first == '<' && second == '>');
    return is_among(first, "=<>+-*/%(),") ? (struct token){TOKEN_SYMBOL, {in.ptr, 1U + is_pair}}
                                          : bad(in, "this character has no meaning");
}

struct token token_take(struct selector *selector, slice *rest) {
    while (rest->len > 0 && is_among(rest->ptr[0], " \t\r\n\f")) *rest = slice_after(*rest, 1);
    struct token token = token_at(selector, *rest);
    *rest = slice_after(*rest, token.spelling.len);
    return token;
}
