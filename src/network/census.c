/* census.c: what a station's own consumers want, and have room for. */
#include "network/station.h"

enum {
    UNLIMITED_CREDIT = 1000, /* What a consumer that has set no limit is taken to have. */
    PULLER_SEEN_MS = 60000,
    PATIENCE_MS = 1000, /* After this, a message that came for a busy consumer may go on to an idle one. */
    HANDLING_MS = 10,   /* What the syncs and turns at both ends add to a round trip. */
    HEADROOM = 3,
    PACE_CHECK_MS = 100,
    ROOM_MAX = 1 << 22,
};

static struct queue_want *open_own(struct station *station, slice selector, bool keeps_groups) {
    const struct subscription *subscription = station->subscription;
    const struct topic *topic = subscription->topic;
    const struct queue *queue = subscription->dispatcher ? subscription->dispatcher->queue : NULL;
    uint8_t form = queue ? queue_form(queue) : topic->flags & TOPIC_KEEPS_CONSUMED ? FORM_KEEPS_CONSUMED : 0;
    struct wish wish = {station->network->id,
                        WISH_QUEUE,
                        .form = form | (keeps_groups ? FORM_KEEPS_GROUPS : 0),
                        .space = node_name(&topic->space->node),
                        .name = node_name(&topic->node),
                        .subscription = node_name(&subscription->node),
                        .selector = selector,
                        .arguments = queue ? queue->arguments : S("")};
    return want_open(station->network, &wish)->queue;
}

/* *tag remembers the answer. */
static struct queue_want *own_want(struct station *station, uint64_t *tag, slice selector, bool keeps_groups) {
    struct want *want = want_find(station->network, *tag);
    struct queue_want *wanted =
        want && want->queue->station == station ? want->queue : open_own(station, selector, keeps_groups);
    *tag = wanted->want->tag;
    return wanted;
}

static void count_receiver(struct station *station, struct receiver *receiver) {
    struct queue_want *wanted =
        own_want(station, &receiver->want_tag, selector_text(receiver->selector), receiver->keeps_groups);
    uint64_t credit = receiver->needs_ack && receiver->credit ? receiver->credit : UNLIMITED_CREDIT;
    if (receiver->needs_ack && receiver->tray->credit) credit = MIN(credit, receiver->tray->credit);
    uint64_t free = receiver->takes_batches ? (uint64_t)MAX(receiver->permits, 0)
                    : receiver->credit      ? credit - MIN(credit, receiver->unsettled)
                                            : credit;
    bool is_resting = !receiver->lined_up && link_listed(&receiver->turn);
    wanted->census.consumers++;
    wanted->census.credit += MIN(MAX(credit, free), ROOM_MAX);
    wanted->census.free += is_resting ? 0 : MIN(free, ROOM_MAX);
}

static void count_pullers(struct station *station) {
    struct queue_want *wanted = own_want(station, &station->pullers_tag, S(""), false);
    uint64_t count = 0;
    MAP_EACH (consumer, &station->subscription->consumers, struct consumer)
        count += station->network->env->now_ms - consumer->seen_ms < PULLER_SEEN_MS;
    count = MAX(count, 1);
    wanted->census.consumers += count;
    wanted->census.credit += count;
    wanted->census.free += count;
}

static uint64_t ready_count(const struct subscription *subscription) {
    if (!subscription->dispatcher) return subscription_backlog(subscription) - subscription->pending.rows;
    return dispatcher_ready(subscription->dispatcher) - subscription->held[HELD_BACKING_OFF];
}

/* Little's law. A slow worker gets nothing ahead of its credit, and a fast one enough to keep a long link full. */
static void measure_pace(struct queue_want *wanted) {
    uint64_t now_ms = wanted->want->network->env->now_ms, elapsed_ms = now_ms - wanted->pace.since_ms;
    uint64_t trip_ms = wanted->pace.trip_ms + HANDLING_MS;
    if (elapsed_ms < trip_ms) return;
    uint64_t held = subscription_backlog(wanted->station->subscription), had = wanted->pace.held + wanted->pace.arrived;
    uint64_t finished = MIN(had - MIN(had, held), wanted->pace.arrived + wanted->ahead);
    uint64_t fading = elapsed_ms < 4 * trip_ms ? wanted->ahead * 3 / 4 : 0;
    wanted->ahead = MIN(MAX(HEADROOM * finished * trip_ms / elapsed_ms, fading), ROOM_MAX);
    wanted->pace.since_ms = now_ms;
    wanted->pace.arrived = 0;
    wanted->pace.held = held;
}

