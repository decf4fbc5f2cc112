/* sharing.c: threads and processes on one file. */
#include <pthread.h>
#include <signal.h>

#include "fixture.h"

enum { RACERS = 6, IDS = 3000 };

struct racer {
    pthread_t thread;
    weir_inbox *shared;
    int number, applied;
    bool failed;
};

/* Each starts at another place, and goes round all the ids. */
static void *race(void *context) {
    struct racer *racer = context;
    weir_inbox *inbox = racer->shared;
    if (!inbox) inbox = open_with(racer->number % 2 ? "link.db" : PATH, (weir_inbox_options){0});
    int batch = 5 + 20 * racer->number, start = racer->number / 2 * 100;
    racer->failed = apply_range(inbox, start, IDS, batch, &racer->applied) ||
                    apply_range(inbox, 0, start, batch, &racer->applied) || find_number(inbox, 0) ||
                    weir_inbox_prune(inbox, 3600000, NULL) || weir_inbox_check(inbox, NULL);
    if (racer->failed) fprintf(stderr, "%s\n", weir_inbox_error());
    if (!racer->shared) weir_inbox_close(inbox);
    return NULL;
}

static void assert_each_done_once(int count) {
    assert_int_equal(sql("SELECT count(*) FROM done"), count);
    assert_int_equal(sql("SELECT count(DISTINCT id) FROM done"), count);
}

static void race_threads(weir_inbox *shared) {
    assert_int_equal(symlink(PATH, "link.db"), 0);
    struct racer racers[RACERS];
    for (int i = 0; i < RACERS; i++) {
        racers[i] = (struct racer){.shared = shared, .number = i};
        assert_int_equal(pthread_create(&racers[i].thread, NULL, race, &racers[i]), 0);
    }
    int applied = 0, failed = 0;
    for (int i = 0; i < RACERS; i++) {
        pthread_join(racers[i].thread, NULL);
        applied += racers[i].applied;
        failed += racers[i].failed;
    }
    assert_int_equal(failed, 0);
    assert_int_equal(applied, IDS);
    assert_each_done_once(IDS);
}

static void threads_with_one_handle_apply_each_event_once(void **state) {
    (void)state;
    weir_inbox *inbox = open_inbox();
    race_threads(inbox);
    weir_inbox_close(inbox);
}

static void threads_that_create_the_file_together_apply_each_event_once(void **state) {
    (void)state;
    race_threads(NULL);
}

static void processes_that_create_the_file_together_apply_each_event_once(void **state) {
    (void)state;
    assert_int_equal(symlink(PATH, "link.db"), 0);
    pid_t children[RACERS];
    for (int i = 0; i < RACERS; i++) {
        if ((children[i] = fork())) continue;
        struct racer racer = {.number = i};
        race(&racer);
        _exit(racer.failed);
    }
    for (int i = 0; i < RACERS; i++) assert_int_equal(ending_of(children[i]), 0);
    assert_each_done_once(IDS);
}

static void a_process_killed_at_any_moment_loses_nothing_that_returned(void **state) {
    (void)state;
    int returned = 0;
    for (unsigned round = 0; round < 25; round++) {
        int progress[2];
        assert_int_equal(pipe(progress), 0);
        pid_t child = fork();
        if (!child) {
            weir_inbox *inbox = open_with(PATH, (weir_inbox_options){0});
            for (int applied = 0; !apply_range(inbox, returned, returned + 100, 100, &applied);)
                if (returned += 100, write(progress[1], &returned, sizeof returned) < 0) break;
            _exit(1);
        }
        close(progress[1]);
        if (round % 5) assert_int_equal(read(progress[0], &returned, sizeof returned), sizeof returned);
        usleep(round * 170);
        kill(child, SIGKILL);
        assert_int_equal(ending_of(child), -SIGKILL);
        while (read(progress[0], &returned, sizeof returned) > 0) continue;
        close(progress[0]);
    }
    weir_inbox *inbox = open_inbox();
    assert_int_equal(fill(inbox, 0, returned), 0);
    fill(inbox, returned, returned + 100);
    assert_each_done_once(returned + 100);
    weir_inbox_close(inbox);
}

static void a_forked_child_is_refused_what_its_parent_had_open(void **state) {
    (void)state;
    weir_inbox *inbox = open_inbox(), *own;
    pid_t child = fork();
    if (!child)
        _exit(weir_inbox_apply(inbox, &EVENT("0", ""), note, NULL, NULL) != WEIR_INBOX_MISUSE ||
              weir_inbox_close(inbox) != WEIR_INBOX_MISUSE || weir_inbox_open(PATH, NULL, &own) != WEIR_INBOX_MISUSE ||
              !strstr(weir_inbox_error(), "fork") || weir_inbox_open("other.db", NULL, &own));
    assert_int_equal(ending_of(child), 0);
    assert_int_equal(fill(inbox, 0, 1), 1);
    weir_inbox_close(inbox);
}

static int run_command(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    pid_t child = fork();
    if (!child) _exit(execlp(event->payload, event->payload, NULL));
    return ending_of(child) || note(txn, &EVENT("ran", ""), context);
}

static void an_effect_may_run_a_command(void **state) {
    (void)state;
    weir_inbox *inbox = open_inbox();
    assert_int_equal(weir_inbox_apply(inbox, &EVENT("a", "false"), run_command, NULL, NULL), WEIR_INBOX_FAILED);
    assert_ok(weir_inbox_apply(inbox, &EVENT("a", "true"), run_command, NULL, NULL));
    assert_each_done_once(1);
    weir_inbox_close(inbox);
}

static void a_writer_holds_up_applying_but_not_finding(void **state) {
    (void)state;
    weir_inbox *inbox = open_with(PATH, (weir_inbox_options){.wait_ms = 20});
    fill(inbox, 0, 1);
    sqlite3 *writer;
    assert_false(sqlite3_open(PATH, &writer) || sqlite3_exec(writer, "BEGIN IMMEDIATE", NULL, NULL, NULL));
    assert_ok(find_number(inbox, 0));
    assert_fails(weir_inbox_apply(inbox, &EVENT("1", ""), note, NULL, NULL), WEIR_INBOX_BUSY, "20 ms");
    sqlite3_close(writer);
    assert_int_equal(fill(inbox, 0, 2), 1);
    weir_inbox_close(inbox);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(threads_with_one_handle_apply_each_event_once),
        TEST(threads_that_create_the_file_together_apply_each_event_once),
        TEST(processes_that_create_the_file_together_apply_each_event_once),
        TEST(a_process_killed_at_any_moment_loses_nothing_that_returned),
        TEST(a_forked_child_is_refused_what_its_parent_had_open),
        TEST(an_effect_may_run_a_command),
        TEST(a_writer_holds_up_applying_but_not_finding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
