#include "core/broker.h"

#include "core/queue/dispatcher.h"
#include "core/waiting.h"

enum { TIMERS_PER_TURN = 1024, PARCEL_KEPT_OPEN_MS = 1000 };

static bool apply(struct object *object, const struct record *record) {
    return namespace_apply_create(CONTAINER_OF(object, struct broker, object), record);
}

static const struct unit_class broker_class = {.apply = apply};

static void set_options(struct broker *broker, const struct broker_options *options) {
    broker->options = *options;
    broker->options.store.new_bytes = MIN(options->store.new_bytes, options->memory_limit / 8);
    broker->options.store.clean_bytes = MIN(options->store.clean_bytes, options->memory_limit / 16);
}

/* The parcel that it has open may be far larger than it was on the wire. */
static void empty_converter(struct timer *timer) {
    converter_free(&CONTAINER_OF(timer, struct broker, converter_emptying)->converter);
}

void broker_init(struct broker *broker, struct env *env, struct disk *disk, struct workers *workers,
                 const struct broker_options *options) {
    *broker = (struct broker){.env = env, .timers = {.env = env}, .converter_emptying = {empty_converter}};
    set_options(broker, options);
    store_init(&broker->store, env, disk, workers, &broker->options.store);
    list_init(&broker->signalled);
    list_init(&broker->retention.due);
    list_init(&broker->dispatchers_due);
    list_init(&broker->laden_trays);
    converter_init(&broker->converter, env);
    object_begin(&broker->store, &broker->object, &broker_class, OBJECT_BROKER);
    users_init(&broker->users, &broker->store);
    users_configure(&broker->users, &options->users);
    broker->default_namespace = namespace_begin(broker, S("default"), OBJECT_DEFAULT_NAMESPACE);
}

static void start_topic(struct topic *topic) {
    retention_assign(topic); /* Policies may have come or gone since it was made. */
    if (topic->queue) queue_start(topic->queue);
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) {
        fates_begin(subscription);
        if (subscription->dispatched) dispatcher_for(subscription);
        warden_appoint(subscription);
    }
}

void broker_start(struct broker *broker) {
    broker->started = true;
    MAP_EACH (space, &broker->namespaces, struct namespace)
        LIST_EACH (topic, &space->all_topics, struct topic, link) start_topic(topic);
}

bool broker_recover(struct broker *broker, struct inspector *inspector) {
    if (!store_recover(&broker->store, inspector)) return false;
    if (!inspector) broker_start(broker);
    return true;
}

void broker_reconfigure(struct broker *broker, const struct broker_options *options) {
    set_options(broker, options);
    broker->options.store.sync = broker->store.options.sync;
    broker->options.store.in_memory = broker->store.options.in_memory;
    broker->store.options = broker->options.store;
    users_configure(&broker->users, &options->users);
    MAP_EACH (space, &broker->namespaces, struct namespace) {
        quotas_assign(space);
        LIST_EACH (topic, &space->all_topics, struct topic, link) {
            retention_assign(topic);
            if (!broker->started) continue;
            MAP_EACH (subscription, &topic->subscriptions, struct subscription) dispatcher_reconfigure(subscription);
        }
    }
}

void broker_free(struct broker *broker) {
    users_free(&broker->users);
    reader_release(&broker->store, &broker->retention.reader);
    MAP_DRAIN (space, &broker->namespaces, struct namespace) namespace_destroy(space);
    object_end(&broker->store, &broker->object);
    buf_free(broker->env, &broker->fates.kept);
    buf_free(broker->env, &broker->routing.topics);
    buf_free(broker->env, &broker->routing.exchanges);
    buf_free(broker->env, &broker->routing.head);
    timer_set(&broker->timers, &broker->converter_emptying, NEVER);
    converter_free(&broker->converter);
    store_free(&broker->store);
}

bool broker_memory_full(struct broker *broker) {
    size_t limit = broker->options.memory_limit;
    bool full = broker->env->memory_used > (broker->memory_full ? limit - limit / 32 : limit);
    if (full != broker->memory_full)
        env_log(broker->env, full ? LOG_WARNING : LOG_INFO, "%zu of the %zu MiB of memory.limit are in use: %s",
                broker->env->memory_used / MIB, limit / MIB,
                full ? "new messages are refused until some is freed" : "new messages are taken again");
    return broker->memory_full = full;
}

size_t broker_memory_left(const struct broker *broker) {
    return broker->options.memory_limit - MIN(broker->env->memory_used, broker->options.memory_limit);
}

enum admission broker_admit(struct broker *broker, enum demand demand) {
    if (demand == DEMAND_ROOM && space_is_low(&broker->store)) {
        broker->stats.refused++;
        return REFUSED_DISK;
    }
    if (store_lags(&broker->store, demand == DEMAND_ROOM)) return ADMIT_LATER;
    if (demand == DEMAND_ROOM && broker_memory_full(broker)) {
        broker->stats.refused++;
        return REFUSED_MEMORY;
    }
    return ADMITTED;
}

void broker_dispatch(struct broker *broker) {
    if (!broker->started) return;
    if (!list_empty(&broker->signalled)) waiters_wake(broker);
    if (!list_empty(&broker->dispatchers_due)) dispatchers_work(broker);
    if (retention_has_work(&broker->retention)) retention_work(broker);
    if (broker->store.cache.new_bytes > broker->store.options.new_bytes) cache_work(&broker->store);
}

bool broker_work(struct broker *broker) {
    timers_fire(&broker->timers, TIMERS_PER_TURN);
    broker_dispatch(broker);
    if (broker->abroad && broker->abroad->has_work) broker->abroad->work(broker->abroad);
    if (broker->converter.opened.metadata && !broker->converter_emptying.slot)
        timer_set(&broker->timers, &broker->converter_emptying, broker->env->now_ms + PARCEL_KEPT_OPEN_MS);
    return store_work(&broker->store) || broker_has_work(broker);
}

uint64_t broker_next_due(const struct broker *broker) {
    return MIN(timers_next_due(&broker->timers), store_next_due(&broker->store));
}
