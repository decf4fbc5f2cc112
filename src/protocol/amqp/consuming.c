/* consuming.c: messages on their way out: consumers, gets and acknowledgements. */
#include <inttypes.h>

#include "protocol/amqp/session.h"

enum { NO_ACK = 2, EXCLUSIVE = 4, CONSUME_NO_WAIT = 8, MULTIPLE = 1 };

static struct amqp_channel *channel_of(struct tray *tray) { return CONTAINER_OF(tray, struct amqp_channel, tray); }

static struct amqp_consumer *consumer_of(struct receiver *receiver) {
    return CONTAINER_OF(receiver, struct amqp_consumer, receiver);
}

static struct letter letter_for(struct session *session, const struct handover *handover) {
    struct amqp *amqp = session->amqp;
    const struct policy *policy = handover->dispatcher->policy;
    struct letter letter = topic_letter(handover->dispatcher->subscription->topic, handover->entry, &amqp->converted);
    if (policy->type == QUEUE_STREAM)
        letter_set_integer_header(session->env, &letter, S("x-stream-offset"), 'l', (int64_t)handover->entry->offset,
                                  &amqp->annotated);
    else if (handover->delivery->earlier > 0 && (policy->type == QUEUE_QUORUM || policy->redeliveries_max != NO_LIMIT))
        letter_set_integer_header(session->env, &letter, S("x-delivery-count"), 'l',
                                  (int64_t)handover->delivery->earlier, &amqp->annotated);
    return letter;
}

/* basic.deliver starts with the consumer's tag, and get-ok ends with a count; the rest is the same. */
static void send_message(struct amqp_channel *channel, const struct amqp_consumer *consumer,
                         const struct handover *handover, uint64_t left) {
    struct session *session = channel->session;
    struct letter letter = letter_for(session, handover);
    slice tag = consumer ? node_name(&consumer->node) : (slice){0};
    size_t size = 15 + (consumer ? 1 + tag.len : 4) + letter.exchange.len + letter.routing_key.len;
    conn_hold_next(&session->visitor.conn, handover->after_batch);
    struct buf *out = conn_out(&session->visitor.conn);
    char *to =
        put_frame_head(buf_reserve(session->env, out, WIRE_OVERHEAD + size), FRAME_METHOD, channel->number, size);
    to = consumer ? put_sized(put_be(to, BASIC_DELIVER, 4), tag, 1) : put_be(to, BASIC_GET + 1, 4);
    to = put_be(put_be(to, handover->tag, 8), handover->delivery->maybe_seen, 1);
    to = put_sized(put_sized(to, letter.exchange, 1), letter.routing_key, 1);
    buf_commit(out, put_frame_end(consumer ? to : put_be(to, MIN(left, UINT32_MAX), 4)));
    send_content(channel, &letter);
    if (session->amqp->converted.capacity > MIB) buf_free(session->env, &session->amqp->converted);
}

static void on_delivery(struct receiver *receiver, const struct handover *handover) {
    send_message(consumer_of(receiver)->channel, consumer_of(receiver), handover, 0);
}

static bool is_congested(struct tray *tray) { return conn_is_congested(&channel_of(tray)->session->visitor.conn); }

static void send_tag(struct amqp_channel *channel, enum method method, slice tag) {
    struct buf *out = method_begin(channel->session, channel->number, method);
    add_sized(channel->session->env, out, tag, 1);
    if (method == BASIC_CANCEL) add_be(channel->session->env, out, 1, 1); /* No answer is wanted. */
    method_end(channel->session);
}

void consumer_dismiss(struct amqp_consumer *consumer) {
    struct amqp_channel *channel = consumer->channel;
    if (channel->reply_consumer == consumer) channel->reply_consumer = NULL;
    map_remove(channel->session->env, &channel->consumers, &consumer->node);
    receiver_dismiss(&consumer->receiver);
}

