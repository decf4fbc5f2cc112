/* queues.c: the queue class. */
#include "core/access/warrants.h"
#include "core/declaring.h"
#include "protocol/amqp/session.h"

enum { PASSIVE = 1, DECLARE_FLAGS_AT = 1, DECLARE_NO_WAIT = 16, IF_UNUSED = 1, IF_EMPTY = 2, DELETE_NO_WAIT = 4 };

static slice or_last_declared(const struct amqp_channel *channel, slice name) {
    return name.len ? name : buf_slice(&channel->last_queue);
}

static bool fail_locked(struct amqp_channel *channel, slice name) {
    return channel_fail(channel, RESOURCE_LOCKED,
                        "cannot obtain exclusive access to locked queue " IN_VHOST
                        ". It is another connection's, or was declared with another value of exclusive",
                        NAME_IN_VHOST(channel, name));
}

/* *topic is NULL if there is none. */
static bool look_up(struct amqp_channel *channel, slice name, struct topic **topic) {
    *topic = name.len ? topic_for_queueing(channel->session->space, name) : NULL;
    const struct queue *queue = *topic ? (*topic)->queue : NULL;
    return !queue || !queue->owner || queue->owner == channel->session || fail_locked(channel, name);
}

static struct topic *find_topic(struct amqp_channel *channel, slice name) {
    struct topic *topic;
    if (!look_up(channel, name, &topic)) return NULL;
    if (!topic && name.len == 0) channel_fail(channel, NOT_FOUND, "no previously declared queue");
    if (!topic && name.len > 0) channel_fail(channel, NOT_FOUND, "no queue " IN_VHOST, NAME_IN_VHOST(channel, name));
    return topic;
}

/* Another protocol's topic becomes a durable queue by being used as one. */
struct queue *find_queue(struct amqp_channel *channel, slice name) {
    struct topic *topic = find_topic(channel, or_last_declared(channel, name));
    return topic ? topic_as_queue(topic) : NULL;
}

static bool check_equivalent(struct amqp_channel *channel, const struct queue *queue, unsigned flags, slice arguments) {
    const char *difference = queue_difference(queue, flags, arguments);
    return (!((queue->flags ^ flags) & QUEUE_EXCLUSIVE) || fail_locked(channel, queue_name(queue))) &&
           check_same(channel, "queue", queue_name(queue), difference, !difference);
}

static bool check_policy(struct amqp_channel *channel, slice name, unsigned flags, slice arguments) {
    struct policy policy;
    struct fault fault;
    const char *culprit;
    if (!policy_parse(arguments, &policy, &culprit, &fault))
        return channel_fail(channel, PRECONDITION_FAILED, "invalid arg '%s' for queue " IN_VHOST ": %s", culprit,
                            NAME_IN_VHOST(channel, name), fault.text);
    culprit = queue_forbidden_property(&policy, flags);
    return !culprit || channel_fail(channel, PRECONDITION_FAILED, "invalid property '%s' for queue " IN_VHOST, culprit,
                                    NAME_IN_VHOST(channel, name));
}

static struct topic *declare(struct amqp_channel *channel, slice name, unsigned flags, slice arguments) {
    struct session *session = channel->session;
    struct topic *topic;
    char room[RANDOM_NAME_MAX];
    if (!look_up(channel, name, &topic) || !check_policy(channel, name, flags, arguments)) return NULL;
    if (topic && topic->queue) {
        if (!check_equivalent(channel, topic->queue, flags, arguments)) return NULL;
        way_vouch(&topic->queue->as_destination.object, channel_login(channel), false);
        return topic;
    }
    if (!check_not_reserved(channel, "queue", name) || !check_quota(channel, QUOTA_TOPICS, !topic)) return NULL;
    struct queue *queue =
        queue_declare(session->space, name.len ? name : random_name("amq.gen-", room), flags, arguments);
    way_vouch(&queue->as_destination.object, channel_login(channel), true);
    if (flags & QUEUE_EXCLUSIVE) queue_give_to(queue, session, &session->owned_queues);
    return queue->topic;
}

/* An exclusive queue that weir names is the connection's own, and takes no right. */
static bool check_may_declare(struct amqp_channel *channel, slice name, unsigned flags, slice arguments) {
    if (name.len == 0 && flags & QUEUE_EXCLUSIVE) return check_may_pass_on(channel, (slice){0}, arguments);
    if (name.len == 0) name = S("amq.gen-");
    return check_queue_right(channel, CAN_CONFIGURE, name) && check_may_pass_on(channel, name, arguments);
}

static void answer_declare(struct amqp_channel *channel, slice name, uint64_t messages, uint64_t consumers) {
    struct session *session = channel->session;
    struct buf *out = method_begin(session, channel->number, QUEUE_DECLARE + 1);
    add_sized(session->env, out, name, 1);
    add_be(session->env, out, MIN(messages, UINT32_MAX), 4);
    add_be(session->env, out, consumers, 4);
    method_end(session);
}

