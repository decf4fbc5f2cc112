/* metrics.c: Prometheus's text format. It wants each family's series together, so each takes a tour of the topics. */
#include <inttypes.h>

#include "base/number.h"
#include "base/version.h"
#include "http/v1/v1.h"
#include "network/depot.h"
#include "network/survey.h"

struct family {
    const char *name, *help; /* A name that ends in _total is a counter's. */
    size_t offset;
};

struct topic_figures {
    uint64_t messages, bytes, published;
};

struct subscription_figures {
    struct census census;
    uint64_t age_ms;
};

#define OF_BROKER(member) offsetof(struct broker, member)
#define OF_NET(member) offsetof(struct net, member)
#define OF_TOPIC(member) offsetof(struct topic_figures, member)
#define OF_SUBSCRIPTION(member) offsetof(struct subscription_figures, member)

static const struct family broker_families[] = {
    {"published_total", "Messages stored in topics.", OF_BROKER(stats.appended)},
    {"channel_published_total", "Messages published to channels.", OF_BROKER(stats.published)},
    {"delivered_total", "Deliveries to consumers.", OF_BROKER(stats.delivered)},
    {"redelivered_total", "Deliveries that were not a message's first.", OF_BROKER(stats.redelivered)},
    {"acknowledged_total", "Messages acknowledged.", OF_BROKER(stats.acknowledged)},
    {"dead_lettered_total", "Messages moved to dead letters.", OF_BROKER(stats.dead_lettered)},
    {"dropped_total", "Messages dropped because a policy or a client said so.", OF_BROKER(stats.dropped)},
    {"trimmed_unconsumed_total", "Messages trimmed before they were consumed.", OF_BROKER(stats.trimmed_unconsumed)},
    {"refused_total", "Messages refused for a full queue, disk or memory.", OF_BROKER(stats.refused)},
    {"unroutable_total", "Messages that an exchange had no way for.", OF_BROKER(stats.unroutable)},
    {"journal_written_bytes_total", "Bytes written to the journal.", OF_BROKER(store.stats.journal_bytes)},
    {"pack_written_bytes_total", "Bytes written to packs.", OF_BROKER(store.stats.pack_bytes)},
    {"checkpoints_total", "Checkpoints written.", OF_BROKER(store.stats.checkpoints)},
    {"blocks_read_total", "Blocks read from packs.", OF_BROKER(store.stats.blocks_read)},
    {"read_errors_total", "Blocks that could not be read.", OF_BROKER(store.stats.read_errors)},
    {"disk_free_bytes", "Room on the data folder's disk.", OF_BROKER(store.space.free)},
    {"memory_limit_bytes", "The setting memory.limit.", OF_BROKER(options.memory_limit)},
};

static const struct family net_families[] = {
    {"connections", "Open connections.", OF_NET(conn_count)},
    {"connections_accepted_total", "Connections accepted.", OF_NET(stats.accepted)},
    {"connections_refused_total", "Connections refused for their number.", OF_NET(stats.refused)},
    {"slow_subscribers_total", "Subscribers disconnected for falling behind.", OF_NET(stats.slow_subscribers)},
    {"received_bytes_total", "Bytes received from clients.", OF_NET(stats.bytes_in)},
    {"sent_bytes_total", "Bytes sent to clients.", OF_NET(stats.bytes_out)},
};

static const struct family topic_families[] = {
    {"topic_messages", "Messages stored in the topic.", OF_TOPIC(messages)},
    {"topic_bytes", "The room that they take.", OF_TOPIC(bytes)},
    {"topic_published_total", "Messages ever stored in the topic.", OF_TOPIC(published)},
};

