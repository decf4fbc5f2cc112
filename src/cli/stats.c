/* stats.c: `weir stats` and `weir top`. */
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/show.h"

enum { TOP_READ = 100, TOP_ROWS = 20, TOP_HEAD_ROWS = 5 };

#define COUNT(json, path) phrase_count(number_at(json, path)).text
#define BYTES(json, path) phrase_bytes(number_at(json, path)).text

/* The broker's status, with the namespace's sums as `summary`. The caller frees it. */
static json_t *read_status(struct cli *cli) {
    if (!api_call(api_at_broker(cli, "/v1/status"), "GET", NO_BODY)) return NULL;
    json_t *status = json_incref(cli->api->json);
    if (api_call(api_at(cli, "/v1/summary"), "GET", NO_BODY) && json_object_set(status, "summary", cli->api->json) == 0)
        return status;
    json_decref(status);
    return NULL;
}

static void show_heading(struct cli *cli, json_t *status) {
    show_line("weir %s at %s, %s, up %s, sync %s", text_at(status, "version"), cli->api->address,
              text_at(status, "role"), phrase_span(number_at(status, "now_ms") - number_at(status, "started_ms")).text,
              text_at(status, "sync"));
}

static void show_stats(struct cli *cli, json_t *status) {
    json_t *sums = json_at(status, "summary"), *value;
    const char *name;
    show_heading(cli, status);
    show_line("memory       %s of %s%s", BYTES(status, "memory.used_bytes"), BYTES(status, "memory.limit_bytes"),
              json_is_true(json_at(status, "memory.full")) ? ", FULL" : "");
    show_line("disk         %s, with %s free%s", BYTES(status, "disk.used_bytes"), BYTES(status, "disk.free_bytes"),
              json_is_true(json_at(status, "disk.low")) ? ", LOW" : "");
    show_line("connections  %s", COUNT(status, "connections"));
    puts("\nin this namespace");
    show_line("  topics              %s, with %s subscriptions and %s consumers", COUNT(sums, "topics"),
              COUNT(sums, "subscriptions"), COUNT(sums, "consumers"));
    show_line("  stored              %s messages in %s", COUNT(sums, "messages"), BYTES(sums, "bytes"));
    show_line("  backlog             %s: %s ready, %s delayed, %s pending", COUNT(sums, "backlog"),
              COUNT(sums, "ready"), COUNT(sums, "delayed"), COUNT(sums, "pending"));
    show_line("  oldest              %s", phrase_span(number_at(sums, "oldest_age_ms")).text);
    show_line("  dead letters        %s", COUNT(sums, "dead_letters"));
    puts("\nsince the start");
    json_object_foreach (json_at(status, "totals"), name, value) show_line("  %-20s%s", name, COUNT(value, ""));
}

static bool run_stats(struct cli *cli) {
    json_t *status = read_status(cli);
    if (status && cli_flag(cli, "json"))
        show_json(status);
    else if (status)
        show_stats(cli, status);
    json_decref(status);
    return status != NULL;
}

/* Gives `now` the member `rates`, if there is an earlier reading. */
static void add_rates(json_t *now, json_t *before, uint64_t ms) {
    static const char *const counters[] = {"published", "delivered", "acknowledged", "redelivered", "dead_lettered"};
    if (!before || ms == 0) return;
    json_t *rates = json_object();
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        uint64_t count = number_at(now, counters[i]), grown = count - MIN(count, number_at(before, counters[i]));
        json_object_set_new(rates, counters[i], json_integer((json_int_t)((grown * 1000 + ms / 2) / ms)));
    }
    json_object_set_new(now, "rates", rates);
}

/* A Redis list may share its name with a topic, or with a list of another database. */
static json_t *key_of(json_t *topic) {
    return json_at(topic, "database")
               ? json_sprintf("%s (db %u)", text_at(topic, "name"), (unsigned)number_at(topic, "database"))
               : json_incref(json_at(topic, "name"));
}

