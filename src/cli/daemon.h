/* daemon.h: a server that has the process to itself. */
#pragma once

#include "server/config.h"

/* Where the settings came from, to be read again on SIGHUP. */
struct config_source {
    bool (*read)(const struct config_source *source, struct config *config, struct fault *fault);
    const void *context;
};

/* Serves until SIGTERM or SIGINT. Returns false if it could not start, or if the disk failed. */
bool daemon_run(struct env *env, const struct config *config, const struct config_source *source, struct fault *fault);
