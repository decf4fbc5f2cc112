/* config_rules.c: the settings that name what they apply to, as SECTION.PATTERN.KEY. */
#include "base/glob.h"
#include "base/quantity.h"
#include "base/text.h"
#include "core/partitions.h"
#include "server/config.h"

struct rule_key {
    const char *name;
    struct bounds bounds; /* With no quantity it is text. */
};

static const struct rule_key subscription_settings[SUBSCRIPTION_SETTINGS] = {
    [RULE_ATTEMPTS] = {"attempts", {&quantity_number, 0, INT32_MAX}},
    [RULE_BACKOFF] = {"backoff", {&quantity_duration, 0, INT32_MAX}},
    [RULE_BACKOFF_MAX] = {"max_backoff", {&quantity_duration, 0, INT32_MAX}},
    [RULE_BACKOFF_FACTOR] = {"backoff_factor", {&quantity_number, 1, 1000}},
    [RULE_DEAD_LETTER_TOPIC] = {"dead_letter_topic"},
    [RULE_STRICT_ORDER] = {"strict_order", {&quantity_flag, 0, 1}},
};

static const struct rule_key partitions_setting = {"partitions", {&quantity_number, 0, PARTITIONS_MAX}};

enum { LISTENER_URL, LISTENER_PORT, LISTENER_TLS_PORT };

static const struct rule_key listener_settings[] = {
    [LISTENER_URL] = {"url"},
    [LISTENER_PORT] = {"port", {&quantity_number, 1, 65535}},
    [LISTENER_TLS_PORT] = {"tls_port", {&quantity_number, 1, 65535}},
};

static const struct rule_key retention_settings[RETENTION_LIMITS] = {
    [RETAIN_COUNT] = {"max_count", {&quantity_number, 0, INT64_MAX}},
    [RETAIN_BYTES] = {"max_bytes", {&quantity_size, 0, INT64_MAX}},
    [RETAIN_AGE_MS] = {"max_age", {&quantity_duration, 0, INT64_MAX}},
};

static const struct rule_key quota_settings[QUOTAS] = {
    [QUOTA_TOPICS] = {"max_topics", {&quantity_number, 0, INT64_MAX}},
    [QUOTA_SUBSCRIPTIONS] = {"max_subscriptions", {&quantity_number, 0, INT64_MAX}},
    [QUOTA_CONNECTIONS] = {"max_connections", {&quantity_number, 0, INT64_MAX}},
    [QUOTA_BYTES] = {"max_bytes", {&quantity_size, 0, INT64_MAX}},
    [QUOTA_RATE] = {"max_rate", {&quantity_number, 0, 100000000}},
};

/* Its texts last as long as the config. */
struct patterned {
    slice pattern, text;
    size_t key;
    uint64_t number;
};

static void add_retention(struct config *config, struct patterned rule) {
    BUF_PUSH(config->env, &config->retention_rules, struct retention_rule,
             {.pattern = rule.pattern, .limit = (enum retention_limit)rule.key, .value = rule.number});
    config->broker.retention_rules = BUF_ITEMS(&config->retention_rules, struct retention_rule);
    config->broker.retention_rule_count++;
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
    const struct rule_key *keys;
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
        const struct rule_key *key = &section->keys[i];
        if (!slice_is(slice_between(dot + 1, rest.ptr + rest.len), key->name)) continue;
        rest = slice_between(rest.ptr, dot);
        struct patterned rule = {arena_join(&config->texts, &rest, 1), value, i};
        if (key->bounds.quantity && !quantity_parse(key->bounds, name, value, &rule.number, fault)) return false;
        if (value.len == 0 || value.len > SHORT_TEXT_MAX)
            return fail(fault, "%.*s must have 1 to %d bytes", SHOWN(name), SHORT_TEXT_MAX);
        if (key == &listener_settings[LISTENER_URL] && !is_pulsar_url(value))
            return fail(fault, "%.*s must be of the form pulsar://HOST:PORT, not '%.*s'", SHOWN(name), SHOWN(value));
        section->add(config, rule);
        return true;
    }
    return fail(fault, "unknown setting '%.*s'; %s", SHOWN(name), section->usage);
}

bool config_set_rule(struct config *config, slice name, slice value, struct fault *fault) {
    for (const struct section *section = sections; section < sections + COUNT_OF(sections); section++)
        if (starts_as(name, section->prefix)) return set_patterned(config, section, name, value, fault);
    return fail(fault, "unknown setting '%.*s'; docs/configuration.md lists them", SHOWN(name));
}
