/* binding.c: making and breaking bindings. One is durable if both its ends are. */
#include "core/access/warrants.h"
#include "core/queue/queue.h"

enum { BINDING_DELETE = RECORD_OWN_FIRST, WEIGHT_MAX = 1000000 };

static struct store *store_of(const struct exchange *exchange) { return &exchange->space->broker->store; }

static void note_change(const struct binding *binding, int change) {
    struct namespace *space = binding->source->space;
    struct abroad *abroad = space->broker->abroad;
    space->quotas.used[QUOTA_SUBSCRIPTIONS] += (uint64_t)change;
    if (abroad && binding->source == space->channel_exchange) abroad->bound(abroad, binding, change);
}

static bool is_keyed(const struct exchange *exchange) {
    return exchange->matching == EXCHANGE_DIRECT || exchange->matching == EXCHANGE_TOPIC;
}

/* | destination's id | key's length: u8 | key | canonical arguments | */
static struct hashed identify(struct env *env, struct buf *out, uint64_t destination, slice key, slice arguments) {
    add_be(env, out, destination, sizeof destination);
    add_sized(env, out, key, 1);
    add_canonical_fields(env, out, arguments);
    return hash_name(env, buf_slice(out));
}

static struct binding *find(struct exchange *source, uint64_t destination, slice key, slice arguments) {
    struct buf identity = {0};
    struct binding *binding = MAP_FIND(
        &source->bindings, identify(store_of(source)->env, &identity, destination, key, arguments), struct binding);
    buf_free(store_of(source)->env, &identity);
    return binding;
}

static void save(struct unit *unit, struct store *store) {
    struct binding *binding = CONTAINER_OF(unit, struct binding, object.unit);
    struct object *source = &binding->source->as_destination.object, *destination = &binding->destination->object;
    unit_touch(store, &source->unit);
    unit_touch(store, &destination->unit);
    store_save(store, source->id,
               RECORD(EXCHANGE_ADD_BINDING, {binding->object.id, destination->id}, {binding->key, binding->arguments}));
}

static bool apply(struct object *object, const struct record *record) {
    if (record->type == BINDING_DELETE) binding_destroy(CONTAINER_OF(object, struct binding, object));
    return record->type == BINDING_DELETE;
}

const struct unit_class binding_class = {.save = save, .apply = apply};

bool binding_apply_create(struct exchange *source, const struct record *record) {
    struct store *store = store_of(source);
    struct object *object = object_find(store, record->word[1], NULL);
    if (record->text[0].len > SHORT_TEXT_MAX || !fields_are_sound(record->text[1])) return false;
    if (!object || (object->unit.class != &exchange_class && object->unit.class != &queue_class)) return false;
    if (!object_id_is_free(store, record->word[0]) || find(source, object->id, record->text[0], record->text[1]))
        return false;
    struct buf identity = {0};
    struct binding *binding =
        MAP_ADD(store->env, &source->bindings,
                identify(store->env, &identity, object->id, record->text[0], record->text[1]), struct binding);
    buf_free(store->env, &identity);

    struct cursor parts = {slice_after(node_name(&binding->node), sizeof object->id)};
    binding->key = take_sized(&parts, 1);
    binding->arguments = parts.rest;
    binding->source = source;
    binding->destination = CONTAINER_OF(object, struct destination, object);
    list_append(&binding->destination->bindings, &binding->link);
    source->keys.escapes = !source->keys.literal && fields_find(binding->arguments, S(BINDING_ESCAPES)).type;
    if (is_keyed(source)) word_trie_add(store->env, &source->keys, &binding->filing, binding->key);
    object_begin(store, &binding->object, &binding_class, record->word[0]);
    note_change(binding, 1);
    return true;
}

void binding_destroy(struct binding *binding) {
    struct exchange *source = binding->source;
    struct store *store = store_of(source);
    warrant_destroy(binding->warrant);
    note_change(binding, -1);
    object_end(store, &binding->object);
    if (is_keyed(source)) word_trie_remove(store->env, &source->keys, &binding->filing);
    link_remove(&binding->link);
    map_remove(store->env, &source->bindings, &binding->node);
    mem_free(store->env, binding);
}

