#include "fake_workers.h"

static struct fake_workers *fake_of(struct workers *workers) {
    return CONTAINER_OF(workers, struct fake_workers, workers);
}

static void submit(struct workers *workers, enum crew crew, struct job *job) {
    list_append(&fake_of(workers)->submitted[crew], &job->link);
}

void fake_workers_run_one(struct fake_workers *fake) {
    size_t crew = below(fake->dice, CREW_COUNT);
    struct job *job = LIST_FRONT(&fake->submitted[crew], struct job, link);
    if (!job || fake->crew_busy[crew]) return;
    link_remove(&job->link);
    fake->crew_busy[crew] = true;
    job->run(job);
    fake->crew_busy[crew] = false;
    list_append(&fake->finished, &job->link);
}

void fake_workers_interleave(void *context) {
    struct fake_workers *fake = context;
    if (one_in(fake->dice, 4)) fake_workers_run_one(fake);
}

void fake_workers_finish_one(struct fake_workers *fake) {
    struct job *job = LIST_FRONT(&fake->finished, struct job, link);
    if (!job) return;
    link_remove(&job->link);
    job->done(job);
}

static void wait_for_job(struct workers *workers) {
    struct fake_workers *fake = fake_of(workers);
    for (int tries = 0; list_empty(&fake->finished); tries++) {
        assert(tries < 1000);
        fake_workers_run_one(fake);
    }
    fake_workers_finish_one(fake);
}

void fake_workers_init(struct fake_workers *fake, struct dice *dice) {
    *fake = (struct fake_workers){{submit, wait_for_job}, dice};
    list_init(&fake->finished);
    for (size_t i = 0; i < CREW_COUNT; i++) list_init(&fake->submitted[i]);
}
