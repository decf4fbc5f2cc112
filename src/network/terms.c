#include "network/terms.h"

#include <ctype.h>

#include "base/number.h"
#include "base/text.h"

const char *const link_key_names[] = {"conduit", "duplex", "hops", "include", "exclude", "url", "secret", "user"};
const char *const conduit_names[] = {"auto", "on", "off"};

static bool next_in_list(slice *list, slice *item) {
    while (list->len > 0) {
        slice piece = without_white_space(take_item(list, ','));
        if (piece.len == 0) continue;
        *item = piece;
        return true;
    }
    return false;
}

static bool take_caseless(slice *text, const char *prefix) {
    bool has_it = starts_as(*text, prefix);
    if (has_it) *text = slice_after(*text, strlen(prefix));
    return has_it;
}

/* In rising order: how many of the names that one pattern matches another does too. */
enum overlap { OVERLAP_NONE, OVERLAP_SOME, OVERLAP_ALL };

static enum overlap overlap_of(slice filter, enum channel_kind kind, slice name) {
    if (kind == CHANNEL_GLOB) return slice_equal(filter, S(">")) ? OVERLAP_ALL : OVERLAP_SOME;
    enum overlap overlap = OVERLAP_ALL;
    while (filter.ptr) {
        slice wanted = take_item(&filter, '.');
        if (slice_equal(wanted, S(">"))) return overlap;
        if (!name.ptr) return OVERLAP_NONE;
        slice word = take_item(&name, '.');
        bool is_pattern = kind == CHANNEL_WORDS, is_wild = is_pattern && slice_equal(word, S("*"));
        if (is_pattern && slice_equal(word, S("#"))) return OVERLAP_SOME;
        if (is_pattern) take_caseless(&word, "\\");
        if (slice_equal(wanted, S("*"))) continue;
        if (!is_wild && !slice_equal(wanted, word)) return OVERLAP_NONE;
        if (is_wild) overlap = OVERLAP_SOME;
    }
    while (name.ptr) {
        if (kind != CHANNEL_WORDS || !slice_equal(take_item(&name, '.'), S("#"))) return OVERLAP_NONE;
        overlap = OVERLAP_SOME;
    }
    return overlap;
}

static enum overlap greatest_overlap(slice filters, const char *prefix, enum channel_kind kind, slice name) {
    enum overlap greatest = OVERLAP_NONE;
    for (slice filter; greatest != OVERLAP_ALL && next_in_list(&filters, &filter);) {
        enum overlap overlap = take_caseless(&filter, prefix) ? overlap_of(filter, kind, name) : OVERLAP_NONE;
        greatest = MAX(greatest, overlap);
    }
    return greatest;
}

static bool passes(const struct terms *terms, const char *prefix, enum channel_kind kind, slice name) {
    return (!terms->include.len || greatest_overlap(terms->include, prefix, kind, name) != OVERLAP_NONE) &&
           greatest_overlap(terms->exclude, prefix, kind, name) != OVERLAP_ALL;
}

bool terms_pass_queue(const struct terms *terms, enum channel_kind kind, slice name) {
    return passes(terms, "queue:", kind, name);
}

bool terms_pass_channel(const struct terms *terms, enum channel_kind kind, slice name) {
    return passes(terms, "topic:", kind, name);
}

static bool refuse(const struct link_spec *spec, enum link_key key, const char *form, slice text, struct fault *fault) {
    return fail(fault, "link.%.*s.%s must be %s, not '%.*s'", SHOWN(spec->name), link_key_names[key], form,
                SHOWN(text));
}

static bool is_filter(slice filter) {
    if (!(take_caseless(&filter, "queue:") || take_caseless(&filter, "topic:")) || filter.len == 0) return false;
    if (without_white_space(filter).len != filter.len || memmem(filter.ptr, filter.len, " queue:", 7) ||
        memmem(filter.ptr, filter.len, " topic:", 7) || memmem(filter.ptr, filter.len, "\u00a0", 2))
        return false;
    while (filter.ptr) {
        slice word = take_item(&filter, '.');
        bool has_wildcard = memchr(word.ptr, '*', word.len) || memchr(word.ptr, '>', word.len);
        if ((has_wildcard && word.len > 1) || slice_equal(word, S("#"))) return false;
        if (slice_equal(word, S(">")) && filter.ptr) return false;
    }
    return true;
}

static bool check_filters(const struct link_spec *spec, enum link_key key, struct fault *fault) {
    static const char form[] = "queue:PATTERN or topic:PATTERN, or several with commas between, where the word * "
                               "stands for one word and a last > for the rest";
    slice filters = spec->of[key], filter = {0};
    while (next_in_list(&filters, &filter))
        if (!is_filter(filter)) return refuse(spec, key, form, filter, fault);
    return !spec->of[key].len || filter.ptr || refuse(spec, key, form, spec->of[key], fault);
}

static bool check_name(slice name, struct fault *fault) {
    bool is_sound = name.len > 0 && name.len <= LINK_NAME_MAX;
    for (size_t i = 0; is_sound && i < name.len; i++)
        is_sound = isalnum((unsigned char)name.ptr[i]) || (i > 0 && is_among(name.ptr[i], "_-."));
    return is_sound || fail(fault,
                            "a link's name has 1 to %d letters, digits, '_', '-' and '.', and starts with one of the "
                            "first two; not '%.*s'",
                            LINK_NAME_MAX, SHOWN(name));
}