bool binding_check(const struct exchange *source, slice key, slice arguments, struct fault *fault) {
    uint64_t weight;
    struct value match = fields_find(arguments, S("x-match"));
    if (source->matching == EXCHANGE_HASH && (!parse_u64(key, &weight) || weight < 1 || weight > WEIGHT_MAX))
        return fail(fault, "The binding key must be an integer from 1 to %d: %.*s", WEIGHT_MAX, SHOWN(key));
    if (source->matching != EXCHANGE_HEADERS || !match.type) return true;
    return (value_is_text(match) &&
            (slice_equal(match.bytes, S("all")) || slice_equal(match.bytes, S("any")) ||
             slice_equal(match.bytes, S("all-with-x")) || slice_equal(match.bytes, S("any-with-x")))) ||
           fail(fault, "Invalid x-match field value; expected all, any, all-with-x, or any-with-x");
}

bool binding_check_quota(struct exchange *source, const struct destination *destination, slice key, slice arguments,
                         struct fault *fault) {
    return quota_check(source->space, QUOTA_SUBSCRIPTIONS, !find(source, destination->object.id, key, arguments),
                       fault);
}

void exchange_bind(struct exchange *source, struct destination *destination, slice key, slice arguments,
                   const struct login *maker) {
    struct store *store = store_of(source);
    struct binding *existing = find(source, destination->object.id, key, arguments);
    uint64_t id = existing ? existing->object.id : object_new_id(store);
    if (!existing)
        store_create(store, &source->as_destination.object, destination->object.unit.transient,
                     RECORD(EXCHANGE_ADD_BINDING, {id, destination->object.id}, {key, arguments}));
    way_vouch(object_find(store, id, NULL), maker, !existing);
}

/* Notes the source in `doomed` if that was the last binding of one that deletes itself. */
static void unbind(struct binding *binding, struct buf *doomed) {
    struct exchange *source = binding->source;
    struct store *store = store_of(source);
    store_change(store, &binding->object, RECORD(BINDING_DELETE));
    if (source->flags & EXCHANGE_AUTO_DELETE && source->bindings.count == 0)
        BUF_PUSH(store->env, doomed, uint64_t, source->as_destination.object.id);
}

static void unbind_all(struct destination *destination, struct buf *doomed) {
    for (struct binding *binding; (binding = LIST_FRONT(&destination->bindings, struct binding, link));)
        unbind(binding, doomed);
}

/* Each deletion can doom more, along a chain of any length, or round a ring to one that has already gone. */
static void delete_doomed(struct store *store, struct buf *doomed) {
    for (size_t i = 0; i < BUF_COUNT(doomed, uint64_t); i++) {
        struct object *object = object_find(store, BUF_ITEMS(doomed, uint64_t)[i], &exchange_class);
        if (!object) continue;
        unbind_all(CONTAINER_OF(object, struct destination, object), doomed);
        store_change(store, object, RECORD(EXCHANGE_DELETE));
    }
    buf_free(store->env, doomed);
}

void binding_delete(struct binding *binding) {
    struct store *store = store_of(binding->source);
    struct buf doomed = {0};
    unbind(binding, &doomed);
    delete_doomed(store, &doomed);
}

void exchange_unbind(struct exchange *source, struct destination *destination, slice key, slice arguments) {
    struct binding *binding = find(source, destination->object.id, key, arguments);
    if (binding) binding_delete(binding);
}

void destination_unbind_all(struct destination *destination, struct store *store) {
    struct buf doomed = {0};
    unbind_all(destination, &doomed);
    delete_doomed(store, &doomed);
}

void exchange_delete(struct exchange *exchange) {
    struct buf doomed = {0};
    BUF_PUSH(store_of(exchange)->env, &doomed, uint64_t, exchange->as_destination.object.id);
    delete_doomed(store_of(exchange), &doomed);
}
