/* lcs.c: the longest common subsequence of two strings. */
#include "protocol/resp/string_keys.h"

struct comparison {
    slice a, b;
    bool length_only, indexes, with_lengths;
    int64_t shortest;
    uint32_t *lengths; /* For each prefix of a and of b. */
};

static uint32_t *length_for(const struct comparison *of, size_t i, size_t j) {
    return &of->lengths[i * (of->b.len + 1) + j];
}

static bool parse_comparison(struct client *client, struct comparison *of) {
    const struct key *a = find_key(client, 1);
    const struct key *b = find_key(client, 2);
    if ((a && a->type != KEY_STRING) || (b && b->type != KEY_STRING))
        return reply_error(client, "ERR The specified keys must contain string values");
    *of = (struct comparison){string_or_empty(a), string_or_empty(b)};
    for (size_t i = 3; i < client->argc; i++) {
        if (arg_is(client, i, "len"))
            of->length_only = true;
        else if (arg_is(client, i, "idx"))
            of->indexes = true;
        else if (arg_is(client, i, "withmatchlen"))
            of->with_lengths = true;
        else if (!arg_option(client, i, "minmatchlen", 1))
            return reply_syntax_error(client);
        else if (!arg_integer(client, ++i, &of->shortest, NULL))
            return false;
    }
    if (of->length_only && of->indexes)
        return reply_error(client, "ERR If you want both the length and indexes, please just use IDX.");
    return (of->a.len + 1) * (of->b.len + 1) * sizeof *of->lengths <= reply_limit(client) ||
           reply_error(client, "ERR Insufficient memory: LCS may use %zu bytes", reply_limit(client));
}

static void reply_match(struct client *client, const struct comparison *of, size_t i, size_t j, size_t len) {
    reply_array(client, 2 + (size_t)of->with_lengths);
    for (size_t side = 0; side < 2; side++) {
        reply_array(client, 2);
        reply_count(client, side ? j : i);
        reply_count(client, (side ? j : i) + len - 1);
    }
    if (of->with_lengths) reply_count(client, len);
}

/* Goes back through the table, filling in `common`. Returns the number of matches replied with. */
static size_t trace(struct client *client, const struct comparison *of, char *common) {
    size_t matches = 0;
    for (size_t i = of->a.len, j = of->b.len; i > 0 && j > 0;) {
        size_t len = 0;
        for (; i > 0 && j > 0 && of->a.ptr[i - 1] == of->b.ptr[j - 1]; i--, j--, len++)
            common[*length_for(of, i, j) - 1] = of->a.ptr[i - 1];
        if (len == 0) {
            --*(*length_for(of, i - 1, j) > *length_for(of, i, j - 1) ? &i : &j);
        } else if (of->indexes && (int64_t)len >= of->shortest) {
            reply_match(client, of, i, j, len);
            matches++;
        }
    }
    return matches;
}

static void on_lcs(struct client *client) {
    struct comparison of = {0};
    if (!parse_comparison(client, &of)) return;
    of.lengths = mem_zalloc(client_env(client), (of.a.len + 1) * (of.b.len + 1) * sizeof *of.lengths);
    for (size_t i = 1; i <= of.a.len; i++)
        for (size_t j = 1; j <= of.b.len; j++)
            *length_for(&of, i, j) = of.a.ptr[i - 1] == of.b.ptr[j - 1]
                                         ? *length_for(&of, i - 1, j - 1) + 1
                                         : MAX(*length_for(&of, i - 1, j), *length_for(&of, i, j - 1));
    size_t len = *length_for(&of, of.a.len, of.b.len);
    char *common = buf_reserve(client_env(client), command_scratch(client), len);
    if (of.length_only) {
        reply_count(client, len);
    } else if (of.indexes) {
        reply_map(client, 2);
        reply_text(client, "matches");
        struct open_reply matches = reply_open(client, '*', len);
        reply_close(client, matches, trace(client, &of, common));
        reply_field(client, "len", (int64_t)len);
    } else {
        trace(client, &of, common);
        reply_bulk(client, (slice){common, len});
    }
    mem_free(client_env(client), of.lengths);
}

const struct command lcs_commands[] = {
    {"lcs", on_lcs, -3, READS, {1, 2, 1}, "key key [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]"},
    {0},
};
