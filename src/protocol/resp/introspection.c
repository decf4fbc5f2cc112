/* introspection.c: COMMAND, answered from the tables themselves. */
#include "protocol/resp/command.h"

#define EACH_COMMAND(family, command)                                    \
    for (const struct family *family = families; family->name; family++) \
        for (const struct command *command = family->commands; command->name; command++)

static size_t count_of(const struct command *commands) {
    size_t count = 0;
    while (commands && commands[count].name) count++;
    return count;
}

static size_t command_count(void) {
    size_t count = 0;
    for (const struct family *family = families; family->name; family++) count += count_of(family->commands);
    return count;
}

static void reply_name(struct client *client, const struct command *parent, const struct command *command) {
    struct buf *name = command_scratch(client);
    buf_printf(client_env(client), name, "%s%s%s", parent ? parent->name : "", parent ? "|" : "", command->name);
    reply_bulk(client, buf_slice(name));
}

static void reply_flags(struct client *client, const struct command *command) {
    const char *names[] = {
        command->flags & CHANGES ? "write"
        : command->flags & READS ? "readonly"
                                 : NULL,
        command->flags & ADDS ? "denyoom" : NULL,
        command->flags & PUBLISHES ? "pubsub" : NULL,
        command->flags & BLOCKS ? "blocking" : NULL,
        command->flags & (NEVER_QUEUED | NOT_SCRIPTED) ? "noscript" : NULL,
        command->keys.counted_at ? "movablekeys" : NULL,
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) count += names[i] != NULL;
    reply_set(client, count);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i]) reply_status(client, names[i]);
}

/* All but the last element, the array of subcommands. */
static void begin_info(struct client *client, const struct command *parent, const struct command *command) {
    reply_array(client, 10);
    reply_name(client, parent, command);
    reply_integer(client, command->arity);
    reply_flags(client, command);
    reply_integer(client, command->keys.first);
    reply_integer(client, command->keys.last);
    reply_integer(client, command->keys.step);
    for (int empty = 0; empty < 3; empty++) reply_set(client, 0); /* ACL categories, tips and key specifications. */
    reply_array(client, count_of(command->subcommands));
}

static void reply_info(struct client *client, const struct command *command) {
    begin_info(client, NULL, command);
    for (size_t i = 0; i < count_of(command->subcommands); i++) begin_info(client, command, &command->subcommands[i]);
}

static void on_info(struct client *client) {
    if (client->argc <= 2) {
        reply_array(client, command_count());
        EACH_COMMAND (family, command) reply_info(client, command);
        return;
    }
    reply_array(client, client->argc - 2);
    for (size_t i = 2; i < client->argc; i++) {
        const struct command *command = command_find(client->resp, client->argv[i]);
        if (command)
            reply_info(client, command);
        else
            reply_null(client);
    }
}

static void begin_docs(struct client *client, const char *group, const struct command *parent,
                       const struct command *command) {
    reply_name(client, parent, command);
    reply_map(client, command->subcommands ? 3 : 2);
    reply_text(client, "summary");
    reply_text(client, command->usage);
    reply_text(client, "group");
    reply_text(client, group);
    if (!command->subcommands) return;
    reply_text(client, "subcommands");
    reply_map(client, count_of(command->subcommands));
}

static bool is_asked_for(const struct client *client, const struct command *command) {
    for (size_t i = 2; i < client->argc; i++)
        if (arg_is(client, i, command->name)) return true;
    return client->argc == 2;
}

static void on_docs(struct client *client) {
    size_t count = 0;
    EACH_COMMAND (family, command) count += is_asked_for(client, command);
    reply_map(client, count);
    EACH_COMMAND (family, command) {
        if (!is_asked_for(client, command)) continue;
        begin_docs(client, family->name, NULL, command);
        for (size_t i = 0; i < count_of(command->subcommands); i++)
            begin_docs(client, family->name, command, &command->subcommands[i]);
    }
}

static void on_count(struct client *client) { reply_count(client, command_count()); }

static void on_list(struct client *client) {
    if (client->argc > 2) {
        reply_error(client, "ERR COMMAND LIST %.*s is not supported", SHOWN(client->argv[2]));
        return;
    }
    reply_array(client, command_count());
    EACH_COMMAND (family, command) reply_text(client, command->name);
}

static void on_getkeys(struct client *client) {
    const slice *argv = client->argv + 2;
    size_t argc = client->argc - 2, count = 0;
    const struct command *command = command_find(client->resp, argv[0]);
    if (command && command->subcommands && argc > 1) command = subcommand_find(command, argv[1]);
    if (!command || !command_takes(command, argc)) {
        reply_error(client, "ERR Invalid %s",
                    command ? "number of arguments specified for command" : "command specified");
        return;
    }
    if (!command->keys.first && !command->keys.counted_at) {
        reply_error(client, "ERR The command has no key arguments");
        return;
    }
    struct open_reply keys = reply_open(client, '*', argc);
    for (size_t arg = 0; (arg = command_next_key(command, argv, argc, arg)) < argc; count++)
        reply_bulk(client, argv[arg]);
    reply_close(client, keys, count);
}

static const struct command command_subcommands[] = {
    {"getkeys", on_getkeys, -3, 0, NO_KEYS, "command [argument ...]"},
    {"count", on_count, 2, 0, NO_KEYS, ""},
    {"list", on_list, -2, 0, NO_KEYS, ""},
    {"info", on_info, -2, 0, NO_KEYS, "[name ...]"},
    {"docs", on_docs, -2, 0, NO_KEYS, "[name ...]"},
    {"help", command_help, 2, 0, NO_KEYS, ""},
    {0},
};

const struct command introspection_commands[] = {
    {"command", on_info, -1, 0, NO_KEYS, "[subcommand]", command_subcommands},
    {0},
};
