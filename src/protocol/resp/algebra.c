/* algebra.c: unions, intersections and differences, of sets and of sorted sets. */
#include <math.h>
#include <stdlib.h>

#include "protocol/resp/collections.h"
#include "protocol/resp/doubles.h"

enum operation { UNION, INTERSECTION, DIFFERENCE };
enum outcome { SHOW, STORE, COUNT };
enum aggregate { AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX, AGGREGATE_COUNT };

struct operand {
    const struct dict *dict; /* NULL if it is empty. */
    double weight;
    size_t arg;
};

struct formula {
    enum key_type type; /* Of the result. A sorted set's operands may be sets too. */
    enum operation operation;
    enum outcome outcome;
    enum aggregate aggregate;
    struct operand *operands;
    size_t count;
    int64_t limit;
    bool with_scores;
    struct dict *gathered; /* For a union. */
    struct buf result;     /* Of struct ranked. */
};

static double zero_if_nan(double score) { return isnan(score) ? 0 : score; }

static double weighted(const struct formula *formula, const struct operand *operand, const struct member *member) {
    return zero_if_nan(operand->weight * (formula->aggregate == AGGREGATE_COUNT ? 1 : member_score(member)));
}

static double aggregate(const struct formula *formula, double sum, double score) {
    if (formula->aggregate == AGGREGATE_MIN) return MIN(sum, score);
    return formula->aggregate == AGGREGATE_MAX ? MAX(sum, score) : zero_if_nan(sum + score);
}

/* Call it before looking each member of `source` up in `dict`. Dicts that have an index hash alike. */
static void expect_members(const struct dict *dict, const struct dict *source, size_t place) {
    if (place % MAP_PROBES_MAX || !dict || !map_is_large(&dict->index)) return;
    struct map_probe probes[MAP_PROBES_MAX];
    size_t count = MIN(COUNT_OF(probes), dict_length(source) - place);
    for (size_t i = 0; i < count; i++)
        probes[i] = (struct map_probe){&dict->index, dict_member(source, place + i)->node.hash};
    map_probe(probes, count);
}

/* The same, for the members that `entries` name. */
static void expect_entries(const struct dict *dict, const struct ranked *entries, size_t total, size_t at) {
    if (at % MAP_PROBES_MAX || !map_is_large(&dict->index)) return;
    struct map_probe probes[MAP_PROBES_MAX];
    size_t count = MIN(COUNT_OF(probes), total - at);
    for (size_t i = 0; i < count; i++) probes[i] = (struct map_probe){&dict->index, entries[at + i].member->hash};
    map_probe(probes, count);
}

static bool unite(struct client *client, struct formula *formula) {
    size_t memory_before = client_env(client)->memory_used;
    struct dict *all = formula->gathered = dict_create_scratch(client->resp->keyspace);
    for (const struct operand *operand = formula->operands; operand < formula->operands + formula->count; operand++)
        for (size_t place = 0; place < dict_length(operand->dict); place++) {
            if (client_env(client)->memory_used > memory_before + MIB && !broker_can_spare(client->resp->broker, 0))
                return refuse_for_memory(client);
            expect_members(all, operand->dict, place);
            const struct member *member = dict_member(operand->dict, place);
            const struct member *known = operand == formula->operands ? NULL : dict_find(all, member_name(member));
            double score = weighted(formula, operand, member);
            if (known) score = aggregate(formula, member_score(known), score);
            if (!known || formula->type == KEY_ZSET) dict_put(all, member_name(member), score_bytes(&score));
        }
    for (size_t place = 0; place < dict_length(all); place++)
        BUF_PUSH(client_env(client), &formula->result, struct ranked,
                 {member_score(dict_member(all, place)), &dict_member(all, place)->node});
    return true;
}

/* Keeps those of the first operand that all the others have, or that none has. */
static bool sift(struct client *client, struct formula *formula) {
    const struct operand *first = formula->operands, *end = first + formula->count;
    uint64_t left = formula->limit ? (uint64_t)formula->limit : UINT64_MAX;
    for (size_t place = 0; place < dict_length(first->dict) && left > 0; place++) {
        const struct member *member = dict_member(first->dict, place);
        double score = weighted(formula, first, member);
        const struct operand *other = first + 1;
        for (; other < end; other++) {
            expect_members(other->dict, first->dict, place);
            const struct member *twin = dict_find(other->dict, member_name(member));
            if ((twin != NULL) != (formula->operation == INTERSECTION)) break;
            if (twin) score = aggregate(formula, score, weighted(formula, other, twin));
        }
        if (other < end) continue;
        BUF_PUSH(client_env(client), &formula->result, struct ranked, {score, &member->node});
        left--;
    }
    return true;
}