static const struct family subscription_families[] = {
    {"subscription_backlog", "Messages not yet acknowledged.", OF_SUBSCRIPTION(census.backlog)},
    {"subscription_pending", "Messages with consumers.", OF_SUBSCRIPTION(census.pending)},
    {"subscription_oldest_age_seconds", "Age of the oldest message in the backlog.", OF_SUBSCRIPTION(age_ms)},
    {"subscription_consumers", "Consumers.", OF_SUBSCRIPTION(census.consumers)},
    {"subscription_acknowledged_total", "Messages acknowledged.", OF_SUBSCRIPTION(census.tally.acknowledged)},
    {"subscription_redelivered_total", "Deliveries after a message's first.",
     OF_SUBSCRIPTION(census.tally.redelivered)},
    {"subscription_dead_lettered_total", "Messages moved to dead letters.",
     OF_SUBSCRIPTION(census.tally.dead_lettered)},
    {"subscription_dropped_total", "Messages dropped.", OF_SUBSCRIPTION(census.tally.dropped)},
};

struct link_figures {
    uint64_t up, in_doubt, connections;
    struct traffic in, out;
};

#define OF_LINK(member) offsetof(struct link_figures, member)

static const struct family link_families[] = {
    {"link_up", "1 while the link carries messages.", OF_LINK(up)},
    {"link_connections_total", "Times that it has connected.", OF_LINK(connections)},
    {"link_in_doubt", "Messages that the other broker has yet to acknowledge.", OF_LINK(in_doubt)},
    {"link_sent_messages_total", "Messages sent.", OF_LINK(out.messages)},
    {"link_sent_bytes_total", "Bytes sent.", OF_LINK(out.bytes)},
    {"link_sent_demands", "Channels, patterns and queues that are wanted on this side.", OF_LINK(out.wants)},
    {"link_received_messages_total", "Messages received.", OF_LINK(in.messages)},
    {"link_received_bytes_total", "Bytes received.", OF_LINK(in.bytes)},
    {"link_received_demands", "Channels, patterns and queues that are wanted on the other side.", OF_LINK(in.wants)},
};

static const struct family list_families[] = {
    {"list_length", "Elements in the Redis list.", OF_TOPIC(messages)},
    {"list_bytes", "The room that they take, in memory and on disk.", OF_TOPIC(bytes)},
};

struct scrape {
    struct summary summary; /* First, for add_to_summary. */
    bool is_summed, has_head;
    size_t at; /* Among topic_families, then subscription_families, then list_families. */
    const struct family *family;
};

static uint64_t figure(const void *figures, const struct family *family) {
    return *(const uint64_t *)(const void *)((const char *)figures + family->offset);
}

static void add_head(struct writer *out, const char *name, const char *help) {
    const char *type = strstr(name, "_total") ? "counter" : "gauge";
    buf_printf(out->env, &out->buf, "# HELP weir_%s %s\n# TYPE weir_%s %s\n", name, help, name, type);
}

/* Seconds are given as milliseconds. */
static void add_reading(struct writer *out, bool is_seconds, uint64_t value) {
    char text[DECIMAL_MAX + 8] = " ", *end = format_u64(text + 1, is_seconds ? value / 1000 : value);
    if (is_seconds && value % 1000) {
        char *point = end;
        end = format_u64(point, 1000 + value % 1000);
        *point = '.';
    }
    out_plain(out, slice_between(text, slice_copy(end, S("\n"))));
}

static void add_single(struct writer *out, const char *name, const char *help, uint64_t value) {
    add_head(out, name, help);
    buf_printf(out->env, &out->buf, "weir_%s", name);
    add_reading(out, strstr(name, "_seconds"), value);
}

static void add_singles(struct writer *out, const void *figures, const struct family *families, size_t count) {
    for (size_t i = 0; i < count; i++)
        add_single(out, families[i].name, families[i].help, figure(figures, &families[i]));
}

static void add_sync_times(struct writer *out, const struct sync_times *times) {
    uint64_t count = 0;
    out_plain(out, S("# HELP weir_sync_duration_seconds How long the journal's syncs took.\n"
                     "# TYPE weir_sync_duration_seconds histogram\n"));
    for (size_t i = 0; i < SYNC_BUCKETS; i++) {
        count += times->counts[i];
        out_plain(out, S("weir_sync_duration_seconds_bucket{le=\""));
        if (i < SYNC_BUCKETS - 1) buf_printf(out->env, &out->buf, "%.6f", (double)sync_bucket_us(i) / 1e6);
        buf_printf(out->env, &out->buf, "%s\"} %" PRIu64 "\n", i < SYNC_BUCKETS - 1 ? "" : "+Inf", count);
    }
    buf_printf(out->env, &out->buf,
               "weir_sync_duration_seconds_sum %.6f\nweir_sync_duration_seconds_count %" PRIu64 "\n",
               (double)times->total_us / 1e6, count);
}

