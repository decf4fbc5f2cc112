/* output.c: writing frames, and closing with an error. */
#include <sodium/randombytes.h>
#include <sodium/utils.h>
#include <stdio.h>

#include "core/naming.h"
#include "protocol/amqp/session.h"

struct buf *method_begin(struct session *session, uint64_t channel, enum method method) {
    struct buf *out = conn_out(&session->visitor.conn);
    session->frame_at = buf_len(out);
    buf_commit(out, put_be(put_frame_head(buf_reserve(session->env, out, WIRE_HEAD + 4), FRAME_METHOD, channel, 0),
                           method, 4));
    return out;
}

void method_end(struct session *session) {
    close_sized(&session->visitor.conn.out, session->frame_at + WIRE_HEAD);
    add_be(session->env, &session->visitor.conn.out, WIRE_END, 1);
}

void answer(struct amqp_channel *channel) {
    enum method method = channel->session->method;
    method_begin(channel->session, channel->number, method == EXCHANGE_UNBIND ? EXCHANGE_UNBIND_OK : method + 1);
    method_end(channel->session);
}

void send_content(struct amqp_channel *channel, const struct letter *letter) {
    struct session *session = channel->session;
    struct buf *out = conn_out(&session->visitor.conn);
    size_t piece_max = session->frame_max - WIRE_OVERHEAD, header_size = 12 + letter->properties.len;
    size_t frames = 2 + (letter->body.len > piece_max ? letter->body.len / piece_max : 0);
    char *to = buf_reserve(session->env, out, frames * WIRE_OVERHEAD + header_size + letter->body.len);
    to = put_be(put_frame_head(to, FRAME_HEADER, channel->number, header_size), CLASS_BASIC << 16, 4);
    to = put_frame_end(slice_copy(put_be(to, letter->body.len, 8), letter->properties));
    for (slice rest = letter->body, piece; rest.len > 0 && slice_take(&rest, MIN(rest.len, piece_max), &piece);)
        to = put_frame_end(slice_copy(put_frame_head(to, FRAME_BODY, channel->number, piece.len), piece));
    buf_commit(out, to);
}

static const char *name_of(enum reply_code code) {
    switch (code) {
    case NO_ROUTE: return "NO_ROUTE";
    case CONNECTION_FORCED: return "CONNECTION_FORCED";
    case ACCESS_REFUSED: return "ACCESS_REFUSED";
    case NOT_FOUND: return "NOT_FOUND";
    case RESOURCE_LOCKED: return "RESOURCE_LOCKED";
    case PRECONDITION_FAILED: return "PRECONDITION_FAILED";
    case FRAME_ERROR: return "FRAME_ERROR";
    case SYNTAX_ERROR: return "SYNTAX_ERROR";
    case COMMAND_INVALID: return "COMMAND_INVALID";
    case CHANNEL_ERROR: return "CHANNEL_ERROR";
    case UNEXPECTED_FRAME: return "UNEXPECTED_FRAME";
    case RESOURCE_ERROR: return "RESOURCE_ERROR";
    case NOT_ALLOWED: return "NOT_ALLOWED";
    case NOT_IMPLEMENTED: return "NOT_IMPLEMENTED";
    }
    return "";
}

/* With no channel it closes the connection. */
static void send_close(struct session *session, struct amqp_channel *channel, enum reply_code code, const char *format,
                       va_list args) {
    if (!conn_is_open(&session->visitor.conn)) return;
    char text[SHORT_TEXT_MAX + 1];
    size_t len = (size_t)snprintf(text, sizeof text, "%s - ", name_of(code));
    vsnprintf(text + len, sizeof text - len, format, args);
    confirms_flush(session);
    struct buf *out = method_begin(session, channel ? channel->number : 0, channel ? CHANNEL_CLOSE : CONNECTION_CLOSE);
    add_be(session->env, out, code, 2);
    add_sized(session->env, out, slice_of(text), 1);
    add_be(session->env, out, session->method, 4);
    method_end(session);
    if (channel) {
        channel->closing = true;
        channel_release(channel);
    } else {
        if (code != CONNECTION_FORCED && code != ACCESS_REFUSED) /* A refused login has been logged. */
            env_log(session->env, LOG_WARNING, "closed the AMQP connection of %s: %s",
                    conn_peer(&session->visitor.conn).text, text);
        conn_finish(&session->visitor.conn);
    }
}

bool session_fail(struct session *session, enum reply_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    send_close(session, NULL, code, format, args);
    va_end(args);
    return false;
}

bool channel_fail(struct amqp_channel *channel, enum reply_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    send_close(channel->session, code < FRAME_ERROR ? channel : NULL, code, format, args);
    va_end(args);
    return false;
}

slice vhost_name(const struct session *session) { return vhost_of_namespace(node_name(&session->space->node)); }

slice random_name(const char *prefix, char room[RANDOM_NAME_MAX]) {
    unsigned char random[16];
    randombytes_buf(random, sizeof random);
    char *end = slice_copy(room, slice_of(prefix));
    sodium_bin2base64(end, (size_t)(room + RANDOM_NAME_MAX - end), random, sizeof random,
                      sodium_base64_VARIANT_URLSAFE_NO_PADDING);
    return slice_of(room);
}
