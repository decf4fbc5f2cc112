/* management.c: listing, declaring and deleting vhosts, queues, exchanges and bindings. */
#include "base/regex.h"
#include "core/declaring.h"
#include "core/steering.h"
#include "http/rabbitmq/rabbitmq.h"

enum { PAGE_SIZE_MAX = 500 };

static struct queue *find_queue(struct request *request) {
    if (!request->topic->queue)
        request_fail(request, HTTP_STATUS_NOT_FOUND, "the topic '%.*s' is no queue", SHOWN(request->names[0]));
    return request->topic->queue;
}

static void on_queue(struct request *request) {
    if (find_queue(request)) out_queue(&request->out, request->topic->queue);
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
    if (queue && roll_takes(request, node)) out_queue(&request->out, queue);
}

static void roll_exchange(struct request *request, struct map_node *node) {
    if (roll_takes(request, node)) out_vhost_exchange(&request->out, MAP_ITEM(node, struct exchange));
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

static void on_exchange(struct request *request) { out_vhost_exchange(&request->out, request->exchange); }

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

#define ROLL HINTS " sort page page_size pagination name use_regex"

const struct route rabbitmq_routes[] = {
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
