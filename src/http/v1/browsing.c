/* browsing.c: looking at messages without consuming them: pages, and server-sent events. */
#include <inttypes.h>

#include "base/number.h"
#include "http/v1/v1.h"

enum { PAGE_BYTES = 4 << 20, PASSED_PER_TURN = 4096, KEEP_ALIVE_MS = 15000 };

static bool fetch_at(struct request *request, uint64_t offset, enum read_intent intent) {
    struct backlog *backlog = &request->topic->backlog;
    return backlog_is_at_hand(backlog, offset) ||
           request_read(request, backlog_fetch(backlog, &request->visitor.reader, offset, offset + 1, intent));
}

struct browse {
    bool has_begun, backwards;
    uint64_t at; /* Going backwards, one more than the offset. */
    uint64_t left, body_max;
};

static bool begin_browse(struct request *request, struct browse *browse) {
    browse->backwards = query_choice(request, "order", "oldest newest");
    browse->left = query_limit(request);
    browse->body_max = query_number(request, "max_body", SIZE_MAX, 0, INT64_MAX);
    if (!query_offset(request, query_text(request, "cursor").len ? "cursor" : "from",
                      browse->backwards ? S("latest") : S("earliest"), &browse->at))
        return false;
    browse->at += browse->backwards;
    out_object(&request->out, NULL);
    out_array(&request->out, "items");
    return browse->has_begun = true;
}

/* NEVER if there is none. */
static uint64_t next_to_browse(const struct request *request, const struct browse *browse) {
    const struct backlog *backlog = &request->topic->backlog;
    uint64_t first = request->subscription ? subscription_next_unfinished(request->subscription, 0) : backlog->first;
    uint64_t at = MIN(browse->at, backlog->end);
    if (browse->backwards) return at > first ? backlog_previous(backlog, at) : NEVER;
    at = request->subscription ? subscription_next_unfinished(request->subscription, at) : backlog_next(backlog, at);
    return at < backlog->end ? at : NEVER;
}

static void on_browse(struct request *request) {
    struct browse *browse = request_state(request, sizeof *browse, NULL);
    struct writer *out = &request->out;
    if (!find_subscription(request) || (!browse->has_begun && !begin_browse(request, browse))) return;
    size_t passed = 0, began_at = buf_len(&out->buf);
    uint64_t offset;
    while ((offset = next_to_browse(request, browse)) != NEVER && browse->left > 0 && buf_len(&out->buf) < PAGE_BYTES) {
        if (++passed > PASSED_PER_TURN || buf_len(&out->buf) - began_at > BYTES_PER_TURN) {
            request_yield(request);
            return;
        }
        if (!request->subscription || !subscription_has_finished(request->subscription, offset)) {
            if (!fetch_at(request, offset, READ_HERE)) return;
            struct entry entry = backlog_entry(&request->topic->backlog, offset);
            out_object(out, NULL);
            out_entry(request, request->topic, &entry, browse->body_max);
            out_end(out);
            browse->left--;
        }
        browse->at = offset + !browse->backwards;
    }
    char digits[DECIMAL_MAX];
    out_end(out);
    if (offset == NEVER)
        out_null(out, "next");
    else
        out_text(out, "next", slice_between(digits, format_u64(digits, offset)));
    out_end(out);
}

struct stream {
    struct request *request;
    uint64_t body_max;
    uint64_t topic, at; /* The id of the topic that `at` is in, or 0 until there is one. */
    struct listener listener;
    struct channels *channels;
};

static void leave_channels(struct request *request, void *state) {
    (void)request;
    struct stream *stream = state;
    if (stream->channels) channels_leave_all(stream->channels, &stream->listener);
}

/* A comment now and then keeps proxies from closing it, and shows up a client that has gone. */
static bool begin_events(struct request *request, struct stream *stream) {
    stream->body_max = query_number(request, "max_body", SIZE_MAX, 0, INT64_MAX);
    if (!request_is_sound(request)) return false;
    request->asked.content_type = "text/event-stream";
    stream->request = request;
    return request->parser.method != HTTP_HEAD;
}

static void add_event_head(struct writer *out, uint64_t id) {
    char digits[DECIMAL_MAX];
    out_plain(out, S("id: "));
    out_plain(out, slice_between(digits, format_u64(digits, id)));
    out_plain(out, S("\ndata: "));
}

