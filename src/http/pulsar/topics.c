/* topics.c: topics, their partitions and subscriptions, and where to find them. */
#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"
#include "core/copies.h"
#include "core/steering.h"
#include "http/pulsar/admin.h"
#include "protocol/pulsar/pulsar.h"

static void add_name(struct request *request, const struct topic *topic) {
    if (suits_pulsar(node_name(&topic->node)) && !(topic->flags & TOPIC_INTERNAL))
        out_text(&request->out, NULL, full_name(request, topic));
}

static void add_unless_whole(struct request *request, struct map_node *node) {
    if (!(MAP_ITEM(node, struct topic)->flags & TOPIC_PARTITIONED)) add_name(request, MAP_ITEM(node, struct topic));
}

static void add_if_whole(struct request *request, struct map_node *node) {
    if (MAP_ITEM(node, struct topic)->flags & TOPIC_PARTITIONED) add_name(request, MAP_ITEM(node, struct topic));
}

static void list_names(struct request *request, tour_visit *visit) {
    struct tour *tour = request_state(request, sizeof *tour, NULL);
    query_choice(request, "mode", "PERSISTENT"); /* Only Pulsar's own port knows which channels have producers. */
    if (!request_is_sound(request)) return;
    if (!request->asked.streaming) {
        out_array(&request->out, NULL);
        reply_part(request);
    }
    if (!request->space || tour_topics(request, tour, request->space, visit)) out_end(&request->out);
}

void list_topics(struct request *request) { list_names(request, add_unless_whole); }

static void on_partitioned(struct request *request) { list_names(request, add_if_whole); }

static bool check_free(struct request *request) {
    return (!request->topic || request_fail(request, HTTP_STATUS_CONFLICT, "This topic already exists")) &&
           check_new_name(request, "topic", request->names[0]);
}

static void on_put_topic(struct request *request) {
    struct form form = request_form(request);
    if (json_object_size(form.json) > 0) form_fail(&form, "a topic's properties are not supported");
    if (check_free(request)) topic_open(request->space, request->names[0], TOPIC_KEEPS_CONSUMED);
}

static void on_put_partitions(struct request *request) {
    struct form form = request_form(request);
    int64_t count = json_is_object(form.json) && form_allows(&form, "partitions")
                        ? form_integer(&form, "partitions", 0, 1, PARTITIONS_MAX)
                        : json_integer_value(form.json);
    if (count < 1 || count > PARTITIONS_MAX) form_fail(&form, "the body must be a number from 1 to %d", PARTITIONS_MAX);
    if (check_free(request)) create_partitioned(request, request->names[0], (uint64_t)count);
}

static void answer_partitions(struct request *request, uint64_t count) {
    out_object(&request->out, NULL);
    out_number(&request->out, "partitions", count);
    out_end(&request->out);
}

static void on_no_partitions(struct request *request) { answer_partitions(request, 0); }

static void on_partitions(struct request *request) {
    slice name = request->names[0], whole = partition_whole_name(name);
    bool may_create = query_flag(request, "checkAllowAutoCreation");
    uint64_t count = partitions_configured(&request->http->pulsar->options.partitionings, whole);
    if (!request->topic && !may_create) request_fail(request, HTTP_STATUS_NOT_FOUND, "Topic not found");
    if (!request_is_sound(request)) return;
    if (!request->topic && count > 0 && open_space(request) && !topic_find_recent(request->space, whole))
        create_partitioned(request, whole, count);
    const struct topic *topic = request->space ? topic_find_recent(request->space, name) : NULL;
    if (!request->asked.failed) answer_partitions(request, topic ? partition_count(topic) : 0);
}

static void on_delete_topic(struct request *request) {
    if (!query_flag(request, "force"))
        EACH_PART (part, request->topic)
            if (topic_census(part).consumers > 0)
                request_fail(request, HTTP_STATUS_PRECONDITION_FAILED, "Topic has active producers/subscriptions");
    if (request_is_sound(request) && check_unlocked(request, request->topic)) delete_topic(request, request->topic);
}

static struct topic *first_part(const struct request *request) {
    return partition_count(request->topic) ? partition_of(request->topic, 0) : request->topic;
}

static void on_subscriptions(struct request *request) {
    out_array(&request->out, NULL);
    MAP_EACH (subscription, &first_part(request)->subscriptions, struct subscription)
        out_text(&request->out, NULL, node_name(&subscription->node));
    out_end(&request->out);
}