static void add_totals(struct request *request, const struct summary *summary) {
    struct broker *broker = request_broker(request);
    struct writer *out = &request->out;
    add_head(out, "build_info", "The version.");
    out_plain(out, S("weir_build_info{version=\"" WEIR_VERSION "\"} 1\n"));
    add_single(out, "start_time_seconds", "When the broker started.", request->http->started_ms);
    add_single(out, "topics", "Topics.", summary->topics);
    add_single(out, "subscriptions", "Subscriptions.", summary->subscriptions);
    add_single(out, "consumers", "Consumers of subscriptions.", summary->census.consumers);
    add_single(out, "messages", "Messages stored.", summary->messages);
    add_single(out, "backlog", "Messages not yet acknowledged, over all subscriptions.", summary->census.backlog);
    add_single(out, "pending", "Messages with consumers.", summary->census.pending);
    add_single(out, "dead_letters", "Messages in topics that take dead letters.", summary->dead_letters);
    add_single(out, "oldest_age_seconds", "Age of the oldest message in any backlog.", summary->age_ms);
    add_single(out, "memory_used_bytes", "What counts against memory.limit.", request->env->memory_used);
    add_single(out, "memory_full", "1 while messages are refused for memory.", broker_memory_full(broker));
    add_single(out, "disk_used_bytes", "Size of the data folder.", store_disk_bytes(&broker->store));
    add_single(out, "disk_low", "1 while messages are refused for the disk.", space_is_low(&broker->store));
    add_singles(out, broker, broker_families, COUNT_OF(broker_families));
    add_singles(out, request->http->net, net_families, COUNT_OF(net_families));
    add_sync_times(out, &broker->store.stats.sync_times);
}

/* A label must be UTF-8. A name that is not is given with %XX, so that two such stay apart. */
static void add_label(struct writer *out, slice before, slice name) {
    bool is_text = is_utf8(name);
    char *to = slice_copy(buf_reserve(out->env, &out->buf, before.len + 3 * name.len + 1), before);
    for (size_t i = 0; i < name.len; i++) {
        uint8_t byte = (uint8_t)name.ptr[i];
        if (byte == '\\' || byte == '"' || byte == '\n') *to++ = '\\';
        if (byte == 0 || (!is_text && (byte >= 0x80 || byte == '%')))
            to =
                slice_copy(to, (slice){(char[]){'%', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]}, 3});
        else
            *to++ = (char)(byte == '\n' ? 'n' : byte);
    }
    buf_commit(&out->buf, slice_copy(to, S("\"")));
}

static void add_link_series(struct writer *out, const struct family *family, const struct sighting *sighting) {
    const struct bridge *bridge = sighting->bridge;
    struct link_figures figures = {0};
    if (bridge)
        figures = (struct link_figures){bridge->state == BRIDGE_UP, bridge_in_doubt(bridge), bridge->connections,
                                        bridge->in, bridge->out};
    buf_printf(out->env, &out->buf, "weir_%s{link=\"%s\"}", family->name, sighting->id);
    add_reading(out, false, figure(&figures, family));
}

static void add_links(struct writer *out, const struct links *links) {
    struct buf all = links_survey(links);
    add_single(out, "network_waiting", "Channel messages on disk for other brokers.", depots_length(&links->network));
    add_single(out, "network_given_up_total", "Messages for other brokers that had no way on.",
               links->network.given_up);
    for (size_t i = 0; buf_len(&all) > 0 && i < COUNT_OF(link_families); i++) {
        add_head(out, link_families[i].name, link_families[i].help);
        for (size_t j = 0; j < BUF_COUNT(&all, struct sighting); j++)
            add_link_series(out, &link_families[i], &BUF_ITEMS(&all, struct sighting)[j]);
    }
    buf_free(out->env, &all);
}

