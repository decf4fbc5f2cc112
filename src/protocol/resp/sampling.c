/* sampling.c: some of a hash, set or sorted set: the next few members, or random ones. */
#include "base/glob.h"
#include "protocol/resp/collections.h"
#include "protocol/resp/doubles.h"

enum { FEW_PICKS = 64 };

bool parse_scan(struct client *client, size_t cursor_arg, struct scan *scan) {
    *scan = (struct scan){.count = 10};
    if (!parse_u64(client->argv[cursor_arg], &scan->cursor)) return reply_error(client, "ERR invalid cursor");
    for (size_t i = cursor_arg + 1; i < client->argc; i++) {
        if (arg_option(client, i, "match", 1))
            scan->pattern = &client->argv[++i];
        else if (arg_option(client, i, "type", 1) && cursor_arg == 1)
            scan->type = &client->argv[++i];
        else if (arg_is(client, i, "novalues"))
            scan->names_only = true;
        else if (!arg_option(client, i, "count", 1))
            return reply_syntax_error(client);
        else if (!arg_integer(client, ++i, &scan->count, NULL))
            return false;
    }
    if (scan->names_only && !arg_is(client, 0, "hscan"))
        return reply_error(client, "ERR NOVALUES option can only be used in HSCAN");
    if (scan->pattern && !check_pattern(client, *scan->pattern)) return false;
    return scan->count >= 1 || reply_syntax_error(client);
}

/* The cursor is the place below which members are still to come. None moves upward, so none is missed. */
void scan_members(struct client *client, enum key_type type) {
    struct scan scan;
    struct dict *dict;
    if (!parse_scan(client, 2, &scan) || !arg_dict(client, 1, type, &dict)) return;
    size_t length = dict_length(dict), end = scan.cursor ? MIN(scan.cursor, length) : length;
    size_t first = length <= DICT_SMALL ? 0 : end - MIN(end, (uint64_t)scan.count);
    size_t width = type == KEY_SET || scan.names_only ? 1 : 2, count = 0;
    reply_array(client, 2);
    reply_decimal(client, first);
    struct open_reply array = reply_open(client, '*', width * (end - first));
    for (size_t place = first; place < end; place++) {
        const struct member *member = dict_member(dict, place);
        if (scan.pattern && !glob_match(*scan.pattern, member_name(member))) continue;
        char text[DOUBLE_MAX];
        reply_bulk(client, member_name(member));
        if (width == 2)
            reply_bulk(client, type == KEY_HASH ? member_value(member)
                                                : slice_between(text, format_double(text, member_score(member))));
        count += width;
    }
    reply_close(client, array, count);
}

/* SplitMix64: a system call for each pick would cost more than the command. */
size_t random_below(struct client *client, size_t bound) {
    uint64_t bits = client->resp->dice += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return (bits ^ bits >> 31) % bound;
}

static void reply_pick(struct client *client, const struct dict *dict, size_t place, bool with_value) {
    const struct member *member = dict_member(dict, place);
    if (with_value && client->resp3) reply_array(client, 2);
    reply_bulk(client, member_name(member));
    if (with_value && dict->ranked) reply_double(client, member_score(member));
    if (with_value && !dict->ranked) reply_bulk(client, member_value(member));
}

/* Floyd's sampling. A few picks are remembered in a list, and more in a bitmap. */
static void pick_distinct(struct client *client, const struct dict *dict, size_t count, bool with_values) {
    size_t length = dict_length(dict), few[FEW_PICKS];
    uint8_t *bitmap = count > FEW_PICKS ? mem_zalloc(client_env(client), length / 8 + 1) : NULL;
    for (size_t picked = 0, top = length - count; picked < count; picked++, top++) {
        size_t place = random_below(client, top + 1);
        if (bitmap) {
            if (bitmap[place / 8] >> place % 8 & 1) place = top;
            bitmap[place / 8] |= (uint8_t)(1 << place % 8);
        } else {
            for (size_t i = 0; i < picked; i++)
                if (few[i] == place) place = top;
            few[picked] = place;
        }
        reply_pick(client, dict, place, with_values);
    }
    mem_free(client_env(client), bitmap);
}

static void pick_many(struct client *client, const struct dict *dict, int64_t wanted, bool with_values) {
    size_t length = dict_length(dict), start = reply_length(client), limit = reply_limit(client);
    size_t count = wanted < 0 && length ? (size_t)-wanted : MIN((size_t)wanted, length);
    reply_ranked_head(client, count, with_values);
    if (wanted >= 0) {
        pick_distinct(client, dict, count, with_values);
        return;
    }
    for (; count > 0 && count < limit && reply_length(client) - start < limit; count--)
        reply_pick(client, dict, random_below(client, length), with_values);
    if (count == 0) return;
    reply_retract(client, start);
    reply_too_large(client);
}

static bool parse_picks(struct client *client, enum key_type type, int64_t *count) {
    if (type == KEY_SET && client->argc > 3) return reply_syntax_error(client);
    if (!arg_negatable(client, 2, count)) return false;
    if (client->argc == 3) return true;
    if (client->argc > 4 || !arg_is(client, 3, type == KEY_HASH ? "withvalues" : "withscores"))
        return reply_syntax_error(client);
    return (*count >= -INT64_MAX / 2 && *count <= INT64_MAX / 2) || reply_error(client, "ERR value is out of range");
}

void random_members(struct client *client, enum key_type type) {
    struct dict *dict;
    int64_t count = 0;
    if ((client->argc > 2 && !parse_picks(client, type, &count)) || !arg_dict(client, 1, type, &dict)) return;
    if (client->argc > 2)
        pick_many(client, dict, count, client->argc == 4);
    else if (dict)
        reply_pick(client, dict, random_below(client, dict_length(dict)), false);
    else
        reply_null(client);
}
