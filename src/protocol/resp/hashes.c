/* hashes.c: keys that map fields to values. */
#include <math.h>

#include "protocol/resp/collections.h"

static void reply_field_value(struct client *client, const struct dict *hash, size_t arg) {
    const struct member *field = dict_find(hash, client->argv[arg]);
    if (field)
        reply_bulk(client, member_value(field));
    else
        reply_null(client);
}

/* Returns false after an error reply. */
static bool set_fields(struct client *client, size_t *added) {
    struct key *key;
    if (client->argc % 2) return reply_arity_error(client);
    if (!arg_key(client, 1, KEY_HASH, &key)) return false;
    key = key_or_new(client, key, KEY_HASH);
    for (size_t i = 2; i < client->argc; i += 2) *added += dict_put(key->dict, client->argv[i], client->argv[i + 1]);
    key_changed(key, "hset");
    return true;
}

static void on_hset(struct client *client) {
    size_t added = 0;
    if (set_fields(client, &added)) reply_count(client, added);
}

static void on_hmset(struct client *client) {
    if (set_fields(client, &(size_t){0})) reply_ok(client);
}

/* The field argv[2] of the hash argv[1]. Either may be NULL. */
struct hash_field {
    struct key *key;
    const struct member *member;
};

static bool arg_field(struct client *client, struct hash_field *field) {
    if (!arg_key(client, 1, KEY_HASH, &field->key)) return false;
    field->member = dict_find(key_dict(field->key), client->argv[2]);
    return true;
}

static void set_field(struct client *client, struct hash_field field, slice value, const char *event) {
    struct key *key = key_or_new(client, field.key, KEY_HASH);
    dict_put(key->dict, client->argv[2], value);
    key_changed(key, event);
}

static void on_hsetnx(struct client *client) {
    struct hash_field field;
    if (!arg_field(client, &field)) return;
    if (!field.member) set_field(client, field, client->argv[3], "hset");
    reply_count(client, !field.member);
}

static void on_hget(struct client *client) {
    struct dict *hash;
    if (arg_dict(client, 1, KEY_HASH, &hash)) reply_field_value(client, hash, 2);
}

static void on_hmget(struct client *client) {
    struct dict *hash;
    if (!arg_dict(client, 1, KEY_HASH, &hash)) return;
    reply_array(client, client->argc - 2);
    for (size_t i = 2; i < client->argc; i++) reply_field_value(client, hash, i);
}

static bool check_field_count(struct client *client) {
    int64_t count;
    if (!arg_is(client, 2, "fields"))
        return reply_error(client, "ERR Mandatory argument FIELDS is missing or not at the right position");
    return arg_at_least(client, 3, 1, &count, "Number of fields must be a positive integer") &&
           ((uint64_t)count == client->argc - 4 ||
            reply_error(client, "ERR The `numfields` parameter must match the number of arguments"));
}

static void on_hgetdel(struct client *client) {
    struct key *key;
    if (!arg_key(client, 1, KEY_HASH, &key) || !check_field_count(client)) return;
    bool changed = false;
    reply_array(client, client->argc - 4);
    for (size_t i = 4; i < client->argc; i++) {
        reply_field_value(client, key_dict(key), i);
        changed |= dict_remove(key_dict(key), client->argv[i]);
    }
    if (changed) key_changed(key, "hdel");
}

static void on_hexists(struct client *client) {
    struct hash_field field;
    if (arg_field(client, &field)) reply_count(client, field.member != NULL);
}

static void on_hstrlen(struct client *client) {
    struct hash_field field;
    if (arg_field(client, &field)) reply_count(client, field.member ? field.member->value_len : 0);
}

static void on_hincrby(struct client *client) {
    struct hash_field field;
    int64_t value = 0, step;
    if (!arg_integer(client, 3, &step, NULL) || !arg_field(client, &field)) return;
    if (field.member && !parse_i64(member_value(field.member), &value)) {
        reply_error(client, "ERR hash value is not an integer");
        return;
    }
    if (!add_integer(client, &value, step)) return;
    char text[DECIMAL_MAX];
    set_field(client, field, slice_between(text, format_i64(text, value)), "hincrby");
    reply_integer(client, value);
}

static bool sum_floats(struct client *client, struct hash_field *field, slice *sum) {
    long double value = 0, step;
    if (!parse_float(client->argv[3], &step)) return reply_error(client, "ERR value is not a valid float");
    if (!isfinite(step)) return reply_error(client, "ERR value is NaN or Infinity");
    if (!arg_field(client, field)) return false;
    if (field->member && !parse_float(member_value(field->member), &value))
        return reply_error(client, "ERR hash value is not a float");
    return add_float(client, value, step, sum);
}

static void on_hincrbyfloat(struct client *client) {
    struct hash_field field = {0};
    slice sum = {0};
    if (!sum_floats(client, &field, &sum)) return;
    set_field(client, field, sum, "hincrbyfloat");
    reply_bulk(client, sum);
}

static void reply_all(struct client *client, bool names, bool values) {
    struct dict *hash;
    if (!arg_dict(client, 1, KEY_HASH, &hash)) return;
    (names && values ? reply_map : reply_array)(client, dict_length(hash));
    for (size_t place = 0; place < dict_length(hash); place++) {
        if (names) reply_bulk(client, member_name(dict_member(hash, place)));
        if (values) reply_bulk(client, member_value(dict_member(hash, place)));
    }
}

static void on_hgetall(struct client *client) { reply_all(client, true, true); }
static void on_hkeys(struct client *client) { reply_all(client, true, false); }
static void on_hvals(struct client *client) { reply_all(client, false, true); }
static void on_hlen(struct client *client) { on_length(client, KEY_HASH); }
static void on_hdel(struct client *client) { remove_members(client, KEY_HASH, "hdel"); }
static void on_hscan(struct client *client) { scan_members(client, KEY_HASH); }
static void on_hrandfield(struct client *client) { random_members(client, KEY_HASH); }

const struct command hash_commands[] = {
    {"hset", on_hset, -4, GROWS, ONE_KEY, "key field value [field value ...]"},
    {"hmset", on_hmset, -4, GROWS, ONE_KEY, "key field value [field value ...]"},
    {"hsetnx", on_hsetnx, 4, GROWS, ONE_KEY, "key field value"},
    {"hget", on_hget, 3, READS, ONE_KEY, "key field"},
    {"hmget", on_hmget, -3, READS, ONE_KEY, "key field [field ...]"},
    {"hgetdel", on_hgetdel, -5, WRITES, ONE_KEY, "key FIELDS count field [field ...]"},
    {"hdel", on_hdel, -3, WRITES, ONE_KEY, "key field [field ...]"},
    {"hexists", on_hexists, 3, READS, ONE_KEY, "key field"},
    {"hstrlen", on_hstrlen, 3, READS, ONE_KEY, "key field"},
    {"hlen", on_hlen, 2, READS, ONE_KEY, "key"},
    {"hincrby", on_hincrby, 4, GROWS, ONE_KEY, "key field step"},
    {"hincrbyfloat", on_hincrbyfloat, 4, GROWS, ONE_KEY, "key field step"},
    {"hgetall", on_hgetall, 2, READS, ONE_KEY, "key"},
    {"hkeys", on_hkeys, 2, READS, ONE_KEY, "key"},
    {"hvals", on_hvals, 2, READS, ONE_KEY, "key"},
    {"hscan", on_hscan, -3, READS, ONE_KEY, "key cursor [MATCH pattern] [COUNT count] [NOVALUES]"},
    {"hrandfield", on_hrandfield, -2, READS, ONE_KEY, "key [count [WITHVALUES]]"},
    {0},
};
