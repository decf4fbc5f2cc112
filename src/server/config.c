/* config.c: what can be set, and what the values mean. */
#include "server/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/glob.h"
#include "base/quantity.h"
#include "core/partitions.h"
#include "server/machine.h"
#include "server/secrets.h"

struct setting {
    const char *name;
    const struct quantity *quantity; /* NULL for text. */
    size_t offset;
    uint64_t lowest, highest;
};

#define AT(member) offsetof(struct config, member)

static const struct setting settings[] = {
    {"server.port_offset", &quantity_number, AT(net.port_offset), 0, 65535},
    {"server.max_connections", &quantity_number, AT(net.connections_max), 1, 10000000},
    {"server.subscriber_buffer", &quantity_size, AT(net.subscriber_max), MIB, 64 * GIB},
    {"tls.certificate", NULL, AT(tls.certificate)},
    {"tls.key", NULL, AT(tls.key)},
    {"tls.key_password", NULL, AT(tls.key_password)},
    {"tls.ca", NULL, AT(tls.ca)},
    {"tls.client_ca", NULL, AT(tls.client_ca)},
    {"tls.client_certificate_optional", &quantity_flag, AT(tls.client_certificate_optional), 0, 1},
    {"tls.only", &quantity_flag, AT(tls_only), 0, 1},
    {"store.sync_interval", &quantity_duration, AT(broker.store.sync_interval_ms), 100, 3600000},
    {"store.disk_reserve", &quantity_size, AT(broker.store.disk_reserve), MIB, INT64_MAX},
    {"store.checkpoint_size", &quantity_size, AT(broker.store.checkpoint_bytes), MIB, 16 * GIB},
    {"memory.limit", &quantity_size, AT(broker.memory_limit), 16 * MIB, INT64_MAX},
    {"http.port", &quantity_number, AT(http.port), 0, 65535},
    {"http.tls_port", &quantity_number, AT(tls_ports.http), 0, 65535},
    {"http.max_body", &quantity_size, AT(http.body_max), KIB, GIB},
    {"http.hosts", NULL, AT(http.hosts)},
    {"http.origins", NULL, AT(http.origins)},
    {"http.definitions", NULL, AT(http.definitions)},
    {"cluster.id", &quantity_number, AT(cluster.id), 1, INT32_MAX},
    {"cluster.peers", NULL, AT(cluster.peers)},
    {"cluster.secret", NULL, AT(cluster.secret)},
    {"cluster.bind", NULL, AT(cluster.bind)},
    {"cluster.tls", &quantity_flag, AT(cluster.uses_tls), 0, 1},
    {"cluster.election_timeout", &quantity_duration, AT(cluster.election_ms), 200, 60000},
    {"network.port", &quantity_number, AT(network_port), 0, 65535},
    {"network.tls_port", &quantity_number, AT(tls_ports.network), 0, 65535},
    {"network.name", NULL, AT(links.name)},
    {"network.secret", NULL, AT(links.secret)},
    {"redis.port", &quantity_number, AT(redis_port), 0, 65535},
    {"redis.tls_port", &quantity_number, AT(tls_ports.redis), 0, 65535},
    {"redis.max_request", &quantity_size, AT(request_max), 64 * KIB, GIB},
    {"redis.script_timeout", &quantity_duration, AT(resp.script_timeout_ms), 1, 3600000},
    {"amqp.port", &quantity_number, AT(amqp_port), 0, 65535},
    {"amqp.tls_port", &quantity_number, AT(tls_ports.amqp), 0, 65535},
    {"amqp.max_message", &quantity_size, AT(amqp.message_max), KIB, GIB},
    {"amqp.consumer_timeout", &quantity_duration, AT(amqp.consumer_timeout_ms), 0, INT64_MAX},
    {"pulsar.port", &quantity_number, AT(pulsar_port), 0, 65535},
    {"pulsar.tls_port", &quantity_number, AT(tls_ports.pulsar), 0, 65535},
    {"pulsar.max_message", &quantity_size, AT(pulsar.message_max), 64 * KIB, 32 * MIB},
    {"pulsar.deduplication", &quantity_flag, AT(pulsar.deduplicates), 0, 1},
    {"pulsar.keep_consumed_for", &quantity_duration, AT(broker.consumed_age_ms), 0, INT64_MAX},
    {"pulsar.keep_consumed_size", &quantity_size, AT(broker.consumed_bytes), 0, INT64_MAX},
    {"stomp.port", &quantity_number, AT(stomp_port), 0, 65535},
    {"stomp.tls_port", &quantity_number, AT(tls_ports.stomp), 0, 65535},
    {"stomp.max_message", &quantity_size, AT(stomp.message_max), KIB, GIB},
    {"mqtt.port", &quantity_number, AT(mqtt_port), 0, 65535},
    {"mqtt.tls_port", &quantity_number, AT(tls_ports.mqtt), 0, 65535},
    {"mqtt.max_packet", &quantity_size, AT(mqtt.packet_max), KIB, 256 * MIB},
    {"mqtt.max_backlog", &quantity_size, AT(mqtt.backlog_max), MIB, INT64_MAX},
};

