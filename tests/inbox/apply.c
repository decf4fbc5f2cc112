/* apply.c: outcomes, the rules for effects, and pruning. */
#include <signal.h>
#include <sys/resource.h>

#include "fixture.h"

static void a_repeat_gets_the_stored_result_and_another_payload_conflicts(void **state) {
    (void)state;
    weir_inbox *inbox = open_inbox();
    weir_inbox_outcome outcome;
    assert_int_equal(weir_inbox_find(inbox, &EVENT("a", "--1"), NULL), WEIR_INBOX_NEW);
    for (int round = 0; round < 3; round++) {
        assert_ok(weir_inbox_apply(inbox, &EVENT("a", "--1"), note, NULL, &outcome));
        assert_int_equal(outcome.applied, round == 0);
        assert_string_equal(outcome.result, "a");
        weir_inbox_release(&outcome, 1);
        if (round == 1) weir_inbox_close(inbox), inbox = open_inbox();
    }
    assert_ok(weir_inbox_find(inbox, &EVENT("a", "--1"), &outcome));
    assert_string_equal(outcome.result, "a");
    weir_inbox_release(&outcome, 1);
    assert_fails(weir_inbox_apply(inbox, &EVENT("a", "--2"), note, NULL, NULL), WEIR_INBOX_CONFLICT, "'a'");
    assert_fails(weir_inbox_find(inbox, &EVENT("a", ""), NULL), WEIR_INBOX_CONFLICT, "another payload");

    assert_ok(weir_inbox_apply(inbox, &(weir_inbox_event){"a\0\n", 3}, NULL, NULL, &outcome));
    assert_true(outcome.applied && !outcome.result && !outcome.result_size);
    assert_fails(weir_inbox_find(inbox, &(weir_inbox_event){"a\0\n", 3, "x", 1}, NULL), WEIR_INBOX_CONFLICT,
                 "a\\x00\\x0a");
    assert_int_equal(sql("SELECT count(*) FROM done"), 1);
    weir_inbox_close(inbox);
}

static int ignore_errors(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    if (note(txn, event, context)) sqlite3_exec(weir_inbox_db(txn), "INSERT INTO done VALUES ('!')", NULL, NULL, NULL);
    return 0;
}

static void a_bad_effect_leaves_nothing_and_spares_its_batch(void **state) {
    (void)state;
    static const struct {
        const char *payload, *words;
        weir_inbox_status status;
        weir_inbox_effect *effect;
    } cases[] = {
        {"nonsense", "syntax error", WEIR_INBOX_FAILED, note},
        {"INSERT OR FAIL INTO parent VALUES (7), (1)", "UNIQUE", WEIR_INBOX_FAILED, note},
        {"INSERT OR ROLLBACK INTO parent VALUES (1)", "UNIQUE", WEIR_INBOX_FAILED, note},
        {"INSERT OR ROLLBACK INTO parent VALUES (1)", "", WEIR_INBOX_FAILED, ignore_errors},
        {"INSERT INTO child VALUES (2)", "FOREIGN KEY", WEIR_INBOX_FAILED, note},
        {"COMMIT", "commit", WEIR_INBOX_MISUSE, ignore_errors},
        {"ROLLBACK", "roll back", WEIR_INBOX_MISUSE, ignore_errors},
        {"RELEASE weir_inbox", "weir_inbox", WEIR_INBOX_MISUSE, ignore_errors},
        {"DELETE FROM weir_inbox_records", "weir_inbox", WEIR_INBOX_MISUSE, note},
        {"DROP TABLE weir_inbox_buckets", "weir_inbox", WEIR_INBOX_MISUSE, note},
        {"CREATE TEMP TABLE WEIR_INBOX_records(a)", "weir_inbox", WEIR_INBOX_MISUSE, note},
        {"PRAGMA wal_autocheckpoint = 0", "pragma", WEIR_INBOX_MISUSE, note},
        {"ATTACH 'other.db' AS other", "attach", WEIR_INBOX_MISUSE, note},
    };
    weir_inbox *inbox = open_inbox();
    sql("CREATE TABLE parent(id INTEGER PRIMARY KEY)");
    sql("CREATE TABLE child(parent REFERENCES parent DEFERRABLE INITIALLY DEFERRED)");
    sql("INSERT INTO parent VALUES (1)");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        weir_inbox_event bad = EVENT("bad", cases[i].payload);
        weir_inbox_event events[] = {EVENT("a", ""), EVENT("a", ""), bad, EVENT("b", ""), bad, EVENT("c", "")};
        weir_inbox_outcome outcomes[COUNT_OF(events)];
        assert_fails(weir_inbox_apply_batch(inbox, events, COUNT_OF(events), cases[i].effect, NULL, outcomes),
                     cases[i].status, cases[i].words);
        for (size_t at = 0; at < COUNT_OF(events); at++) {
            bool is_bad = at == 2 || at == 4;
            assert_int_equal(outcomes[at].status, is_bad ? cases[i].status : WEIR_INBOX_OK);
            assert_int_equal(outcomes[at].applied, !is_bad && at != 1);
            assert_true(!outcomes[at].error == !is_bad && !outcomes[at].result == is_bad);
        }
        weir_inbox_release(outcomes, COUNT_OF(events));
        assert_true(sql("SELECT group_concat(id, '') = 'abc' FROM done"));
        assert_int_equal(sql("SELECT (SELECT count(*) FROM parent) + (SELECT count(*) FROM child)"), 1);
        assert_int_equal(weir_inbox_find(inbox, &bad, NULL), WEIR_INBOX_NEW);

        uint64_t pruned;
        assert_ok(weir_inbox_prune(inbox, 0, &pruned));
        assert_int_equal(pruned, 3);
        sql("DELETE FROM done");
    }
    weir_inbox_close(inbox);
}

