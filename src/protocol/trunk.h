/* trunk.h: a connection between two weirs. Each proves that it knows their secret, without sending it; then come
 * frames.
 *
 *   both:           | purpose: 12 bytes | version: u32 | challenge: 32 bytes |
 *   caller, callee: | proof: 32 bytes |            A callee that refuses the caller's proof answers with zeroes.
 *   both:           | size: u32 | CRC-32C: u32 | payload | ... */
#pragma once

#include "net/conn.h"

enum { TRUNK_CHALLENGE = 32, TRUNK_HEAD = 8 };

struct trunk_kind {
    char purpose[12];
    uint32_t version;
    size_t frame_max;
};

/* Fill in the first three. */
struct trunk {
    const struct trunk_kind *kind;
    slice secret; /* Borrowed until it is open. May be empty. */
    bool is_caller;
    enum { TRUNK_OPENING, TRUNK_PROVING, TRUNK_OPEN, TRUNK_REFUSED } stage;
    unsigned char challenges[2][TRUNK_CHALLENGE]; /* The callee's, and the caller's. */
};

void trunk_begin(struct trunk *trunk, struct conn *conn);

/* Returns how much input it used: 0 if more must come. *payload has a NULL pointer unless that was a frame. At
 * TRUNK_REFUSED, `fault` says why, and the connection is closing. */
size_t trunk_take(struct trunk *trunk, struct conn *conn, slice input, slice *payload, struct fault *fault);

void trunk_send(struct conn *conn, slice head, slice body); /* One frame, once it is open. */
