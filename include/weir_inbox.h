/* weir_inbox.h: applies each event once, however often a broker delivers it.
 *
 * An inbox is a SQLite file that also holds your own tables. An event's id and its effect on those tables commit
 * together, so after any crash the file has both or neither. Acknowledge a message once its outcome is WEIR_INBOX_OK.
 *
 * Threads: any thread may make any call, except that none may overlap or follow weir_inbox_close().
 * Processes: any number may open one file. A handle does not cross fork(): open the file afterwards. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define WEIR_INBOX_CHECKED __attribute__((warn_unused_result))

enum { WEIR_INBOX_ID_MAX = 4096, WEIR_INBOX_RESULT_MAX = 16 << 20 }; /* Bytes. */

typedef enum {
    WEIR_INBOX_OK,
    WEIR_INBOX_NEW,      /* From weir_inbox_find() alone: the event has not been applied. */
    WEIR_INBOX_CONFLICT, /* The id was applied with another payload. */
    WEIR_INBOX_FAILED,   /* The effect failed, and nothing of it is kept. */
    WEIR_INBOX_MISUSE,   /* A call or an effect broke a rule of this header. */
    WEIR_INBOX_BUSY,     /* Another handle or program held the file for all of `wait_ms`. Try again. */
    WEIR_INBOX_DAMAGED,  /* The file cannot say whether the event was applied. */
    WEIR_INBOX_SYSTEM,   /* The disk or memory failed, or is full. Trying again is safe. */
} weir_inbox_status;

/* Why this thread's last failed call failed. */
const char *weir_inbox_error(void);

/* ---- Opening ---- */

typedef struct weir_inbox weir_inbox;

/* Zeroes, or no options at all, give the defaults. */
typedef struct {
    const char *schema; /* Run at every opening, in one transaction, under the rules for an effect. */
    uint64_t keep_ms;   /* Applying also prunes ids older than this. By default they stay. */
    uint32_t wait_ms;   /* How long to wait for another writer. By default a minute. */
} weir_inbox_options;

/* Creates the file, or the inbox within an existing database, if need be. On failure *inbox is NULL. */
WEIR_INBOX_CHECKED weir_inbox_status weir_inbox_open(const char *path, const weir_inbox_options *options,
                                                     weir_inbox **inbox);
/* Accepts NULL. Refused inside an effect, and in a forked child. */
weir_inbox_status weir_inbox_close(weir_inbox *inbox);

/* ---- Effects ---- */

typedef struct {
    const void *id; /* Any bytes, at least one. */
    size_t id_size;
    const void *payload;
    size_t payload_size;
} weir_inbox_event;

/* The open transaction. It and all that it gives are valid until the effect returns. */
typedef struct weir_inbox_txn weir_inbox_txn;

/* Changes your tables, and returns 0. Any other value undoes the changes and leaves the id unrecorded.
 * It runs on the caller's thread while no other effect runs on the file. It must return, not throw or jump.
 * It cannot end the transaction, attach a database, set a pragma, change the tables weir_inbox_*, or call the inbox.
 * What it does outside the database is not undone, and so may happen again. */
typedef int weir_inbox_effect(weir_inbox_txn *txn, const weir_inbox_event *event, void *context);

/* One statement, prepared once for each text and handle, and with nothing bound. Do not finalize it.
 * If it cannot be prepared, returns NULL and fails the effect. */
sqlite3_stmt *weir_inbox_statement(weir_inbox_txn *txn, const char *sql);
/* For the rest of SQLite's interface. Leave the connection open, and its hooks and authorizer alone. */
sqlite3 *weir_inbox_db(weir_inbox_txn *txn);
/* Copies what the outcome of this event, and of each repeat, will carry. If it cannot, fails the effect. */
int weir_inbox_set_result(weir_inbox_txn *txn, const void *result, size_t size);
/* Fails the effect, whatever it returns, with a reason for the outcome. Returns nonzero. */
int weir_inbox_fail(weir_inbox_txn *txn, const char *why);

/* ---- Applying ---- */

typedef struct {
    weir_inbox_status status;
    bool applied; /* By this call. False for a repeat. */
    char *result; /* Followed by a zero byte. NULL if empty. */
    size_t result_size;
    char *error; /* Why `status` is a failure. NULL if it is none, or if memory ran out. */
} weir_inbox_outcome;

/* Frees what outcomes hold. Every call that takes outcomes fills them, even when it fails. */
void weir_inbox_release(weir_inbox_outcome *outcomes, size_t count);

/* Runs `effect` unless the id is known, and returns once both are on disk. `effect` and `outcome` may be NULL. */
WEIR_INBOX_CHECKED weir_inbox_status weir_inbox_apply(weir_inbox *inbox, const weir_inbox_event *event,
                                                      weir_inbox_effect *effect, void *context,
                                                      weir_inbox_outcome *outcome);

/* Applies events in order, with one commit. One that fails does not hold back the others: each has its own outcome.
 * Returns WEIR_INBOX_OK if all have that, and otherwise the first failure. */
WEIR_INBOX_CHECKED weir_inbox_status weir_inbox_apply_batch(weir_inbox *inbox, const weir_inbox_event *events,
                                                            size_t count, weir_inbox_effect *effect, void *context,
                                                            weir_inbox_outcome *outcomes);

/* Answers as for a repeat if the event is done, and WEIR_INBOX_NEW if not; another worker may apply it a moment later.
 * Writes nothing, and waits for no other handle. `outcome` may be NULL. */
WEIR_INBOX_CHECKED weir_inbox_status weir_inbox_find(weir_inbox *inbox, const weir_inbox_event *event,
                                                     weir_inbox_outcome *outcome);

/* ---- Upkeep. The counts may be NULL. ---- */

/* Forgets the ids applied at least `age_ms` ago: a repeat of one is then applied again. */
WEIR_INBOX_CHECKED weir_inbox_status weir_inbox_prune(weir_inbox *inbox, uint64_t age_ms, uint64_t *pruned);
/* Verifies every record and the whole index, and counts the ids. */
WEIR_INBOX_CHECKED weir_inbox_status weir_inbox_check(weir_inbox *inbox, uint64_t *stored);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
