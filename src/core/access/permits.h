/* permits.h: rights on the names of namespaces. Topics, channels, exchanges and Redis's keys are all just names. */
#pragma once

#include "base/buf.h"

/* What is asked for: some rights, and how the name is meant. The rights' numbers are on disk. */
enum {
    CAN_READ = 1,
    CAN_WRITE = 2,
    CAN_CONFIGURE = 4,
    CAN_ALL = 7,

    AS_CHANNEL = 8,
    AS_ADDRESS = 16, /* A queue that is posted to through the default exchange, which never makes one. */
    AS_PATTERN = 32, /* Every name that it could stand for, if each zero byte in it is any text. */
};

#define EVERY_NAME S("\0") /* With AS_PATTERN. */

enum { PERMITS_PER_USER = 1000, PERMIT_PATTERN_MAX = 4096 };

extern const char *const right_names[3]; /* By bit. */

struct permit {
    slice space,
        pattern; /* Globs; or with `is_regex` a name and a regular expression, which RabbitMQ's rules govern. */
    unsigned rights;
    bool is_regex;

    /* Set by permits_decode. */
    bool is_everything;
    struct regex *regex;
};

/* Their texts point into `encoded`. All zeroes is none. */
struct permits {
    slice encoded;
    struct permit *at;
    size_t count;
};

bool permit_check(struct env *env, const struct permit *permit, struct fault *fault);
void permit_encode(struct env *env, struct buf *out, const struct permit *permit);
bool permits_decode(struct env *env, struct permits *permits,
                    slice encoded); /* From a copy. Free them even if false. */
void permits_free(struct env *env, struct permits *permits);

bool permit_same_names(const struct permit *a, const struct permit *b);
bool permits_include(const struct permits *permits, const struct permits *others); /* Judged by their spelling. */

bool permit_is_in(const struct permit *permit, slice space);
bool permit_matches(const struct permit *permit, unsigned want, slice name); /* Its rights are not looked at. */
