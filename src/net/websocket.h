/* websocket.h: RFC 6455, as a layer under a protocol that knows nothing of it. */
#pragma once

#include "net/conn.h"

/* If the protocol has `frame_size`, each of its frames goes in a message of its own, as text if it is UTF-8.
 * Otherwise messages are binary both ways, and cut anywhere. */
struct websocket_service {
    const struct protocol *protocol;
    void *service;
};

enum { WEBSOCKET_KEY_SIZE = 24 };

/* Answers a checked request to upgrade, and moves the socket of `http`, which must have no output left, to a new
 * connection. `http` then ends. `subprotocol` may be empty; `early` is what came after the request. */
void websocket_accept(struct conn *http, slice key, slice subprotocol, slice early, const struct websocket_service *to);
