#include "protocol/stomp/frame.h"

#include <inttypes.h>

#include "base/number.h"

enum { COMMAND_MAX = 16 };

#define IS(text, literal) ((text).len == sizeof(literal) - 1 && memcmp((text).ptr, literal, sizeof(literal) - 1) == 0)

enum header header_named(slice name) {
    if (IS(name, "destination")) return HEADER_DESTINATION;
    if (IS(name, "content-length")) return HEADER_CONTENT_LENGTH;
    if (IS(name, "receipt")) return HEADER_RECEIPT;
    if (IS(name, "id")) return HEADER_ID;
    if (IS(name, "persistent")) return HEADER_PERSISTENT;
    if (IS(name, "transaction")) return HEADER_TRANSACTION;
    if (IS(name, "subscription")) return HEADER_SUBSCRIPTION;
    if (IS(name, "message-id")) return HEADER_MESSAGE_ID;
    if (IS(name, "ack")) return HEADER_ACK;
    if (IS(name, "priority")) return HEADER_PRIORITY;
    if (IS(name, "expires")) return HEADER_EXPIRES;
    if (IS(name, "timestamp")) return HEADER_TIMESTAMP;
    if (IS(name, "redelivered")) return HEADER_REDELIVERED;
    if (IS(name, "content-type")) return HEADER_CONTENT_TYPE;
    if (IS(name, "content-encoding")) return HEADER_CONTENT_ENCODING;
    if (IS(name, "correlation-id")) return HEADER_CORRELATION_ID;
    if (IS(name, "reply-to")) return HEADER_REPLY_TO;
    if (IS(name, "type")) return HEADER_TYPE;
    return IS(name, "JMSXGroupID") ? HEADER_GROUP : HEADER_OTHER;
}

static enum command command_named(slice name) {
    static const char *const names[COMMANDS] = {"send",  "ack",    "nack",  "subscribe",  "unsubscribe",
                                                "begin", "commit", "abort", "disconnect", "connect"};
    if (IS(name, "SEND")) return SEND;
    enum command command = 0;
    while (command < COMMANDS && !slice_is(without_spaces(name), names[command])) command++;
    return command == COMMANDS && slice_is(without_spaces(name), "stomp") ? CONNECT : command;
}

/* As in ActiveMQ, a backslash that starts no escape stands for itself. */
static slice unescaped(struct arena *arena, slice text) {
    char *start = arena_alloc(arena, text.len + 1), *to = start;
    for (size_t i = 0; i < text.len; i++) {
        int next = text.ptr[i] == '\\' && i + 1 < text.len ? text.ptr[i + 1] : 0;
        int meant = next == 'n' ? '\n' : next == 'r' ? '\r' : next == 'c' ? ':' : next == '\\' ? '\\' : 0;
        *to++ = (char)(meant ? meant : text.ptr[i]);
        i += meant != 0;
    }
    return slice_between(start, to);
}

enum { IS_PLAIN, IS_COLON, IS_BACKSLASH, IS_RETURN, IS_NEWLINE, IS_ZERO };

static const uint8_t byte_kinds[256] = {
    [':'] = IS_COLON, ['\\'] = IS_BACKSLASH, ['\r'] = IS_RETURN, ['\n'] = IS_NEWLINE, ['\0'] = IS_ZERO};

struct line {
    slice text;
    const char *colon;
    bool has_backslash;
};

/* Lines are short, so one pass is quicker than a search for each thing. */
static enum decoded take_line(slice *head, struct line *line) {
    *line = (struct line){0};
    for (const char *at = head->ptr, *end = at + head->len; at < end; at++) {
        uint8_t kind = byte_kinds[(uint8_t)*at];
        if (kind == IS_PLAIN) continue;
        if (kind == IS_COLON && !line->colon) line->colon = at;
        line->has_backslash |= kind == IS_BACKSLASH;
        if (kind == IS_ZERO) return FRAME_BAD;
        if (kind != IS_NEWLINE) continue;
        line->text = slice_between(head->ptr, at - (at > head->ptr && at[-1] == '\r'));
        *head = slice_between(at + 1, end);
        return FRAME_WHOLE;
    }
    return FRAME_PARTIAL;
}

