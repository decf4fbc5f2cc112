/* amqp.c: workloads for AMQP 0-9-1. Each connection has one channel. */
#include <inttypes.h>
#include <unistd.h>

#include "core/format/fields.h"
#include "load.h"
#include "protocol/amqp/wire.h"

enum { CHANNEL = 1, HOUR_MS = 3600000, PRIORITY_MAX = 9, EARLY_MAX_NS = 50000000 };
enum { RECOUNT_US = 100000, RECOUNTS_MAX = 50 };
enum { HAS_HEADERS = 0x2000, HAS_MODE = 0x1000, HAS_PRIORITY = 0x800, HAS_EXPIRATION = 0x100, PERSISTENT = 2 };
enum { PASSIVE = 1, DURABLE = 2, NO_ACK = 2, MULTIPLE = 1 }; /* Bits of several methods. */

/* What a workload asks for. */
struct plan {
    bool durable; /* Also persistent, confirmed and acknowledged. */
    bool single_acks;
    const char *exchange_type; /* NULL for the default exchange. */
    enum { PLAIN, QUORUM, PRIORITIES, DEAD_LETTERS } queue;
    enum { ALIKE, DELAYED, EXPIRING, PRIORITISED } messages;
    uint64_t shortest_ms, longest_ms; /* Of a delay or an expiration. */
};

struct amqp {
    struct plan plan;
    struct conn *admin, *consumer;
    char exchange[TEXT_MAX], key[TEXT_MAX];
};

struct link {
    uint64_t questions, answers;
    uint64_t messages;                 /* Summed over the answers to declarations and purges. */
    bool *confirmed;                   /* A ring as long as the window: confirms may come out of order. */
    uint64_t tag, body_left, priority; /* Of the last delivery. */
};

static const struct plan *plan_of(const struct run *run) { return &((const struct amqp *)run->state)->plan; }

/* Encoding */

static size_t open_frame(struct env *env, struct buf *to, enum frame_type type, uint64_t channel) {
    add_be(env, to, (uint64_t)type << 16 | channel, 3);
    return open_sized(env, to);
}

static void close_frame(struct env *env, struct buf *to, size_t opened) {
    close_sized(to, opened);
    add_be(env, to, WIRE_END, 1);
}

/* A number, or bytes after their length. */
struct argument {
    size_t width;
    uint64_t number;
    slice bytes;
};

#define NUMBER(width, value) ((struct argument){width, value})
#define SHORT(text) ((struct argument){1, .bytes = (text)})
#define LONG(text) ((struct argument){4, .bytes = (text)})
#define RESERVED NUMBER(2, 0)
#define NO_TABLE NUMBER(4, 0)
#define ARGUMENTS(...)     \
    (struct argument[]) {  \
        __VA_ARGS__, { 0 } \
    }

static void add_method(struct env *env, struct buf *to, enum method method, const struct argument *arguments) {
    size_t frame = open_frame(env, to, FRAME_METHOD, method >> 16 == CLASS_CONNECTION ? 0 : CHANNEL);
    add_be(env, to, method, 4);
    for (; arguments->width; arguments++) {
        add_be(env, to, arguments->number + arguments->bytes.len, arguments->width);
        buf_add(env, to, arguments->bytes);
    }
    close_frame(env, to, frame);
}

#define SEND(conn, method, ...) add_method(&(conn)->run->env, &(conn)->out, method, ARGUMENTS(__VA_ARGS__))
#define ASK(conn, ...) (((struct link *)(conn)->state)->questions++, SEND(conn, __VA_ARGS__))

/* Returns how many messages the answers counted. */
static uint64_t await_answers(struct conn *conn) {
    struct link *link = conn->state;
    link->messages = 0;
    while (link->answers < link->questions) conn_turn(conn);
    return link->messages;
}

