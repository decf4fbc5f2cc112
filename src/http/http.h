/* http.h: the service that HTTP clients reach: weir's own API, metrics, and the admin APIs of RabbitMQ and Pulsar. */
#pragma once

#include "keyspace/keyspace.h"
#include "net/websocket.h"

struct pulsar;
struct route;

struct http_options {
    uint64_t port; /* Before the offset. */
    uint64_t body_max;
    const char *hosts, *origins; /* Lists, by comma, of those that are let in beside the broker's own. See guard.c. */
    const char *definitions;     /* A file to import at the start, or NULL. */
};

/* A node that relays a lookup gives its own two ports in this header, since the client will call its host. */
#define PULSAR_PORTS_HEADER "weir-pulsar-ports"

/* What a node of a cluster adds. */
struct http_cluster {
    const struct route *routes;
    const char *(*role)(const struct http_cluster *cluster);
    const char *(*trouble)(const struct http_cluster *cluster); /* Why it serves no client, or NULL. */
};

struct http {
    struct broker *broker;
    struct keyspace *keyspace;
    struct net *net;
    struct http_options options;
    const struct pulsar *pulsar; /* For lookups. */
    uint64_t started_ms;
    struct map leases;
    struct links *links;                   /* The owner sets it. NULL on a node that does not lead. */
    struct meter meters[3];                /* Of all that is published, delivered and acknowledged. */
    uint64_t pulsar_port, pulsar_tls_port; /* With the offset. */
    const struct http_cluster *cluster;    /* Or NULL. */
    struct websocket_service stomp, mqtt;  /* The owner sets them after http_init. */
    struct buf converted;                  /* For the message that is being shown. */
};

extern const struct protocol http_protocol;

void http_init(struct http *http, struct keyspace *keyspace, struct net *net, const struct pulsar *pulsar,
               const struct http_options *options);
bool http_load_definitions(struct http *http, struct fault *fault); /* What cannot be carried over is logged. */
void http_free(struct http *http);                                  /* After the connections. */
