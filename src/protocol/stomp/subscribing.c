/* subscribing.c: SUBSCRIBE and UNSUBSCRIBE. A subscription has a receiver for each queue that it names. It listens to
 * its topics, unless it is durable or acknowledges: then they lead to a queue of its own. */
#include "protocol/stomp/session.h"

enum { DEFAULT_PREFETCH = 1000, SUBSCRIPTIONS_MAX = 100000 };

struct feed {
    struct receiver receiver;
    struct link link;
    bool is_by_wildcard;
};

struct watch {
    struct queue_watch watch;
    struct link link;
    struct stomp_subscription *subscription;
};

static struct stomp_subscription *subscription_of(struct tray *tray) {
    return CONTAINER_OF(tray, struct stomp_subscription, tray);
}

static bool is_congested(struct tray *tray) { return conn_is_congested(&subscription_of(tray)->session->visitor.conn); }

static void dismiss(struct feed *feed) {
    link_remove(&feed->link);
    receiver_dismiss(&feed->receiver);
}

static void on_cancelled(struct receiver *receiver) {
    struct stomp_subscription *subscription = subscription_of(receiver->tray);
    struct feed *feed = CONTAINER_OF(receiver, struct feed, receiver);
    struct fault fault;
    fail(&fault, "the subscription '%.*s' has lost a queue of '%.*s', which was deleted or moved",
         SHOWN(node_name(&subscription->node)), SHOWN(subscription->destination));
    if (!feed->is_by_wildcard) {
        visitor_hold(&subscription->session->visitor);
        stomp_send_error(subscription->session, (slice){0}, fault.text);
    }
    dismiss(feed);
}

static void on_released(struct receiver *receiver) {
    mem_free(receiver->tray->broker->env, CONTAINER_OF(receiver, struct feed, receiver));
}

static void describe(struct tray *tray, struct receiver *receiver, struct holder *holder) {
    (void)receiver;
    visitor_describe(&subscription_of(tray)->session->visitor, node_name(&subscription_of(tray)->node), holder);
}

static const struct tray_calls tray_calls = {is_congested, stomp_deliver, on_cancelled, .release = on_released,
                                             .describe = describe};

static const char *conflict_with(const struct queue *queue) {
    return queue && queue->dispatcher ? receiver_conflict(&(struct receiver){.sharing = SHARED}, queue->dispatcher)
                                      : NULL;
}

/* A queue of the subscription's own holds only what its selector lets in. */
static struct feed *feed_from(struct stomp_subscription *subscription, struct queue *queue) {
    struct feed *feed = mem_alloc(subscription->session->env, sizeof *feed);
    bool is_shared = queue->topic->flags & TOPIC_LISTED;
    *feed = (struct feed){{.tray = &subscription->tray,
                           .priority = subscription->priority,
                           .needs_ack = subscription->ack_mode != ACK_AUTO,
                           .selector = is_shared ? subscription->selector : NULL,
                           .keeps_groups = is_shared && queue->dispatcher,
                           .goes_solo = subscription->is_exclusive}};
    list_append(&subscription->feeds, &feed->link);
    receiver_join(&feed->receiver,
                  queue->dispatcher ? queue->dispatcher : queue_open_reader(queue, queue->topic->backlog.end));
    return feed;
}

static void on_found(struct queue_watch *watch, struct queue *queue) {
    struct stomp_subscription *subscription = CONTAINER_OF(watch, struct watch, watch)->subscription;
    if (!conflict_with(queue) && login_may(session_login(subscription->session), CAN_READ, queue_name(queue)))
        feed_from(subscription, queue)->is_by_wildcard = true;
}

static void watch_for(struct stomp_subscription *subscription, slice pattern) {
    struct watch *watch = mem_alloc(subscription->session->env, sizeof *watch);
    *watch = (struct watch){{on_found}, .subscription = subscription};
    list_append(&subscription->watches, &watch->link);
    queue_watch_begin(subscription->session->space, &watch->watch, pattern);
}

/* What a SUBSCRIBE asks for. */
struct request {
    slice id, destination, selector;
    slice durable_name; /* As the core knows it; empty if it is not durable. */
    struct targets targets;
    enum ack_mode ack_mode;
    uint64_t prefetch, priority;
    bool is_exclusive, skips_own;
};

