/* client.c: from a connection's bytes to its commands. */
#include "core/routing/post.h"
#include "protocol/resp/command.h"
#include "protocol/resp/lua/scripts.h"

static struct client *client_of(struct conn *conn) { return CONTAINER_OF(conn, struct client, conn); }

const char *admission_error(enum admission admission) {
    if (admission == REFUSED_QUOTA) return "OOM the namespace is full (namespace.*.max_bytes)";
    return admission == REFUSED_DISK
               ? "OOM weir's disk is nearly full: new data is refused until consumers or you free some"
               : "OOM command not allowed when used memory > 'maxmemory' (weir's memory.limit)";
}

bool check_may_add(struct client *client) {
    struct broker *broker = client->resp->broker;
    enum admission admission = space_is_low(&broker->store)                   ? REFUSED_DISK
                               : broker_memory_full(broker)                   ? REFUSED_MEMORY
                               : quota_is_full(client->resp->keyspace->space) ? REFUSED_QUOTA
                                                                              : ADMITTED;
    if (admission == ADMITTED) return true;
    broker->stats.refused++;
    return reply_error(client, "%s", admission_error(admission));
}

bool refuse_for_memory(struct client *client) {
    client->transaction.is_cut_short = client->transaction.state == EXECUTING;
    return reply_error(client, "%s", admission_error(REFUSED_MEMORY));
}

bool check_may_copy(struct client *client, size_t bytes) {
    size_t limit = client->resp->broker->options.memory_limit;
    bool has_room = client->scripting || client_env(client)->memory_used <= add_saturating(limit, memory_margin(limit));
    return (has_room && (bytes <= MIB || broker_can_spare(client->resp->broker, bytes))) || refuse_for_memory(client);
}

bool check_client_quota(struct client *client, enum quota quota, uint64_t count) {
    struct fault fault;
    return quota_check(client->resp->keyspace->space, quota, count, &fault) ||
           reply_error(client, "ERR %s", fault.text);
}

/* Only once it has logged in, so that strangers cannot use up the quota. */
static bool enter(struct client *client) {
    struct fault fault;
    if (!login_is_in(&client->pass.login) || quota_enter(client->resp->keyspace->space, &client->home, &fault))
        return true;
    reply_error(client, "ERR max number of clients reached: %s", fault.text);
    conn_finish(&client->conn);
    return false;
}

void client_take_request(struct client *client, struct request request) {
    client->request = request;
    client->argv = request.argv;
    client->argc = request.argc;
}

static void run_resolved(struct client *client) {
    const struct command *command = command_running(client);
    uint64_t start = conn_position(&client->conn);
    client->running = true;
    command->run(client);
    client->running = false;
    if (command->flags & READS && !client->suspension.wanted && !client->shows_nothing)
        conn_hold(&client->conn, start, store_newest(client_store(client)));
    client->shows_nothing = false;
    if (buf_len(&client->own_pushes)) pubsub_release_own(client);
    client->resp->command_count++;
}

void client_rerun(struct client *client, struct request request) {
    client_take_request(client, request);
    if (command_resolve(client)) run_resolved(client);
}

struct nesting client_nest(struct client *client) {
    struct nesting outer = {client->command, client->request, client->database, client->nested};
    client->nested = client->reader.in_place = true;
    return outer;
}

void client_run_nested(struct client *client) {
    command_running(client)->run(client);
    if (client->reader.pins) { /* It has read blocks, and any number of commands may follow in this turn. */
        reader_release(client_store(client), &client->reader);
        cache_shrink(client_store(client), client_store(client)->options.clean_bytes);
    }
    buf_clear(&client->suspension.notes);
    client->resp->command_count++;
}

void client_unnest(struct client *client, const struct nesting *outer) {
    client_take_request(client, outer->request);
    client->command = outer->command;
    client->subcommand = NULL;
    client->nested = client->reader.in_place = outer->nested;
    if (!client->nested) env_read_clock(client_env(client)); /* Time stood still meanwhile, however long it took. */
}

static bool check_subscribed(struct client *client) {
    if (client->resp3 || command_running(client)->flags & WHILE_SUBSCRIBED || client_subscription_count(client) == 0)
        return true;
    return reply_error(
        client,
        "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed "
        "in this context",
        client->command->name);
}

/* A web page can make a browser post to this port, with commands in the body. */
static bool is_http(const struct client *client) {
    return arg_is(client, 0, "post") || arg_is(client, 0, "host:") ||
           (client->argc == 3 && (arg_is(client, 2, "http/1.1") || arg_is(client, 2, "http/1.0")));
}

static void refuse(struct client *client) {
    if (client->transaction.state == QUEUEING) client->transaction.state = QUEUEING_IN_VAIN;
    if (!is_http(client)) return;
    env_log(client_env(client), LOG_WARNING, "disconnected %s: it sent HTTP to the Redis port",
            conn_peer(&client->conn).text);
    conn_finish(&client->conn);
}

