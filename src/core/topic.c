#include "core/topic.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/dedupe.h"
#include "core/notes.h"
#include "core/partitions.h"
#include "core/queue/dispatcher.h"
#include "core/waiting.h"

static struct topic *topic_of(struct object *object) { return CONTAINER_OF(object, struct topic, object); }

/* NAMESPACE_ADD_TOPIC is {id, flags} {name}. */
static void save(struct unit *unit, struct store *store) {
    struct topic *topic = CONTAINER_OF(unit, struct topic, object.unit);
    unit_touch(store, &topic->space->object.unit);
    store_save(store, topic->space->object.id,
               RECORD(NAMESPACE_ADD_TOPIC, {topic->object.id, topic->flags}, {node_name(&topic->node)}));
    if (topic->added_bias || topic->max_deleted_id.ms || topic->max_deleted_id.seq)
        store_save(store, topic->object.id,
                   RECORD(TOPIC_COUNTERS, {topic->added_bias, topic->max_deleted_id.ms, topic->max_deleted_id.seq}));
    if (topic->capacity) store_save(store, topic->object.id, RECORD(TOPIC_CAPACITY, {topic->capacity}));
    if (topic->dedupe) dedupe_save(topic);
    backlog_save(&topic->backlog);
}

static bool apply(struct object *object, const struct record *record) {
    struct topic *topic = topic_of(object);
    switch (record->type) {
    case TOPIC_COUNTERS:
        topic->added_bias = record->word[0];
        topic->max_deleted_id = (struct message_id){record->word[1], record->word[2]};
        return true;
    case TOPIC_ADD_SUBSCRIPTION: return subscription_apply_create(topic, record);
    case TOPIC_DEDUPE_WINDOW:
    case TOPIC_ADD_PRODUCER: return dedupe_apply(topic, record);
    case TOPIC_ADD_QUEUE: return queue_apply_create(topic, record);
    case TOPIC_ADD_NOTE: return note_apply_create(topic, record);
    case TOPIC_CAPACITY: topic->capacity = record->word[0]; return true;
    case TOPIC_DELETE:
        if (object->unit.is_owned) return false;
        topic_destroy(topic);
        return true;
    default: break;
    }
    uint64_t from, to;
    if (backlog_record_removes(record, &from, &to))
        MAP_EACH (subscription, &topic->subscriptions, struct subscription)
            subscription_note_removal(subscription, from, to);
    return backlog_apply(&topic->backlog, record);
}

static void describe(struct object *object, struct buf *out) {
    const struct topic *topic = topic_of(object);
    buf_printf(topic_broker(topic)->env, out, "topic %.*s", SHOWN(node_name(&topic->node)));
}

const struct unit_class topic_class = {.save = save, .apply = apply, .describe = describe};

struct topic *topic_find(const struct namespace *space, struct hashed name) {
    return MAP_FIND(&space->topics, name, struct topic);
}

struct topic *topic_find_recent(struct namespace *space, slice name) {
    if (!space->recent_topic || !slice_equal(node_name(&space->recent_topic->node), name))
        space->recent_topic = topic_find(space, hash_name(space->broker->env, name));
    return space->recent_topic;
}

static void take_name(struct topic *topic, slice name, bool listed) {
    struct env *env = topic_broker(topic)->env;
    topic->node = node_for(hash_name(env, mem_copy(env, name)));
    topic->flags = (topic->flags & ~(unsigned)TOPIC_LISTED) | (listed ? TOPIC_LISTED : 0);
    if (listed)
        map_insert(env, &topic->space->topics, &topic->node);
    else if (topic->flags & TOPIC_OF_DURABLE)
        map_insert(env, &topic->space->durables, &topic->node);
    retention_assign(topic);
    topic_signal(topic);
}

static void give_up_name(struct topic *topic) {
    topic_signal(topic);
    if (topic->space->recent_topic == topic) topic->space->recent_topic = NULL;
    if (topic->flags & TOPIC_LISTED)
        map_remove(topic_broker(topic)->env, &topic->space->topics, &topic->node);
    else if (topic->flags & TOPIC_OF_DURABLE)
        map_remove(topic_broker(topic)->env, &topic->space->durables, &topic->node);
}

