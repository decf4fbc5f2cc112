/* fixture.h: each test runs in a new folder, on the inbox `inbox.db`, whose effects add rows to `done`. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir_inbox.h>

// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <cmocka.h>
// clang-format on

#define PATH "inbox.db"
#define EVENT(id, payload) ((weir_inbox_event){id, strlen(id), payload, strlen(payload)})
#define TEST(function) cmocka_unit_test_setup_teardown(function, enter_folder, leave_folder)
#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])

#define assert_ok(call) assert_int_equal(call, WEIR_INBOX_OK)
#define assert_fails(call, status, words)                                                         \
    do {                                                                                          \
        assert_int_equal(call, status);                                                           \
        if (!strstr(weir_inbox_error(), words)) fail_msg("the error is: %s", weir_inbox_error()); \
    } while (0)

int enter_folder(void **state);
int leave_folder(void **state);

weir_inbox *open_with(const char *path, weir_inbox_options options);
weir_inbox *open_inbox(void);

/* Adds the id to `done` and makes it the result. Then runs the payload as SQL, and fails if that does. */
weir_inbox_effect note;

/* Applies the events with the ids `from` to `to` - 1, and adds to *applied. Asserts nothing, so any thread may call. */
weir_inbox_status apply_range(weir_inbox *inbox, int from, int to, int batch, int *applied);
/* How many of those were applied. All must succeed. */
int fill(weir_inbox *inbox, int from, int to);
weir_inbox_status find_number(weir_inbox *inbox, int number);

/* Runs a statement on another connection, and returns its first value. */
int64_t sql(const char *text);
/* The exit status of a child, or minus its signal. */
int ending_of(pid_t child);
