#include "store/checkpoint.h"

#include <errno.h>

#include "store/store.h"

enum { FRAMES_QUEUED_MAX = 8, QUIET_MS = 1000, TIDY_EVERY_MS = 1000 };

struct state_write {
    struct task task;
    struct frame_builder builder;
    struct frame_head head;
    uint64_t position;
    struct state_file *file;
};

static struct state_write *write_of(struct task *task) { return CONTAINER_OF(task, struct state_write, task); }

/* Waiting for room would hold on to the very room that consumers need to make some. */
static int abandon(struct state_file *file, struct disk *disk) {
    if (file->handle != NO_FILE) disk->close(disk, file->handle);
    *file = (struct state_file){.handle = NO_FILE, .abandoned = true};
    return disk->remove(disk, NEW_STATE_FILE);
}

/* Each frame is written twice. Nothing else says what the packs hold, so one bad sector here must not cost it all. */
static int run_frame(struct task *task, struct disk *disk) {
    struct state_write *write = write_of(task);
    struct state_file *file = write->file;
    int error = 0;
    if (write->position == 0) {
        file->abandoned = false;
        error = disk->remove(disk, NEW_STATE_FILE);
        if (!error) error = disk->open(disk, NEW_STATE_FILE, DISK_WRITE, &file->handle);
    }
    if (file->abandoned) return 0;
    size_t size = builder_disk_size(&write->builder);
    builder_seal(&write->builder, write->head);
    for (size_t copy = 0; copy < 2 && !error; copy++)
        error = disk->write(disk, file->handle, write->builder.data, size, write->position + copy * size);
    return error == ENOSPC ? abandon(file, disk) : error;
}

static void on_frame_written(struct task *task, struct store *store) {
    store->checkpoint.frames_queued--;
    builder_free(store->env, &write_of(task)->builder);
    mem_free(store->env, write_of(task));
}

static struct state_write *new_write(struct store *store, int (*run)(struct task *, struct disk *),
                                     void (*done)(struct task *, struct store *)) {
    struct state_write *write = mem_alloc(store->env, sizeof *write);
    *write = (struct state_write){.task = {.run = run, .done = done, .file = file_named(NEW_STATE_FILE)},
                                  .file = &store->checkpoint.file};
    return write;
}

static void write_frame(struct store *store) {
    struct checkpoint *checkpoint = &store->checkpoint;
    struct state_write *write = new_write(store, run_frame, on_frame_written);
    if (!checkpoint->builder.data) builder_grow(store->env, &checkpoint->builder, 0);
    write->builder = checkpoint->builder;
    write->head =
        (struct frame_head){.kind = FRAME_STATE, .salt = checkpoint->salt, .index = ++checkpoint->frame_count};
    write->position = checkpoint->position;
    checkpoint->builder = (struct frame_builder){0};
    checkpoint->position += 2 * builder_disk_size(&write->builder);
    checkpoint->frames_queued++;
    lane_submit(&store->packs.lane, &write->task);
}

void store_save(struct store *store, uint64_t object, const struct record *record) {
    struct frame_builder *builder = &store->checkpoint.builder;
    if (builder->length >= store->options.slice_bytes) write_frame(store);
    builder_add(store->env, builder, object, record);
}

void checkpoint_save(struct store *store, struct unit *unit) {
    unit->epoch = store->checkpoint.epoch;
    list_move_last(&store->checkpoint.units, &unit->link);
    if (store->phase == STORE_RUNNING && unit->class->save && !unit->transient) unit->class->save(unit, store);
}

/* The first sync of the folder makes the new packs' names durable before the state file that needs them. */
static int run_publish(struct task *task, struct disk *disk) {
    if (write_of(task)->file->abandoned) return 0;
    int *file = &write_of(task)->file->handle, error = disk->sync(disk, *file);
    if (!error) error = disk->sync_folder(disk);
    if (!error) error = disk->rename(disk, NEW_STATE_FILE, STATE_FILE);
    if (!error) error = disk->sync_folder(disk);
    if (error) return error;
    disk->close(disk, *file);
    *file = NO_FILE;
    return 0;
}

static void on_published(struct task *task, struct store *store) {
    struct checkpoint *checkpoint = &store->checkpoint;
    if (!task->error) {
        checkpoint->phase = CHECKPOINT_IDLE;
        checkpoint->ended_ms = store->active_ms = store->env->now_ms;
    }
    if (checkpoint->file.abandoned) {
        space_exhausted(store);
    } else if (!task->error) {
        checkpoint->published_epoch = checkpoint->epoch;
        checkpoint->state_bytes = checkpoint->position;
        store->stats.checkpoints++;
        checkpoint->published = checkpoint->saving;
        journal_retire(store, !checkpoint->tidying);
        packs_remove_dead(store);
    }
    mem_free(store->env, write_of(task));
}

