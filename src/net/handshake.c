#include "net/handshake.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/workers.h"

enum {
    BEGUN_MAX = 4096,
    BEGUN_BYTES = 64 << 10, /* What each holds, roughly. */
    NICENESS = 10,
    STARTS_PER_POLL = 16,
    RECORD_OF_HANDSHAKE = 22, /* The first byte that a TLS client sends. */
};

/* Those that have begun go first, so that a rush of clients is finished a few at a time rather than begun all at once.
 */
enum { PRIORITY_BEGUN, PRIORITY_NEW, PRIORITIES };

struct mailbox {
    pthread_mutex_t lock;
    struct link letters;
    int fd;
    struct event *rung;
};

struct handshaker {
    struct env *env;
    struct link given_up; /* Of handshake.of_net */
    struct mailbox started, finished;
    pthread_t thread;
    bool is_running;
    _Atomic bool stopping;

    /* The thread's own. */
    struct event_base *events;
    struct link begun;
    size_t begun_count;
};

static void post(struct mailbox *mailbox, struct handshake *handshake) {
    pthread_mutex_lock(&mailbox->lock);
    bool first = list_empty(&mailbox->letters);
    list_append(&mailbox->letters, &handshake->queued);
    pthread_mutex_unlock(&mailbox->lock);
    if (first) eventfd_write(mailbox->fd, 1);
}

static void collect(struct mailbox *mailbox, void (*handle)(struct handshake *handshake)) {
    struct link letters;
    list_init(&letters);
    eventfd_read(mailbox->fd, &(eventfd_t){0});
    pthread_mutex_lock(&mailbox->lock);
    list_splice(&letters, &mailbox->letters);
    pthread_mutex_unlock(&mailbox->lock);
    LIST_EACH (handshake, &letters, struct handshake, queued) {
        link_remove(&handshake->queued);
        handle(handshake);
    }
}

/* On the handshaker's thread. */

static void finish(struct handshake *handshake, const char *failure) {
    handshake->failure = failure;
    event_del(&handshake->ready);
    if (link_listed(&handshake->queued)) handshake->handshaker->begun_count--;
    link_remove(&handshake->queued);
    post(&handshake->handshaker->finished, handshake);
}

static void on_ready(evutil_socket_t fd, short what, void *argument);

static void await(struct handshake *handshake, short what) {
    uint64_t us = handshake->deadline_us - MIN(handshake->deadline_us, monotonic_us());
    event_assign(&handshake->ready, handshake->handshaker->events, handshake->fd, what, on_ready, handshake);
    event_priority_set(&handshake->ready, handshake->ssl ? PRIORITY_BEGUN : PRIORITY_NEW);
    event_add_us(&handshake->ready, us);
}

static bool expect_host(SSL *ssl, const char *host) {
    SSL_set_connect_state(ssl);
    if (endpoint_parse(host, 0, &(union endpoint){.v6 = {0}}))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host);
    return SSL_set_tlsext_host_name(ssl, host) && SSL_set1_host(ssl, host);
}

/* Returns why not, or NULL. Nothing is spent on a client until it speaks. */
static const char *begin(struct handshake *handshake) {
    struct handshaker *handshaker = handshake->handshaker;
    char first = RECORD_OF_HANDSHAKE;
    if (!handshake->host && recv(handshake->fd, &first, 1, MSG_PEEK) <= 0) return "it hung up";
    if (!(handshake->ssl = SSL_new(handshake->context)) || !SSL_set_fd(handshake->ssl, handshake->fd))
        return tls_error();
    if (first != RECORD_OF_HANDSHAKE) return "it does not speak TLS, and this port is for TLS";
    SSL_set_accept_state(handshake->ssl);
    if (handshake->host && !expect_host(handshake->ssl, handshake->host)) return tls_error();
    list_append(&handshaker->begun, &handshake->queued);
    if (++handshaker->begun_count > handshake->begun_max)
        finish(CONTAINER_OF(handshaker->begun.next, struct handshake, queued), "it was the slowest of too many");
    return NULL;
}

static const char *why_failed(const SSL *ssl, int error) {
    long verdict = SSL_get_verify_result(ssl);
    const char *why = error == SSL_ERROR_SSL ? tls_error() : "the other side hung up during the TLS handshake";
    return verdict == X509_V_OK ? why : X509_verify_cert_error_string(verdict);
}

static void on_ready(evutil_socket_t fd, short what, void *argument) {
    (void)fd;
    struct handshake *handshake = argument;
    ERR_clear_error();
    const char *failure = what & EV_TIMEOUT ? "the TLS handshake took too long"
                          : handshake->ssl  ? NULL
                                            : begin(handshake);
    int error = failure ? SSL_ERROR_NONE : SSL_get_error(handshake->ssl, SSL_do_handshake(handshake->ssl));
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        await(handshake, error == SSL_ERROR_WANT_READ ? EV_READ : EV_WRITE);
    else
        finish(handshake, error == SSL_ERROR_NONE ? failure : why_failed(handshake->ssl, error));
}

static void take_up(struct handshake *handshake) { await(handshake, handshake->host ? EV_WRITE : EV_READ); }

