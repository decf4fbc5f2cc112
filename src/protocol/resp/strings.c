/* strings.c: string keys and counters. */
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "protocol/resp/string_keys.h"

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
    for (size_t i = 1; i < client->argc; i++) reply_value(client, find_key(client, i));
}

static void on_getdel(struct client *client) {
    struct key *key;
    if (get(client, &key) && key) key_discard(key, EVENT_GENERIC, "del");
}

enum { DIGEST_DIGITS = 16 };

static slice digest_of(slice value, char digits[DIGEST_DIGITS + 1]) {
    snprintf(digits, DIGEST_DIGITS + 1, "%016" PRIx64, (uint64_t)XXH3_64bits(value.ptr, value.len));
    return (slice){digits, DIGEST_DIGITS};
}

static void on_digest(struct client *client) {
    struct key *key;
    if (!arg_key(client, 1, KEY_STRING, &key)) return;
    if (key)
        reply_bulk(client, digest_of(key_string(key), (char[DIGEST_DIGITS + 1]){0}));
    else
        reply_null(client);
}

/* Those from IF_EQUAL on compare with the next argument. */
enum condition { ALWAYS, IF_NEW, IF_EXISTS, IF_EQUAL, IF_UNEQUAL, IF_DIGEST_EQUAL, IF_DIGEST_UNEQUAL, CONDITIONS };

struct set_options {
    enum condition condition;
    slice compared;
    bool replies_old;
    bool leaves_expiry; /* KEEPTTL for SET, PERSIST for GETEX. */
    size_t time_arg;
    unsigned time_form;
    int64_t expires_ms;
};

static enum condition condition_at(const struct client *client, size_t arg) {
    static const char *const names[] = {"", "nx", "xx", "ifeq", "ifne", "ifdeq", "ifdne"};
    for (enum condition condition = IF_NEW; condition < CONDITIONS; condition++)
        if (arg_option(client, arg, names[condition], condition >= IF_EQUAL)) return condition;
    return ALWAYS;
}

/* A key that is compared must be a string. Returns false after an error reply. */
static bool test(struct client *client, const struct key *key, const struct set_options *options, bool *holds) {
    enum condition condition = options->condition;
    bool wants_equal = condition == IF_EQUAL || condition == IF_DIGEST_EQUAL;
    *holds = key ? condition != IF_NEW : condition != IF_EXISTS && !wants_equal;
    if (!key || condition < IF_EQUAL) return true;
    if (key->type != KEY_STRING) return reply_wrong_type(client);
    char digits[DIGEST_DIGITS + 1];
    if (condition >= IF_DIGEST_EQUAL && options->compared.len != DIGEST_DIGITS)
        return reply_error(client, "ERR must be exactly %d hexadecimal characters", DIGEST_DIGITS);
    *holds = wants_equal == (condition >= IF_DIGEST_EQUAL
                                 ? slice_is(options->compared, digest_of(key_string(key), digits).ptr)
                                 : slice_equal(options->compared, key_string(key)));
    return true;
}

