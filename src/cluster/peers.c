/* peers.c: a node calls each of the others, and sends on that connection; it receives on theirs. */
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include "cluster/cluster.h"
#include "cluster/internal.h"
#include "protocol/trunk.h"
#include "server/doors.h"

enum { REDIAL_MS = 50, REDIAL_REFUSED_MS = 1000, GREETING_S = 5, CONGESTED_BYTES = 4 << 20, LONG_MESSAGE = 1 << 20 };

static const struct trunk_kind kind = {"weir-peer", 1, UINT32_MAX};

/* An address that is called. */
struct call {
    struct link link;
    struct node_address address;
    struct peer_conn *conn; /* Or NULL. */
    uint64_t again_ms;
};

struct peer_conn {
    struct conn conn;
    struct cluster *cluster;
    struct trunk trunk;
    struct event greeting;
    struct call *call; /* If we called. */
    uint32_t node;     /* If it called, and has said who it is. */
};

static struct peer_conn *peer_of(struct conn *conn) { return CONTAINER_OF(conn, struct peer_conn, conn); }

static void on_greeting_overdue(evutil_socket_t fd, short what, void *conn) {
    (void)fd, (void)what;
    conn_abort(conn);
}

static void begin(struct conn *conn, struct cluster *cluster, bool is_caller) {
    struct peer_conn *peer = peer_of(conn);
    const char *secret = cluster->server->config->cluster.secret;
    peer->cluster = cluster;
    peer->trunk = (struct trunk){&kind, slice_of(secret ? secret : ""), is_caller};
    evtimer_assign(&peer->greeting, conn->net->events, on_greeting_overdue, conn);
    evtimer_add(&peer->greeting, &(struct timeval){GREETING_S});
    trunk_begin(&peer->trunk, conn);
}

static void begin_call(struct conn *conn, void *cluster) { begin(conn, cluster, true); }

static void begin_answer(struct conn *conn, void *cluster) { begin(conn, cluster, false); }

/* After a partition, TCP would wait up to minutes to try again, and the other end would never learn that it is over. */
static void keep_alive(struct peer_conn *peer) {
    int fd = peer->conn.fd, patience_ms = (int)MAX(2 * peer->cluster->node.options.election_ms, 2000);
    event_del(&peer->greeting);
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &patience_ms, sizeof patience_ms);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){10}, sizeof(int));
    peer->cluster->node.status_ms = 0;
}

static size_t receive(struct conn *conn, slice input) {
    struct peer_conn *peer = peer_of(conn);
    struct node *node = &peer->cluster->node;
    struct fault fault;
    slice rest = input, message;
    for (size_t used = 1; used > 0 && conn_is_open(conn); rest = slice_after(rest, used)) {
        bool was_open = peer->trunk.stage == TRUNK_OPEN;
        used = trunk_take(&peer->trunk, conn, rest, &message, &fault);
        if (!was_open && peer->trunk.stage == TRUNK_OPEN) keep_alive(peer);
        if (message.ptr && !peer->call) peer->node = node_receive(node, message);
    }
    if (peer->trunk.stage == TRUNK_REFUSED)
        node_complain(node, "refused the cluster connection %s %s: %s", peer->call ? "to" : "from",
                      peer->call ? peer->call->address.text : conn_peer(conn).text, fault.text);
    if (rest.len >= LONG_MESSAGE) node_note_traffic(node, peer->node);
    return input.len - rest.len;
}

static void end(struct conn *conn) {
    struct peer_conn *peer = peer_of(conn);
    struct node *node = &peer->cluster->node;
    event_del(&peer->greeting);
    if (peer->node) node_note_hang_up(node, peer->node);
    if (!peer->call) return;
    if (conn->failure && peer->trunk.stage == TRUNK_OPENING && node->now_ms - node->started_ms > 5000)
        node_complain(node, "cannot reach %s: %s", peer->call->address.text, conn->failure);
    peer->call->conn = NULL;
    peer->call->again_ms = node->host_ms + (peer->trunk.stage == TRUNK_REFUSED ? REDIAL_REFUSED_MS : REDIAL_MS);
}

