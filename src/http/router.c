/* router.c: which route a request takes, and what its names stand for. */
#include "core/naming.h"
#include "core/queue/queue.h"
#include "http/routes.h"

static const struct route *const tables[] = {
    publishing_routes,       fetching_routes,     browsing_routes,      topic_routes,    subscription_routes,
    exchange_routes,         status_routes,       link_routes,          backup_routes,   upgrade_routes,
    tracing_routes,          policy_routes,       metrics_routes,       rabbitmq_routes, rabbitmq_monitoring_routes,
    pulsar_namespace_routes, pulsar_topic_routes, pulsar_schema_routes, user_routes,     dashboard_routes,
};

/* Fills `captures` with the pattern's words and the segments, not yet decoded, that stand in their places. */
static bool match_path(const char *pattern, slice path, struct pair *captures) {
    while (*pattern) {
        if (*pattern != '{') {
            if (path.len == 0 || path.ptr[0] != *pattern++) return false;
            path = slice_after(path, 1);
            continue;
        }
        slice word = slice_between(pattern + 1, strchr(pattern, '}'));
        bool takes_rest = word.ptr[word.len - 1] == '.';
        const char *slash = takes_rest ? NULL : memchr(path.ptr, '/', path.len);
        *captures = (struct pair){word, slash ? slice_between(path.ptr, slash) : path};
        if (captures->value.len == 0 && !takes_rest) return false;
        path = slice_after(path, captures++->value.len);
        pattern += word.len + 2;
    }
    captures->name = (slice){0};
    return path.len == 0 || slice_equal(path, S("/"));
}

/* The methods that the path would take instead are left in `allowed`. */
static const struct route *find_in(const struct route *table, struct request *request, slice method,
                                   struct buf *allowed) {
    for (const struct route *route = table; route->line; route++) {
        slice its_method = slice_between(route->line, strchr(route->line, ' '));
        if (!match_path(route->line + its_method.len + 1, request->asked.path, request->asked.captures)) continue;
        if (slice_equal(its_method, method)) return route;
        buf_printf(request->env, allowed, "%s%.*s", buf_len(allowed) ? ", " : "", SHOWN(its_method));
    }
    return NULL;
}

static const struct route *find_route(struct request *request, slice method, struct buf *allowed) {
    const struct http_cluster *cluster = request->http->cluster;
    const struct route *route = cluster ? find_in(cluster->routes, request, method, allowed) : NULL;
    for (size_t i = 0; i < COUNT_OF(tables) && !route; i++) route = find_in(tables[i], request, method, allowed);
    return route;
}

static void check_parameters(struct request *request) {
    const char *known = request->asked.route->parameters;
    const struct pair *pairs = BUF_ITEMS(&request->asked.query, struct pair);
    for (size_t i = 0; i < BUF_COUNT(&request->asked.query, struct pair); i++)
        if (!words_include(known, pairs[i].name) && !words_include(known, S("*")))
            request_fail(request, HTTP_STATUS_BAD_REQUEST, "unknown parameter '%.*s'; %s takes: %s",
                         SHOWN(pairs[i].name), request->asked.route->line, known ? known : "none");
}

/* What a browser asks before it lets a page of a listed origin send more than a form could. */
static void on_preflight(struct request *request) {
    reply_header(request, "Access-Control-Allow-Methods", "GET, POST, PUT, DELETE");
    reply_header(request, "Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID");
}

