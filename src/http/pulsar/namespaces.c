/* namespaces.c: tenants, namespaces and their policies.
 * A tenant is there while it has a namespace; one that was made by itself is kept as the namespace `TENANT/`.
 * A namespace's settings are the policy `pulsar`, which matches every topic at the lowest priority. */
#include "core/steering.h"
#include "http/pulsar/admin.h"

#define POLICY_NAME S("pulsar")
#define CLUSTERS S("[\"standalone\"]")

static void on_health(struct request *request) {
    await_a_commit(request);
    request->asked.content_type = "text/plain";
    out_plain(&request->out, S("ok"));
}

static void on_clusters(struct request *request) { out_json(&request->out, NULL, CLUSTERS); }

/* Empty if Pulsar's clients cannot name it. *local is the rest. */
static slice tenant_of(const struct namespace *space, slice *local) {
    slice name = *local = pulsar_of_namespace(node_name(&space->node)), tenant = take_part(local, '/');
    return tenant.len < name.len && !space->deleted ? tenant : (slice){0};
}

static void on_tenants(struct request *request) {
    json_t *seen = json_object();
    slice local;
    out_array(&request->out, NULL);
    MAP_EACH (space, &request_broker(request)->namespaces, struct namespace) {
        slice tenant = tenant_of(space, &local);
        if (tenant.len == 0 || json_object_getn(seen, tenant.ptr, tenant.len)) continue;
        json_object_setn_new_nocheck(seen, tenant.ptr, tenant.len, json_true());
        out_text(&request->out, NULL, tenant);
    }
    out_end(&request->out);
    json_decref(seen);
}

/* Returns whether the tenant is there. Its namespaces are counted, and with `out` also named. */
static bool survey_tenant(struct request *request, struct writer *out, size_t *count) {
    bool is_there = false;
    slice local;
    *count = 0;
    MAP_EACH (space, &request_broker(request)->namespaces, struct namespace) {
        if (!slice_equal(tenant_of(space, &local), request->names[0])) continue;
        is_there = true;
        *count += local.len > 0;
        if (out && local.len > 0) out_text(out, NULL, pulsar_of_namespace(node_name(&space->node)));
    }
    return is_there;
}

static bool check_tenant(struct request *request, bool is_there) {
    return is_there || request_fail(request, HTTP_STATUS_NOT_FOUND, "Tenant does not exist");
}

static void on_tenant(struct request *request) {
    if (!check_tenant(request, survey_tenant(request, NULL, &(size_t){0}))) return;
    out_object(&request->out, NULL);
    out_json(&request->out, "adminRoles", S("[]"));
    out_json(&request->out, "allowedClusters", CLUSTERS);
    out_end(&request->out);
}

static void name_tenant_space(struct request *request) {
    request->space_name = arena_join(&request->asked.arena, (slice[]){request->names[0], S("/")}, 2);
    request->space = namespace_find_listed(request_broker(request), request->space_name);
}

static void on_put_tenant(struct request *request) {
    struct form form = request_form(request);
    form_allows(&form, "adminRoles allowedClusters");
    if (json_array_size(form_member(&form, "adminRoles")) > 0) form_fail(&form, "'adminRoles' is not supported");
    if (survey_tenant(request, NULL, &(size_t){0})) request_fail(request, HTTP_STATUS_CONFLICT, "Tenant already exist");
    name_tenant_space(request);
    if (request_is_sound(request)) open_space(request);
}

static void on_delete_tenant(struct request *request) {
    size_t count;
    if (!check_tenant(request, survey_tenant(request, NULL, &count))) return;
    name_tenant_space(request);
    if (count > 0)
        request_fail(request, HTTP_STATUS_CONFLICT, "The tenant still has active namespaces");
    else
        delete_namespace(request);
}

static void on_namespaces(struct request *request) {
    out_array(&request->out, NULL);
    if (check_tenant(request, survey_tenant(request, &request->out, &(size_t){0}))) out_end(&request->out);
}

/* Bundles and clusters say where topics are served, which here is always the same. */
static void on_put_namespace(struct request *request) {
    struct form form = request_form(request);
    if (!json_is_null(form.json)) form_allows(&form, "bundles replication_clusters");
    if (request->space) request_fail(request, HTTP_STATUS_CONFLICT, "Namespace already exists");
    if (request_is_sound(request)) open_space(request);
}

static void on_delete_namespace(struct request *request) {
    if (!query_flag(request, "force") && request->space->topics.count > 0)
        request_fail(request, HTTP_STATUS_CONFLICT, "Cannot delete non empty namespace");
    if (request_is_sound(request)) delete_namespace(request);
}

