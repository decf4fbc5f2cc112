/* pulsar.c: workloads for Pulsar's binary protocol. A connection has a producer, or a consumer, for each topic.
 * Protobuf is written and read by hand, since a library would make the generator slower than the server. */
#include <time.h>

#include "base/binary.h"
#include "base/crc.h"
#include "load.h"

enum { CONNECT = 2, CONNECTED, SUBSCRIBE, PRODUCER, SEND, SEND_RECEIPT, MESSAGE = 9, ACK, FLOW, SUCCESS = 13 };
enum { PRODUCER_SUCCESS = 17, PING, PONG, ASK_STATS = 25, STATS };
enum { VERSION = 20, CHECKSUM_MAGIC = 0x0e01, SHARED = 1, KEY_SHARED = 3, SIZED = 2, ACK_IDS_MAX = 1000 };
enum { HEAD_MAX = 512, MEMBER_HEAD_MAX = 32, KEY_DIGITS = 7, FIELDS_MAX = 16 };

struct pulsar {
    uint64_t sharing, batch; /* A batch of 0 has no batch's framing. */
    struct conns consumers;  /* The first counts for all, since they share the messages. */
    struct key {
        const struct conn *owner;
        uint64_t turns;
    } * keys; /* Only for Key_Shared. */
};

struct link {
    uint64_t unanswered;
    char name[TEXT_MAX];
    uint64_t framed, publish_ms; /* A producer's. */
    uint64_t *spent;             /* Permits, by topic. */
    uint64_t ids, acked_topic, backlog;
    struct buf acks;
};

/* Encoding. These return the end of what they wrote. */

static inline char *put_number(char *to, uint64_t field, uint64_t value) {
    return varint_put(varint_put(to, field << 3), value);
}

static inline char *put_bytes(char *to, uint64_t field, slice bytes) {
    return slice_copy(varint_put(varint_put(to, field << 3 | SIZED), bytes.len), bytes);
}

static inline slice between(const char *from, const char *to) { return (slice){from, (size_t)(to - from)}; }

/* Fills in the 32-bit length at `at`. */
static inline char *close_length(char *at, char *end) {
    put_be(at, (uint64_t)(end - at - 4), 4);
    return end;
}

static char *put_command(char *to, uint64_t type, slice command) {
    return close_length(to, put_bytes(put_number(to + 4, 1, type), type, command));
}

static void tell(struct conn *conn, uint64_t type, slice command) {
    char *frame = buf_reserve(&conn->run->env, &conn->out, HEAD_MAX + command.len);
    buf_commit(&conn->out, close_length(frame, put_command(frame + 4, type, command)));
}

static void ask(struct conn *conn, uint64_t type, slice command) {
    ((struct link *)conn->state)->unanswered++;
    tell(conn, type, command);
}

static void await_answers(struct conn *conn) {
    while (((struct link *)conn->state)->unanswered) conn_turn(conn);
}

static char *put_key(char *to, uint64_t key) {
    char digits[KEY_DIGITS];
    for (size_t i = KEY_DIGITS; i-- > 0; key /= 10) digits[i] = (char)('0' + key % 10);
    return put_bytes(to, 6, (slice){digits, KEY_DIGITS});
}

static char *put_member(char *to, uint64_t sequence, slice body) {
    return slice_copy(close_length(to, put_number(put_number(to + 4, 3, body.len), 8, sequence)), body);
}

static uint64_t batch_size(uint64_t first, uint64_t count, slice body) {
    uint64_t size = 0;
    char head[MEMBER_HEAD_MAX];
    for (uint64_t i = 0; i < count; i++)
        size += 4 + between(head, put_number(put_number(head, 3, body.len), 8, first + i)).len + body.len;
    return size;
}

