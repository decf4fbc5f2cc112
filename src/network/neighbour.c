/* neighbour.c: a connection to another broker, whichever of them called, as a wire. */
#include <netinet/tcp.h>

#include "network/links.h"
#include "protocol/trunk.h"
#include "protocol/visitor.h"

enum {
    PULSE_MS = 1000,
    SILENT_PULSES_MAX = 10,
    REPEATED_REFUSAL_MS = 60000,
    KERNEL_UNSENT_MAX = 256 << 10, /* What waits in the socket cannot be shared out fairly. */
};

static const struct trunk_kind link_trunk = {"weir link", 1, FRAME_MAX};

struct neighbour {
    struct visitor visitor;
    struct links *links;
    struct connector *connector; /* If this end called, and still cares. */
    struct trunk trunk;
    struct wire wire;
    struct address peer;
    unsigned pulses;
    bool was_up;
    struct fault why; /* It is ending. */
};

static struct neighbour *neighbour_of(struct conn *conn) { return CONTAINER_OF(conn, struct neighbour, visitor.conn); }

static struct conn *conn_of(struct wire *wire) { return &CONTAINER_OF(wire, struct neighbour, wire)->visitor.conn; }

static void send_frame(struct wire *wire, slice frame, uint64_t after_batch) {
    struct conn *conn = conn_of(wire);
    if (!conn_is_open(conn)) return;
    conn_hold_next(conn, after_batch);
    trunk_send(conn, S(""), frame);
}

static size_t unsent(struct wire *wire) {
    _Static_assert(WIRE_BUSY == CONN_UNSENT_MAX / 2, "the connection must call when the wire is no longer busy");
    conn_is_congested(conn_of(wire));
    return conn_unsent(conn_of(wire));
}

static void hang_up(struct wire *wire, const char *why) {
    fail(&neighbour_of(conn_of(wire))->why, "%s", why);
    conn_finish(conn_of(wire));
}

static const struct wire_calls wire_calls = {send_frame, unsent, hang_up};

#define SECRET_NEEDED \
    "a broker that has users, or can be reached from other machines, takes links only with network.secret"

/* A link reaches all that users are kept from. */
static bool lacks_secret(const struct neighbour *neighbour) {
    const struct links *links = neighbour->links;
    return !neighbour->trunk.is_caller && links->secret.len == 0 &&
           (links->needs_secret || users_exist(&links->network.broker->users));
}

static void on_pulse(struct visitor *visitor) {
    struct neighbour *neighbour = neighbour_of(&visitor->conn);
    if (neighbour->wire.bridge && lacks_secret(neighbour)) conn_fail(&visitor->conn, SECRET_NEEDED);
    if (visitor->silent_pulses >= SILENT_PULSES_MAX ||
        (!neighbour->wire.bridge && ++neighbour->pulses > SILENT_PULSES_MAX))
        conn_fail(&visitor->conn, "the other end has not answered for 10 s");
}

static void begin(struct conn *conn, struct links *links) {
    struct neighbour *neighbour = neighbour_of(conn);
    neighbour->links = links;
    neighbour->trunk.kind = &link_trunk;
    neighbour->wire = (struct wire){&links->network, &wire_calls};
    conn->never_chokes = true; /* Acknowledgements must get past the messages that go the other way. */
    visitor_begin(&neighbour->visitor, links->network.broker, on_pulse, PULSE_MS);
}

static void on_connected(struct conn *conn) {
    neighbour_of(conn)->peer = conn_peer(conn);
    setsockopt(conn->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){KERNEL_UNSENT_MAX}, sizeof(int));
}

static void on_called(struct conn *conn, void *links) {
    begin(conn, links);
    on_connected(conn);
    trunk_begin(&neighbour_of(conn)->trunk, conn);
}

static void on_calling(struct conn *conn, void *service) {
    struct neighbour *neighbour = neighbour_of(conn);
    struct connector *connector = neighbour->connector = service;
    begin(conn, connector->links);
    neighbour->trunk.is_caller = true;
    neighbour->wire.spec = &connector->spec;
    trunk_begin(&neighbour->trunk, conn);
}

