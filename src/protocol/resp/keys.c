/* keys.c: commands on keys of any type, and expiry. */
#include "base/glob.h"
#include "protocol/resp/collections.h"

static const char *const type_names[] = {[KEY_STRING] = "string", [KEY_LIST] = "list", [KEY_STREAM] = "stream",
                                         [KEY_HASH] = "hash",     [KEY_SET] = "set",   [KEY_ZSET] = "zset"};

static void on_del(struct client *client) {
    size_t count = 0;
    for (size_t i = 1; i < client->argc; i++) {
        struct key *key = find_key(client, i);
        count += key != NULL;
        if (key) key_discard(key, EVENT_GENERIC, "del");
    }
    reply_count(client, count);
}

static void on_exists(struct client *client) {
    size_t count = 0;
    for (size_t i = 1; i < client->argc; i++) count += find_key(client, i) != NULL;
    reply_count(client, count);
}

static void on_type(struct client *client) {
    const struct key *key = find_key(client, 1);
    reply_status(client, key ? type_names[key->type] : "none");
}

bool check_name_is_ours(struct client *client, const struct key *key, const struct database *database,
                        struct hashed name) {
    return key->type != KEY_STREAM || !foreign_topic(database, name) ||
           reply_error(client, "ERR '%.*s' names a topic that Redis clients did not create", SHOWN(name.name));
}

static void notify(const struct client *client, const struct database *database, const char *event, size_t arg) {
    database_notify(database, EVENT_GENERIC, event, client->argv[arg]);
}

static void move(struct client *client, struct key *key, struct database *database, size_t name_arg) {
    bool renames = database == client->database;
    key_move(key, database, client->argv[name_arg]);
    database_notify(database, EVENT_NEW, "new", client->argv[name_arg]);
    notify(client, client->database, renames ? "rename_from" : "move_from", 1);
    notify(client, database, renames ? "rename_to" : "move_to", name_arg);
}

static void rename_key(struct client *client, bool replaces) {
    struct key *key = find_key(client, 1);
    const struct key *target = find_key(client, 2);
    bool moves = key != target && (replaces || !target);
    if (!key) {
        reply_error(client, "ERR no such key");
        return;
    }
    if (moves && !check_name_is_ours(client, key, client->database, client_hash(client, 2))) return;
    if (moves) move(client, key, client->database, 2);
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
    struct key *key = find_key(client, 1);
    bool moves = key && !key_find(database, client_hash(client, 1));
    if (moves && !check_name_is_ours(client, key, database, client_hash(client, 1))) return;
    if (moves) move(client, key, database, 1);
    reply_count(client, moves);
}

static bool parse_copy(struct client *client, struct database **database, bool *replaces) {
    for (size_t i = 3; i < client->argc; i++) {
        if (arg_is(client, i, "replace"))
            *replaces = true;
        else if (!arg_option(client, i, "db", 1))
            return reply_syntax_error(client);
        else if (!arg_database(client, ++i, database, NULL))
            return false;
    }
    return *database != client->database || !slice_equal(client->argv[1], client->argv[2]) ||
           reply_error(client, "ERR source and destination objects are the same");
}

static bool copy(struct client *client, struct key *key, struct database *database) {
    if (!check_name_is_ours(client, key, database, client_hash(client, 2))) return false;
    if (!check_client_quota(client, QUOTA_TOPICS, key->type == KEY_STREAM)) return false;
    if (key_stored_bytes(key) > reply_limit(client))
        return reply_error(client, "ERR COPY may take %zu MiB at once", reply_limit(client) / MIB);
    if (!check_may_copy(client, key_held_bytes(key))) return false;
    if (!key_copy(key, database, client_hash(client, 2)))
        return reply_error(client, "ERR the key cannot be copied: it is damaged, or holds Pulsar's batches");
    notify(client, database, "copy_to", 2);
    return true;
}

