/* access.c: logging in, and RabbitMQ's ways of refusing. */
#include "base/text.h"
#include "core/naming.h"
#include "protocol/amqp/session.h"

static bool try_login(struct session *session, slice name, slice secret) {
    enum login_result result = visitor_log_in(&session->visitor, name, secret);
    if (result == LOGIN_REFUSED) session_fail(session, ACCESS_REFUSED, "login was refused: " LOGIN_REFUSAL);
    return result == LOGIN_ACCEPTED;
}

/* | whom to act as | 0 | name | 0 | password | */
static bool try_plain(struct session *session, slice response) {
    take_item(&response, '\0');
    slice name = take_item(&response, '\0');
    return response.ptr ? try_login(session, name, response) : try_login(session, S(""), S(""));
}

bool session_log_in(struct session *session, slice mechanism, slice response) {
    if (slice_equal(mechanism, S("PLAIN"))) return try_plain(session, response);
    if (slice_equal(mechanism, S("EXTERNAL"))) return try_login(session, S(""), S(""));
    if (!slice_equal(mechanism, S("AMQPLAIN")))
        return session_fail(session, COMMAND_INVALID, "unknown authentication mechanism '%.*s'", SHOWN(mechanism));
    if (!fields_are_sound(response)) response = S("");
    return try_login(session, fields_find(response, S("LOGIN")).bytes, fields_find(response, S("PASSWORD")).bytes);
}

bool session_renew_login(struct session *session, slice secret) {
    const struct login *login = &session->visitor.pass.login;
    const struct user *before = login->user;
    return try_login(session, login_name(login), secret) &&
           (login->user == before || session_fail(session, NOT_ALLOWED, "the new secret is another user's"));
}

bool channel_deny(struct amqp_channel *channel, struct denial denial) {
    struct fault why;
    login_deny(channel_login(channel), channel_login(channel)->space, denial, &why);
    return channel_fail(channel, ACCESS_REFUSED, "%s", why.text);
}

bool check_exchange_right(struct amqp_channel *channel, unsigned want, slice name) {
    return login_may(channel_login(channel), want, name) ||
           channel_deny(channel, (struct denial){want, name, "exchange"});
}

static bool is_own(const struct session *session, slice name) {
    const struct topic *topic = name_is_reserved(name) ? topic_find_recent(session->space, name) : NULL;
    return topic && topic->queue && topic->queue->owner == session;
}

bool check_queue_right(struct amqp_channel *channel, unsigned want, slice name) {
    struct login *login = channel_login(channel);
    if (name.len == 0) name = buf_slice(&channel->last_queue);
    return (want ? login_may(login, want, name) : login_may_see(login, login->space, 0, name)) ||
           is_own(channel->session, name) ||
           channel_deny(channel, (struct denial){want ? want : CAN_READ, name, "queue"});
}

bool check_may_pass_on(struct amqp_channel *channel, slice name, slice arguments) {
    struct denial denial;
    return login_may_pass_on(channel_login(channel), channel_login(channel)->space, name, arguments, &denial) ||
           channel_deny(channel, denial);
}
