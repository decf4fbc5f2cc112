#include <errno.h>
#include <stdio.h>

#include "base/version.h"
#include "cli/api.h"
#include "store/frame.h"

static bool asks_for_help(const char *word) { return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0); }

/* For a line that names no subcommand, or only the first of its two words. */
static bool explain(struct cli *cli, char **words) {
    struct buf members = {0};
    for (const struct subcommand *command = NULL; words[0] && (command = cli_next(command));)
        if (slice_equal(cli_family(command), slice_of(words[0])))
            buf_printf(cli->env, &members, "%s%s", members.data ? "," : "", strchr(command->name, ' '));
    if (!words[0] || asks_for_help(words[0])) {
        help_overview(S(""));
        cli->is_misused = !words[0];
    } else if (strcmp(words[0], "--version") == 0) {
        printf("weir %s, data format %d\n", WEIR_VERSION, FORMAT_VERSION);
    } else if (members.data && asks_for_help(words[1])) {
        help_overview(slice_of(words[0]));
    } else if (members.data) {
        cli_misuse(cli, "%s must be followed by one of:%s", words[0], members.data);
    } else if (words[0][0] == '-') {
        cli_misuse(cli, "the command comes first, then its options; try `weir --help`");
    } else {
        cli_misuse(cli, "unknown command '%s'; try `weir --help`", words[0]);
    }
    buf_free(cli->env, &members);
    return !cli->is_misused;
}

static bool run(struct cli *cli, int argc, char **argv) {
    size_t used;
    cli->command = cli_lookup(argv + 1, &used);
    if (!cli->command) return explain(cli, argv + 1);
    if (!cli_parse(cli, argc - (int)used, argv + used)) return false;
    if (!cli_flag(cli, "help")) return cli->command->run(cli);
    help_command(cli->command);
    return true;
}

int main(int argc, char **argv) {
    struct env env;
    env_init(&env);
    struct cli cli = {&env};
    bool done = run(&cli, argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && done)
        done = fail(&cli.fault, "cannot write to standard output: %s", strerror(errno));
    if (!done && cli.fault.text[0]) fprintf(stderr, "weir: %s\n", cli.fault.text);
    api_close(&cli);
    buf_free(&env, &cli.given);
    mem_free(&env, cli.args);
    if (!done) stop_as_asked();
    return done ? 0 : cli.is_misused ? EXIT_USAGE : EXIT_TROUBLE;
}
