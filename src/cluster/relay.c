/* relay.c: a node that does not lead joins each client to the same port of the leader, and passes their bytes on as
 * they are, TLS included. Only HTTP is looked into, since it answers the requests that are about itself. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "cluster/cluster.h"
#include "cluster/internal.h"
#include "net/conn.h"
#include "server/doors.h"

enum { WAIT_MS = 3000 /* For a leader. */, SILENT_MS = 30000, LINE_MAX_BYTES = 16 << 10 };

struct relay {
    struct conn conn;
    struct cluster *cluster;
    struct relay *other; /* Once it has been joined. */
    struct link unplaced;
    uint64_t since_ms;
    uint64_t term; /* A call's: of the leader that it goes to. */
    bool is_http, has_line;
};

static struct relay *relay_of(struct conn *conn) { return CONTAINER_OF(conn, struct relay, conn); }

/* `doors` are as in the line `weir ready`: NAME=HOST:PORT, each after a space. */
static bool next_door(slice *doors, slice *name, struct host_port *at) {
    take_part(doors, ' ');
    slice rest = *doors, door = take_part(&rest, ' ');
    *name = take_part(&door, '=');
    return host_port_parse(door, at);
}

static slice own_door(const struct relay *relay) {
    uint16_t port = conn_local(&relay->conn).port;
    slice name;
    struct host_port at;
    for (slice doors = buf_slice(&relay->cluster->server->addresses); next_door(&doors, &name, &at);)
        if (at.port == port) return name;
    return S("");
}

static bool is_loopback(const char *host) {
    union endpoint endpoint;
    return endpoint_parse(host, 0, &endpoint) && endpoint_is_loopback(&endpoint);
}

/* Of that door's addresses, the one by which the nodes know each other is best. Loopback is worst: on another machine
 * it leads back to the node that calls it. */
static bool find_door(const struct chair *leader, const char *all, slice wanted, struct node_address *address) {
    struct host_port known, at;
    slice name;
    int best = 0;
    host_port_parse(slice_of(leader->address.text), &known);
    for (slice doors = slice_of(all); next_door(&doors, &name, &at);) {
        bool is_known = !strcmp(at.host, known.host) || !strcmp(at.host, "0.0.0.0") || !strcmp(at.host, "::");
        const char *host = is_known ? known.host : at.host;
        int rank = is_known ? 3 : is_loopback(host) ? 1 : 2;
        if (!slice_equal(name, wanted) || rank <= best) continue;
        snprintf(address->text, sizeof address->text, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, at.port);
        best = rank;
    }
    return best;
}

/* A leader that listens on loopback alone trusts its clients to be on its machine, and may ask for no login. */
static bool may_relay_to(const struct cluster *cluster, const struct fellow *leader) {
    slice name;
    struct host_port at;
    for (slice doors = slice_of(leader->doors); next_door(&doors, &name, &at);)
        if (!is_loopback(at.host)) return true;
    return !doors_are_exposed(cluster->server->config);
}

/* It may have become the leader itself while the client waited. */
static bool find_leader(const struct relay *relay, struct node_address *address) {
    const struct cluster *cluster = relay->cluster;
    const struct node *node = &cluster->node;
    const struct fellow *leader = node_leader(node);
    if (node->life.serves)
        return find_door(chair_of_node(&node->options.peers, node->options.id), cluster->server->addresses.data,
                         own_door(relay), address);
    return leader && may_relay_to(cluster, leader) &&
           find_door(&(struct chair){.address = leader->address}, leader->doors, own_door(relay), address);
}

static uint64_t served_term(const struct node *node) {
    const struct fellow *leader = node_leader(node);
    return node->life.serves ? node->identity.term : leader ? leader->status.term : 0;
}

/* This node has opened the client's TLS, and would show the leader its own certificate in the client's place. */
static bool must_redirect(const struct relay *relay) {
    return relay->conn.top && relay->cluster->server->live->tls.client_ca;
}

static void begin(struct conn *conn, void *cluster) {
    struct relay *relay = relay_of(conn);
    relay->cluster = cluster;
    relay->since_ms = relay->cluster->node.host_ms;
    list_init(&relay->unplaced);
}

