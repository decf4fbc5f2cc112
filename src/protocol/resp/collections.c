#include "protocol/resp/collections.h"

bool arg_dict(struct client *client, size_t arg, enum key_type type, struct dict **dict) {
    struct key *key;
    if (!arg_key(client, arg, type, &key)) return false;
    *dict = key_dict(key);
    return true;
}

bool arg_pop_count(struct client *client, size_t arg, int64_t *count) {
    return arg_at_least(client, arg, 0, count, "value is out of range, must be positive");
}

void on_length(struct client *client, enum key_type type) {
    struct key *key;
    if (arg_key(client, 1, type, &key)) reply_count(client, key_length(key));
}

void remove_members(struct client *client, enum key_type type, const char *event) {
    struct key *key;
    if (!arg_key(client, 1, type, &key)) return;
    size_t count = 0;
    for (size_t i = 2; i < client->argc; i++) count += dict_remove(key_dict(key), client->argv[i]);
    if (count) key_changed(key, event);
    reply_count(client, count);
}

struct range range_between(int64_t first, int64_t last, size_t length) {
    if (first < 0) first = MAX(first + (int64_t)length, 0);
    last = MIN(last < 0 ? last + (int64_t)length : last, (int64_t)length - 1);
    return first <= last ? (struct range){(size_t)first, (size_t)(last - first + 1)} : (struct range){0};
}

struct key *first_source(struct client *client, struct sources sources, void (*reply_nothing)(struct client *)) {
    bool woken = client->suspension.deadline_us != 0;
    for (size_t i = 0; i < sources.count; i++) {
        struct key *key = key_find(client->database, client_hash(client, sources.first_arg + i));
        if (key && key->type == sources.type) return key;
        if (!key || woken) continue; /* A key of another type that turns up later is not what it waits for. */
        reply_wrong_type(client);
        return NULL;
    }
    if (!sources.blocks || !client_may_block(client, sources.timeout_ms)) {
        (woken ? reply_null_array : reply_nothing)(client);
        return NULL;
    }
    for (size_t i = 0; i < sources.count; i++) /* The want is the type: no subscription has so low an id. */
        client_await_key(client, client_hash(client, sources.first_arg + i), sources.type);
    client_block(client, NEVER);
    return NULL;
}

bool parse_multi_pop(struct client *client, struct sources *sources, const char *const ends[2], bool *is_second,
                     int64_t *count) {
    int64_t key_count;
    sources->first_arg = sources->blocks ? 3 : 2;
    if (!arg_at_least(client, sources->first_arg - 1, 1, &key_count, "numkeys should be greater than 0")) return false;
    if ((uint64_t)key_count >= client->argc - sources->first_arg) return reply_syntax_error(client);
    sources->count = (size_t)key_count;
    size_t arg = sources->first_arg + sources->count;
    *is_second = arg_is(client, arg, ends[1]);
    if (!*is_second && !arg_is(client, arg, ends[0])) return reply_syntax_error(client);
    *count = 1;
    if (arg_option(client, ++arg, "count", 1)) {
        if (!arg_at_least(client, arg + 1, 1, count, "count should be greater than 0")) return false;
        arg += 2;
    }
    if (arg < client->argc) return reply_syntax_error(client);
    return !sources->blocks || arg_timeout_seconds(client, 1, &sources->timeout_ms);
}

void reply_ranked_head(struct client *client, size_t count, bool with_scores) {
    reply_array(client, with_scores && !client->resp3 ? 2 * count : count);
}

void reply_ranked(struct client *client, const struct ranked *entry, bool with_scores) {
    if (with_scores && client->resp3) reply_array(client, 2);
    reply_bulk(client, node_name(entry->member));
    if (with_scores) reply_double(client, entry->score);
}
