/* access.c: logging in, and the rights that a command takes, which follow from its row. */
#include "protocol/resp/command.h"

static const struct login *login_of(const struct client *client) { return &client->pass.login; }

static bool deny(struct client *client, unsigned want, slice name) {
    struct fault why;
    login_deny(login_of(client), login_of(client)->space,
               (struct denial){want, name, want & AS_CHANNEL ? "channel" : "key"}, &why);
    return reply_error(client, "NOPERM %s", why.text);
}

bool check_right(struct client *client, unsigned want, slice name) {
    return login_may(&client->pass.login, want, name) || deny(client, want, name);
}

bool check_may_listen(struct client *client, enum channel_kind kind, slice name) {
    if (kind == CHANNEL_NAME) return check_right(client, CAN_READ | AS_CHANNEL, name);
    return login_may_hear_glob(login_of(client), login_of(client)->space, name) ||
           deny(client, CAN_READ | AS_CHANNEL, name);
}

/* Most changes tell something of what was there, so they take both rights unless the row says otherwise.
 * A command that names no key may touch any. */
static bool check_keys(struct client *client, const struct command *command) {
    unsigned flags = command->flags;
    unsigned want = flags & PRODUCES                         ? CAN_WRITE
                    : flags & CHANGES && !(flags & CONSUMES) ? CAN_READ | CAN_WRITE
                                                             : CAN_READ;
    if (command->keys.last == 1 && !command->keys.counted_at) return check_right(client, want, client->argv[1]);
    if (!command->keys.first && !command->keys.counted_at)
        return !(want & ~login_of(client)->everywhere) ||
               login_may_in(login_of(client), login_of(client)->space, want | AS_PATTERN, EVERY_NAME) ||
               deny(client, want | AS_PATTERN, EVERY_NAME);
    for (size_t arg = 0; (arg = command_next_key(command, client->argv, client->argc, arg)) < client->argc;)
        if (!check_right(client, want, client->argv[arg])) return false;
    return true;
}

bool check_command_rights(struct client *client) {
    const struct command *command = command_running(client);
    if (!login_is_in(login_of(client)))
        return command->flags & LOGS_IN || reply_error(client, "NOAUTH Authentication required.");
    if (command->flags & PUBLISHES) return check_right(client, CAN_WRITE | AS_CHANNEL, client->argv[1]);
    if (command->flags & FOR_ADMINS && !login_is_admin(login_of(client)))
        return reply_error(client, "NOPERM User %.*s has no permissions to run the '%s|%s' command",
                           SHOWN(client_user(client)), client->command->name, command->name);
    return !(command->flags & READS) || command->flags & CHECKS_ITSELF || check_keys(client, command);
}

slice client_user(const struct client *client) {
    return login_of(client)->user ? login_name(login_of(client)) : S("default");
}

bool client_may_see(const struct client *client, const struct client *other) {
    return login_is_admin(login_of(client)) || login_of(client)->user == login_of(other)->user;
}

/* What it has subscribed to, or queued, was allowed to the user that it was. */
bool client_log_in(struct client *client, slice name, slice password) {
    if (login_of(client)->is_guest) return true;
    if (client->nested) return reply_error(client, "ERR a client cannot log in inside a transaction");
    const struct user *before = login_of(client)->user;
    enum login_result result = pass_log_in(&client->pass, name, password);
    if (result == LOGIN_REFUSED) reply_error(client, "WRONGPASS invalid username-password pair or user is disabled.");
    if (before && before != login_of(client)->user) {
        pubsub_leave_all(client);
        transaction_reset(client);
    }
    return result == LOGIN_ACCEPTED;
}

static void on_auth(struct client *client) {
    if (client->argc > 3)
        reply_syntax_error(client);
    else if (client_log_in(client, client->argc == 3 ? client->argv[1] : S("default"), client->argv[client->argc - 1]))
        reply_ok(client);
}

static void on_whoami(struct client *client) { reply_bulk(client, client_user(client)); }

static const struct command acl_subcommands[] = {
    {"whoami", on_whoami, 2, 0, NO_KEYS, ""},
    {"help", command_help, 2, 0, NO_KEYS, ""},
    {0},
};

const struct command access_commands[] = {
    {"auth", on_auth, -2, NOT_SCRIPTED | LOGS_IN, NO_KEYS, "[user] password"},
    {"acl", NULL, -2, NOT_SCRIPTED, NO_KEYS, "subcommand", acl_subcommands},
    {0},
};
