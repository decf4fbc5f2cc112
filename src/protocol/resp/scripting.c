/* scripting.c: EVAL and SCRIPT. lua/ runs the scripts. */
#include "protocol/resp/command.h"
#include "protocol/resp/lua/scripts.h"

static bool arg_key_count(struct client *client, int64_t *count) {
    if (!arg_integer(client, 2, count, NULL)) return false;
    if (*count < 0) return reply_error(client, "ERR Number of keys can't be negative");
    return (uint64_t)*count <= client->argc - 3 ||
           reply_error(client, "ERR Number of keys can't be greater than number of args");
}

/* A script with a header has said whether it writes, and so is refused before it starts or not at all. */
static bool check_header(struct client *client, const struct script *script, bool read_only) {
    if (!script->has_header || script->never_writes) return true;
    if (read_only) return reply_error(client, "ERR Can not execute a script with write flag using *_ro command.");
    return script->ignores_shortage || check_may_add(client);
}

static void evaluate(struct client *client, bool by_sha1) {
    int64_t key_count;
    bool read_only = !(client->command->flags & CHANGES);
    if (!arg_key_count(client, &key_count)) return;
    const struct script *script =
        by_sha1 ? script_find(client, client->argv[1]) : script_load(client, client->argv[1], false);
    if (!script && by_sha1) reply_error(client, "NOSCRIPT No matching script. Please use EVAL.");
    if (script && check_header(client, script, read_only)) script_run(client, script, (size_t)key_count, read_only);
}

static void on_eval(struct client *client) { evaluate(client, false); }

static void on_evalsha(struct client *client) { evaluate(client, true); }

static void on_load(struct client *client) {
    const struct script *script = script_load(client, client->argv[2], true);
    if (script) reply_bulk(client, node_name(&script->node));
}

static void on_exists(struct client *client) {
    reply_array(client, client->argc - 2);
    for (size_t i = 2; i < client->argc; i++) reply_count(client, script_find(client, client->argv[i]) != NULL);
}

static void on_flush(struct client *client) {
    if (client->argc > 3 || (client->argc == 3 && !arg_is(client, 2, "sync") && !arg_is(client, 2, "async"))) {
        reply_error(client, "ERR SCRIPT FLUSH only support SYNC|ASYNC option");
        return;
    }
    scripts_free(client->resp->scripts);
    client->resp->scripts = NULL;
    reply_ok(client);
}

/* No command is served while a script runs; redis.script_timeout stops it instead. */
static void on_kill(struct client *client) { reply_error(client, "NOTBUSY No scripts in execution right now."); }

static const struct command script_subcommands[] = {
    {"load", on_load, 3, 0, NO_KEYS, "script"},
    {"exists", on_exists, -3, 0, NO_KEYS, "sha1 [sha1 ...]"},
    {"flush", on_flush, -2, FOR_ADMINS, NO_KEYS, "[ASYNC|SYNC]"},
    {"kill", on_kill, 2, 0, NO_KEYS, ""},
    {"help", command_help, 2, 0, NO_KEYS, ""},
    {0},
};

#define ARGUMENTS " numkeys [key ...] [argument ...]"

const struct command script_commands[] = {
    {"eval", on_eval, -3, WRITES | MAY_ADD | NOT_SCRIPTED | CHECKS_ITSELF, KEYS_COUNTED_AT(2), "script" ARGUMENTS},
    {"evalsha", on_evalsha, -3, WRITES | MAY_ADD | NOT_SCRIPTED | CHECKS_ITSELF, KEYS_COUNTED_AT(2), "sha1" ARGUMENTS},
    {"eval_ro", on_eval, -3, READS | NOT_SCRIPTED | CHECKS_ITSELF, KEYS_COUNTED_AT(2), "script" ARGUMENTS},
    {"evalsha_ro", on_evalsha, -3, READS | NOT_SCRIPTED | CHECKS_ITSELF, KEYS_COUNTED_AT(2), "sha1" ARGUMENTS},
    {"script", NULL, -2, NOT_SCRIPTED, NO_KEYS, "subcommand", script_subcommands},
    {0},
};
