/* glob.h: patterns with `*`, `?`, `[a-z]`, `[^a-z]` and `\`, over any bytes. */
#pragma once

#include "base/base.h"

enum { GLOB_MAX = 4096 }; /* Of a pattern that a client gives, in bytes. */

/* Takes at most pattern.len * text.len steps. */
bool glob_match(slice pattern, slice text);

/* Consumes *pattern up to the end of its next run of bytes that stand for themselves, which is empty at the end. */
slice glob_next_literal(slice *pattern);
