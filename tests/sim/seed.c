#include "seed.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define FAILED "FAILED with seed %" PRIu64

static char last_words[64];

static void on_abort(int number) {
    (void)number;
    _exit(1 + (write(STDOUT_FILENO, last_words, strlen(last_words)) < 0));
}

void seed_note(uint64_t seed) {
    snprintf(last_words, sizeof last_words, FAILED "\n", seed);
    signal(SIGABRT, on_abort);
}

void seed_fail(uint64_t seed, const char *format, ...) {
    va_list args;
    va_start(args, format);
    printf(FAILED ": ", seed);
    vprintf(format, args);
    va_end(args);
    puts("");
    fflush(stdout);
    _exit(1);
}