static int leave_statements_open(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    (void)event, (void)context;
    for (int i = 0; i < 100; i++) {
        char text[64];
        snprintf(text, sizeof text, "INSERT INTO done VALUES (%d) RETURNING id", i);
        if (sqlite3_step(weir_inbox_statement(txn, text)) != SQLITE_ROW) return 1;
    }
    return 0;
}

static void an_effect_has_the_rest_of_sqlite(void **state) {
    (void)state;
    weir_inbox *inbox = open_inbox();
    const char *script = "SAVEPOINT mine; DELETE FROM done; ROLLBACK TO mine; CREATE TABLE t(a); DROP TABLE t;"
                         "CREATE VIRTUAL TABLE words USING fts5(a); INSERT INTO words VALUES ('x y');"
                         "SELECT * FROM words('x'); PRAGMA table_info(done); SELECT * FROM weir_inbox_records";
    assert_ok(weir_inbox_apply(inbox, &EVENT("a", script), note, NULL, NULL));
    assert_ok(weir_inbox_apply(inbox, &EVENT("b", ""), leave_statements_open, NULL, NULL));
    assert_int_equal(sql("SELECT count(*) FROM done"), 101);
    weir_inbox_close(inbox);
}

static int reenter(weir_inbox_txn *txn, const weir_inbox_event *event, void *inbox) {
    weir_inbox *second;
    assert_fails(weir_inbox_apply(inbox, event, NULL, NULL, NULL), WEIR_INBOX_MISUSE, "cannot call");
    assert_fails(weir_inbox_find(inbox, event, NULL), WEIR_INBOX_MISUSE, "cannot call");
    assert_fails(weir_inbox_prune(inbox, 0, NULL), WEIR_INBOX_MISUSE, "cannot call");
    assert_fails(weir_inbox_open(PATH, NULL, &second), WEIR_INBOX_MISUSE, "cannot call");
    assert_fails(weir_inbox_close(inbox), WEIR_INBOX_MISUSE, "cannot call");
    return note(txn, event, NULL);
}

static int two_statements(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    (void)event, (void)context;
    assert_null(weir_inbox_statement(txn, "SELECT 1; SELECT 2"));
    return 0;
}

static int large_result(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    (void)context;
    weir_inbox_set_result(txn, event->payload, event->payload_size);
    return 0;
}