static slice settings_of(const struct request *request) {
    const struct named_policy *policy = policy_find(request->space, POLICY_NAME);
    return policy ? policy->terms.definition : (slice){0};
}

/* -1 if it is not set. */
static int64_t setting(const struct request *request, slice key) {
    int64_t number = -1;
    value_integer(fields_find(settings_of(request), key), &number);
    return number;
}

/* Pulsar says -1 for no limit. */
static int64_t in_units(int64_t number, int64_t unit) { return number == INT64_MAX ? -1 : number / unit; }

static void out_retention(struct request *request, const char *name) {
    if (setting(request, S("keep-consumed-ms")) < 0) return;
    out_object(&request->out, name);
    out_signed(&request->out, "retentionTimeInMinutes", in_units(setting(request, S("keep-consumed-ms")), 60000));
    out_signed(&request->out, "retentionSizeInMB", in_units(setting(request, S("keep-consumed-bytes")), MIB));
    out_end(&request->out);
}

static void out_ttl(struct request *request, const char *name) {
    if (setting(request, S("message-ttl")) >= 0)
        out_signed(&request->out, name, setting(request, S("message-ttl")) / 1000);
}

static void out_deduplication(struct request *request, const char *name) {
    struct value flag = fields_find(settings_of(request), S("deduplication"));
    if (flag.type) out_value(&request->out, name, flag);
}

static void out_quotas(struct request *request, const char *name) {
    struct writer *out = &request->out;
    bool evicts = slice_equal(fields_find(settings_of(request), S("overflow")).bytes, S("drop-head"));
    out_object(out, name);
    if (setting(request, S("max-length-bytes")) >= 0) {
        out_object(out, "destination_storage");
        out_signed(out, "limitSize", setting(request, S("max-length-bytes")));
        out_signed(out, "limitTime", -1);
        out_word(out, "policy", evicts ? "consumer_backlog_eviction" : "producer_exception");
        out_end(out);
    }
    out_end(out);
}

static void on_namespace(struct request *request) {
    out_object(&request->out, NULL);
    out_json(&request->out, "replication_clusters", CLUSTERS);
    out_retention(request, "retention_policies");
    out_ttl(request, "message_ttl_in_seconds");
    out_deduplication(request, "deduplicationEnabled");
    out_quotas(request, "backlog_quota_map");
    out_end(&request->out);
}

static void on_retention(struct request *request) { out_retention(request, NULL); }

static void on_ttl(struct request *request) { out_ttl(request, NULL); }

static void on_deduplication(struct request *request) { out_deduplication(request, NULL); }

static void on_quotas(struct request *request) { out_quotas(request, NULL); }

typedef void setting_reader(const struct form *form, struct buf *definition);

/* POST replaces `keys` with what `read` makes of the body, and DELETE removes them. */
static void change_settings(struct request *request, const char *keys, setting_reader *read) {
    if (!request->asked.is_done) {
        struct form form = request_form(request);
        struct named_policy *old = policy_find(request->space, POLICY_NAME);
        struct buf definition = {0};
        slice rest = settings_of(request);
        for (struct field field; fields_next(&rest, &field);)
            if (!words_include(keys, field.name)) add_field(request->env, &definition, field.name, field.value);
        if (request->parser.method == HTTP_POST) read(&form, &definition);
        if (form_is_sound(&form) && buf_len(&definition) > 0)
            policy_set(request->space, POLICY_NAME,
                       (struct policy_terms){S(""), REACH_TOPICS, INT32_MIN, buf_slice(&definition)}, form.fault);
        else if (form_is_sound(&form) && old)
            policy_delete(old);
        buf_free(request->env, &definition);
    }
    if (request_is_sound(request)) await_policies(request);
}

static void add_in_units(const struct form *form, struct buf *definition, slice key, const char *member, int64_t unit) {
    int64_t number = form_integer(form, member, 0, -1, INT64_MAX / unit);
    add_integer_field(form->arena->env, definition, key, 'l', number < 0 ? INT64_MAX : number * unit);
}

static void read_retention(const struct form *form, struct buf *definition) {
    form_allows(form, "retentionTimeInMinutes retentionSizeInMB");
    add_in_units(form, definition, S("keep-consumed-ms"), "retentionTimeInMinutes", 60000);
    add_in_units(form, definition, S("keep-consumed-bytes"), "retentionSizeInMB", MIB);
}

