/* bridge.c: a bridge's life. Its outbox is named `link ID out|in NAME`, after the peer and the caller's link. */
#include "network/bridge.h"

#include <inttypes.h>
#include <stdio.h>

#include "network/wants.h"

#define HELLO S("hello")
#define RECEIVED S("received")
#define RETIRED S("retired")

struct hello {
    uint64_t id;
    slice name;
    struct link_spec spec;
};

static bool parse_hello(slice bytes, struct hello *hello) {
    struct cursor in = {bytes};
    hello->id = take_be(&in, 8);
    hello->name = take_sized(&in, 1);
    hello->spec = link_spec_take(&in);
    return !in.failed && hello->id;
}

static void send_hello(struct wire *wire, const struct link_spec *spec) {
    struct network *network = wire->network;
    struct buf hello = {0};
    add_be(network->env, &hello, network->id, 8);
    add_sized(network->env, &hello, network->name, 1);
    link_spec_encode(network->env, &hello, spec, LINK_URL);
    wire_send_item(wire, ITEM_HELLO, buf_slice(&hello));
    buf_free(network->env, &hello);
}

static void read_hello(struct bridge *bridge) {
    struct hello hello;
    parse_hello(note_open(bridge->outbox, HELLO, S(""))->text, &hello);
    bridge->peer = hello.id;
    bridge->peer_name = hello.name;
    bridge->spec = hello.spec;
    link_spec_terms(&bridge->spec, &bridge->terms, &(struct fault){""});
}

static void on_read(struct reader *reader) { network_wake(CONTAINER_OF(reader, struct bridge, reader)->network); }

static struct bridge *begin(struct network *network, struct topic *outbox) {
    struct bridge *bridge = mem_alloc(network->env, sizeof *bridge);
    slice name = node_name(&outbox->node);
    *bridge = (struct bridge){
        .network = network,
        .is_caller = memmem(name.ptr, name.len, " out ", 5),
        .is_retired = note_open(outbox, RETIRED, S(""))->number,
        .outbox = outbox,
        .received = note_open(outbox, RECEIVED, S("")),
        .reader = {on_read},
        .rtt_ms = NEVER,
    };
    list_append(&network->bridges, &bridge->link);
    list_init(&bridge->wired);
    list_init(&bridge->senders);
    network->bridge_count++;
    return bridge;
}

void bridge_restore(struct network *network, struct topic *outbox) { read_hello(begin(network, outbox)); }

void bridge_free(struct bridge *bridge) {
    struct network *network = bridge->network;
    wants_unlink(bridge);
    link_remove(&bridge->link);
    network->bridge_count--;
    mem_free(network->env, bridge->user.ptr);
    mem_free(network->env, bridge);
}

static bool make_room(struct network *network) {
    LIST_EACH (bridge, &network->bridges, struct bridge, link) {
        if (network->bridge_count < BRIDGES_MAX || !bridge_is_done(bridge)) continue;
        topic_delete(bridge->outbox);
        bridge_free(bridge);
    }
    return network->bridge_count < BRIDGES_MAX;
}

static struct bridge *open_bridge(struct network *network, const struct hello *hello, bool is_caller) {
    char name[32 + LINK_NAME_MAX];
    snprintf(name, sizeof name, "link %016" PRIx64 " %s %.*s", hello->id, is_caller ? "out" : "in",
             SHOWN(hello->spec.name));
    LIST_EACH (bridge, &network->bridges, struct bridge, link)
        if (slice_equal(node_name(&bridge->outbox->node), slice_of(name))) return bridge;
    return make_room(network) ? begin(network, network_create_topic(network, slice_of(name))) : NULL;
}

static void set_retired(struct bridge *bridge, bool is_retired) {
    if (is_retired != bridge->is_retired) note_set(note_find(bridge->outbox, RETIRED), is_retired, 0);
    bridge->is_retired = is_retired;
}

/* A binding's want says whether its queue can cross, which the terms decide. */
static void adopt_terms(struct bridge *bridge, slice hello) {
    if (!bridge->is_retired && slice_equal(note_open(bridge->outbox, HELLO, S(""))->text, hello)) return;
    broadcast_note_bindings(bridge->network, -1);
    note_write(bridge->outbox, HELLO, hello);
    read_hello(bridge);
    set_retired(bridge, false);
    broadcast_note_bindings(bridge->network, 1);
}

