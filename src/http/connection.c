/* connection.c: from bytes to requests, one at a time, and each to its end. */
#include <inttypes.h>

#include "base/base64.h"
#include "http/v1/v1.h"

enum { PULSE_MS = 15000, IDLE_PULSES = 8 };

static struct request *request_of(http_parser *parser) { return CONTAINER_OF(parser, struct request, parser); }

slice request_header(const struct request *request, const char *lowercase_name) {
    slice rest = buf_slice(&request->asked.head);
    for (take_part(&rest, '\0'); rest.len > 0;) {
        slice name = take_part(&rest, '\0'), value = take_part(&rest, '\0');
        while (value.len > 0 && (value.ptr[value.len - 1] == ' ' || value.ptr[value.len - 1] == '\t')) value.len--;
        if (slice_is(name, lowercase_name)) return value;
    }
    return (slice){0};
}

slice request_basic_login(struct request *request) {
    slice coded = request_header(request, "authorization");
    if (!slice_is(take_part(&coded, ' '), "basic") || coded.len == 0) return (slice){0};
    return base64_decode(coded, " ", arena_alloc(&request->asked.arena, coded.len));
}

static int add_to_head(http_parser *parser, slice part, bool is_value) {
    struct request *request = request_of(parser);
    if (request->asked.has_head) return 0; /* A trailer. */
    if (request->asked.in_value != is_value) buf_add(request->env, &request->asked.head, (slice){"", 1});
    request->asked.in_value = is_value;
    buf_add(request->env, &request->asked.head, part);
    return 0;
}

static int on_name(http_parser *parser, const char *at, size_t len) {
    return add_to_head(parser, (slice){at, len}, false);
}

static int on_value(http_parser *parser, const char *at, size_t len) {
    return add_to_head(parser, (slice){at, len}, true);
}

static bool check_body_size(struct request *request, uint64_t size) {
    bool takes_messages = request->asked.route->flags & TAKES_MESSAGES;
    uint64_t limit = takes_messages ? request->http->options.body_max : FORM_MAX;
    if (size > limit)
        return request_fail(request, HTTP_STATUS_PAYLOAD_TOO_LARGE, "the body may take %" PRIu64 " bytes%s", limit,
                            takes_messages ? " (http.max_body)" : "");
    return size <= FORM_MAX || size - buf_len(&request->asked.body) <= broker_memory_left(request_broker(request)) ||
           request_fail(request, HTTP_STATUS_INSUFFICIENT_STORAGE, "memory.limit leaves no room for this body");
}

static int stop_parsing(struct request *request, bool keeps_alive) {
    request->asked.complete = true;
    request->asked.keeps_alive = keeps_alive;
    http_parser_pause(&request->parser, true);
    return 0;
}

/* A request that is refused from its head alone ends the connection, unless its body is small enough to pass over and
 * its client has logged in. No body is taken before that. */
static void admit_head(struct request *request) {
    http_parser *parser = &request->parser;
    uint64_t size = parser->flags & F_CONTENTLENGTH ? parser->content_length : 0;
    request->asked.awaits_login = !request_log_in(request);
    http_parser_pause(parser, request->asked.awaits_login);
    if (request->asked.awaits_login) return;
    slice expectation = request_header(request, "expect");
    if (expectation.ptr && !slice_is(expectation, "100-continue"))
        request_fail(request, HTTP_STATUS_EXPECTATION_FAILED, "only 100-continue can be expected");
    if (!request->asked.failed) check_body_size(request, size);
    if (request->asked.failed &&
        (size > FORM_MAX || parser->flags & F_CHUNKED || expectation.ptr || !login_is_in(request_login(request))))
        stop_parsing(request, false);
    else if (expectation.ptr && parser->http_minor > 0)
        buf_add(request->env, conn_out(&request->visitor.conn), S("HTTP/1.1 100 Continue\r\n\r\n"));
}

static int on_head(http_parser *parser) {
    struct request *request = request_of(parser);
    buf_add(request->env, &request->asked.head, (slice){"", 1});
    request->asked.has_head = true;
    route_request(request);
    admit_head(request);
    return 0;
}

