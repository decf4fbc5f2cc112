/* handle.c: opening and closing, and who may use a handle. */
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "inbox/inbox.h"

enum { DEFAULT_WAIT_MS = 60000, POLL_US = 500 };

#define SETTINGS                                                                                                    \
    "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST;" \
    "PRAGMA cell_size_check = ON; PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 4000;"                     \
    "PRAGMA journal_size_limit = 67108864"

/* SQLite notes in the process's memory which locks it holds. A forked child inherits the notes without the locks, and
 * so could lose commits even through a handle of its own. This list, inherited with them, gives that away. */
static LIST_HEAD(, weir_inbox) handles = LIST_HEAD_INITIALIZER(handles);
static pthread_mutex_t handles_mutex = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local bool inside_call;

uint64_t clock_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static status refuse_reentry(void) {
    return inside_call ? FAIL(WEIR_INBOX_MISUSE, "an effect cannot call an inbox") : WEIR_INBOX_OK;
}

status enter(weir_inbox *inbox) {
    if (!inbox) return FAIL(WEIR_INBOX_MISUSE, "the inbox is NULL");
    TRY(refuse_reentry());
    if (inbox->process != getpid()) return FAIL(WEIR_INBOX_MISUSE, "the inbox was opened before fork()");
    pthread_mutex_lock(&inbox->mutex);
    inside_call = true;
    return WEIR_INBOX_OK;
}

void leave(weir_inbox *inbox) {
    inside_call = false;
    pthread_mutex_unlock(&inbox->mutex);
}

void give_way(void) { usleep(2 * POLL_US); }

/* SQLite's own handler backs off to 100 ms, and so starves behind a worker that never rests. */
static int wait_for_writer(void *context, int attempts) {
    weir_inbox *inbox = context;
    uint64_t now_ms = clock_ms(CLOCK_MONOTONIC);
    if (attempts == 0) inbox->waiting_since_ms = now_ms;
    if (now_ms - inbox->waiting_since_ms >= inbox->wait_ms) return false;
    usleep(POLL_US);
    return true;
}

static status claim_file(weir_inbox *inbox) {
    struct stat file;
    if (stat(sqlite3_db_filename(inbox->db, "main"), &file) != 0) return FAIL(WEIR_INBOX_SYSTEM, "%m");
    if (!S_ISREG(file.st_mode)) return FAIL(WEIR_INBOX_MISUSE, "not a regular file");
    if (file.st_nlink > 1)
        return FAIL(WEIR_INBOX_MISUSE, "the file has hard links, and each name would get its own log: use a symlink");

    bool inherited = false;
    pthread_mutex_lock(&handles_mutex);
    inbox->device = file.st_dev;
    inbox->inode = file.st_ino;
    for (const weir_inbox *other = LIST_FIRST(&handles); other; other = LIST_NEXT(other, opened))
        inherited |= other->device == file.st_dev && other->inode == file.st_ino && other->process != inbox->process;
    pthread_mutex_unlock(&handles_mutex);
    return inherited ? FAIL(WEIR_INBOX_MISUSE, "the file was open during fork(): close it first, or exec")
                     : WEIR_INBOX_OK;
}

/* When two connections make this change at once, SQLite fails one without calling its busy handler. */
static status use_wal(weir_inbox *inbox) {
    uint64_t deadline_ms = clock_ms(CLOCK_MONOTONIC) + inbox->wait_ms;
    int code;
    while ((code = sqlite3_exec(inbox->db, "PRAGMA journal_mode = WAL", NULL, NULL, NULL)) == SQLITE_BUSY &&
           clock_ms(CLOCK_MONOTONIC) < deadline_ms)
        usleep(POLL_US);
    return from_sqlite(inbox, code);
}

static int run_schema(weir_inbox_txn *txn, const weir_inbox_event *event, void *schema) {
    (void)event;
    return sqlite3_exec(weir_inbox_db(txn), schema, NULL, NULL, NULL);
}

static status set_up(weir_inbox *inbox, const char *path, const char *schema) {
    if (sqlite3_open_v2(path, &inbox->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL)) {
        int cause = sqlite3_system_errno(inbox->db);
        return FAIL(WEIR_INBOX_SYSTEM, "%s", cause ? strerror(cause) : sqlite3_errmsg(inbox->db));
    }
    /* Closing deletes the log, which must stay as it is if it proves damaged. */
    sqlite3_db_config(inbox->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
    sqlite3_db_config(inbox->db, SQLITE_DBCONFIG_DEFENSIVE, true, NULL);
    sqlite3_busy_handler(inbox->db, wait_for_writer, inbox);
    effects_guard(inbox);
    TRY(claim_file(inbox));
    TRY(use_wal(inbox));
    TRY(from_sqlite(inbox, sqlite3_exec(inbox->db, SETTINGS "; BEGIN IMMEDIATE", NULL, NULL, NULL)));
    TRY(wal_check(inbox));
    sqlite3_db_config(inbox->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false, NULL);
    TRY(txn_end(inbox, tables_open(inbox)));

    status so_far = txn_begin(inbox, schema ? BEGIN_WRITE : BEGIN_READ);
    if (!so_far && schema) so_far = effect_run(inbox, run_schema, NULL, (void *)schema);
    return txn_end(inbox, so_far);
}

static void destroy(weir_inbox *inbox) {
    effects_close(inbox);
    for (size_t i = 0; i < QUERIES; i++) sqlite3_finalize(inbox->queries[i]);
    sqlite3_close_v2(inbox->db);
    recent_clear(&inbox->recent);
    pthread_mutex_lock(&handles_mutex);
    LIST_REMOVE(inbox, opened);
    pthread_mutex_unlock(&handles_mutex);
    pthread_mutex_destroy(&inbox->mutex);
    free(inbox);
}

status weir_inbox_open(const char *path, const weir_inbox_options *options, weir_inbox **opened) {
    if (!opened) return FAIL(WEIR_INBOX_MISUSE, "there is nowhere to put the inbox");
    *opened = NULL;
    TRY(refuse_reentry());
    if (!path || !*path || strcmp(path, ":memory:") == 0 || strncmp(path, "file:", strlen("file:")) == 0)
        return FAIL(WEIR_INBOX_MISUSE, "an inbox needs the path of a file, not a URI or memory");
    if (sodium_init() < 0) return FAIL(WEIR_INBOX_SYSTEM, "libsodium did not start");

    weir_inbox_options given = options ? *options : (weir_inbox_options){0};
    weir_inbox *inbox = malloc(sizeof *inbox);
    if (!inbox) return OUT_OF_MEMORY();
    *inbox = (weir_inbox){.mutex = PTHREAD_MUTEX_INITIALIZER,
                          .txn.inbox = inbox,
                          .keep_ms = given.keep_ms,
                          .wait_ms = given.wait_ms ? given.wait_ms : DEFAULT_WAIT_MS,
                          .process = getpid()};
    pthread_mutex_lock(&handles_mutex);
    LIST_INSERT_HEAD(&handles, inbox, opened);
    pthread_mutex_unlock(&handles_mutex);

    status failure = set_up(inbox, path, given.schema);
    if (failure) {
        destroy(inbox);
        return FAIL(failure, "cannot open the inbox %s: %s", show(slice_of(path)).text, weir_inbox_error());
    }
    *opened = inbox;
    return WEIR_INBOX_OK;
}

status weir_inbox_close(weir_inbox *inbox) {
    if (!inbox) return WEIR_INBOX_OK;
    TRY(enter(inbox));
    leave(inbox);
    destroy(inbox);
    return WEIR_INBOX_OK;
}
