#include "network/network.h"

#include <sodium/crypto_generichash.h>

#include "core/routing/wildcards.h"
#include "network/depot.h"
#include "network/station.h"

#define LEDGER S("links")
#define IDENTITY S("identity")

enum { PULSE_MS = 1000 };

uint64_t digest_of(slice bytes) {
    unsigned char digest[crypto_generichash_BYTES_MIN];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)bytes.ptr, bytes.len, NULL, 0);
    return load_be((const char *)digest, 8);
}

/* From the env's own key, so that a simulation can repeat it. */
uint64_t network_draw(struct network *network) {
    char seed[sizeof network->env->hash_key + 16];
    char *to = mempcpy(seed, network->env->hash_key, sizeof network->env->hash_key);
    put_be(put_be(to, network->env->now_ms, 8), ++network->draw_count, 8);
    return digest_of((slice){seed, sizeof seed}) | 1;
}

struct topic *network_create_topic(struct network *network, slice name) {
    return topic_create(network->broker->default_namespace, name, TOPIC_INTERNAL | TOPIC_OF_LINKS);
}

void network_store(struct network *network, struct topic *topic, const struct cargo *cargo) {
    char *front = buf_reserve(network->env, &network->front, cargo_size(cargo) - cargo->rest.len);
    struct appended appended = {.prefix = slice_between(front, cargo_put_front(front, cargo)), .rest = cargo->rest};
    topic_next_id(topic, &appended.id);
    backlog_append(&topic->backlog, &appended);
}

bool network_fetch(struct topic *topic, struct reader *reader, uint64_t offset, slice *cargo) {
    struct backlog *backlog = &topic->backlog;
    if (reader->awaited) return false;
    if (!backlog_is_at_hand(backlog, offset) &&
        backlog_fetch(backlog, reader, offset, offset + 1, READ_ONWARD) != READ_OK)
        return false;
    *cargo = backlog_entry(backlog, offset).payload;
    return true;
}

static void note_fullness(struct network *network) {
    bool is_full = space_is_low(&network->broker->store) || broker_memory_full(network->broker);
    if (is_full == network->is_full) return;
    network->is_full = is_full;
    LIST_EACH (bridge, &network->wired, struct bridge, wired) bridge->owes_ack = true;
}

/* Each step can give work to those after it. What it gives to those before waits for the next turn. */
static void work(struct abroad *abroad) {
    struct network *network = CONTAINER_OF(abroad, struct network, abroad);
    note_fullness(network);
    stations_work(network);
    wants_work(network);
    depots_work(network);
    LIST_EACH (bridge, &network->wired, struct bridge, wired) bridge_work(bridge);
    abroad->has_work = !list_empty(&network->stale_stations) || !list_empty(&network->stale_wants) ||
                       !list_empty(&network->due_depots);
}

static void on_pulse(struct timer *timer) {
    struct network *network = CONTAINER_OF(timer, struct network, pulse);
    LIST_EACH (bridge, &network->wired, struct bridge, wired) bridge_ping(bridge);
    depots_retry(network);
    timer_set(&network->broker->timers, timer, network->env->now_ms + PULSE_MS);
}

static void on_listened(struct abroad *abroad, struct namespace *space, const struct channel *channel, int change) {
    broadcast_note_listeners(CONTAINER_OF(abroad, struct network, abroad), space, channel, change);
}

static void on_bound(struct abroad *abroad, const struct binding *binding, int change) {
    broadcast_note_binding(CONTAINER_OF(abroad, struct network, abroad), binding, change);
}

static void on_watched(struct abroad *abroad, struct namespace *space, slice pattern, int change) {
    struct network *network = CONTAINER_OF(abroad, struct network, abroad);
    want_count_in(network, &(struct wish){network->id, WISH_QUEUES, .space = node_name(&space->node), .name = pattern},
                  change);
}

static void on_stirred(struct abroad *abroad, struct subscription *subscription, bool pulled) {
    station_stir(CONTAINER_OF(abroad, struct network, abroad), subscription, pulled);
}

