/* effect.c: runs the user's code inside our transaction, and keeps it from committing anything by itself. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "inbox/inbox.h"

/* The first failure is the cause, so it stands. */
static int fail_effect(weir_inbox_txn *txn, status failure, const char *why) {
    if (!txn->failure) {
        txn->failure = failure;
        snprintf(txn->why, sizeof txn->why, "%s", why);
    }
    return SQLITE_ERROR;
}

/* Trouble with the disk is not the event's fault, and must not pass for a poison payload. */
static int fail_as_sqlite_did(weir_inbox_txn *txn) {
    sqlite3 *db = txn->inbox->db;
    switch (sqlite3_errcode(db)) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return fail_effect(txn, WEIR_INBOX_FAILED, "the effect failed");
    case SQLITE_CORRUPT: return fail_effect(txn, WEIR_INBOX_DAMAGED, sqlite3_errmsg(db));
    case SQLITE_FULL:
    case SQLITE_IOERR:
    case SQLITE_NOMEM: return fail_effect(txn, WEIR_INBOX_SYSTEM, sqlite3_errmsg(db));
    default: return fail_effect(txn, WEIR_INBOX_FAILED, sqlite3_errmsg(db));
    }
}

/* ---- Guards ---- */

static bool is_ours(const char *name) { return name && strncasecmp(name, "weir_inbox", strlen("weir_inbox")) == 0; }

static bool may_take_argument(const char *pragma) {
    static const char *const harmless[] = {"table_info",  "table_xinfo",      "index_list",   "index_info",
                                           "index_xinfo", "foreign_key_list", "user_version", "application_id"};
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (strcasecmp(pragma, harmless[i]) == 0) return true;
    return false;
}

static const char *objection(int action, const char *first, const char *second) {
    switch (action) {
    case SQLITE_READ:
    case SQLITE_ANALYZE: return NULL;
    case SQLITE_TRANSACTION: return "an effect cannot begin, commit or roll back the transaction";
    case SQLITE_ATTACH: return "an effect cannot attach a database, which would commit apart from the inbox";
    case SQLITE_PRAGMA: return second && !may_take_argument(first) ? "an effect cannot set a pragma" : NULL;
    case SQLITE_UPDATE:
        second = NULL; /* A column, which may have any name. */
        __attribute__((fallthrough));
    default: return is_ours(first) || is_ours(second) ? "an effect cannot change what is named weir_inbox*" : NULL;
    }
}

static int authorize(void *context, int action, const char *first, const char *second, const char *database,
                     const char *trigger) {
    (void)database, (void)trigger;
    weir_inbox_txn *txn = context;
    const char *why = txn->in_effect ? objection(action, first, second) : NULL;
    if (!why) return SQLITE_OK;
    fail_effect(txn, WEIR_INBOX_MISUSE, why);
    return SQLITE_DENY;
}

/* After INSERT OR ROLLBACK and the like have ended the transaction, each further statement would commit by itself. */
static int veto_commit(void *txn) { return ((weir_inbox_txn *)txn)->in_effect; }

void effects_guard(weir_inbox *inbox) {
    sqlite3_set_authorizer(inbox->db, authorize, &inbox->txn);
    sqlite3_commit_hook(inbox->db, veto_commit, &inbox->txn);
}

/* ---- What an effect calls ---- */

sqlite3 *weir_inbox_db(weir_inbox_txn *txn) { return txn->in_effect ? txn->inbox->db : NULL; }

int weir_inbox_fail(weir_inbox_txn *txn, const char *why) {
    return fail_effect(txn, WEIR_INBOX_FAILED, why ? why : "the effect failed");
}

int weir_inbox_set_result(weir_inbox_txn *txn, const void *result, size_t size) {
    if (size > WEIR_INBOX_RESULT_MAX) return fail_effect(txn, WEIR_INBOX_MISUSE, "a result is at most 16 MiB");
    if (size && !result) return fail_effect(txn, WEIR_INBOX_MISUSE, "the result is NULL");
    char *copy = copy_of((slice){result, size});
    if (size && !copy) return fail_effect(txn, WEIR_INBOX_SYSTEM, "out of memory");
    free(txn->result);
    txn->result = copy;
    txn->result_size = size;
    return 0;
}

