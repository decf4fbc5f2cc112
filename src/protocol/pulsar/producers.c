/* producers.c: who may send to a topic. */
#include <inttypes.h>
#include <stdio.h>

#include "core/copies.h"
#include "core/named_policy.h"
#include "core/steering.h"
#include "protocol/pulsar/peer.h"

#define EPOCH_NOTE S("epoch") /* Counts the topic's exclusive producers. */

struct topic *producer_topic(const struct producer *producer) {
    return OBJECT_FIND(&peer_broker(producer->peer)->store, producer->topic, &topic_class, struct topic);
}

/* Of a topic's id and no channel, or of a namespace's id and a channel. */
static struct hashed roster_key(struct pulsar *pulsar, uint64_t id, slice channel) {
    return hash_name(pulsar->broker->env,
                     arena_join(&pulsar->commands, (slice[]){{(char *)&id, sizeof id}, channel}, 2));
}

static struct producer *first_of(struct pulsar *pulsar, const struct topic *topic) {
    struct roster *roster = MAP_FIND(&pulsar->rosters, roster_key(pulsar, topic->object.id, S("")), struct roster);
    return roster ? LIST_FRONT(&roster->producers, struct producer, link) : NULL;
}

static uint64_t epoch_of(const struct topic *topic) {
    const struct note *note = note_find(topic, EPOCH_NOTE);
    return note ? note->number : 0;
}

struct note *sequence_note(const struct producer *producer, struct topic *topic, bool creates) {
    struct pulsar *pulsar = producer->peer->pulsar;
    const struct named_policy *policy = topic ? topic_policy(topic) : NULL;
    bool is_said = policy && policy->deduplicates != NO_LIMIT;
    if (!topic || !(is_said ? policy->deduplicates : pulsar->options.deduplicates)) return NULL;
    slice name = arena_join(&pulsar->commands, (slice[]){S("producer/"), producer->name}, 2);
    return creates ? note_open(topic, name, S("")) : note_find(topic, name);
}

static void announce(struct producer *producer) {
    struct topic *topic = producer_topic(producer);
    const struct note *next = sequence_note(producer, topic, false);
    bool is_exclusive = topic && producer->ready && producer->access != ACCESS_SHARED;
    peer_tell(producer->peer, PRODUCER_SUCCESS,
              PB(Producing, producing, producer->request, binary_of(producer->name),
                 next ? (int64_t)(next->number - 1) : -1,
                 schema_version_bytes(producer->peer, producer->schema_version), is_exclusive,
                 is_exclusive ? epoch_of(topic) : 0, producer->ready));
}

/* One that is only reconnecting keeps its epoch. */
static void make_ready(struct producer *producer, bool keeps_epoch) {
    struct topic *topic = producer_topic(producer);
    producer->ready = true;
    if (topic && producer->access != ACCESS_SHARED && !keeps_epoch)
        note_set(note_open(topic, EPOCH_NOTE, S("")), epoch_of(topic) + 1, 0);
    announce(producer);
}

static void leave_roster(struct producer *producer) {
    struct roster *roster = producer->roster;
    struct peer *peer = producer->peer;
    link_remove(&producer->link);
    if (producer->topic) map_remove(peer->env, &roster->names, &producer->named);
    struct producer *next = LIST_FRONT(&roster->producers, struct producer, link);
    if (next && !next->ready && conn_is_open(&next->peer->visitor.conn) &&
        peer_broker(peer)->store.phase == STORE_RUNNING)
        make_ready(next, false);
    if (next) return;
    map_remove(peer->env, &peer->pulsar->rosters, &roster->node);
    mem_free(peer->env, roster);
}

static void join_roster(struct producer *producer) {
    struct peer *peer = producer->peer;
    struct hashed key =
        roster_key(peer->pulsar, producer->topic ? producer->topic : producer->space->object.id, producer->channel);
    struct roster *roster = MAP_FIND(&peer->pulsar->rosters, key, struct roster);
    if (!roster) {
        roster = MAP_ADD(peer->env, &peer->pulsar->rosters, key, struct roster);
        list_init(&roster->producers);
    }
    producer->roster = roster;
    list_append(&roster->producers, &producer->link);
    producer->named = node_for(hash_name(peer->env, producer->name));
    if (producer->topic) map_insert(peer->env, &roster->names, &producer->named);
}

void producer_free(struct producer *producer) {
    struct env *env = producer->peer->env;
    leave_roster(producer);
    map_remove(env, &producer->peer->producers, &producer->node);
    producer_forget_chunks(producer);
    mem_free(env, producer->name.ptr);
    mem_free(env, producer->channel.ptr);
    mem_free(env, producer);
}

void producer_evict(struct producer *producer) {
    struct peer *peer = producer->peer;
    if (producer->ready)
        peer_tell(peer, CLOSE_PRODUCER, PB(About, about, producer->id, UINT64_MAX));
    else
        peer_tell(peer, ERROR,
                  PB(Failure, failure, producer->request, PRODUCER_FENCED,
                     binary_of(S("another producer has taken the topic"))));
    producer_free(producer);
}

bool check_room(struct peer *peer, const struct topic *topic, size_t size) {
    enum admission admission = visitor_admit_to(&peer->visitor, topic ? topic->space : NULL, DEMAND_ROOM);
    if (admission == ADMIT_LATER) return false;
    if (admission != ADMITTED)
        return peer_refuse(peer, QUOTA_EXCEEDED, "new messages are refused while %s", refusal_reason(admission));
    return !topic || !topic_refuses(topic, size) ||
           peer_refuse(peer, QUOTA_EXCEEDED, "the topic is a queue, and that is full");
}

