#include "protocol/resp/command.h"

#include <ctype.h>

const struct family families[] = {
    {"connection", connection_commands},
    {"server", server_commands},
    {"server", introspection_commands},
    {"pubsub", pubsub_commands},
    {"transactions", transaction_commands},
    {"generic", key_commands},
    {"string", string_commands},
    {"list", list_commands},
    {"list", indexed_list_commands},
    {"stream", stream_commands},
    {"stream", stream_read_commands},
    {"stream", group_commands},
    {"stream", claim_commands},
    {"stream", stream_info_commands},
    {0},
};

static size_t slot_of(slice name) {
    size_t hash = name.len;
    for (size_t i = 0; i < MIN(name.len, 16); i++) hash = hash * 33 + (size_t)(name.ptr[i] | 0x20);
    return hash % COMMAND_SLOTS;
}

void commands_index(struct resp *resp) {
    for (const struct family *family = families; family->name; family++)
        for (const struct command *command = family->commands; command->name; command++) {
            size_t slot = slot_of(slice_of(command->name));
            while (resp->commands[slot]) slot = (slot + 1) % COMMAND_SLOTS;
            resp->commands[slot] = command;
        }
}

static bool is_named(const struct command *command, slice name) {
    size_t i = 0;
    while (i < name.len && command->name[i] && command->name[i] == ascii_lower(name.ptr[i])) i++;
    return i == name.len && !command->name[i];
}

const struct command *command_find(const struct resp *resp, slice name) {
    size_t slot = slot_of(name);
    while (resp->commands[slot] && !is_named(resp->commands[slot], name)) slot = (slot + 1) % COMMAND_SLOTS;
    return resp->commands[slot];
}

const struct command *subcommand_find(const struct command *parent, slice name) {
    for (const struct command *command = parent->subcommands; command && command->name; command++)
        if (is_named(command, name)) return command;
    return NULL;
}

static bool reply_unknown(struct client *client) {
    struct buf *shown = command_scratch(client);
    for (size_t i = 1; i < client->argc && buf_len(shown) < 128; i++)
        buf_printf(client_env(client), shown, "'%.*s' ", SHOWN(client->argv[i]));
    return reply_error(client, "ERR unknown command '%.*s', with args beginning with: %.*s", SHOWN(client->argv[0]),
                       SHOWN(buf_slice(shown)));
}

bool command_resolve(struct client *client) {
    if (!client->command || !is_named(client->command, client->argv[0])) /* A pipeline mostly repeats one command. */
        client->command = command_find(client->resp, client->argv[0]);
    client->subcommand = NULL;
    if (!client->command) return reply_unknown(client);
    if (client->command->subcommands && client->argc > 1) {
        client->subcommand = subcommand_find(client->command, client->argv[1]);
        if (!client->subcommand) return reply_subcommand_error(client);
    }
    int arity = command_running(client)->arity;
    return (arity < 0 ? client->argc >= (size_t)-arity : client->argc == (size_t)arity) || reply_arity_error(client);
}

void command_help(struct client *client) {
    size_t count = 0;
    while (client->command->subcommands[count].name) count++;
    reply_array(client, count);
    for (const struct command *command = client->command->subcommands; command->name; command++) {
        struct buf *line = command_scratch(client);
        buf_printf(client_env(client), line, "%s %s", client->command->name, command->name);
        for (size_t i = 0; i < buf_len(line); i++) line->data[i] = (char)toupper(line->data[i]);
        buf_printf(client_env(client), line, "%s%s", *command->usage ? " " : "", command->usage);
        reply_status(client, line->data);
    }
}
