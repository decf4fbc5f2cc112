/* tls.h: certificates, and TLS for the connections of any number of nets on one event loop.
 * Threads: handshakes run on a thread of their own, so that their arithmetic never delays an established client. */
#pragma once

#include <openssl/bio.h>

#include "net/conn.h"

enum { TLS_HANDSHAKE_TIMEOUT_S = 10 };

/* Paths of PEM files; any may be NULL. */
struct tls_options {
    const char *certificate, *key; /* Shown to clients, and to the servers that we call if they ask. */
    const char *key_password;      /* No path, but the text itself. */
    const char *ca;                /* Vouches for the servers that we call, instead of the system's. */
    const char *client_ca;         /* Vouches for clients, who must then show a certificate. */
    uint64_t client_certificate_optional;
};

struct tls {
    struct env *env;
    struct event_base *events;
    SSL_CTX *serving, *calling; /* Each handshake keeps the one that it began with. */
    BIO_METHOD *wire;
    struct handshaker *handshaker;
    uint64_t complained_ms, failed_since;
};

/* It costs nothing until it is used. Give it to each net as net->tls, and free it after them. */
void tls_init(struct tls *tls, struct env *env, struct event_base *events);
void tls_free(struct tls *tls);

/* Reads the files, for the handshakes from now on. A failure changes nothing. */
bool tls_load(struct tls *tls, const struct tls_options *options, struct fault *fault);

bool conn_is_secure(const struct conn *conn);

/* The common name of the certificate that the other side showed and that was verified; without one, its first DNS name.
 * Empty if there is none. It lasts as long as the connection. */
slice conn_verified_name(const struct conn *conn);

/* For the layer's own files. */
void tls_accept(struct net *net, int fd, const struct protocol *protocol, void *service);
void tls_push(struct conn *conn, SSL *ssl); /* After its handshake. */
bool tls_prepare_to_call(struct tls *tls);
const char *tls_error(void); /* Why this thread's last call to OpenSSL failed, as static text. */