static void add_send(struct conn *conn, uint64_t first, uint64_t count) {
    struct run *run = conn->run;
    const struct link *link = conn->state;
    bool batched = ((const struct pulsar *)run->state)->batch > 0;
    char command[HEAD_MAX], *to = put_number(put_number(command, 1, first % run->options.topics), 2, first);
    if (batched) to = put_number(put_number(to, 3, count), 6, first + count - 1);

    char *frame = buf_reserve(&run->env, &conn->out, HEAD_MAX + count * (MEMBER_HEAD_MAX + run->body.len));
    char *checksum = put_be(put_command(frame + 4, SEND, between(command, to)), CHECKSUM_MAGIC, 2);
    char *metadata = checksum + 4;
    to = put_number(put_number(put_bytes(metadata + 4, 1, slice_of(link->name)), 2, first), 3, link->publish_ms);
    if (run->options.keys) to = put_key(to, first % run->options.keys);
    to = put_number(to, 9, batched ? batch_size(first, count, run->body) : run->body.len);
    if (batched) to = put_number(put_number(to, 11, count), 24, first + count - 1);
    close_length(metadata, to);
    for (uint64_t i = 0; i < count; i++)
        to = batched ? put_member(to, first + i, run->body) : slice_copy(to, run->body);
    put_be(checksum, crc32c(0, between(metadata, to)), 4);
    buf_commit(&conn->out, close_length(frame, to));
}

/* A message waits until its batch is full, or until no other follows it. */
static void compose_message(struct conn *conn) {
    struct link *link = conn->state;
    uint64_t end = conn->composed + 1;
    if (end - link->framed < ((const struct pulsar *)conn->run->state)->batch && end < conn->asked) return;
    if (buf_len(&conn->out) == 0) { /* Once for each write. */
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        link->publish_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    }
    add_send(conn, link->framed, end - link->framed);
    link->framed = end;
}

static void send_flow(struct conn *conn, uint64_t topic, uint64_t permits) {
    char command[HEAD_MAX];
    tell(conn, FLOW, between(command, put_number(put_number(command, 1, topic), 2, permits)));
}

static void send_acks(struct conn *conn) {
    struct link *link = conn->state;
    size_t start = buf_len(&conn->out);
    if (!link->ids) return;
    tell(conn, ACK, buf_slice(&link->acks));
    conn_shuffle(conn, start);
    buf_clear(&link->acks);
    link->ids = 0;
}

/* Decoding */

/* The low-numbered fields of a protobuf message, and the last that has bytes. */
struct fields {
    uint64_t number[FIELDS_MAX];
    slice bytes;
};

static inline void parse(slice in, struct fields *fields) {
    for (uint64_t tag, value; in.len;) {
        if (!varint_take(&in, &tag) || !varint_take(&in, &value) ||
            (tag & 7 && ((tag & 7) != SIZED || !slice_take(&in, value, &fields->bytes))))
            die("a malformed command came");
        if (tag >> 3 < FIELDS_MAX) fields->number[tag >> 3] = value;
    }
}

static void on_receipt(struct conn *conn, const struct fields *receipt) {
    if (receipt->number[2] != conn->done) die("receipt %" PRIu64 " came out of turn", receipt->number[2]);
    conn->done = MAX(receipt->number[2], (uint64_t)MAX((int64_t)receipt->number[4], 0)) + 1;
}

static void check_body(const struct run *run, slice body) {
    if (!slice_equal(body, run->body)) die("a message has the wrong body");
}

static void check_batch(const struct run *run, struct cursor *in, uint64_t count) {
    struct fields member = {0};
    for (uint64_t i = 0; i < count && !in->failed; i++) {
        parse(take_sized(in, 4), &member);
        check_body(run, take_bytes(in, member.number[3]));
    }
    if (in->rest.len) die("a batch is too long");
}

static void check_key(const struct conn *conn, uint64_t sequence) {
    uint64_t keys = conn->run->options.keys;
    struct key *key = &((struct pulsar *)conn->run->state)->keys[sequence % keys];
    if (key->owner && key->owner != conn) die("a key went to two consumers");
    if (key->turns++ != sequence / keys) die("message %" PRIu64 " came out of its key's order", sequence);
    key->owner = conn;
}

