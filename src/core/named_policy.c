#include "core/named_policy.h"

#include "base/regex.h"
#include "core/queue/dispatcher.h"

enum { POLICY_DELETE = RECORD_OWN_FIRST };
enum { SPREAD_WORK = 1024, EXCHANGE_REACHES = 1 << REACH_ALL | 1 << REACH_EXCHANGES };

const char *const reach_names[] = {"all",     "queues",    "classic_queues", "quorum_queues",
                                   "streams", "exchanges", "topics"};

#define AT(member) offsetof(struct named_policy, member)

/* An ARGUMENT is a queue's, without its "x-". A HINT is about where RabbitMQ keeps a queue, and changes no result. */
static const struct key {
    const char *name;
    enum { ARGUMENT, NUMBER, INTERVAL, FLAG, NAME, HINT } kind;
    size_t offset;
} keys[] = {
    {"message-ttl"},
    {"expires"},
    {"max-length"},
    {"overflow"},
    {"consumer-timeout"},
    {"delivery-limit"},
    {"dead-letter-exchange"},
    {"dead-letter-routing-key"},
    {"dead-letter-strategy"},
    {"delayed-retry-min"},
    {"delayed-retry-max"},
    {"delayed-retry-multiplier"},
    {"delayed-retry-type"},
    {"max-length-bytes", ARGUMENT, AT(stream_bytes)},
    {"max-age", INTERVAL, AT(stream_age_ms)},
    {"dead-letter-topic", NAME, AT(dead_letter_topic)},
    {"alternate-exchange", NAME, AT(alternate)},
    {"retention-count", NUMBER, AT(retention[RETAIN_COUNT])},
    {"retention-bytes", NUMBER, AT(retention[RETAIN_BYTES])},
    {"retention-ms", NUMBER, AT(retention[RETAIN_AGE_MS])},
    {"keep-consumed-ms", NUMBER, AT(consumed_age_ms)},
    {"keep-consumed-bytes", NUMBER, AT(consumed_bytes)},
    {"deduplication", FLAG, AT(deduplicates)},
    {"ha-mode", HINT},
    {"ha-params", HINT},
    {"ha-sync-mode", HINT},
    {"ha-sync-batch-size", HINT},
    {"ha-promote-on-shutdown", HINT},
    {"ha-promote-on-failure", HINT},
    {"queue-mode", HINT},
    {"queue-version", HINT},
    {"queue-master-locator", HINT},
    {"queue-leader-locator", HINT},
    {"max-in-memory-length", HINT},
    {"max-in-memory-bytes", HINT},
    {"target-group-size", HINT},
    {"initial-cluster-size", HINT},
    {"stream-max-segment-size-bytes", HINT},
    {"stream-filter-size-bytes", HINT},
};

static bool take_argument(struct env *env, struct named_policy *policy, struct field field, struct fault *fault) {
    char name[SHORT_TEXT_MAX] = "x-";
    struct policy tried = default_policy;
    size_t before = buf_len(&policy->arguments);
    add_field(env, &policy->arguments, slice_between(name, slice_copy(name + 2, field.name)), field.value);
    return policy_overlay(&tried, S(""), slice_after(buf_slice(&policy->arguments), before), fault);
}

static bool take_value(struct env *env, struct named_policy *policy, const struct key *key, struct field field,
                       struct fault *fault) {
    void *member = (char *)policy + key->offset;
    struct value value = field.value;
    switch (key->kind) {
    case ARGUMENT:
        if (key->offset) value_integer(value, member);
        return take_argument(env, policy, field, fault);
    case NUMBER:
        return (value_integer(value, member) && *(int64_t *)member >= 0) ||
               fail(fault, "it must be an integer of at least 0");
    case INTERVAL:
        return (value_is_text(value) && parse_interval(value.bytes, member)) ||
               fail(fault, "it must be a number and one of s, m, h, D, M and Y");
    case FLAG:
        *(uint64_t *)member = value.type == 't' && value.bytes.ptr[0];
        return value.type == 't' || fail(fault, "it must be a boolean");
    case NAME:
        *(struct value *)member = value;
        return (value_is_text(value) && value.bytes.len > 0 && value.bytes.len <= SHORT_TEXT_MAX) ||
               fail(fault, "it must be a string of 1 to %d bytes", SHORT_TEXT_MAX);
    default: return true;
    }
}

