/* lists_indexed.c: lists as arrays: by index and by value. */
#include "protocol/resp/lists.h"

enum { MATCH_COST = 256 }; /* Bytes, roughly, of cutting a stored run in two and journaling that. */

static void on_llen(struct client *client) { on_length(client, KEY_LIST); }

/* Negative indexes count from the end. *index is the list's length if there is no such element. */
static bool arg_index(struct client *client, const struct key *key, size_t *index) {
    int64_t given;
    if (!arg_integer(client, 2, &given, NULL)) return false;
    *index = MIN((size_t)given + (given < 0 ? key_length(key) : 0), key_length(key));
    return true;
}

static void on_lindex(struct client *client) {
    struct key *key;
    size_t index = 0;
    if (!arg_key(client, 1, KEY_LIST, &key) || (key && !arg_index(client, key, &index))) return;
    if (index == key_length(key)) {
        reply_null(client);
        return;
    }
    if (!fetch_elements(client, key->list, (struct range){index, 1})) return;
    struct deque_cursor cursor = deque_seek(key->list, index);
    reply_bulk(client, deque_value(&cursor));
}

static void on_lset(struct client *client) {
    struct key *key;
    size_t index = 0;
    if (!arg_key(client, 1, KEY_LIST, &key) || (key && !arg_index(client, key, &index))) return;
    if (index == key_length(key)) {
        reply_error(client, "ERR %s", key ? "index out of range" : "no such key");
        return;
    }
    deque_remove(key->list, index, 1);
    deque_insert(key->list, index, client->argv[3]);
    key_changed(key, "lset");
    reply_ok(client);
}

static bool arg_range(struct client *client, struct key **key, struct range *range) {
    int64_t first, last;
    if (!arg_integer(client, 2, &first, NULL) || !arg_integer(client, 3, &last, NULL) ||
        !arg_key(client, 1, KEY_LIST, key))
        return false;
    *range = range_between(first, last, key_length(*key));
    return true;
}

static void on_lrange(struct client *client) {
    struct key *key;
    struct range range;
    if (!arg_range(client, &key, &range)) return;
    if (!key)
        reply_array(client, 0);
    else if (fetch_elements(client, key->list, range))
        reply_elements(client, key->list, range, false);
}

static void on_ltrim(struct client *client) {
    struct key *key;
    struct range kept;
    if (!arg_range(client, &key, &kept)) return;
    if (key) {
        deque_remove(key->list, 0, kept.first);
        deque_remove(key->list, kept.count, key_length(key) - kept.count);
        key_changed(key, "ltrim");
    }
    reply_ok(client);
}

struct search {
    slice value;
    bool backward;
    uint64_t skipped, found_max, compared_max;
};

/* Leaves the indexes of the matches in the scratch buffer, in the order found. Returns false after an error reply.
 * It reads in place: to wait for a long list's blocks would be to hold them all. */
static bool find_matches(struct client *client, const struct key *key, struct search search, size_t *count) {
    struct buf *found = command_scratch(client);
    size_t length = key_length(key);
    *count = 0;
    if (length == 0) return true;
    struct deque_cursor cursor = deque_seek(key->list, search.backward ? length - 1 : 0);
    size_t compared = MIN(length, search.compared_max);
    size_t allowed = key->list->backlog ? reply_limit(client) / MATCH_COST : SIZE_MAX;
    for (size_t left = compared; BUF_COUNT(found, size_t) < search.found_max; left--) {
        if (!deque_search(&cursor, search.value, search.backward, &left)) return client_read(client, READ_FAILED);
        if (left == 0) break;
        if (BUF_COUNT(found, size_t) == allowed)
            return reply_error(client, "ERR more than %zu elements of a stored list match; give a lower count",
                               allowed);
        size_t passed = compared - left;
        if (search.skipped > 0)
            search.skipped--;
        else
            BUF_PUSH(client_env(client), found, size_t, search.backward ? length - 1 - passed : passed);
        deque_step(&cursor, search.backward);
    }
    *count = BUF_COUNT(found, size_t);
    return true;
}