/* Returns false, having done nothing, if the disk must catch up or a password be checked first. */
static bool execute(struct client *client) {
    struct namespace *space = client->resp->keyspace->space;
    if (!client->home && !enter(client)) return true;
    if (!command_resolve(client) || !command_is_allowed(client) || !check_subscribed(client)) {
        refuse(client);
        return true;
    }
    unsigned flags = command_running(client)->flags;
    if (client->transaction.state != NOT_QUEUEING) {
        if (!(flags & NEVER_QUEUED)) {
            transaction_queue(client);
            return true;
        }
        bool adds = client->transaction.flags & (ADDS | MAY_ADD);
        if (store_lags(client_store(client), adds) || (adds && quota_is_outrun(space))) return false;
    } else if (flags & MAY_ADD) {
        if (store_lags(client_store(client), !space_is_low(client_store(client))) || quota_is_outrun(space))
            return false;
    } else if (flags & CHANGES) {
        enum admission admission = namespace_admit(space, flags & ADDS ? DEMAND_ROOM : DEMAND_CHANGE);
        if (admission == ADMIT_LATER) return false;
        if (admission != ADMITTED) return !reply_error(client, "%s", admission_error(admission));
    } else if (flags & PUBLISHES && channels_lead_to_queues(space)) {
        if (store_lags(client_store(client), true) || quota_is_outrun(space)) return false;
        flags |= READS;
    }
    run_resolved(client);
    if (flags & READS) {
        suspension_settle(client);
        broker_dispatch(client->resp->broker);
    }
    return client->conn.pause != PAUSE_STALLED;
}

static size_t receive(struct conn *conn, slice input) {
    struct client *client = client_of(conn);
    struct resp *resp = client->resp;
    client->active_ms = resp->env->now_ms;
    if (buf_len(&client->suspension.request)) {
        suspension_rerun(client);
        broker_dispatch(resp->broker);
    }
    slice rest = input;
    while (rest.len > 0 && conn_may_go_on(conn, input.len - rest.len) && !resp->broker->store.abandoned) {
        if (client->until_look-- == 0) client->until_look = look_ahead(client, rest) - 1;
        slice after = rest;
        struct request request;
        enum parse_result result = request_parse(&resp->parser, &client->progress, &after, &request);
        if (result == PARSE_ERROR) {
            reply_error(client, "ERR Protocol error: %s", resp->parser.error);
            conn_finish(conn);
        }
        if (result != PARSE_OK) break;
        client_take_request(client, request);
        if (request.argc == 0 || execute(client))
            rest = after;
        else if (conn->pause != PAUSE_STALLED)
            conn_pause(conn, PAUSE_STALLED);
    }
    parser_rest(&resp->parser);
    pass_limit_input(&client->pass);
    if (resp->scratch.capacity > MIB) buf_free(resp->env, &resp->scratch);
    if (resp->converted.capacity > MIB) buf_free(resp->env, &resp->converted);
    return input.len - rest.len;
}

static bool on_eviction(struct conn *conn, const char *why) {
    return reply_error(client_of(conn), "NOPERM the connection is closed: %s", why);
}

static void begin(struct conn *conn, void *service) {
    struct client *client = client_of(conn);
    struct resp *resp = client->resp = service;
    client->database = &resp->keyspace->databases[0];
    client->id = ++resp->last_client_id;
    client->connected_ms = client->active_ms = resp->env->now_ms;
    list_append(&resp->clients, &client->link);
    suspension_init(client);
    pubsub_init(client);
    pass_begin(&client->pass, conn, &resp->broker->users, on_eviction);
}

void client_set_text(struct client *client, slice *field, slice text) {
    mem_free(client_env(client), field->ptr);
    *field = text.len ? mem_copy(client_env(client), text) : (slice){0};
}

void client_reset(struct client *client) {
    transaction_reset(client);
    pubsub_leave_all(client);
    client_set_text(client, &client->name, S(""));
    client->database = &client->resp->keyspace->databases[0];
    client->resp3 = false;
}

static void end(struct conn *conn) {
    struct client *client = client_of(conn);
    suspension_cancel(client);
    client_reset(client);
    client_set_text(client, &client->library_name, S(""));
    client_set_text(client, &client->library_version, S(""));
    link_remove(&client->link);
    quota_leave(&client->home);
    pass_end(&client->pass);
}

static void lacks_memory(struct conn *conn) { reply_error(client_of(conn), "OOM " NO_MEMORY_FOR_CONN); }

#define REFUSAL "-ERR max number of clients reached\r\n"

const struct protocol resp_protocol = {
    .name = "Redis",
    .size = sizeof(struct client),
    .refusal = {REFUSAL, sizeof REFUSAL - 1},
    .begin = begin,
    .receive = receive,
    .end = end,
    .lacks_memory = lacks_memory,
};

void resp_init(struct resp *resp, struct keyspace *keyspace, struct net *net, uint16_t port, size_t request_max,
               const struct resp_options *options) {
    struct env *env = keyspace->broker->env;
    *resp = (struct resp){
        .env = env,
        .broker = keyspace->broker,
        .keyspace = keyspace,
        .net = net,
        .options = *options,
        .port = port,
        .dice = random_u64(),
        .started_ms = env->now_ms,
        .parser = {.env = env, .request_max = request_max},
        .shards = {.env = env},
    };
    keyspace->events = options->events;
    list_init(&resp->clients);
    commands_index(resp);
}

void resp_free(struct resp *resp) {
    scripts_free(resp->scripts);
    parser_free(&resp->parser);
    buf_free(resp->env, &resp->scratch);
    buf_free(resp->env, &resp->converted);
}