static void add_series(struct writer *out, const struct family *family, const struct topic *topic,
                       const struct subscription *subscription, const void *figures) {
    out_plain(out, S("weir_"));
    out_plain(out, slice_of(family->name));
    add_label(out, S("{namespace=\""), node_name(&topic->space->node));
    add_label(out, S(",topic=\""), node_name(&topic->node));
    if (subscription) add_label(out, S(",subscription=\""), node_name(&subscription->node));
    out_plain(out, S("}"));
    add_reading(out, subscription && family->offset == OF_SUBSCRIPTION(age_ms), figure(figures, family));
}

static void visit_topic(struct request *request, struct map_node *node) {
    const struct topic *topic = MAP_ITEM(node, struct topic);
    add_series(&request->out, ((struct scrape *)request->asked.state)->family, topic, NULL,
               &(struct topic_figures){topic->backlog.length, topic->backlog.bytes, topic->backlog.end});
}

static void visit_subscriptions(struct request *request, struct map_node *node) {
    const struct topic *topic = MAP_ITEM(node, struct topic);
    const struct family *family = ((struct scrape *)request->asked.state)->family;
    MAP_EACH (subscription, &topic->subscriptions, struct subscription) {
        struct subscription_figures figures = {.census.tally = subscription->tally};
        if (family->offset == OF_SUBSCRIPTION(age_ms))
            figures.age_ms = subscription_age_ms(subscription);
        else if (family->offset < OF_SUBSCRIPTION(census.tally))
            figures.census = subscription_census(subscription);
        add_series(&request->out, family, topic, subscription, &figures);
    }
}

static void visit_list(struct request *request, struct map_node *node) {
    const struct deque *list = MAP_ITEM(node, struct deque);
    const struct family *family = ((struct scrape *)request->asked.state)->family;
    struct writer *out = &request->out;
    buf_printf(out->env, &out->buf, "weir_%s{database=\"%u\"", family->name, list->key->database->number);
    add_label(out, S(",list=\""), node_name(node));
    out_plain(out, S("}"));
    add_reading(out, false, figure(&(struct topic_figures){list->value.length, deque_bytes(list)}, family));
}

/* It does not wait for the journal, since it is most wanted while the disk is slow. */
static void on_metrics(struct request *request) {
    struct scrape *scrape = request_state(request, sizeof *scrape, NULL);
    bool only_totals = query_choice(request, "topics", "true false");
    if (!request_is_sound(request)) return;
    request->asked.content_type = "text/plain; version=0.0.4; charset=utf-8";
    request->asked.shows_nothing_stored = true;
    if (!scrape->is_summed) {
        if (!tour_topics(request, &scrape->summary.tour, NULL, add_to_summary)) return;
        scrape->is_summed = true;
        add_totals(request, &scrape->summary);
        if (request->http->links) add_links(&request->out, request->http->links);
        if (only_totals) return;
        reply_part(request);
    }
    size_t first_of_lists = COUNT_OF(topic_families) + COUNT_OF(subscription_families);
    bool is_of_topics = scrape->at < COUNT_OF(topic_families), is_of_lists = scrape->at >= first_of_lists;
    scrape->family = is_of_topics  ? &topic_families[scrape->at]
                     : is_of_lists ? &list_families[scrape->at - first_of_lists]
                                   : &subscription_families[scrape->at - COUNT_OF(topic_families)];
    if (!scrape->has_head) add_head(&request->out, scrape->family->name, scrape->family->help);
    struct tour *tour = &scrape->summary.tour;
    scrape->has_head = is_of_lists
                           ? !tour_lists(request, tour, visit_list)
                           : !tour_topics(request, tour, NULL, is_of_topics ? visit_topic : visit_subscriptions);
    if (!scrape->has_head && ++scrape->at < first_of_lists + COUNT_OF(list_families)) request_yield(request);
}

const struct route metrics_routes[] = {
    {"GET /metrics", RIGHT_READ, on_metrics, "topics"},
    {0},
};