/* Permits are given back once half are spent, as clients do. */
static void acknowledge(struct conn *conn, uint64_t topic, slice id, uint64_t count) {
    const struct options *options = &conn->run->options;
    struct link *link = conn->state;
    if (topic >= options->topics) die("a message came for an unknown consumer");
    if (topic != link->acked_topic) send_acks(conn);
    char *to = buf_reserve(&conn->run->env, &link->acks, HEAD_MAX + id.len);
    if (link->ids == 0) to = put_number(put_number(to, 1, link->acked_topic = topic), 2, 0); /* Individual. */
    buf_commit(&link->acks, put_bytes(to, 3, id));
    if (++link->ids == ACK_IDS_MAX || options->shuffle) send_acks(conn);
    if ((link->spent[topic] += count) * 2 < options->prefetch) return;
    send_flow(conn, topic, link->spent[topic]);
    link->spent[topic] = 0;
}

static void on_message(struct conn *conn, const struct fields *command, struct cursor *in) {
    struct run *run = conn->run;
    const struct pulsar *pulsar = run->state;
    uint64_t magic = take_be(in, 2), checksum = take_be(in, 4);
    if (magic != CHECKSUM_MAGIC || checksum != crc32c(0, in->rest)) die("a message has the wrong checksum");
    struct fields metadata;
    metadata.number[2] = metadata.number[11] = 0;
    parse(take_sized(in, 4), &metadata);
    uint64_t members = metadata.number[11];
    if (members)
        check_batch(run, in, members);
    else
        check_body(run, in->rest);
    if (pulsar->keys) check_key(conn, metadata.number[2]);
    pulsar->consumers.at[0]->done += MAX(members, 1);
    acknowledge(conn, command->number[1], command->bytes, MAX(members, 1));
}

static void on_frame(struct conn *conn, struct cursor *in) {
    struct link *link = conn->state;
    struct fields fields;
    fields.number[1] = 0;
    fields.bytes = S("");
    parse(take_sized(in, 4), &fields);
    uint64_t type = fields.number[1];
    fields.number[2] = fields.number[4] = fields.number[15] = 0;
    parse(fields.bytes, &fields);
    switch (type) {
    case SEND_RECEIPT: on_receipt(conn, &fields); break;
    case MESSAGE: on_message(conn, &fields, in); break;
    case PING: tell(conn, PONG, S("")); break;
    case CONNECTED:
    case SUCCESS:
    case PRODUCER_SUCCESS:
    case STATS:
        link->backlog = fields.number[15];
        link->unanswered--;
        break;
    default: die("unexpected command %" PRIu64 ": %.*s", type, (int)fields.bytes.len, fields.bytes.ptr);
    }
    if (in->failed) die("a malformed frame came");
}

/* One acknowledgement names what one read brought. */
static void read_frames(struct conn *conn, slice *in) {
    for (struct cursor rest = {*in};; *in = rest.rest) {
        struct cursor frame = {take_sized(&rest, 4)};
        if (rest.failed) break;
        on_frame(conn, &frame);
    }
    send_acks(conn);
}

/* Setting up */

static struct conn *open_link(struct run *run, struct conns *role) {
    struct conn *conn = conn_open(run, role, read_frames);
    struct link *link = conn->state = mem_zalloc(&run->env, sizeof *link);
    print(link->name, "%s-%zu", run->options.name, run->all.count);
    char command[HEAD_MAX];
    ask(conn, CONNECT, between(command, put_number(put_bytes(command, 1, S("load")), 4, VERSION)));
    await_answers(conn);
    return conn;
}

static char *put_topic(char *to, const struct run *run, uint64_t topic) {
    return put_bytes(to, 1, TEXT("persistent://public/default/%s-%" PRIu64, run->options.name, topic));
}

