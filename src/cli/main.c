#include <stdio.h>

#include "base/version.h"
#include "cli/cli.h"
#include "store/frame.h"

static const struct {
    const char *name;
    int (*run)(struct env *env, int argc, char **argv);
    const char *summary;
} subcommands[] = {
    {"serve", cli_serve, "run the broker"},
    {"check", cli_check, "verify a data folder, or save what is readable of a damaged one"},
};

int cli_fail(int status, const struct fault *fault) {
    fprintf(stderr, "weir: %s\n", fault->text);
    return status;
}

int cli_next_option(int argc, char **argv, const struct option *known, struct fault *fault) {
    int letter = getopt_long(argc, argv, ":h", known, NULL);
    if (letter == ':') fail(fault, "%s needs a value", argv[optind - 1]);
    if (letter == '?') fail(fault, "unknown option %s; try `weir %s --help`", argv[optind - 1], argv[0]);
    return letter == ':' ? '?' : letter;
}

static void print_usage(FILE *to) {
    fputs("usage: weir COMMAND [OPTION]...\n\n", to);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(to, "  %-8s%s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\n`weir COMMAND --help` says more, and `weir --version` which release this is.\n", to);
}

int main(int argc, char **argv) {
    slice word = slice_of(argc > 1 ? argv[1] : "");
    struct env env;
    env_init(&env);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        if (slice_is(word, subcommands[i].name)) return subcommands[i].run(&env, argc - 1, argv + 1);
    if (slice_is(word, "--version")) {
        printf("weir %s, data format %d\n", WEIR_VERSION, FORMAT_VERSION);
        return 0;
    }
    if (argc == 1 || slice_is(word, "--help") || slice_is(word, "-h") || slice_is(word, "help")) {
        print_usage(argc == 1 ? stderr : stdout);
        return argc == 1 ? EXIT_USAGE : 0;
    }
    struct fault fault;
    fail(&fault, "unknown command '%s'; try `weir --help`", argv[1]);
    return cli_fail(EXIT_USAGE, &fault);
}
