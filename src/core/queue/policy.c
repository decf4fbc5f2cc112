#include "core/queue/policy.h"

#include <inttypes.h>

#include "base/number.h"
#include "core/format/letter.h"

enum { QUORUM_REDELIVERIES = 20 };

const char *const queue_type_names[] = {
    [QUEUE_CLASSIC] = "classic", [QUEUE_QUORUM] = "quorum", [QUEUE_STREAM] = "stream"};

struct argument {
    const char *name;
    bool (*parse)(const struct argument *, struct value, struct policy *, struct fault *);
    unsigned types; /* Of the queues that take it. */
    size_t offset;
    int64_t lowest;
};

enum {
    CLASSIC = 1 << QUEUE_CLASSIC,
    QUORUM = 1 << QUEUE_QUORUM,
    STREAM = 1 << QUEUE_STREAM,
    QUEUES = CLASSIC | QUORUM,
    ALL = QUEUES | STREAM
};

static void *member(const struct argument *argument, struct policy *policy) {
    return (char *)policy + argument->offset;
}

static bool parse_number(const struct argument *argument, struct value value, struct policy *policy,
                         struct fault *fault) {
    int64_t number;
    if (!value_integer(value, &number)) return fail(fault, "it must be an integer");
    if (number < argument->lowest) return fail(fault, "it must be at least %" PRId64, argument->lowest);
    *(uint64_t *)member(argument, policy) = number < 0 ? NO_LIMIT : (uint64_t)number;
    return true;
}

static bool parse_name(const struct argument *argument, struct value value, struct policy *policy,
                       struct fault *fault) {
    *(struct value *)member(argument, policy) = value;
    return (value_is_text(value) && value.bytes.len <= SHORT_TEXT_MAX) ||
           fail(fault, "it must be a string of at most %d bytes", SHORT_TEXT_MAX);
}

/* Returns the place of the value among `choices`, or -1. */
static int choose(struct value value, const char *const *choices, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (value_is_text(value) && slice_equal(value.bytes, slice_of(choices[i]))) return (int)i;
    return -1;
}

static bool parse_type(const struct argument *argument, struct value value, struct policy *policy,
                       struct fault *fault) {
    int type = choose(value, queue_type_names, COUNT_OF(queue_type_names));
    *(enum queue_type *)member(argument, policy) = (enum queue_type)MAX(type, 0);
    if (type == QUEUE_QUORUM) policy->redeliveries_max = QUORUM_REDELIVERIES;
    return type >= 0 || fail(fault, "it must be classic, quorum or stream");
}

static bool parse_overflow(const struct argument *argument, struct value value, struct policy *policy,
                           struct fault *fault) {
    int overflow = choose(value, (const char *[]){"drop-head", "reject-publish", "reject-publish-dlx"}, 3);
    *(enum overflow *)member(argument, policy) = (enum overflow)MAX(overflow, 0);
    return overflow >= 0 || fail(fault, "it must be drop-head, reject-publish or reject-publish-dlx");
}

static bool parse_flag(const struct argument *argument, struct value value, struct policy *policy,
                       struct fault *fault) {
    *(bool *)member(argument, policy) = value.type == 't' && value.bytes.ptr[0];
    return value.type == 't' || fail(fault, "it must be a boolean");
}

static bool parse_priority(const struct argument *argument, struct value value, struct policy *policy,
                           struct fault *fault) {
    int64_t number;
    if (!value_integer(value, &number) || number < 0 || number > UINT8_MAX)
        return fail(fault, "it must be an integer from 0 to 255");
    *(uint8_t *)member(argument, policy) = (uint8_t)number;
    return true;
}

bool parse_interval(slice text, uint64_t *ms) {
    static const char units[] = "smhDMY";
    static const uint64_t seconds[] = {1, 60, 3600, 86400, 30 * UINT64_C(86400), 365 * UINT64_C(86400)};
    const char *unit = text.len > 0 ? memchr(units, text.ptr[text.len - 1], sizeof units - 1) : NULL;
    return unit && parse_u64((slice){text.ptr, text.len - 1}, ms) &&
           !__builtin_mul_overflow(*ms, seconds[unit - units] * 1000, ms);
}

static bool parse_age(const struct argument *argument, struct value value, struct policy *policy, struct fault *fault) {
    return (value_is_text(value) && parse_interval(value.bytes, member(argument, policy))) ||
           fail(fault, "it must be a number and one of s, m, h, D, M and Y");
}

/* A dead letter is moved in one step, which is at least as good as either. */
static bool parse_strategy(const struct argument *argument, struct value value, struct policy *policy,
                           struct fault *fault) {
    (void)argument, (void)policy;
    return choose(value, (const char *[]){"at-most-once", "at-least-once"}, 2) >= 0 ||
           fail(fault, "it must be at-most-once or at-least-once");
}

static bool parse_retry_type(const struct argument *argument, struct value value, struct policy *policy,
                             struct fault *fault) {
    int type = choose(value, (const char *[]){"disabled", "all"}, 2);
    if (type == 0) *(uint64_t *)member(argument, policy) = NO_LIMIT;
    return type >= 0 || fail(fault, "weir supports all and disabled");
}