static size_t match_at(const struct client *client, size_t number) {
    return BUF_ITEMS(&client->resp->scratch, size_t)[number];
}

static uint64_t magnitude(int64_t value) { return value < 0 ? 0 - (uint64_t)value : (uint64_t)value; }

static uint64_t or_unlimited(uint64_t limit) { return limit ? limit : UINT64_MAX; }

static void on_linsert(struct client *client) {
    struct key *key;
    bool after = arg_is(client, 2, "after");
    if (!(after || arg_is(client, 2, "before") || reply_syntax_error(client)) || !arg_key(client, 1, KEY_LIST, &key))
        return;
    size_t found;
    if (!find_matches(client, key, (struct search){client->argv[3], .found_max = 1, .compared_max = UINT64_MAX},
                      &found))
        return;
    if (found == 0) {
        reply_integer(client, key ? -1 : 0);
        return;
    }
    deque_insert(key->list, match_at(client, 0) + after, client->argv[4]);
    key_changed(key, "linsert");
    reply_count(client, key_length(key));
}

static void on_lrem(struct client *client) {
    struct key *key;
    int64_t count;
    if (!arg_integer(client, 2, &count, NULL) || !arg_key(client, 1, KEY_LIST, &key)) return;
    struct search search = {client->argv[3], count < 0, 0, or_unlimited(magnitude(count)), UINT64_MAX};
    size_t found;
    if (!find_matches(client, key, search, &found)) return;
    for (size_t i = 0; i < found; i++) deque_remove(key->list, match_at(client, i) - (count < 0 ? 0 : i), 1);
    if (found) key_changed(key, "lrem");
    reply_count(client, found);
}

static bool parse_lpos(struct client *client, int64_t *rank, int64_t *count, int64_t *compared_max) {
    for (size_t i = 3; i < client->argc; i += 2) {
        if (arg_option(client, i, "count", 1)) {
            if (!arg_at_least(client, i + 1, 0, count, "COUNT can't be negative")) return false;
        } else if (arg_option(client, i, "maxlen", 1)) {
            if (!arg_at_least(client, i + 1, 0, compared_max, "MAXLEN can't be negative")) return false;
        } else if (!arg_option(client, i, "rank", 1)) {
            return reply_syntax_error(client);
        } else if (!arg_negatable(client, i + 1, rank)) {
            return false;
        } else if (*rank == 0) {
            return reply_error(client,
                               "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... "
                               "or use negative to start from the end of the list");
        }
    }
    return true;
}

static void on_lpos(struct client *client) {
    struct key *key;
    int64_t rank = 1, count = -1, compared_max = 0;
    if (!parse_lpos(client, &rank, &count, &compared_max) || !arg_key(client, 1, KEY_LIST, &key)) return;
    struct search search = {client->argv[2], rank < 0, magnitude(rank) - 1, or_unlimited(magnitude(count)),
                            or_unlimited((uint64_t)compared_max)};
    size_t found;
    if (!find_matches(client, key, search, &found)) return;
    if (count >= 0)
        reply_array(client, found);
    else if (found == 0)
        reply_null(client);
    for (size_t i = 0; i < found; i++) reply_count(client, match_at(client, i));
}

const struct command indexed_list_commands[] = {
    {"llen", on_llen, 2, READS, ONE_KEY, "key"},
    {"lindex", on_lindex, 3, READS, ONE_KEY, "key index"},
    {"lrange", on_lrange, 4, READS, ONE_KEY, "key first last"},
    {"lpos", on_lpos, -3, READS, ONE_KEY, "key element [RANK rank] [COUNT count] [MAXLEN length]"},
    {"lset", on_lset, 4, GROWS, ONE_KEY, "key index element"},
    {"linsert", on_linsert, 5, GROWS, ONE_KEY, "key BEFORE|AFTER pivot element"},
    {"lrem", on_lrem, 4, WRITES, ONE_KEY, "key count element"},
    {"ltrim", on_ltrim, 4, WRITES, ONE_KEY, "key first last"},
    {0},
};
