/* tables.c: the inbox's tables, and all the SQL that touches them. */
#include <sodium.h>
#include <xxhash.h>

#include "inbox/inbox.h"

#define ROWS(name) \
    "CREATE TABLE weir_inbox_" name "(key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, bytes BLOB NOT NULL);"
#define GET(name) "SELECT key, checksum, bytes FROM weir_inbox_" name " WHERE key >= ? ORDER BY key"
#define PUT(name) "REPLACE INTO weir_inbox_" name " VALUES (?, ?, ?)"

static const char schema[] =
    "CREATE TABLE weir_inbox_records(number INTEGER PRIMARY KEY, checksum INTEGER NOT NULL,"
    " applied_ms INTEGER NOT NULL, id BLOB NOT NULL, fingerprint BLOB NOT NULL, result BLOB);" //
    ROWS("state") ROWS("recent") ROWS("buckets");

static const char *const texts[QUERIES] = {
    [BEGIN_READ] = "BEGIN",
    [BEGIN_WRITE] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [ROLLBACK] = "ROLLBACK",
    [SAVEPOINT] = "SAVEPOINT weir_inbox",
    [RELEASE] = "RELEASE weir_inbox",
    [UNDO] = "ROLLBACK TO weir_inbox",
    [GET_STATE] = GET("state"),
    [PUT_STATE] = PUT("state"),
    [GET_RECENT] = GET("recent"),
    [PUT_RECENT] = PUT("recent"),
    [DROP_RECENT] = "DELETE FROM weir_inbox_recent WHERE key < ?",
    [GET_BUCKET] = GET("buckets"),
    [PUT_BUCKET] = PUT("buckets"),
    [DROP_BUCKETS] = "DELETE FROM weir_inbox_buckets WHERE key BETWEEN ? AND ?",
    [GET_RECORD] = "SELECT checksum, applied_ms, id, fingerprint, result FROM weir_inbox_records WHERE number = ?",
    [PUT_RECORD] = "INSERT INTO weir_inbox_records VALUES (?, ?, ?, ?, ?, ?)",
    [DROP_RECORDS] = "DELETE FROM weir_inbox_records WHERE number <= ?",
    [LAST_RECORD] = "SELECT max(number) FROM weir_inbox_records",
};

static int note_row(void *found, int count, char **values, char **names) {
    (void)count, (void)values, (void)names;
    *(bool *)found = true;
    return 0;
}

status tables_open(weir_inbox *inbox) {
    bool exists = false;
    const char *any_table = "SELECT 1 FROM sqlite_schema WHERE name GLOB 'weir_inbox_*'";
    TRY(from_sqlite(inbox, sqlite3_exec(inbox->db, any_table, note_row, &exists, NULL)));
    if (!exists) TRY(from_sqlite(inbox, sqlite3_exec(inbox->db, schema, NULL, NULL, NULL)));
    for (size_t i = 0; i < QUERIES; i++)
        TRY(from_sqlite(inbox, sqlite3_prepare_v2(inbox->db, texts[i], -1, &inbox->queries[i], NULL)));
    if (exists) return WEIR_INBOX_OK;

    inbox->state = (struct state){.format = FORMAT};
    randombytes_buf(inbox->state.hash_key, sizeof inbox->state.hash_key);
    inbox->changed = true;
    return index_create(inbox);
}

sqlite3_stmt *query(weir_inbox *inbox, enum query which, uint64_t key) {
    sqlite3_stmt *statement = inbox->queries[which];
    sqlite3_reset(statement);
    if (sqlite3_bind_parameter_count(statement)) sqlite3_bind_int64(statement, 1, (int64_t)key);
    return statement;
}

status run(weir_inbox *inbox, sqlite3_stmt *statement) {
    status result = from_sqlite(inbox, sqlite3_step(statement));
    sqlite3_reset(statement);
    return result;
}

status step_to(weir_inbox *inbox, sqlite3_stmt *statement, const char *what, uint64_t key) {
    int code = sqlite3_step(statement);
    return code == SQLITE_DONE ? FAIL(WEIR_INBOX_DAMAGED, "%s %lu is missing", what, key) : from_sqlite(inbox, code);
}

slice column(sqlite3_stmt *statement, int index) {
    const char *bytes = sqlite3_column_blob(statement, index);
    return (slice){bytes, bytes ? (size_t)sqlite3_column_bytes(statement, index) : 0};
}

uint64_t checksum(uint64_t seed, slice bytes) { return XXH3_64bits_withSeed(bytes.ptr, bytes.len, seed); }

status row_get(weir_inbox *inbox, enum query which, const char *what, uint64_t *key, slice *bytes) {
    sqlite3_stmt *row = query(inbox, which, *key);
    TRY(step_to(inbox, row, what, *key));
    *key = (uint64_t)sqlite3_column_int64(row, 0);
    *bytes = column(row, 2);
    if (!bytes->ptr || (uint64_t)sqlite3_column_int64(row, 1) != checksum(*key, *bytes))
        return FAIL(WEIR_INBOX_DAMAGED, "%s %lu is damaged", what, *key);
    return WEIR_INBOX_OK;
}

status row_put(weir_inbox *inbox, enum query which, uint64_t key, const void *bytes, size_t size) {
    sqlite3_stmt *row = query(inbox, which, key);
    sqlite3_bind_int64(row, 2, (int64_t)checksum(key, (slice){bytes, size}));
    sqlite3_bind_blob64(row, 3, bytes, size, SQLITE_STATIC);
    return run(inbox, row);
}

void reset_statements(weir_inbox *inbox) {
    /* One without text serves an open blob, perhaps a virtual table's. */
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(inbox->db, each));)
        if (sqlite3_stmt_busy(each) && sqlite3_sql(each)) sqlite3_reset(each);
}
