/* forecast.h: whether a run of letters would all find room, told before any is posted. All zeroes is a new one. */
#pragma once

#include "core/routing/post.h"

struct forecast {
    struct map shares;     /* What each topic would have been given so far. */
    size_t largest, total; /* Of the copies, in bytes. */
};

/* Counts it as posted, and returns a topic that would refuse it, or NULL. Nothing may be posted between calls. */
const struct topic *forecast_add(struct forecast *forecast, struct namespace *space, const struct posting *posting);
/* For one that is not routed yet, and so needs only memory. Returns whether there is enough. */
bool forecast_add_copy(struct forecast *forecast, struct broker *broker, const struct letter *letter);
void forecast_clear(struct env *env, struct forecast *forecast);

/* Set it while posting a run that was found to fit. Memory can only be estimated, and must not stop the run halfway. */
static inline void forecast_honour(struct broker *broker, bool honours) { broker->routing.is_as_forecast = honours; }
