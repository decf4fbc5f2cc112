/* load.h: a load generator on one thread. A workload opens connections and says what their input means; the rest
 * knows no protocol.
 * Failure: anything unexpected ends the process, since no figure is better than a wrong one.
 * Ownership: memory and sockets last until the process ends. */
#pragma once

#include <err.h>
#include <inttypes.h>

#include "base/buf.h"
#include "base/number.h"

enum { NAME_LENGTH_MAX = 40, TEXT_MAX = NAME_LENGTH_MAX + 2 * DECIMAL_MAX, SECOND_NS = 1000000000 };

struct options {
    const char *name;
    uint64_t port, size, topics, producers, window, subscribers, patterns, batch, reads, count, time_ms, pause_ms;
    uint64_t logs_in;
    uint64_t consumer_port; /* Or 0. */
    uint64_t prefetch, held, keys, rate, shuffle;
    const char *websocket; /* A subprotocol, or NULL. */
    const char *commands;
    uint64_t in_order;
    bool until_eof, tls;
};

/* Frames of one length, encoded before the clock starts, that repeat without end. Sending a run of them is one write,
 * and checking a run of them is one memcmp. */
struct cycle {
    struct buf bytes;
    size_t frame_size;
};

struct conn {
    struct run *run;
    int fd;
    bool congested;
    struct buf in, out;    /* `out` is for requests that cannot be encoded ahead. */
    struct tunnel *tunnel; /* Or NULL. With one, what is to be sent waits in `wire`. */
    struct buf wire;

    /* Consumes what it can of *in, which may stop at any byte, and advances `done`. */
    void (*read)(struct conn *conn, slice *in);
    void (*compose)(struct conn *conn); /* Instead of `requests`, where each differs: adds one to `out`. */
    const struct cycle *requests, *expected;
    uint64_t asked, done;      /* In messages. Raising `asked` sends more of `requests`. */
    uint64_t written, matched; /* In bytes of the two cycles. */
    uint64_t composed;
    size_t searched;      /* Of a cut frame whose end has to be looked for. */
    struct buf *withheld; /* See conn_shuffle. */
    void *state;          /* The workload's. */
};

struct conns {
    struct conn **at;
    size_t count;
};

/* A message is complete when its producer has the answer and every consumer has counted it. */
struct run {
    struct env env;
    struct options options;
    slice body;
    int epoll;
    struct conns all, producers, consumers;
    uint64_t sent, elapsed_ns, dice;
    bool has_sent_all;
    double cpu_s;
    struct buf latencies_ns; /* Of uint64_t; kept at a fixed rate, with one message in flight, or by the workload. */
    void *state;             /* The workload's. */
};

enum workload_limit { ONE_TOPIC = 1, ONE_PRODUCER = 2, DRAINS = 4 /* It consumes the --held messages. */ };

struct workload {
    const char *name;
    void (*open)(struct run *run);  /* Before the clock starts. */
    void (*check)(struct run *run); /* After it stops. May be NULL. */
    unsigned limits;
    const char *summary;
};

extern const struct workload resp_workloads[], amqp_workloads[], pulsar_workloads[], stomp_workloads[],
    mqtt_workloads[], http_workloads[]; /* Each up to a nameless one. */

#define die(...) errx(1, __VA_ARGS__)

slice print(char *to, const char *format, ...) PRINTF_LIKE(2); /* `to` holds TEXT_MAX bytes. */
#define TEXT(...) print((char[TEXT_MAX]){""}, __VA_ARGS__)     /* Lasts until the end of the block. */
#define TOPIC(run, number) TEXT("%s:%06" PRIu64, (run)->options.name, (uint64_t)(number)) /* All of one length. */

uint64_t now_ns(void);
uint64_t draw(struct run *run, uint64_t lowest, uint64_t highest); /* The same in every run; at most 2^32 choices. */

/* Has `encode` add one frame for each topic, or key, in turn. */
const struct cycle *cycle_new(struct run *run, void (*encode)(struct run *run, struct buf *to, uint64_t topic));

/* Also adds it to `role`, if that is not NULL. */
struct conn *conn_open(struct run *run, struct conns *role, void (*read)(struct conn *conn, slice *in));
void conn_read_expected(struct conn *conn, slice *in);

/* With --shuffle, swaps the acknowledgement that ends conn->out, from `start` on, for a random earlier one. */
void conn_shuffle(struct conn *conn, size_t start);

/* A turn sends what is due, waits, and reads what came. */
void conns_turn(struct run *run);
void conns_turn_until(struct run *run, uint64_t due_ns);
void conn_turn(struct conn *conn);                  /* Only this one sends, so that opening many is not quadratic. */
void conn_await(struct conn *conn, uint64_t count); /* Takes such turns until it has done `count` more. */
void conn_close(struct conn *conn);                 /* Sends its last words, and waits for the server to hang up. */

void tunnel_open(struct conn *conn);
void tunnel_wrap(struct conn *conn, slice bytes, size_t frame_size); /* Into conn->wire; a message for each frame. */
void tunnel_unwrap(struct conn *conn, slice raw);                    /* Into conn->in. */

void run_measure(struct run *run); /* Sends until a limit is reached, then waits for all to be complete. */
void run_report(struct run *run);
