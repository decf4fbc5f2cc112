/* dict.h: the value of a hash, a set or a sorted set: named members, each with bytes. A set's have none, and a sorted
 * set's are its score. Members have dense places, which makes random picks fair and scans simple.
 * A member pointer or a place is good until the next change. */
#pragma once

#include "keyspace/collection.h"
#include "keyspace/ranking.h"

enum { DICT_SMALL = 32 }; /* Up to this many members are searched in turn, and stay in the order they came in. */

struct member {
    struct map_node node;
    uint32_t place, value_len;
    uint32_t epoch; /* As a unit's. */
    char bytes[];   /* Its name, then its value. */
};

struct dict {
    struct collection value;
    struct buf members; /* A removal moves members to lower places only. */
    struct map index;   /* Empty until it has outgrown DICT_SMALL. */
    struct ranking ranking;
    bool ranked;
    struct dict_sweep *sweep; /* While a checkpoint is partway through it. */
};

extern const struct collection_class dict_class;

static inline size_t dict_length(const struct dict *dict) { return dict ? dict->value.length : 0; }

static inline struct member *dict_member(const struct dict *dict, size_t place) {
    return BUF_ITEMS(&dict->members, struct member *)[place];
}

static inline slice member_name(const struct member *member) { return node_name(&member->node); }

static inline slice member_value(const struct member *member) {
    return (slice){member->bytes + member->node.name_len, member->value_len};
}

/* Roughly, with its share of the index and the ranking. */
static inline size_t member_bytes(size_t name_len, size_t value_len) { return 96 + name_len + value_len; }

/* A set's members count as 1. */
static inline double member_score(const struct member *member) {
    double score = 1;
    if (member->value_len) memcpy(&score, member_value(member).ptr, sizeof score);
    return score;
}

static inline slice score_bytes(const double *score) { return (slice){(const char *)score, sizeof *score}; }

const struct member *dict_find(const struct dict *dict /* or NULL */, slice name);
size_t dict_rank(const struct dict *dict, const struct member *member);

/* Give it to a key before the command ends. A scratch one is not journaled; retire it instead. */
struct dict *dict_create(struct keyspace *keyspace, bool ranked);
struct dict *dict_create_scratch(struct keyspace *keyspace);

bool dict_put(struct dict *dict, slice name, slice value); /* Returns whether it is new. */
bool dict_remove(struct dict *dict /* or NULL */, slice name);
void dict_remove_ranks(struct dict *dict, size_t first, size_t count);

bool dict_apply_create(struct keyspace *keyspace, const struct record *record);
