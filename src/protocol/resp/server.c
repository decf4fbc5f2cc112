/* server.c: INFO, CONFIG GET, and commands on whole databases. */
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/glob.h"
#include "base/version.h"
#include "protocol/resp/command.h"

static void add_text(struct resp *resp, const char *name, const char *value) {
    buf_printf(resp->env, &resp->scratch, "%s:%s\r\n", name, value);
}

static void add_number(struct resp *resp, const char *name, uint64_t value) {
    buf_printf(resp->env, &resp->scratch, "%s:%" PRIu64 "\r\n", name, value);
}

static void add_size(struct resp *resp, const char *name, uint64_t bytes) {
    add_number(resp, name, bytes);
    buf_printf(resp->env, &resp->scratch, "%s_human:%.2fM\r\n", name, (double)bytes / MIB);
}

static void add_server(struct resp *resp) {
    uint64_t uptime_s = (resp->env->now_ms - MIN(resp->env->now_ms, resp->started_ms)) / 1000;
    add_text(resp, "redis_version", REDIS_VERSION);
    add_text(resp, "weir_version", WEIR_VERSION);
    add_text(resp, "redis_mode", "standalone");
    add_number(resp, "arch_bits", 64);
    add_number(resp, "process_id", (uint64_t)getpid());
    add_number(resp, "tcp_port", resp->port);
    add_number(resp, "uptime_in_seconds", uptime_s);
    add_number(resp, "uptime_in_days", uptime_s / 86400);
}

static void add_clients(struct resp *resp) {
    size_t connected = 0, subscribed = 0, watching = 0;
    LIST_EACH (client, &resp->clients, struct client, link) {
        connected++;
        subscribed += client_subscription_count(client) > 0;
        watching += client->transaction.watch_count > 0;
    }
    add_number(resp, "connected_clients", connected);
    add_number(resp, "maxclients", resp->net->options.connections_max);
    add_number(resp, "blocked_clients", resp->blocked_count);
    add_number(resp, "pubsub_clients", subscribed);
    add_number(resp, "watching_clients", watching);
}

static void add_memory(struct resp *resp) {
    add_size(resp, "used_memory", resp->env->memory_used);
    add_size(resp, "maxmemory", resp->broker->options.memory_limit);
    add_text(resp, "maxmemory_policy", "noeviction");
}

static void add_persistence(struct resp *resp) {
    struct store *store = &resp->broker->store;
    add_number(resp, "loading", 0); /* weir does not listen until it has recovered. */
    add_text(resp, "sync", sync_mode_names[store->options.sync]);
    add_number(resp, "batches_committed", store_committed(store));
    add_number(resp, "journal_bytes_written", store->stats.journal_bytes);
    add_number(resp, "checkpoints", store->stats.checkpoints);
    add_number(resp, "disk_bytes", store_disk_bytes(store));
    add_number(resp, "disk_low", space_is_low(store));
    add_number(resp, "blocks_read", store->stats.blocks_read);
    add_number(resp, "read_stalls", store->stats.read_stalls);
    add_number(resp, "read_errors", store->stats.read_errors);
    add_number(resp, "longest_upkeep_us", store->stats.longest_work_us);
}

static void add_stats(struct resp *resp) {
    const struct channels *channels = &resp->keyspace->space->channels;
    add_number(resp, "total_connections_received", resp->net->stats.accepted);
    add_number(resp, "total_commands_processed", resp->command_count);
    add_number(resp, "total_net_input_bytes", resp->net->stats.bytes_in);
    add_number(resp, "total_net_output_bytes", resp->net->stats.bytes_out);
    add_number(resp, "rejected_connections", resp->net->stats.refused);
    add_number(resp, "expired_keys", resp->keyspace->expired_count);
    add_number(resp, "pubsub_channels", channels->by_kind[CHANNEL_NAME].count);
    add_number(resp, "pubsub_patterns", channels->by_kind[CHANNEL_GLOB].count);
    add_number(resp, "pubsubshard_channels", resp->shards.by_kind[CHANNEL_NAME].count);
    add_number(resp, "client_output_buffer_limit_disconnections", resp->net->stats.slow_subscribers);
    add_number(resp, "messages_published", resp->broker->stats.published);
    add_number(resp, "messages_appended", resp->broker->stats.appended);
    add_number(resp, "messages_delivered", resp->broker->stats.delivered);
    add_number(resp, "messages_acknowledged", resp->broker->stats.acknowledged);
    add_number(resp, "messages_trimmed", resp->broker->stats.trimmed);
    add_number(resp, "messages_trimmed_unconsumed", resp->broker->stats.trimmed_unconsumed);
    add_number(resp, "messages_unroutable", resp->broker->stats.unroutable);
    add_number(resp, "messages_dead_lettered", resp->broker->stats.dead_lettered);
    add_number(resp, "messages_dropped", resp->broker->stats.dropped);
    add_number(resp, "writes_refused", resp->broker->stats.refused);
}

