/* work.c: `weir work`. A job is one lease: one message for a command, or a batch for SQL alone. A message that failed
 * is left in its lease, which is set to run out after the backoff, so a retry costs the worker nothing meanwhile. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/list.h"
#include "base/number.h"
#include "cli/child.h"
#include "cli/leases.h"
#include "cli/show.h"

enum { SQL_BATCH = 1000, GLANCE_MS = 20, RECONNECT_MS = 250, BACKOFF_MS_MAX = 3600000, UNAVAILABLE = 503 };

struct job {
    struct link link;
    struct lease lease;
    enum { NEW, RUNNING, RAN, COMMITTED } stage;
    pid_t child;
    uint64_t due_ms; /* For the child to be killed; later, for the acknowledgement. */
    struct errand errands[];
};

struct work {
    struct cli *cli;
    struct taker taker;
    struct effects effects;
    uint64_t concurrency, attempts, backoff_ms, timeout_ms, ack_delay_ms;
    bool has_command, as_json, is_ready, is_cut_off;
    struct link jobs;
    uint64_t job_count, held;
    struct buf log;
};

static void add_logged(struct work *work, const char *name, slice text, bool is_bare) {
    json_t *json = is_bare ? NULL : json_stringn(text.ptr ? text.ptr : "", text.len);
    char *quoted = json_dumps(json, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    bool is_word =
        is_bare || (quoted && strlen(quoted) == text.len + 2 && text.len && !strchr(quoted, ' ') && !work->as_json);
    slice shown = is_word ? text : slice_of(quoted ? quoted : "\"?\"");
    buf_printf(work->cli->env, &work->log, work->as_json ? ",\"%s\":%.*s" : " %s=%.*s", name, (int)shown.len,
               shown.ptr);
    free(quoted);
    json_decref(json);
}

/* `errand` and `why` may be NULL. The line is written by flush_log. */
static void note(struct work *work, const char *event, const struct errand *errand, const char *why) {
    struct env *env = work->cli->env;
    buf_printf(env, &work->log, work->as_json ? "{\"event\":\"%s\"" : "%s", event);
    add_logged(work, errand ? "id" : "topic", errand ? buf_slice(&errand->id) : slice_of(work->taker.topic), false);
    if (errand && strcmp(event, "COMMIT") == 0)
        add_logged(work, "applied", errand->is_applied ? S("true") : S("false"), true);
    if (errand && why)
        buf_printf(env, &work->log, work->as_json ? ",\"attempt\":%" PRIu64 : " attempt=%" PRIu64,
                   number_at(errand->message, "deliveries"));
    if (why) add_logged(work, "why", slice_of(why), false);
    buf_add(env, &work->log, work->as_json ? S("}\n") : S("\n"));
}

static void flush_log(struct work *work) {
    if (buf_len(&work->log) > 0) fwrite(work->log.data, 1, buf_len(&work->log), stderr);
    buf_clear(&work->log);
}

static void forget(struct work *work, struct job *job) {
    for (size_t i = 0; i < job->lease.count; i++) errand_free(&job->errands[i], work->cli->env);
    work->job_count--;
    work->held -= job->lease.count;
    link_remove(&job->link);
    mem_free(work->cli->env, job);
}

/* If the broker cannot be told, the messages come again. */
static void settle_those(struct work *work, struct job *job, bool are_done) {
    struct buf tags = {0};
    for (size_t i = 0; i < job->lease.count; i++)
        if (job->errands[i].result == (are_done ? DONE : HOPELESS))
            buf_printf(work->cli->env, &tags, "%s%zu", tags.data ? "," : "", i + 1);
    bool is_told = tags.data && lease_settle(&work->taker, &job->lease, are_done ? "ack" : "reject", tags.data);
    for (const struct errand *errand = job->errands; errand < job->errands + job->lease.count; errand++) {
        if (errand->result != (are_done ? DONE : HOPELESS)) continue;
        work->taker.wanted -= is_told;
        if (is_told)
            note(work, are_done ? "ACK" : "DEAD", errand, are_done ? NULL : errand->why.text);
        else
            note(work, "AGAIN", errand, work->cli->fault.text);
    }
    buf_free(work->cli->env, &tags);
}

static void settle(struct work *work, struct job *job) {
    uint64_t fewest = UINT64_MAX;
    for (struct errand *errand = job->errands; errand < job->errands + job->lease.count; errand++) {
        uint64_t attempt = number_at(errand->message, "deliveries");
        if (errand->result == FAILED && attempt >= work->attempts) errand->result = HOPELESS;
        if (errand->result == FAILED) fewest = MIN(fewest, attempt);
        if (errand->result == FAILED) note(work, "RETRY", errand, errand->why.text);
    }
    settle_those(work, job, true);
    settle_those(work, job, false);
    uint64_t wait_ms = fewest == UINT64_MAX ? 0 : MIN(work->backoff_ms << MIN(fewest - 1, 32), BACKOFF_MS_MAX);
    if (fewest != UINT64_MAX) lease_end_in(&work->taker, &job->lease, wait_ms);
    uint64_t back_ms = fewest == UINT64_MAX ? 0 : wait_ms + FETCH_WAIT_MS;
    work->taker.busy_at_ms = MAX(work->taker.busy_at_ms, monotonic_ms() + back_ms);
    work->taker.is_idle = false;
    forget(work, job);
}

static bool has_running_twin(const struct work *work, const struct job *job) {
    LIST_EACH (other, &work->jobs, struct job, link)
        if (other->stage == RUNNING && slice_equal(buf_slice(&other->errands->id), buf_slice(&job->errands->id)))
            return true;
    return false;
}

static bool begin(struct work *work, struct job *job) {
    if (work->effects.inbox && has_running_twin(work, job)) return true;
    if (work->has_command && !effects_recall(&work->effects, job->errands)) return false;
    bool runs = work->has_command && job->errands->result == UNDONE;
    if (runs && !child_start(work->cli, job->errands, &job->child)) return false;
    job->stage = runs ? RUNNING : RAN;
    job->due_ms = add_saturating(monotonic_ms(), work->timeout_ms);
    return true;
}

static void watch(struct work *work, struct job *job) {
    if (child_has_ended(job->child, job->errands)) {
        job->stage = RAN;
    } else if (monotonic_ms() >= job->due_ms) {
        child_kill(job->child);
        fail(&job->errands->why, "it ran for longer than %s", phrase_span(work->timeout_ms).text);
        job->errands->result = FAILED;
        job->stage = RAN;
    }
}

static bool commit(struct work *work, struct job *job) {
    bool is_sound = effects_commit(&work->effects, job->errands, job->lease.count), has_any = false;
    for (struct errand *errand = job->errands; errand < job->errands + job->lease.count; errand++) {
        if (errand->result != DONE) continue;
        errand->is_applied |= !work->effects.inbox;
        note(work, "COMMIT", errand, NULL);
        has_any = true;
    }
    flush_log(work);
    job->stage = COMMITTED;
    job->due_ms = monotonic_ms() + (has_any ? work->ack_delay_ms : 0);
    return is_sound;
}

/* Takes each job as far as it can go now. One that the worker itself cannot do is given back. */
static bool advance(struct work *work) {
    LIST_EACH (job, &work->jobs, struct job, link) {
        if (job->stage == RUNNING) watch(work, job);
        if ((job->stage == NEW && !begin(work, job)) || (job->stage == RAN && !commit(work, job))) {
            struct fault cause = work->cli->fault;
            lease_settle(&work->taker, &job->lease, "release", NULL);
            work->cli->fault = cause;
            forget(work, job);
            return false;
        }
        if (job->stage == COMMITTED && monotonic_ms() >= job->due_ms)
            settle(work, job);
        else
            lease_keep(&work->taker, &job->lease);
        flush_log(work);
    }
    return true;
}

static bool add_job(struct work *work, struct lease lease) {
    struct cli *cli = work->cli;
    json_t *reply = json_loadb(cli->api->reply.data, buf_len(&cli->api->reply), JSON_ALLOW_NUL, NULL);
    json_t *messages = json_at(reply, "messages");
    bool is_sound = json_array_size(messages) == lease.count;
    if (is_sound) {
        struct job *job = mem_alloc(cli->env, sizeof *job + lease.count * sizeof *job->errands);
        *job = (struct job){.lease = lease};
        for (size_t i = 0; i < lease.count; i++) errand_init(&job->errands[i], cli, json_array_get(messages, i));
        list_append(&work->jobs, &job->link);
        work->job_count++;
        work->held += lease.count;
    }
    json_decref(reply);
    return is_sound || fail(&cli->fault, "the broker's reply cannot be read");
}

/* Once it has been ready, a worker outlasts its broker's restarts. Leaves *took alone if nothing came. */
static bool take(struct work *work, bool *took) {
    struct lease lease;
    uint64_t count = MIN(work->has_command ? 1 : SQL_BATCH, work->taker.wanted - work->held);
    if (!taker_fetch(&work->taker, "json", count, work->is_ready && work->job_count == 0 ? FETCH_WAIT_MS : 0, &lease)) {
        long status = work->cli->api->status;
        if (!work->is_cut_off && (!work->is_ready || (status && status != UNAVAILABLE))) return false;
        if (!work->is_cut_off) note(work, "WAITING", NULL, work->cli->fault.text);
        work->is_ready = false;
        work->is_cut_off = status == 0 || status == UNAVAILABLE;
        flush_log(work);
        children_await(RECONNECT_MS);
        return work->is_cut_off;
    }
    if (!work->is_ready) note(work, "READY", NULL, NULL);
    flush_log(work);
    work->is_ready = true;
    work->is_cut_off = false;
    *took = lease.count > 0;
    return lease.count == 0 || add_job(work, lease);
}

/* After a signal or a failure it takes no more, and sees those that it has to their end. */
static bool work_on(struct work *work) {
    struct fault cause = {""};
    for (;;) {
        bool is_over = cause.text[0] || stop_is_asked() || work->taker.wanted == 0 || work->taker.is_idle, took = false;
        if (is_over && work->job_count == 0) break;
        bool has_room = !cause.text[0] && !stop_is_asked() && work->job_count < work->concurrency &&
                        work->held < work->taker.wanted;
        if (has_room && !take(work, &took)) cause = work->cli->fault;
        if (!took && work->job_count > 0) children_await(GLANCE_MS);
        if (!advance(work)) cause = work->cli->fault;
    }
    work->cli->fault = cause;
    return !cause.text[0];
}

static bool run_work(struct cli *cli) {
    struct work work = {cli,
                        taker_of(cli, cli->args[0]),
                        .concurrency = cli_number(cli, "concurrency", 1, 1, 1024),
                        .attempts = cli_number(cli, "attempts", 5, 1, UINT32_MAX),
                        .backoff_ms = cli_duration_ms(cli, "backoff", 1000, 0, BACKOFF_MS_MAX),
                        .timeout_ms = cli_duration_ms(cli, "timeout", NEVER, 1, INT64_MAX),
                        .ack_delay_ms = cli_duration_ms(cli, "ack-delay", 0, 0, INT64_MAX),
                        .has_command = cli->args[1] != NULL,
                        .as_json = cli_flag(cli, "json")};
    if (!work.has_command && !cli_flag(cli, "sql")) cli_misuse(cli, "work needs a command after --, or --sql");
    if (!work.has_command && (cli_flag(cli, "concurrency") || cli_flag(cli, "timeout")))
        cli_misuse(cli, "--concurrency and --timeout are for a command; SQL alone runs in batches");
    list_init(&work.jobs);
    bool done = effects_open(&work.effects, cli);
    stop_gently();
    children_prepare();
    done = done && work_on(&work);
    effects_close(&work.effects);
    buf_free(cli->env, &work.log);
    return done;
}

static const struct cli_option options[] = {
    {"concurrency", "N", "how many commands may run at once (1)", 'c'},
    {"attempts", "N", "after so many, a message that fails is dead-lettered (5)"},
    {"backoff", "DURATION", "the wait after a first failure; it doubles with each, up to an hour (1s)"},
    {"timeout", "DURATION", "kill a command that runs for longer, which counts as a failure"},
    {"inbox", "FILE", "a SQLite file of the events that are done, which are then skipped"},
    {"sql", "SQL",
     "statements that commit with the event's id; they may use :id, :body, :key, :headers, :topic and :offset"},
    {"schema", "SQL", "statements to run at the start, such as CREATE TABLE IF NOT EXISTS"},
    {"id-header", "NAME", "the header that holds an event's id (its message id, or else its id in the topic)"},
    {"id-field", "NAME", "instead, a member of its JSON body, such as order.id"},
    {"keep", "DURATION", "how long the inbox remembers an id (for ever)"},
    {"ack-delay", "DURATION", "wait between COMMIT and ACK, to rehearse a crash there"},
    TAKER_OPTIONS,
    {0},
};

const struct subcommand work_commands[] = {
    {"work", "TOPIC [-- COMMAND [ARGUMENT]...]", 1, ANY_NUMBER, run_work, CLIENT, .options = options,
     .summary = "run a command, or SQL, for each message",
     .about =
         "Runs COMMAND for each message, with the body on standard input and WEIR_TOPIC, WEIR_ID, WEIR_KEY and "
         "WEIR_ATTEMPT set. Status 0 acknowledges the message; any other has it retried, and in the end dead-lettered. "
         "It logs READY, COMMIT, ACK, RETRY and DEAD on standard error.\n"
         "Only what --sql does happens exactly once. COMMAND runs at least once: --inbox skips the events that are "
         "known to be done, but a crash just after COMMAND makes it run again.",
     .examples = "weir work thumbnails --concurrency 4 -- ./resize.sh\n"
                 "weir work mail --inbox sent.db --id-header event-id -- sendmail -t\n"
                 "weir work payments --inbox ledger.db --id-field id \\\n"
                 "    --schema 'CREATE TABLE IF NOT EXISTS paid(id, cents)' \\\n"
                 "    --sql \"INSERT INTO paid VALUES (:id, :body ->> 'cents')\""},
    {0},
};
