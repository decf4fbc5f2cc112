/* publishing.c: messages on their way in: content frames, returns and confirms. */
#include <inttypes.h>

#include "protocol/amqp/session.h"

enum { MANDATORY = 1, IMMEDIATE = 2, LETTER_ROOM_KEPT = 4096 };

/* It also waits for the connection's earlier acknowledgements, which have no answer of their own. */
static void send_confirm(struct amqp_channel *channel, enum method method, uint64_t through) {
    struct session *session = channel->session;
    if (through == channel->confirmed) return;
    conn_hold_next(&session->visitor.conn, session->visitor.wrote_batch);
    struct buf *out = method_begin(session, channel->number, method);
    add_be(session->env, out, through, 8);
    add_be(session->env, out, through > channel->confirmed + 1, 1);
    method_end(session);
    channel->confirmed = through;
}

void confirms_flush(struct session *session) {
    LIST_EACH (channel, &session->confirming, struct amqp_channel, confirming) {
        link_remove(&channel->confirming);
        send_confirm(channel, BASIC_ACK, channel->published);
    }
}

static void confirm(struct amqp_channel *channel, bool accepted) {
    if (!accepted) send_confirm(channel, BASIC_ACK, channel->published);
    channel->published++;
    if (!accepted) send_confirm(channel, BASIC_NACK, channel->published);
    if (!link_listed(&channel->confirming)) list_append(&channel->session->confirming, &channel->confirming);
}

static void send_return(struct amqp_channel *channel, const struct letter *letter) {
    struct session *session = channel->session;
    visitor_hold(&session->visitor);
    struct buf *out = method_begin(session, channel->number, BASIC_RETURN);
    add_be(session->env, out, NO_ROUTE, 2);
    add_sized(session->env, out, S("NO_ROUTE"), 1);
    add_sized(session->env, out, letter->exchange, 1);
    add_sized(session->env, out, letter->routing_key, 1);
    method_end(session);
    send_content(channel, letter);
}

/* Direct reply-to: the reply goes to a queue of the channel's own, whose name takes the place of the pseudo-queue's. */
static bool address_reply(struct amqp_channel *channel, struct posting *posting) {
    if (!slice_equal(posting->properties.of[REPLY_TO], REPLY_TO_QUEUE)) return true;
    if (!channel->reply_consumer)
        return channel_fail(channel, PRECONDITION_FAILED, "fast reply consumer does not exist");
    struct buf *room = &channel->session->amqp->annotated;
    posting->properties.of[REPLY_TO] = queue_name(channel->reply_consumer->receiver.dispatcher->queue);
    letter_set_properties(channel->session->env, &posting->letter, &posting->properties, room);
    return true;
}

static bool check_may_post(struct amqp_channel *channel, const struct posting *posting) {
    struct login *login = channel_login(channel);
    const slice *of = posting->properties.of;
    struct denial denial;
    if (of[USER_ID].ptr && login->user && !slice_equal(of[USER_ID], login_name(login)))
        return channel_fail(channel, PRECONDITION_FAILED,
                            "user_id property set to '%.*s' but authenticated user was '%.*s'", SHOWN(of[USER_ID]),
                            SHOWN(login_name(login)));
    return login->everywhere & CAN_WRITE ||
           login_may_post(login, login->space, posting->letter.exchange, posting->letter.routing_key, of[HEADERS],
                          &denial) ||
           channel_deny(channel, denial);
}

bool channel_prepare(struct amqp_channel *channel, struct posting *posting) {
    slice name = posting->letter.exchange;
    struct fault fault;
    if (name.len > 0 && !(posting->exchange = find_exchange(channel, name))) return false;
    if (posting->exchange && posting->exchange->flags & EXCHANGE_INTERNAL)
        return channel_fail(channel, ACCESS_REFUSED, "cannot publish to internal exchange " IN_VHOST,
                            NAME_IN_VHOST(channel, name));
    if (!posting_prepare(posting, &fault)) return channel_fail(channel, PRECONDITION_FAILED, "%s", fault.text);
    return check_may_post(channel, posting) && address_reply(channel, posting);
}

struct posted channel_post(struct amqp_channel *channel, const struct posting *posting, bool mandatory) {
    struct session *session = channel->session;
    struct posted posted = post(session->space, posting);
    if (posted.durable) session->visitor.wrote_batch = store_newest(&session->amqp->broker->store);
    if (mandatory && !posted.stored && !posted.refused && !posted.heard) send_return(channel, &posting->letter);
    return posted;
}

