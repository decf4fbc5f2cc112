/* pass.h: a connection's login, and the limits that hold until it has one. */
#pragma once

#include "core/access/login.h"
#include "net/conn.h"

enum { PASS_WAIT_MS = 10000, PASS_BYTES_MAX = 128 << 10, PASS_PENALTY_MS = 1000 };

struct pass {
    struct login login;
    struct conn *conn; /* NULL if it has not begun. */
    /* Optional: last words, before the connection is closed. If it returns true, the connection stays. */
    bool (*on_eviction)(struct conn *conn, const char *why);
    struct event *timer;
    uint64_t deadline_us;   /* For logging in. */
    uint64_t received_from; /* What came before does not count towards the limit. */
    enum { PENALTY_NONE, PENALTY_RUNNING, PENALTY_SERVED } penalty;
    bool is_quiet; /* A login whose verdict is remembered is not logged again, nor is running out of time. */
};

void pass_begin(struct pass *pass, struct conn *conn, struct users *users,
                bool (*on_eviction)(struct conn *conn, const char *why));
void pass_end(struct pass *pass);
void pass_leave(struct pass *pass); /* It is then as it began. */

/* Never LOGIN_REFUSED_AGAIN. With LOGIN_PENDING the connection is paused, and the same must be asked when it resumes.
 * Without a secret, a verified certificate's name is tried, unless another name is given. */
enum login_result pass_log_in(struct pass *pass, slice name, slice secret);

void pass_drop_talkative(struct pass *pass);

/* At the end of `receive`. */
static inline void pass_limit_input(struct pass *pass) {
    if (!login_is_in(&pass->login) && pass->conn) pass_drop_talkative(pass);
}
