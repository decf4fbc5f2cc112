/* main.c: for each seed, a broker lives and dies many times, and must each time come back as it was after some batch
 * that is no older than the last one it acknowledged.
 *
 * usage: simulation FIRST_SEED COUNT [verbose | without-sync=journal|pack|state|folder] */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "sim.h"

enum { LIVES = 25, STEPS_MAX = 400 };

static struct {
    uint64_t crashes, in_recovery, in_checkpoint, in_reclaiming, checkpoints, full_writes, failed_syncs, flips,
        flips_reported;
} totals;

static void on_log(struct env *env, enum log_level level, const char *line) {
    if (CONTAINER_OF(env, struct sim, env)->verbose) printf("%d %s\n", level, line);
}

static void note_batches(struct sim *sim) {
    while (sim->last_batch < sim->broker.store.journal.cut) {
        CHECK(sim, ++sim->last_batch - sim->first_batch < BATCHES_MAX);
        sim->history[sim->last_batch - sim->first_batch] = sim->model;
    }
}

static void close_broker(struct sim *sim) {
    store_stop(&sim->broker.store);
    for (size_t i = 0; i < COUNT_OF(sim->readers); i++) reader_release(&sim->broker.store, &sim->readers[i]);
    queues_end_life(sim);
    keyspace_free(&sim->keyspace);
    broker_free(&sim->broker);
    CHECK(sim, sim->env.memory_used == 0);
    totals.checkpoints += sim->broker.store.stats.checkpoints;
}

static bool open_broker(struct sim *sim, struct inspector *inspector) {
    broker_init(&sim->broker, &sim->env, &sim->disk.disk, &sim->workers.workers, &sim->options);
    keyspace_init(&sim->keyspace, &sim->broker);
    queues_begin_life(sim);
    if (broker_recover(&sim->broker, inspector)) return true;
    close_broker(sim);
    return false;
}

static void revive(struct sim *sim, bool lost_power) {
    fake_disk_revive(&sim->disk, lost_power);
    sim->env.now_ms += below(&sim->dice, 500);
}

/* Recovery may itself be cut short any number of times. */
static void recover(struct sim *sim, uint64_t acknowledged) {
    sim->acknowledged = acknowledged;
    for (;;) {
        if (one_in(&sim->dice, 4)) sim->disk.calls_until_death = 1 + below(&sim->dice, 24);
        uint64_t full_writes = sim->disk.full_writes;
        if (open_broker(sim, NULL)) break;
        if (!sim->disk.dead && sim->disk.full_writes == full_writes) sim_fail(sim, "%s", sim->broker.store.fault.text);
        if (!sim->disk.dead) sim->disk.capacity = GIB;
        totals.crashes += sim->disk.dead;
        totals.in_recovery += sim->disk.dead;
        revive(sim, sim->options.store.sync == SYNC_ALWAYS && one_in(&sim->dice, 2));
    }
    uint64_t recovered = store_committed(&sim->broker.store);
    if (sim->verbose) printf("acknowledged %" PRIu64 ", recovered %" PRIu64 "\n", acknowledged, recovered);
    CHECK(sim, recovered >= acknowledged && recovered <= sim->last_batch);
    sim->model = sim->history[recovered - sim->first_batch];
    sim->history[0] = sim->model;
    sim->first_batch = sim->last_batch = recovered;
    sim->disk.calls_until_death = 0;
    size_t unreadable = check_against_model(sim);
    CHECK(sim, unreadable == 0 || sim->disk.dead);
}

static void step(struct sim *sim) {
    struct dice *dice = &sim->dice;
    struct store *store = &sim->broker.store;
    for (uint64_t left = below(dice, 4); left > 0; left--) (one_in(dice, 2) ? operate : operate_on_queues)(sim);
    sim->env.now_ms += one_in(dice, 16) ? below(dice, 2500) : below(dice, 3);
    if (one_in(dice, 64) && store->checkpoint.phase == CHECKPOINT_IDLE) {
        checkpoint_begin(store, one_in(dice, 3));
        note_batches(sim);
    }
    if (one_in(dice, 200)) sim->disk.capacity = fake_disk_bytes(&sim->disk, "") + below(dice, 128 * KIB);
    if (one_in(dice, 40)) sim->disk.capacity = GIB;
    broker_work(&sim->broker);
    note_batches(sim);
    for (uint64_t left = below(dice, 12); left > 0; left--) fake_workers_run_one(&sim->workers);
    for (uint64_t left = below(dice, 6); left > 0; left--) fake_workers_finish_one(&sim->workers);
}

