#include "core/queue/redrive.h"

#include "core/partitions.h"
#include "core/queue/dispatcher.h"
#include "core/routing/post.h"

static slice after_last_slash(slice name) {
    const char *slash = name.len ? memrchr(name.ptr, '/', name.len) : NULL;
    return slash ? slice_between(slash + 1, name.ptr + name.len) : name;
}

/* Pulsar's clients make their own dead letters. They name the topic in a property, and the subscription either in
 * another or only in the dead-letter topic's name: TOPIC-SUBSCRIPTION-DLQ. */
static struct subscription *origin_by_client(const struct topic *dead, slice headers) {
    struct topic *topic = topic_find_recent(dead->space, after_last_slash(fields_find(headers, S("REAL_TOPIC")).bytes));
    slice name = fields_find(headers, S("REAL_SUBSCRIPTION")).bytes, rest = node_name(&dead->node), prefix;
    if (!topic || name.len > 0) return topic ? subscription_find(topic, name) : NULL;
    for (const struct topic *named = topic; !name.len && named;
         named = named == partition_whole(topic) ? NULL : partition_whole(topic))
        if (rest.len > named->node.name_len + strlen("--DLQ") &&
            slice_take(&(slice){rest.ptr, rest.len}, named->node.name_len, &prefix) &&
            slice_equal(prefix, node_name(&named->node)))
            name = (slice){rest.ptr + prefix.len + 1, rest.len - prefix.len - strlen("--DLQ")};
    return subscription_find(topic, name);
}

static struct subscription *origin_of(const struct topic *dead, slice headers) {
    struct value topic_name = fields_find(headers, S("x-last-death-queue")),
                 name = fields_find(headers, DEATH_SUBSCRIPTION_HEADER);
    if (!topic_name.type) return origin_by_client(dead, headers);
    struct topic *topic = topic_find_recent(dead->space, topic_name.bytes);
    return topic ? subscription_find(topic, name.type ? name.bytes : DEFAULT_SUBSCRIPTION) : NULL;
}

static bool send_back(struct topic *dead, const struct entry *entry) {
    struct broker *broker = topic_broker(dead);
    struct buf room = {0};
    struct letter letter = topic_letter(dead, entry, &room);
    struct subscription *origin = origin_of(dead, letter_headers(&letter));
    struct appended appended = {.encoding = ENCODING_LETTER, .priority = entry->priority, .rest = letter.body};
    bool goes = origin && origin->topic != dead && !topic_refuses(origin->topic, letter.body.len) &&
                topic_next_id(origin->topic, &appended.id);
    if (goes) {
        struct topic *topic = origin->topic;
        buf_clear(&broker->routing.head);
        letter_encode_head(broker->env, &broker->routing.head, &letter);
        appended.prefix = buf_slice(&broker->routing.head);
        topic_append_here(topic, &appended);
        MAP_EACH (other, &topic->subscriptions, struct subscription)
            if (other != origin) subscription_take(other, topic->backlog.end - 1, topic->backlog.end);
    }
    buf_free(broker->env, &room);
    return goes;
}

struct redriven redrive(struct topic *topic, uint64_t from, uint64_t to) {
    struct backlog *backlog = &topic->backlog;
    struct redriven redriven = {0};
    for (uint64_t offset = backlog_next(backlog, from); offset < to; offset = backlog_next(backlog, offset + 1)) {
        struct entry entry = backlog_entry(backlog, offset);
        if (topic->subscriptions.count > 0 && topic_consumed(topic, entry.id, offset)) continue;
        bool moved = send_back(topic, &entry);
        *(moved ? &redriven.moved : &redriven.left) += 1;
        if (!moved) continue;
        backlog_remove(backlog, offset, offset + 1);
        topic_forget_pending(topic, entry.id);
    }
    return redriven;
}
