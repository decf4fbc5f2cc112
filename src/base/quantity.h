/* quantity.h: numbers as people write them, with units. */
#pragma once

#include "base/env.h"

struct quantity;

/* A size is in bytes, a duration in milliseconds, and a flag is 0 or 1. */
extern const struct quantity quantity_number, quantity_size, quantity_duration, quantity_flag;

struct bounds {
    const struct quantity *quantity;
    uint64_t lowest, highest;
};

/* `name` is for the fault. */
bool quantity_parse(struct bounds bounds, slice name, slice text, uint64_t *value, struct fault *fault);
