/* websocket.c: framing is done here, since wslay unmasks a byte at a time and holds 4 KiB for each connection. */
#include "net/websocket.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/binary.h"
#include "base/utf8.h"
#include "net/layer.h"

enum { HEADER_MAX = 14, CONTROL_MAX = 125, PINGS_UNANSWERED_MAX = 1000, BINARY_MESSAGE_MAX = 64 << 10 };

/* | LAST, RESERVED, OPCODE | MASKED, LENGTH | 2 or 8 bytes, if LENGTH is 126 or 127 | mask: 4 bytes | payload | */
enum { LAST = 0x80, RESERVED = 0x70, OPCODE = 0x0f, IS_CONTROL = 0x08, MASKED = 0x80, LENGTH = 0x7f };

enum opcode { CONTINUATION, TEXT, BINARY, CLOSE = 8, PING, PONG };

enum close_code {
    NORMAL = 1000,
    GOING_AWAY = 1001,
    PROTOCOL_ERROR = 1002,
    UNSUPPORTED_DATA = 1003,
    NOT_UTF8 = 1007,
    POLICY_VIOLATION = 1008,
};

struct websocket {
    struct layer layer;
    size_t (*frame_size)(slice output);
    char cut[HEADER_MAX]; /* A header that has not all come. */
    uint8_t cut_len;
    uint8_t kind;    /* The first byte of the frame that is under way. */
    uint8_t message; /* The opcode of the message that is under way, or 0. */
    struct utf8_check text;
    uint32_t mask; /* Turned, so that its low byte is for the next. */
    uint64_t left; /* Of the frame's payload. */
    struct buf control;
    uint16_t pings_unanswered, close_code;
    const char *close_reason;
};

static void add_frame(struct layer *layer, enum opcode opcode, slice payload) {
    char *to = buf_reserve(layer->conn->net->env, &layer->out, HEADER_MAX + payload.len);
    *to++ = (char)(LAST | opcode);
    *to++ = (char)(payload.len < 126 ? payload.len : payload.len <= UINT16_MAX ? 126 : 127);
    if (payload.len >= 126) to = payload.len <= UINT16_MAX ? put_be(to, payload.len, 2) : put_be(to, payload.len, 8);
    buf_commit(&layer->out, slice_copy(to, payload));
}

static size_t encode(struct layer *layer, slice plain) {
    const struct websocket *self = (struct websocket *)layer;
    size_t used = 0, goal = MIN(plain.len, (size_t)NET_TURN_BYTES), ascii_end = 0;
    buf_reserve(layer->conn->net->env, &layer->out, goal + goal / 16);
    while (used < goal) {
        slice frame = slice_after(plain, used);
        frame.len = self->frame_size ? self->frame_size(frame) : MIN(frame.len, (size_t)BINARY_MESSAGE_MAX);
        if (frame.len == 0) break;
        if (self->frame_size && ascii_end <= used) ascii_end = used + ascii_span((slice){frame.ptr, goal - used});
        bool is_text = self->frame_size && (used + frame.len <= ascii_end || is_utf8(frame));
        add_frame(layer, is_text ? TEXT : BINARY, frame);
        used += frame.len;
    }
    return used;
}

/* What came before is still run and answered; then our close frame follows. Returns false. */
static bool stop_reading(struct websocket *self, uint16_t code, const char *reason) {
    self->close_code = code;
    self->close_reason = reason;
    self->layer.conn->hung_up = true;
    return false;
}

static bool take_close(struct websocket *self, slice payload) {
    uint16_t code = payload.len >= 2 ? (uint16_t)load_be(payload.ptr, 2) : payload.len ? 0 : NORMAL;
    if (!((code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) || (code >= 3000 && code <= 4999)))
        return stop_reading(self, PROTOCOL_ERROR, "no close frame may carry that code");
    if (!is_utf8(slice_after(payload, MIN(payload.len, 2))))
        return stop_reading(self, NOT_UTF8, "the reason for closing is not UTF-8");
    return stop_reading(self, code, "");
}

