/* world.h: real nodes and brokers, on fake disks, clocks and wires. */
#pragma once

#include "cluster/node.h"
#include "core/queue/receivers.h"
#include "sim/fake_disk.h"
#include "sim/fake_workers.h"
#include "sim/seed.h"

enum { MACHINES = 6, OFFSETS_MAX = 1 << 16, PROMISES_MAX = 4096 };

/* Something that a client will be told once its batch is committed. */
struct promise {
    enum { STORED, DELIVERED, ACKNOWLEDGED_FOR_GOOD } what;
    uint64_t batch, offset, body;
};

struct wire {
    struct buf messages; /* Each: when it arrives, u64; its length, u32; its bytes. */
    uint64_t delay_ms;
    bool is_cut;
};

struct machine {
    struct world *world;
    uint32_t id;
    bool is_up, serves;
    uint64_t paused_until_ms, clock_ms; /* Its own clock, which can jump. */
    struct env env;
    struct fake_disk disk;
    struct fake_workers workers;
    struct node_host host;
    struct node node;
    struct broker broker;
    struct wire from[MACHINES];

    struct topic *topic;
    struct tray tray;
    struct receiver receiver;
    struct promise promises[PROMISES_MAX];
    size_t promise_count;
    uint64_t held[64]; /* Offsets that its consumer has seen, and not yet acknowledged. */
    size_t held_count;
};

struct world {
    uint64_t seed, now_ms;
    struct dice dice;
    struct env env;
    bool verbose;
    const char *ignored_sync; /* These two plant a bug. */
    bool skips_quorum;
    struct broker_options options;
    size_t founders;
    struct machine machines[MACHINES];

    /* All that clients have been told. */
    uint64_t bodies[OFFSETS_MAX]; /* Or 0. */
    bool acknowledged[OFFSETS_MAX];
    uint64_t end, last_body;
    struct {
        uint64_t stored, delivered, leaders, copies, truncations, repairs, faults;
    } totals;
};

#define CHECK(world, condition) ((condition) ? (void)0 : world_fail(world, "%s:%d: %s", __func__, __LINE__, #condition))
#define world_fail(world, ...) seed_fail((world)->seed, __VA_ARGS__)

/* machine.c */
void machine_init(struct machine *machine, struct world *world, uint32_t id);
void machine_wipe(struct machine *machine);
void machine_start(struct machine *machine);
void machine_stop(struct machine *machine, bool crashes, bool loses_power);
void machine_turn(struct machine *machine, bool has_clients);
void machine_free(struct machine *machine);

/* clients.c */
void clients_begin(struct machine *machine);
void clients_act(struct machine *machine);
void clients_hear(struct machine *machine); /* What the gate lets through. */
void clients_end(struct machine *machine);
void check_all_is_kept(struct machine *machine);