#define AT(name) offsetof(struct policy, name)

/* In the order in which they are parsed. Those that no type takes are known, and not implemented. */
static const struct argument known[] = {
    {"x-queue-type", parse_type, ALL, AT(type)},
    {"x-message-ttl", parse_number, QUEUES, AT(message_ttl_ms)},
    {"x-expires", parse_number, QUEUES, AT(unused_ttl_ms), 1},
    {"x-max-length", parse_number, QUEUES, AT(length_max)},
    {"x-max-length-bytes", parse_number, ALL, AT(bytes_max)},
    {"x-max-age", parse_age, STREAM, AT(age_max_ms)},
    {"x-overflow", parse_overflow, QUEUES, AT(overflow)},
    {"x-max-priority", parse_priority, QUEUES, AT(priority_max)},
    {"x-single-active-consumer", parse_flag, QUEUES, AT(single_active)},
    {"x-consumer-timeout", parse_number, ALL, AT(consumer_timeout_ms), 1},
    {"x-dead-letter-exchange", parse_name, QUEUES, AT(dead_letter_exchange)},
    {"x-dead-letter-routing-key", parse_name, QUEUES, AT(dead_letter_key)},
    {"x-dead-letter-strategy", parse_strategy, QUEUES},
    {"x-delivery-limit", parse_number, QUEUES, AT(redeliveries_max), INT64_MIN},
    {"x-delayed-retry-min", parse_number, QUEUES, AT(backoff_ms), 1},
    {"x-delayed-retry-max", parse_number, QUEUES, AT(backoff_max_ms), 1},
    {"x-delayed-retry-multiplier", parse_number, QUEUES, AT(backoff_factor), 1},
    {"x-delayed-retry-type", parse_retry_type, QUEUES, AT(backoff_ms)},
    {"x-message-deduplication"},
};

const struct policy default_policy = {
    .message_ttl_ms = NO_LIMIT,
    .unused_ttl_ms = NO_LIMIT,
    .consumer_timeout_ms = NO_LIMIT,
    .length_max = NO_LIMIT,
    .bytes_max = NO_LIMIT,
    .age_max_ms = NO_LIMIT,
    .redeliveries_max = NO_LIMIT,
    .backoff_ms = NO_LIMIT,
    .backoff_max_ms = NO_LIMIT,
    .backoff_factor = NO_LIMIT,
};

bool policy_parse(slice arguments, struct policy *policy, const char **culprit, struct fault *fault) {
    *policy = default_policy;
    for (const struct argument *argument = known; argument < known + COUNT_OF(known); argument++) {
        struct value value = fields_find(arguments, slice_of(argument->name));
        *culprit = argument->name;
        if (!value.type || value.type == 'V') continue;
        if (!argument->types) return fail(fault, "weir does not support it");
        if (!(argument->types & 1U << policy->type))
            return fail(fault, "a %s queue does not take it", queue_type_names[policy->type]);
        if (!argument->parse(argument, value, policy, fault)) return false;
    }
    *culprit = "x-dead-letter-routing-key";
    return !policy->dead_letter_key.type || policy->dead_letter_exchange.type ||
           fail(fault, "it needs x-dead-letter-exchange");
}

static bool is_limit(const struct argument *argument) {
    return argument->parse == parse_number && argument->offset < AT(backoff_ms);
}

bool policy_overlay(struct policy *policy, slice arguments, slice more, struct fault *fault) {
    for (const struct argument *argument = known; argument < known + COUNT_OF(known); argument++) {
        slice name = slice_of(argument->name);
        struct value value = fields_find(more, name), own = fields_find(arguments, name);
        bool has_own = own.type && own.type != 'V';
        if (!value.type || !(argument->types & 1U << policy->type) || (has_own && !is_limit(argument))) continue;
        uint64_t *limit = member(argument, policy), before = has_own ? *limit : NO_LIMIT;
        if (!argument->parse(argument, value, policy, fault)) return false;
        if (has_own) *limit = MIN(*limit, before);
    }
    return true;
}

static struct value effective(slice arguments, const struct argument *argument) {
    struct value value = fields_find(arguments, slice_of(argument->name));
    bool is_default = value.type == 'V' || (argument->parse == parse_type && slice_equal(value.bytes, S("classic")));
    return is_default ? (struct value){0} : value;
}

const char *policy_difference(slice arguments, slice others) {
    for (const struct argument *argument = known; argument < known + COUNT_OF(known); argument++)
        if (!values_equal(effective(arguments, argument), effective(others, argument))) return argument->name;
    return NULL;
}

uint64_t policy_backoff_ms(const struct policy *policy, uint64_t deliveries) {
    uint64_t ms = policy->backoff_ms;
    if (ms == NO_LIMIT) return 0;
    bool huge = policy->backoff_factor == NO_LIMIT && __builtin_mul_overflow(ms, deliveries, &ms);
    for (uint64_t i = 1; policy->backoff_factor != NO_LIMIT && i < MIN(deliveries, 64) && !huge; i++)
        huge = __builtin_mul_overflow(ms, policy->backoff_factor, &ms);
    return MIN(huge ? NO_LIMIT : ms, policy->backoff_max_ms);
}