/* The body is a message's id: -1 for the earliest, the highest for the latest. */
static void on_put_subscription(struct request *request) {
    struct form form = request_form(request);
    if (json_object_size(form_member(&form, "properties")) > 0) form_fail(&form, "'properties' is not supported");
    if (query_flag(request, "replicated")) form_fail(&form, "a subscription cannot be replicated");
    int64_t ledger = form_integer(&form, "ledgerId", INT64_MAX, -1, INT64_MAX),
            entry = form_integer(&form, "entryId", INT64_MAX, -1, INT64_MAX);
    struct subscription *existing = subscription_find(first_part(request), request->names[1]);
    if (existing) {
        subscription_adopt(existing);
        request_fail(request, HTTP_STATUS_CONFLICT, "Subscription already exists for topic");
    }
    if (!check_new_name(request, "subscription", request->names[1])) return;
    EACH_PART (part, request->topic) {
        uint64_t offset = ledger == (int64_t)part->object.id  ? (uint64_t)MAX(entry, 0)
                          : ledger < (int64_t)part->object.id ? 0
                                                              : UINT64_MAX;
        if (!subscription_find(part, request->names[1]))
            subscription_start(part, request->names[1], MIN(offset, part->backlog.end));
    }
}

static bool check_subscription(struct request *request) {
    EACH_PART (part, request->topic)
        if (subscription_find(part, request->names[1])) return check_unlocked(request, request->topic);
    return request_fail(request, HTTP_STATUS_NOT_FOUND, "Subscription not found");
}

#define EACH_SUBSCRIPTION(it, request) \
    EACH_PART (part, (request)->topic) \
        for (struct subscription *it = subscription_find(part, (request)->names[1]); it; it = NULL)

static void on_delete_subscription(struct request *request) {
    if (!query_flag(request, "force"))
        EACH_SUBSCRIPTION (subscription, request)
            if (subscription_census(subscription).consumers > 0)
                request_fail(request, HTTP_STATUS_PRECONDITION_FAILED, "Subscription has active connected consumers");
    if (request_is_sound(request) && check_subscription(request))
        EACH_SUBSCRIPTION (subscription, request) subscription_retire(subscription);
}

/* What consumers hold goes too, as in Pulsar. */
static void on_skip_all(struct request *request) {
    if (!check_subscription(request)) return;
    EACH_SUBSCRIPTION (subscription, request) {
        subscription_purge(subscription);
        if (subscription->dispatcher)
            dispatcher_acknowledge(subscription->dispatcher, 0, subscription->topic->backlog.end);
    }
}

static void on_reset(struct request *request) {
    uint64_t *done = request_state(request, sizeof *done, NULL), time_ms, offset;
    struct reader *reader = &request->visitor.reader;
    if (!parse_u64(request->names[2], &time_ms))
        request_fail(request, HTTP_STATUS_BAD_REQUEST, "the time must be in milliseconds since 1970");
    if (!request_is_sound(request) || !check_subscription(request)) return;
    EACH_SUBSCRIPTION (subscription, request) {
        if (part_at < *done) continue;
        if (!request_read(request, backlog_seek_time(&part->backlog, reader, time_ms, &offset)) ||
            !request_read(request, subscription_jump(subscription, reader, offset)))
            return;
        *done = part_at + 1;
    }
}

static void add_property(void *properties, slice name, slice text) {
    json_object_setn_new(properties, name.ptr, name.len, json_stringn(text.len ? text.ptr : "", text.len));
}

static void show_peeked(struct request *request, const struct entry *entry) {
    struct letter letter = request_letter(request, request->topic, entry);
    json_t *properties = json_object();
    slice key = letter_visit_headers(request->env, &letter, add_property, properties);
    char *text = json_dumps(properties, JSON_COMPACT | JSON_ENSURE_ASCII);
    reply_header(request, "X-Pulsar-Message-ID", "%" PRIu64 ":%" PRIu64, request->topic->object.id, entry->offset);
    reply_header(request, "X-Pulsar-publish-time", "%s", stamp_of(entry->time_ms).text);
    buf_printf(request->env, &request->asked.headers, "X-Pulsar-PROPERTY: %s\r\n", text);
    if (key.len) reply_header(request, "X-Pulsar-partition-key", "%.*s", (int)key.len, key.ptr);
    request->asked.content_type = "application/octet-stream";
    out_plain(&request->out, letter.body);
    free(text);
    json_decref(properties);
}

/* A member of a batch counts, and is shown, as a message of its own. */
static void on_peek(struct request *request) {
    enum { POSITION_MAX = 10000 };
    const struct subscription *subscription = request->subscription;
    struct backlog *backlog = &request->topic->backlog;
    uint64_t position, offset = subscription_next_unfinished(subscription, 0);
    if (!parse_u64(request->names[2], &position) || position < 1 || position > POSITION_MAX) {
        request_fail(request, HTTP_STATUS_BAD_REQUEST, "the position must be from 1 to %d", POSITION_MAX);
        return;
    }
    while (--position > 0 && offset < backlog->end) offset = subscription_next_unfinished(subscription, offset + 1);
    if (offset == backlog->end)
        request_fail(request, HTTP_STATUS_NOT_FOUND, "Message not found");
    else if (request_read(request, backlog_fetch(backlog, &request->visitor.reader, offset, offset + 1, READ_HERE)))
        show_peeked(request, (struct entry[]){backlog_entry(backlog, offset)});
}

