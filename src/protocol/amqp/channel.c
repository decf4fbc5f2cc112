/* channel.c: opening and closing channels, and passing their frames to the right handler. */
#include <inttypes.h>

#include "protocol/amqp/session.h"

static void open_channel(struct session *session, uint64_t number) {
    if (number > session->channel_max) {
        session_fail(session, NOT_ALLOWED, "channel %" PRIu64 " is above the channel_max of %zu", number,
                     session->channel_max);
        return;
    }
    struct amqp_channel *channel = MAP_ADD(session->env, &session->channels, hash_id(&number), struct amqp_channel);
    uint64_t timeout_ms = session->amqp->options.consumer_timeout_ms;
    channel->number = number;
    channel->session = session;
    list_init(&channel->confirming);
    tray_init(&channel->tray, session->amqp->broker, &amqp_tray_calls, timeout_ms ? timeout_ms : NEVER);
    add_be(session->env, method_begin(session, number, CHANNEL_OPEN + 1), 0, 4);
    method_end(session);
}

void channel_release(struct amqp_channel *channel) {
    MAP_DRAIN (consumer, &channel->consumers, struct amqp_consumer) consumer_dismiss(consumer);
    tray_free(&channel->tray, RETURNED);
    link_remove(&channel->confirming);
    transaction_clear(channel);
}

void channel_free(struct amqp_channel *channel) {
    struct session *session = channel->session;
    channel_release(channel);
    buf_free(session->env, &channel->content.letter);
    buf_free(session->env, &channel->last_queue);
    if (session->recent == channel) session->recent = NULL;
    map_remove(session->env, &session->channels, &channel->node);
    mem_free(session->env, channel);
}

static void on_close(struct amqp_channel *channel, struct cursor *args) {
    (void)args;
    channel_release(channel);
    answer(channel);
    channel_free(channel);
}

static void on_flow(struct amqp_channel *channel, struct cursor *args) {
    if (!(take_be(args, 1) & 1)) {
        channel_fail(channel, NOT_IMPLEMENTED, "active=false");
        return;
    }
    add_be(channel->session->env, method_begin(channel->session, channel->number, CHANNEL_FLOW + 1), 1, 1);
    method_end(channel->session);
}

/* From AMQP 0-8. Some clients still ask for a ticket, which means nothing. */
static void on_access_request(struct amqp_channel *channel, struct cursor *args) {
    (void)args;
    add_be(channel->session->env, method_begin(channel->session, channel->number, ACCESS_REQUEST + 1), 1, 2);
    method_end(channel->session);
}

static void on_second_open(struct amqp_channel *channel, struct cursor *args) {
    (void)args;
    channel_fail(channel, CHANNEL_ERROR, "second 'channel.open' seen");
}

static const struct method_handler channel_methods[] = {
    {CHANNEL_CLOSE, on_close},
    {CHANNEL_FLOW, on_flow},
    {CHANNEL_OPEN, on_second_open},
    {ACCESS_REQUEST, on_access_request},
    {0},
};

static const struct method_handler *handler_for(enum method method) {
    static const struct method_handler *const families[] = {publishing_methods, consuming_methods, transaction_methods,
                                                            queue_methods,      exchange_methods,  channel_methods};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct method_handler *handler = families[i]; handler->handle; handler++)
            if (handler->method == method) return handler;
    return NULL;
}

/* Publishes and acknowledgements come in floods and have no answer, so their consequences are worked out once for
 * all. Any other method sees those first, and its answer waits for the disk. */
static void handle_method(struct amqp_channel *channel, struct cursor *args) {
    struct session *session = channel->session;
    struct broker *broker = session->amqp->broker;
    enum method method = session->method;
    const struct method_handler *handler = handler_for(method);
    if (!handler) {
        channel_fail(channel, method >> 16 == CLASS_CONNECTION ? COMMAND_INVALID : NOT_IMPLEMENTED,
                     "method %u.%u on channel %" PRIu64, method >> 16, method & 0xffff, channel->number);
        return;
    }
    if (!session_admit(session,
                       method == BASIC_PUBLISH && channel->mode != TRANSACTIONAL ? DEMAND_ROOM : DEMAND_CHANGE))
        return;
    if (method == BASIC_PUBLISH || method == BASIC_ACK) {
        handler->handle(channel, args);
        return;
    }
    confirms_flush(session);
    broker_dispatch(broker);
    uint64_t start = conn_position(&session->visitor.conn);
    handler->handle(channel, args);
    if (conn_position(&session->visitor.conn) > start)
        conn_hold(&session->visitor.conn, start, store_newest(&broker->store));
}

void channel_handle(struct session *session, uint64_t number, enum frame_type type, slice payload) {
    if (!session->recent || session->recent->number != number)
        session->recent = MAP_FIND(&session->channels, hash_id(&number), struct amqp_channel);
    struct amqp_channel *channel = session->recent;
    if (!channel) {
        if (session->method == CHANNEL_OPEN)
            open_channel(session, number);
        else if (session->method != CHANNEL_CLOSE_OK) /* Both sides closed at once. */
            session_fail(session, CHANNEL_ERROR, "expected 'channel.open' on channel %" PRIu64, number);
    } else if (channel->closing) {
        if (session->method == CHANNEL_CLOSE) answer(channel);
        if (session->method == CHANNEL_CLOSE_OK) channel_free(channel);
    } else if (type != FRAME_METHOD || channel->content.awaited) {
        content_handle(channel, type, payload);
    } else {
        handle_method(channel, &(struct cursor){slice_after(payload, 4)});
    }
}
