#include "server/reload.h"

#include "base/glob.h"
#include "server/doors.h"

/* The first pattern that matches decides. A setting that none matches needs a restart. */
static const struct {
    const char *pattern;
    bool is_live;
} liveness[] = {
    {"server.max_connections", true},
    {"server.subscriber_buffer", true},
    {"store.sync_interval", true},
    {"store.disk_reserve", true},
    {"store.checkpoint_size", true},
    {"memory.limit", true},
    {"redis.max_request", true},
    {"amqp.max_message", true},
    {"amqp.consumer_timeout", true},
    {"pulsar.keep_consumed_*", true},
    {"stomp.max_message", true},
    {"mqtt.max_backlog", true},
    {"http.max_body", true},
    {"http.hosts", true},
    {"http.origins", true},
    {"auth.*", true},
    {"link.*", true},
    {"network.secret", true},
    {"network.user", true},
    {"namespace.*", true},
    {"retention.*", true},
    {"topic.*", true},
    {"subscription.*.strict_order", false},
    {"subscription.*", true},
    {"tls.only", false},
    {"tls.*", true},
};

static void apply(struct server *server, const struct config *fresh) {
    server->live = fresh;
    server->net.options = server_net_options(server);
    broker_reconfigure(&server->instance.broker, &fresh->broker);
    services_reconfigure(&server->services, fresh);
}

static bool is_live(slice name) {
    for (size_t i = 0; i < COUNT_OF(liveness); i++)
        if (glob_match(slice_of(liveness[i].pattern), name)) return liveness[i].is_live;
    return false;
}

/* Values may be secrets, so only names are shown. */
static void log_changes(struct env *env, const struct config *before, const struct config *after, bool live) {
    const struct config *sides[] = {after, before};
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        for (size_t i = 0; i < BUF_COUNT(&sides[side]->given, struct given); i++) {
            const struct given *given = &BUF_ITEMS(&sides[side]->given, struct given)[i],
                               *other = config_given(sides[!side], given->name);
            if (given != config_given(sides[side], given->name) || is_live(given->name) != live) continue;
            if (other && (sides[side] == before || slice_equal(other->value, given->value))) continue;
            env_log(env, live ? LOG_INFO : LOG_WARNING, "%.*s has changed%s", SHOWN(given->name),
                    live ? "" : ", which needs a restart");
        }
    }
}

bool server_reload(struct server *server, const struct config *fresh, struct fault *fault) {
    const struct config *previous = server->live;
    if (!fresh->tls.certificate != !server->config->tls.certificate)
        return fail(fault, "setting or removing tls.certificate opens or closes ports, which needs a restart");
    if (!doors_check(fresh, fault) || !tls_load(&server->tls, &fresh->tls, fault)) return false;
    apply(server, fresh);
    log_changes(server->env, previous, fresh, true);
    log_changes(server->env, server->config, fresh, false);
    return true;
}
