#include "core/access/permits.h"

#include "base/binary.h"
#include "base/glob.h"
#include "base/regex.h"

enum { REGEX_BIT = 0x80 };

const char *const right_names[3] = {"read", "write", "configure"};

static bool check_text(slice text, const char *what, struct fault *fault) {
    return (text.len > 0 && text.len <= PERMIT_PATTERN_MAX && !memchr(text.ptr, 0, text.len)) ||
           fail(fault, "a grant's %s takes 1 to %d bytes, none of them zero", what, PERMIT_PATTERN_MAX);
}

bool permit_check(struct env *env, const struct permit *permit, struct fault *fault) {
    if (!check_text(permit->space, "namespace", fault) || !check_text(permit->pattern, "pattern", fault)) return false;
    if (!permit->is_regex) return true;
    struct regex *regex = regex_new(env, permit->pattern, fault);
    bool compiles = regex != NULL;
    regex_free(env, regex);
    return compiles;
}

void permit_encode(struct env *env, struct buf *out, const struct permit *permit) {
    add_be(env, out, permit->rights | (permit->is_regex ? REGEX_BIT : 0), 1);
    add_sized(env, out, permit->space, 2);
    add_sized(env, out, permit->pattern, 2);
}

static bool is_everything(const struct permit *permit) {
    if (!permit->is_regex) return slice_equal(permit->pattern, S("*"));
    return slice_equal(permit->pattern, S(".*")) || slice_equal(permit->pattern, S("^.*$"));
}

bool permits_decode(struct env *env, struct permits *permits, slice encoded) {
    struct buf all = {0};
    struct cursor in = {permits->encoded = mem_copy(env, encoded)};
    while (in.rest.len > 0) {
        unsigned bits = (unsigned)take_be(&in, 1);
        struct permit permit = {.rights = bits & CAN_ALL, .is_regex = bits & REGEX_BIT};
        permit.space = take_sized(&in, 2);
        permit.pattern = take_sized(&in, 2);
        permit.is_everything = is_everything(&permit);
        if (permit.is_regex) permit.regex = regex_new(env, permit.pattern, &(struct fault){""});
        BUF_PUSH(env, &all, struct permit, permit);
    }
    permits->at = BUF_ITEMS(&all, struct permit);
    permits->count = BUF_COUNT(&all, struct permit);
    return !in.failed;
}

void permits_free(struct env *env, struct permits *permits) {
    for (size_t i = 0; i < permits->count; i++) regex_free(env, permits->at[i].regex);
    mem_free(env, permits->at);
    mem_free(env, permits->encoded.ptr);
    *permits = (struct permits){0};
}

bool permit_same_names(const struct permit *a, const struct permit *b) {
    return a->is_regex == b->is_regex && slice_equal(a->space, b->space) && slice_equal(a->pattern, b->pattern);
}

bool permits_include(const struct permits *permits, const struct permits *others) {
    for (size_t i = 0; i < others->count; i++) {
        unsigned missing = others->at[i].rights;
        for (size_t k = 0; missing && k < permits->count; k++)
            if (permit_same_names(&permits->at[k], &others->at[i])) missing &= ~permits->at[k].rights;
        if (missing) return false;
    }
    return true;
}

bool permit_is_in(const struct permit *permit, slice space) {
    return permit->is_regex ? slice_equal(permit->space, space) : glob_match(permit->space, space);
}

/* In RabbitMQ the right on amq.topic is the right on every channel, and that on amq.default reaches every queue. */
static bool regex_matches(struct regex *regex, unsigned want, slice name) {
    if (want & AS_CHANNEL) return regex_finds(regex, S("amq.topic"));
    if (want & AS_ADDRESS && regex_finds(regex, S("amq.default"))) return true;
    return !(want & AS_PATTERN) && regex_finds(regex, name);
}

/* A zero byte is in no glob, so if that has no `?` or `[`, only a star can take it, and so any text in its place.
 * For channels `a.*` includes `a`, because the wildcard a/# does. */
bool permit_matches(const struct permit *permit, unsigned want, slice name) {
    slice glob = permit->pattern;
    if (permit->is_everything) return true;
    if (permit->is_regex) return permit->regex && regex_matches(permit->regex, want, name);
    if (want & AS_PATTERN && (memchr(glob.ptr, '?', glob.len) || memchr(glob.ptr, '[', glob.len)))
        if (memchr(name.ptr, 0, name.len)) return false;
    if (glob_match(glob, name)) return true;
    return want & AS_CHANNEL && glob.len > 2 && slice_equal(slice_after(glob, glob.len - 2), S(".*")) &&
           glob_match((slice){glob.ptr, glob.len - 2}, name);
}
