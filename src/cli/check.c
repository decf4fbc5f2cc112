/* check.c: `weir check`. It recovers the folder as a start would, but goes on past damage, and then reads every block.
 */
#include <inttypes.h>
#include <stdio.h>

#include "cli/cli.h"
#include "server/instance.h"

struct check {
    struct inspector inspector;
    struct env *env;
    const char *path;
    struct instance instance;
    uint64_t damaged_places, lost_messages;
    struct map named; /* The objects listed under the latest damage. */
};

struct named {
    struct map_node node;
};

static void forget_named(struct check *check) {
    MAP_DRAIN (named, &check->named, struct named) {
        map_remove(check->env, &check->named, &named->node);
        mem_free(check->env, named);
    }
}

static void on_damage(struct inspector *inspector, const char *file, uint64_t position, const char *what) {
    struct check *check = CONTAINER_OF(inspector, struct check, inspector);
    printf("%s/%s, offset %" PRIu64 ": %s\n", check->path, file, position, what);
    check->damaged_places++;
    forget_named(check);
}

static void on_loss(struct inspector *inspector, struct object *object, uint64_t messages) {
    struct check *check = CONTAINER_OF(inspector, struct check, inspector);
    check->lost_messages += messages;
    if (!object->unit.class->describe || (messages == 0 && map_find(&check->named, hash_id(&object->id)))) return;
    if (messages == 0) MAP_ADD(check->env, &check->named, hash_id(&object->id), struct named);
    struct buf name = {0};
    struct fault line; /* For its cleaning of control characters. */
    object->unit.class->describe(object, &name);
    if (messages)
        fail(&line, "%s: %" PRIu64 " messages are lost", name.data, messages);
    else
        fail(&line, "%s: changes are lost", name.data);
    printf("  %s\n", line.text);
    buf_free(check->env, &name);
}

static void on_orphan(struct inspector *inspector, uint64_t id) {
    struct check *check = CONTAINER_OF(inspector, struct check, inspector);
    topic_adopt(check->instance.broker.default_namespace, id);
    printf("  a topic's name is lost; a salvage calls it salvaged-%" PRIu64 "\n", id);
}

static bool inspect(struct check *check, const char *path, struct fault *fault) {
    struct broker_options options = {.store = STORE_DEFAULTS, .memory_limit = SIZE_MAX};
    bool opened = instance_open(&check->instance, check->env, path, &options, &check->inspector, fault);
    uint64_t readable = opened ? store_verify(&check->instance.broker.store) : 0;
    forget_named(check);
    if (!opened || !instance_close(&check->instance, fault)) return false;
    if (check->damaged_places == 0)
        printf("%s is sound: %" PRIu64 " messages\n", check->path, readable);
    else
        printf("%s is damaged in %" PRIu64 " place%s: %" PRIu64 " messages are readable, and at least %" PRIu64
               " are lost\n",
               check->path, check->damaged_places, check->damaged_places == 1 ? "" : "s", readable,
               check->lost_messages);
    return true;
}

/* Keeps the folder locked against brokers while it is copied. */
static bool prepare(struct env *env, const char *path, const char *new_path, struct fault *fault) {
    struct disk *from = folder_open(env, path, FOLDER_READ, fault), *to = NULL;
    if (!from) return false;
    bool ready = files_exist(from) || fail(fault, "%s holds no weir data", path);
    if (ready && new_path) {
        to = folder_open(env, new_path, FOLDER_WRITE, fault);
        ready = to && (!files_exist(to) || fail(fault, "%s already holds weir data", new_path)) &&
                files_copy(env, from, to, fault);
    }
    if (to) folder_close(env, to);
    folder_close(env, from);
    return ready;
}

static bool run_check(struct cli *cli) {
    if (cli->arg_count != 1) return cli_misuse(cli, "check takes one data folder; try `weir check --help`");
    const char *new_path = cli_text(cli, "salvage");
    struct check check = {{new_path != NULL, on_damage, on_loss, on_orphan}, cli->env, cli->args[0]};
    if (!prepare(cli->env, check.path, new_path, &cli->fault) ||
        !inspect(&check, new_path ? new_path : check.path, &cli->fault))
        return false;
    if (new_path) printf("what could be saved is in %s\n", new_path);
    return check.damaged_places == 0 || new_path;
}

static const struct cli_option options[] = {
    {"salvage", "DIR", "also copy what can be saved to this new folder, on which a broker can start"},
    {0},
};

const struct subcommand check_commands[] = {
    {"check", "DIR", 0, ANY_NUMBER, run_check, .options = options,
     .summary = "verify a data folder, or save what is readable of a damaged one",
     .about =
         "Verifies the checksums of all the data in DIR, which it never changes. No broker may be running on DIR.\n"
         "The exit status is 0 if DIR is sound or was salvaged, and 1 if not.",
     .examples = "weir check weir-data\n"
                 "weir check weir-data --salvage saved-data"},
    {0},
};
