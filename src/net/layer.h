/* layer.h: what may lie between a socket and its protocol: TLS, WebSocket, or one on the other.
 *
 * The protocol and the output gate see only plain bytes. Those that the gate lets through are encoded by each layer in
 * turn, and the lowest one's output goes to the socket. A plain connection has no layer, and pays for none. */
#pragma once

#include "net/conn.h"

enum { LAYER_HELD_MAX = 32 << 10 }; /* Input that the layers of a connection may keep from one read to the next. */

struct transport {
    /* Takes all of `in`, and returns how much it wrote at `to`, which is `in.ptr` for all but the lowest layer.
     * It sets conn->hung_up if the other side has said its last; anything after that is read and dropped. */
    size_t (*decode)(struct layer *layer, slice in, char *to);
    /* Adds to layer->out, and returns how much it used: all, or for the top layer as much as suits one turn. */
    size_t (*encode)(struct layer *layer, slice plain);
    void (*close)(struct layer *layer); /* Adds its last words. */
    void (*free)(struct layer *layer);
};

struct layer {
    const struct transport *transport;
    struct conn *conn;
    struct layer *below;
    struct buf out; /* `decode` may add to it too, between frames. */
    bool closed;
};

void layer_push(struct conn *conn, struct layer *layer, const struct transport *transport); /* On top. */
void layers_free(struct conn *conn);

/* `to` has room for LAYER_HELD_MAX more than `raw`. */
size_t layers_decode(struct conn *conn, slice raw, char *to);

/* Sends what the layers hold, then encodes and sends from `plain` until the socket is full. Returns how much of that
 * it used, and sets conn->awaits_room. */
size_t layers_send(struct conn *conn, slice plain);
void layers_close(struct conn *conn); /* Once all plain output has been sent. It may set conn->awaits_room. */
