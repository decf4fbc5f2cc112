/* server.h: a broker, its listeners and the loop that drives them. */
#pragma once

#include "server/config.h"

/* Serves until SIGTERM or SIGINT. Returns false if it could not start, or if the disk failed. */
bool server_run(struct env *env, const struct config *config, struct fault *fault);
