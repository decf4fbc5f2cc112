/* topics.c: topics, and the namespaces that they are in. */
#include "core/declaring.h"
#include "core/partitions.h"
#include "core/queue/redrive.h"
#include "core/steering.h"
#include "http/v1/v1.h"

enum { REDRIVEN_PER_TURN = 256 };

void out_census(struct writer *out, struct census census, uint64_t age_ms) {
    out_number(out, "backlog", census.backlog);
    out_number(out, "ready", census.ready);
    out_number(out, "delayed", census.delayed);
    out_number(out, "pending", census.pending);
    out_number(out, "consumers", census.consumers);
    out_number(out, "oldest_age_ms", age_ms);
    out_number(out, "delivered", census.tally.delivered);
    out_number(out, "redelivered", census.tally.redelivered);
    out_number(out, "acknowledged", census.tally.acknowledged);
    out_number(out, "dead_lettered", census.tally.dead_lettered);
    out_number(out, "dropped", census.tally.dropped);
}

/* Pulsar's clients subscribe to the partitions, so that is where a partitioned topic's backlog is. */
static struct census census_with_partitions(const struct topic *topic) {
    struct census sum = topic_census(topic);
    for (uint64_t i = partition_count(topic); i-- > 0;) {
        const struct topic *partition = partition_find(topic, i);
        if (partition) census_add(&sum, topic_census(partition));
    }
    return sum;
}

static uint64_t age_with_partitions(const struct topic *topic) {
    uint64_t oldest_ms = topic_age_ms(topic);
    for (uint64_t i = partition_count(topic); i-- > 0;) {
        const struct topic *partition = partition_find(topic, i);
        uint64_t age_ms = partition ? topic_age_ms(partition) : 0;
        oldest_ms = MAX(oldest_ms, age_ms);
    }
    return oldest_ms;
}

static void show_topic(struct request *request, struct map_node *node) {
    const struct topic *topic = MAP_ITEM(node, struct topic);
    struct writer *out = &request->out;
    out_object(out, NULL);
    out_text(out, "name", node_name(node));
    out_word(out, "kind", topic_kind_names[topic_kind(topic)]);
    out_flag(out, "durable", !topic->object.unit.transient);
    out_flag(out, "dead_letters", topic_holds_dead_letters(topic));
    out_number(out, "partitions", partition_count(topic));
    out_number(out, "messages", topic->backlog.length);
    out_number(out, "bytes", topic->backlog.bytes);
    out_number(out, "first_offset", topic->backlog.first);
    out_number(out, "published", topic->backlog.end);
    out_number(out, "subscriptions", topic->subscriptions.count);
    out_census(out, census_with_partitions(topic), age_with_partitions(topic));
    if (topic_policy(topic)) out_text(out, "policy", node_name(&topic_policy(topic)->node));
    if (topic->queue) {
        out_object(out, "queue");
        out_word(out, "type", queue_type_names[topic->queue->policy.type]);
        out_flag(out, "exclusive", topic->queue->flags & QUEUE_EXCLUSIVE);
        out_flag(out, "auto_delete", topic->queue->flags & QUEUE_AUTO_DELETE);
        out_table(out, "arguments", topic->queue->arguments);
        out_end(out);
    }
    out_end(out);
}

struct topic_query {
    enum { BY_NAME, BY_BACKLOG, BY_MESSAGES, BY_BYTES, BY_CONSUMERS, BY_AGE, BY_PUBLISHED } order;
    unsigned kind; /* One more than it, or 0 for any. */
    bool only_dead_letters;
};

static bool rank_topic(struct map_node *node, const void *context, uint64_t *rank) {
    const struct topic *topic = MAP_ITEM(node, struct topic);
    const struct topic_query *query = context;
    if (query->kind && topic_kind(topic) != query->kind - 1) return false;
    if (query->only_dead_letters && !topic_holds_dead_letters(topic)) return false;
    switch (query->order) {
    case BY_NAME: break;
    case BY_BACKLOG: *rank = census_with_partitions(topic).backlog; break;
    case BY_MESSAGES: *rank = topic->backlog.length; break;
    case BY_BYTES: *rank = topic->backlog.bytes; break;
    case BY_CONSUMERS: *rank = census_with_partitions(topic).consumers; break;
    case BY_PUBLISHED: *rank = topic->backlog.end; break;
    case BY_AGE: { /* By the time itself, which stands still between turns and pages. */
        uint64_t age_ms = age_with_partitions(topic);
        *rank = age_ms ? NEVER - (topic_broker(topic)->env->now_ms - age_ms) : 0;
    }
    }
    return true;
}

