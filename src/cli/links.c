/* links.c: `weir links` and its subcommands. */
#include <stdlib.h>

#include "cli/show.h"
#include "network/terms.h"

static const struct column link_columns[] = {
    {"LINK", "id"},
    {"WAY", "direction"},
    {"PEER", "peer.name"},
    {"STATE", "state"},
    {"CONDUIT", "conduit"},
    {"SENT", "sent.messages", CELL_COUNT},
    {"BYTES OUT", "sent.bytes", CELL_BYTES},
    {"RECEIVED", "received.messages", CELL_COUNT},
    {"BYTES IN", "received.bytes", CELL_BYTES},
    {"DEMANDS IN", "received.demands", CELL_COUNT},
    {"DEMANDS OUT", "sent.demands", CELL_COUNT},
    {"IN DOUBT", "in_doubt", CELL_COUNT},
    {"TROUBLE", "trouble"},
    {0},
};

static const struct column demand_columns[] = {
    {"KIND", "kind"},
    {"NAMESPACE", "namespace"},
    {"NAME", "name"},
    {"SUBSCRIPTION", "subscription"},
    {"CONSUMERS", "consumers", CELL_COUNT},
    {"CREDIT", "credit", CELL_COUNT},
    {"HOPS", "hops", CELL_COUNT},
    {"ORIGIN", "origin"},
    {"SELECTOR", "selector"},
    {0},
};

static bool run_list(struct cli *cli) { return show_list(api_at_broker(cli, "/v1/links"), link_columns, UINT64_MAX); }

static bool run_demand(struct cli *cli) {
    return show_list(api_at_broker(cli, "/v1/links/%s/demand", cli->args[0]), demand_columns, UINT64_MAX);
}

static bool run_add(struct cli *cli) {
    uint64_t hops = cli_number(cli, "hops", HOPS_DEFAULT, 1, HOPS_MAX);
    if (cli->is_misused) return false;
    json_t *link =
        json_pack("{ss sb sI ss* ss* ss* ss* ss*}", "url", cli->args[1], "duplex", !cli_flag(cli, "one-way"), "hops",
                  (json_int_t)hops, "conduit", cli_text(cli, "conduit"), "include", cli_text(cli, "include"), "exclude",
                  cli_text(cli, "exclude"), "user", cli_text(cli, "as"), "secret", getenv("WEIR_LINK_SECRET"));
    if (!link) return cli_misuse(cli, "a link's settings must be UTF-8");
    return api_call_with(api_at_broker(cli, "/v1/links/%s", cli->args[0]), "PUT", link);
}

static bool run_remove(struct cli *cli) {
    return api_call(api_at_broker(cli, "/v1/links/%s", cli->args[0]), "DELETE", NO_BODY);
}

static bool run_reassign(struct cli *cli) {
    return show_count_of_post(api_at_broker(cli, "/v1/links/%s/reassign", cli->args[0]), "reassigned");
}

static bool run_discard(struct cli *cli) {
    return show_count_of_post(api_at_broker(cli, "/v1/network/discard"), "discarded");
}

static const struct cli_option add_options[] = {
    {"conduit", "auto|on|off", "how demand is folded (auto)"},
    {"include", "PATTERNS", "only these, such as 'queue:>,topic:orders.*'"},
    {"exclude", "PATTERNS", "never these"},
    {"hops", "N", "how many links a demand may have crossed, with this one (16)"},
    {"as", "USER", "on this broker the link has only that user's rights (network.user, or else all)"},
    {"one-way", NULL, "messages go only from this broker to the other"},
    {0},
};

const struct subcommand link_commands[] = {
    {"links add", "NAME URL", 2, 2, run_add, TAKES_URL, .options = add_options, .summary = "link to another broker",
     .about = "Adds a link, or changes one that was added. It is stored, and outlasts a restart. URL may be several, "
              "with commas between. The secret is WEIR_LINK_SECRET, or else the broker's own network.secret.",
     .examples = "weir links add east weir://10.0.0.2:7401\n"
                 "weir links add jobs weir://10.0.0.2:7401,weir://10.0.0.3:7401 --include 'queue:jobs.>'"},
    {"links remove", "LINK", 1, 1, run_remove, TAKES_URL, .summary = "remove a link",
     .about = "Removes a link that was added, once its messages are settled; or forgets another broker's that is down.",
     .examples = "weir links remove east"},
    {"links demand", "LINK", 1, 1, run_demand, TAKES_URL | TAKES_JSON, .summary = "list what is wanted behind a link",
     .about = "Lists the channels and queues that have consumers behind the link.",
     .examples = "weir links demand east"},
    {"links reassign", "LINK", 1, 1, run_reassign, TAKES_URL | TAKES_JSON, .summary = "take back messages in doubt",
     .about = "Puts the messages that a link which is down has not settled back into this broker's queues. Those that "
              "the other broker did receive are then consumed twice.",
     .examples = "weir links reassign east"},
    {"links discard", "", 0, 0, run_discard, TAKES_URL | TAKES_JSON, .summary = "drop what waits for lost brokers",
     .about = "Drops, for good, the messages that wait for durable subscribers on brokers that cannot be reached.",
     .examples = "weir links discard"},
    {"links", "", 0, 0, run_list, TAKES_URL | TAKES_JSON, .summary = "list the links to other brokers",
     .about = "Lists this broker's links and those that others have made to it, with their traffic and demand.",
     .examples = "weir links\n"
                 "weir links --json | jq -r 'select(.state != \"up\").trouble'"},
    {0},
};
