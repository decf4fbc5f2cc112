/* workers.h: running what may block away from the broker's thread. */
#pragma once

#include <pthread.h>

#include "base/env.h"
#include "base/list.h"

struct job {
    struct link link;
    void (*run)(struct job *job);  /* On a worker. It touches only what the job was given. */
    void (*done)(struct job *job); /* Later, on the broker's thread, between commands. */
    bool is_brisk;                 /* The next is expected within BRISK_US of this one's end. */
};

/* Each crew has its own threads, so that a slow pack never delays the journal. */
enum crew { CREW_JOURNAL, CREW_PACKS, CREW_READS, CREW_READ_AHEAD, CREW_LOGINS, CREW_COUNT };

/* Jobs that follow each other within this time mean that clients are waiting for nothing but the disk. */
enum { BRISK_US = 100 };

/* A thread that polls gives way to any other, and may then wait out that one's whole time slice, where a sleeper would
 * have been woken at once. So polling stops for a while each time that happens. All zeroes is a new one. */
struct poller {
    uint64_t shy_until_us;
};

bool poll_once(struct poller *poller); /* False: sleep instead. */

/* Threads in a real broker; the simulation runs the jobs itself, in any order. */
struct workers {
    void (*submit)(struct workers *workers, enum crew crew, struct job *job);
    void (*wait)(struct workers *workers); /* Blocks until a submitted job has run, and calls its `done`. */
};

/* It blocks every signal, which leaves signals to the program's own threads. Returns 0 or an errno. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

struct workers *threads_start(struct env *env, struct fault *fault);
int threads_fd(struct workers *workers);       /* Readable when threads_collect has something to do. */
void threads_collect(struct workers *workers); /* Calls `done` for each job that has run. */
void threads_stop(struct workers *workers);    /* No job may be under way. */