static enum carriage foresee(struct abroad *abroad, struct namespace *space, slice channel) {
    return broadcast_foresee(CONTAINER_OF(abroad, struct network, abroad), space, channel);
}

static enum carriage carry(struct abroad *abroad, struct namespace *space, const struct publication *publication) {
    return broadcast_publish(CONTAINER_OF(abroad, struct network, abroad), space, publication);
}

static void count_what_is_wanted(struct network *network, struct namespace *space) {
    for (size_t kind = 0; kind < CHANNEL_KINDS; kind++)
        MAP_EACH (channel, &space->channels.by_kind[kind], struct channel)
            broadcast_note_listeners(network, space, channel, (int)BUF_COUNT(&channel->seats, struct seat));
    LIST_EACH (watch, &space->watches, struct queue_watch, link) on_watched(&network->abroad, space, watch->pattern, 1);
    MAP_EACH (topic, &space->topics, struct topic) {
        bool is_awaited = map_find(&space->topic_waiters, node_hashed(&topic->node));
        MAP_EACH (subscription, &topic->subscriptions, struct subscription)
            station_stir(network, subscription, is_awaited && subscription->consumers.count > 0);
    }
}

static void activate(struct network *network) {
    network->id = note_find(network->ledger, IDENTITY)->number;
    network->broker->abroad = &network->abroad;
    want_count(want_open(network, &(struct wish){network->id, WISH_BROKER, .name = network->name}), 1);
    MAP_EACH (space, &network->broker->namespaces, struct namespace) count_what_is_wanted(network, space);
    broadcast_note_bindings(network, 1);
    on_pulse(&network->pulse);
}

void network_open(struct network *network) {
    if (network->id) return;
    if (!network->ledger) network->ledger = network_create_topic(network, LEDGER);
    struct note *identity = note_open(network->ledger, IDENTITY, S(""));
    if (!identity->number) note_set(identity, network_draw(network), 0);
    activate(network);
}

void network_init(struct network *network, struct broker *broker, slice name) {
    *network = (struct network){
        .abroad = {false, work, on_listened, on_bound, on_watched, on_stirred, station_lose, bridges_note_rights,
                   foresee, carry},
        .broker = broker,
        .env = broker->env,
        .name = name,
        .pulse = {on_pulse},
        .arena = {broker->env},
    };
    struct link *lists[] = {&network->bridges,        &network->wired,      &network->stale_wants,
                            &network->stale_stations, &network->due_depots, &network->parked_depots,
                            &network->brokers};
    for (size_t i = 0; i < COUNT_OF(lists); i++) list_init(lists[i]);
    LIST_EACH (topic, &broker->default_namespace->all_topics, struct topic, link) {
        if (!(topic->flags & TOPIC_OF_LINKS)) continue;
        if (slice_equal(node_name(&topic->node), LEDGER))
            network->ledger = topic;
        else if (!depot_restore(network, topic))
            bridge_restore(network, topic);
    }
    bool is_in_use = network->depots.count > 0;
    LIST_EACH (bridge, &network->bridges, struct bridge, link) is_in_use |= !bridge_is_done(bridge);
    if (!is_in_use) return;
    network_open(network);
    LIST_EACH (bridge, &network->bridges, struct bridge, link) wants_restore(bridge);
}

void network_free(struct network *network) {
    network->broker->abroad = NULL;
    timer_set(&network->broker->timers, &network->pulse, NEVER);
    depots_free(network);
    LIST_EACH (bridge, &network->bridges, struct bridge, link) bridge_free(bridge);
    wants_free(network);
    stations_free(network);
    broadcast_free(network);
    mem_free(network->env, network->user.ptr);
    struct buf *scratch[] = {&network->key, &network->front, &network->room};
    for (size_t i = 0; i < COUNT_OF(scratch); i++) buf_free(network->env, scratch[i]);
    arena_free(&network->arena);
}
