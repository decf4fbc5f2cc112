/* glob_index.h: finds the glob patterns that a name might match, without looking at the others.
 * Each pattern is filed in a trie under one of its literal runs, which any match must contain. */
#pragma once

#include "base/env.h"
#include "base/list.h"

struct glob_filing {
    struct link link;
    struct literal *under;
};

/* All zeroes is an empty one. */
struct glob_index {
    struct literal *root;
    struct literal **by_first_byte; /* The root's children again, for the step that nearly always fails. */
    uint64_t search_count;
};

void glob_index_add(struct env *env, struct glob_index *index, struct glob_filing *filing, slice pattern);
void glob_index_remove(struct env *env, struct glob_index *index, struct glob_filing *filing);

/* Calls `visit` once for each candidate; it must not change the index. */
void glob_index_search(struct glob_index *index, slice name, void (*visit)(struct glob_filing *, void *),
                       void *context);
