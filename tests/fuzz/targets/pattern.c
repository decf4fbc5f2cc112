/* pattern.c: each step is a pattern and a name. The indexes must find just what trying every pattern does. */
#include "base/glob.h"
#include "fuzz.h"

enum { PATTERNS_MAX = 16, TEXT_MAX = 255 };

struct pattern {
    slice text;
    struct glob_filing glob;
    struct word_filing words;
    int glob_visits, word_visits;
};

static void on_glob(struct glob_filing *filing, void *unused) {
    (void)unused;
    CONTAINER_OF(filing, struct pattern, glob)->glob_visits++;
}

static void on_words(struct word_filing *filing, void *unused) {
    (void)unused;
    CONTAINER_OF(filing, struct pattern, words)->word_visits++;
}

/* An empty text has no words. */
static size_t split(slice text, slice *words) {
    size_t count = 0;
    for (size_t from = 0, at = 0; text.len > 0 && at <= text.len; at++) {
        if (at < text.len && text.ptr[at] != '.') continue;
        words[count++] = (slice){text.ptr + from, at - from};
        from = at + 1;
    }
    return count;
}

static bool words_match(slice pattern, slice name) {
    slice wanted[TEXT_MAX + 1], words[TEXT_MAX + 1];
    size_t wanted_count = split(pattern, wanted), count = split(name, words);
    bool reached[TEXT_MAX + 2] = {true}; /* Whether the pattern so far matches that many words. */
    for (const slice *next = wanted; next < wanted + wanted_count; next++) {
        bool is_many = slice_is(*next, "#"), before = reached[0];
        reached[0] &= is_many;
        for (size_t i = 1; i <= count; i++) {
            bool fits = before && (slice_is(*next, "*") || slice_equal(*next, words[i - 1]));
            before = reached[i];
            reached[i] = is_many ? reached[i] || reached[i - 1] : fits;
        }
    }
    return reached[count];
}

FUZZ(input) {
    struct env env = quiet_env();
    struct glob_index globs = {0};
    struct word_trie trie = {0};
    struct pattern all[PATTERNS_MAX] = {0}, *end = all;
    for (struct step step; end < all + PATTERNS_MAX && step_take(&input, &step); end++) {
        end->text = mem_copy(&env, (slice){step.bytes.ptr, MIN(step.bytes.len, TEXT_MAX)});
        glob_index_add(&env, &globs, &end->glob, end->text);
        word_trie_add(&env, &trie, &end->words, end->text);
    }
    for (struct pattern *first = all; first < end; first++) {
        slice name = first->text;
        glob_index_search(&globs, name, on_glob, NULL);
        word_trie_search(&env, &trie, name, on_words, NULL);
        for (struct pattern *pattern = first; pattern < end; pattern++) {
            assert(pattern->glob_visits <= 1 && pattern->glob_visits >= glob_match(pattern->text, name));
            assert(pattern->word_visits == words_match(pattern->text, name));
            pattern->glob_visits = pattern->word_visits = 0;
        }
        glob_index_remove(&env, &globs, &first->glob);
        word_trie_remove(&env, &trie, &first->words);
        mem_free(&env, name.ptr);
    }
    assert(env.memory_used == 0);
}
