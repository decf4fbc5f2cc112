/* config.c: what can be set, and what the values mean. */
#include "server/config.h"

#include <stdio.h>

#include "base/glob.h"
#include "base/quantity.h"
#include "base/text.h"
#include "server/machine.h"
#include "server/secrets.h"

struct setting {
    const char *name;
    size_t offset;
    struct bounds bounds; /* With no quantity it is text. */
};

#define AT(member) offsetof(struct config, member)

static const struct setting settings[] = {
    {"server.port_offset", AT(net.port_offset), {&quantity_number, 0, 65535}},
    {"server.max_connections", AT(net.connections_max), {&quantity_number, 1, 10000000}},
    {"server.subscriber_buffer", AT(net.subscriber_max), {&quantity_size, MIB, 64 * GIB}},
    {"tls.certificate", AT(tls.certificate)},
    {"tls.key", AT(tls.key)},
    {"tls.key_password", AT(tls.key_password)},
    {"tls.ca", AT(tls.ca)},
    {"tls.client_ca", AT(tls.client_ca)},
    {"tls.client_certificate_optional", AT(tls.client_certificate_optional), {&quantity_flag, 0, 1}},
    {"tls.only", AT(tls_only), {&quantity_flag, 0, 1}},
    {"store.sync_interval", AT(broker.store.sync_interval_ms), {&quantity_duration, 100, 3600000}},
    {"store.disk_reserve", AT(broker.store.disk_reserve), {&quantity_size, MIB, INT64_MAX}},
    {"store.checkpoint_size", AT(broker.store.checkpoint_bytes), {&quantity_size, MIB, 16 * GIB}},
    {"memory.limit", AT(broker.memory_limit), {&quantity_size, 16 * MIB, INT64_MAX}},
    {"http.port", AT(http.port), {&quantity_number, 0, 65535}},
    {"http.tls_port", AT(tls_ports.http), {&quantity_number, 0, 65535}},
    {"http.max_body", AT(http.body_max), {&quantity_size, KIB, GIB}},
    {"http.hosts", AT(http.hosts)},
    {"http.origins", AT(http.origins)},
    {"http.definitions", AT(http.definitions)},
    {"cluster.id", AT(cluster.id), {&quantity_number, 1, INT32_MAX}},
    {"cluster.peers", AT(cluster.peers)},
    {"cluster.secret", AT(cluster.secret)},
    {"cluster.bind", AT(cluster.bind)},
    {"cluster.tls", AT(cluster.uses_tls), {&quantity_flag, 0, 1}},
    {"cluster.election_timeout", AT(cluster.election_ms), {&quantity_duration, 200, 60000}},
    {"network.port", AT(network_port), {&quantity_number, 0, 65535}},
    {"network.tls_port", AT(tls_ports.network), {&quantity_number, 0, 65535}},
    {"network.name", AT(links.name)},
    {"network.secret", AT(links.secret)},
    {"network.user", AT(links.user)},
    {"redis.port", AT(redis_port), {&quantity_number, 0, 65535}},
    {"redis.tls_port", AT(tls_ports.redis), {&quantity_number, 0, 65535}},
    {"redis.max_request", AT(request_max), {&quantity_size, 64 * KIB, GIB}},
    {"redis.script_timeout", AT(resp.script_timeout_ms), {&quantity_duration, 1, 3600000}},
    {"amqp.port", AT(amqp_port), {&quantity_number, 0, 65535}},
    {"amqp.tls_port", AT(tls_ports.amqp), {&quantity_number, 0, 65535}},
    {"amqp.max_message", AT(amqp.message_max), {&quantity_size, KIB, GIB}},
    {"amqp.consumer_timeout", AT(amqp.consumer_timeout_ms), {&quantity_duration, 0, INT64_MAX}},
    {"pulsar.port", AT(pulsar_port), {&quantity_number, 0, 65535}},
    {"pulsar.tls_port", AT(tls_ports.pulsar), {&quantity_number, 0, 65535}},
    {"pulsar.max_message", AT(pulsar.message_max), {&quantity_size, 64 * KIB, 32 * MIB}},
    {"pulsar.deduplication", AT(pulsar.deduplicates), {&quantity_flag, 0, 1}},
    {"pulsar.keep_consumed_for", AT(broker.consumed_age_ms), {&quantity_duration, 0, INT64_MAX}},
    {"pulsar.keep_consumed_size", AT(broker.consumed_bytes), {&quantity_size, 0, INT64_MAX}},
    {"stomp.port", AT(stomp_port), {&quantity_number, 0, 65535}},
    {"stomp.tls_port", AT(tls_ports.stomp), {&quantity_number, 0, 65535}},
    {"stomp.max_message", AT(stomp.message_max), {&quantity_size, KIB, GIB}},
    {"mqtt.port", AT(mqtt_port), {&quantity_number, 0, 65535}},
    {"mqtt.tls_port", AT(tls_ports.mqtt), {&quantity_number, 0, 65535}},
    {"mqtt.max_packet", AT(mqtt.packet_max), {&quantity_size, KIB, 256 * MIB}},
    {"mqtt.max_backlog", AT(mqtt.backlog_max), {&quantity_size, MIB, INT64_MAX}},
};

