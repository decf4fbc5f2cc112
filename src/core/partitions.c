#include "core/partitions.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/glob.h"
#include "base/text.h"
#include "core/notes.h"

#define COUNT_NOTE S("partitions")
#define INFIX "-partition-"

uint64_t partitions_configured(const struct buf *rules, slice name) {
    const struct partitioning *all = BUF_ITEMS(rules, struct partitioning);
    uint64_t count = 0;
    for (size_t i = 0; i < BUF_COUNT(rules, struct partitioning); i++)
        if (glob_match(all[i].pattern, name)) count = all[i].count;
    return partition_whole_name(name).len == name.len ? count : 0;
}

uint64_t partition_count(const struct topic *topic) {
    const struct note *note = topic->flags & TOPIC_PARTITIONED ? note_find(topic, COUNT_NOTE) : NULL;
    return note ? note->number : 0;
}

/* The caller frees it. */
static struct buf name_of(const struct topic *whole, uint64_t number) {
    struct buf name = {0};
    buf_add(topic_broker(whole)->env, &name, node_name(&whole->node));
    buf_printf(topic_broker(whole)->env, &name, INFIX "%" PRIu64, number);
    return name;
}

struct topic *partition_of(struct topic *whole, uint64_t number) {
    struct buf name = name_of(whole, number);
    struct topic *partition = topic_open(whole->space, buf_slice(&name), TOPIC_KEEPS_CONSUMED | TOPIC_PARTITION);
    buf_free(topic_broker(whole)->env, &name);
    return partition;
}

struct topic *partition_find(const struct topic *whole, uint64_t number) {
    struct buf name = name_of(whole, number);
    struct topic *partition = topic_find_recent(whole->space, buf_slice(&name));
    buf_free(topic_broker(whole)->env, &name);
    return partition;
}

struct topic *partitions_create(struct namespace *space, slice name, uint64_t count) {
    struct topic *whole = topic_open(space, name, TOPIC_KEEPS_CONSUMED | TOPIC_PARTITIONED);
    note_set(note_open(whole, COUNT_NOTE, S("")), count, 0);
    for (uint64_t i = 0; i < count; i++) partition_of(whole, i);
    return whole;
}

slice partition_whole_name(slice name) {
    slice stem = name;
    while (stem.len > 0 && isdigit((unsigned char)stem.ptr[stem.len - 1])) stem.len--;
    bool is_partitions = stem.len < name.len && stem.len > strlen(INFIX) && has_suffix(stem, S(INFIX));
    return is_partitions ? (slice){stem.ptr, stem.len - strlen(INFIX)} : name;
}

struct topic *partition_whole(const struct topic *topic) {
    struct topic *whole = topic->flags & TOPIC_PARTITION
                              ? topic_find_recent(topic->space, partition_whole_name(node_name(&topic->node)))
                              : NULL;
    return whole ? whole : (struct topic *)topic;
}

/* By key as Pulsar's clients do with Murmur3, or else in turn. */
static struct topic *partition_for(struct topic *whole) {
    struct entry entry = backlog_entry(&whole->backlog, whole->backlog.end - 1);
    uint32_t hash;
    uint64_t count = partition_count(whole);
    uint64_t number = message_key_hash(&topic_broker(whole)->converter, &entry, &hash) ? hash : entry.offset;
    return partition_of(whole, count ? number % count : 0);
}

void partitions_copy(struct topic *topic, const struct appended *appended) {
    size_t topic_count = topic->space->topics.count;
    struct topic *other = topic->flags & TOPIC_PARTITIONED ? partition_for(topic) : partition_whole(topic);
    struct appended copy = *appended;
    /* If a deleted partition has just been made again, the journal's last bytes are its name. */
    copy.repeats_payload = topic->space->topics.count == topic_count;
    if (other != topic && topic_next_id(other, &copy.id)) topic_append_here(other, &copy);
}
