#include "core/steering.h"

#include "core/mailbox/retained.h"
#include "core/mailbox/will.h"
#include "core/named_policy.h"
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

bool namespace_has_sessions(const struct namespace *space) {
    MAP_EACH (mailbox, &space->mailboxes, struct mailbox)
        if (mailbox->client) return true;
    return false;
}

static bool delete_something(struct namespace *space) {
    struct map_node *any;
    if ((any = map_any(&space->mailboxes)))
        mailbox_delete(MAP_ITEM(any, struct mailbox));
    else if ((any = map_any(&space->wills)))
        will_cancel(MAP_ITEM(any, struct will));
    else if ((any = map_any(&space->retained)))
        retained_set(space, &(struct letter){.routing_key = node_name(any)});
    else if ((any = map_any(&space->topics)) || (any = map_any(&space->durables)))
        retire_alone(MAP_ITEM(any, struct topic));
    else if ((any = map_any(&space->exchanges)))
        exchange_delete(MAP_ITEM(any, struct exchange));
    else if ((any = map_any(&space->policies)))
        policy_delete(MAP_ITEM(any, struct named_policy));
    return any;
}

bool namespace_delete(struct namespace *space, size_t count_max) {
    while (delete_something(space))
        if (--count_max == 0) return false;
    store_change(&space->broker->store, &space->object, RECORD(NAMESPACE_SET_DELETED, {true}));
    return true;
}
