/* utf8.h: whether bytes are UTF-8, with no overlong form, no surrogate and nothing past U+10FFFF. */
#pragma once

#include "base/base.h"

/* For text that comes in pieces. All zeroes is its start. */
struct utf8_check {
    uint8_t missing;         /* Bytes of the last character. */
    uint8_t lowest, highest; /* That the next of them may be. */
};

size_t ascii_span(slice bytes);                        /* How many it begins with. */
bool utf8_feed(struct utf8_check *check, slice bytes); /* False if no UTF-8 begins so. */

static inline bool is_utf8(slice bytes) {
    struct utf8_check check = {0};
    return utf8_feed(&check, bytes) && !check.missing;
}
