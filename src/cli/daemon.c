#include "cli/daemon.h"

#include <signal.h>
#include <stdio.h>

#include "cluster/cluster.h"
#include "server/machine.h"
#include "server/reload.h"

enum { QUIET_MS = 3000 };

struct daemon {
    struct server server;
    struct cluster *cluster; /* If it is a node of one. */
    const struct config_source *source;
    struct config *reloaded; /* The last that was applied, or NULL. It outlasts a server that is reopened. */
    bool stopping;
    bool reopens; /* The last store was abandoned. */
    size_t memory_peak;
    uint64_t traffic_seen, traffic_ms;
};

static void on_signal(evutil_socket_t number, short what, void *daemon) {
    (void)number, (void)what;
    ((struct daemon *)daemon)->stopping = true;
}

static void drop_config(struct config *config) {
    if (!config) return;
    config_free(config);
    mem_free(config->env, config);
}

static void on_hangup(evutil_socket_t number, short what, void *argument) {
    (void)number, (void)what;
    struct daemon *daemon = argument;
    struct server *server = &daemon->server;
    struct config *fresh = mem_alloc(server->env, sizeof *fresh);
    struct fault fault;
    env_read_clock(server->env);
    config_init(fresh, server->env);
    if (daemon->source->read(daemon->source, fresh, &fault) && server_reload(server, fresh, &fault)) {
        env_log(server->env, LOG_INFO, "reloaded the settings%s", fresh->tls.certificate ? " and certificates" : "");
        drop_config(daemon->reloaded);
        daemon->reloaded = fresh;
    } else {
        env_log(server->env, LOG_ERROR, "nothing was reloaded: %s", fault.text);
        drop_config(fresh);
    }
}

/* Returns when to look again. */
static uint64_t return_memory_when_quiet(struct daemon *daemon) {
    const struct server *server = &daemon->server;
    size_t used = server->env->memory_used;
    daemon->memory_peak = MAX(daemon->memory_peak, used);
    if (server->net.stats.bytes_in - daemon->traffic_seen > MIB) {
        daemon->traffic_seen = server->net.stats.bytes_in;
        daemon->traffic_ms = server->env->now_ms;
    }
    if (daemon->memory_peak - used < 8 * MIB + used / 16) return NEVER;
    if (server->env->now_ms - daemon->traffic_ms < QUIET_MS) return daemon->traffic_ms + QUIET_MS;
    machine_return_freed_memory();
    daemon->memory_peak = used;
    return NEVER;
}

static bool goes_on(struct daemon *daemon) {
    if (!daemon->cluster) return !daemon->stopping && !server_has_failed(&daemon->server);
    return !daemon->cluster->node.failed && (!daemon->stopping || cluster_resign(daemon->cluster));
}

static void serve(struct daemon *daemon) {
    struct server *server = &daemon->server;
    struct event *signals[] = {evsignal_new(server->events, SIGTERM, on_signal, daemon),
                               evsignal_new(server->events, SIGINT, on_signal, daemon),
                               evsignal_new(server->events, SIGHUP, on_hangup, daemon)};
    for (size_t i = 0; i < COUNT_OF(signals); i++) event_add(signals[i], NULL);
    if (!daemon->reopens)
        printf("weir ready:%s data=%s sync=%s\n", server->addresses.data ? server->addresses.data : "",
               server->config->data_path, sync_mode_names[server->config->broker.store.sync]);
    fflush(stdout);
    for (bool busy = true; goes_on(daemon);) {
        busy = daemon->cluster ? cluster_turn(daemon->cluster, !busy) : server_turn(server, !busy);
        server_wake_by(server, return_memory_when_quiet(daemon));
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++) event_free(signals[i]);
}

static bool open_and_serve(struct daemon *daemon, struct env *env, const struct config *config, struct fault *fault) {
    struct server *server = &daemon->server;
    const struct config *live = daemon->reloaded ? daemon->reloaded : config;
    if (!server_open(server, env, config, live, fault)) return daemon->reopens = false;
    bool listening = server_listen(server, fault);
    if (listening) serve(daemon);
    daemon->reopens = server->instance.broker.store.abandoned;
    return server_close(server, fault) && listening;
}

static bool run_node(struct daemon *daemon, struct env *env, const struct config *config, struct fault *fault) {
    struct cluster cluster;
    if (!cluster_open(&cluster, &daemon->server, env, config, fault)) return false;
    bool listening = server_listen(&daemon->server, fault) && cluster_listen(&cluster, fault);
    daemon->cluster = &cluster;
    if (listening) serve(daemon);
    daemon->cluster = NULL;
    return cluster_close(&cluster, fault) && listening;
}

bool daemon_run(struct env *env, const struct config *config, const struct config_source *source, struct fault *fault) {
    struct daemon daemon = {.source = source};
    signal(SIGPIPE, SIG_IGN); /* Whoever reads the log may go away. */
    signal(SIGHUP, SIG_IGN);  /* Until there is something to reload. */
    machine_keep_freed_memory();
    machine_raise_file_limit();
    bool sound = (config_names_cluster(config) ? run_node : open_and_serve)(&daemon, env, config, fault);
    while (!sound && daemon.reopens) {
        env_log(env, LOG_WARNING, "every client was disconnected, to go back to what is on disk");
        sound = daemon.stopping || open_and_serve(&daemon, env, config, fault);
    }
    drop_config(daemon.reloaded);
    return sound;
}