/* With the client-id escaped, no two pairs give one name. */
static bool name_durable(struct stomp_session *session, const struct stomp_frame *frame, slice *name,
                         struct fault *fault) {
    slice own = header_find(frame, S("activemq.subscriptionName")), client = node_name(&session->node);
    if (!own.ptr) own = header_find(frame, S("activemq.subcriptionName")); /* So ActiveMQ once spelled it. */
    if (!own.ptr) own = header_find(frame, S("durable-subscription-name"));
    *name = S("");
    if (!own.ptr) return true;
    if (client.len == 0) return fail(fault, "a durable subscription needs a client-id in CONNECT");
    if (own.len > SHORT_TEXT_MAX) return fail(fault, "a durable subscription's name may have %d bytes", SHORT_TEXT_MAX);
    char *start = arena_alloc(&session->stomp->decoder.arena, 8 + ESCAPED_MAX * client.len + own.len);
    char *to = put_escaped(slice_copy(start, STOMP_DURABLE_PREFIX), client, STOMP_1_2);
    *name = slice_between(start, slice_copy(slice_copy(to, S(":")), own));
    return true;
}

static bool parse_number(const struct stomp_frame *frame, slice name, uint64_t lowest, uint64_t *number,
                         struct fault *fault) {
    slice text = header_find(frame, name);
    return !text.ptr || (parse_u64(without_spaces(text), number) && *number >= lowest && *number <= INT32_MAX) ||
           fail(fault, "%.*s must be a whole number from %d to %d, not '%.*s'", SHOWN(name), (int)lowest, INT32_MAX,
                SHOWN(text));
}

static bool is_set(const struct stomp_frame *frame, slice name) {
    return slice_is(without_spaces(header_find(frame, name)), "true");
}

static bool parse_options(const struct stomp_frame *frame, struct request *request, struct fault *fault) {
    slice ack = without_spaces(frame->of[HEADER_ACK]);
    const char *unsupported = is_set(frame, S("browser"))                   ? "browser"
                              : is_set(frame, S("activemq.retroactive"))    ? "activemq.retroactive"
                              : header_find(frame, S("transformation")).ptr ? "transformation"
                                                                            : NULL;
    if (unsupported) return fail(fault, "weir does not support the header %s", unsupported);
    request->ack_mode = slice_is(ack, "client")              ? ACK_CUMULATIVE
                        : slice_is(ack, "client-individual") ? ACK_INDIVIDUAL
                                                             : ACK_AUTO;
    if (request->ack_mode == ACK_AUTO && ack.ptr && !slice_is(ack, "auto"))
        return fail(fault, "ack must be auto, client or client-individual, not '%.*s'", SHOWN(ack));
    request->selector = without_spaces(header_find(frame, S("selector")));
    request->is_exclusive = is_set(frame, S("activemq.exclusive"));
    request->skips_own = is_set(frame, S("activemq.noLocal"));
    request->prefetch = DEFAULT_PREFETCH;
    return parse_number(frame, S("prefetch-count"), 0, &request->prefetch, fault) &&
           parse_number(frame, S("activemq.prefetchSize"), 1, &request->prefetch, fault) &&
           parse_number(frame, S("activemq.priority"), 0, &request->priority, fault);
}

static bool stores_topics(const struct request *request) {
    return request->durable_name.len > 0 || request->ack_mode != ACK_AUTO;
}

static bool admit_queue(struct stomp_session *session, struct fault *fault) {
    enum admission admission = visitor_admit(&session->visitor, DEMAND_ROOM);
    return admission == ADMITTED || fail(fault, "no queue can be made while %s", refusal_reason(admission));
}

static bool check_quotas(struct stomp_session *session, const struct request *request, struct fault *fault) {
    size_t topics = 0;
    for (size_t i = 0; i < request->targets.count; i++) topics += request->targets.at[i].kind == TARGET_TOPIC;
    return quota_check(session->space, QUOTA_SUBSCRIPTIONS, topics, fault) &&
           quota_check(session->space, QUOTA_TOPICS, topics > 0 && stores_topics(request), fault);
}

