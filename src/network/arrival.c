#include "network/arrival.h"

#include "core/queue/redrive.h"
#include "core/routing/post.h"
#include "network/station.h"

static bool arguments_are_sound(slice arguments) {
    return (arguments.len == 0 || fields_are_sound(arguments)) &&
           policy_parse(arguments, &(struct policy){0}, &(const char *){NULL}, &(struct fault){""});
}

static bool wish_is_sound(struct network *network, const struct wish *wish) {
    if (MAX(MAX(wish->space.len, wish->name.len), wish->subscription.len) > CARGO_NAME_MAX) return false;
    if (wish_is_inquiry(wish)) return wish->arguments.len > 0 && wish->arguments.len % 8 == 0;
    if (wish->kind != WISH_QUEUE) return wish->kind != WISH_BROKER || wish->name.len <= BROKER_NAME_MAX;
    struct selector *selector =
        wish->selector.len ? selector_parse(network->env, wish->selector, &(struct fault){""}) : NULL;
    bool is_sound = (selector || wish->selector.len == 0) && arguments_are_sound(wish->arguments) &&
                    (!(wish->form & FORM_QUEUE) || slice_equal(wish->subscription, DEFAULT_SUBSCRIPTION));
    selector_free(selector);
    return is_sound;
}

bool admit_want(struct bridge *bridge, slice item, struct fault *fault) {
    struct network *network = bridge->network;
    struct heard_want heard;
    if (!heard_want_decode(item, &heard) || !wish_is_sound(network, &heard.wish))
        return fail(fault, "a demand is malformed");
    if (ids_hold(heard.path, network->id) || !wish_may_cross(&heard.wish, bridge, false, heard.path.len / 8))
        return fail(fault, "the demand for '%.*s' is against the link's terms", SHOWN(heard.wish.name));
    if (bridge->legs.count >= WANTS_PER_LINK_MAX) return fail(fault, "a link may carry %d demands", WANTS_PER_LINK_MAX);
    if (bridge_may_serve(bridge, &heard.wish, CAN_READ)) {
        wants_take(bridge, &heard);
    } else if (wish_is_demand(&heard.wish) && !bridge->was_denied) {
        env_log(network->env, LOG_WARNING,
                "link %.*s: its user '%.*s' may not take from '%.*s' in '%.*s', so that demand and its like are passed "
                "over",
                SHOWN(bridge->spec.name), SHOWN(bridge->user), SHOWN(heard.wish.name), SHOWN(heard.wish.space));
        bridge->was_denied = true;
    }
    return true;
}

bool admit_found(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    const struct leg *leg = leg_find(bridge, take_be(in, 8));
    unsigned hops = (unsigned)take_be(in, 1);
    struct wish queue = {.form = (uint8_t)(take_be(in, 1) | FORM_QUEUE)};
    queue.name = take_sized(in, 2);
    queue.arguments = in->rest;
    if (in->failed || !arguments_are_sound(queue.arguments)) return fail(fault, "the report of a queue is malformed");
    if (!leg || !leg->is_told || leg->want->wish.kind != WISH_QUEUES) return true;
    queue.space = leg->want->wish.space;
    if (!bridge_may(bridge, queue.space, CAN_WRITE, queue.name) || !bridge_may_declare(bridge, &queue)) return true;
    if (want_is_own(leg->want))
        subscription_for(bridge->network, &queue, bridge);
    else
        scout_report(leg->want, &queue, hops + 1);
    return true;
}

/* For one that can be neither delivered nor sent on. */
static void give_up(struct network *network, const struct cargo *cargo, bool is_readable, const char *why) {
    network->given_up++;
    if (cargo->kind == CARGO_PASSING) return;
    struct namespace *space = network->broker->default_namespace;
    struct letter letter = is_readable && cargo->encoding == ENCODING_LETTER
                               ? letter_decode(cargo->rest)
                               : (struct letter){.properties = NO_PROPERTIES, .body = cargo->rest};
    letter.routing_key = (slice){cargo->name.ptr, MIN(cargo->name.len, SHORT_TEXT_MAX)};
    env_log(network->env, LOG_WARNING, "a message for '%.*s' %s, and is in weir.dead-letters", SHOWN(cargo->name), why);
    post_to_last_resort(space, &letter);
}

static void enqueue(struct subscription *subscription, const struct cargo *cargo, struct message_id id) {
    struct topic *topic = subscription->topic;
    struct entry entry = {.offset = topic->backlog.end,
                          .id = id,
                          .time_ms = topic_broker(topic)->env->now_ms,
                          .due_ms = cargo->due_ms,
                          .priority = cargo->priority,
                          .encoding = cargo->encoding,
                          .payload = cargo->rest};
    struct appended appended = {id, cargo->encoding, cargo->priority, .due_ms = cargo->due_ms, .rest = cargo->rest};
    if (cargo->encoding == ENCODING_LETTER) { /* A limit on bytes counts the rest alone. */
        appended.rest = letter_decode(cargo->rest).body;
        appended.prefix = (slice){cargo->rest.ptr, cargo->rest.len - appended.rest.len};
    }
    if (!(topic->flags & TOPIC_CONSUMED_ONCE)) topic_note_import(topic);
    topic_append_for(subscription, &appended);
    if (cargo->earlier == 0 || !subscription->dispatcher) return;
    struct delivery delivery = delivery_of(subscription->dispatcher, &entry, NULL);
    delivery.earlier = cargo->earlier;
    dispatcher_postpone(subscription->dispatcher, &delivery, entry.time_ms);
}

