/* schedule.h: letters that ask, with ActiveMQ's headers, to be posted later or several times. They wait on disk, in the
 * topic of a delayed exchange that clients cannot use, and keep their own address. */
#pragma once

#include "core/routing/post.h"

enum { SCHEDULE_REPEATS_MAX = 100000 };

bool schedule_check(slice headers, bool *is_scheduled, struct fault *fault);

/* For the core's own files. */
struct posted schedule_letter(struct namespace *space, const struct letter *letter);
bool schedule_made(const struct letter *letter);

/* Posts one whose time, `due_ms`, has come. False if the queue that it was for is gone or full. */
bool schedule_release(struct namespace *space, struct letter *letter, uint64_t due_ms);
