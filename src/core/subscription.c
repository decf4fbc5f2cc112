#include "core/copies.h"
#include "core/queue/dispatcher.h"

static struct store *store_of(const struct subscription *subscription) { return topic_store(subscription->topic); }

static void save_consumer(struct unit *unit, struct store *store) {
    struct consumer *consumer = CONTAINER_OF(unit, struct consumer, object.unit);
    unit_touch(store, &consumer->subscription->object.unit);
    store_save(store, consumer->subscription->object.id,
               RECORD(SUBSCRIPTION_ADD_CONSUMER,
                      {consumer->object.id, consumer->seen_ms, consumer->active_ms, consumer->pending_count},
                      {node_name(&consumer->node)}));
}

const struct unit_class consumer_class = {.save = save_consumer};

struct consumer *consumer_find(const struct subscription *subscription, slice name) {
    return MAP_FIND(&subscription->consumers, hash_name(store_of(subscription)->env, name), struct consumer);
}

static bool apply_add_consumer(struct subscription *subscription, const struct record *record) {
    struct store *store = store_of(subscription);
    if (!object_id_is_free(store, record->word[0]) || consumer_find(subscription, record->text[0])) return false;
    struct consumer *consumer =
        MAP_ADD(store->env, &subscription->consumers, hash_name(store->env, record->text[0]), struct consumer);
    object_begin(store, &consumer->object, &consumer_class, record->word[0]);
    consumer->subscription = subscription;
    consumer->seen_ms = record->word[1];
    consumer->active_ms = record->word[2];
    consumer->pending_count = record->word[3];
    return true;
}

struct consumer *consumer_create(struct subscription *subscription, slice name) {
    struct store *store = store_of(subscription);
    subscription_adopt(subscription);
    store_change(store, &subscription->object,
                 RECORD(SUBSCRIPTION_ADD_CONSUMER, {object_new_id(store), store->env->now_ms}, {name}));
    return consumer_find(subscription, name);
}

static void destroy_consumer(struct consumer *consumer) {
    struct store *store = store_of(consumer->subscription);
    object_end(store, &consumer->object);
    map_remove(store->env, &consumer->subscription->consumers, &consumer->node);
    mem_free(store->env, consumer);
}

static bool apply_delete_consumer(struct subscription *subscription, uint64_t id) {
    struct consumer *consumer = OBJECT_FIND(store_of(subscription), id, &consumer_class, struct consumer);
    if (!consumer || consumer->subscription != subscription) return false;
    pending_drop_all_of(consumer);
    destroy_consumer(consumer);
    return true;
}

void consumer_copy(struct subscription *subscription, const struct consumer *original) {
    struct store *store = store_of(subscription);
    store_change(store, &subscription->object,
                 RECORD(SUBSCRIPTION_ADD_CONSUMER, {object_new_id(store), original->seen_ms, original->active_ms},
                        {node_name(&original->node)}));
}

void consumer_delete(struct consumer *consumer) {
    struct topic *topic = consumer->subscription->topic;
    store_change(store_of(consumer->subscription), &consumer->subscription->object,
                 RECORD(SUBSCRIPTION_DELETE_CONSUMER, {consumer->object.id}));
    topic_collect(topic, 0, topic->backlog.end, NULL);
}

static void take_position(struct subscription *subscription, const uint64_t *word) {
    subscription->last_id = (struct message_id){word[0], word[1]};
    subscription->next = word[2];
    subscription->read_count = word[3] - 1;
    subscription_note_removal(subscription, 0, subscription->next);
}

/* TOPIC_ADD_SUBSCRIPTION is {last id, next, read count + 1, id} {name}. */
static void save(struct unit *unit, struct store *store) {
    struct subscription *s = CONTAINER_OF(unit, struct subscription, object.unit);
    unit_touch(store, &s->topic->object.unit);
    store_save(store, s->topic->object.id,
               RECORD(TOPIC_ADD_SUBSCRIPTION, {s->last_id.ms, s->last_id.seq, s->next, s->read_count + 1, s->object.id},
                      {node_name(&s->node)}));
    store_save(store, s->object.id,
               RECORD(SUBSCRIPTION_COUNTS, {s->held[0], s->held[1], s->held[2], s->held[3], s->release_turns,
                                            s->taken_count, s->mark, s->untaken_bytes, s->dispatched}));
}

