#include "core/routing/exchange.h"

#include "core/access/warrants.h"
#include "core/named_policy.h"
#include "core/naming.h"
#include "core/queue/queue.h"

const char *const exchange_type_names[] = {
    [EXCHANGE_DIRECT] = "direct",   [EXCHANGE_FANOUT] = "fanout",          [EXCHANGE_TOPIC] = "topic",
    [EXCHANGE_HEADERS] = "headers", [EXCHANGE_HASH] = "x-consistent-hash", [EXCHANGE_DELAYED] = "x-delayed-message",
};

static struct store *store_of(const struct exchange *exchange) { return &exchange->space->broker->store; }

static struct object *object_of(struct exchange *exchange) { return &exchange->as_destination.object; }

bool exchange_type_named(slice name, enum exchange_type *type) {
    for (*type = 0; *type < EXCHANGE_TYPES; ++*type)
        if (slice_equal(name, slice_of(exchange_type_names[*type]))) return true;
    return false;
}

struct exchange *exchange_find(const struct namespace *space, slice name) {
    return MAP_FIND(&space->exchanges, hash_name(space->broker->env, name), struct exchange);
}

static bool matching_of(enum exchange_type type, slice arguments, enum exchange_type *matching) {
    *matching = type;
    return type != EXCHANGE_DELAYED ||
           (exchange_type_named(fields_find(arguments, S("x-delayed-type")).bytes, matching) &&
            *matching != EXCHANGE_DELAYED);
}

bool exchange_check(enum exchange_type type, slice arguments, struct fault *fault) {
    struct value alternate = fields_find(arguments, S("alternate-exchange"));
    struct value header = fields_find(arguments, S("hash-header")),
                 property = fields_find(arguments, S("hash-property"));
    if (alternate.type && !value_is_text(alternate))
        return fail(fault, "invalid arg 'alternate-exchange': it must be a string");
    if (!matching_of(type, arguments, &type))
        return fail(fault, "Invalid argument, 'x-delayed-type' must be an existing exchange type");
    if (type != EXCHANGE_HASH || !property.type) return true;
    if (header.type) return fail(fault, "hash-header and hash-property are mutually exclusive");
    return hashed_property(property.bytes) < PROPERTY_COUNT ||
           fail(fault, "Unsupported hash-property: %.*s", SHOWN(property.bytes));
}

void destination_begin(struct destination *destination, struct store *store, const struct unit_class *class,
                       uint64_t id) {
    object_begin(store, &destination->object, class, id);
    list_init(&destination->bindings);
}

void destination_end(struct destination *destination, struct store *store) {
    warrant_destroy(destination->warrant);
    for (struct binding *binding; (binding = LIST_FRONT(&destination->bindings, struct binding, link));)
        binding_destroy(binding);
    object_end(store, &destination->object);
}

/* NAMESPACE_ADD_EXCHANGE is {id, type, flags} {name, arguments}. */
bool exchange_apply_create(struct namespace *space, const struct record *record) {
    struct store *store = &space->broker->store;
    enum exchange_type type = (enum exchange_type)record->word[1], matching;
    if (!object_id_is_free(store, record->word[0]) || record->word[1] >= EXCHANGE_TYPES ||
        exchange_find(space, record->text[0]) || !matching_of(type, record->text[1], &matching))
        return false;
    struct exchange *exchange =
        MAP_ADD(store->env, &space->exchanges, hash_name(store->env, record->text[0]), struct exchange);
    space->quotas.used[QUOTA_TOPICS] += !name_is_reserved(record->text[0]);
    exchange->space = space;
    exchange->type = type;
    exchange->matching = matching;
    exchange->flags = (unsigned)record->word[2];
    exchange->arguments = mem_copy(store->env, record->text[1]);
    exchange_follow_policy(exchange);
    exchange->keys.literal = matching == EXCHANGE_DIRECT;
    destination_begin(&exchange->as_destination, store, &exchange_class, record->word[0]);
    if (slice_equal(record->text[0], CHANNEL_EXCHANGE)) space->channel_exchange = exchange;
    return true;
}