static void answer_http(struct relay *relay, const char *status, const char *headers, const char *json) {
    buf_printf(relay->conn.net->env, conn_out(&relay->conn),
               "HTTP/1.1 %s\r\n%sContent-Type: application/json\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
               status, headers, strlen(json), json);
    conn_finish(&relay->conn);
}

static void turn_away(struct relay *relay, const char *why) {
    char json[256];
    snprintf(json, sizeof json, "{\"error\":\"service_unavailable\",\"message\":\"%s\"}\n", why);
    if (relay->is_http) answer_http(relay, "503 Service Unavailable", "Retry-After: 1\r\n", json);
    if (slice_equal(own_door(relay), S("redis")))
        buf_printf(relay->conn.net->env, conn_out(&relay->conn), "-CLUSTERDOWN %s\r\n", why);
    conn_finish(&relay->conn);
}

static void place(struct relay *relay) {
    struct cluster *cluster = relay->cluster;
    struct node_address address;
    link_remove(&relay->unplaced);
    if (!find_leader(relay, &address)) {
        if (served_term(&cluster->node))
            turn_away(relay, "the leader has no such port; give all nodes the same settings");
        else if (cluster->node.host_ms - relay->since_ms >= WAIT_MS)
            turn_away(relay, "the cluster has no leader");
        else
            list_append(&cluster->unplaced, &relay->unplaced);
    } else if (must_redirect(relay)) {
        conn_resume(&relay->conn);
    } else {
        relay->other = relay_of(net_dial(relay->conn.net, address.text, relay->conn.top, &relay_protocol, cluster));
        relay->other->term = served_term(&cluster->node);
        relay->other->other = relay;
        conn_resume(&relay->conn);
    }
}

static void redirect(struct relay *relay, slice target) {
    struct node_address address;
    struct buf location = {0};
    if (!find_leader(relay, &address)) return;
    buf_printf(relay->conn.net->env, &location, "Location: https://%s%.*s\r\n", address.text, (int)target.len,
               target.ptr);
    answer_http(relay, "307 Temporary Redirect", location.data,
                "{\"error\":\"temporary_redirect\",\"message\":\"this node is not the leader\"}\n");
    buf_free(relay->conn.net->env, &location);
}

static bool is_about_this_node(slice path) { return words_include("/healthz /metrics /v1/status", path); }

/* The nodes, and the dashboard that draws them, are most wanted when there is no leader. */
static bool shows_trouble(slice path) { return words_include("/v1/cluster / /app.js /app.css /icon.svg", path); }

/* Each request gets a connection of its own, since the next might be for the other node. */
static void pass_request_on(const struct relay *relay, slice line, slice path, slice rest) {
    const struct http *http = &relay->cluster->server->services.http;
    struct env *env = relay->conn.net->env;
    struct buf *out = conn_out(&relay->other->conn);
    buf_add(env, out, line);
    if (!words_include("/ws /mqtt", path)) buf_add(env, out, S("Connection: close\r\n"));
    if (has_prefix(path, S("/lookup/")))
        buf_printf(env, out, PULSAR_PORTS_HEADER ": %" PRIu64 " %" PRIu64 "\r\n", http->pulsar_port,
                   http->pulsar_tls_port);
    buf_add(env, out, rest);
}

static bool awaits_line(const struct relay *relay) { return relay->is_http && !relay->has_line; }

static const char *end_of_line(slice input) { return input.len ? memchr(input.ptr, '\n', input.len) : NULL; }

