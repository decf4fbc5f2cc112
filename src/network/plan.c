/* plan.c: who wants which channels, and so where a channel's messages go. */
#include <stdlib.h>

#include "network/depot.h"
#include "network/station.h"

void broadcast_note_listeners(struct network *network, struct namespace *space, const struct channel *channel,
                              int change) {
    struct wish wish = {network->id, (uint8_t)channel->kind, .space = node_name(&space->node),
                        .name = node_name(&channel->node)};
    want_count_in(network, &wish, change);
}

/* A plain binding's backslash stands for itself. */
static slice escaped(slice key, char room[2 * SHORT_TEXT_MAX]) {
    char *to = room;
    for (size_t i = 0; i < key.len; i++) {
        if (key.ptr[i] == '\\' && (i == 0 || key.ptr[i - 1] == '.')) *to++ = '\\';
        *to++ = key.ptr[i];
    }
    return slice_between(room, to);
}

void broadcast_note_binding(struct network *network, const struct binding *binding, int change) {
    char room[2 * SHORT_TEXT_MAX];
    const struct queue *queue = binding->destination->object.unit.class == &queue_class
                                    ? CONTAINER_OF(binding->destination, struct queue, as_destination)
                                    : NULL;
    struct wish wish = {
        network->id,
        CHANNEL_WORDS,
        .is_lasting = !binding->object.unit.transient,
        .space = node_name(&binding->source->space->node),
        .name = fields_find(binding->arguments, S(BINDING_ESCAPES)).type ? binding->key : escaped(binding->key, room),
        .subscription = queue && queue_can_cross(network, queue) ? queue_name(queue) : S(""),
    };
    want_count_in(network, &wish, change);
    if (!wish.is_lasting) return;
    wish.is_lasting = false;
    want_count_in(network, &wish, change);
}

/* Neighbours hear of a new want before they lose the one that it replaces, so no message falls between the two. */
void broadcast_note_bindings(struct network *network, int change) {
    struct link earlier;
    list_init(&earlier);
    list_splice(&earlier, &network->stale_wants);
    MAP_EACH (space, &network->broker->namespaces, struct namespace)
        if (space->channel_exchange)
            MAP_EACH (binding, &space->channel_exchange->bindings, struct binding)
                broadcast_note_binding(network, binding, change);
    list_splice(&network->stale_wants, &earlier);
}

static void on_match(struct listener *listener, const struct channel *via, const struct publication *publication) {
    (void)via, (void)publication;
    struct want *want = CONTAINER_OF(listener, struct want, channel.listener);
    BUF_PUSH(want->network->env, &want->network->broadcast.matches, struct want *, want);
}

/* This broker's own are filed only if they bind a queue that others may bind too. */
void broadcast_file(struct want *want) {
    const struct wish *wish = &want->wish;
    if (want_is_own(want) && wish->subscription.len == 0) return;
    struct namespace *space = namespace_open(want->network->broker, wish->space);
    want->channel =
        (struct channel_want){{on_match}, space, wish->subscription.len ? digest_of(wish->subscription) : 0};
    if (!space) return;
    channels_join(&space->abroad, &want->channel.listener, (enum channel_kind)wish->kind, wish->name);
    space->channels.wanted_abroad += !want_is_own(want);
}

void broadcast_unfile(struct want *want) {
    struct namespace *space = want->channel.space;
    if (!space) return;
    channels_leave_all(&space->abroad, &want->channel.listener);
    space->channels.wanted_abroad -= !want_is_own(want);
}

void broadcast_free(struct network *network) {
    struct broadcast *all = &network->broadcast;
    struct buf *bufs[] = {&all->plan.channel, &all->plan.headings, &all->plan.feeders,
                          &all->matches,      &all->bound_for,     &all->head};
    for (size_t i = 0; i < COUNT_OF(bufs); i++) buf_free(network->env, bufs[i]);
}

static int compare(uint64_t a, uint64_t b) { return (a > b) - (a < b); }

static struct want *want_at(const void *place) { return *(struct want *const *)place; }

/* Of the brokers that bind a queue, it is fed by this one, or else by one that can be reached. */
static int by_queue(const void *a_place, const void *b_place) {
    const struct want *a = want_at(a_place), *b = want_at(b_place);
    int order = compare(a->channel.queue, b->channel.queue);
    if (!order) order = compare(want_is_own(b), want_is_own(a));
    if (!order) order = compare(a->wish.is_lasting, b->wish.is_lasting);
    return order ? order : compare(a->wish.origin, b->wish.origin);
}