static void on_delex(struct client *client) {
    struct set_options options = {condition_at(client, 2), client->argv[client->argc - 1]};
    struct key *key = find_key(client, 1);
    bool holds = false;
    if (client->argc != 2 && client->argc != 4)
        reply_arity_error(client);
    else if (key && client->argc == 4 && key->type != KEY_STRING)
        reply_error(client, "ERR Key should be of string type if conditions are specified");
    else if (key && client->argc == 4 && options.condition < IF_EQUAL)
        reply_error(client, "ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
    else if (!key || test(client, key, &options, &holds))
        reply_count(client, holds);
    if (holds && key) key_discard(key, EVENT_GENERIC, "del");
}

static bool is_time_option(const struct client *client, size_t arg, unsigned *form) {
    static const char *const names[] = {
        [0] = "px", [IN_SECONDS] = "ex", [SINCE_1970] = "pxat", [IN_SECONDS | SINCE_1970] = "exat"};
    for (*form = 0; *form < COUNT_OF(names); ++*form)
        if (arg_option(client, arg, names[*form], 1)) return true;
    return false;
}

/* The conditions below `conditions` are allowed: SET has them all, MSETEX two and GETEX none. */
static bool parse_options(struct client *client, size_t first_arg, enum condition conditions,
                          struct set_options *options) {
    for (size_t i = first_arg; i < client->argc; i++) {
        enum condition condition = condition_at(client, i);
        unsigned form;
        if (condition && condition < conditions && (!options->condition || options->condition == condition)) {
            options->condition = condition;
            if (condition >= IF_EQUAL) options->compared = client->argv[++i];
        } else if (conditions == CONDITIONS && arg_is(client, i, "get")) {
            options->replies_old = true;
        } else if (arg_is(client, i, conditions ? "keepttl" : "persist") && !options->time_arg) {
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

void string_set(struct client *client, size_t key_arg, slice value, uint64_t expires_ms, const char *event) {
    key_set_string(client->database, client->argv[key_arg], value, expires_ms);
    database_notify(client->database, EVENT_STRING, event, client->argv[key_arg]);
}

static void store(struct client *client, size_t key_arg, slice value, const struct set_options *options) {
    bool is_past = options->expires_ms && options->expires_ms <= (int64_t)client_env(client)->now_ms;
    struct key *key = is_past || options->leaves_expiry ? find_key(client, key_arg) : NULL;
    if (is_past && key) key_discard(key, EVENT_GENERIC, "del");
    if (is_past) return;
    string_set(client, key_arg, value, key ? key->expires_ms : (uint64_t)options->expires_ms, "set");
    if (options->expires_ms) database_notify(client->database, EVENT_GENERIC, "expire", client->argv[key_arg]);
}

/* Replies with the old value if that is wanted, and otherwise as told. */
static void set(struct client *client, slice value, struct set_options options,
                void (*reply_outcome)(struct client *, bool)) {
    struct key *key = options.condition || options.replies_old ? find_key(client, 1) : NULL;
    bool holds;
    if (key && options.replies_old && key->type != KEY_STRING) {
        reply_wrong_type(client);
        return;
    }
    if (!test(client, key, &options, &holds)) return;
    if (options.replies_old)
        reply_value(client, key);
    else
        reply_outcome(client, holds);
    if (holds) store(client, 1, value, &options);
}

static void reply_ok_or_null(struct client *client, bool was_set) { (was_set ? reply_ok : reply_null)(client); }

static void reply_flag(struct client *client, bool was_set) { reply_count(client, was_set); }

static void on_set(struct client *client) {
    struct set_options options = {0};
    if (parse_options(client, 3, CONDITIONS, &options)) set(client, client->argv[2], options, reply_ok_or_null);
}

static void on_setnx(struct client *client) { set(client, client->argv[2], (struct set_options){IF_NEW}, reply_flag); }

static void on_getset(struct client *client) {
    set(client, client->argv[2], (struct set_options){.replies_old = true}, reply_flag);
}

static void set_expiring(struct client *client, unsigned form) {
    struct set_options options = {0};
    if (arg_expiry(client, 2, form, 1, &options.expires_ms)) set(client, client->argv[3], options, reply_ok_or_null);
}

static void on_setex(struct client *client) { set_expiring(client, IN_SECONDS); }

static void on_psetex(struct client *client) { set_expiring(client, 0); }

static void on_getex(struct client *client) {
    struct set_options options = {0};
    struct key *key;
    if (!parse_options(client, 2, ALWAYS, &options) || !get(client, &key) || !key) return;
    if (options.time_arg)
        set_expiry(client, key, options.expires_ms);
    else if (options.leaves_expiry)
        clear_expiry(client, key);
}

/* The pairs between two arguments, if the condition holds for every key. */
static bool set_all(struct client *client, size_t first, size_t end, const struct set_options *options) {
    for (size_t i = first; options->condition && i < end; i += 2)
        if ((find_key(client, i) != NULL) != (options->condition == IF_EXISTS)) return false;
    for (size_t i = first; i < end; i += 2) store(client, i, client->argv[i + 1], options);
    return true;
}

static bool check_pairs(struct client *client) { return client->argc % 2 == 1 || reply_arity_error(client); }

static void on_mset(struct client *client) {
    if (check_pairs(client) && set_all(client, 1, client->argc, &(struct set_options){0})) reply_ok(client);
}

static void on_msetnx(struct client *client) {
    if (check_pairs(client)) reply_count(client, set_all(client, 1, client->argc, &(struct set_options){IF_NEW}));
}

static void on_msetex(struct client *client) {
    struct set_options options = {0};
    int64_t count;
    if (!arg_at_least(client, 1, 1, &count, "invalid numkeys value")) return;
    if ((uint64_t)count > (client->argc - 2) / 2)
        reply_error(client, "ERR wrong number of key-value pairs");
    else if (parse_options(client, 2 + 2 * (size_t)count, IF_EQUAL, &options))
        reply_count(client, set_all(client, 2, 2 + 2 * (size_t)count, &options));
}

static void replace(struct client *client, const struct key *key, slice value, const char *event) {
    string_set(client, 1, value, key ? key->expires_ms : 0, event);
}

static bool add(struct client *client, int64_t step) {
    struct key *key;
    int64_t value = 0;
    if (!arg_key(client, 1, KEY_STRING, &key)) return false;
    if (key && !parse_i64(key_string(key), &value))
        return reply_error(client, "ERR value is not an integer or out of range");
    if (!add_integer(client, &value, step)) return false;
    char text[DECIMAL_MAX];
    replace(client, key, slice_between(text, format_i64(text, value)), "incrby");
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
    slice text;
    if (!add_float(client, value, step, &text)) return;
    replace(client, key, text, "incrbyfloat");
    reply_bulk(client, text);
}

static void on_strlen(struct client *client) {
    struct key *key;
    if (arg_key(client, 1, KEY_STRING, &key)) reply_count(client, key ? key->string_len : 0);
}

static bool prepare_write(struct client *client, struct key **key, uint64_t offset, size_t len) {
    if (offset + len > client->resp->parser.request_max)
        return reply_error(client, "ERR string exceeds maximum allowed size (redis.max_request)");
    if (offset > string_or_empty(*key).len + broker_memory_left(client->resp->broker)) return refuse_for_memory(client);
    if (*key) return true;
    key_set_string(client->database, client->argv[1], S(""), 0);
    *key = find_key(client, 1);
    return true;
}

bool string_extend(struct client *client, struct key **key, uint64_t len) {
    if (*key && (*key)->string_len >= len) return true;
    if (!prepare_write(client, key, len, 0)) return false;
    key_write_string(*key, len, S(""));
    return true;
}

static void write_at(struct client *client, struct key *key, uint64_t offset, slice bytes) {
    if (!prepare_write(client, &key, offset, bytes.len)) return;
    key_write_string(key, offset, bytes);
    key_notify(key, client->command->name);
    reply_count(client, string_or_empty(key).len);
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

struct range string_range(int64_t first, int64_t last, size_t length) {
    return range_between(first, last < 0 ? MAX(last + (int64_t)length, 0) : last, length);
}

static void on_getrange(struct client *client) {
    struct key *key;
    int64_t first, last;
    if (!arg_integer(client, 2, &first, NULL) || !arg_integer(client, 3, &last, NULL) ||
        !arg_key(client, 1, KEY_STRING, &key))
        return;
    slice string = string_or_empty(key);
    struct range range = is_backward(first, last) ? (struct range){0} : string_range(first, last, string.len);
    reply_bulk(client, (slice){string.ptr + range.first, range.count});
}

const struct command string_commands[] = {
    {"get", on_get, 2, READS, ONE_KEY, "key"},
    {"mget", on_mget, -2, READS, {1, -1, 1}, "key [key ...]"},
    {"getdel", on_getdel, 2, WRITES, ONE_KEY, "key"},
    {"getex", on_getex, -2, WRITES, ONE_KEY, "key [EX|PX|EXAT|PXAT time | PERSIST]"},
    {"set", on_set, -3, GROWS, ONE_KEY,
     "key value [NX | XX | IFEQ|IFNE value | IFDEQ|IFDNE digest] [GET] [EX|PX|EXAT|PXAT time | KEEPTTL]"},
    {"setnx", on_setnx, 3, GROWS, ONE_KEY, "key value"},
    {"setex", on_setex, 4, GROWS, ONE_KEY, "key seconds value"},
    {"psetex", on_psetex, 4, GROWS, ONE_KEY, "key ms value"},
    {"getset", on_getset, 3, GROWS, ONE_KEY, "key value"},
    {"mset", on_mset, -3, GROWS, {1, -1, 2}, "key value [key value ...]"},
    {"msetnx", on_msetnx, -3, GROWS, {1, -1, 2}, "key value [key value ...]"},
    {"msetex",
     on_msetex,
     -4,
     GROWS,
     {0, 0, 2, 1},
     "numkeys key value [key value ...] [NX|XX] [EX|PX|EXAT|PXAT time | KEEPTTL]"},
    {"delex", on_delex, -2, WRITES, ONE_KEY, "key [IFEQ|IFNE value | IFDEQ|IFDNE digest]"},
    {"digest", on_digest, 2, READS, ONE_KEY, "key"},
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
