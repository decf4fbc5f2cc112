#include "core/queue/queue.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/queue/dispatcher.h"
#include "core/routing/wildcards.h"
#include "core/selector/selector.h"

enum { QUEUE_DELETE = RECORD_OWN_FIRST };

/* TOPIC_ADD_QUEUE is {id, flags} {arguments}. */
static void save(struct unit *unit, struct store *store) {
    struct queue *queue = CONTAINER_OF(unit, struct queue, as_destination.object.unit);
    unit_touch(store, &queue->topic->object.unit);
    store_save(store, queue->topic->object.id,
               RECORD(TOPIC_ADD_QUEUE, {queue_id(queue), queue->flags}, {queue->arguments}));
}

static bool apply(struct object *object, const struct record *record) {
    if (record->type == QUEUE_DELETE) queue_destroy(CONTAINER_OF(object, struct queue, as_destination.object));
    return record->type == QUEUE_DELETE;
}

const struct unit_class queue_class = {.save = save, .apply = apply};

static void on_unused(struct timer *timer) { queue_delete(CONTAINER_OF(timer, struct queue, unused)); }

void queue_give_to(struct queue *queue, const void *owner, struct link *all) {
    queue->owner = owner;
    list_append(all, &queue->owned);
}

void queues_delete_owned(struct link *all) {
    for (struct queue *queue; (queue = LIST_FRONT(all, struct queue, owned));) queue_delete(queue);
}

void queue_note_use(struct queue *queue) {
    struct broker *broker = topic_broker(queue->topic);
    const struct policy *policy = queue->dispatcher ? queue->dispatcher->policy : &queue->policy;
    timer_set(&broker->timers, &queue->unused,
              queue->receiver_count ? NEVER : add_saturating(broker->env->now_ms, policy->unused_ttl_ms));
}

bool queue_apply_create(struct topic *topic, const struct record *record) {
    struct store *store = topic_store(topic);
    struct policy policy;
    if (topic->queue || !object_id_is_free(store, record->word[0])) return false;
    slice arguments = mem_copy(store->env, record->text[0]);
    if (!policy_parse(arguments, &policy, &(const char *){NULL}, &(struct fault){""})) {
        mem_free(store->env, arguments.ptr);
        return false;
    }
    struct queue *queue = topic->queue = mem_alloc(store->env, sizeof *queue);
    *queue = (struct queue){.topic = topic,
                            .flags = (unsigned)record->word[1],
                            .arguments = arguments,
                            .policy = policy,
                            .unused = {on_unused}};
    slice selector = topic->flags & TOPIC_LISTED ? S("") : fields_find(arguments, SELECTOR_ARGUMENT).bytes;
    if (selector.len > 0) queue->selector = selector_parse(store->env, selector, &(struct fault){""});
    destination_begin(&queue->as_destination, store, &queue_class, record->word[0]);
    list_init(&queue->owned);
    retention_assign(topic);
    return true;
}

void queue_destroy(struct queue *queue) {
    struct topic *topic = queue->topic;
    struct store *store = topic_store(topic);
    LIST_EACH (dispatcher, &topic->dispatchers, struct dispatcher, link) {
        if (dispatcher == queue->dispatcher)
            dispatcher_free(dispatcher);
        else if (dispatcher->queue == queue)
            subscription_destroy(dispatcher->subscription); /* A stream's reader is transient, so it needs no record. */
    }
    timer_set(&topic_broker(topic)->timers, &queue->unused, NEVER);
    link_remove(&queue->owned);
    destination_end(&queue->as_destination, store);
    topic->queue = NULL;
    retention_assign(topic);
    selector_free(queue->selector);
    mem_free(store->env, queue->arguments.ptr);
    mem_free(store->env, queue);
}

/* `from` is where it starts if it has no subscription yet. */
static void start(struct queue *queue, uint64_t from) {
    struct topic *topic = queue->topic;
    if (queue->policy.type == QUEUE_STREAM) return;
    struct subscription *subscription = subscription_find(topic, DEFAULT_SUBSCRIPTION);
    if (!subscription)
        subscription = subscription_create(topic, DEFAULT_SUBSCRIPTION,
                                           (struct position){.next = from, .read_count = COUNT_UNKNOWN},
                                           queue->as_destination.object.unit.transient);
    queue->dispatcher = dispatcher_new(queue, subscription);
    queue_note_use(queue);
}

void queue_start(struct queue *queue) { start(queue, queue->topic->backlog.first); }

struct queue *queue_attach(struct topic *topic, unsigned flags, slice arguments) {
    struct store *store = topic_store(topic);
    uint64_t from = queue_was_deleted(topic) ? topic->backlog.end : topic->backlog.first;
    store_create(store, &topic->object, queue_is_transient(flags),
                 RECORD(TOPIC_ADD_QUEUE, {object_new_id(store), flags}, {arguments}));
    start(topic->queue, from);
    if (topic->queue->dispatcher) dispatcher_recount_bytes(topic->queue->dispatcher);
    wildcards_note_queue(topic->queue);
    return topic->queue;
}

struct queue *queue_declare(struct namespace *space, slice name, unsigned flags, slice arguments) {
    struct topic *topic = topic_find(space, hash_name(space->broker->env, name));
    bool is_stream = slice_equal(fields_find(arguments, S("x-queue-type")).bytes, S("stream"));
    if (!topic)
        topic = topic_create(space, name,
                             TOPIC_LISTED | TOPIC_MADE_AS_QUEUE | (is_stream ? 0 : TOPIC_CONSUMED_ONCE) |
                                 (queue_is_transient(flags) ? TOPIC_TRANSIENT : 0));
    return queue_attach(topic, flags, arguments);
}

void queue_delete(struct queue *queue) {
    struct topic *topic = queue->topic;
    struct store *store = topic_store(topic);
    struct subscription *subscription = queue->dispatcher ? queue->dispatcher->subscription : NULL;
    bool is_ours = subscription && subscription->object.unit.transient == queue->as_destination.object.unit.transient;
    destination_unbind_all(&queue->as_destination, store);
    store_change(store, &queue->as_destination.object, RECORD(QUEUE_DELETE));
    if (is_ours) subscription_delete(subscription); /* A durable group outlives a transient queue that borrowed it. */
    topic_delete_if_unwanted(topic);
}

struct dispatcher *queue_open_reader(struct queue *queue, uint64_t from) {
    char name[48];
    do snprintf(name, sizeof name, "reader-%" PRIu64, object_new_id(topic_store(queue->topic)));
    while (subscription_find(queue->topic, slice_of(name)));
    return dispatcher_new(queue,
                          subscription_create(queue->topic, slice_of(name),
                                              (struct position){.next = from, .read_count = COUNT_UNKNOWN}, true));
}

uint64_t queue_length(const struct queue *queue) {
    return queue->dispatcher ? dispatcher_ready(queue->dispatcher) : queue->topic->backlog.length;
}
