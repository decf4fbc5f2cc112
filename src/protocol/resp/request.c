#include "protocol/resp/request.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol/resp/wire.h"

enum { LENGTH_DIGITS_MAX = 18, ARGUMENT_SIZE_MIN = 6 };

static enum parse_result refuse(struct parser *parser, const char *why) {
    snprintf(parser->error, sizeof parser->error, "%s", why);
    return PARSE_ERROR;
}

/* | type | digits | \r\n |, where *at is the type. */
static inline enum parse_result take_length(const char **at, const char *end, size_t *length) {
    const char *digits = *at + 1, *next = digits;
    size_t value = 0;
    for (unsigned digit; next < end && (digit = (unsigned char)*next - (unsigned)'0') <= 9; next++)
        value = value * 10 + digit;
    size_t count = (size_t)(next - digits);
    if (count > LENGTH_DIGITS_MAX) return PARSE_ERROR;
    if (end - next < 2) return next < end && *next != '\r' ? PARSE_ERROR : PARSE_MORE;
    if (count == 0 || (count > 1 && *digits == '0') || memcmp(next, "\r\n", 2) != 0) return PARSE_ERROR;
    *at = next + 2;
    *length = value;
    return PARSE_OK;
}

static enum parse_result refuse_size(struct parser *parser, const char *what) {
    snprintf(parser->error, sizeof parser->error, "invalid %s length: a request may take %zu bytes (redis.max_request)",
             what, parser->request_max);
    return PARSE_ERROR;
}

/* Goes over the arguments that are left, and unless `argv` is NULL notes where they are. */
static inline enum parse_result take_arguments(struct parser *parser, slice in, struct progress *progress,
                                               slice *argv) {
    const char *at = in.ptr + progress->checked, *end = in.ptr + in.len;
    for (; progress->arguments_left > 0; progress->arguments_left--) {
        if (at == end) return PARSE_MORE;
        if (*at != '$') {
            snprintf(parser->error, sizeof parser->error, "expected '$', got '%c'", *at ? *at : '?');
            return PARSE_ERROR;
        }
        size_t length;
        enum parse_result result = take_length(&at, end, &length);
        if (result != PARSE_OK) return result == PARSE_MORE ? result : refuse(parser, "invalid bulk length");
        if ((size_t)(at - in.ptr) + length > parser->request_max) return refuse_size(parser, "bulk");
        if ((size_t)(end - at) < length + 2) return PARSE_MORE;
        if (memcmp(at + length, "\r\n", 2) != 0) return refuse(parser, "a bulk string is longer than its length says");
        if (argv) *argv++ = (slice){at, length};
        at += length + 2;
        progress->checked = (size_t)(at - in.ptr);
    }
    return PARSE_OK;
}

static enum parse_result parse_array(struct parser *parser, struct progress *progress, slice *in,
                                     struct request *request) {
    const char *at = in->ptr;
    size_t argc;
    bool negative = in->len > 1 && at[1] == '-';
    at += negative;
    enum parse_result result = take_length(&at, in->ptr + in->len, &argc);
    if (result != PARSE_OK) return result == PARSE_MORE ? result : refuse(parser, "invalid multibulk length");
    if (negative) argc = 0;
    if (argc > ARGUMENTS_MAX) return refuse(parser, "invalid multibulk length: a request may have 16777216 arguments");

    /* Room for the arguments is taken only once enough bytes have come to hold them. */
    struct progress fresh = {(size_t)(at - in->ptr), argc};
    if (!progress->checked && argc > in->len / ARGUMENT_SIZE_MIN) *progress = fresh;
    if (progress->checked && (result = take_arguments(parser, *in, progress, NULL)) != PARSE_OK) return result;

    slice *argv = (slice *)(void *)buf_reserve(parser->env, &parser->argv, argc * sizeof(slice));
    result = take_arguments(parser, *in, &fresh, argv);
    *progress = result == PARSE_MORE ? fresh : (struct progress){0};
    if (result != PARSE_OK) return result;
    *request = (struct request){.argv = argv, .argc = argc};
    slice_take(in, fresh.checked, &request->wire);
    return PARSE_OK;
}

