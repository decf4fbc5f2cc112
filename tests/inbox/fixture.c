#include "fixture.h"

#include <ftw.h>

enum { BATCH_MAX = 1000 };

int enter_folder(void **state) {
    char *folder = *state = strdup("/tmp/weir-inbox-XXXXXX");
    return !folder || !mkdtemp(folder) || chdir(folder);
}

static int remove_file(const char *path, const struct stat *file, int type, struct FTW *where) {
    (void)file, (void)type, (void)where;
    return remove(path);
}

int leave_folder(void **state) {
    int failed = chdir("/") || nftw(*state, remove_file, 4, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

weir_inbox *open_with(const char *path, weir_inbox_options options) {
    weir_inbox *inbox;
    options.schema = "CREATE TABLE IF NOT EXISTS done(id)";
    if (weir_inbox_open(path, &options, &inbox)) fprintf(stderr, "%s\n", weir_inbox_error());
    return inbox;
}

weir_inbox *open_inbox(void) {
    weir_inbox *inbox = open_with(PATH, (weir_inbox_options){0});
    assert_non_null(inbox);
    return inbox;
}

int note(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    (void)context;
    sqlite3_stmt *insert = weir_inbox_statement(txn, "INSERT INTO done VALUES (?)");
    sqlite3_bind_text(insert, 1, event->id, (int)event->id_size, SQLITE_STATIC);
    return sqlite3_step(insert) != SQLITE_DONE || weir_inbox_set_result(txn, event->id, event->id_size) ||
           sqlite3_exec(weir_inbox_db(txn), event->payload, NULL, NULL, NULL);
}

weir_inbox_status apply_range(weir_inbox *inbox, int from, int to, int batch, int *applied) {
    char ids[BATCH_MAX][16];
    weir_inbox_event events[BATCH_MAX];
    weir_inbox_outcome outcomes[BATCH_MAX];
    weir_inbox_status status = WEIR_INBOX_OK;
    while (from < to && !status) {
        size_t count = 0;
        for (; count < (size_t)batch && from < to; count++) {
            snprintf(ids[count], sizeof *ids, "%d", from++);
            events[count] = EVENT(ids[count], "");
        }
        status = weir_inbox_apply_batch(inbox, events, count, note, NULL, outcomes);
        for (size_t i = 0; i < count; i++) {
            *applied += outcomes[i].applied;
            if (!outcomes[i].status && strcmp(outcomes[i].result, ids[i]) != 0) abort();
        }
        weir_inbox_release(outcomes, count);
    }
    return status;
}

int fill(weir_inbox *inbox, int from, int to) {
    int applied = 0;
    if (apply_range(inbox, from, to, BATCH_MAX, &applied)) fail_msg("%s", weir_inbox_error());
    return applied;
}

weir_inbox_status find_number(weir_inbox *inbox, int number) {
    char id[16];
    snprintf(id, sizeof id, "%d", number);
    return weir_inbox_find(inbox, &EVENT(id, ""), NULL);
}

int64_t sql(const char *text) {
    sqlite3 *db;
    sqlite3_stmt *statement;
    assert_int_equal(sqlite3_open(PATH, &db), SQLITE_OK);
    if (sqlite3_prepare_v2(db, text, -1, &statement, NULL)) fail_msg("%s: %s", text, sqlite3_errmsg(db));
    int64_t value = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : sqlite3_changes(db);
    assert_int_equal(sqlite3_finalize(statement), SQLITE_OK);
    sqlite3_close(db);
    return value;
}

int ending_of(pid_t child) {
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    return WIFEXITED(ending) ? WEXITSTATUS(ending) : -WTERMSIG(ending);
}