/* A message is in memory several times over on its way, so the usual limits on its size shrink with memory.limit. */
static void fit_sizes_to_memory(struct config *config) {
    const struct {
        const char *name;
        uint64_t *value, usual;
    } sizes[] = {
        {"redis.max_request", &config->request_max, 512 * MIB},
        {"amqp.max_message", &config->amqp.message_max, 128 * MIB},
        {"stomp.max_message", &config->stomp.message_max, 128 * MIB},
        {"mqtt.max_packet", &config->mqtt.packet_max, 16 * MIB},
        {"http.max_body", &config->http.body_max, 64 * MIB},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (!config_given(config, slice_of(sizes[i].name)))
            *sizes[i].value = MIN(sizes[i].usual, memory_margin(config->broker.memory_limit));
}

static void set_path(struct config *config, slice path) {
    mem_free(config->env, config->data_path);
    config->data_path = mem_alloc(config->env, path.len + 1);
    *slice_copy(config->data_path, path) = '\0';
}

void config_init(struct config *config, struct env *env) {
    *config = (struct config){
        .env = env,
        .redis_port = 6379,
        .amqp_port = 5672,
        .amqp = {.consumer_timeout_ms = 1800000},
        .pulsar_port = 6650,
        .http = {.port = 8080, .hosts = "", .origins = ""},
        .pulsar = {.message_max = 5 * MIB},
        .stomp_port = 61613,
        .mqtt_port = 1883,
        .network_port = 7401,
        .cluster = {.election_ms = 600},
        .mqtt = {.backlog_max = GIB},
        .texts = {env},
        .resp = {.script_timeout_ms = 5000},
        .broker = {.store = STORE_DEFAULTS,
                   .memory_limit = machine_memory() / 2,
                   .consumed_age_ms = 600000,
                   .consumed_bytes = 8 * MIB},
        .net = {.connections_max = 100000, .subscriber_max = 32 * MIB},
        .bind.count = 1,
        .tls_ports =
            {.redis = 6380, .amqp = 5671, .pulsar = 6651, .stomp = 61614, .mqtt = 8883, .http = 8443, .network = 7411},
    };
    endpoint_parse("127.0.0.1", 0, config->bind.at);
    set_path(config, S("weir-data"));
    fit_sizes_to_memory(config);
}

void config_free(struct config *config) {
    arena_free(&config->texts);
    buf_free(config->env, &config->given);
    buf_free(config->env, &config->subscription_rules);
    buf_free(config->env, &config->pulsar.listeners);
    buf_free(config->env, &config->pulsar.partitionings);
    buf_free(config->env, &config->retention_rules);
    buf_free(config->env, &config->quota_rules);
    buf_free(config->env, &config->links.specs);
    mem_free(config->env, config->data_path);
}

static bool set_sync(struct config *config, slice value, struct fault *fault) {
    for (size_t i = 0; i < COUNT_OF(sync_mode_names); i++) {
        if (!slice_is(value, sync_mode_names[i])) continue;
        config->broker.store.sync = (enum sync_mode)i;
        return true;
    }
    return fail(fault, "store.sync must be always, interval or off, not '%.*s'", SHOWN(value));
}

static bool set_bind(struct config *config, slice value, struct fault *fault) {
    config->bind.count = 0;
    for (slice word; (word = take_word(&value, ", \t")).len > 0;) {
        if (has_suffix(word, S("]")) && take_prefix(&word, S("["))) word.len--;
        char host[INET6_ADDRSTRLEN + 1];
        snprintf(host, sizeof host, "%.*s", SHOWN(slice_is(word, "localhost") ? S("127.0.0.1") : word));
        if (config->bind.count == BIND_MAX) return fail(fault, "server.bind takes up to %d addresses", BIND_MAX);
        if (!endpoint_parse(host, 0, &config->bind.at[config->bind.count++]))
            return fail(fault, "server.bind takes IP addresses without ports, such as 127.0.0.1, ::1; not '%.*s'",
                        SHOWN(word));
    }
    return config->bind.count > 0 || fail(fault, "server.bind must name an address");
}

/* Returns a copy of the value that ends in a zero, and lasts as long as the config. */
static slice note_given(struct config *config, slice name, slice value) {
    char *text = arena_alloc(&config->texts, name.len + value.len + 1), *end = slice_copy(text, name);
    for (char *c = text; c < end && *c != '.'; c++) *c = ascii_lower(*c);
    for (char *c = end; c > text && c[-1] != '.'; c--) c[-1] = ascii_lower(c[-1]);
    *slice_copy(end, value) = '\0';
    BUF_PUSH(config->env, &config->given, struct given, {{text, name.len}, {end, value.len}});
    return (slice){end, value.len};
}

const struct given *config_given(const struct config *config, slice name) {
    const struct given *all = BUF_ITEMS(&config->given, struct given);
    for (size_t i = BUF_COUNT(&config->given, struct given); i-- > 0;)
        if (slice_equal(all[i].name, name)) return &all[i];
    return NULL;
}

bool config_set(struct config *config, slice name, slice value, struct fault *fault) {
    if (!secret_fetch(config, &name, &value, fault)) return false;
    value = note_given(config, name, value);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (!slice_is(name, settings[i].name)) continue;
        void *place = (char *)config + settings[i].offset;
        if (settings[i].bounds.quantity) {
            bool is_sound = quantity_parse(settings[i].bounds, name, value, place, fault);
            if (place == &config->broker.memory_limit) fit_sizes_to_memory(config);
            return is_sound;
        }
        *(const char **)place = value.ptr;
        return value.len > 0 || fail(fault, "%s cannot be empty", settings[i].name);
    }
    if (slice_is(name, "server.bind")) return set_bind(config, value, fault);
    if (starts_as(name, "auth.")) return auth_set(config, name, value, fault);
    if (slice_is(name, "store.sync")) return set_sync(config, value, fault);
    if (slice_is(name, "redis.notify_keyspace_events"))
        return events_parse(value, &config->resp.events) ||
               fail(fault, "redis.notify_keyspace_events takes the letters A" EVENT_LETTERS ", not '%.*s'",
                    SHOWN(value));
    if (slice_is(name, "store.data")) {
        if (memmem(value.ptr, value.len, "\u00a0", 2))
            return fail(fault, "store.data holds a no-break space (U+00A0); type an ordinary one, or none");
        set_path(config, value);
        return value.len > 0 || fail(fault, "store.data must name a folder");
    }
    if (starts_as(name, "link."))
        return link_specs_set(config->env, &config->links.specs,
                              arena_join(&config->texts, (slice[]){slice_after(name, strlen("link."))}, 1), value,
                              fault);
    return config_set_rule(config, name, value, fault);
}

bool config_assign(struct config *config, const char *assignment, struct fault *fault) {
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return fail(fault, "a setting is given as SECTION.KEY=VALUE, not '%.*s'", (int)strcspn(assignment, " :"),
                    assignment);
    return config_set(config, slice_between(assignment, equals), slice_of(equals + 1), fault);
}

bool config_names_cluster(const struct config *config) {
    for (size_t i = 0; i < BUF_COUNT(&config->given, struct given); i++)
        if (glob_match(S("cluster.*"), BUF_ITEMS(&config->given, struct given)[i].name)) return true;
    return false;
}
