/* admin.h: Pulsar's admin REST API, under /admin/v2, and its lookup over HTTP. */
#pragma once

#include "core/naming.h"
#include "core/partitions.h"
#include "http/v1/v1.h"

#define IN_SPACE "/{tenant}/{local}"

/* persistent://TENANT/NAMESPACE/TOPIC. It is good until the next message or name is shown. */
static inline slice full_name(struct request *request, const struct topic *topic) {
    slice parts[] = {S("persistent://"), pulsar_of_namespace(node_name(&topic->space->node)), S("/"),
                     node_name(&topic->node)};
    struct buf *room = &request->http->converted;
    buf_clear(room);
    for (size_t i = 0; i < COUNT_OF(parts); i++) buf_add(request->env, room, parts[i]);
    return buf_slice(room);
}

/* The topics that an operation on this one is for: its partitions, or else itself. */
#define EACH_PART(part, whole)                                                                                         \
    for (uint64_t part##_at = 0, part##_count = partition_count(whole); part##_at < MAX(part##_count, 1); part##_at++) \
        for (struct topic *part = part##_count ? partition_of(whole, part##_at) : (whole); part; part = NULL)

/* topics.c */
void list_topics(struct request *request);

/* stats.c */
void on_stats(struct request *request);
void on_partitioned_stats(struct request *request);
