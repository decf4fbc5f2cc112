/* collections.h: what the commands on lists, hashes, sets and sorted sets share. */
#pragma once

#include "protocol/resp/command.h"

/* Those that return bool have replied with an error if it is false. */
bool arg_dict(struct client *client, size_t arg, enum key_type type, struct dict **dict); /* NULL if there is none. */
bool arg_pop_count(struct client *client, size_t arg, int64_t *count);
void on_length(struct client *client, enum key_type type);
void remove_members(struct client *client, enum key_type type, const char *event);

/* argv[1], which `key` is unless it is NULL. */
static inline struct key *key_or_new(struct client *client, struct key *key, enum key_type type) {
    return key ? key : key_create(client->database, client_hash(client, 1), type);
}

struct range {
    size_t first, count;
};

struct range range_between(int64_t first, int64_t last, size_t length); /* Negative ones count from the end. */

/* Which keys to pop from, and how long to wait for one. */
struct sources {
    enum key_type type;
    size_t first_arg, count;
    bool blocks;
    uint64_t timeout_ms;
};

/* With NULL the command is over for now: it is blocked or has replied. */
struct key *first_source(struct client *client, struct sources sources, void (*reply_nothing)(struct client *));

/* `[seconds] numkeys key... END [COUNT count]`, where END is one of `ends`. */
bool parse_multi_pop(struct client *client, struct sources *sources, const char *const ends[2], bool *is_second,
                     int64_t *count);

/* sampling.c: SCAN and its kin, and random members. */
struct scan {
    uint64_t cursor;
    int64_t count;
    const slice *pattern, *type;
    bool names_only;
};

bool parse_scan(struct client *client, size_t cursor_arg, struct scan *scan);
void scan_members(struct client *client, enum key_type type);
void random_members(struct client *client, enum key_type type);
size_t random_below(struct client *client, size_t bound);

/* algebra.c: makes argv[1] a set or sorted set of these members, or deletes it, and replies with their count. */
void store_members(struct client *client, enum key_type type, const struct buf *members, const char *event);

/* A member of a sorted set, as one element or, with its score, as a pair in the client's manner. */
void reply_ranked_head(struct client *client, size_t count, bool with_scores);
void reply_ranked(struct client *client, const struct ranked *entry, bool with_scores);