/* Returns the delay or expiration that it chose. */
static uint64_t add_properties(struct run *run, struct buf *to) {
    static const unsigned flags[] = {
        [DELAYED] = HAS_HEADERS, [EXPIRING] = HAS_EXPIRATION, [PRIORITISED] = HAS_PRIORITY};
    struct env *env = &run->env;
    const struct plan *plan = plan_of(run);
    uint64_t wait_ms = draw(run, plan->shortest_ms, plan->longest_ms);
    add_be(env, to, HAS_MODE | flags[plan->messages], 2);
    if (plan->messages == DELAYED) {
        size_t table = open_sized(env, to);
        add_integer_field(env, to, S("x-delay"), 'I', (int64_t)wait_ms);
        close_sized(to, table);
    }
    add_be(env, to, plan->durable ? PERSISTENT : 1, 1);
    if (plan->messages == PRIORITISED) add_be(env, to, draw(run, 0, PRIORITY_MAX), 1);
    if (plan->messages == EXPIRING) add_sized(env, to, TEXT("%" PRIu64, wait_ms), 1);
    return wait_ms;
}

static void add_message(struct run *run, struct buf *to, uint64_t topic) {
    struct env *env = &run->env;
    const struct amqp *amqp = run->state;
    slice key = topic ? TOPIC(run, topic) : slice_of(amqp->key);
    add_method(env, to, BASIC_PUBLISH, ARGUMENTS(RESERVED, SHORT(slice_of(amqp->exchange)), SHORT(key), NUMBER(1, 0)));
    size_t frame = open_frame(env, to, FRAME_HEADER, CHANNEL);
    add_be(env, to, METHOD(CLASS_BASIC, 0), 4);
    add_be(env, to, run->body.len, 8);
    uint64_t wait_ms = add_properties(run, to);
    close_frame(env, to, frame);
    for (slice rest = run->body, part; rest.len; close_frame(env, to, frame)) {
        bool first = rest.len == run->body.len;
        slice_take(&rest, MIN(rest.len, WIRE_FRAME_MAX - WIRE_OVERHEAD), &part);
        frame = open_frame(env, to, FRAME_BODY, CHANNEL);
        if (first && amqp->plan.queue == DEAD_LETTERS) { /* The body begins with the time that it is due. */
            add_be(env, to, now_ns() + wait_ms * 1000000, 8);
            part = slice_after(part, 8);
        }
        buf_add(env, to, part);
    }
}

static void compose_message(struct conn *conn) { add_message(conn->run, &conn->out, 0); }

/* Decoding */

static void on_confirm(struct conn *conn, struct cursor *in) {
    bool *ring = ((struct link *)conn->state)->confirmed;
    uint64_t window = conn->run->options.window, tag = take_be(in, 8);
    if (tag <= conn->done || tag > conn->asked) die("message %" PRIu64 " was not waiting for a confirm", tag);
    for (uint64_t at = take_be(in, 1) & MULTIPLE ? conn->done + 1 : tag; at <= tag; at++) ring[at % window] = true;
    while (ring[(conn->done + 1) % window]) ring[++conn->done % window] = false;
}

static void on_method(struct conn *conn, struct cursor *in) {
    struct link *link = conn->state;
    uint64_t method = take_be(in, 4);
    switch (method) {
    case BASIC_DELIVER:
        take_sized(in, 1);
        link->tag = take_be(in, 8);
        return;
    case BASIC_ACK: on_confirm(conn, in); return;
    case BASIC_NACK: die("the server refused a message");
    case CONNECTION_CLOSE:
    case CHANNEL_CLOSE: {
        unsigned code = (unsigned)take_be(in, 2);
        slice text = take_sized(in, 1);
        die("closed with %u: %.*s", code, (int)text.len, text.ptr);
    }
    case QUEUE_DECLARE + 1:
        take_sized(in, 1);
        link->messages += take_be(in, 4);
        break;
    case QUEUE_PURGE + 1: link->messages += take_be(in, 4); break;
    default: break;
    }
    if (++link->answers > link->questions) die("unexpected method %" PRIu64 ".%" PRIu64, method >> 16, method & 0xffff);
}

