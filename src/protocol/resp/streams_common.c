/* streams_common.c: stream arguments, seeking by id, and entries in replies. */
#include <stdlib.h>

#include "protocol/resp/streams.h"

enum { ONWARD_COUNT_MIN = 64 }; /* A range of this many is taken for a page of a longer read. */

#define ID_BULK_MAX (WIRE_HEAD_MAX + 2 * (size_t)DECIMAL_MAX + 3)

bool arg_stream(struct client *client, size_t arg, struct stream *stream) {
    *stream = (struct stream){.name = client_hash(client, arg)};
    const struct key *key = key_find(client->database, stream->name);
    stream->topic = key && key->type == KEY_STREAM ? key->stream : foreign_topic(client->database, stream->name);
    return !key || stream->topic || reply_wrong_type(client);
}

bool arg_existing_stream(struct client *client, size_t arg, struct stream *stream) {
    return arg_stream(client, arg, stream) && (stream->topic || reply_error(client, "ERR no such key"));
}

bool arg_group(struct client *client, size_t stream_arg, size_t group_arg, struct stream *stream) {
    if (!arg_stream(client, stream_arg, stream)) return false;
    if (stream->topic) stream->group = subscription_find(stream->topic, client->argv[group_arg]);
    return true;
}

bool arg_existing_group(struct client *client, struct stream *stream) {
    return arg_group(client, 1, 2, stream) &&
           (stream->group || reply_error(client, "NOGROUP No such key '%.*s' or consumer group '%.*s'",
                                         SHOWN(client->argv[1]), SHOWN(client->argv[2])));
}

bool check_group_exists(struct client *client, const struct stream *stream) {
    return stream->group || reply_error(client, "NOGROUP No such consumer group '%.*s' for key name '%.*s'",
                                        SHOWN(client->argv[3]), SHOWN(client->argv[2]));
}

struct consumer *arg_consumer(struct client *client, size_t arg, struct subscription *group) {
    struct consumer *consumer = consumer_find(group, client->argv[arg]);
    if (!consumer) {
        consumer = consumer_create(group, client->argv[arg]);
        database_notify(client->database, EVENT_STREAM, "xgroup-createconsumer", node_name(&group->topic->node));
    }
    consumer->seen_ms = client_env(client)->now_ms;
    return consumer;
}

bool parse_id(slice text, uint64_t default_seq, struct message_id *id) {
    const char *dash = memchr(text.ptr, '-', text.len);
    id->seq = default_seq;
    if (!dash) return parse_u64(text, &id->ms);
    return parse_u64(slice_between(text.ptr, dash), &id->ms) &&
           parse_u64(slice_between(dash + 1, text.ptr + text.len), &id->seq);
}

bool reply_invalid_id(struct client *client) {
    return reply_error(client, "ERR Invalid stream ID specified as stream command argument");
}

bool arg_id(struct client *client, size_t arg, struct message_id *id) {
    return parse_id(client->argv[arg], 0, id) || reply_invalid_id(client);
}

bool arg_ids(struct client *client, size_t first, size_t count, const struct message_id **ids) {
    struct message_id *parsed = (void *)buf_reserve(client_env(client), command_scratch(client), count * sizeof **ids);
    *ids = parsed;
    for (size_t i = 0; i < count; i++)
        if (!arg_id(client, first + i, &parsed[i])) return false;
    return true;
}

static bool id_decrement(struct message_id *id) {
    if (id->ms == 0 && id->seq == 0) return false;
    if (id->seq-- == 0) id->ms--;
    return true;
}

static bool arg_bound(struct client *client, size_t arg, bool is_lowest, struct message_id *id) {
    slice text = client->argv[arg];
    if (slice_equal(text, S("-")) || slice_equal(text, S("+"))) {
        *id = text.ptr[0] == '+' ? MESSAGE_ID_MAX : (struct message_id){0};
        return true;
    }
    bool exclusive = text.len > 1 && text.ptr[0] == '(';
    if (!parse_id(slice_after(text, exclusive), is_lowest ? 0 : UINT64_MAX, id)) return reply_invalid_id(client);
    return !exclusive || (is_lowest ? id_increment(id) : id_decrement(id)) ||
           reply_error(client, "ERR invalid %s ID for the interval", is_lowest ? "start" : "end");
}

bool arg_lowest_id(struct client *client, size_t arg, struct message_id *id) {
    return arg_bound(client, arg, true, id);
}

bool arg_highest_id(struct client *client, size_t arg, struct message_id *id) {
    return arg_bound(client, arg, false, id);
}

enum read_result seek_after(struct client *client, struct topic *topic, struct message_id id, uint64_t *offset) {
    *offset = topic->backlog.end;
    return id_increment(&id) ? backlog_seek_id(&topic->backlog, &client->reader, id, offset) : READ_OK;
}

enum { RANGE_SEEK_BLOCKS = 4 };

/* A range that is run again has its blocks, and has been let in. */
static size_t range_bytes_max(const struct client *client) {
    return client->reader.pin_count > RANGE_SEEK_BLOCKS ? REPLY_BYTES_MAX : reply_limit(client);
}

