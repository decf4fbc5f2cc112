/* stomp.c: workloads for STOMP 1.2. No body holds a zero byte, so that is where a frame ends. */
#include <unistd.h>

#include "load.h"

enum { DEMAND_SPREADS_US = 500000 }; /* No receipt says when the producers' server has heard of the consumers. */
enum { RARITY = 1000 };              /* One in so many of a backlog is marked. */

struct plan {
    const char *prefix; /* Of the destination. */
    bool is_stored;     /* Then each message asks for a receipt. */
    enum { AUTO, CUMULATIVE, SINGLE } acks;
    bool competing; /* Its consumers share the messages, and the first counts for all. */
    const char *selector;
};

static const struct plan *plan_of(const struct run *run) { return run->state; }

#define DESTINATION(run, topic) TEXT("%s%s-%06" PRIu64, plan_of(run)->prefix, (run)->options.name, topic)

static bool starts_with(slice text, slice prefix) {
    return text.len >= prefix.len && memcmp(text.ptr, prefix.ptr, prefix.len) == 0;
}

static bool take_frame(struct conn *conn, slice *in, slice *frame) {
    while (in->len > 0 && in->ptr[0] == '\n') *in = slice_after(*in, 1);
    const char *end = in->len ? memchr(in->ptr + conn->searched, '\0', in->len - conn->searched) : NULL;
    conn->searched = end ? 0 : in->len;
    if (!end) return false;
    *frame = slice_between(in->ptr, end);
    *in = slice_after(*in, frame->len + 1);
    return true;
}

static void read_answers(struct conn *conn, slice *in) {
    for (slice frame; take_frame(conn, in, &frame); conn->done++)
        if (!starts_with(frame, S("RECEIPT\n")) && !starts_with(frame, S("CONNECTED\n")))
            die("unexpected frame: %.*s", SHOWN(frame));
}

static void acknowledge(struct conn *conn, slice frame) {
    const char *name = memmem(frame.ptr, frame.len, "\nack:", 5);
    if (!name) die("a message has no ack header: %.*s", SHOWN(frame));
    size_t start = buf_len(&conn->out);
    buf_add(&conn->run->env, &conn->out, S("ACK\nid:"));
    buf_add(&conn->run->env, &conn->out, slice_between(name + 5, rawmemchr(name + 5, '\n')));
    buf_add(&conn->run->env, &conn->out, S("\n\n\0"));
    conn_shuffle(conn, start);
}

static void read_messages(struct conn *conn, slice *in) {
    struct run *run = conn->run;
    const struct plan *plan = plan_of(run);
    struct conn *counter = plan->competing ? run->consumers.at[0] : conn;
    slice frame = {0};
    while (take_frame(conn, in, &frame)) {
        if (!starts_with(frame, S("MESSAGE\n")) || frame.len < run->body.len + 2 ||
            frame.ptr[frame.len - run->body.len - 1] != '\n')
            die("unexpected frame: %.*s", SHOWN(frame));
        if (plan->acks == SINGLE) acknowledge(conn, frame);
        counter->done += plan->selector ? RARITY : 1;
    }
    if (plan->acks == CUMULATIVE && frame.len > 0) acknowledge(conn, frame);
    if (!plan->is_stored && run->producers.count)
        run->producers.at[0]->done = MAX(run->producers.at[0]->done, conn->done);
}

static struct conn *connect_as(struct run *run, struct conns *role) {
    struct conn *conn = conn_open(run, role, read_answers);
    buf_add(&run->env, &conn->out, S("CONNECT\naccept-version:1.2\nhost:localhost\n"));
    buf_add(&run->env, &conn->out, run->options.logs_in ? S("login:guest\npasscode:guest\n\n\0") : S("\n\0"));
    conn_await(conn, 1);
    conn->done = 0;
    return conn;
}

static void open_consumer(struct run *run, struct conns *role) {
    const struct plan *plan = plan_of(run);
    const char *mode = (const char *[]){"auto", "client", "client-individual"}[plan->acks];
    bool drains = run->options.held; /* Then it subscribes when the clock starts. */
    struct conn *conn = connect_as(run, role);
    for (uint64_t topic = 0; topic < run->options.topics; topic++) {
        buf_printf(&run->env, &conn->out, "SUBSCRIBE\nid:%" PRIu64 "\ndestination:%s\nack:%s\n", topic,
                   DESTINATION(run, topic).ptr, mode);
        if (plan->selector) buf_printf(&run->env, &conn->out, "selector:%s\n", plan->selector);
        buf_printf(&run->env, &conn->out, "activemq.prefetchSize:%" PRIu64 "\n%s\n%c", run->options.prefetch,
                   drains ? "" : "receipt:s\n", 0);
    }
    if (!drains) conn_await(conn, run->options.topics);
    conn->done = 0;
    conn->read = read_messages;
}