#define BAD(...) (fail(fault, __VA_ARGS__), FRAME_BAD)

static void add_line(struct stomp_decoder *decoder, struct stomp_frame *frame, struct line line, bool has_escapes) {
    slice name = slice_between(line.text.ptr, line.colon), value = slice_after(line.text, name.len + 1);
    if (!has_escapes) value = without_spaces(value);
    if (has_escapes && line.has_backslash) {
        name = unescaped(&decoder->arena, name);
        value = unescaped(&decoder->arena, value);
    }
    enum header header = header_named(name);
    if (header != HEADER_OTHER && frame->of[header].ptr) return;
    if (header != HEADER_OTHER) frame->of[header] = value;
    BUF_PUSH(decoder->arena.env, &decoder->lines, struct header_line, {name, value, header});
}

static enum decoded take_head(struct stomp_decoder *decoder, enum stomp_version version, slice *head,
                              struct stomp_frame *frame, struct fault *fault) {
    struct line line;
    enum decoded decoded = take_line(head, &line);
    slice command = decoded == FRAME_WHOLE ? line.text : *head;
    if (decoded == FRAME_PARTIAL && command.len <= COMMAND_MAX) return decoded;
    if ((frame->command = command_named(command)) == COMMANDS)
        return BAD("unknown command '%.*s'", (int)MIN(command.len, COMMAND_MAX), command.ptr);
    buf_clear(&decoder->lines);
    for (size_t count = 0; (decoded = take_line(head, &line)) == FRAME_WHOLE && line.text.len > 0; count++) {
        if (!line.colon) return BAD("the header line '%.*s' has no colon", SHOWN(line.text));
        if (count == HEADER_LINES_MAX) return BAD("a frame may have %d headers", HEADER_LINES_MAX);
        add_line(decoder, frame, line, version > STOMP_1_0 && frame->command != CONNECT);
    }
    frame->lines = BUF_ITEMS(&decoder->lines, struct header_line);
    frame->line_count = BUF_COUNT(&decoder->lines, struct header_line);
    if (decoded == FRAME_BAD) fail(fault, "a frame ends before the empty line that must follow its headers");
    return decoded;
}

/* Only SEND has a body. Some clients copy a message's content-length into its ACK. */
static enum decoded take_body(struct framing *framing, slice rest, struct stomp_frame *frame, struct fault *fault) {
    slice length = frame->command == SEND ? frame->of[HEADER_CONTENT_LENGTH] : (slice){0};
    size_t body_max = frame->command == SEND ? framing->body_max : 0;
    uint64_t size;
    if (!length.ptr) {
        const char *end = memchr(rest.ptr + framing->searched, '\0', rest.len - framing->searched);
        size = framing->searched = end ? (size_t)(end - rest.ptr) : rest.len;
    } else if (!parse_u64(length, &size) && !parse_u64(without_spaces(length), &size)) {
        return BAD("content-length must be a whole number, not '%.*s'", SHOWN(length));
    }
    if (size > (body_max ? body_max : HEAD_MAX))
        return body_max ? BAD("a message's body may have %zu bytes (stomp.max_message)", body_max)
                        : BAD("only SEND, after CONNECT, may have a body");
    if (rest.len <= size) return FRAME_PARTIAL;
    if (rest.ptr[size] != '\0')
        return BAD("no zero byte follows the %" PRIu64 " bytes that content-length gives", size);
    framing->searched = 0;
    frame->body = (slice){rest.ptr, size};
    return FRAME_WHOLE;
}

