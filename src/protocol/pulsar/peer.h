/* peer.h: one Pulsar connection, with its producers and consumers.
 *
 * A message's id is its topic's id as the ledger, and the offset of its batch's first member as the entry. */
#pragma once

#include "core/notes.h"
#include "core/queue/receivers.h"
#include "core/schemas.h"
#include "protocol/pulsar/commands.pb-c.h"
#include "protocol/pulsar/pulsar.h"
#include "protocol/visitor.h"

/* A protobuf message of that type, for the rest of the block. */
#define PB(type, name, ...) (&(Pb__##type){PROTOBUF_C_MESSAGE_INIT(&pb__##name##__descriptor), __VA_ARGS__})

#define NO_ENTRY UINT64_MAX /* Also as a ledger. Clients read it as -1. */

enum { CHECKSUM_MAGIC = 0x0e01, PULSAR_NAME_MAX = 4096, PEER_MEMBERS_MAX = 100000 };

enum command_type {
    CONNECT = 2,
    CONNECTED,
    SUBSCRIBE,
    PRODUCER,
    SEND,
    SEND_RECEIPT,
    SEND_ERROR,
    MESSAGE,
    ACK,
    FLOW,
    UNSUBSCRIBE,
    SUCCESS,
    ERROR,
    CLOSE_PRODUCER,
    CLOSE_CONSUMER,
    PRODUCER_SUCCESS,
    PING,
    PONG,
    REDELIVER,
    COUNT_PARTITIONS, /* From here on, a request's answer has the next number. */
    LOOKUP = 23,
    CONSUMER_STATS = 25,
    SEEK = 28,
    GET_LAST_ID,
    ACTIVE_CONSUMER_CHANGE = 31,
    LIST_TOPICS,
    GET_SCHEMA = 34,
    ACK_RESPONSE = 38,
    ADD_SCHEMA,
    FIRST_OF_TRANSACTIONS = 50,
    COORDINATOR_CONNECT = 62,
};

enum pulsar_error {
    AUTHENTICATION_ERROR = 3,
    AUTHORIZATION_ERROR,
    CONSUMER_BUSY,
    QUOTA_EXCEEDED = 8,
    CHECKSUM_ERROR,
    TOPIC_NOT_FOUND = 11,
    CONSUMER_NOT_FOUND = 13,
    PRODUCER_BUSY = 16,
    INVALID_TOPIC_NAME,
    INCOMPATIBLE_SCHEMA,
    CONSUMER_ASSIGN_ERROR,
    NOT_ALLOWED_ERROR = 22,
    PRODUCER_FENCED = 25,
};

#define NO_TRANSACTIONS "weir does not support Pulsar's transactions"

struct peer {
    struct visitor visitor;
    struct pulsar *pulsar;
    struct env *env;
    bool connected;
    struct map producers, consumers;

    /* The command that is being handled. */
    slice payload;
    int32_t error; /* An enum pulsar_error. */
    struct fault fault;

    /* Neighbouring acknowledgements, which are settled as one before any other command. */
    struct {
        struct pulsar_consumer *consumer;
        uint64_t from, to;
    } acks;
};

struct topic_name {
    slice space; /* As weir calls it. */
    slice local;
    bool persistent;
};

enum access { ACCESS_SHARED, ACCESS_EXCLUSIVE, ACCESS_WAITING, ACCESS_FENCING };

/* The producers of one topic, in the order that they came. */
struct roster {
    struct map_node node;
    struct link producers;
    struct map names; /* Of producer.named, unless the topic is non-persistent: there a name may come twice. */
};

struct producer {
    struct map_node node;
    uint64_t id, request;
    struct peer *peer;
    struct namespace *space;
    uint64_t topic; /* By id, since it may be deleted meanwhile. 0 for a non-persistent one, which is... */
    slice channel;  /* ...this. */
    slice name;
    enum access access;
    bool ready;
    uint64_t schema_version; /* Or NO_SCHEMA. */
    struct roster *roster;
    struct map_node named;
    struct link link;
    struct {
        struct buf uuid, payload;
        int32_t count;
    } chunks; /* Those that have come, of one message. */
};

struct pulsar_consumer {
    struct map_node node;
    uint64_t id;
    struct peer *peer;
    slice name;
    struct tray tray;
    struct receiver receiver;
    struct feed *feed; /* If its topic is non-persistent. */
    bool has_epoch;
    uint64_t epoch;
};

static inline struct broker *peer_broker(const struct peer *peer) { return peer->pulsar->broker; }

