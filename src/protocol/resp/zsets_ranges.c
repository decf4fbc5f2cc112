/* zsets_ranges.c: stretches of a sorted set, by rank, score or name. Each is first turned into ranks. */
#include <math.h>

#include "protocol/resp/collections.h"
#include "protocol/resp/doubles.h"

enum measure { MEASURE_OPEN /* An option may choose. */, MEASURE_RANK, MEASURE_SCORE, MEASURE_NAME };

struct query {
    enum measure measure;
    bool backward, stores, with_scores;
    int64_t skipped, count_max; /* A negative count is no limit. */
    struct key *key;
    struct range ranks;
};

static bool parse_score_point(slice text, bool is_end, struct rank_point *point) {
    bool exclusive = text.len > 0 && text.ptr[0] == '(';
    *point = (struct rank_point){POINT_SCORE, is_end != exclusive};
    return text.len == exclusive || parse_double(slice_after(text, exclusive), &point->score);
}

static bool parse_name_point(slice text, bool is_end, struct rank_point *point) {
    if (slice_equal(text, S("-")) || slice_equal(text, S("+"))) {
        *point = (struct rank_point){.after = text.ptr[0] == '+'};
        return true;
    }
    if (text.len == 0 || (text.ptr[0] != '(' && text.ptr[0] != '[')) return false;
    *point = (struct rank_point){POINT_NAME, is_end == (text.ptr[0] == '['), .name = slice_after(text, 1)};
    return true;
}

static bool find_by_rank(struct client *client, size_t key_arg, struct query *query) {
    int64_t first, last;
    if (!arg_integer(client, key_arg + 1, &first, NULL) || !arg_integer(client, key_arg + 2, &last, NULL) ||
        !arg_key(client, key_arg, KEY_ZSET, &query->key))
        return false;
    query->ranks = range_between(first, last, key_length(query->key));
    if (query->backward) query->ranks.first = key_length(query->key) - query->ranks.first - query->ranks.count;
    return true;
}

/* The bounds follow the key; going backward, the high one comes first. */
static bool find(struct client *client, size_t key_arg, struct query *query) {
    if (query->measure == MEASURE_RANK) return find_by_rank(client, key_arg, query);
    bool by_score = query->measure == MEASURE_SCORE;
    struct rank_point points[2];
    for (size_t end = 0; end < 2; end++)
        if (!(by_score ? parse_score_point : parse_name_point)(client->argv[key_arg + 1 + (end != query->backward)],
                                                               end, &points[end]))
            return reply_error(client, "ERR min or max %s",
                               by_score ? "is not a float" : "not valid string range item");
    if (!arg_key(client, key_arg, KEY_ZSET, &query->key)) return false;
    if (!query->key) return true;
    size_t first = ranking_count_before(&query->key->dict->ranking, &points[0]);
    size_t end = MAX(first, ranking_count_before(&query->key->dict->ranking, &points[1]));
    size_t skipped = MIN((size_t)query->skipped, end - first);
    size_t count = MIN((size_t)query->count_max, end - first - skipped);
    query->ranks = (struct range){query->backward ? end - skipped - count : first + skipped, count};
    return true;
}

static bool parse_options(struct client *client, size_t arg, struct query *query) {
    bool may_reverse = query->measure == MEASURE_OPEN;
    for (; arg < client->argc; arg++) {
        if (!query->stores && arg_is(client, arg, "withscores")) {
            query->with_scores = true;
        } else if (arg_option(client, arg, "limit", 2)) {
            if (!arg_integer(client, ++arg, &query->skipped, NULL)) return false;
            if (!arg_integer(client, ++arg, &query->count_max, NULL)) return false;
        } else if (may_reverse && !query->backward && arg_is(client, arg, "rev")) {
            query->backward = true;
        } else if (query->measure == MEASURE_OPEN && (arg_is(client, arg, "byscore") || arg_is(client, arg, "bylex"))) {
            query->measure = arg_is(client, arg, "byscore") ? MEASURE_SCORE : MEASURE_NAME;
        } else {
            return reply_syntax_error(client);
        }
    }
    if (query->measure == MEASURE_OPEN) query->measure = MEASURE_RANK;
    if (query->measure == MEASURE_RANK && query->count_max != -1)
        return reply_error(client,
                           "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX");
    return !(query->with_scores && query->measure == MEASURE_NAME) ||
           reply_error(client, "ERR syntax error, WITHSCORES not supported in combination with BYLEX");
}

