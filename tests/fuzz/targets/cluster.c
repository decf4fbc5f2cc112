/* cluster.c: what one node says to another. Three real nodes talk among themselves, and each step is one more message,
 * without its cluster and sender. Its control says from whom, to whom, and for how long they all run first. */
#include <stdio.h>

#include "base/binary.h"
#include "cluster/node.h"
#include "fuzz.h"

enum { NODES = 3, TICK_MS = 40, TICKS_MAX = 60 };

struct peer {
    struct node_host host;
    struct node node;
    struct broker broker;
    struct buf inbox;
    struct peer *all;
};

static struct peer *peer_of(struct node_host *host) { return CONTAINER_OF(host, struct peer, host); }

static void close_broker(struct node_host *host) {
    store_stop(host->store);
    broker_free(&peer_of(host)->broker);
}

static enum opened open_broker(struct node_host *host, struct replica *replica, struct fault *fault) {
    struct broker_options options = {.store = STORE_DEFAULTS, .memory_limit = GIB};
    options.store.checkpoint_bytes = 64 * KIB;
    broker_init(&peer_of(host)->broker, host->env, host->disk, host->workers, &options);
    host->store->replica = replica;
    if (store_recover(host->store, NULL)) return OPENED;
    *fault = host->store->fault;
    close_broker(host);
    return host->store->damaged ? OPEN_FOUND_DAMAGE : OPEN_FAILED;
}

static void serve(struct node_host *host) { broker_start(&peer_of(host)->broker); }

/* A node's address ends in its id. */
static void send_message(struct node_host *host, const struct node_address *to, slice head, slice body) {
    struct buf *inbox = &peer_of(host)->all[(size_t)(to->text[strlen(to->text) - 1] - '1') % NODES].inbox;
    add_be(host->env, inbox, head.len + body.len, 4);
    buf_add(host->env, inbox, head);
    buf_add(host->env, inbox, body);
}

static bool is_congested(struct node_host *host, const struct node_address *to) {
    (void)host, (void)to;
    return false;
}

static void take_turn(struct peer *peer) {
    struct buf inbox = peer->inbox;
    peer->inbox = (struct buf){0};
    for (struct cursor in = {buf_slice(&inbox)}; in.rest.len > 0;) node_receive(&peer->node, take_sized(&in, 4));
    buf_free(peer->host.env, &inbox);
    if (peer->node.failed) return;
    node_work(&peer->node, peer->host.env->now_ms);
    if (peer->node.life.has_store) store_work(&peer->broker.store);
    surroundings_do_jobs();
}

static void run_for(struct peer *all, size_t ticks) {
    for (; ticks > 0; ticks--) {
        all->host.env->now_ms += TICK_MS;
        for (size_t i = 0; i < NODES; i++) take_turn(&all[i]);
    }
}

static void intrude(const struct node *from, struct node *to, slice rest) {
    char head[2 * VARINT_MAX];
    slice sender = slice_between(head, varint_put(varint_put(head, from->identity.cluster), from->identity.member));
    char *message = mem_alloc(to->env, sender.len + rest.len);
    node_receive(to, slice_between(message, slice_copy(slice_copy(message, sender), rest)));
    mem_free(to->env, message);
}

FUZZ(input) {
    static struct peer all[NODES];
    struct env env = quiet_env();
    struct node_options options = {.election_ms = 300};
    seating_parse(S("1@node:1,2@node:2,3@node:3"), &options.peers, &(struct fault){""});
    for (struct peer *peer = all; peer < all + NODES; peer++) {
        peer->all = all;
        peer->host = (struct node_host){&env,
                                        memory_disk_open(&env, GIB),
                                        &surroundings.workers.workers,
                                        &peer->broker.store,
                                        open_broker,
                                        serve,
                                        close_broker,
                                        send_message,
                                        is_congested};
        options.id++;
        node_start(&peer->node, &peer->host, &options, env.now_ms);
    }
    size_t ticks_left = TICKS_MAX;
    for (struct step step; step_take(&input, &step);) {
        size_t ticks = MIN(step.control / (NODES * NODES), ticks_left);
        run_for(all, ticks);
        ticks_left -= ticks;
        intrude(&all[step.control % NODES].node, &all[step.control / NODES % NODES].node, step.bytes);
    }
    run_for(all, 3);
    for (struct peer *peer = all; peer < all + NODES; peer++) node_stop(&peer->node);
    for (struct peer *peer = all; peer < all + NODES; peer++) {
        buf_free(&env, &peer->inbox);
        memory_disk_close(&env, peer->host.disk);
    }
    assert(env.memory_used == 0);
}
