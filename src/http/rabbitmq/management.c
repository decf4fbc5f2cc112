/* management.c: what monitors and autoscalers ask of RabbitMQ, and the plain ways to declare and delete. */
#include "base/regex.h"
#include "base/version.h"
#include "core/declaring.h"
#include "core/steering.h"
#include "http/rabbitmq/rabbitmq.h"

#define NODE "weir@localhost"
enum { PAGE_SIZE_MAX = 500 };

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

static void show_queue(struct writer *out, struct queue *queue) {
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

static struct queue *find_queue(struct request *request) {
    if (!request->topic->queue)
        request_fail(request, HTTP_STATUS_NOT_FOUND, "the topic '%.*s' is no queue", SHOWN(request->names[0]));
    return request->topic->queue;
}

static void on_queue(struct request *request) {
    if (find_queue(request)) show_queue(&request->out, request->topic->queue);
}

/* Items come in no order, but in the same one for each page while none are added or removed. */
struct roll {
    struct tour tour;
    uint64_t page, page_size, total;
    struct window window;
    struct regex *regex;
};

static void free_roll(struct request *request, void *roll) { regex_free(request->env, ((struct roll *)roll)->regex); }

static bool roll_takes(struct request *request, struct map_node *node) {
    struct roll *roll = request->asked.state;
    roll->total++;
    return (roll->regex ? regex_finds(roll->regex, node_name(node))
                        : contains_letters(node_name(node), query_text(request, "name"))) &&
           window_takes(&roll->window);
}

static bool begin_roll(struct request *request, struct roll *roll) {
    roll->page = query_number(request, "page", 0, 1, UINT32_MAX);
    roll->page_size = query_number(request, "page_size", PAGE_DEFAULT, 1, PAGE_SIZE_MAX);
    roll->window = roll->page ? (struct window){(roll->page - 1) * roll->page_size, roll->page * roll->page_size}
                              : (struct window){0, UINT64_MAX};
    if (query_flag(request, "use_regex"))
        roll->regex = regex_new(request->env, query_text(request, "name"), &request->asked.fault);
    if (query_text(request, "sort").len)
        request_fail(request, HTTP_STATUS_BAD_REQUEST, "'sort' is not supported here; /v1/topics has it");
    if (!request_is_sound(request)) return false;
    if (roll->page) out_object(&request->out, NULL);
    out_array(&request->out, roll->page ? "items" : NULL);
    reply_part(request);
    return true;
}

static void call_roll(struct request *request, size_t map_at, tour_visit *visit) {
    struct roll *roll = request_state(request, sizeof *roll, free_roll);
    struct writer *out = &request->out;
    if (!request->asked.streaming && !begin_roll(request, roll)) return;
    if (!tour_on(request, &roll->tour, named_vhost(request), map_at, visit)) return;
    out_end(out);
    if (!roll->page) return;
    uint64_t seen = roll->window.seen;
    out_number(out, "page", roll->page);
    out_number(out, "page_size", roll->page_size);
    out_number(out, "page_count", howmany(seen, roll->page_size));
    out_number(out, "item_count", MIN(seen, roll->window.to) - MIN(seen, roll->window.from));
    out_number(out, "filtered_count", seen);
    out_number(out, "total_count", roll->total);
    out_end(out);
}

static void roll_queue(struct request *request, struct map_node *node) {
    struct queue *queue = MAP_ITEM(node, struct topic)->queue;
    if (queue && roll_takes(request, node)) show_queue(&request->out, queue);
}

static void show_exchange(struct writer *out, const struct exchange *exchange) {
    out_object(out, NULL);
    out_vhost(out, "vhost", exchange->space);
    out_exchange(out, exchange);
    out_end(out);
}

static void roll_exchange(struct request *request, struct map_node *node) {
    if (roll_takes(request, node)) show_exchange(&request->out, MAP_ITEM(node, struct exchange));
}

static void roll_policy(struct request *request, struct map_node *node) {
    if (roll_takes(request, node)) export_policy(request, node);
}

static void on_queues(struct request *request) { call_roll(request, offsetof(struct namespace, topics), roll_queue); }

static void on_policies(struct request *request) {
    call_roll(request, offsetof(struct namespace, policies), roll_policy);
}

static void on_exchanges(struct request *request) {
    exchanges_provide(request->space);
    call_roll(request, offsetof(struct namespace, exchanges), roll_exchange);
}

static void on_exchange(struct request *request) { show_exchange(&request->out, request->exchange); }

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

static void on_vhosts(struct request *request) {
    out_array(&request->out, NULL);
    export_vhosts(request);
    out_end(&request->out);
}

static void on_put_vhost(struct request *request) {
    struct form form = request_form(request);
    form_allows(&form, "description tags");
    if (!request_is_sound(request) || request->space || !open_space(request)) return;
    request->asked.status = HTTP_STATUS_CREATED;
}

static void on_put_queue(struct request *request) {
    struct form form = request_form(request);
    form_allows(&form, "name vhost node durable auto_delete arguments");
    answer_with(request, declare_queue(request->space, request->names[0], &form));
}

static void on_delete_queue(struct request *request) {
    if (find_queue(request) && check_unlocked(request, request->topic)) queue_delete(request->topic->queue);
}

static void on_purge(struct request *request) {
    const struct queue *queue = find_queue(request);
    if (queue && !queue->dispatcher) request_fail(request, HTTP_STATUS_BAD_REQUEST, "a stream cannot be purged");
    if (queue && queue->dispatcher && check_unlocked(request, request->topic)) dispatcher_purge(queue->dispatcher);
}

static void on_put_exchange(struct request *request) {
    struct form form = request_form(request);
    form_allows(&form, "name vhost type durable auto_delete internal arguments");
    answer_with(request, declare_exchange(request->space, request->names[0], &form));
}

static void on_delete_exchange(struct request *request) { delete_exchange(request, request->exchange); }

static void on_bind(struct request *request) {
    struct form form = request_form(request);
    if (!slice_is(request->names[1], "q") && !slice_is(request->names[1], "e"))
        request_fail(request, HTTP_STATUS_NOT_FOUND, "a binding leads to q/QUEUE or e/EXCHANGE");
    form_allows(&form, "routing_key arguments");
    if (!request_is_sound(request)) return;
    json_object_set_new(form.json, "destination", json_stringn(request->names[2].ptr, request->names[2].len));
    json_object_set_new(form.json, "destination_type",
                        json_string(slice_is(request->names[1], "q") ? "queue" : "exchange"));
    enum http_status status = change_binding_of(request->exchange, &form, true);
    answer_with(request, status == HTTP_STATUS_NO_CONTENT ? HTTP_STATUS_CREATED : status);
}

/* These ask for fewer or more figures, and change none. */
#define HINTS "columns sort disable_stats enable_queue_totals lengths_age lengths_incr msg_rates_age msg_rates_incr"
#define ROLL HINTS " page page_size pagination name use_regex"

const struct route rabbitmq_routes[] = {
    {"GET /api/overview", RIGHT_READ, on_overview, HINTS},
    {"GET /api/nodes", RIGHT_READ, on_nodes, HINTS},
    {"GET /api/whoami", RIGHT_READ, on_whoami},
    {"GET /api/health/checks/alarms", RIGHT_READ, on_alarms},
    {"GET /api/health/checks/local-alarms", RIGHT_READ, on_alarms},
    {"GET /api/health/checks/ready-to-serve-clients", RIGHT_READ, on_ready},
    {"GET /api/aliveness-test/{vhost}", RIGHT_READ, on_aliveness},
    {"GET /api/definitions", RIGHT_ADMIN, on_export, "download"},
    {"GET /api/definitions/{vhost}", RIGHT_ADMIN, on_export, "download"},
    {"POST /api/definitions", RIGHT_ADMIN, on_import, NULL, ADDS | TAKES_MESSAGES},
    {"POST /api/definitions/{vhost}", RIGHT_ADMIN, on_import, NULL, ADDS | TAKES_MESSAGES | OPENS_SPACE},
    {"GET /api/vhosts", RIGHT_READ, on_vhosts, HINTS},
    {"PUT /api/vhosts/{vhost}", RIGHT_ADMIN, on_put_vhost, NULL, ADDS | IN_ANY_SPACE},
    {"DELETE /api/vhosts/{vhost}", RIGHT_ADMIN, delete_namespace},
    {"GET /api/queues", RIGHT_READ, on_queues, ROLL},
    {"GET /api/queues/{vhost}", RIGHT_READ, on_queues, ROLL},
    {"GET /api/queues/{vhost}/{topic}", RIGHT_READ, on_queue, HINTS},
    {"PUT /api/queues/{vhost}/{topic}", RIGHT_CONFIGURE, on_put_queue, NULL, ADDS | MAY_BE_NEW},
    {"DELETE /api/queues/{vhost}/{topic}", RIGHT_CONFIGURE, on_delete_queue},
    {"DELETE /api/queues/{vhost}/{topic}/contents", RIGHT_CONFIGURE, on_purge},
    {"GET /api/exchanges", RIGHT_READ, on_exchanges, ROLL},
    {"GET /api/exchanges/{vhost}", RIGHT_READ, on_exchanges, ROLL},
    {"GET /api/exchanges/{vhost}/{exchange}", RIGHT_READ, on_exchange, HINTS},
    {"PUT /api/exchanges/{vhost}/{exchange}", RIGHT_CONFIGURE, on_put_exchange, NULL, ADDS | MAY_BE_NEW},
    {"DELETE /api/exchanges/{vhost}/{exchange}", RIGHT_CONFIGURE, on_delete_exchange},
    {"POST /api/bindings/{vhost}/e/{exchange}/{kind}/{destination}", RIGHT_CONFIGURE, on_bind, NULL,
     ADDS | CHECKS_ITS_FORM},
    {"GET /api/policies", RIGHT_READ, on_policies, ROLL},
    {"GET /api/policies/{vhost}", RIGHT_READ, on_policies, ROLL},
    {"GET /api/policies/{vhost}/{policy}", RIGHT_READ, get_policy},
    {"PUT /api/policies/{vhost}/{policy}", RIGHT_ADMIN, put_policy},
    {"DELETE /api/policies/{vhost}/{policy}", RIGHT_ADMIN, delete_policy},
    {0},
};