/* *at is a backslash with something after it, inside double quotes; it ends on the escape's last byte. */
static char unescape(const char **at, const char *end) {
    const char *next = ++*at;
    if (*next == 'x' && end - next > 2 && isxdigit((unsigned char)next[1]) && isxdigit((unsigned char)next[2])) {
        *at += 2;
        return (char)strtol((char[]){next[1], next[2], 0}, NULL, 16);
    }
    static const char letters[] = "nrtba", meanings[] = "\n\r\t\b\a";
    const char *letter = memchr(letters, *next, sizeof letters - 1);
    return *(letter ? &meanings[letter - letters] : next);
}

/* Copies one word, undoing its quotes. Returns the end of the copy, or NULL if a quote is open or runs into a word. */
static char *take_word(const char **from, const char *end, char *to) {
    const char *at = *from;
    for (; at < end && !isspace((unsigned char)*at) && *at != '"' && *at != '\''; at++) *to++ = *at;
    if (at < end && !isspace((unsigned char)*at)) {
        char quote = *at++;
        for (; at < end && *at != quote; at++) {
            bool escape = *at == '\\' && at + 1 < end && (quote == '"' || at[1] == quote);
            *to++ = (char)(escape ? unescape(&at, end) : *at);
        }
        if (at++ == end || (at < end && !isspace((unsigned char)*at))) return NULL;
    }
    *from = at;
    return to;
}

/* A line of words, as typed into telnet. It is rewritten as an array, so nothing else meets this form. */
static enum parse_result parse_inline(struct parser *parser, slice *in, struct request *request) {
    const char *at = in->ptr, *end = memchr(at, '\n', MIN(in->len, (size_t)INLINE_MAX));
    if (!end) return in->len < INLINE_MAX ? PARSE_MORE : refuse(parser, "too big inline request");
    struct buf *out = &parser->rewritten;
    size_t argc = 0;
    buf_clear(out);
    for (;; argc++) {
        while (at < end && isspace((unsigned char)*at)) at++;
        if (at == end) break;
        char *to = buf_reserve(parser->env, out, (size_t)(end - at) + 2 * WIRE_HEAD_MAX),
             *word = to + WIRE_HEAD_MAX + 2;
        char *word_end = take_word(&at, end, word);
        if (!word_end) return refuse(parser, "unbalanced quotes in request");
        size_t len = (size_t)(word_end - word);
        buf_commit(out, wire_crlf((char *)memmove(wire_head(to, '$', len), word, len) + len));
    }
    char head[WIRE_HEAD_MAX];
    slice array = slice_between(head, wire_head(head, '*', argc));
    slice_copy(buf_open_gap(parser->env, out, 0, array.len), array);
    *in = slice_after(*in, (size_t)(end + 1 - in->ptr));
    slice wire = buf_slice(out);
    return parse_array(parser, &(struct progress){0}, &wire, request);
}

enum parse_result request_parse(struct parser *parser, struct progress *progress, slice *in, struct request *request) {
    if (in->len == 0) return PARSE_MORE;
    return in->ptr[0] == '*' ? parse_array(parser, progress, in, request) : parse_inline(parser, in, request);
}

struct request request_reparse(struct parser *parser, slice *wire) {
    struct request request = {0};
    enum parse_result result = parse_array(parser, &(struct progress){0}, wire, &request);
    assert(result == PARSE_OK);
    (void)result;
    return request;
}

void parser_rest(struct parser *parser) {
    if (parser->argv.capacity > MIB) parser_free(parser);
}

void parser_free(struct parser *parser) {
    buf_free(parser->env, &parser->argv);
    buf_free(parser->env, &parser->rewritten);
}