/* The status, with the leading topics by name as `top`. */
static json_t *read_frame(struct cli *cli, json_t *before) {
    json_t *frame = read_status(cli), *top = json_object(), *topic;
    struct api *api = api_at(cli, "/v1/topics");
    size_t i;
    api_query(api, "sort", cli_flag(cli, "sort") ? cli_text(cli, "sort") : "backlog");
    api_query(api, "search", cli_text(cli, "search"));
    api_query_number(api, "limit", TOP_READ);
    json_object_set_new(frame, "top", top);
    if (!frame || !api_call(api, "GET", NO_BODY)) {
        json_decref(frame);
        return NULL;
    }
    uint64_t ms = number_at(frame, "now_ms") - number_at(before, "now_ms");
    add_rates(json_at(frame, "totals"), json_at(before, "totals"), ms);
    json_array_foreach (json_at(api->json, "items"), i, topic) {
        json_t *key = key_of(topic);
        add_rates(topic, json_object_get(json_at(before, "top"), json_string_value(key)), ms);
        json_object_set(top, json_string_value(key), topic);
        json_decref(key);
    }
    return frame;
}

static void show_frame(struct cli *cli, json_t *frame) {
    static const struct column columns[] = {
        {"TOPIC", "key"},
        {"IN/S", "rates.published", CELL_COUNT},
        {"OUT/S", "rates.delivered", CELL_COUNT},
        {"ACK/S", "rates.acknowledged", CELL_COUNT},
        {"BACKLOG", "backlog", CELL_COUNT},
        {"PENDING", "pending", CELL_COUNT},
        {"OLDEST", "oldest_age_ms", CELL_SPAN},
        {"CONSUMERS", "consumers", CELL_COUNT},
        {0},
    };
    struct winsize window = {0};
    bool is_screen = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
    struct sheet sheet = {cli, columns, window.ws_col};
    int rows = window.ws_row ? window.ws_row - TOP_HEAD_ROWS - 1 : TOP_ROWS;
    const char *name;
    json_t *topic;
    fputs(is_screen ? "\033[H\033[J" : "", stdout);
    show_heading(cli, frame);
    show_line("a second: %s in, %s out, %s acknowledged, %s redelivered", COUNT(frame, "totals.rates.published"),
              COUNT(frame, "totals.rates.delivered"), COUNT(frame, "totals.rates.acknowledged"),
              COUNT(frame, "totals.rates.redelivered"));
    show_line("backlog %s, connections %s, memory %s, disk %s", COUNT(frame, "summary.backlog"),
              COUNT(frame, "connections"), BYTES(frame, "memory.used_bytes"), BYTES(frame, "disk.used_bytes"));
    putchar('\n');
    json_object_foreach (json_at(frame, "top"), name, topic)
        if (rows-- > 0 && json_object_set_new(topic, "key", json_string(name)) == 0) sheet_add(&sheet, topic);
    sheet_show(&sheet);
    fputs(is_screen ? "" : "\n", stdout);
}

static bool run_top(struct cli *cli) {
    int interval_ms = (int)cli_duration_ms(cli, "interval", 1000, 10, 86400000);
    uint64_t left = cli_number(cli, "count", UINT64_MAX, 1, UINT64_MAX);
    json_t *frame = read_frame(cli, NULL);
    for (; frame && left > 0 && fflush(stdout) == 0; left--) {
        json_t *before = frame;
        poll(NULL, 0, interval_ms);
        frame = read_frame(cli, before);
        json_decref(before);
        if (frame && cli_flag(cli, "json"))
            show_json(frame);
        else if (frame)
            show_frame(cli, frame);
    }
    json_decref(frame);
    return frame != NULL;
}

static const struct cli_option top_options[] = {
    {"interval", "DURATION", "between two readings (1s)"},
    {"count", "N", "end after so many", 'n'},
    {"sort", "backlog|messages|bytes|consumers|age|published|name", "which topics lead (backlog)"},
    {"search", "TEXT", "only names that contain this, in any letter case"},
    {0},
};

const struct subcommand stats_commands[] = {
    {"stats", "", 0, 0, run_stats, CLIENT, .summary = "show the broker's memory, disk, backlog and totals",
     .about = "Shows the broker as a whole, and the sums over a namespace's topics.",
     .examples = "weir stats\n"
                 "weir stats --json | jq .summary.backlog"},
    {"top", "", 0, 0, run_top, CLIENT, .options = top_options, .summary = "watch rates and backlogs",
     .about = "Shows the topics with the largest backlogs, and their rates, until Ctrl-C.",
     .examples = "weir top\n"
                 "weir top --search orders --count 1 --json"},
    {0},
};
