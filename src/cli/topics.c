/* topics.c: `weir topics` and `weir purge`. */
#include "cli/show.h"

static const struct column topic_columns[] = {
    {"TOPIC", "name"},
    {"KIND", "kind"},
    {"STORED", "messages", CELL_COUNT},
    {"SIZE", "bytes", CELL_BYTES},
    {"BACKLOG", "backlog", CELL_COUNT},
    {"PENDING", "pending", CELL_COUNT},
    {"OLDEST", "oldest_age_ms", CELL_SPAN},
    {"SUBSCRIPTIONS", "subscriptions", CELL_COUNT},
    {"CONSUMERS", "consumers", CELL_COUNT},
    {0},
};

static const struct column subscription_columns[] = {
    {"SUBSCRIPTION", "name"},
    {"TYPE", "type"},
    {"READY", "ready", CELL_COUNT},
    {"DELAYED", "delayed", CELL_COUNT},
    {"PENDING", "pending", CELL_COUNT},
    {"OLDEST", "oldest_age_ms", CELL_SPAN},
    {"CONSUMERS", "consumers", CELL_COUNT},
    {"REDELIVERED", "redelivered", CELL_COUNT},
    {"DEAD", "dead_lettered", CELL_COUNT},
    {0},
};

static bool run_topics(struct cli *cli) {
    const char *topic = cli->args[0];
    uint64_t count_max = cli_number(cli, "count", UINT64_MAX, 1, UINT64_MAX);
    if (topic && (cli_flag(cli, "sort") || cli_flag(cli, "kind")))
        return cli_misuse(cli, "--sort and --kind are for topics, not for one topic's subscriptions");
    struct api *api = topic ? api_at(cli, "/v1/topics/%s/subscriptions", topic) : api_at(cli, "/v1/topics");
    api_query(api, "search", cli_text(cli, "search"));
    api_query(api, "sort", cli_text(cli, "sort"));
    api_query(api, "kind", cli_text(cli, "kind"));
    return show_list(api, topic ? subscription_columns : topic_columns, count_max);
}

static bool run_purge(struct cli *cli) {
    struct api *api = api_at(cli, "/v1/topics/%s/purge", cli->args[0]);
    api_query(api, "subscription", cli_text(cli, "subscription"));
    return show_count_of_post(api, "purged");
}

static const struct cli_option topics_options[] = {
    {"search", "TEXT", "only names that contain this, in any letter case"},
    {"sort", "name|backlog|messages|bytes|consumers|age|published", "the order (name)"},
    {"kind", "KIND", "only topics of this kind, such as queue, stream or list"},
    {"count", "N", "at most so many", 'n'},
    {0},
};

static const struct cli_option purge_options[] = {
    {"subscription", "NAME", "drop only what waits for this one", 's'},
    {0},
};

const struct subcommand topic_commands[] = {
    {"topics", "[TOPIC]", 0, 1, run_topics, CLIENT, .options = topics_options,
     .summary = "list the topics, or one topic's subscriptions",
     .about = "Lists queues, streams, topics and Redis lists with their backlogs. With TOPIC, lists its subscriptions.",
     .examples = "weir topics --sort backlog --count 10\n"
                 "weir topics orders\n"
                 "weir topics --json | jq -r 'select(.consumers == 0).name'"},
    {"purge", "TOPIC", 1, 1, run_purge, CLIENT, .options = purge_options, .summary = "drop waiting messages",
     .about = "Drops, for good, the messages that wait in a queue. Any other topic is emptied.",
     .examples = "weir purge jobs\n"
                 "weir purge orders --subscription audit"},
    {0},
};
