/* streams_read.c: XRANGE, XREAD and XREADGROUP. */
#include "core/queue/dispatcher.h"
#include "protocol/resp/streams.h"

enum { PENDING_FREE_MAX = 65536 }; /* A group may have this many pending even when memory is full. */

static void on_xlen(struct client *client) {
    struct stream stream;
    if (arg_stream(client, 1, &stream)) reply_count(client, stream.topic ? stream.topic->backlog.length : 0);
}

static void range(struct client *client, bool backward) {
    struct message_id lowest, highest;
    int64_t count = INT64_MAX;
    bool sound = arg_lowest_id(client, backward ? 3 : 2, &lowest) && arg_highest_id(client, backward ? 2 : 3, &highest);
    for (size_t i = 4; sound && i < client->argc; i += 2)
        sound =
            arg_option(client, i, "count", 1) ? arg_integer(client, i + 1, &count, NULL) : reply_syntax_error(client);
    struct stream stream;
    if (!sound || !arg_stream(client, 1, &stream)) return;
    if (stream.topic && count <= 0) {
        reply_null_array(client);
        return;
    }
    struct span span = {.count = stream.topic ? (uint64_t)count : 0};
    if (stream.topic && !fetch_range(client, stream.topic, lowest, highest, backward, &span)) return;
    reply_array(client, span.count);
    if (!backward) reply_span(client, stream.topic, span);
    for (uint64_t offset = span.to; backward && span.count > 0; span.count--)
        reply_entry(client, stream.topic, offset = backlog_previous(&stream.topic->backlog, offset), 0);
}

static void on_xrange(struct client *client) { range(client, false); }

static void on_xrevrange(struct client *client) { range(client, true); }

struct read {
    bool grouped, blocks, needs_ack;
    size_t group_arg; /* The consumer follows it. */
    size_t first_key, key_count;
    uint64_t count, timeout_ms;
    size_t bytes_max;      /* For each stream. The rest is left for the next call. */
    int64_t claim_idle_ms; /* Or -1. */
};

/* What one of the streams will give. Pending entries come first, and are in the scratch buffer. */
struct portion {
    struct stream stream;
    bool is_history;
    bool are_retries; /* Its pending entries are given as if they were new. */
    bool from_queue;  /* The group is a queue's, whose dispatcher has at least one message for it. */
    size_t pending_count, pending_bytes;
    struct span span;
    uint64_t claim_due_ms; /* When the next pending entry could be claimed. */
};

static bool check_grouped(struct client *client, const struct read *read, const char *option) {
    return read->grouped ||
           reply_error(client, "ERR The %s option is only supported by XREADGROUP. You called XREAD instead.", option);
}

/* Leaves *arg on the option's last argument. */
static bool parse_read_option(struct client *client, size_t *arg, struct read *read) {
    if (arg_option(client, *arg, "count", 1)) {
        int64_t count;
        if (!arg_integer(client, ++*arg, &count, NULL)) return false;
        read->count = count > 0 ? (uint64_t)count : UINT64_MAX;
        return true;
    }
    if (arg_option(client, *arg, "block", 1)) return read->blocks = arg_timeout_ms(client, ++*arg, &read->timeout_ms);
    if (arg_option(client, *arg, "group", 2)) {
        read->group_arg = *arg + 1;
        *arg += 2;
        return check_grouped(client, read, "GROUP");
    }
    if (arg_option(client, *arg, "claim", 1))
        return check_grouped(client, read, "CLAIM") &&
               arg_integer(client, ++*arg, &read->claim_idle_ms, "min-idle-time is not an integer or out of range") &&
               (read->claim_idle_ms >= 0 || reply_error(client, "ERR min-idle-time must be a positive integer"));
    read->needs_ack = false;
    return arg_is(client, *arg, "noack") ? check_grouped(client, read, "NOACK") : reply_syntax_error(client);
}