static void read_ttl(const struct form *form, struct buf *definition) {
    int64_t seconds = json_integer_value(form->json);
    if (!json_is_integer(form->json) || seconds < 0 || seconds > INT32_MAX)
        form_fail(form, "the body must be a number of seconds");
    else if (seconds > 0)
        add_integer_field(form->arena->env, definition, S("message-ttl"), 'l', seconds * 1000);
}

static void read_deduplication(const struct form *form, struct buf *definition) {
    if (!json_is_boolean(form->json)) form_fail(form, "the body must be true or false");
    add_integer_field(form->arena->env, definition, S("deduplication"), 't', json_is_true(form->json));
}

static void read_quota(const struct form *form, struct buf *definition) {
    form_allows(form, "limit limitSize limitTime policy");
    int64_t size = form_integer(form, "limitSize", form_integer(form, "limit", -1, -1, INT64_MAX), -1, INT64_MAX);
    slice policy = form_name(form, "policy");
    bool evicts = slice_is(policy, "consumer_backlog_eviction");
    if (form_integer(form, "limitTime", -1, -1, INT64_MAX) > 0) form_fail(form, "'limitTime' is not supported");
    if (!evicts && !words_include("producer_exception producer_request_hold", policy))
        form_fail(form, "unknown policy '%.*s'", SHOWN(policy));
    if (size < 0) return;
    add_integer_field(form->arena->env, definition, S("max-length-bytes"), 'l', size);
    add_text_field(form->arena->env, definition, S("overflow"), evicts ? S("drop-head") : S("reject-publish"));
}

static void set_retention(struct request *request) {
    change_settings(request, "keep-consumed-ms keep-consumed-bytes", read_retention);
}

static void set_ttl(struct request *request) { change_settings(request, "message-ttl", read_ttl); }

static void set_deduplication(struct request *request) {
    change_settings(request, "deduplication", read_deduplication);
}

static void set_quota(struct request *request) {
    query_choice(request, "backlogQuotaType", "destination_storage");
    if (request_is_sound(request)) change_settings(request, "max-length-bytes overflow", read_quota);
}

#define SPACE "/admin/v2/namespaces" IN_SPACE

const struct route pulsar_namespace_routes[] = {
    {"GET /admin/v2/brokers/health", RIGHT_READ, on_health, "topicVersion"},
    {"GET /admin/v2/brokers/ready", RIGHT_READ, on_health},
    {"GET /admin/v2/clusters", RIGHT_READ, on_clusters},
    {"GET /admin/v2/tenants", RIGHT_ADMIN, on_tenants},
    {"GET /admin/v2/tenants/{tenant}", RIGHT_ADMIN, on_tenant},
    {"PUT /admin/v2/tenants/{tenant}", RIGHT_ADMIN, on_put_tenant, NULL, ADDS},
    {"DELETE /admin/v2/tenants/{tenant}", RIGHT_ADMIN, on_delete_tenant, "force"},
    {"GET /admin/v2/namespaces/{tenant}", RIGHT_ADMIN, on_namespaces},
    {"GET " SPACE, RIGHT_READ, on_namespace},
    {"PUT " SPACE, RIGHT_ADMIN, on_put_namespace, NULL, ADDS | IN_ANY_SPACE},
    {"DELETE " SPACE, RIGHT_ADMIN, on_delete_namespace, "force authoritative"},
    {"GET " SPACE "/topics", RIGHT_READ, list_topics, "mode includeSystemTopic", IN_ANY_SPACE},
    {"GET " SPACE "/retention", RIGHT_READ, on_retention},
    {"POST " SPACE "/retention", RIGHT_ADMIN, set_retention},
    {"DELETE " SPACE "/retention", RIGHT_ADMIN, set_retention},
    {"GET " SPACE "/messageTTL", RIGHT_READ, on_ttl},
    {"POST " SPACE "/messageTTL", RIGHT_ADMIN, set_ttl},
    {"DELETE " SPACE "/messageTTL", RIGHT_ADMIN, set_ttl},
    {"GET " SPACE "/deduplication", RIGHT_READ, on_deduplication},
    {"POST " SPACE "/deduplication", RIGHT_ADMIN, set_deduplication},
    {"DELETE " SPACE "/deduplication", RIGHT_ADMIN, set_deduplication},
    {"GET " SPACE "/backlogQuotaMap", RIGHT_READ, on_quotas},
    {"POST " SPACE "/backlogQuota", RIGHT_ADMIN, set_quota, "backlogQuotaType"},
    {"DELETE " SPACE "/backlogQuota", RIGHT_ADMIN, set_quota, "backlogQuotaType"},
    {0},
};
