#include "cli/effects.h"

#include <stdlib.h>

#include "cli/bodies.h"

#define PARAMETERS ":id :body :key :headers :topic :offset"

static bool add_id(struct errand *errand, struct env *env, json_t *value) {
    if (json_is_integer(value)) buf_printf(env, &errand->id, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    buf_add(env, &errand->id, slice_of_json(value));
    return buf_len(&errand->id) > 0;
}

void errand_init(struct errand *errand, struct cli *cli, json_t *message) {
    const char *header = cli_text(cli, "id-header"), *field = cli_text(cli, "id-field");
    struct env *env = cli->env;
    *errand = (struct errand){json_incref(message)};
    errand->body = message_body(env, message, &errand->decoded);
    json_t *body =
        field && errand->body.len ? json_loadb(errand->body.ptr, errand->body.len, JSON_ALLOW_NUL, NULL) : NULL;
    json_t *given = header  ? json_object_get(json_at(message, "headers"), header)
                    : field ? json_at(body, field)
                            : json_at(message, "properties.message_id");
    if (!add_id(errand, env, given)) {
        buf_printf(env, &errand->id, "%s/%s", cli->args[0], text_at(message, "id"));
        if (header || field) errand->result = HOPELESS;
        if (header || field)
            fail(&errand->why, "it has no %s '%s' to be its id", header ? "header" : "field", header ? header : field);
    }
    *buf_reserve(env, &errand->id, 1) = '\0';
    json_decref(body);
}

void errand_free(struct errand *errand, struct env *env) {
    json_decref(errand->message);
    buf_free(env, &errand->id);
    buf_free(env, &errand->decoded);
}

static weir_inbox_event event_of(const struct errand *errand) {
    return (weir_inbox_event){errand->id.data, buf_len(&errand->id), errand->body.ptr, errand->body.len};
}

static void bind_text(sqlite3_stmt *statement, int place, slice text) {
    sqlite3_bind_text64(statement, place, text.ptr, text.len, SQLITE_STATIC, SQLITE_UTF8);
}

static void bind(sqlite3_stmt *statement, int place, const struct errand *errand, const char *topic) {
    slice name = slice_of(sqlite3_bind_parameter_name(statement, place));
    json_t *message = errand->message, *headers = json_at(message, "headers");
    if (slice_is(name, ":id")) bind_text(statement, place, buf_slice(&errand->id));
    if (slice_is(name, ":topic")) bind_text(statement, place, slice_of(topic));
    if (slice_is(name, ":key")) bind_text(statement, place, slice_of_json(json_at(message, "key")));
    if (slice_is(name, ":offset")) sqlite3_bind_int64(statement, place, json_integer_value(json_at(message, "offset")));
    if (slice_is(name, ":headers") && headers)
        sqlite3_bind_text(statement, place, json_dumps(headers, JSON_COMPACT), -1, free);
    if (slice_is(name, ":headers") && !headers) bind_text(statement, place, S("{}"));
    if (slice_is(name, ":body") && json_at(message, "body")) bind_text(statement, place, errand->body);
    if (slice_is(name, ":body") && !json_at(message, "body"))
        sqlite3_bind_blob64(statement, place, errand->body.ptr, errand->body.len, SQLITE_STATIC);
}

struct commit {
    struct effects *effects;
    const weir_inbox_event *events;
    struct errand **errands; /* Beside the events. */
};

static int run_statements(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    const struct commit *commit = context;
    for (slice rest = buf_slice(&commit->effects->statements); rest.len > 0;) {
        sqlite3_stmt *statement = weir_inbox_statement(txn, take_part(&rest, '\0').ptr);
        int code;
        if (!statement) return 1;
        for (int place = sqlite3_bind_parameter_count(statement); place > 0; place--)
            bind(statement, place, commit->errands[event - commit->events], commit->effects->cli->args[0]);
        do code = sqlite3_step(statement);
        while (code == SQLITE_ROW);
        if (code != SQLITE_DONE) return weir_inbox_fail(txn, sqlite3_errmsg(weir_inbox_db(txn)));
    }
    return 0;
}

static bool take_outcome(struct effects *effects, struct errand *errand, weir_inbox_outcome *outcome) {
    weir_inbox_status status = outcome->status;
    fail(&errand->why, "%s", outcome->error ? outcome->error : "");
    errand->is_applied = outcome->applied;
    weir_inbox_release(outcome, 1);
    if (status == WEIR_INBOX_OK) errand->result = DONE;
    if (status == WEIR_INBOX_FAILED) errand->result = FAILED;
    if (status == WEIR_INBOX_CONFLICT || status == WEIR_INBOX_MISUSE) errand->result = HOPELESS;
    return errand->result != UNDONE || status == WEIR_INBOX_NEW ||
           fail(&effects->cli->fault, "the inbox has failed: %s", errand->why.text);
}

bool effects_recall(struct effects *effects, struct errand *errand) {
    weir_inbox_event event = event_of(errand);
    weir_inbox_outcome outcome;
    if (!effects->inbox || errand->result != UNDONE) return true;
    outcome.status = weir_inbox_find(effects->inbox, &event, &outcome);
    return take_outcome(effects, errand, &outcome);
}

bool effects_commit(struct effects *effects, struct errand *errands, size_t count) {
    struct arena arena = {effects->cli->env};
    weir_inbox_event *events = arena_alloc(&arena, count * sizeof *events);
    weir_inbox_outcome *outcomes = arena_alloc(&arena, count * sizeof *outcomes);
    struct commit commit = {effects, events, arena_alloc(&arena, count * sizeof(struct errand *))};
    size_t undone = 0;
    bool is_sound = true;
    for (struct errand *errand = errands; errand < errands + count; errand++) {
        if (errand->result == UNDONE && !effects->inbox) errand->result = DONE;
        if (errand->result != UNDONE) continue;
        events[undone] = event_of(errand);
        commit.errands[undone++] = errand;
    }
    if (undone > 0) {
        weir_inbox_status first_failure =
            weir_inbox_apply_batch(effects->inbox, events, undone, run_statements, &commit, outcomes);
        (void)first_failure; /* Each outcome has its own. */
    }
    for (size_t i = 0; i < undone; i++) is_sound &= take_outcome(effects, commit.errands[i], &outcomes[i]);
    arena_free(&arena);
    return is_sound;
}

static bool check_parameters(struct cli *cli, sqlite3_stmt *statement) {
    for (int place = sqlite3_bind_parameter_count(statement); place > 0; place--) {
        const char *name = sqlite3_bind_parameter_name(statement, place);
        if (!name || !words_include(PARAMETERS, slice_of(name)))
            return cli_misuse(cli, "--sql has the parameter %s; there are " PARAMETERS, name ? name : "?");
    }
    return true;
}

/* An effect that always fails, so that nothing is recorded: only an effect can reach the database. */
static int split_statements(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    (void)event;
    struct effects *effects = context;
    struct cli *cli = effects->cli;
    const char *sql, *end;
    for (size_t cursor = 0; (sql = cli_each(cli, "sql", &cursor));)
        for (sqlite3_stmt *statement; *sql && !cli->is_misused; sql = end) {
            if (sqlite3_prepare_v2(weir_inbox_db(txn), sql, -1, &statement, &end) != SQLITE_OK)
                cli_misuse(cli, "--sql: %s", sqlite3_errmsg(weir_inbox_db(txn)));
            else if (statement && check_parameters(cli, statement))
                buf_printf(cli->env, &effects->statements, "%.*s%c", (int)(end - sql), sql, '\0');
            sqlite3_finalize(statement);
        }
    if (buf_len(&effects->statements) == 0) cli_misuse(cli, "--sql holds no statement");
    return 1;
}

bool effects_open(struct effects *effects, struct cli *cli) {
    static const char *const needs_inbox[] = {"sql", "schema", "keep"};
    weir_inbox_options options = {cli_text(cli, "schema"), cli_duration_ms(cli, "keep", 0, 1, INT64_MAX)};
    const char *path = cli_text(cli, "inbox");
    *effects = (struct effects){cli};
    cli_excludes(cli, "id-header", "id-field");
    for (size_t i = 0; i < COUNT_OF(needs_inbox); i++)
        if (!path && cli_flag(cli, needs_inbox[i])) cli_misuse(cli, "--%s needs --inbox", needs_inbox[i]);
    if (!path || cli->is_misused) return !cli->is_misused;
    if (weir_inbox_open(path, &options, &effects->inbox)) return fail(&cli->fault, "%s", weir_inbox_error());
    if (!cli_flag(cli, "sql")) return true;
    uint64_t unknown_id[] = {random_u64(), random_u64()};
    weir_inbox_event probe = {unknown_id, sizeof unknown_id};
    if (weir_inbox_apply(effects->inbox, &probe, split_statements, effects, NULL) != WEIR_INBOX_FAILED)
        return fail(&cli->fault, "--sql: %s", weir_inbox_error());
    return !cli->is_misused;
}

void effects_close(struct effects *effects) {
    weir_inbox_close(effects->inbox);
    buf_free(effects->cli->env, &effects->statements);
}
