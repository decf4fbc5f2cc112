/* completion.c: the shells' scripts only ask `weir completion words`, which answers from the table of subcommands. */
#include <stdio.h>

#include "cli/api.h"

/* An answer is a word a line, each with a tab and its meaning; or else one of these, and the shell looks for itself. */
#define FILES ":files"
#define FOLDERS ":folders"

enum { TOPICS_OFFERED = 1000, TOPICS_PATIENCE_MS = 1000 };

static const char bash_script[] = "_weir() {\n"
                                  "    local line=${COMP_LINE:0:COMP_POINT} words found word\n"
                                  "    read -ra words <<<\"$line\"\n"
                                  "    [[ $line == *' ' ]] && words+=('')\n"
                                  "    mapfile -t found < <(\"$1\" completion words -- \"${words[@]:1}\" 2>/dev/null)\n"
                                  "    COMPREPLY=()\n"
                                  "    case ${found[0]} in\n"
                                  "    " FILES ") compopt -o default ;;\n"
                                  "    " FOLDERS ") compopt -o dirnames ;;\n"
                                  "    *) for word in \"${found[@]%%$'\\t'*}\"; do\n"
                                  "        printf -v word %q \"${word#\"${words[-1]%\"$2\"}\"}\"\n"
                                  "        COMPREPLY+=(\"$word\")\n"
                                  "    done ;;\n"
                                  "    esac\n"
                                  "}\n"
                                  "complete -F _weir weir\n";

static const char zsh_script[] =
    "#compdef weir\n"
    "_weir() {\n"
    "    local -a found\n"
    "    found=(${(f)\"$(${(Q)words[1]} completion words -- \"${(@Q)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
    "    case $found[1] in\n"
    "    " FILES ") compset -P '--*='; _files ;;\n"
    "    " FOLDERS ") compset -P '--*='; _files -/ ;;\n"
    "    *) found=(${${found//:/\\\\:}/$'\\t'/:}); _describe weir found ;;\n"
    "    esac\n"
    "}\n"
    "if [[ $funcstack[1] == _weir ]]; then _weir \"$@\"; else compdef _weir weir; fi\n";

static const char fish_script[] = "function __weir_words\n"
                                  "    set -l words (commandline -opc)\n"
                                  "    set -l word (commandline -ct)\n"
                                  "    set -l found (weir completion words -- $words[2..] \"$word\" 2>/dev/null)\n"
                                  "    switch \"$found[1]\"\n"
                                  "        case " FILES "\n"
                                  "            __fish_complete_path \"$word\"\n"
                                  "        case " FOLDERS "\n"
                                  "            __fish_complete_directories \"$word\"\n"
                                  "        case '*'\n"
                                  "            string join -- \\n $found\n"
                                  "    end\n"
                                  "end\n"
                                  "complete -c weir -f -a '(__weir_words)'\n";

struct typed {
    slice lead; /* Such as --url= */
    const char *rest;
};

static void offer(struct typed typed, slice word, const char *meaning) {
    size_t len = strlen(typed.rest);
    if (word.len < len || memcmp(word.ptr, typed.rest, len) != 0) return;
    for (size_t i = 0; i < word.len; i++)
        if ((uint8_t)word.ptr[i] < ' ') return;
    printf("%.*s%.*s%s%s\n", SHOWN(typed.lead), (int)word.len, word.ptr, *meaning ? "\t" : "", meaning);
}

static void offer_commands(struct typed typed, const char *family) {
    slice last = {0};
    for (const struct subcommand *command = NULL; (command = cli_next(command));) {
        slice first = cli_family(command);
        const char *second = strchr(command->name, ' ');
        if (!family && !slice_equal(first, last)) offer(typed, first, command->summary);
        if (family && second && slice_equal(first, slice_of(family)))
            offer(typed, slice_of(second + 1), command->summary);
        last = first;
    }
}

static void offer_topics(struct cli *cli, struct typed typed) {
    struct api *api = api_at(cli, "/v1/topics");
    json_t *topic;
    size_t i;
    api_query(api, "search", typed.rest);
    api_query_number(api, "limit", TOPICS_OFFERED);
    api->patience_ms = TOPICS_PATIENCE_MS;
    if (!api_call(api, "GET", NO_BODY)) return;
    json_array_foreach (json_object_get(api->json, "items"), i, topic)
        offer(typed, slice_of(text_at(topic, "name")), "");
}

