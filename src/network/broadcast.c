#include "network/depot.h"

static bool is_behind(const struct heading *heading) {
    return !heading->leg || heading->depot || !bridge_keeps_up(heading->leg->bridge);
}

enum carriage broadcast_foresee(struct network *network, struct namespace *space, slice channel) {
    const struct buf *headings = broadcast_plan(network, space, channel, (slice){0});
    for (size_t i = 0; i < BUF_COUNT(headings, struct heading); i++) {
        const struct heading *heading = &BUF_ITEMS(headings, struct heading)[i];
        if (heading->is_lasting || is_behind(heading)) return CARRIED_STORED;
    }
    return buf_len(headings) > 0 ? CARRIED_LIVE : NOT_CARRIED;
}

/* What goes over one bridge. */
struct shipment {
    struct bridge *bridge;
    bool is_lasting;
    uint64_t listeners;
};

/* Without a conduit there is a copy for each listener. The others are bound for nobody, so nobody gets it twice. */
static enum carriage ship(struct network *network, const struct shipment *shipment, struct cargo cargo,
                          uint64_t after_batch) {
    struct bridge *bridge = shipment->bridge;
    if (!bridge) return NOT_CARRIED;
    cargo.bound_for = buf_slice(&network->broadcast.bound_for);
    if (shipment->is_lasting) cargo.kind = CARGO_LASTING;
    if (cargo.kind == CARGO_LASTING)
        bridge_send_stored(bridge, &cargo);
    else
        bridge_send_live(bridge, &cargo, after_batch);
    buf_clear(&network->broadcast.bound_for);
    cargo.bound_for.len = 0;
    for (uint64_t i = 1; bridge->terms.conduit == CONDUIT_OFF && i < shipment->listeners && bridge_keeps_up(bridge);
         i++)
        bridge_send_live(bridge, &cargo, after_batch);
    return cargo.kind == CARGO_LASTING ? CARRIED_STORED : CARRIED_LIVE;
}

/* A cargo whose `bound_for` has a NULL pointer goes to all who want it. */
static enum carriage forward(struct network *network, const struct buf *headings, const struct cargo *cargo,
                             uint64_t after_batch) {
    enum carriage carriage = NOT_CARRIED, last;
    struct shipment shipment = {0};
    for (size_t i = 0; i < BUF_COUNT(headings, struct heading); i++) {
        const struct heading *heading = &BUF_ITEMS(headings, struct heading)[i];
        if (cargo->bound_for.ptr && !ids_hold(cargo->bound_for, heading->broker)) continue;
        if (is_behind(heading)) {
            depot_store(network, heading, *cargo);
            carriage = CARRIED_STORED;
            continue;
        }
        if (heading->leg->bridge != shipment.bridge) {
            last = ship(network, &shipment, *cargo, after_batch);
            carriage = MAX(carriage, last);
            shipment = (struct shipment){heading->leg->bridge};
        }
        add_be(network->env, &network->broadcast.bound_for, heading->broker, 8);
        shipment.is_lasting |= heading->is_lasting;
        shipment.listeners += heading->listeners;
    }
    last = ship(network, &shipment, *cargo, after_batch);
    return MAX(carriage, last);
}

enum carriage broadcast_publish(struct network *network, struct namespace *space,
                                const struct publication *publication) {
    const struct buf *headings = broadcast_plan(network, space, publication->channel, (slice){0});
    if (buf_len(headings) == 0 || publication->channel.len > CARGO_NAME_MAX) return NOT_CARRIED;
    const struct letter *letter = publication->letter;
    struct cargo cargo = {.space = node_name(&space->node),
                          .name = publication->channel,
                          .rest = publication->body,
                          .feeders = buf_slice(&network->broadcast.plan.feeders)};
    if (letter && (letter->notes.len > 0 || !slice_equal(letter->properties, NO_PROPERTIES))) {
        struct buf *head = &network->broadcast.head;
        buf_clear(head);
        letter_encode_head(network->env, head,
                           &(struct letter){.properties = letter->properties, .notes = letter->notes});
        cargo.encoding = ENCODING_LETTER;
        cargo.head = buf_slice(head);
    }
    return forward(network, headings, &cargo, publication->after_batch);
}

static bool is_headed_for(const struct buf *headings, uint64_t broker) {
    for (size_t i = 0; i < BUF_COUNT(headings, struct heading); i++)
        if (BUF_ITEMS(headings, struct heading)[i].broker == broker) return true;
    return false;
}

void broadcast_relay(struct network *network, struct namespace *space, const struct cargo *cargo,
                     uint64_t after_batch) {
    const struct buf *headings = broadcast_plan(network, space, cargo->name, cargo->feeders);
    for (size_t at = 0; at < cargo->bound_for.len; at += 8) {
        uint64_t broker = load_be(cargo->bound_for.ptr + at, 8);
        if (broker == network->id || is_headed_for(headings, broker)) continue;
        /* Either it is no longer wanted, or the way has gone. The depot can tell which. */
        if (cargo->kind == CARGO_LASTING)
            depot_store(network, &(struct heading){broker, .depot_tag = broker}, *cargo);
        else
            network->given_up++;
    }
    forward(network, headings, cargo, after_batch);
}