static bool check_target(struct stomp_session *session, const struct request *request, const struct target *target,
                         struct fault *fault) {
    if (target->kind == TARGET_TOPIC)
        return !request->skips_own || !stores_topics(request) ||
               fail(fault, "weir supports activemq.noLocal only with ack:auto, and not on a durable subscription");
    if (request->durable_name.len > 0) return fail(fault, "a durable subscription is to topics, and not to a queue");
    if (target->has_wildcard) return true;
    const struct topic *topic = target_find(session, target);
    const char *conflict = topic ? conflict_with(topic->queue) : NULL;
    if (conflict) return fail(fault, "the queue '%.*s' %s", SHOWN(target->name), conflict);
    return topic || admit_queue(session, fault);
}

/* Anyone can give a client-id, so only one who may read what a durable subscription holds may use or end it. */
static bool check_is_free(struct stomp_session *session, const struct queue *durable, struct fault *fault) {
    if (!durable) return true;
    LIST_EACH (binding, &durable->as_destination.bindings, struct binding, link)
        if (!login_may_hear(session_login(session), session_login(session)->space, binding->key))
            return fail(fault, "that durable subscription is to topics that the user has no read right on");
    return durable->receiver_count == 0 || fail(fault, "that durable subscription is in use");
}

static bool parse_request(struct stomp_session *session, const struct stomp_frame *frame, struct request *request,
                          struct fault *fault) {
    *request = (struct request){frame->of[HEADER_ID], frame->of[HEADER_DESTINATION]};
    if (!resolve_for_subscribing(session, request->destination, &request->targets, fault) ||
        !parse_options(frame, request, fault) || !name_durable(session, frame, &request->durable_name, fault))
        return false;
    if (!request->id.ptr && session->framing.version > STOMP_1_0) return fail(fault, "SUBSCRIBE needs an id header");
    if (!request->id.ptr) request->id = request->destination;
    if (stomp_subscription_named(session, request->id))
        return fail(fault, "there is already a subscription '%.*s'", SHOWN(request->id));
    if (session->subscriptions.count >= SUBSCRIPTIONS_MAX)
        return fail(fault, "a connection may have %d subscriptions", SUBSCRIPTIONS_MAX);
    for (size_t i = 0; i < request->targets.count; i++)
        if (!check_target(session, request, &request->targets.at[i], fault)) return false;
    if (request->durable_name.len == 0) return check_quotas(session, request, fault);
    const struct queue *durable = durable_find(session->space, request->durable_name);
    return durable ? check_is_free(session, durable, fault)
                   : admit_queue(session, fault) && check_quotas(session, request, fault);
}

/* As in JMS, a durable subscription starts afresh if its destination or its selector changes. */
static struct queue *open_own_queue(struct stomp_session *session, const struct request *request) {
    struct buf arguments = {0};
    add_text_field(session->env, &arguments, S("destination"), without_spaces(request->destination));
    add_text_field(session->env, &arguments, SELECTOR_ARGUMENT, request->selector);
    add_field(session->env, &arguments, RULED_ARGUMENT, (struct value){'V'});
    struct queue *queue = durable_find(session->space, request->durable_name);
    bool is_same = queue && slice_equal(queue->arguments, buf_slice(&arguments));
    if (queue && !is_same) durable_delete(queue);
    if (request->durable_name.len == 0)
        queue = durable_create_fleeting(session->space, request->targets.at[0].name, buf_slice(&arguments));
    else if (!is_same)
        queue = durable_create(session->space, request->durable_name, buf_slice(&arguments));
    buf_free(session->env, &arguments);
    return queue;
}

static void attach(struct stomp_subscription *subscription, const struct request *request) {
    struct stomp_session *session = subscription->session;
    struct queue *own = NULL;
    for (size_t i = 0; i < request->targets.count; i++) {
        const struct target *target = &request->targets.at[i];
        if (target->kind == TARGET_TOPIC && stores_topics(request)) {
            if (!own) feed_from(subscription, own = open_own_queue(session, request));
            durable_bind(own, target->pattern);
        } else if (target->kind == TARGET_TOPIC) {
            channels_join(&session->space->channels, &subscription->listener,
                          target->has_wildcard ? CHANNEL_WORDS : CHANNEL_NAME,
                          target->has_wildcard ? target->pattern : target->name);
        } else if (target->has_wildcard) {
            watch_for(subscription, target->pattern);
        } else {
            feed_from(subscription, target_open(session, target));
        }
    }
}