static bool take_control(struct websocket *self, enum opcode opcode, slice payload) {
    if (opcode == CLOSE) return take_close(self, payload);
    if (opcode != PING) return true;
    self->pings_unanswered = self->layer.conn->awaits_room ? self->pings_unanswered + 1 : 0;
    if (self->pings_unanswered > PINGS_UNANSWERED_MAX)
        return stop_reading(self, POLICY_VIOLATION, "too many pings, and their answers are not read");
    add_frame(&self->layer, PONG, payload);
    return true;
}

static const char *find_problem(const struct websocket *self, bool is_masked) {
    enum opcode opcode = self->kind & OPCODE;
    if (!is_masked) return "a client must mask its frames";
    if (self->kind & RESERVED) return "a reserved bit is set, but no extension was agreed";
    if (opcode > (opcode & IS_CONTROL ? PONG : BINARY)) return "unknown opcode";
    if (opcode & IS_CONTROL)
        return self->kind & LAST && self->left <= CONTROL_MAX ? NULL
                                                              : "a control frame is one piece of up to 125 bytes";
    if (self->left > INT64_MAX) return "a length has its highest bit set";
    if (opcode == CONTINUATION) return self->message ? NULL : "a continuation of no message";
    return self->message ? "a message began inside another" : NULL;
}

/* Returns its size, or 0 if it is cut. */
static size_t parse_header(struct websocket *self, slice bytes, bool *is_masked) {
    if (bytes.len < 2) return 0;
    size_t length = bytes.ptr[1] & LENGTH, width = length < 126 ? 0 : length == 126 ? 2 : 8;
    *is_masked = bytes.ptr[1] & MASKED;
    size_t size = 2 + width + (*is_masked ? sizeof self->mask : 0);
    if (bytes.len < size) return 0;
    self->kind = (uint8_t)bytes.ptr[0];
    self->left = width == 0 ? length : width == 2 ? load_be(bytes.ptr + 2, 2) : load_be(bytes.ptr + 2, 8);
    if (*is_masked) memcpy(&self->mask, bytes.ptr + 2 + width, sizeof self->mask);
    return size;
}

static bool take_header(struct websocket *self, slice *in) {
    slice bytes = *in;
    bool is_masked;
    if (self->cut_len || in->len < HEADER_MAX) {
        slice more = {in->ptr, MIN(in->len, sizeof self->cut - self->cut_len)};
        bytes = slice_between(self->cut, slice_copy(self->cut + self->cut_len, more));
    }
    size_t size = parse_header(self, bytes, &is_masked);
    *in = slice_after(*in, (size ? size : bytes.len) - self->cut_len);
    self->cut_len = size ? 0 : (uint8_t)bytes.len;
    if (!size) return false;

    const char *problem = find_problem(self, is_masked);
    if (problem) return stop_reading(self, PROTOCOL_ERROR, problem);
    if (!self->message && !(self->kind & IS_CONTROL)) self->message = self->kind & OPCODE;
    return self->message != TEXT || self->frame_size ||
           stop_reading(self, UNSUPPORTED_DATA, "this protocol takes binary messages only");
}

/* `to` may lie before `from` in the same memory. Returns whether all is ASCII. */
static bool unmask(struct websocket *self, slice from, char *to) {
    typedef uint32_t block __attribute__((vector_size(16), aligned(1)));
    block seen = {0};
    uint32_t mask = self->mask;
    size_t at = 0;
    for (; at + sizeof(block) <= from.len; at += sizeof(block))
        seen |= *(block *)(to + at) = *(const block *)(from.ptr + at) ^ mask;
    uint32_t bits = seen[0] | seen[1] | seen[2] | seen[3];
    for (; at < from.len; at++, mask = mask >> 8 | mask << 24) {
        to[at] = (char)(from.ptr[at] ^ (char)mask);
        bits |= (uint8_t)to[at];
    }
    self->mask = mask;
    return !(bits & 0x80808080);
}

