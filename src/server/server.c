#include "server/server.h"

#include <errno.h>

#include "server/doors.h"
#include "server/machine.h"

enum { FILES_FOR_THE_STORE = 192 };

static void on_jobs_done(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct server *server = argument;
    env_read_clock(server->env);
    threads_collect(server->instance.workers);
    net_retry_stalled(&server->net);
}

static void on_alarm(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct server *server = argument;
    server->alarm_ms = NEVER;
    net_retry_stalled(&server->net);
}

/* Deadlines are on the wall clock, which can jump, so no sleep is longer than a second. */
void server_wake_by(struct server *server, uint64_t due_ms) {
    if (due_ms >= server->alarm_ms) return;
    uint64_t now_ms = server->env->now_ms, wait_ms = MIN(due_ms - MIN(due_ms, now_ms), 1000);
    server->alarm_ms = now_ms + wait_ms;
    event_add_us(server->alarm, wait_ms * 1000);
}

void server_take_input(struct server *server, bool may_sleep) {
    event_base_loop(server->events, may_sleep ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
    env_read_clock(server->env);
    server->net.awaits_reads = server->instance.broker.store.cache.loads > 0;
    net_run(&server->net);
}

bool server_send_output(struct server *server) {
    net_flush(&server->net, store_committed(&server->instance.broker.store));
    server_wake_by(server, instance_next_due(&server->instance));
    return net_busy(&server->net) || instance_has_work(&server->instance);
}

bool server_turn(struct server *server, bool may_sleep) {
    server_take_input(server, may_sleep);
    bool busy = instance_work(&server->instance);
    busy |= server_send_output(server);
    return busy || (store_commit_is_near(&server->instance.broker.store) && poll_once(&server->poller));
}

static struct event_base *new_events(void) {
    struct event_config *options = event_config_new();
    event_config_set_flag(options, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *events = event_base_new_with_config(options);
    event_config_free(options);
    return events;
}

struct net_options server_net_options(const struct server *server) {
    const struct config *config = server->live;
    struct net_options options = config->net;
    options.port_offset = server->config->net.port_offset;
    uint64_t files = machine_file_limit();
    options.connections_max = MIN(options.connections_max, files - MIN(files / 2, FILES_FOR_THE_STORE));
    options.input_max = MAX(2 * config->request_max, 64 * MIB);
    /* What is in use already may be more than a limit that has been lowered. */
    options.memory_margin = memory_margin(config->broker.memory_limit);
    options.memory_tight = MAX(config->broker.memory_limit, config->env->memory_used) + 3 * options.memory_margin;
    return options;
}

bool server_begin(struct server *server, struct env *env, const struct config *config, const struct config *live,
                  struct fault *fault) {
    *server = (struct server){.env = env, .config = config, .live = live, .alarm_ms = NEVER, .events = new_events()};
    if (!server->events) return fail(fault, "cannot start the event loop: %s", strerror(errno));
    tls_init(&server->tls, env, server->events);
    if (!doors_check(live, fault) || !tls_load(&server->tls, &live->tls, fault) ||
        !instance_begin(&server->instance, env, config->data_path, &config->broker, FOLDER_WRITE, fault)) {
        tls_free(&server->tls);
        event_base_free(server->events);
        return false;
    }
    server->alarm = evtimer_new(server->events, on_alarm, server);
    server->jobs_done =
        event_new(server->events, threads_fd(server->instance.workers), EV_READ | EV_PERSIST, on_jobs_done, server);
    event_add(server->jobs_done, NULL);

    struct net_options options = server_net_options(server);
    net_init(&server->net, env, server->events, &options);
    server->net.tls = &server->tls;
    return true;
}

void server_end(struct server *server) {
    net_free(&server->net);
    tls_free(&server->tls);
    buf_free(server->env, &server->addresses);
    event_free(server->jobs_done);
    event_free(server->alarm);
    event_base_free(server->events);
    instance_end(&server->instance);
}

bool server_open(struct server *server, struct env *env, const struct config *config, const struct config *live,
                 struct fault *fault) {
    if (config_names_cluster(config))
        return fail(fault, "only the program weir can be a node of a cluster, so cluster.* is refused here");
    if (!server_begin(server, env, config, live, fault)) return false;
    struct broker_options options = live->broker;
    options.store.sync = config->broker.store.sync;
    if (!instance_recover(&server->instance, &options, NULL, fault)) {
        server_end(server);
        return false;
    }
    services_init(&server->services, config, &server->instance.keyspace, &server->net);
    server->net.options = server_net_options(server);
    services_complete(&server->services, config, live, NULL);
    return true;
}

bool server_listen(struct server *server, struct fault *fault) {
    if (services_listen(&server->services, server->config, &server->net, &server->addresses, fault)) return true;
    listeners_free(&server->net);
    buf_free(server->env, &server->addresses);
    return false;
}

bool server_close(struct server *server, struct fault *fault) {
    struct store *store = &server->instance.broker.store;
    store_stop(store);
    net_announce_stop(&server->net);
    net_flush(&server->net, store_committed(store));
    net_close_all(&server->net, NULL);
    services_free(&server->services);
    instance_unload(&server->instance);
    server_end(server);
    return instance_is_sound(&server->instance, fault);
}
