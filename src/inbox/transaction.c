/* transaction.c: keeps what a handle holds in memory in step with the file. */
#include <stdlib.h>
#include <unistd.h>

#include "inbox/inbox.h"

static size_t stored_size(const struct state *state) {
    return offsetof(struct state, hashes) + state->last % STEP * sizeof *state->hashes;
}

/* A state row can be intact and yet old, if the disk lost a write. */
static status check_last(weir_inbox *inbox) {
    const struct state *state = &inbox->state;
    sqlite3_stmt *row = query(inbox, LAST_RECORD, 0);
    TRY(from_sqlite(inbox, sqlite3_step(row)));
    if ((uint64_t)sqlite3_column_int64(row, 0) > state->last || inbox->recent.last > state->last)
        return FAIL(WEIR_INBOX_DAMAGED, "the state row is older than the records");
    return WEIR_INBOX_OK;
}

static status state_load(weir_inbox *inbox) {
    struct state *state = &inbox->state;
    uint64_t key = 0;
    slice bytes;
    TRY(row_get(inbox, GET_STATE, "state row", &key, &bytes));
    memcpy(state, bytes.ptr, MIN(bytes.len, sizeof *state));
    if (state->format != FORMAT)
        return FAIL(WEIR_INBOX_MISUSE, "the inbox has format %u, and this library reads %d", state->format, FORMAT);
    if (bytes.len != stored_size(state)) return FAIL(WEIR_INBOX_DAMAGED, "the state row has the wrong size");
    return check_last(inbox);
}

status txn_begin(weir_inbox *inbox, enum query how) {
    int moved = false;
    sqlite3_file_control(inbox->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved) return FAIL(WEIR_INBOX_SYSTEM, "the file was moved or deleted while open");
    TRY(run(inbox, query(inbox, how, 0)));
    TRY(state_load(inbox));
    TRY(index_catch_up(inbox));
    reset_statements(inbox);
    return WEIR_INBOX_OK;
}

status txn_end(weir_inbox *inbox, status so_far) {
    if (inbox->process != getpid()) abort(); /* An effect forked, and its child would commit the parent's work. */
    reset_statements(inbox);
    if (!so_far && inbox->changed) so_far = row_put(inbox, PUT_STATE, 0, &inbox->state, stored_size(&inbox->state));
    if (!so_far) so_far = run(inbox, query(inbox, COMMIT, 0));
    if (so_far && !sqlite3_get_autocommit(inbox->db)) sqlite3_step(query(inbox, ROLLBACK, 0));
    if (so_far && inbox->changed) recent_clear(&inbox->recent);
    inbox->changed = false;
    return so_far;
}
