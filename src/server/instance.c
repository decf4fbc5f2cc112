#include "server/instance.h"

static struct disk *open_disk(struct env *env, const char *path, const struct broker_options *options,
                              const struct inspector *inspector, struct fault *fault) {
    if (options->store.in_memory) return memory_disk_open(env, options->memory_limit);
    return folder_open(env, path, inspector && !inspector->repairs ? FOLDER_READ : FOLDER_WRITE, fault);
}

static void close_disk(struct env *env, struct disk *disk, const struct broker_options *options) {
    (options->store.in_memory ? memory_disk_close : folder_close)(env, disk);
}

bool instance_open(struct instance *instance, struct env *env, const char *path, const struct broker_options *options,
                   struct inspector *inspector, struct fault *fault) {
    instance->disk = open_disk(env, path, options, inspector, fault);
    if (!instance->disk) return false;
    instance->workers = threads_start(env, fault);
    if (!instance->workers) {
        close_disk(env, instance->disk, options);
        return false;
    }
    broker_init(&instance->broker, env, instance->disk, instance->workers, options);
    keyspace_init(&instance->keyspace, &instance->broker);
    if (broker_recover(&instance->broker, inspector)) return true;
    *fault = instance->broker.store.fault;
    instance_close(instance, &(struct fault){""});
    return false;
}

bool instance_close(struct instance *instance, struct fault *fault) {
    struct broker *broker = &instance->broker;
    store_stop(&broker->store);
    keyspace_free(&instance->keyspace);
    broker_free(broker);
    threads_stop(instance->workers);
    close_disk(broker->env, instance->disk, &broker->options);
    return !broker->store.failed || fail(fault, "%s; nothing that was acknowledged is lost", broker->store.fault.text);
}
