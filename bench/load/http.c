/* http.c: workloads for publishing over HTTP, a message to a request. */
#include <stdlib.h>

#include "load.h"

static void add_request(struct run *run, struct buf *to, slice line, slice front, slice body, slice back) {
    buf_printf(&run->env, to,
               "%.*s HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n"
               "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%.*s",
               (int)line.len, line.ptr, front.len + body.len + back.len, (int)front.len, front.ptr);
    buf_add(&run->env, to, body);
    buf_add(&run->env, to, back);
}

static void read_replies(struct conn *conn, slice *in) {
    for (const char *end; in->len && (end = memmem(in->ptr, in->len, "\r\n\r\n", 4)); conn->done++) {
        slice head = slice_between(in->ptr, end + 4), rest = slice_after(*in, head.len), body;
        const char *length = memmem(head.ptr, head.len, "ength: ", 7); /* Servers differ in letter case. */
        if (!slice_take(&rest, length ? strtoull(length + 7, NULL, 10) : 0, &body)) return;
        if (memcmp(head.ptr, "HTTP/1.1 2", MIN(head.len, 10)) != 0 || slice_is(body, "{\"routed\":false}"))
            die("unexpected reply: %.*s %.*s", SHOWN(head), SHOWN(body));
        *in = rest;
    }
}

static void open_producers(struct run *run, void (*encode)(struct run *run, struct buf *to, uint64_t topic)) {
    const struct cycle *requests = cycle_new(run, encode);
    run->options.window = 1; /* HTTP clients do not pipeline. */
    for (uint64_t i = 0; i < run->options.producers; i++)
        conn_open(run, &run->producers, read_replies)->requests = requests;
}

static void to_weir(struct run *run, struct buf *to, uint64_t topic) {
    add_request(run, to, TEXT("POST /v1/topics/%s/messages", TOPIC(run, topic).ptr), S(""), run->body, S(""));
}

static void to_rabbitmq(struct run *run, struct buf *to, uint64_t topic) {
    add_request(run, to, S("POST /api/exchanges/%2F/amq.default/publish"),
                TEXT("{\"routing_key\":\"%s\",\"payload\":\"", TOPIC(run, topic).ptr), run->body,
                S("\",\"payload_encoding\":\"string\",\"properties\":{\"delivery_mode\":2}}"));
}

static void open_weir(struct run *run) { open_producers(run, to_weir); }

static void open_rabbitmq(struct run *run) {
    struct conn *admin = conn_open(run, NULL, read_replies);
    add_request(run, &admin->out, TEXT("PUT /api/queues/%%2F/%s", TOPIC(run, 0).ptr), S("{\"durable\":true}"), S(""),
                S(""));
    conn_await(admin, 1);
    open_producers(run, to_rabbitmq);
}

const struct workload http_workloads[] = {
    {"http-weir", open_weir, NULL, 0, "to a durable queue, through weir's own API"},
    {"http-rabbitmq", open_rabbitmq, NULL, ONE_TOPIC, "the same, through RabbitMQ's management API"},
    {0},
};
