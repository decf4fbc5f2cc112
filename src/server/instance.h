/* instance.h: a broker with its keyspace, on a real folder and real threads. */
#pragma once

#include "keyspace/keyspace.h"

struct instance {
    struct disk *disk;
    struct workers *workers;
    struct broker broker;
    struct keyspace keyspace;
};

/* With an inspector that does not repair, the folder is only read. On failure there is nothing to close. */
bool instance_open(struct instance *instance, struct env *env, const char *path, const struct broker_options *options,
                   struct inspector *inspector, struct fault *fault);
bool instance_close(struct instance *instance, struct fault *fault); /* False if the store has failed. */