static void add_replication(struct resp *resp) {
    add_text(resp, "role", "master");
    add_number(resp, "connected_slaves", 0);
}

static void add_cpu(struct resp *resp) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    buf_printf(resp->env, &resp->scratch, "used_cpu_sys:%ld.%06ld\r\nused_cpu_user:%ld.%06ld\r\n",
               usage.ru_stime.tv_sec, usage.ru_stime.tv_usec, usage.ru_utime.tv_sec, usage.ru_utime.tv_usec);
}

static void add_cluster(struct resp *resp) { add_number(resp, "cluster_enabled", 0); }

static void add_keyspace(struct resp *resp) {
    for (unsigned i = 0; i < DATABASE_COUNT; i++) {
        const struct database *database = &resp->keyspace->databases[i];
        if (database->keys.count)
            buf_printf(resp->env, &resp->scratch, "db%u:keys=%u,expires=%zu\r\n", i, database->keys.count,
                       database->expiring_count);
    }
}

static void on_info(struct client *client) {
    static const struct {
        const char *name;
        void (*add)(struct resp *resp);
        const char *title;
    } sections[] = {
        {"server", add_server, "Server"},
        {"clients", add_clients, "Clients"},
        {"memory", add_memory, "Memory"},
        {"persistence", add_persistence, "Persistence"},
        {"stats", add_stats, "Stats"},
        {"replication", add_replication, "Replication"},
        {"cpu", add_cpu, "CPU"},
        {"cluster", add_cluster, "Cluster"},
        {"keyspace", add_keyspace, "Keyspace"},
    };
    struct buf *out = command_scratch(client);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        bool wanted = client->argc == 1;
        for (size_t arg = 1; arg < client->argc; arg++)
            wanted |= arg_is(client, arg, sections[i].name) || arg_is(client, arg, "all") ||
                      arg_is(client, arg, "default") || arg_is(client, arg, "everything");
        if (!wanted) continue;
        buf_printf(client_env(client), out, "%s# %s\r\n", buf_len(out) ? "\r\n" : "", sections[i].title);
        sections[i].add(client->resp);
    }
    reply_verbatim(client, buf_slice(out));
}

/* The settings that clients and tools ask about, in Redis's terms. */
static void on_config_get(struct client *client) {
    const struct resp *resp = client->resp;
    char events[sizeof EVENT_LETTERS];
    const struct {
        const char *name, *text;
        uint64_t number;
    } settings[] = {
        {"appendonly", "yes"},
        {"appendfsync", (const char *[]){"always", "everysec", "no"}[client_store(client)->options.sync]},
        {"save", ""},
        {"maxmemory-policy", "noeviction"},
        {"notify-keyspace-events", events_format(resp->keyspace->events, events).ptr},
        {"busy-reply-threshold", NULL, resp->options.script_timeout_ms},
        {"maxmemory", NULL, resp->broker->options.memory_limit},
        {"maxclients", NULL, resp->net->options.connections_max},
        {"proto-max-bulk-len", NULL, resp->parser.request_max},
        {"databases", NULL, DATABASE_COUNT},
        {"port", NULL, resp->port},
        {"timeout", NULL, 0},
    };
    size_t per_pair = client->resp3 ? 1 : 2, count = 0;
    struct open_reply map = reply_open(client, client->resp3 ? '%' : '*', per_pair * COUNT_OF(settings));
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        bool wanted = false;
        for (size_t arg = 2; arg < client->argc; arg++)
            wanted |=
                arg_is(client, arg, settings[i].name) || glob_match(client->argv[arg], slice_of(settings[i].name));
        if (!wanted) continue;
        reply_text(client, settings[i].name);
        if (settings[i].text)
            reply_text(client, settings[i].text);
        else
            reply_decimal(client, settings[i].number);
        count += per_pair;
    }
    reply_close(client, map, count);
}

