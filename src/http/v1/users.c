/* users.c: users, their grants and their tokens. No reply shows a password or its hash. */
#include "core/access/checker.h"
#include "core/access/warrants.h"
#include "core/naming.h"
#include "http/v1/v1.h"

static struct users *users_of(const struct request *request) { return &request_broker(request)->users; }

static void out_permit(struct writer *out, const struct permit *permit) {
    out_object(out, NULL);
    out_text(out, "namespace", permit->space);
    out_text(out, "pattern", permit->pattern);
    out_flag(out, "regex", permit->is_regex);
    out_array(out, "rights");
    for (size_t bit = 0; bit < COUNT_OF(right_names); bit++)
        if (permit->rights >> bit & 1) out_word(out, NULL, right_names[bit]);
    out_end(out);
    out_end(out);
}

static void open_user(struct writer *out, const struct user *user) {
    out_object(out, NULL);
    out_text(out, "name", user_name(user));
    out_flag(out, "admin", user->is_admin);
    out_flag(out, "has_password", user->password.len > 0);
    out_text(out, "namespace", user->home.len ? user->home : DEFAULT_NAMESPACE);
    out_array(out, "grants");
    for (size_t i = 0; i < user->permits.count; i++) out_permit(out, &user->permits.at[i]);
    out_end(out);
}

static void show_user(struct request *request, struct map_node *node) {
    open_user(&request->out, MAP_ITEM(node, struct user));
    out_end(&request->out);
}

static void review_and_show(struct request *request, struct user *user) {
    struct buf ended = {0};
    warrants_review(user, &ended);
    open_user(&request->out, user);
    out_array(&request->out, "ended");
    for (struct cursor in = {buf_slice(&ended)}; in.rest.len > 0;) out_text(&request->out, NULL, take_sized(&in, 2));
    out_end(&request->out);
    out_end(&request->out);
    buf_free(request->env, &ended);
}

static void on_users(struct request *request) {
    list_page(request, &(struct listing){&users_of(request)->by_name, show_user});
}

static void on_whoami(struct request *request) {
    if (request_login(request)->user)
        show_user(request, &request_login(request)->user->node);
    else
        request_fail(request, HTTP_STATUS_NOT_FOUND, "there are no users, so anyone may do anything");
}

static struct user *find_user(struct request *request) {
    struct user *user = user_find(users_of(request), request->names[0]);
    struct fault why;
    if (!user)
        request_fail(request, HTTP_STATUS_NOT_FOUND, "there is no user '%.*s'", SHOWN(request->names[0]));
    else if (!user_check_name(users_of(request), request->names[0], &why))
        request_fail(request, HTTP_STATUS_CONFLICT, "%s", why.text);
    return request->asked.failed ? NULL : user;
}

static void on_user(struct request *request) {
    struct user *user = find_user(request);
    if (user) show_user(request, &user->node);
}

struct hashing {
    struct attempt *attempt;
};

static void drop_hashing(struct request *request, void *hashing) {
    (void)request;
    attempt_drop(&((struct hashing *)hashing)->attempt);
}

static void on_hashed(void *request) { conn_resume(&((struct request *)request)->visitor.conn); }

/* If false, the request has failed or waits. */
static bool hash(struct request *request, slice password, slice *hashed) {
    struct hashing *hashing = request_state(request, sizeof *hashing, drop_hashing);
    if (!password.ptr) return true;
    if (!hashing->attempt) hashing->attempt = checker_hash(users_of(request), password, on_hashed, request);
    if (hashing->attempt->verdict == VERDICT_AWAITED) request_wait(request, NEVER);
    if (hashing->attempt->verdict == VERDICT_WRONG)
        request_fail(request, HTTP_STATUS_INSUFFICIENT_STORAGE, "there is no memory to hash the password in");
    if (hashing->attempt->verdict == VERDICT_RIGHT) *hashed = slice_of(hashing->attempt->hash);
    return hashing->attempt->verdict == VERDICT_RIGHT;
}

static bool fail_last_admin(struct request *request) {
    return request_fail(request, HTTP_STATUS_CONFLICT, "that would leave no administrator; add another first");
}

/* `user` is NULL for a new one. */
static void set_user(struct request *request, const struct form *form, slice name, struct user *user) {
    bool is_first = !users_exist(users_of(request));
    bool is_admin = form_flag(form, "admin", user ? user->is_admin : is_first);
    slice password = form_text(form, "password"), home = form_short_text(form, "namespace"), hashed = {0};
    if (password.ptr && form_is_sound(form)) password_check_new(password, form->fault);
    if (is_first && !password.ptr) form_fail(form, "the first user needs a password, or nobody could log in");
    if (!request_is_sound(request)) return;
    if (!is_admin && (is_first || (user && user_is_last_admin(user))) && !fail_last_admin(request)) return;
    if (!hash(request, password, &hashed)) return;
    request->asked.status = user ? HTTP_STATUS_OK : HTTP_STATUS_CREATED;
    user = user_open(users_of(request), name);
    if (hashed.ptr) user_set_password(user, hashed);
    user_set_rights(user, is_admin, home.ptr ? home : user->home, user->permits.encoded);
    review_and_show(request, user);
    env_log(request->env, LOG_INFO, "the user '%.*s' is now %s%s", SHOWN(name),
            is_admin ? "an administrator" : "an ordinary one", hashed.ptr ? ", with a new password" : "");
}

