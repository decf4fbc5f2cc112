/* importing.c: RabbitMQ's definitions.json. What can be carried over is, and all the rest is reported. Nothing that is
 * there already is deleted, and only policies are replaced. */
#include <errno.h>
#include <stdio.h>

#include "http/rabbitmq/rabbitmq.h"

enum { IMPORTED_PER_TURN = 128, SECTIONS_MAX = 16 };

struct import {
    struct broker *broker;
    json_t *json;
    slice vhost; /* Into which all goes, or a NULL pointer. */
    size_t section, at;
    uint64_t counts[SECTIONS_MAX];
    json_t *skipped;
    const char *section_name;
    const struct form *item;
};

static slice text_in(const json_t *object, const char *name) { return slice_of_json(json_object_get(object, name)); }

static json_t *label_of(const json_t *item) {
    const char *source = json_string_value(json_object_get(item, "source")),
               *destination = json_string_value(json_object_get(item, "destination"));
    if (source && destination) return json_sprintf("%s -> %s", source, destination);
    json_t *name = json_object_get(item, json_object_get(item, "name") ? "name" : "user");
    return json_is_string(name) ? json_incref(name) : json_string("");
}

static void report(struct import *import, const char *reason) {
    const json_t *item = import->item ? import->item->json : NULL;
    slice text = slice_of(reason);
    while (!is_utf8(text)) text.len--; /* A long name in it was cut. */
    json_array_append_new(import->skipped,
                          json_pack("{ss so ss* ss%}", "section", import->section_name, "name", label_of(item), "vhost",
                                    json_string_value(json_object_get(item, "vhost")), "reason", text.ptr, text.len));
}

static struct namespace *open_vhost(struct import *import, const struct form *form, const char *member) {
    slice vhost = import->vhost.ptr ? import->vhost : form_short_text(form, member);
    struct namespace *space = form_is_sound(form) ? namespace_open(import->broker, namespace_of_vhost(vhost)) : NULL;
    if (!space) form_fail(form, "there may be %d namespaces", NAMESPACES_MAX);
    return space;
}

static void import_vhost(struct import *import, const struct form *form) {
    slice type = text_in(form_member(form, "metadata"), "default_queue_type");
    const json_t *limits = form_member(form, "limits");
    if (!open_vhost(import, form, "name")) return;
    if (slice_equal(text_in(form->json, "name"), DEFAULT_NAMESPACE))
        report(import, "here this is the same namespace as the vhost /, so the two are merged");
    if (slice_is(type, "quorum") || slice_is(type, "stream"))
        report(import, "its default queue type: a queue that is declared without a type is classic");
    if (json_object_size(limits) + json_array_size(limits) > 0)
        report(import, "its limits: give them as the settings namespace.NAME.*");
}

static void import_user(struct import *import, const struct form *form) {
    import_rabbitmq_user(&import->broker->users, form);
    if (json_object_size(form_member(form, "limits")) > 0) report(import, "its limits: weir has none by user");
}

static void import_permission(struct import *import, const struct form *form) {
    const struct namespace *space = open_vhost(import, form, "vhost");
    if (space) import_rabbitmq_permission(&import->broker->users, node_name(&space->node), form);
}

/* A key that weir does not have must not cost the others their effect. */
static void import_policy(struct import *import, const struct form *form) {
    struct namespace *space = open_vhost(import, form, "vhost");
    slice name = form_name(form, "name"), definition = form_table(form, "definition");
    struct fault fault;
    for (struct field field; fields_next(&definition, &field);) {
        if (policy_key_check(import->broker->env, field, &fault)) continue;
        report(import, fault.text);
        json_object_deln(form_member(form, "definition"), field.name.ptr, field.name.len);
    }
    if (form_is_sound(form)) declare_policy(space, name, form);
}

static void import_exchange(struct import *import, const struct form *form) {
    struct namespace *space = open_vhost(import, form, "vhost");
    slice name = form_name(form, "name");
    if (form_is_sound(form)) declare_exchange(space, name, form);
}

static void import_queue(struct import *import, const struct form *form) {
    struct namespace *space = open_vhost(import, form, "vhost");
    slice name = form_name(form, "name"), type = form_text(form, "type");
    if (type.len && !slice_is(type, "classic")) {
        if (!json_object_size(form_member(form, "arguments")))
            json_object_set_new(form->json, "arguments", json_object());
        json_object_set(form_member(form, "arguments"), "x-queue-type", form_member(form, "type"));
    }
    if (form_is_sound(form)) declare_queue(space, name, form);
}

static void import_binding(struct import *import, const struct form *form) {
    struct namespace *space = open_vhost(import, form, "vhost");
    slice name = form_name(form, "source");
    if (!form_is_sound(form)) return;
    exchanges_provide(space);
    struct exchange *source = exchange_find(space, name);
    if (source)
        change_binding_of(source, form, true);
    else
        form_fail(form, "there is no exchange '%.*s'", SHOWN(name));
}

/* In the order in which they are imported. */
static const struct section {
    const char *name;
    void (*import)(struct import *import, const struct form *form);
    const char *why_not;
} sections[] = {
    {"vhosts", import_vhost},
    {"users", import_user},
    {"permissions", import_permission},
    {"topic_permissions", NULL, "they are not applied, so the user may use any routing key"},
    {"global_parameters", NULL, "weir has no global parameters"},
    {"parameters", NULL,
     "weir has no shovels, federation or operator policies, and a vhost's limits are the settings namespace.NAME.*"},
    {"policies", import_policy},
    {"exchanges", import_exchange},
    {"queues", import_queue},
    {"bindings", import_binding},
};

_Static_assert(COUNT_OF(sections) <= SECTIONS_MAX, "each has a count");

