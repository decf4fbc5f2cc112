/* lot.h: one delivery's messages, copied out of the core: a run of a bundle, or a single message of any kind. */
#pragma once

#include "embed/embed.h"

/* A member's state. Any higher one is the consumer that holds it. */
enum { MEMBER_READY, MEMBER_ACKED, MEMBER_NACKED, MEMBER_GONE, FIRST_HOLDER };

struct lot {
    struct map_node node; /* By ticket. */
    struct link ready, settled;
    uint64_t ticket, after_batch;
    size_t size;
    weir_delivery first;
    const weir_message *messages; /* Or NULL, for bare bodies. Then... */
    const uint32_t *starts;       /* ...where each starts, from the first one's on, and where the last ends. */
    uint32_t count, fetched, gone;
    uint32_t settled_from, settled_to;
    uint32_t states[];
};

struct lot *lot_of_run(weir *w, const struct entry *entry, uint32_t count);
struct lot *lot_of_letter(weir *w, const struct letter *letter, slice channel); /* Or a NULL channel. */

static inline void lot_member(const struct lot *lot, uint32_t member, weir_delivery *delivery) {
    *delivery = lot->first;
    delivery->offset += member;
    if (lot->messages) {
        delivery->message = lot->messages[member];
        return;
    }
    delivery->message.body.data += lot->starts[member] - lot->starts[0];
    delivery->message.body.size = lot->starts[member + 1] - lot->starts[member] - 1;
}
