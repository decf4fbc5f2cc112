/* mqtt.c: workloads for MQTT 3.1.1. Every subscriber gets every message. */
#include "load.h"
#include "protocol/mqtt/wire.h"

static void add_packet(struct run *run, struct buf *to, enum packet_type type, unsigned flags, slice front,
                       slice back) {
    char *at = buf_reserve(&run->env, to, PACKET_HEAD_MAX + front.len + back.len);
    buf_commit(to, slice_copy(slice_copy(put_packet_head(at, type, flags, front.len + back.len), front), back));
}

static slice topic_name(const struct run *run, char *room, uint64_t topic) {
    return print(room, "%s/%06" PRIu64, run->options.name, topic);
}

static void add_publish(struct run *run, struct buf *to, uint64_t topic, uint64_t id) {
    char front[TEXT_MAX + 4], *end = put_sized(front, topic_name(run, (char[TEXT_MAX]){""}, topic), 2);
    add_packet(run, to, PUBLISH, id ? 2 : 0, slice_between(front, id ? put_be(end, id, 2) : end), run->body);
}

static void at_most_once(struct run *run, struct buf *to, uint64_t topic) { add_publish(run, to, topic, 0); }

static void at_least_once(struct run *run, struct buf *to, uint64_t topic) { add_publish(run, to, topic, 1); }

static bool take_packet(slice *in, enum packet_type type, slice *rest) {
    uint64_t size;
    slice after = slice_after(*in, in->len > 0);
    if (in->len > 0 && (uint8_t)in->ptr[0] >> 4 != type)
        die("a packet of type %d came, not %d", (uint8_t)in->ptr[0] >> 4, type);
    if (!varint_take(&after, &size) || !slice_take(&after, size, rest)) return false;
    *in = after;
    return true;
}

static void read_connack(struct conn *conn, slice *in) {
    for (slice rest; take_packet(in, CONNACK, &rest); conn->done++)
        if (!slice_equal(rest, S("\0\0"))) die("the connection was refused, or its session is not new");
}

static void read_suback(struct conn *conn, slice *in) {
    for (slice rest; take_packet(in, SUBACK, &rest); conn->done++)
        if (rest.len != 3 || rest.ptr[2] & 0x80) die("the subscription was refused");
}

static uint64_t id_for(uint64_t number) { return number % PACKET_ID_MAX + 1; }

/* The frames of the cycle differ from those on the wire only in their packet identifier. */
static slice frame_for(const struct conn *conn, uint64_t number, size_t *id_at) {
    size_t size = conn->expected->frame_size;
    *id_at = size - conn->run->body.len - 2;
    return (slice){conn->expected->bytes.data + number % conn->run->options.topics * size, size};
}

static void compose_publish(struct conn *conn) {
    size_t id_at;
    slice frame = frame_for(conn, conn->composed, &id_at);
    char *to = buf_reserve(&conn->run->env, &conn->out, frame.len);
    buf_commit(&conn->out, slice_copy(to, frame));
    put_be(to + id_at, id_for(conn->composed), 2);
}

static void read_pubacks(struct conn *conn, slice *in) {
    for (slice rest; take_packet(in, PUBACK, &rest); conn->done++)
        if (rest.len != 2 || load_be(rest.ptr, 2) != id_for(conn->done)) die("a PUBACK came out of order");
}

static void read_and_acknowledge(struct conn *conn, slice *in) {
    for (slice got; slice_take(in, conn->expected->frame_size, &got); conn->done++) {
        size_t id_at;
        slice wanted = frame_for(conn, conn->done, &id_at);
        if (memcmp(got.ptr, wanted.ptr, id_at) != 0 || !slice_equal(slice_after(got, id_at + 2), conn->run->body))
            die("message %" PRIu64 " is not the one that was sent", conn->done);
        add_packet(conn->run, &conn->out, PUBACK, 0, (slice){got.ptr + id_at, 2}, S(""));
    }
}

static void await_answer(struct conn *conn, void (*read)(struct conn *conn, slice *in)) {
    conn->read = read;
    conn_await(conn, 1);
    conn->done = 0;
}