/* Returns the last batch that must survive. */
static uint64_t live_and_die(struct sim *sim) {
    struct dice *dice = &sim->dice;
    struct store *store = &sim->broker.store;
    if (!one_in(dice, 4)) sim->disk.calls_until_death = 1 + below(dice, 400);
    if (one_in(dice, 10)) sim->disk.syncs_until_failure = 1 + below(dice, 60);
    for (uint64_t left = below(dice, STEPS_MAX); left > 0 && !sim->disk.dead && !store->failed; left--) step(sim);
    CHECK(sim, check_against_model(sim) == 0 || sim->disk.dead || sim->disk.sync_failed);

    sim->disk.dead |= !one_in(dice, 8); /* Otherwise it is asked to stop. */
    totals.crashes += sim->disk.dead;
    totals.in_checkpoint += sim->disk.dead && store->checkpoint.phase != CHECKPOINT_IDLE;
    totals.in_reclaiming += sim->disk.dead && store->reclaim.sweeping;
    store_stop(store);
    note_batches(sim);
    CHECK(sim, store->failed || !sim->disk.sync_failed);
    bool lost_power = !one_in(dice, 3), lost_writes = lost_power || store->failed;
    uint64_t acknowledged =
        sim->options.store.sync == SYNC_ALWAYS || !lost_writes ? store_committed(store) : sim->first_batch;
    close_broker(sim);
    revive(sim, lost_power);
    return acknowledged;
}

static void let_time_pass(struct sim *sim) {
    for (int tick = 0; tick < 50; tick++) { /* Until well after the last key has expired. */
        sim->env.now_ms += 700;
        do {
            broker_work(&sim->broker);
            store_settle(&sim->broker.store);
        } while (broker_has_work(&sim->broker));
    }
    CHECK(sim, !sim->broker.store.failed);
}

/* Once all is quiet, the packs may hold little more than what is live. */
static void check_disk_is_given_back(struct sim *sim) {
    const struct store *store = &sim->broker.store;
    CHECK(sim, store_next_due(store) == NEVER);
    uint64_t allowed = sim->options.store.checkpoint_bytes / 16 + store->checkpoint.state_bytes;
    LIST_EACH (pack, &store->packs.all, struct pack, link)
        if (pack->blocks || pack == store->packs.open)
            allowed += pack == store->packs.open ? pack->size : 2 * pack->live_bytes + 2 * DISK_BLOCK;
    CHECK(sim, fake_disk_bytes(&sim->disk, PACK_PREFIX) <= allowed);
}

struct salvage {
    struct inspector inspector;
    struct sim *sim;
    struct file_name flipped;
    bool reported;
};

static void on_damage(struct inspector *inspector, const char *file, uint64_t position, const char *what) {
    struct salvage *salvage = CONTAINER_OF(inspector, struct salvage, inspector);
    if (strcmp(file, salvage->flipped.text) != 0)
        sim_fail(salvage->sim, "%s at %" PRIu64 " is sound, but: %s", file, position, what);
    salvage->reported = true;
}

static void on_loss(struct inspector *inspector, struct object *object, uint64_t messages) {
    (void)object, (void)messages;
    struct salvage *salvage = CONTAINER_OF(inspector, struct salvage, inspector);
    CHECK(salvage->sim, salvage->reported);
}

static void on_orphan(struct inspector *inspector, uint64_t id) {
    topic_adopt(CONTAINER_OF(inspector, struct salvage, inspector)->sim->broker.default_namespace, id);
}

