/* telling.c: what the neighbours are told of the wants, and granted for them. */
#include "network/station.h"

static bool terms_pass(const struct terms *terms, const struct wish *wish) {
    if (wish->kind == WISH_BROKER) return true;
    if (wish->kind < CHANNEL_KINDS) return terms_pass_channel(terms, (enum channel_kind)wish->kind, wish->name);
    return terms_pass_queue(terms, wish->kind == WISH_QUEUES ? CHANNEL_WORDS : CHANNEL_NAME, wish->name);
}

/* A question goes back along the way of some demand, and so meets the links and their limits in the other order. */
bool wish_may_cross(const struct wish *wish, const struct bridge *bridge, bool is_outward, size_t hops) {
    bool is_question = wish->kind == WISH_QUESTION;
    return (is_outward == is_question ? bridge_sends(bridge) : bridge_receives(bridge)) &&
           hops <= (is_question ? HOPS_MAX : bridge->terms.hops) && terms_pass(&bridge->terms, wish);
}

static slice path_of(const struct want *want) { return want->best ? want->best->path : S(""); }

static uint32_t count_of(const struct want *want) {
    uint32_t count = want->best ? want->best->count : want->count;
    return MIN(count, want->wish.is_lasting ? 1 : WANT_COUNT_MAX);
}

static bool is_for(const struct want *want, const struct bridge *bridge) {
    slice path = path_of(want);
    return count_of(want) > 0 && !ids_hold(path, bridge->peer) &&
           wish_may_cross(&want->wish, bridge, true, path.len / 8 + 1) &&
           bridge_may_serve(bridge, &want->wish, CAN_WRITE);
}

/* Other brokers keep or delete a copy by whether this one has the subscription. */
static bool speaks_of_subscription(const struct want *want) {
    const struct wish *wish = &want->wish;
    return want->count > 0 && (wish->kind == WISH_ANSWER || (wish->kind == WISH_QUEUE && !(wish->form & FORM_QUEUE)));
}

/* What rests on the disk is told, or taken back, only once a crash cannot undo that. */
static void tell(struct want *want, struct bridge *bridge) {
    struct leg *leg = leg_find(bridge, want->tag);
    if (is_for(want, bridge)) {
        slice path = path_of(want);
        char *to = bridge_add_item(bridge, ITEM_WANT, 6 + path.len + 8 + want->key.len);
        to = slice_copy(put_be(put_be(to, count_of(want), 4), path.len + 8, 2), path);
        slice_copy(put_be(to, want->network->id, 8), want->key);
        leg_set_told(leg_open(bridge, want), true);
    } else if (leg && leg->is_told) {
        put_be(bridge_add_item(bridge, ITEM_UNWANT, 8), want->tag, 8);
        leg_set_told(leg, false);
    }
    if (want->wish.is_lasting || speaks_of_subscription(want)) bridge_hold_newest(bridge);
}

/* A peer that has nothing to send keeps what it was granted, and hears no more. */
static void grant(struct leg *leg) {
    const struct want *want = leg->want;
    if (!leg->is_told || want->wish.kind != WISH_QUEUE) return;
    uint32_t room = want->best ? want->best->allowance : want->room;
    uint32_t ceiling = MAX(room, want->best ? want->best->ceiling : want->ceiling);
    if (leg->granted <= ceiling && leg->granted >= room - room / 4) return;
    char *to = put_be(bridge_add_item(leg->bridge, ITEM_GRANT, 24), want->tag, 8);
    put_be(put_be(to, (uint64_t)room - leg->granted, 8), ceiling, 8);
    leg->granted = room;
}

static bool listens(const struct bridge *bridge) {
    return (bridge->state == BRIDGE_RESUMED || bridge->state == BRIDGE_UP) && !bridge->owes_wants;
}

void wants_work(struct network *network) {
    for (struct want *want; (want = LIST_FRONT(&network->stale_wants, struct want, stale));) {
        link_remove(&want->stale);
        LIST_EACH (bridge, &network->wired, struct bridge, wired)
            if (want->has_news && listens(bridge)) tell(want, bridge);
        if (want->has_news && want->wish.kind == WISH_QUEUES) scout_send(want);
        want->has_news = false;
        LIST_EACH (leg, &want->legs, struct leg, link) grant(leg);
        if (want->count == 0 && list_empty(&want->legs)) want_destroy(want);
    }
}

void wants_tell_all(struct bridge *bridge) {
    MAP_EACH (want, &bridge->network->wants, struct want) tell(want, bridge);
    MAP_EACH (leg, &bridge->legs, struct leg) grant(leg);
    bridge_add_item(bridge, ITEM_SYNCED, 0);
    bridge->owes_wants = false;
}

/* A broker on the way sends on what it is given even without an allowance; it then grants none until it has one. */
void leg_send(struct leg *leg, const struct cargo *cargo) {
    leg->allowance -= leg->allowance > 0;
    bridge_send_stored(leg->bridge, cargo);
}
