/* connection.c: the handshake, and CLIENT. */
#include <inttypes.h>

#include "protocol/resp/command.h"

enum { CLIENT_TEXT_MAX = 1024 };

static void on_ping(struct client *client) {
    if (client->argc > 2) {
        reply_arity_error(client);
    } else if (!client->resp3 && client_subscription_count(client) > 0) {
        reply_array(client, 2);
        reply_text(client, "pong");
        reply_bulk(client, client->argc == 2 ? client->argv[1] : S(""));
    } else if (client->argc == 2) {
        reply_bulk(client, client->argv[1]);
    } else {
        reply_raw(client, S("+PONG\r\n"));
    }
}

static void on_echo(struct client *client) { reply_bulk(client, client->argv[1]); }

static void on_select(struct client *client) {
    if (arg_database(client, 1, &client->database, NULL)) reply_ok(client);
}

static void on_quit(struct client *client) {
    reply_ok(client);
    conn_finish(&client->conn);
}

static void on_reset(struct client *client) {
    client_reset(client);
    if (client->pass.login.user) pass_leave(&client->pass);
    reply_status(client, "RESET");
}

/* These are shown as words of CLIENT LIST. */
static bool check_word(struct client *client, slice text, const char *what) {
    if (text.len > CLIENT_TEXT_MAX) return reply_error(client, "ERR %s may take %d bytes", what, CLIENT_TEXT_MAX);
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] < '!' || text.ptr[i] > '~')
            return reply_error(client, "ERR %s cannot contain spaces, newlines or special characters.", what);
    return true;
}

static bool set_word(struct client *client, slice *field, slice text, const char *what) {
    if (!check_word(client, text, what)) return false;
    client_set_text(client, field, text);
    return true;
}

static bool parse_hello(struct client *client) {
    int64_t version = client->resp3 ? 3 : 2;
    if (client->argc > 1 && !arg_integer(client, 1, &version, "Protocol version is not an integer or out of range"))
        return false;
    if (version != 2 && version != 3) return reply_error(client, "NOPROTO unsupported protocol version");
    const slice *name = NULL, *password = NULL;
    for (size_t i = 2; i < client->argc; i++) {
        if (arg_option(client, i, "auth", 2))
            password = &client->argv[i += 2];
        else if (arg_option(client, i, "setname", 1))
            name = &client->argv[++i];
        else
            return reply_error(client, "ERR Syntax error in HELLO option '%.*s'", SHOWN(client->argv[i]));
    }
    if (password && !client_log_in(client, password[-1], *password)) return false;
    if (!login_is_in(&client->pass.login))
        return reply_error(client, "NOAUTH HELLO must be called with the client already authenticated, or with "
                                   "AUTH <user> <pass>");
    if (name && !set_word(client, &client->name, *name, "Client names")) return false;
    client->resp3 = version == 3;
    return true;
}

static void on_hello(struct client *client) {
    if (!parse_hello(client)) return;
    reply_map(client, 7);
    reply_text(client, "server");
    reply_text(client, "redis");
    reply_text(client, "version");
    reply_text(client, REDIS_VERSION);
    reply_field(client, "proto", client->resp3 ? 3 : 2);
    reply_field(client, "id", (int64_t)client->id);
    reply_text(client, "mode");
    reply_text(client, "standalone");
    reply_text(client, "role");
    reply_text(client, "master");
    reply_text(client, "modules");
    reply_array(client, 0);
}

static void on_id(struct client *client) { reply_count(client, client->id); }

static void on_getname(struct client *client) {
    if (client->name.len)
        reply_bulk(client, client->name);
    else
        reply_null(client);
}

static void on_setname(struct client *client) {
    if (set_word(client, &client->name, client->argv[2], "Client names")) reply_ok(client);
}

static void on_setinfo(struct client *client) {
    bool is_name = arg_is(client, 2, "lib-name");
    if (!is_name && !arg_is(client, 2, "lib-ver"))
        reply_error(client, "ERR Unrecognized option '%.*s'", SHOWN(client->argv[2]));
    else if (set_word(client, is_name ? &client->library_name : &client->library_version, client->argv[3],
                      is_name ? "lib-name" : "lib-ver"))
        reply_ok(client);
}

/* NO-EVICT and NO-TOUCH: weir never evicts, so either setting already holds. */
static void on_eviction_hint(struct client *client) {
    if (arg_is(client, 2, "on") || arg_is(client, 2, "off"))
        reply_ok(client);
    else
        reply_syntax_error(client);
}