static void on_started(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct handshaker *handshaker = argument;
    collect(&handshaker->started, take_up);
    if (handshaker->stopping) event_base_loopbreak(handshaker->events);
}

static void *work(void *argument) {
    struct handshaker *handshaker = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), MAX(NICENESS, getpriority(PRIO_PROCESS, 0)));
    event_base_dispatch(handshaker->events);
    return NULL;
}

/* On the broker's thread. */

static void release(struct handshake *handshake) {
    struct env *env = handshake->handshaker->env;
    SSL_free(handshake->ssl);
    SSL_CTX_free(handshake->context);
    if (handshake->fd >= 0) close(handshake->fd);
    link_remove(&handshake->of_net);
    mem_free(env, handshake->host);
    mem_free(env, handshake);
}

static void conclude(struct handshake *handshake) {
    if (handshake->net) {
        handshake->net->conn_count--;
        handshake->done(handshake);
    }
    release(handshake);
}

static void on_finished(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct handshaker *handshaker = argument;
    env_read_clock(handshaker->env);
    collect(&handshaker->finished, conclude);
}

static bool open_mailbox(struct handshaker *handshaker, struct mailbox *mailbox, struct event_base *events,
                         event_callback_fn on_rung) {
    *mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER, .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    list_init(&mailbox->letters);
    if (mailbox->fd < 0) return false;
    mailbox->rung = event_new(events, mailbox->fd, EV_READ | EV_PERSIST, on_rung, handshaker);
    event_priority_set(mailbox->rung, PRIORITY_BEGUN);
    return event_add(mailbox->rung, NULL) == 0;
}

static void close_mailbox(struct mailbox *mailbox) {
    if (!mailbox->rung) return;
    event_free(mailbox->rung);
    close(mailbox->fd);
}

static struct handshaker *handshaker_new(struct tls *tls) {
    struct handshaker *handshaker = mem_zalloc(tls->env, sizeof *handshaker);
    handshaker->env = tls->env;
    list_init(&handshaker->given_up);
    list_init(&handshaker->begun);
    struct event_config *options = event_config_new();
    event_config_set_flag(options, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    event_config_set_max_dispatch_interval(options, NULL, STARTS_PER_POLL, PRIORITY_NEW);
    handshaker->events = event_base_new_with_config(options);
    event_config_free(options);
    handshaker->is_running = handshaker->events && event_base_priority_init(handshaker->events, PRIORITIES) == 0 &&
                             open_mailbox(handshaker, &handshaker->started, handshaker->events, on_started) &&
                             open_mailbox(handshaker, &handshaker->finished, tls->events, on_finished) &&
                             thread_start(&handshaker->thread, "weir-tls", work, handshaker) == 0;
    if (handshaker->is_running) return handshaker;
    handshaker_free(handshaker);
    return NULL;
}

void handshaker_free(struct handshaker *handshaker) {
    if (handshaker->is_running) {
        handshaker->stopping = true;
        eventfd_write(handshaker->started.fd, 1);
        pthread_join(handshaker->thread, NULL);
    }
    close_mailbox(&handshaker->started);
    close_mailbox(&handshaker->finished);
    if (handshaker->events) event_base_free(handshaker->events); /* It lets go of the handshakes' events. */
    LIST_EACH (handshake, &handshaker->given_up, struct handshake, of_net) release(handshake);
    mem_free(handshaker->env, handshaker);
}

bool handshaker_start(struct tls *tls) { return tls->handshaker || (tls->handshaker = handshaker_new(tls)); }

struct handshake *handshake_start(const struct handshake *request) {
    struct net *net = request->net;
    struct tls *tls = net->tls;
    struct handshake *handshake = mem_alloc(net->env, sizeof *handshake);
    *handshake = *request;
    handshake->handshaker = tls->handshaker;
    handshake->context = request->host ? tls->calling : tls->serving;
    SSL_CTX_up_ref(handshake->context);
    if (request->host) handshake->host = mem_copy(net->env, (slice){request->host, strlen(request->host) + 1}).ptr;
    size_t margin = net->options.memory_margin;
    handshake->begun_max = margin ? MIN(margin / BEGUN_BYTES, BEGUN_MAX) : BEGUN_MAX;
    handshake->deadline_us = monotonic_us() + TLS_HANDSHAKE_TIMEOUT_S * 1000000UL;
    list_append(&net->handshakes, &handshake->of_net);
    net->conn_count++;
    post(&tls->handshaker->started, handshake);
    return handshake;
}

void handshake_hand_over(struct handshake *handshake, struct conn *conn) {
    conn_attach(conn, handshake->fd);
    tls_push(conn, handshake->ssl);
    handshake->fd = -1;
    handshake->ssl = NULL;
}

void handshake_give_up(struct handshake *handshake) {
    handshake->net->conn_count--;
    handshake->net = NULL;
    shutdown(handshake->fd, SHUT_RDWR);
    list_move_last(&handshake->handshaker->given_up, &handshake->of_net);
}

void handshakes_give_up(struct net *net) {
    LIST_EACH (handshake, &net->handshakes, struct handshake, of_net) handshake_give_up(handshake);
}