static bool parse_read(struct client *client, struct read *read) {
    size_t arg = 1;
    for (; arg < client->argc && !arg_option(client, arg, "streams", 1); arg++)
        if (!parse_read_option(client, &arg, read)) return false;
    if (arg == client->argc) return reply_syntax_error(client);
    read->first_key = arg + 1;
    read->key_count = (client->argc - read->first_key) / 2;
    if ((client->argc - read->first_key) % 2)
        return reply_error(client, "ERR Unbalanced '%s' list of streams: for each stream key an %s must be specified.",
                           client->command->name, read->grouped ? "ID or '>'" : "ID, '+', or '$'");
    read->bytes_max = MIN(64 * MIB, fetch_limit(client) / read->key_count + 1);
    return !read->grouped || read->group_arg || reply_error(client, "ERR Missing GROUP option for XREADGROUP");
}

static slice id_argument(const struct client *client, const struct read *read, size_t number) {
    return client->argv[read->first_key + read->key_count + number];
}

static bool check_id_argument(struct client *client, const struct read *read, slice text) {
    if (slice_equal(text, S(">")))
        return read->grouped || reply_error(client, "ERR The > ID can be specified only when calling XREADGROUP using "
                                                    "the GROUP <group> <consumer> option.");
    if (!slice_equal(text, S("$")) && !slice_equal(text, S("+")))
        return parse_id(text, 0, &(struct message_id){0}) || reply_invalid_id(client);
    return !read->grouped ||
           reply_error(
               client,
               "ERR The %c ID is meaningless in the context of XREADGROUP: you want to read the history of this "
               "consumer by specifying a proper ID, or use the > ID to get new messages. The %c ID would just return "
               "an empty result set.",
               text.ptr[0], text.ptr[0]);
}

static bool find_stream(struct client *client, const struct read *read, size_t number, struct stream *stream) {
    size_t arg = read->first_key + number;
    if (read->grouped)
        return arg_group(client, arg, read->group_arg, stream) &&
               (stream->group ||
                reply_error(client,
                            "NOGROUP No such key '%.*s' or consumer group '%.*s' in XREADGROUP with GROUP option",
                            SHOWN(client->argv[arg]), SHOWN(client->argv[read->group_arg])));
    /* To a reader that is already waiting, a key of another type is just no stream. */
    *stream = (struct stream){.name = client_hash(client, arg)};
    const struct key *key = client->suspension.deadline_us ? key_find(client->database, stream->name) : NULL;
    return (key && key->type != KEY_STREAM) || arg_stream(client, arg, stream);
}

/* `$` means the last id when the command came, however often it is run. */
static struct message_id noted_last_id(struct client *client, size_t number, const struct topic *topic) {
    struct buf *notes = &client->suspension.notes;
    if (BUF_COUNT(notes, struct message_id) == number)
        BUF_PUSH(client_env(client), notes, struct message_id, topic ? topic->backlog.last_id : (struct message_id){0});
    return BUF_ITEMS(notes, struct message_id)[number];
}

/* Up to `count` entries from `from` on. */
static enum read_result fetch_span(struct client *client, const struct read *read, uint64_t from, uint64_t count,
                                   struct portion *portion) {
    struct backlog *backlog = &portion->stream.topic->backlog;
    uint64_t to = backlog_skip(backlog, from, &count), limited = backlog_skip_bytes(backlog, from, to, read->bytes_max);
    portion->span = (struct span){backlog_next(backlog, from), limited,
                                  limited < to ? backlog_count(backlog, from, limited) : count};
    return backlog_fetch(backlog, &client->reader, portion->span.from, limited, READ_ONWARD);
}

static enum read_result plan_plain(struct client *client, const struct read *read, size_t number,
                                   struct portion *portion) {
    struct topic *topic = portion->stream.topic;
    slice text = id_argument(client, read, number);
    struct message_id after = noted_last_id(client, number, topic);
    if (!topic || topic->backlog.length == 0) return READ_OK;
    if (text.ptr[0] == '+')
        return fetch_span(client, read, backlog_previous(&topic->backlog, topic->backlog.end), 1, portion);
    if (text.ptr[0] != '$') parse_id(text, 0, &after);
    uint64_t from;
    enum read_result result = seek_after(client, topic, after, &from);
    return result == READ_OK ? fetch_span(client, read, from, read->count, portion) : result;
}

