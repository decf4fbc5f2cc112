#include "server/services.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

void services_init(struct services *services, const struct config *config, struct keyspace *keyspace, struct net *net) {
    struct broker *broker = keyspace->broker;
    resp_init(&services->resp, keyspace, net, (uint16_t)(config->redis_port + config->net.port_offset),
              config->request_max);
    amqp_init(&services->amqp, broker, &config->amqp);
    pulsar_init(&services->pulsar, broker, &config->pulsar);
}

void services_free(struct services *services) {
    resp_free(&services->resp);
    amqp_free(&services->amqp);
    pulsar_free(&services->pulsar);
}

struct door {
    const char *name; /* Of its section of the settings. */
    uint64_t port;    /* Before the offset. */
    const struct protocol *protocol;
    void *service;
};

static bool open_door(struct net *net, struct door door, struct fault *fault) {
    uint64_t port = door.port + net->options.port_offset;
    if (port > UINT16_MAX)
        return fail(fault, "with the offset, %s.port would be %" PRIu64 ", and the highest port is 65535", door.name,
                    port);
    int error = net_listen(net, (uint16_t)port, door.protocol, door.service);
    if (error == EADDRINUSE)
        return fail(fault,
                    "port %" PRIu64
                    " is in use; move all ports with --port-offset N, or this one with --set %s.port=PORT",
                    port, door.name);
    return !error || fail(fault, "cannot listen on 127.0.0.1:%" PRIu64 ": %s", port, strerror(error));
}

static bool open_pulsar_listeners(struct pulsar *pulsar, struct net *net, struct fault *fault) {
    const struct buf *all = &pulsar->options.listeners;
    for (size_t i = 0; i < BUF_COUNT(all, struct advertised); i++) {
        const struct advertised *listener = &BUF_ITEMS(all, struct advertised)[i];
        char name[160];
        snprintf(name, sizeof name, "listener.%.*s", SHOWN(listener->name));
        if (!listener->url.len) return fail(fault, "%s.port needs %s.url, to send its clients to", name, name);
        if (listener->port && !open_door(net, (struct door){name, listener->port, &pulsar_protocol, pulsar}, fault))
            return false;
    }
    return true;
}

bool services_listen(struct services *services, const struct config *config, struct net *net, struct buf *addresses,
                     struct fault *fault) {
    const struct door doors[] = {
        {"redis", config->redis_port, &resp_protocol, &services->resp},
        {"amqp", config->amqp_port, &amqp_protocol, &services->amqp},
        {"pulsar", config->pulsar_port, &pulsar_protocol, &services->pulsar},
    };
    for (const struct door *door = doors; door < doors + COUNT_OF(doors); door++) {
        if (!open_door(net, *door, fault)) return false;
        buf_printf(net->env, addresses, " %s=127.0.0.1:%" PRIu64, door->name, door->port + net->options.port_offset);
    }
    return open_pulsar_listeners(&services->pulsar, net, fault);
}
