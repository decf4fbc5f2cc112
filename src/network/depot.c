#include "network/depot.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

#define PREFIX "depot "

enum { MOVES_PER_TURN = 4096 };

static void make_due(struct depot *depot) {
    list_move_last(&depot->network->due_depots, &depot->link);
    network_wake(depot->network);
}

static void on_turn(struct sender *sender) { make_due(CONTAINER_OF(sender, struct depot, sender)); }

static void on_read(struct reader *reader) { make_due(CONTAINER_OF(reader, struct depot, reader)); }

static struct depot *begin(struct network *network, struct topic *topic, uint64_t tag) {
    struct depot *depot = mem_alloc(network->env, sizeof *depot);
    *depot =
        (struct depot){.network = network, .tag = tag, .topic = topic, .sender.resume = on_turn, .reader = {on_read}};
    depot->node = node_for(hash_id(&depot->tag));
    map_insert(network->env, &network->depots, &depot->node);
    list_init(&depot->link);
    list_init(&depot->sender.link);
    network->broadcast.plan.is_good = false;
    make_due(depot);
    return depot;
}

static void end(struct depot *depot) {
    struct network *network = depot->network;
    reader_release(&network->broker->store, &depot->reader);
    link_remove(&depot->link);
    link_remove(&depot->sender.link);
    map_remove(network->env, &network->depots, &depot->node);
    network->broadcast.plan.is_good = false;
    mem_free(network->env, depot);
}

static void delete_depot(struct depot *depot) {
    struct topic *topic = depot->topic;
    end(depot);
    topic_delete(topic);
}

bool depot_restore(struct network *network, struct topic *topic) {
    slice name = node_name(&topic->node);
    uint64_t tag;
    return take_prefix(&name, S(PREFIX)) && parse_u64(name, &tag) && begin(network, topic, tag);
}

void depots_free(struct network *network) {
    MAP_DRAIN (depot, &network->depots, struct depot) end(depot);
}

void depot_store(struct network *network, const struct heading *heading, struct cargo cargo) {
    char broker[8], name[sizeof PREFIX + DECIMAL_MAX];
    struct depot *depot = heading->depot ? heading->depot : depot_find(network, heading->depot_tag);
    if (!depot) {
        snprintf(name, sizeof name, PREFIX "%" PRIu64, heading->depot_tag);
        depot = begin(network, network_create_topic(network, slice_of(name)), heading->depot_tag);
    }
    cargo.bound_for = slice_between(broker, put_be(broker, heading->broker, 8));
    if (heading->is_lasting) cargo.kind = CARGO_LASTING;
    network_store(network, depot->topic, &cargo);
}

void depots_retry(struct network *network) {
    list_splice(&network->due_depots, &network->parked_depots);
    network_wake(network);
}

static const struct heading *heading_of(struct network *network, const struct cargo *cargo) {
    struct namespace *space = namespace_find(network->broker, cargo->space);
    const struct buf *headings = space ? broadcast_plan(network, space, cargo->name, cargo->feeders) : &(struct buf){0};
    for (size_t i = 0; i < BUF_COUNT(headings, struct heading); i++)
        if (ids_hold(cargo->bound_for, BUF_ITEMS(headings, struct heading)[i].broker))
            return &BUF_ITEMS(headings, struct heading)[i];
    return NULL;
}

static bool can_reach(const struct network *network, uint64_t broker) {
    LIST_EACH (want, &network->brokers, struct want, broker)
        if (want->wish.origin == broker && want->best) return true;
    return false;
}

enum move { MOVED, NO_WAY, MUST_WAIT };

/* What something durable waited for is given up only when its broker is there, and no longer wants it. */
static enum move move_on(struct depot *depot, uint64_t offset) {
    struct network *network = depot->network;
    struct cargo cargo;
    slice bytes;
    if (!network_fetch(depot->topic, &depot->reader, offset, &bytes)) return depot->reader.awaited ? MUST_WAIT : NO_WAY;
    cargo_decode(bytes, &cargo);
    const struct heading *heading = heading_of(network, &cargo);
    if (heading && heading->leg) {
        if (!bridge_admits(heading->leg->bridge, &depot->sender)) return MUST_WAIT;
        depot->sender.turn_bytes -= (int64_t)bytes.len;
        bridge_send_stored(heading->leg->bridge, &cargo);
        return MOVED;
    }
    if (cargo.kind == CARGO_LASTING && (heading || !can_reach(network, load_be(cargo.bound_for.ptr, 8)))) return NO_WAY;
    network->given_up++;
    return MOVED;
}

static void take_turn(struct depot *depot, size_t *moves) {
    struct backlog *backlog = &depot->topic->backlog;
    uint64_t next = backlog->first;
    enum move move = MOVED;
    for (; *moves < MOVES_PER_TURN && next < backlog->end && (move = move_on(depot, next)) == MOVED; ++*moves)
        next = backlog_next(backlog, next + 1);
    if (next > backlog->first) backlog_remove(backlog, backlog->first, next);
    if (!depot->reader.awaited) reader_release(&depot->network->broker->store, &depot->reader);
    if (backlog->length == 0)
        delete_depot(depot);
    else if (move != MUST_WAIT)
        list_append(move == MOVED ? &depot->network->due_depots : &depot->network->parked_depots, &depot->link);
}

void depots_work(struct network *network) {
    size_t moves = 0;
    for (struct depot *depot; moves < MOVES_PER_TURN && (depot = LIST_FRONT(&network->due_depots, struct depot, link));
         moves++) {
        link_remove(&depot->link);
        take_turn(depot, &moves);
    }
}

uint64_t depots_length(const struct network *network) {
    uint64_t length = 0;
    MAP_EACH (depot, &network->depots, struct depot) length += depot->topic->backlog.length;
    return length;
}

uint64_t depots_discard_parked(struct network *network) {
    while (!list_empty(&network->due_depots)) depots_work(network);
    uint64_t before = depots_length(network);
    LIST_EACH (depot, &network->parked_depots, struct depot, link) delete_depot(depot);
    uint64_t count = before - depots_length(network);
    network->given_up += count;
    return count;
}
