/* commands.c: the table of subcommands, a family to a file, in the order in which help shows them. */
#include "cli/cli.h"

extern const struct subcommand serve_commands[];
extern const struct subcommand pub_commands[];
extern const struct subcommand sub_commands[];
extern const struct subcommand work_commands[];
extern const struct subcommand browse_commands[];
extern const struct subcommand topic_commands[];
extern const struct subcommand stats_commands[];
extern const struct subcommand explain_commands[];
extern const struct subcommand bench_commands[];
extern const struct subcommand backup_commands[];
extern const struct subcommand import_commands[];
extern const struct subcommand cluster_commands[];
extern const struct subcommand link_commands[];
extern const struct subcommand user_commands[];
extern const struct subcommand check_commands[];
extern const struct subcommand help_commands[];
extern const struct subcommand completion_commands[];

static const struct subcommand *const families[] = {
    serve_commands, pub_commands,     sub_commands,   work_commands,       browse_commands, topic_commands,
    stats_commands, explain_commands, bench_commands, backup_commands,     import_commands, cluster_commands,
    link_commands,  user_commands,    check_commands, completion_commands, help_commands,
};

const struct subcommand *cli_next(const struct subcommand *command) {
    bool is_next = !command;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct subcommand *row = families[i]; row->name; row++) {
            if (is_next) return row;
            is_next = row == command;
        }
    return NULL;
}

slice cli_family(const struct subcommand *command) { return (slice){command->name, strcspn(command->name, " ")}; }

const struct subcommand *cli_lookup(char **words, size_t *used) {
    for (const struct subcommand *command = NULL; words[0] && (command = cli_next(command));) {
        const char *second = strchr(command->name, ' ');
        *used = second ? 2 : 1;
        if (!slice_equal(cli_family(command), slice_of(words[0]))) continue;
        if (!second || (words[1] && strcmp(second + 1, words[1]) == 0)) return command;
    }
    return NULL;
}