static size_t block_size_at(const struct portion *portion, uint64_t offset) {
    return backlog_row(&portion->stream.topic->backlog, offset, &(struct place){0})->size;
}

static bool take_pending(struct client *client, struct portion *portion, struct gathering *gathering,
                         const struct pending *pending) {
    uint64_t known_to = gathering->to;
    if (!gather(client, gathering, portion->stream.topic, pending->offset)) return false;
    BUF_PUSH(client_env(client), &client->resp->scratch, struct pending, *pending);
    portion->pending_count++;
    if (gathering->to != known_to) portion->pending_bytes += block_size_at(portion, pending->offset);
    return true;
}

static enum read_result plan_history(struct client *client, const struct read *read, struct message_id after,
                                     struct portion *portion) {
    const struct consumer *consumer = consumer_find(portion->stream.group, client->argv[read->group_arg + 1]);
    struct gathering gathering = {read->bytes_max};
    struct pending_walk walk;
    portion->is_history = true;
    const struct pending *pending =
        consumer && id_increment(&after) ? pending_by_id(&walk, portion->stream.group, consumer, after) : NULL;
    while (pending && portion->pending_count < read->count && take_pending(client, portion, &gathering, pending))
        pending = pending_next(&walk);
    return gathering.result;
}

static enum read_result plan_claims(struct client *client, const struct read *read, struct portion *portion) {
    struct gathering gathering = {read->bytes_max};
    struct pending_walk walk;
    struct buf spent = {0};
    uint64_t now_ms = client_env(client)->now_ms;
    portion->claim_due_ms =
        now_ms + MAX((uint64_t)read->claim_idle_ms, 100); /* Others may be given entries meanwhile. */
    for (const struct pending *pending = pending_by_age(&walk, portion->stream.group);
         pending && portion->pending_count < read->count; pending = pending_next(&walk)) {
        if (!backlog_has(&portion->stream.topic->backlog, pending->offset) || !pending_is_claimable(pending)) continue;
        uint64_t due_ms = pending_has_consumer(pending) ? pending->delivered_ms + (uint64_t)read->claim_idle_ms : 0;
        if (due_ms > now_ms) portion->claim_due_ms = due_ms;
        if (due_ms <= now_ms && pending_is_spent(portion->stream.group, pending)) {
            BUF_PUSH(client_env(client), &spent, struct pending, *pending);
            continue;
        }
        if (due_ms > now_ms || !take_pending(client, portion, &gathering, pending)) break;
    }
    for (size_t i = 0; i < BUF_COUNT(&spent, struct pending); i++)
        pending_release(portion->stream.group, BUF_ITEMS(&spent, struct pending)[i]);
    buf_free(client_env(client), &spent);
    return gathering.result;
}

static enum read_result plan_grouped(struct client *client, const struct read *read, size_t number,
                                     struct portion *portion) {
    struct message_id after;
    if (parse_id(id_argument(client, read, number), 0, &after)) return plan_history(client, read, after, portion);
    enum read_result result = read->claim_idle_ms >= 0 ? plan_claims(client, read, portion) : READ_OK;
    uint64_t from;
    if (result != READ_OK || portion->pending_count == read->count) return result;
    struct dispatcher *dispatcher = portion->stream.group->dispatcher;
    if (dispatcher && portion->pending_count > 0) return READ_OK;
    if (dispatcher) {
        do
            result = dispatcher_choose(dispatcher, &client->reader, &(struct delivery){0}, &(struct entry){0},
                                       &portion->from_queue);
        while (result == READ_AGAIN);
        return result;
    }
    if (portion->stream.group->warden && read->claim_idle_ms < 0 && portion->stream.group->held[HELD_RELEASED] > 0) {
        struct read released = *read;
        released.claim_idle_ms = INT64_MAX;
        result = plan_claims(client, &released, portion);
        portion->are_retries = true;
        portion->claim_due_ms = NEVER;
        if (result != READ_OK || portion->pending_count == read->count) return result;
    }
    result = subscription_seek(portion->stream.group, &client->reader, &from);
    uint64_t taken = offsets_next_in(&portion->stream.group->taken, from); /* Redriven to another group. */
    uint64_t count = MIN(read->count - portion->pending_count,
                         taken == UINT64_MAX ? taken : backlog_count(&portion->stream.topic->backlog, from, taken));
    return result == READ_OK ? fetch_span(client, read, from, count, portion) : result;
}