static bool take_key(struct env *env, struct named_policy *policy, struct field field, struct fault *fault) {
    struct fault why = {"weir does not support it"};
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++)
        if (slice_equal(field.name, slice_of(key->name)) && take_value(env, policy, key, field, &why)) return true;
    return fail(fault, "the policy key '%.*s': %s", SHOWN(field.name), why.text);
}

bool policy_key_check(struct env *env, struct field key, struct fault *fault) {
    struct named_policy tried = {0};
    bool is_sound = take_key(env, &tried, key, fault);
    buf_free(env, &tried.arguments);
    return is_sound;
}

static void forget_terms(struct env *env, struct named_policy *policy) {
    regex_free(env, policy->regex);
    buf_free(env, &policy->arguments);
    mem_free(env, policy->terms.pattern.ptr);
    mem_free(env, policy->terms.definition.ptr);
}

/* Call forget_terms afterwards, even if it fails. */
static bool take_terms(struct env *env, struct named_policy *policy, struct policy_terms terms, struct fault *fault) {
    *policy = (struct named_policy){
        .terms = {mem_copy(env, terms.pattern), terms.reach, terms.priority, mem_copy(env, terms.definition)},
        .retention = {NO_LIMIT, NO_LIMIT, NO_LIMIT},
        NO_LIMIT,
        NO_LIMIT,
        NO_LIMIT,
        NO_LIMIT,
        NO_LIMIT};
    if (terms.pattern.len > PATTERN_MAX) return fail(fault, "a pattern may take %d bytes", PATTERN_MAX);
    if (!(policy->regex = regex_new(env, terms.pattern, fault))) return false;
    slice rest = policy->terms.definition;
    for (struct field field; fields_next(&rest, &field);)
        if (!take_key(env, policy, field, fault)) return false;
    return !policy->dead_letter_topic.type || !fields_find(terms.definition, S("dead-letter-exchange")).type ||
           fail(fault, "a policy takes one of dead-letter-topic and dead-letter-exchange, not both");
}

/* Exchanges point into their policy, so they follow at once. */
static void note_change(const struct named_policy *policy) {
    policy->space->policy_round++;
    if (!(EXCHANGE_REACHES & 1U << policy->terms.reach)) return;
    MAP_EACH (exchange, &policy->space->exchanges, struct exchange)
        if (regex_finds(policy->regex, node_name(&exchange->node))) exchange_follow_policy(exchange);
}

static void destroy(struct named_policy *policy) {
    struct broker *broker = policy->space->broker;
    object_end(&broker->store, &policy->object);
    map_remove(broker->env, &policy->space->policies, &policy->node);
    note_change(policy);
    forget_terms(broker->env, policy);
    mem_free(broker->env, policy);
}

/* NAMESPACE_ADD_POLICY is {id, reach, priority, the name's length} {name and pattern, definition}. */
static void write_record(struct namespace *space, uint64_t id, slice name, struct policy_terms terms, bool is_saved) {
    struct store *store = &space->broker->store;
    struct buf names = {0};
    buf_add(store->env, &names, name);
    buf_add(store->env, &names, terms.pattern);
    const struct record *record = RECORD(NAMESPACE_ADD_POLICY, {id, terms.reach, (uint64_t)terms.priority, name.len},
                                         {buf_slice(&names), terms.definition});
    if (is_saved)
        store_save(store, space->object.id, record);
    else
        store_change(store, &space->object, record);
    buf_free(store->env, &names);
}

static void save(struct unit *unit, struct store *store) {
    struct named_policy *policy = CONTAINER_OF(unit, struct named_policy, object.unit);
    unit_touch(store, &policy->space->object.unit);
    write_record(policy->space, policy->object.id, node_name(&policy->node), policy->terms, true);
}

static bool apply(struct object *object, const struct record *record) {
    if (record->type == POLICY_DELETE) destroy(CONTAINER_OF(object, struct named_policy, object));
    return record->type == POLICY_DELETE;
}

static const struct unit_class policy_class = {.save = save, .apply = apply};

struct named_policy *policy_find(const struct namespace *space, slice name) {
    return MAP_FIND(&space->policies, hash_name(space->broker->env, name), struct named_policy);
}