static inline struct subscription *subscription_of(const struct pulsar_consumer *consumer) {
    return consumer->receiver.dispatcher->subscription;
}

static inline bool is_unacknowledged(const Pb__Id *id, uint32_t member) {
    return member / 64 < id->n_unacknowledged && (uint64_t)id->unacknowledged[member / 64] >> member % 64 & 1;
}

/* peer.c */
void peer_frame(struct peer *peer, enum command_type type, const void *command, slice head, slice body);
void peer_tell(struct peer *peer, enum command_type type, const void *command); /* Once all changes are on disk. */
void peer_succeed(struct peer *peer, uint64_t request);
void peer_report(struct peer *peer, enum command_type type, uint64_t request); /* The error, unless it is to repeat. */
bool peer_read(struct peer *peer, enum read_result result);

/* Notes the error for whoever answers, and returns false. */
#define peer_refuse(peer, code, ...) peer_refused(peer, (fail(&(peer)->fault, __VA_ARGS__), code))

static inline bool peer_refused(struct peer *peer, enum pulsar_error error) {
    peer->error = (int32_t)error;
    return false;
}

static inline ProtobufCBinaryData peer_error_text(const struct peer *peer) {
    return binary_of(slice_of(peer->fault.text));
}

/* lookup.c */
/* It also checks the rights; with a `want` of 0, that there is any. */
bool parse_topic_name(struct peer *peer, ProtobufCBinaryData text, unsigned want, struct topic_name *name);
bool peer_check_quota(struct peer *peer, struct namespace *space, enum quota quota, uint64_t count);
bool open_namespace(struct peer *peer, const struct topic_name *name, struct namespace **space);
struct topic *find_named(struct peer *peer, const struct topic_name *name);
bool check_name(struct peer *peer, const char *what, ProtobufCBinaryData name);
void on_lookup(struct peer *peer, const void *command);
void on_count_partitions(struct peer *peer, const void *command);
void on_list_topics(struct peer *peer, const void *command);

/* schemas.c */
bool schema_admit(struct peer *peer, struct topic *topic, ProtobufCBinaryData schema, bool adds, uint64_t *version);
ProtobufCBinaryData schema_version_bytes(struct peer *peer, uint64_t version);
void on_get_schema(struct peer *peer, const void *command);
void on_add_schema(struct peer *peer, const void *command);

/* producers.c */
void on_producer(struct peer *peer, const void *command);
void on_close_producer(struct peer *peer, const void *command);
void producer_evict(struct producer *producer); /* Its client asks again, and then sends what has no receipt. */
struct topic *producer_topic(const struct producer *producer); /* NULL if non-persistent, or deleted. */
void producer_free(struct producer *producer);
struct note *sequence_note(const struct producer *producer, struct topic *topic, bool creates); /* The next one. */
bool check_room(struct peer *peer, const struct topic *topic, size_t size);

/* sending.c */
void producer_forget_chunks(struct producer *producer);
void on_send(struct peer *peer, const void *command);

/* feeds.c: a non-persistent topic is a channel, and each subscription to it a transient topic that it feeds. */
struct topic *feed_join(struct pulsar_consumer *consumer, struct namespace *space, slice channel, slice subscription);
void feed_leave(struct pulsar *pulsar, struct feed *feed);
void feed_publish(struct pulsar *pulsar, struct namespace *space, slice channel, const struct appended *parcel);

/* consumers.c */
struct pulsar_consumer *find_consumer(struct peer *peer, uint64_t id);
void consumer_close(struct pulsar_consumer *consumer, enum outcome outcome);
void on_subscribe(struct peer *peer, const void *command);
void on_unsubscribe(struct peer *peer, const void *command);
void on_close_consumer(struct peer *peer, const void *command);
void on_flow(struct peer *peer, const void *command);
void on_consumer_stats(struct peer *peer, const void *command);

/* positions.c */
bool fetch_entry(struct peer *peer, struct topic *topic, uint64_t offset, struct entry *entry); /* A live one. */
bool offset_of_id(struct peer *peer, struct topic *topic, const Pb__Id *id, uint64_t *offset);
void on_seek(struct peer *peer, const void *command);
void on_get_last_id(struct peer *peer, const void *command);

/* delivering.c */
extern const struct tray_calls pulsar_tray_calls;

/* acks.c */
void acks_flush(struct peer *peer);
void on_ack(struct peer *peer, const void *command);
void on_redeliver(struct peer *peer, const void *command);
