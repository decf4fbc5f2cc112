/* groups_claim.c: passing pending entries between consumers: XCLAIM, XAUTOCLAIM and XNACK. */
#include "protocol/resp/streams.h"

enum { ATTEMPTS_PER_CLAIM = 10 }; /* XAUTOCLAIM looks at so many entries for each that it may claim. */

struct claim {
    struct stream stream;
    int64_t idle_min_ms;
    uint64_t delivered_ms;
    int64_t deliveries; /* Negative: counted as usual. */
    bool only_ids, forces;
    struct message_id last_id;
};

/* The entry as it is pending, or with `forces`, as it would be. Its offset is the topic's end if it is neither. */
static enum read_result find_entry(struct client *client, const struct stream *stream, struct message_id id,
                                   bool forces, struct pending *entry) {
    const struct pending *pending = pending_find(stream->group, id);
    *entry = pending ? *pending : (struct pending){.id = id, .offset = stream->topic->backlog.end};
    if (pending || !forces || stream->group->dispatcher) return READ_OK;
    enum read_result result = backlog_fetch_id(&stream->topic->backlog, &client->reader, id);
    backlog_find_fetched(&stream->topic->backlog, id, &entry->offset);
    return result;
}

static bool is_idle_enough(const struct client *client, const struct claim *claim, const struct pending *pending) {
    if (!pending_has_consumer(pending)) return pending_is_claimable(pending);
    return (int64_t)idle_ms(client, pending->delivered_ms) >= claim->idle_min_ms;
}

static void hand_over(struct client *client, const struct claim *claim, struct consumer *consumer,
                      struct pending pending) {
    pending.delivered_ms = claim->delivered_ms;
    pending.deliveries = claim->deliveries >= 0 ? (uint64_t)claim->deliveries : pending.deliveries + !claim->only_ids;
    pending_assign(consumer, pending);
    if (claim->only_ids)
        reply_id(client, pending.id);
    else
        reply_entry(client, claim->stream.topic, pending.offset, 0);
}

static bool parse_claim_options(struct client *client, size_t arg, struct claim *claim) {
    int64_t now_ms = (int64_t)client_env(client)->now_ms, time_ms = now_ms;
    for (bool sound = true; arg < client->argc; arg++) {
        if (arg_is(client, arg, "force")) {
            claim->forces = true;
        } else if (arg_is(client, arg, "justid")) {
            claim->only_ids = true;
        } else if (arg_option(client, arg, "idle", 1)) {
            sound = arg_integer(client, ++arg, &time_ms, "Invalid IDLE option argument for XCLAIM");
            time_ms = now_ms - MAX(time_ms, 0);
        } else if (arg_option(client, arg, "time", 1)) {
            sound = arg_integer(client, ++arg, &time_ms, "Invalid TIME option argument for XCLAIM");
        } else if (arg_option(client, arg, "retrycount", 1)) {
            sound = arg_integer(client, ++arg, &claim->deliveries, "Invalid RETRYCOUNT option argument for XCLAIM");
        } else if (arg_option(client, arg, "lastid", 1)) {
            sound = arg_id(client, ++arg, &claim->last_id);
        } else {
            sound = reply_error(client, "ERR Unrecognized XCLAIM option '%.*s'", SHOWN(client->argv[arg]));
        }
        if (!sound) return false;
    }
    claim->delivered_ms = (uint64_t)(time_ms < 0 || time_ms > now_ms ? now_ms : time_ms);
    return true;
}

static bool fetch_entries(struct client *client, const struct stream *stream, const struct message_id *ids,
                          size_t count, bool forces, bool with_bodies) {
    struct gathering gathering = {fetch_limit(client)};
    for (size_t i = 0; i < count; i++) {
        struct pending entry;
        gathering.result = read_worse(gathering.result, find_entry(client, stream, ids[i], forces, &entry));
        if (with_bodies && !gather(client, &gathering, stream->topic, entry.offset))
            return reply_error(client, "ERR the entries are too many, and too far apart, to claim at once");
    }
    return client_read(client, gathering.result);
}