static const struct protocol calling = {
    .name = "cluster",
    .size = sizeof(struct peer_conn),
    .begin = begin_call,
    .receive = receive,
    .end = end,
    .is_vital = true,
};

static const struct protocol answering = {
    .name = "cluster",
    .size = sizeof(struct peer_conn),
    .begin = begin_answer,
    .receive = receive,
    .end = end,
    .is_vital = true,
};

/* NULL until it has got through. */
static struct conn *open_conn_to(struct cluster *cluster, const struct node_address *to) {
    struct call *call = NULL;
    LIST_EACH (known, &cluster->calls, struct call, link)
        if (strcmp(known->address.text, to->text) == 0) call = known;
    if (!call) {
        call = mem_alloc(cluster->peers.env, sizeof *call);
        *call = (struct call){.address = *to};
        list_append(&cluster->calls, &call->link);
    }
    if (!call->conn && cluster->node.host_ms >= call->again_ms) {
        call->conn =
            peer_of(net_dial(&cluster->peers, to->text, cluster->server->config->cluster.uses_tls, &calling, cluster));
        call->conn->call = call;
    }
    return call->conn && call->conn->trunk.stage == TRUNK_OPEN ? &call->conn->conn : NULL;
}

void peers_send(struct node_host *host, const struct node_address *to, slice head, slice body) {
    struct conn *conn = open_conn_to(CONTAINER_OF(host, struct cluster, host), to);
    if (conn) trunk_send(conn, head, body);
}

bool peers_are_congested(struct node_host *host, const struct node_address *to) {
    const struct conn *conn = open_conn_to(CONTAINER_OF(host, struct cluster, host), to);
    return conn && conn_unsent(conn) >= CONGESTED_BYTES;
}

void peers_forget(struct cluster *cluster) {
    LIST_EACH (call, &cluster->calls, struct call, link) mem_free(cluster->peers.env, call);
}

static bool find_endpoint(const struct config *config, const char *address, union endpoint *at, struct fault *fault) {
    struct host_port own;
    struct addrinfo *found;
    host_port_parse(slice_of(address), &own);
    const char *host = config->cluster.bind ? config->cluster.bind : own.host;
    int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error) return fail(fault, "cannot find %s, for the cluster's port: %s", host, gai_strerror(error));
    *at = (union endpoint){.v6 = {0}};
    memcpy(at, found->ai_addr, MIN(found->ai_addrlen, sizeof *at));
    freeaddrinfo(found);
    at->v4.sin_port = htons(own.port); /* Both families keep it in the same place. */
    return true;
}

bool peers_listen(struct cluster *cluster, struct fault *fault) {
    const struct config *config = cluster->server->config;
    const struct node_options *options = &cluster->node.options;
    union endpoint at;
    if (!find_endpoint(config, chair_of_node(&options->peers, options->id)->address.text, &at, fault)) return false;
    struct address address = endpoint_address(&at);
    if (!endpoint_is_loopback(&at) && !config->cluster.secret)
        return fail(fault, "a cluster on %s needs cluster.secret, or whoever reached it could join", address.text);
    if (!endpoint_is_loopback(&at) && !doors_are_exposed(config))
        return fail(fault,
                    "a cluster on %s needs server.bind to name an address that the other nodes can reach, "
                    "since they pass their clients on to the leader",
                    address.text);
    int error = net_listen(&cluster->peers, &at, config->cluster.uses_tls, &answering, cluster);
    if (error)
        return fail(fault, "cannot listen on %s for the cluster: %s; that address comes from cluster.peers%s",
                    address.text, strerror(error),
                    error == EADDRINUSE ? ", and --port-offset does not move it" : " or cluster.bind");
    buf_printf(cluster->peers.env, &cluster->server->addresses, " cluster=%s", address.text);
    return true;
}
