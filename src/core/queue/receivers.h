/* receivers.h: consumers on a connection. Messages are pushed to them as far as they have credit, and what they hold
 * goes back to the subscription when they leave. */
#pragma once

#include "core/queue/dispatcher.h"
#include "core/selector/selector.h"

#define TRAY_MAX ((size_t)1 << 20) /* Unsettled deliveries, whatever the credit. */

/* What one client has been given and has not settled, by tag. */
struct tray {
    struct broker *broker;
    struct table held;
    bool by_offset;     /* It serves one receiver, and a message's tag is its offset. Otherwise tags count up from 1. */
    bool has_held_runs; /* Deliveries of several messages, which may have to be split. */
    uint64_t last_tag;
    uint64_t credit;     /* For all its receivers together; 0 is no limit. */
    uint64_t pushed;     /* Of what it holds. */
    uint64_t timeout_ms; /* Unless the policy or the receiver has its own. */
    struct link laden;   /* In the broker. */
    struct link resting; /* Receivers that wait for the tray, not for credit of their own. */
    struct timer timer;
    const struct tray_calls *calls;
};

struct slot_range {
    uint16_t first, last;
};

struct receiver {
    struct tray *tray;
    uint64_t credit;     /* How many it may hold; 0 is no limit. */
    uint64_t timeout_ms; /* Or 0. */
    int64_t priority;
    enum sharing sharing;
    bool needs_ack;
    bool takes_batches; /* Parcels whole, and against `permits`, which it renews itself. */
    bool takes_runs;    /* With that, instead of whole parcels: neighbouring members of a bundle. */
    int64_t permits;
    const struct slot_range *ranges; /* The keys that it asks for; with none it gets a share. */
    size_t range_count;
    /* These three are for SHARED. */
    struct selector *selector; /* Borrowed, or NULL. It then takes no batches, and pays no heed to priorities. */
    bool keeps_groups; /* While it is there, messages that have a group are shared by key, and the others in turn. */
    bool goes_solo;    /* While there is such a one, the first of the highest priority gets everything. */
    bool is_proxy;     /* For a consumer of another broker. It gives way to one here that will not share. */

    struct dispatcher *dispatcher; /* NULL once it has left. */
    struct link link, turn;
    uint64_t serial, unsettled;
    bool lined_up, dismissed;
    uint64_t behind; /* See keyed.c. */
    uint32_t passed;
    struct selection *selection; /* See selecting.c. */
    uint64_t want_tag;           /* See network/census.c. */
};

struct handover {
    const struct dispatcher *dispatcher;
    const struct entry *entry;
    const struct delivery *delivery;
    uint64_t tag;
    uint64_t after_batch;    /* The client must not see it before this is committed. */
    const uint64_t *members; /* A bit for each member of a batch that is handed over; NULL if all are. */
};

/* Who has a message, for a person to read. */
struct holder {
    const char *protocol;
    slice name;
    char address[64];
};

struct tray_calls {
    bool (*is_congested)(struct tray *tray); /* If so, call tray_resume when it no longer is. */
    void (*deliver)(struct receiver *receiver, const struct handover *handover);
    /* Its subscription has gone or been moved. Must do no more than tell it, dismiss it, and settle as FORGOTTEN. */
    void (*cancelled)(struct receiver *receiver);
    void (*overdue)(struct tray *tray, uint64_t tag, uint64_t timeout_ms);
    void (*release)(struct receiver *receiver); /* Optional: it was dismissed, and nothing points at it. */
    void (*activated)(struct receiver *receiver, bool active); /* Optional. */
    void (*describe)(struct tray *tray, struct receiver *receiver /* or NULL */, struct holder *holder);
};

void tray_init(struct tray *tray, struct broker *broker, const struct tray_calls *calls, uint64_t timeout_ms);
void tray_free(struct tray *tray, enum outcome outcome); /* Dismiss its receivers first. */
struct holder tray_holder(struct tray *tray, struct receiver *receiver);
/* Searches every tray. Returns whether one has that message of the subscription. */
bool trays_find_holder(const struct subscription *subscription, uint64_t offset, struct holder *holder,
                       uint64_t *since_ms);
void tray_resume(struct tray *tray);
const struct delivery *tray_find(const struct tray *tray, uint64_t tag); /* The first that it holds from that tag on. */
bool tray_holds(const struct tray *tray, uint64_t tag);
uint64_t tray_tag_of(const struct tray *tray, uint64_t topic_id, struct message_id id); /* Or 0. Oldest first. */
uint64_t tray_settle(struct tray *tray, uint64_t first_tag, uint64_t last_tag,
                     enum outcome outcome); /* Returns how many. */

/* Hands over a message that dispatcher_choose has just found; for a client that pulls, with no receiver. */
struct handover tray_hand_over(struct tray *tray, struct dispatcher *dispatcher, struct receiver *receiver,
                               const struct delivery *delivery, const struct entry *entry, bool needs_ack,
                               struct taking *taking);

static inline struct holder consumer_as_holder(const struct consumer *consumer) {
    return (struct holder){"Redis", node_name(&consumer->node)};
}

/* Fill in the first group of members before these. */
const char *receiver_conflict(const struct receiver *receiver,
                              const struct dispatcher *dispatcher); /* Why it cannot join, or NULL. */
void receiver_join(struct receiver *receiver, struct dispatcher *dispatcher);
void receiver_resume(struct receiver *receiver);  /* After raising its credit or permits. */
void receiver_dismiss(struct receiver *receiver); /* May delete its queue. What it holds stays in the tray. */

static inline void receiver_release(struct receiver *receiver) { /* For the core's own files. */
    if (receiver->tray->calls->release) receiver->tray->calls->release(receiver);
}

bool receiver_has_room(struct receiver *receiver); /* If not, it rests until it has. */
