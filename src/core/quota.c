#include "core/quota.h"

#include <inttypes.h>

#include "base/glob.h"
#include "core/topic.h"

#define SECOND_NS UINT64_C(1000000000)

static const struct {
    const char *what, *setting;
    uint64_t usual;
} kinds[QUOTAS] = {
    [QUOTA_TOPICS] = {"topics and exchanges", "max_topics", 1000000},
    [QUOTA_SUBSCRIPTIONS] = {"subscriptions and bindings", "max_subscriptions", 10000000},
    [QUOTA_CONNECTIONS] = {"connections", "max_connections", UINT64_MAX},
    [QUOTA_BYTES] = {.usual = UINT64_MAX},
    [QUOTA_RATE] = {.usual = UINT64_MAX},
};

/* It is enough that the loop has woken, since that retries whoever is stalled. */
static void on_rested(struct timer *timer) { (void)timer; }

void quotas_assign(struct namespace *space) {
    const struct broker_options *options = &space->broker->options;
    struct quotas *quotas = &space->quotas;
    for (size_t i = 0; i < QUOTAS; i++) quotas->limit[i] = kinds[i].usual;
    for (size_t i = 0; i < options->quota_rule_count; i++) {
        const struct quota_rule *rule = &options->quota_rules[i];
        if (glob_match(rule->pattern, node_name(&space->node)))
            quotas->limit[rule->quota] = rule->value ? rule->value : UINT64_MAX;
    }
    quotas->used[QUOTA_RATE] = quotas->paid_until_ns = 0;
    quotas->rest.fire = on_rested;
}

bool quota_check(struct namespace *space, enum quota quota, uint64_t count, struct fault *fault) {
    struct broker *broker = space->broker;
    size_t memory_limit = broker->options.memory_limit;
    uint64_t limit = space->quotas.limit[quota];
    uint64_t used = space->quotas.used[quota];
    if (count == 0) return true;
    if (used + count > limit)
        return fail(fault, "the namespace '%.*s' may have %" PRIu64 " %s (namespace.*.%s)",
                    SHOWN(node_name(&space->node)), limit, kinds[quota].what, kinds[quota].setting);
    return quota == QUOTA_CONNECTIONS || /* Whoever could free memory needs one. */
           broker->env->memory_used <= add_saturating(memory_limit, memory_margin(memory_limit)) ||
           fail(fault, "there is no memory for more %s (memory.limit)", kinds[quota].what);
}

bool quota_check_topic(struct namespace *space, slice name, struct fault *fault) {
    return topic_find_recent(space, name) || quota_check(space, QUOTA_TOPICS, 1, fault);
}

bool quota_enter(struct namespace *space, struct namespace **home, struct fault *fault) {
    if (*home) return true;
    if (!quota_check(space, QUOTA_CONNECTIONS, 1, fault)) return false;
    space->quotas.used[QUOTA_CONNECTIONS]++;
    *home = space;
    return true;
}

void quota_leave(struct namespace **home) {
    if (*home) (*home)->quotas.used[QUOTA_CONNECTIONS]--;
    *home = NULL;
}

bool quota_is_full(const struct namespace *space) {
    return space->quotas.used[QUOTA_BYTES] >= space->quotas.limit[QUOTA_BYTES];
}

/* Messages are paid for in time, afterwards. Up to a second that was not used is kept for a burst. */
bool quota_is_outrun(struct namespace *space) {
    struct quotas *quotas = &space->quotas;
    if (quotas->limit[QUOTA_RATE] == UINT64_MAX) return false;
    uint64_t now_ns = monotonic_us() * 1000 + SECOND_NS;
    quotas->paid_until_ns = MAX(quotas->paid_until_ns, now_ns - SECOND_NS) +
                            quotas->used[QUOTA_RATE] * SECOND_NS / quotas->limit[QUOTA_RATE];
    quotas->used[QUOTA_RATE] = 0;
    if (quotas->paid_until_ns <= now_ns) return false;
    timer_set(&space->broker->timers, &quotas->rest,
              space->broker->env->now_ms + (quotas->paid_until_ns - now_ns) / 1000000 + 1);
    return true;
}

enum admission namespace_admit(struct namespace *space, enum demand demand) {
    enum admission admission = broker_admit(space->broker, demand);
    if (admission != ADMITTED || demand != DEMAND_ROOM) return admission;
    if (!quota_is_full(space)) return quota_is_outrun(space) ? ADMIT_LATER : ADMITTED;
    space->broker->stats.refused++;
    return REFUSED_QUOTA;
}

const char *refusal_reason(enum admission refusal) {
    return refusal == REFUSED_DISK     ? "the disk is low (store.disk_reserve)"
           : refusal == REFUSED_MEMORY ? "memory is full (memory.limit)"
                                       : "the namespace is full (namespace.*.max_bytes)";
}
