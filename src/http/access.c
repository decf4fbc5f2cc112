/* access.c: who sent a request, and whether its route's right is theirs. */
#include <sodium/utils.h>

#include "http/request.h"
#include "net/tls.h"

static bool ask_for_login(struct request *request, const char *why) {
    reply_header(request, "WWW-Authenticate", "Basic realm=\"weir\", charset=\"UTF-8\"");
    return request_fail(request, HTTP_STATUS_UNAUTHORIZED, "%s", why);
}

static bool is_as_before(const struct request *request, slice header) {
    slice before = buf_slice(&request->authorization);
    return before.len == header.len && (!header.len || sodium_memcmp(before.ptr, header.ptr, header.len) == 0);
}

static enum login_result try_header(struct request *request, slice header) {
    slice secret = header, name = S("");
    if (!slice_is(take_part(&secret, ' '), "bearer")) {
        secret = request_basic_login(request);
        name = take_part(&secret, ':');
    }
    return pass_log_in(&request->visitor.pass, name, secret);
}

bool request_log_in(struct request *request) {
    struct pass *pass = &request->visitor.pass;
    if (pass->login.is_guest || request->asked.failed || request->asked.route->right == RIGHT_NONE) return true;
    slice header = request_header(request, "authorization");
    if (pass->login.user && is_as_before(request, header)) return true;
    if (pass->login.user || users_admit_anyone(pass->login.users)) pass_leave(pass);
    if (!header.len && !pass->login.is_guest && !conn_verified_name(pass->conn).len)
        return !ask_for_login(request, "this needs a login: a name and password (Basic), or a token (Bearer)");
    enum login_result result = try_header(request, header);
    if (result == LOGIN_REFUSED) ask_for_login(request, LOGIN_REFUSAL);
    buf_clear(&request->authorization);
    if (result == LOGIN_ACCEPTED) buf_add(request->env, &request->authorization, header);
    return result != LOGIN_PENDING;
}

/* A request that brings about its own eviction may finish. An idle connection only has to log in again. */
bool request_outlives_eviction(struct conn *conn, const char *why) {
    (void)why;
    struct request *request = CONTAINER_OF(conn, struct request, visitor.conn);
    request->asked.is_let_finish = request->asked.is_being_served;
    return request->asked.is_let_finish || !request->asked.has_head;
}

static bool deny(struct request *request, unsigned want, slice name, const char *kind) {
    struct fault why;
    login_deny(request_login(request), request->space_name, (struct denial){want, name, kind}, &why);
    return request_fail(request, HTTP_STATUS_FORBIDDEN, "%s", why.text);
}

static bool check(struct request *request, unsigned want, slice name, const char *kind) {
    return login_may_in(request_login(request), request->space_name, want, name) || deny(request, want, name, kind);
}

bool check_right_on_all(struct request *request, unsigned want) {
    return check(request, want | AS_PATTERN, EVERY_NAME, "topics");
}

static bool check_channel(struct request *request, unsigned want, slice name) {
    slice match = query_text(request, "match");
    if (match.len == 0 || slice_equal(match, S("name"))) return check(request, want | AS_CHANNEL, name, "channel");
    return (slice_equal(match, S("glob")) ? login_may_hear_glob : login_may_hear)(request_login(request),
                                                                                  request->space_name, name) ||
           deny(request, want | AS_CHANNEL, name, "channel");
}

static bool check_named(struct request *request, unsigned want, const struct pair *capture) {
    struct login *login = request_login(request);
    slice space = request->space_name, name = capture->value;
    struct denial denial;
    if (request->asked.route->flags & ANY_RIGHT &&
        (login_may_see(login, space, 0, name) || login_may_see(login, space, AS_CHANNEL, name)))
        return true;
    if (slice_is(capture->name, "channel")) return check_channel(request, want, name);
    if (!slice_is(capture->name, "exchange")) return check(request, want, name, "topic");
    if (want != CAN_WRITE) return check(request, want, name, "exchange");
    return login_may_lead_to(login, space, name, &denial) || deny(request, denial.want, denial.name, denial.kind);
}

static bool check_may_enter(struct request *request) {
    return login_may_enter(request_login(request), request->space_name) ||
           request_fail(request, HTTP_STATUS_FORBIDDEN, "the user '%.*s' has no right in the namespace '%.*s'",
                        SHOWN(login_name(request_login(request))), SHOWN(request->space_name));
}

/* The right is on the first name in the path. A route with none can only read, and shows what may be read. */
bool request_is_allowed(struct request *request, const struct pair *capture) {
    static const unsigned wants[] = {
        [RIGHT_READ] = CAN_READ, [RIGHT_WRITE] = CAN_WRITE, [RIGHT_CONFIGURE] = CAN_CONFIGURE};
    const struct route *route = request->asked.route;
    const struct login *login = request_login(request);
    if (login_is_admin(login) || route->right == RIGHT_NONE || request->asked.is_let_finish) return true;
    if (!login->user) return ask_for_login(request, "the login has ended");
    if (route->flags & CHECKS_ITS_FORM) return check_may_enter(request);
    bool is_named = capture->name.ptr && words_include("topic exchange channel name", capture->name);
    if (route->right == RIGHT_ADMIN || (!is_named && route->right != RIGHT_READ))
        return request_fail(request, HTTP_STATUS_FORBIDDEN, "the user '%.*s' is no administrator",
                            SHOWN(login_name(login)));
    if (is_named) return check_named(request, wants[route->right], capture);
    bool is_in_a_space = capture != request->asked.captures || words_include(route->parameters, S("namespace"));
    return !is_in_a_space || check_may_enter(request);
}

bool request_may_list(struct request *request, const struct namespace *space, const struct map *map,
                      const struct map_node *node) {
    const struct login *login = request_login(request);
    if (login_is_admin(login)) return true;
    if (map == &request_broker(request)->namespaces) return login_may_enter(login, node_name(node));
    if (!space) return false;
    if (map != &space->topics && map != &space->exchanges) return login_may_enter(login, node_name(&space->node));
    return login_may_in(login, node_name(&space->node), CAN_READ, node_name(node));
}

void request_note_author(struct request *request) {
    struct asked *asked = &request->asked;
    bool reads = request->parser.method == HTTP_GET || request->parser.method == HTTP_HEAD;
    const struct login *login = request_login(request);
    if (asked->author.ptr || asked->failed ||
        asked->route->right < (login->user && !reads ? RIGHT_CONFIGURE : RIGHT_ADMIN) ||
        (reads && !slice_equal(asked->path, S("/v1/backup"))))
        return;
    asked->author = arena_join(&asked->arena, (slice[]){login->user ? login_name(login) : S("guest")}, 1);
}

/* Bodies may hold secrets, and are left out. */
void request_log_change(struct request *request) {
    const struct asked *asked = &request->asked;
    if (asked->author.ptr)
        env_log(request->env, LOG_INFO, "'%.*s' at %s %s: %s %.512s", SHOWN(asked->author),
                conn_peer(&request->visitor.conn).text, asked->failed ? "tried in vain" : "did",
                http_method_str(request->parser.method), asked->head.data);
}
