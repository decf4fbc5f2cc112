/* listener.c: accepting connections, within the limit. */
#include <errno.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <unistd.h>

#include "net/net.h"

enum { REST_US = 100000 };

struct port {
    struct link link;
    struct net *net;
    const struct protocol *protocol;
    void *service;
    struct evconnlistener *listener;
    struct event *rested;
    bool failing;
};

static void on_accepted(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address, int address_len,
                        void *argument) {
    (void)listener, (void)address, (void)address_len;
    struct port *port = argument;
    struct net *net = port->net;
    env_read_clock(net->env);
    port->failing = false;
    if (net->conn_count < net->options.connections_max) {
        conn_accept(net, fd, port->protocol, port->service);
        return;
    }
    net->stats.refused++;
    send(fd, port->protocol->refusal.ptr, port->protocol->refusal.len, MSG_NOSIGNAL);
    recv(fd, net->input, NET_TURN_BYTES, 0); /* Unread input would turn the close into a reset. */
    close(fd);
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

int net_listen(struct net *net, uint16_t number, const struct protocol *protocol, void *service) {
    struct port *port = mem_alloc(net->env, sizeof *port);
    *port = (struct port){.net = net, .protocol = protocol, .service = service};
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(number), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    port->listener = evconnlistener_new_bind(net->events, on_accepted, port,
                                             LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                             SOMAXCONN, (struct sockaddr *)&address, sizeof address);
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