static int by_origin(const void *a_place, const void *b_place) {
    const struct want *a = want_at(a_place), *b = want_at(b_place);
    int order = compare(a->wish.origin, b->wish.origin);
    return order ? order : compare(a->tag, b->tag);
}

static int by_bridge(const void *a_place, const void *b_place) {
    const struct heading *a = a_place, *b = b_place;
    int order = compare(a->leg ? a->leg->bridge->outbox->object.id : 0, b->leg ? b->leg->bridge->outbox->object.id : 0);
    return order ? order : compare(a->broker, b->broker);
}

static void choose_feeders(struct network *network, struct want **wants, size_t count) {
    struct buf *feeders = &network->broadcast.plan.feeders;
    qsort(wants, count, sizeof(struct want *), by_queue);
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool is_contested = false;
        for (; end < count && wants[end]->channel.queue == wants[first]->channel.queue; end++)
            is_contested |= wants[end]->wish.origin != wants[first]->wish.origin;
        if (!is_contested || !wants[first]->channel.queue) continue;
        add_be(network->env, feeders, wants[first]->channel.queue, 8);
        add_be(network->env, feeders, wants[first]->wish.origin, 8);
    }
}

/* The best of the legs that let this channel pass. */
static struct leg *way_for(const struct want *want, slice channel) {
    struct leg *best = NULL;
    LIST_EACH (leg, &want->legs, struct leg, link)
        if (leg_is_a_way(leg) && leg_is_better(leg, best) &&
            terms_pass_channel(&leg->bridge->terms, CHANNEL_NAME, channel) &&
            bridge_may(leg->bridge, want->wish.space, CAN_READ | AS_CHANNEL, channel))
            best = leg;
    return best;
}

static void add_to_heading(struct heading *heading, const struct want *want, slice channel) {
    struct leg *leg = way_for(want, channel);
    uint64_t tag = want->tag & ~UINT64_C(1);
    if (!heading->depot) heading->depot = depot_find(want->network, tag);
    if (!heading->depot_tag || (want->wish.is_lasting && !heading->is_lasting)) heading->depot_tag = tag;
    heading->is_lasting |= want->wish.is_lasting;
    if (want->wish.is_lasting) return;
    heading->listeners += leg->count;
    if (leg_is_better(leg, heading->leg)) heading->leg = leg;
}

static void make_plan(struct network *network, struct namespace *space, slice channel, slice feeders) {
    struct broadcast *all = &network->broadcast;
    struct buf *headings = &all->plan.headings;
    buf_clear(headings);
    buf_clear(&all->plan.feeders);
    buf_clear(&all->matches);
    if (!channels_publish(&space->abroad, &(struct publication){channel})) return;

    struct want **wants = BUF_ITEMS(&all->matches, struct want *);
    size_t count = 0, bound_count = 0;
    for (size_t i = 0; i < BUF_COUNT(&all->matches, struct want *); i++) {
        if (!wants[i]->count && !way_for(wants[i], channel)) continue;
        bound_count += wants[i]->channel.queue != 0;
        wants[count++] = wants[i];
    }
    if (feeders.ptr) buf_add(network->env, &all->plan.feeders, feeders);
    if (!feeders.ptr && bound_count > 1) choose_feeders(network, wants, count);
    if (count > 1) qsort(wants, count, sizeof(struct want *), by_origin);
    struct heading *last = NULL;
    for (size_t i = 0; i < count; i++) {
        uint64_t broker = wants[i]->wish.origin;
        if (broker == network->id || !may_feed(buf_slice(&all->plan.feeders), wants[i]->channel.queue, broker))
            continue;
        if (!last || last->broker != broker) BUF_PUSH(network->env, headings, struct heading, {broker});
        last = BUF_ITEMS(headings, struct heading) + BUF_COUNT(headings, struct heading) - 1;
        add_to_heading(last, wants[i], channel);
    }
    if (BUF_COUNT(headings, struct heading) > 1)
        qsort(BUF_ITEMS(headings, struct heading), BUF_COUNT(headings, struct heading), sizeof *last, by_bridge);
}

const struct buf *broadcast_plan(struct network *network, struct namespace *space, slice channel, slice feeders) {
    struct plan *plan = &network->broadcast.plan;
    bool is_origin = !feeders.ptr;
    if (plan->is_good && plan->space == space && slice_equal(buf_slice(&plan->channel), channel) &&
        plan->is_origin == is_origin && (is_origin || slice_equal(buf_slice(&plan->feeders), feeders)))
        return &plan->headings;
    make_plan(network, space, channel, feeders);
    buf_clear(&plan->channel);
    buf_add(network->env, &plan->channel, channel);
    plan->space = space;
    plan->is_origin = is_origin;
    plan->is_good = true;
    return &plan->headings;
}
