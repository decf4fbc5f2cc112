/* strings.c: string keys and counters. */
#include <math.h>
#include <stdio.h>

#include "protocol/resp/command.h"

static void reply_value(struct client *client, const struct key *key) {
    if (key && key->type == KEY_STRING)
        reply_bulk(client, key_string(key));
    else
        reply_null(client);
}

/* Replies with the string at argv[1], or with an error and false. */
static bool get(struct client *client, struct key **key) {
    if (!arg_key(client, 1, KEY_STRING, key)) return false;
    reply_value(client, *key);
    return true;
}

static void on_get(struct client *client) { get(client, &(struct key *){NULL}); }

static void on_mget(struct client *client) {
    reply_array(client, client->argc - 1);
    for (size_t i = 1; i < client->argc; i++) reply_value(client, key_find(client->database, client_hash(client, i)));
}

static void on_getdel(struct client *client) {
    struct key *key;
    if (get(client, &key) && key) key_delete(key);
}

struct set_options {
    bool only_new, only_existing, replies_old;
    bool leaves_expiry; /* KEEPTTL for SET, PERSIST for GETEX. */
    size_t time_arg;
    unsigned time_form;
    int64_t expires_ms;
};

static bool is_time_option(const struct client *client, size_t arg, unsigned *form) {
    static const char *const names[] = {
        [0] = "px", [IN_SECONDS] = "ex", [SINCE_1970] = "pxat", [IN_SECONDS | SINCE_1970] = "exat"};
    for (*form = 0; *form < COUNT_OF(names); ++*form)
        if (arg_option(client, arg, names[*form], 1)) return true;
    return false;
}

static bool parse_options(struct client *client, bool is_set, struct set_options *options) {
    for (size_t i = is_set ? 3 : 2; i < client->argc; i++) {
        unsigned form;
        if (is_set && arg_is(client, i, "nx") && !options->only_existing) {
            options->only_new = true;
        } else if (is_set && arg_is(client, i, "xx") && !options->only_new) {
            options->only_existing = true;
        } else if (is_set && arg_is(client, i, "get")) {
            options->replies_old = true;
        } else if (arg_is(client, i, is_set ? "keepttl" : "persist") && !options->time_arg) {
            options->leaves_expiry = true;
        } else if (is_time_option(client, i, &form) && !options->leaves_expiry &&
                   (!options->time_arg || form == options->time_form)) {
            options->time_form = form;
            options->time_arg = ++i;
        } else {
            return reply_syntax_error(client);
        }
    }
    return !options->time_arg || arg_expiry(client, options->time_arg, options->time_form, 1, &options->expires_ms);
}

/* Returns whether it was set. */
static bool set(struct client *client, slice value, struct set_options options) {
    struct key *key = NULL;
    if (options.replies_old && !get(client, &key)) return false;
    if (options.only_new || options.only_existing || options.leaves_expiry || options.expires_ms)
        key = key_find(client->database, client_hash(client, 1));
    if (key ? options.only_new : options.only_existing) return false;
    if (options.expires_ms && options.expires_ms <= (int64_t)client_env(client)->now_ms) {
        if (key) key_delete(key);
    } else {
        uint64_t expires_ms = key && options.leaves_expiry ? key->expires_ms : (uint64_t)options.expires_ms;
        key_set_string(client->database, client->argv[1], value, expires_ms);
    }
    return true;
}

static void on_set(struct client *client) {
    struct set_options options = {0};
    if (!parse_options(client, true, &options)) return;
    bool was_set = set(client, client->argv[2], options);
    if (!options.replies_old) (was_set ? reply_ok : reply_null)(client);
}

static void on_setnx(struct client *client) {
    reply_count(client, set(client, client->argv[2], (struct set_options){.only_new = true}));
}

static void on_getset(struct client *client) {
    set(client, client->argv[2], (struct set_options){.replies_old = true});
}