static void show_list(struct request *request, struct map_node *node) {
    const struct deque *list = MAP_ITEM(node, struct deque);
    struct writer *out = &request->out;
    out_object(out, NULL);
    out_text(out, "name", node_name(node));
    out_word(out, "kind", "list");
    out_number(out, "database", list->key->database->number);
    out_flag(out, "durable", true);
    out_flag(out, "dead_letters", false);
    out_number(out, "partitions", 0);
    out_number(out, "messages", list->value.length);
    out_number(out, "bytes", deque_bytes(list));
    out_number(out, "first_offset", 0);
    out_number(out, "published", 0);
    out_number(out, "subscriptions", 0);
    out_census(out, (struct census){.backlog = list->value.length, .ready = list->value.length}, 0);
    out_end(out);
}

static bool rank_list(struct map_node *node, const void *context, uint64_t *rank) {
    const struct deque *list = MAP_ITEM(node, struct deque);
    const struct topic_query *query = context;
    if (query->order == BY_BACKLOG || query->order == BY_MESSAGES) *rank = list->value.length;
    if (query->order == BY_BYTES) *rank = deque_bytes(list);
    return true;
}

/* Redis's lists are not topics, but are where its job frameworks keep their backlogs. */
static void on_topics(struct request *request) {
    struct topic_query query = {query_choice(request, "sort", "name backlog messages bytes consumers age published"),
                                query_choice(request, "kind", "any queue stream topic list"),
                                query_flag(request, "dead_letters")};
    const struct keyspace *keyspace = request->http->keyspace;
    struct listing listings[1 + DATABASE_COUNT] = {{&request->space->topics, show_topic, rank_topic, &query}};
    if (request->space == keyspace->space && !query.only_dead_letters && (!query.kind || query.kind > TOPIC_KINDS))
        for (const struct database *database = keyspace->databases; listings->more < DATABASE_COUNT; database++)
            listings[++listings->more] = (struct listing){&database->lists, show_list, rank_list, &query};
    list_page(request, listings);
}

static void on_topic(struct request *request) { show_topic(request, &request->topic->node); }

static enum http_status declare_log(struct request *request, const struct form *form, enum topic_kind kind) {
    uint64_t partitions = (uint64_t)form_integer(form, "partitions", 0, 0, PARTITIONS_MAX);
    const struct topic *topic = request->topic;
    if (!form_allows(form, kind == KIND_TOPIC ? "kind partitions" : "kind") || !form_is_sound(form))
        return HTTP_STATUS_BAD_REQUEST;
    if (topic && (topic_kind(topic) != kind || partition_count(topic) != partitions)) {
        form_fail(form, "'%.*s' is already there, of another kind or with other partitions", SHOWN(request->names[0]));
        return HTTP_STATUS_CONFLICT;
    }
    if (topic) return HTTP_STATUS_NO_CONTENT;
    if (!check_new_name(request, "topic", request->names[0]) ||
        (partitions && !create_partitioned(request, request->names[0], partitions)))
        return HTTP_STATUS_BAD_REQUEST; /* The request has failed already, and that is its reply. */
    if (!partitions) topic_open(request->space, request->names[0], kind == KIND_TOPIC ? TOPIC_KEEPS_CONSUMED : 0);
    return HTTP_STATUS_CREATED;
}

static void on_put_topic(struct request *request) {
    struct form form = request_form(request);
    slice name = form_text(&form, "kind");
    enum topic_kind kind = KIND_QUEUE;
    while (name.ptr && kind < TOPIC_KINDS && !slice_equal(name, slice_of(topic_kind_names[kind]))) kind++;
    if (kind == TOPIC_KINDS) form_fail(&form, "'kind' must be queue, stream or topic");
    if (kind == KIND_QUEUE) form_allows(&form, "kind durable auto_delete arguments");
    if (request_is_sound(request))
        answer_with(request, kind == KIND_QUEUE ? declare_queue(request->space, request->names[0], &form)
                                                : declare_log(request, &form, kind));
}

static void on_delete_topic(struct request *request) {
    if (check_unlocked(request, request->topic)) delete_topic(request, request->topic);
}

static void answer_count(struct request *request, const char *name, uint64_t count) {
    out_object(&request->out, NULL);
    out_number(&request->out, name, count);
    out_end(&request->out);
}

static uint64_t empty_topic(struct topic *topic) {
    return topic_trim(topic, topic->backlog.end, UINT64_MAX, REMOVE_WITH_PENDING);
}

