/* keys.c: commands on keys of any type, and expiry. */
#include "base/glob.h"
#include "protocol/resp/command.h"

static const char *const type_names[] = {[KEY_STRING] = "string", [KEY_LIST] = "list", [KEY_STREAM] = "stream"};

static struct key *find(struct client *client, size_t arg) {
    return key_find(client->database, client_hash(client, arg));
}

static void on_del(struct client *client) {
    size_t count = 0;
    for (size_t i = 1; i < client->argc; i++) {
        struct key *key = find(client, i);
        count += key != NULL;
        if (key) key_delete(key);
    }
    reply_count(client, count);
}

static void on_exists(struct client *client) {
    size_t count = 0;
    for (size_t i = 1; i < client->argc; i++) count += find(client, i) != NULL;
    reply_count(client, count);
}

static void on_type(struct client *client) {
    const struct key *key = find(client, 1);
    reply_status(client, key ? type_names[key->type] : "none");
}

bool check_name_is_ours(struct client *client, const struct key *key, const struct database *database,
                        struct hashed name) {
    return key->type != KEY_STREAM || !foreign_topic(database, name) ||
           reply_error(client, "ERR '%.*s' names a topic that Redis clients did not create", SHOWN(name.name));
}

static void rename_key(struct client *client, bool replaces) {
    struct key *key = find(client, 1);
    const struct key *target = find(client, 2);
    bool moves = key != target && (replaces || !target);
    if (!key) {
        reply_error(client, "ERR no such key");
        return;
    }
    if (moves && !check_name_is_ours(client, key, client->database, client_hash(client, 2))) return;
    if (moves) key_move(key, client->database, client->argv[2]);
    if (replaces)
        reply_ok(client);
    else
        reply_count(client, moves);
}

static void on_rename(struct client *client) { rename_key(client, true); }

static void on_renamenx(struct client *client) { rename_key(client, false); }

static void on_move(struct client *client) {
    struct database *database;
    if (!arg_database(client, 2, &database, NULL)) return;
    if (database == client->database) {
        reply_error(client, "ERR source and destination objects are the same");
        return;
    }
    struct key *key = find(client, 1);
    bool moves = key && !key_find(database, client_hash(client, 1));
    if (moves && !check_name_is_ours(client, key, database, client_hash(client, 1))) return;
    if (moves) key_move(key, database, client->argv[1]);
    reply_count(client, moves);
}

static void on_randomkey(struct client *client) {
    const struct map_node *node;
    while ((node = map_pick(&client->database->keys, random_u64())) && !key_find(client->database, node_hashed(node))) {
    }
    if (node)
        reply_bulk(client, node_name(node));
    else
        reply_null(client);
}

struct search {
    struct client *client;
    const slice *pattern, *type;
    size_t visited;
};

static void collect(struct map_node *node, void *context) {
    struct search *search = context;
    const struct key *key = MAP_ITEM(node, struct key);
    search->visited++;
    if (key_expired(key) || (search->type && !slice_is(*search->type, type_names[key->type]))) return;
    if (!search->pattern || glob_match(*search->pattern, node_name(node)))
        BUF_PUSH(client_env(search->client), &search->client->resp->scratch, slice, node_name(node));
}

static void reply_collected(struct client *client) {
    const struct buf *names = &client->resp->scratch;
    reply_array(client, BUF_COUNT(names, slice));
    for (size_t i = 0; i < BUF_COUNT(names, slice); i++) reply_bulk(client, BUF_ITEMS(names, slice)[i]);
}

static void on_keys(struct client *client) {
    struct search search = {client, &client->argv[1]};
    command_scratch(client);
    MAP_EACH (key, &client->database->keys, struct key) collect(&key->node, &search);
    reply_collected(client);
}

static bool parse_scan(struct client *client, uint64_t *cursor, int64_t *count, struct search *search) {
    if (!parse_u64(client->argv[1], cursor)) return reply_error(client, "ERR invalid cursor");
    for (size_t i = 2; i < client->argc; i += 2) {
        if (arg_option(client, i, "match", 1))
            search->pattern = &client->argv[i + 1];
        else if (arg_option(client, i, "type", 1))
            search->type = &client->argv[i + 1];
        else if (!arg_option(client, i, "count", 1))
            return reply_syntax_error(client);
        else if (!arg_integer(client, i + 1, count, NULL))
            return false;
    }
    return *count >= 1 || reply_syntax_error(client);
}

static void on_scan(struct client *client) {
    struct search search = {client};
    uint64_t cursor;
    int64_t count = 10;
    if (!parse_scan(client, &cursor, &count, &search)) return;
    command_scratch(client);
    do cursor = map_scan(&client->database->keys, cursor, collect, &search);
    while (cursor && search.visited < (uint64_t)count);
    reply_array(client, 2);
    reply_decimal(client, cursor);
    reply_collected(client);
}

void set_expiry(struct client *client, struct key *key, int64_t expires_ms) {
    if (expires_ms <= (int64_t)client_env(client)->now_ms)
        key_delete(key);
    else
        key_set_expiry(key, (uint64_t)expires_ms);
}

