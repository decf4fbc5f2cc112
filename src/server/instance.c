#include "server/instance.h"

#include "keyspace/collection.h"
#include "store/files.h"

static void close_disk(struct instance *instance) {
    (instance->in_memory ? memory_disk_close : folder_close)(instance->env, instance->disk);
}

bool instance_begin(struct instance *instance, struct env *env, const char *path, const struct broker_options *options,
                    enum folder_use use, struct fault *fault) {
    instance->env = env;
    instance->in_memory = options->store.in_memory;
    instance->disk =
        instance->in_memory ? memory_disk_open(env, options->memory_limit) : folder_open(env, path, use, fault);
    if (!instance->disk) return false;
    instance->workers = threads_start(env, fault);
    if (!instance->workers) close_disk(instance);
    return instance->workers;
}

void instance_end(struct instance *instance) {
    threads_stop(instance->workers);
    close_disk(instance);
}

void instance_load(struct instance *instance, struct disk *disk, const struct broker_options *options) {
    broker_init(&instance->broker, instance->env, disk, instance->workers, options);
    keyspace_init(&instance->keyspace, &instance->broker);
}

void instance_unload(struct instance *instance) {
    store_stop(&instance->broker.store);
    keyspace_free(&instance->keyspace);
    broker_free(&instance->broker);
}

/* Alone, a node would write batches that the others have too, with other contents. */
static bool check_is_single(const struct instance *instance, struct fault *fault) {
    int file;
    if (instance->disk->open(instance->disk, IDENTITY_FILE, DISK_READ, &file) != 0) return true;
    instance->disk->close(instance->disk, file);
    return fail(fault,
                "%s belongs to a node of a cluster; start that with cluster.id and cluster.peers. "
                "To leave the cluster for good, and take its data along, delete the file '" IDENTITY_FILE "' there",
                instance->disk->path);
}

bool instance_recover(struct instance *instance, const struct broker_options *options, struct inspector *inspector,
                      struct fault *fault) {
    if ((!inspector || inspector->repairs) && !check_is_single(instance, fault)) return false;
    instance_load(instance, instance->disk, options);
    if (broker_recover(&instance->broker, inspector)) return true;
    *fault = instance->broker.store.fault;
    instance_unload(instance);
    return false;
}

bool instance_open(struct instance *instance, struct env *env, const char *path, const struct broker_options *options,
                   struct inspector *inspector, struct fault *fault) {
    if (!instance_begin(instance, env, path, options, inspector && !inspector->repairs ? FOLDER_READ : FOLDER_WRITE,
                        fault))
        return false;
    if (instance_recover(instance, options, inspector, fault)) return true;
    instance_end(instance);
    return false;
}

bool instance_work(struct instance *instance) {
    if (instance->broker.started) return broker_work(&instance->broker);
    bool is_busy = store_work(&instance->broker.store);
    return collections_shed_some(&instance->keyspace) || is_busy;
}

bool instance_has_work(const struct instance *instance) {
    return instance->broker.started && broker_has_work(&instance->broker);
}

uint64_t instance_next_due(const struct instance *instance) {
    return instance->broker.started ? broker_next_due(&instance->broker) : store_next_due(&instance->broker.store);
}

bool instance_is_sound(const struct instance *instance, struct fault *fault) {
    const struct store *store = &instance->broker.store;
    return !store->failed || fail(fault, "%s; nothing that was acknowledged is lost", store->fault.text);
}

bool instance_close(struct instance *instance, struct fault *fault) {
    instance_unload(instance);
    instance_end(instance);
    return instance_is_sound(instance, fault);
}
