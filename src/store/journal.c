#include "store/journal.h"

#include <errno.h>

#include "store/store.h"

enum {
    MARK_AFTER_MS = 100,
    FAST_COMMIT_US = 400,
    BRISK_RUN = 6, /* Commits. Two clients that happen to meet make shorter runs. */
    LARGE_BATCH = 8 << 10,
    SLOW_BATCH = 256 << 10,
    UNCOMMITTED_MAX = 2, /* Batches of a replica. While they travel, the next one grows. */
    BUILDER_KEPT_MAX = 4 << 20
};

struct write {
    struct task task;
    struct journal_writer *writer;
    struct frame_builder builder;
    uint64_t index, term;
    uint64_t file_size, file_used; /* Afterwards. */
    size_t prewrite;
    uint64_t sync_us; /* Afterwards; 0 if there was none. */
    bool sync;
    bool reuse;    /* Rolls only. */
    uint64_t salt; /* Rolls only. */
};

static struct write *write_of(struct task *task) { return CONTAINER_OF(task, struct write, task); }

static struct journal_file *newest_file(const struct journal *journal) {
    size_t count = BUF_COUNT(&journal->files, struct journal_file);
    return count ? BUF_ITEMS(&journal->files, struct journal_file) + count - 1 : NULL;
}

static int sync_timed(struct write *write, struct disk *disk, int file) {
    uint64_t began_us = monotonic_us();
    int error = disk->sync(disk, file);
    uint64_t took_us = monotonic_us() - began_us;
    write->sync_us += MAX(took_us, 1);
    return error;
}

static void count_sync(struct sync_times *times, uint64_t us) {
    size_t bucket = 0;
    while (bucket < SYNC_BUCKETS - 1 && us > sync_bucket_us(bucket)) bucket++;
    times->counts[bucket]++;
    times->total_us += us;
}

static int sync_written(struct write *write, struct disk *disk) {
    struct journal_writer *writer = write->writer;
    int error = writer->synced < writer->written ? sync_timed(write, disk, writer->file) : 0;
    if (!error) writer->synced = writer->written;
    return error;
}

/* Syncing a small write takes a third longer if it also makes the file grow, so zeroes are laid ahead of it. */
static int append_frame(struct write *write, struct journal_writer *writer, struct disk *disk, enum frame_kind kind) {
    builder_seal(&write->builder, (struct frame_head){.kind = (uint16_t)kind,
                                                      .salt = writer->salt,
                                                      .index = write->index,
                                                      .term = write->term,
                                                      .synced = writer->synced});
    size_t size = builder_disk_size(&write->builder);
    uint64_t end = writer->position + size;
    int error = disk->write(disk, writer->file, write->builder.data, size, writer->position);
    if (!error && end > writer->size && size * 8 <= write->prewrite) {
        error = disk->write(disk, writer->file, NULL, write->prewrite, end);
        if (!error) writer->size = end + write->prewrite;
        if (error == ENOSPC) error = 0;
    }
    if (!error && write->sync) error = sync_timed(write, disk, writer->file);
    if (error) return error;
    write->file_used = writer->position = end;
    write->file_size = writer->size = MAX(writer->size, end);
    writer->written = write->index;
    if (write->sync) writer->synced = write->index;
    return 0;
}

static int run_batch(struct task *task, struct disk *disk) {
    return append_frame(write_of(task), write_of(task)->writer, disk, FRAME_BATCH);
}

static int run_mark(struct task *task, struct disk *disk) {
    struct write *write = write_of(task);
    int error = sync_written(write, disk);
    if (!error) error = append_frame(write, write->writer, disk, FRAME_MARK);
    return error == ENOSPC ? 0 : error; /* Nothing waits for a mark. */
}

/* The file gets its name only once its first mark is on disk, so a named file that lacks one is damaged. */
static int run_roll(struct task *task, struct disk *disk) {
    struct write *write = write_of(task);
    struct journal_writer next = {.salt = write->salt, .size = write->file_size, .synced = write->index};
    int error = sync_written(write, disk);
    if (!error && !write->reuse) error = disk->remove(disk, SPARE_JOURNAL_FILE);
    if (!error) error = disk->open(disk, SPARE_JOURNAL_FILE, DISK_WRITE, &next.file);
    if (error) return error;
    error = append_frame(write, &next, disk, FRAME_MARK);
    if (!error) error = disk->rename(disk, SPARE_JOURNAL_FILE, task->file.text);
    if (!error) error = disk->sync_folder(disk);
    int unwanted = error ? next.file : write->writer->file;
    if (unwanted != NO_FILE) disk->close(disk, unwanted);
    if (!error) *write->writer = next;
    return error;
}

