/* zsets.c: sorted sets by member, and as priority queues. */
#include <math.h>

#include "protocol/resp/collections.h"
#include "protocol/resp/doubles.h"

struct addition {
    bool nx, xx, gt, lt, counts_changes, increments;
    size_t first_pair;
    const double *scores;
    size_t added, changed;
    bool allowed; /* The last pair was. */
    double score; /* That it came to. */
};

static bool *option_of(const struct client *client, size_t arg, struct addition *addition) {
    return arg_is(client, arg, "nx")     ? &addition->nx
           : arg_is(client, arg, "xx")   ? &addition->xx
           : arg_is(client, arg, "gt")   ? &addition->gt
           : arg_is(client, arg, "lt")   ? &addition->lt
           : arg_is(client, arg, "ch")   ? &addition->counts_changes
           : arg_is(client, arg, "incr") ? &addition->increments
                                         : NULL;
}

static bool parse_addition(struct client *client, struct addition *addition) {
    size_t arg = 2;
    for (bool *option; (option = option_of(client, arg, addition)); arg++) *option = true;
    size_t pairs = (client->argc - arg) / 2;
    if (pairs == 0 || (client->argc - arg) % 2) return reply_syntax_error(client);
    if (addition->nx && addition->xx)
        return reply_error(client, "ERR XX and NX options at the same time are not compatible");
    if (addition->nx + addition->gt + addition->lt > 1)
        return reply_error(client, "ERR GT, LT, and/or NX options at the same time are not compatible");
    if (addition->increments && pairs > 1)
        return reply_error(client, "ERR INCR option supports a single increment-element pair");
    double *scores = (void *)buf_reserve(client_env(client), command_scratch(client), pairs * sizeof *scores);
    for (size_t i = 0; i < pairs; i++)
        if (!parse_double(client->argv[arg + 2 * i], &scores[i]))
            return reply_error(client, "ERR value is not a valid float");
    addition->first_pair = arg;
    addition->scores = scores;
    return true;
}

static void add_one(struct dict *zset, struct addition *addition, double score, slice name) {
    const struct member *member = dict_find(zset, name);
    double old = member ? member_score(member) : 0;
    if (member && addition->increments && !addition->nx) score += old;
    addition->score = score;
    addition->allowed =
        !member ? !addition->xx
                : !addition->nx && !isnan(score) && !(addition->gt && score <= old) && !(addition->lt && score >= old);
    if (!addition->allowed || (member && score == old)) return;
    addition->added += dict_put(zset, name, score_bytes(&score));
    addition->changed++;
}

static void add(struct client *client, struct addition addition) {
    struct key *key;
    if (!parse_addition(client, &addition) || !arg_key(client, 1, KEY_ZSET, &key)) return;
    assert(addition.scores);
    if (!addition.xx) key = key_or_new(client, key, KEY_ZSET);
    for (size_t arg = addition.first_pair; key && arg < client->argc; arg += 2)
        add_one(key->dict, &addition, *addition.scores++, client->argv[arg + 1]);
    if (addition.changed) key_changed(key, addition.increments ? "zincr" : "zadd");
    if (!addition.increments)
        reply_count(client, addition.counts_changes ? addition.changed : addition.added);
    else if (isnan(addition.score))
        reply_error(client, "ERR resulting score is not a number (NaN)");
    else if (addition.allowed)
        reply_double(client, addition.score);
    else
        reply_null(client);
}

static void reply_scores(struct client *client, bool as_array) {
    struct dict *zset;
    if (!arg_dict(client, 1, KEY_ZSET, &zset)) return;
    if (as_array) reply_array(client, client->argc - 2);
    for (size_t i = 2; i < client->argc; i++) {
        const struct member *member = dict_find(zset, client->argv[i]);
        if (member)
            reply_double(client, member_score(member));
        else
            reply_null(client);
    }
}

static void reply_rank(struct client *client, bool backward) {
    struct dict *zset;
    bool with_score = client->argc > 3;
    if (client->argc > 4 || (with_score && !arg_is(client, 3, "withscore"))) {
        (client->argc > 4 ? reply_arity_error : reply_syntax_error)(client);
        return;
    }
    if (!arg_dict(client, 1, KEY_ZSET, &zset)) return;
    const struct member *member = dict_find(zset, client->argv[2]);
    if (!member) {
        (with_score ? reply_null_array : reply_null)(client);
        return;
    }
    size_t rank = dict_rank(zset, member);
    if (with_score) reply_array(client, 2);
    reply_count(client, backward ? dict_length(zset) - 1 - rank : rank);
    if (with_score) reply_double(client, member_score(member));
}

/* Replies with each member and its score, after the caller's array. */
static void take(struct client *client, struct key *key, bool highest, size_t count, bool as_pairs) {
    if (count == 0) return;
    struct rank_walk walk = {&key->dict->ranking, highest ? key_length(key) - 1 : 0, highest};
    for (size_t i = 0; i < count; i++) {
        const struct ranked *entry = ranking_next(&walk);
        if (as_pairs) reply_array(client, 2);
        reply_bulk(client, node_name(entry->member));
        reply_double(client, entry->score);
    }
    dict_remove_ranks(key->dict, highest ? key_length(key) - count : 0, count);
    key_changed(key, highest ? "zpopmax" : "zpopmin");
}