static void on_copy(struct client *client) {
    struct database *database = client->database;
    bool replaces = false;
    if (!parse_copy(client, &database, &replaces)) return;
    struct key *key = find_key(client, 1);
    bool copies = key && (replaces || !key_find(database, client_hash(client, 2)));
    if (!copies || copy(client, key, database)) reply_count(client, copies);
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
    if (!login_may(&search->client->pass.login, CAN_READ, node_name(node))) return;
    if (!search->pattern || glob_match(*search->pattern, node_name(node)))
        BUF_PUSH(client_env(search->client), &search->client->resp->scratch, slice, node_name(node));
}

static void reply_collected(struct client *client) {
    const struct buf *names = &client->resp->scratch;
    reply_array(client, BUF_COUNT(names, slice));
    for (size_t i = 0; i < BUF_COUNT(names, slice); i++) reply_bulk(client, BUF_ITEMS(names, slice)[i]);
}

/* Redis gives up on a pattern with this many stars, as matching nothing. */
static bool is_too_starry(slice pattern) {
    size_t stars = 0;
    for (size_t i = 0; i + 1 < pattern.len; i++) {
        stars += pattern.ptr[i] == '*' && pattern.ptr[i + 1] != '*';
        i += pattern.ptr[i] == '\\';
    }
    return stars > 1000;
}

static void on_keys(struct client *client) {
    struct search search = {client, &client->argv[1]};
    bool may_match = !is_too_starry(client->argv[1]);
    if (may_match && !check_pattern(client, client->argv[1])) return;
    command_scratch(client);
    if (may_match)
        MAP_EACH (key, &client->database->keys, struct key) collect(&key->node, &search);
    reply_collected(client);
}

static void on_scan(struct client *client) {
    struct scan scan;
    if (!parse_scan(client, 1, &scan)) return;
    struct search search = {client, scan.pattern, scan.type};
    uint64_t cursor = scan.cursor;
    command_scratch(client);
    do cursor = map_scan(&client->database->keys, cursor, collect, &search);
    while (cursor && search.visited < (uint64_t)scan.count);
    reply_array(client, 2);
    reply_decimal(client, cursor);
    reply_collected(client);
}

void set_expiry(struct client *client, struct key *key, int64_t expires_ms) {
    if (expires_ms <= (int64_t)client_env(client)->now_ms) {
        key_discard(key, EVENT_GENERIC, "del");
        return;
    }
    key_set_expiry(key, (uint64_t)expires_ms);
    notify(client, client->database, "expire", 1);
}

bool clear_expiry(struct client *client, struct key *key) {
    if (!key || !key->expires_ms) return false;
    key_set_expiry(key, 0);
    notify(client, client->database, "persist", 1);
    return true;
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
    struct key *key = find_key(client, 1);
    int64_t old_ms = key ? (int64_t)key->expires_ms : 0;
    bool changes = key && !(only.nx && old_ms) && !(only.xx && !old_ms) &&
                   !(only.gt && (!old_ms || expires_ms <= old_ms)) && !(only.lt && old_ms && expires_ms >= old_ms);
    if (changes) set_expiry(client, key, expires_ms);
    reply_count(client, changes);
}

static void reply_expiry(struct client *client, unsigned form) {
    const struct key *key = find_key(client, 1);
    if (!key || !key->expires_ms) {
        reply_integer(client, key ? -1 : -2);
        return;
    }
    uint64_t ms = key->expires_ms - (form & SINCE_1970 ? 0 : client_env(client)->now_ms);
    reply_count(client, form & IN_SECONDS ? (ms + 500) / 1000 : ms);
}

static void on_persist(struct client *client) { reply_count(client, clear_expiry(client, find_key(client, 1))); }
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
    {"copy", on_copy, -3, GROWS, {1, 2, 1}, "key newkey [DB db] [REPLACE]"},
    {"randomkey", on_randomkey, 1, READS, NO_KEYS, ""},
    {"keys", on_keys, 2, READS | CHECKS_ITSELF, NO_KEYS, "pattern"},
    {"scan", on_scan, -2, READS | CHECKS_ITSELF, NO_KEYS, "cursor [MATCH pattern] [COUNT count] [TYPE type]"},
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
