/* rights.c: whether a login has a right on a name, or on all that a wildcard stands for. */
#include "base/glob.h"
#include "base/text.h"
#include "core/access/login.h"
#include "core/partitions.h"
#include "core/routing/wildcards.h"

enum { WILDCARD_MAX = 4096 };

#define PERMITS_IN(permit, login, space)                                                             \
    for (size_t index = 0; (login)->user && index < (login)->user->permits.count; index++)           \
        for (const struct permit *permit = &(login)->user->permits.at[index]; permit; permit = NULL) \
            if (permit_is_in(permit, space))

/* Nobody can guess its name, so whoever has been told it may answer there. */
static bool is_reply_queue(slice name) {
    return has_prefix(name, S("amq.gen-")) || has_prefix(name, S("amq.temp.")) ||
           has_prefix(name, S("amq.rabbitmq.reply-to."));
}

static unsigned rights_on(const struct login *login, slice space, unsigned want, slice name) {
    slice whole = want & (AS_CHANNEL | AS_PATTERN) ? name : partition_whole_name(name);
    unsigned rights = want & AS_ADDRESS && is_reply_queue(name) ? CAN_WRITE : 0;
    PERMITS_IN(permit, login, space) {
        if (!(permit->rights & want & ~rights)) continue;
        if (permit_matches(permit, want, name) || (whole.len < name.len && permit_matches(permit, want, whole)))
            rights |= permit->rights;
    }
    return rights;
}

/* Its name binds such a queue to channels. */
static bool may_read_if_virtual(const struct login *login, slice space, slice name) { // NOLINT(misc-no-recursion)
    slice topic = virtual_topic_of(name);
    char room[PATTERN_ROOM];
    return !topic.ptr || topic.len > SHORT_TEXT_MAX ||
           login_may_hear(login, space, wildcards_translate(topic, room, &(bool){false}));
}

// NOLINTNEXTLINE(misc-no-recursion): a channel is never virtual
bool login_may_in(const struct login *login, slice space, unsigned want, slice name) {
    if (!login->user || login->user->is_admin) return login_is_in(login);
    if (want & CAN_ALL & ~rights_on(login, space, want, name)) return false;
    return !(want & CAN_READ) || want & AS_CHANNEL || may_read_if_virtual(login, space, name);
}

bool login_may_see(const struct login *login, slice space, unsigned kind, slice name) {
    return login_is_admin(login) || rights_on(login, space, CAN_ALL | kind, name);
}

bool login_has_somewhere(const struct login *login, slice space, unsigned rights) {
    PERMITS_IN(permit, login, space) {
        if (permit->rights & rights) return true;
    }
    return login_is_admin(login);
}

void login_settle(struct login *login, slice space) {
    login->space = space;
    login->recent.want = 0;
    login->everywhere = login_is_admin(login) ? CAN_ALL : 0;
    PERMITS_IN(permit, login, space)
    if (permit->is_everything) login->everywhere |= permit->rights;
}

/* The text before the star of a permit such as `orders.*` that allows all of `want` on the name; or else the name. */
static slice widest_allowed(const struct login *login, unsigned want, slice name) {
    PERMITS_IN(permit, login, login->space) {
        slice rest = permit->pattern, literal = glob_next_literal(&rest);
        if (permit->is_regex || want & CAN_ALL & ~permit->rights || literal.ptr != permit->pattern.ptr) continue;
        bool may_be_virtual = has_prefix(literal, S("Consumer.")) || has_prefix(S("Consumer."), literal);
        if (slice_equal(rest, S("*")) && has_prefix(name, literal) && !may_be_virtual) return literal;
    }
    return name;
}

bool login_look_up(struct login *login, unsigned want, slice name) {
    if (!login_may_in(login, login->space, want, name)) return false;
    slice known = widest_allowed(login, want, name);
    if (known.len > sizeof login->recent.text) return true;
    login->recent.want = (uint8_t)want;
    login->recent.len = (uint8_t)known.len;
    login->recent.is_prefix = known.ptr != name.ptr;
    slice_copy(login->recent.text, known);
    return true;
}

static bool may_hear_all(const struct login *login, slice space, slice name) { // NOLINT(misc-no-recursion)
    return login_may_in(login, space, CAN_READ | AS_CHANNEL | AS_PATTERN, name);
}

/* A `#` may stand for no word at all, and then takes a dot with it. */
bool login_may_hear(const struct login *login, slice space, slice words) { // NOLINT(misc-no-recursion)
    char name[WILDCARD_MAX], *to = name;
    const char *bare_end = NULL; /* Before the `#`s at its end. */
    if (words.len > sizeof name) return may_hear_all(login, space, EVERY_NAME);
    for (bool is_last = words.len == 0; !is_last;) {
        slice word = take_item(&words, '.');
        bool is_any = slice_equal(word, S("#")), is_escaped = word.len > 0 && word.ptr[0] == '\\';
        is_last = !words.ptr;
        bare_end = !is_any ? NULL : bare_end ? bare_end : to;
        to = slice_copy(to, is_any || is_escaped || slice_equal(word, S("*")) ? EVERY_NAME : word);
        if (!is_last && !is_any) *to++ = '.';
    }
    return may_hear_all(login, space, slice_between(name, to)) &&
           (!bare_end || bare_end == name || may_hear_all(login, space, slice_between(name, bare_end - 1)));
}

bool login_may_hear_glob(const struct login *login, slice space, slice glob) {
    char name[WILDCARD_MAX], *to = name;
    if (glob.len > sizeof name) return may_hear_all(login, space, EVERY_NAME);
    while (glob.len > 0) {
        const char *from = glob.ptr;
        slice literal = glob_next_literal(&glob);
        if (literal.ptr != from) *to++ = '\0';
        to = slice_copy(to, literal);
    }
    return may_hear_all(login, space, slice_between(name, to));
}

bool login_deny(const struct login *login, slice space, struct denial denial, struct fault *fault) {
    unsigned missing = denial.want & CAN_ALL & ~rights_on(login, space, denial.want, denial.name);
    if (missing) denial.want = missing;
    if (slice_equal(denial.name, EVERY_NAME)) denial.name = S("*");
    return fail(fault, "the user '%.*s' has no %s right on the %s '%.*s' in the namespace '%.*s'",
                SHOWN(login_name(login)), right_names[__builtin_ctz(denial.want & CAN_ALL)], denial.kind,
                SHOWN(denial.name), SHOWN(space));
}

bool login_check(const struct login *login, slice space, unsigned want, slice name, struct fault *fault) {
    return login_may_in(login, space, want, name) ||
           login_deny(login, space, (struct denial){want, name, want & AS_CHANNEL ? "channel" : "topic"}, fault);
}
