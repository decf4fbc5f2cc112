/* regex.h: Perl's regular expressions, over any bytes. */
#pragma once

#include "base/env.h"

struct regex *regex_new(struct env *env, slice pattern, struct fault *fault); /* NULL if it is malformed. */
void regex_free(struct env *env, struct regex *regex);                        /* Accepts NULL. */

/* Anywhere in the text. A search that backtracks without end is cut short, and has not matched. */
bool regex_finds(struct regex *regex, slice text);
