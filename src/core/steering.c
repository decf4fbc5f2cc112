#include "core/steering.h"

#include "core/partitions.h"
#include "core/queue/dispatcher.h"

struct subscription *subscription_start(struct topic *topic, slice name, uint64_t offset) {
    struct position position = {.next = offset, .read_count = COUNT_UNKNOWN};
    return dispatcher_for(subscription_create(topic, name, position, false))->subscription;
}

static struct position end_of(const struct topic *topic) {
    return (struct position){topic->backlog.last_id, topic->backlog.end, topic_added(topic)};
}

uint64_t subscription_purge(struct subscription *subscription) {
    if (subscription->dispatcher) return dispatcher_purge(subscription->dispatcher);
    uint64_t count = subscription_backlog(subscription) - subscription->pending.rows;
    fate_note(subscription, (struct fate){0, subscription->next, subscription->topic->backlog.end, "purged"});
    subscription_move(subscription, end_of(subscription->topic));
    TALLY(subscription, dropped, count);
    return count;
}

static struct message_id id_before(struct message_id id) {
    return id.seq ? (struct message_id){id.ms, id.seq - 1} : (struct message_id){id.ms - 1, UINT64_MAX};
}

/* A group that is read in order keeps its pending entries, as it does when Redis's clients move it. */
enum read_result subscription_jump(struct subscription *subscription, struct reader *reader, uint64_t offset) {
    struct backlog *backlog = &subscription->topic->backlog;
    struct position position = end_of(subscription->topic);
    offset = backlog_next(backlog, MIN(offset, backlog->end));
    if (subscription->dispatcher) {
        dispatcher_seek(subscription->dispatcher, offset);
        dispatcher_recount_bytes(subscription->dispatcher);
    } else {
        enum read_result result = backlog_fetch(backlog, reader, offset, offset + 1, READ_HERE);
        if (result != READ_OK) return result;
        if (offset < backlog->end)
            position = (struct position){id_before(backlog_entry(backlog, offset).id), offset, COUNT_UNKNOWN};
        fates_forget(subscription, offset);
        fate_note(subscription, (struct fate){0, subscription->next, offset, "skipped"});
        subscription_move(subscription, position);
    }
    topic_signal(subscription->topic);
    return READ_OK;
}

void subscription_retire(struct subscription *subscription) {
    struct topic *topic = subscription->topic;
    if (topic->queue && topic->queue->dispatcher && topic->queue->dispatcher == subscription->dispatcher) {
        queue_delete(topic->queue);
        return;
    }
    subscription_delete(subscription);
    topic_delete_if_unwanted(topic);
}

static void retire_alone(struct topic *topic) {
    if (topic->queue) destination_unbind_all(&topic->queue->as_destination, topic_store(topic));
    topic_delete(topic);
}

void topic_retire(struct topic *topic) {
    for (uint64_t i = partition_count(topic); i-- > 0;) retire_alone(partition_of(topic, i));
    retire_alone(topic);
}

static bool delete_something(struct namespace *space) {
    struct topic *topic = MAP_ITEM(map_any(&space->topics), struct topic);
    struct exchange *exchange = MAP_ITEM(map_any(&space->exchanges), struct exchange);
    if (topic)
        retire_alone(topic);
    else if (exchange)
        exchange_delete(exchange);
    return topic || exchange;
}

bool namespace_delete(struct namespace *space, size_t count_max) {
    while (delete_something(space))
        if (--count_max == 0) return false;
    store_change(&space->broker->store, &space->object, RECORD(NAMESPACE_SET_DELETED, {true}));
    return true;
}
