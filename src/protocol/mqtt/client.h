/* client.h: one MQTT connection, as the protocol's files share it. */
#pragma once

#include "core/mailbox/mailbox.h"
#include "core/queue/receivers.h"
#include "protocol/mqtt/mqtt.h"
#include "protocol/mqtt/wire.h"
#include "protocol/visitor.h"

enum { MQTT_5 = 5, ALIASES_MAX = 1024, WINDOW_MAX = 16384 };

/* What a client needs only once it takes from queues. */
struct intake {
    struct mqtt_client *client;
    struct tray inbox_tray, group_tray;
    struct receiver inbox;
    struct map seats;                 /* In groups. */
    struct buf unsent;                /* Flights of earlier connections, in the inbox's order. */
    uint64_t first_acked, last_acked; /* Tags of inbox_tray that are settled together, or 0. */
};

struct mqtt_client {
    struct visitor visitor;
    struct listener listener;
    struct mqtt *mqtt;
    struct mailbox *mailbox;          /* NULL before CONNECT, and once it has left. */
    const struct filter *sole_filter; /* If it has just one, to which it listens. */
    struct intake *intake;
    struct buf aliases; /* Of slices: the channels that they stand for. */
    struct buf owed;    /* Of filters, whose retained messages it has yet to be offered. */
    uint64_t lifetime_ms;
    uint64_t heard_number; /* Of the last publication, which several filters may match. */
    uint32_t packet_max;
    uint16_t window, in_flight, last_id;
    uint8_t version;
    bool may_have_waiting; /* In its inbox, which what it hears must not overtake. */
};

struct packet {
    enum packet_type type;
    unsigned flags;
    struct cursor in;
};

/* The terms on which one client gets one message. */
struct grant {
    uint8_t qos;
    bool retain;
    slice identifiers; /* As properties. */
};

static inline struct env *mqtt_env(const struct mqtt_client *client) { return client->mqtt->broker->env; }

static inline struct conn *mqtt_conn(struct mqtt_client *client) { return &client->visitor.conn; }

static inline struct login *mqtt_login(struct mqtt_client *client) { return &client->visitor.pass.login; }

/* What it writes from here on waits for what has been recorded of its session. */
static inline void mqtt_hold_if_lasting(struct mqtt_client *client) {
    if (mailbox_lasts(client->mailbox)) visitor_hold(&client->visitor);
}

/* client.c. Those that return a bool have ended the connection if it is false. */
bool mqtt_fail(struct mqtt_client *client, enum reason reason, const char *format, ...) PRINTF_LIKE(3);
void mqtt_close(struct mqtt_client *client, enum reason reason, slice why);   /* The same, but with nothing to log. */
bool mqtt_check_end(struct mqtt_client *client, const struct packet *packet); /* All was read, and was sound. */
bool mqtt_read_properties(struct mqtt_client *client, struct packet *packet, enum packet_type type,
                          struct mqtt_properties *properties);
bool mqtt_read_id(struct mqtt_client *client, struct packet *packet, uint16_t *id);
/* The optional end of an acknowledgement or DISCONNECT. */
bool mqtt_read_reason(struct mqtt_client *client, struct packet *packet, enum reason *reason,
                      struct mqtt_properties *properties);
void mqtt_send(struct mqtt_client *client, enum packet_type type, slice rest);
void mqtt_send_ack(struct mqtt_client *client, enum packet_type type, uint16_t id, enum reason reason);

/* connecting.c */
void mqtt_on_connect(struct mqtt_client *client, struct packet *packet);
void mqtt_on_disconnect(struct mqtt_client *client, struct packet *packet);
void mqtt_leave(struct mqtt_client *client); /* Not while a publication or a dispatcher is at work. */

/* publishing.c */
void mqtt_on_publish(struct mqtt_client *client, struct packet *packet);
void mqtt_on_pubrel(struct mqtt_client *client, struct packet *packet);
bool mqtt_may_publish(struct mqtt_client *client, slice topic); /* Wills pass here too. */
bool mqtt_deny(struct mqtt_client *client, slice channel);
void mqtt_forget_aliases(struct mqtt_client *client);

/* subscribing.c */
void mqtt_on_subscribe(struct mqtt_client *client, struct packet *packet);
void mqtt_on_unsubscribe(struct mqtt_client *client, struct packet *packet);
void mqtt_resume_filters(struct mqtt_client *client);
bool mqtt_offer_owed(struct mqtt_client *client); /* If false, take no packet: the connection gets another turn. */

/* delivering.c */
enum match { MATCH_NONE, MATCH_GRANTED = 1, MATCH_STORED = 2 /* A bit: it is in the inbox, granted or not. */ };

/* Of `only`, which matches, or with NULL of all its own filters. The grant is good until the next call. */
unsigned mqtt_match(struct mqtt_client *client, const struct filter *only, const struct mqtt_message *message,
                    struct grant *grant);
void mqtt_hear(struct listener *listener, const struct channel *via, const struct publication *publication);
void mqtt_offer_retained(struct mqtt_client *client, const struct filter *filter);
void mqtt_stash(struct mqtt_client *client, const struct mqtt_message *message, struct grant grant);
bool mqtt_has_waiting(struct mqtt_client *client);
bool mqtt_fits(struct mqtt_client *client, struct mqtt_message *message,
               struct grant grant); /* If not, it is dropped. */
void mqtt_send_publish(struct mqtt_client *client, struct mqtt_message *message, struct grant grant, uint16_t id,
                       bool is_repeat);

/* intake.c */
void mqtt_take_from_inbox(struct mqtt_client *client); /* If it has one. Any number of times. */
void mqtt_join_group(struct mqtt_client *client, const struct filter *filter);
void mqtt_leave_group(struct mqtt_client *client, const struct filter *filter);
void mqtt_resume_intake(struct mqtt_client *client); /* After it may have got room. */
void mqtt_end_intake(struct mqtt_client *client);

/* flights.c */
#define UNTAGGED UINT64_MAX /* A flight's tag, if it was sent on this connection but no tray holds it. */

static inline bool mqtt_has_room(struct mqtt_client *client) {
    return !conn_is_congested(mqtt_conn(client)) && client->in_flight < client->window;
}

uint16_t mqtt_begin_flight(struct mqtt_client *client, uint8_t qos, uint64_t offset, uint64_t tag);
void mqtt_resume_flights(struct mqtt_client *client);
struct flight *mqtt_earlier_flight(struct mqtt_client *client, uint64_t offset); /* Ask in the inbox's order. */
void mqtt_abandon_flight(struct mqtt_client *client, const struct flight *flight);
void mqtt_on_ack(struct mqtt_client *client, struct packet *packet); /* PUBACK, PUBREC and PUBCOMP. */
void mqtt_flush_acks(struct mqtt_client *client);

/* message.c */
/* Good until the next call. */
struct letter mqtt_make_letter(struct mqtt_client *client, slice channel, slice body, unsigned flags,
                               const struct mqtt_properties *properties);
struct mqtt_message mqtt_message_of(const struct letter *letter, uint64_t ttl_ms);
slice mqtt_passed_properties(struct mqtt *mqtt, struct mqtt_message *message);
void mqtt_post_granted(struct topic *topic, const struct mqtt_message *message, struct grant grant);
bool mqtt_noted_grant(const struct letter *letter, struct grant *grant); /* If mqtt_post_granted stored it. */
