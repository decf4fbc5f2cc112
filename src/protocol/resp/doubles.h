/* doubles.h: scores as text, spelt as Redis spells them. */
#pragma once

#include "base/base.h"

enum { DOUBLE_MAX = 40 };

bool parse_double(slice text, double *value); /* Never NaN, nor a number too large or small to hold. */
char *format_double(char *to, double value);  /* The fewest digits that read back as it. Returns the end. */
