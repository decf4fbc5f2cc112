/* reply.c: status lines, headers, chunks, and errors in the shape that each API's clients expect. */
#include <stdio.h>

#include "base/number.h"
#include "http/request.h"

#define HEADERS_FOR_BROWSERS                                                                  \
    "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\n" \
    "Cross-Origin-Resource-Policy: same-origin\r\n"

/* The reason phrase, as in not_found. */
static void out_code(struct writer *out, enum http_status status) {
    char code[48];
    slice phrase = slice_of(http_status_str(status));
    for (size_t i = 0; i < phrase.len; i++) code[i] = (char)(phrase.ptr[i] == ' ' ? '_' : ascii_lower(phrase.ptr[i]));
    out_text(out, "error", (slice){code, phrase.len});
}

bool request_fail(struct request *request, enum http_status status, const char *format, ...) {
    struct asked *asked = &request->asked;
    struct writer *out = &request->out;
    struct fault fault;
    if (asked->failed) return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault.text, sizeof fault.text, format, arguments);
    va_end(arguments);

    asked->failed = true;
    asked->status = status;
    asked->content_type = NULL;
    buf_clear(&out->buf);
    out->follows = false;
    out_object(out, NULL);
    bool is_rabbit = has_prefix(asked->path, S("/api/"));
    bool is_pulsar = has_prefix(asked->path, S("/admin/")) || has_prefix(asked->path, S("/lookup/"));
    if (is_rabbit && status == HTTP_STATUS_NOT_FOUND) {
        out_word(out, "error", "Object Not Found");
        out_word(out, "reason", "Not Found");
    } else {
        out_code(out, status);
        if (is_rabbit || is_pulsar) out_word(out, "reason", fault.text);
    }
    out_word(out, "message", fault.text);
    if (asked->published) out_number(out, "published", asked->published);
    out_end(out);
    return false;
}

void reply_header(struct request *request, const char *name, const char *format, ...) {
    char value[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    value[strcspn(value, "\r\n")] = '\0';
    buf_printf(request->env, &request->asked.headers, "%s: %s\r\n", name, value);
}

static bool speaks_chunks(const struct request *request) { return request->parser.http_minor > 0; }

static void add_number(struct env *env, struct buf *out, slice before, uint64_t number, slice after) {
    char *to = slice_copy(buf_reserve(env, out, before.len + DECIMAL_MAX + after.len), before);
    buf_commit(out, slice_copy(format_u64(to, number), after));
}

static void add_head(struct request *request, struct buf *out, enum http_status status) {
    struct asked *asked = &request->asked;
    struct env *env = request->env;
    bool follows = request->http->cluster && !request->http->broker->started; /* The next may be for the leader. */
    if (follows || (asked->streaming && !speaks_chunks(request))) asked->keeps_alive = false;
    add_number(env, out, S("HTTP/1.1 "), status, S(" "));
    buf_add(env, out, slice_of(http_status_str(status)));
    if (asked->streaming || buf_len(&request->out.buf) > 0 || asked->content_type) {
        buf_add(env, out, S("\r\nContent-Type: "));
        buf_add(env, out, slice_of(asked->content_type ? asked->content_type : "application/json"));
    }
    if (asked->streaming && speaks_chunks(request)) buf_add(env, out, S("\r\nTransfer-Encoding: chunked"));
    if (!asked->streaming && status != HTTP_STATUS_NO_CONTENT)
        add_number(env, out, S("\r\nContent-Length: "), buf_len(&request->out.buf), S(""));
    if (!asked->keeps_alive) buf_add(env, out, S("\r\nConnection: close"));
    if (asked->keeps_alive && !speaks_chunks(request)) buf_add(env, out, S("\r\nConnection: keep-alive"));
    buf_add(env, out, S("\r\n" HEADERS_FOR_BROWSERS));
    buf_add(env, out, buf_slice(&asked->headers));
    buf_add(env, out, S("\r\n"));
}

/* The net sees only its own buffers when it makes room, so a large one is not kept here. */
static void hand_over(struct request *request) {
    struct conn *conn = &request->visitor.conn;
    struct buf *written = &request->out.buf;
    bool is_large = written->capacity > 2 * MIB;
    if (!is_large || conn_may_buffer(conn, buf_len(written))) buf_add(request->env, conn_out(conn), buf_slice(written));
    if (is_large) buf_free(request->env, written);
}

void reply_part_after(struct request *request, uint64_t batch) {
    struct conn *conn = &request->visitor.conn;
    slice part = buf_slice(&request->out.buf);
    conn_hold_next(conn, batch);
    struct buf *out = conn_out(conn);
    if (!request->asked.streaming) {
        request->asked.streaming = true;
        add_head(request, out, HTTP_STATUS_OK);
    }
    if (part.len > 0 && request->parser.method != HTTP_HEAD) {
        if (speaks_chunks(request)) buf_printf(request->env, out, "%zx\r\n", part.len);
        hand_over(request);
        if (speaks_chunks(request)) buf_add(request->env, out, S("\r\n"));
    }
    buf_clear(&request->out.buf);
}

void reply_part(struct request *request) {
    reply_part_after(request, request->asked.shows_nothing_stored ? 0 : store_newest(&request_broker(request)->store));
}

/* A failure in the middle of a reply can only be told by leaving its end out. */
void reply_finish(struct request *request) {
    struct asked *asked = &request->asked;
    struct conn *conn = &request->visitor.conn;
    bool has_body = request->parser.method != HTTP_HEAD;
    if (asked->streaming && asked->failed) {
        asked->keeps_alive = false;
    } else if (asked->streaming) {
        reply_part(request);
        if (speaks_chunks(request) && has_body) buf_add(request->env, conn_out(conn), S("0\r\n\r\n"));
    } else {
        bool is_empty = buf_len(&request->out.buf) == 0 && !asked->content_type;
        if (!asked->shows_nothing_stored) visitor_hold(&request->visitor);
        add_head(request, conn_out(conn),
                 asked->status ? asked->status
                 : is_empty    ? HTTP_STATUS_NO_CONTENT
                               : HTTP_STATUS_OK);
        if (has_body) hand_over(request);
    }
}
