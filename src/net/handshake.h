/* handshake.h: TLS handshakes, on a thread with an event loop of its own. It has each socket until that is done. */
#pragma once

#include "net/tls.h"

struct handshake {
    /* The broker's thread fills these in. */
    struct net *net;
    int fd;
    const char *host;                          /* Whom we called; NULL if we are the server. */
    void (*done)(struct handshake *handshake); /* On the broker's thread. */
    void *owner;
    const struct protocol *protocol;
    union endpoint peer;

    /* For `done`. What it does not hand over is freed. */
    const char *failure;
    SSL *ssl; /* NULL if the client never spoke. */

    struct handshaker *handshaker;
    SSL_CTX *context;
    uint64_t deadline_us;
    size_t begun_max;
    struct link of_net; /* The broker's thread's. */
    struct link queued; /* In a mailbox, or among those under way. */
    struct event ready;
};

bool handshaker_start(struct tls *tls); /* If it has not started yet. */

/* Copies `request`, and takes its socket. It counts as a connection of the net. */
struct handshake *handshake_start(const struct handshake *request);
void handshake_hand_over(struct handshake *handshake, struct conn *conn);

void handshake_give_up(struct handshake *handshake); /* `done` will not be called. */
void handshakes_give_up(struct net *net);
void handshaker_free(struct handshaker *handshaker);
