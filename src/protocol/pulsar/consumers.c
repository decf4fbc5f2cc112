/* consumers.c: a consumer's life. */
#include "protocol/pulsar/peer.h"

enum { RANGES_MAX = 1024, PERMITS_MAX = INT32_MAX };

static const enum sharing types[] = {NOT_SHARED, SHARED, SHARED_BY_FAILOVER, SHARED_BY_KEY}; /* By their numbers. */

const char *const pulsar_type_names[] = {
    [SHARED] = "Shared", [NOT_SHARED] = "Exclusive", [SHARED_BY_FAILOVER] = "Failover", [SHARED_BY_KEY] = "Key_Shared"};

struct pulsar_consumer *find_consumer(struct peer *peer, uint64_t id) {
    struct pulsar_consumer *consumer = MAP_FIND(&peer->consumers, hash_id(&id), struct pulsar_consumer);
    if (!consumer) peer_refuse(peer, CONSUMER_NOT_FOUND, "the consumer has been closed");
    return consumer;
}

void consumer_close(struct pulsar_consumer *consumer, enum outcome outcome) {
    struct peer *peer = consumer->peer;
    map_remove(peer->env, &peer->consumers, &consumer->node);
    receiver_dismiss(&consumer->receiver);
    tray_free(&consumer->tray, outcome);
    if (consumer->feed) feed_leave(peer->pulsar, consumer->feed);
    mem_free(peer->env, consumer->receiver.ranges);
    mem_free(peer->env, consumer->name.ptr);
    mem_free(peer->env, consumer);
}

static bool take_ranges(struct peer *peer, const Pb__KeySharing *sharing, struct receiver *receiver) {
    if (receiver->sharing != SHARED_BY_KEY || !sharing || !sharing->sticky) return true;
    if (sharing->n_ranges == 0 || sharing->n_ranges > RANGES_MAX)
        return peer_refuse(peer, CONSUMER_ASSIGN_ERROR, "a sticky consumer must have 1 to %d hash ranges", RANGES_MAX);
    struct slot_range *ranges = mem_alloc(peer->env, sharing->n_ranges * sizeof *ranges);
    receiver->ranges = ranges;
    for (size_t i = 0; i < sharing->n_ranges; i++) {
        const Pb__Range *range = sharing->ranges[i];
        if (range->first < 0 || range->first > range->last || range->last >= KEY_SLOTS)
            return peer_refuse(peer, CONSUMER_ASSIGN_ERROR, "a hash range must lie within 0 to %d", KEY_SLOTS - 1);
        ranges[receiver->range_count++] = (struct slot_range){(uint16_t)range->first, (uint16_t)range->last};
    }
    return true;
}

static bool find_start(struct peer *peer, const Pb__Subscribe *asked, struct topic *topic, uint64_t *start) {
    uint64_t now_ms = peer->env->now_ms;
    *start = asked->from_earliest ? 0 : topic->backlog.end;
    if (asked->rollback_s)
        return peer_read(peer, backlog_seek_time(&topic->backlog, &peer->visitor.reader,
                                                 now_ms - MIN(asked->rollback_s, now_ms / 1000) * 1000, start));
    return asked->durable || !asked->start || offset_of_id(peer, topic, asked->start, start);
}

static struct subscription *open_subscription(struct peer *peer, const Pb__Subscribe *asked, struct topic *topic) {
    slice name = slice_of_binary(asked->subscription);
    struct subscription *subscription = subscription_find(topic, name);
    uint64_t start;
    if (subscription && !topic->object.unit.transient && subscription->object.unit.transient == (bool)asked->durable) {
        peer_refuse(peer, NOT_ALLOWED_ERROR, "the subscription '%.*s' is %s", SHOWN(name),
                    asked->durable ? "a reader's" : "durable");
        return NULL;
    }
    if (subscription || !peer_check_quota(peer, topic->space, QUOTA_SUBSCRIPTIONS, 1) ||
        !find_start(peer, asked, topic, &start))
        return subscription;
    subscription = subscription_create(topic, name, (struct position){.next = start, .read_count = COUNT_UNKNOWN},
                                       !asked->durable);
    dispatcher_for(subscription);
    return subscription;
}

static struct topic *open_topic(struct pulsar_consumer *consumer, const Pb__Subscribe *asked) {
    struct peer *peer = consumer->peer;
    struct topic_name name;
    struct namespace *space;
    if (!parse_topic_name(peer, asked->topic, CAN_READ, &name) || !open_namespace(peer, &name, &space)) return NULL;
    if (!peer_check_quota(peer, space, QUOTA_TOPICS,
                          !name.persistent || (asked->may_create && !find_named(peer, &name))))
        return NULL;
    if (!name.persistent) return feed_join(consumer, space, name.local, slice_of_binary(asked->subscription));
    if (asked->may_create || find_named(peer, &name)) return topic_open(space, name.local, TOPIC_KEEPS_CONSUMED);
    peer_refuse(peer, TOPIC_NOT_FOUND, "there is no topic '%.*s'", SHOWN(name.local));
    return NULL;
}