struct conditions {
    bool nx, xx, gt, lt;
};

static bool parse_conditions(struct client *client, struct conditions *only) {
    for (size_t i = 3; i < client->argc; i++) {
        bool *flag = arg_is(client, i, "nx")   ? &only->nx
                     : arg_is(client, i, "xx") ? &only->xx
                     : arg_is(client, i, "gt") ? &only->gt
                     : arg_is(client, i, "lt") ? &only->lt
                                               : NULL;
        if (!flag) return reply_error(client, "ERR Unsupported option %.*s", SHOWN(client->argv[i]));
        *flag = true;
    }
    if (only->nx && (only->xx || only->gt || only->lt))
        return reply_error(client, "ERR NX and XX, GT or LT options at the same time are not compatible");
    return !(only->gt && only->lt) || reply_error(client, "ERR GT and LT options at the same time are not compatible");
}

static void expire(struct client *client, unsigned form) {
    struct conditions only = {0};
    int64_t expires_ms;
    if (!parse_conditions(client, &only) || !arg_expiry(client, 2, form, INT64_MIN, &expires_ms)) return;
    struct key *key = find(client, 1);
    int64_t old_ms = key ? (int64_t)key->expires_ms : 0;
    bool changes = key && !(only.nx && old_ms) && !(only.xx && !old_ms) &&
                   !(only.gt && (!old_ms || expires_ms <= old_ms)) && !(only.lt && old_ms && expires_ms >= old_ms);
    if (changes) set_expiry(client, key, expires_ms);
    reply_count(client, changes);
}

static void reply_expiry(struct client *client, unsigned form) {
    const struct key *key = find(client, 1);
    if (!key || !key->expires_ms) {
        reply_integer(client, key ? -1 : -2);
        return;
    }
    uint64_t ms = key->expires_ms - (form & SINCE_1970 ? 0 : client_env(client)->now_ms);
    reply_count(client, form & IN_SECONDS ? (ms + 500) / 1000 : ms);
}

static void on_persist(struct client *client) {
    struct key *key = find(client, 1);
    bool changes = key && key->expires_ms;
    if (changes) key_set_expiry(key, 0);
    reply_count(client, changes);
}

static void on_expire(struct client *client) { expire(client, IN_SECONDS); }
static void on_pexpire(struct client *client) { expire(client, 0); }
static void on_expireat(struct client *client) { expire(client, IN_SECONDS | SINCE_1970); }
static void on_pexpireat(struct client *client) { expire(client, SINCE_1970); }
static void on_ttl(struct client *client) { reply_expiry(client, IN_SECONDS); }
static void on_pttl(struct client *client) { reply_expiry(client, 0); }
static void on_expiretime(struct client *client) { reply_expiry(client, IN_SECONDS | SINCE_1970); }
static void on_pexpiretime(struct client *client) { reply_expiry(client, SINCE_1970); }

const struct command key_commands[] = {
    {"del", on_del, -2, WRITES, {1, -1, 1}, "key [key ...]"},
    {"unlink", on_del, -2, WRITES, {1, -1, 1}, "key [key ...]"},
    {"exists", on_exists, -2, READS, {1, -1, 1}, "key [key ...]"},
    {"touch", on_exists, -2, READS, {1, -1, 1}, "key [key ...]"},
    {"type", on_type, 2, READS, ONE_KEY, "key"},
    {"rename", on_rename, 3, WRITES, {1, 2, 1}, "key newkey"},
    {"renamenx", on_renamenx, 3, WRITES, {1, 2, 1}, "key newkey"},
    {"move", on_move, 3, WRITES, ONE_KEY, "key db"},
    {"randomkey", on_randomkey, 1, READS, NO_KEYS, ""},
    {"keys", on_keys, 2, READS, NO_KEYS, "pattern"},
    {"scan", on_scan, -2, READS, NO_KEYS, "cursor [MATCH pattern] [COUNT count] [TYPE type]"},
    {"expire", on_expire, -3, WRITES, ONE_KEY, "key seconds [NX|XX|GT|LT]"},
    {"pexpire", on_pexpire, -3, WRITES, ONE_KEY, "key ms [NX|XX|GT|LT]"},
    {"expireat", on_expireat, -3, WRITES, ONE_KEY, "key unix-seconds [NX|XX|GT|LT]"},
    {"pexpireat", on_pexpireat, -3, WRITES, ONE_KEY, "key unix-ms [NX|XX|GT|LT]"},
    {"ttl", on_ttl, 2, READS, ONE_KEY, "key"},
    {"pttl", on_pttl, 2, READS, ONE_KEY, "key"},
    {"expiretime", on_expiretime, 2, READS, ONE_KEY, "key"},
    {"pexpiretime", on_pexpiretime, 2, READS, ONE_KEY, "key"},
    {"persist", on_persist, 2, WRITES, ONE_KEY, "key"},
    {0},
};