static struct want *want_of(struct network *network, const struct cargo *cargo) {
    struct want *want = want_find(network, cargo->tag);
    return want && want->wish.kind == WISH_QUEUE && slice_equal(want->wish.name, cargo->name) &&
                   slice_equal(want->wish.space, cargo->space)
               ? want
               : NULL;
}

/* One whose want has gone joins this broker's queue, and from there goes wherever demand is. Only a reply to a client
 * that has left has no queue to join. */
static void unload_queued(struct network *network, const struct cargo *cargo, const struct want *want) {
    struct subscription *subscription = want ? want->queue->station->subscription : NULL;
    struct message_id id;
    if (!subscription && cargo->form & FORM_EXCLUSIVE) {
        network->broker->stats.unroutable++;
        return;
    }
    uint64_t wanted_by = cargo->bound_for.len > 0 ? load_be(cargo->bound_for.ptr, 8) : network->id;
    if (!subscription)
        subscription =
            copy_for(network,
                     &(struct wish){wanted_by, .form = cargo->form & (uint8_t)~FORM_AUTO_DELETE, .space = cargo->space,
                                    .name = cargo->name, .subscription = cargo->subscription},
                     NULL);
    if (subscription && topic_next_id(subscription->topic, &id))
        enqueue(subscription, cargo, id);
    else
        give_up(network, cargo, true, "came to a topic that cannot take it");
}

static void take_queued(struct bridge *bridge, const struct cargo *cargo) {
    struct want *want = want_of(bridge->network, cargo);
    struct leg *leg = want ? leg_find(bridge, want->tag) : NULL;
    if (leg && leg->granted > 0) leg->granted--;
    if (want) want_touch(want);
    if (want && want->best && cargo->hops < CARGO_HOPS_MAX) {
        leg_send(want->best, cargo);
        return;
    }
    if (want && want->count > 0) station_welcome(want, bridge, cargo->trip_ms);
    unload_queued(bridge->network, cargo, want);
}

struct feeding {
    const struct network *network;
    slice feeders;
};

static bool is_fed_here(const struct topic *topic, const void *context) {
    const struct feeding *feeding = context;
    return !topic->queue || !queue_can_cross(feeding->network, topic->queue) ||
           may_feed(feeding->feeders, digest_of(node_name(&topic->node)), feeding->network->id);
}

static void take_broadcast(struct network *network, const struct cargo *cargo, bool was_stored) {
    struct namespace *space = network->broker->default_namespace;
    if (!slice_equal(cargo->space, node_name(&space->node))) space = namespace_open(network->broker, cargo->space);
    uint64_t after_batch = was_stored ? store_newest(&network->broker->store) : 0;
    bool is_for_us = ids_hold(cargo->bound_for, network->id), goes_on = cargo->bound_for.len > (is_for_us ? 8 : 0);
    if (!space || (goes_on && cargo->hops >= CARGO_HOPS_MAX))
        give_up(network, cargo, true, "has found no way to its broker");
    else if (goes_on)
        broadcast_relay(network, space, cargo, after_batch);
    if (!space || !is_for_us) return;
    struct letter letter = cargo_letter(cargo);
    post_from_abroad(space, cargo->name, &letter, after_batch, cargo->feeders.len ? is_fed_here : NULL,
                     &(struct feeding){network, cargo->feeders});
}

/* What was stored is taken whatever the terms are now, since it was moved under those of its time. */
bool admit_cargo(struct bridge *bridge, slice bytes, bool was_stored, struct fault *fault) {
    struct network *network = bridge->network;
    struct cargo cargo;
    if (!cargo_decode(bytes, &cargo) || (cargo.kind == CARGO_QUEUED && !was_stored))
        return fail(fault, "a message is malformed");
    if (!was_stored && !(bridge_receives(bridge) && terms_pass_channel(&bridge->terms, CHANNEL_NAME, cargo.name)))
        return fail(fault, "a message for '%.*s' is against the link's terms", SHOWN(cargo.name));
    bridge->in.messages++;
    cargo.hops = (uint8_t)MIN(cargo.hops + 1, UINT8_MAX);
    cargo.trip_ms = (uint16_t)MIN(cargo.trip_ms + (bridge->rtt_ms == NEVER ? 0 : bridge->rtt_ms), UINT16_MAX);
    if (!cargo_payload_is_sound(&cargo, &network->arena))
        give_up(network, &cargo, false, "cannot be read");
    else if (!bridge_may(bridge, cargo.space, CAN_WRITE | (cargo.kind == CARGO_QUEUED ? AS_ADDRESS : AS_CHANNEL),
                         cargo.name))
        give_up(network, &cargo, true, "came by a link whose user may not write there");
    else if (cargo.kind == CARGO_QUEUED)
        take_queued(bridge, &cargo);
    else
        take_broadcast(network, &cargo, was_stored);
    return true;
}

void cargo_start_again(struct network *network, const struct cargo *cargo) {
    if (cargo->kind == CARGO_QUEUED)
        unload_queued(network, cargo, want_of(network, cargo));
    else
        take_broadcast(network, cargo, true);
}