static void on_letter(struct amqp_channel *channel, struct letter letter) {
    struct session *session = channel->session;
    struct posting posting = {letter, .after_batch = session->visitor.wrote_batch};
    session->method = BASIC_PUBLISH;
    if (!channel_prepare(channel, &posting)) return;
    if (channel->mode == TRANSACTIONAL) {
        transaction_add_letter(channel, &posting.letter, channel->content.mandatory);
        return;
    }
    struct posted posted = channel_post(channel, &posting, channel->content.mandatory);
    if (channel->mode == CONFIRMING) confirm(channel, !posted.refused);
    if (posted.limited) broker_dispatch(session->amqp->broker);
}

static void on_publish(struct amqp_channel *channel, struct cursor *args) {
    take_be(args, 2);
    const char *address = args->rest.ptr;
    take_sized(args, 1);
    slice key = take_sized(args, 1);
    uint64_t bits = take_be(args, 1);
    if (!arguments_sound(channel->session, args) ||
        (bits & IMMEDIATE && !channel_fail(channel, NOT_IMPLEMENTED, "immediate=true")))
        return;
    buf_clear(&channel->content.letter);
    buf_add(channel->session->env, &channel->content.letter, slice_between(address, key.ptr + key.len));
    channel->content.mandatory = bits & MANDATORY;
    channel->content.awaited = CONTENT_HEADER;
}

static bool take_header(struct amqp_channel *channel, slice payload) {
    struct cursor header = {payload};
    uint64_t class = take_be(&header, 4) >> 16, size = take_be(&header, 8),
             size_max = channel->session->amqp->options.message_max;
    channel->session->method = BASIC_PUBLISH;
    if (header.failed || class != CLASS_BASIC)
        return channel_fail(channel, UNEXPECTED_FRAME, "expected content header for class 60");
    if (size > size_max)
        return channel_fail(channel, PRECONDITION_FAILED,
                            "message size %" PRIu64 " is larger than configured max size %" PRIu64
                            " (amqp.max_message)",
                            size, size_max);
    add_sized(channel->session->env, &channel->content.letter, header.rest, 4);
    channel->content.body_left = size;
    channel->content.awaited = CONTENT_BODY;
    return true;
}

/* A body that comes in one frame is never copied before it is stored. */
void content_handle(struct amqp_channel *channel, enum frame_type type, slice payload) {
    struct env *env = channel->session->env;
    struct buf *room = &channel->content.letter;
    if (type == FRAME_HEADER && channel->content.awaited == CONTENT_HEADER) {
        if (!take_header(channel, payload)) return;
        payload = (slice){0};
    } else if (type != FRAME_BODY || channel->content.awaited != CONTENT_BODY) {
        channel_fail(channel, UNEXPECTED_FRAME, "expected %s, got a frame of type %d",
                     (const char *[]){"a method", "a content header", "a content body"}[channel->content.awaited],
                     type);
        return;
    } else if (payload.len > channel->content.body_left) {
        channel_fail(channel, FRAME_ERROR, "a body is longer than its header says");
        return;
    }
    channel->content.body_left -= payload.len;
    struct letter letter = channel->content.body_left ? (struct letter){0} : letter_decode(buf_slice(room));
    bool is_whole = channel->content.body_left == 0 && letter.body.len == 0;
    if (!is_whole) buf_add(env, room, payload);
    if (channel->content.body_left > 0) return;
    channel->content.awaited = CONTENT_NONE;
    if (is_whole) letter.body = payload;
    on_letter(channel, is_whole ? letter : letter_decode(buf_slice(room)));
    if (room->capacity > LETTER_ROOM_KEPT) buf_free(env, room);
}

static void on_confirm_select(struct amqp_channel *channel, struct cursor *args) {
    if (channel->mode == TRANSACTIONAL) {
        channel_fail(channel, PRECONDITION_FAILED, "cannot switch from tx to confirm mode");
        return;
    }
    channel->mode = CONFIRMING;
    if (!(take_be(args, 1) & 1)) answer(channel);
}

const struct method_handler publishing_methods[] = {
    {BASIC_PUBLISH, on_publish},
    {CONFIRM_SELECT, on_confirm_select},
    {0},
};
