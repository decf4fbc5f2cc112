/* cluster.c: `weir cluster`. */
#include <inttypes.h>
#include <unistd.h>

#include "cli/show.h"

enum { LOOK_US = 50000, TRANSFER_US = 10000000 };

static const struct column node_columns[] = {
    {"NODE", "id", CELL_COUNT},
    {"ADDRESS", "address"},
    {"ROLE", "role"},
    {"LAST BATCH", "last", CELL_COUNT},
    {"LAG", "lag", CELL_COUNT},
    {"NOTE", "note"},
    {0},
};

static struct api *look(struct cli *cli) {
    struct api *api = api_at_broker(cli, "/v1/cluster");
    if (api_call(api, "GET", NO_BODY)) return api;
    if (api->status == 404) fail(&cli->fault, "the broker at %s is not a node of a cluster", api->address);
    return NULL;
}

static void show_nodes(struct cli *cli, json_t *view) {
    struct sheet sheet = {cli, node_columns};
    json_t *node;
    size_t i;
    json_array_foreach (json_at(view, "nodes"), i, node) {
        const char *note = json_is_true(json_at(node, "damaged"))    ? "damaged"
                           : json_is_true(json_at(node, "disk_low")) ? "disk low"
                           : json_is_true(json_at(node, "voter"))    ? ""
                                                                     : "no vote yet";
        json_object_set_new(node, "note", json_string(note));
        sheet_add(&sheet, node);
    }
    sheet_show(&sheet);
    show_line("term %" PRIu64 ", committed up to batch %s", number_at(view, "term"),
              phrase_count(number_at(view, "committed")).text);
}

static bool run_status(struct cli *cli) {
    struct api *api = look(cli);
    if (!api) return false;
    if (cli_flag(cli, "json"))
        show_json(api->json);
    else
        show_nodes(cli, api->json);
    return strcmp(text_at(api->json, "role"), "leader") == 0 ||
           fail(&cli->fault, "node %" PRIu64 " knows no leader that serves", number_at(api->json, "id"));
}

static bool run_add(struct cli *cli) {
    char *id = cli->args[0], *address = strchr(id, '@');
    if (!address) return cli_misuse(cli, "give the node as in cluster.peers, such as 4@host:7400");
    *address++ = '\0';
    if (!api_call_with(api_at_broker(cli, "/v1/cluster/nodes/%s", id), "PUT", json_pack("{ss}", "address", address)))
        return false;
    show_line("node %s may join; it votes once it has caught up", id);
    return true;
}

/* The node that is asked may close the connection as it gives way. */
static bool transfer(struct cli *cli, uint64_t from, const char *to) {
    struct api *api = api_at_broker(cli, "/v1/cluster/transfer");
    api_query(api, "to", to);
    if (!api_call(api, "POST", NO_BODY) && api->status != 0) return false;
    for (uint64_t began_us = monotonic_us(); monotonic_us() - began_us < TRANSFER_US; usleep(LOOK_US)) {
        if (!look(cli) || strcmp(text_at(api->json, "role"), "leader") != 0) continue;
        uint64_t leader = number_at(api->json, "id");
        if (to ? leader != strtoull(to, NULL, 10) : leader == from) continue;
        show_line("node %" PRIu64 " leads", leader);
        return true;
    }
    return fail(&cli->fault, "the lead was not taken over; the nodes' logs say why");
}

static bool run_transfer(struct cli *cli) {
    struct api *api = look(cli);
    return api && transfer(cli, number_at(api->json, "leader"), cli->args[0]);
}

static bool run_remove(struct cli *cli) {
    const char *id = cli->args[0];
    struct api *api = look(cli);
    if (!api) return false;
    uint64_t leader = number_at(api->json, "leader");
    if (leader && leader == strtoull(id, NULL, 10) && !transfer(cli, leader, NULL)) return false;
    if (!api_call(api_at_broker(cli, "/v1/cluster/nodes/%s", id), "DELETE", NO_BODY)) return false;
    show_line("node %s is no longer a member; stop it", id);
    return true;
}

const struct subcommand cluster_commands[] = {
    {"cluster status", "", 0, 0, run_status, TAKES_URL | TAKES_JSON, .summary = "list a cluster's nodes and their lag",
     .about = "Lag is in batches of the journal. It fails if the node at --url knows no leader.",
     .examples = "weir cluster status --url http://node-2:8080"},
    {"cluster add", "ID@HOST:PORT", 1, 1, run_add, TAKES_URL, .summary = "let a node join",
     .about = "Start the node on an empty folder, with itself and the others in cluster.peers.",
     .examples = "weir cluster add 4@node-4:7400"},
    {"cluster remove", "ID", 1, 1, run_remove, TAKES_URL, .summary = "take a node out for good",
     .about = "If it leads, the lead is handed over first. To replace a node's disk, just start it on an empty folder.",
     .examples = "weir cluster remove 4"},
    {"cluster transfer", "[ID]", 0, 1, run_transfer, TAKES_URL, .summary = "hand the lead to another node",
     .about = "Without ID, to the node that is furthest. Clients are disconnected, and come again.",
     .examples = "weir cluster transfer 2"},
    {0},
};