static bool take_control_piece(struct websocket *self, slice piece) {
    struct env *env = self->layer.conn->net->env;
    char *to = buf_reserve(env, &self->control, piece.len);
    unmask(self, piece, to);
    buf_commit(&self->control, to + piece.len);
    if (self->left) return true;
    bool goes_on = take_control(self, self->kind & OPCODE, buf_slice(&self->control));
    buf_free(env, &self->control);
    return goes_on;
}

static bool take_data_piece(struct websocket *self, slice piece, char *to) {
    bool is_ascii = unmask(self, piece, to), is_last = self->kind & LAST && !self->left;
    if (self->message == TEXT && (!is_ascii || self->text.missing) &&
        (!utf8_feed(&self->text, (slice){to, piece.len}) || (is_last && self->text.missing)))
        return stop_reading(self, NOT_UTF8, "a text message is not UTF-8");
    if (is_last) self->message = 0;
    return true;
}

static size_t decode(struct layer *layer, slice in, char *to) {
    struct websocket *self = (struct websocket *)layer;
    size_t len = 0;
    while (in.len > 0 && (self->left || take_header(self, &in))) {
        slice piece = {in.ptr, MIN(self->left, in.len)};
        in = slice_after(in, piece.len);
        self->left -= piece.len;
        if (!(self->kind & IS_CONTROL ? take_control_piece(self, piece) : take_data_piece(self, piece, to + len)))
            break;
        if (!(self->kind & IS_CONTROL)) len += piece.len;
    }
    return len;
}

static void close_layer(struct layer *layer) {
    const struct websocket *self = (struct websocket *)layer;
    char payload[CONTROL_MAX], *end = put_be(payload, conn_is_open(layer->conn) ? GOING_AWAY : self->close_code, 2);
    if (self->close_reason) end = slice_copy(end, slice_of(self->close_reason));
    add_frame(layer, CLOSE, slice_between(payload, end));
}

static void free_layer(struct layer *layer) {
    struct websocket *self = (struct websocket *)layer;
    buf_free(layer->conn->net->env, &self->control);
    mem_free(layer->conn->net->env, self);
}

static const struct transport websocket_transport = {decode, encode, close_layer, free_layer};

static void add_answer(struct env *env, struct buf *out, slice key, slice subprotocol) {
    const slice salt = S("258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    char salted[64];
    unsigned char digest[SHA_DIGEST_LENGTH], proof[2 * SHA_DIGEST_LENGTH];
    assert(key.len == WEBSOCKET_KEY_SIZE);
    slice_copy(slice_copy(salted, key), salt);
    SHA1((unsigned char *)salted, key.len + salt.len, digest);
    EVP_EncodeBlock(proof, digest, sizeof digest);
    buf_printf(env, out,
               "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
               "Sec-WebSocket-Accept: %s\r\n",
               proof);
    if (subprotocol.len) buf_printf(env, out, "Sec-WebSocket-Protocol: %.*s\r\n", SHOWN(subprotocol));
    buf_add(env, out, S("\r\n"));
}

void websocket_accept(struct conn *http, slice key, slice subprotocol, slice early,
                      const struct websocket_service *to) {
    struct env *env = http->net->env;
    struct conn *conn = conn_take_over(http, to->protocol);
    struct websocket *self = mem_alloc(env, sizeof *self);
    *self = (struct websocket){.frame_size = to->protocol->frame_size, .close_code = NORMAL};
    layer_push(conn, &self->layer, &websocket_transport);
    add_answer(env, &self->layer.out, key, subprotocol);
    list_move_last(&conn->net->unflushed, &conn->output);
    to->protocol->begin(conn, to->service);
    if (early.len == 0) return;
    char *room = buf_reserve(env, &conn->in, early.len);
    buf_commit(&conn->in, room + decode(&self->layer, early, room));
    conn_resume(conn);
}
