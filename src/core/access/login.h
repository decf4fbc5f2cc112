/* login.h: who one client is, and what it may do. Every protocol asks here, and decides nothing itself. */
#pragma once

#include "core/access/users.h"

struct broker;
struct login;

struct login_calls {
    void (*resume)(struct login *login); /* Call login_try again. */
    /* It is no longer in. This may come in the middle of another's command, so it must do no more than close. */
    void (*evicted)(struct login *login, const char *why);
};

struct login {
    struct users *users;
    const struct login_calls *calls;
    struct user *user;
    bool is_guest; /* There are no users. */
    bool is_by_token;
    uint64_t until_ms; /* Or NEVER. The owner ends it then. */
    struct link link;
    struct attempt *attempt;

    /* For login_may. A right is only ever lost by eviction, so what it has learnt stays true. */
    slice space;
    unsigned everywhere; /* Rights on every name. */
    struct {
        uint8_t want, len;
        bool is_prefix;
        char text[53];
    } recent;
};

struct credentials {
    slice name;
    slice secret;      /* A password; or a token, which names the user itself. */
    bool is_certified; /* The name is from a verified certificate, and needs no secret. */
    bool is_local;     /* As in RabbitMQ, whose guest has a password that everyone knows, only then can that log in. */
};

enum login_result {
    LOGIN_ACCEPTED,
    LOGIN_PENDING,
    LOGIN_REFUSED,
    LOGIN_REFUSED_AGAIN, /* It cost no time, so the client should be made to wait for the answer. */
};

#define LOGIN_REFUSAL "the name, password or token is wrong, or too many logins have failed"

/* login.c. While there are no users it begins as a guest. */
void login_begin(struct login *login, struct users *users, const struct login_calls *calls);
void login_end(struct login *login);
void login_leave(struct login *login); /* It is then as it began. */

/* A refusal leaves it as it was, and *why is for the log. `host` is the client's address. */
enum login_result login_try(struct login *login, const struct credentials *credentials, slice host, const char **why);

/* Only for asking what the user, who may be NULL, could do now. */
static inline struct login login_as(struct user *user) { return (struct login){.user = user}; }

static inline bool login_is_in(const struct login *login) { return login->user || login->is_guest; }

static inline bool login_is_admin(const struct login *login) {
    return login->user ? login->user->is_admin : login->is_guest;
}

static inline slice login_name(const struct login *login) { return login->user ? user_name(login->user) : S(""); }

slice login_home(const struct login *login); /* The name of its namespace, for a protocol that names none. */
struct namespace *login_go_home(struct login *login, struct broker *broker,
                                struct fault *fault); /* It settles there. */

/* For users.c. */
void logins_evict(struct link *logins, const char *why);
void logins_evict_tokens(struct link *logins, const char *why);

/* rights.c. Namespaces are given by name, since one must not be made before this has been asked. */
bool login_has_somewhere(const struct login *login, slice space, unsigned rights); /* Any of them, on any name. */
bool login_may_in(const struct login *login, slice space, unsigned want, slice name);
bool login_may_see(const struct login *login, slice space, unsigned kind, slice name); /* Whether it has any right. */

static inline bool login_may_enter(const struct login *login, slice space) {
    return login_has_somewhere(login, space, CAN_ALL);
}

/* For a client that stays in one namespace, whose name must last. A new user must settle anew. */
void login_settle(struct login *login, slice space);
bool login_look_up(struct login *login, unsigned want, slice name);

static inline bool login_may(struct login *login, unsigned want, slice name) {
    size_t len = login->recent.len;
    if (!(want & CAN_ALL & ~login->everywhere)) return true;
    return (want == login->recent.want && (login->recent.is_prefix ? name.len >= len : name.len == len) &&
            slice_equal((slice){name.ptr, len}, (slice){login->recent.text, len})) ||
           login_look_up(login, want, name);
}

/* Whether it may read every channel that a pattern could match: one for CHANNEL_WORDS, or a glob. */
bool login_may_hear(const struct login *login, slice space, slice words);
bool login_may_hear_glob(const struct login *login, slice space, slice glob);

/* What was refused. */
struct denial {
    unsigned want;
    slice name;
    const char *kind;
};

bool login_deny(const struct login *login, slice space, struct denial denial, struct fault *fault); /* False. */
bool login_check(const struct login *login, slice space, unsigned want, slice name, struct fault *fault);

/* routes.c: the rights that it takes to send a message on its way, or to lay a way for others' messages. */
bool login_may_post(struct login *login, slice space, slice exchange, slice key, slice headers, struct denial *denial);
bool login_may_bind(struct login *login, slice space, slice source, slice key, struct denial *denial);
bool login_may_lead_to(struct login *login, slice space, slice exchange, struct denial *denial);
/* For the arguments of a queue or an exchange, which may name where its messages go next. `name` is a NULL pointer for
 * one that is the client's own. */
bool login_may_pass_on(struct login *login, slice space, slice name, slice arguments, struct denial *denial);