static void on_xclaim(struct client *client) {
    struct claim claim = {.deliveries = -1};
    if (!arg_existing_group(client, &claim.stream) ||
        !arg_integer(client, 4, &claim.idle_min_ms, "Invalid min-idle-time argument for XCLAIM"))
        return;
    size_t count = 0;
    while (5 + count < client->argc && parse_id(client->argv[5 + count], 0, &(struct message_id){0})) count++;
    const struct message_id *ids;
    if (!parse_claim_options(client, 5 + count, &claim) || !arg_ids(client, 5, count, &ids) ||
        !fetch_entries(client, &claim.stream, ids, count, claim.forces, !claim.only_ids))
        return;

    struct subscription *group = claim.stream.group;
    if (id_compare(claim.last_id, group->last_id) > 0 && !group->dispatcher)
        subscription_move(group, (struct position){claim.last_id, group->next, group->read_count});
    struct consumer *consumer = arg_consumer(client, 3, group);
    struct open_reply array = reply_open(client, '*', count);
    size_t claimed = 0;
    for (size_t i = 0; i < count; i++) {
        struct pending entry;
        find_entry(client, &claim.stream, ids[i], claim.forces, &entry);
        if (!pending_find(group, ids[i])) entry.deliveries = 1;
        if (!backlog_has(&claim.stream.topic->backlog, entry.offset)) {
            pending_forget(group, ids[i]);
        } else if (is_idle_enough(client, &claim, &entry) && pending_is_spent(group, &entry)) {
            pending_release(group, entry);
        } else if (is_idle_enough(client, &claim, &entry)) {
            hand_over(client, &claim, consumer, entry);
            claimed++;
        }
    }
    reply_close(client, array, claimed);
}

static bool parse_autoclaim(struct client *client, struct claim *claim, struct message_id *lowest, int64_t *count) {
    if (!arg_integer(client, 4, &claim->idle_min_ms, "Invalid min-idle-time argument for XAUTOCLAIM") ||
        !arg_lowest_id(client, 5, lowest))
        return false;
    for (size_t i = 6; i < client->argc; i++) {
        if (arg_is(client, i, "justid"))
            claim->only_ids = true;
        else if (!arg_option(client, i, "count", 1))
            return reply_syntax_error(client);
        else if (!parse_i64(client->argv[++i], count) || *count < 1 || *count > INT64_MAX / 16)
            return reply_error(client, "ERR COUNT must be > 0");
    }
    return arg_existing_group(client, &claim->stream);
}

static void on_xautoclaim(struct client *client) {
    struct claim claim = {.delivered_ms = client_env(client)->now_ms, .deliveries = -1};
    struct message_id lowest;
    int64_t count_max = 100;
    if (!parse_autoclaim(client, &claim, &lowest, &count_max)) return;

    struct subscription *group = claim.stream.group;
    const struct backlog *backlog = &claim.stream.topic->backlog;
    struct buf *chosen = command_scratch(client);
    struct gathering gathering = {fetch_limit(client)};
    struct pending_walk walk;
    size_t count = 0, gone = 0;
    const struct pending *pending = pending_by_id(&walk, group, NULL, lowest);
    for (int64_t attempts = count_max * ATTEMPTS_PER_CLAIM; pending && attempts > 0 && count < (size_t)count_max;
         attempts--, pending = pending_next(&walk)) {
        bool is_gone = !backlog_has(backlog, pending->offset);
        if (!is_gone && !is_idle_enough(client, &claim, pending)) continue;
        if (!claim.only_ids && !gather(client, &gathering, claim.stream.topic, pending->offset)) break;
        BUF_PUSH(client_env(client), chosen, struct pending, *pending);
        count++;
        gone += is_gone;
    }
    if (!client_read(client, gathering.result)) return;

    reply_array(client, 3);
    reply_id(client, pending ? pending->id : (struct message_id){0});
    struct consumer *consumer = arg_consumer(client, 3, group);
    const struct pending *entries = BUF_ITEMS(chosen, struct pending);
    struct open_reply array = reply_open(client, '*', count - gone);
    size_t claimed = 0;
    for (size_t i = 0; i < count; i++) {
        if (!backlog_has(backlog, entries[i].offset)) continue;
        bool is_spent = pending_is_spent(group, &entries[i]);
        if (is_spent)
            pending_release(group, entries[i]);
        else
            hand_over(client, &claim, consumer, entries[i]);
        claimed += !is_spent;
    }
    reply_close(client, array, claimed);
    reply_array(client, gone);
    for (size_t i = 0; i < count; i++)
        if (!backlog_has(backlog, entries[i].offset) && pending_forget(group, entries[i].id))
            reply_id(client, entries[i].id);
}

