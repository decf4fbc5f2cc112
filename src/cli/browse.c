/* browse.c: `weir tail`, `weir peek` and `weir dlq`, which look at stored messages. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/bodies.h"

enum { PREVIEW_BYTES = 60, PEEKED = 20, LISTED = 100, NOT_FOUND = 404 };

static void add_start(struct api *api) {
    struct cli *cli = api->cli;
    uint64_t ago_ms = cli_duration_ms(cli, "since", NEVER, 0, cli->env->now_ms);
    cli_excludes(cli, "from", "since");
    api_query(api, "from", cli_text(cli, "from"));
    if (ago_ms != NEVER) api_query_number(api, "time_ms", cli->env->now_ms - ago_ms);
}

struct tail {
    struct cli *cli;
    uint64_t wanted;
    bool as_json, is_terminal, is_gap;
    struct buf partial, decoded, lines;
};

static void add_event(struct tail *tail, slice data) {
    struct env *env = tail->cli->env;
    json_t *json = tail->as_json && !tail->is_gap ? NULL : json_loadb(data.ptr, data.len, JSON_ALLOW_NUL, NULL);
    if (tail->is_gap) {
        fprintf(stderr,
                "weir: %" PRIu64 " from offset %" PRIu64 " had been consumed or dropped before they could be shown\n",
                number_at(json, "count"), number_at(json, "from"));
    } else {
        if (cli_flag(tail->cli, "match") && json) buf_printf(env, &tail->lines, "%s\t", text_at(json, "channel"));
        buf_add(env, &tail->lines, tail->as_json ? data : message_body(env, json, &tail->decoded));
        buf_add(env, &tail->lines, S("\n"));
        tail->wanted--;
    }
    json_decref(json);
}

static bool take_events(void *context, slice bytes) {
    struct tail *tail = context;
    while (tail->wanted > 0 && bytes.len > 0 && memchr(bytes.ptr, '\n', bytes.len)) {
        buf_add(tail->cli->env, &tail->partial, take_part(&bytes, '\n'));
        slice value = buf_slice(&tail->partial), field = take_part(&value, ' ');
        if (slice_is(field, "data:")) add_event(tail, value);
        tail->is_gap = slice_is(field, "event:") && slice_is(value, "gap");
        buf_clear(&tail->partial);
    }
    buf_add(tail->cli->env, &tail->partial, bytes);
    if (tail->is_terminal) make_harmless(tail->lines.data, buf_len(&tail->lines), true);
    if (!write_all(STDOUT_FILENO, buf_slice(&tail->lines)))
        return errno != EPIPE && fail(&tail->cli->fault, "cannot write to standard output: %s", strerror(errno));
    buf_clear(&tail->lines);
    return tail->wanted > 0;
}

static struct api *aim_at_channel(struct cli *cli) {
    const char *match = cli_text(cli, "match");
    if (cli_flag(cli, "from") || cli_flag(cli, "since") || cli_flag(cli, "last"))
        cli_misuse(cli, "a channel keeps no messages, so it can only be followed from now on");
    struct api *api = api_at(cli, "/v1/channels/%s/events", cli->args[0]);
    api_query(api, "match", match);
    return api;
}

static struct api *aim_at_topic(struct cli *cli) {
    uint64_t last = cli_number(cli, "last", 0, 0, INT64_MAX), from = NEVER;
    if (last && cli_excludes(cli, "last", "from") && cli_excludes(cli, "last", "since")) {
        struct api *api = api_at(cli, "/v1/topics/%s", cli->args[0]);
        if (!api_call(api, "GET", NO_BODY) && api->status != NOT_FOUND) return NULL;
        uint64_t end = number_at(api->json, "published");
        from = MAX(end - MIN(end, last), number_at(api->json, "first_offset"));
    }
    struct api *api = api_at(cli, "/v1/topics/%s/events", cli->args[0]);
    if (from != NEVER) api_query_number(api, "from", from);
    add_start(api);
    return api;
}

static bool run_tail(struct cli *cli) {
    struct tail tail = {cli, cli_number(cli, "count", UINT64_MAX, 1, UINT64_MAX), cli_flag(cli, "json"),
                        isatty(STDOUT_FILENO)};
    struct api *api = cli_flag(cli, "channel") || cli_flag(cli, "match") ? aim_at_channel(cli) : aim_at_topic(cli);
    bool done = api && api_stream(api, take_events, &tail);
    buf_free(cli->env, &tail.partial);
    buf_free(cli->env, &tail.decoded);
    buf_free(cli->env, &tail.lines);
    return done;
}

struct browsing {
    struct sheet sheet;
    json_t *topic; /* Added to each row, if it is not NULL. */
};

