/* lane.h: disk work that must happen in order. A task that finds the disk full is run again later, from its start;
 * any other error is the end of the store. */
#pragma once

#include "base/workers.h"
#include "store/files.h"

struct store;

struct task {
    struct link link;
    int (*run)(struct task *task, struct disk *disk);     /* On a worker; returns 0 or an errno. */
    void (*done)(struct task *task, struct store *store); /* Always called. With `error` set, it only cleans up. */
    struct file_name file;                                /* For messages. */
    bool is_brisk;                                        /* As for a job. */
    int error;
};

struct lane {
    struct job job;
    struct store *store;
    enum crew crew;
    struct link waiting;
    struct task *current;
    bool lacks_files; /* The process or the system has no descriptor left, which is waited out too. */
    bool stuck;       /* `current` found the disk full. */
};

void lane_init(struct lane *lane, struct store *store, enum crew crew);
void lane_submit(struct lane *lane, struct task *task);
void lane_retry(struct lane *lane); /* If it is stuck. */

static inline bool lane_idle(const struct lane *lane) { return !lane->current; }

/* Closes `file`, unless that is NO_FILE, and removes `name`. Either can take long for a large file. */
void lane_remove_file(struct lane *lane, struct file_name name, int file);
