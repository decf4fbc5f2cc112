/* fan_out.h: the last frame that was encoded for a publication, so that the next listener is pushed the same bytes. */
#pragma once

#include "core/channels.h"
#include "net/conn.h"

/* All zeroes is an empty one. `variant` stands for whatever else the frame's bytes depend on. */
struct fan_out {
    uint64_t number, round, variant;
    slice frame;
};

static inline bool fan_out_has(const struct fan_out *fan_out, const struct net *net,
                               const struct publication *publication, uint64_t variant) {
    return fan_out->number == publication->number && fan_out->variant == variant && fan_out->round == net->shared_round;
}

/* Where to encode the frame, which may then be pushed. */
static inline char *fan_out_begin(struct fan_out *fan_out, struct net *net, const struct publication *publication,
                                  uint64_t variant, size_t size) {
    char *shared = net_share(net, size);
    *fan_out = (struct fan_out){publication->number, net->shared_round, variant, {shared, size}};
    return shared;
}
