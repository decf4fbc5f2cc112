/* machine.c: what a server does for its node. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "world.h"

static struct machine *machine_of(struct node_host *host) { return CONTAINER_OF(host, struct machine, host); }

static void on_log(struct env *env, enum log_level level, const char *line) {
    struct machine *machine = CONTAINER_OF(env, struct machine, env);
    struct world *world = machine->world;
    (void)level;
    world->totals.copies += strstr(line, "fetched a copy") != NULL;
    world->totals.truncations += strstr(line, "never committed") != NULL;
    world->totals.repairs += strstr(line, "now waits for a copy") != NULL;
    if (world->verbose) printf("%" PRIu64 " node %" PRIu32 ": %s\n", world->now_ms, machine->id, line);
}

static void close_broker(struct node_host *host) {
    struct machine *machine = machine_of(host);
    store_stop(&machine->broker.store);
    if (machine->serves) clients_end(machine);
    machine->serves = false;
    broker_free(&machine->broker);
}

static enum opened open_broker(struct node_host *host, struct replica *replica, struct fault *fault) {
    struct machine *machine = machine_of(host);
    broker_init(&machine->broker, host->env, host->disk, host->workers, &machine->world->options);
    host->store->replica = replica;
    if (store_recover(host->store, NULL)) return OPENED;
    *fault = host->store->fault;
    close_broker(host);
    return host->store->damaged ? OPEN_FOUND_DAMAGE : OPEN_FAILED;
}

static bool is_outdated(const struct machine *machine) {
    for (const struct machine *other = machine->world->machines; other < machine->world->machines + MACHINES; other++)
        if (other->node.identity.term > machine->node.identity.term) return true;
    return false;
}

static void serve(struct node_host *host) {
    struct machine *machine = machine_of(host);
    if (!is_outdated(machine)) check_all_is_kept(machine);
    broker_start(&machine->broker);
    machine->serves = true;
    clients_begin(machine);
}

/* A machine's port is its id. */
static struct wire *wire_to(struct machine *from, const struct node_address *to) {
    return &from->world->machines[strtoul(strchr(to->text, ':') + 1, NULL, 10) - 1].from[from->id - 1];
}

static void send_message(struct node_host *host, const struct node_address *to, slice head, slice body) {
    struct machine *machine = machine_of(host);
    struct world *world = machine->world;
    struct wire *wire = wire_to(machine, to);
    if (wire->is_cut || machine->disk.dead) return;
    add_be(&world->env, &wire->messages, world->now_ms + below(&world->dice, wire->delay_ms + 1), 8);
    add_be(&world->env, &wire->messages, head.len + body.len, 4);
    buf_add(&world->env, &wire->messages, head);
    buf_add(&world->env, &wire->messages, body);
}

static bool is_congested(struct node_host *host, const struct node_address *to) {
    return buf_len(&wire_to(machine_of(host), to)->messages) > 64 * KIB;
}

static void install_disk(struct machine *machine) {
    fake_disk_init(&machine->disk, &machine->world->dice);
    machine->disk.ignored_sync = machine->world->ignored_sync;
    machine->disk.on_call = fake_workers_interleave;
    machine->disk.context = &machine->workers;
}

void machine_init(struct machine *machine, struct world *world, uint32_t id) {
    memset(machine, 0, sizeof *machine);
    machine->world = world;
    machine->id = id;
    machine->env = (struct env){.now_ms = 1800000000000, .log = on_log};
    machine->host = (struct node_host){&machine->env,          &machine->disk.disk, &machine->workers.workers,
                                       &machine->broker.store, open_broker,         serve,
                                       close_broker,           send_message,        is_congested};
    fake_workers_init(&machine->workers, &world->dice);
    install_disk(machine);
}

void machine_wipe(struct machine *machine) {
    fake_disk_free(&machine->disk);
    install_disk(machine);
}

static void check_running(struct machine *machine) {
    if (machine->disk.dead) machine_stop(machine, true, one_in(&machine->world->dice, 2));
    if (machine->is_up && machine->node.failed)
        world_fail(machine->world, "node %" PRIu32 ": %s", machine->id, machine->node.fault.text);
}

void machine_start(struct machine *machine) {
    struct node_options options = {machine->id, .election_ms = 300};
    if (machine->is_up) return;
    for (uint32_t id = 1; id <= MACHINES; id++) {
        if (id > machine->world->founders && id != machine->id) continue;
        struct chair *chair = &options.peers.at[options.peers.count++];
        chair->member = id;
        snprintf(chair->address.text, sizeof chair->address.text, "sim:%" PRIu32, id);
    }
    for (size_t i = 0; i < MACHINES; i++) buf_clear(&machine->from[i].messages);
    machine->is_up = true;
    node_start(&machine->node, &machine->host, &options, machine->clock_ms);
    check_running(machine);
}

void machine_stop(struct machine *machine, bool crashes, bool loses_power) {
    struct world *world = machine->world;
    if (!machine->is_up) return;
    machine->disk.dead |= crashes;
    node_stop(&machine->node);
    machine->is_up = false;
    CHECK(world, machine->env.memory_used == 0);
    fake_disk_revive(&machine->disk, loses_power);
    for (struct machine *other = world->machines; other < world->machines + MACHINES; other++)
        if (other->is_up && !loses_power) node_note_hang_up(&other->node, machine->id);
}

static void receive(struct machine *machine, struct wire *wire) {
    struct world *world = machine->world;
    for (struct cursor in; in = (struct cursor){buf_slice(&wire->messages)}, in.rest.len > 0;) {
        if (take_be(&in, 8) > world->now_ms) return;
        slice message = take_sized(&in, 4);
        node_receive(&machine->node, message);
        buf_consume(&wire->messages, 12 + message.len);
    }
}

void machine_turn(struct machine *machine, bool has_clients) {
    struct world *world = machine->world;
    if (!machine->is_up || world->now_ms < machine->paused_until_ms) return;
    for (uint64_t left = below(&world->dice, 16); left > 0; left--) fake_workers_run_one(&machine->workers);
    for (uint64_t left = below(&world->dice, 6); left > 0; left--) fake_workers_finish_one(&machine->workers);
    for (size_t i = 0; i < MACHINES; i++) receive(machine, &machine->from[i]);
    if (machine->serves && has_clients) clients_act(machine);
    node_work(&machine->node, machine->clock_ms);
    if (machine->serves)
        broker_work(&machine->broker);
    else if (machine->node.life.has_store)
        store_work(&machine->broker.store);
    if (machine->serves && !machine->disk.dead) clients_hear(machine);
    check_running(machine);
}

void machine_free(struct machine *machine) {
    machine_stop(machine, false, false);
    fake_disk_free(&machine->disk);
    for (size_t i = 0; i < MACHINES; i++) buf_free(&machine->world->env, &machine->from[i].messages);
}
