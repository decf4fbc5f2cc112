#include "server/services.h"

#include <stdio.h>

#include "server/doors.h"

void services_init(struct services *services, const struct config *config, struct keyspace *keyspace, struct net *net) {
    *services = (struct services){0};
    keyspace->broker->users.stays_shut = doors_are_exposed(config);
    http_init(&services->http, keyspace, net, &services->pulsar, &config->http);
    services->http.pulsar_port = config->pulsar_port + config->net.port_offset;
    services->http.pulsar_tls_port = config->tls_ports.pulsar + config->net.port_offset;
}

static void take_live_options(struct services *services, const struct config *fresh) {
    services->resp.parser.request_max = fresh->request_max;
    services->amqp.options = fresh->amqp;
    services->stomp.options = fresh->stomp;
    services->mqtt.options.backlog_max = fresh->mqtt.backlog_max;
    services->http.options.body_max = fresh->http.body_max;
    services->http.options.hosts = fresh->http.hosts;
    services->http.options.origins = fresh->http.origins;
    services->pulsar.options.partitionings = fresh->pulsar.partitionings;
}

void services_complete(struct services *services, const struct config *config, const struct config *live,
                       const char *name) {
    struct broker *broker = services->http.broker;
    struct net *net = services->http.net;
    struct links_options links = live->links;
    if (!links.name) links.name = name;
    services->is_complete = true;
    resp_init(&services->resp, services->http.keyspace, net, (uint16_t)(config->redis_port + config->net.port_offset),
              config->request_max, &config->resp);
    amqp_init(&services->amqp, broker, &config->amqp);
    pulsar_init(&services->pulsar, broker, &config->pulsar);
    stomp_init(&services->stomp, broker, &config->stomp);
    mqtt_init(&services->mqtt, broker, &config->mqtt);
    take_live_options(services, live);
    links_init(&services->links, broker, net, &links, config->network_port + config->net.port_offset);
    services->links.needs_secret = doors_are_exposed(config);
    services->http.links = &services->links;
    services->http.stomp = (struct websocket_service){&stomp_protocol, &services->stomp};
    services->http.mqtt = (struct websocket_service){&mqtt_protocol, &services->mqtt};
}

void services_reconfigure(struct services *services, const struct config *fresh) {
    take_live_options(services, fresh);
    if (services->is_complete) links_configure(&services->links, &fresh->links);
}

void services_free(struct services *services) {
    http_free(&services->http);
    if (!services->is_complete) return;
    resp_free(&services->resp);
    amqp_free(&services->amqp);
    pulsar_free(&services->pulsar);
    stomp_free(&services->stomp);
    mqtt_free(&services->mqtt);
    links_free(&services->links);
}

static bool open_pulsar_listeners(struct pulsar *pulsar, const struct config *config, struct net *net,
                                  struct buf *addresses, struct fault *fault) {
    const struct buf *all = &config->pulsar.listeners;
    for (size_t i = 0; i < BUF_COUNT(all, struct advertised); i++) {
        const struct advertised *listener = &BUF_ITEMS(all, struct advertised)[i];
        char name[160];
        snprintf(name, sizeof name, "listener.%.*s", SHOWN(listener->name));
        if (!listener->url.len) return fail(fault, "%s.port needs %s.url, to send its clients to", name, name);
        struct door door = {name, listener->port, &pulsar_protocol, pulsar, listener->tls_port};
        if (!door_open(door, config, net, addresses, fault)) return false;
    }
    return true;
}

bool services_listen(struct services *services, const struct config *config, struct net *net, struct buf *addresses,
                     struct fault *fault) {
    const struct door doors[] = {
        {"redis", config->redis_port, &resp_protocol, &services->resp, config->tls_ports.redis},
        {"amqp", config->amqp_port, &amqp_protocol, &services->amqp, config->tls_ports.amqp},
        {"pulsar", config->pulsar_port, &pulsar_protocol, &services->pulsar, config->tls_ports.pulsar},
        {"stomp", config->stomp_port, &stomp_protocol, &services->stomp, config->tls_ports.stomp},
        {"mqtt", config->mqtt_port, &mqtt_protocol, &services->mqtt, config->tls_ports.mqtt},
        {"http", config->http.port, &http_protocol, &services->http, config->tls_ports.http},
        {"network", config->network_port, &link_protocol, &services->links, config->tls_ports.network},
    };
    if (services->is_complete && !http_load_definitions(&services->http, fault)) return false;
    if (!doors_check_exposure(config, config_names_cluster(config) ? NULL : &services->http.broker->users, fault))
        return false;
    for (const struct door *door = doors; door < doors + COUNT_OF(doors); door++)
        if (!door_open(*door, config, net, addresses, fault)) return false;
    return open_pulsar_listeners(&services->pulsar, config, net, addresses, fault);
}
