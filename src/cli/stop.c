/* stop.c: signals that ask a subcommand to finish what it holds. */
#include <signal.h>

#include "cli/cli.h"

static volatile sig_atomic_t asked_by;

static void on_signal(int number) { asked_by = number; }

void stop_gently(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction gentle = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND}, before;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        sigaction(numbers[i], NULL, &before);
        bool is_under_nohup = numbers[i] == SIGHUP && before.sa_handler == SIG_IGN;
        if (!is_under_nohup) sigaction(numbers[i], &gentle, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
}

bool stop_is_asked(void) { return asked_by != 0; }

bool cli_may_go_on(struct cli *cli) { return !asked_by || fail(&cli->fault, "interrupted"); }

void stop_as_asked(void) {
    if (asked_by) raise(asked_by);
}
