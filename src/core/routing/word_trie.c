#include "core/routing/word_trie.h"

struct word {
    struct map_node node;
    struct word *parent;
    struct map children; /* The two below are among them, under names that no literal word has. */
    struct word *one, *any;
    struct link filed;
    uint64_t last_step;
};

#define ONE_NAME S(".*")
#define ANY_NAME S(".#")

/* An empty key has no words, and `a.` has two. */
struct words {
    slice rest;
    bool ended, literal;
};

static struct words words_of(const struct word_trie *trie, slice key) {
    return (struct words){key, key.len == 0 && !trie->literal, trie->literal};
}

static bool next_word(struct words *words, slice *word) {
    if (words->ended) return false;
    const char *dot = words->literal || words->rest.len == 0 ? NULL : memchr(words->rest.ptr, '.', words->rest.len);
    *word = dot ? slice_between(words->rest.ptr, dot) : words->rest;
    words->rest = slice_after(words->rest, word->len + (dot != NULL));
    words->ended = !dot;
    return true;
}

static struct word *child_for(struct env *env, const struct word_trie *trie, struct word *parent, slice text) {
    bool is_one = !trie->literal && slice_equal(text, S("*")), is_any = !trie->literal && slice_equal(text, S("#"));
    if (trie->escapes && text.len > 0 && text.ptr[0] == '\\') text = slice_after(text, 1);
    struct hashed name = hash_name(env, is_one ? ONE_NAME : is_any ? ANY_NAME : text);
    struct word *child = MAP_FIND(&parent->children, name, struct word);
    if (child) return child;
    child = MAP_ADD(env, &parent->children, name, struct word);
    child->parent = parent;
    list_init(&child->filed);
    if (is_one) parent->one = child;
    if (is_any) parent->any = child;
    return child;
}

void word_trie_add(struct env *env, struct word_trie *trie, struct word_filing *filing, slice pattern) {
    if (!trie->root) {
        trie->root = mem_zalloc(env, sizeof *trie->root);
        list_init(&trie->root->filed);
    }
    filing->under = trie->root;
    struct words words = words_of(trie, pattern);
    for (slice text; next_word(&words, &text);) filing->under = child_for(env, trie, filing->under, text);
    list_append(&filing->under->filed, &filing->link);
}

void word_trie_remove(struct env *env, struct word_trie *trie, struct word_filing *filing) {
    struct word *word = filing->under;
    link_remove(&filing->link);
    while (word && list_empty(&word->filed) && word->children.count == 0) {
        struct word *parent = word->parent;
        if (parent) map_remove(env, &parent->children, &word->node);
        if (parent && parent->one == word) parent->one = NULL;
        if (parent && parent->any == word) parent->any = NULL;
        mem_free(env, word);
        word = parent;
    }
    if (word) return;
    trie->root = NULL;
    for (size_t i = 0; i < COUNT_OF(trie->reached); i++) buf_free(env, &trie->reached[i]);
}

/* A `#` after it is reached too, by standing for nothing. */
static void reach(struct env *env, struct word_trie *trie, struct buf *reached, struct word *word) {
    for (; word && word->last_step != trie->step_count; word = word->any) {
        word->last_step = trie->step_count;
        BUF_PUSH(env, reached, struct word *, word);
    }
}

/* All the ways of matching advance together, so no pattern can make it backtrack. */
void word_trie_search(struct env *env, struct word_trie *trie, slice key, void (*visit)(struct word_filing *, void *),
                      void *context) {
    struct buf *now = &trie->reached[0], *next = &trie->reached[1];
    struct words words = words_of(trie, key);
    trie->step_count++;
    buf_clear(now);
    reach(env, trie, now, trie->root);
    for (slice text; buf_len(now) > 0 && next_word(&words, &text);) {
        struct hashed name = {0};
        bool hashed = false;
        trie->step_count++;
        buf_clear(next);
        for (size_t i = 0; i < BUF_COUNT(now, struct word *); i++) {
            struct word *word = BUF_ITEMS(now, struct word *)[i];
            if (word->parent && word->parent->any == word) reach(env, trie, next, word);
            reach(env, trie, next, word->one);
            if (word->children.count == (unsigned)(word->one != NULL) + (word->any != NULL)) continue;
            if (!hashed) name = hash_name(env, text);
            hashed = true;
            reach(env, trie, next, MAP_FIND(&word->children, name, struct word));
        }
        struct buf *spent = now;
        now = next;
        next = spent;
    }
    for (size_t i = 0; i < BUF_COUNT(now, struct word *); i++)
        LIST_EACH (filing, &BUF_ITEMS(now, struct word *)[i]->filed, struct word_filing, link) visit(filing, context);
}
