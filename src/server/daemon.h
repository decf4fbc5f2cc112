/* daemon.h: a server that has the process to itself. */
#pragma once

#include "server/config.h"

/* Serves until SIGTERM or SIGINT. Returns false if it could not start, or if the disk failed. */
bool daemon_run(struct env *env, const struct config *config, struct fault *fault);