static void take_counts(struct subscription *subscription, const uint64_t *word) {
    memcpy(subscription->held, word, sizeof subscription->held);
    subscription->release_turns = word[HOLDS];
    subscription->taken_count = word[HOLDS + 1];
    subscription->mark = word[HOLDS + 2];
    subscription->untaken_bytes = word[HOLDS + 3];
    subscription->dispatched = word[HOLDS + 4];
}

static bool apply(struct object *object, const struct record *record) {
    struct subscription *subscription = CONTAINER_OF(object, struct subscription, object);
    switch (record->type) {
    case SUBSCRIPTION_MOVE: take_position(subscription, record->word); return true;
    case SUBSCRIPTION_DELETE: subscription_destroy(subscription); return true;
    case SUBSCRIPTION_ADD_CONSUMER: return apply_add_consumer(subscription, record);
    case SUBSCRIPTION_DELETE_CONSUMER: return apply_delete_consumer(subscription, record->word[0]);
    case SUBSCRIPTION_COUNTS: take_counts(subscription, record->word); return true;
    default: return pending_apply(subscription, record) || taken_apply(subscription, record);
    }
}

static void describe(struct object *object, struct buf *out) {
    struct subscription *subscription = CONTAINER_OF(object, struct subscription, object);
    buf_printf(store_of(subscription)->env, out, "subscription %.*s of ", SHOWN(node_name(&subscription->node)));
    topic_class.describe(&subscription->topic->object, out);
}

const struct unit_class subscription_class = {.save = save, .apply = apply, .describe = describe};

struct subscription *subscription_find(const struct topic *topic, slice name) {
    return MAP_FIND(&topic->subscriptions, hash_name(topic_store(topic)->env, name), struct subscription);
}

static void count_for_quota(const struct subscription *subscription, int change) {
    if (!slice_equal(node_name(&subscription->node), DEFAULT_SUBSCRIPTION))
        subscription->topic->space->quotas.used[QUOTA_SUBSCRIPTIONS] += (uint64_t)change;
}

bool subscription_apply_create(struct topic *topic, const struct record *record) {
    struct store *store = topic_store(topic);
    if (!object_id_is_free(store, record->word[4]) || subscription_find(topic, record->text[0])) return false;
    struct subscription *subscription =
        MAP_ADD(store->env, &topic->subscriptions, hash_name(store->env, record->text[0]), struct subscription);
    object_begin(store, &subscription->object, &subscription_class, record->word[4]);
    subscription->topic = topic;
    count_for_quota(subscription, 1);
    take_position(subscription, record->word);
    fates_begin(subscription);
    table_init(&subscription->taken, store, &taken_shape, &subscription->object);
    pending_init(subscription);
    return true;
}

struct subscription *subscription_create(struct topic *topic, slice name, struct position at, bool transient) {
    struct store *store = topic_store(topic);
    store_create(store, &topic->object, transient,
                 RECORD(TOPIC_ADD_SUBSCRIPTION,
                        {at.last_id.ms, at.last_id.seq, at.next, at.read_count + 1, object_new_id(store)}, {name}));
    return subscription_find(topic, name);
}

void subscription_destroy(struct subscription *subscription) {
    struct store *store = store_of(subscription);
    dispatcher_free(subscription->dispatcher);
    dispatcher_free(subscription->warden);
    if (subscription->station) topic_broker(subscription->topic)->abroad->ended(subscription);
    count_for_quota(subscription, -1);
    pending_free(subscription);
    table_clear(&subscription->taken);
    MAP_DRAIN (consumer, &subscription->consumers, struct consumer) destroy_consumer(consumer);
    object_end(store, &subscription->object);
    map_remove(store->env, &subscription->topic->subscriptions, &subscription->node);
    mem_free(store->env, subscription);
}

void subscription_delete(struct subscription *subscription) {
    struct topic *topic = subscription->topic;
    topic_signal(topic);
    subscription_adopt(subscription); /* Or the note would outlive it. */
    store_change(store_of(subscription), &subscription->object, RECORD(SUBSCRIPTION_DELETE));
    topic_collect(topic, 0, topic->backlog.end, NULL);
}

void subscription_move(struct subscription *subscription, struct position to) {
    uint64_t from = subscription->next;
    store_change(store_of(subscription), &subscription->object,
                 RECORD(SUBSCRIPTION_MOVE, {to.last_id.ms, to.last_id.seq, to.next, to.read_count + 1}));
    topic_collect(subscription->topic, from, to.next, subscription);
}
