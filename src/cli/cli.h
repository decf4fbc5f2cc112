/* cli.h: the subcommands of `weir`. Each is described once; its parsing, help, manual and completion follow. */
#pragma once

#include "base/buf.h"

enum { EXIT_TROUBLE = 1, EXIT_USAGE = 2, ANY_NUMBER = INT32_MAX };

struct cli;

struct cli_option {
    const char *name;  /* A table ends with a row that has none. */
    const char *value; /* NULL for a switch. The shell completes FILE, DIR, TOPIC and choices such as a|b. */
    const char *help;
    char letter;
};

/* Sets of options that several subcommands share. */
enum {
    TAKES_URL = 1, /* --url and --ca-file */
    TAKES_NAMESPACE = 2,
    TAKES_JSON = 4,
    CLIENT = TAKES_URL | TAKES_NAMESPACE | TAKES_JSON,
};

struct subcommand {
    const char *name;      /* One word, or two as in "dlq list". A table ends with a row that has none. */
    const char *arguments; /* As the usage line shows them. The shell completes the first as it does a value. */
    size_t fewest, most;
    bool (*run)(struct cli *cli); /* If false, `fault` is printed, unless it is empty. */
    unsigned shares;
    const char *summary;
    const char *about;    /* A paragraph a line. It is wrapped when shown. */
    const char *examples; /* One a line. */
    const struct cli_option *options;
};

struct cli_given {
    const struct cli_option *option;
    const char *value;
};

/* One run of a subcommand. */
struct cli {
    struct env *env;
    const struct subcommand *command;
    char **args; /* What is no option. NULL follows the last. */
    size_t arg_count;
    struct buf given; /* Of struct cli_given, in order. */
    struct fault fault;
    bool is_misused;
    struct api *api; /* Made by the first request. */
};

/* commands.c */
const struct subcommand *cli_next(const struct subcommand *command); /* The first after NULL; NULL at the end. */
const struct subcommand *cli_lookup(char **words, size_t *used);     /* NULL follows the last word. */
slice cli_family(const struct subcommand *command);                  /* Its first word. */

/* options.c. A bad value is a misuse; read all, then look at `is_misused`. The last of a repeated option counts. */
const struct cli_option *option_at(const struct subcommand *command, size_t index); /* NULL past the last. */
bool cli_parse(struct cli *cli, int argc, char **argv);
bool cli_misuse(struct cli *cli, const char *format, ...) PRINTF_LIKE(2);      /* Keeps the first. Returns false. */
const char *cli_text(const struct cli *cli, const char *name);                 /* NULL if it is absent. */
const char *cli_each(const struct cli *cli, const char *name, size_t *cursor); /* From 0, until NULL. */
uint64_t cli_number(struct cli *cli, const char *name, uint64_t fallback, uint64_t lowest, uint64_t highest);
uint64_t cli_size(struct cli *cli, const char *name, uint64_t fallback, uint64_t lowest, uint64_t highest);
uint64_t cli_duration_ms(struct cli *cli, const char *name, uint64_t fallback, uint64_t lowest, uint64_t highest);
bool cli_excludes(struct cli *cli, const char *name, const char *other); /* A misuse if both are given. */

static inline bool cli_flag(const struct cli *cli, const char *name) { return cli_text(cli, name) != NULL; }

/* help.c */
void help_overview(slice family); /* Of all, if `family` is empty. */
void help_command(const struct subcommand *command);

/* stop.c. The first SIGINT, SIGTERM or SIGHUP then only interrupts a system call, and a closed pipe is EPIPE. */
void stop_gently(void);
bool stop_is_asked(void);
bool cli_may_go_on(struct cli *cli); /* If a stop is asked, that is its fault. */
void stop_as_asked(void);            /* Ends the process by that signal, if one came. */
