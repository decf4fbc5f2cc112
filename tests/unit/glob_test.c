#include "unit.h"

#include <stdio.h>

#include "base/glob.h"
#include "core/glob_index.h"

enum { PATTERNS = 10000 };

struct pattern {
    struct glob_filing filing;
    char text[48];
    int visits;
};

static struct pattern patterns[PATTERNS];

static void count_visit(struct glob_filing *filing, void *total) {
    CONTAINER_OF(filing, struct pattern, filing)->visits++;
    ++*(size_t *)total;
}

static void globs_match(void **state) {
    (void)state;
    const struct {
        const char *pattern, *text;
        bool matches;
    } cases[] = {
        {"*", "", true},          {"a*", "a", true},       {"a?c", "abc", true},   {"a?c", "ac", false},
        {"*b*b", "abxbb", true},  {"*b*c", "abxb", false}, {"[a-c]x", "bx", true}, {"[c-a]x", "bx", true},
        {"[^a-c]x", "bx", false}, {"[\\]]", "]", true},    {"\\*", "*", true},     {"\\*", "a", false},
        {"a\\", "a\\", true},     {"[ab", "b", true},      {"", "a", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(glob_match(slice_of(cases[i].pattern), slice_of(cases[i].text)), cases[i].matches);
}

static void fill(struct dice *dice, char *text, const char *alphabet, size_t len_max) {
    size_t len = below(dice, len_max);
    for (size_t i = 0; i < len; i++) text[i] = alphabet[below(dice, strlen(alphabet))];
    text[len] = '\0';
}

static void the_index_offers_every_match_once(void **state) {
    struct dice dice = {3};
    struct glob_index index = {0};
    for (size_t i = 0; i < 400; i++) {
        fill(&dice, patterns[i].text, "aaabbbc**?[]\\-", 8);
        glob_index_add(*state, &index, &patterns[i].filing, slice_of(patterns[i].text));
    }
    for (size_t left = 400; left > 0; left--) {
        char name[12];
        fill(&dice, name, "aabbc*", sizeof name);
        for (size_t i = 0; i < 400; i++) patterns[i].visits = 0;
        glob_index_search(&index, slice_of(name), count_visit, &(size_t){0});
        for (size_t i = 0; i < 400; i++)
            assert_in_range(patterns[i].visits, i < left && glob_match(slice_of(patterns[i].text), slice_of(name)),
                            i < left);
        glob_index_remove(*state, &index, &patterns[left - 1].filing);
    }
}

static void patterns_that_share_their_longest_run_are_not_scanned(void **state) {
    struct glob_index index = {0};
    for (size_t i = 0; i < PATTERNS; i++) {
        snprintf(patterns[i].text, sizeof patterns[i].text, "application.events.*.u%zu.*", i);
        glob_index_add(*state, &index, &patterns[i].filing, slice_of(patterns[i].text));
    }
    size_t visited = 0;
    glob_index_search(&index, S("application.events.login.u77.web"), count_visit, &visited);
    assert_int_equal(visited, 2);
    for (size_t i = 0; i < PATTERNS; i++) glob_index_remove(*state, &index, &patterns[i].filing);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(globs_match),
        TEST(the_index_offers_every_match_once),
        TEST(patterns_that_share_their_longest_run_are_not_scanned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