static void on_written(struct task *task, struct store *store) {
    struct journal *journal = &store->journal;
    struct write *write = write_of(task);
    if (!task->error) {
        if (write->sync || !store->replica) journal->written = write->index;
        if (!store->replica) journal->committed = write->index;
        newest_file(journal)->used = MAX(newest_file(journal)->used, write->file_used);
        journal->committed_us = monotonic_us();
        newest_file(journal)->size = MAX(newest_file(journal)->size, write->file_size);
    }
    if (write->sync_us) count_sync(&store->stats.sync_times, write->sync_us);
    journal->queued_bytes -= builder_disk_size(&write->builder);
    if (write->builder.capacity > journal->idle_builder.capacity && write->builder.capacity <= BUILDER_KEPT_MAX) {
        builder_free(store->env, &journal->idle_builder);
        journal->idle_builder = (struct frame_builder){write->builder.data, 0, write->builder.capacity};
    } else {
        builder_free(store->env, &write->builder);
    }
    mem_free(store->env, write);
}

static void on_rolled(struct task *task, struct store *store) {
    struct journal *journal = &store->journal;
    struct journal_file file = {.first = write_of(task)->index + 1};
    /* A file that never got a batch has the same name, and has just been replaced. */
    if (!task->error && !journal_rolled(journal, file.first - 1))
        BUF_PUSH(store->env, &journal->files, struct journal_file, file);
    else if (!task->error)
        *newest_file(journal) = file;
    on_written(task, store);
}

static void submit(struct store *store, struct write write) {
    struct journal *journal = &store->journal;
    if (!write.builder.data) builder_grow(store->env, &write.builder, 0);
    write.task.file = journal->name;
    write.writer = &journal->writer;
    write.index = journal->cut;
    write.term = journal->term;
    journal->queued_bytes += builder_disk_size(&write.builder);
    journal->recent_bytes += builder_disk_size(&write.builder);
    store->stats.journal_bytes += builder_disk_size(&write.builder);
    struct write *copy = mem_alloc(store->env, sizeof *copy);
    *copy = write;
    lane_submit(&journal->lane, &copy->task);
}

static void note_pace(struct journal *journal) {
    bool is_brisk = monotonic_us() - journal->committed_us < BRISK_US;
    journal->brisk_run = is_brisk ? MIN(journal->brisk_run + 1, BRISK_RUN) : journal->brisk_run / 2;
}

/* Under load, and on a disk that has been fast. A broker that is lightly used never polls. */
static void expect_commit(struct journal *journal) {
    uint64_t now_us = monotonic_us();
    size_t length = journal->filling.length;
    bool is_loaded = journal->brisk_run == BRISK_RUN || length >= LARGE_BATCH;
    bool is_fast = journal->committed_us - journal->cut_us < 4 * (uint64_t)FAST_COMMIT_US && length < SLOW_BATCH;
    journal->cut_us = now_us;
    journal->expected_us = is_loaded && is_fast ? now_us + FAST_COMMIT_US : 0;
}

/* Returns its body, which lasts until the next job is done. */
static slice cut(struct store *store) {
    struct journal *journal = &store->journal;
    journal->cut = journal->newest;
    journal->cut_ms = store->active_ms = store->env->now_ms;
    struct frame_builder full = journal->filling;
    journal->filling = journal->idle_builder;
    journal->idle_builder = (struct frame_builder){0};
    submit(store,
           (struct write){.task = {.run = run_batch, .done = on_written, .is_brisk = journal->brisk_run == BRISK_RUN},
                          .builder = full,
                          .prewrite = store->options.checkpoint_bytes / 64 / DISK_BLOCK * DISK_BLOCK,
                          .sync = store->options.sync == SYNC_ALWAYS});
    return full.length ? (slice){full.data + FRAME_HEAD, full.length} : (slice){0};
}

void journal_cut(struct store *store) {
    struct journal *journal = &store->journal;
    if (journal->cut == journal->newest) return;
    note_pace(journal);
    if (!store->replica) expect_commit(journal);
    slice body = cut(store);
    if (store->replica && !store->failed) store->replica->cut(store->replica, journal->cut, body);
}

