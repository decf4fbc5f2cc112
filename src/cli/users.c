/* users.c: `weir user` and `weir token`. */
#include <sodium/utils.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/show.h"

static char *ask_twice(struct cli *cli) {
    const char *typed = getpass("Password: ");
    char *first = strdup(typed ? typed : "");
    const char *again = first ? getpass("Again: ") : NULL;
    if (again && strcmp(first, again) == 0) return first;
    free(first);
    fail(&cli->fault, "the two passwords differ");
    return NULL;
}

static char *read_line(struct cli *cli) {
    char *line = NULL;
    ssize_t len = getline(&line, &(size_t){0}, stdin);
    if (len > 0 && strlen(line) == (size_t)len) return line;
    free(line);
    fail(&cli->fault, "the password must come as one line of UTF-8 on standard input");
    return NULL;
}

/* Never from the command line, which other users of the machine can see. */
static bool add_password(struct cli *cli, json_t *body) {
    char *line = isatty(STDIN_FILENO) ? ask_twice(cli) : read_line(cli);
    if (!line) return false;
    slice text = slice_of(line);
    take_byte_order_mark(&text);
    bool is_text = json_object_set_new(body, "password", json_stringn(text.ptr, strcspn(text.ptr, "\r\n"))) == 0;
    sodium_memzero(line, strlen(line));
    free(line);
    return is_text || fail(&cli->fault, "the password must be UTF-8");
}

static bool send_user(struct api *api, const char *method, json_t *body, bool has_password) {
    if (body && (!has_password || add_password(api->cli, body))) return api_call_with(api, method, body);
    json_decref(body);
    return body ? false : cli_misuse(api->cli, "names must be UTF-8");
}

static bool run_add(struct cli *cli) {
    json_t *body = json_pack("{ss ss* so*}", "name", cli->args[0], "namespace", cli_text(cli, "namespace"), "admin",
                             cli_flag(cli, "admin") ? json_true() : NULL);
    struct api *api = api_at_broker(cli, "/v1/users");
    if (!send_user(api, "POST", body, !cli_flag(cli, "no-password"))) return false;
    if (json_is_true(json_at(api->json, "admin")))
        show_line("added the administrator %s", cli->args[0]);
    else
        show_line("added %s, who has no rights until `weir user grant`", cli->args[0]);
    return true;
}

static bool run_passwd(struct cli *cli) {
    return send_user(api_at_broker(cli, "/v1/users/%s", cli->args[0]), "PUT", json_object(), true);
}

static bool run_remove(struct cli *cli) {
    return api_call(api_at_broker(cli, "/v1/users/%s", cli->args[0]), "DELETE", NO_BODY);
}

static json_t *parse_rights(slice words) {
    json_t *rights = json_array();
    if (slice_is(words, "all")) words = S("read,write,configure");
    while (words.len > 0 && !slice_is(words, "none")) {
        slice word = take_part(&words, ',');
        json_array_append_new(rights, json_stringn_nocheck(word.ptr, word.len));
    }
    return rights;
}

static bool send_rights(struct api *api, const char *method, json_t *body) {
    if (!send_user(api, method, body, false)) return false;
    const json_t *ended = json_at(api->json, "ended");
    for (size_t i = 0; i < json_array_size(ended); i++) show_line("%s", json_string_value(json_array_get(ended, i)));
    return true;
}

static bool run_grant(struct cli *cli) {
    const char *user = cli->args[0], *pattern = cli->args[2];
    slice rights = slice_of(cli->args[1]);
    bool is_of_admin = slice_is(rights, "admin") || slice_is(rights, "no-admin");
    if (is_of_admin && (pattern || cli_flag(cli, "namespace") || cli_flag(cli, "regex")))
        return cli_misuse(cli, "%s is for the whole broker, so it takes no pattern, --namespace or --regex",
                          cli->args[1]);
    if (is_of_admin)
        return send_rights(api_at_broker(cli, "/v1/users/%s", user), "PUT",
                           json_pack("{sb}", "admin", slice_is(rights, "admin")));
    if (!pattern) return cli_misuse(cli, "name a pattern, in quotes; '*' is every name");
    json_t *body = json_pack("{ss ss* sb so}", "pattern", pattern, "namespace", cli_text(cli, "namespace"), "regex",
                             cli_flag(cli, "regex"), "rights", parse_rights(rights));
    return send_rights(api_at_broker(cli, "/v1/users/%s/grants", user), "POST", body);
}

static const struct column grant_columns[] = {
    {"USER", "user"}, {"NAMESPACE", "namespace"}, {"PATTERN", "pattern"}, {"RIGHTS", "words"}, {0},
};

static void add_row(struct sheet *sheet, json_t *user, const char *space, json_t *pattern, const char *words) {
    json_t *row = json_pack("{ss ss so ss}", "user", text_at(user, "name"), "namespace", space, "pattern", pattern,
                            "words", words);
    sheet_add(sheet, row);
    json_decref(row);
}

