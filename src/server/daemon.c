#include "server/daemon.h"

#include <signal.h>
#include <stdio.h>

#include "server/machine.h"
#include "server/server.h"

enum { QUIET_MS = 3000 };

struct daemon {
    struct server server;
    bool stopping;
    size_t memory_peak;
    uint64_t traffic_seen, traffic_ms;
};

static void on_signal(evutil_socket_t number, short what, void *daemon) {
    (void)number, (void)what;
    ((struct daemon *)daemon)->stopping = true;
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

static void serve(struct daemon *daemon) {
    struct server *server = &daemon->server;
    struct event *signals[] = {evsignal_new(server->events, SIGTERM, on_signal, daemon),
                               evsignal_new(server->events, SIGINT, on_signal, daemon)};
    for (size_t i = 0; i < COUNT_OF(signals); i++) event_add(signals[i], NULL);
    printf("weir ready:%s data=%s sync=%s\n", server->addresses.data, server->config->data_path,
           sync_mode_names[server->config->broker.store.sync]);
    fflush(stdout);
    for (bool busy = true; !daemon->stopping && !server_has_failed(server);) {
        busy = server_turn(server, !busy);
        server_wake_by(server, return_memory_when_quiet(daemon));
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++) event_free(signals[i]);
}

bool daemon_run(struct env *env, const struct config *config, struct fault *fault) {
    struct daemon daemon = {0};
    signal(SIGPIPE, SIG_IGN); /* Whoever reads the log may go away. */
    machine_keep_freed_memory();
    machine_raise_file_limit();
    if (!server_open(&daemon.server, env, config, fault)) return false;
    bool listening = server_listen(&daemon.server, fault);
    if (listening) serve(&daemon);
    return server_close(&daemon.server, fault) && listening;
}