bool link_spec_terms(const struct link_spec *spec, struct terms *terms, struct fault *fault) {
    const slice *of = spec->of;
    uint64_t hops = HOPS_DEFAULT;
    *terms = (struct terms){.include = of[LINK_INCLUDE], .exclude = of[LINK_EXCLUDE]};
    if (!check_name(spec->name, fault)) return false;
    while (of[LINK_CONDUIT].len && !slice_is(of[LINK_CONDUIT], conduit_names[terms->conduit]))
        if (++terms->conduit == CONDUITS) return refuse(spec, LINK_CONDUIT, "auto, on or off", of[LINK_CONDUIT], fault);
    terms->duplex = !slice_is(of[LINK_DUPLEX], "false");
    if (terms->duplex && of[LINK_DUPLEX].len && !slice_is(of[LINK_DUPLEX], "true"))
        return refuse(spec, LINK_DUPLEX, "true or false", of[LINK_DUPLEX], fault);
    if (of[LINK_HOPS].len && (!parse_u64(of[LINK_HOPS], &hops) || hops < 1 || hops > HOPS_MAX))
        return refuse(spec, LINK_HOPS, "a number from 1 to 32", of[LINK_HOPS], fault);
    terms->hops = (unsigned)hops;
    return check_filters(spec, LINK_INCLUDE, fault) && check_filters(spec, LINK_EXCLUDE, fault);
}

static bool parse_address(slice url, struct link_address *address) {
    address->uses_tls = take_caseless(&url, "weir+tls://");
    if (!address->uses_tls && !take_caseless(&url, "weir://")) return false;
    if (url.len > 0 && url.ptr[url.len - 1] == '/') url.len--;
    if (url.len >= sizeof address->text || !host_port_parse(url, &(struct host_port){0})) return false;
    *slice_copy(address->text, url) = '\0';
    return true;
}

bool link_spec_check(const struct link_spec *spec, struct fault *fault) {
    slice urls = spec->of[LINK_URL], url = {0};
    if (!link_spec_terms(spec, &(struct terms){0}, fault)) return false;
    while (next_in_list(&urls, &url)) {
        if (memchr(url.ptr, '@', url.len))
            return fail(fault, "link.%.*s.url takes no login; set link.%.*s.secret", SHOWN(spec->name),
                        SHOWN(spec->name));
        if (!parse_address(url, &(struct link_address){0}))
            return refuse(spec, LINK_URL, "weir://HOST:PORT or weir+tls://HOST:PORT, or several with commas between",
                          url, fault);
    }
    return url.len > 0 || fail(fault,
                               "link.%.*s needs a url. Only the broker that calls sets a link; the one that is called "
                               "may set network.secret",
                               SHOWN(spec->name));
}

struct link_address link_spec_address(const struct link_spec *spec, size_t turn) {
    struct link_address address = {0};
    size_t count = 0;
    for (slice urls = spec->of[LINK_URL], url; next_in_list(&urls, &url);) count++;
    turn %= MAX(count, 1);
    for (slice urls = spec->of[LINK_URL], url; next_in_list(&urls, &url);)
        if (turn-- == 0) parse_address(url, &address);
    return address;
}

bool link_spec_set(struct link_spec *spec, slice key, slice value, struct fault *fault) {
    for (size_t i = 0; i < LINK_KEYS; i++) {
        if (!slice_is(key, link_key_names[i])) continue;
        spec->of[i] = value;
        return (value.len > 0 && value.len <= LINK_TEXT_MAX) ||
               fail(fault, "link.%.*s.%s must have 1 to %d bytes", SHOWN(spec->name), link_key_names[i], LINK_TEXT_MAX);
    }
    return fail(fault,
                "unknown setting 'link.%.*s.%.*s'; link.NAME takes .url, .conduit, .include, .exclude, .duplex, .hops, "
                ".secret and .user",
                SHOWN(spec->name), SHOWN(key));
}

bool link_specs_set(struct env *env, struct buf *specs, slice name, slice value, struct fault *fault) {
    const char *dot = name.len ? memrchr(name.ptr, '.', name.len) : NULL;
    if (!dot) return fail(fault, "unknown setting 'link.%.*s'; a link is set as link.NAME.url", SHOWN(name));
    slice key = slice_between(dot + 1, name.ptr + name.len);
    name = slice_between(name.ptr, dot);
    size_t at = 0, count = BUF_COUNT(specs, struct link_spec);
    while (at < count && !slice_equal(BUF_ITEMS(specs, struct link_spec)[at].name, name)) at++;
    if (at == LINKS_MAX) return fail(fault, "a broker may have %d links of its own", LINKS_MAX);
    if (at == count) BUF_PUSH(env, specs, struct link_spec, {name});
    struct link_spec *spec = &BUF_ITEMS(specs, struct link_spec)[at];
    return link_spec_set(spec, key, value, fault) && link_spec_terms(spec, &(struct terms){0}, fault);
}

/* | name | count: u8 | texts |, each with a u16 length. */
void link_spec_encode(struct env *env, struct buf *out, const struct link_spec *spec, enum link_key end) {
    add_sized(env, out, spec->name, 2);
    add_be(env, out, end, 1);
    for (size_t i = 0; i < end; i++) add_sized(env, out, spec->of[i], 2);
}

struct link_spec link_spec_take(struct cursor *in) {
    struct link_spec spec = {take_sized(in, 2)};
    size_t count = take_be(in, 1);
    for (size_t i = 0; i < MIN(count, LINK_KEYS); i++) spec.of[i] = take_sized(in, 2);
    return spec;
}
