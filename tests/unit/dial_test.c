/* Outgoing connections, from one net to another on the same event loop. */
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "net/tls.h"
#include "unit.h"

struct call {
    bool connected, ended;
    const char *failure;
    char heard[16], verified[16];
};

struct caller {
    struct conn conn;
    struct call *call;
};

static void begin(struct conn *conn, void *call) { ((struct caller *)conn)->call = call; }

static void connected(struct conn *conn) {
    struct call *call = ((struct caller *)conn)->call;
    call->connected = true;
    snprintf(call->verified, sizeof call->verified, "%.*s", SHOWN(conn_verified_name(conn)));
}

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
static const struct protocol echoing = {
    .name = "echo", .size = sizeof(struct caller), .begin = begin, .receive = echo, .end = end};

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

/* A file with a key, and a certificate for "localhost" that vouches for itself. */
static int make_identity(const char *common_name) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_EXTENSION *hosts = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, "DNS:localhost");
    X509_NAME_add_entry_by_txt(name, common_name ? "CN" : "O", MBSTRING_ASC,
                               (const unsigned char *)(common_name ? common_name : "none"), -1, -1, 0);
    X509_set_version(certificate, X509_VERSION_3);
    X509_set_issuer_name(certificate, name);
    X509_add_ext(certificate, hosts, -1);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -60);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    X509_sign(certificate, key, EVP_sha256());
    int fd = memfd_create("identity", 0);
    BIO *file = BIO_new_fd(fd, BIO_NOCLOSE);
    PEM_write_bio_X509(file, certificate);
    PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL);
    BIO_free(file);
    X509_EXTENSION_free(hosts);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return fd;
}

enum { UNHEARD = 1, GIVES_UP = 2, CALLS_TLS = 4, SERVES_TLS = 8, TRUSTS = 16, NAMELESS = 32 };

static struct call call_to(const char *host, unsigned how) {
    struct env env;
    env_init(&env);
    struct event_base *events = event_base_new();
    struct net nets[2];
    struct tls tls;
    char path[32];
    int identity = make_identity(how & NAMELESS ? NULL : "broker");
    snprintf(path, sizeof path, "/proc/self/fd/%d", identity);
    struct tls_options options = {.certificate = path, .client_ca = path, .ca = how & TRUSTS ? path : NULL};
    tls_init(&tls, &env, events);
    if (how & SERVES_TLS) assert_true(tls_load(&tls, &options, &(struct fault){""}));
    close(identity);
    for (size_t i = 0; i < COUNT_OF(nets); i++) {
        net_init(&nets[i], &env, events, &(struct net_options){.connections_max = 1});
        nets[i].tls = &tls;
    }
    uint16_t port;
    int reserved = reserve_port(&port);
    union endpoint at;
    endpoint_parse("127.0.0.1", port, &at);
    if (!(how & UNHEARD)) assert_int_equal(net_listen(&nets[1], &at, how & SERVES_TLS, &echoing, NULL), 0);
    char address[64];
    snprintf(address, sizeof address, "%s:%u", host, port);

    struct call call = {0};
    struct conn *conn = net_dial(&nets[0], address, how & CALLS_TLS, &calling, &call);
    assert_false(call.ended);
    buf_add(&env, conn_out(conn), S("hello"));
    if (how & GIVES_UP) conn_abort(conn);
    while (!call.ended) {
        if (!net_busy(&nets[0])) event_base_loop(events, EVLOOP_ONCE);
        for (size_t i = 0; i < COUNT_OF(nets); i++) {
            net_run(&nets[i]);
            net_flush(&nets[i], 0);
        }
    }
    for (size_t i = 0; i < COUNT_OF(nets); i++) net_free(&nets[i]);
    tls_free(&tls);
    event_base_free(events);
    close(reserved);
    assert_int_equal(env.memory_used, 0);
    return call;
}

static void output_waits_for_the_connection(void **state) {
    (void)state;
    const char *hosts[] = {"127.0.0.1", "localhost"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        struct call call = call_to(hosts[i], 0);
        assert_true(call.connected);
        assert_null(call.failure);
        assert_string_equal(call.heard, "hello");
    }
}

static void a_failure_names_its_cause(void **state) {
    (void)state;
    assert_string_equal(call_to("127.0.0.1", UNHEARD).failure, "Connection refused");
    assert_string_equal(call_to("::1", UNHEARD).failure, "the address is not of the form HOST:PORT");
}

static void a_call_can_be_given_up(void **state) {
    (void)state;
    assert_false(call_to("localhost", GIVES_UP).connected);
    assert_false(call_to("127.0.0.1", GIVES_UP).connected);
}

static void with_tls_the_other_side_is_verified(void **state) {
    (void)state;
    const unsigned secure = CALLS_TLS | SERVES_TLS;
    struct call call = call_to("localhost", secure | TRUSTS);
    assert_string_equal(call.heard, "hello");
    assert_string_equal(call.verified, "broker");
    assert_string_equal(call_to("localhost", secure | TRUSTS | NAMELESS).verified, "localhost");
    assert_string_equal(call_to("127.0.0.1", secure | TRUSTS).failure, "IP address mismatch");
    assert_string_equal(call_to("localhost", secure).failure, "self-signed certificate");
    assert_string_equal(call_to("localhost", CALLS_TLS).failure, "unexpected message");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_waits_for_the_connection), cmocka_unit_test(a_failure_names_its_cause),
        cmocka_unit_test(with_tls_the_other_side_is_verified), cmocka_unit_test(a_call_can_be_given_up)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