static bool is_section(const char *name) {
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (strcmp(sections[i].name, name) == 0) return true;
    return false;
}

static int by_falling_priority(const void *first, const void *second) {
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    json_int_t its = json_integer_value(json_object_get(a, "priority")),
               other = json_integer_value(json_object_get(b, "priority"));
    return its != other ? (its < other ? 1 : -1) : slice_compare(text_in(a, "name"), text_in(b, "name"));
}

/* Otherwise one could drop a queue's messages before another, which outranks it there, had come. */
static void order_policies(struct env *env, json_t *policies) {
    size_t count = json_array_size(policies);
    json_t **all = mem_alloc(env, (count + 1) * sizeof(void *));
    for (size_t i = 0; i < count; i++) all[i] = json_incref(json_array_get(policies, i));
    qsort(all, count, sizeof(void *), by_falling_priority);
    for (size_t i = 0; i < count; i++) json_array_set_new(policies, i, all[i]);
    mem_free(env, all);
}

static bool begin_import(struct import *import, struct fault *fault) {
    size_t known = 0;
    import->skipped = json_array();
    for (void *at = json_object_iter(import->json); at; at = json_object_iter_next(import->json, at)) {
        const json_t *list = json_object_iter_value(at);
        import->section_name = json_object_iter_key(at);
        if (is_section(import->section_name) && !json_is_array(list))
            return fail(fault, "'%s' must be an array", import->section_name);
        known += is_section(import->section_name);
        if (!is_section(import->section_name) && json_array_size(list) > 0)
            report(import, "weir knows no such section");
    }
    order_policies(import->broker->env, json_object_get(import->json, "policies"));
    return known > 0 || fail(fault, "these are not RabbitMQ's definitions: they have no vhosts, queues or the like");
}

static void import_item(struct import *import, const struct section *section, json_t *item) {
    struct arena arena = {import->broker->env};
    struct fault fault = {""};
    struct form form = {item, &arena, &fault};
    import->section_name = section->name;
    import->item = &form;
    if (!json_is_object(item) || !section->import)
        form_fail(&form, "%s", section->import ? "it is not an object" : section->why_not);
    else
        section->import(import, &form);
    if (form_is_sound(&form))
        import->counts[section - sections]++;
    else
        report(import, fault.text);
    import->item = NULL;
    arena_free(&arena);
}

/* Returns whether all is done. A policy takes a turn, since it is spread over what there is. */
static bool import_some(struct import *import) {
    for (size_t work = 0; import->section < COUNT_OF(sections); work++) {
        const struct section *section = &sections[import->section];
        json_t *item = json_array_get(json_object_get(import->json, section->name), import->at);
        if (work >= IMPORTED_PER_TURN) return false;
        if (item) import_item(import, section, item);
        if (item && section->import == import_policy) work = IMPORTED_PER_TURN;
        import->at = item ? import->at + 1 : 0;
        import->section += !item;
    }
    return true;
}

static void end_import(struct request *request, void *import) {
    (void)request;
    json_decref(((struct import *)import)->skipped);
}

static bool any_policy_spreads(const struct broker *broker) {
    MAP_EACH (space, &broker->namespaces, struct namespace)
        if (policies_are_spreading(space)) return true;
    return false;
}

static void out_report(struct writer *out, const struct import *import) {
    char *skipped = json_dumps(import->skipped, JSON_COMPACT);
    out_object(out, NULL);
    out_object(out, "imported");
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (sections[i].import) out_number(out, sections[i].name, import->counts[i]);
    out_end(out);
    out_json(out, "skipped", slice_of(skipped));
    out_end(out);
    free(skipped);
}

void on_import(struct request *request) {
    struct import *import = request_state(request, sizeof *import, end_import);
    if (!import->broker) {
        *import = (struct import){request_broker(request), request_form(request).json,
                                  named_vhost(request) ? request->space_name : (slice){0}};
        if (import->json) begin_import(import, &request->asked.fault);
        if (!request_is_sound(request)) return;
    }
    if (!import_some(import))
        request_yield(request);
    else if (any_policy_spreads(import->broker))
        request_wait(request, request->env->now_ms + 2);
    else
        out_report(&request->out, import);
}

static json_t *read_json(struct env *env, const char *path, struct fault *fault) {
    struct buf text = {0};
    FILE *file = fopen(path, "re");
    while (file && !feof(file) && !ferror(file) && buf_len(&text) < GIB) {
        char *room = buf_reserve(env, &text, MIB);
        buf_commit(&text, room + fread(room, 1, MIB, file));
    }
    json_t *json = NULL;
    if (!file || ferror(file))
        fail(fault, "%s", strerror(errno));
    else
        json = parse_json(buf_slice(&text), fault);
    if (file) fclose(file);
    buf_free(env, &text);
    return json;
}

bool http_load_definitions(struct http *http, struct fault *fault) {
    const char *path = http->options.definitions;
    if (!path) return true;
    struct env *env = http->broker->env;
    struct fault why;
    struct import import = {http->broker, read_json(env, path, &why)};
    bool is_sound = import.json && begin_import(&import, &why);
    while (is_sound && http->broker->started && !import_some(&import)) continue;
    for (size_t i = 0; is_sound && i < json_array_size(import.skipped); i++) {
        const json_t *item = json_array_get(import.skipped, i);
        env_log(env, LOG_WARNING, "%s: not carried over, of %.*s '%.*s': %s", path, SHOWN(text_in(item, "section")),
                SHOWN(text_in(item, "name")), text_in(item, "reason").ptr);
    }
    json_decref(import.skipped);
    json_decref(import.json);
    return is_sound || fail(fault, "cannot import http.definitions from %s: %s", path, why.text);
}