static void offer_values(struct cli *cli, struct typed typed, const char *kinds) {
    kinds += *kinds == '[';
    slice kind = {kinds, strcspn(kinds, " ]")};
    if (slice_is(kind, "file") || slice_is(kind, "source")) puts(FILES);
    if (slice_is(kind, "dir")) puts(FOLDERS);
    if (slice_is(kind, "topic")) offer_topics(cli, typed);
    if (slice_is(kind, "command")) offer_commands(typed, NULL);
    if (!memchr(kind.ptr, '|', kind.len)) return;
    while (kind.len > 0) offer(typed, take_part(&kind, '|'), "");
}

/* The option that `word` names, if it takes a value. */
static const struct cli_option *valued_option(const struct subcommand *command, const char *word) {
    const struct cli_option *option;
    slice name = {word, strcspn(word, "=")};
    for (size_t i = 0; word[0] == '-' && (option = option_at(command, i)); i++)
        if (word[1] == '-' ? slice_equal(slice_after(name, 2), slice_of(option->name))
                           : name.len == 2 && word[1] == option->letter)
            return option->value ? option : NULL;
    return NULL;
}

static const char *argument_at(const struct subcommand *command, size_t place) {
    const char *kinds = command->arguments;
    for (; place > 0 && kinds; place--) kinds = strchr(kinds + 1, ' ');
    return kinds ? kinds + (*kinds == ' ') : "";
}

/* The options so far are kept in `cli`, so that topics come from the broker that the line names. */
static void offer_within(struct cli *cli, const struct subcommand *command, char **words, const char *last) {
    const struct cli_option *option, *waiting = NULL;
    size_t place = 0;
    for (; *words; words++) {
        const char *equals = strchr(*words, '=');
        if (strcmp(*words, "--") == 0) return (void)puts(FILES);
        option = waiting ? waiting : valued_option(command, *words);
        if (option && (waiting || equals))
            BUF_PUSH(cli->env, &cli->given, struct cli_given, {option, waiting ? *words : equals + 1});
        place += !waiting && **words != '-';
        waiting = waiting || equals ? NULL : option;
    }
    const char *equals = strchr(last, '=');
    if (waiting) {
        offer_values(cli, (struct typed){.rest = last}, waiting->value);
    } else if (equals && (option = valued_option(command, last))) {
        offer_values(cli, (struct typed){slice_between(last, equals + 1), equals + 1}, option->value);
    } else if (last[0] == '-') {
        for (size_t i = 0; (option = option_at(command, i)); i++)
            offer((struct typed){S("--"), last + strspn(last, "-")}, slice_of(option->name), option->help);
    } else {
        offer_values(cli, (struct typed){.rest = last}, argument_at(command, place));
    }
}

static bool run_completion(struct cli *cli) {
    static const struct {
        const char *shell, *script;
    } scripts[] = {{"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}};
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        if (cli->arg_count == 1 && strcmp(cli->args[0], scripts[i].shell) == 0)
            return fputs(scripts[i].script, stdout) >= 0;
    if (cli->arg_count == 1 || strcmp(cli->args[0], "words") != 0)
        return cli_misuse(cli, "completion takes one of bash, zsh and fish");

    char **words = cli->args + 1, *last = cli->args[cli->arg_count - 1];
    size_t used;
    cli->args[cli->arg_count - 1] = NULL;
    const struct subcommand *command = cli_lookup(words, &used);
    if (command) offer_within(cli, command, words + used, last);
    if (!command || !words[1]) offer_commands((struct typed){.rest = last}, words[0]); /* `links` is also a family. */
    return true;
}

const struct subcommand completion_commands[] = {
    {"completion", "bash|zsh|fish", 1, ANY_NUMBER, run_completion, .summary = "print a shell's completion script",
     .about = "Prints a script with which the shell completes commands, options, and the broker's topics.",
     .examples = "source <(weir completion bash)\n"
                 "weir completion zsh > \"${fpath[1]}/_weir\"\n"
                 "weir completion fish > ~/.config/fish/completions/weir.fish"},
    {0},
};
