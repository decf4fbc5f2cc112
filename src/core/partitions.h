/* partitions.h: a partitioned topic NAME is the topics NAME-partition-0 and on, for clients that know of partitions.
 * For all others NAME itself is a topic with the same messages: what is added to either side is copied to the other. */
#pragma once

#include "core/topic.h"

enum { PARTITIONS_MAX = 1024 };

struct partitioning {
    slice pattern;
    uint64_t count;
};

/* How many a new topic gets: the last of the `rules` that matches its name says. */
uint64_t partitions_configured(const struct buf *rules, slice name);

uint64_t partition_count(const struct topic *topic); /* 0 unless it is the whole of a partitioned topic. */
struct topic *partitions_create(struct namespace *space, slice name, uint64_t count); /* The name must be free. */
struct topic *partition_of(struct topic *whole, uint64_t number);                     /* Made again if it has gone. */
struct topic *partition_find(const struct topic *whole, uint64_t number);             /* NULL if it has. */
struct topic *partition_whole(const struct topic *topic); /* The topic itself, unless it is a partition. */
slice partition_whole_name(slice name);                   /* The name itself, unless it is a partition's. */
void partitions_copy(struct topic *topic, const struct appended *appended); /* After that was appended to the topic. */