/* Partitions hold the same messages as their whole, so each is counted once. */
static uint64_t empty_with_partitions(struct topic *topic) {
    uint64_t in_partitions = 0, in_whole = empty_topic(topic);
    for (uint64_t i = 0; i < partition_count(topic); i++) in_partitions += empty_topic(partition_of(topic, i));
    return MAX(in_whole, in_partitions);
}

static void on_purge(struct request *request) {
    struct topic *topic = request->topic;
    if (!find_subscription(request) || !check_unlocked(request, topic)) return;
    if (!request->subscription && topic->queue && topic->queue->dispatcher)
        request->subscription = topic->queue->dispatcher->subscription;
    answer_count(request, "purged",
                 request->subscription ? subscription_purge(request->subscription) : empty_with_partitions(topic));
}

struct redriving {
    bool has_begun;
    uint64_t from, to, limit;
    struct redriven sum;
};

static void on_redrive(struct request *request) {
    struct redriving *job = request_state(request, sizeof *job, NULL);
    struct backlog *backlog = &request->topic->backlog;
    if (!job->has_begun) {
        *job = (struct redriving){true, query_number(request, "from", 0, 0, INT64_MAX),
                                  MIN(backlog->end, query_number(request, "to", NEVER - 1, 0, INT64_MAX) + 1),
                                  query_number(request, "limit", NEVER, 1, INT64_MAX)};
    }
    /* A letter says itself where it came from, so it could lead anywhere. */
    if (!request_is_sound(request) || !check_right_on_all(request, CAN_READ | CAN_WRITE)) return;
    uint64_t from = backlog_next(backlog, MIN(job->from, backlog->end));
    if (from < MIN(job->to, backlog->end) && job->sum.moved < job->limit) {
        uint64_t to = from + MIN(MIN((uint64_t)REDRIVEN_PER_TURN, job->limit - job->sum.moved), job->to - from);
        to = MAX(from + 1, backlog_skip_bytes(backlog, from, MIN(to, backlog->end), BYTES_PER_TURN));
        if (!request_read(request, backlog_fetch(backlog, &request->visitor.reader, from, to, READ_ONWARD))) return;
        struct redriven redriven = redrive(request->topic, from, to);
        job->sum.moved += redriven.moved;
        job->sum.left += redriven.left;
        job->from = to;
        request_yield(request);
        return;
    }
    out_object(&request->out, NULL);
    out_number(&request->out, "moved", job->sum.moved);
    out_number(&request->out, "left", job->sum.left);
    out_end(&request->out);
}

static void show_namespace(struct request *request, struct map_node *node) {
    const struct namespace *space = MAP_ITEM(node, struct namespace);
    out_object(&request->out, NULL);
    out_text(&request->out, "name", node_name(node));
    out_number(&request->out, "topics", space->topics.count);
    out_number(&request->out, "exchanges", space->exchanges.count);
    out_end(&request->out);
}

static bool is_listed(struct map_node *node, const void *context, uint64_t *rank) {
    (void)context;
    *rank = 0;
    return !MAP_ITEM(node, struct namespace)->deleted;
}

static void on_namespaces(struct request *request) {
    list_page(request, &(struct listing){&request_broker(request)->namespaces, show_namespace, is_listed});
}

static void on_namespace(struct request *request) { show_namespace(request, &request->space->node); }

const struct route topic_routes[] = {
    {"GET /v1/topics", RIGHT_READ, on_topics, "namespace search sort kind dead_letters " PAGED},
    {"GET /v1/topics/{topic}", RIGHT_READ, on_topic, "namespace"},
    {"PUT /v1/topics/{topic}", RIGHT_CONFIGURE, on_put_topic, "namespace", ADDS | MAY_BE_NEW | OPENS_SPACE},
    {"DELETE /v1/topics/{topic}", RIGHT_CONFIGURE, on_delete_topic, "namespace"},
    {"POST /v1/topics/{topic}/purge", RIGHT_CONFIGURE, on_purge, "namespace subscription"},
    {"POST /v1/topics/{topic}/redrive", RIGHT_CONFIGURE, on_redrive, "namespace from to limit"},
    {"GET /v1/namespaces", RIGHT_READ, on_namespaces, "search " PAGED},
    {"GET /v1/namespaces/{namespace}", RIGHT_READ, on_namespace},
    {"PUT /v1/namespaces/{namespace}", RIGHT_ADMIN, on_namespace, NULL, ADDS | OPENS_SPACE},
    {"DELETE /v1/namespaces/{namespace}", RIGHT_ADMIN, delete_namespace},
    {0},
};
