/* pub.c: `weir pub`. Whatever has come on standard input goes as one request, so a trickle is prompt and a flood cheap.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/bodies.h"

enum { REQUEST_BYTES = 1 << 20 };

struct pub {
    struct cli *cli;
    struct api *api;
    bool is_json;
    struct progress progress;
    uint64_t published, unroutable;
    json_t *first_offset;

    struct buf input;
    size_t scanned, whole; /* How much of it has been looked at, and how much is whole messages. */
    struct json_scan scan;
};

static struct api *aim(struct cli *cli, const char *format) {
    const char *name = cli->args[0], *exchange = cli_text(cli, "exchange"), *header;
    struct api *api = exchange                   ? api_at(cli, "/v1/exchanges/%s/messages", exchange)
                      : cli_flag(cli, "channel") ? api_at(cli, "/v1/channels/%s/messages", name)
                                                 : api_at(cli, "/v1/topics/%s/messages", name);
    api_query(api, "format", format);
    api_query(api, "routing_key", exchange ? name : NULL);
    api_query(api, "key", cli_text(cli, "key"));
    for (size_t cursor = 0; (header = cli_each(cli, "header", &cursor));) api_query(api, "header", header);
    if (cli_flag(cli, "priority")) api_query_number(api, "priority", cli_number(cli, "priority", 0, 0, UINT8_MAX));
    if (cli_flag(cli, "ttl")) api_query_number(api, "ttl_ms", cli_duration_ms(cli, "ttl", 0, 0, INT64_MAX));
    return api;
}

static bool send_run(struct pub *pub, slice run) {
    bool done = api_call(pub->api, "POST", run);
    pub->published += number_at(pub->api->json, "published");
    pub->unroutable += number_at(pub->api->json, "unroutable");
    if (!pub->first_offset) pub->first_offset = json_incref(json_at(pub->api->json, "first_offset"));
    progress_show(&pub->progress, pub->published);
    return done;
}

static void find_whole(struct pub *pub) {
    slice fresh = slice_after(buf_slice(&pub->input), pub->scanned);
    const char *last = pub->is_json ? NULL : memrchr(fresh.ptr, '\n', fresh.len);
    for (size_t len; pub->is_json && (len = json_scan_end(&pub->scan, fresh)); fresh = slice_after(fresh, len))
        last = fresh.ptr + len - 1;
    if (last) pub->whole = (size_t)(last + 1 - buf_slice(&pub->input).ptr);
    pub->scanned = buf_len(&pub->input);
}

static bool pass_byte_order_mark(struct pub *pub) {
    slice input = buf_slice(&pub->input);
    if (take_byte_order_mark(&input)) buf_consume(&pub->input, buf_len(&pub->input) - input.len);
    return !is_marked_utf16(input) ||
           fail(&pub->cli->fault, "the input is UTF-16; save it as UTF-8, or send it whole with --format raw");
}

static bool has_more_now(int fd) { return poll(&(struct pollfd){fd, POLLIN}, 1, 0) > 0; }

static bool send_rest(struct pub *pub) {
    slice rest = pub->is_json ? without_white_space(buf_slice(&pub->input)) : buf_slice(&pub->input);
    return (rest.len == 0 && pub->published > 0) || send_run(pub, rest);
}

static bool send_stream(struct pub *pub, int fd) {
    fcntl(fd, F_SETPIPE_SZ, REQUEST_BYTES); /* So that a writer can go on while a request is out. */
    for (bool is_first = true;; is_first = false) {
        ssize_t got = input_read(pub->cli, fd, &pub->input, REQUEST_BYTES);
        if (got < 0 || (is_first && !pass_byte_order_mark(pub))) return false;
        if (got == 0) return send_rest(pub);
        find_whole(pub);
        if (pub->scanned - pub->whole > BODY_MAX)
            return fail(&pub->cli->fault, "a message may take %s", phrase_bytes(BODY_MAX).text);
        if (pub->whole == 0 || (pub->scanned < REQUEST_BYTES && has_more_now(fd))) continue;
        if (!send_run(pub, (slice){buf_slice(&pub->input).ptr, pub->whole})) return false;
        buf_consume(&pub->input, pub->whole);
        pub->scanned -= pub->whole;
        pub->whole = 0;
    }
}