static void on_header(struct conn *conn, struct cursor *in) {
    struct link *link = conn->state;
    take_be(in, 4);
    link->body_left = take_be(in, 8);
    if (link->body_left != conn->run->body.len) die("a body of %" PRIu64 " bytes came", link->body_left);
    if (plan_of(conn->run)->queue != PRIORITIES) return;
    uint64_t flags = take_be(in, 2);
    if (flags & HAS_HEADERS) take_sized(in, 4);
    if (flags & HAS_MODE) take_be(in, 1);
    if (!(flags & HAS_PRIORITY)) die("a message lost its priority");
    uint64_t priority = take_be(in, 1);
    if (priority > link->priority) die("priority %" PRIu64 " came after %" PRIu64, priority, link->priority);
    link->priority = priority;
}

static void on_body(struct conn *conn, struct cursor *in) {
    struct run *run = conn->run;
    struct link *link = conn->state;
    if (in->rest.len > link->body_left) die("a body is too long");
    if (link->body_left == run->body.len && plan_of(run)->queue == DEAD_LETTERS) {
        uint64_t due_ns = take_be(in, 8), arrived_ns = now_ns();
        /* A server's clock is coarse, and may have been read before the message came. */
        if (arrived_ns + EARLY_MAX_NS < due_ns) die("a message expired early");
        BUF_PUSH(&run->env, &run->latencies_ns, uint64_t, arrived_ns - MIN(due_ns, arrived_ns));
        link->body_left -= 8;
    }
    if (!slice_equal(in->rest, (slice){run->body.ptr + run->body.len - link->body_left, in->rest.len}))
        die("message %" PRIu64 " has the wrong body", link->tag);
    link->body_left -= in->rest.len;
}

/* A cumulative acknowledgement covers what one read brought. Deliveries are numbered from 1, so `done` is a tag. */
static void read_frames(struct conn *conn, slice *in) {
    struct link *link = conn->state;
    const struct plan *plan = plan_of(conn->run);
    bool delivered = false;
    for (struct cursor rest = {*in};; *in = rest.rest) {
        uint64_t type = take_be(&rest, 3) >> 16;
        struct cursor payload = {take_sized(&rest, 4)};
        uint64_t end = take_be(&rest, 1);
        if (rest.failed) break;
        if (type == FRAME_METHOD) on_method(conn, &payload);
        if (type == FRAME_HEADER) on_header(conn, &payload);
        if (type == FRAME_BODY) on_body(conn, &payload);
        if (payload.failed || end != WIRE_END) die("a malformed frame came");
        if ((type != FRAME_HEADER && type != FRAME_BODY) || link->body_left) continue;
        delivered = true;
        conn->done++;
        if (!plan->single_acks) continue;
        size_t start = buf_len(&conn->out);
        SEND(conn, BASIC_ACK, NUMBER(8, conn->done), NUMBER(1, 0));
        conn_shuffle(conn, start);
    }
    if (!delivered || plan->single_acks) return;
    if (plan->durable)
        SEND(conn, BASIC_ACK, NUMBER(8, conn->done), NUMBER(1, MULTIPLE));
    else
        conn->run->producers.at[0]->done = conn->done; /* Without confirms, receipt is the only answer. */
}

/* Setting up */

static struct conn *open_link(struct run *run, struct conns *role) {
    struct conn *conn = conn_open(run, role, read_frames);
    struct link *link = conn->state = mem_alloc(&run->env, sizeof *link);
    *link = (struct link){.questions = 1, .priority = PRIORITY_MAX};
    buf_add(&run->env, &conn->out, PROTOCOL_HEADER);
    await_answers(conn);
    ASK(conn, CONNECTION_START_OK, NO_TABLE, SHORT(S("PLAIN")), LONG(S("\0guest\0guest")), SHORT(S("en_US")));
    await_answers(conn);
    SEND(conn, CONNECTION_TUNE_OK, NUMBER(2, CHANNEL), NUMBER(4, WIRE_FRAME_MAX), NUMBER(2, 0));
    ASK(conn, CONNECTION_OPEN, SHORT(S("/")), RESERVED);
    await_answers(conn);
    ASK(conn, CHANNEL_OPEN, NUMBER(1, 0));
    await_answers(conn);
    return conn;
}