/* A name that weir gave can only come again from the same producer, whose old connection may not have ended yet. */
static bool claim_name(struct peer *peer, const Pb__Produce *asked, const struct topic *topic) {
    const struct producer *first = first_of(peer->pulsar, topic);
    slice name = slice_of_binary(asked->name);
    struct map_node *taken = first ? map_find(&first->roster->names, hash_name(peer->env, name)) : NULL;
    if (taken && asked->name_is_users)
        return peer_refuse(peer, PRODUCER_BUSY, "the topic already has a producer '%.*s'", SHOWN(name));
    if (taken) producer_evict(CONTAINER_OF(taken, struct producer, named));
    return true;
}

static bool claim_access(struct peer *peer, const Pb__Produce *asked, const struct topic *topic) {
    struct producer *first = first_of(peer->pulsar, topic);
    const struct producer *last = first ? CONTAINER_OF(first->roster->producers.prev, struct producer, link) : NULL;
    if (asked->access == ACCESS_SHARED)
        return !last || last->access == ACCESS_SHARED ||
               peer_refuse(peer, PRODUCER_BUSY, "the topic has an exclusive producer");
    if (asked->has_topic_epoch && asked->topic_epoch < epoch_of(topic))
        return peer_refuse(peer, PRODUCER_FENCED, "another producer has taken the topic");
    if (asked->access == ACCESS_EXCLUSIVE && first)
        return peer_refuse(peer, PRODUCER_FENCED, "the topic has another producer");
    while (asked->access == ACCESS_FENCING && (first = first_of(peer->pulsar, topic))) /* The waiting ones first. */
        producer_evict(CONTAINER_OF(first->roster->producers.prev, struct producer, link));
    return true;
}

static bool check_request(struct peer *peer, const Pb__Produce *asked, const struct topic_name *name) {
    if (asked->transactional) return peer_refuse(peer, NOT_ALLOWED_ERROR, NO_TRANSACTIONS);
    if ((uint32_t)asked->access > (name->persistent ? ACCESS_FENCING : ACCESS_SHARED))
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "access mode %d is not supported for this topic", asked->access);
    if (peer->producers.count >= PEER_MEMBERS_MAX)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "a connection may have %d producers", PEER_MEMBERS_MAX);
    return check_name(peer, "producer", asked->name) && check_name(peer, "subscription", asked->first_subscription) &&
           check_room(peer, find_named(peer, name), 1);
}

static bool add_producer(struct peer *peer, const Pb__Produce *asked) {
    struct topic_name name;
    struct namespace *space;
    uint64_t schema_version;
    if (!parse_topic_name(peer, asked->topic, asked->first_subscription.len ? CAN_WRITE | CAN_READ : CAN_WRITE,
                          &name) ||
        !check_request(peer, asked, &name) || !open_namespace(peer, &name, &space))
        return false;
    struct topic *topic = find_named(peer, &name);
    slice subscription = slice_of_binary(asked->first_subscription);
    struct subscription *existing = topic && subscription.len ? subscription_find(topic, subscription) : NULL;
    bool subscribes = name.persistent && subscription.len && !existing;
    if (!peer_check_quota(peer, space, QUOTA_TOPICS, name.persistent && !topic) ||
        !peer_check_quota(peer, space, QUOTA_SUBSCRIPTIONS, subscribes))
        return false;
    if (name.persistent) topic = topic_open(space, name.local, TOPIC_KEEPS_CONSUMED);
    if (!schema_admit(peer, topic, asked->schema, true, &schema_version) ||
        (topic && !(claim_name(peer, asked, topic) && claim_access(peer, asked, topic))))
        return false;
    if (existing) subscription_adopt(existing);
    if (subscribes) subscription_start(topic, subscription, 0);

    char given[32];
    snprintf(given, sizeof given, "weir-%016" PRIx64, random_u64());
    struct producer *producer = mem_alloc(peer->env, sizeof *producer);
    *producer = (struct producer){
        .id = asked->id,
        .request = asked->request,
        .peer = peer,
        .space = space,
        .topic = topic ? topic->object.id : 0,
        .channel = topic ? (slice){0} : mem_copy(peer->env, name.local),
        .name = mem_copy(peer->env, asked->name.len ? slice_of_binary(asked->name) : slice_of(given)),
        .access = (enum access)asked->access,
        .schema_version = schema_version,
    };
    producer->node = node_for(hash_id(&producer->id));
    map_insert(peer->env, &peer->producers, &producer->node);
    bool waits = topic && producer->access == ACCESS_WAITING && first_of(peer->pulsar, topic);
    join_roster(producer);
    if (waits)
        announce(producer);
    else
        make_ready(producer, asked->has_topic_epoch);
    return true;
}

/* A client that has waited too long for an answer asks again, under the same id. */
void on_producer(struct peer *peer, const void *command) {
    const Pb__Produce *asked = command;
    struct producer *earlier = MAP_FIND(&peer->producers, hash_id(&asked->id), struct producer);
    if (earlier) producer_free(earlier);
    if (!add_producer(peer, asked)) peer_report(peer, ERROR, asked->request);
}

void on_close_producer(struct peer *peer, const void *command) {
    const Pb__About *asked = command;
    struct producer *producer = MAP_FIND(&peer->producers, hash_id(&asked->id), struct producer);
    if (producer) producer_free(producer);
    peer_succeed(peer, asked->request);
}
