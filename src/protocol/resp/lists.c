/* lists.c: lists as queues: pushing, popping and moving, with and without blocking. */
#include "protocol/resp/lists.h"

enum side { LEFT, RIGHT };

enum { WANT_LIST_ELEMENT = 1 }; /* No subscription has so low an id. */

void list_changed(struct key *key) {
    if (key->list->length == 0)
        key_delete(key);
    else
        database_signal_change(key->database, node_hashed(&key->node));
}

void reply_elements(struct client *client, struct deque *list, size_t first, size_t count, bool backward) {
    reply_array(client, count);
    if (count == 0) return;
    for (struct deque_cursor cursor = deque_seek(list, first); count > 0; count--, deque_step(&cursor, backward))
        reply_bulk(client, deque_value(&cursor));
}

static bool arg_side(struct client *client, size_t arg, enum side *side) {
    *side = arg_is(client, arg, "left") ? LEFT : RIGHT;
    return *side == LEFT || arg_is(client, arg, "right") || reply_syntax_error(client);
}

static size_t end_index(const struct deque *list, enum side side) { return side == LEFT ? 0 : list->length - 1; }

static slice end_value(struct deque *list, enum side side) {
    struct deque_cursor cursor = deque_seek(list, end_index(list, side));
    return deque_value(&cursor);
}

static void add(struct deque *list, enum side side, slice value) {
    deque_insert(list, side == LEFT ? 0 : list->length, value);
}

static void drop(struct key *key, enum side side, size_t count) {
    deque_remove(key->list, side == LEFT ? 0 : key->list->length - count, count);
    if (count > 0) list_changed(key);
}

static void push(struct client *client, enum side side, bool creates) {
    struct key *key;
    if (!arg_key(client, 1, KEY_LIST, &key)) return;
    if (!key && creates) key = key_create_list(client->database, client_hash(client, 1));
    for (size_t i = 2; key && i < client->argc; i++) add(key->list, side, client->argv[i]);
    reply_count(client, key ? key->list->length : 0);
    if (key) list_changed(key);
}

static void pop_one(struct client *client, struct key *key, enum side side) {
    reply_bulk(client, end_value(key->list, side));
    drop(key, side, 1);
}

static void pop_many(struct client *client, struct key *key, enum side side, size_t count) {
    count = MIN(count, key->list->length);
    reply_elements(client, key->list, end_index(key->list, side), count, side == RIGHT);
    drop(key, side, count);
}

static void pop(struct client *client, enum side side) {
    struct key *key;
    int64_t count = -1;
    if (client->argc > 3) {
        reply_arity_error(client);
        return;
    }
    if (client->argc == 3 && !arg_at_least(client, 2, 0, &count, "value is out of range, must be positive")) return;
    if (!arg_key(client, 1, KEY_LIST, &key)) return;
    if (!key)
        (count < 0 ? reply_null : reply_null_array)(client);
    else if (count < 0)
        pop_one(client, key, side);
    else
        pop_many(client, key, side, (size_t)count);
}

/* Which keys to take from, and how long to wait for one. */
struct sources {
    size_t first_arg, count;
    bool blocks;
    uint64_t timeout_ms;
};

/* The first list among the sources. With NULL the command is over for now: it is blocked or has replied. */
static struct key *first_list(struct client *client, struct sources sources, void (*reply_nothing)(struct client *)) {
    bool woken = client->suspension.deadline_us != 0;
    for (size_t i = 0; i < sources.count; i++) {
        struct key *key = key_find(client->database, client_hash(client, sources.first_arg + i));
        if (key && key->type == KEY_LIST) return key;
        if (!key || woken) continue; /* A key of another type that turns up later is not what it waits for. */
        reply_wrong_type(client);
        return NULL;
    }
    if (!sources.blocks || !client_may_block(client, sources.timeout_ms)) {
        (woken ? reply_null_array : reply_nothing)(client);
        return NULL;
    }
    for (size_t i = 0; i < sources.count; i++)
        client_await_key(client, client_hash(client, sources.first_arg + i), WANT_LIST_ELEMENT);
    client_block(client, NEVER);
    return NULL;
}

static struct key *begin_named_pop(struct client *client, struct sources sources) {
    struct key *key = first_list(client, sources, reply_null_array);
    if (!key) return NULL;
    reply_array(client, 2);
    reply_bulk(client, node_name(&key->node));
    return key;
}

static void blocking_pop(struct client *client, enum side side) {
    struct sources sources = {1, client->argc - 2, true};
    if (!arg_timeout_seconds(client, client->argc - 1, &sources.timeout_ms)) return;
    struct key *key = begin_named_pop(client, sources);
    if (key) pop_one(client, key, side);
}

