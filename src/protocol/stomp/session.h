/* session.h: one STOMP connection and its subscriptions, and what a command's handler can do with them.
 *
 * A handler that returns false has had no effect. Either the frame will be repeated, or `fault` becomes an ERROR. */
#pragma once

#include "core/queue/receivers.h"
#include "core/routing/wildcards.h"
#include "protocol/stomp/frame.h"
#include "protocol/visitor.h"

struct stomp_session {
    struct visitor visitor;
    struct stomp *stomp;
    struct env *env;
    struct namespace *space; /* NULL until CONNECT. */
    struct framing framing;
    struct map_node node; /* Named by its client-id, if it has one. */
    uint64_t token;       /* Random: it names the session and its temporary queues. */
    uint64_t owed_batch;  /* The newest with a record that its receipts stand for. */

    struct map subscriptions, transactions;
    struct stomp_subscription *recent;
    uint64_t last_tag; /* Of those that have ended, so that a late ACK cannot be taken for a successor's. */
    struct link temporary_queues;

    uint64_t sent_at_pulse;
    unsigned quiet_pulses, quiet_pulses_max, silent_pulses_max; /* The limits are 0 without heart-beats. */
};

enum ack_mode { ACK_AUTO, ACK_CUMULATIVE, ACK_INDIVIDUAL };

struct stomp_subscription {
    struct map_node node; /* Named by its id, or in STOMP 1.0 perhaps by its destination. */
    struct stomp_session *session;
    enum ack_mode ack_mode;
    bool skips_own;
    slice destination;
    slice opening; /* How each of its frames starts. */
    struct selector *selector;

    struct tray tray;
    struct link feeds, watches;
    int64_t priority;
    bool is_exclusive;

    struct listener listener;
    uint64_t last_heard;
};

/* What a destination header names; it may name several. */
struct target {
    enum { TARGET_QUEUE, TARGET_TEMPORARY_QUEUE /* The session's own. */, TARGET_TOPIC } kind;
    slice name;
    slice pattern; /* For CHANNEL_WORDS; only when subscribing. */
    bool has_wildcard;
};

struct targets {
    const struct target *at;
    size_t count;
};

typedef bool handler(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault);

static inline struct store *session_store(const struct stomp_session *session) {
    return &session->stomp->broker->store;
}

static inline struct login *session_login(struct stomp_session *session) { return &session->visitor.pass.login; }

/* session.c */
void stomp_send_error(struct stomp_session *session, slice receipt, const char *text);

/* handshake.c */
handler stomp_connect;
void stomp_on_pulse(struct visitor *visitor);
void stomp_forget_client(struct stomp_session *session);

/* destination.c. Resolving has no effect; the targets are good until the next time. */
bool resolve_for_sending(struct stomp_session *session, slice destination, struct targets *targets,
                         struct fault *fault);
bool resolve_for_subscribing(struct stomp_session *session, slice destination, struct targets *targets,
                             struct fault *fault);
struct topic *target_find(struct stomp_session *session, const struct target *target); /* A queue's, or NULL. */
struct queue *target_open(struct stomp_session *session, const struct target *target); /* Made if need be. */

/* A message keeps a queue's bare name as its reply-to, which is what other protocols understand. */
slice reply_address_in(struct stomp_session *session, slice destination);
slice queue_prefix(const struct stomp_session *session, slice *name); /* The session may be NULL. May shorten *name. */

/* sending.c. In a transaction a send is checked as it comes. At the commit it is added to the forecast, which may make
 * its queue, and then carried out, which fails only if a queue refuses it. */
handler stomp_send, send_check, send_forecast;
bool send_carry_out(struct stomp_session *session, const struct stomp_frame *frame, uint64_t after_batch,
                    struct fault *fault);

/* subscribing.c */
handler stomp_subscribe, stomp_unsubscribe;
struct stomp_subscription *stomp_subscription_named(struct stomp_session *session, slice id);
void stomp_subscription_end(struct stomp_subscription *subscription); /* What it holds goes back. */

/* delivering.c */
void stomp_deliver(struct receiver *receiver, const struct handover *handover);
void stomp_hear(struct listener *listener, const struct channel *via, const struct publication *publication);

/* settling.c: ACK and NACK. */
handler stomp_settle, settlement_check;

/* transactions.c */
handler stomp_begin, stomp_commit, stomp_abort, stomp_defer;
void stomp_abort_all(struct stomp_session *session);
