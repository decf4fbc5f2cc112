/* session.h: one AMQP connection and its channels, and what a method's handler can do with them. */
#pragma once

#include "core/queue/receivers.h"
#include "core/routing/post.h"
#include "protocol/amqp/amqp.h"
#include "protocol/amqp/wire.h"
#include "protocol/visitor.h"

#define REPLY_TO_QUEUE S("amq.rabbitmq.reply-to")

struct session {
    struct visitor visitor;
    struct amqp *amqp;
    struct env *env;
    struct namespace *space;
    enum { AWAITING_HEADER, AWAITING_START_OK, AWAITING_TUNE_OK, AWAITING_OPEN, SESSION_OPEN } stage;
    size_t frame_max, channel_max;
    bool hears_cancel, hears_blocked;
    bool qos_reaches_consumers;

    struct map channels;
    struct amqp_channel *recent;
    struct link confirming; /* Channels that owe a confirm. */
    struct link owned_queues;
    enum method method; /* That is being handled, for an error to name. */
    size_t frame_at;    /* Of the frame that is being written. */
    uint64_t heartbeat_s, sent_at_pulse;
};

struct amqp_channel {
    struct map_node node;
    uint64_t number;
    struct session *session;
    bool closing; /* We have closed it, and ignore all until the client agrees. */
    enum { PLAIN, CONFIRMING, TRANSACTIONAL } mode;
    struct buf last_queue; /* What an empty queue name means. */

    struct {
        enum { CONTENT_NONE, CONTENT_HEADER, CONTENT_BODY } awaited;
        bool mandatory;
        uint64_t body_left;
        struct buf letter; /* As it is stored. */
    } content;
    uint64_t published, confirmed;
    struct link confirming;
    struct buf uncommitted;

    struct tray tray;
    struct map consumers;
    uint64_t prefetch; /* For consumers to come. */
    struct amqp_consumer *reply_consumer;
};

struct amqp_consumer {
    struct receiver receiver;
    struct map_node node;
    struct amqp_channel *channel;
};

/* A handler reads all its arguments, and then calls this: it closes the connection if they were malformed. */
bool arguments_sound(struct session *session, const struct cursor *args);
slice take_table(struct cursor *args);

struct method_handler {
    enum method method;
    void (*handle)(struct amqp_channel *channel, struct cursor *args);
};

extern const struct method_handler publishing_methods[], consuming_methods[], transaction_methods[];
extern const struct method_handler queue_methods[], exchange_methods[];

/* output.c. Between method_begin and method_end, add the arguments to the buffer that the first returns. */
struct buf *method_begin(struct session *session, uint64_t channel, enum method method);
void method_end(struct session *session);
void answer(struct amqp_channel *channel); /* The method that is being handled, with no arguments. */
void send_content(struct amqp_channel *channel, const struct letter *letter);

/* These close something, and return false. A code of 500 or more closes the connection. */
bool session_fail(struct session *session, enum reply_code code, const char *format, ...) PRINTF_LIKE(3);
bool channel_fail(struct amqp_channel *channel, enum reply_code code, const char *format, ...) PRINTF_LIKE(3);
slice vhost_name(const struct session *session);

#define IN_VHOST "'%.*s' in vhost '%.*s'"
#define NAME_IN_VHOST(channel, name) SHOWN(name), SHOWN(vhost_name((channel)->session))

/* session.c. If these return false the handler must return: it will be run again, or has failed. */
bool session_admit(struct session *session, enum demand demand);
bool check_quota(struct amqp_channel *channel, enum quota quota, uint64_t count);
bool session_read(struct amqp_channel *channel, enum read_result result);
void session_release(struct session *session); /* Its channels and exclusive queues. */

static inline struct login *channel_login(const struct amqp_channel *channel) {
    return &channel->session->visitor.pass.login;
}

/* access.c. Each fails the channel or the connection if it returns false; a login may also be run again. */
bool session_log_in(struct session *session, slice mechanism, slice response);
bool session_renew_login(struct session *session, slice secret);
bool channel_deny(struct amqp_channel *channel, struct denial denial);
bool check_exchange_right(struct amqp_channel *channel, unsigned want, slice name);
bool check_queue_right(struct amqp_channel *channel, unsigned want, slice name); /* With a `want` of 0, any. */
bool check_may_pass_on(struct amqp_channel *channel, slice name, slice arguments);

/* handshake.c */
size_t handshake_begin(struct session *session, slice input);
void connection_handle(struct session *session, struct cursor *args);

/* channel.c */
void channel_handle(struct session *session, uint64_t number, enum frame_type type, slice payload);
void channel_release(struct amqp_channel *channel); /* All that it holds goes back. */
void channel_free(struct amqp_channel *channel);

/* publishing.c */
void content_handle(struct amqp_channel *channel, enum frame_type type, slice payload);
void confirms_flush(struct session *session);
bool channel_prepare(struct amqp_channel *channel, struct posting *posting); /* Fails the channel if it is false. */
struct posted channel_post(struct amqp_channel *channel, const struct posting *posting, bool mandatory);

/* transactions.c */
void transaction_add_letter(struct amqp_channel *channel, const struct letter *letter, bool mandatory);
void transaction_add_settlement(struct amqp_channel *channel, uint64_t first_tag, uint64_t last_tag,
                                enum outcome outcome);
void transaction_clear(struct amqp_channel *channel);

/* consuming.c */
extern const struct tray_calls amqp_tray_calls;
void consumer_dismiss(struct amqp_consumer *consumer);

/* queues.c and exchanges.c. They fail the channel if they return NULL. */
struct queue *find_queue(struct amqp_channel *channel, slice name);
struct exchange *find_exchange(struct amqp_channel *channel, slice name);
void change_binding(struct amqp_channel *channel, slice source_name, struct destination *destination, slice key,
                    slice arguments, bool waits);
bool check_not_reserved(struct amqp_channel *channel, const char *kind, slice name);
bool check_same(struct amqp_channel *channel, const char *kind, slice name, const char *what, bool same);

enum { RANDOM_NAME_MAX = 64 };
slice random_name(const char *prefix, char room[RANDOM_NAME_MAX]);
