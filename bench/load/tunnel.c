/* tunnel.c: TLS and WebSocket, which a workload does not see. */
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "base/binary.h"
#include "load.h"

enum { TEXT_FRAME = 0x81, BINARY_FRAME = 0x82, MASKED = 0x80, HEADER_MAX = 14, STEP = 64 * KIB };

struct tunnel {
    SSL *ssl;
    struct buf frames, framed; /* On their way out and in. */
    uint8_t kind;              /* Of the frames that it sends; 0 without WebSocket. */
    uint64_t left;             /* Of the frame that is coming in. */
};

/* The server's certificate is made for the run, and is not checked. */
static void shake_hands(struct conn *conn) {
    static SSL_CTX *context;
    if (!context) context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"); /* So that every server does the same work. */
    SSL *ssl = conn->tunnel->ssl = SSL_new(context);
    if (!SSL_set_fd(ssl, conn->fd) || SSL_connect(ssl) != 1) die("the TLS handshake failed");
}

static void upgrade(struct conn *conn, const char *subprotocol) {
    SSL *ssl = conn->tunnel->ssl;
    bool is_mqtt = strcmp(subprotocol, "mqtt") == 0;
    struct buf text = {0};
    buf_printf(&conn->run->env, &text,
               "GET %s HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
               "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
               "Sec-WebSocket-Protocol: %s\r\n\r\n",
               is_mqtt ? "/mqtt" : "/ws", subprotocol);
    if ((ssl ? SSL_write(ssl, text.data, (int)text.tail) : send(conn->fd, text.data, text.tail, 0)) <= 0)
        die("cannot ask for WebSocket");
    for (buf_clear(&text); !memmem(text.data, text.tail, "\r\n\r\n", 4); text.tail++) {
        char *to = buf_reserve(&conn->run->env, &text, 1);
        if ((ssl ? SSL_read(ssl, to, 1) : recv(conn->fd, to, 1, 0)) <= 0) die("no answer to the upgrade");
    }
    if (!memmem(text.data, text.tail, " 101 ", 5)) die("no upgrade: %.*s", SHOWN(buf_slice(&text)));
    buf_free(&conn->run->env, &text);
    conn->tunnel->kind = is_mqtt ? BINARY_FRAME : TEXT_FRAME;
}

void tunnel_open(struct conn *conn) {
    const struct options *options = &conn->run->options;
    conn->tunnel = mem_zalloc(&conn->run->env, sizeof *conn->tunnel);
    if (options->tls) shake_hands(conn);
    if (options->websocket) upgrade(conn, options->websocket);
    if (options->tls) SSL_set_bio(conn->tunnel->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
}

static void add_frame(struct env *env, struct buf *out, uint8_t kind, slice payload) {
    typedef uint32_t block __attribute__((vector_size(16), aligned(1)));
    const uint32_t mask = 0x5a3c96e1;
    size_t width = payload.len < 126 ? 0 : payload.len <= UINT16_MAX ? 2 : 8, at = 0;
    char *to = buf_reserve(env, out, HEADER_MAX + payload.len);
    *to++ = (char)kind;
    *to++ = (char)(MASKED | (width == 0 ? payload.len : width == 2 ? 126 : 127));
    if (width) to = width == 2 ? put_be(to, payload.len, 2) : put_be(to, payload.len, 8);
    to = mempcpy(to, &mask, sizeof mask);
    for (; at + sizeof(block) <= payload.len; at += sizeof(block))
        *(block *)(to + at) = *(const block *)(payload.ptr + at) ^ mask;
    for (; at < payload.len; at++) to[at] = (char)(payload.ptr[at] ^ (char)(mask >> at % 4 * 8));
    buf_commit(out, to + at);
}

void tunnel_wrap(struct conn *conn, slice bytes, size_t frame_size) {
    struct tunnel *tunnel = conn->tunnel;
    struct env *env = &conn->run->env;
    slice wrapped = bytes;
    if (tunnel->kind) {
        struct buf *out = tunnel->ssl ? &tunnel->frames : &conn->wire;
        for (slice rest = bytes, frame; rest.len && slice_take(&rest, MIN(frame_size, rest.len), &frame);)
            add_frame(env, out, tunnel->kind, frame);
        wrapped = buf_slice(out);
    }
    if (!tunnel->ssl) return;
    if (SSL_write(tunnel->ssl, wrapped.ptr, (int)wrapped.len) <= 0) die("cannot encrypt");
    buf_clear(&tunnel->frames);
    int len = BIO_pending(SSL_get_wbio(tunnel->ssl));
    char *to = buf_reserve(env, &conn->wire, (size_t)len);
    buf_commit(&conn->wire, to + BIO_read(SSL_get_wbio(tunnel->ssl), to, len));
}

static void decrypt(struct env *env, SSL *ssl, slice raw, struct buf *out) {
    BIO_write(SSL_get_rbio(ssl), raw.ptr, (int)raw.len);
    for (size_t count; SSL_read_ex(ssl, buf_reserve(env, out, STEP), STEP, &count);) out->tail += count;
    if (SSL_get_error(ssl, 0) != SSL_ERROR_WANT_READ) die("the server ended TLS");
}

/* Leaves a header that is cut. */
static void unframe(struct conn *conn, slice *in) {
    struct tunnel *tunnel = conn->tunnel;
    for (slice piece; in->len; tunnel->left -= piece.len) {
        if (!tunnel->left) {
            struct cursor header = {*in};
            uint64_t kind = take_be(&header, 1), len = take_be(&header, 1);
            if (len >= 126) len = len == 126 ? take_be(&header, 2) : take_be(&header, 8);
            if (header.failed) return;
            if (kind != TEXT_FRAME && kind != BINARY_FRAME) die("unexpected WebSocket frame %#" PRIx64, kind);
            *in = header.rest;
            tunnel->left = len;
        }
        slice_take(in, MIN(tunnel->left, in->len), &piece);
        buf_add(&conn->run->env, &conn->in, piece);
    }
}

void tunnel_unwrap(struct conn *conn, slice raw) {
    struct tunnel *tunnel = conn->tunnel;
    struct env *env = &conn->run->env;
    struct buf *framed = &tunnel->framed;
    if (tunnel->ssl) decrypt(env, tunnel->ssl, raw, tunnel->kind ? framed : &conn->in);
    if (!tunnel->kind) return;
    if (!tunnel->ssl && buf_len(framed)) buf_add(env, framed, raw);
    bool is_kept = tunnel->ssl || buf_len(framed);
    slice in = is_kept ? buf_slice(framed) : raw;
    unframe(conn, &in);
    if (is_kept)
        buf_consume(framed, buf_len(framed) - in.len);
    else
        buf_add(env, framed, in);
}