static bool parse_multi_pop(struct client *client, struct sources *sources, enum side *side, int64_t *count) {
    int64_t key_count;
    if (!arg_at_least(client, sources->first_arg - 1, 1, &key_count, "numkeys should be greater than 0")) return false;
    if ((uint64_t)key_count >= client->argc - sources->first_arg) return reply_syntax_error(client);
    sources->count = (size_t)key_count;
    size_t arg = sources->first_arg + sources->count;
    if (!arg_side(client, arg++, side)) return false;
    if (arg_option(client, arg, "count", 1)) {
        if (!arg_at_least(client, arg + 1, 1, count, "count should be greater than 0")) return false;
        arg += 2;
    }
    if (arg < client->argc) return reply_syntax_error(client);
    return !sources->blocks || arg_timeout_seconds(client, 1, &sources->timeout_ms);
}

static void multi_pop(struct client *client, bool blocks) {
    struct sources sources = {.first_arg = blocks ? 3 : 2, .blocks = blocks};
    enum side side = LEFT;
    int64_t count = 1;
    struct key *key = parse_multi_pop(client, &sources, &side, &count) ? begin_named_pop(client, sources) : NULL;
    if (key) pop_many(client, key, side, (size_t)count);
}

static void move(struct client *client, enum side from, enum side to, bool blocks) {
    struct sources sources = {1, 1, blocks};
    if (blocks && !arg_timeout_seconds(client, client->argc - 1, &sources.timeout_ms)) return;
    struct key *source = first_list(client, sources, reply_null), *target;
    if (!source || !arg_key(client, 2, KEY_LIST, &target)) return;
    if (!target) target = key_create_list(client->database, client_hash(client, 2));

    struct buf *value = command_scratch(client); /* A copy, since the two lists may be one. */
    buf_add(client_env(client), value, end_value(source->list, from));
    reply_bulk(client, buf_slice(value));
    deque_remove(source->list, end_index(source->list, from), 1);
    add(target->list, to, buf_slice(value));
    list_changed(target);
    list_changed(source);
}

static void move_between_sides(struct client *client, bool blocks) {
    enum side from, to;
    if (arg_side(client, 3, &from) && arg_side(client, 4, &to)) move(client, from, to, blocks);
}

static void on_lpush(struct client *client) { push(client, LEFT, true); }
static void on_rpush(struct client *client) { push(client, RIGHT, true); }
static void on_lpushx(struct client *client) { push(client, LEFT, false); }
static void on_rpushx(struct client *client) { push(client, RIGHT, false); }
static void on_lpop(struct client *client) { pop(client, LEFT); }
static void on_rpop(struct client *client) { pop(client, RIGHT); }
static void on_blpop(struct client *client) { blocking_pop(client, LEFT); }
static void on_brpop(struct client *client) { blocking_pop(client, RIGHT); }
static void on_lmpop(struct client *client) { multi_pop(client, false); }
static void on_blmpop(struct client *client) { multi_pop(client, true); }
static void on_lmove(struct client *client) { move_between_sides(client, false); }
static void on_blmove(struct client *client) { move_between_sides(client, true); }
static void on_rpoplpush(struct client *client) { move(client, RIGHT, LEFT, false); }
static void on_brpoplpush(struct client *client) { move(client, RIGHT, LEFT, true); }

const struct command list_commands[] = {
    {"lpush", on_lpush, -3, GROWS, ONE_KEY, "key element [element ...]"},
    {"rpush", on_rpush, -3, GROWS, ONE_KEY, "key element [element ...]"},
    {"lpushx", on_lpushx, -3, GROWS, ONE_KEY, "key element [element ...]"},
    {"rpushx", on_rpushx, -3, GROWS, ONE_KEY, "key element [element ...]"},
    {"lpop", on_lpop, -2, WRITES, ONE_KEY, "key [count]"},
    {"rpop", on_rpop, -2, WRITES, ONE_KEY, "key [count]"},
    {"blpop", on_blpop, -3, WRITES | BLOCKS, {1, -2, 1}, "key [key ...] seconds"},
    {"brpop", on_brpop, -3, WRITES | BLOCKS, {1, -2, 1}, "key [key ...] seconds"},
    {"lmpop", on_lmpop, -4, WRITES, NO_KEYS, "numkeys key [key ...] LEFT|RIGHT [COUNT count]"},
    {"blmpop", on_blmpop, -5, WRITES | BLOCKS, NO_KEYS, "seconds numkeys key [key ...] LEFT|RIGHT [COUNT count]"},
    {"lmove", on_lmove, 5, WRITES, {1, 2, 1}, "source target LEFT|RIGHT LEFT|RIGHT"},
    {"blmove", on_blmove, 6, WRITES | BLOCKS, {1, 2, 1}, "source target LEFT|RIGHT LEFT|RIGHT seconds"},
    {"rpoplpush", on_rpoplpush, 3, WRITES, {1, 2, 1}, "source target"},
    {"brpoplpush", on_brpoplpush, 4, WRITES | BLOCKS, {1, 2, 1}, "source target seconds"},
    {0},
};
