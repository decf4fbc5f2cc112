/* arguments.c: the kinds of argument that several families take. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "protocol/resp/command.h"

bool arg_integer(struct client *client, size_t arg, int64_t *value, const char *error) {
    return parse_i64(client->argv[arg], value) ||
           reply_error(client, "ERR %s", error ? error : "value is not an integer or out of range");
}

bool arg_at_least(struct client *client, size_t arg, int64_t lowest, int64_t *value, const char *error) {
    return (parse_i64(client->argv[arg], value) && *value >= lowest) || reply_error(client, "ERR %s", error);
}

bool arg_negatable(struct client *client, size_t arg, int64_t *value) {
    return arg_integer(client, arg, value, NULL) &&
           (*value != INT64_MIN ||
            reply_error(client,
                        "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807"));
}

bool arg_database(struct client *client, size_t arg, struct database **database, const char *error) {
    int64_t number;
    if (!arg_integer(client, arg, &number, error)) return false;
    if (number != (int32_t)number)
        return reply_error(client, "ERR %s",
                           error ? error : "value is out of range, value must between -2147483648 and 2147483647");
    if (number < 0 || number >= DATABASE_COUNT) return reply_error(client, "ERR DB index is out of range");
    *database = &client->resp->keyspace->databases[number];
    return true;
}

struct key *find_key(struct client *client, size_t arg) {
    struct key *key = key_find(client->database, client_hash(client, arg));
    if (!key && !(command_running(client)->flags & CHANGES))
        database_notify(client->database, EVENT_MISS, "keymiss", client->argv[arg]);
    return key;
}

bool arg_key(struct client *client, size_t arg, enum key_type type, struct key **key) {
    *key = find_key(client, arg);
    return !*key || (*key)->type == type || reply_wrong_type(client);
}

bool parse_float(slice text, long double *value) {
    char terminated[5 * KIB], *end;
    if (text.len == 0 || text.len >= sizeof terminated || isspace((unsigned char)text.ptr[0])) return false;
    *slice_copy(terminated, text) = '\0';
    *value = strtold(terminated, &end);
    return end == terminated + text.len && !isnan(*value);
}

bool add_integer(struct client *client, int64_t *value, int64_t step) {
    return !__builtin_add_overflow(*value, step, value) ||
           reply_error(client, "ERR increment or decrement would overflow");
}

bool add_float(struct client *client, long double value, long double step, slice *sum) {
    if (!isfinite(value + step)) return reply_error(client, "ERR increment would produce NaN or Infinity");
    struct buf *digits = command_scratch(client);
    buf_printf(client_env(client), digits, "%.17Lf", value + step);
    slice text = buf_slice(digits);
    while (text.ptr[text.len - 1] == '0') text.len--;
    text.len -= text.ptr[text.len - 1] == '.';
    *sum = slice_equal(text, S("-0")) ? S("0") : text;
    return true;
}

static bool check_timeout(struct client *client, long double ms, uint64_t *timeout_ms) {
    if (ms < 0) return reply_error(client, "ERR timeout is negative");
    if (ms > (long double)(INT64_MAX - client_env(client)->now_ms))
        return reply_error(client, "ERR timeout is out of range");
    *timeout_ms = (uint64_t)ms;
    *timeout_ms += (long double)*timeout_ms < ms; /* Rounded down, a short wait would be one without limit. */
    return true;
}

bool arg_timeout_ms(struct client *client, size_t arg, uint64_t *timeout_ms) {
    int64_t ms;
    return arg_integer(client, arg, &ms, "timeout is not an integer or out of range") &&
           check_timeout(client, (long double)ms, timeout_ms);
}

bool arg_timeout_seconds(struct client *client, size_t arg, uint64_t *timeout_ms) {
    long double seconds;
    if (!parse_float(client->argv[arg], &seconds))
        return reply_error(client, "ERR timeout is not a float or out of range");
    return check_timeout(client, seconds * 1000, timeout_ms);
}

bool arg_expiry(struct client *client, size_t arg, unsigned form, int64_t lowest, int64_t *expires_ms) {
    if (!client->nested) env_read_clock(client_env(client)); /* A slow command before it must not shorten a lease. */
    int64_t given, base = form & SINCE_1970 ? 0 : (int64_t)client_env(client)->now_ms;
    if (!arg_integer(client, arg, &given, NULL)) return false;
    if (given < lowest || __builtin_mul_overflow(given, form & IN_SECONDS ? 1000 : 1, &given) ||
        __builtin_add_overflow(given, base, expires_ms))
        return reply_error(client, "ERR invalid expire time in '%s' command", client->command->name);
    return true;
}
