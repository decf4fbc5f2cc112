/* station.c: a station's life, and its subscription. */
#include "network/station.h"

#define LINKED_NOTE S("weir.linked")

/* What stands in for another broker's exclusive queue goes a minute after that, with any replies that came too late. */
#define EXPIRES_TABLE S("\x09x-expiresI\0\0\xea\x60")

enum { PULL_LEASE_MS = 5000, LOOK_AGAIN_MS = 500 };

static bool is_shared_abroad(const struct topic *topic) {
    return topic->flags & TOPIC_LISTED && !(topic->flags & (TOPIC_PARTITIONED | TOPIC_PARTITION)) &&
           topic->node.name_len <= CARGO_NAME_MAX && topic->space->node.name_len <= CARGO_NAME_MAX;
}

bool queue_is_shared_abroad(const struct queue *queue) {
    return is_shared_abroad(queue->topic) && !(queue->flags & QUEUE_EXCLUSIVE) && queue->policy.type != QUEUE_STREAM;
}

bool queue_can_cross(const struct network *network, const struct queue *queue) {
    LIST_EACH (bridge, &network->bridges, struct bridge, link)
        if (bridge->peer && !bridge->is_retired && terms_pass_queue(&bridge->terms, CHANNEL_NAME, queue_name(queue)))
            return queue_is_shared_abroad(queue);
    return false;
}

uint8_t queue_form(const struct queue *queue) {
    return FORM_QUEUE | (queue->flags & QUEUE_DURABLE ? FORM_DURABLE : 0) |
           (queue->flags & QUEUE_AUTO_DELETE ? FORM_AUTO_DELETE : 0) |
           (queue->flags & QUEUE_EXCLUSIVE ? FORM_EXCLUSIVE : 0);
}

static bool has_station(const struct subscription *subscription) {
    bool is_reader = subscription->dispatcher && dispatcher_is_temporary(subscription->dispatcher);
    return is_shared_abroad(subscription->topic) && !is_reader && subscription->node.name_len <= CARGO_NAME_MAX;
}

static struct subscription *queue_for(struct namespace *space, const struct topic *topic, const struct wish *wish,
                                      const struct bridge *by) {
    unsigned flags =
        (wish->form & FORM_DURABLE ? QUEUE_DURABLE : 0) | (wish->form & FORM_AUTO_DELETE ? QUEUE_AUTO_DELETE : 0);
    struct queue *queue = topic ? topic->queue : NULL;
    if (!queue) {
        queue = wish->form & FORM_EXCLUSIVE ? queue_declare(space, wish->name, QUEUE_AUTO_DELETE, EXPIRES_TABLE)
                                            : queue_declare(space, wish->name, flags, wish->arguments);
        if (by) bridge_vouch_for(by, queue);
    }
    return queue->dispatcher ? queue->dispatcher->subscription : NULL;
}

/* What has come over a link for another subscription has had its turn at this one, on the broker where it started. */
struct subscription *subscription_for(struct network *network, const struct wish *wish, const struct bridge *by) {
    struct namespace *space = namespace_open(network->broker, wish->space);
    struct topic *topic = space ? topic_find_recent(space, wish->name) : NULL;
    if (!space || (topic && !is_shared_abroad(topic))) return NULL;
    if (wish->form & FORM_QUEUE) return queue_for(space, topic, wish, by);
    if (!topic) topic = topic_open(space, wish->name, wish->form & FORM_KEEPS_CONSUMED ? TOPIC_KEEPS_CONSUMED : 0);
    struct subscription *subscription = subscription_find(topic, wish->subscription);
    if (subscription) return subscription;
    uint64_t start = note_find(topic, LINKED_NOTE) ? topic->backlog.end : topic->backlog.first;
    subscription = subscription_create(topic, wish->subscription,
                                       (struct position){.next = start, .read_count = COUNT_UNKNOWN}, false);
    dispatcher_for(subscription);
    return subscription;
}

void topic_note_import(struct topic *topic) { note_open(topic, LINKED_NOTE, S("")); }

void station_touch(struct station *station) {
    if (!link_listed(&station->stale)) list_append(&station->network->stale_stations, &station->stale);
    network_wake(station->network);
}

static void on_timer(struct timer *timer) { station_touch(CONTAINER_OF(timer, struct station, timer)); }

static struct hashed name_of(struct network *network, slice space, slice topic, slice subscription) {
    buf_clear(&network->key);
    add_sized(network->env, &network->key, space, 4);
    add_sized(network->env, &network->key, topic, 4);
    buf_add(network->env, &network->key, subscription);
    return hash_name(network->env, buf_slice(&network->key));
}

static struct station *open_station(struct network *network, struct hashed name) {
    struct station *station = MAP_FIND(&network->stations, name, struct station);
    if (station) return station;
    station = MAP_ADD(network->env, &network->stations, name, struct station);
    station->network = network;
    station->timer.fire = on_timer;
    struct link *lists[] = {&station->own, &station->foreign, &station->inquiries, &station->proxies, &station->stale};
    for (size_t i = 0; i < COUNT_OF(lists); i++) list_init(lists[i]);
    return station;
}

