/* streams_info.c: XPENDING and XINFO. */
#include "core/dedupe.h"
#include "protocol/resp/streams.h"

enum { REDIS_NODE_ENTRIES = 100 };

static void reply_id_field(struct client *client, const char *name, struct message_id id) {
    reply_text(client, name);
    reply_id(client, id);
}

static void reply_count_field(struct client *client, const char *name, uint64_t count) {
    reply_text(client, name);
    if (count == COUNT_UNKNOWN)
        reply_null(client);
    else
        reply_count(client, count);
}

static void reply_name_field(struct client *client, const struct map_node *node) {
    reply_text(client, "name");
    reply_bulk(client, node_name(node));
}

static void reply_owner(struct client *client, const struct subscription *group, const struct pending *pending) {
    const struct consumer *consumer = pending_consumer(group, pending);
    reply_bulk(client, consumer ? node_name(&consumer->node) : S(""));
}

static void reply_pending_summary(struct client *client, struct subscription *group) {
    struct place at;
    reply_array(client, 4);
    reply_count(client, group->pending.rows);
    if (group->pending.rows == 0) {
        reply_null(client);
        reply_null(client);
        reply_null_array(client);
        return;
    }
    reply_id(client, ((const struct pending *)table_first(&group->pending, &at))->id);
    reply_id(client, ((const struct pending *)table_last(&group->pending, &at))->id);
    struct map_node **nodes = sorted_nodes(client_env(client), &group->consumers, command_scratch(client));
    struct open_reply array = reply_open(client, '*', group->consumers.count);
    size_t count = 0;
    for (size_t i = 0; i < group->consumers.count; i++) {
        const struct consumer *consumer = CONTAINER_OF(nodes[i], struct consumer, node);
        if (consumer->pending_count == 0) continue;
        reply_array(client, 2);
        reply_bulk(client, node_name(nodes[i]));
        reply_decimal(client, consumer->pending_count);
        count++;
    }
    reply_close(client, array, count);
}

struct pending_query {
    int64_t idle_min_ms, count;
    struct message_id lowest, highest;
    const slice *consumer;
};

static bool parse_query(struct client *client, struct pending_query *query) {
    size_t arg = arg_is(client, 3, "idle") ? 5 : 3;
    if (client->argc < 6 || client->argc > 9) return reply_syntax_error(client);
    if (arg == 5 && !arg_integer(client, 4, &query->idle_min_ms, NULL)) return false;
    if (client->argc < arg + 3) return reply_syntax_error(client);
    if (client->argc > arg + 3) query->consumer = &client->argv[arg + 3];
    return arg_integer(client, arg + 2, &query->count, NULL) && arg_lowest_id(client, arg, &query->lowest) &&
           arg_highest_id(client, arg + 1, &query->highest);
}

static void reply_pending_range(struct client *client, struct subscription *group, const struct pending_query *query) {
    const struct consumer *only = query->consumer ? consumer_find(group, *query->consumer) : NULL;
    size_t count_max = query->consumer && !only ? 0 : MIN((size_t)MAX(query->count, 0), group->pending.rows), count = 0;
    struct open_reply array = reply_open(client, '*', count_max);
    struct pending_walk walk;
    for (const struct pending *pending = pending_by_id(&walk, group, only, query->lowest);
         pending && count < count_max && id_compare(pending->id, query->highest) <= 0; pending = pending_next(&walk)) {
        int64_t idle = (int64_t)idle_ms(client, pending->delivered_ms);
        if (pending_has_consumer(pending) && idle < query->idle_min_ms) continue;
        reply_array(client, 4);
        reply_id(client, pending->id);
        reply_owner(client, group, pending);
        reply_integer(client, pending_has_consumer(pending) ? idle : -1);
        reply_count(client, pending->deliveries);
        count++;
    }
    reply_close(client, array, count);
}

static void on_xpending(struct client *client) {
    struct pending_query query = {0};
    struct stream stream;
    if ((client->argc > 3 && !parse_query(client, &query)) || !arg_existing_group(client, &stream)) return;
    if (client->argc == 3)
        reply_pending_summary(client, stream.group);
    else
        reply_pending_range(client, stream.group, &query);
}