static bool find_start(struct request *request, struct stream *stream) {
    slice last = request_header(request, "last-event-id");
    if (!request->topic) return true;
    if (last.len && parse_u64(last, &stream->at) && stream->at < request->topic->backlog.end)
        stream->at++;
    else if (!query_offset(request, "from", S("latest"), &stream->at))
        return false;
    stream->topic = request->topic->object.id;
    return true;
}

/* Returns whether it has caught up. */
static bool add_events(struct request *request, struct stream *stream) {
    struct backlog *backlog = &request->topic->backlog;
    struct writer *out = &request->out;
    if (stream->topic != request->topic->object.id) stream->at = 0;
    stream->topic = request->topic->object.id;
    for (uint64_t offset; stream->at < backlog->end; stream->at++) {
        if ((offset = backlog_next(backlog, stream->at)) > stream->at)
            buf_printf(request->env, &out->buf, "event: gap\ndata: {\"from\":%" PRIu64 ",\"count\":%" PRIu64 "}\n\n",
                       stream->at, offset - stream->at);
        if ((stream->at = offset) == backlog->end) break;
        if (buf_len(&out->buf) > BYTES_PER_TURN || conn_unsent(&request->visitor.conn) >= CONN_UNSENT_MAX) {
            request_yield(request);
            return false;
        }
        if (!fetch_at(request, offset, READ_ONWARD)) return false;
        struct entry entry = backlog_entry(backlog, offset);
        add_event_head(out, offset);
        out_object(out, NULL);
        out_entry(request, request->topic, &entry, stream->body_max);
        out_end(out);
        out_plain(out, S("\n\n"));
    }
    return true;
}

static void on_topic_events(struct request *request) {
    struct stream *stream = request_state(request, sizeof *stream, NULL);
    if (!stream->request && !(find_start(request, stream) && begin_events(request, stream))) return;
    bool has_caught_up = !request->topic || add_events(request, stream);
    if (request->asked.failed) return;
    if (buf_len(&request->out.buf) == 0 && !request->deadline.slot && has_caught_up)
        out_plain(&request->out, S(":\n\n"));
    reply_part(request);
    if (has_caught_up)
        request_wait_for_topic(request, request->names[0], WANT_ALONE, request->env->now_ms + KEEP_ALIVE_MS);
}

static void hear(struct listener *listener, const struct channel *via, const struct publication *publication) {
    (void)via;
    struct stream *stream = CONTAINER_OF(listener, struct stream, listener);
    struct writer *out = &stream->request->out;
    struct letter letter = {.properties = publication->letter ? publication->letter->properties : NO_PROPERTIES,
                            .body = publication->body,
                            .lacks_address = true};
    if (!conn_takes_push(&stream->request->visitor.conn, 0)) return;
    out_plain(out, S("data: "));
    out_object(out, NULL);
    out_text(out, "channel", publication->channel);
    out_letter(out, &letter, stream->body_max);
    out_end(out);
    out_plain(out, S("\n\n"));
    reply_part_after(stream->request, publication->after_batch);
}

static void on_channel_events(struct request *request) {
    struct stream *stream = request_state(request, sizeof *stream, leave_channels);
    if (!stream->request) {
        enum channel_kind kind = query_choice(request, "match", "name glob words");
        if (request->names[0].len > SHORT_TEXT_MAX)
            request_fail(request, HTTP_STATUS_BAD_REQUEST, "a channel's name may take %d bytes", SHORT_TEXT_MAX);
        if (!check_request_quota(request, QUOTA_SUBSCRIPTIONS, 1) || !begin_events(request, stream)) return;
        stream->listener.hear = hear;
        stream->channels = &request->space->channels;
        channels_join(stream->channels, &stream->listener, kind, request->names[0]);
    }
    if (!request->deadline.slot) out_plain(&request->out, S(":\n\n"));
    reply_part_after(request, 0);
    request_wait(request, request->env->now_ms + KEEP_ALIVE_MS);
}

const struct route browsing_routes[] = {
    {"GET /v1/topics/{topic}/messages", RIGHT_READ, on_browse,
     "namespace subscription from time_ms order max_body " PAGED},
    {"GET /v1/topics/{topic}/events", RIGHT_READ, on_topic_events, "namespace from time_ms max_body", MAY_BE_NEW},
    {"GET /v1/channels/{channel}/events", RIGHT_READ, on_channel_events, "namespace match max_body"},
    {0},
};