/* The permits are not yet sent, so that a backlog stays whole until the clock starts. */
static void open_consumer(struct run *run) {
    struct pulsar *pulsar = run->state;
    struct conn *conn = open_link(run, &pulsar->consumers);
    struct link *link = conn->state;
    link->spent = mem_zalloc(&run->env, run->options.topics * sizeof *link->spent);
    for (uint64_t topic = 0; topic < run->options.topics; topic++) {
        char command[HEAD_MAX], *to = put_bytes(put_topic(command, run, topic), 2, S("bench"));
        to = put_number(put_number(put_number(to, 3, pulsar->sharing), 4, topic), 5, topic);
        to = put_bytes(to, 6, slice_of(link->name));
        if (pulsar->sharing == KEY_SHARED) to = put_bytes(to, 17, S("\x08\0")); /* The server splits the keys. */
        ask(conn, SUBSCRIBE, between(command, to));
    }
    await_answers(conn);
    for (uint64_t topic = 0; run->options.prefetch && topic < run->options.topics; topic++)
        send_flow(conn, topic, run->options.prefetch);
}

static void open_producer(struct run *run) {
    struct conn *conn = open_link(run, &run->producers);
    for (uint64_t topic = 0; topic < run->options.topics; topic++) {
        char command[HEAD_MAX], *to = put_number(put_number(put_topic(command, run, topic), 2, topic), 3, topic);
        ask(conn, PRODUCER, between(command, put_bytes(to, 4, slice_of(((struct link *)conn->state)->name))));
    }
    await_answers(conn);
    conn->compose = compose_message;
}

static void begin(struct run *run, uint64_t sharing, uint64_t batch) {
    if (!run->options.subscribers) die("--subscribers must be at least 1");
    struct pulsar *pulsar = run->state = mem_alloc(&run->env, sizeof *pulsar);
    *pulsar = (struct pulsar){sharing, batch};
    if (sharing == KEY_SHARED) pulsar->keys = mem_zalloc(&run->env, run->options.keys * sizeof *pulsar->keys);
    for (uint64_t i = 0; i < run->options.subscribers; i++) open_consumer(run);
    if (run->options.prefetch) run->consumers = (struct conns){pulsar->consumers.at, 1};
    for (uint64_t i = 0; !run->options.held && i < run->options.producers; i++) open_producer(run);
}

static void open_shared(struct run *run) { begin(run, SHARED, 0); }

static void open_fill(struct run *run) {
    run->options.prefetch = 0;
    open_shared(run);
}

static void open_batches(struct run *run) {
    uint64_t batch = MIN(run->options.batch, run->options.window);
    run->options.window -= run->options.window % batch; /* So that every batch is full. */
    begin(run, SHARED, batch);
}

static void open_key_shared(struct run *run) {
    if (!run->options.keys) die("Key_Shared needs --keys");
    begin(run, KEY_SHARED, 0);
}

/* Each question follows its connection's acknowledgements, so the last answer follows them all. */
static void check_empty(struct run *run) {
    const struct conns *consumers = &((struct pulsar *)run->state)->consumers;
    char command[HEAD_MAX];
    uint64_t backlog = 0;
    for (size_t i = 0; i < consumers->count; i++) {
        ask(consumers->at[i], ASK_STATS, between(command, put_number(put_number(command, 1, 1), 4, 0)));
        await_answers(consumers->at[i]);
        backlog = ((struct link *)consumers->at[i]->state)->backlog;
    }
    if (backlog) die("the subscription still holds %" PRIu64 " messages", backlog);
}

const struct workload pulsar_workloads[] = {
    {"pulsar-durable", open_shared, check_empty, 0, "unbatched, shared by --subscribers, with individual acks"},
    {"pulsar-batches", open_batches, check_empty, ONE_TOPIC, "the same, in batches of --batch"},
    {"pulsar-key-shared", open_key_shared, check_empty, ONE_TOPIC | ONE_PRODUCER, "unbatched, shared by --keys"},
    {"pulsar-fill", open_fill, NULL, ONE_TOPIC, "fills a subscription"},
    {"pulsar-drain", open_shared, check_empty, ONE_TOPIC | DRAINS, "consumes what pulsar-fill left"},
    {0},
};