static enum read_result plan(struct client *client, const struct read *read, size_t number, struct portion *portion) {
    *portion = (struct portion){.stream = portion->stream, .claim_due_ms = NEVER};
    command_scratch(client);
    return (read->grouped ? plan_grouped : plan_plain)(client, read, number, portion);
}

static bool check_memory(struct client *client, const struct read *read, const struct portion *portion) {
    if ((portion->span.count == 0 && !portion->from_queue) || !read->grouped || !read->needs_ack ||
        portion->stream.group->pending.rows < PENDING_FREE_MAX)
        return true;
    return !broker_memory_full(client->resp->broker) ||
           reply_error(
               client,
               "OOM weir's memory.limit is reached, and this group has too many pending entries; acknowledge some");
}

static void serve_pending(struct client *client, const struct portion *portion, struct consumer *consumer,
                          struct pending pending) {
    struct topic *topic = portion->stream.topic;
    if (!backlog_has(&topic->backlog, pending.offset)) {
        reply_array(client, 2);
        reply_id(client, pending.id);
        reply_null_array(client);
        return;
    }
    bool is_claim = !portion->is_history && !portion->are_retries;
    reply_entry(client, topic, pending.offset, is_claim ? 2 : 0);
    if (is_claim) {
        reply_count(client, idle_ms(client, pending_delivered_ms(&pending)));
        reply_count(client, pending.deliveries);
    }
    pending.delivered_ms = client_env(client)->now_ms;
    pending.deliveries++;
    pending_assign(consumer, pending);
}

/* As many as need no waiting for the disk. */
static void serve_from_queue(struct client *client, const struct read *read, struct consumer *consumer) {
    struct dispatcher *dispatcher = consumer->subscription->dispatcher;
    struct open_reply array = reply_open(client, '*', read->count);
    struct reader reader = {0};
    struct delivery delivery;
    struct entry entry;
    size_t count = 0, bytes = 0;
    for (bool found = true; count < read->count && bytes < read->bytes_max; count++, bytes += message_size(&entry)) {
        dispatcher_choose(dispatcher, &reader, &delivery, &entry, &found);
        if (!found) break;
        reply_entry(client, consumer->subscription->topic, entry.offset, read->claim_idle_ms < 0 ? 0 : 2);
        if (read->claim_idle_ms >= 0) reply_count(client, 0);
        if (read->claim_idle_ms >= 0) reply_count(client, delivery.earlier);
        dispatcher_assign(dispatcher, &delivery, consumer, read->needs_ack);
    }
    reader_release(client_store(client), &reader);
    reply_close(client, array, count);
}

static void serve(struct client *client, const struct read *read, const struct portion *portion,
                  struct consumer *consumer) {
    struct topic *topic = portion->stream.topic;
    struct span span = portion->span;
    if (!client->resp3) reply_array(client, 2);
    reply_bulk(client, portion->stream.name.name);
    if (consumer && portion->from_queue) {
        serve_from_queue(client, read, consumer);
        return;
    }
    reply_array(client, portion->pending_count + span.count);
    for (size_t i = 0; i < portion->pending_count; i++)
        serve_pending(client, portion, consumer, BUF_ITEMS(&client->resp->scratch, struct pending)[i]);
    if (read->claim_idle_ms < 0) reply_span(client, topic, span);
    for (uint64_t offset = span.from; read->claim_idle_ms >= 0 && offset < span.to;
         offset = backlog_next(&topic->backlog, offset + 1)) {
        reply_entry(client, topic, offset, 2);
        reply_raw(client, S(":0\r\n:0\r\n")); /* Idle time and earlier deliveries. */
    }
    if (consumer && span.count > 0) subscription_deliver(consumer, span, read->needs_ack);
}