bool policy_apply_create(struct namespace *space, const struct record *record) {
    struct store *store = &space->broker->store;
    struct named_policy made;
    slice name, pattern = record->text[0];
    if (!object_id_is_free(store, record->word[0]) || record->word[1] >= REACHES ||
        !slice_take(&pattern, record->word[3], &name) || policy_find(space, name))
        return false;
    struct policy_terms terms = {pattern, (enum policy_reach)record->word[1], (int64_t)record->word[2],
                                 record->text[1]};
    if (!take_terms(store->env, &made, terms, &(struct fault){""})) {
        forget_terms(store->env, &made);
        return false;
    }
    struct named_policy *policy =
        MAP_ADD(store->env, &space->policies, hash_name(store->env, name), struct named_policy);
    made.node = policy->node;
    made.space = space;
    *policy = made;
    object_begin(store, &policy->object, &policy_class, record->word[0]);
    note_change(policy);
    return true;
}

void policies_free(struct namespace *space) {
    timer_set(&space->broker->timers, &space->spreading, NEVER);
    MAP_DRAIN (policy, &space->policies, struct named_policy) destroy(policy);
}

static void spread_to(struct map_node *node, void *work) {
    struct topic *topic = MAP_ITEM(node, struct topic);
    retention_assign(topic);
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) dispatcher_reconfigure(subscription);
    *(size_t *)work += topic->subscriptions.count + topic->space->policies.count / 8;
}

static void spread(struct timer *timer) {
    struct namespace *space = CONTAINER_OF(timer, struct namespace, spreading);
    size_t work = 0;
    do space->spread_cursor = map_scan(&space->topics, space->spread_cursor, spread_to, &work);
    while (space->spread_cursor && ++work < SPREAD_WORK);
    timer_set(&space->broker->timers, timer, space->spread_cursor ? space->broker->env->now_ms + 1 : NEVER);
}

static void begin_spreading(struct namespace *space) {
    space->spreading.fire = spread;
    space->spread_cursor = 0;
    spread(&space->spreading);
}

bool policy_set(struct namespace *space, slice name, struct policy_terms terms, struct fault *fault) {
    struct store *store = &space->broker->store;
    struct named_policy tried, *old = policy_find(space, name);
    bool is_sound = take_terms(store->env, &tried, terms, fault);
    forget_terms(store->env, &tried);
    if (!is_sound) return false;
    if (!old && space->policies.count >= POLICIES_MAX)
        return fail(fault, "a namespace may have %d policies", POLICIES_MAX);
    if (old) store_change(store, &old->object, RECORD(POLICY_DELETE));
    write_record(space, object_new_id(store), name, terms, false);
    begin_spreading(space);
    return true;
}

void policy_delete(struct named_policy *policy) {
    struct namespace *space = policy->space;
    store_change(&space->broker->store, &policy->object, RECORD(POLICY_DELETE));
    begin_spreading(space);
}

/* `reaches` has a bit for each that takes it in. Of equal priorities, the first name wins. */
static const struct named_policy *best_for(const struct namespace *space, slice name, unsigned reaches) {
    const struct named_policy *best = NULL;
    MAP_EACH (policy, &space->policies, struct named_policy) {
        bool is_better = !best || policy->terms.priority > best->terms.priority ||
                         (policy->terms.priority == best->terms.priority &&
                          slice_compare(node_name(&policy->node), node_name(&best->node)) < 0);
        if (is_better && reaches & 1U << policy->terms.reach && regex_finds(policy->regex, name)) best = policy;
    }
    return best;
}

const struct named_policy *topic_policy(const struct topic *topic) {
    struct topic *cache = (struct topic *)topic;
    if (topic->space->policies.count == 0 || !(topic->flags & TOPIC_LISTED) || topic->flags & TOPIC_INTERNAL)
        return NULL;
    if (topic->policy_round == topic->space->policy_round) return topic->policy;
    unsigned reaches = 1U << REACH_TOPICS;
    if (topic->queue)
        reaches |= 1U << REACH_ALL | 1U << REACH_QUEUES | 1U << (REACH_CLASSIC + topic->queue->policy.type);
    cache->policy_round = topic->space->policy_round;
    return cache->policy = best_for(topic->space, node_name(&topic->node), reaches);
}

static const struct named_policy *exchange_policy(const struct exchange *exchange) {
    return best_for(exchange->space, node_name(&exchange->node), EXCHANGE_REACHES);
}

void exchange_follow_policy(struct exchange *exchange) {
    exchange->alternate = fields_find(exchange->arguments, S("alternate-exchange"));
    const struct named_policy *policy = exchange->alternate.type ? NULL : exchange_policy(exchange);
    if (policy) exchange->alternate = policy->alternate;
}
