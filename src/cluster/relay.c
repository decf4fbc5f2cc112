/* relay.c: a node that does not lead joins each client to the same port of the leader, and passes their bytes on as
 * they are, TLS included. It answers only the HTTP requests that are about itself. */
#include <stdio.h>

#include "cluster/cluster.h"
#include "http/form.h"
#include "net/conn.h"

enum { WAIT_MS = 3000 /* For a leader. */, SILENT_MS = 30000, LINE_MAX_BYTES = 16 << 10 };

struct relay {
    struct conn conn;
    struct cluster *cluster;
    struct relay *other; /* Once it has been joined. */
    struct link unplaced;
    uint64_t since_ms;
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

/* The address of that door which is on the host by which the nodes know each other; or else any. */
static bool find_door(const struct chair *leader, const char *all, slice wanted, struct node_address *address) {
    struct host_port known, at;
    slice name;
    host_port_parse(slice_of(leader->address.text), &known);
    address->text[0] = '\0';
    for (slice doors = slice_of(all); next_door(&doors, &name, &at);) {
        bool is_known = !strcmp(at.host, known.host) || !strcmp(at.host, "0.0.0.0") || !strcmp(at.host, "::");
        const char *host = is_known ? known.host : at.host;
        if (slice_equal(name, wanted) && (is_known || !address->text[0]))
            snprintf(address->text, sizeof address->text, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, at.port);
    }
    return address->text[0];
}

/* It may have become the leader itself while the client waited. */
static bool find_leader(const struct relay *relay, struct node_address *address) {
    const struct cluster *cluster = relay->cluster;
    const struct node *node = &cluster->node;
    const struct fellow *leader = node_leader(node);
    if (node->life.serves)
        return find_door(chair_of_node(&node->options.peers, node->options.id), cluster->server->addresses.data,
                         own_door(relay), address);
    return leader && find_door(&(struct chair){.address = leader->address}, leader->doors, own_door(relay), address);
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

static void turn_away(struct relay *relay) {
    slice door = own_door(relay);
    if (relay->is_http)
        answer_http(relay, "503 Service Unavailable", "Retry-After: 1\r\n",
                    "{\"error\":\"service_unavailable\",\"message\":\"the cluster has no leader\"}\n");
    if (slice_equal(door, S("redis")))
        buf_add(relay->conn.net->env, conn_out(&relay->conn), S("-CLUSTERDOWN the cluster has no leader\r\n"));
    conn_finish(&relay->conn);
}

static void place(struct relay *relay) {
    struct cluster *cluster = relay->cluster;
    struct node_address address;
    link_remove(&relay->unplaced);
    if (!find_leader(relay, &address)) {
        if (cluster->node.host_ms - relay->since_ms >= WAIT_MS)
            turn_away(relay);
        else
            list_append(&cluster->unplaced, &relay->unplaced);
    } else if (relay->conn.top) { /* This node has opened its TLS, and must not speak in the client's name. */
        conn_resume(&relay->conn);
    } else {
        relay->other = relay_of(net_dial(relay->conn.net, address.text, false, &relay_protocol, cluster));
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
static void pass_request_on(struct conn *to, struct buf *into, slice line, slice rest, bool upgrades) {
    buf_add(to->net->env, into, line);
    if (!upgrades) buf_add(to->net->env, into, S("Connection: close\r\n"));
    buf_add(to->net->env, into, rest);
}

static size_t receive_request(struct relay *relay, slice input) {
    const char *newline = input.len ? memchr(input.ptr, '\n', input.len) : NULL;
    if (!newline && input.len > LINE_MAX_BYTES)
        answer_http(relay, "414 URI Too Long", "",
                    "{\"error\":\"uri_too_long\",\"message\":\"the request's first line is too long\"}\n");
    if (!newline) return 0;
    slice line = slice_between(input.ptr, newline + 1), rest = slice_after(input, line.len),
          words = {line.ptr, line.len - 1};
    slice method = take_part(&words, ' '), target = take_part(&words, ' '), query = target,
          path = take_part(&query, '?');
    bool is_stranded = !relay->other && node_trouble(&relay->cluster->node);
    if (is_about_this_node(path) || (is_stranded && slice_equal(method, S("GET")) && shows_trouble(path))) {
        struct conn *own = conn_take_over(&relay->conn, &http_protocol);
        http_protocol.begin(own, &relay->cluster->server->services.http);
        pass_request_on(own, &own->in, line, rest, false);
        conn_resume(own);
        return input.len;
    }
    if (!relay->other) place(relay);
    if (relay->conn.top && !memchr(target.ptr, '\r', target.len)) redirect(relay, target);
    if (!relay->other) return 0;
    relay->has_line = true;
    pass_request_on(&relay->other->conn, conn_out(&relay->other->conn), line, rest, words_include("/ws /mqtt", path));
    return input.len;
}

static size_t receive(struct conn *conn, slice input) {
    struct relay *relay = relay_of(conn);
    if (relay->is_http && !relay->has_line) return receive_request(relay, input);
    if (!relay->other || conn_is_congested(&relay->other->conn)) {
        conn_pause(conn, PAUSE_STALLED);
        return 0;
    }
    if (input.len > 0) buf_add(conn->net->env, conn_out(&relay->other->conn), input);
    return input.len;
}

static void drained(struct conn *conn) {
    if (relay_of(conn)->other) conn_resume(&relay_of(conn)->other->conn);
}

static void end(struct conn *conn) {
    struct relay *relay = relay_of(conn);
    link_remove(&relay->unplaced);
    if (!relay->other) return;
    relay->other->other = NULL;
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

/* A leader that has been cut off says nothing, so its clients are closed from here, and come again. */
void relays_work(struct cluster *cluster) {
    const struct node *node = &cluster->node;
    const struct fellow *leader = node_leader(node);
    uint64_t term = node->life.serves ? node->identity.term : leader ? leader->status.term : 0;
    if (term != cluster->relayed_term)
        LIST_EACH (conn, &cluster->server->net.conns, struct conn, link)
            if (conn->protocol == &relay_protocol && relay_of(conn)->other) conn_finish(conn);
    cluster->relayed_term = term;

    struct link waiting;
    list_init(&waiting);
    list_splice(&waiting, &cluster->unplaced);
    for (struct relay *relay; (relay = LIST_FRONT(&waiting, struct relay, unplaced));) {
        bool is_silent =
            relay->is_http && !memchr(relay->conn.in.data ? relay->conn.in.data : "", '\n', buf_len(&relay->conn.in));
        if (!is_silent)
            place(relay);
        else if (node->host_ms - relay->since_ms < SILENT_MS)
            list_move_last(&cluster->unplaced, &relay->unplaced);
        else
            link_remove(&relay->unplaced), conn_abort(&relay->conn);
    }
}