static void set_expiring(struct client *client, unsigned form) {
    struct set_options options = {0};
    if (arg_expiry(client, 2, form, 1, &options.expires_ms) && set(client, client->argv[3], options)) reply_ok(client);
}

static void on_setex(struct client *client) { set_expiring(client, IN_SECONDS); }

static void on_psetex(struct client *client) { set_expiring(client, 0); }

static void on_getex(struct client *client) {
    struct set_options options = {0};
    struct key *key;
    if (!parse_options(client, false, &options) || !get(client, &key) || !key) return;
    if (options.time_arg)
        set_expiry(client, key, options.expires_ms);
    else if (options.leaves_expiry && key->expires_ms)
        key_set_expiry(key, 0);
}

static void set_all(struct client *client) {
    for (size_t i = 1; i < client->argc; i += 2)
        key_set_string(client->database, client->argv[i], client->argv[i + 1], 0);
}

static bool check_pairs(struct client *client) { return client->argc % 2 == 1 || reply_arity_error(client); }

static void on_mset(struct client *client) {
    if (!check_pairs(client)) return;
    set_all(client);
    reply_ok(client);
}

static void on_msetnx(struct client *client) {
    if (!check_pairs(client)) return;
    bool all_new = true;
    for (size_t i = 1; i < client->argc && all_new; i += 2)
        all_new = !key_find(client->database, client_hash(client, i));
    if (all_new) set_all(client);
    reply_count(client, all_new);
}

static void replace(struct client *client, const struct key *key, slice value) {
    key_set_string(client->database, client->argv[1], value, key ? key->expires_ms : 0);
}

static bool add(struct client *client, int64_t step) {
    struct key *key;
    int64_t value = 0;
    if (!arg_key(client, 1, KEY_STRING, &key)) return false;
    if (key && !parse_i64(key_string(key), &value))
        return reply_error(client, "ERR value is not an integer or out of range");
    if (__builtin_add_overflow(value, step, &value))
        return reply_error(client, "ERR increment or decrement would overflow");
    char text[DECIMAL_MAX];
    replace(client, key, slice_between(text, format_i64(text, value)));
    reply_integer(client, value);
    return true;
}

static void on_incr(struct client *client) { add(client, 1); }

static void on_decr(struct client *client) { add(client, -1); }

static void on_incrby(struct client *client) {
    int64_t step;
    if (arg_integer(client, 2, &step, NULL)) add(client, step);
}

static void on_decrby(struct client *client) {
    int64_t step;
    if (!arg_integer(client, 2, &step, NULL)) return;
    if (step == INT64_MIN)
        reply_error(client, "ERR decrement would overflow");
    else
        add(client, -step);
}

static void on_incrbyfloat(struct client *client) {
    struct key *key;
    long double value = 0, step;
    if (!arg_key(client, 1, KEY_STRING, &key)) return;
    if ((key && !parse_float(key_string(key), &value)) || !parse_float(client->argv[2], &step)) {
        reply_error(client, "ERR value is not a valid float");
        return;
    }
    if (!isfinite(value + step)) {
        reply_error(client, "ERR increment would produce NaN or Infinity");
        return;
    }
    struct buf *digits = command_scratch(client);
    buf_printf(client_env(client), digits, "%.17Lf", value + step);
    slice text = buf_slice(digits);
    while (text.ptr[text.len - 1] == '0') text.len--;
    text.len -= text.ptr[text.len - 1] == '.';
    if (slice_equal(text, S("-0"))) text = S("0");
    replace(client, key, text);
    reply_bulk(client, text);
}

static void on_strlen(struct client *client) {
    struct key *key;
    if (arg_key(client, 1, KEY_STRING, &key)) reply_count(client, key ? key->string_len : 0);
}