static enum read_result fetch_one(struct client *client, struct topic *topic, uint64_t offset) {
    return backlog_fetch(&topic->backlog, &client->reader, offset, offset + 1, READ_HERE);
}

static struct message_id first_id(struct topic *topic) {
    return topic->backlog.length ? backlog_entry(&topic->backlog, topic->backlog.first).id : (struct message_id){0};
}

static void reply_progress_fields(struct client *client, const struct subscription *group) {
    reply_id_field(client, "last-delivered-id", group->last_id);
    reply_count_field(client, "entries-read", group->read_count);
    reply_count_field(client, "lag", subscription_lag(group, first_id(group->topic)));
}

static void on_groups(struct client *client) {
    struct stream stream;
    if (!arg_existing_stream(client, 2, &stream) ||
        !client_read(client, fetch_one(client, stream.topic, stream.topic->backlog.first)))
        return;
    const struct map *groups = &stream.topic->subscriptions;
    struct map_node **nodes = sorted_nodes(client_env(client), groups, command_scratch(client));
    reply_array(client, groups->count);
    for (size_t i = 0; i < groups->count; i++) {
        const struct subscription *group = CONTAINER_OF(nodes[i], struct subscription, node);
        reply_map(client, 6);
        reply_name_field(client, nodes[i]);
        reply_count_field(client, "consumers", group->consumers.count);
        reply_count_field(client, "pending", group->pending.rows);
        reply_progress_fields(client, group);
    }
}

static void on_consumers(struct client *client) {
    struct stream stream;
    if (!arg_existing_stream(client, 2, &stream) || !arg_group(client, 2, 3, &stream) ||
        !check_group_exists(client, &stream))
        return;
    struct map_node **nodes = sorted_nodes(client_env(client), &stream.group->consumers, command_scratch(client));
    reply_array(client, stream.group->consumers.count);
    for (size_t i = 0; i < stream.group->consumers.count; i++) {
        const struct consumer *consumer = CONTAINER_OF(nodes[i], struct consumer, node);
        reply_map(client, 4);
        reply_name_field(client, nodes[i]);
        reply_count_field(client, "pending", consumer->pending_count);
        reply_count_field(client, "idle", idle_ms(client, consumer->seen_ms));
        reply_field(client, "inactive", consumer->active_ms ? (int64_t)idle_ms(client, consumer->active_ms) : -1);
    }
}

static void reply_pending_field(struct client *client, struct subscription *group, const struct consumer *only,
                                uint64_t count) {
    struct pending_walk walk;
    count = MIN(count, only ? only->pending_count : group->pending.rows);
    reply_text(client, "pending");
    reply_array(client, count);
    for (const struct pending *pending = pending_by_id(&walk, group, only, (struct message_id){0}); count > 0;
         count--, pending = pending_next(&walk)) {
        reply_array(client, only ? 3 : 4);
        reply_id(client, pending->id);
        if (!only) reply_owner(client, group, pending);
        reply_count(client, pending_delivered_ms(pending));
        reply_count(client, pending->deliveries);
    }
}

static void reply_whole_group(struct client *client, struct subscription *group, uint64_t count) {
    reply_map(client, 8);
    reply_name_field(client, &group->node);
    reply_progress_fields(client, group);
    reply_count_field(client, "pel-count", group->pending.rows);
    reply_count_field(client, "nacked-count", group->held[HELD_RELEASED]);
    reply_pending_field(client, group, NULL, count);
    reply_text(client, "consumers");
    reply_array(client, group->consumers.count);
    struct buf sorted = {0};
    struct map_node **nodes = sorted_nodes(client_env(client), &group->consumers, &sorted);
    for (size_t i = 0; i < group->consumers.count; i++) {
        const struct consumer *consumer = CONTAINER_OF(nodes[i], struct consumer, node);
        reply_map(client, 5);
        reply_name_field(client, nodes[i]);
        reply_count_field(client, "seen-time", consumer->seen_ms);
        reply_field(client, "active-time", consumer->active_ms ? (int64_t)consumer->active_ms : -1);
        reply_count_field(client, "pel-count", consumer->pending_count);
        reply_pending_field(client, group, consumer, count);
    }
    buf_free(client_env(client), &sorted);
}

