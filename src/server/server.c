#include "server/server.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "protocol/resp/resp.h"
#include "server/instance.h"
#include "server/machine.h"

enum { FILES_FOR_THE_STORE = 192, QUIET_MS = 3000 };

struct server {
    struct env *env;
    const struct config *config;
    struct instance instance;
    struct event_base *events;
    struct event *alarm;
    uint64_t alarm_ms;
    struct net net;
    struct resp resp;
    struct amqp amqp;
    struct pulsar pulsar;
    struct poller poller;
    bool stopping;
    size_t memory_peak;
    uint64_t traffic_seen, traffic_ms;
};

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

static void on_signal(evutil_socket_t number, short what, void *argument) {
    (void)number, (void)what;
    ((struct server *)argument)->stopping = true;
}

/* Deadlines are on the wall clock, which can jump, so no sleep is longer than a second. */
static void set_alarm(struct server *server, uint64_t due_ms) {
    if (due_ms >= server->alarm_ms) return;
    uint64_t now_ms = server->env->now_ms, wait_ms = MIN(due_ms - MIN(due_ms, now_ms), 1000);
    server->alarm_ms = now_ms + wait_ms;
    evtimer_add(server->alarm, (&(struct timeval){(time_t)(wait_ms / 1000), (suseconds_t)(wait_ms % 1000 * 1000)}));
}

/* Returns when to look again. */
static uint64_t return_memory_when_quiet(struct server *server) {
    size_t used = server->env->memory_used;
    server->memory_peak = MAX(server->memory_peak, used);
    if (server->net.stats.bytes_in - server->traffic_seen > MIB) {
        server->traffic_seen = server->net.stats.bytes_in;
        server->traffic_ms = server->env->now_ms;
    }
    if (server->memory_peak - used < 8 * MIB + used / 16) return NEVER;
    if (server->env->now_ms - server->traffic_ms < QUIET_MS) return server->traffic_ms + QUIET_MS;
    machine_return_freed_memory();
    server->memory_peak = used;
    return NEVER;
}

static void loop(struct server *server) {
    struct broker *broker = &server->instance.broker;
    for (bool busy = true; !server->stopping && !broker->store.failed;) {
        event_base_loop(server->events, busy ? EVLOOP_ONCE | EVLOOP_NONBLOCK : EVLOOP_ONCE);
        env_read_clock(server->env);
        net_run(&server->net);
        busy = broker_work(broker);
        net_flush(&server->net, store_committed(&broker->store));
        busy |= net_busy(&server->net) || broker_has_work(broker);
        if (!busy && store_commit_is_near(&broker->store)) busy = poll_once(&server->poller);
        uint64_t due_ms = return_memory_when_quiet(server);
        set_alarm(server, MIN(due_ms, broker_next_due(broker)));
    }
    store_stop(&broker->store);
    amqp_announce_stop(&server->net);
    net_flush(&server->net, store_committed(&broker->store));
}

static bool listen_on(struct server *server, uint64_t port, const char *name, const struct protocol *protocol,
                      void *service, struct fault *fault) {
    if (port > UINT16_MAX)
        return fail(fault, "with the offset, %s.port would be %" PRIu64 ", and the highest port is 65535", name, port);
    int error = net_listen(&server->net, (uint16_t)port, protocol, service);
    if (error == EADDRINUSE)
        return fail(fault,
                    "port %" PRIu64
                    " is in use; move all ports with --port-offset N, or this one with --set %s.port=PORT",
                    port, name);
    return !error || fail(fault, "cannot listen on 127.0.0.1:%" PRIu64 ": %s", port, strerror(error));
}