static slice secret_of(const struct neighbour *neighbour) {
    slice own = neighbour->connector ? neighbour->connector->spec.of[LINK_SECRET] : S("");
    return own.len > 0 ? own : neighbour->links->secret;
}

static void on_proved(struct neighbour *neighbour) {
    if (!lacks_secret(neighbour)) {
        wire_begin(&neighbour->wire);
        return;
    }
    wire_send_item(&neighbour->wire, ITEM_REFUSAL, S(SECRET_NEEDED));
    wire_hang_up(&neighbour->wire, SECRET_NEEDED);
}

static size_t take_frame(struct visitor *visitor, slice input) {
    struct neighbour *neighbour = neighbour_of(&visitor->conn);
    bool was_open = neighbour->trunk.stage == TRUNK_OPEN;
    slice frame;
    if (!was_open) neighbour->trunk.secret = secret_of(neighbour);
    size_t used = trunk_take(&neighbour->trunk, &visitor->conn, input, &frame, &neighbour->why);
    if (!was_open && neighbour->trunk.stage == TRUNK_OPEN) on_proved(neighbour);
    if (!frame.ptr) return used;
    visitor->repeat = !wire_take(&neighbour->wire, frame);
    if (visitor->repeat) conn_pause(&visitor->conn, PAUSE_STALLED);
    neighbour->was_up |= neighbour->wire.bridge && neighbour->wire.bridge->state == BRIDGE_UP;
    broker_dispatch(visitor->broker);
    return used;
}

static size_t receive(struct conn *conn, slice input) {
    return visitor_take_frames(&neighbour_of(conn)->visitor, input, take_frame);
}

static void on_drained(struct conn *conn) { network_wake(&neighbour_of(conn)->links->network); }

/* One that is refused calls again and again. */
static void log_refusal(const struct neighbour *neighbour) {
    struct links *links = neighbour->links;
    struct env *env = links->network.env;
    if (strcmp(links->refusal.text, neighbour->why.text) == 0 && env->now_ms - links->refusal_ms < REPEATED_REFUSAL_MS)
        return;
    env_log(env, LOG_WARNING, "refused a link from %s: %s", neighbour->peer.text, neighbour->why.text);
    links->refusal = neighbour->why;
    links->refusal_ms = env->now_ms;
}

static void on_end(struct conn *conn) {
    struct neighbour *neighbour = neighbour_of(conn);
    const char *why = neighbour->why.text[0] ? neighbour->why.text
                      : conn->failure        ? conn->failure
                                             : "the connection was closed";
    wire_end(&neighbour->wire);
    visitor_end(&neighbour->visitor);
    if (neighbour->connector)
        connector_note_end(neighbour->connector, neighbour->was_up, why);
    else if (neighbour->was_up)
        env_log(conn->net->env, LOG_INFO, "the link with %s is down: %s", neighbour->peer.text, why);
    else if (neighbour->why.text[0])
        log_refusal(neighbour);
}

const struct protocol link_protocol = {
    "link",        sizeof(struct neighbour), .begin = on_called, .receive = receive, .drained = on_drained,
    .end = on_end, .is_vital = true,
};

static const struct protocol calling_protocol = {
    "link",        sizeof(struct neighbour),  .begin = on_calling, .receive = receive, .drained = on_drained,
    .end = on_end, .connected = on_connected, .is_vital = true,
};

struct neighbour *neighbour_call(struct connector *connector) {
    const struct link_address *address = &connector->address;
    return neighbour_of(
        net_dial(connector->links->net, address->text, address->uses_tls, &calling_protocol, connector));
}

void neighbour_disown(struct neighbour *neighbour, bool lets_it_finish) {
    neighbour->connector = NULL;
    if (lets_it_finish && neighbour->wire.bridge) return;
    wire_end(&neighbour->wire);
    conn_fail(&neighbour->visitor.conn, "its settings have changed");
}
