/* listener.c: accepting connections, within the limit. */
#include <errno.h>
#include <event2/listener.h>
#include <unistd.h>

#include "net/conn.h"
#include "net/handshake.h"

enum { REST_US = 100000 };
enum { CONNECTIONS_WITHOUT_MEMORY = 1000 }; /* Whoever could free some needs one. */

struct port {
    struct link link;
    struct net *net;
    const struct protocol *protocol;
    void *service;
    struct evconnlistener *listener;
    struct event *rested;
    bool uses_tls, failing;
};

static void refuse(const struct port *port, int fd) {
    port->net->stats.refused++;
    if (!port->uses_tls) send(fd, port->protocol->refusal.ptr, port->protocol->refusal.len, MSG_NOSIGNAL);
    recv(fd, port->net->input, NET_TURN_BYTES, 0); /* Unread input would turn the close into a reset. */
    close(fd);
}

static void on_accepted(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address, int address_len,
                        void *argument) {
    (void)listener, (void)address, (void)address_len;
    struct port *port = argument;
    struct net *net = port->net;
    env_read_clock(net->env);
    port->failing = false;
    socket_set_no_delay(fd);
    if (net->conn_count >= net->options.connections_max ||
        (net->conn_count >= CONNECTIONS_WITHOUT_MEMORY && net_lacks_memory(net, 0))) {
        refuse(port, fd);
    } else if (port->uses_tls && (!net->diversion || net->diversion->decrypted == port->protocol)) {
        tls_accept(net, fd, port->protocol, port->service);
    } else {
        struct conn *conn = conn_new_client(net, port->protocol);
        conn_attach(conn, fd);
        conn_welcome(conn, port->protocol, port->service);
    }
}

/* The connection stays queued, so without a rest the loop would spin on it. */
static void on_accept_failed(struct evconnlistener *listener, void *argument) {
    struct port *port = argument;
    if (!port->failing) env_log(port->net->env, LOG_WARNING, "cannot accept a connection: %s", strerror(errno));
    port->failing = true;
    evconnlistener_disable(listener);
    evtimer_add(port->rested, &(struct timeval){.tv_usec = REST_US});
}

static void on_rested(evutil_socket_t fd, short what, void *port) {
    (void)fd, (void)what;
    evconnlistener_enable(((struct port *)port)->listener);
}

int net_listen(struct net *net, const union endpoint *at, bool use_tls, const struct protocol *protocol,
               void *service) {
    if (use_tls && !handshaker_start(net->tls)) return EAGAIN;
    struct port *port = mem_alloc(net->env, sizeof *port);
    *port = (struct port){.net = net, .protocol = protocol, .service = service, .uses_tls = use_tls};
    unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE |
                     (at->any.sa_family == AF_INET6 ? LEV_OPT_BIND_IPV6ONLY : 0);
    port->listener = evconnlistener_new_bind(net->events, on_accepted, port, flags, SOMAXCONN, &at->any, sizeof *at);
    if (!port->listener) {
        int error = errno;
        mem_free(net->env, port);
        return error;
    }
    evconnlistener_set_error_cb(port->listener, on_accept_failed);
    port->rested = evtimer_new(net->events, on_rested, port);
    list_append(&net->listeners, &port->link);
    return 0;
}

void listeners_free(struct net *net) {
    LIST_EACH (port, &net->listeners, struct port, link) {
        evconnlistener_free(port->listener);
        event_free(port->rested);
        link_remove(&port->link);
        mem_free(net->env, port);
    }
}