bool topic_apply_create(struct namespace *space, const struct record *record) {
    struct store *store = &space->broker->store;
    bool listed = record->word[1] & TOPIC_LISTED;
    if (!object_id_is_free(store, record->word[0]) || (listed && record->word[1] & TOPIC_OF_DURABLE)) return false;
    if (listed && topic_find(space, hash_name(store->env, record->text[0]))) return false;
    if (record->word[1] & TOPIC_OF_DURABLE && map_find(&space->durables, hash_name(store->env, record->text[0])))
        return false;
    struct topic *topic = mem_zalloc(store->env, sizeof *topic);
    topic->space = space;
    list_append(&space->all_topics, &topic->link);
    topic->flags = (unsigned)record->word[1];
    list_init(&topic->dispatchers);
    object_begin(store, &topic->object, &topic_class, record->word[0]);
    backlog_init(&topic->backlog, store, &topic->object);
    topic->backlog.total_bytes = &space->quotas.used[QUOTA_BYTES];
    space->quotas.used[QUOTA_TOPICS]++;
    take_name(topic, record->text[0], listed);
    return true;
}

struct topic *topic_create(struct namespace *space, slice name, unsigned flags) {
    struct store *store = &space->broker->store;
    uint64_t id = object_new_id(store);
    store_create(store, &space->object, flags & TOPIC_TRANSIENT, RECORD(NAMESPACE_ADD_TOPIC, {id, flags}, {name}));
    return OBJECT_FIND(store, id, &topic_class, struct topic);
}

struct topic *topic_open(struct namespace *space, slice name, unsigned flags) {
    struct topic *topic = topic_find(space, hash_name(space->broker->env, name));
    return topic ? topic : topic_create(space, name, flags | TOPIC_LISTED);
}

void topic_adopt(struct namespace *space, uint64_t id) {
    char name[48];
    snprintf(name, sizeof name, "salvaged-%" PRIu64, id);
    topic_apply_create(space, RECORD(NAMESPACE_ADD_TOPIC, {id, TOPIC_LISTED}, {slice_of(name)}));
}

void topic_rename(struct topic *topic, slice name, bool listed) {
    unit_touch(topic_store(topic), &topic->object.unit);
    const char *old_name = topic->node.name;
    MAP_EACH (subscription, &topic->subscriptions, struct subscription)
        if (subscription->station) topic_broker(topic)->abroad->ended(subscription);
    give_up_name(topic);
    take_name(topic, name, listed);
    mem_free(topic_broker(topic)->env, old_name);
}

void topic_destroy(struct topic *topic) {
    struct store *store = topic_store(topic);
    unit_touch(store, &topic->object.unit);
    if (topic->queue) queue_destroy(topic->queue);
    MAP_DRAIN (subscription, &topic->subscriptions, struct subscription) subscription_destroy(subscription);
    dedupe_free(topic);
    notes_free(topic);
    retention_forget(topic);
    backlog_free(&topic->backlog);
    give_up_name(topic);
    link_remove(&topic->link);
    topic->space->quotas.used[QUOTA_TOPICS]--;
    object_end(store, &topic->object);
    mem_free(store->env, topic->node.name);
    mem_free(store->env, topic);
}

void topic_delete(struct topic *topic) { store_change(topic_store(topic), &topic->object, RECORD(TOPIC_DELETE)); }

void topic_delete_if_unwanted(struct topic *topic) {
    if (topic->flags & TOPIC_MADE_AS_QUEUE && !topic->queue &&
        (topic->subscriptions.count == 0 || topic->object.unit.transient))
        topic_delete(topic);
}

void topic_signal(struct topic *topic) {
    if (topic->flags & TOPIC_LISTED)
        waiters_signal(topic_broker(topic), &topic->space->topic_waiters, node_hashed(&topic->node));
}

bool topic_next_id(const struct topic *topic, struct message_id *id) {
    *id = (struct message_id){topic_broker(topic)->env->now_ms, 0};
    if (id->ms > topic->backlog.last_id.ms) return true;
    *id = topic->backlog.last_id;
    return id_increment(id);
}

