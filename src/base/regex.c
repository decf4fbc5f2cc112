#include "base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { STEPS_MAX = 20000 };

struct regex {
    pcre2_code *code;
    pcre2_match_data *found;
    pcre2_match_context *limits;
};

static PCRE2_SPTR bytes_of(slice text) { return (PCRE2_SPTR)(text.len ? text.ptr : ""); }

struct regex *regex_new(struct env *env, slice pattern, struct fault *fault) {
    int error;
    size_t at;
    pcre2_code *code = pcre2_compile(bytes_of(pattern), pattern.len, 0, &error, &at, NULL);
    if (!code) {
        PCRE2_UCHAR why[128];
        pcre2_get_error_message(error, why, sizeof why);
        fail(fault, "'%.*s' is not a regular expression: %s, at %zu", SHOWN(pattern), (char *)why, at);
        return NULL;
    }
    struct regex *regex = mem_alloc(env, sizeof *regex);
    *regex = (struct regex){code, pcre2_match_data_create(1, NULL), pcre2_match_context_create(NULL)};
    pcre2_set_match_limit(regex->limits, STEPS_MAX);
    return regex;
}

void regex_free(struct env *env, struct regex *regex) {
    if (!regex) return;
    pcre2_match_context_free(regex->limits);
    pcre2_match_data_free(regex->found);
    pcre2_code_free(regex->code);
    mem_free(env, regex);
}

bool regex_finds(struct regex *regex, slice text) {
    return pcre2_match(regex->code, bytes_of(text), text.len, 0, 0, regex->found, regex->limits) >= 0;
}
