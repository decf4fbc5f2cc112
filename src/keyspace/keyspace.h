/* keyspace.h: the keys that Redis clients have made, in memory and in the journal. A stream key owns a topic, which
 * other protocols see under the key's name if the key is in database 0. */
#pragma once

#include "core/topic.h"
#include "keyspace/bitwise.h"
#include "keyspace/deque.h"
#include "keyspace/dict.h"
#include "keyspace/events.h"

enum { DATABASE_COUNT = 16 };

/* These numbers are on disk. */
enum key_type { KEY_STRING, KEY_LIST, KEY_STREAM, KEY_HASH, KEY_SET, KEY_ZSET };

/* word[0] is the database and text[0] the key's name. See also collection.h. */
enum keyspace_record {
    KEY_PUT = KEYSPACE_ADD_DEQUE + 1, /* {.., type, expiry, id of the value's object} {.., string} */
    KEY_DELETE,
    KEY_EXPIRE, /* {.., expiry} */
    KEY_MOVE,   /* {.., new database} {.., new name} */
    KEY_WRITE,  /* {.., offset} {.., bytes} */
    DATABASE_FLUSH,
    DATABASE_SWAP,                       /* {.., the other} */
    KEY_COMBINE = KEYSPACE_ADD_DICT + 1, /* {.., operation} {.., the operands' names, each after its length} */
};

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
        struct topic *stream;
        struct collection *value; /* Which is one of these: */
        struct deque *list;
        struct dict *dict;
    };
};

struct database {
    struct keyspace *keyspace;
    unsigned number;
    struct map keys;
    struct map lists; /* Of struct deque: the values of those that are lists, for showing backlogs. */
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
    unsigned events;   /* Of enum event_class: those to publish. */
    size_t list_bytes; /* That lists hold in memory. */
    struct link retired, string_sweeps;
    struct timer shedding;
};

/* Between broker_init and store_recover, and between store_stop and broker_free. */
void keyspace_init(struct keyspace *keyspace, struct broker *broker);
void keyspace_free(struct keyspace *keyspace);

static inline slice key_string(const struct key *key) { return (slice){key->string, key->string_len}; }

static inline size_t key_length(const struct key *key) { return key ? key->value->length : 0; }

static inline struct dict *key_dict(const struct key *key) { return key ? key->dict : NULL; }

static inline void database_notify(const struct database *database, enum event_class class, const char *event,
                                   slice key) {
    if (database->keyspace->events & class) events_publish(database, class, event, key);
}

bool key_expired(const struct key *key);
struct key *key_find(struct database *database, struct hashed name); /* Deletes it instead, if it has expired. */

/* A topic that no key owns, which only stream commands can see. */
struct topic *foreign_topic(const struct database *database, struct hashed name);

/* These replace any key of that name. A stream's name must not be a foreign topic's. */
void key_set_string(struct database *database, slice name, slice value, uint64_t expires_ms);
struct key *key_set_value(struct database *database, struct hashed name, enum key_type type, struct collection *value);
struct key *key_create(struct database *database, struct hashed name, enum key_type type); /* Fill it at once. */
struct key *key_create_stream(struct database *database, struct hashed name);
/* The operands' keys must have been found to be strings or absent, and not all be empty. */
void key_combine(struct database *database, slice name, enum bit_operation operation, const slice *operands,
                 size_t count);
void key_move(struct key *key, struct database *database, slice name);

/* copy.c. Returns false if the key cannot be read. A copy passes through memory, so see first how large it is. */
bool key_copy(struct key *key, struct database *database, struct hashed name);
uint64_t key_stored_bytes(const struct key *key); /* Of a list or a stream; otherwise 0. */
size_t key_held_bytes(const struct key *key);     /* In memory, roughly, of the other types. It visits every member. */

void key_write_string(struct key *key, size_t offset, slice bytes); /* Pads with zeroes up to `offset`. */
void key_set_expiry(struct key *key, uint64_t expires_ms);
void key_delete(struct key *key);
void key_discard(struct key *key, enum event_class class, const char *event); /* Deletes it, and notifies. */
void keyspace_retire_topic(struct keyspace *keyspace, struct topic *topic);   /* A listed one, with its key if any. */
void database_flush(struct database *database);
void database_swap(struct database *a, struct database *b);

/* After changing a list, hash, set or sorted set: signals and notifies, and deletes the key if it is now empty. */
void key_changed(struct key *key, const char *event);
void key_notify(const struct key *key, const char *event);

/* The functions above signal by themselves. Call these after changing a stream. */
void database_signal_waiters(struct database *database, struct hashed name);
void database_signal_change(struct database *database, struct hashed name);
