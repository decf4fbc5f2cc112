/* config.c: what can be set, and what the values mean. */
#include "server/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "server/machine.h"

struct unit_name {
    const char *name;
    uint64_t factor;
};

struct quantity {
    const char *example;
    const struct unit_name *units; /* Up to one without a name. */
};

static const struct quantity number = {"a whole number", (const struct unit_name[]){{"", 1}, {0}}};

static const struct quantity size = {"a size such as 512MiB", (const struct unit_name[]){{"", 1},
                                                                                         {"b", 1},
                                                                                         {"k", KIB},
                                                                                         {"kb", KIB},
                                                                                         {"kib", KIB},
                                                                                         {"m", MIB},
                                                                                         {"mb", MIB},
                                                                                         {"mib", MIB},
                                                                                         {"g", GIB},
                                                                                         {"gb", GIB},
                                                                                         {"gib", GIB},
                                                                                         {"t", KIB *GIB},
                                                                                         {"tb", KIB *GIB},
                                                                                         {"tib", KIB *GIB},
                                                                                         {0}}};

static const struct quantity duration = {
    "a duration with its unit, such as 500ms, 30s, 15m, 12h or 7d",
    (const struct unit_name[]){
        {"ms", 1}, {"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000}, {0}}};

struct setting {
    const char *name;
    const struct quantity *quantity;
    size_t offset;
    uint64_t lowest, highest;
};

#define AT(member) offsetof(struct config, member)

static const struct setting settings[] = {
    {"server.port_offset", &number, AT(port_offset), 0, 65535},
    {"server.max_connections", &number, AT(net.connections_max), 1, 10000000},
    {"server.subscriber_buffer", &size, AT(net.subscriber_max), MIB, 64 * GIB},
    {"store.sync_interval", &duration, AT(broker.store.sync_interval_ms), 100, 3600000},
    {"store.disk_reserve", &size, AT(broker.store.disk_reserve), MIB, INT64_MAX},
    {"store.checkpoint_size", &size, AT(broker.store.checkpoint_bytes), MIB, 16 * GIB},
    {"memory.limit", &size, AT(broker.memory_limit), 16 * MIB, INT64_MAX},
    {"redis.port", &number, AT(redis_port), 1, 65535},
    {"redis.max_request", &size, AT(request_max), 64 * KIB, GIB},
    {"amqp.port", &number, AT(amqp_port), 1, 65535},
    {"amqp.max_message", &size, AT(amqp.message_max), KIB, GIB},
    {"amqp.consumer_timeout", &duration, AT(amqp.consumer_timeout_ms), 0, INT64_MAX},
};

static const struct setting retention_settings[RETENTION_LIMITS] = {
    [RETAIN_COUNT] = {"max_count", &number, .highest = INT64_MAX},
    [RETAIN_BYTES] = {"max_bytes", &size, .highest = INT64_MAX},
    [RETAIN_AGE_MS] = {"max_age", &duration, .highest = INT64_MAX},
};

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
        .amqp = {.message_max = 128 * MIB, .consumer_timeout_ms = 1800000},
        .request_max = 512 * MIB,
        .broker = {.store = STORE_DEFAULTS, .memory_limit = machine_memory() / 2},
        .net = {.connections_max = 100000, .subscriber_max = 32 * MIB},
    };
    set_path(config, S("weir-data"));
}

void config_free(struct config *config) {
    for (size_t i = 0; i < config->broker.rule_count; i++) mem_free(config->env, config->broker.rules[i].pattern.ptr);
    buf_free(config->env, &config->rules);
    mem_free(config->env, config->data_path);
}

static bool parse_quantity(const struct quantity *quantity, slice text, uint64_t *value) {
    slice digits = {text.ptr, 0};
    while (digits.len < text.len && isdigit((unsigned char)text.ptr[digits.len])) digits.len++;
    slice unit = slice_after(text, digits.len);
    if (unit.len > 1 && unit.ptr[0] == ' ') unit = slice_after(unit, 1);
    if (!parse_u64(digits, value)) return false;
    for (const struct unit_name *known = quantity->units; known->name; known++)
        if (slice_is(unit, known->name)) return !__builtin_mul_overflow(*value, known->factor, value);
    return *value == 0 && unit.len == 0;
}

static bool parse_setting(const struct setting *setting, slice name, slice text, uint64_t *value, struct fault *fault) {
    if (!parse_quantity(setting->quantity, text, value))
        return fail(fault, "%.*s must be %s, not '%.*s'", SHOWN(name), setting->quantity->example, SHOWN(text));
    if (*value >= setting->lowest && *value <= setting->highest) return true;
    bool too_low = *value < setting->lowest;
    return fail(fault, "%.*s must be at %s %" PRIu64 "%s, not '%.*s'", SHOWN(name), too_low ? "least" : "most",
                too_low ? setting->lowest : setting->highest,
                setting->quantity == &size       ? " bytes"
                : setting->quantity == &duration ? "ms"
                                                 : "",
                SHOWN(text));
}

static bool set_retention(struct config *config, slice name, slice rest, slice value, struct fault *fault) {
    const char *dot = memrchr(rest.ptr, '.', rest.len);
    for (size_t i = 0; dot && dot > rest.ptr && i < RETENTION_LIMITS; i++) {
        struct retention_rule rule = {.limit = (enum retention_limit)i};
        if (!slice_is(slice_between(dot + 1, rest.ptr + rest.len), retention_settings[i].name)) continue;
        if (!parse_setting(&retention_settings[i], name, value, &rule.value, fault)) return false;
        rule.pattern = mem_copy(config->env, slice_between(rest.ptr, dot));
        BUF_PUSH(config->env, &config->rules, struct retention_rule, rule);
        config->broker.rules = BUF_ITEMS(&config->rules, struct retention_rule);
        config->broker.rule_count++;
        return true;
    }
    return fail(fault, "unknown setting '%.*s'; retention takes retention.PATTERN.max_count, .max_bytes and .max_age",
                SHOWN(name));
}

static bool set_sync(struct config *config, slice value, struct fault *fault) {
    for (size_t i = 0; i < COUNT_OF(sync_mode_names); i++) {
        if (!slice_is(value, sync_mode_names[i])) continue;
        config->broker.store.sync = (enum sync_mode)i;
        return true;
    }
    return fail(fault, "store.sync must be always, interval or off, not '%.*s'", SHOWN(value));
}

bool config_set(struct config *config, slice name, slice value, struct fault *fault) {
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (slice_is(name, settings[i].name))
            return parse_setting(&settings[i], name, value, (uint64_t *)(void *)((char *)config + settings[i].offset),
                                 fault);
    if (slice_is(name, "store.sync")) return set_sync(config, value, fault);
    if (slice_is(name, "store.data")) {
        if (memmem(value.ptr, value.len, "\u00a0", 2))
            return fail(fault, "store.data holds a no-break space (U+00A0); type an ordinary one, or none");
        set_path(config, value);
        return value.len > 0 || fail(fault, "store.data must name a folder");
    }
    slice rest = name, section;
    if (slice_take(&rest, strlen("retention."), &section) && slice_is(section, "retention."))
        return set_retention(config, name, rest, value, fault);
    return fail(fault, "unknown setting '%.*s'; docs/configuration.md lists them", SHOWN(name));
}
