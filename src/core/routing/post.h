/* post.h: taking a letter through the exchanges to its topics. */
#pragma once

#include "core/routing/exchange.h"

struct posting {
    struct letter letter;
    struct exchange *exchange; /* NULL: the default one, where the routing key names a topic. */
    struct properties properties;

    struct topic *topic;  /* Instead of an exchange: it goes there alone, whatever its address says. */
    bool is_scheduled;    /* See schedule.h. */
    bool has_died;        /* It is a dead letter: it must not go round for ever, nor make more dead letters. */
    uint64_t after_batch; /* As for a publication, should it reach a channel. */
};

struct posted {
    uint32_t stored, refused; /* Topics. */
    uint32_t dead_lettered;   /* Of those that refused it. */
    bool heard;               /* By a channel's listener. */
    struct topic *last_stored;
    bool durable;
    bool lacked_memory; /* So all its topics refused it. */
    bool limited;       /* A queue's limits must be applied, by broker_dispatch, before it is given more. */
};

/* Parses the letter's properties into the posting, and checks what the broker acts on. */
bool posting_prepare(struct posting *posting, struct fault *fault);

/* The body is journaled once, however many topics get it. The letter must not point into a topic. */
struct posted post(struct namespace *space, const struct posting *posting);

/* A route may lead to a durable subscriber whose selector keeps the letter out. */
bool topic_selects(const struct topic *topic, const struct letter *letter);

/* Each topic has its copy in memory until a pack takes it, which cannot be in the middle of a command. `total` is for
 * all that the command would store, and `largest` for one message. A shortage is logged. */
bool copies_lack_memory(struct broker *broker, size_t largest, size_t total);

/* Stores it in that topic, whatever its address says. */
void post_to_topic(struct topic *topic, const struct letter *letter);

/* A message to a channel also goes to the queues that are bound to amq.topic, on this broker or another. */
static inline bool channels_lead_to_queues(const struct namespace *space) {
    return (space->channel_exchange && space->channel_exchange->bindings.count > 0) || space->channels.wanted_abroad;
}

/* Whether any queue is bound for that channel. If so, post_from_channel may follow, with no other post in between. */
bool route_from_channel(struct namespace *space, slice channel);
struct posted post_from_channel(struct namespace *space, slice channel, slice properties, slice body);

/* Both: to the channel's listeners, and to the queues that are bound for it. The letter's address is not used, and its
 * properties must be sound. */
struct posted post_to_channel(struct namespace *space, slice channel, const struct letter *letter,
                              uint64_t after_batch);

/* The same for one that another broker has sent. `is_fed`, unless NULL, says which of the bound queues get it.
 * Nobody is there to be refused, so without memory for its copies it goes to weir.dead-letters. */
void post_from_abroad(struct namespace *space, slice channel, const struct letter *letter, uint64_t after_batch,
                      bool (*is_fed)(const struct topic *topic, const void *context), const void *context);

/* route.c. Leaves the topics that it reaches in `topics`, and returns whether it passed amq.topic. */
bool route(struct namespace *space, const struct posting *posting, struct buf *topics);

/* A step of a route: by a binding, or with none to the alternate exchange. */
struct hop {
    const struct exchange *source;
    const struct binding *binding;
};

/* The same as if no delay were asked for, and with no effect but to leave the steps in `hops`. */
bool route_explain(struct namespace *space, const struct posting *posting, struct buf *topics, struct buf *hops);
uint64_t letter_delay_ms(slice headers); /* What x-delay asks for, or 0. */
