/* instance.h: a broker with its keyspace, on a real folder and real threads. */
#pragma once

#include "keyspace/keyspace.h"

struct instance {
    struct env *env;
    bool in_memory;
    struct disk *disk;
    struct workers *workers;
    struct broker broker;
    struct keyspace keyspace;
};

/* With an inspector that does not repair, the folder is only read. On failure there is nothing to close. */
bool instance_open(struct instance *instance, struct env *env, const char *path, const struct broker_options *options,
                   struct inspector *inspector, struct fault *fault);
bool instance_close(struct instance *instance, struct fault *fault); /* False if the store has failed. */

/* As broker_work and its kin, but also for a broker that has not started, a follower's, which runs no timers. */
bool instance_work(struct instance *instance);
bool instance_has_work(const struct instance *instance);
uint64_t instance_next_due(const struct instance *instance);

/* Opening and closing in steps, for one whose folder and threads outlast its broker. */
bool instance_begin(struct instance *instance, struct env *env, const char *path, const struct broker_options *options,
                    enum folder_use use, struct fault *fault);
void instance_load(struct instance *instance, struct disk *disk,
                   const struct broker_options *options); /* It is empty. */
bool instance_recover(struct instance *instance, const struct broker_options *options, struct inspector *inspector,
                      struct fault *fault); /* Loads it too, unless it fails. */
void instance_unload(struct instance *instance);
bool instance_is_sound(const struct instance *instance, struct fault *fault);
void instance_end(struct instance *instance);
