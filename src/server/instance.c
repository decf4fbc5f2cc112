#include "server/instance.h"

bool instance_open(struct instance *instance, struct env *env, const char *path, const struct broker_options *options,
                   struct inspector *inspector, struct fault *fault) {
    instance->disk = folder_open(env, path, inspector && !inspector->repairs ? FOLDER_READ : FOLDER_WRITE, fault);
    if (!instance->disk) return false;
    instance->workers = threads_start(env, fault);
    if (!instance->workers) {
        folder_close(env, instance->disk);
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
    folder_close(broker->env, instance->disk);
    return !broker->store.failed || fail(fault, "%s; nothing that was acknowledged is lost", broker->store.fault.text);
}
