/* tracing.c: where a message is, or went. */
#include "base/number.h"
#include "core/trace.h"
#include "http/v1/v1.h"

static void out_fate(struct request *request, const struct fate *fate, uint64_t offset) {
    struct writer *out = &request->out;
    const struct topic *to = OBJECT_FIND(&request_broker(request)->store, fate->kept_in, &topic_class, struct topic);
    out_word(out, "reason", fate->reason);
    out_number(out, "at_ms", fate->time_ms);
    if (!to) return;
    out_object(out, "dead_letter");
    out_text(out, "topic", node_name(&to->node));
    out_number(out, "offset", fate->kept_at + (offset - fate->from));
    out_end(out);
}

static void out_trace(struct request *request, const struct trace *trace) {
    static const char *const names[STANDINGS] = {"waiting",       "delayed", "pending", "acknowledged",
                                                 "dead_lettered", "dropped", "finished"};
    struct writer *out = &request->out;
    out_word(out, "state", names[trace->standing]);
    if (trace->standing <= STANDS_PENDING) out_number(out, "deliveries", trace->deliveries);
    if (trace->standing == STANDS_WAITING) out_number(out, "ahead", trace->ahead);
    if (trace->standing == STANDS_DELAYED) out_number(out, "until_ms", trace->time_ms);
    if (!trace->holder.protocol) return;
    out_number(out, "held_ms", request->env->now_ms - MIN(request->env->now_ms, trace->time_ms));
    out_object(out, "holder");
    out_holder(out, &trace->holder);
    out_end(out);
}

static bool find_offset(struct request *request, slice text, uint64_t *offset) {
    struct backlog *backlog = &request->topic->backlog;
    struct message_id id;
    slice sequence = text, ms = take_part(&sequence, '-');
    if (parse_u64(text, offset))
        return *offset < backlog->end ||
               request_fail(request, HTTP_STATUS_NOT_FOUND, "no message has had the offset %.*s yet", SHOWN(text));
    if (!parse_u64(ms, &id.ms) || !parse_u64(sequence, &id.seq))
        return request_fail(request, HTTP_STATUS_BAD_REQUEST, "'%.*s' is neither an offset nor an id", SHOWN(text));
    return request_read(request, backlog_fetch_id(backlog, &request->visitor.reader, id)) &&
           (backlog_find_fetched(backlog, id, offset) ||
            request_fail(request, HTTP_STATUS_NOT_FOUND,
                         "no stored message has the id %.*s; one that has gone can be traced by its offset",
                         SHOWN(text)));
}

struct tracing {
    bool has_begun;
    uint64_t offset, cursor;
    struct request *request;
    const struct entry *entry;
};

static void show_standing(struct map_node *node, void *context) {
    const struct tracing *tracing = context;
    struct request *request = tracing->request;
    struct trace trace = trace_message(MAP_ITEM(node, struct subscription), tracing->offset, tracing->entry);
    out_object(&request->out, NULL);
    out_text(&request->out, "name", node_name(node));
    out_trace(request, &trace);
    if (trace.fate) out_fate(request, trace.fate, tracing->offset);
    out_end(&request->out);
}

/* Finding a holder or a fate is a search, so a turn takes only a few subscriptions. */
static void on_trace(struct request *request) {
    enum { STEPS_PER_TURN = 8 };
    struct tracing *tracing = request_state(request, sizeof *tracing, NULL);
    struct backlog *backlog = &request->topic->backlog;
    struct writer *out = &request->out;
    uint64_t body_max = query_number(request, "max_body", SIZE_MAX, 0, INT64_MAX);
    if (!request_is_sound(request) ||
        (!tracing->has_begun && !find_offset(request, request->names[1], &tracing->offset)))
        return;
    uint64_t offset = tracing->offset;
    bool is_stored = backlog_has(backlog, offset);
    if (is_stored &&
        !request_read(request, backlog_fetch(backlog, &request->visitor.reader, offset, offset + 1, READ_HERE)))
        return;
    struct entry entry = is_stored ? backlog_entry(backlog, offset) : (struct entry){0};
    if (!tracing->has_begun) {
        out_object(out, NULL);
        out_number(out, "offset", offset);
        out_flag(out, "stored", is_stored);
        if (is_stored) {
            out_object(out, "message");
            out_entry(request, request->topic, &entry, body_max);
            out_end(out);
        }
        out_array(out, "subscriptions");
    }
    struct tracing turn = {true, offset, tracing->cursor, request, is_stored ? &entry : NULL};
    size_t steps = 0;
    do turn.cursor = map_scan(&request->topic->subscriptions, turn.cursor, show_standing, &turn);
    while (turn.cursor && ++steps < STEPS_PER_TURN);
    *tracing = (struct tracing){true, offset, turn.cursor};
    if (turn.cursor) {
        request_yield(request);
        return;
    }
    out_end(out);
    out_end(out);
}

const struct route tracing_routes[] = {
    {"GET /v1/topics/{topic}/messages/{message}/trace", RIGHT_READ, on_trace, "namespace max_body"},
    {0},
};