/* A batch that has yet to start leaves its sync to this one, which is how a slow follower catches up. */
void journal_copy(struct store *store, slice body) {
    struct journal *journal = &store->journal;
    struct link *waiting = &journal->lane.waiting;
    struct task *last = list_empty(waiting) ? NULL : CONTAINER_OF(waiting->prev, struct task, link);
    if (last && last->run == run_batch) write_of(last)->sync = false;
    if (FRAME_HEAD + body.len > journal->filling.capacity) builder_grow(store->env, &journal->filling, body.len);
    slice_copy(journal->filling.data + FRAME_HEAD, body);
    journal->filling.length = body.len;
    note_pace(journal);
    journal_begin_batch(journal);
    cut(store);
}

void journal_work(struct store *store) {
    const struct journal *journal = &store->journal;
    if (store->replica && (store->replica->frozen || journal->cut - journal->committed >= UNCOMMITTED_MAX)) return;
    if (lane_idle(&journal->lane)) journal_cut(store);
}

static void note_mark(struct store *store) {
    store->journal.marked = store->journal.cut;
    store->journal.marked_ms = store->env->now_ms;
}

void journal_mark(struct store *store) {
    if (store->journal.marked == store->journal.cut) return;
    note_mark(store);
    submit(store, (struct write){.task = {.run = run_mark, .done = on_written}, .sync = true});
}

void journal_tick(struct store *store) {
    struct journal *journal = &store->journal;
    uint64_t now_ms = store->env->now_ms;
    bool quiet = now_ms - journal->cut_ms >= MARK_AFTER_MS;
    if (store->options.sync == SYNC_ALWAYS && quiet) journal_mark(store);
    if (store->options.sync == SYNC_INTERVAL && now_ms - journal->marked_ms >= store->options.sync_interval_ms)
        journal_mark(store);
    if (store->replica) journal_retire(store, !quiet);
    if (quiet && journal->cut == journal->newest) {
        builder_free(store->env, &journal->filling);
        builder_free(store->env, &journal->idle_builder);
    }
}

void journal_roll(struct store *store, bool reuse) {
    struct journal *journal = &store->journal;
    journal_cut(store);
    note_mark(store);
    journal->name = file_numbered(JOURNAL_PREFIX, journal->cut + 1);
    submit(store, (struct write){.task = {.run = run_roll, .done = on_rolled},
                                 .file_size = reuse ? journal->spare_size : 0,
                                 .sync = true,
                                 .reuse = reuse,
                                 .salt = random_u64()});
    journal->spare_size = 0;
}

bool journal_rolled(const struct journal *journal, uint64_t index) {
    return newest_file(journal) && newest_file(journal)->first > index;
}

static int run_keep_spare(struct task *task, struct disk *disk) {
    return disk->rename(disk, task->file.text, SPARE_JOURNAL_FILE);
}

static void on_spare_kept(struct task *task, struct store *store) { mem_free(store->env, task); }

/* A checkpoint starts a file, so one that begins at or before its batch also ends there. */
static bool is_unneeded(const struct store *store, const struct journal_file *file) {
    return file->first <= store->checkpoint.published.index &&
           !(store->replica && file[1].first > store->replica->keep_from);
}

void journal_retire(struct store *store, bool keep_spare) {
    struct journal *journal = &store->journal;
    for (const struct journal_file *file; is_unneeded(store, file = BUF_ITEMS(&journal->files, struct journal_file));) {
        struct file_name name = file_numbered(JOURNAL_PREFIX, file->first);
        if (keep_spare && !journal->spare_size && !is_unneeded(store, file + 1)) {
            struct task *task = mem_alloc(store->env, sizeof *task); /* On the journal's lane, ahead of any roll. */
            *task = (struct task){.run = run_keep_spare, .done = on_spare_kept, .file = name};
            journal->spare_size = file->size;
            lane_submit(&journal->lane, task);
        } else {
            lane_remove_file(&store->removals, name, NO_FILE);
        }
        buf_consume(&journal->files, sizeof *file);
    }
}

uint64_t journal_kept_bytes(const struct store *store) {
    uint64_t total = 0;
    for (const struct journal_file *file = BUF_ITEMS(&store->journal.files, struct journal_file);
         file->first <= store->checkpoint.published.index; file++)
        total += file->size;
    return total;
}

uint64_t journal_disk_bytes(const struct journal *journal) {
    uint64_t total = journal->spare_size;
    for (size_t i = 0; i < BUF_COUNT(&journal->files, struct journal_file); i++)
        total += BUF_ITEMS(&journal->files, struct journal_file)[i].size;
    return total;
}

void journal_free(struct store *store) {
    struct journal *journal = &store->journal;
    store_close_file(store, &journal->writer.file);
    builder_free(store->env, &journal->filling);
    builder_free(store->env, &journal->idle_builder);
    buf_free(store->env, &journal->files);
}
