/* exporting.c: what lasts, as RabbitMQ's definitions.json. */
#include "base/version.h"
#include "core/queue/queue.h"
#include "http/rabbitmq/rabbitmq.h"

void out_queue_declaration(struct writer *out, const struct queue *queue) {
    out_text(out, "name", queue_name(queue));
    out_vhost(out, "vhost", queue->topic->space);
    out_flag(out, "durable", queue->flags & QUEUE_DURABLE);
    out_flag(out, "auto_delete", queue->flags & QUEUE_AUTO_DELETE);
    out_word(out, "type", queue_type_names[queue->policy.type]);
    out_table(out, "arguments", queue->arguments);
}

void out_vhost_exchange(struct writer *out, const struct exchange *exchange) {
    out_object(out, NULL);
    out_vhost(out, "vhost", exchange->space);
    out_exchange(out, exchange);
    out_end(out);
}

void export_vhosts(struct request *request) {
    MAP_EACH (space, &request_broker(request)->namespaces, struct namespace) {
        if (space->deleted || !login_may_enter(request_login(request), node_name(&space->node))) continue;
        out_object(&request->out, NULL);
        out_vhost(&request->out, "name", space);
        out_end(&request->out);
    }
}

void export_policy(struct request *request, struct map_node *node) {
    const struct named_policy *policy = MAP_ITEM(node, struct named_policy);
    out_object(&request->out, NULL);
    out_vhost(&request->out, "vhost", policy->space);
    out_named_policy(&request->out, policy);
    out_end(&request->out);
}

static const struct queue *lasting_queue(struct map_node *node) {
    const struct queue *queue = MAP_ITEM(node, struct topic)->queue;
    return queue && !queue_is_transient(queue->flags) ? queue : NULL;
}

static void export_queue(struct request *request, struct map_node *node) {
    if (!lasting_queue(node)) return;
    out_object(&request->out, NULL);
    out_queue_declaration(&request->out, lasting_queue(node));
    out_end(&request->out);
}

static void export_exchange(struct request *request, struct map_node *node) {
    const struct exchange *exchange = MAP_ITEM(node, struct exchange);
    if (exchange->flags & EXCHANGE_DURABLE && !name_is_reserved(node_name(node)))
        out_vhost_exchange(&request->out, exchange);
}

/* By destination, since one exchange may have more of them than a turn should take. */
static void export_bindings(struct request *request, const struct destination *destination) {
    LIST_EACH (binding, &destination->bindings, struct binding, link) {
        if (binding->object.unit.transient) continue;
        out_object(&request->out, NULL);
        out_vhost(&request->out, "vhost", binding->source->space);
        out_binding(&request->out, binding);
        out_end(&request->out);
    }
}

static void export_queue_bindings(struct request *request, struct map_node *node) {
    if (lasting_queue(node)) export_bindings(request, &lasting_queue(node)->as_destination);
}

static void export_exchange_bindings(struct request *request, struct map_node *node) {
    export_bindings(request, &MAP_ITEM(node, struct exchange)->as_destination);
}

/* One with no name goes on with the section before it. */
static const struct stage {
    const char *section;
    size_t map_at;
    tour_visit *visit;
} stages[] = {
    {"policies", offsetof(struct namespace, policies), export_policy},
    {"queues", offsetof(struct namespace, topics), export_queue},
    {"exchanges", offsetof(struct namespace, exchanges), export_exchange},
    {"bindings", offsetof(struct namespace, topics), export_queue_bindings},
    {NULL, offsetof(struct namespace, exchanges), export_exchange_bindings},
};

struct export {
    struct tour tour;
    size_t at, begun;
};

void on_export(struct request *request) {
    struct export *export = request_state(request, sizeof *export, NULL);
    struct writer *out = &request->out;
    if (!request->asked.streaming) {
        out_object(out, NULL);
        out_word(out, "product_name", "weir");
        out_word(out, "product_version", WEIR_VERSION);
        out_array(out, "vhosts");
        if (!named_vhost(request)) export_vhosts(request);
        reply_part(request);
    }
    const struct stage *stage = &stages[export->at];
    if (export->begun == export->at && stage->section) {
        out_end(out);
        out_array(out, stage->section);
    }
    export->begun = export->at + 1;
    if (!tour_on(request, &export->tour, named_vhost(request), stage->map_at, stage->visit)) return;
    if (++export->at < COUNT_OF(stages)) {
        request_yield(request);
        return;
    }
    out_end(out);
    out_end(out);
}