static void declare_exchange(struct run *run) {
    struct amqp *amqp = run->state;
    struct buf table = {0};
    if (amqp->plan.messages == DELAYED) add_text_field(&run->env, &table, S("x-delayed-type"), S("direct"));
    ASK(amqp->admin, EXCHANGE_DECLARE, RESERVED, SHORT(print(amqp->exchange, "%s", run->options.name)),
        SHORT(slice_of(amqp->plan.exchange_type)), NUMBER(1, amqp->plan.durable ? DURABLE : 0),
        LONG(buf_slice(&table)));
    buf_free(&run->env, &table);
}

static void bind_queue(struct run *run, uint64_t queue, slice key) {
    const struct amqp *amqp = run->state;
    ASK(amqp->admin, QUEUE_BIND, RESERVED, SHORT(TOPIC(run, queue)), SHORT(slice_of(amqp->exchange)), SHORT(key),
        NUMBER(1, 0), NO_TABLE);
}

/* Queue 0 is the one published to. Its dead letters go to queue 1. */
static void declare_queue(struct run *run, uint64_t queue) {
    struct env *env = &run->env;
    const struct amqp *amqp = run->state;
    struct buf table = {0};
    if (amqp->plan.queue == QUORUM) add_text_field(env, &table, S("x-queue-type"), S("quorum"));
    if (amqp->plan.queue == PRIORITIES) add_integer_field(env, &table, S("x-max-priority"), 'I', PRIORITY_MAX);
    if (amqp->plan.queue == DEAD_LETTERS && queue == 0) {
        add_text_field(env, &table, S("x-dead-letter-exchange"), S(""));
        add_text_field(env, &table, S("x-dead-letter-routing-key"), TOPIC(run, 1));
    }
    ASK(amqp->admin, QUEUE_DECLARE, RESERVED, SHORT(TOPIC(run, queue)), NUMBER(1, amqp->plan.durable ? DURABLE : 0),
        LONG(buf_slice(&table)));
    buf_free(env, &table);
}

static void expect_held(struct run *run, uint64_t wanted) {
    const struct amqp *amqp = run->state;
    if (amqp->plan.messages == DELAYED) wanted = 0; /* They are not in the queue yet. */
    for (int tries = 0;; usleep(RECOUNT_US)) {      /* RabbitMQ answers while it is still recovering. */
        ASK(amqp->admin, QUEUE_DECLARE, RESERVED, SHORT(TOPIC(run, 0)), NUMBER(1, PASSIVE), NO_TABLE);
        uint64_t found = await_answers(amqp->admin);
        if (found == wanted) return;
        if (++tries == RECOUNTS_MAX) die("the queue holds %" PRIu64 " messages instead of %" PRIu64, found, wanted);
    }
}

static struct amqp *begin(struct run *run, struct plan plan) {
    struct amqp *amqp = run->state = mem_alloc(&run->env, sizeof *amqp);
    *amqp = (struct amqp){.plan = plan};
    amqp->admin = open_link(run, NULL);
    slice key = print(amqp->key, "%s", TOPIC(run, 0).ptr);
    for (uint64_t queue = 0; queue < run->options.topics; queue++) declare_queue(run, queue);
    if (plan.exchange_type) {
        declare_exchange(run);
        bind_queue(run, 0, key);
    }
    await_answers(amqp->admin);
    expect_held(run, run->options.held);
    return amqp;
}