static bool parse_config_set(struct client *client, unsigned *events) {
    if (client->argc % 2) return reply_syntax_error(client);
    for (size_t i = 2; i < client->argc; i += 2) {
        if (!arg_is(client, i, "notify-keyspace-events"))
            return reply_error(
                client, "ERR CONFIG SET '%.*s' is not supported: weir takes its settings from --config and --set",
                SHOWN(client->argv[i]));
        if (!events_parse(client->argv[i + 1], events))
            return reply_error(client,
                               "ERR CONFIG SET failed (possibly related to argument 'notify-keyspace-events') - "
                               "Invalid event class character. Use 'A" EVENT_LETTERS "'.");
    }
    return true;
}

static void on_config_set(struct client *client) {
    unsigned events = 0;
    if (!parse_config_set(client, &events)) return;
    client->resp->keyspace->events = events;
    reply_ok(client);
}

static void on_time(struct client *client) {
    struct timeval now;
    evutil_gettimeofday(&now, NULL);
    reply_array(client, 2);
    reply_decimal(client, (uint64_t)now.tv_sec);
    reply_decimal(client, (uint64_t)now.tv_usec);
}

static void on_dbsize(struct client *client) { reply_count(client, client->database->keys.count); }

static bool check_flush(struct client *client) {
    return client->argc == 1 || (client->argc == 2 && (arg_is(client, 1, "sync") || arg_is(client, 1, "async"))) ||
           reply_syntax_error(client);
}

static void on_flushdb(struct client *client) {
    if (!check_flush(client)) return;
    database_flush(client->database);
    reply_ok(client);
}

static void on_flushall(struct client *client) {
    if (!check_flush(client)) return;
    for (size_t i = 0; i < DATABASE_COUNT; i++) database_flush(&client->resp->keyspace->databases[i]);
    reply_ok(client);
}

static bool check_arrivals(struct client *client, const struct database *from, const struct database *to) {
    if (to->number != 0) return true;
    MAP_EACH (key, &from->keys, struct key)
        if (!check_name_is_ours(client, key, to, node_hashed(&key->node))) return false;
    return true;
}

static void on_swapdb(struct client *client) {
    struct database *a, *b;
    if (!arg_integer(client, 1, &(int64_t){0}, "invalid first DB index") ||
        !arg_integer(client, 2, &(int64_t){0}, "invalid second DB index") ||
        !arg_database(client, 1, &a, "invalid first DB index") ||
        !arg_database(client, 2, &b, "invalid second DB index") || !check_arrivals(client, a, b) ||
        !check_arrivals(client, b, a))
        return;
    database_swap(a, b);
    reply_ok(client);
}

static const struct command config_subcommands[] = {
    {"get", on_config_get, -3, 0, NO_KEYS, "pattern [pattern ...]"},
    {"set", on_config_set, -4, FOR_ADMINS, NO_KEYS, "notify-keyspace-events letters"},
    {"help", command_help, 2, 0, NO_KEYS, ""},
    {0},
};

const struct command server_commands[] = {
    {"info", on_info, -1, READS | CHECKS_ITSELF, NO_KEYS, "[section ...]"},
    {"config", NULL, -2, NOT_SCRIPTED, NO_KEYS, "subcommand", config_subcommands},
    {"time", on_time, 1, 0, NO_KEYS, ""},
    {"dbsize", on_dbsize, 1, READS, NO_KEYS, ""},
    {"flushdb", on_flushdb, -1, WRITES, NO_KEYS, "[ASYNC|SYNC]"},
    {"flushall", on_flushall, -1, WRITES, NO_KEYS, "[ASYNC|SYNC]"},
    {"swapdb", on_swapdb, 3, WRITES, NO_KEYS, "index index"},
    {0},
};