static int on_body(http_parser *parser, const char *at, size_t len) {
    struct request *request = request_of(parser);
    if (request->asked.failed) return 0;
    if (!check_body_size(request, buf_len(&request->asked.body) + len)) return stop_parsing(request, false);
    buf_add(request->env, &request->asked.body, (slice){at, len});
    return 0;
}

static int on_complete(http_parser *parser) { return stop_parsing(request_of(parser), http_should_keep_alive(parser)); }

static size_t parse(struct request *request, slice input) {
    static const http_parser_settings settings = {.on_url = on_value,
                                                  .on_header_field = on_name,
                                                  .on_header_value = on_value,
                                                  .on_headers_complete = on_head,
                                                  .on_body = on_body,
                                                  .on_message_complete = on_complete};
    size_t used = http_parser_execute(&request->parser, &settings, input.ptr, input.len);
    enum http_errno error = HTTP_PARSER_ERRNO(&request->parser);
    if (error == HPE_OK || error == HPE_PAUSED) return used;
    request_fail(request,
                 error == HPE_HEADER_OVERFLOW ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE : HTTP_STATUS_BAD_REQUEST,
                 "this is not HTTP/1.1: %s", http_errno_description(error));
    request->asked.complete = true;
    return input.len;
}

static void stop_waiting(struct request *request) {
    waiter_cancel(request_broker(request), &request->waiter);
    timer_set(&request_broker(request)->timers, &request->deadline, NEVER);
}

/* Also readies it for the next. */
static void forget_request(struct request *request) {
    struct asked *asked = &request->asked;
    stop_waiting(request);
    if (asked->clean_up) asked->clean_up(request, asked->state);
    json_decref(asked->json);
    arena_free(&asked->arena);
    mem_free(request->env, asked->state);
    struct buf *bufs[] = {&asked->head, &asked->body, &asked->query, &asked->headers, &request->out.buf};
    for (size_t i = 0; i < COUNT_OF(bufs); i++) buf_free(request->env, bufs[i]);
    *asked = (struct asked){.in_value = true, .arena = {request->env}};
    request->out = (struct writer){request->env};
    http_parser_init(&request->parser, HTTP_REQUEST);
}

static bool admit(struct request *request, struct namespace *space) {
    bool adds = request->asked.route->flags & ADDS;
    if (!adds && (request->parser.method == HTTP_GET || request->parser.method == HTTP_HEAD)) return true;
    enum admission admission = visitor_admit_to(&request->visitor, space, adds ? DEMAND_ROOM : DEMAND_CHANGE);
    if (admission == ADMITTED || admission == ADMIT_LATER) return admission == ADMITTED;
    return request_fail(request, HTTP_STATUS_INSUFFICIENT_STORAGE, "nothing more is taken while %s",
                        refusal_reason(admission));
}

static void serve(struct request *request) {
    struct asked *asked = &request->asked;
    request->visitor.repeat = asked->waits = false;
    asked->is_being_served = true;
    request_note_author(request);
    if (!asked->failed && admit(request, NULL) && resolve_names(request) && admit(request, request->space))
        asked->route->handle(request);
    asked->is_being_served = false;
    if (request->visitor.conn.pause != PAUSE_FOR_DISK)
        reader_release(&request_broker(request)->store, &request->visitor.reader);
    if (!asked->waits) stop_waiting(request);
    if (request->visitor.repeat) return;
    request_log_change(request);
    reply_finish(request);
    if (!login_is_in(request_login(request))) pass_leave(&request->visitor.pass);
    if (!asked->keeps_alive) conn_finish(&request->visitor.conn);
    forget_request(request);
}

static size_t receive(struct conn *conn, slice input) {
    struct request *request = CONTAINER_OF(conn, struct request, visitor.conn);
    size_t used = 0;
    if (request->asked.awaits_login) admit_head(request);
    while (!request->asked.awaits_login) {
        request->unread = slice_after(input, used);
        if (request->asked.complete) serve(request);
        if (request->asked.complete || used == input.len || !conn_may_go_on(conn, used)) break;
        used += parse(request, slice_after(input, used));
    }
    broker_dispatch(request_broker(request));
    pass_limit_input(&request->visitor.pass);
    return used;
}

