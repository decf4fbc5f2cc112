/* station.h: the messages of queues. A subscription of one name, on a topic of one name, is one queue across the
 * network, and its *station* on each broker does two things.
 *
 * It counts its own consumers, by selector, and turns the room that they have into allowances for the other brokers.
 * And for each consumer elsewhere it joins a *proxy* to the dispatcher, so that the dispatcher shares out messages as
 * it always does. What a proxy is given moves to an outbox, in the batch that takes it from the queue. */
#pragma once

#include "core/queue/receivers.h"
#include "network/wants.h"

/* How to make a subscription where it is wanted and missing. These numbers are on disk. */
enum form {
    FORM_QUEUE = 1,
    FORM_DURABLE = 2,
    FORM_AUTO_DELETE = 4,
    FORM_EXCLUSIVE = 8,
    FORM_KEEPS_CONSUMED = 16,
    FORM_KEEPS_GROUPS = 32, /* Not of the subscription, but of its consumers. */
};

struct station {
    struct map_node node;
    struct network *network;
    struct subscription *subscription; /* NULL while there is none. */
    struct link own, foreign;          /* Its wants. */
    struct link inquiries, proxies, stale;
    struct timer timer;
    uint64_t pulled_until_ms, pullers_tag; /* A client that asks for messages counts as a consumer for a while. */
    uint64_t arrived_ms;
    uint64_t topic_id; /* Of the last topic that had its name. */
    bool should_exist, needs_seating, exports, has_guests;
};

struct queue_want {
    struct want *want;
    struct station *station;
    struct link link;

    /* Another broker's. */
    struct proxy *proxy;
    struct link at_proxy;

    /* This broker's. */
    struct {
        uint64_t consumers, credit, free;
    } census;
    uint64_t guests_until_ms; /* While messages that came for it wait, they are not sent on; or 0. */
    uint64_t ahead;           /* What its consumers finish while an allowance travels and is used. */
    struct {
        uint64_t since_ms, trip_ms, arrived, held;
    } pace;
};

/* station.c */
bool queue_is_shared_abroad(const struct queue *queue);
bool queue_can_cross(const struct network *network, const struct queue *queue); /* And some link lets it. */
uint8_t queue_form(const struct queue *queue);
void station_file(struct want *want);
void station_unfile(struct want *want);
void station_file_inquiry(struct want *want);
void station_unfile_inquiry(struct want *want);
void station_stir(struct network *network, struct subscription *subscription, bool pulled);
void station_lose(struct subscription *subscription);
void station_reroute(struct want *want); /* Its way or its count has changed. */
void station_touch(struct station *station);
void stations_work(struct network *network);
void stations_free(struct network *network);

/* Made if need be, like the one that the wish comes from. NULL for a stream, or if there are too many namespaces.
 * `by` answers for where a new queue's arguments lead, and may be NULL if it has none. */
struct subscription *subscription_for(struct network *network, const struct wish *wish, const struct bridge *by);

void topic_note_import(struct topic *topic); /* A message has come to it over a link. */

/* census.c */
uint64_t station_take_census(struct station *station); /* Returns when to take the next, at the latest. */
void station_welcome(struct want *want, const struct bridge *from, uint64_t trip_ms); /* A message came for it. */

/* inquiries.c */
/* subscription_for, for its origin. */
struct subscription *copy_for(struct network *network, const struct wish *wish, const struct bridge *by);
void station_inquire(struct station *station); /* It may delete the subscription. */

/* proxies.c */
void station_seat_proxies(struct station *station);
void station_cancel_proxies(struct station *station); /* They take nothing more, and are seated afresh. */
void station_resume(struct want *want);
void station_resume_all(struct station *station);
void proxy_part_from(struct queue_want *wanted);

/* scouts.c: for a WISH_QUEUES. */
void scout_send(struct want *want); /* Tells its origin of the queues that match, now and from now on. */
void scout_recall(struct want *want);
void scout_report(struct want *want, const struct wish *queue, unsigned hops);