uint64_t topic_unconsumed(const struct topic *topic) {
    uint64_t most = topic->subscriptions.count ? 0 : topic->backlog.length;
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) {
        uint64_t count = subscription_backlog(subscription);
        most = MAX(most, count);
    }
    return most;
}

void topic_set_capacity(struct topic *topic, uint64_t capacity) {
    if (capacity != topic->capacity)
        store_change(topic_store(topic), &topic->object, RECORD(TOPIC_CAPACITY, {capacity}));
}

static uint64_t left_of(uint64_t limit, uint64_t used) { return limit - MIN(limit, used); }

static uint64_t room_in(const struct dispatcher *dispatcher, size_t size) {
    const struct policy *policy = dispatcher->policy;
    if (policy->overflow == OVERFLOW_DROP_OLDEST) return UINT64_MAX;
    if (size && dispatcher_ready_bytes(dispatcher) + size > policy->bytes_max) return 0;
    return left_of(policy->length_max, dispatcher_ready(dispatcher));
}

/* Without named policies, only a queue's own subscription can have a limit. */
static uint64_t room_for(const struct topic *topic, size_t size) {
    uint64_t room = topic->capacity ? left_of(topic->capacity, topic_unconsumed(topic)) : UINT64_MAX;
    if (topic->space->policies.count == 0) {
        uint64_t queued = topic->queue && topic->queue->dispatcher ? room_in(topic->queue->dispatcher, size) : room;
        return MIN(room, queued);
    }
    LIST_EACH (dispatcher, &topic->dispatchers, struct dispatcher, link) {
        uint64_t its = room_in(dispatcher, size);
        room = MIN(room, its);
    }
    return room;
}

uint64_t topic_room(const struct topic *topic) { return room_for(topic, 0); }

bool topic_limits_length(const struct topic *topic) {
    if (topic->space->policies.count > 0)
        LIST_EACH (dispatcher, &topic->dispatchers, struct dispatcher, link)
            if (policy_limits_length(dispatcher->policy)) return true;
    return topic->queue && topic->queue->dispatcher && policy_limits_length(topic->queue->dispatcher->policy);
}

bool topic_refuses(const struct topic *topic, size_t size) { return room_for(topic, size) == 0; }

void topic_append_here(struct topic *topic, const struct appended *appended) {
    backlog_append(&topic->backlog, appended);
    if (!topic->object.unit.transient) topic->append_batch = store_newest(topic_store(topic));
    LIST_EACH (dispatcher, &topic->dispatchers, struct dispatcher, link) dispatcher_note_append(dispatcher, appended);
    topic->space->quotas.used[QUOTA_RATE] += MAX(appended->span, 1);
    topic_broker(topic)->stats.appended += MAX(appended->span, 1);
    topic_signal(topic);
    retention_note_append(topic);
}

void topic_append(struct topic *topic, const struct appended *appended) {
    topic_append_here(topic, appended);
    if (topic->flags & (TOPIC_PARTITIONED | TOPIC_PARTITION)) partitions_copy(topic, appended);
}

bool topic_takes_bodies(const struct topic *topic) {
    return !(topic->flags & (TOPIC_PARTITIONED | TOPIC_PARTITION)) && !topic_limits_length(topic);
}

void topic_append_bodies(struct topic *topic, struct bodies *bodies) {
    if (bodies->count == 0) return;
    struct appended appended = {.encoding = bodies->are_letters ? ENCODING_LETTERS : ENCODING_BODIES,
                                .span = bodies->count,
                                .prefix = {(const char *)bodies->ends, bodies->count * sizeof *bodies->ends},
                                .rest = {bodies->bytes, bodies->size}};
    if (topic_next_id(topic, &appended.id)) topic_append(topic, &appended);
    bodies->count = bodies->size = 0;
}

void topic_set_counters(struct topic *topic, uint64_t added, struct message_id max_deleted_id) {
    store_change(topic_store(topic), &topic->object,
                 RECORD(TOPIC_COUNTERS, {added - topic->backlog.end, max_deleted_id.ms, max_deleted_id.seq}));
}