void exchange_destroy(struct exchange *exchange) {
    struct store *store = store_of(exchange);
    unit_touch(store, &object_of(exchange)->unit);
    MAP_DRAIN (binding, &exchange->bindings, struct binding) binding_destroy(binding);
    if (exchange->delayed) topic_destroy(exchange->delayed);
    destination_end(&exchange->as_destination, store);
    if (exchange->space->channel_exchange == exchange) exchange->space->channel_exchange = NULL;
    exchange->space->quotas.used[QUOTA_TOPICS] -= !name_is_reserved(node_name(&exchange->node));
    map_remove(store->env, &exchange->space->exchanges, &exchange->node);
    mem_free(store->env, exchange->arguments.ptr);
    mem_free(store->env, exchange);
}

static bool apply(struct object *object, const struct record *record) {
    struct exchange *exchange = CONTAINER_OF(object, struct exchange, as_destination.object);
    switch (record->type) {
    case EXCHANGE_DELETE: exchange_destroy(exchange); return true;
    case EXCHANGE_ADD_BINDING: return binding_apply_create(exchange, record);
    case EXCHANGE_SET_DELAY_TOPIC: {
        struct topic *topic = OBJECT_FIND(store_of(exchange), record->word[0], &topic_class, struct topic);
        if (!topic || exchange->delayed) return false;
        exchange->delayed = topic;
        topic->delays_for = exchange;
        return true;
    }
    default: return false;
    }
}

static void save(struct unit *unit, struct store *store) {
    struct exchange *exchange = CONTAINER_OF(unit, struct exchange, as_destination.object.unit);
    unit_touch(store, &exchange->space->object.unit);
    store_save(store, exchange->space->object.id,
               RECORD(NAMESPACE_ADD_EXCHANGE, {object_of(exchange)->id, exchange->type, exchange->flags},
                      {node_name(&exchange->node), exchange->arguments}));
    if (!exchange->delayed) return;
    unit_touch(store, &exchange->delayed->object.unit);
    store_save(store, object_of(exchange)->id, RECORD(EXCHANGE_SET_DELAY_TOPIC, {exchange->delayed->object.id}));
}

static void describe(struct object *object, struct buf *out) {
    struct exchange *exchange = CONTAINER_OF(object, struct exchange, as_destination.object);
    buf_printf(store_of(exchange)->env, out, "exchange %.*s", SHOWN(node_name(&exchange->node)));
}

const struct unit_class exchange_class = {.save = save, .apply = apply, .describe = describe};

struct exchange *exchange_create(struct namespace *space, slice name, enum exchange_type type, unsigned flags,
                                 slice arguments) {
    struct store *store = &space->broker->store;
    store_create(store, &space->object, !(flags & EXCHANGE_DURABLE),
                 RECORD(NAMESPACE_ADD_EXCHANGE, {object_new_id(store), type, flags}, {name, arguments}));
    return exchange_find(space, name);
}

void exchanges_provide(struct namespace *space) {
    static const struct {
        const char *name;
        enum exchange_type type;
    } provided[] = {
        {"amq.direct", EXCHANGE_DIRECT},   {"amq.fanout", EXCHANGE_FANOUT}, {"amq.topic", EXCHANGE_TOPIC},
        {"amq.headers", EXCHANGE_HEADERS}, {"amq.match", EXCHANGE_HEADERS},
    };
    for (size_t i = 0; i < COUNT_OF(provided); i++)
        if (!exchange_find(space, slice_of(provided[i].name)))
            exchange_create(space, slice_of(provided[i].name), provided[i].type, EXCHANGE_DURABLE, S(""));
}

struct topic *exchange_delay_topic(struct exchange *exchange) {
    if (exchange->delayed) return exchange->delayed;
    struct topic *topic =
        topic_create(exchange->space, node_name(&exchange->node),
                     TOPIC_CONSUMED_ONCE | TOPIC_INTERNAL | (exchange->flags & EXCHANGE_DURABLE ? 0 : TOPIC_TRANSIENT));
    store_change(store_of(exchange), object_of(exchange), RECORD(EXCHANGE_SET_DELAY_TOPIC, {topic->object.id}));
    queue_attach(topic, exchange->flags & EXCHANGE_DURABLE ? QUEUE_DURABLE : 0, S(""));
    return topic;
}