static bool join(struct pulsar_consumer *consumer, const Pb__Subscribe *asked) {
    struct peer *peer = consumer->peer;
    struct receiver *receiver = &consumer->receiver;
    if (asked->type >= COUNT_OF(types))
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "subscription type %u is not supported", asked->type);
    if (peer->consumers.count > PEER_MEMBERS_MAX)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "a connection may have %d consumers", PEER_MEMBERS_MAX);
    receiver->sharing = types[asked->type];
    if (!check_name(peer, "subscription", asked->subscription) || !check_name(peer, "consumer", asked->name) ||
        !take_ranges(peer, asked->key_sharing, receiver))
        return false;
    struct topic *topic = open_topic(consumer, asked);
    if (!topic || !schema_admit(peer, topic, asked->schema, false, &(uint64_t){0})) return false;
    struct subscription *subscription = open_subscription(peer, asked, topic);
    if (!subscription) return false;
    if (!subscription->dispatcher && !subscription->dispatched)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "'%.*s' is a Redis consumer group; choose another name",
                           SHOWN(node_name(&subscription->node)));
    struct dispatcher *dispatcher = dispatcher_for(subscription);
    const char *conflict = receiver_conflict(receiver, dispatcher);
    if (conflict)
        return peer_refuse(peer,
                           receiver->sharing == SHARED_BY_KEY && dispatcher->sharing == SHARED_BY_KEY
                               ? CONSUMER_ASSIGN_ERROR
                               : CONSUMER_BUSY,
                           "the subscription '%.*s' %s", SHOWN(node_name(&subscription->node)), conflict);
    receiver_join(receiver, dispatcher);
    return true;
}

/* A client that has waited too long for an answer asks again, under the same id. */
void on_subscribe(struct peer *peer, const void *command) {
    const Pb__Subscribe *asked = command;
    if (find_consumer(peer, asked->id)) {
        peer_succeed(peer, asked->request);
        return;
    }
    struct pulsar_consumer *consumer = mem_alloc(peer->env, sizeof *consumer);
    *consumer = (struct pulsar_consumer){
        .id = asked->id,
        .peer = peer,
        .name = mem_copy(peer->env, slice_of_binary(asked->name)),
        .receiver = {&consumer->tray, .priority = -(int64_t)asked->priority, .needs_ack = true, .takes_batches = true},
        .has_epoch = asked->has_epoch,
        .epoch = asked->epoch,
    };
    consumer->node = node_for(hash_id(&consumer->id));
    map_insert(peer->env, &peer->consumers, &consumer->node);
    tray_init(&consumer->tray, peer_broker(peer), &pulsar_tray_calls, NEVER);
    consumer->tray.by_offset = true;
    if (!join(consumer, asked)) {
        consumer_close(consumer, FORGOTTEN);
        peer_report(peer, ERROR, asked->request);
        return;
    }
    peer_succeed(peer, asked->request);
    if (consumer->receiver.sharing == SHARED_BY_FAILOVER && consumer->receiver.dispatcher->active)
        pulsar_tray_calls.activated(&consumer->receiver, false);
}

static bool unsubscribe(struct peer *peer, struct pulsar_consumer *consumer) {
    struct dispatcher *dispatcher = consumer->receiver.dispatcher;
    struct subscription *subscription = dispatcher->subscription;
    if (dispatcher->queue)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "the subscription belongs to an AMQP queue; delete that");
    if (dispatcher->receivers.next != dispatcher->receivers.prev)
        return peer_refuse(peer, CONSUMER_BUSY, "the subscription has other consumers");
    bool lasts = !dispatcher_is_temporary(dispatcher);
    consumer_close(consumer, FORGOTTEN);
    if (lasts) subscription_delete(subscription);
    return true;
}

void on_unsubscribe(struct peer *peer, const void *command) {
    const Pb__About *asked = command;
    struct pulsar_consumer *consumer = find_consumer(peer, asked->id);
    if (consumer && unsubscribe(peer, consumer))
        peer_succeed(peer, asked->request);
    else
        peer_report(peer, ERROR, asked->request);
}

void on_close_consumer(struct peer *peer, const void *command) {
    const Pb__About *asked = command;
    struct pulsar_consumer *consumer = find_consumer(peer, asked->id);
    if (consumer) consumer_close(consumer, RETURNED_UNTRIED);
    peer_succeed(peer, asked->request);
}

void on_flow(struct peer *peer, const void *command) {
    const Pb__Flow *flow = command;
    struct pulsar_consumer *consumer = find_consumer(peer, flow->id);
    if (!consumer) return;
    consumer->receiver.permits = MIN(consumer->receiver.permits + flow->permits, PERMITS_MAX);
    receiver_resume(&consumer->receiver);
}

void on_consumer_stats(struct peer *peer, const void *command) {
    const Pb__GetStats *asked = command;
    const struct pulsar_consumer *consumer = find_consumer(peer, asked->id);
    if (!consumer) {
        peer_report(peer, CONSUMER_STATS + 1, asked->request);
        return;
    }
    const struct receiver *receiver = &consumer->receiver;
    const struct subscription *subscription = subscription_of(consumer);
    struct address address = conn_peer(&peer->visitor.conn);
    peer_tell(peer, CONSUMER_STATS + 1,
              PB(Stats, stats, asked->request, binary_of(consumer->name), (uint64_t)MAX(receiver->permits, 0),
                 receiver->unsettled, binary_of(slice_of(address.text)),
                 binary_of(slice_of(pulsar_type_names[receiver->sharing])),
                 dispatcher_ready(receiver->dispatcher) + receiver->dispatcher->out_count +
                     subscription->held[HELD_BY_CONNECTION]));
}