static void add_send(struct run *run, struct buf *to, uint64_t topic, slice header) {
    const struct plan *plan = plan_of(run);
    buf_printf(&run->env, to, "SEND\ndestination:%s\n%.*s%scontent-length:%zu\n\n", DESTINATION(run, topic).ptr,
               SHOWN(header), plan->is_stored ? "persistent:true\nreceipt:r\n" : "persistent:false\n", run->body.len);
    buf_add(&run->env, to, run->body);
    buf_add(&run->env, to, S("\0"));
}

static void encode_send(struct run *run, struct buf *to, uint64_t topic) { add_send(run, to, topic, S("")); }

static void encode_grouped(struct run *run, struct buf *to, uint64_t group) {
    add_send(run, to, 0, TEXT("JMSXGroupID:%06" PRIu64 "\n", group));
}

static void compose_marked(struct conn *conn) {
    add_send(conn->run, &conn->out, 0, conn->composed % RARITY == RARITY - 1 ? S("kind:rare\n") : S("kind:common\n"));
}

static void open_plan(struct run *run, const struct plan *plan) {
    run->state = (void *)plan;
    uint64_t port = run->options.port;
    if (run->options.consumer_port) run->options.port = run->options.consumer_port;
    for (uint64_t i = 0; i < run->options.subscribers; i++)
        open_consumer(run, plan->competing && i > 0 ? NULL : &run->consumers);
    run->options.port = port;
    if (run->options.consumer_port) usleep(DEMAND_SPREADS_US);
    const struct cycle *sends = cycle_new(run, run->options.keys ? encode_grouped : encode_send);
    for (uint64_t i = 0; i < run->options.producers; i++) connect_as(run, &run->producers)->requests = sends;
}

static void open_stored(struct run *run) {
    static const struct plan plan = {"/queue/", true, CUMULATIVE, true};
    open_plan(run, &plan);
}

static void open_single_acks(struct run *run) {
    static const struct plan plan = {"/queue/", true, SINGLE, true};
    open_plan(run, &plan);
}

static void open_unstored(struct run *run) {
    static const struct plan plan = {"/queue/"};
    if (run->options.subscribers != 1) die("stomp-unstored takes one subscriber");
    open_plan(run, &plan);
}

static void open_topic(struct run *run) {
    static const struct plan plan = {"/topic/"};
    if (run->options.subscribers == 0) die("stomp-topic needs a subscriber");
    open_plan(run, &plan);
}

static void open_fill(struct run *run) {
    static const struct plan plan = {"/queue/", true};
    run->state = (void *)&plan;
    connect_as(run, &run->producers)->compose = compose_marked;
}

static void open_drain(struct run *run) {
    static const struct plan plan = {"/queue/", true, CUMULATIVE};
    run->state = (void *)&plan;
    open_consumer(run, &run->consumers);
}

/* Each message that comes stands for the thousand that were looked at. */
static void open_selection(struct run *run) {
    static const struct plan plan = {"/queue/", true, SINGLE, .selector = "kind = 'rare'"};
    if (run->options.held % RARITY) die("--held must be a multiple of %d", RARITY);
    run->state = (void *)&plan;
    open_consumer(run, &run->consumers);
}

const struct workload stomp_workloads[] = {
    {"stomp-stored", open_stored, NULL, ONE_TOPIC,
     "a queue, with receipts and cumulative acks; --keys are message groups"},
    {"stomp-single-acks", open_single_acks, NULL, 0, "the same, with an ack for each message"},
    {"stomp-unstored", open_unstored, NULL, ONE_TOPIC | ONE_PRODUCER, "a queue, persistent:false, no receipts or acks"},
    {"stomp-topic", open_topic, NULL, ONE_TOPIC | ONE_PRODUCER, "a topic, to --subscribers"},
    {"stomp-fill", open_fill, NULL, ONE_TOPIC | ONE_PRODUCER, "fills a queue, and marks one message in a thousand"},
    {"stomp-drain", open_drain, NULL, ONE_TOPIC | DRAINS, "consumes what stomp-fill left"},
    {"stomp-selection", open_selection, NULL, ONE_TOPIC | DRAINS, "selects the marked ones from that"},
    {0},
};
