/* explain.c: `weir route` and `weir trace`: where a message would go, and where one went. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/show.h"

static bool add_headers(struct api *api) {
    json_t *headers = json_object();
    const char *given;
    for (size_t cursor = 0; (given = cli_each(api->cli, "header", &cursor));) {
        const char *colon = strchr(given, ':');
        if (!colon || json_object_setn_new(headers, given, (size_t)(colon - given), json_string(colon + 1)) < 0)
            cli_misuse(api->cli, "--header must be NAME:VALUE in UTF-8, not '%s'", given);
    }
    char *text = json_object_size(headers) ? json_dumps(headers, JSON_COMPACT) : NULL;
    api_query(api, "headers", text);
    free(text);
    json_decref(headers);
    return !api->cli->is_misused;
}

static void show_route(json_t *route) {
    json_t *item;
    size_t i;
    json_array_foreach (json_at(route, "bindings"), i, item) {
        json_t *arguments = json_at(item, "arguments");
        char *shown = json_object_size(arguments) ? json_dumps(arguments, JSON_COMPACT) : NULL;
        show_line("%s -> %s %s, by '%s'%s%s", *text_at(item, "source") ? text_at(item, "source") : "(default)",
                  text_at(item, "destination_type"), text_at(item, "destination"), text_at(item, "routing_key"),
                  shown ? " " : "", shown ? shown : "");
        free(shown);
    }
    json_array_foreach (json_at(route, "alternates"), i, item)
        show_line("%s -> exchange %s, its alternate", text_at(item, "source"), text_at(item, "destination"));
    if (json_is_true(json_at(route, "channel"))) show_line("those who listen to the channel of its key would hear it");
    uint64_t count = number_at(route, "topic_count");
    if (count == 0)
        show_line("no queue would get it");
    else
        show_line("%s queue%s would get it:", phrase_count(count).text, plural(count));
    json_array_foreach (json_at(route, "topics"), i, item) show_line("  %s", text_at(item, ""));
    if (i < count) show_line("  and %s more", phrase_count(count - i).text);
}

static bool run_route(struct cli *cli) {
    struct api *api = api_at(cli, "/v1/route");
    api_query(api, "exchange", cli->args[0]);
    api_query(api, "routing_key", cli->args[1]);
    if (!add_headers(api) || !api_call(api, "GET", NO_BODY)) return false;
    if (cli_flag(cli, "json"))
        show_json(api->json);
    else
        show_route(api->json);
    return true;
}

static void describe(struct env *env, json_t *standing, struct buf *out) {
    buf_printf(env, out, "%s", text_at(standing, "reason"));
    if (number_at(standing, "ahead") > 0)
        buf_printf(env, out, "behind about %s", phrase_count(number_at(standing, "ahead")).text);
    if (json_at(standing, "until_ms"))
        buf_printf(env, out, "until %s", phrase_time(number_at(standing, "until_ms")).text);
    if (json_at(standing, "holder"))
        buf_printf(env, out, "with '%s' (%s%s%s)", text_at(standing, "holder.name"),
                   text_at(standing, "holder.protocol"), *text_at(standing, "holder.address") ? ", " : "",
                   text_at(standing, "holder.address"));
    if (json_at(standing, "held_ms")) buf_printf(env, out, " for %s", phrase_span(number_at(standing, "held_ms")).text);
    if (json_at(standing, "at_ms")) buf_printf(env, out, " at %s", phrase_time(number_at(standing, "at_ms")).text);
    if (json_at(standing, "dead_letter"))
        buf_printf(env, out, ", to %s at offset %" PRIu64, text_at(standing, "dead_letter.topic"),
                   number_at(standing, "dead_letter.offset"));
}

static void show_trace(struct cli *cli, json_t *trace) {
    static const struct column columns[] = {
        {"SUBSCRIPTION", "name"},
        {"STATE", "state"},
        {"DELIVERIES", "deliveries", CELL_COUNT},
        {"DETAIL", "detail"},
        {0},
    };
    struct sheet sheet = {cli, columns};
    struct buf detail = {0};
    json_t *message = json_at(trace, "message"), *standing;
    size_t i;
    if (message)
        show_line("offset %" PRIu64 ", id %s, %s, stored at %s", number_at(trace, "offset"), text_at(message, "id"),
                  phrase_bytes(number_at(message, "size")).text, phrase_time(number_at(message, "time_ms")).text);
    else
        show_line("offset %" PRIu64 " is no longer stored", number_at(trace, "offset"));
    json_array_foreach (json_at(trace, "subscriptions"), i, standing) {
        buf_clear(&detail);
        describe(cli->env, standing, &detail);
        json_object_set_new(standing, "detail", json_string(detail.data + (detail.data[0] == ' ')));
        sheet_add(&sheet, standing);
    }
    sheet_show(&sheet);
    buf_free(cli->env, &detail);
}

static bool run_trace(struct cli *cli) {
    struct api *api = api_at(cli, "/v1/topics/%s/messages/%s/trace", cli->args[0], cli->args[1]);
    api_query(api, "max_body", cli_flag(cli, "json") ? NULL : "0");
    if (!api_call(api, "GET", NO_BODY)) return false;
    if (cli_flag(cli, "json"))
        show_json(api->json);
    else
        show_trace(cli, api->json);
    return true;
}

static const struct cli_option route_options[] = {
    {"header", "NAME:VALUE", "a header, as text; give it once for each", 'H'},
    {0},
};

const struct subcommand explain_commands[] = {
    {"route", "EXCHANGE [KEY]", 1, 2, run_route, CLIENT, .options = route_options,
     .summary = "show where a message would go",
     .about =
         "Shows which bindings a routing key matches, and which queues would get the message. Nothing is published.",
     .examples = "weir route amq.topic orders.eu.paid\n"
                 "weir route amq.headers --header region:eu"},
    {"trace", "TOPIC MESSAGE", 2, 2, run_trace, CLIENT, .summary = "show where a message stands in each subscription",
     .about =
         "Shows, for each subscription, whether a message is waiting, delayed, pending and with whom, acknowledged, or "
         "dead-lettered and why. MESSAGE is an offset or an id.",
     .examples = "weir trace orders 17\n"
                 "weir trace orders 1700000000000-0 --json"},
    {0},
};