enum decoded stomp_decode(struct stomp_decoder *decoder, struct framing *framing, slice input,
                          struct stomp_frame *frame, struct fault *fault) {
    slice head = {input.ptr, MIN(input.len, HEAD_MAX)};
    *frame = (struct stomp_frame){0};
    enum decoded decoded = take_head(decoder, framing->version, &head, frame, fault);
    if (decoded == FRAME_PARTIAL && input.len >= HEAD_MAX) return BAD("a frame's headers may take %d bytes", HEAD_MAX);
    if (decoded == FRAME_WHOLE)
        decoded = take_body(framing, slice_between(head.ptr, input.ptr + input.len), frame, fault);
    if (decoded == FRAME_WHOLE) frame->bytes = slice_between(input.ptr, frame->body.ptr + frame->body.len + 1);
    return decoded;
}

/* The start of the next line that is empty or could be content-length, or NULL. This runs for each WebSocket
 * subscriber, and going from line to line would take a third of the broker's time. */
static const char *next_line_of_note(const char *at, const char *end) {
    typedef char block __attribute__((vector_size(16), aligned(1)));
    typedef uint64_t halves __attribute__((vector_size(16)));
    for (; end - at > (ptrdiff_t)sizeof(block); at += sizeof(block)) {
        block these = *(const block *)at, next = *(const block *)(at + 1);
        halves hits = (halves)((these == '\n') & ((next == '\n') | (next == 'c')));
        if (hits[0] | hits[1]) return at + 1 + (hits[0] ? __builtin_ctzll(hits[0]) : 64 + __builtin_ctzll(hits[1])) / 8;
    }
    for (; end - at > 1; at++)
        if (at[0] == '\n' && (at[1] == '\n' || at[1] == 'c')) return at + 1;
    return NULL;
}

size_t stomp_frame_size(slice output) {
    const char *at = output.ptr, *end = at + output.len;
    size_t body_size = 0;
    if (*at == '\n') return 1;
    while ((at = next_line_of_note(at, end)) && *at != '\n') {
        slice rest = slice_between(at, end);
        if (!take_prefix(&rest, S("content-length:"))) continue;
        for (at = rest.ptr; at < end && *at != '\n'; at++) body_size = 10 * body_size + (size_t)(*at - '0');
    }
    if (!at || body_size + 2 > (size_t)(end - at)) return 0;
    at += body_size + 2;
    return (size_t)(at - output.ptr) + (at < end && *at == '\n');
}

slice header_find(const struct stomp_frame *frame, slice name) {
    for (size_t i = 0; i < frame->line_count; i++)
        if (slice_equal(frame->lines[i].name, name)) return frame->lines[i].value;
    return (slice){0};
}

char *put_escaped(char *to, slice text, enum stomp_version version) {
    static const char *const escapes[STOMP_VERSIONS][IS_ZERO + 1] = {
        [STOMP_1_0] = {NULL, ":", "\\", "\r", "\\n", "\xef\xbf\xbd"},
        [STOMP_1_1] = {NULL, "\\c", "\\\\", "\r", "\\n", "\xef\xbf\xbd"},
        [STOMP_1_2] = {NULL, "\\c", "\\\\", "\\r", "\\n", "\xef\xbf\xbd"},
    };
    for (size_t i = 0; i < text.len; i++) {
        uint8_t kind = byte_kinds[(uint8_t)text.ptr[i]];
        if (kind == IS_PLAIN)
            *to++ = text.ptr[i];
        else
            to = slice_copy(to, slice_of(escapes[version][kind]));
    }
    return to;
}

/* A name is always escaped, or one with a colon could pass for another. */
void add_header_line(struct env *env, struct buf *out, enum stomp_version version, slice name, slice value) {
    char *to =
        put_escaped(buf_reserve(env, out, ESCAPED_MAX * (name.len + value.len) + 2), name, MAX(version, STOMP_1_1));
    *to++ = ':';
    *(to = put_escaped(to, value, version)) = '\n';
    buf_commit(out, to + 1);
}