static int by_size(const void *first, const void *second) {
    const struct operand *a = first, *b = second;
    if (dict_length(a->dict) != dict_length(b->dict)) return dict_length(a->dict) < dict_length(b->dict) ? -1 : 1;
    return a->arg < b->arg ? -1 : 1;
}

static int by_rank(const void *a, const void *b) { return ranked_compare(a, b); }

void store_members(struct client *client, enum key_type type, const struct buf *members, const char *event) {
    size_t count = BUF_COUNT(members, struct ranked), bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += member_bytes(BUF_ITEMS(members, struct ranked)[i].member->name_len, 0);
    if (!check_may_copy(client, bytes)) return;
    struct key *old = key_find(client->database, client_hash(client, 1));
    if (count > 0) {
        struct dict *dict = dict_create(client->resp->keyspace, type == KEY_ZSET);
        const struct ranked *entries = BUF_ITEMS(members, struct ranked);
        for (size_t i = 0; i < count; i++) {
            expect_entries(dict, entries, count, i);
            dict_put(dict, node_name(entries[i].member), type == KEY_ZSET ? score_bytes(&entries[i].score) : S(""));
        }
        key_notify(key_set_value(client->database, client_hash(client, 1), type, &dict->value), event);
    } else if (old) {
        key_discard(old, EVENT_GENERIC, "del");
    }
    reply_count(client, count);
}

static void conclude(struct client *client, struct formula *formula) {
    struct ranked *entries = BUF_ITEMS(&formula->result, struct ranked);
    size_t count = BUF_COUNT(&formula->result, struct ranked);
    if (formula->type == KEY_ZSET && formula->outcome != COUNT && count > 1)
        qsort(entries, count, sizeof *entries, by_rank);
    if (formula->outcome == STORE)
        store_members(client, formula->type, &formula->result, client->command->name);
    else if (formula->outcome == COUNT)
        reply_count(client, count);
    else if (formula->type == KEY_SET)
        reply_set(client, count);
    else
        reply_ranked_head(client, count, formula->with_scores);
    for (size_t i = 0; formula->outcome == SHOW && i < count; i++)
        reply_ranked(client, &entries[i], formula->with_scores);
}

static void evaluate(struct client *client, struct formula *formula) {
    assert(formula->operands);
    if (formula->operation != DIFFERENCE) qsort(formula->operands, formula->count, sizeof *formula->operands, by_size);
    if ((formula->operation == UNION ? unite : sift)(client, formula)) conclude(client, formula);
    buf_free(client_env(client), &formula->result);
    if (formula->gathered) collection_retire(&formula->gathered->value);
}

static bool find_operands(struct client *client, struct formula *formula, size_t first_arg) {
    formula->operands =
        (void *)buf_reserve(client_env(client), command_scratch(client), formula->count * sizeof *formula->operands);
    for (size_t i = 0; i < formula->count; i++) {
        const struct key *key = find_key(client, first_arg + i);
        if (key && key->type != KEY_SET && key->type != formula->type) return reply_wrong_type(client);
        formula->operands[i] = (struct operand){key_dict(key), 1, i};
    }
    return true;
}

static bool parse_aggregate(struct client *client, size_t arg, struct formula *formula) {
    static const char *const names[] = {"sum", "min", "max", "count"};
    for (formula->aggregate = 0; formula->aggregate < COUNT_OF(names); formula->aggregate++)
        if (arg_is(client, arg, names[formula->aggregate])) return true;
    return reply_syntax_error(client);
}

static bool parse_options(struct client *client, size_t arg, struct formula *formula) {
    bool weighs = formula->operation != DIFFERENCE && formula->outcome != COUNT;
    for (; arg < client->argc; arg++) {
        if (weighs && arg_option(client, arg, "weights", formula->count)) {
            for (size_t i = 0; i < formula->count; i++)
                if (!parse_double(client->argv[++arg], &formula->operands[i].weight))
                    return reply_error(client, "ERR weight value is not a float");
        } else if (weighs && arg_option(client, arg, "aggregate", 1)) {
            if (!parse_aggregate(client, ++arg, formula)) return false;
        } else if (formula->outcome == SHOW && arg_is(client, arg, "withscores")) {
            formula->with_scores = true;
        } else if (formula->outcome != COUNT || !arg_option(client, arg, "limit", 1)) {
            return reply_syntax_error(client);
        } else if (!arg_at_least(client, ++arg, 0, &formula->limit, "LIMIT can't be negative")) {
            return false;
        }
    }
    return true;
}

