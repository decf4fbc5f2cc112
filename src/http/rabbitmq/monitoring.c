/* monitoring.c: the figures that monitors and autoscalers ask of RabbitMQ, and its health checks. */
#include "base/version.h"
#include "http/rabbitmq/rabbitmq.h"

#define NODE "weir@localhost"

static void out_rated(struct writer *out, const char *name, const char *details, uint64_t count, double rate) {
    out_number(out, name, count);
    out_object(out, details);
    out_real(out, "rate", rate);
    out_end(out);
}

static void out_lengths(struct writer *out, struct census census) {
    out_number(out, "messages", census.backlog);
    out_number(out, "messages_ready", census.ready + census.delayed);
    out_number(out, "messages_unacknowledged", census.pending);
}

static void out_message_stats(struct writer *out, uint64_t published, struct tally tally, struct meter *meters[3]) {
    uint64_t now_ms = out->env->now_ms;
    double delivery_rate = meter_read(meters[1], tally.delivered, now_ms);
    out_object(out, "message_stats");
    out_rated(out, "publish", "publish_details", published, meter_read(meters[0], published, now_ms));
    out_rated(out, "deliver", "deliver_details", tally.delivered, delivery_rate);
    out_rated(out, "deliver_get", "deliver_get_details", tally.delivered, delivery_rate);
    out_rated(out, "ack", "ack_details", tally.acknowledged, meter_read(meters[2], tally.acknowledged, now_ms));
    out_number(out, "redeliver", tally.redelivered);
    out_end(out);
}

static struct census queue_census(const struct queue *queue) {
    uint64_t length = queue->topic->backlog.length;
    return queue->dispatcher ? subscription_census(queue->dispatcher->subscription)
                             : (struct census){length, length, .consumers = queue->receiver_count};
}

void out_queue(struct writer *out, struct queue *queue) {
    const struct named_policy *policy = topic_policy(queue->topic);
    struct subscription *own = queue->dispatcher ? queue->dispatcher->subscription : NULL;
    struct census census = queue_census(queue);
    struct meter idle = {0};
    out_object(out, NULL);
    out_queue_declaration(out, queue);
    out_flag(out, "exclusive", queue->flags & QUEUE_EXCLUSIVE);
    out_word(out, "node", NODE);
    out_word(out, "state", "running");
    if (policy) out_text(out, "policy", node_name(&policy->node));
    out_table(out, "effective_policy_definition", policy ? policy->terms.definition : S(""));
    out_number(out, "consumers", census.consumers);
    out_number(out, "message_bytes", queue->topic->backlog.bytes);
    out_lengths(out, census);
    out_message_stats(out, queue->topic->backlog.end, census.tally,
                      (struct meter *[]){&queue->topic->append_meter, own ? &own->delivery_meter : &idle,
                                         own ? &own->acknowledgement_meter : &idle});
    out_end(out);
}

struct overview {
    struct tour tour;
    struct census census;
    uint64_t queues;
};

static void add_to_overview(struct request *request, struct map_node *node) {
    struct overview *overview = request->asked.state;
    const struct queue *queue = MAP_ITEM(node, struct topic)->queue;
    overview->queues += queue != NULL;
    if (queue) census_add(&overview->census, queue_census(queue));
}

static void on_overview(struct request *request) {
    struct overview *overview = request_state(request, sizeof *overview, NULL);
    struct broker *broker = request_broker(request);
    struct meter *meters = request->http->meters;
    struct writer *out = &request->out;
    uint64_t exchanges = 0;
    if (!tour_topics(request, &overview->tour, NULL, add_to_overview)) return;
    MAP_EACH (space, &broker->namespaces, struct namespace) exchanges += space->exchanges.count;
    out_object(out, NULL);
    out_word(out, "product_name", "weir");
    out_word(out, "product_version", WEIR_VERSION);
    out_word(out, "rabbitmq_version", RABBITMQ_VERSION);
    out_word(out, "management_version", RABBITMQ_VERSION);
    out_word(out, "cluster_name", "weir");
    out_word(out, "node", NODE);
    out_object(out, "object_totals");
    out_number(out, "connections", request->http->net->conn_count);
    out_number(out, "consumers", overview->census.consumers);
    out_number(out, "exchanges", exchanges);
    out_number(out, "queues", overview->queues);
    out_end(out);
    out_object(out, "queue_totals");
    out_lengths(out, overview->census);
    out_end(out);
    out_message_stats(out, broker->stats.appended,
                      (struct tally){broker->stats.delivered, broker->stats.redelivered, broker->stats.acknowledged},
                      (struct meter *[]){&meters[0], &meters[1], &meters[2]});
    out_end(out);
}

static void on_nodes(struct request *request) {
    struct broker *broker = request_broker(request);
    struct writer *out = &request->out;
    out_array(out, NULL);
    out_object(out, NULL);
    out_word(out, "name", NODE);
    out_flag(out, "running", true);
    out_number(out, "uptime", request->env->now_ms - MIN(request->env->now_ms, request->http->started_ms));
    out_number(out, "mem_used", request->env->memory_used);
    out_number(out, "mem_limit", broker->options.memory_limit);
    out_flag(out, "mem_alarm", broker_memory_full(broker));
    out_flag(out, "disk_free_alarm", space_is_low(&broker->store));
    out_number(out, "disk_free", broker->store.space.free);
    out_json(out, "partitions", S("[]"));
    out_end(out);
    out_end(out);
}

static void on_ready(struct request *request) { out_json(&request->out, NULL, S("{\"status\":\"ok\"}")); }

static void on_aliveness(struct request *request) {
    await_a_commit(request);
    on_ready(request);
}

static void on_alarms(struct request *request) {
    struct broker *broker = request_broker(request);
    bool is_full = broker_memory_full(broker), is_low = space_is_low(&broker->store);
    if (!is_full && !is_low) {
        on_ready(request);
        return;
    }
    request->asked.status = HTTP_STATUS_SERVICE_UNAVAILABLE;
    out_object(&request->out, NULL);
    out_word(&request->out, "status", "failed");
    out_word(&request->out, "reason", is_low ? "the disk is low" : "memory is full");
    out_end(&request->out);
}

/* With no users, anyone is an administrator under the name that they give. */
static void on_whoami(struct request *request) {
    slice login = request_basic_login(request);
    out_object(&request->out, NULL);
    out_text(&request->out, "name",
             request_login(request)->user ? login_name(request_login(request))
             : login.len                  ? take_part(&login, ':')
                                          : S("guest"));
    out_json(&request->out, "tags",
             login_is_admin(request_login(request)) ? S("[\"administrator\"]") : S("[\"management\"]"));
    out_end(&request->out);
}

const struct route rabbitmq_monitoring_routes[] = {
    {"GET /api/overview", RIGHT_READ, on_overview, HINTS},
    {"GET /api/nodes", RIGHT_READ, on_nodes, HINTS},
    {"GET /api/whoami", RIGHT_READ, on_whoami},
    {"GET /api/health/checks/alarms", RIGHT_READ, on_alarms},
    {"GET /api/health/checks/local-alarms", RIGHT_READ, on_alarms},
    {"GET /api/health/checks/ready-to-serve-clients", RIGHT_READ, on_ready},
    {"GET /api/aliveness-test/{vhost}", RIGHT_READ, on_aliveness},
    {0},
};
