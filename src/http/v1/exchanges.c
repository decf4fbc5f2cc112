/* exchanges.c: exchanges, bindings, and where a key would lead. */
#include "core/routing/post.h"
#include "http/v1/v1.h"

enum { EXPLAINED_MAX = 1000 };

void out_exchange(struct writer *out, const struct exchange *exchange) {
    out_text(out, "name", node_name(&exchange->node));
    out_word(out, "type", exchange_type_names[exchange->type]);
    out_flag(out, "durable", exchange->flags & EXCHANGE_DURABLE);
    out_flag(out, "auto_delete", exchange->flags & EXCHANGE_AUTO_DELETE);
    out_flag(out, "internal", exchange->flags & EXCHANGE_INTERNAL);
    out_table(out, "arguments", exchange->arguments);
}

static void show_exchange(struct request *request, struct map_node *node) {
    const struct exchange *exchange = MAP_ITEM(node, struct exchange);
    out_object(&request->out, NULL);
    out_exchange(&request->out, exchange);
    out_number(&request->out, "bindings", exchange->bindings.count);
    if (exchange->alternate.type) out_text(&request->out, "alternate", exchange->alternate.bytes);
    out_end(&request->out);
}

static void on_exchanges(struct request *request) {
    exchanges_provide(request->space);
    list_page(request, &(struct listing){&request->space->exchanges, show_exchange});
}

static void on_exchange(struct request *request) { show_exchange(request, &request->exchange->node); }

static void on_put_exchange(struct request *request) {
    struct form form = request_form(request);
    form_allows(&form, "type durable auto_delete internal arguments");
    answer_with(request, declare_exchange(request->space, request->names[0], &form));
}

static void on_delete_exchange(struct request *request) { delete_exchange(request, request->exchange); }

static bool leads_to_exchange(const struct binding *binding) {
    return binding->destination->object.unit.class == &exchange_class;
}

static slice destination_of(const struct binding *binding) {
    struct destination *to = binding->destination;
    return leads_to_exchange(binding) ? node_name(&CONTAINER_OF(to, struct exchange, as_destination)->node)
                                      : queue_name(CONTAINER_OF(to, struct queue, as_destination));
}

void out_binding(struct writer *out, const struct binding *binding) {
    out_text(out, "source", node_name(&binding->source->node));
    out_text(out, "destination", destination_of(binding));
    out_word(out, "destination_type", leads_to_exchange(binding) ? "exchange" : "queue");
    out_text(out, "routing_key", binding->key);
    out_table(out, "arguments", binding->arguments);
}

static void show_binding(struct request *request, struct map_node *node) {
    out_object(&request->out, NULL);
    out_binding(&request->out, MAP_ITEM(node, struct binding));
    out_end(&request->out);
}

/* The oldest first, of those whose destinations may be read: to know a reply queue's name is to be let send to it. */
static bool rank_binding(struct map_node *node, const void *context, uint64_t *rank) {
    const struct binding *binding = MAP_ITEM(node, struct binding);
    *rank = ~binding->object.id;
    return login_may_in(context, node_name(&binding->source->space->node), CAN_READ, destination_of(binding));
}

static void on_bindings(struct request *request) {
    list_page(request,
              &(struct listing){&request->exchange->bindings, show_binding, rank_binding, request_login(request)});
}

static void on_topic_bindings(struct request *request) {
    struct window window;
    if (!window_open(request, &window)) return;
    if (request->topic->queue)
        LIST_EACH (binding, &request->topic->queue->as_destination.bindings, struct binding, link)
            if (window_takes(&window)) show_binding(request, &binding->node);
    window_close(request, &window);
}

static void on_change_binding(struct request *request) {
    struct form form = request_form(request);
    form_allows(&form, "source destination destination_type routing_key arguments");
    if (form_member(&form, "source") && !slice_equal(form_text(&form, "source"), request->names[0]))
        form_fail(&form, "'source' is not the exchange in the path");
    answer_with(request, change_binding_of(request->exchange, &form, request->parser.method == HTTP_POST));
}