static bool add_message(void *context, json_t *message) {
    struct browsing *browsing = context;
    if (browsing->topic) json_object_set(message, "topic", browsing->topic);
    if (cli_flag(browsing->sheet.cli, "json")) return sheet_add(&browsing->sheet, message);
    if (json_at(message, "body_base64"))
        json_object_set_new(message, "body", json_string("(binary)"));
    else if (json_at(message, "truncated"))
        json_object_set_new(message, "body", json_sprintf("%s...", text_at(message, "body")));
    return sheet_add(&browsing->sheet, message);
}

static bool browse(struct browsing *browsing, const char *topic, const char *subscription, uint64_t count) {
    struct cli *cli = browsing->sheet.cli;
    struct api *api = api_at(cli, "/v1/topics/%s/messages", topic);
    api_query(api, "subscription", subscription);
    api_query(api, "order", cli_flag(cli, "newest") ? "newest" : NULL);
    if (!cli_flag(cli, "json")) api_query_number(api, "max_body", PREVIEW_BYTES);
    add_start(api);
    return api_each(api, cli_number(cli, "count", count, 1, UINT64_MAX), add_message, browsing);
}

static bool run_peek(struct cli *cli) {
    static const struct column columns[] = {
        {"OFFSET", "offset", CELL_NUMBER},
        {"TIME", "time_ms", CELL_TIME},
        {"KEY", "key"},
        {"SIZE", "size", CELL_BYTES},
        {"BODY", "body"},
        {0},
    };
    struct browsing browsing = {{cli, columns}};
    return sheet_end(&browsing.sheet, browse(&browsing, cli->args[0], cli_text(cli, "subscription"), PEEKED));
}

static bool add_dead_letters(void *context, json_t *topic) {
    struct browsing *browsing = context;
    const char *name = text_at(topic, "name");
    browsing->topic = json_at(topic, "name");
    if (!json_is_true(json_at(topic, "dead_letters")))
        return fail(&browsing->sheet.cli->fault,
                    "no dead letters have been sent to '%s'; `weir dlq list` shows where they are", name);
    bool is_consumed = json_at(topic, "queue") && strcmp(text_at(topic, "queue.type"), "stream") != 0;
    return browse(browsing, name, is_consumed ? "default" : NULL, LISTED);
}

static bool run_dlq_list(struct cli *cli) {
    static const struct column columns[] = {
        {"TOPIC", "topic"},
        {"OFFSET", "offset", CELL_NUMBER},
        {"TIME", "time_ms", CELL_TIME},
        {"FROM", "headers.x-last-death-queue"},
        {"REASON", "headers.x-last-death-reason"},
        {"BODY", "body"},
        {0},
    };
    struct browsing browsing = {{cli, columns}};
    if (!cli->args[0]) {
        struct api *api = api_at(cli, "/v1/topics");
        api_query(api, "dead_letters", "true");
        return sheet_end(&browsing.sheet, api_each(api, UINT64_MAX, add_dead_letters, &browsing));
    }
    if (!api_call(api_at(cli, "/v1/topics/%s", cli->args[0]), "GET", NO_BODY)) return false;
    json_t *topic = json_incref(cli->api->json);
    bool done = add_dead_letters(&browsing, topic);
    json_decref(topic);
    return sheet_end(&browsing.sheet, done);
}