static slice opening_for(struct stomp_session *session, slice id) {
    struct buf *room = &session->stomp->headers;
    buf_clear(room);
    buf_add(session->env, room, S("MESSAGE\n"));
    if (id.ptr) add_header_line(session->env, room, session->framing.version, S("subscription"), id);
    return mem_copy(session->env, buf_slice(room));
}

bool stomp_subscribe(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    struct request request;
    struct selector *selector = NULL;
    if (!parse_request(session, frame, &request, fault) ||
        (request.selector.len > 0 && !(selector = selector_parse(session->env, request.selector, fault))))
        return false;
    struct stomp_subscription *subscription =
        MAP_ADD(session->env, &session->subscriptions, hash_name(session->env, request.id), struct stomp_subscription);
    *subscription = (struct stomp_subscription){
        .node = subscription->node,
        .session = session,
        .ack_mode = request.ack_mode,
        .skips_own = request.skips_own,
        .destination = mem_copy(session->env, request.destination),
        .opening = opening_for(session, frame->of[HEADER_ID]),
        .selector = selector,
        .priority = (int64_t)request.priority + (request.is_exclusive ? INT64_C(1) << 62 : 0),
        .is_exclusive = request.is_exclusive,
        .listener = {stomp_hear},
    };
    list_init(&subscription->feeds);
    list_init(&subscription->watches);
    tray_init(&subscription->tray, session->stomp->broker, &tray_calls, 0);
    subscription->tray.credit = request.prefetch;
    subscription->tray.last_tag = session->last_tag;
    attach(subscription, &request);
    return true;
}

struct stomp_subscription *stomp_subscription_named(struct stomp_session *session, slice id) {
    if (!session->recent || !slice_equal(node_name(&session->recent->node), id))
        session->recent = MAP_FIND(&session->subscriptions, hash_name(session->env, id), struct stomp_subscription);
    return session->recent;
}

void stomp_subscription_end(struct stomp_subscription *subscription) {
    struct stomp_session *session = subscription->session;
    LIST_EACH (watch, &subscription->watches, struct watch, link) {
        queue_watch_end(session->space, &watch->watch);
        mem_free(session->env, watch);
    }
    for (struct feed *feed; (feed = LIST_FRONT(&subscription->feeds, struct feed, link));) dismiss(feed);
    tray_free(&subscription->tray, RETURNED);
    channels_leave_all(&session->space->channels, &subscription->listener);
    session->last_tag = MAX(session->last_tag, subscription->tray.last_tag);
    session->recent = NULL;
    map_remove(session->env, &session->subscriptions, &subscription->node);
    selector_free(subscription->selector);
    mem_free(session->env, subscription->destination.ptr);
    mem_free(session->env, subscription->opening.ptr);
    mem_free(session->env, subscription);
}

static struct stomp_subscription *subscription_meant(struct stomp_session *session, const struct stomp_frame *frame) {
    if (frame->of[HEADER_ID].ptr) return stomp_subscription_named(session, frame->of[HEADER_ID]);
    MAP_EACH (subscription, &session->subscriptions, struct stomp_subscription)
        if (slice_equal(subscription->destination, frame->of[HEADER_DESTINATION])) return subscription;
    return NULL;
}

static bool is_fed_from(const struct stomp_subscription *subscription, const struct queue *durable) {
    const struct feed *feed = subscription ? LIST_FRONT(&subscription->feeds, struct feed, link) : NULL;
    return feed && feed->receiver.dispatcher->queue == durable;
}

/* With a durable subscription's name it deletes that too, whether or not the client is subscribed to it now. */
bool stomp_unsubscribe(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    slice durable_name, named = frame->of[HEADER_ID].ptr ? frame->of[HEADER_ID] : frame->of[HEADER_DESTINATION];
    if (!name_durable(session, frame, &durable_name, fault)) return false;
    struct stomp_subscription *subscription = subscription_meant(session, frame);
    struct queue *durable = durable_find(session->space, durable_name);
    if (durable_name.len > 0 && !durable) return fail(fault, "this client has no durable subscription of that name");
    if (!durable && !named.ptr) return fail(fault, "UNSUBSCRIBE needs an id header");
    if (!durable && !subscription) return fail(fault, "there is no subscription '%.*s'", SHOWN(named));
    if (!is_fed_from(subscription, durable) && !check_is_free(session, durable, fault)) return false;
    if (subscription) stomp_subscription_end(subscription);
    if (durable) durable_delete(durable);
    return true;
}
