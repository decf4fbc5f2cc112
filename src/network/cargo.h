/* cargo.h: a message on its way between brokers. It has this form on a link, in an outbox and in a depot:
 *
 *   | kind: u8 | hops: u8 | trip: u16 | encoding: u8 | bound for | namespace | name | ... | payload |
 *   of a channel:  | feeders |
 *   of a queue:    | subscription | tag: u64 | form: u8 | priority: u8 | due: u64 | earlier: u32 |
 *
 * Texts have a u16 length, the two lists a u32 length. */
#pragma once

#include "core/format/message.h"

enum { CARGO_NAME_MAX = UINT16_MAX, CARGO_HOPS_MAX = 64 };

/* These numbers are on disk. */
enum cargo_kind {
    CARGO_PASSING, /* Of a channel, and only for those who listen now. */
    CARGO_LASTING, /* Of a channel, and something durable waits for it. */
    CARGO_QUEUED,  /* For one consumer of a subscription. */
    CARGO_KINDS,
};

/* All of it is borrowed. */
struct cargo {
    enum cargo_kind kind;
    uint8_t hops, encoding;
    uint16_t trip_ms; /* There and back, over the links that it has crossed. */
    /* The ids of the brokers that are to deliver it. Each link is given those that lie behind it, so no broker can get
     * it twice, whatever shape the network has. */
    slice bound_for;
    slice space, name;
    slice head, rest; /* The payload. One that was decoded has no head. */

    /* Queues of one name are one queue. Where several brokers have bound it: | digest of its name | which feeds it |.
     */
    slice feeders;

    slice subscription;
    uint64_t tag; /* Of the want that it answers. */
    uint8_t form, priority;
    uint64_t due_ms;
    uint32_t earlier; /* Deliveries. */
};

static inline size_t cargo_size(const struct cargo *cargo) {
    return 13 + cargo->bound_for.len + cargo->space.len + cargo->name.len + cargo->head.len + cargo->rest.len +
           (cargo->kind == CARGO_QUEUED ? 24 + cargo->subscription.len : 4 + cargo->feeders.len);
}

char *cargo_put_front(char *to, const struct cargo *cargo); /* All but `rest`. Returns the end. */
bool cargo_decode(slice bytes, struct cargo *cargo);        /* Does not look inside the payload. */
bool cargo_payload_is_sound(const struct cargo *cargo, struct arena *arena);

static inline bool ids_hold(slice ids, uint64_t id) {
    for (size_t at = 0; at < ids.len; at += sizeof id)
        if (load_be(ids.ptr + at, sizeof id) == id) return true;
    return false;
}

static inline bool may_feed(slice feeders, uint64_t queue, uint64_t broker) {
    for (size_t at = 0; at < feeders.len; at += 16)
        if (load_be(feeders.ptr + at, 8) == queue) return load_be(feeders.ptr + at + 8, 8) == broker;
    return true;
}

/* Of a channel's cargo that was decoded. */
static inline struct letter cargo_letter(const struct cargo *cargo) {
    return cargo->encoding == ENCODING_LETTER ? letter_decode(cargo->rest)
                                              : (struct letter){.properties = NO_PROPERTIES, .body = cargo->rest};
}
