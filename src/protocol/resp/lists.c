/* lists.c: lists as queues: pushing, popping and moving, with and without blocking. */
#include "protocol/resp/lists.h"

enum side { LEFT, RIGHT };

bool fetch_elements(struct client *client, struct deque *list, struct range range) {
    if (!list->backlog || range.count == 0) return true;
    /* One that is run again has its blocks, and has been let in. */
    if (range.count > 1 && !client->reader.pins &&
        !deque_fetch_fits(list, range.first, range.count, reply_limit(client)))
        return reply_too_large(client);
    return client_read(client, deque_fetch(list, &client->reader, range.first, range.count));
}

void reply_elements(struct client *client, struct deque *list, struct range range, bool backward) {
    reply_array(client, range.count);
    if (range.count == 0) return;
    struct deque_cursor cursor = deque_seek(list, range.first + (backward ? range.count - 1 : 0));
    for (; range.count > 0; range.count--, deque_step(&cursor, backward)) reply_bulk(client, deque_value(&cursor));
}

static bool arg_side(struct client *client, size_t arg, enum side *side) {
    *side = arg_is(client, arg, "left") ? LEFT : RIGHT;
    return *side == LEFT || arg_is(client, arg, "right") || reply_syntax_error(client);
}

static struct range end_range(const struct key *key, enum side side, size_t count) {
    count = MIN(count, key_length(key));
    return (struct range){side == LEFT ? 0 : key_length(key) - count, count};
}

static slice first_value(struct deque *list, struct range range) {
    struct deque_cursor cursor = deque_seek(list, range.first);
    return deque_value(&cursor);
}

static void add(struct deque *list, enum side side, slice value) {
    deque_insert(list, side == LEFT ? 0 : list->value.length, value);
}

static void note_push(struct key *key, enum side side) { key_changed(key, side == LEFT ? "lpush" : "rpush"); }

static void note_pop(struct key *key, enum side side) { key_changed(key, side == LEFT ? "lpop" : "rpop"); }

static void push(struct client *client, enum side side, bool creates) {
    struct key *key;
    if (!arg_key(client, 1, KEY_LIST, &key)) return;
    if (creates) key = key_or_new(client, key, KEY_LIST);
    for (size_t i = 2; key && i < client->argc; i++) add(key->list, side, client->argv[i]);
    reply_count(client, key_length(key));
    if (key) note_push(key, side);
}

enum { JUST_ONE = -1 }; /* As a count: not in an array. */

static void take(struct client *client, struct key *key, enum side side, int64_t count, bool with_name) {
    struct range range = end_range(key, side, count == JUST_ONE ? 1 : (size_t)count);
    if (!fetch_elements(client, key->list, range)) return;
    if (with_name) {
        reply_array(client, 2);
        reply_bulk(client, node_name(&key->node));
    }
    if (count == JUST_ONE)
        reply_bulk(client, first_value(key->list, range));
    else
        reply_elements(client, key->list, range, side == RIGHT);
    deque_remove(key->list, range.first, range.count);
    if (range.count > 0) note_pop(key, side);
}

static void pop(struct client *client, enum side side) {
    struct key *key;
    int64_t count = JUST_ONE;
    if (client->argc > 3) {
        reply_arity_error(client);
        return;
    }
    if ((client->argc == 3 && !arg_pop_count(client, 2, &count)) || !arg_key(client, 1, KEY_LIST, &key)) return;
    if (key)
        take(client, key, side, count, false);
    else
        (count == JUST_ONE ? reply_null : reply_null_array)(client);
}

static void blocking_pop(struct client *client, enum side side) {
    struct sources sources = {KEY_LIST, 1, client->argc - 2, true};
    if (!arg_timeout_seconds(client, client->argc - 1, &sources.timeout_ms)) return;
    struct key *key = first_source(client, sources, reply_null_array);
    if (key) take(client, key, side, JUST_ONE, true);
}

static void multi_pop(struct client *client, bool blocks) {
    struct sources sources = {KEY_LIST, .blocks = blocks};
    bool right;
    int64_t count;
    if (!parse_multi_pop(client, &sources, (const char *[]){"left", "right"}, &right, &count)) return;
    struct key *key = first_source(client, sources, reply_null_array);
    if (key) take(client, key, right ? RIGHT : LEFT, count, true);
}

static void move(struct client *client, enum side from, enum side to, bool blocks) {
    struct sources sources = {KEY_LIST, 1, 1, blocks};
    if (blocks && !arg_timeout_seconds(client, client->argc - 1, &sources.timeout_ms)) return;
    struct key *source = first_source(client, sources, reply_null), *target;
    if (!source || !arg_key(client, 2, KEY_LIST, &target)) return;
    struct range range = end_range(source, from, 1);
    if (!fetch_elements(client, source->list, range)) return;
    if (!target) target = key_create(client->database, client_hash(client, 2), KEY_LIST);

    struct buf *value = command_scratch(client); /* A copy, since the two lists may be one. */
    buf_add(client_env(client), value, first_value(source->list, range));
    reply_bulk(client, buf_slice(value));
    deque_remove(source->list, range.first, 1);
    add(target->list, to, buf_slice(value));
    note_push(target, to);
    note_pop(source, from);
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
    {"lpush", on_lpush, -3, GROWS | PRODUCES, ONE_KEY, "key element [element ...]"},
    {"rpush", on_rpush, -3, GROWS | PRODUCES, ONE_KEY, "key element [element ...]"},
    {"lpushx", on_lpushx, -3, GROWS, ONE_KEY, "key element [element ...]"},
    {"rpushx", on_rpushx, -3, GROWS, ONE_KEY, "key element [element ...]"},
    {"lpop", on_lpop, -2, WRITES, ONE_KEY, "key [count]"},
    {"rpop", on_rpop, -2, WRITES, ONE_KEY, "key [count]"},
    {"blpop", on_blpop, -3, WRITES | BLOCKS, {1, -2, 1}, "key [key ...] seconds"},
    {"brpop", on_brpop, -3, WRITES | BLOCKS, {1, -2, 1}, "key [key ...] seconds"},
    {"lmpop", on_lmpop, -4, WRITES, KEYS_COUNTED_AT(1), "numkeys key [key ...] LEFT|RIGHT [COUNT count]"},
    {"blmpop", on_blmpop, -5, WRITES | BLOCKS, KEYS_COUNTED_AT(2),
     "seconds numkeys key [key ...] LEFT|RIGHT [COUNT count]"},
    {"lmove", on_lmove, 5, WRITES, {1, 2, 1}, "source target LEFT|RIGHT LEFT|RIGHT"},
    {"blmove", on_blmove, 6, WRITES | BLOCKS, {1, 2, 1}, "source target LEFT|RIGHT LEFT|RIGHT seconds"},
    {"rpoplpush", on_rpoplpush, 3, WRITES, {1, 2, 1}, "source target"},
    {"brpoplpush", on_brpoplpush, 4, WRITES | BLOCKS, {1, 2, 1}, "source target seconds"},
    {0},
};