static void add_grant(struct sheet *sheet, json_t *user, json_t *grant) {
    char words[32] = "";
    const json_t *rights = json_at(grant, "rights");
    for (size_t i = 0; i < json_array_size(rights); i++)
        snprintf(words + strlen(words), sizeof words - strlen(words), "%s%.*s", i ? "," : "",
                 SHOWN(slice_of_json(json_array_get(rights, i))));
    const char *mark = json_is_true(json_at(grant, "regex")) ? "/" : "";
    add_row(sheet, user, text_at(grant, "namespace"), json_sprintf("%s%s%s", mark, text_at(grant, "pattern"), mark),
            words);
}

static bool add_user(void *context, json_t *user) {
    struct sheet *sheet = context;
    json_t *grants = json_at(user, "grants");
    if (cli_flag(sheet->cli, "json")) return sheet_add(sheet, user);
    if (json_is_true(json_at(user, "admin")))
        add_row(sheet, user, "*", json_string("*"), "admin");
    else if (json_array_size(grants) == 0)
        add_row(sheet, user, text_at(user, "namespace"), json_string("*"), "none");
    for (size_t i = 0; i < json_array_size(grants); i++) add_grant(sheet, user, json_array_get(grants, i));
    return true;
}

static bool run_list(struct cli *cli) {
    struct sheet sheet = {cli, grant_columns};
    return sheet_end(&sheet, api_each(api_at_broker(cli, "/v1/users"), UINT64_MAX, add_user, &sheet));
}

static bool run_token(struct cli *cli) {
    uint64_t ttl_ms = cli_duration_ms(cli, "expires", 0, 1, UINT64_C(1) << 48);
    if (cli->is_misused) return false;
    struct api *api = api_at_broker(cli, "/v1/users/%s/tokens", cli->args[0]);
    if (!api_call_with(api, "POST", ttl_ms ? json_pack("{sI}", "ttl_ms", (json_int_t)ttl_ms) : json_object()))
        return false;
    printf("%s\n", text_at(api->json, "token"));
    return true;
}

static const struct cli_option add_options[] = {
    {"admin", NULL, "give it every right, and the management of the broker"},
    {"namespace", "NAME", "where its STOMP and MQTT clients go, and its grants unless they say otherwise (default)"},
    {"no-password", NULL, "it logs in only with tokens or a certificate"},
    {0},
};

static const struct cli_option grant_options[] = {
    {"namespace", "PATTERN", "the namespaces in which it holds (the user's own)"},
    {"regex", NULL, "PATTERN is a regular expression, which RabbitMQ's rules govern"},
    {0},
};

static const struct cli_option token_options[] = {
    {"expires", "TIME", "how long it lasts, such as 12h or 30d (until the password changes)"},
    {0},
};

const struct subcommand user_commands[] = {
    {"user add", "NAME", 1, 1, run_add, TAKES_URL, .options = add_options, .summary = "add a user",
     .about = "Asks for a password, or reads one line of standard input. The first user is an administrator, and from "
              "then on every client must log in.",
     .examples = "weir user add admin\n"
                 "weir user add billing < password.txt"},
    {"user list", "", 0, 0, run_list, TAKES_URL | TAKES_JSON, .summary = "list the users and their rights",
     .about = "Lists each grant of each stored user.", .examples = "weir user list"},
    {"user passwd", "NAME", 1, 1, run_passwd, TAKES_URL, .summary = "change a user's password",
     .about = "Asks for a password, or reads one line of standard input. The user's connections are closed, and the "
              "tokens that weir gave it end.",
     .examples = "weir user passwd billing"},
    {"user grant", "NAME RIGHTS [PATTERN]", 2, 3, run_grant, TAKES_URL, .options = grant_options,
     .summary = "give or take rights",
     .about = "Sets the user's rights on the names that PATTERN matches. RIGHTS is any of read, write and configure, "
              "parted by commas; or all; or none, which removes the grant. With no pattern it is admin or no-admin.\n"
              "A user who loses a right is disconnected. Bindings and dead-letter exchanges of its making that would "
              "take it round the loss are ended, and listed.",
     .examples = "weir user grant billing read,write 'orders.*'\n"
                 "weir user grant billing none 'orders.*'"},
    {"user remove", "NAME", 1, 1, run_remove, TAKES_URL, .summary = "remove a user",
     .about = "Removes the user, and closes its connections.", .examples = "weir user remove billing"},
    {"token", "USER", 1, 1, run_token, TAKES_URL, .options = token_options, .summary = "make a token for a user",
     .about = "Prints a JSON Web Token, which stands for the user's password in every protocol.",
     .examples = "weir token billing --expires 30d"},
    {0},
};