static void out_hops(struct writer *out, const struct buf *hops) {
    const struct hop *hop = BUF_ITEMS(hops, struct hop);
    size_t count = MIN(BUF_COUNT(hops, struct hop), (size_t)EXPLAINED_MAX);
    out_array(out, "bindings");
    for (size_t i = 0; i < count; i++) {
        if (!hop[i].binding) continue;
        out_object(out, NULL);
        out_binding(out, hop[i].binding);
        out_end(out);
    }
    out_end(out);
    out_array(out, "alternates");
    for (size_t i = 0; i < count; i++) {
        if (hop[i].binding) continue;
        out_object(out, NULL);
        out_text(out, "source", node_name(&hop[i].source->node));
        out_text(out, "destination", hop[i].source->alternate.bytes);
        out_end(out);
    }
    out_end(out);
}

static void explain(struct request *request, const struct posting *posting) {
    struct writer *out = &request->out;
    const struct buf *exchanges = &request_broker(request)->routing.exchanges;
    struct buf topics = {0}, hops = {0};
    bool reaches_channel = route_explain(request->space, posting, &topics, &hops);
    out_object(out, NULL);
    out_array(out, "exchanges");
    for (size_t i = 0; i < MIN(BUF_COUNT(exchanges, struct exchange *), (size_t)EXPLAINED_MAX); i++)
        out_text(out, NULL, node_name(&BUF_ITEMS(exchanges, struct exchange *)[i]->node));
    out_end(out);
    out_hops(out, &hops);
    out_array(out, "topics");
    for (size_t i = 0; i < MIN(BUF_COUNT(&topics, struct topic *), (size_t)EXPLAINED_MAX); i++)
        out_text(out, NULL, node_name(&BUF_ITEMS(&topics, struct topic *)[i]->node));
    out_end(out);
    out_number(out, "topic_count", BUF_COUNT(&topics, struct topic *));
    out_flag(out, "channel", reaches_channel);
    out_end(out);
    buf_free(request->env, &topics);
    buf_free(request->env, &hops);
}

static void on_route(struct request *request) {
    if (!check_right_on_all(request, CAN_READ)) return;
    slice name = query_text(request, "exchange"), headers = query_text(request, "headers");
    struct posting posting = {{name, query_text(request, "routing_key")}};
    if (headers.len) request->asked.json = parse_json(headers, &request->asked.fault);
    struct form form = request_form_of(request, NULL);
    posting.properties.of[HEADERS] = form_as_table(&form, "headers", request->asked.json);
    exchanges_provide(request->space);
    if (posting.letter.routing_key.len > SHORT_TEXT_MAX)
        form_fail(&form, "'routing_key' may take %d bytes", SHORT_TEXT_MAX);
    if (name.len && !(posting.exchange = exchange_find(request->space, name)))
        request_fail(request, HTTP_STATUS_NOT_FOUND, "there is no exchange '%.*s'", SHOWN(name));
    if (request_is_sound(request)) explain(request, &posting);
}

const struct route exchange_routes[] = {
    {"GET /v1/exchanges", RIGHT_READ, on_exchanges, "namespace search " PAGED},
    {"GET /v1/exchanges/{exchange}", RIGHT_READ, on_exchange, "namespace"},
    {"PUT /v1/exchanges/{exchange}", RIGHT_CONFIGURE, on_put_exchange, "namespace", ADDS | MAY_BE_NEW | OPENS_SPACE},
    {"DELETE /v1/exchanges/{exchange}", RIGHT_CONFIGURE, on_delete_exchange, "namespace"},
    {"GET /v1/exchanges/{exchange}/bindings", RIGHT_READ, on_bindings, "namespace " PAGED},
    {"POST /v1/exchanges/{exchange}/bindings", RIGHT_CONFIGURE, on_change_binding, "namespace", ADDS | CHECKS_ITS_FORM},
    {"DELETE /v1/exchanges/{exchange}/bindings", RIGHT_CONFIGURE, on_change_binding, "namespace", CHECKS_ITS_FORM},
    {"GET /v1/topics/{topic}/bindings", RIGHT_READ, on_topic_bindings, "namespace " PAGED},
    {"GET /v1/route", RIGHT_READ, on_route, "namespace exchange routing_key headers"},
    {0},
};
