/* sets.c: commands on one set. algebra.c has those that combine several. */
#include "protocol/resp/collections.h"

static bool add(struct key *key, slice name) { return !dict_find(key->dict, name) && dict_put(key->dict, name, S("")); }

static void on_sadd(struct client *client) {
    struct key *key;
    if (!arg_key(client, 1, KEY_SET, &key)) return;
    key = key_or_new(client, key, KEY_SET);
    size_t added = 0;
    for (size_t i = 2; i < client->argc; i++) added += add(key, client->argv[i]);
    if (added) key_changed(key, "sadd");
    reply_count(client, added);
}

static void reply_membership(struct client *client, bool as_array) {
    struct dict *set;
    if (!arg_dict(client, 1, KEY_SET, &set)) return;
    if (as_array) reply_array(client, client->argc - 2);
    for (size_t i = 2; i < client->argc; i++) reply_count(client, dict_find(set, client->argv[i]) != NULL);
}

static void reply_members(struct client *client, const struct dict *set) {
    reply_set(client, dict_length(set));
    for (size_t place = 0; place < dict_length(set); place++) reply_bulk(client, member_name(dict_member(set, place)));
}

static void on_smembers(struct client *client) {
    struct dict *set;
    if (arg_dict(client, 1, KEY_SET, &set)) reply_members(client, set);
}

static void on_smove(struct client *client) {
    struct key *source, *target = NULL;
    if (!arg_key(client, 1, KEY_SET, &source) || (source && !arg_key(client, 2, KEY_SET, &target))) return;
    bool found = dict_find(key_dict(source), client->argv[3]);
    reply_count(client, found);
    if (!found || source == target) return;
    dict_remove(source->dict, client->argv[3]);
    key_changed(source, "srem");
    if (!target) target = key_create(client->database, client_hash(client, 2), KEY_SET);
    if (add(target, client->argv[3])) key_changed(target, "sadd");
}

static void pop(struct client *client, struct key *key, size_t count) {
    for (size_t i = 0; i < count; i++) {
        slice name = member_name(dict_member(key->dict, random_below(client, key_length(key))));
        reply_bulk(client, name);
        dict_remove(key->dict, name);
    }
    if (count) key_changed(key, "spop");
}

static void on_spop(struct client *client) {
    struct key *key;
    int64_t count = 1;
    if (client->argc > 3) {
        reply_syntax_error(client);
        return;
    }
    if ((client->argc == 3 && !arg_pop_count(client, 2, &count)) || !arg_key(client, 1, KEY_SET, &key)) return;
    if (client->argc == 2 && !key) {
        reply_null(client);
    } else if (client->argc == 3 && (uint64_t)count >= key_length(key)) {
        reply_members(client, key_dict(key));
        if (key) key_notify(key, "spop");
        if (key) key_discard(key, EVENT_GENERIC, "del");
    } else {
        if (client->argc == 3) reply_set(client, (size_t)count);
        pop(client, key, (size_t)count);
    }
}

static void on_sismember(struct client *client) { reply_membership(client, false); }
static void on_smismember(struct client *client) { reply_membership(client, true); }
static void on_scard(struct client *client) { on_length(client, KEY_SET); }
static void on_srem(struct client *client) { remove_members(client, KEY_SET, "srem"); }
static void on_sscan(struct client *client) { scan_members(client, KEY_SET); }
static void on_srandmember(struct client *client) { random_members(client, KEY_SET); }

const struct command set_commands[] = {
    {"sadd", on_sadd, -3, GROWS, ONE_KEY, "key member [member ...]"},
    {"srem", on_srem, -3, WRITES, ONE_KEY, "key member [member ...]"},
    {"sismember", on_sismember, 3, READS, ONE_KEY, "key member"},
    {"smismember", on_smismember, -3, READS, ONE_KEY, "key member [member ...]"},
    {"smembers", on_smembers, 2, READS, ONE_KEY, "key"},
    {"scard", on_scard, 2, READS, ONE_KEY, "key"},
    {"smove", on_smove, 4, WRITES, {1, 2, 1}, "source target member"},
    {"spop", on_spop, -2, WRITES, ONE_KEY, "key [count]"},
    {"srandmember", on_srandmember, -2, READS, ONE_KEY, "key [count]"},
    {"sscan", on_sscan, -3, READS, ONE_KEY, "key cursor [MATCH pattern] [COUNT count]"},
    {0},
};