static void on_declare(struct amqp_channel *channel, struct cursor *args) {
    take_be(args, 2);
    slice name = take_sized(args, 1);
    unsigned bits = (unsigned)take_be(args, 1),
             flags = bits >> DECLARE_FLAGS_AT & (QUEUE_DURABLE | QUEUE_EXCLUSIVE | QUEUE_AUTO_DELETE);
    slice arguments = take_table(args);
    if (!arguments_sound(channel->session, args)) return;
    if (slice_equal(name, REPLY_TO_QUEUE)) { /* Clients ask this to learn whether direct reply-to is there. */
        if (!(bits & DECLARE_NO_WAIT)) answer_declare(channel, name, 0, 1);
        return;
    }
    if (!(bits & PASSIVE ? check_queue_right(channel, 0, name) : check_may_declare(channel, name, flags, arguments)))
        return;
    struct topic *topic = bits & PASSIVE ? find_topic(channel, or_last_declared(channel, name))
                                         : declare(channel, name, flags, arguments);
    if (!topic) return;
    struct queue *queue = topic->queue;
    if (queue) queue_note_use(queue);
    buf_clear(&channel->last_queue);
    buf_add(channel->session->env, &channel->last_queue, node_name(&topic->node));
    if (!(bits & DECLARE_NO_WAIT))
        answer_declare(channel, node_name(&topic->node), queue ? queue_length(queue) : topic->backlog.length,
                       queue ? queue->receiver_count : 0);
}

static void answer_count(struct amqp_channel *channel, uint64_t count) {
    struct session *session = channel->session;
    add_be(session->env, method_begin(session, channel->number, session->method + 1), MIN(count, UINT32_MAX), 4);
    method_end(session);
}

static void on_purge(struct amqp_channel *channel, struct cursor *args) {
    take_be(args, 2);
    slice name = take_sized(args, 1);
    bool waits = !(take_be(args, 1) & 1);
    struct queue *queue = arguments_sound(channel->session, args) && check_queue_right(channel, CAN_READ, name)
                              ? find_queue(channel, name)
                              : NULL;
    if (queue && !queue->dispatcher)
        channel_fail(channel, PRECONDITION_FAILED, "queue.purge not supported by stream queue " IN_VHOST,
                     NAME_IN_VHOST(channel, name));
    if (!queue || !queue->dispatcher) return;
    uint64_t count = dispatcher_purge(queue->dispatcher);
    if (waits) answer_count(channel, count);
}

static void on_delete(struct amqp_channel *channel, struct cursor *args) {
    take_be(args, 2);
    slice name = or_last_declared(channel, take_sized(args, 1));
    uint64_t bits = take_be(args, 1);
    struct topic *topic;
    if (!arguments_sound(channel->session, args) || !check_queue_right(channel, CAN_CONFIGURE, name) ||
        !look_up(channel, name, &topic))
        return;
    struct queue *queue = topic ? topic->queue : NULL;
    uint64_t count = queue ? queue_length(queue) : 0;
    if (queue && bits & IF_UNUSED && queue->receiver_count > 0)
        channel_fail(channel, PRECONDITION_FAILED, "queue " IN_VHOST " in use", NAME_IN_VHOST(channel, name));
    else if (bits & IF_EMPTY && count > 0)
        channel_fail(channel, PRECONDITION_FAILED, "queue " IN_VHOST " not empty", NAME_IN_VHOST(channel, name));
    else if (queue)
        queue_delete(queue);
    if (!channel->closing && !(bits & DELETE_NO_WAIT)) answer_count(channel, count);
}

static void on_binding(struct amqp_channel *channel, struct cursor *args) {
    bool binds = channel->session->method == QUEUE_BIND;
    take_be(args, 2);
    slice name = take_sized(args, 1), source_name = take_sized(args, 1), key = take_sized(args, 1);
    bool waits = !binds || !(take_be(args, 1) & 1);
    slice arguments = take_table(args);
    struct topic *topic;
    if (!arguments_sound(channel->session, args) || !check_queue_right(channel, CAN_WRITE, name) ||
        !look_up(channel, or_last_declared(channel, name), &topic))
        return;
    struct queue *queue = binds ? find_queue(channel, name) : topic ? topic->queue : NULL;
    if (name.len == 0) key = or_last_declared(channel, key);
    if (!channel->closing)
        change_binding(channel, source_name, queue ? &queue->as_destination : NULL, key, arguments, waits);
}

const struct method_handler queue_methods[] = {
    {QUEUE_DECLARE, on_declare}, {QUEUE_BIND, on_binding},  {QUEUE_UNBIND, on_binding},
    {QUEUE_PURGE, on_purge},     {QUEUE_REMOVE, on_delete}, {0},
};
