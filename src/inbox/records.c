/* records.c: one record for each applied event, and their pruning, oldest first. */
#include <time.h>

#include "inbox/inbox.h"

enum { PRUNED_PER_COMMIT = 20000 }; /* Few enough that workers hardly wait. */

static uint64_t checksum_of(const struct record *record) {
    uint64_t sum = checksum(record->number, (slice){(const char *)&record->applied_ms, sizeof record->applied_ms});
    return checksum(checksum(checksum(sum, record->id), record->fingerprint), record->result);
}

status record_get(weir_inbox *inbox, uint64_t number, struct record *record) {
    sqlite3_stmt *row = query(inbox, GET_RECORD, number);
    TRY(step_to(inbox, row, "record", number));
    *record =
        (struct record){number, (uint64_t)sqlite3_column_int64(row, 1), column(row, 2), column(row, 3), column(row, 4)};
    if ((uint64_t)sqlite3_column_int64(row, 0) != checksum_of(record))
        return FAIL(WEIR_INBOX_DAMAGED, "record %lu is damaged", number);
    return WEIR_INBOX_OK;
}

/* Reads each record first, so that a damaged time cannot make an id go early. */
static status prune(weir_inbox *inbox, uint64_t now_ms, uint64_t age_ms, uint64_t most, uint64_t *count) {
    struct state *state = &inbox->state;
    for (*count = 0; *count < MIN(most, state->last - state->pruned); ++*count) {
        struct record record;
        TRY(record_get(inbox, state->pruned + *count + 1, &record));
        if (record.applied_ms > now_ms || now_ms - record.applied_ms < age_ms) break;
    }
    if (!*count) return WEIR_INBOX_OK;
    state->pruned += *count;
    inbox->changed = true;
    return run(inbox, query(inbox, DROP_RECORDS, state->pruned));
}

status record_add(weir_inbox *inbox, struct record *record, uint32_t hash) {
    record->number = inbox->state.last + 1;
    record->applied_ms = clock_ms(CLOCK_REALTIME);
    sqlite3_stmt *row = query(inbox, PUT_RECORD, record->number);
    sqlite3_bind_int64(row, 2, (int64_t)checksum_of(record));
    sqlite3_bind_int64(row, 3, (int64_t)record->applied_ms);
    sqlite3_bind_blob64(row, 4, record->id.ptr, record->id.len, SQLITE_STATIC);
    sqlite3_bind_blob64(row, 5, record->fingerprint.ptr, record->fingerprint.len, SQLITE_STATIC);
    sqlite3_bind_blob64(row, 6, record->result.ptr, record->result.len, SQLITE_STATIC);
    TRY(run(inbox, row));
    TRY(index_add(inbox, hash));

    if (!inbox->keep_ms || record->number % STEP) return WEIR_INBOX_OK;
    uint64_t pruned; /* Up to four for each one added, so as to catch up after a burst. */
    return prune(inbox, record->applied_ms, inbox->keep_ms, (uint64_t)4 * STEP, &pruned);
}

status weir_inbox_prune(weir_inbox *inbox, uint64_t age_ms, uint64_t *pruned) {
    uint64_t now_ms = clock_ms(CLOCK_REALTIME), count = 0;
    if (pruned) *pruned = 0;
    do {
        TRY(enter(inbox));
        status so_far = txn_begin(inbox, BEGIN_WRITE);
        if (!so_far) so_far = prune(inbox, now_ms, age_ms, PRUNED_PER_COMMIT, &count);
        so_far = txn_end(inbox, so_far);
        leave(inbox);
        TRY(so_far);
        if (pruned) *pruned += count;
        if (count == PRUNED_PER_COMMIT) give_way();
    } while (count == PRUNED_PER_COMMIT);
    return WEIR_INBOX_OK;
}

status weir_inbox_check(weir_inbox *inbox, uint64_t *stored) {
    if (stored) *stored = 0;
    TRY(enter(inbox));
    recent_clear(&inbox->recent); /* So that their rows are read again. */
    status so_far = txn_begin(inbox, BEGIN_READ);
    if (!so_far) so_far = index_check(inbox);
    struct record record;
    for (uint64_t number = inbox->state.pruned + 1; !so_far && number <= inbox->state.last; number++)
        so_far = record_get(inbox, number, &record);
    if (!so_far && stored) *stored = inbox->state.last - inbox->state.pruned;
    so_far = txn_end(inbox, so_far);
    leave(inbox);
    return so_far;
}
