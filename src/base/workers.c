#include "base/workers.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SLICE_LOST_US = 700, LOGINS_NICENESS = 10 };

static const struct {
    enum crew crew;
    const char *name;
} roster[] = {
    {CREW_JOURNAL, "weir-journal"}, {CREW_PACKS, "weir-packs"},      {CREW_READS, "weir-read-1"},
    {CREW_READS, "weir-read-2"},    {CREW_READ_AHEAD, "weir-ahead"}, {CREW_LOGINS, "weir-logins"},
};

struct queue {
    struct threads *threads;
    struct link jobs;
    pthread_cond_t filled;
    atomic_size_t submitted_count;
};

struct threads {
    struct workers workers;
    struct env *env;
    int event_fd;
    pthread_t started[COUNT_OF(roster)];
    size_t started_count;

    pthread_mutex_t lock; /* Guards what follows. */
    struct queue queues[CREW_COUNT];
    struct link finished;
    bool stopping;
};

static struct threads *threads_of(struct workers *workers) { return CONTAINER_OF(workers, struct threads, workers); }

bool poll_once(struct poller *poller) {
    uint64_t before_us = monotonic_us();
    if (before_us < poller->shy_until_us) return false;
    sched_yield();
    uint64_t lost_us = monotonic_us() - before_us;
    if (lost_us > SLICE_LOST_US) poller->shy_until_us = before_us + 200 * MIN(lost_us, 5000);
    return true;
}

/* Waking a thread takes a tenth as long as a fast sync, so one whose jobs come in quick succession stays awake. */
static void poll_briefly(struct poller *poller, const struct queue *queue, size_t taken_count) {
    uint64_t until_us = monotonic_us() + BRISK_US;
    while (queue->submitted_count == taken_count && monotonic_us() < until_us && poll_once(poller)) {
    }
}

static struct job *next_job(struct queue *queue) {
    struct threads *threads = queue->threads;
    pthread_mutex_lock(&threads->lock);
    while (list_empty(&queue->jobs) && !threads->stopping) pthread_cond_wait(&queue->filled, &threads->lock);
    struct job *job = LIST_FRONT(&queue->jobs, struct job, link);
    if (job) link_remove(&job->link);
    pthread_mutex_unlock(&threads->lock);
    return job;
}

static void *work(void *argument) {
    struct queue *queue = argument;
    struct threads *threads = queue->threads;
    struct poller poller = {0};
    if (queue == &threads->queues[CREW_READ_AHEAD]) /* Filling the page cache is much work, and nobody waits for it. */
        pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0});
    if (queue == &threads->queues[CREW_LOGINS]) /* Anyone who can connect can keep it busy. */
        setpriority(PRIO_PROCESS, (id_t)gettid(), MAX(LOGINS_NICENESS, getpriority(PRIO_PROCESS, 0)));
    size_t taken_count = 0;
    for (struct job *job; (job = next_job(queue));) {
        bool is_brisk = job->is_brisk;
        taken_count++;
        job->run(job);
        pthread_mutex_lock(&threads->lock);
        bool first = list_empty(&threads->finished);
        list_append(&threads->finished, &job->link);
        pthread_mutex_unlock(&threads->lock);
        if (first) eventfd_write(threads->event_fd, 1);
        if (is_brisk) poll_briefly(&poller, queue, taken_count);
    }
    return NULL;
}

static void submit(struct workers *workers, enum crew crew, struct job *job) {
    struct threads *threads = threads_of(workers);
    pthread_mutex_lock(&threads->lock);
    list_append(&threads->queues[crew].jobs, &job->link);
    pthread_mutex_unlock(&threads->lock);
    threads->queues[crew].submitted_count++;
    pthread_cond_signal(&threads->queues[crew].filled);
}

void threads_collect(struct workers *workers) {
    struct threads *threads = threads_of(workers);
    struct link finished;
    list_init(&finished);
    eventfd_read(threads->event_fd, &(eventfd_t){0});
    pthread_mutex_lock(&threads->lock);
    list_splice(&finished, &threads->finished);
    pthread_mutex_unlock(&threads->lock);
    LIST_EACH (job, &finished, struct job, link) {
        link_remove(&job->link);
        job->done(job);
    }
}

static void wait_for_job(struct workers *workers) {
    poll(&(struct pollfd){.fd = threads_fd(workers), .events = POLLIN}, 1, -1);
    threads_collect(workers);
}

int threads_fd(struct workers *workers) { return threads_of(workers)->event_fd; }

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) pthread_setname_np(*thread, name);
    return error;
}

static int start_roster(struct threads *threads) {
    for (size_t i = 0; i < COUNT_OF(roster); i++, threads->started_count++) {
        int error = thread_start(&threads->started[i], roster[i].name, work, &threads->queues[roster[i].crew]);
        if (error) return error;
    }
    return 0;
}

struct workers *threads_start(struct env *env, struct fault *fault) {
    struct threads *threads = mem_alloc(env, sizeof *threads);
    *threads = (struct threads){
        .workers = {.submit = submit, .wait = wait_for_job},
        .env = env,
        .event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    list_init(&threads->finished);
    for (size_t i = 0; i < CREW_COUNT; i++) {
        threads->queues[i] = (struct queue){.threads = threads, .filled = PTHREAD_COND_INITIALIZER};
        list_init(&threads->queues[i].jobs);
    }
    int error = threads->event_fd < 0 ? errno : start_roster(threads);
    if (!error) return &threads->workers;
    fail(fault, "cannot start the disk threads: %s", strerror(error));
    threads_stop(&threads->workers);
    return NULL;
}

void threads_stop(struct workers *workers) {
    struct threads *threads = threads_of(workers);
    pthread_mutex_lock(&threads->lock);
    threads->stopping = true;
    pthread_mutex_unlock(&threads->lock);
    for (size_t i = 0; i < CREW_COUNT; i++) pthread_cond_broadcast(&threads->queues[i].filled);
    for (size_t i = 0; i < threads->started_count; i++) pthread_join(threads->started[i], NULL);
    if (threads->event_fd >= 0) close(threads->event_fd);
    mem_free(threads->env, threads);
}
