#include "http/operations.h"

#include "core/access/warrants.h"
#include "core/declaring.h"
#include "core/named_policy.h"
#include "core/naming.h"
#include "core/partitions.h"
#include "core/steering.h"

enum { DELETED_PER_TURN = 256 };

static enum http_status declared(const struct form *form, struct destination *destination, bool is_new) {
    way_vouch(&destination->object, form->login, is_new);
    return is_new ? HTTP_STATUS_CREATED : HTTP_STATUS_NO_CONTENT;
}

static enum http_status different(const struct form *form, const char *kind, slice name, const char *what) {
    form_fail(form, "the %s '%.*s' was declared with another value of '%s'", kind, SHOWN(name), what);
    return HTTP_STATUS_CONFLICT;
}

static bool check_name(const struct form *form, const char *kind, slice name) {
    if (name.len == 0 || name.len > SHORT_TEXT_MAX)
        return form_fail(form, "the name of a new %s takes 1 to %d bytes", kind, SHORT_TEXT_MAX);
    return !name_is_reserved(name) || form_fail(form, "the name of a new %s cannot start with 'amq.'", kind);
}

bool check_new_name(struct request *request, const char *kind, slice name) {
    struct form form = request_form_of(request, NULL);
    bool is_topic = strcmp(kind, "topic") == 0;
    check_name(&form, kind, name);
    return request_is_sound(request) && check_request_quota(request, is_topic ? QUOTA_TOPICS : QUOTA_SUBSCRIPTIONS,
                                                            is_topic || !slice_equal(name, DEFAULT_SUBSCRIPTION));
}

bool check_request_quota(struct request *request, enum quota quota, uint64_t count) {
    struct fault fault;
    return !request->space || quota_check(request->space, quota, count, &fault) ||
           request_fail(request, HTTP_STATUS_CONFLICT, "%s", fault.text);
}

static bool deny(const struct form *form, const struct namespace *space, struct denial denial) {
    return login_deny(form->login, node_name(&space->node), denial, form->fault);
}

static bool may_pass_on(const struct form *form, const struct namespace *space, slice name, slice arguments) {
    struct denial denial;
    return !form->login || login_may_pass_on(form->login, node_name(&space->node), name, arguments, &denial) ||
           deny(form, space, denial);
}

static bool may_bind(const struct form *form, const struct exchange *source, slice key, slice to, bool is_exchange) {
    slice space = node_name(&source->space->node);
    struct denial denial;
    if (!form->login) return true;
    if (!login_may_bind(form->login, space, node_name(&source->node), key, &denial) ||
        (is_exchange && !login_may_lead_to(form->login, space, to, &denial)))
        return deny(form, source->space, denial);
    return is_exchange || login_check(form->login, space, CAN_WRITE, to, form->fault);
}

enum http_status declare_queue(struct namespace *space, slice name, const struct form *form) {
    unsigned flags = (form_flag(form, "durable", true) ? QUEUE_DURABLE : 0) |
                     (form_flag(form, "auto_delete", false) ? QUEUE_AUTO_DELETE : 0);
    slice arguments = form_table(form, "arguments");
    struct policy policy;
    struct fault fault;
    const char *culprit;
    if (!policy_parse(arguments, &policy, &culprit, &fault))
        form_fail(form, "invalid argument '%s': %s", culprit, fault.text);
    else if ((culprit = queue_forbidden_property(&policy, flags)))
        form_fail(form, "a %s queue cannot be %s", queue_type_names[policy.type], culprit);
    if (!form_is_sound(form)) return HTTP_STATUS_BAD_REQUEST;
    if (!may_pass_on(form, space, name, arguments)) return HTTP_STATUS_FORBIDDEN;
    const struct topic *topic = topic_find_recent(space, name);
    if (topic && topic->queue) {
        culprit =
            topic->queue->flags & QUEUE_EXCLUSIVE ? "exclusive" : queue_difference(topic->queue, flags, arguments);
        return culprit ? different(form, "queue", name, culprit) : declared(form, &topic->queue->as_destination, false);
    }
    if (!check_name(form, "queue", name)) return HTTP_STATUS_BAD_REQUEST;
    if (!quota_check_topic(space, name, form->fault)) return HTTP_STATUS_CONFLICT;
    return declared(form, &queue_declare(space, name, flags, arguments)->as_destination, true);
}

enum http_status declare_exchange(struct namespace *space, slice name, const struct form *form) {
    unsigned flags = (form_flag(form, "durable", true) ? EXCHANGE_DURABLE : 0) |
                     (form_flag(form, "auto_delete", false) ? EXCHANGE_AUTO_DELETE : 0) |
                     (form_flag(form, "internal", false) ? EXCHANGE_INTERNAL : 0);
    slice arguments = form_table(form, "arguments"), type_name = form_text(form, "type");
    enum exchange_type type = EXCHANGE_DIRECT;
    if (type_name.ptr && !exchange_type_named(type_name, &type))
        form_fail(form, "unknown exchange type '%.*s'", SHOWN(type_name));
    if (!form_is_sound(form) || !exchange_check(type, arguments, form->fault)) return HTTP_STATUS_BAD_REQUEST;
    if (!may_pass_on(form, space, name, arguments)) return HTTP_STATUS_FORBIDDEN;
    exchanges_provide(space);
    struct exchange *exchange = exchange_find(space, name);
    if (exchange) {
        const char *culprit = exchange_difference(exchange, type, flags, arguments);
        return culprit ? different(form, "exchange", name, culprit) : declared(form, &exchange->as_destination, false);
    }
    if (!check_name(form, "exchange", name)) return HTTP_STATUS_BAD_REQUEST;
    if (!quota_check(space, QUOTA_TOPICS, 1, form->fault)) return HTTP_STATUS_CONFLICT;
    return declared(form, &exchange_create(space, name, type, flags, arguments)->as_destination, true);
}