static const struct setting subscription_settings[SUBSCRIPTION_SETTINGS] = {
    [RULE_ATTEMPTS] = {"attempts", &quantity_number, .highest = INT32_MAX},
    [RULE_BACKOFF] = {"backoff", &quantity_duration, .highest = INT32_MAX},
    [RULE_BACKOFF_MAX] = {"max_backoff", &quantity_duration, .highest = INT32_MAX},
    [RULE_BACKOFF_FACTOR] = {"backoff_factor", &quantity_number, .lowest = 1, .highest = 1000},
    [RULE_DEAD_LETTER_TOPIC] = {"dead_letter_topic"},
    [RULE_STRICT_ORDER] = {"strict_order", &quantity_flag, .highest = 1},
};

static const struct setting partitions_setting = {"partitions", &quantity_number, .highest = PARTITIONS_MAX};

enum { LISTENER_URL, LISTENER_PORT, LISTENER_TLS_PORT };

static const struct setting listener_settings[] = {
    [LISTENER_URL] = {"url"},
    [LISTENER_PORT] = {"port", &quantity_number, .lowest = 1, .highest = 65535},
    [LISTENER_TLS_PORT] = {"tls_port", &quantity_number, .lowest = 1, .highest = 65535},
};

static const struct setting retention_settings[RETENTION_LIMITS] = {
    [RETAIN_COUNT] = {"max_count", &quantity_number, .highest = INT64_MAX},
    [RETAIN_BYTES] = {"max_bytes", &quantity_size, .highest = INT64_MAX},
    [RETAIN_AGE_MS] = {"max_age", &quantity_duration, .highest = INT64_MAX},
};

static const struct setting quota_settings[QUOTAS] = {
    [QUOTA_TOPICS] = {"max_topics", &quantity_number, .highest = INT64_MAX},
    [QUOTA_SUBSCRIPTIONS] = {"max_subscriptions", &quantity_number, .highest = INT64_MAX},
    [QUOTA_CONNECTIONS] = {"max_connections", &quantity_number, .highest = INT64_MAX},
    [QUOTA_BYTES] = {"max_bytes", &quantity_size, .highest = INT64_MAX},
    [QUOTA_RATE] = {"max_rate", &quantity_number, .highest = 100000000},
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
    buf_free(config->env, &config->rules);
    buf_free(config->env, &config->quota_rules);
    buf_free(config->env, &config->links.specs);
    mem_free(config->env, config->data_path);
}

static bool parse_setting(const struct setting *setting, slice name, slice text, uint64_t *value, struct fault *fault) {
    return quantity_parse((struct bounds){setting->quantity, setting->lowest, setting->highest}, name, text, value,
                          fault);
}

/* A setting SECTION.PATTERN.KEY. Its texts last as long as the config. */
struct patterned {
    slice pattern, text;
    size_t key;
    uint64_t number;
};

static void add_retention(struct config *config, struct patterned rule) {
    BUF_PUSH(config->env, &config->rules, struct retention_rule,
             {.pattern = rule.pattern, .limit = (enum retention_limit)rule.key, .value = rule.number});
    config->broker.rules = BUF_ITEMS(&config->rules, struct retention_rule);
    config->broker.rule_count++;
}

static void add_subscription_rule(struct config *config, struct patterned rule) {
    BUF_PUSH(config->env, &config->subscription_rules, struct subscription_rule,
             {rule.pattern, (enum subscription_setting)rule.key, rule.number, rule.text});
    config->broker.subscription_rules = BUF_ITEMS(&config->subscription_rules, struct subscription_rule);
    config->broker.subscription_rule_count++;
}

static void add_quota(struct config *config, struct patterned rule) {
    BUF_PUSH(config->env, &config->quota_rules, struct quota_rule, {rule.pattern, (enum quota)rule.key, rule.number});
    config->broker.quota_rules = BUF_ITEMS(&config->quota_rules, struct quota_rule);
    config->broker.quota_rule_count++;
}

static void add_partitioning(struct config *config, struct patterned rule) {
    BUF_PUSH(config->env, &config->pulsar.partitionings, struct partitioning, {rule.pattern, rule.number});
}