void checkpoint_begin(struct store *store, bool tidying) {
    struct checkpoint *checkpoint = &store->checkpoint;
    journal_roll(store, !tidying);
    store->journal.recent_bytes = 0;
    checkpoint->phase = CHECKPOINT_SAVING;
    checkpoint->epoch++;
    checkpoint->saving.index = store->journal.cut;
    checkpoint->salt = random_u64();
    checkpoint->frame_count = checkpoint->position = 0;
    checkpoint->tidying = tidying;
    list_splice(&checkpoint->owed, &checkpoint->units);
    store_save(store, 0, RECORD(STATE_HEAD, {checkpoint->saving.index, store->next_object_id, store->journal.term}));
    if (store->members.index)
        store_save(store, 0, RECORD(STORE_MEMBERS, {store->members.index}, {store->members.encoded}));
}

static bool may_save(const struct checkpoint *checkpoint) {
    return checkpoint->phase == CHECKPOINT_SAVING && checkpoint->frames_queued < FRAMES_QUEUED_MAX;
}

/* A slice ends when a frame is full, or after enough units to fill one with small records. */
static void save_slice(struct store *store) {
    struct checkpoint *checkpoint = &store->checkpoint;
    uint64_t frame_count = checkpoint->frame_count;
    for (size_t left = store->options.slice_bytes / 128; left > 0 && checkpoint->frame_count == frame_count; left--) {
        struct unit *unit = LIST_FRONT(&checkpoint->owed, struct unit, link);
        if (unit) {
            checkpoint_save(store, unit);
            continue;
        }
        packs_seal(store);
        checkpoint->saving.pack_end = store->packs.next_id;
        write_frame(store);
        write_frame(store); /* An empty frame ends the file. */
        checkpoint->phase = CHECKPOINT_SAVED;
    }
}

static bool may_begin(const struct store *store) {
    return store->checkpoint.phase == CHECKPOINT_IDLE && !(store->replica && store->replica->frozen);
}

static bool may_publish(const struct store *store) {
    uint64_t index = store->checkpoint.saving.index;
    return store->checkpoint.phase == CHECKPOINT_SAVED && journal_rolled(&store->journal, index) &&
           store_committed(store) >= index && store->file_holds == 0;
}

bool checkpoint_work(struct store *store) {
    struct checkpoint *checkpoint = &store->checkpoint;
    uint64_t grown = MAX(store->journal.recent_bytes,
                         store->packs.open ? store->packs.open->size / 2 : 0); /* Transient topics fill packs only. */
    if (may_begin(store) && grown > MAX(store->options.checkpoint_bytes, 2 * checkpoint->state_bytes))
        checkpoint_begin(store, false);
    if (may_save(checkpoint)) save_slice(store);
    if (may_publish(store)) {
        checkpoint->phase = CHECKPOINT_PUBLISHING;
        lane_submit(&store->packs.lane, &new_write(store, run_publish, on_published)->task);
    }
    return may_save(checkpoint);
}

/* Only a checkpoint gives disk back, so begin one when it would free clearly more than it writes. */
void checkpoint_tick(struct store *store) {
    const struct checkpoint *checkpoint = &store->checkpoint;
    uint64_t now_ms = store->env->now_ms;
    if (!may_begin(store) || now_ms - checkpoint->ended_ms < TIDY_EVERY_MS) return;
    uint64_t cost = MIN(checkpoint->state_bytes, 2 * store->env->memory_used), gain = packs_dead_bytes(&store->packs);
    bool tidying = store->space.low || now_ms - store->journal.cut_ms >= QUIET_MS;
    if (tidying) gain += journal_disk_bytes(&store->journal) - journal_kept_bytes(store);
    if (tidying && store->journal.cut > checkpoint->saving.index) gain += checkpoint->state_bytes - cost;
    bool pressed = store->space.tight && store->journal.cut > checkpoint->saving.index;
    if (pressed || gain > cost + store->options.checkpoint_bytes / 16) checkpoint_begin(store, tidying);
}

void checkpoint_free(struct store *store) {
    store_close_file(store, &store->checkpoint.file.handle);
    builder_free(store->env, &store->checkpoint.builder);
}