static void block(struct client *client, const struct read *read, uint64_t claim_due_ms) {
    if (!read->blocks || !client_may_block(client, read->timeout_ms)) {
        reply_null_array(client);
        return;
    }
    for (size_t i = 0; i < read->key_count; i++) {
        struct stream stream;
        find_stream(client, read, i, &stream);
        client_await_topic(client, stream.name,
                           stream.group && read->claim_idle_ms < 0 ? stream.group->object.id : WANT_ALONE);
    }
    client_block(client, claim_due_ms == NEVER ? NEVER : claim_due_ms - client_env(client)->now_ms);
}

/* With several streams, each is planned again just before it is served, since one may be named twice. */
static void read_streams(struct client *client, bool grouped) {
    struct read read = {.grouped = grouped, .needs_ack = true, .count = UINT64_MAX, .claim_idle_ms = -1};
    if (!parse_read(client, &read)) return;
    struct portion portion = {0};
    enum read_result result = READ_OK;
    size_t planned = 0; /* A stream takes a block however small its share, so the later ones may have to wait. */
    for (size_t i = 0, bytes = 0; i < read.key_count; i++) {
        if (!find_stream(client, &read, i, &portion.stream) ||
            !check_id_argument(client, &read, id_argument(client, &read, i)))
            return;
        if (bytes / 2 > fetch_limit(client)) continue;
        result = read_worse(result, plan(client, &read, planned++, &portion));
        bytes += portion.pending_bytes + (portion.span.count ? block_size_at(&portion, portion.span.from) : 0);
        if (!check_memory(client, &read, &portion)) return;
    }
    if (!client_read(client, result)) return;

    struct open_reply reply = {0};
    size_t served = 0;
    uint64_t claim_due_ms = NEVER;
    bool was_in_place = client->reader.in_place;
    client->reader.in_place = true;
    for (size_t i = 0; i < planned; i++) {
        if (read.key_count > 1 &&
            (!find_stream(client, &read, i, &portion.stream) || plan(client, &read, i, &portion) != READ_OK))
            continue;
        struct consumer *consumer = grouped ? arg_consumer(client, read.group_arg + 1, portion.stream.group) : NULL;
        claim_due_ms = MIN(claim_due_ms, portion.claim_due_ms);
        if (!portion.is_history && !portion.from_queue && portion.pending_count + portion.span.count == 0) continue;
        if (served++ == 0) reply = reply_open(client, client->resp3 ? '%' : '*', read.key_count);
        serve(client, &read, &portion, consumer);
    }
    client->reader.in_place = was_in_place;
    if (served)
        reply_close(client, reply, served);
    else
        block(client, &read, claim_due_ms);
}

static void on_xread(struct client *client) { read_streams(client, false); }

static void on_xreadgroup(struct client *client) { read_streams(client, true); }

const struct command stream_read_commands[] = {
    {"xlen", on_xlen, 2, READS, ONE_KEY, "key"},
    {"xrange", on_xrange, -4, READS, ONE_KEY, "key first last [COUNT count]"},
    {"xrevrange", on_xrevrange, -4, READS, ONE_KEY, "key last first [COUNT count]"},
    {"xread", on_xread, -4, READS | BLOCKS, KEYS_OF_STREAMS,
     "[COUNT count] [BLOCK ms] STREAMS key [key ...] id|$|+ [id ...]"},
    {"xreadgroup", on_xreadgroup, -7, WRITES | BLOCKS | CONSUMES, KEYS_OF_STREAMS,
     "GROUP group consumer [COUNT count] [BLOCK ms] [CLAIM idle-ms] [NOACK] STREAMS key [key ...] >|id [id ...]"},
    {0},
};