static struct rank_walk walk_of(const struct query *query) {
    return (struct rank_walk){query->key ? &query->key->dict->ranking : NULL,
                              query->ranks.first + (query->backward ? query->ranks.count - 1 : 0), query->backward};
}

static void show(struct client *client, enum measure measure, bool backward) {
    struct query query = {measure, backward, .count_max = -1};
    if (!parse_options(client, 4, &query) || !find(client, 1, &query)) return;
    struct rank_walk walk = walk_of(&query);
    reply_ranked_head(client, query.ranks.count, query.with_scores);
    for (size_t i = 0; i < query.ranks.count; i++) reply_ranked(client, ranking_next(&walk), query.with_scores);
}

static void on_zrangestore(struct client *client) {
    struct query query = {.stores = true, .count_max = -1};
    if (!parse_options(client, 5, &query) || !find(client, 2, &query)) return;
    struct rank_walk walk = walk_of(&query);
    struct buf *members = command_scratch(client);
    for (size_t i = 0; i < query.ranks.count; i++)
        BUF_PUSH(client_env(client), members, struct ranked, *ranking_next(&walk));
    store_members(client, KEY_ZSET, members, "zrangestore");
}

static void count(struct client *client, enum measure measure, const char *removal_event /* or NULL */) {
    struct query query = {measure, .count_max = -1};
    if (!find(client, 1, &query)) return;
    reply_count(client, query.ranks.count);
    if (!removal_event || query.ranks.count == 0) return;
    if (query.ranks.count < key_length(query.key)) {
        dict_remove_ranks(query.key->dict, query.ranks.first, query.ranks.count);
        key_changed(query.key, removal_event);
    } else {
        key_notify(query.key, removal_event);
        key_discard(query.key, EVENT_GENERIC, "del");
    }
}

static void on_zrange(struct client *client) { show(client, MEASURE_OPEN, false); }
static void on_zrevrange(struct client *client) { show(client, MEASURE_RANK, true); }
static void on_zrangebyscore(struct client *client) { show(client, MEASURE_SCORE, false); }
static void on_zrevrangebyscore(struct client *client) { show(client, MEASURE_SCORE, true); }
static void on_zrangebylex(struct client *client) { show(client, MEASURE_NAME, false); }
static void on_zrevrangebylex(struct client *client) { show(client, MEASURE_NAME, true); }
static void on_zcount(struct client *client) { count(client, MEASURE_SCORE, NULL); }
static void on_zlexcount(struct client *client) { count(client, MEASURE_NAME, NULL); }
static void on_zremrangebyrank(struct client *client) { count(client, MEASURE_RANK, "zremrangebyrank"); }
static void on_zremrangebyscore(struct client *client) { count(client, MEASURE_SCORE, "zremrangebyscore"); }
static void on_zremrangebylex(struct client *client) { count(client, MEASURE_NAME, "zremrangebylex"); }

#define RANGE_USAGE "key first last [BYSCORE|BYLEX] [REV] [LIMIT offset count]"

const struct command zset_range_commands[] = {
    {"zrange", on_zrange, -4, READS, ONE_KEY, RANGE_USAGE " [WITHSCORES]"},
    {"zrangestore", on_zrangestore, -5, GROWS, {1, 2, 1}, "target " RANGE_USAGE},
    {"zrevrange", on_zrevrange, -4, READS, ONE_KEY, "key first last [WITHSCORES]"},
    {"zrangebyscore", on_zrangebyscore, -4, READS, ONE_KEY, "key min max [WITHSCORES] [LIMIT offset count]"},
    {"zrevrangebyscore", on_zrevrangebyscore, -4, READS, ONE_KEY, "key max min [WITHSCORES] [LIMIT offset count]"},
    {"zrangebylex", on_zrangebylex, -4, READS, ONE_KEY, "key min max [LIMIT offset count]"},
    {"zrevrangebylex", on_zrevrangebylex, -4, READS, ONE_KEY, "key max min [LIMIT offset count]"},
    {"zcount", on_zcount, 4, READS, ONE_KEY, "key min max"},
    {"zlexcount", on_zlexcount, 4, READS, ONE_KEY, "key min max"},
    {"zremrangebyrank", on_zremrangebyrank, 4, WRITES, ONE_KEY, "key first last"},
    {"zremrangebyscore", on_zremrangebyscore, 4, WRITES, ONE_KEY, "key min max"},
    {"zremrangebylex", on_zremrangebylex, 4, WRITES, ONE_KEY, "key min max"},
    {0},
};
