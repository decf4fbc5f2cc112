#include "store/lane.h"

#include <errno.h>

#include "store/store.h"

static void run_current(struct job *job) {
    struct lane *lane = CONTAINER_OF(job, struct lane, job);
    lane->current->error = lane->current->run(lane->current, lane->store->disk);
}

static void start(struct lane *lane) {
    lane->job.is_brisk = lane->current->is_brisk;
    lane->store->workers->submit(lane->store->workers, lane->crew, &lane->job);
}

static void finish_current(struct lane *lane) {
    struct task *task = lane->current;
    task->done(task, lane->store); /* May submit more, which waits its turn. */
    lane->current = NULL;
}

static void advance(struct lane *lane) {
    while (!lane->current && !list_empty(&lane->waiting)) {
        lane->current = LIST_FRONT(&lane->waiting, struct task, link);
        link_remove(&lane->current->link);
        if (!lane->store->failed) {
            start(lane);
            return;
        }
        lane->current->error = ECANCELED;
        finish_current(lane);
    }
}

static void on_ran(struct job *job) {
    struct lane *lane = CONTAINER_OF(job, struct lane, job);
    struct store *store = lane->store;
    const struct task *task = lane->current;
    bool lacked_files = lane->lacks_files;
    lane->lacks_files = task->error == EMFILE || task->error == ENFILE;
    if ((task->error == ENOSPC || lane->lacks_files) && store->phase != STORE_STOPPING && !store->failed) {
        lane->stuck = true;
        store->active_ms = store->env->now_ms; /* So that it goes on ticking, which retries. */
        if (!lane->lacks_files)
            space_exhausted(store);
        else if (!lacked_files)
            env_log(store->env, LOG_WARNING, "waiting to write %s: %s", task->file.text, strerror(task->error));
        return;
    }
    if (task->error) store_fail(store, task->file.text, task->error);
    finish_current(lane);
    advance(lane);
}

void lane_init(struct lane *lane, struct store *store, enum crew crew) {
    *lane = (struct lane){.job = {.run = run_current, .done = on_ran}, .store = store, .crew = crew};
    list_init(&lane->waiting);
}

void lane_submit(struct lane *lane, struct task *task) {
    list_append(&lane->waiting, &task->link);
    advance(lane);
}

void lane_retry(struct lane *lane) {
    if (!lane->stuck) return;
    lane->stuck = false;
    start(lane);
}

struct removal {
    struct task task;
    int file;
};

static int run_removal(struct task *task, struct disk *disk) {
    struct removal *removal = CONTAINER_OF(task, struct removal, task);
    if (removal->file != NO_FILE) disk->close(disk, removal->file);
    removal->file = NO_FILE;
    return disk->remove(disk, task->file.text);
}

static void on_removed(struct task *task, struct store *store) {
    struct removal *removal = CONTAINER_OF(task, struct removal, task);
    store_close_file(store, &removal->file);
    mem_free(store->env, removal);
}

void lane_remove_file(struct lane *lane, struct file_name name, int file) {
    struct removal *removal = mem_alloc(lane->store->env, sizeof *removal);
    *removal = (struct removal){{.run = run_removal, .done = on_removed, .file = name}, file};
    lane_submit(lane, &removal->task);
}
