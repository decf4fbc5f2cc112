/* policies.c: policies, which have the same shape here as in RabbitMQ's API. */
#include "http/v1/v1.h"

void out_named_policy(struct writer *out, const struct named_policy *policy) {
    out_text(out, "name", node_name(&policy->node));
    out_text(out, "pattern", policy->terms.pattern);
    out_word(out, "apply-to", reach_names[policy->terms.reach]);
    out_signed(out, "priority", policy->terms.priority);
    out_table(out, "definition", policy->terms.definition);
}

static void show_policy(struct request *request, struct map_node *node) {
    out_object(&request->out, NULL);
    out_named_policy(&request->out, MAP_ITEM(node, struct named_policy));
    out_end(&request->out);
}

static void on_policies(struct request *request) {
    list_page(request, &(struct listing){&request->space->policies, show_policy});
}

static struct named_policy *find_policy(struct request *request) {
    struct named_policy *policy = policy_find(request->space, request->names[0]);
    if (!policy) request_fail(request, HTTP_STATUS_NOT_FOUND, "there is no policy '%.*s'", SHOWN(request->names[0]));
    return policy;
}

void get_policy(struct request *request) {
    struct named_policy *policy = find_policy(request);
    if (policy) show_policy(request, &policy->node);
}

void await_policies(struct request *request) {
    request->asked.is_done = true;
    if (policies_are_spreading(request->space)) request_wait(request, request->env->now_ms + 2);
}

void put_policy(struct request *request) {
    if (!request->asked.is_done) {
        struct form form = request_form(request);
        form_allows(&form, "name vhost pattern apply-to priority definition");
        answer_with(request, declare_policy(request->space, request->names[0], &form));
    }
    if (!request->asked.failed) await_policies(request);
}

void delete_policy(struct request *request) {
    struct named_policy *policy = request->asked.is_done ? NULL : find_policy(request);
    if (policy) policy_delete(policy);
    if (!request->asked.failed) await_policies(request);
}

const struct route policy_routes[] = {
    {"GET /v1/policies", RIGHT_READ, on_policies, "namespace search " PAGED},
    {"GET /v1/policies/{policy}", RIGHT_READ, get_policy, "namespace"},
    {"PUT /v1/policies/{policy}", RIGHT_ADMIN, put_policy, "namespace", OPENS_SPACE},
    {"DELETE /v1/policies/{policy}", RIGHT_ADMIN, delete_policy, "namespace"},
    {0},
};
