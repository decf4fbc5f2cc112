/* Outgoing connections, from one net to another on the same event loop. */
#include <stdio.h>
#include <unistd.h>

#include "net/conn.h"
#include "unit.h"

struct call {
    bool connected, ended;
    const char *failure;
    char heard[16];
};

struct caller {
    struct conn conn;
    struct call *call;
};

static void begin(struct conn *conn, void *call) { ((struct caller *)conn)->call = call; }

static void connected(struct conn *conn) { ((struct caller *)conn)->call->connected = true; }

static size_t hear(struct conn *conn, slice input) {
    snprintf(((struct caller *)conn)->call->heard, sizeof(struct call){0}.heard, "%.*s", SHOWN(input));
    conn_finish(conn);
    return input.len;
}

static size_t echo(struct conn *conn, slice input) {
    buf_add(conn->net->env, conn_out(conn), input);
    return input.len;
}

static void end(struct conn *conn) {
    struct call *call = ((struct caller *)conn)->call;
    if (!call) return;
    call->ended = true;
    call->failure = conn->failure;
}

static const struct protocol calling = {
    .size = sizeof(struct caller), .begin = begin, .connected = connected, .receive = hear, .end = end};
static const struct protocol echoing = {.size = sizeof(struct caller), .begin = begin, .receive = echo, .end = end};

/* Holds a port on which nothing listens, yet which a listener may share. */
static int reserve_port(uint16_t *port) {
    union endpoint endpoint;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    endpoint_parse("127.0.0.1", 0, &endpoint);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    assert_int_equal(bind(fd, &endpoint.any, sizeof endpoint), 0);
    getsockname(fd, &endpoint.any, &(socklen_t){sizeof endpoint});
    *port = endpoint_address(&endpoint).port;
    return fd;
}

static struct call call_to(const char *host, bool listens, bool gives_up) {
    struct env env;
    env_init(&env);
    struct event_base *events = event_base_new();
    struct net nets[2];
    for (size_t i = 0; i < COUNT_OF(nets); i++)
        net_init(&nets[i], &env, events, &(struct net_options){.connections_max = 1});
    uint16_t port;
    int reserved = reserve_port(&port);
    union endpoint at;
    endpoint_parse("127.0.0.1", port, &at);
    if (listens) assert_int_equal(net_listen(&nets[1], &at, false, &echoing, NULL), 0);
    char address[64];
    snprintf(address, sizeof address, "%s:%u", host, port);

    struct call call = {0};
    struct conn *conn = net_dial(&nets[0], address, false, &calling, &call);
    assert_false(call.ended);
    buf_add(&env, conn_out(conn), S("hello"));
    if (gives_up) conn_abort(conn);
    while (!call.ended) {
        if (!net_busy(&nets[0])) event_base_loop(events, EVLOOP_ONCE);
        for (size_t i = 0; i < COUNT_OF(nets); i++) {
            net_run(&nets[i]);
            net_flush(&nets[i], 0);
        }
    }
    for (size_t i = 0; i < COUNT_OF(nets); i++) net_free(&nets[i]);
    event_base_free(events);
    close(reserved);
    assert_int_equal(env.memory_used, 0);
    return call;
}

static void output_waits_for_the_connection(void **state) {
    (void)state;
    const char *hosts[] = {"127.0.0.1", "localhost"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        struct call call = call_to(hosts[i], true, false);
        assert_true(call.connected);
        assert_null(call.failure);
        assert_string_equal(call.heard, "hello");
    }
}

static void a_failure_names_its_cause(void **state) {
    (void)state;
    assert_string_equal(call_to("127.0.0.1", false, false).failure, "Connection refused");
    assert_string_equal(call_to("::1", false, false).failure, "the address is not of the form HOST:PORT");
}

static void a_call_can_be_given_up(void **state) {
    (void)state;
    assert_false(call_to("localhost", true, true).connected);
    assert_false(call_to("127.0.0.1", true, true).connected);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(output_waits_for_the_connection),
                                       cmocka_unit_test(a_failure_names_its_cause),
                                       cmocka_unit_test(a_call_can_be_given_up)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
