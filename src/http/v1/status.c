/* status.c: the broker as a whole. */
#include "base/version.h"
#include "http/v1/v1.h"

__asm__(".section .rodata\n"
        "openapi_text: .incbin \"" OPENAPI_PATH "\"\n"
        ".byte 0\n"
        ".globl openapi_text\n" /* Link-time optimisation may put its user in another object. */
        ".previous");
extern const char openapi_text[] __attribute__((visibility("hidden")));

static void on_openapi(struct request *request) {
    request->asked.content_type = "application/yaml";
    out_plain(&request->out, slice_of(openapi_text));
}

/* It does not wait for the journal, so that it answers while the disk is slow. */
static void on_health(struct request *request) {
    const struct http_cluster *cluster = request->http->cluster;
    const char *trouble = cluster ? cluster->trouble(cluster) : NULL;
    request->asked.content_type = "text/plain";
    request->asked.shows_nothing_stored = true;
    if (trouble) request->asked.status = HTTP_STATUS_SERVICE_UNAVAILABLE;
    out_plain(&request->out, slice_of(trouble ? trouble : "ok"));
    out_plain(&request->out, S("\n"));
}

static void out_totals(struct writer *out, const struct broker *broker) {
    out_object(out, "totals");
    out_number(out, "published", broker->stats.appended);
    out_number(out, "channel_published", broker->stats.published);
    out_number(out, "delivered", broker->stats.delivered);
    out_number(out, "redelivered", broker->stats.redelivered);
    out_number(out, "acknowledged", broker->stats.acknowledged);
    out_number(out, "dead_lettered", broker->stats.dead_lettered);
    out_number(out, "dropped", broker->stats.dropped);
    out_number(out, "trimmed_unconsumed", broker->stats.trimmed_unconsumed);
    out_number(out, "refused", broker->stats.refused);
    out_number(out, "unroutable", broker->stats.unroutable);
    out_end(out);
}

static void on_status(struct request *request) {
    struct broker *broker = request_broker(request);
    struct writer *out = &request->out;
    const struct http_cluster *cluster = request->http->cluster;
    uint64_t topics = 0, spaces = 0;
    request->asked.shows_nothing_stored = cluster; /* It may have no quorum to wait for. */
    MAP_EACH (space, &broker->namespaces, struct namespace) {
        topics += space->topics.count;
        spaces += !space->deleted;
    }
    out_object(out, NULL);
    out_word(out, "version", WEIR_VERSION);
    out_word(out, "role", cluster ? cluster->role(cluster) : "single");
    out_word(out, "sync", sync_mode_names[broker->store.options.sync]);
    out_number(out, "now_ms", request->env->now_ms);
    out_number(out, "started_ms", request->http->started_ms);
    out_number(out, "connections", request->http->net->conn_count);
    out_number(out, "namespaces", spaces);
    out_number(out, "topics", topics);
    out_object(out, "memory");
    out_number(out, "used_bytes", request->env->memory_used);
    out_number(out, "limit_bytes", broker->options.memory_limit);
    out_flag(out, "full", broker_memory_full(broker));
    out_end(out);
    out_object(out, "disk");
    out_flag(out, "low", space_is_low(&broker->store));
    out_number(out, "used_bytes", store_disk_bytes(&broker->store));
    out_number(out, "free_bytes", broker->store.space.free);
    out_end(out);
    out_totals(out, broker);
    out_end(out);
}

void add_to_summary(struct request *request, struct map_node *node) {
    const struct topic *topic = MAP_ITEM(node, struct topic);
    struct summary *summary = request->asked.state;
    struct census census = topic_census(topic);
    uint64_t age_ms = census.backlog ? topic_age_ms(topic) : 0;
    census_add(&summary->census, census);
    summary->age_ms = MAX(summary->age_ms, age_ms);
    summary->topics++;
    summary->subscriptions += topic->subscriptions.count;
    summary->messages += topic->backlog.length;
    summary->bytes += topic->backlog.bytes;
    summary->published += topic->backlog.end;
    if (topic->backlog.length && topic_holds_dead_letters(topic)) summary->dead_letters += topic->backlog.length;
}

static void on_summary(struct request *request) {
    struct summary *summary = request_state(request, sizeof *summary, NULL);
    struct writer *out = &request->out;
    if (!tour_topics(request, &summary->tour, request->space, add_to_summary)) return;
    out_object(out, NULL);
    out_number(out, "now_ms", request->env->now_ms);
    out_number(out, "topics", summary->topics);
    out_number(out, "subscriptions", summary->subscriptions);
    out_number(out, "messages", summary->messages);
    out_number(out, "bytes", summary->bytes);
    out_number(out, "published", summary->published);
    out_number(out, "dead_letters", summary->dead_letters);
    out_census(out, summary->census, summary->age_ms);
    out_end(out);
}

static void on_connections(struct request *request) {
    struct writer *out = &request->out;
    struct window window;
    if (!window_open(request, &window)) return;
    LIST_EACH (conn, &request->http->net->conns, struct conn, link) {
        if (window.seen > window.to) break;
        if (!window_takes(&window)) continue;
        out_object(out, NULL);
        out_word(out, "protocol", conn->protocol->name);
        out_word(out, "address", conn_peer(conn).text);
        out_word(out, "state", !conn_is_open(conn) ? "closing" : conn->pause == PAUSE_STALLED ? "blocked" : "open");
        out_number(out, "received_bytes", conn->received);
        out_number(out, "sent_bytes", conn->sent);
        out_number(out, "unsent_bytes", conn_unsent(conn));
        out_end(out);
    }
    window.seen = request->http->net->conn_count;
    window_close(request, &window);
}

const struct route status_routes[] = {
    {"GET /healthz", RIGHT_NONE, on_health, "*"},
    {"GET /v1/openapi.yaml", RIGHT_NONE, on_openapi},
    {"GET /v1/status", RIGHT_READ, on_status},
    {"GET /v1/summary", RIGHT_READ, on_summary, "namespace"},
    {"GET /v1/connections", RIGHT_ADMIN, on_connections, PAGED},
    {"GET /v1/sessions", RIGHT_ADMIN, list_sessions, "namespace search " PAGED},
    {"DELETE /v1/sessions/{session}", RIGHT_ADMIN, delete_session, "namespace user"},
    {"GET /v1/durables", RIGHT_ADMIN, list_durables, "namespace search " PAGED},
    {"DELETE /v1/durables/{durable}", RIGHT_ADMIN, delete_durable, "namespace"},
    {0},
};