static void write_at(struct client *client, struct key *key, uint64_t offset, slice bytes) {
    if (offset + bytes.len > client->resp->parser.request_max) {
        reply_error(client, "ERR string exceeds maximum allowed size (redis.max_request)");
        return;
    }
    if (offset > (key ? key->string_len : 0) + broker_memory_left(client->resp->broker)) {
        reply_error(client, "%s", admission_error(REFUSED_MEMORY));
        return;
    }
    if (!key) {
        key_set_string(client->database, client->argv[1], S(""), 0);
        key = key_find(client->database, client_hash(client, 1));
    }
    key_write_string(key, offset, bytes);
    reply_count(client, key->string_len);
}

static void on_append(struct client *client) {
    struct key *key;
    if (arg_key(client, 1, KEY_STRING, &key)) write_at(client, key, key ? key->string_len : 0, client->argv[2]);
}

static void on_setrange(struct client *client) {
    struct key *key;
    int64_t offset;
    if (!arg_integer(client, 2, &offset, NULL) || !arg_at_least(client, 2, 0, &offset, "offset is out of range") ||
        !arg_key(client, 1, KEY_STRING, &key))
        return;
    if (client->argv[3].len == 0)
        reply_count(client, key ? key->string_len : 0);
    else
        write_at(client, key, (uint64_t)offset, client->argv[3]);
}

static void on_getrange(struct client *client) {
    struct key *key;
    int64_t first, last;
    if (!arg_integer(client, 2, &first, NULL) || !arg_integer(client, 3, &last, NULL) ||
        !arg_key(client, 1, KEY_STRING, &key))
        return;
    int64_t len = key ? key->string_len : 0;
    bool backwards = first < 0 && last < 0 && first > last;
    if (first < 0) first = MAX(first + len, 0);
    last = MIN(last < 0 ? MAX(last + len, 0) : last, len - 1);
    reply_bulk(client,
               !key || backwards || first > last ? S("") : (slice){key->string + first, (size_t)(last - first + 1)});
}

const struct command string_commands[] = {
    {"get", on_get, 2, READS, ONE_KEY, "key"},
    {"mget", on_mget, -2, READS, {1, -1, 1}, "key [key ...]"},
    {"getdel", on_getdel, 2, WRITES, ONE_KEY, "key"},
    {"getex", on_getex, -2, WRITES, ONE_KEY, "key [EX|PX|EXAT|PXAT time | PERSIST]"},
    {"set", on_set, -3, GROWS, ONE_KEY, "key value [NX|XX] [GET] [EX|PX|EXAT|PXAT time | KEEPTTL]"},
    {"setnx", on_setnx, 3, GROWS, ONE_KEY, "key value"},
    {"setex", on_setex, 4, GROWS, ONE_KEY, "key seconds value"},
    {"psetex", on_psetex, 4, GROWS, ONE_KEY, "key ms value"},
    {"getset", on_getset, 3, GROWS, ONE_KEY, "key value"},
    {"mset", on_mset, -3, GROWS, {1, -1, 2}, "key value [key value ...]"},
    {"msetnx", on_msetnx, -3, GROWS, {1, -1, 2}, "key value [key value ...]"},
    {"incr", on_incr, 2, GROWS, ONE_KEY, "key"},
    {"decr", on_decr, 2, GROWS, ONE_KEY, "key"},
    {"incrby", on_incrby, 3, GROWS, ONE_KEY, "key step"},
    {"decrby", on_decrby, 3, GROWS, ONE_KEY, "key step"},
    {"incrbyfloat", on_incrbyfloat, 3, GROWS, ONE_KEY, "key step"},
    {"strlen", on_strlen, 2, READS, ONE_KEY, "key"},
    {"append", on_append, 3, GROWS, ONE_KEY, "key value"},
    {"setrange", on_setrange, 4, GROWS, ONE_KEY, "key offset value"},
    {"getrange", on_getrange, 4, READS, ONE_KEY, "key first last"},
    {"substr", on_getrange, 4, READS, ONE_KEY, "key first last"},
    {0},
};