static struct destination *find_destination(struct namespace *space, slice name, bool is_exchange, bool binds) {
    struct exchange *exchange = is_exchange ? exchange_find(space, name) : NULL;
    struct topic *topic = is_exchange ? NULL : topic_find_recent(space, name);
    if (exchange) return &exchange->as_destination;
    return topic && (binds || topic->queue) ? &topic_as_queue(topic)->as_destination : NULL;
}

enum http_status change_binding_of(struct exchange *source, const struct form *form, bool binds) {
    slice name = form_name(form, "destination"), type = form_text(form, "destination_type"),
          key = form_short_text(form, "routing_key"), arguments = form_table(form, "arguments");
    bool is_exchange = slice_equal(type, S("exchange"));
    if (type.ptr && !is_exchange && !slice_equal(type, S("queue")))
        form_fail(form, "'destination_type' must be queue or exchange");
    if (!form_is_sound(form) || !binding_check(source, key, arguments, form->fault)) return HTTP_STATUS_BAD_REQUEST;
    if (!may_bind(form, source, key, name, is_exchange)) return HTTP_STATUS_FORBIDDEN;
    struct destination *destination = find_destination(source->space, name, is_exchange, binds);
    if (!destination) {
        form_fail(form, "there is no %s '%.*s'", is_exchange ? "exchange" : "queue", SHOWN(name));
        return HTTP_STATUS_NOT_FOUND;
    }
    /* Such a binding has no warrant, since the queue is taken to go with its maker's connection. */
    const struct queue *queue = is_exchange ? NULL : CONTAINER_OF(destination, struct queue, as_destination);
    if (queue && queue->flags & QUEUE_EXCLUSIVE && form->login && !login_is_admin(form->login)) {
        form_fail(form, "the queue '%.*s' is exclusive to a connection", SHOWN(name));
        return HTTP_STATUS_FORBIDDEN;
    }
    uint32_t count = source->bindings.count;
    if (binds && !binding_check_quota(source, destination, key, arguments, form->fault)) return HTTP_STATUS_CONFLICT;
    if (binds)
        exchange_bind(source, destination, key, arguments, form->login);
    else
        exchange_unbind(source, destination, key, arguments);
    return binds && source->bindings.count > count ? HTTP_STATUS_CREATED : HTTP_STATUS_NO_CONTENT;
}

enum http_status declare_policy(struct namespace *space, slice name, const struct form *form) {
    struct policy_terms terms = {form_text(form, "pattern"), REACH_ALL,
                                 form_integer(form, "priority", 0, INT32_MIN, INT32_MAX),
                                 form_table(form, "definition")};
    slice reach = form_text(form, "apply-to");
    bool is_new = !policy_find(space, name);
    while (reach.ptr && terms.reach < REACHES && !slice_equal(reach, slice_of(reach_names[terms.reach]))) terms.reach++;
    if (terms.reach == REACHES) form_fail(form, "'apply-to' cannot be '%.*s'", SHOWN(reach));
    if (!terms.pattern.ptr || !terms.definition.ptr) form_fail(form, "a policy needs a 'pattern' and a 'definition'");
    if (!check_name(form, "policy", name) || !form_is_sound(form) || !policy_set(space, name, terms, form->fault))
        return HTTP_STATUS_BAD_REQUEST;
    return is_new ? HTTP_STATUS_CREATED : HTTP_STATUS_NO_CONTENT;
}

void await_a_commit(struct request *request) { journal_begin_batch(&request_broker(request)->store.journal); }

void answer_with(struct request *request, enum http_status status) {
    if (status >= HTTP_STATUS_BAD_REQUEST)
        request_fail(request, status, "%s", request->asked.fault.text);
    else
        request->asked.status = status;
}

bool check_unlocked(struct request *request, const struct topic *topic) {
    return !topic->queue || !topic->queue->owner ||
           request_fail(request, HTTP_STATUS_CONFLICT, "the queue '%.*s' is exclusive to another connection",
                        SHOWN(node_name(&topic->node)));
}

bool create_partitioned(struct request *request, slice name, uint64_t count) {
    if (partition_whole_name(name).len < name.len)
        return request_fail(request, HTTP_STATUS_BAD_REQUEST,
                            "a partitioned topic's name cannot end like a partition's");
    return check_request_quota(request, QUOTA_TOPICS, 1 + count) && partitions_create(request->space, name, count);
}

bool delete_topic(struct request *request, struct topic *topic) {
    if (partition_whole(topic) != topic)
        return request_fail(request, HTTP_STATUS_CONFLICT, "a partition goes only with the whole topic '%.*s'",
                            SHOWN(node_name(&partition_whole(topic)->node)));
    keyspace_retire_topic(request->http->keyspace, topic);
    return true;
}

bool delete_exchange(struct request *request, struct exchange *exchange) {
    if (name_is_reserved(node_name(&exchange->node)))
        return request_fail(request, HTTP_STATUS_FORBIDDEN, "the exchanges named amq.* cannot be deleted");
    exchange_delete(exchange);
    return true;
}

void delete_namespace(struct request *request) {
    if (request->space == request_broker(request)->default_namespace)
        request_fail(request, HTTP_STATUS_FORBIDDEN, "the default namespace cannot be deleted");
    else if (namespace_has_sessions(request->space))
        request_fail(request, HTTP_STATUS_CONFLICT, "MQTT clients are connected to the namespace");
    else if (!namespace_delete(request->space, DELETED_PER_TURN))
        request_yield(request);
}