#define WHOLE(s) (int)(s).len, (s).len ? (s).ptr : ""

static void describe(const struct client *client, struct buf *out) {
    struct env *env = client_env(client);
    const struct transaction *transaction = &client->transaction;
    bool queueing = transaction->state != NOT_QUEUEING, subscribed = client_subscription_count(client) > 0;
    bool blocked = client->suspension.blocked;
    buf_printf(env, out, "id=%" PRIu64 " addr=%s laddr=%s fd=%d name=%.*s age=%" PRIu64 " idle=%" PRIu64, client->id,
               conn_peer(&client->conn).text, conn_local(&client->conn).text, client->conn.fd, WHOLE(client->name),
               (env->now_ms - MIN(env->now_ms, client->connected_ms)) / 1000,
               (env->now_ms - MIN(env->now_ms, client->active_ms)) / 1000);
    buf_printf(env, out, " flags=%s%s%s%s db=%u sub=%u psub=%u ssub=%u", subscribed ? "P" : "", queueing ? "x" : "",
               blocked ? "b" : "", subscribed || queueing || blocked ? "" : "N", client->database->number,
               client->listener.by_kind[CHANNEL_NAME].count, client->listener.by_kind[CHANNEL_GLOB].count,
               client->shard_listener.by_kind[CHANNEL_NAME].count);
    buf_printf(env, out, " multi=%zd watch=%zu qbuf=%zu argv-mem=%zu multi-mem=%zu omem=%zu tot-mem=%zu",
               queueing ? (ssize_t)transaction->count : -1, transaction->watch_count, buf_len(&client->conn.in),
               buf_len(&client->suspension.request), buf_len(&transaction->queued), conn_unsent(&client->conn),
               sizeof *client + client->conn.in.capacity + client->conn.out.capacity + transaction->queued.capacity);
    buf_printf(env, out, " cmd=%s%s%s user=%.*s resp=%d lib-name=%.*s lib-ver=%.*s\n",
               client->command ? client->command->name : "NULL", client->subcommand ? "|" : "",
               client->subcommand ? client->subcommand->name : "", WHOLE(client_user(client)), client->resp3 ? 3 : 2,
               WHOLE(client->library_name), WHOLE(client->library_version));
}

static void on_info(struct client *client) {
    describe(client, command_scratch(client));
    reply_verbatim(client, buf_slice(&client->resp->scratch));
}

/* Whether `other` passes the filter that is named at `arg`; -1, after an error reply, if it is no filter. */
static int passes(struct client *client, size_t arg, const struct client *other) {
    int64_t number;
    if (arg_option(client, arg, "id", 1))
        return arg_at_least(client, arg + 1, 1, &number, "client-id should be greater than 0")
                   ? other->id == (uint64_t)number
                   : -1;
    if (arg_option(client, arg, "maxage", 1))
        return arg_at_least(client, arg + 1, 1, &number, "maxage should be greater than 0")
                   ? (client_env(client)->now_ms - other->connected_ms) / 1000 >= (uint64_t)number
                   : -1;
    if (arg_option(client, arg, "addr", 1))
        return slice_equal(client->argv[arg + 1], slice_of(conn_peer(&other->conn).text));
    if (arg_option(client, arg, "laddr", 1))
        return slice_equal(client->argv[arg + 1], slice_of(conn_local(&other->conn).text));
    if (arg_option(client, arg, "user", 1)) return slice_equal(client->argv[arg + 1], client_user(other));
    if (arg_is(client, arg, "skipme") && (arg_is(client, arg + 1, "yes") || arg_is(client, arg + 1, "no"))) return true;
    if (!arg_option(client, arg, "type", 1)) return reply_syntax_error(client) - 1;
    if (arg_is(client, arg + 1, "pubsub")) return client_subscription_count(other) > 0;
    if (arg_is(client, arg + 1, "normal")) return client_subscription_count(other) == 0;
    if (arg_is(client, arg + 1, "master") || arg_is(client, arg + 1, "replica") || arg_is(client, arg + 1, "slave"))
        return false;
    return reply_error(client, "ERR Unknown client type '%.*s'", SHOWN(client->argv[arg + 1])) - 1;
}

static bool check_filters(struct client *client) {
    for (size_t i = 2; i < client->argc; i += 2)
        if (passes(client, i, client) < 0) return false;
    return true;
}

static bool passes_all(struct client *client, const struct client *other) {
    for (size_t i = 2; i < client->argc; i += 2)
        if (!passes(client, i, other)) return false;
    return true;
}

