#include "core/queue/rules.h"

#include "base/glob.h"
#include "core/named_policy.h"
#include "core/queue/queue.h"

static const char *const overriding_argument[SUBSCRIPTION_SETTINGS] = {
    [RULE_ATTEMPTS] = "x-delivery-limit",
    [RULE_BACKOFF] = "x-delayed-retry-min",
    [RULE_BACKOFF_MAX] = "x-delayed-retry-max",
    [RULE_BACKOFF_FACTOR] = "x-delayed-retry-multiplier",
    [RULE_DEAD_LETTER_TOPIC] = "x-dead-letter-exchange",
};

static void apply_rule(const struct subscription_rule *rule, struct policy *policy) {
    uint64_t limit = rule->number ? rule->number : NO_LIMIT;
    switch (rule->setting) {
    case RULE_ATTEMPTS: policy->redeliveries_max = rule->number - 1; break;
    case RULE_BACKOFF: policy->backoff_ms = limit; break;
    case RULE_BACKOFF_MAX: policy->backoff_max_ms = limit; break;
    case RULE_BACKOFF_FACTOR: policy->backoff_factor = limit; break;
    case RULE_STRICT_ORDER: policy->strict_order = rule->number; break;
    default:
        policy->dead_letter_exchange = (struct value){'S', S("")};
        policy->dead_letter_key = (struct value){'S', rule->text};
        policy->makes_dead_letter_topic = true;
    }
}

static bool apply_configured(const struct subscription *subscription, slice arguments, struct policy *policy) {
    const struct broker *broker = topic_broker(subscription->topic);
    const struct subscription_rule *rules = broker->options.subscription_rules;
    if (broker->options.subscription_rule_count == 0) return false;
    if (subscription->topic->flags & TOPIC_INTERNAL && !fields_find(arguments, RULED_ARGUMENT).type) return false;
    struct buf name = {0};
    buf_add(broker->env, &name, node_name(&subscription->topic->node));
    buf_add(broker->env, &name, S("/"));
    buf_add(broker->env, &name, node_name(&subscription->node));
    bool matched = false;
    for (const struct subscription_rule *rule = rules; rule < rules + broker->options.subscription_rule_count; rule++) {
        const char *argument = overriding_argument[rule->setting];
        if (!glob_match(rule->pattern, buf_slice(&name)) ||
            (argument && fields_find(arguments, slice_of(argument)).type))
            continue;
        apply_rule(rule, policy);
        matched = true;
    }
    buf_free(broker->env, &name);
    return matched;
}

static bool is_queues_own(const struct subscription *subscription) {
    const struct queue *queue = subscription->topic->queue;
    return queue && queue->policy.type != QUEUE_STREAM &&
           slice_equal(node_name(&subscription->node), DEFAULT_SUBSCRIPTION);
}

static bool apply_named(const struct subscription *subscription, slice arguments, struct policy *policy) {
    const struct named_policy *named = topic_policy(subscription->topic);
    bool is_own = is_queues_own(subscription);
    if (!named || !(is_own || (named->terms.reach == REACH_TOPICS && !subscription->object.unit.transient)))
        return false;
    slice more = buf_slice(&named->arguments);
    if (!fields_find(arguments, S("x-dead-letter-exchange")).type) {
        if (fields_find(more, S("x-dead-letter-exchange")).type) {
            policy->dead_letter_key = (struct value){0};
            policy->makes_dead_letter_topic = false;
        }
        if (named->dead_letter_topic.type)
            apply_rule(
                &(struct subscription_rule){.setting = RULE_DEAD_LETTER_TOPIC, .text = named->dead_letter_topic.bytes},
                policy);
    }
    policy_overlay(policy, arguments, more, &(struct fault){""});
    if (!is_own && !subscription->dispatched) /* One that is read in order only retries and buries. */
        policy->message_ttl_ms = policy->length_max = policy->bytes_max = NO_LIMIT;
    return more.len > 0 || named->dead_letter_topic.type;
}

bool rules_apply(const struct subscription *subscription, slice arguments, struct policy *policy) {
    bool is_configured = apply_configured(subscription, arguments, policy);
    return apply_named(subscription, arguments, policy) || is_configured;
}
