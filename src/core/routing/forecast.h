/* forecast.h: whether a run of letters would all find room, told before any is posted. All zeroes is a new one. */
#pragma once

#include "core/routing/post.h"

struct forecast {
    struct map shares;     /* What each topic would have been given so far. */
    size_t largest, total; /* Of the copies, in bytes. */
};

/* Counts it as posted, and returns a topic that would refuse it, or NULL. Nothing may be posted between calls. */
const struct topic *forecast_add(struct forecast *forecast, struct namespace *space, const struct posting *posting);
void forecast_clear(struct env *env, struct forecast *forecast);