static void begin_stream_info(struct client *client, struct topic *topic, size_t more_fields) {
    struct dedupe_summary dedupe = dedupe_summary(topic);
    reply_map(client, 13 + more_fields);
    reply_count_field(client, "length", topic->backlog.length);
    /* weir has no radix tree. Clients expect these fields, and take them as a measure of the stream's size. */
    reply_count_field(client, "radix-tree-keys", howmany(topic->backlog.length, REDIS_NODE_ENTRIES));
    reply_count_field(client, "radix-tree-nodes", howmany(topic->backlog.length, REDIS_NODE_ENTRIES) + 1);
    reply_id_field(client, "last-generated-id", topic->backlog.last_id);
    reply_id_field(client, "max-deleted-entry-id", topic->max_deleted_id);
    reply_count_field(client, "entries-added", topic_added(topic));
    reply_id_field(client, "recorded-first-entry-id", first_id(topic));
    reply_count_field(client, "idmp-duration", dedupe.window.seconds);
    reply_count_field(client, "idmp-maxsize", dedupe.window.count);
    reply_count_field(client, "pids-tracked", dedupe.producers);
    reply_count_field(client, "iids-tracked", dedupe.remembered);
    reply_count_field(client, "iids-added", dedupe.added);
    reply_count_field(client, "iids-duplicates", dedupe.duplicates);
}

static void reply_entry_field(struct client *client, const char *name, struct topic *topic, uint64_t offset) {
    reply_text(client, name);
    if (topic->backlog.length)
        reply_entry(client, topic, offset, 0);
    else
        reply_null(client);
}

static void reply_stream(struct client *client, struct topic *topic) {
    const struct backlog *backlog = &topic->backlog;
    uint64_t last = backlog->length ? backlog_previous(backlog, backlog->end) : backlog->end;
    enum read_result result = fetch_one(client, topic, backlog->first);
    if (!client_read(client, read_worse(result, fetch_one(client, topic, last)))) return;
    begin_stream_info(client, topic, 3);
    reply_count_field(client, "groups", topic->subscriptions.count);
    reply_entry_field(client, "first-entry", topic, backlog->first);
    reply_entry_field(client, "last-entry", topic, last);
}

static void reply_whole_stream(struct client *client, struct topic *topic, uint64_t count) {
    struct span span = {.count = count};
    if (!fetch_range(client, topic, (struct message_id){0}, MESSAGE_ID_MAX, false, &span)) return;
    begin_stream_info(client, topic, 2);
    reply_text(client, "entries");
    reply_array(client, span.count);
    reply_span(client, topic, span);
    reply_text(client, "groups");
    reply_array(client, topic->subscriptions.count);
    struct map_node **nodes = sorted_nodes(client_env(client), &topic->subscriptions, command_scratch(client));
    for (size_t i = 0; i < topic->subscriptions.count; i++)
        reply_whole_group(client, CONTAINER_OF(nodes[i], struct subscription, node), count);
}

static void on_stream(struct client *client) {
    struct stream stream;
    int64_t count = 10;
    if (!arg_existing_stream(client, 2, &stream)) return;
    if (client->argc == 3)
        reply_stream(client, stream.topic);
    else if (!arg_is(client, 3, "full") || (client->argc != 4 && !(client->argc == 6 && arg_is(client, 4, "count"))))
        reply_subcommand_error(client);
    else if (client->argc == 4 || arg_integer(client, 5, &count, NULL))
        reply_whole_stream(client, stream.topic, count < 0 ? 10 : count == 0 ? UINT64_MAX : (uint64_t)count);
}

static const struct command xinfo_subcommands[] = {
    {"stream", on_stream, -3, READS, SUBCOMMAND_KEY, "key [FULL [COUNT count]]"},
    {"groups", on_groups, 3, READS, SUBCOMMAND_KEY, "key"},
    {"consumers", on_consumers, 4, READS, SUBCOMMAND_KEY, "key group"},
    {"help", command_help, 2, 0, NO_KEYS, ""},
    {0},
};

const struct command stream_info_commands[] = {
    {"xpending", on_xpending, -3, READS, ONE_KEY, "key group [[IDLE ms] first last count [consumer]]"},
    {"xinfo", NULL, -2, 0, NO_KEYS, "subcommand", xinfo_subcommands},
    {0},
};