static void open_producers(struct run *run) {
    const struct amqp *amqp = run->state;
    await_answers(amqp->admin);
    /* A cycle would repeat its random numbers, and sorted runs are easier on a server. */
    const struct cycle *requests = amqp->plan.messages == ALIKE ? cycle_new(run, add_message) : NULL;
    for (uint64_t i = 0; i < run->options.producers; i++) {
        struct conn *conn = open_link(run, &run->producers);
        if (amqp->plan.durable) ASK(conn, CONFIRM_SELECT, NUMBER(1, 0));
        await_answers(conn);
        ((struct link *)conn->state)->confirmed = mem_zalloc(&run->env, run->options.window * sizeof(bool));
        conn->requests = requests;
        conn->compose = requests ? NULL : compose_message;
    }
}

/* The request is not yet sent, so that a backlog stays whole until the clock starts. */
static struct conn *open_consumer(struct run *run, struct conns *role, uint64_t queue) {
    struct amqp *amqp = run->state;
    await_answers(amqp->admin);
    struct conn *conn = amqp->consumer = open_link(run, role);
    if (amqp->plan.durable) ASK(conn, BASIC_QOS, NUMBER(4, 0), NUMBER(2, run->options.prefetch), NUMBER(1, 0));
    for (uint64_t i = 0; i < run->options.topics; i++)
        ASK(conn, BASIC_CONSUME, RESERVED, SHORT(TOPIC(run, queue + i)), SHORT(TEXT("c%" PRIu64, i)),
            NUMBER(1, amqp->plan.durable ? 0 : NO_ACK), NO_TABLE);
    return conn;
}

/* Messages that flow */

static void open_both_ends(struct run *run) {
    await_answers(open_consumer(run, &run->consumers, 0));
    open_producers(run);
}

static void open_transient(struct run *run) {
    begin(run, (struct plan){.durable = false});
    open_both_ends(run);
}

static void open_durable(struct run *run) {
    begin(run, (struct plan){.durable = true, .queue = QUORUM});
    open_both_ends(run);
}

static void open_classic(struct run *run) {
    begin(run, (struct plan){.durable = true});
    open_both_ends(run);
}

static void open_single_acks(struct run *run) {
    begin(run, (struct plan){.durable = true, .queue = QUORUM, .single_acks = true});
    open_both_ends(run);
}

/* The fixed word stands first, last or in the middle, so that an index of prefixes alone does not pass for fast. */
static void open_topic(struct run *run) {
    static const char *const before[] = {"", "#.", "*."}, *const after[] = {".#", "", ".*"};
    print(begin(run, (struct plan){.exchange_type = "topic"})->key, "live.eu.created");
    bind_queue(run, 0, S("live.*.#"));
    declare_queue(run, 1);
    for (uint64_t i = 0; i < run->options.patterns; i++)
        bind_queue(run, 1, TEXT("%sidle-%" PRIu64 "%s", before[i % 3], i, after[i % 3]));
    open_both_ends(run);
}

/* Closing the channel puts back whatever the acknowledgements missed. */
static void check_empty(struct run *run) {
    struct conn *consumer = ((struct amqp *)run->state)->consumer;
    ASK(consumer, CHANNEL_CLOSE, NUMBER(2, 200), SHORT(S("")), NUMBER(4, 0));
    await_answers(consumer);
    expect_held(run, 0);
}

static void open_dead_letters(struct run *run) {
    if (run->body.len < 8) die("--size must be at least 8, to hold a time");
    if (run->options.window == 1) die("--window must be above 1, or latency would be mixed with lateness");
    begin(run,
          (struct plan){
              .durable = true, .queue = DEAD_LETTERS, .messages = EXPIRING, .shortest_ms = 1000, .longest_ms = 10000});
    declare_queue(run, 1);
    await_answers(open_consumer(run, NULL, 1)); /* Without a role, since the window must not wait for it. */
    open_producers(run);
}

