/* ranking.h: the members of a sorted set in order of score, then name: a B+ tree that counts what is under each
 * branch, so that finding a rank costs no more than finding a score. It is never saved, but rebuilt. */
#pragma once

#include "base/map.h"

struct ranked {
    double score;
    const struct map_node *member;
};

/* All zeroes is an empty one. */
struct ranking {
    struct rank_node *root;
    unsigned height; /* Of branches above the leaves. */
};

/* A point in the order, just before the entries that equal it or, with `after`, just after them. */
struct rank_point {
    enum { POINT_SCORE = 1, POINT_NAME = 2, POINT_BOTH = POINT_SCORE | POINT_NAME } by;
    bool after;
    double score;
    slice name;
};

void ranking_insert(struct env *env, struct ranking *ranking, struct ranked entry);
void ranking_remove(struct env *env, struct ranking *ranking, struct ranked entry);
struct ranked ranking_remove_at(struct env *env, struct ranking *ranking, size_t rank);
void ranking_shed(struct env *env, struct ranking *ranking); /* Frees a leaf. Nothing else may be done after that. */

size_t ranking_count_before(const struct ranking *ranking, const struct rank_point *point);
int ranked_compare(const struct ranked *a, const struct ranked *b);

/* Good until the next change. Start with a rank, and ask for no more entries than there are. */
struct rank_walk {
    const struct ranking *ranking;
    size_t rank;
    bool backward;
    const struct ranked *entry;
    size_t left; /* In the leaf, after `entry`. */
};

const struct ranked *ranking_next(struct rank_walk *walk);
