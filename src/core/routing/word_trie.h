/* word_trie.h: finds the patterns that match a dotted key, in time that does not grow with the number of others.
 * In a pattern the word `*` stands for one word and `#` for any number. */
#pragma once

#include "base/buf.h"
#include "base/list.h"
#include "base/map.h"

struct word_filing {
    struct link link;
    struct word *under;
};

/* All zeroes is an empty one. */
struct word_trie {
    struct word *root;
    bool literal; /* Keys and patterns are one word each, and nothing is a wildcard. */
    bool escapes; /* A backslash that starts a pattern's word is dropped, and makes the rest literal. */
    uint64_t step_count;
    struct buf reached[2];
};

void word_trie_add(struct env *env, struct word_trie *trie, struct word_filing *filing, slice pattern);
void word_trie_remove(struct env *env, struct word_trie *trie, struct word_filing *filing);

/* Calls `visit` once for each match; it must neither change nor search this trie. */
void word_trie_search(struct env *env, struct word_trie *trie, slice key, void (*visit)(struct word_filing *, void *),
                      void *context);

/* The other way round: a trie of keys, in which a pattern finds those that it matches. Its only `#` is its last word.
 */
void word_trie_add_key(struct env *env, struct word_trie *trie, struct word_filing *filing, slice key);
void word_trie_gather(struct env *env, const struct word_trie *trie, slice pattern,
                      void (*visit)(struct word_filing *, void *), void *context);