bool fetch_range(struct client *client, struct topic *topic, struct message_id lowest, struct message_id highest,
                 bool backward, struct span *span) {
    struct backlog *backlog = &topic->backlog;
    uint64_t from, to;
    enum read_result result = backlog_seek_id(backlog, &client->reader, lowest, &from);
    if (!client_read(client, read_worse(result, seek_after(client, topic, highest, &to)))) return false;
    uint64_t count = span->count;
    span->from = backward ? MAX(from, backlog_skip_back(backlog, to, &count)) : from;
    span->to = backward ? to : MIN(to, backlog_skip(backlog, from, &count));
    span->count = backlog_count(backlog, span->from, span->to);
    size_t bytes_max = range_bytes_max(client);
    if (backlog_skip_bytes(backlog, span->from, span->to, bytes_max) < span->to)
        return reply_error(client, "ERR the range holds more than %zu MiB%s; read it in parts, with COUNT",
                           bytes_max / MIB, bytes_max < REPLY_BYTES_MAX ? ", all that memory.limit can spare" : "");
    enum read_intent intent = !backward && span->count >= ONWARD_COUNT_MIN ? READ_ONWARD : READ_HERE;
    return client_read(client, backlog_fetch(backlog, &client->reader, span->from, span->to, intent));
}

bool gather(struct client *client, struct gathering *gathering, struct topic *topic, uint64_t offset) {
    struct backlog *backlog = &topic->backlog;
    if ((offset >= gathering->from && offset < gathering->to) || !backlog_has(backlog, offset)) return true;
    if (gathering->bytes_left == 0) return false;
    struct place at;
    const struct block_row *row = backlog_row(backlog, offset, &at);
    gathering->bytes_left -= MIN(gathering->bytes_left, row->size);
    gathering->from = row->first;
    gathering->to = backlog_row_end(backlog, at);
    gathering->result =
        read_worse(gathering->result, backlog_fetch(backlog, &client->reader, offset, offset + 1, READ_HERE));
    return true;
}

/* Neighbouring ids nearly always share their first half, so its digits are kept. */
static char *wire_id(struct resp *resp, char *to, struct message_id id) {
    if (resp->id_text.len == 0 || resp->id_text.ms != id.ms) {
        resp->id_text.ms = id.ms;
        resp->id_text.len =
            (size_t)(slice_copy(format_u64(resp->id_text.digits, id.ms), S("-")) - resp->id_text.digits);
    }
    to = wire_head(to, '$', resp->id_text.len + digit_count(id.seq));
    memcpy(to, resp->id_text.digits, sizeof resp->id_text.digits);
    return wire_crlf(format_u64(to + resp->id_text.len, id.seq));
}

void reply_id(struct client *client, struct message_id id) {
    reply_commit(client, wire_id(client->resp, reply_reserve(client, ID_BULK_MAX), id));
}

static void add_pair(void *context, slice name, slice text) {
    struct resp *resp = context;
    char *to = buf_reserve(resp->env, &resp->converted, wire_bulk_size(name) + wire_bulk_size(text));
    buf_commit(&resp->converted, wire_bulk(wire_bulk(to, name), text));
}

static void reply_converted(struct client *client, const struct topic *topic, const struct entry *entry) {
    struct resp *resp = client->resp;
    struct buf room = {0};
    struct letter letter = topic_letter(topic, entry, &room);
    buf_clear(&resp->converted);
    reply_array(client, 2 * letter_flatten(resp->env, &letter, add_pair, resp));
    if (reply_may_take(client, buf_len(&resp->converted))) reply_raw(client, buf_slice(&resp->converted));
    buf_free(resp->env, &room);
}

void reply_entry(struct client *client, struct topic *topic, uint64_t offset, size_t extra_elements) {
    struct entry entry = backlog_entry(&topic->backlog, offset);
    size_t size = WIRE_HEAD_MAX + ID_BULK_MAX + (entry.encoding == ENCODING_FIELDS ? entry.payload.len : 0);
    if (!reply_may_take(client, size)) return;
    char *to = wire_id(client->resp, wire_head(reply_reserve(client, size), '*', 2 + extra_elements), entry.id);
    reply_commit(client, entry.encoding == ENCODING_FIELDS ? slice_copy(to, entry.payload) : to);
    if (entry.encoding != ENCODING_FIELDS) reply_converted(client, topic, &entry);
}

void reply_span(struct client *client, struct topic *topic, struct span span) {
    for (uint64_t offset = span.from; offset < span.to; offset = backlog_next(&topic->backlog, offset + 1))
        reply_entry(client, topic, offset, 0);
}

static int by_name(const void *a, const void *b) {
    return slice_compare(node_name(*(struct map_node *const *)a), node_name(*(struct map_node *const *)b));
}

struct map_node **sorted_nodes(struct env *env, const struct map *map, struct buf *out) {
    struct map_node **nodes = (void *)buf_reserve(env, out, map->count * sizeof(void *)), **end = nodes;
    for (struct map_node *node = map_next(map, NULL); node; node = map_next(map, node)) *end++ = node;
    qsort(nodes, map->count, sizeof(void *), by_name);
    return nodes;
}
