/* proxies.c: receivers that stand for the consumers of other brokers. */
#include "network/station.h"

/* It has a seat at the dispatcher for each consumer of one want; or with a conduit, one seat for all behind a bridge.
 */
struct proxy {
    struct link link;
    struct station *station;
    const struct bridge *bridge; /* Only to compare with. */
    struct link wants;           /* In turn. */
    struct tray tray;
    struct buf seats; /* Of struct receiver *. */
    struct selector *selector;
    struct sender sender;
    bool is_conduit, keeps_groups, is_cancelled;
};

static struct proxy *proxy_of(const struct tray *tray) { return CONTAINER_OF(tray, struct proxy, tray); }

static struct queue_want *next_with_room(const struct proxy *proxy) {
    LIST_EACH (wanted, &proxy->wants, struct queue_want, at_proxy) {
        const struct leg *leg = wanted->want->best;
        if (leg && (leg->allowance > 0 || leg->bridge->terms.conduit != CONDUIT_AUTO)) return wanted;
    }
    return NULL;
}

static bool is_congested(struct tray *tray) {
    struct proxy *proxy = proxy_of(tray);
    struct queue_want *wanted = proxy->station->has_guests || proxy->is_cancelled ? NULL : next_with_room(proxy);
    return !wanted || !bridge_admits(wanted->want->best->bridge, &proxy->sender);
}

/* A member of a batch goes by itself, as a letter. */
static void load(struct network *network, const struct topic *topic, const struct entry *entry, struct cargo *cargo) {
    struct entry alone = entry_alone(*entry);
    cargo->encoding = alone.encoding;
    cargo->rest = alone.payload;
    if (entry_span(&alone) == 1) return;
    struct letter letter = topic_letter(topic, entry, &network->room);
    letter.routing_key.len = 0;
    buf_clear(&network->broadcast.head);
    letter_encode_head(network->env, &network->broadcast.head, &letter);
    cargo->encoding = ENCODING_LETTER;
    cargo->head = buf_slice(&network->broadcast.head);
    cargo->rest = letter.body;
}

static void deliver(struct receiver *receiver, const struct handover *handover) {
    struct proxy *proxy = proxy_of(receiver->tray);
    struct queue_want *wanted = next_with_room(proxy);
    const struct want *want = wanted->want;
    const struct delivery *delivery = handover->delivery;
    char broker[8];
    struct cargo cargo = {
        CARGO_QUEUED,
        .bound_for = slice_between(broker, put_be(broker, want->wish.origin, 8)),
        .space = want->wish.space,
        .name = want->wish.name,
        .subscription = want->wish.subscription,
        .tag = want->tag,
        .form = want->wish.form,
        .priority = handover->entry->priority,
        .due_ms = delivery->expires_ms <= DUE_MAX ? delivery->expires_ms : 0,
        .earlier = (uint32_t)MIN(delivery->earlier, UINT32_MAX),
    };
    load(want->network, handover->dispatcher->subscription->topic, handover->entry, &cargo);
    proxy->sender.turn_bytes -= (int64_t)cargo_size(&cargo);
    list_move_last(&proxy->wants, &wanted->at_proxy);
    leg_send(want->best, &cargo);
}

void station_cancel_proxies(struct station *station) {
    LIST_EACH (proxy, &station->proxies, struct proxy, link) proxy->is_cancelled = true;
    station->needs_seating = true;
    station_touch(station);
}

static void cancelled(struct receiver *receiver) {
    struct proxy *proxy = proxy_of(receiver->tray);
    if (!proxy->is_cancelled) station_cancel_proxies(proxy->station);
}

static void release(struct receiver *receiver) { mem_free(receiver->tray->broker->env, receiver); }

static void describe(struct tray *tray, struct receiver *receiver, struct holder *holder) {
    (void)tray, (void)receiver;
    *holder = (struct holder){"link"};
}

static const struct tray_calls calls = {is_congested, deliver, cancelled, .release = release, .describe = describe};

static void on_turn(struct sender *sender) { tray_resume(&CONTAINER_OF(sender, struct proxy, sender)->tray); }

void station_resume(struct want *want) {
    if (want->queue->proxy) tray_resume(&want->queue->proxy->tray);
}

