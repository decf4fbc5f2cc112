/* config.h: the settings, from a file and from the command line. docs/configuration.md describes them. */
#pragma once

#include "base/buf.h"
#include "core/broker.h"
#include "http/http.h"
#include "net/tls.h"
#include "network/links.h"
#include "protocol/amqp/amqp.h"
#include "protocol/mqtt/mqtt.h"
#include "protocol/pulsar/pulsar.h"
#include "protocol/resp/resp.h"
#include "protocol/stomp/stomp.h"

enum { BIND_MAX = 16 };

/* A setting as it was written, except that its section and key are in lowercase. */
struct given {
    slice name, value;
};

struct cluster_settings {
    uint64_t id, election_ms, uses_tls;
    const char *peers, *secret, *bind;
};

struct config {
    struct env *env;
    char *data_path;
    uint64_t redis_port, amqp_port, pulsar_port, stomp_port, mqtt_port, network_port; /* Before the offset. */
    struct amqp_options amqp;
    struct pulsar_options pulsar;
    struct stomp_options stomp;
    struct mqtt_options mqtt;
    struct http_options http;
    struct links_options links;
    struct cluster_settings cluster;
    uint64_t request_max;
    struct resp_options resp;
    struct broker_options broker;
    struct net_options net;
    struct {
        union endpoint at[BIND_MAX]; /* Without ports. */
        size_t count;
    } bind;
    struct tls_options tls;
    uint64_t tls_only;
    struct {
        uint64_t redis, amqp, pulsar, stomp, mqtt, http, network;
    } tls_ports;
    struct buf given; /* Of struct given, in the order in which they were set. */
    struct buf retention_rules, subscription_rules, quota_rules; /* The broker's. */
    struct arena texts;
};

void config_init(struct config *config, struct env *env);
void config_free(struct config *config);

/* `name` is SECTION.KEY. */
bool config_set(struct config *config, slice name, slice value, struct fault *fault);
bool config_assign(struct config *config, const char *assignment, struct fault *fault); /* NAME=VALUE */
bool config_read(struct config *config, const char *path, struct fault *fault);

bool config_names_cluster(const struct config *config);                    /* Whether any cluster.* is set. */
const struct given *config_given(const struct config *config, slice name); /* The last of that name, or NULL. */

/* For config_set, which tries it last. The value must last as long as the config. */
bool config_set_rule(struct config *config, slice name, slice value, struct fault *fault);