static int prepare(weir_inbox_txn *txn, const char *sql, sqlite3_stmt **statement) {
    const char *rest;
    sqlite3_stmt *second = NULL;
    if (sqlite3_prepare_v2(txn->inbox->db, sql, -1, statement, &rest)) return fail_as_sqlite_did(txn);
    bool more = sqlite3_prepare_v2(txn->inbox->db, rest, -1, &second, NULL) || second;
    sqlite3_finalize(second);
    return more || !*statement ? fail_effect(txn, WEIR_INBOX_MISUSE, "the SQL must be exactly one statement") : 0;
}

static void discard(struct kept kept) {
    sqlite3_finalize(kept.statement);
    free(kept.sql);
}

sqlite3_stmt *weir_inbox_statement(weir_inbox_txn *txn, const char *sql) {
    if (!txn->in_effect) return NULL;
    if (!sql) sql = "";
    for (size_t i = 0; i < txn->kept_count; i++) {
        if (strcmp(txn->kept[i].sql, sql) != 0) continue;
        sqlite3_reset(txn->kept[i].statement);
        sqlite3_clear_bindings(txn->kept[i].statement);
        return txn->kept[i].statement;
    }

    struct kept added = {.sql = strdup(sql)}, *grown = reallocarray(txn->kept, txn->kept_count + 1, sizeof added);
    if (grown) txn->kept = grown;
    if (grown && added.sql && prepare(txn, sql, &added.statement) == 0) {
        txn->kept[txn->kept_count++] = added;
        return added.statement;
    }
    fail_effect(txn, WEIR_INBOX_SYSTEM, "out of memory"); /* Unless prepare() gave a cause. */
    discard(added);
    return NULL;
}

static void discard_statements(weir_inbox_txn *txn) {
    while (txn->kept_count) discard(txn->kept[--txn->kept_count]);
}

void effects_close(weir_inbox *inbox) {
    discard_statements(&inbox->txn);
    free(inbox->txn.kept);
    free(inbox->txn.result);
}

/* ---- Running one ---- */

/* Left to the commit, these would fail the whole batch. */
static bool breaks_deferred_keys(sqlite3 *db) {
    int broken = 0, highest;
    sqlite3_db_status(db, SQLITE_DBSTATUS_DEFERRED_FKS, &broken, &highest, false);
    return broken;
}

status effect_run(weir_inbox *inbox, weir_inbox_effect *effect, const weir_inbox_event *event, void *context) {
    weir_inbox_txn *txn = &inbox->txn;
    txn->failure = WEIR_INBOX_OK;
    weir_inbox_set_result(txn, NULL, 0);
    if (!effect) return WEIR_INBOX_OK;

    sqlite3_reset(inbox->queries[GET_BUCKET]); /* An open read would keep the effect from dropping a table. */
    sqlite3_reset(inbox->queries[GET_RECORD]);
    TRY(run(inbox, query(inbox, SAVEPOINT, 0)));
    txn->in_effect = true;
    int code = effect(txn, event, context);
    if (code || sqlite3_get_autocommit(inbox->db)) fail_as_sqlite_did(txn);
    reset_statements(inbox);
    txn->in_effect = false;
    if (breaks_deferred_keys(inbox->db)) weir_inbox_fail(txn, "FOREIGN KEY constraint failed");
    if (txn->kept_count > STATEMENTS_KEPT) discard_statements(txn);

    if (!sqlite3_get_autocommit(inbox->db)) {
        status ended = txn->failure ? run(inbox, query(inbox, UNDO, 0)) : WEIR_INBOX_OK;
        if (!ended) ended = run(inbox, query(inbox, RELEASE, 0));
        if (ended) return txn_end(inbox, ended); /* Half an effect must never reach a commit. */
    }
    return txn->failure ? FAIL(txn->failure, "%s", txn->why) : WEIR_INBOX_OK;
}
