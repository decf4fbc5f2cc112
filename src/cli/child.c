#include "cli/child.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/bodies.h"

enum { VARIABLE_MAX = 64 << 10 }; /* The system refuses a program whose variables are much longer. */

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    if (number) sigaddset(&set, number);
    return set;
}

void children_prepare(void) {
    sigset_t ended = only(SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &ended, NULL);
}

void children_await(uint64_t ms) {
    sigset_t ended = only(SIGCHLD);
    sigtimedwait(&ended, NULL, &(struct timespec){(time_t)(ms / 1000), (long)(ms % 1000) * 1000000});
}

static void set_variable(const char *name, const char *value) {
    setenv(name, strlen(value) <= VARIABLE_MAX ? value : "", true);
}

static void describe(const struct cli *cli, const struct errand *errand) {
    char number[24];
    set_variable("WEIR_TOPIC", cli->args[0]);
    set_variable("WEIR_ID", errand->id.data);
    set_variable("WEIR_KEY", text_at(errand->message, "key"));
    snprintf(number, sizeof number, "%" PRIu64, number_at(errand->message, "deliveries"));
    set_variable("WEIR_ATTEMPT", number);
}

static int spawn(char **command, int input, pid_t *child) {
    sigset_t none = only(0), broken_pipe = only(SIGPIPE);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &broken_pipe);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    int error = posix_spawnp(child, command[0], &actions, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* The body is a file in memory, so a command that does not read it holds nothing up. */
bool child_start(struct cli *cli, const struct errand *errand, pid_t *child) {
    int input = memfd_create("body", MFD_CLOEXEC);
    describe(cli, errand);
    bool is_ready = input >= 0 && write_all(input, errand->body) && lseek(input, 0, SEEK_SET) == 0;
    int error = is_ready ? spawn(cli->args + 1, input, child) : errno;
    if (input >= 0) close(input);
    return error == 0 || fail(&cli->fault, "cannot run %s: %s", cli->args[1], strerror(error));
}

bool child_has_ended(pid_t child, struct errand *errand) {
    int status;
    if (waitpid(child, &status, WNOHANG) != child) return false;
    if (status != 0) errand->result = FAILED;
    if (WIFSIGNALED(status))
        fail(&errand->why, "ended by signal %d", WTERMSIG(status));
    else if (status != 0)
        fail(&errand->why, "exit status %d", WEXITSTATUS(status));
    return true;
}

void child_kill(pid_t child) {
    kill(-child, SIGKILL);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
}
