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

static slice name_in_pattern(const struct word_trie *trie, slice text) {
    if (!trie->literal && slice_equal(text, S("*"))) return ONE_NAME;
    if (!trie->literal && slice_equal(text, S("#"))) return ANY_NAME;
    return slice_after(text, trie->escapes && text.len > 0 && text.ptr[0] == '\\');
}

static struct word *child_for(struct env *env, const struct word_trie *trie, struct word *parent, slice text) {
    struct hashed name = hash_name(env, text);
    struct word *child = MAP_FIND(&parent->children, name, struct word);
    if (child) return child;
    child = MAP_ADD(env, &parent->children, name, struct word);
    child->parent = parent;
    list_init(&child->filed);
    if (!trie->literal && slice_equal(text, ONE_NAME)) parent->one = child;
    if (!trie->literal && slice_equal(text, ANY_NAME)) parent->any = child;
    return child;
}

static void add(struct env *env, struct word_trie *trie, struct word_filing *filing, slice path, bool is_pattern) {
    if (!trie->root) {
        trie->root = mem_zalloc(env, sizeof *trie->root);
        list_init(&trie->root->filed);
    }
    filing->under = trie->root;
    struct words words = words_of(trie, path);
    for (slice text; next_word(&words, &text);)
        filing->under = child_for(env, trie, filing->under, is_pattern ? name_in_pattern(trie, text) : text);
    list_append(&filing->under->filed, &filing->link);
}

void word_trie_add(struct env *env, struct word_trie *trie, struct word_filing *filing, slice pattern) {
    add(env, trie, filing, pattern, true);
}

void word_trie_add_key(struct env *env, struct word_trie *trie, struct word_filing *filing, slice key) {
    add(env, trie, filing, key, false);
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

struct gathering {
    struct env *env;
    const struct word_trie *trie;
    void (*visit)(struct word_filing *, void *);
    void *context;
};

// NOLINTNEXTLINE(misc-no-recursion): no deeper than a key has words
static void gather(const struct gathering *gathering, const struct word *word, struct words pattern) {
    struct words rest = pattern;
    slice text = {0};
    bool has_ended = !next_word(&rest, &text);
    slice name = name_in_pattern(gathering->trie, text);
    bool is_any = slice_equal(name, ANY_NAME);
    if (has_ended || is_any)
        LIST_EACH (filing, &word->filed, struct word_filing, link) gathering->visit(filing, gathering->context);
    if (is_any || slice_equal(name, ONE_NAME)) {
        MAP_EACH (child, &word->children, struct word) gather(gathering, child, is_any ? pattern : rest);
    } else if (!has_ended) {
        const struct word *child = MAP_FIND(&word->children, hash_name(gathering->env, name), struct word);
        if (child) gather(gathering, child, rest);
    }
}

void word_trie_gather(struct env *env, const struct word_trie *trie, slice pattern,
                      void (*visit)(struct word_filing *, void *), void *context) {
    if (trie->root) gather(&(struct gathering){env, trie, visit, context}, trie->root, words_of(trie, pattern));
}