static void wrong_calls_are_refused(void **state) {
    (void)state;
    weir_inbox *inbox = open_inbox(), *other;
    assert_ok(weir_inbox_apply(inbox, &EVENT("a", ""), reenter, inbox, NULL));
    assert_fails(weir_inbox_apply(inbox, &EVENT("b", ""), two_statements, NULL, NULL), WEIR_INBOX_MISUSE,
                 "one statement");
    assert_fails(weir_inbox_apply(inbox, &EVENT("", ""), note, NULL, NULL), WEIR_INBOX_MISUSE, "no id");
    assert_fails(weir_inbox_apply(NULL, &EVENT("b", ""), note, NULL, NULL), WEIR_INBOX_MISUSE, "NULL");

    static char zeroes[WEIR_INBOX_RESULT_MAX + 1];
    weir_inbox_event large = {zeroes, WEIR_INBOX_ID_MAX + 1, zeroes, sizeof zeroes};
    assert_fails(weir_inbox_apply(inbox, &large, large_result, NULL, NULL), WEIR_INBOX_MISUSE, "4096");
    large.id_size--;
    assert_fails(weir_inbox_apply(inbox, &large, large_result, NULL, NULL), WEIR_INBOX_MISUSE, "16 MiB");
    large.payload_size--;
    assert_ok(weir_inbox_apply(inbox, &large, large_result, NULL, NULL));

    assert_fails(weir_inbox_open(":memory:", NULL, &other), WEIR_INBOX_MISUSE, "path of a file");
    assert_fails(weir_inbox_open("file:a?nolock=1", NULL, &other), WEIR_INBOX_MISUSE, "path of a file");
    assert_fails(weir_inbox_open("no/such", NULL, &other), WEIR_INBOX_SYSTEM, "no/such: No such file");
    assert_fails(weir_inbox_open(PATH, &(weir_inbox_options){"CREATE"}, &other), WEIR_INBOX_FAILED, "incomplete");
    assert_int_equal(link(PATH, "hard.db"), 0);
    assert_fails(weir_inbox_open("hard.db", NULL, &other), WEIR_INBOX_MISUSE, "hard links");
    assert_null(other);
    assert_int_equal(unlink(PATH), 0);
    assert_fails(weir_inbox_apply(inbox, &EVENT("b", ""), note, NULL, NULL), WEIR_INBOX_SYSTEM, "deleted");
    weir_inbox_close(inbox);
}

static void a_full_disk_applies_nothing_and_the_handle_goes_on(void **state) {
    (void)state;
    weir_inbox *inbox = open_inbox();
    fill(inbox, 0, 100);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max});
    int applied = 0;
    weir_inbox_status status = apply_range(inbox, 100, 1100, 1000, &applied);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(status, WEIR_INBOX_SYSTEM);
    assert_int_equal(applied, 0);
    assert_int_equal(fill(inbox, 0, 1100), 1000);
    assert_int_equal(sql("SELECT count(*) FROM done"), 1100);
    weir_inbox_close(inbox);
}

/* So many that some share a hash, and that a sweep takes many steps. */
static void every_id_is_remembered_until_it_is_pruned(void **state) {
    (void)state;
    enum { IDS = 200000 };
    weir_inbox *inbox = open_inbox(), *other = open_inbox();
    for (int from = 0; from < IDS; from += IDS / 8)
        assert_int_equal(fill(from % 3 ? inbox : other, from, from + IDS / 8), IDS / 8);
    weir_inbox_close(inbox);
    inbox = open_inbox();
    assert_int_equal(fill(inbox, 0, IDS), 0);
    assert_in_range(sql("SELECT count(*) * 256 FROM weir_inbox_recent"), 0, IDS / 12);

    uint64_t count;
    assert_ok(weir_inbox_prune(inbox, UINT64_MAX, &count));
    assert_int_equal(count, 0);
    assert_ok(weir_inbox_prune(inbox, 0, &count));
    assert_int_equal(count, IDS);
    assert_int_equal(fill(other, 0, 15000), 15000);
    assert_ok(weir_inbox_check(inbox, &count));
    assert_int_equal(count, 15000);
    assert_in_range(sql("SELECT count(*) FROM weir_inbox_buckets"), 1, 70);
    weir_inbox_close(inbox);
    weir_inbox_close(other);
}

static void only_old_ids_are_pruned(void **state) {
    (void)state;
    weir_inbox *inbox = open_inbox();
    fill(inbox, 0, 300);
    usleep(1000000);
    fill(inbox, 300, 310);
    uint64_t pruned;
    assert_ok(weir_inbox_prune(inbox, 1000, &pruned));
    assert_int_equal(pruned, 300);
    assert_int_equal(find_number(inbox, 299), WEIR_INBOX_NEW);
    assert_ok(find_number(inbox, 300));
    weir_inbox_close(inbox);

    inbox = open_with(PATH, (weir_inbox_options){.keep_ms = 3600000});
    fill(inbox, 310, 600);
    assert_ok(find_number(inbox, 300));
    weir_inbox_close(inbox);
    inbox = open_with(PATH, (weir_inbox_options){.keep_ms = 1});
    usleep(2000);
    fill(inbox, 600, 900);
    assert_int_equal(find_number(inbox, 599), WEIR_INBOX_NEW);
    weir_inbox_close(inbox);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_repeat_gets_the_stored_result_and_another_payload_conflicts),
        TEST(a_bad_effect_leaves_nothing_and_spares_its_batch),
        TEST(an_effect_has_the_rest_of_sqlite),
        TEST(wrong_calls_are_refused),
        TEST(a_full_disk_applies_nothing_and_the_handle_goes_on),
        TEST(every_id_is_remembered_until_it_is_pruned),
        TEST(only_old_ids_are_pruned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