static void on_cancelled(struct receiver *receiver) {
    struct amqp_consumer *consumer = consumer_of(receiver);
    struct session *session = consumer->channel->session;
    if (session->hears_cancel && conn_is_open(&session->visitor.conn)) {
        visitor_hold(&session->visitor);
        send_tag(consumer->channel, BASIC_CANCEL, node_name(&consumer->node));
    }
    consumer_dismiss(consumer);
}

static void on_overdue(struct tray *tray, uint64_t tag, uint64_t timeout_ms) {
    struct amqp_channel *channel = channel_of(tray);
    channel->session->method = 0;
    channel_fail(channel, PRECONDITION_FAILED,
                 "delivery acknowledgement on channel %" PRIu64 " timed out: tag %" PRIu64 " was held for %" PRIu64
                 " ms",
                 channel->number, tag, timeout_ms);
}

static void on_released(struct receiver *receiver) { mem_free(receiver->tray->broker->env, consumer_of(receiver)); }

static void describe(struct tray *tray, struct receiver *receiver, struct holder *holder) {
    visitor_describe(&channel_of(tray)->session->visitor, receiver ? node_name(&consumer_of(receiver)->node) : S(""),
                     holder);
}

const struct tray_calls amqp_tray_calls = {is_congested, on_delivery, on_cancelled,
                                           on_overdue,   on_released, .describe = describe};

static void on_qos(struct amqp_channel *channel, struct cursor *args) {
    uint64_t size = take_be(args, 4), count = take_be(args, 2), global = take_be(args, 1) & 1;
    if (!arguments_sound(channel->session, args) ||
        (size && !channel_fail(channel, NOT_IMPLEMENTED, "prefetch_size!=0 (%" PRIu64 ")", size)))
        return;
    *(global ? &channel->tray.credit : &channel->prefetch) = count;
    if (global) tray_resume(&channel->tray);
    if (!global && channel->session->qos_reaches_consumers)
        MAP_EACH (consumer, &channel->consumers, struct amqp_consumer) {
            consumer->receiver.credit = count;
            receiver_resume(&consumer->receiver);
        }
    answer(channel);
}

static bool parse_stream_offset(struct amqp_channel *channel, struct queue *queue, struct value value, uint64_t *from) {
    struct backlog *backlog = &queue->topic->backlog;
    uint64_t now_ms = channel->session->env->now_ms, time_ms;
    int64_t number;
    *from = backlog->end;
    if (!value.type || slice_equal(value.bytes, S("next"))) return true;
    if (value_integer(value, &number) && number >= 0) {
        *from = MIN((uint64_t)number, backlog->end);
    } else if (slice_equal(value.bytes, S("first"))) {
        *from = 0;
    } else if (slice_equal(value.bytes, S("last"))) {
        if (backlog->length) *from = backlog_previous(backlog, backlog->end);
    } else if (value.type == 'T' || (value_is_text(value) && parse_interval(value.bytes, &time_ms))) {
        time_ms =
            value.type == 'T' ? MIN(load_be(value.bytes.ptr, 8), NEVER / 1000) * 1000 : now_ms - MIN(now_ms, time_ms);
        return session_read(channel, backlog_seek_time(backlog, &channel->session->visitor.reader, time_ms, from));
    } else {
        return channel_fail(
            channel, PRECONDITION_FAILED,
            "invalid arg 'x-stream-offset': it must be first, last, next, an offset, a timestamp or an interval");
    }
    return true;
}

static bool parse_integer(struct amqp_channel *channel, slice arguments, slice name, int64_t lowest, int64_t *integer) {
    struct value value = fields_find(arguments, name);
    return !value.type || (value_integer(value, integer) && *integer >= lowest) ||
           channel_fail(channel, PRECONDITION_FAILED, "invalid arg '%.*s': it must be an integer%s", SHOWN(name),
                        lowest > 0 ? " above 0" : "");
}

