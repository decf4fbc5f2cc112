#include "protocol/pass.h"

#include "base/text.h"
#include "core/access/checker.h"
#include "net/tls.h"

static struct env *env_of(const struct pass *pass) { return pass->conn->net->env; }

static void on_timer(evutil_socket_t fd, short what, void *argument);

static void set_timer(struct pass *pass, uint64_t ms) {
    if (ms == NEVER) {
        if (pass->timer) event_free(pass->timer);
        pass->timer = NULL;
        return;
    }
    if (!pass->timer) pass->timer = evtimer_new(pass->conn->net->events, on_timer, pass);
    if (!pass->timer || !event_add_us(pass->timer, MIN(ms, NEVER / 1000) * 1000)) conn_abort(pass->conn);
}

static void watch_deadline(struct pass *pass) {
    uint64_t until_ms = pass->login.until_ms;
    if (!login_is_in(&pass->login))
        set_timer(pass, (pass->deadline_us - MIN(pass->deadline_us, monotonic_us())) / 1000);
    else
        set_timer(pass, until_ms == NEVER ? NEVER : until_ms - MIN(until_ms, env_of(pass)->now_ms));
}

static void start_waiting(struct pass *pass) {
    pass->deadline_us = monotonic_us() + PASS_WAIT_MS * UINT64_C(1000);
    pass->received_from = pass->conn->received;
    watch_deadline(pass);
}

static void log_dismissal(struct pass *pass, const char *why) {
    if (conn_is_open(pass->conn) && checker_may_log(pass->login.users))
        conn_log_dismissal(pass->conn, LOG_WARNING, why);
}

/* One that does not read its last words is cut off at the deadline. */
static void on_evicted(struct login *login, const char *why) {
    struct pass *pass = CONTAINER_OF(login, struct pass, login);
    start_waiting(pass);
    if (!conn_is_open(pass->conn) || (pass->on_eviction && pass->on_eviction(pass->conn, why))) return;
    conn_log_dismissal(pass->conn, LOG_INFO, why);
    conn_finish(pass->conn);
}

static void on_timer(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct pass *pass = argument;
    env_read_clock(env_of(pass));
    if (pass->penalty == PENALTY_RUNNING) {
        pass->penalty = PENALTY_SERVED;
        conn_resume(pass->conn);
        watch_deadline(pass);
    } else if (login_is_in(&pass->login)) {
        login_end(&pass->login);
        on_evicted(&pass->login, "its token has expired");
    } else {
        if (!pass->is_quiet) log_dismissal(pass, "it did not log in in time");
        conn_abort(pass->conn);
    }
}

static void on_judged(struct login *login) { conn_resume(CONTAINER_OF(login, struct pass, login)->conn); }

void pass_begin(struct pass *pass, struct conn *conn, struct users *users,
                bool (*on_eviction)(struct conn *conn, const char *why)) {
    static const struct login_calls calls = {on_judged, on_evicted};
    *pass = (struct pass){.conn = conn, .on_eviction = on_eviction};
    login_begin(&pass->login, users, &calls);
    start_waiting(pass);
}

void pass_leave(struct pass *pass) {
    login_leave(&pass->login);
    start_waiting(pass);
}

void pass_end(struct pass *pass) {
    if (!pass->conn) return;
    login_end(&pass->login);
    set_timer(pass, NEVER);
}

static void log_login(struct pass *pass, const char *peer, const struct credentials *credentials, const char *refusal) {
    const char *protocol = pass->conn->protocol->name;
    if (!refusal && pass->login.user)
        env_log(env_of(pass), LOG_INFO, "the %s client %s logged in as '%.*s', by %s", protocol, peer,
                SHOWN(login_name(&pass->login)),
                credentials->is_certified ? "certificate"
                : pass->login.is_by_token ? "token"
                                          : "password");
    /* A name that is nobody's may be a password in the wrong place. */
    const struct user *user = refusal ? user_find(pass->login.users, credentials->name) : NULL;
    if (refusal && checker_may_log(pass->login.users))
        env_log(env_of(pass), LOG_WARNING, "refused the login of the %s client %s%s%.*s%s: %s", protocol, peer,
                user ? " as '" : "", SHOWN(user ? user_name(user) : S("")), user ? "'" : "", refusal);
}

enum login_result pass_log_in(struct pass *pass, slice name, slice secret) {
    if (pass->penalty == PENALTY_SERVED) {
        pass->penalty = PENALTY_NONE;
        return LOGIN_REFUSED;
    }
    if (pass->login.is_guest) return LOGIN_ACCEPTED;
    struct credentials credentials = {name, secret};
    slice certified = secret.len ? S("") : conn_verified_name(pass->conn);
    if (certified.len && (name.len == 0 || slice_equal(name, certified)))
        credentials = (struct credentials){certified, .is_certified = true};
    struct address peer = conn_peer(pass->conn);
    credentials.is_local = has_prefix(slice_of(peer.text), S("127.")) || has_prefix(slice_of(peer.text), S("[::1]"));
    bool is_news = !pass->is_quiet || pass->login.attempt;
    const char *refusal = NULL;
    enum login_result result = pass->penalty ? LOGIN_PENDING
                                             : login_try(&pass->login, &credentials,
                                                         slice_between(peer.text, strrchr(peer.text, ':')), &refusal);
    if (refusal || (result == LOGIN_ACCEPTED && is_news)) log_login(pass, peer.text, &credentials, refusal);
    if (result == LOGIN_ACCEPTED) watch_deadline(pass);
    if (result == LOGIN_ACCEPTED || result == LOGIN_REFUSED) return result;
    if (result == LOGIN_REFUSED_AGAIN) {
        pass->penalty = PENALTY_RUNNING;
        set_timer(pass, PASS_PENALTY_MS);
    }
    conn_park(pass->conn);
    return LOGIN_PENDING;
}

/* What a client sends behind its login is not held against it while that is being checked. */
void pass_drop_talkative(struct pass *pass) {
    if (pass->conn->pause != PAUSE_NONE || pass->conn->received - pass->received_from <= PASS_BYTES_MAX) return;
    log_dismissal(pass, "it sent too much before logging in");
    conn_finish(pass->conn);
}