static void pop(struct client *client, bool highest) {
    struct key *key;
    int64_t wanted = 1;
    if (client->argc > 3) {
        reply_syntax_error(client);
        return;
    }
    if ((client->argc == 3 && !arg_pop_count(client, 2, &wanted)) || !arg_key(client, 1, KEY_ZSET, &key)) return;
    size_t count = MIN((size_t)wanted, key_length(key));
    bool as_pairs = client->resp3 && client->argc == 3;
    reply_array(client, as_pairs ? count : 2 * count);
    take(client, key, highest, count, as_pairs);
}

static void blocking_pop(struct client *client, bool highest) {
    struct sources sources = {KEY_ZSET, 1, client->argc - 2, true};
    if (!arg_timeout_seconds(client, client->argc - 1, &sources.timeout_ms)) return;
    struct key *key = first_source(client, sources, reply_null_array);
    if (!key) return;
    reply_array(client, 3);
    reply_bulk(client, node_name(&key->node));
    take(client, key, highest, 1, false);
}

static void multi_pop(struct client *client, bool blocks) {
    struct sources sources = {KEY_ZSET, .blocks = blocks};
    bool highest;
    int64_t wanted;
    if (!parse_multi_pop(client, &sources, (const char *[]){"min", "max"}, &highest, &wanted)) return;
    struct key *key = first_source(client, sources, reply_null_array);
    if (!key) return;
    size_t count = MIN((size_t)wanted, key_length(key));
    reply_array(client, 2);
    reply_bulk(client, node_name(&key->node));
    reply_array(client, count);
    take(client, key, highest, count, true);
}

static void on_zadd(struct client *client) { add(client, (struct addition){0}); }
static void on_zincrby(struct client *client) { add(client, (struct addition){.increments = true}); }
static void on_zscore(struct client *client) { reply_scores(client, false); }
static void on_zmscore(struct client *client) { reply_scores(client, true); }
static void on_zrank(struct client *client) { reply_rank(client, false); }
static void on_zrevrank(struct client *client) { reply_rank(client, true); }
static void on_zpopmin(struct client *client) { pop(client, false); }
static void on_zpopmax(struct client *client) { pop(client, true); }
static void on_bzpopmin(struct client *client) { blocking_pop(client, false); }
static void on_bzpopmax(struct client *client) { blocking_pop(client, true); }
static void on_zmpop(struct client *client) { multi_pop(client, false); }
static void on_bzmpop(struct client *client) { multi_pop(client, true); }
static void on_zcard(struct client *client) { on_length(client, KEY_ZSET); }
static void on_zrem(struct client *client) { remove_members(client, KEY_ZSET, "zrem"); }
static void on_zscan(struct client *client) { scan_members(client, KEY_ZSET); }
static void on_zrandmember(struct client *client) { random_members(client, KEY_ZSET); }

const struct command zset_commands[] = {
    {"zadd", on_zadd, -4, GROWS, ONE_KEY, "key [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]"},
    {"zincrby", on_zincrby, 4, GROWS, ONE_KEY, "key step member"},
    {"zrem", on_zrem, -3, WRITES, ONE_KEY, "key member [member ...]"},
    {"zcard", on_zcard, 2, READS, ONE_KEY, "key"},
    {"zscore", on_zscore, 3, READS, ONE_KEY, "key member"},
    {"zmscore", on_zmscore, -3, READS, ONE_KEY, "key member [member ...]"},
    {"zrank", on_zrank, -3, READS, ONE_KEY, "key member [WITHSCORE]"},
    {"zrevrank", on_zrevrank, -3, READS, ONE_KEY, "key member [WITHSCORE]"},
    {"zpopmin", on_zpopmin, -2, WRITES, ONE_KEY, "key [count]"},
    {"zpopmax", on_zpopmax, -2, WRITES, ONE_KEY, "key [count]"},
    {"bzpopmin", on_bzpopmin, -3, WRITES | BLOCKS, {1, -2, 1}, "key [key ...] seconds"},
    {"bzpopmax", on_bzpopmax, -3, WRITES | BLOCKS, {1, -2, 1}, "key [key ...] seconds"},
    {"zmpop", on_zmpop, -4, WRITES, KEYS_COUNTED_AT(1), "numkeys key [key ...] MIN|MAX [COUNT count]"},
    {"bzmpop", on_bzmpop, -5, WRITES | BLOCKS, KEYS_COUNTED_AT(2),
     "seconds numkeys key [key ...] MIN|MAX [COUNT count]"},
    {"zscan", on_zscan, -3, READS, ONE_KEY, "key cursor [MATCH pattern] [COUNT count]"},
    {"zrandmember", on_zrandmember, -2, READS, ONE_KEY, "key [count [WITHSCORES]]"},
    {0},
};