static struct conn *connect_as(struct run *run, struct conns *role, bool lasts) {
    struct conn *conn = conn_open(run, role, NULL);
    char name[TEXT_MAX + 16], *end = put_sized(name, TEXT("%s-%zu", run->options.name, run->all.count), 2);
    char head[] = {0, 4, 'M', 'Q', 'T', 'T', 4, (char)((lasts ? 0 : 2) | (run->options.logs_in ? 0xC0 : 0)), 0, 0};
    if (run->options.logs_in) end = put_sized(put_sized(end, S("guest"), 2), S("guest"), 2);
    add_packet(run, &conn->out, CONNECT, 0, (slice){head, sizeof head}, slice_between(name, end));
    return conn;
}

static struct conn *subscribe(struct run *run, struct conns *role, unsigned qos, bool lasts) {
    slice filter = run->options.topics > 1 ? TEXT("%s/+", run->options.name) : topic_name(run, (char[TEXT_MAX]){""}, 0);
    char request[TEXT_MAX + 3], *end = put_be(put_sized(request, filter, 2), qos, 1);
    struct conn *conn = connect_as(run, role, lasts);
    await_answer(conn, read_connack);
    add_packet(run, &conn->out, SUBSCRIBE, 2, S("\0\1"), slice_between(request, end));
    await_answer(conn, read_suback);
    return conn;
}

static void open_clients(struct run *run, unsigned qos, bool lasts) {
    const struct cycle *cycle = cycle_new(run, qos ? at_least_once : at_most_once);
    if (!qos && !run->options.subscribers) die("at QoS 0 only a subscriber can tell that a message arrived");
    if (run->options.window >= PACKET_ID_MAX) die("--window is larger than there are packet identifiers");
    if (run->options.producers > 1 && run->options.topics > 1) die("many producers take one topic");
    for (uint64_t i = 0; i < run->options.subscribers; i++) {
        struct conn *conn = subscribe(run, &run->consumers, qos, lasts);
        conn->expected = cycle;
        conn->read = qos ? read_and_acknowledge : conn_read_expected;
    }
    for (uint64_t i = 0; i < run->options.producers; i++) {
        struct conn *conn = connect_as(run, &run->producers, false);
        await_answer(conn, read_connack);
        conn->read = read_pubacks;
        conn->expected = cycle;
        conn->compose = qos ? compose_publish : NULL;
        conn->requests = qos ? NULL : cycle;
    }
}

/* Nothing answers a publish at QoS 0, so the first subscriber's receipt stands for that. */
static void read_for_producer(struct conn *conn, slice *in) {
    conn_read_expected(conn, in);
    conn->run->producers.at[0]->done = conn->done;
}

static void open_qos0(struct run *run) {
    open_clients(run, 0, false);
    run->consumers.at[0]->read = read_for_producer;
}

static void open_qos1(struct run *run) { open_clients(run, 1, false); }

static void open_lasting(struct run *run) { open_clients(run, 1, true); }

static void open_fill(struct run *run) {
    struct conn *absentee = subscribe(run, NULL, 1, true);
    add_packet(run, &absentee->out, DISCONNECT, 0, S(""), S(""));
    conn_close(absentee);
    run->options.subscribers = 0;
    open_clients(run, 1, false);
}

static void read_return(struct conn *conn, slice *in) {
    slice rest;
    if (!take_packet(in, CONNACK, &rest)) return;
    if (!slice_equal(rest, S("\1\0"))) die("the session is gone");
    (conn->read = read_and_acknowledge)(conn, in);
}

static void open_drain(struct run *run) {
    struct conn *conn = connect_as(run, &run->consumers, true);
    conn->expected = cycle_new(run, at_least_once);
    conn->read = read_return;
}

const struct workload mqtt_workloads[] = {
    {"mqtt-qos0", open_qos0, NULL, ONE_PRODUCER, "PUBLISH at QoS 0, to subscribers"},
    {"mqtt-qos1", open_qos1, NULL, 0, "PUBLISH at QoS 1, to subscribers with clean sessions"},
    {"mqtt-lasting", open_lasting, NULL, 0, "the same, to lasting sessions"},
    {"mqtt-fill", open_fill, NULL, 0, "the same, to a session whose client is away"},
    {"mqtt-drain", open_drain, NULL, ONE_TOPIC | DRAINS, "comes back for what mqtt-fill left"},
    {0},
};