static size_t receive_request(struct relay *relay, slice input) {
    const char *newline = end_of_line(input);
    if (!newline && input.len > LINE_MAX_BYTES)
        answer_http(relay, "414 URI Too Long", "",
                    "{\"error\":\"uri_too_long\",\"message\":\"the request's first line is too long\"}\n");
    if (!newline) return 0;
    slice line = slice_between(input.ptr, newline + 1), rest = slice_after(input, line.len),
          untrimmed = {line.ptr, line.len - 1}, words = take_part(&untrimmed, '\r');
    slice method = take_part(&words, ' '), target = take_part(&words, ' '), query = target,
          path = take_part(&query, '?');
    bool is_stranded = !relay->other && node_trouble(&relay->cluster->node);
    if (is_about_this_node(path) || (is_stranded && slice_equal(method, S("GET")) && shows_trouble(path))) {
        struct conn *own = conn_take_over(&relay->conn, &http_protocol);
        http_protocol.begin(own, &relay->cluster->server->services.http);
        buf_add(own->net->env, &own->in, input);
        conn_resume(own);
        return input.len;
    }
    if (!relay->other) place(relay);
    if (!relay->other && must_redirect(relay)) redirect(relay, target);
    if (!relay->other) {
        conn_park(&relay->conn);
        return 0;
    }
    relay->has_line = true;
    pass_request_on(relay, line, path, rest);
    return input.len;
}

static size_t pass_on(struct relay *relay, slice input) {
    struct conn *conn = &relay->conn;
    if (!relay->other || conn_is_congested(&relay->other->conn)) {
        conn_pause(conn, PAUSE_STALLED);
        return 0;
    }
    if (input.len > 0) buf_add(conn->net->env, conn_out(&relay->other->conn), input);
    return input.len;
}

static size_t receive(struct conn *conn, slice input) {
    struct relay *relay = relay_of(conn);
    size_t used = 0;
    while (used < input.len && is_among(input.ptr[used], "\r\n") && awaits_line(relay)) used++;
    used += (awaits_line(relay) ? receive_request : pass_on)(relay, slice_after(input, used));
    /* A client that has said all may still be waiting for the answers. */
    if (conn->hung_up && used == input.len && relay->other && relay->other->term && !conn->top) {
        conn_half_close(&relay->other->conn);
        conn_park(conn);
    }
    return used;
}

static void drained(struct conn *conn) {
    if (relay_of(conn)->other) conn_resume(&relay_of(conn)->other->conn);
}

static void end(struct conn *conn) {
    struct relay *relay = relay_of(conn);
    link_remove(&relay->unplaced);
    if (!relay->other) return;
    relay->other->other = NULL;
    if (conn->dial && conn->failure) {
        node_complain(&relay->cluster->node, "cannot pass clients on to the leader's %.*s port: %s",
                      SHOWN(own_door(relay->other)), conn->failure);
        if (relay->other->is_http && conn_is_open(&relay->other->conn))
            turn_away(relay->other, "this node cannot reach the leader; its log says why");
    }
    conn_finish(&relay->other->conn);
}

const struct protocol relay_protocol = {
    .name = "relay", .size = sizeof(struct relay), .begin = begin, .receive = receive, .drained = drained, .end = end};

void relay_welcome(struct conn *conn, void *cluster, const struct protocol *meant) {
    struct relay *relay = relay_of(conn);
    begin(conn, cluster);
    relay->is_http = meant == &http_protocol;
    if (relay->is_http) /* Only so that a silent one is not kept for ever. */
        list_append(&relay->cluster->unplaced, &relay->unplaced);
    else
        place(relay);
}

/* A leader that has been cut off says nothing, so its clients are closed from here, and come again. What they sent must
 * not reach it later, after what they have sent by another way. */
void relays_work(struct cluster *cluster) {
    const struct node *node = &cluster->node;
    uint64_t term = served_term(node);
    if (term != cluster->relayed_term)
        LIST_EACH (conn, &cluster->server->net.conns, struct conn, link)
            if (conn->protocol == &relay_protocol && relay_of(conn)->term && relay_of(conn)->term != term)
                conn_reset(conn);
    cluster->relayed_term = term;

    struct link waiting;
    list_init(&waiting);
    list_splice(&waiting, &cluster->unplaced);
    for (struct relay *relay; (relay = LIST_FRONT(&waiting, struct relay, unplaced));) {
        link_remove(&relay->unplaced);
        if (!relay->is_http || end_of_line(buf_slice(&relay->conn.in)))
            place(relay);
        else if (node->host_ms - relay->since_ms < SILENT_MS)
            list_append(&cluster->unplaced, &relay->unplaced);
        else
            conn_abort(&relay->conn);
    }
}