static bool parse_counted(struct client *client, struct formula *formula) {
    size_t first_arg = formula->outcome == STORE ? 3 : 2;
    int64_t count;
    if (!arg_integer(client, first_arg - 1, &count, NULL)) return false;
    if (count < 1)
        return reply_error(client, "ERR at least 1 input key is needed for '%s' command", client->command->name);
    if ((uint64_t)count > client->argc - first_arg) return reply_syntax_error(client);
    formula->count = (size_t)count;
    return find_operands(client, formula, first_arg) && parse_options(client, first_arg + formula->count, formula);
}

static void of_zsets(struct client *client, enum operation operation, enum outcome outcome) {
    struct formula formula = {KEY_ZSET, operation, outcome};
    if (parse_counted(client, &formula)) evaluate(client, &formula);
}

static void of_sets(struct client *client, enum operation operation, enum outcome outcome) {
    size_t first_arg = outcome == STORE ? 2 : 1;
    struct formula formula = {KEY_SET, operation, outcome, .count = client->argc - first_arg};
    if (find_operands(client, &formula, first_arg)) evaluate(client, &formula);
}

static void on_sintercard(struct client *client) {
    int64_t count;
    if (!arg_at_least(client, 1, 1, &count, "numkeys should be greater than 0")) return;
    struct formula formula = {KEY_SET, INTERSECTION, COUNT, .count = (size_t)count};
    if (formula.count > client->argc - 2)
        reply_error(client, "ERR Number of keys can't be greater than number of args");
    else if (parse_options(client, 2 + formula.count, &formula) && find_operands(client, &formula, 2))
        evaluate(client, &formula);
}

static void on_sunion(struct client *client) { of_sets(client, UNION, SHOW); }
static void on_sinter(struct client *client) { of_sets(client, INTERSECTION, SHOW); }
static void on_sdiff(struct client *client) { of_sets(client, DIFFERENCE, SHOW); }
static void on_sunionstore(struct client *client) { of_sets(client, UNION, STORE); }
static void on_sinterstore(struct client *client) { of_sets(client, INTERSECTION, STORE); }
static void on_sdiffstore(struct client *client) { of_sets(client, DIFFERENCE, STORE); }
static void on_zunion(struct client *client) { of_zsets(client, UNION, SHOW); }
static void on_zinter(struct client *client) { of_zsets(client, INTERSECTION, SHOW); }
static void on_zdiff(struct client *client) { of_zsets(client, DIFFERENCE, SHOW); }
static void on_zunionstore(struct client *client) { of_zsets(client, UNION, STORE); }
static void on_zinterstore(struct client *client) { of_zsets(client, INTERSECTION, STORE); }
static void on_zdiffstore(struct client *client) { of_zsets(client, DIFFERENCE, STORE); }
static void on_zintercard(struct client *client) { of_zsets(client, INTERSECTION, COUNT); }

const struct command set_algebra_commands[] = {
    {"sunion", on_sunion, -2, READS, {1, -1, 1}, "key [key ...]"},
    {"sinter", on_sinter, -2, READS, {1, -1, 1}, "key [key ...]"},
    {"sdiff", on_sdiff, -2, READS, {1, -1, 1}, "key [key ...]"},
    {"sunionstore", on_sunionstore, -3, GROWS, {1, -1, 1}, "target key [key ...]"},
    {"sinterstore", on_sinterstore, -3, GROWS, {1, -1, 1}, "target key [key ...]"},
    {"sdiffstore", on_sdiffstore, -3, GROWS, {1, -1, 1}, "target key [key ...]"},
    {"sintercard", on_sintercard, -3, READS, KEYS_COUNTED_AT(1), "numkeys key [key ...] [LIMIT count]"},
    {0},
};

#define WEIGHTED "numkeys key [key ...] [WEIGHTS weight ...] [AGGREGATE SUM|MIN|MAX|COUNT]"

const struct command zset_algebra_commands[] = {
    {"zunion", on_zunion, -3, READS, KEYS_COUNTED_AT(1), WEIGHTED " [WITHSCORES]"},
    {"zinter", on_zinter, -3, READS, KEYS_COUNTED_AT(1), WEIGHTED " [WITHSCORES]"},
    {"zdiff", on_zdiff, -3, READS, KEYS_COUNTED_AT(1), "numkeys key [key ...] [WITHSCORES]"},
    {"zunionstore", on_zunionstore, -4, GROWS, {1, 1, 1, 2}, "target " WEIGHTED},
    {"zinterstore", on_zinterstore, -4, GROWS, {1, 1, 1, 2}, "target " WEIGHTED},
    {"zdiffstore", on_zdiffstore, -4, GROWS, {1, 1, 1, 2}, "target numkeys key [key ...]"},
    {"zintercard", on_zintercard, -3, READS, KEYS_COUNTED_AT(1), "numkeys key [key ...] [LIMIT count]"},
    {0},
};
