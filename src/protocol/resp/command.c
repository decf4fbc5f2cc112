#include "protocol/resp/command.h"

#include <ctype.h>

#include "base/glob.h"

const struct family families[] = {
    {"connection", connection_commands},
    {"connection", access_commands},
    {"server", server_commands},
    {"server", introspection_commands},
    {"pubsub", pubsub_commands},
    {"transactions", transaction_commands},
    {"generic", key_commands},
    {"string", string_commands},
    {"string", lcs_commands},
    {"bitmap", bit_commands},
    {"hash", hash_commands},
    {"set", set_commands},
    {"set", set_algebra_commands},
    {"sorted-set", zset_commands},
    {"sorted-set", zset_range_commands},
    {"sorted-set", zset_algebra_commands},
    {"list", list_commands},
    {"list", indexed_list_commands},
    {"stream", stream_commands},
    {"stream", stream_read_commands},
    {"stream", group_commands},
    {"stream", claim_commands},
    {"stream", stream_info_commands},
    {"scripting", script_commands},
    {0},
};

/* Redis's commands and subcommands that weir has not, by what they are for. */
static const struct {
    const char *what, *patterns;
} out_of_scope[] = {
    {"geospatial indexes", "geo*"},
    {"HyperLogLogs", "pf*"},
    {"arrays", "ar[cdgilmnors]*"},
    {"vector sets", "vadd vcard vdim vemb v?etattr vinfo vismember vlinks vran* vrem vsim"},
    {"modules", "module json.* ft.* ts.* bf.* cf.* cms.* topk.* tdigest.*"},
    {"hash fields that expire", "hexpire* hpexpire* httl hpttl hpersist hgetex hsetex"},
    {"functions (use EVAL)", "function fcall fcall_ro"},
    {"Redis Cluster, Sentinel and replication", "cluster asking readonly readwrite sentinel replicaof slaveof replconf "
                                                "sync psync failover role wait waitaof trimslots xidmprecord"},
    {"Redis's files", "save bgsave bgrewriteaof lastsave dump restore* migrate"},
    {"Redis's internals", "debug object memory monitor slowlog latency hotkeys shutdown lolwut"},
    {"Redis's own users and settings", "acl|cat acl|*user acl|users acl|dryrun acl|genpass acl|l* acl|save config|re*"},
    {"client-side caching and maintenance notices", "client|caching client|getredir client|track* client|maint*"},
    {"pausing and muting of clients", "client|*pause client|reply"},
    {"key flags and the script debugger", "command|getkeysandflags script|debug"},
    {"SORT and INCREX", "sort sort_ro increx"},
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

static const char *scope_missed(const struct command *parent /* or NULL */, slice name) {
    char lower[32], *to = parent ? slice_copy(slice_copy(lower, slice_of(parent->name)), S("|")) : lower;
    if (name.len > (size_t)(lower + sizeof lower - to)) return NULL;
    for (size_t i = 0; i < name.len; i++) *to++ = ascii_lower(name.ptr[i]);
    for (size_t i = 0; i < COUNT_OF(out_of_scope); i++)
        for (const char *pattern = out_of_scope[i].patterns, *end; *pattern; pattern = end + (*end == ' ')) {
            end = strchrnul(pattern, ' ');
            if (glob_match(slice_between(pattern, end), slice_between(lower, to))) return out_of_scope[i].what;
        }
    return NULL;
}

/* Clients know that a command is missing by how this starts. */
static bool reply_unknown(struct client *client) {
    const struct command *parent = client->command;
    slice name = client->argv[parent ? 1 : 0];
    const char *missed = scope_missed(parent, name);
    if (missed)
        return reply_error(client, "ERR unknown %scommand '%.*s': %s are outside weir's scope", parent ? "sub" : "",
                           SHOWN(name), missed);
    if (parent) return reply_subcommand_error(client);
    if (client->scripting) return reply_error(client, "ERR Unknown Redis command called from script");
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
        if (!client->subcommand) return reply_unknown(client);
    }
    return command_takes(command_running(client), client->argc) ||
           (client->scripting ? reply_error(client, "ERR Wrong number of args calling Redis command from script")
                              : reply_arity_error(client));
}

bool command_takes(const struct command *command, size_t argc) {
    return command->arity < 0 ? argc >= (size_t)-command->arity : argc == (size_t)command->arity;
}

size_t command_next_key(const struct command *command, const slice *argv, size_t argc, size_t arg) {
    size_t first = (size_t)command->keys.first, last = (size_t)command->keys.last + (command->keys.last < 0 ? argc : 0);
    size_t next = arg < first ? first : arg + (size_t)command->keys.step;
    if (first && next <= last) return next;
    uint64_t count = 0;
    if (command->keys.counted_at > 0) {
        first = (size_t)command->keys.counted_at + 1;
        parse_u64(argv[first - 1], &count);
    } else if (command->keys.counted_at < 0) { /* A group or a consumer may be called STREAMS too. */
        for (first = 1; first < argc && !slice_is(argv[first], "streams"); first++)
            first += slice_is(argv[first], "group") ? 2 : 0;
        first = MIN(first + 1, argc);
        count = (argc - first) / 2;
    }
    size_t step = (size_t)MAX(command->keys.step, 1);
    next = arg < first ? first : arg + step;
    return (next - first) / step < count ? MIN(next, argc) : argc;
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