void station_resume_all(struct station *station) {
    LIST_EACH (proxy, &station->proxies, struct proxy, link) tray_resume(&proxy->tray);
}

void proxy_part_from(struct queue_want *wanted) {
    if (!wanted->proxy) return;
    link_remove(&wanted->at_proxy);
    wanted->proxy = NULL;
    wanted->station->needs_seating = true;
}

static struct proxy *proxy_for(struct station *station, const struct want *want) {
    struct network *network = station->network;
    const struct bridge *bridge = want->best->bridge;
    bool is_conduit = bridge->terms.conduit == CONDUIT_ON;
    if (is_conduit)
        LIST_EACH (proxy, &station->proxies, struct proxy, link)
            if (proxy->is_conduit && proxy->bridge == bridge && !proxy->is_cancelled &&
                slice_equal(selector_text(proxy->selector), want->wish.selector))
                return proxy;
    struct proxy *proxy = mem_alloc(network->env, sizeof *proxy);
    *proxy = (struct proxy){.station = station,
                            .bridge = bridge,
                            .sender.resume = on_turn,
                            .is_conduit = is_conduit,
                            .keeps_groups = want->wish.form & FORM_KEEPS_GROUPS};
    if (want->wish.selector.len > 0)
        proxy->selector = selector_parse(network->env, want->wish.selector, &(struct fault){""});
    list_append(&station->proxies, &proxy->link);
    list_init(&proxy->wants);
    list_init(&proxy->sender.link);
    tray_init(&proxy->tray, network->broker, &calls, 0);
    return proxy;
}

static size_t seats_needed(const struct proxy *proxy) {
    const struct queue_want *wanted = LIST_FRONT(&proxy->wants, struct queue_want, at_proxy);
    return !wanted || !wanted->want->best ? 0 : proxy->is_conduit ? 1 : wanted->want->best->count;
}

static void add_seats(struct proxy *proxy) {
    struct env *env = proxy->station->network->env;
    while (BUF_COUNT(&proxy->seats, struct receiver *) < seats_needed(proxy)) {
        struct receiver *seat = mem_alloc(env, sizeof *seat);
        *seat = (struct receiver){&proxy->tray, .selector = proxy->selector, .keeps_groups = proxy->keeps_groups,
                                  .is_proxy = true};
        BUF_PUSH(env, &proxy->seats, struct receiver *, seat);
        receiver_join(seat, dispatcher_for(proxy->station->subscription));
    }
    tray_resume(&proxy->tray);
}

static void remove_seats(struct proxy *proxy) {
    struct env *env = proxy->station->network->env;
    for (size_t count = BUF_COUNT(&proxy->seats, struct receiver *); count > seats_needed(proxy); count--) {
        proxy->seats.tail -= sizeof(struct receiver *);
        receiver_dismiss(BUF_ITEMS(&proxy->seats, struct receiver *)[count - 1]);
    }
    if (!list_empty(&proxy->wants)) return;
    tray_free(&proxy->tray, FORGOTTEN);
    link_remove(&proxy->link);
    link_remove(&proxy->sender.link);
    selector_free(proxy->selector);
    buf_free(env, &proxy->seats);
    mem_free(env, proxy);
}

static bool fits(const struct proxy *proxy, const struct leg *leg) {
    bool is_conduit = leg->bridge->terms.conduit == CONDUIT_ON;
    return !proxy->is_cancelled && proxy->is_conduit == is_conduit && (!is_conduit || proxy->bridge == leg->bridge);
}

/* The new sit down before the old leave, or a queue that deletes itself would. */
void station_seat_proxies(struct station *station) {
    LIST_EACH (wanted, &station->foreign, struct queue_want, link) {
        const struct leg *leg = station->subscription && station->exports ? wanted->want->best : NULL;
        if (wanted->proxy && !(leg && fits(wanted->proxy, leg))) proxy_part_from(wanted);
        if (!leg || wanted->proxy) continue;
        wanted->proxy = proxy_for(station, wanted->want);
        list_append(&wanted->proxy->wants, &wanted->at_proxy);
    }
    LIST_EACH (proxy, &station->proxies, struct proxy, link) add_seats(proxy);
    LIST_EACH (proxy, &station->proxies, struct proxy, link) remove_seats(proxy);
    station->needs_seating = false;
}