static void attach(struct station *station, struct subscription *subscription) {
    if (station->subscription) station->subscription->station = NULL;
    station->subscription = subscription;
    if (subscription) subscription->station = station;
    if (subscription) station->topic_id = subscription->topic->object.id;
    station_cancel_proxies(station);
}

void station_lose(struct subscription *subscription) { attach(subscription->station, NULL); }

static void destroy(struct station *station) {
    struct network *network = station->network;
    attach(station, NULL);
    station_seat_proxies(station);
    timer_set(&network->broker->timers, &station->timer, NEVER);
    link_remove(&station->stale);
    map_remove(network->env, &network->stations, &station->node);
    mem_free(network->env, station);
}

void stations_free(struct network *network) {
    MAP_DRAIN (station, &network->stations, struct station) destroy(station);
}

void station_stir(struct network *network, struct subscription *subscription, bool pulled) {
    const struct topic *topic = subscription->topic;
    if (!subscription->station && has_station(subscription))
        attach(open_station(network, name_of(network, node_name(&topic->space->node), node_name(&topic->node),
                                             node_name(&subscription->node))),
               subscription);
    if (!subscription->station) return;
    if (pulled) subscription->station->pulled_until_ms = network->env->now_ms + PULL_LEASE_MS;
    station_touch(subscription->station);
}

static struct station *station_for(const struct want *want) {
    const struct wish *wish = &want->wish;
    return open_station(want->network, name_of(want->network, wish->space, wish->name, wish->subscription));
}

void station_file_inquiry(struct want *want) {
    want->inquiry.station = station_for(want);
    list_append(&want->inquiry.station->inquiries, &want->inquiry.link);
}

void station_unfile_inquiry(struct want *want) {
    link_remove(&want->inquiry.link);
    station_touch(want->inquiry.station);
}

void station_file(struct want *want) {
    struct station *station = station_for(want);
    want->queue = mem_alloc(want->network->env, sizeof *want->queue);
    *want->queue = (struct queue_want){want, station};
    list_append(want_is_own(want) ? &station->own : &station->foreign, &want->queue->link);
}

void station_unfile(struct want *want) {
    proxy_part_from(want->queue);
    link_remove(&want->queue->link);
    station_touch(want->queue->station);
    mem_free(want->network->env, want->queue);
}

void station_reroute(struct want *want) {
    struct station *station = want->queue->station;
    station->should_exist |= want->best != NULL;
    station->needs_seating = true;
    station_touch(station);
}

static void look_for_new_topic(struct station *station, const struct wish *wish) {
    struct namespace *space = namespace_find(station->network->broker, wish->space);
    const struct topic *topic = space ? topic_find_recent(space, wish->name) : NULL;
    if (!topic || topic->object.id == station->topic_id) return;
    station->topic_id = topic->object.id;
    station->should_exist = true;
}

/* A client that has deleted it is not overruled until the demand changes, or the topic is made anew. */
static void find_subscription(struct station *station) {
    if (station->subscription && !has_station(station->subscription)) attach(station, NULL);
    LIST_EACH (wanted, &station->foreign, struct queue_want, link) {
        if (station->subscription || !wanted->want->best) continue;
        look_for_new_topic(station, &wanted->want->wish);
        if (!station->should_exist) continue;
        struct subscription *subscription = copy_for(station->network, &wanted->want->wish, wanted->want->best->bridge);
        if (subscription && has_station(subscription)) attach(station, subscription);
    }
    station->should_exist = false;
}

/* A client that is blocked asks only once. */
static void renew_lease(struct station *station) {
    const struct topic *topic = station->subscription ? station->subscription->topic : NULL;
    uint64_t now_ms = station->network->env->now_ms;
    if (!station->pulled_until_ms || station->pulled_until_ms - now_ms - 1 < PULL_LEASE_MS) return;
    bool is_awaited = topic && map_find(&topic->space->topic_waiters, node_hashed(&topic->node));
    station->pulled_until_ms = is_awaited ? now_ms + PULL_LEASE_MS : 0;
}

static void update(struct station *station) {
    find_subscription(station);
    station_inquire(station);
    renew_lease(station);
    uint64_t due_ms = station_take_census(station);
    if (station->needs_seating) station_seat_proxies(station);
    if (!station->subscription) due_ms = MIN(due_ms, station->network->env->now_ms + LOOK_AGAIN_MS);
    if (station->pulled_until_ms) due_ms = MIN(due_ms, station->pulled_until_ms);
    if (due_ms < timer_due(&station->network->broker->timers, &station->timer))
        timer_set(&station->network->broker->timers, &station->timer, due_ms);
}

void stations_work(struct network *network) {
    for (struct station *station; (station = LIST_FRONT(&network->stale_stations, struct station, stale));) {
        update(station);
        link_remove(&station->stale);
        if (list_empty(&station->own) && list_empty(&station->foreign) && list_empty(&station->inquiries))
            destroy(station);
    }
}