static bool is_among_ids(const struct client *client, const struct client *other) {
    uint64_t id;
    for (size_t i = 3; i < client->argc; i++)
        if (parse_u64(client->argv[i], &id) && id == other->id) return true;
    return false;
}

static void on_list(struct client *client) {
    bool by_ids = arg_option(client, 2, "id", 1);
    for (size_t i = 3; by_ids && i < client->argc; i++)
        if (!arg_integer(client, i, &(int64_t){0}, "Invalid client ID")) return;
    if (!by_ids && !check_filters(client)) return;
    struct buf *out = command_scratch(client);
    LIST_EACH (other, &client->resp->clients, struct client, link)
        if (conn_is_open(&other->conn) && client_may_see(client, other) &&
            (by_ids ? is_among_ids(client, other) : passes_all(client, other)))
            describe(other, out);
    reply_verbatim(client, buf_slice(out));
}

static void on_kill(struct client *client) {
    bool by_address = client->argc == 3, spares_self = !by_address;
    if (!by_address && !check_filters(client)) return;
    for (size_t i = 2; i < client->argc; i += 2)
        if (arg_option(client, i, "skipme", 1)) spares_self = arg_is(client, i + 1, "yes");
    size_t killed = 0;
    LIST_EACH (other, &client->resp->clients, struct client, link) {
        if (!conn_is_open(&other->conn) || !client_may_see(client, other) || (other == client && spares_self)) continue;
        if (by_address ? !slice_equal(client->argv[2], slice_of(conn_peer(&other->conn).text))
                       : !passes_all(client, other))
            continue;
        (other == client ? conn_finish : conn_abort)(&other->conn);
        killed++;
    }
    if (!by_address)
        reply_count(client, killed);
    else if (killed)
        reply_ok(client);
    else
        reply_error(client, "ERR No such client");
}

static void on_unblock(struct client *client) {
    int64_t id;
    if (client->argc > 4 || (client->argc == 4 && !arg_is(client, 3, "timeout") && !arg_is(client, 3, "error"))) {
        reply_error(client, "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
        return;
    }
    if (!arg_integer(client, 2, &id, NULL)) return;
    bool unblocked = false;
    LIST_EACH (other, &client->resp->clients, struct client, link)
        if (other->id == (uint64_t)id && client_may_see(client, other))
            unblocked = suspension_interrupt(other, arg_is(client, 3, "error"));
    reply_count(client, unblocked);
}

static const struct command client_subcommands[] = {
    {"id", on_id, 2, 0, NO_KEYS, ""},
    {"getname", on_getname, 2, 0, NO_KEYS, ""},
    {"setname", on_setname, 3, 0, NO_KEYS, "name"},
    {"setinfo", on_setinfo, 4, 0, NO_KEYS, "LIB-NAME name | LIB-VER version"},
    {"info", on_info, 2, 0, NO_KEYS, ""},
    {"list", on_list, -2, 0, NO_KEYS, "[TYPE type] [ID id ...]"},
    {"kill", on_kill, -3, 0, NO_KEYS,
     "address | [ID id] [ADDR address] [LADDR address] [TYPE type] [USER name] [MAXAGE s] [SKIPME yes|no]"},
    {"unblock", on_unblock, -3, 0, NO_KEYS, "id [TIMEOUT|ERROR]"},
    {"no-evict", on_eviction_hint, 3, 0, NO_KEYS, "ON|OFF"},
    {"no-touch", on_eviction_hint, 3, 0, NO_KEYS, "ON|OFF"},
    {"help", command_help, 2, 0, NO_KEYS, ""},
    {0},
};

const struct command connection_commands[] = {
    {"hello", on_hello, -1, NOT_SCRIPTED | LOGS_IN, NO_KEYS, "[2|3 [AUTH user password] [SETNAME name]]"},
    {"ping", on_ping, -1, WHILE_SUBSCRIBED, NO_KEYS, "[message]"},
    {"echo", on_echo, 2, 0, NO_KEYS, "message"},
    {"select", on_select, 2, 0, NO_KEYS, "index"},
    {"quit", on_quit, -1, WHILE_SUBSCRIBED | NEVER_QUEUED | LOGS_IN, NO_KEYS, ""},
    {"reset", on_reset, 1, WHILE_SUBSCRIBED | NEVER_QUEUED | LOGS_IN, NO_KEYS, ""},
    {"client", NULL, -2, NOT_SCRIPTED, NO_KEYS, "subcommand", client_subcommands},
    {0},
};