struct release {
    enum { UNCOUNTED, COUNTED, FATAL } mode;
    int64_t deliveries; /* Negative: by the mode. */
    bool forces;
    size_t first_id, count;
};

static bool parse_release(struct client *client, struct release *release) {
    release->mode = arg_is(client, 3, "silent") ? UNCOUNTED : arg_is(client, 3, "fatal") ? FATAL : COUNTED;
    if (release->mode == COUNTED && !arg_is(client, 3, "fail"))
        return reply_error(client, "ERR mode must be SILENT, FAIL, or FATAL");
    for (size_t i = 4; i < client->argc; i++) {
        int64_t count;
        if (arg_is(client, i, "force")) {
            release->forces = true;
        } else if (arg_option(client, i, "retrycount", 1)) {
            if (!arg_integer(client, ++i, &release->deliveries, NULL)) return false;
            if (release->deliveries < 0) return reply_error(client, "ERR Invalid RETRYCOUNT value, must be >= 0");
        } else if (arg_option(client, i, "ids", 1)) {
            if (!arg_at_least(client, ++i, 1, &count, "numids must be a positive integer")) return false;
            if ((uint64_t)count >= client->argc - i)
                return reply_error(client, "ERR number of IDs doesn't match numids");
            release->first_id = i + 1;
            release->count = (size_t)count;
            i += release->count;
        } else {
            return reply_error(client, "ERR Unrecognized XNACK option '%.*s'", SHOWN(client->argv[i]));
        }
    }
    return release->count > 0 || reply_error(client, "ERR syntax error, expected IDS keyword");
}

static void on_xnack(struct client *client) {
    struct stream stream;
    struct release release = {.deliveries = -1};
    const struct message_id *ids;
    if (!arg_existing_group(client, &stream) || !parse_release(client, &release) ||
        !arg_ids(client, release.first_id, release.count, &ids) ||
        !fetch_entries(client, &stream, ids, release.count, release.forces, false))
        return;
    size_t released = 0;
    for (size_t i = 0; i < release.count; i++) {
        struct pending entry;
        find_entry(client, &stream, ids[i], release.forces, &entry);
        if (entry.offset == stream.topic->backlog.end || !pending_is_claimable(&entry)) continue;
        if (release.mode == UNCOUNTED && entry.deliveries > 0) entry.deliveries--;
        if (release.mode == FATAL) entry.deliveries = DELIVERIES_MAX;
        if (release.deliveries >= 0) entry.deliveries = (uint64_t)release.deliveries;
        pending_release(stream.group, entry);
        released++;
    }
    wake_readers(client, &stream);
    reply_count(client, released);
}

const struct command claim_commands[] = {
    {"xclaim", on_xclaim, -6, WRITES | CONSUMES, ONE_KEY,
     "key group consumer idle-ms id [id ...] [IDLE ms] [TIME unix-ms] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]"},
    {"xautoclaim", on_xautoclaim, -6, WRITES | CONSUMES, ONE_KEY,
     "key group consumer idle-ms first [COUNT count] [JUSTID]"},
    {"xnack", on_xnack, -7, WRITES | CONSUMES, ONE_KEY,
     "key group SILENT|FAIL|FATAL IDS count id [id ...] [RETRYCOUNT count] [FORCE]"},
    {0},
};
