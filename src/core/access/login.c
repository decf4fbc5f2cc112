#include "core/access/login.h"

#include "core/access/checker.h"
#include "core/broker.h"
#include "core/naming.h"

static void become(struct login *login, struct user *user, bool is_guest) {
    link_remove(&login->link);
    login->user = user;
    login->is_guest = is_guest;
    login->is_by_token = false;
    login->until_ms = NEVER;
    login_settle(login, login->space);
    if (login_is_in(login)) list_append(user ? &user->logins : &login->users->guests, &login->link);
}

void login_begin(struct login *login, struct users *users, const struct login_calls *calls) {
    *login = (struct login){users, calls, .space = DEFAULT_NAMESPACE};
    list_init(&login->link);
    login_leave(login);
}

void login_leave(struct login *login) { become(login, NULL, users_admit_anyone(login->users)); }

void login_end(struct login *login) {
    attempt_drop(&login->attempt);
    become(login, NULL, false);
}

static void evict(struct login *login, const char *why) {
    become(login, NULL, false);
    login->calls->evicted(login, why);
}

void logins_evict(struct link *logins, const char *why) {
    LIST_EACH (login, logins, struct login, link) evict(login, why);
}

void logins_evict_tokens(struct link *logins, const char *why) {
    LIST_EACH (login, logins, struct login, link)
        if (login->is_by_token) evict(login, why);
}

static void on_judged(void *context) {
    struct login *login = context;
    login->calls->resume(login);
}

static enum login_result refuse(const char **why, const char *text) {
    *why = text;
    return LOGIN_REFUSED;
}

static enum login_result judge(struct login *login, const struct guess *guess, const char **why) {
    enum verdict verdict = checker_judge(login->users, guess, &login->attempt, on_judged, login);
    if (verdict == VERDICT_AWAITED) return LOGIN_PENDING;
    if (verdict == VERDICT_RIGHT && guess->user) {
        become(login, (struct user *)guess->user, false);
        return LOGIN_ACCEPTED;
    }
    *why = verdict == VERDICT_RATIONED ? "too many logins from there have failed"
           : !guess->user              ? "there is no such user"
           : is_token(guess->secret)   ? "the token's signature is wrong"
                                       : "the password is wrong";
    return verdict == VERDICT_WRONG ? LOGIN_REFUSED : LOGIN_REFUSED_AGAIN;
}

static enum login_result try_token(struct login *login, slice token, slice host, const char **why) {
    uint64_t now_ms = login->users->store->env->now_ms;
    struct token_claims claims;
    if (!token_read(token, &claims)) return refuse(why, "the token is malformed");
    if (now_ms < claims.from_ms || now_ms >= claims.until_ms) return refuse(why, "the token is out of date");
    slice name = slice_of(claims.subject);
    enum login_result result = judge(login, &(struct guess){host, name, token, user_find(login->users, name)}, why);
    if (result != LOGIN_ACCEPTED) return result;
    login->is_by_token = true;
    login->until_ms = claims.until_ms;
    return result;
}

enum login_result login_try(struct login *login, const struct credentials *credentials, slice host, const char **why) {
    slice name = credentials->name, secret = credentials->secret;
    struct user *user = name.len <= USER_NAME_MAX ? user_find(login->users, name) : NULL;
    if (users_admit_anyone(login->users) || (credentials->is_certified && user)) {
        become(login, user, !user);
        return LOGIN_ACCEPTED;
    }
    if (credentials->is_certified) return refuse(why, "its certificate names no user");
    if (is_token(secret)) return try_token(login, secret, host, why);
    if (slice_equal(name, S("guest")) && !credentials->is_local) return refuse(why, "guest is for this machine only");
    if (slice_equal(name, S("guest")) && login->users->has_relays)
        return refuse(why, "guest is not for a cluster that other machines can reach");
    if (secret.len == 0) return refuse(why, "it gave no password");
    if (secret.len > PASSWORD_MAX || name.len > USER_NAME_MAX) return refuse(why, "the name or password is too long");
    return judge(login, &(struct guess){host, name, secret, user}, why);
}

slice login_home(const struct login *login) {
    return login->user && login->user->home.len ? login->user->home : DEFAULT_NAMESPACE;
}

struct namespace *login_go_home(struct login *login, struct broker *broker, struct fault *fault) {
    slice name = login_home(login);
    bool may_enter = login_may_enter(login, name);
    struct namespace *space = may_enter ? namespace_open(broker, name) : NULL;
    if (space)
        login_settle(login, node_name(&space->node));
    else if (may_enter)
        fail(fault, "there may be %d namespaces", NAMESPACES_MAX);
    else
        fail(fault, "the user '%.*s' has no right in its namespace, '%.*s'", SHOWN(login_name(login)), SHOWN(name));
    return space;
}
