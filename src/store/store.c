#include "store/store.h"

#include <inttypes.h>

enum {
    TICK_MS = 100,
    RESTING_MS = 5000, /* Every delay in the store is shorter, so after this long there is nothing to tick for. */
};

const char *const sync_mode_names[] = {[SYNC_ALWAYS] = "always", [SYNC_INTERVAL] = "interval", [SYNC_OFF] = "off"};

void store_init(struct store *store, struct env *env, struct disk *disk, struct workers *workers,
                const struct store_options *options) {
    *store = (struct store){
        .env = env,
        .disk = disk,
        .workers = workers,
        .options = *options,
        .next_object_id = OBJECT_FIRST_FREE,
        .journal = {.writer.file = NO_FILE, .cut_ms = env->now_ms},
        .checkpoint = {.epoch = 1,
                       .published_epoch = 1,
                       .file.handle = NO_FILE}, /* Stray packs count as emptied in 0. */
        .packs = {.next_id = 1, .file = NO_FILE},
        .active_ms = env->now_ms,
    };
    struct link *lists[] = {&store->backlogs,          &store->checkpoint.units, &store->checkpoint.owed,
                            &store->packs.all,         &store->packs.gathered,   &store->cache.open,
                            &store->cache.full,        &store->cache.clean,      &store->reclaim.unswept,
                            &store->cache.outlines.all};
    for (size_t i = 0; i < COUNT_OF(lists); i++) list_init(lists[i]);
    lane_init(&store->journal.lane, store, CREW_JOURNAL);
    lane_init(&store->packs.lane, store, CREW_PACKS);
    lane_init(&store->removals, store, CREW_PACKS);
}

void store_create(struct store *store, struct object *parent, bool transient, const struct record *record) {
    store->unjournaled = transient || parent->unit.transient;
    if (!store->unjournaled && !store->options.in_memory) {
        journal_begin_batch(&store->journal);
        builder_add(store->env, &store->journal.filling, parent->id, record);
        store->journaled_count++;
    }
    unit_touch(store, &parent->unit);
    bool applied = parent->unit.class->apply(parent, record);
    assert(applied);
    (void)applied;
}

void store_change(struct store *store, struct object *object, const struct record *record) {
    store_create(store, object, false, record);
}

bool store_lags(const struct store *store, bool producing) {
    size_t slack = store->options.new_bytes / 2;
    if (store->journal.filling.length + store->journal.queued_bytes > slack) return true;
    if (producing && reclaim_lags(store)) return true;
    /* Gathered blocks wait for company, so they hold nobody up unless a write is under way. */
    return producing && !lane_idle(&store->packs.lane) &&
           store->cache.new_bytes + store->cache.writing_bytes > store->options.new_bytes + slack;
}

static bool is_stuck(const struct store *store) {
    return store->journal.lane.stuck || store->packs.lane.stuck || store->removals.stuck;
}

static void retry(struct store *store) {
    lane_retry(&store->journal.lane);
    lane_retry(&store->packs.lane);
    lane_retry(&store->removals);
}

static void tick(struct store *store) {
    store->ticked_ms = store->env->now_ms;
    space_is_low(store);
    retry(store);
    journal_tick(store);
    packs_tick(store);
    reclaim_tick(store);
    checkpoint_tick(store);
    if (store->env->now_ms - store->active_ms >= RESTING_MS / 2) cache_shrink(store, 0);
}

bool store_work(struct store *store) {
    if (store->failed) return false;
    journal_work(store);
    uint64_t began_us = monotonic_us();
    if (store->env->now_ms - store->ticked_ms >= TICK_MS) tick(store);
    bool more = reclaim_work(store);
    cache_work(store);
    more |= checkpoint_work(store);
    uint64_t took_us = monotonic_us() - began_us;
    store->stats.longest_work_us = MAX(store->stats.longest_work_us, took_us);
    return more;
}

uint64_t store_next_due(const struct store *store) {
    bool unmarked = store->options.sync != SYNC_OFF && store->journal.marked < store->journal.cut;
    bool resting = store->ticked_ms >= store->active_ms + RESTING_MS && !unmarked && !store->space.low;
    return resting ? NEVER : MIN(store->ticked_ms, store->env->now_ms) + TICK_MS;
}

static bool is_moving(const struct lane *lane) { return !lane_idle(lane) && !lane->stuck; }

bool store_has_jobs(const struct store *store) {
    return is_moving(&store->journal.lane) || is_moving(&store->packs.lane) || is_moving(&store->removals) ||
           store->cache.loads > 0 || store->cache.read_aheads > 0 || store->held_reads > 0;
}

void store_settle(struct store *store) {
    for (;;) {
        if (store_work(store)) continue;
        if (!store_has_jobs(store)) return;
        store->workers->wait(store->workers);
    }
}

void store_stop(struct store *store) {
    bool running = store->phase == STORE_RUNNING; /* A second call only waits. */
    store->phase = STORE_STOPPING;
    if (running && !store->failed) {
        if (!store->replica) journal_cut(store); /* There it could not be committed any more. */
        journal_mark(store);
    }
    while (is_stuck(store) || store_has_jobs(store)) {
        retry(store); /* One last time: a full disk is now a failure. */
        store->workers->wait(store->workers);
    }
    reader_release(store, &store->reclaim.reader);
}

void store_free(struct store *store) {
    outlines_shrink(store, 0);
    packs_free(store);
    checkpoint_free(store);
    journal_free(store);
    mem_free(store->env, store->members.encoded.ptr);
}

uint64_t store_disk_bytes(const struct store *store) {
    return journal_disk_bytes(&store->journal) + packs_disk_bytes(&store->packs) + store->checkpoint.state_bytes;
}

void store_fail(struct store *store, const char *file, int error) {
    if (!store->failed) fail(&store->fault, "cannot write %s/%s: %s", store->disk->path, file, strerror(error));
    store->failed = true;
}

void store_abandon(struct store *store, const char *why) {
    if (store->failed) return;
    fail(&store->fault, "%s", why);
    store->failed = store->abandoned = true;
}

void store_note_damage(struct store *store, const char *file, uint64_t position, const char *what) {
    if (store->inspector)
        store->inspector->damage(store->inspector, file, position, what);
    else
        env_log(store->env, LOG_ERROR,
                "cannot read %s/%s at offset %" PRIu64 ": %s; `weir check` lists what is affected", store->disk->path,
                file, position, what);
}

void store_note_loss(struct store *store, struct object *object, uint64_t messages) {
    if (store->inspector) store->inspector->loss(store->inspector, object, messages);
}

void store_close_file(struct store *store, int *file) {
    if (*file != NO_FILE) store->disk->close(store->disk, *file);
    *file = NO_FILE;
}