static bool send_all(struct pub *pub, bool is_raw) {
    struct cli *cli = pub->cli;
    const char *path = cli_flag(cli, "file") ? cli_text(cli, "file") : "-";
    if (cli->args[1]) return send_run(pub, slice_of(cli->args[1]));
    if (is_raw) return input_read_all(cli, path, &pub->input) && send_run(pub, buf_slice(&pub->input));
    int fd = input_open(cli, path);
    if (fd >= 0 && isatty(fd)) fputs("Type a message a line, and Ctrl-D to end.\n", stderr);
    stop_gently();
    bool done = fd >= 0 && send_stream(pub, fd);
    input_close(fd);
    return done;
}

static bool report(const struct pub *pub) {
    struct cli *cli = pub->cli;
    json_t *last = pub->api->json;
    if (cli_flag(cli, "json")) {
        json_object_set_new(last, "published", json_integer((json_int_t)pub->published));
        if (pub->unroutable) json_object_set_new(last, "unroutable", json_integer((json_int_t)pub->unroutable));
        if (pub->first_offset) json_object_set(last, "first_offset", pub->first_offset);
        show_json(last);
    } else if (pub->published == 1 && json_at(last, "last_offset")) {
        show_line("published 1 message, at offset %" JSON_INTEGER_FORMAT, json_integer_value(pub->first_offset));
    } else {
        show_line("published %s message%s", phrase_count(pub->published).text, plural(pub->published));
    }
    if (pub->unroutable == 0) return true;
    if (cli_flag(cli, "channel"))
        return fprintf(stderr, "weir: nobody heard %s of them\n", phrase_count(pub->unroutable).text) > 0;
    return fail(&cli->fault, "%s of them reached no queue; `weir route` shows why", phrase_count(pub->unroutable).text);
}

static bool run_pub(struct cli *cli) {
    const char *format = cli_flag(cli, "format") ? cli_text(cli, "format") : cli->args[1] ? "raw" : "lines";
    if (!words_include("lines json raw", slice_of(format))) cli_misuse(cli, "--format must be lines, json or raw");
    if (cli->args[1] && cli_flag(cli, "file")) cli_misuse(cli, "give BODY or --file, not both");
    cli_excludes(cli, "exchange", "channel");
    struct pub pub = {cli, aim(cli, format), strcmp(format, "json") == 0, {"published", "messages"}};
    bool done = !cli->fault.text[0] && send_all(&pub, strcmp(format, "raw") == 0);
    progress_end(&pub.progress);
    if (!done && pub.published > 0) {
        struct fault cause = cli->fault;
        fail(&cli->fault, "the first %s were published%s; of the rest: %s", phrase_count(pub.published).text,
             pub.api->status ? "" : ", and perhaps more", cause.text);
    }
    done = done && report(&pub);
    json_decref(pub.first_offset);
    buf_free(cli->env, &pub.input);
    return done;
}

static const struct cli_option options[] = {
    {"file", "FILE", "read this instead of standard input", 'f'},
    {"format", "lines|json|raw",
     "a message is a line (the default), an object as `weir sub --json` prints, or all the input"},
    {"key", "KEY", "the key that keeps related messages in order", 'k'},
    {"header", "NAME:VALUE", "a header; give it once for each", 'H'},
    {"priority", "N", "0 to 255, for a queue that has priorities"},
    {"ttl", "DURATION", "how long a message may wait, such as 30s"},
    {"exchange", "NAME", "publish to this exchange, with TOPIC as the routing key", 'x'},
    {"channel", NULL, "TOPIC is a channel: only those who listen now get it"},
    {0},
};

const struct subcommand pub_commands[] = {
    {"pub", "TOPIC [BODY]", 1, 2, run_pub, CLIENT, .options = options,
     .summary = "publish a message, or each line of a pipe",
     .about = "Publishes BODY, or else each line of standard input, and ends once all is on disk. A topic that is not "
              "there is made, as a durable queue.",
     .examples = "weir pub jobs 'resize 42.png'\n"
                 "tail -F app.log | weir pub logs\n"
                 "weir pub photos --format raw --file cat.jpg\n"
                 "weir pub --exchange amq.topic orders.eu.paid '{\"id\": 7}'"},
    {0},
};
