/* sim.h: a broker on a fake disk, clock and workers, beside a model so simple that it is plainly right. */
#pragma once

#include "core/queue/receivers.h"
#include "fake_disk.h"
#include "fake_workers.h"
#include "keyspace/keyspace.h"
#include "seed.h"

enum {
    DATABASES = 2,
    NAMES = 4,
    ELEMENTS_MAX = 48,
    MESSAGES_MAX = 96,
    GROUPS = 2,
    CONSUMERS = 3,
    PENDING_MAX = 24,
    REMEMBERED_MAX = 5,
    CAPPED_COUNT = 40, /* Retention keeps this many in the topic with the last name. */
    COPIES_MAX = 160,
    HOLDING_MAX = 24,
    SIGHTINGS_MAX = 256,
    BODY_MAX = 4096,
    BATCHES_MAX = 1024, /* In one life. */
};

/* A body is known by the seed that its bytes come from. */
typedef uint32_t body_seed;

struct model_message {
    uint64_t offset;
    struct message_id id;
    body_seed body;
};

struct model_pending {
    struct message_id id;
    uint32_t deliveries;
    int consumer; /* -1: released. */
};

struct model_group {
    bool exists;
    struct message_id last_id;
    size_t pending_count;
    struct model_pending pending[PENDING_MAX]; /* In no order. */
};

struct model_key {
    enum { MODEL_NONE, MODEL_STRING, MODEL_LIST, MODEL_STREAM, MODEL_HASH, MODEL_ZSET = KEY_ZSET + 1 } type;
    uint64_t expires_ms;
    size_t count;
    body_seed elements[ELEMENTS_MAX]; /* A string is its first element. */
    struct model_message messages[MESSAGES_MAX];
    uint64_t end;
    struct message_id last_id;
    struct model_group groups[GROUPS];
    size_t remembered_count;
    struct model_message remembered[REMEMBERED_MAX];
};

struct model_copy {
    body_seed body;
    size_t origin; /* The queue that it was published to. */
    uint32_t returns;
    bool rejected, expires;
};

struct model_queues {
    bool declared, bound[2];
    size_t count;
    struct model_copy copies[COPIES_MAX];
};

struct model {
    struct model_key keys[DATABASES][NAMES];
    struct model_queues queues;
};

/* A delivery to a consumer, which would see it once that batch is committed. */
struct sighting {
    struct model_copy copy;
    size_t where;
    uint64_t tag, after_batch;
};

struct sim {
    uint64_t seed;
    struct dice dice;
    bool verbose;
    struct env env;
    struct fake_disk disk;
    struct fake_workers workers;

    struct broker_options options;
    struct broker broker;
    struct keyspace keyspace;
    struct reader readers[2];

    struct tray tray;
    struct receiver receivers[3];
    size_t holding_count;
    struct sighting holding[HOLDING_MAX], sightings[SIGHTINGS_MAX];

    struct model model;
    uint64_t acknowledged; /* When the last life ended. */
    uint64_t first_batch, last_batch;
    struct model history[BATCHES_MAX]; /* The model after each batch from first_batch to last_batch. */
};

#define CHECK(sim, condition) ((condition) ? (void)0 : sim_fail(sim, "%s:%d: %s", __func__, __LINE__, #condition))
#define sim_fail(sim, ...) seed_fail((sim)->seed, __VA_ARGS__)

/* model.c */
slice body_of(body_seed seed, char buffer[BODY_MAX]);
bool is_body(slice bytes, body_seed seed);
slice name_of(size_t number); /* Of a key, a group or a consumer. */
struct model_key *model_key(struct sim *sim, size_t database, size_t name);
struct model_pending *model_pending(struct model_group *group, struct message_id id);
void check_entry(struct sim *sim, struct topic *topic, const struct model_message *message);

/* Compares all that the broker holds with the model. Returns how many messages could not be read. */
size_t check_against_model(struct sim *sim);
void check_bodies_are_genuine(struct sim *sim); /* After a salvage, when the model no longer holds. */

/* operations.c */
void operate(struct sim *sim); /* One random change or read, on both. */

/* queues.c */
void queues_begin_life(struct sim *sim);
void queues_end_life(struct sim *sim);
void operate_on_queues(struct sim *sim);
size_t check_queues(struct sim *sim, bool all_is_due); /* If so, nothing may be left that should have expired. */