void route_request(struct request *request) {
    static const struct route preflight = {"OPTIONS *", RIGHT_NONE, on_preflight, "*"};
    struct asked *asked = &request->asked;
    enum http_method method = request->parser.method == HTTP_HEAD ? HTTP_GET : request->parser.method;
    slice target = slice_of(asked->head.data);
    struct buf allowed = {0};
    asked->path = take_part(&target, '?');
    asked->route = find_route(request, slice_of(http_method_str(method)), &allowed);
    if (method == HTTP_OPTIONS && buf_len(&allowed)) asked->route = &preflight;
    if (!asked->route || asked->route == &preflight) asked->captures[0].name = (slice){0};
    guard_request(request);
    query_parse(request, target);
    for (struct pair *capture = asked->captures; capture->name.ptr; capture++)
        capture->value = percent_decode(request, capture->value, false);
    if (asked->route) {
        check_parameters(request);
    } else if (buf_len(&allowed)) {
        reply_header(request, "Allow", "%s", allowed.data);
        request_fail(request, HTTP_STATUS_METHOD_NOT_ALLOWED, "%.*s takes %s", SHOWN(asked->path), allowed.data);
    } else {
        request_fail(request, HTTP_STATUS_NOT_FOUND, "weir serves nothing at %.*s; /v1/openapi.yaml lists its API",
                     SHOWN(asked->path));
    }
    buf_free(request->env, &allowed);
}

static bool is_called(const struct pair *capture, const char *word) {
    return slice_equal(capture->name, slice_of(word));
}

static bool check_found(struct request *request, const struct pair *capture, const void *found) {
    return found || (request->asked.route->flags & MAY_BE_NEW && !capture[1].name.ptr) ||
           request_fail(request, HTTP_STATUS_NOT_FOUND, "there is no %.*s '%.*s' in the namespace '%.*s'",
                        SHOWN(capture->name), SHOWN(capture->value), SHOWN(request->space_name));
}

/* Returns the captures that follow the namespace's. */
static const struct pair *name_space(struct request *request) {
    const struct pair *capture = request->asked.captures;
    slice given = query_text(request, "namespace");
    request->space_name = given.ptr ? given : DEFAULT_NAMESPACE;
    if (is_called(capture, "namespace"))
        request->space_name = capture++->value;
    else if (is_called(capture, "vhost"))
        request->space_name = namespace_of_vhost(capture++->value);
    else if (is_called(capture, "tenant") && is_called(capture + 1, "local")) {
        slice parts[] = {capture[0].value, S("/"), capture[1].value};
        request->space_name = namespace_of_pulsar(arena_join(&request->asked.arena, parts, COUNT_OF(parts)));
        capture += 2;
    }
    return capture;
}

bool open_space(struct request *request) {
    slice name = request->space_name;
    if (name.len == 0 || name.len > SHORT_TEXT_MAX)
        return request_fail(request, HTTP_STATUS_BAD_REQUEST, "a namespace's name takes 1 to %d bytes", SHORT_TEXT_MAX);
    request->space = namespace_open(request_broker(request), name);
    return request->space || request_fail(request, HTTP_STATUS_CONFLICT, "there may be %d namespaces", NAMESPACES_MAX);
}

static bool resolve_space(struct request *request) {
    unsigned flags = request->asked.route->flags;
    request->space = namespace_find_listed(request_broker(request), request->space_name);
    if (request->space || flags & IN_ANY_SPACE) return true;
    if (flags & OPENS_SPACE) return open_space(request);
    return request_fail(request, HTTP_STATUS_NOT_FOUND, "there is no namespace '%.*s'", SHOWN(request->space_name));
}

static bool resolve(struct request *request, const struct pair *capture) {
    if (is_called(capture, "topic")) {
        request->topic = topic_find_recent(request->space, capture->value);
        return check_found(request, capture, request->topic);
    }
    if (is_called(capture, "subscription")) {
        request->subscription = subscription_find(request->topic, capture->value);
        return check_found(request, capture, request->subscription);
    }
    if (!is_called(capture, "exchange")) return true;
    exchanges_provide(request->space);
    request->exchange = exchange_find(request->space, capture->value);
    return check_found(request, capture, request->exchange);
}

/* The one place where names become objects, and so where the route's right is checked against them. */
bool resolve_names(struct request *request) {
    const struct pair *capture = name_space(request);
    request->topic = NULL;
    request->exchange = NULL;
    request->subscription = NULL;
    memset(request->names, 0, sizeof request->names);
    for (size_t i = 0; capture[i].name.ptr; i++) request->names[i] = capture[i].value;
    if (!request_is_allowed(request, capture) || !resolve_space(request)) return false;
    for (; request->space && capture->name.ptr; capture++)
        if (!resolve(request, capture)) return false;
    return true;
}