static slice user_of(const struct wire *wire) {
    return wire->spec && wire->spec->of[LINK_USER].len ? wire->spec->of[LINK_USER] : wire->network->user;
}

static void attach(struct bridge *bridge, struct wire *wire, slice hello) {
    if (bridge->wire) wire_hang_up(bridge->wire, "a newer connection has taken its place");
    adopt_terms(bridge, hello);
    mem_free(wire->network->env, bridge->user.ptr);
    bridge->user = mem_copy(wire->network->env, user_of(wire));
    wire->network->broadcast.plan.is_good = false;
    bridge->wire = wire;
    wire->bridge = bridge;
    bridge->state = BRIDGE_GREETED;
    bridge->was_denied = false;
    bridge->connections++;
    list_append(&bridge->network->wired, &bridge->wired);
    if (!bridge->is_caller) send_hello(wire, &bridge->spec);
    outbox_begin(bridge);
    bridge_ping(bridge);
}

static bool repeats_terms(const struct link_spec *given, const struct link_spec *repeated) {
    for (size_t i = 0; i < LINK_URL; i++)
        if (!slice_equal(given->of[i], repeated->of[i])) return false;
    return slice_equal(given->name, repeated->name);
}

bool bridge_take_hello(struct wire *wire, slice bytes, struct fault *fault) {
    struct network *network = wire->network;
    struct hello hello;
    if (!parse_hello(bytes, &hello) || (wire->spec && !repeats_terms(wire->spec, &hello.spec)))
        return fail(fault, "the other end's greeting makes no sense");
    if (!link_spec_terms(&hello.spec, &(struct terms){0}, fault) || !bridge_check_user(network, user_of(wire), fault))
        return false;
    network_open(network);
    if (hello.id == network->id)
        return fail(fault, "it is a link to oneself, or to a broker whose data was copied from this one's");
    struct bridge *bridge = open_bridge(network, &hello, wire->spec);
    if (!bridge) return fail(fault, "a broker may have %d links", BRIDGES_MAX);
    attach(bridge, wire, bytes);
    return true;
}

void wire_begin(struct wire *wire) {
    if (!wire->spec) return;
    network_open(wire->network);
    send_hello(wire, wire->spec);
}

void wire_end(struct wire *wire) {
    struct bridge *bridge = wire->bridge;
    wire->has_ended = true;
    if (!bridge) return;
    wire->bridge = NULL;
    bridge->wire = NULL;
    bridge->state = BRIDGE_DOWN;
    bridge->owes_ack = bridge->owes_wants = bridge->peer_is_full = bridge->said_closed = bridge->heard_closed = false;
    bridge->rtt_ms = NEVER;
    link_remove(&bridge->wired);
    buf_free(bridge->network->env, &bridge->frame);
    reader_release(&bridge->network->broker->store, &bridge->reader);
    wants_cut(bridge);
    bridge_resume_senders(bridge);
}

void wire_hang_up(struct wire *wire, const char *why) {
    wire_end(wire);
    wire->calls->hang_up(wire, why);
}

void bridge_retire(struct bridge *bridge) {
    if (bridge->is_retired) return;
    broadcast_note_bindings(bridge->network, -1);
    set_retired(bridge, true);
    broadcast_note_bindings(bridge->network, 1);
    if (bridge->wire) {
        bridge->state = BRIDGE_CLOSING;
        bridge->owes_wants = false;
        bridge_add_item(bridge, ITEM_CLOSING, 0);
    }
    wants_forget(bridge);
    bridge_resume_senders(bridge);
}

void bridge_ping(struct bridge *bridge) {
    put_be(bridge_add_item(bridge, ITEM_PING, 8), bridge->network->env->now_ms, 8);
}

void bridge_work(struct bridge *bridge) {
    outbox_work(bridge);
    if (bridge->owes_wants) wants_tell_all(bridge);
    if (bridge->state == BRIDGE_CLOSING && !bridge->said_closed && !bridge_in_doubt(bridge)) {
        bridge_add_item(bridge, ITEM_CLOSED, 0);
        bridge->said_closed = true;
    }
    bridge_flush(bridge);
    if (bridge->said_closed && bridge->heard_closed) wire_hang_up(bridge->wire, "it was removed");
}
