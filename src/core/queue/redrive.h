/* redrive.h: dead letters go back to the subscription in which they failed, and to no other. */
#pragma once

#include "core/topic.h"

struct redriven {
    uint64_t moved, left; /* Left: they do not say where they failed, that place has gone, or it is full. */
};

void topic_append_for(struct subscription *subscription,
                      const struct appended *appended); /* The others pass it over. */

/* Of the messages in the range, which must be fetched, that the topic's own subscriptions have not finished with. */
struct redriven redrive(struct topic *topic, uint64_t from, uint64_t to);
