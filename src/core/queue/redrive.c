#include "core/queue/redrive.h"

#include "base/text.h"
#include "core/partitions.h"
#include "core/queue/dispatcher.h"
#include "core/routing/post.h"

static slice after_last_slash(slice name) {
    const char *slash = name.len ? memrchr(name.ptr, '/', name.len) : NULL;
    return slash ? slice_between(slash + 1, name.ptr + name.len) : name;
}

/* Empty if it is not named after that topic. */
static slice subscription_in_name(const struct topic *dead, const struct topic *origin) {
    slice rest = node_name(&dead->node);
    bool is_named_so = take_prefix(&rest, node_name(&origin->node)) && rest.len > strlen("--DLQ");
    return is_named_so ? (slice){rest.ptr + 1, rest.len - strlen("--DLQ")} : S("");
}

/* Pulsar's clients make their own dead letters. They name the topic in a property, and the subscription either in
 * another or only in the dead-letter topic's name: TOPIC-SUBSCRIPTION-DLQ. */
static struct subscription *origin_by_client(const struct topic *dead, slice headers) {
    struct topic *topic = topic_find_recent(dead->space, after_last_slash(fields_find(headers, S("REAL_TOPIC")).bytes));
    slice name = fields_find(headers, S("REAL_SUBSCRIPTION")).bytes;
    if (!topic) return NULL;
    if (name.len == 0) name = subscription_in_name(dead, topic);
    if (name.len == 0) name = subscription_in_name(dead, partition_whole(topic));
    return subscription_find(topic, name);
}

static struct subscription *origin_by_broker(const struct topic *dead, slice headers) {
    struct value topic_name = fields_find(headers, S("x-last-death-queue")),
                 name = fields_find(headers, DEATH_SUBSCRIPTION_HEADER);
    struct topic *topic = topic_name.type ? topic_find_recent(dead->space, topic_name.bytes) : NULL;
    return topic ? subscription_find(topic, name.type ? name.bytes : DEFAULT_SUBSCRIPTION) : NULL;
}

/* A client copies the headers of earlier deaths into its own dead letter, and weir keeps those of a client's. */
static struct subscription *origin_of(const struct topic *dead, const struct entry *entry, slice headers) {
    bool is_by_client = entry->encoding == ENCODING_PARCEL && fields_find(headers, S("REAL_TOPIC")).type;
    return (is_by_client ? origin_by_client : origin_by_broker)(dead, headers);
}

static bool is_short_text(struct value value) { return value_is_text(value) && value.bytes.len <= SHORT_TEXT_MAX; }

/* Its routing key may be its key, which dying replaced. */
static void restore_address(struct letter *letter) {
    struct value deaths = fields_find(letter_headers(letter), S("x-death")), latest, key;
    if (deaths.type != 'A' || !values_next(&deaths.bytes, &latest) || latest.type != 'F') return;
    struct value exchange = fields_find(latest.bytes, S("exchange")),
                 keys = fields_find(latest.bytes, S("routing-keys"));
    if (keys.type != 'A' || !values_next(&keys.bytes, &key) || !is_short_text(key) || !is_short_text(exchange)) return;
    letter->exchange = exchange.bytes;
    letter->routing_key = key.bytes;
}

void topic_append_for(struct subscription *subscription, const struct appended *appended) {
    struct topic *topic = subscription->topic;
    uint64_t offset = topic->backlog.end;
    topic_append_here(topic, appended);
    if (topic->subscriptions.count == 1) return;
    MAP_EACH (other, &topic->subscriptions, struct subscription) {
        if (other != subscription && other->dispatcher) dispatcher_acknowledge(other->dispatcher, offset, offset + 1);
        if (other != subscription && !other->dispatcher) subscription_take(other, offset, offset + 1);
    }
}

static bool send_back(struct topic *dead, const struct entry *entry) {
    struct broker *broker = topic_broker(dead);
    struct buf room = {0};
    struct letter letter = topic_letter(dead, entry, &room);
    struct subscription *origin = origin_of(dead, entry, letter_headers(&letter));
    struct appended appended = {.encoding = ENCODING_LETTER, .priority = entry->priority, .rest = letter.body};
    bool goes = origin && origin->topic != dead && !topic_refuses(origin->topic, letter.body.len) &&
                topic_next_id(origin->topic, &appended.id);
    if (goes) {
        restore_address(&letter);
        letter.notes = (slice){0}; /* It starts afresh, as if published. */
        buf_clear(&broker->routing.head);
        letter_encode_head(broker->env, &broker->routing.head, &letter);
        appended.prefix = buf_slice(&broker->routing.head);
        topic_append_for(origin, &appended);
    }
    buf_free(broker->env, &room);
    return goes;
}

struct redriven redrive(struct topic *topic, uint64_t from, uint64_t to) {
    struct backlog *backlog = &topic->backlog;
    struct redriven redriven = {0};
    for (uint64_t offset = backlog_next(backlog, from); offset < to; offset = backlog_next(backlog, offset + 1)) {
        struct entry entry = backlog_entry(backlog, offset);
        if (topic_handled(topic, entry.id, offset)) continue;
        bool moved = send_back(topic, &entry);
        *(moved ? &redriven.moved : &redriven.left) += 1;
        if (!moved) continue;
        topic_delete_message(topic, offset, entry.id);
        topic_forget_pending(topic, entry.id);
    }
    return redriven;
}
