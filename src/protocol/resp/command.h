/* command.h: commands are rows of tables, one table to a family, so that what they share is checked once. */
#pragma once

#include "protocol/resp/client.h"
#include "protocol/resp/reply.h"

enum command_flag {
    READS = 1 << 0, /* Its reply shows durable state, so it waits at the gate. */
    CHANGES = 1 << 1,
    ADDS = 1 << 2, /* Refused when disk or memory is short. */
    BLOCKS = 1 << 3,
    PUBLISHES = 1 << 4,
    WHILE_SUBSCRIBED = 1 << 5, /* Allowed to a RESP2 client that has subscriptions. */
    NEVER_QUEUED = 1 << 6,     /* Runs at once inside MULTI, and never from a script. */
    NOT_SCRIPTED = 1 << 7,
    MAY_ADD = 1 << 8, /* It waits for the disk as a producer does, but only what it runs can be refused. */

    /* A command that READS takes the read right on its keys, and one that CHANGES the write right too. But: */
    PRODUCES = 1 << 9,       /* Only write. */
    CONSUMES = 1 << 10,      /* Only read. */
    CHECKS_ITSELF = 1 << 11, /* None: it shows only what may be seen, or runs commands that are checked. */
    FOR_ADMINS = 1 << 12,
    LOGS_IN = 1 << 13, /* It may come before a login. */

    WRITES = READS | CHANGES,
    GROWS = WRITES | ADDS,
};

struct command {
    const char *name;
    void (*run)(struct client *client); /* Replies exactly once, or suspends. */
    int arity;                          /* With the name; -N means at least N. */
    unsigned flags;
    struct {
        int first, last, step;
        int counted_at; /* More follow their count, at this argument; or see KEYS_OF_STREAMS. */
    } keys;
    const char *usage; /* Its arguments. */
    const struct command *subcommands;
};

struct family {
    const char *name;
    const struct command *commands; /* Up to one without a name. */
};

#define NO_KEYS \
    { 0, 0, 0 }
#define ONE_KEY \
    { 1, 1, 1 }
#define KEYS_COUNTED_AT(arg) \
    { 0, 0, 0, arg }
#define KEYS_OF_STREAMS KEYS_COUNTED_AT(-1) /* The first half of what follows STREAMS. */
#define SUBCOMMAND_KEY \
    { 2, 2, 1 }

extern const struct command connection_commands[], access_commands[], server_commands[], pubsub_commands[],
    transaction_commands[], key_commands[], string_commands[], list_commands[], indexed_list_commands[],
    stream_commands[], stream_read_commands[], group_commands[], claim_commands[], stream_info_commands[],
    introspection_commands[], bit_commands[], lcs_commands[], hash_commands[], set_commands[], set_algebra_commands[],
    zset_commands[], zset_range_commands[], zset_algebra_commands[], script_commands[];
extern const struct family families[]; /* Up to one without a name. */

/* command.c */
void commands_index(struct resp *resp);
const struct command *command_find(const struct resp *resp, slice name);
const struct command *subcommand_find(const struct command *parent, slice name);
bool command_resolve(struct client *client); /* Sets client->command from argv, or replies with an error. */
void command_help(struct client *client);    /* The HELP of any command with subcommands. */

/* The first argument after `arg` that is a key, or argc. Start with 0. The command's arity must have been checked. */
size_t command_next_key(const struct command *command, const slice *argv, size_t argc, size_t arg);
bool command_takes(const struct command *command, size_t argc);

static inline const struct command *command_running(const struct client *client) {
    return client->subcommand ? client->subcommand : client->command;
}

/* Replies with an error if it is false. */
static inline bool command_is_allowed(struct client *client) {
    return (client->pass.login.everywhere == CAN_ALL && !(command_running(client)->flags & FOR_ADMINS)) ||
           check_command_rights(client);
}

/* arguments.c. Those that return bool have replied with an error if it is false. `error` may be NULL. */
bool arg_integer(struct client *client, size_t arg, int64_t *value, const char *error);
bool arg_at_least(struct client *client, size_t arg, int64_t lowest, int64_t *value, const char *error);
bool arg_negatable(struct client *client, size_t arg, int64_t *value); /* Any integer but the lowest. */
bool arg_database(struct client *client, size_t arg, struct database **database, const char *error);
bool arg_timeout_ms(struct client *client, size_t arg, uint64_t *timeout_ms);
bool arg_timeout_seconds(struct client *client, size_t arg, uint64_t *timeout_ms);
bool arg_key(struct client *client, size_t arg, enum key_type type, struct key **key); /* NULL if there is none. */
struct key *find_key(struct client *client, size_t arg);                               /* Of any type. */
bool parse_float(slice text, long double *value);
bool add_integer(struct client *client, int64_t *value, int64_t step);
bool add_float(struct client *client, long double value, long double step, slice *sum); /* In the scratch buffer. */

enum time_form { IN_SECONDS = 1, SINCE_1970 = 2 };
bool arg_expiry(struct client *client, size_t arg, unsigned form, int64_t lowest, int64_t *expires_ms);

/* keys.c */
void set_expiry(struct client *client, struct key *key, int64_t expires_ms); /* A time that has come deletes it. */
bool clear_expiry(struct client *client, struct key *key);                   /* Returns whether it had one. */
bool check_name_is_ours(struct client *client, const struct key *key, const struct database *database,
                        struct hashed name);

static inline bool arg_is(const struct client *client, size_t arg, const char *word) {
    return arg < client->argc && slice_is(client->argv[arg], word);
}

/* The option `word`, with at least `values` arguments after it. */
static inline bool arg_option(const struct client *client, size_t arg, const char *word, size_t values) {
    return arg + values < client->argc && slice_is(client->argv[arg], word);
}

static inline struct buf *command_scratch(struct client *client) {
    buf_clear(&client->resp->scratch);
    return &client->resp->scratch;
}