static bool open_listeners(struct server *server, struct fault *fault) {
    const struct buf *all = &server->config->pulsar.listeners;
    for (size_t i = 0; i < BUF_COUNT(all, struct advertised); i++) {
        const struct advertised *listener = &BUF_ITEMS(all, struct advertised)[i];
        char name[160];
        snprintf(name, sizeof name, "listener.%.*s", SHOWN(listener->name));
        if (!listener->url.len) return fail(fault, "%s.port needs %s.url, to send its clients to", name, name);
        if (listener->port && !listen_on(server, listener->port + server->config->port_offset, name, &pulsar_protocol,
                                         &server->pulsar, fault))
            return false;
    }
    return true;
}

static bool serve(struct server *server, struct fault *fault) {
    const struct config *config = server->config;
    struct net_options options = config->net;
    uint64_t files = machine_raise_file_limit();
    options.connections_max = MIN(options.connections_max, files - MIN(files / 2, FILES_FOR_THE_STORE));
    options.input_max = MAX(2 * config->request_max, 64 * MIB);
    net_init(&server->net, server->env, server->events, &options);

    uint64_t redis_port = config->redis_port + config->port_offset, amqp_port = config->amqp_port + config->port_offset;
    uint64_t pulsar_port = config->pulsar_port + config->port_offset;
    resp_init(&server->resp, &server->instance.keyspace, &server->net, (uint16_t)redis_port, config->request_max);
    amqp_init(&server->amqp, &server->instance.broker, &config->amqp);
    struct pulsar_options pulsar = config->pulsar;
    pulsar.port_offset = config->port_offset;
    pulsar_init(&server->pulsar, &server->instance.broker, &pulsar);
    bool listening = listen_on(server, redis_port, "redis", &resp_protocol, &server->resp, fault) &&
                     listen_on(server, amqp_port, "amqp", &amqp_protocol, &server->amqp, fault) &&
                     listen_on(server, pulsar_port, "pulsar", &pulsar_protocol, &server->pulsar, fault) &&
                     open_listeners(server, fault);
    if (listening) {
        printf("weir ready: redis=127.0.0.1:%" PRIu64 " amqp=127.0.0.1:%" PRIu64 " pulsar=127.0.0.1:%" PRIu64
               " data=%s sync=%s\n",
               redis_port, amqp_port, pulsar_port, config->data_path, sync_mode_names[config->broker.store.sync]);
        fflush(stdout);
        loop(server);
    }
    net_free(&server->net);
    resp_free(&server->resp);
    amqp_free(&server->amqp);
    pulsar_free(&server->pulsar);
    return listening;
}

static struct event *watch(struct server *server, int fd, short what, event_callback_fn callback) {
    struct event *event = event_new(server->events, fd, what, callback, server);
    if (what) event_add(event, NULL);
    return event;
}

static bool serve_with_events(struct server *server, struct fault *fault) {
    struct event_config *options = event_config_new();
    event_config_set_flag(options, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    server->events = event_base_new_with_config(options);
    event_config_free(options);
    if (!server->events) return fail(fault, "cannot start the event loop: %s", strerror(errno));
    struct event *events[] = {
        server->alarm = watch(server, -1, 0, on_alarm),
        watch(server, threads_fd(server->instance.workers), EV_READ | EV_PERSIST, on_jobs_done),
        watch(server, SIGTERM, EV_SIGNAL | EV_PERSIST, on_signal),
        watch(server, SIGINT, EV_SIGNAL | EV_PERSIST, on_signal),
    };
    bool served = serve(server, fault);
    for (size_t i = 0; i < COUNT_OF(events); i++) event_free(events[i]);
    event_base_free(server->events);
    return served;
}

bool server_run(struct env *env, const struct config *config, struct fault *fault) {
    struct server server = {.env = env, .config = config, .alarm_ms = NEVER};
    signal(SIGPIPE, SIG_IGN); /* Whoever reads the log may go away. */
    machine_keep_freed_memory();
    if (!instance_open(&server.instance, env, config->data_path, &config->broker, NULL, fault)) return false;
    bool served = serve_with_events(&server, fault);
    return instance_close(&server.instance, fault) && served;
}