/* Returns when to look again. What is ready while a consumer with a selector has room is not for that one. */
static uint64_t assess(struct queue_want *wanted, uint64_t ready) {
    struct want *want = wanted->want;
    const struct dispatcher *dispatcher = wanted->station->subscription->dispatcher;
    uint64_t now_ms = want->network->env->now_ms;
    if (want->wish.selector.len > 0 && wanted->census.free > 0 && dispatcher && !link_listed(&dispatcher->due))
        ready = 0;
    if (ready == 0 || wanted->guests_until_ms <= now_ms) wanted->guests_until_ms = 0;
    measure_pace(wanted);
    uint64_t room = wanted->census.free + wanted->ahead, queue_room = topic_room(wanted->station->subscription->topic);
    room = MIN(MIN(room - MIN(room, ready), queue_room), ROOM_MAX);
    uint64_t ceiling = MIN(2 * (wanted->census.credit + wanted->ahead), ROOM_MAX);
    if (room != want->room || ceiling != want->ceiling) want_touch(want);
    want->room = (uint32_t)room;
    want->ceiling = (uint32_t)ceiling;
    return MIN(wanted->guests_until_ms ? wanted->guests_until_ms : NEVER,
               wanted->ahead ? now_ms + PACE_CHECK_MS : NEVER);
}

/* Where consumers do not simply take turns, each broker's dispatcher could hand a message back to the other's. */
static bool keeps_to_itself(const struct station *station) {
    const struct dispatcher *dispatcher = station->subscription->dispatcher;
    bool has_imported = station->network->env->now_ms - station->arrived_ms < PATIENCE_MS;
    return dispatcher && ((dispatcher->sharing != SHARED && !list_empty(&dispatcher->receivers)) ||
                          dispatcher_has_one_active(dispatcher) || (dispatcher->keyed && has_imported));
}

static bool count_consumers(struct station *station) {
    struct subscription *subscription = station->subscription;
    bool has_any = subscription && station->pulled_until_ms;
    LIST_EACH (wanted, &station->own, struct queue_want, link) memset(&wanted->census, 0, sizeof wanted->census);
    if (has_any) count_pullers(station);
    if (!subscription || !subscription->dispatcher) return has_any;
    LIST_EACH (receiver, &subscription->dispatcher->receivers, struct receiver, link) {
        if (receiver->is_proxy) continue;
        count_receiver(station, receiver);
        has_any = true;
    }
    return has_any;
}

uint64_t station_take_census(struct station *station) {
    const struct subscription *subscription = station->subscription;
    bool has_consumers = count_consumers(station), had_guests = station->has_guests;
    uint64_t due_ms = NEVER, ready = has_consumers ? ready_count(subscription) : 0;
    station->has_guests = false;
    LIST_EACH (wanted, &station->own, struct queue_want, link) {
        want_count(wanted->want, (uint32_t)MIN(wanted->census.consumers, WANT_COUNT_MAX));
        if (!subscription || wanted->census.consumers == 0) continue;
        uint64_t next_ms = assess(wanted, ready);
        due_ms = MIN(due_ms, next_ms);
        station->has_guests |= wanted->guests_until_ms != 0;
    }
    if (had_guests && !station->has_guests) station_resume_all(station);

    const struct queue *queue = subscription && subscription->dispatcher ? subscription->dispatcher->queue : NULL;
    bool is_withheld = has_consumers && keeps_to_itself(station);
    bool exports = subscription && !is_withheld && !(queue && queue->flags & QUEUE_EXCLUSIVE);
    station->needs_seating |= exports != station->exports;
    station->exports = exports;
    return is_withheld && subscription->dispatcher->keyed ? MIN(due_ms, station->network->env->now_ms + PATIENCE_MS)
                                                          : due_ms;
}

/* Without `auto` there is no credit to stop a message from going back and forth, so it stays while it has a consumer.
 */
void station_welcome(struct want *want, const struct bridge *from, uint64_t trip_ms) {
    struct queue_want *wanted = want->queue;
    struct station *station = wanted->station;
    station->arrived_ms = want->network->env->now_ms;
    if (!wanted->guests_until_ms)
        wanted->guests_until_ms = from->terms.conduit == CONDUIT_AUTO ? station->arrived_ms + PATIENCE_MS : NEVER;
    station->has_guests = true;
    wanted->pace.arrived++;
    wanted->pace.trip_ms = trip_ms;
    station_touch(station);
}
