/* keyspace.h: the keys that Redis clients have made, in memory and in the journal. A stream key owns a topic, which
 * other protocols see under the key's name if the key is in database 0. */
#pragma once

#include "core/topic.h"
#include "keyspace/deque.h"

enum { DATABASE_COUNT = 16 };

/* These numbers are on disk. */
enum key_type { KEY_STRING, KEY_LIST, KEY_STREAM };

struct key {
    struct unit unit;
    struct map_node node;
    struct database *database;
    struct timer expiry;
    uint64_t expires_ms; /* 0: never. */
    enum key_type type;
    uint32_t string_len;
    union {
        char *string;
        struct deque *list;
        struct topic *stream;
    };
};

struct database {
    struct keyspace *keyspace;
    unsigned number;
    struct map keys;
    size_t expiring_count;
    struct map waiters;  /* Signalled when a key might serve a blocked command. */
    struct map watchers; /* Signalled when a key's value changes. */
};

struct keyspace {
    struct object object;
    struct broker *broker;
    struct namespace *space;
    struct database databases[DATABASE_COUNT];
    uint64_t expired_count;
};

/* Between broker_init and store_recover, and between store_stop and broker_free. */
void keyspace_init(struct keyspace *keyspace, struct broker *broker);
void keyspace_free(struct keyspace *keyspace);

static inline slice key_string(const struct key *key) { return (slice){key->string, key->string_len}; }

bool key_expired(const struct key *key);
struct key *key_find(struct database *database, struct hashed name); /* Deletes it instead, if it has expired. */

/* A topic that no key owns, which only stream commands can see. */
struct topic *foreign_topic(const struct database *database, struct hashed name);

/* These replace any key of that name. A stream's name must not be a foreign topic's. */
void key_set_string(struct database *database, slice name, slice value, uint64_t expires_ms);
struct key *key_create_list(struct database *database, struct hashed name); /* Fill it before the command ends. */
struct key *key_create_stream(struct database *database, struct hashed name);
void key_move(struct key *key, struct database *database, slice name);

void key_write_string(struct key *key, size_t offset, slice bytes); /* Pads with zeroes up to `offset`. */
void key_set_expiry(struct key *key, uint64_t expires_ms);
void key_delete(struct key *key);
void database_flush(struct database *database);
void database_swap(struct database *a, struct database *b);

/* The functions above signal by themselves. Call these after changing a list or a stream. */
void database_signal_waiters(struct database *database, struct hashed name);
void database_signal_change(struct database *database, struct hashed name);
