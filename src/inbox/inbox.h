/* inbox.h: what the files of the inbox share.
 *
 * Records are appended under consecutive numbers. A SQLite index on their ids would dirty a random page for each, and
 * could not tell a lost entry from a new id. So the inbox keeps its own, from a keyed hash of the id to the number:
 *   - buckets, each a checksummed row that names the range of hashes that it covers, so that a miss is proved;
 *   - the recent hashes, which buckets may still lack: in memory, and on disk in order of arrival.
 * Every STEP events, a sweep moves recent hashes into the next few buckets: the same work at any size.
 *
 * All but the public calls run with the handle's mutex held, and those that touch tables inside a transaction. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <sys/types.h>
#include <weir_inbox.h>

#include "base/base.h"

typedef weir_inbox_status status;

enum { FORMAT = 1, STEP = 256, FINGERPRINT_SIZE = 32, ERROR_MAX = 512, STATEMENTS_KEPT = 64 };

/* The only row of weir_inbox_state. It is stored without the unused end of `hashes`. */
struct state {
    uint32_t format;
    uint32_t sweep_at; /* The lowest hash of the bucket that is next. */
    unsigned char hash_key[16];
    uint64_t pruned, last; /* The records are those after `pruned`, up to `last`. */
    uint64_t indexed;      /* Every bucket is complete up to this record. */
    uint64_t sweep_began;  /* What `indexed` will be once this sweep ends. */
    uint32_t hashes[STEP]; /* Of the records since the last full step. */
};

/* The hashes of the records after `floor`, up to `last`: a ring, chained newest first by the hash's top bits. */
struct recent {
    struct link {
        uint32_t hash;
        uint32_t back; /* How far before this record the next in its chain is; 0 for none. */
    } * ring;
    uint64_t *heads;
    unsigned bits; /* Both arrays have 2^bits items. */
    uint64_t floor, last;
};

/* Its slices are valid until the next read of a record. */
struct record {
    uint64_t number, applied_ms;
    slice id, fingerprint, result;
};

enum query {
    BEGIN_READ,
    BEGIN_WRITE,
    COMMIT,
    ROLLBACK,
    SAVEPOINT,
    RELEASE,
    UNDO,
    GET_STATE,
    PUT_STATE,
    GET_RECENT,
    PUT_RECENT,
    DROP_RECENT,
    GET_BUCKET,
    PUT_BUCKET,
    DROP_BUCKETS,
    GET_RECORD,
    PUT_RECORD,
    DROP_RECORDS,
    LAST_RECORD,
    QUERIES
};

struct weir_inbox_txn {
    weir_inbox *inbox;
    bool in_effect;
    status failure; /* Stands whatever the effect returns. */
    char why[ERROR_MAX];
    char *result;
    size_t result_size;
    struct kept {
        sqlite3_stmt *statement;
        char *sql;
    } * kept;
    size_t kept_count;
};

struct weir_inbox {
    pthread_mutex_t mutex;
    sqlite3 *db;
    sqlite3_stmt *queries[QUERIES];
    struct state state;
    bool changed; /* `state` is ahead of the last commit. */
    struct recent recent;
    weir_inbox_txn txn;
    uint64_t keep_ms, wait_ms, waiting_since_ms;

    LIST_ENTRY(weir_inbox) opened;
    pid_t process;
    dev_t device;
    ino_t inode;
};

#define TRY(call)                \
    do {                         \
        status tried = (call);   \
        if (tried) return tried; \
    } while (0)

/* ---- error.c ---- */

PRINTF_LIKE(1) void set_error(const char *format, ...);
#define FAIL(failure, ...) (set_error(__VA_ARGS__), (status)(failure))
#define OUT_OF_MEMORY() FAIL(WEIR_INBOX_SYSTEM, "out of memory")
/* The meaning of a SQLite result code. */
status from_sqlite(weir_inbox *inbox, int code);
/* Bytes as one printable line, cut short. */
struct shown {
    char text[136];
};
struct shown show(slice bytes);

/* ---- handle.c ---- */

uint64_t clock_ms(clockid_t clock);
/* Takes the mutex, unless the call is one that must be refused. */
status enter(weir_inbox *inbox);
void leave(weir_inbox *inbox);
/* Pauses between transactions for long enough that a waiting writer gets its turn. */
void give_way(void);

/* ---- tables.c ---- */

/* Creates the tables if there are none, and prepares the queries. */
status tables_open(weir_inbox *inbox);
/* A query with its first parameter, if it has one, bound. */
sqlite3_stmt *query(weir_inbox *inbox, enum query which, uint64_t key);
status run(weir_inbox *inbox, sqlite3_stmt *statement);
/* Moves to a row that has to exist. */
status step_to(weir_inbox *inbox, sqlite3_stmt *statement, const char *what, uint64_t key);
slice column(sqlite3_stmt *statement, int index);
uint64_t checksum(uint64_t seed, slice bytes);
/* Rows of checksummed bytes. Reading sets *key to that of the row found; *bytes last until `which` is used again. */
status row_get(weir_inbox *inbox, enum query which, const char *what, uint64_t *key, slice *bytes);
status row_put(weir_inbox *inbox, enum query which, uint64_t key, const void *bytes, size_t size);
/* Leaves no statement halfway through its rows. */
void reset_statements(weir_inbox *inbox);

/* ---- transaction.c ---- */

/* Also catches up with what other handles committed. Call txn_end() even if it fails. */
status txn_begin(weir_inbox *inbox, enum query how);
/* Commits if `so_far` is OK, and otherwise rolls back. */
status txn_end(weir_inbox *inbox, status so_far);

/* ---- records.c ---- */

status record_get(weir_inbox *inbox, uint64_t number, struct record *record);
/* Gives the record its number and time. */
status record_add(weir_inbox *inbox, struct record *record, uint32_t hash);

/* ---- index.c ---- */

uint32_t hash_of(const weir_inbox *inbox, slice id);
status index_create(weir_inbox *inbox);
status index_catch_up(weir_inbox *inbox);
/* OK with the record, NEW, or a failure. */
status index_find(weir_inbox *inbox, slice id, uint32_t hash, struct record *record);
/* For the record that follows `state.last`, which this advances. */
status index_add(weir_inbox *inbox, uint32_t hash);
status index_check(weir_inbox *inbox);

/* ---- recent.c ---- */

struct __attribute__((packed)) entry {
    uint32_t hash;
    uint64_t number;
};

/* A walk over the recent entries with hashes from `low` to `high` and numbers above `after`. Zero the rest. */
struct walk {
    uint32_t low, high;
    uint64_t after, chains_done, next;
};

status recent_add(struct recent *recent, uint32_t hash);
bool recent_next(const struct recent *recent, struct walk *walk, struct entry *entry);
void recent_clear(struct recent *recent);

/* ---- effect.c ---- */

void effects_guard(weir_inbox *inbox);
void effects_close(weir_inbox *inbox);
/* Keeps all of the effect, with its result in `txn`, or none of it. On failure SQLite may have ended the transaction.
 */
status effect_run(weir_inbox *inbox, weir_inbox_effect *effect, const weir_inbox_event *event, void *context);

/* ---- apply.c ---- */

/* Followed by a zero byte. NULL if there are no bytes, or no memory. */
char *copy_of(slice bytes);

/* ---- wal.c ---- */

/* Refuses a damaged log, and syncs a sound one. Call with the write lock held. */
status wal_check(weir_inbox *inbox);