static void check_dead_letters(struct run *run) {
    struct conn *consumer = ((struct amqp *)run->state)->consumer;
    while (consumer->done < run->sent) conns_turn(run);
    check_empty(run);
}

/* Messages that stay */

static void open_fanout(struct run *run) {
    begin(run, (struct plan){.durable = true, .exchange_type = "fanout"});
    for (uint64_t queue = 1; queue < run->options.subscribers; queue++) {
        declare_queue(run, queue);
        bind_queue(run, queue, S(""));
    }
    open_producers(run);
}

static void purge_fanout(struct run *run) {
    struct conn *admin = ((struct amqp *)run->state)->admin;
    for (uint64_t queue = 0; queue < MAX(run->options.subscribers, 1); queue++) {
        ASK(admin, QUEUE_PURGE, RESERVED, SHORT(TOPIC(run, queue)), NUMBER(1, 0));
        uint64_t found = await_answers(admin);
        if (found != run->sent) die("a queue held %" PRIu64 " messages instead of %" PRIu64, found, run->sent);
    }
}

#define BACKLOG(name, ...)                                       \
    static void name(struct run *run) {                          \
        begin(run, (struct plan){.durable = true, __VA_ARGS__}); \
        open_producers(run);                                     \
    }
#define FOR_HOURS .shortest_ms = HOUR_MS, .longest_ms = 2 * (uint64_t)HOUR_MS

BACKLOG(open_fill, .queue = QUORUM)
BACKLOG(open_delayed, .exchange_type = "x-delayed-message", .messages = DELAYED, FOR_HOURS)
BACKLOG(open_expiring, .messages = EXPIRING, FOR_HOURS)
BACKLOG(open_priorities, .queue = PRIORITIES, .messages = PRIORITISED)

static void check_held(struct run *run) { expect_held(run, run->options.held + run->sent); }

static void drain(struct run *run, struct plan plan) {
    begin(run, plan);
    open_consumer(run, &run->consumers, 0);
}

static void open_drain(struct run *run) { drain(run, (struct plan){.durable = true, .queue = QUORUM}); }

static void open_ranked_drain(struct run *run) { drain(run, (struct plan){.durable = true, .queue = PRIORITIES}); }

const struct workload amqp_workloads[] = {
    {"amqp-transient", open_transient, check_empty, ONE_TOPIC | ONE_PRODUCER, "a transient queue, without acks"},
    {"amqp-durable", open_durable, check_empty, ONE_TOPIC, "a quorum queue, with confirms and cumulative acks"},
    {"amqp-single-acks", open_single_acks, check_empty, ONE_TOPIC, "the same, with an ack for each message"},
    {"amqp-classic", open_classic, check_empty, 0, "durable classic queues, with confirms and cumulative acks"},
    {"amqp-topic", open_topic, check_empty, ONE_TOPIC | ONE_PRODUCER, "transient, past --patterns idle bindings"},
    {"amqp-fanout", open_fanout, purge_fanout, ONE_TOPIC, "confirmed, to --subscribers durable queues"},
    {"amqp-dead-letters", open_dead_letters, check_dead_letters, ONE_TOPIC, "lateness of expirations of 1 to 10 s"},
    {"amqp-fill", open_fill, check_held, ONE_TOPIC, "fills a quorum queue"},
    {"amqp-drain", open_drain, check_empty, ONE_TOPIC | DRAINS, "consumes what amqp-fill left"},
    {"amqp-delayed", open_delayed, check_held, ONE_TOPIC, "fills with delays of 1 to 2 hours"},
    {"amqp-expiring", open_expiring, check_held, ONE_TOPIC, "fills with expirations of 1 to 2 hours"},
    {"amqp-priorities", open_priorities, check_held, ONE_TOPIC, "fills with priorities of 0 to 9"},
    {"amqp-ranked-drain", open_ranked_drain, check_empty, ONE_TOPIC | DRAINS, "consumes those, and checks their order"},
    {0},
};
