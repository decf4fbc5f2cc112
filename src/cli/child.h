/* child.h: the command that `weir work` runs for a message. */
#pragma once

#include <sys/types.h>

#include "cli/effects.h"

void children_prepare(void);
void children_await(uint64_t ms); /* Until one ends, or a signal comes. */

/* In a process group of its own: Ctrl-C lets it finish, and a kill reaches all that it started. */
bool child_start(struct cli *cli, const struct errand *errand, pid_t *child);
bool child_has_ended(pid_t child, struct errand *errand); /* If it failed, so has the errand. */
void child_kill(pid_t child);                             /* And waits for it. */