void *request_state(struct request *request, size_t size, void (*clean_up)(struct request *, void *)) {
    if (!request->asked.state) request->asked.state = mem_zalloc(request->env, size);
    request->asked.clean_up = clean_up;
    return request->asked.state;
}

void request_yield(struct request *request) {
    request->visitor.repeat = true;
    conn_resume(&request->visitor.conn);
}

void request_wait(struct request *request, uint64_t until_ms) {
    request->visitor.repeat = request->asked.waits = true;
    timer_set(&request_broker(request)->timers, &request->deadline, until_ms);
    conn_pause(&request->visitor.conn, PAUSE_FOR_OTHERS);
}

void request_wait_for_topic(struct request *request, slice name, uint64_t want, uint64_t until_ms) {
    if (!request->waiter.waits)
        waiter_add(request_broker(request), &request->waiter, &request->space->topic_waiters,
                   hash_name(request->env, name), want);
    request_wait(request, until_ms);
}

/* It is served on the spot, before a message can go to anyone else. */
static bool on_signal(struct waiter *waiter) {
    struct request *request = CONTAINER_OF(waiter, struct request, waiter);
    if (conn_is_open(&request->visitor.conn))
        serve(request);
    else
        stop_waiting(request);
    if (!request->asked.complete) conn_resume(&request->visitor.conn);
    return !waiter->waits;
}

static void on_deadline(struct timer *timer) {
    conn_resume(&CONTAINER_OF(timer, struct request, deadline)->visitor.conn);
}

bool request_read(struct request *request, enum read_result result) {
    if (result == READ_FAILED) return request_fail(request, HTTP_STATUS_INTERNAL_SERVER_ERROR, UNREADABLE);
    return visitor_read(&request->visitor, result);
}

static void on_pulse(struct visitor *visitor) {
    struct request *request = CONTAINER_OF(visitor, struct request, visitor);
    if (request->asked.complete || conn_unsent(&visitor->conn) > 0) visitor->silent_pulses = 0;
    if (visitor->silent_pulses >= IDLE_PULSES) conn_finish(&visitor->conn);
}

static void begin(struct conn *conn, void *service) {
    struct request *request = CONTAINER_OF(conn, struct request, visitor.conn);
    request->http = service;
    request->env = conn->net->env;
    request->waiter.wake = on_signal;
    request->deadline.fire = on_deadline;
    visitor_begin(&request->visitor, request->http->broker, on_pulse, PULSE_MS);
    pass_begin(&request->visitor.pass, conn, &request->http->broker->users, request_outlives_eviction);
    request->visitor.pass.is_quiet = true;
    forget_request(request);
}

static void end(struct conn *conn) {
    struct request *request = CONTAINER_OF(conn, struct request, visitor.conn);
    forget_request(request);
    buf_free(request->env, &request->authorization);
    visitor_end(&request->visitor);
}

static void drained(struct conn *conn) {
    if (conn->pause == PAUSE_FOR_OTHERS) conn_resume(conn);
}

#define REFUSAL                                                                                       \
    "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n" \
    "{\"error\":\"service_unavailable\",\"message\":\"too many connections (server.max_connections)\"}\n"

const struct protocol http_protocol = {
    .name = "HTTP",
    .size = sizeof(struct request),
    .refusal = {REFUSAL, sizeof REFUSAL - 1},
    .begin = begin,
    .receive = receive,
    .drained = drained,
    .end = end,
};

void http_init(struct http *http, struct keyspace *keyspace, struct net *net, const struct pulsar *pulsar,
               const struct http_options *options) {
    *http = (struct http){keyspace->broker, keyspace, net, *options, pulsar, net->env->now_ms};
}

void http_free(struct http *http) {
    leases_free(http);
    buf_free(http->broker->env, &http->converted);
}