static bool run_dlq_redrive(struct cli *cli) {
    struct api *api = api_at(cli, "/v1/topics/%s/redrive", cli->args[0] ? cli->args[0] : "weir.dead-letters");
    api_query(api, "from", cli_text(cli, "from"));
    api_query(api, "to", cli_text(cli, "to"));
    if (cli_flag(cli, "count")) api_query_number(api, "limit", cli_number(cli, "count", 0, 1, INT64_MAX));
    if (!api_call(api, "POST", NO_BODY)) return false;
    uint64_t moved = number_at(api->json, "moved"), left = number_at(api->json, "left");
    if (cli_flag(cli, "json"))
        show_json(api->json);
    else
        show_line("sent %s message%s back", phrase_count(moved).text, plural(moved));
    return left == 0 ||
           fail(&cli->fault, "%s stayed, since their origin is unknown, gone or full", phrase_count(left).text);
}

static const struct cli_option tail_options[] = {
    {"last", "N", "start so many messages before the end"},
    {"from", "OFFSET", "start at this offset, or at earliest"},
    {"since", "DURATION", "start with those stored so long ago"},
    {"count", "N", "end after so many", 'n'},
    {"channel", NULL, "TOPIC is a channel, as in Redis's PUBLISH and in MQTT"},
    {"match", "glob|words", "TOPIC is a pattern of channels, with Redis's wildcards or AMQP's"},
    {0},
};

static const struct cli_option peek_options[] = {
    {"count", "N", "at most so many (20)", 'n'},
    {"newest", NULL, "go back from the newest"},
    {"from", "OFFSET", "start at this offset"},
    {"since", "DURATION", "start with those stored so long ago"},
    {"subscription", "NAME", "only those that it has not finished with", 's'},
    {0},
};

static const struct cli_option list_options[] = {
    {"count", "N", "at most so many of each topic (100)", 'n'},
    {"newest", NULL, "go back from the newest"},
    {0},
};

static const struct cli_option redrive_options[] = {
    {"count", "N", "at most so many", 'n'},
    {"from", "OFFSET", "the first to send"},
    {"to", "OFFSET", "the last to send"},
    {0},
};

const struct subcommand browse_commands[] = {
    {"tail", "TOPIC", 1, 1, run_tail, CLIENT, .options = tail_options,
     .summary = "follow a topic or a channel, without consuming",
     .about = "Prints the body of each new message. It consumes nothing, and holds nothing back from consumers.",
     .examples = "weir tail orders --last 10\n"
                 "weir tail 'sensors.*' --match glob --json"},
    {"peek", "TOPIC", 1, 1, run_peek, CLIENT, .options = peek_options,
     .summary = "show stored messages, without consuming",
     .about = "Shows a topic's oldest messages. The table cuts long bodies; --json does not.",
     .examples = "weir peek jobs\n"
                 "weir peek orders --newest --count 1 --json"},
    {"dlq list", "[TOPIC]", 0, 1, run_dlq_list, CLIENT, .options = list_options,
     .summary = "show dead letters, and why they failed",
     .about = "Shows the dead letters that TOPIC holds, or those of every topic that holds any.",
     .examples = "weir dlq list\n"
                 "weir dlq list orders-failed --json"},
    {"dlq redrive", "[TOPIC]", 0, 1, run_dlq_redrive, CLIENT, .options = redrive_options,
     .summary = "send dead letters back for another try",
     .about = "Sends the dead letters that TOPIC holds, by default weir.dead-letters, back to the subscriptions in "
              "which they failed.",
     .examples = "weir dlq redrive\n"
                 "weir dlq redrive orders-failed --from 17 --to 17"},
    {0},
};