/* A flipped bit stops the start, fails a read or does not matter. It is never served, and a salvage gets past it. */
static void check_damage_is_reported(struct sim *sim) {
    struct salvage salvage = {{true, on_damage, on_loss, on_orphan}, sim, fake_disk_flip_bit(&sim->disk)};
    uint64_t bytes = fake_disk_bytes(&sim->disk, JOURNAL_PREFIX);
    bool noticed = !open_broker(sim, NULL);
    if (noticed) {
        CHECK(sim, strstr(sim->broker.store.fault.text, salvage.flipped.text));
        CHECK(sim, fake_disk_bytes(&sim->disk, JOURNAL_PREFIX) == bytes);
    } else {
        noticed = check_against_model(sim) > 0;
        close_broker(sim);
    }
    totals.flips++;
    totals.flips_reported += noticed;

    if (!open_broker(sim, &salvage.inspector)) {
        CHECK(sim, strstr(sim->broker.store.fault.text, "format version")); /* In a file of one frame, who can tell? */
        return;
    }
    store_verify(&sim->broker.store);
    CHECK(sim, salvage.reported || !noticed);
    close_broker(sim);
    CHECK(sim, open_broker(sim, NULL));
    check_bodies_are_genuine(sim);
    if (!noticed || strcmp(salvage.flipped.text, STATE_FILE) == 0) CHECK(sim, check_against_model(sim) == 0);
    close_broker(sim);
}

static void run_seed(struct sim *sim, uint64_t seed, const char *ignored_sync) {
    static const struct retention_rule rule = {{"d", 1}, RETAIN_COUNT, CAPPED_COUNT};
    struct dice *dice = &sim->dice;
    seed_note(seed);
    sim->seed = dice->state = seed;
    sim->env = (struct env){.now_ms = 1800000000000, .log = on_log, .hash_key = {(uint8_t)seed}};
    sim->options = (struct broker_options){.memory_limit = GIB, .retention_rules = &rule, .retention_rule_count = 1};
    sim->options.store = (struct store_options){
        .sync = one_in(dice, 8) ? (enum sync_mode)(1 + below(dice, 2)) : SYNC_ALWAYS,
        .sync_interval_ms = 200,
        .disk_reserve = 32 * KIB,
        .checkpoint_bytes = one_in(dice, 4) ? 2 * MIB : 32 * KIB << below(dice, 4),
        .new_bytes = KIB << below(dice, 6),
        .clean_bytes = 512U << below(dice, 6),
        .block_bytes = 256U << below(dice, 6),
        .slice_bytes = 128U << below(dice, 6),
        .chunk_rows = 2 + below(dice, 8),
    };
    fake_disk_init(&sim->disk, dice);
    sim->disk.ignored_sync = ignored_sync;
    sim->disk.on_call = fake_workers_interleave;
    sim->disk.context = &sim->workers;
    sim->first_batch = sim->last_batch = 0;
    sim->history[0] = (struct model){0};
    memset(sim->sightings, 0, sizeof sim->sightings);

    recover(sim, 0);
    for (int life = 0; life < LIVES || sim->disk.dead; life++) recover(sim, live_and_die(sim));
    sim->disk.capacity = GIB;
    let_time_pass(sim);
    check_disk_is_given_back(sim);
    check_queues(sim, true);
    for (int left = 40; left > 0; left--) operate(sim);
    close_broker(sim);
    check_damage_is_reported(sim);
    totals.full_writes += sim->disk.full_writes;
    totals.failed_syncs += sim->disk.failed_syncs;
    fake_disk_free(&sim->disk);
}

int main(int argc, char **argv) {
    static struct sim sim;
    uint64_t first, count;
    if (argc < 3 || !parse_u64(slice_of(argv[1]), &first) || !parse_u64(slice_of(argv[2]), &count)) {
        fputs("usage: simulation FIRST_SEED COUNT [verbose | without-sync=journal|pack|state|folder]\n", stderr);
        return 2;
    }
    const char *ignored_sync = argc > 3 ? strchr(argv[3], '=') : NULL;
    sim.verbose = argc > 3 && !ignored_sync;
    fake_workers_init(&sim.workers, &sim.dice);
    for (uint64_t seed = first; seed < first + count; seed++)
        run_seed(&sim, seed, ignored_sync ? ignored_sync + 1 : NULL);
    printf("%" PRIu64 " crashes (%" PRIu64 " in recovery, %" PRIu64 " in a checkpoint, %" PRIu64
           " while reclaiming), %" PRIu64 " checkpoints, %" PRIu64 " writes to a full disk, %" PRIu64
           " failed syncs, %" PRIu64 " flipped bits (%" PRIu64 " in live data, all reported)\n",
           totals.crashes, totals.in_recovery, totals.in_checkpoint, totals.in_reclaiming, totals.checkpoints,
           totals.full_writes, totals.failed_syncs, totals.flips, totals.flips_reported);
    return 0;
}
