/* help.c: the table of subcommands as help and as a manual page. */
#include <stdio.h>

#include "base/text.h"
#include "base/version.h"
#include "cli/cli.h"

enum { PAGE_WIDTH = 100, HELP_COLUMN = 29 };

static const struct cli_option environment[] = {
    {"WEIR_URL", .help = "the broker's HTTP address, which may hold a login: https://USER:PASSWORD@HOST:8443"},
    {"WEIR_TOKEN", .help = "a token to log in with, unless the address holds a login"},
    {"WEIR_CA_FILE", .help = "the certificates to trust for https"},
    {"WEIR_NAMESPACE", .help = "the namespace"},
};

/* Goes on from `column`, and starts further lines at `indent`. */
static void print_wrapped(slice text, int column, int indent) {
    if (column > 0 && column >= indent) column = PAGE_WIDTH;
    for (int gap = indent - column; text.len > 0; gap = 1) {
        slice word = take_part(&text, ' ');
        if (column + MAX(gap, 0) + (int)word.len > PAGE_WIDTH) {
            putchar('\n');
            column = 0;
            gap = indent;
        }
        column += printf("%*s%.*s", gap, "", (int)word.len, word.ptr);
    }
    putchar('\n');
}

void help_overview(slice family) {
    puts("usage: weir COMMAND [OPTION]...\n");
    for (const struct subcommand *command = NULL; (command = cli_next(command));)
        if (family.len == 0 || slice_equal(family, cli_family(command)))
            printf("  %-18s%s\n", command->name, command->summary);
    puts("\nenvironment:");
    for (size_t i = 0; i < COUNT_OF(environment); i++)
        print_wrapped(slice_of(environment[i].help), printf("  %s", environment[i].name), 20);
    puts("\n`weir COMMAND --help` says more, and `weir --version` which release this is.");
}

void help_command(const struct subcommand *command) {
    const struct cli_option *option;
    printf("usage: weir %s [OPTION]...%s%s\n", command->name, *command->arguments ? " " : "", command->arguments);
    for (slice rest = slice_of(command->about); rest.len > 0; putchar('\n'))
        print_wrapped(take_part(&rest, '\n'), 0, 0);
    for (size_t i = 0; (option = option_at(command, i)); i++) {
        int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        column += printf("--%s %s", option->name, option->value ? option->value : "");
        print_wrapped(slice_of(option->help), column, HELP_COLUMN);
    }
    puts("\nexamples:");
    for (slice rest = slice_of(command->examples); rest.len > 0;) {
        slice line = take_part(&rest, '\n');
        printf("  %.*s\n", (int)line.len, line.ptr);
    }
}

static void roff(const char *before, slice text, const char *after) {
    printf("%s\\&", before);
    for (size_t i = 0; i < text.len; i++) switch (text.ptr[i]) {
        case '\\': fputs("\\e", stdout); break;
        case '-': fputs("\\-", stdout); break;
        case '\'': fputs("\\(aq", stdout); break;
        case '`': fputs("\\(ga", stdout); break;
        case '"': fputs("\\(dq", stdout); break;
        default: putchar(text.ptr[i]);
        }
    fputs(after, stdout);
}

static void manual_command(const struct subcommand *command) {
    const struct cli_option *option;
    roff(".SS \"weir ", slice_of(command->name), " ");
    roff("", slice_of(command->arguments), "\"\n");
    for (slice rest = slice_of(command->about); rest.len > 0;) {
        slice paragraph = take_part(&rest, '\n');
        roff("", paragraph, rest.len > 0 ? "\n.PP\n" : "\n");
    }
    for (size_t i = 0; (option = option_at(command, i)) && option->letter != 'h'; i++) {
        fputs(".TP\n", stdout);
        if (option->letter) printf("\\fB\\-%c\\fR, ", option->letter);
        roff("\\fB\\-\\-", slice_of(option->name), "\\fR");
        if (option->value) roff(" \\fI", slice_of(option->value), "\\fR");
        roff("\n", slice_of(option->help), "\n");
    }
    fputs(".PP\n.EX\n", stdout);
    for (slice rest = slice_of(command->examples); rest.len > 0;) roff("", take_part(&rest, '\n'), "\n");
    fputs(".EE\n", stdout);
}

static void manual(void) {
    puts(".TH WEIR 1 \"\" \"weir " WEIR_VERSION "\"\n"
         ".SH NAME\nweir \\- a message broker, and its client\n"
         ".SH SYNOPSIS\n.B weir\n.I COMMAND\n.RI [ OPTION ]...\n"
         ".SH COMMANDS");
    for (const struct subcommand *command = NULL; (command = cli_next(command));) manual_command(command);
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < COUNT_OF(environment); i++) {
        printf(".TP\n.B %s\n", environment[i].name);
        roff("", slice_of(environment[i].help), "\n");
    }
    puts(".SH EXIT STATUS\n0 if it was done, 1 if it failed, and 2 if the command line is wrong.");
}

static bool run_help(struct cli *cli) {
    size_t used;
    const struct subcommand *command = cli_lookup(cli->args, &used);
    slice family = slice_of(cli->args[0] ? cli->args[0] : "");
    bool is_known = family.len == 0;
    for (const struct subcommand *row = NULL; (row = cli_next(row));) is_known |= slice_equal(family, cli_family(row));
    if (!is_known) return cli_misuse(cli, "unknown command '%s'; try `weir --help`", cli->args[0]);
    if (cli_flag(cli, "man"))
        manual();
    else if (command)
        help_command(command);
    else
        help_overview(family);
    return true;
}

const struct subcommand help_commands[] = {
    {"help", "[COMMAND]", 0, 2, run_help, .summary = "explain a command, or print the manual page",
     .about = "Lists the commands, or explains one.",
     .examples = "weir help pub\n"
                 "weir help --man | man -l -",
     .options = (const struct cli_option[]){{"man", NULL, "print the whole manual page, as roff"}, {0}}},
    {0},
};
