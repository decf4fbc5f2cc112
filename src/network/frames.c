/* frames.c: items into frames, and frames into items. */
#include "network/arrival.h"

enum { ITEM_HEAD = 5, FRAME_BYTES = 64 << 10 };

void wire_send_item(struct wire *wire, enum item type, slice body) {
    struct network *network = wire->network;
    struct buf frame = {0};
    add_be(network->env, &frame, type, 1);
    add_sized(network->env, &frame, body, 4);
    wire->calls->send(wire, buf_slice(&frame), store_newest(&network->broker->store));
    buf_free(network->env, &frame);
}

void bridge_flush(struct bridge *bridge) {
    if (buf_len(&bridge->frame) == 0) return;
    bridge->out.bytes += buf_len(&bridge->frame);
    bridge->wire->calls->send(bridge->wire, buf_slice(&bridge->frame), bridge->frame_batch);
    buf_clear(&bridge->frame);
    if (bridge->frame.capacity > (size_t)4 * FRAME_BYTES) buf_free(bridge->network->env, &bridge->frame);
}

char *bridge_add_item(struct bridge *bridge, enum item type, size_t size) {
    if (buf_len(&bridge->frame) + size > FRAME_BYTES) bridge_flush(bridge);
    char *to = put_be(put_be(buf_reserve(bridge->network->env, &bridge->frame, ITEM_HEAD + size), type, 1), size, 4);
    buf_commit(&bridge->frame, to + size);
    network_wake(bridge->network);
    return to;
}

static bool take_unwant(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    (void)fault;
    wants_take_withdrawal(bridge, take_be(in, 8));
    return true;
}

static bool take_synced(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    (void)in;
    if (bridge->cursor == NEVER) return fail(fault, "the other end has not said what it has received");
    if (bridge->state != BRIDGE_RESUMED) return true;
    bridge->state = BRIDGE_UP;
    wants_take_synced(bridge);
    env_log(bridge->network->env, LOG_INFO, "link %.*s %s %.*s is up", SHOWN(bridge->spec.name),
            bridge->is_caller ? "to" : "from", SHOWN(bridge->peer_name));
    return true;
}

static bool take_grant(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    (void)fault;
    uint64_t tag = take_be(in, 8), change = take_be(in, 8), ceiling = take_be(in, 8);
    wants_take_grant(bridge, tag, (int32_t)change, (uint32_t)ceiling);
    return true;
}

static bool take_ping(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    (void)fault;
    put_be(bridge_add_item(bridge, ITEM_PONG, 8), take_be(in, 8), 8);
    return true;
}

static bool take_pong(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    (void)fault;
    uint64_t rtt_ms = bridge->network->env->now_ms - take_be(in, 8);
    if (rtt_ms <= UINT16_MAX) bridge->rtt_ms = MIN(bridge->rtt_ms, rtt_ms);
    return true;
}

static bool take_live(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    return admit_cargo(bridge, in->rest, false, fault);
}

static bool take_want(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    return bridge->state == BRIDGE_CLOSING || admit_want(bridge, in->rest, fault);
}

static bool take_closing(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    (void)in, (void)fault;
    bridge_retire(bridge);
    return true;
}

static bool take_closed(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    (void)in, (void)fault;
    return bridge->heard_closed = true;
}

static const struct handler {
    bool (*take)(struct bridge *bridge, struct cursor *in, struct fault *fault);
    size_t size_min;
    enum bridge_state earliest;
} handlers[ITEMS] = {
    [ITEM_RESUME] = {outbox_take_resume, 24, BRIDGE_GREETED},
    [ITEM_ACK] = {outbox_take_ack, 9, BRIDGE_RESUMED},
    [ITEM_WANT] = {take_want, 0, BRIDGE_RESUMED},
    [ITEM_UNWANT] = {take_unwant, 8, BRIDGE_RESUMED},
    [ITEM_SYNCED] = {take_synced, 0, BRIDGE_RESUMED},
    [ITEM_GRANT] = {take_grant, 24, BRIDGE_RESUMED},
    [ITEM_PING] = {take_ping, 8, BRIDGE_GREETED},
    [ITEM_PONG] = {take_pong, 8, BRIDGE_GREETED},
    [ITEM_LIVE] = {take_live, 0, BRIDGE_RESUMED},
    [ITEM_STORED] = {outbox_take_stored, 8, BRIDGE_RESUMED},
    [ITEM_CLOSING] = {take_closing, 0, BRIDGE_GREETED},
    [ITEM_CLOSED] = {take_closed, 0, BRIDGE_CLOSING},
    [ITEM_FOUND] = {admit_found, 12, BRIDGE_RESUMED},
};

static bool take_item(struct wire *wire, size_t type, slice body, struct fault *fault) {
    struct bridge *bridge = wire->bridge;
    if (type == ITEM_HELLO && !bridge) return bridge_take_hello(wire, body, fault);
    const struct handler *handler = bridge && type < ITEMS ? &handlers[type] : NULL;
    if (!handler || !handler->take || body.len < handler->size_min || bridge->state < handler->earliest)
        return fail(fault, "an item of type %zu is malformed or out of place", type);
    return handler->take(bridge, &(struct cursor){body}, fault);
}

bool wire_take(struct wire *wire, slice frame) {
    struct fault fault;
    struct cursor in = {frame};
    bool is_sound = true, is_refusal = false;
    if (wire->has_ended) return true;
    if (store_lags(&wire->network->broker->store, true)) return false;
    while (is_sound && in.rest.len > 0) {
        size_t type = take_be(&in, 1);
        slice body = take_sized(&in, 4);
        is_refusal = !in.failed && type == ITEM_REFUSAL;
        is_sound = is_refusal ? fail(&fault, "refused: %.*s", (int)MIN(body.len, 400), body.ptr)
                              : take_item(wire, in.failed ? ITEMS : type, body, &fault);
    }
    if (wire->bridge) {
        wire->bridge->in.bytes += frame.len;
        network_wake(wire->network);
    }
    if (!is_sound && !is_refusal) wire_send_item(wire, ITEM_REFUSAL, slice_of(fault.text));
    if (!is_sound) wire_hang_up(wire, fault.text);
    return true;
}
