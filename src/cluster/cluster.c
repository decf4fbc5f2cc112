/* cluster.c: what a server does for its node: it opens and closes the broker, and runs the services while it leads. */
#include "cluster/cluster.h"

#include <inttypes.h>
#include <stdio.h>

#include "net/conn.h"
#include "server/doors.h"

enum { PEERS_MAX = 256, RESIGN_MS = 3000 };

static struct cluster *cluster_of(struct node_host *host) { return CONTAINER_OF(host, struct cluster, host); }

static void close_broker(struct node_host *host) {
    struct cluster *cluster = cluster_of(host);
    struct server *server = cluster->server;
    store_stop(host->store);
    net_flush(&server->net, store_committed(host->store));
    net_close_all(&server->net, &relay_protocol);
    server->net.diversion = &cluster->diversion;
    services_free(&server->services);
    instance_unload(&server->instance);
    if (cluster->broker == STAND_IN) memory_disk_close(server->env, cluster->stand_in_disk);
    cluster->broker = NO_BROKER;
}

static bool load(struct cluster *cluster, struct disk *disk, struct replica *replica, struct fault *fault) {
    struct server *server = cluster->server;
    struct broker_options options = server->live->broker;
    options.store.sync = SYNC_ALWAYS;
    options.store.in_memory = !replica;
    instance_load(&server->instance, disk, &options);
    cluster->host.store->replica = replica;
    if (!store_recover(cluster->host.store, NULL)) {
        *fault = cluster->host.store->fault;
        instance_unload(&server->instance);
        return false;
    }
    cluster->broker = replica ? OWN_BROKER : STAND_IN;
    server->net.committed = store_committed(cluster->host.store);
    services_init(&server->services, server->config, &server->instance.keyspace, &server->net);
    services_reconfigure(&server->services, server->live);
    server->instance.broker.users.has_relays = doors_are_exposed(server->config);
    server->services.http.cluster = &cluster->routes.http;
    return true;
}

static enum opened open_broker(struct node_host *host, struct replica *replica, struct fault *fault) {
    if (cluster_of(host)->broker == STAND_IN) close_broker(host);
    if (load(cluster_of(host), host->disk, replica, fault)) return OPENED;
    return host->store->damaged ? OPEN_FOUND_DAMAGE : OPEN_FAILED;
}

static void provide_broker(struct cluster *cluster) {
    if (cluster->broker != NO_BROKER || cluster->node.failed) return;
    cluster->stand_in_disk = memory_disk_open(cluster->server->env, GIB);
    cluster->node.failed = !load(cluster, cluster->stand_in_disk, NULL, &cluster->node.fault);
    if (cluster->node.failed) memory_disk_close(cluster->server->env, cluster->stand_in_disk);
}

static void serve(struct node_host *host) {
    struct cluster *cluster = cluster_of(host);
    struct server *server = cluster->server;
    char name[32]; /* To its links a cluster is one broker, whichever node leads. */
    snprintf(name, sizeof name, "cluster-%016" PRIx64, cluster->node.identity.cluster);
    broker_start(&server->instance.broker);
    services_complete(&server->services, server->config, server->live, name);
    struct fault fault;
    if (!http_load_definitions(&server->services.http, &fault)) env_log(server->env, LOG_ERROR, "%s", fault.text);
    server->net.diversion = NULL;
}

static bool read_options(const struct config *config, struct node_options *options, struct fault *fault) {
    const struct cluster_settings *settings = &config->cluster;
    struct fault why;
    *options = (struct node_options){(uint32_t)settings->id, .election_ms = settings->election_ms};
    if (!settings->id || !settings->peers)
        return fail(fault,
                    "a cluster needs both cluster.id and cluster.peers, such as 1 and 1@a:7400,2@b:7400,3@c:7400");
    if (!seating_parse(slice_of(settings->peers), &options->peers, &why))
        return fail(fault, "cluster.peers: %s", why.text);
    if (!chair_of_node(&options->peers, options->id))
        return fail(fault, "cluster.peers must list this node too, whose cluster.id is %" PRIu32, options->id);
    if (settings->uses_tls && !config->tls.certificate) return fail(fault, "cluster.tls needs tls.certificate");
    return config->broker.store.sync == SYNC_ALWAYS ||
           fail(fault, "a cluster needs store.sync = always: a node that forgot what it had confirmed would break the "
                       "others' promises");
}

bool cluster_open(struct cluster *cluster, struct server *server, struct env *env, const struct config *config,
                  struct fault *fault) {
    *cluster = (struct cluster){server, .routes = node_routes(&cluster->node),
                                .diversion = {&relay_protocol, cluster, relay_welcome, &http_protocol}};
    if (!read_options(config, &cluster->node.options, fault) || !server_begin(server, env, config, config, fault))
        return false;
    cluster->host = (struct node_host){env,
                                       server->instance.disk,
                                       server->instance.workers,
                                       &server->instance.broker.store,
                                       open_broker,
                                       serve,
                                       close_broker,
                                       peers_send,
                                       peers_are_congested};
    list_init(&cluster->calls);
    list_init(&cluster->unplaced);
    net_init(&cluster->peers, env, server->events,
             &(struct net_options){.connections_max = PEERS_MAX, .input_max = UINT32_MAX});
    cluster->peers.tls = &server->tls;
    server->net.diversion = &cluster->diversion;
    return true;
}

bool cluster_listen(struct cluster *cluster, struct fault *fault) {
    struct node_options options = cluster->node.options;
    if (!peers_listen(cluster, fault)) return false;
    options.doors = buf_slice(&cluster->server->addresses);
    if (options.doors.len >= DOORS_MAX)
        return fail(fault, "the list of a node's ports may take %d bytes", DOORS_MAX - 1);
    cluster->has_node = true;
    node_start(&cluster->node, &cluster->host, &options, monotonic_ms());
    provide_broker(cluster);
    if (cluster->node.failed) *fault = cluster->node.fault;
    return !cluster->node.failed;
}

bool cluster_turn(struct cluster *cluster, bool may_sleep) {
    struct server *server = cluster->server;
    server_take_input(server, may_sleep);
    net_run(&cluster->peers);
    node_work(&cluster->node, monotonic_ms());
    provide_broker(cluster);
    if (cluster->node.failed) return false;
    bool busy = instance_work(&server->instance);
    relays_work(cluster);
    net_flush(&cluster->peers, 0);
    busy |= server_send_output(server);
    uint64_t rest_ms = node_rest_ms(&cluster->node);
    server_wake_by(server, server->env->now_ms + rest_ms);
    return busy || net_busy(&cluster->peers) || rest_ms == 0;
}

bool cluster_resign(struct cluster *cluster) {
    struct node *node = &cluster->node;
    if (!cluster->resign_by_ms) cluster->resign_by_ms = monotonic_ms() + RESIGN_MS;
    return !node->failed && monotonic_ms() < cluster->resign_by_ms && node_resign(node);
}

bool cluster_close(struct cluster *cluster, struct fault *fault) {
    struct server *server = cluster->server;
    if (cluster->node.life.serves) net_announce_stop(&server->net);
    if (cluster->has_node) node_stop(&cluster->node);
    if (cluster->broker == STAND_IN) close_broker(&cluster->host);
    net_free(&cluster->peers);
    peers_forget(cluster);
    server_end(server);
    return !cluster->node.failed || fail(fault, "%s", cluster->node.fault.text);
}