static void on_add(struct request *request) {
    struct form form = request_form(request);
    form_allows(&form, "name password admin namespace");
    slice name = form_name(&form, "name");
    if (form_is_sound(&form) && user_find(users_of(request), name))
        request_fail(request, HTTP_STATUS_CONFLICT, "there is already a user '%.*s'", SHOWN(name));
    if (form_is_sound(&form)) user_check_name(users_of(request), name, form.fault);
    set_user(request, &form, name, NULL);
}

static void on_change(struct request *request) {
    struct form form = request_form(request);
    struct user *user = find_user(request);
    form_allows(&form, "password admin namespace");
    if (user) set_user(request, &form, request->names[0], user);
}

/* The very last user may go if only this machine can connect. */
static void on_remove(struct request *request) {
    struct user *user = find_user(request);
    const struct users *users = users_of(request);
    if (user && user_is_last_admin(user) && (users->by_name.count > 1 || users->stays_shut))
        fail_last_admin(request);
    else if (user)
        user_delete(user);
}

static unsigned read_rights(const struct form *form) {
    const json_t *list = form_member(form, "rights");
    unsigned rights = 0;
    bool is_sound = json_is_array(list);
    for (size_t i = 0; is_sound && i < json_array_size(list); i++) {
        size_t bit = 0;
        while (bit < COUNT_OF(right_names) && !slice_is(slice_of_json(json_array_get(list, i)), right_names[bit]))
            bit++;
        is_sound = bit < COUNT_OF(right_names);
        rights |= 1U << bit;
    }
    if (!is_sound) form_fail(form, "'rights' must be an array of any of read, write and configure");
    return rights;
}

static void on_grant(struct request *request) {
    struct form form = request_form(request);
    struct user *user = find_user(request);
    form_allows(&form, "namespace pattern regex rights");
    struct permit permit = {form_text(&form, "namespace"), form_text(&form, "pattern"), read_rights(&form),
                            form_flag(&form, "regex", false)};
    if (user && !permit.space.ptr) permit.space = user->home.len ? user->home : DEFAULT_NAMESPACE;
    if (!request_is_sound(request)) return;
    if (!user_grant(user, &permit, form.fault) && !request_is_sound(request)) return;
    env_log(request->env, LOG_INFO, "the rights of '%.*s' on '%.*s' in '%.*s' are now:%s%s%s%s", SHOWN(user_name(user)),
            SHOWN(permit.pattern), SHOWN(permit.space), permit.rights & CAN_READ ? " read" : "",
            permit.rights & CAN_WRITE ? " write" : "", permit.rights & CAN_CONFIGURE ? " configure" : "",
            permit.rights ? "" : " none");
    review_and_show(request, user);
}

static void on_token(struct request *request) {
    struct form form = request_form(request);
    const struct user *user = find_user(request);
    form_allows(&form, "ttl_ms");
    uint64_t ttl_ms = (uint64_t)form_integer(&form, "ttl_ms", 0, 1, INT64_C(1) << 48);
    uint64_t until_ms = ttl_ms ? roundup(request->env->now_ms + ttl_ms, 1000) : NEVER;
    struct buf token = {0};
    if (!request_is_sound(request)) return;
    if (!token_make(request->env, &token, user_name(user), (slice){(const char *)user->secret, sizeof user->secret},
                    until_ms)) {
        request_fail(request, HTTP_STATUS_INTERNAL_SERVER_ERROR, "the token could not be signed");
        return;
    }
    out_object(&request->out, NULL);
    out_text(&request->out, "token", buf_slice(&token));
    out_optional(&request->out, "expires_ms", until_ms);
    out_end(&request->out);
    buf_free(request->env, &token);
}

const struct route user_routes[] = {
    {"GET /v1/whoami", RIGHT_READ, on_whoami},
    {"GET /v1/users", RIGHT_ADMIN, on_users, "search " PAGED},
    {"POST /v1/users", RIGHT_ADMIN, on_add},
    {"GET /v1/users/{user}", RIGHT_ADMIN, on_user},
    {"PUT /v1/users/{user}", RIGHT_ADMIN, on_change},
    {"DELETE /v1/users/{user}", RIGHT_ADMIN, on_remove},
    {"POST /v1/users/{user}/grants", RIGHT_ADMIN, on_grant},
    {"POST /v1/users/{user}/tokens", RIGHT_ADMIN, on_token},
    {0},
};