/* With no listener named, the client is told the host that it came by, which is known to work. */
static void on_lookup(struct request *request) {
    const struct http *http = request->http;
    slice listener = query_text(request, "listenerName"), host = request_header(request, "host");
    struct address local = conn_local(&request->visitor.conn);
    char plain[300], secure[300];
    if (!listener.len) listener = request_header(request, "x-pulsar-listenername");
    if (!host.len) host = slice_of(local.text);
    const char *colon = memrchr(host.ptr, ':', host.len);
    if (colon && host.ptr[host.len - 1] != ']') host = slice_between(host.ptr, colon);
    uint64_t port, tls_port;
    slice relayed = request_header(request, PULSAR_PORTS_HEADER);
    if (!parse_u64(take_part(&relayed, ' '), &port)) port = http->pulsar_port;
    if (!parse_u64(relayed, &tls_port)) tls_port = http->pulsar_tls_port;
    snprintf(plain, sizeof plain, "pulsar://%.*s:%" PRIu64, SHOWN(host), port);
    snprintf(secure, sizeof secure, "pulsar+ssl://%.*s:%" PRIu64, SHOWN(host), tls_port);
    slice url = listener.len ? advertised_url(&http->pulsar->options, listener) : slice_of(plain);
    if (!url.len && !request_fail(request, HTTP_STATUS_BAD_REQUEST, "there is no listener '%.*s'", SHOWN(listener)))
        return;
    out_object(&request->out, NULL);
    out_text(&request->out, "brokerUrl", url);
    out_text(&request->out, "nativeUrl", url);
    out_text(&request->out, "brokerUrlTls", listener.len ? url : slice_of(secure));
    out_end(&request->out);
}

#define TOPIC "/admin/v2/persistent" IN_SPACE "/{topic}"
#define SUBSCRIPTION TOPIC "/subscription/{name}"
#define HINTS "authoritative getPreciseBacklog subscriptionBacklogSize getEarliestTimeInBacklog excludePublishers"

const struct route pulsar_topic_routes[] = {
    {"GET /lookup/v2/topic/persistent" IN_SPACE "/{name}", RIGHT_READ, on_lookup, "authoritative listenerName",
     IN_ANY_SPACE | ANY_RIGHT},
    {"GET /lookup/v2/topic/non-persistent" IN_SPACE "/{name}", RIGHT_READ, on_lookup, "authoritative listenerName",
     IN_ANY_SPACE | ANY_RIGHT},
    {"GET /admin/v2/non-persistent" IN_SPACE "/{name}/partitions", RIGHT_READ, on_no_partitions,
     "authoritative checkAllowAutoCreation", IN_ANY_SPACE | ANY_RIGHT},
    {"GET /admin/v2/persistent" IN_SPACE, RIGHT_READ, list_topics, "includeSystemTopic"},
    {"GET /admin/v2/persistent" IN_SPACE "/partitioned", RIGHT_READ, on_partitioned, "includeSystemTopic"},
    {"PUT " TOPIC, RIGHT_CONFIGURE, on_put_topic, "authoritative", ADDS | MAY_BE_NEW | OPENS_SPACE},
    {"DELETE " TOPIC, RIGHT_CONFIGURE, on_delete_topic, "authoritative force deleteSchema"},
    {"GET " TOPIC "/partitions", RIGHT_READ, on_partitions, "authoritative checkAllowAutoCreation",
     MAY_BE_NEW | IN_ANY_SPACE | ANY_RIGHT},
    {"PUT " TOPIC "/partitions", RIGHT_CONFIGURE, on_put_partitions, "createLocalTopicOnly",
     ADDS | MAY_BE_NEW | OPENS_SPACE},
    {"DELETE " TOPIC "/partitions", RIGHT_CONFIGURE, on_delete_topic, "authoritative force deleteSchema"},
    {"GET " TOPIC "/stats", RIGHT_READ, on_stats, HINTS " excludeConsumers"},
    {"GET " TOPIC "/partitioned-stats", RIGHT_READ, on_partitioned_stats, HINTS " excludeConsumers perPartition"},
    {"GET " TOPIC "/subscriptions", RIGHT_READ, on_subscriptions, "authoritative"},
    {"PUT " SUBSCRIPTION, RIGHT_CONFIGURE, on_put_subscription, "authoritative replicated", ADDS},
    {"DELETE " SUBSCRIPTION, RIGHT_CONFIGURE, on_delete_subscription, "authoritative force"},
    {"POST " SUBSCRIPTION "/skip_all", RIGHT_CONFIGURE, on_skip_all, "authoritative"},
    {"POST " SUBSCRIPTION "/resetcursor/{time}", RIGHT_CONFIGURE, on_reset, "authoritative"},
    {"GET " TOPIC "/subscription/{subscription}/position/{position}", RIGHT_READ, on_peek, "authoritative"},
    {0},
};
