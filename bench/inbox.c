/* inbox.c: how fast the inbox applies events with random ids as its history grows, beside a table keyed by the id.
 *
 *   inbox_bench weir|plain FILE EVENTS [BATCH]
 *
 * Adds EVENTS to what FILE holds, and prints the rate for each million. Each event has a UUID for its id and 100 bytes
 * of payload, and its effect updates one of 1,000 balances. Every batch is synced. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <weir_inbox.h>

#include "base/base.h"

enum { ID_SIZE = 36, PAYLOAD_SIZE = 100, BATCH_MAX = 10000, REPORT_EVERY = 1000000 };

#define SCHEMA "CREATE TABLE IF NOT EXISTS balances(account INTEGER PRIMARY KEY, total INTEGER);"
#define CREDIT "INSERT INTO balances VALUES (?, 1) ON CONFLICT DO UPDATE SET total = total + 1"

static struct message {
    char id[ID_SIZE + 1];
    uint16_t payload[PAYLOAD_SIZE / 2];
} messages[BATCH_MAX];
static weir_inbox_event events[BATCH_MAX];
static weir_inbox_outcome outcomes[BATCH_MAX];

static void require(bool holds, const char *why) {
    if (holds) return;
    fprintf(stderr, "inbox_bench: %s\n", why);
    exit(1);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void invent(size_t count) {
    unsigned char seed[randombytes_SEEDBYTES];
    randombytes_buf(seed, sizeof seed);
    randombytes_buf_deterministic(messages, count * sizeof *messages, seed);
    for (size_t i = 0; i < count; i++) {
        char *id = messages[i].id;
        for (size_t at = 0; at < ID_SIZE; at++) id[at] = "0123456789abcdef"[id[at] & 15];
        id[8] = id[13] = id[18] = id[23] = '-';
        events[i] = (weir_inbox_event){id, ID_SIZE, messages[i].payload, PAYLOAD_SIZE};
    }
}

static int credit_with(sqlite3_stmt *statement, const weir_inbox_event *event) {
    sqlite3_bind_int(statement, 1, *(const uint16_t *)event->payload % 1000);
    sqlite3_step(statement);
    return sqlite3_reset(statement);
}

static int credit(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    (void)context;
    return credit_with(weir_inbox_statement(txn, CREDIT), event);
}

static void apply_with_weir(weir_inbox *inbox, size_t count) {
    require(!weir_inbox_apply_batch(inbox, events, count, credit, NULL, outcomes), weir_inbox_error());
    for (size_t i = 0; i < count; i++) require(outcomes[i].applied, "a new event was not applied");
    weir_inbox_release(outcomes, count);
}

/* The usual inbox, with the same settings, and spared the checksums and the savepoint around each effect. */
static sqlite3 *open_plain(const char *path) {
    sqlite3 *db;
    const char *sql = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -8192;"
                      "PRAGMA wal_autocheckpoint = 4000; PRAGMA secure_delete = FAST;" SCHEMA
                      "CREATE TABLE IF NOT EXISTS seen(id BLOB PRIMARY KEY, fingerprint BLOB, at INTEGER)";
    require(!sqlite3_open(path, &db) && !sqlite3_exec(db, sql, NULL, NULL, NULL), "cannot open the file");
    return db;
}

static void apply_plainly(sqlite3 *db, size_t count) {
    sqlite3_stmt *insert, *effect;
    sqlite3_prepare_v2(db, "INSERT INTO seen VALUES (?, ?, unixepoch())", -1, &insert, NULL);
    sqlite3_prepare_v2(db, CREDIT, -1, &effect, NULL);
    require(!sqlite3_exec(db, "BEGIN IMMEDIATE", NULL, NULL, NULL), "cannot begin");
    for (size_t i = 0; i < count; i++) {
        unsigned char fingerprint[crypto_generichash_BYTES];
        crypto_generichash(fingerprint, sizeof fingerprint, events[i].payload, PAYLOAD_SIZE, NULL, 0);
        sqlite3_bind_blob(insert, 1, events[i].id, ID_SIZE, SQLITE_STATIC);
        sqlite3_bind_blob(insert, 2, fingerprint, sizeof fingerprint, SQLITE_STATIC);
        sqlite3_step(insert);
        require(!sqlite3_reset(insert) && !credit_with(effect, &events[i]), "cannot insert");
    }
    require(!sqlite3_exec(db, "COMMIT", NULL, NULL, NULL), "cannot commit");
    sqlite3_finalize(insert);
    sqlite3_finalize(effect);
}

int main(int argc, char **argv) {
    const char *usage = "usage: inbox_bench weir|plain FILE EVENTS [BATCH, up to 10000]";
    require(argc == 4 || argc == 5, usage);
    size_t total = strtoul(argv[3], NULL, 10), batch = argc == 5 ? strtoul(argv[4], NULL, 10) : 1000;
    require(batch && batch <= BATCH_MAX && (!strcmp(argv[1], "weir") || !strcmp(argv[1], "plain")), usage);
    require(sodium_init() >= 0, "libsodium did not start");

    double began = seconds(), slowest = 0;
    weir_inbox *inbox = NULL;
    sqlite3 *plain = strcmp(argv[1], "plain") == 0 ? open_plain(argv[2]) : NULL;
    if (!plain) require(!weir_inbox_open(argv[2], &(weir_inbox_options){SCHEMA}, &inbox), weir_inbox_error());
    printf("opened in %.1f ms\n", (seconds() - began) * 1e3);

    began = seconds();
    for (size_t done = 0, reported = 0; done < total;) {
        size_t count = MIN(batch, total - done);
        invent(count);
        double before = seconds();
        plain ? apply_plainly(plain, count) : apply_with_weir(inbox, count);
        double after = seconds();
        slowest = MAX(slowest, after - before);
        done += count;
        if (done - reported < REPORT_EVERY && done < total) continue;
        struct rusage usage_so_far;
        getrusage(RUSAGE_SELF, &usage_so_far);
        printf("%9zu added: %7.0f events/s, slowest batch %.1f ms, %ld MiB of memory\n", done,
               (double)(done - reported) / (after - began), slowest * 1e3, usage_so_far.ru_maxrss >> 10);
        fflush(stdout);
        reported = done, began = after, slowest = 0;
    }
    weir_inbox_close(inbox);
    sqlite3_close(plain);
    return 0;
}