static void add_listener(struct config *config, struct patterned rule) {
    struct buf *all = &config->pulsar.listeners;
    size_t at = 0, count = BUF_COUNT(all, struct advertised);
    while (at < count && !slice_equal(BUF_ITEMS(all, struct advertised)[at].name, rule.pattern)) at++;
    if (at == count) BUF_PUSH(config->env, all, struct advertised, {rule.pattern});
    struct advertised *listener = &BUF_ITEMS(all, struct advertised)[at];
    if (rule.key == LISTENER_URL)
        listener->url = rule.text;
    else
        *(rule.key == LISTENER_PORT ? &listener->port : &listener->tls_port) = rule.number;
}

static const struct section {
    const char *prefix, *usage;
    const struct setting *keys;
    size_t key_count;
    void (*add)(struct config *config, struct patterned rule);
} sections[] = {
    {"retention.", "retention takes retention.PATTERN.max_count, .max_bytes and .max_age", retention_settings,
     RETENTION_LIMITS, add_retention},
    {"subscription.",
     "subscription.PATTERN takes .attempts, .backoff, .max_backoff, .backoff_factor, .dead_letter_topic and "
     ".strict_order",
     subscription_settings, SUBSCRIPTION_SETTINGS, add_subscription_rule},
    {"namespace.",
     "namespace.PATTERN takes .max_topics, .max_subscriptions, .max_connections, .max_bytes and .max_rate",
     quota_settings, QUOTAS, add_quota},
    {"topic.", "topic.PATTERN takes .partitions", &partitions_setting, 1, add_partitioning},
    {"listener.", "listener.NAME takes .url, .port and .tls_port", listener_settings, COUNT_OF(listener_settings),
     add_listener},
};

static bool is_pulsar_url(slice url) {
    return glob_match(S("pulsar://?*"), url) || glob_match(S("pulsar+ssl://?*"), url);
}

static bool set_patterned(struct config *config, const struct section *section, slice name, slice value,
                          struct fault *fault) {
    slice rest = slice_after(name, strlen(section->prefix));
    const char *dot = memrchr(rest.ptr, '.', rest.len);
    for (size_t i = 0; dot && dot > rest.ptr && i < section->key_count; i++) {
        const struct setting *key = &section->keys[i];
        if (!slice_is(slice_between(dot + 1, rest.ptr + rest.len), key->name)) continue;
        rest = slice_between(rest.ptr, dot);
        struct patterned rule = {arena_join(&config->texts, &rest, 1), value, i};
        if (key->quantity && !parse_setting(key, name, value, &rule.number, fault)) return false;
        if (value.len == 0 || value.len > SHORT_TEXT_MAX)
            return fail(fault, "%.*s must have 1 to %d bytes", SHOWN(name), SHORT_TEXT_MAX);
        if (key == &listener_settings[LISTENER_URL] && !is_pulsar_url(value))
            return fail(fault, "%.*s must be of the form pulsar://HOST:PORT, not '%.*s'", SHOWN(name), SHOWN(value));
        section->add(config, rule);
        return true;
    }
    return fail(fault, "unknown setting '%.*s'; %s", SHOWN(name), section->usage);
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
    for (const char *at = value.ptr; *(at += strspn(at, ", \t"));) {
        slice word = {at, strcspn(at, ", \t")};
        at += word.len;
        if (word.ptr[0] == '[' && at[-1] == ']') word = slice_between(word.ptr + 1, at - 1);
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
        if (settings[i].quantity) {
            bool is_sound = parse_setting(&settings[i], name, value, place, fault);
            if (place == &config->broker.memory_limit) fit_sizes_to_memory(config);
            return is_sound;
        }
        *(const char **)place = value.ptr;
        return value.len > 0 || fail(fault, "%s cannot be empty", settings[i].name);
    }
    if (slice_is(name, "server.bind")) return set_bind(config, value, fault);
    if (slice_is((slice){name.ptr, MIN(name.len, strlen("auth."))}, "auth."))
        return auth_set(config, name, value, fault);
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
    if (slice_is((slice){name.ptr, MIN(name.len, strlen("link."))}, "link."))
        return link_specs_set(config->env, &config->links.specs,
                              arena_join(&config->texts, (slice[]){slice_after(name, strlen("link."))}, 1), value,
                              fault);
    for (const struct section *section = sections; section < sections + COUNT_OF(sections); section++)
        if (slice_is((slice){name.ptr, MIN(name.len, strlen(section->prefix))}, section->prefix))
            return set_patterned(config, section, name, value, fault);
    return fail(fault, "unknown setting '%.*s'; docs/configuration.md lists them", SHOWN(name));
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
