/* import.c: `weir import` and `weir export`. */
#include "cli/import.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/activemq.h"
#include "cli/bodies.h"

void import_show(struct cli *cli, json_t *report) {
    const char *section;
    json_t *item;
    size_t i;
    if (cli_flag(cli, "json")) return show_json(report);
    show_line("imported:");
    json_object_foreach (json_at(report, "imported"), section, item)
        show_line("  %-16s%s", section, phrase_count(number_at(item, "")).text);
    if (json_array_size(json_at(report, "skipped")) > 0) show_line("not carried over:");
    json_array_foreach (json_at(report, "skipped"), i, item)
        show_line("  %s: %s%s%s: %s", text_at(item, "section"), text_at(item, "name"),
                  *text_at(item, "vhost") ? " in " : "", text_at(item, "vhost"), text_at(item, "reason"));
}

static struct api *at_definitions(struct cli *cli) {
    const char *vhost = cli_text(cli, "vhost");
    return vhost ? api_at_broker(cli, "/api/definitions/%s", vhost) : api_at_broker(cli, "/api/definitions");
}

static bool import_definitions(struct cli *cli, slice text) {
    if (!api_call(at_definitions(cli), "POST", text)) return false;
    import_show(cli, cli->api->json);
    return true;
}

/* Before its first mark there may be a byte-order mark, blanks and, in UTF-16, zeroes. */
static bool is_xml(slice text) {
    while (text.len > 0 && (strchr(" \t\r\n", text.ptr[0]) || (unsigned char)text.ptr[0] >= 0x80))
        text = slice_after(text, 1);
    return text.len > 0 && text.ptr[0] == '<';
}

static bool import_activemq(struct cli *cli, slice text) {
    struct buf settings = {0};
    struct output output;
    struct fault cause;
    if (cli_flag(cli, "vhost")) return cli_misuse(cli, "--vhost is for a definitions.json");
    if (cli_flag(cli, "json")) return cli_misuse(cli, "an activemq.xml gives settings, which are not JSON");
    bool done = (activemq_translate(cli->env, text, &settings, &cause) ||
                 fail(&cli->fault, "%s: %s", cli->args[0], cause.text)) &&
                output_open(&output, cli, "-") && output_close(&output, output_write(&output, buf_slice(&settings)));
    buf_free(cli->env, &settings);
    return done;
}

static bool run_import(struct cli *cli) {
    const char *source = cli->args[0];
    struct buf text = {0};
    if (strstr(source, "://") && cli_flag(cli, "vhost")) return cli_misuse(cli, "--vhost is for a definitions.json");
    if (strstr(source, "://")) return import_redis(cli, source);
    if (cli_flag(cli, "match") || cli_flag(cli, "to"))
        return cli_misuse(cli, "--match and --to are for a redis:// source");
    bool done = input_read_all(cli, source, &text) &&
                (buf_len(&text) > 0 || fail(&cli->fault, "%s is empty", source)) &&
                (is_xml(buf_slice(&text)) ? import_activemq : import_definitions)(cli, buf_slice(&text));
    buf_free(cli->env, &text);
    return done;
}

static bool run_export(struct cli *cli) {
    struct output output;
    if (!api_call(at_definitions(cli), "GET", NO_BODY) || !output_open(&output, cli, cli->args[0] ? cli->args[0] : "-"))
        return false;
    char *text = json_dumps(cli->api->json, cli_flag(cli, "json") ? JSON_COMPACT : JSON_INDENT(2));
    if (text && isatty(output.fd)) make_harmless(text, strlen(text), true);
    bool done = text ? output_write(&output, slice_of(text)) && output_write(&output, S("\n"))
                     : fail(&cli->fault, "the broker sent no definitions");
    free(text);
    return output_close(&output, done);
}

static const struct cli_option options[] = {
    {"vhost", "NAME", "from RabbitMQ: put it all in this virtual host, for a file that was exported from one alone"},
    {"match", "PATTERN", "from Redis: only the streams whose keys match, such as 'orders:*'"},
    {"to", "URL", "from Redis: weir's own Redis address (the host of --url, at the same port offset)"},
    {0},
};

const struct subcommand import_commands[] = {
    {"import", "SOURCE", 1, 1, run_import, TAKES_URL | TAKES_JSON, .options = options,
     .summary = "bring in RabbitMQ's definitions, Redis's streams or ActiveMQ's links",
     .about = "If SOURCE is RabbitMQ's definitions.json, or - for standard input, declares its virtual hosts, users, "
              "queues, exchanges, bindings and policies.\n"
              "If it is redis://[USER:PASSWORD@]HOST[:PORT][/DB], copies that database's streams with their ids, "
              "groups, consumers and pending entries. Redis is only read.\n"
              "If it is an activemq.xml, prints its networkConnectors as settings, and contacts no broker.\n"
              "Each way it lists what it could not carry over.",
     .examples = "rabbitmqctl export_definitions - | weir import -\n"
                 "weir import activemq.xml >> weir.ini\n"
                 "weir import redis://old-host:6379 --match 'orders:*'"},
    {"export", "[FILE]", 0, 1, run_export, TAKES_URL | TAKES_JSON, .summary = "print the definitions, as RabbitMQ does",
     .about =
         "Writes every namespace's durable queues, exchanges, bindings and policies as a definitions.json. It holds no "
         "messages: `weir backup` does.",
     .examples = "weir export definitions.json\n"
                 "weir export | weir import - --url http://other:8080",
     .options = (const struct cli_option[]){{"vhost", "NAME", "only this virtual host's"}, {0}}},
    {0},
};
