/* tls_layer.c: TLS on an established connection. OpenSSL never touches the socket, so that many records share one
 * system call. */
#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "net/handshake.h"
#include "net/layer.h"

enum { RECORD_SIZE = 16 << 10, RECORD_OVERHEAD = 32, COMPLAINT_GAP_MS = 1000 };
enum { IDLE_BYTES = 16 << 10 }; /* What OpenSSL holds for a connection, roughly, unless part of a record has come. */

struct tls_layer {
    struct layer layer;
    SSL *ssl;
    slice in; /* While decoding. */
    slice verified_name;
    size_t counted; /* For OpenSSL, in memory_used. */
};

static void count_as(struct tls_layer *self, size_t bytes) {
    self->layer.conn->net->env->memory_used += bytes - self->counted;
    self->counted = bytes;
}

static int wire_read(BIO *bio, char *to, size_t room, size_t *count) {
    struct tls_layer *self = BIO_get_data(bio);
    *count = MIN(room, self->in.len);
    slice_copy(to, (slice){self->in.ptr, *count});
    self->in = slice_after(self->in, *count);
    BIO_clear_retry_flags(bio);
    if (*count == 0) BIO_set_retry_read(bio);
    return *count > 0;
}

static int wire_write(BIO *bio, const char *from, size_t len, size_t *count) {
    struct layer *layer = BIO_get_data(bio);
    buf_add(layer->conn->net->env, &layer->out, (slice){from, *count = len});
    return 1;
}

static long wire_control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static size_t decode(struct layer *layer, slice in, char *to) {
    struct tls_layer *self = (struct tls_layer *)layer;
    size_t len = 0, room = in.len + LAYER_HELD_MAX;
    self->in = in;
    count_as(self, IDLE_BYTES);
    for (size_t count; SSL_read_ex(self->ssl, to + len, room - len, &count);) {
        len += count;
        if (self->in.len == 0) return len;
    }
    count_as(self, IDLE_BYTES + RECORD_SIZE);
    int error = SSL_get_error(self->ssl, 0);
    if (error == SSL_ERROR_ZERO_RETURN)
        layer->conn->hung_up = true;
    else if (error != SSL_ERROR_WANT_READ)
        conn_fail(layer->conn, tls_error());
    return len;
}

static size_t encode(struct layer *layer, slice plain) {
    size_t len = MIN(plain.len, (size_t)NET_TURN_BYTES);
    buf_reserve(layer->conn->net->env, &layer->out, len + (len / RECORD_SIZE + 1) * RECORD_OVERHEAD);
    if (!SSL_write_ex(((struct tls_layer *)layer)->ssl, plain.ptr, len, &(size_t){0}))
        conn_fail(layer->conn, tls_error());
    return len;
}

static void close_layer(struct layer *layer) {
    if (SSL_shutdown(((struct tls_layer *)layer)->ssl) < 0) ERR_clear_error();
}

static void free_layer(struct layer *layer) {
    struct tls_layer *self = (struct tls_layer *)layer;
    SSL_free(self->ssl);
    count_as(self, 0);
    mem_free(layer->conn->net->env, self->verified_name.ptr);
    mem_free(layer->conn->net->env, self);
}

static const struct transport tls_transport = {decode, encode, close_layer, free_layer};

/* A zero byte could make one name pass for another. */
static slice copy_name(struct env *env, const ASN1_STRING *name) {
    unsigned char *text = NULL;
    int len = ASN1_STRING_to_UTF8(&text, name);
    slice copy =
        len > 0 && !memchr(text, 0, (size_t)len) ? mem_copy(env, (slice){(char *)text, (size_t)len}) : (slice){0};
    OPENSSL_free(text);
    return copy;
}

static slice name_of(struct env *env, const X509 *certificate) {
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (at >= 0) return copy_name(env, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
    GENERAL_NAMES *others = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    slice name = {0};
    for (int i = 0; i < sk_GENERAL_NAME_num(others) && !name.len; i++) {
        const GENERAL_NAME *other = sk_GENERAL_NAME_value(others, i);
        if (other->type == GEN_DNS) name = copy_name(env, other->d.dNSName);
    }
    GENERAL_NAMES_free(others);
    return name;
}

static BIO *new_wire(struct tls *tls) {
    if (!tls->wire && (tls->wire = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "weir"))) {
        BIO_meth_set_read_ex(tls->wire, wire_read);
        BIO_meth_set_write_ex(tls->wire, wire_write);
        BIO_meth_set_ctrl(tls->wire, wire_control);
    }
    return tls->wire ? BIO_new(tls->wire) : NULL;
}

void tls_push(struct conn *conn, SSL *ssl) {
    struct tls_layer *self = mem_zalloc(conn->net->env, sizeof *self);
    layer_push(conn, &self->layer, &tls_transport);
    self->ssl = ssl;
    count_as(self, IDLE_BYTES);
    const X509 *certificate = SSL_get0_peer_certificate(ssl); /* It is asked for only where it is verified. */
    if (certificate) self->verified_name = name_of(conn->net->env, certificate);
    BIO *wire = new_wire(conn->net->tls);
    if (wire) {
        BIO_set_data(wire, self);
        SSL_set_bio(ssl, wire, wire);
    } else {
        conn_fail(conn, tls_error());
    }
    ERR_clear_error(); /* Or SSL_get_error would blame the next call. */
}

static const struct tls_layer *tls_layer_of(const struct conn *conn) {
    const struct layer *layer = conn->top;
    while (layer && layer->transport != &tls_transport) layer = layer->below;
    return (const struct tls_layer *)layer;
}

bool conn_is_secure(const struct conn *conn) { return tls_layer_of(conn); }

slice conn_verified_name(const struct conn *conn) {
    const struct tls_layer *self = tls_layer_of(conn);
    return self ? self->verified_name : (slice){0};
}

/* At most a line a second, and none for a health check that connects and leaves. */
static void complain(struct tls *tls, const struct handshake *handshake) {
    if (!handshake->ssl) return;
    if (tls->env->now_ms - tls->complained_ms < COMPLAINT_GAP_MS) {
        tls->failed_since++;
        return;
    }
    if (tls->failed_since) env_log(tls->env, LOG_WARNING, "%" PRIu64 " more TLS handshakes failed", tls->failed_since);
    env_log(tls->env, LOG_WARNING, "the TLS handshake with the %s client %s failed: %s", handshake->protocol->name,
            endpoint_address(&handshake->peer).text, handshake->failure);
    tls->complained_ms = tls->env->now_ms;
    tls->failed_since = 0;
}

static void on_accepted(struct handshake *handshake) {
    struct net *net = handshake->net;
    if (handshake->failure) {
        complain(net->tls, handshake);
        return;
    }
    struct conn *conn = conn_new_client(net, handshake->protocol);
    handshake_hand_over(handshake, conn);
    conn_welcome(conn, handshake->protocol, handshake->owner);
}

void tls_accept(struct net *net, int fd, const struct protocol *protocol, void *service) {
    struct handshake handshake = {.net = net, .fd = fd, .done = on_accepted, .owner = service, .protocol = protocol};
    getpeername(fd, &handshake.peer.any, &(socklen_t){sizeof handshake.peer});
    handshake_start(&handshake);
}