static bool parse_consumer(struct amqp_channel *channel, struct queue *queue, slice arguments,
                           struct receiver *receiver, uint64_t *from) {
    if (fields_find(arguments, S("x-stream-filter")).type)
        return channel_fail(channel, PRECONDITION_FAILED, "invalid arg 'x-stream-filter': weir does not support it");
    if (queue->dispatcher ? receiver_conflict(receiver, queue->dispatcher) != NULL
                          : receiver->sharing == NOT_SHARED && queue->receiver_count > 0)
        return channel_fail(channel, ACCESS_REFUSED, "queue " IN_VHOST " in exclusive use",
                            NAME_IN_VHOST(channel, queue_name(queue)));
    struct value offset = fields_find(arguments, S("x-stream-offset"));
    if (offset.type && queue->dispatcher)
        return channel_fail(channel, PRECONDITION_FAILED, "invalid arg 'x-stream-offset': the queue is not a stream");
    return parse_integer(channel, arguments, S("x-priority"), INT64_MIN, &receiver->priority) &&
           parse_integer(channel, arguments, S("x-consumer-timeout"), 1, (int64_t *)&receiver->timeout_ms) &&
           parse_stream_offset(channel, queue, offset, from);
}

static struct queue *declare_reply_queue(struct amqp_channel *channel, const struct receiver *receiver) {
    char room[RANDOM_NAME_MAX];
    if (!check_quota(channel, QUOTA_TOPICS, 1)) return NULL;
    if (!receiver->needs_ack && !channel->reply_consumer)
        return queue_declare(channel->session->space, random_name("amq.rabbitmq.reply-to.", room), QUEUE_AUTO_DELETE,
                             S(""));
    channel_fail(channel, PRECONDITION_FAILED,
                 receiver->needs_ack ? "reply consumer cannot acknowledge" : "reply consumer already set");
    return NULL;
}

static void on_consume(struct amqp_channel *channel, struct cursor *args) {
    struct env *env = channel->session->env;
    take_be(args, 2);
    slice name = take_sized(args, 1), tag = take_sized(args, 1);
    uint64_t bits = take_be(args, 1), from = 0;
    slice arguments = take_table(args);
    if (!arguments_sound(channel->session, args)) return;
    char room[RANDOM_NAME_MAX];
    struct hashed key = hash_name(env, tag.len ? tag : random_name("amq.ctag-", room));
    if (map_find(&channel->consumers, key) &&
        !channel_fail(channel, NOT_ALLOWED, "attempt to reuse consumer tag '%.*s'", SHOWN(tag)))
        return;

    if (channel->consumers.count >= CONSUMERS_MAX &&
        !channel_fail(channel, NOT_ALLOWED, "a channel may have %d consumers", CONSUMERS_MAX))
        return;

    bool is_for_replies = slice_equal(name, REPLY_TO_QUEUE);
    struct receiver receiver = {&channel->tray, channel->prefetch, .needs_ack = !(bits & NO_ACK),
                                .sharing = bits & EXCLUSIVE || is_for_replies ? NOT_SHARED : SHARED};
    if (!is_for_replies && !check_queue_right(channel, CAN_READ, name)) return;
    struct queue *queue = is_for_replies ? declare_reply_queue(channel, &receiver) : find_queue(channel, name);
    if (!queue || (!is_for_replies && !parse_consumer(channel, queue, arguments, &receiver, &from)) ||
        !check_quota(channel, QUOTA_SUBSCRIPTIONS, !queue->dispatcher))
        return;

    struct amqp_consumer *consumer = MAP_ADD(env, &channel->consumers, key, struct amqp_consumer);
    consumer->receiver = receiver;
    consumer->channel = channel;
    if (is_for_replies) channel->reply_consumer = consumer;
    receiver_join(&consumer->receiver, queue->dispatcher ? queue->dispatcher : queue_open_reader(queue, from));
    if (!(bits & CONSUME_NO_WAIT)) send_tag(channel, BASIC_CONSUME + 1, key.name);
}

static void on_cancel(struct amqp_channel *channel, struct cursor *args) {
    slice tag = take_sized(args, 1);
    bool waits = !(take_be(args, 1) & 1);
    if (!arguments_sound(channel->session, args)) return;
    struct amqp_consumer *consumer =
        MAP_FIND(&channel->consumers, hash_name(channel->session->env, tag), struct amqp_consumer);
    if (consumer) consumer_dismiss(consumer);
    if (waits) send_tag(channel, BASIC_CANCEL_OK, tag);
}

