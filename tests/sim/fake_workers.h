/* fake_workers.h: jobs that run when the simulation says, and in any order that real threads could give. */
#pragma once

#include "base/workers.h"
#include "dice.h"

struct fake_workers {
    struct workers workers;
    struct dice *dice;
    struct link submitted[CREW_COUNT], finished;
    bool crew_busy[CREW_COUNT];
};

void fake_workers_init(struct fake_workers *fake, struct dice *dice);
void fake_workers_run_one(struct fake_workers *fake);    /* If the crew that it picks has one. */
void fake_workers_finish_one(struct fake_workers *fake); /* If one has run. */

/* For a fake disk's on_call: other threads get on with their jobs between any two calls to the disk. */
void fake_workers_interleave(void *fake);
