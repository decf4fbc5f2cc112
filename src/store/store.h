/* store.h: durable state. Every change is a record that is applied at once and journaled; a checkpoint now and then
 * lets the journal go.
 *
 * Threads: one thread calls everything, and never waits for the disk, but in store_recover and store_stop.
 * Its loop: run commands; store_work; let out the output that store_committed allows; sleep until a job is done,
 * input arrives or store_next_due. */
#pragma once

#include "store/cache.h"
#include "store/checkpoint.h"
#include "store/journal.h"
#include "store/object.h"
#include "store/pack.h"
#include "store/reclaim.h"
#include "store/replica.h"
#include "store/space.h"

enum sync_mode {
    SYNC_ALWAYS,   /* Committed means synced. */
    SYNC_INTERVAL, /* Committed means written; a sync follows within sync_interval_ms. */
    SYNC_OFF,      /* Committed means written; only checkpoints and stopping sync. */
};

extern const char *const sync_mode_names[3];

struct store_options {
    enum sync_mode sync;
    uint64_t sync_interval_ms;
    bool in_memory;                /* Its disk will not outlast it, so records are not journaled. */
    uint64_t disk_reserve;         /* 0: 256 MiB, or an eighth of a smaller disk. */
    uint64_t checkpoint_bytes;     /* Of journal between checkpoints. */
    size_t new_bytes, clean_bytes; /* The cache's budgets. */
    size_t block_bytes;
    size_t slice_bytes; /* Of state saved in one turn. */
    size_t chunk_rows;
};

#define STORE_DEFAULTS                                                                                      \
    {                                                                                                       \
        .sync = SYNC_ALWAYS, .sync_interval_ms = 1000, .checkpoint_bytes = 64 * MIB, .new_bytes = 16 * MIB, \
        .clean_bytes = 8 * MIB, .block_bytes = 128 * KIB, .slice_bytes = 128 * KIB, .chunk_rows = 128,      \
    }

/* With one of these, recovery reports damage and goes on past it. */
struct inspector {
    bool repairs; /* Otherwise nothing is written. */
    void (*damage)(struct inspector *, const char *file, uint64_t position, const char *what);
    /* The last damage cost `object` that many messages, or with 0, changes of some other kind. */
    void (*loss)(struct inspector *, struct object *object, uint64_t messages);
    /* Messages were found for an object that was itself lost. Should create one with that id. */
    void (*adopt)(struct inspector *, uint64_t id);
};

struct store {
    struct env *env;
    struct disk *disk;
    struct workers *workers;
    struct store_options options;
    struct inspector *inspector;
    struct replica *replica; /* In a cluster. Set it before store_recover. */
    struct members members;
    size_t file_holds, held_reads; /* The second counts jobs that read held files: a stop waits for them. */
    enum { STORE_RECOVERING, STORE_INSPECTING, STORE_RUNNING, STORE_STOPPING } phase;
    bool in_state_file; /* Recovery is applying its records. */
    bool failed;        /* For good: nothing more will be committed. */
    bool abandoned;     /* It has failed by choice, and what is on disk may be opened again. */
    bool damaged;       /* Recovery or a read has found stored data to be wrong. */
    struct fault fault;

    bool unjournaled; /* The record that is being applied, and so any object that it creates. */
    uint64_t journaled_count;
    struct map objects;
    uint64_t next_object_id;
    struct link backlogs;
    struct journal journal;
    struct checkpoint checkpoint;
    struct packs packs;
    struct cache cache;
    struct reclaim reclaim;
    struct space space;
    struct lane removals; /* Of files. They never wait behind a write that waits for their room. */
    uint64_t active_ms, ticked_ms;
    struct {
        uint64_t journal_bytes, pack_bytes, checkpoints, blocks_read, read_stalls, read_errors;
        struct sync_times sync_times;
        uint64_t longest_work_us; /* The slowest store_work. */
    } stats;
};

/* The order: store_init; begin the objects with fixed ids; store_recover; ...; store_stop, also if recovery failed;
 * end every object; store_free. Nothing that is passed in is owned. */
void store_init(struct store *store, struct env *env, struct disk *disk, struct workers *workers,
                const struct store_options *options);
bool store_recover(struct store *store, struct inspector *inspector); /* If false, store->fault says why. */
void store_stop(struct store *store);                                 /* Commits what it can. */
void store_free(struct store *store);
/* Fails the store, so that the batch that is filling is never written. Recovery is then the way to undo it. */
void store_abandon(struct store *store, const char *why);

/* Journals the record and applies it. It is not durable until store_committed reaches store_newest. */
void store_change(struct store *store, struct object *object, const struct record *record);
/* For a record that creates an object, which can be transient though its parent is not. */
void store_create(struct store *store, struct object *parent, bool transient, const struct record *record);
void store_save(struct store *store, uint64_t object, const struct record *record); /* From a unit's `save`. */

static inline void unit_touch(struct store *store, struct unit *unit) {
    if (unit->epoch != store->checkpoint.epoch) checkpoint_save(store, unit);
}

static inline uint64_t store_newest(const struct store *store) { return store->journal.newest; }

static inline uint64_t store_committed(const struct store *store) { return store->journal.committed; }

/* Whether writers, or just producers, should wait for the disk to catch up. */
bool store_lags(const struct store *store, bool producing);

bool store_work(struct store *store); /* Between commands. Returns whether to call again without sleeping. */

/* Whether to poll rather than sleep: commits are fast and back to back, so waking up would be much of each. */
static inline bool store_commit_is_near(const struct store *store) {
    return store->journal.committed < store->journal.cut && monotonic_us() < store->journal.expected_us;
}

uint64_t store_next_due(const struct store *store);
void store_settle(struct store *store); /* Waits until no work is left that time alone would not bring. */
uint64_t store_disk_bytes(const struct store *store);

/* store_verify.c: reads every block, for an inspector. One that repairs has the damaged ones removed. */
uint64_t store_verify(struct store *store);

/* For the store's own files. */
void store_fail(struct store *store, const char *file, int error);
void store_note_damage(struct store *store, const char *file, uint64_t position, const char *what);
void store_note_loss(struct store *store, struct object *object, uint64_t messages);
void store_close_file(struct store *store, int *file);
bool store_has_jobs(const struct store *store);

static inline size_t small_block_bytes(const struct store *store) { return store->options.block_bytes / 16; }