/* Some clients answer our basic.cancel, though it asks them not to. */
static void on_cancel_ok(struct amqp_channel *channel, struct cursor *args) { (void)channel, (void)args; }

static bool check_get(struct amqp_channel *channel, const struct queue *queue) {
    if (!queue->dispatcher)
        return channel_fail(channel, PRECONDITION_FAILED, "basic.get not supported by stream queue " IN_VHOST,
                            NAME_IN_VHOST(channel, queue_name(queue)));
    return channel->tray.held.rows < TRAY_MAX ||
           channel_fail(channel, PRECONDITION_FAILED, "a channel may hold %zu unacknowledged messages", TRAY_MAX);
}

static void on_get(struct amqp_channel *channel, struct cursor *args) {
    struct session *session = channel->session;
    take_be(args, 2);
    slice name = take_sized(args, 1);
    bool needs_ack = !(take_be(args, 1) & 1), found;
    struct queue *queue =
        arguments_sound(session, args) && check_queue_right(channel, CAN_READ, name) ? find_queue(channel, name) : NULL;
    struct delivery delivery;
    struct entry entry;
    if (!queue || !check_get(channel, queue) ||
        !session_read(channel,
                      dispatcher_choose(queue->dispatcher, &session->visitor.reader, &delivery, &entry, &found)))
        return;
    queue_note_use(queue);
    if (!found) {
        add_be(session->env, method_begin(session, channel->number, BASIC_GET_EMPTY), 0, 1);
        method_end(session);
        return;
    }
    struct taking taking = {0};
    struct handover handover =
        tray_hand_over(&channel->tray, queue->dispatcher, NULL, &delivery, &entry, needs_ack, &taking);
    send_message(channel, NULL, &handover, queue_length(queue));
    taking_flush(&taking);
}

static void settle(struct amqp_channel *channel, uint64_t tag, bool multiple, enum outcome outcome) {
    uint64_t first = multiple ? 0 : tag, last = multiple && tag == 0 ? channel->tray.last_tag : tag;
    if (!(multiple && tag == 0) && !tray_holds(&channel->tray, tag))
        channel_fail(channel, PRECONDITION_FAILED, "unknown delivery tag %" PRIu64, tag);
    else if (channel->mode == TRANSACTIONAL)
        transaction_add_settlement(channel, first, last, outcome);
    else
        tray_settle(&channel->tray, first, last, outcome);
}

static void on_settlement(struct amqp_channel *channel, struct cursor *args) {
    enum method method = channel->session->method;
    uint64_t tag = take_be(args, 8), bits = take_be(args, 1);
    bool requeues = bits & (method == BASIC_REJECT ? 1 : 2);
    if (arguments_sound(channel->session, args))
        settle(channel, tag, method != BASIC_REJECT && bits & MULTIPLE,
               method == BASIC_ACK ? ACKNOWLEDGED
               : requeues          ? RETURNED
                                   : REJECTED);
}

static void on_recover(struct amqp_channel *channel, struct cursor *args) {
    if (!(take_be(args, 1) & 1) && !channel_fail(channel, NOT_IMPLEMENTED, "requeue=false")) return;
    tray_settle(&channel->tray, 0, UINT64_MAX, RETURNED);
    if (channel->session->method == BASIC_RECOVER) answer(channel);
}

const struct method_handler consuming_methods[] = {
    {BASIC_ACK, on_settlement},
    {BASIC_NACK, on_settlement},
    {BASIC_REJECT, on_settlement},
    {BASIC_GET, on_get},
    {BASIC_QOS, on_qos},
    {BASIC_CONSUME, on_consume},
    {BASIC_CANCEL, on_cancel},
    {BASIC_CANCEL_OK, on_cancel_ok},
    {BASIC_RECOVER, on_recover},
    {BASIC_RECOVER_ASYNC, on_recover},
    {0},
};
