/* options.c: a subcommand's options and arguments. */
#include <getopt.h>
#include <stdio.h>

#include "base/quantity.h"
#include "cli/cli.h"

enum { OPTIONS_MAX = 32, FIRST_LONG = 256, NO_OPTION = 1 };

static const struct {
    unsigned set;
    struct cli_option option;
} shared[] = {
    {TAKES_JSON, {"json", NULL, "print JSON, one object a line"}},
    {TAKES_NAMESPACE, {"namespace", "NAME", "the namespace, or virtual host ($WEIR_NAMESPACE, or default)"}},
    {TAKES_URL, {"url", "URL", "the broker's HTTP address ($WEIR_URL, or http://127.0.0.1:8080)"}},
    {TAKES_URL, {"ca-file", "FILE", "the certificates to trust for https ($WEIR_CA_FILE, or the system's)"}},
    {0, {"help", NULL, "show this help", 'h'}},
};

const struct cli_option *option_at(const struct subcommand *command, size_t index) {
    for (const struct cli_option *option = command->options; option && option->name; option++)
        if (index-- == 0) return option;
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        if ((command->shares & shared[i].set) == shared[i].set && index-- == 0) return &shared[i].option;
    return NULL;
}

bool cli_misuse(struct cli *cli, const char *format, ...) {
    struct fault cause;
    if (cli->is_misused) return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    cli->is_misused = true;
    return fail(&cli->fault, "%s", cause.text);
}

static bool check_count(struct cli *cli) {
    const struct subcommand *command = cli->command;
    if (cli->arg_count > command->most)
        return cli_misuse(cli, "unexpected argument '%s'; try `weir %s --help`", cli->args[command->most],
                          command->name);
    return cli->arg_count >= command->fewest ||
           cli_misuse(cli, "%s needs %s; try `weir %s --help`", command->name, command->arguments, command->name);
}

bool cli_parse(struct cli *cli, int argc, char **argv) {
    struct option known[OPTIONS_MAX + 1] = {0};
    char letters[2 * OPTIONS_MAX + 3] = "-:", *end = letters + 2;
    const struct cli_option *option;
    for (int i = 0; (option = option_at(cli->command, (size_t)i)); i++) {
        assert(i < OPTIONS_MAX);
        known[i] = (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                                   option->letter ? option->letter : FIRST_LONG + i};
        if (option->letter) *end++ = option->letter;
        if (option->letter && option->value) *end++ = ':';
    }
    cli->args = mem_zalloc(cli->env, (size_t)argc * sizeof *cli->args);
    for (int code, at = 1; (code = getopt_long(argc, argv, letters, known, NULL)) != -1; at = optind) {
        if (code == ':') return cli_misuse(cli, "%s needs a value", argv[at]);
        if (code == '?')
            return cli_misuse(cli, "unknown option %s; try `weir %s --help`", argv[at], cli->command->name);
        if (code == NO_OPTION) cli->args[cli->arg_count++] = optarg;
        for (size_t i = 0; known[i].name; i++)
            if (known[i].val == code)
                BUF_PUSH(cli->env, &cli->given, struct cli_given, {option_at(cli->command, i), optarg ? optarg : ""});
    }
    while (optind < argc) cli->args[cli->arg_count++] = argv[optind++];
    return cli_flag(cli, "help") || check_count(cli);
}

const char *cli_each(const struct cli *cli, const char *name, size_t *cursor) {
    while (*cursor < BUF_COUNT(&cli->given, struct cli_given)) {
        const struct cli_given *given = &BUF_ITEMS(&cli->given, struct cli_given)[(*cursor)++];
        if (strcmp(given->option->name, name) == 0) return given->value;
    }
    return NULL;
}

const char *cli_text(const struct cli *cli, const char *name) {
    const char *last = NULL, *value;
    for (size_t cursor = 0; (value = cli_each(cli, name, &cursor));) last = value;
    return last;
}

static uint64_t read_quantity(struct cli *cli, const char *name, uint64_t fallback, struct bounds bounds) {
    const char *text = cli_text(cli, name);
    char dashed[64];
    struct fault fault;
    uint64_t value;
    snprintf(dashed, sizeof dashed, "--%s", name);
    if (!text) return fallback;
    if (quantity_parse(bounds, slice_of(dashed), slice_of(text), &value, &fault)) return value;
    cli_misuse(cli, "%s", fault.text);
    return fallback;
}

uint64_t cli_number(struct cli *cli, const char *name, uint64_t fallback, uint64_t lowest, uint64_t highest) {
    return read_quantity(cli, name, fallback, (struct bounds){&quantity_number, lowest, highest});
}

uint64_t cli_size(struct cli *cli, const char *name, uint64_t fallback, uint64_t lowest, uint64_t highest) {
    return read_quantity(cli, name, fallback, (struct bounds){&quantity_size, lowest, highest});
}

uint64_t cli_duration_ms(struct cli *cli, const char *name, uint64_t fallback, uint64_t lowest, uint64_t highest) {
    return read_quantity(cli, name, fallback, (struct bounds){&quantity_duration, lowest, highest});
}

bool cli_excludes(struct cli *cli, const char *name, const char *other) {
    return !cli_flag(cli, name) || !cli_flag(cli, other) || cli_misuse(cli, "--%s cannot go with --%s", name, other);
}
