/* mailbox.h: what is kept for a subscriber to channels under the name that it gives: its filters, the messages that
 * wait for it, and the exchanges of acknowledgements that are under way. This is MQTT's session.
 *
 * A *lasting* one is journaled, and outlives its client for a stated time. Any other is transient, and ends with it. */
#pragma once

#include "core/queue/queue.h"

struct mailbox {
    struct object object;
    struct map_node node;
    struct namespace *space;
    uint64_t lifetime_ms; /* Once its client has left; may be NEVER. */
    uint64_t expires_ms;  /* 0 while it has a client. */
    struct timer expiry;
    struct map filters;
    struct word_trie *index; /* Of its own filters, once it has been searched. */
    struct table flights, receipts;
    struct queue *inbox; /* See mailbox_inbox. */
    void *client;        /* The protocol's. */
};

/* These numbers are on disk. */
enum filter_flag { FILTER_SHARED = 1, FILTER_NOT_OWN = 2, FILTER_KEEPS_RETAIN = 4 };

struct filter_options {
    uint32_t identifier; /* Or 0. */
    uint8_t quality;     /* At most once, at least once, exactly once: 0, 1 or 2. */
    uint8_t flags;
};

/* Shared filters of one name form a group, whose members compete for one durable subscriber's messages. */
struct filter {
    struct object object;
    struct map_node node;
    struct mailbox *mailbox;
    slice pattern; /* As for CHANNEL_WORDS. */
    struct filter_options options;
    struct word_filing filing;
};

/* These numbers are on disk. */
enum flight_stage { FLIGHT_AWAITS_ACK = 1, FLIGHT_AWAITS_RECEIPT, FLIGHT_RELEASED };

#define NOT_IN_INBOX UINT64_MAX

/* A message on its way to the client, by the number that the client knows it by. */
struct flight {
    uint64_t id, stage;
    uint64_t offset; /* In the inbox. */
    uint64_t tag;    /* The protocol's, and 0 after a restart. */
};

static inline bool mailbox_lasts(const struct mailbox *mailbox) { return !mailbox->object.unit.transient; }

/* mailbox.c */
struct mailbox *mailbox_find(const struct namespace *space, slice name);

/* Any mailbox of that name must have no client. It is taken up again, unless `afresh`. */
struct mailbox *mailbox_attach(struct namespace *space, slice name, bool afresh, uint64_t lifetime_ms, void *client);
void mailbox_detach(struct mailbox *mailbox, uint64_t lifetime_ms); /* May delete it. Sets off its will. */
void mailbox_delete(struct mailbox *mailbox);                       /* It must have no client. */
void mailboxes_orphan(struct broker *broker); /* When a broker starts serving: all its former clients have left. */

/* The queue of what waits for the client: a durable subscriber if the mailbox lasts. NULL until it has been opened. */
struct queue *mailbox_inbox(struct mailbox *mailbox);
struct queue *mailbox_open_inbox(struct mailbox *mailbox);

/* A flight's pointer is good until the next change. */
struct flight *flight_find(const struct mailbox *mailbox, uint64_t id);
struct flight *flight_set(struct mailbox *mailbox, uint64_t id, enum flight_stage stage, uint64_t offset);
void flight_end(struct mailbox *mailbox, uint64_t id);

/* A receipt says that the client's message of that number has been published, and must not be again. */
bool receipt_exists(const struct mailbox *mailbox, uint64_t id);
void receipt_add(struct mailbox *mailbox, uint64_t id);
void receipt_remove(struct mailbox *mailbox, uint64_t id);

/* filter.c */
struct filter *filter_find(const struct mailbox *mailbox, slice name);
/* Made if need be. Its name decides its pattern, of at most DURABLE_PATTERN_MAX, and whether it is shared. */
struct filter *filter_set(struct mailbox *mailbox, slice name, slice pattern, struct filter_options options);
void filter_delete(struct filter *filter); /* A group goes with its last member. */
struct queue *filter_group(const struct filter *filter);

/* Whether it is bound, so that its messages come through the inbox. Otherwise the client must listen for them. */
static inline bool filter_is_stored(const struct filter *filter) {
    return mailbox_lasts(filter->mailbox) && filter->options.quality > 0 && !(filter->options.flags & FILTER_SHARED);
}

/* Visits the `filing` of each that matches and is not shared. */
void filters_search(struct mailbox *mailbox, slice channel, void (*visit)(struct word_filing *, void *), void *context);

/* For the core's own files. */
enum mailbox_record {
    MAILBOX_DELETE = RECORD_OWN_FIRST,
    MAILBOX_TIMES,          /* {lifetime, expiry} */
    MAILBOX_ADD_FILTER,     /* {id, flags, quality, identifier} {name, pattern} */
    MAILBOX_SET_FLIGHT,     /* {id, stage, offset + 1} */
    MAILBOX_END_FLIGHT,     /* {id} */
    MAILBOX_ADD_RECEIPT,    /* {id} */
    MAILBOX_REMOVE_RECEIPT, /* {id} */
};

bool mailbox_apply_create(struct namespace *space, const struct record *record);
void mailbox_destroy(struct mailbox *mailbox);
bool filter_apply_create(struct mailbox *mailbox, const struct record *record);
void filter_destroy(struct filter *filter);
void groups_delete_deserted(struct namespace *space);
