/* streams.c: adding, trimming and deleting entries. */
#include "protocol/resp/streams.h"
#include "core/dedupe.h"

enum { TRIM_LIMIT = 10000 }; /* What `~` removes at most, unless LIMIT says otherwise. */

static void note_change(struct client *client, const struct stream *stream) {
    database_signal_change(client->database, stream->name);
}

/* KEEPREF, DELREF or ACKED, each of which may be given once. */
static bool take_removal(const struct client *client, size_t arg, bool *given, enum removal *removal) {
    static const char *const names[] = {
        [REMOVE_KEEPING_PENDING] = "keepref", [REMOVE_WITH_PENDING] = "delref", [REMOVE_IF_CONSUMED] = "acked"};
    for (size_t i = 0; i < COUNT_OF(names) && !*given; i++) {
        if (!arg_is(client, arg, names[i])) continue;
        *removal = (enum removal)i;
        return *given = true;
    }
    return false;
}

struct trim {
    enum { TRIM_NONE, TRIM_MAXLEN, TRIM_MINID } by;
    bool approximate, limit_given, removal_given;
    int64_t length, limit;
    struct message_id lowest;
    enum removal removal;
};

enum taken { NOT_TAKEN, TAKEN, TAKEN_WRONG };

static bool parse_threshold(struct client *client, size_t *arg, struct trim *trim) {
    if (trim->by)
        return reply_error(client, "ERR syntax error, MAXLEN and MINID options at the same time are not compatible");
    trim->by = arg_is(client, *arg, "maxlen") ? TRIM_MAXLEN : TRIM_MINID;
    trim->approximate = arg_option(client, ++*arg, "~", 1);
    *arg += trim->approximate || arg_option(client, *arg, "=", 1);
    if (trim->by == TRIM_MINID) return arg_id(client, *arg, &trim->lowest);
    return arg_integer(client, *arg, &trim->length, NULL) &&
           (trim->length >= 0 || reply_error(client, "ERR The MAXLEN argument must be >= 0."));
}

/* Leaves *arg on the option's last argument. */
static enum taken take_trim_option(struct client *client, size_t *arg, struct trim *trim) {
    if (arg_option(client, *arg, "maxlen", 1) || arg_option(client, *arg, "minid", 1))
        return parse_threshold(client, arg, trim) ? TAKEN : TAKEN_WRONG;
    if (!arg_option(client, *arg, "limit", 1))
        return take_removal(client, *arg, &trim->removal_given, &trim->removal) ? TAKEN : NOT_TAKEN;
    trim->limit_given = true;
    bool sound = arg_integer(client, ++*arg, &trim->limit, NULL) &&
                 (trim->limit >= 0 || reply_error(client, "ERR The LIMIT argument must be >= 0."));
    return sound ? TAKEN : TAKEN_WRONG;
}

static bool check_trim(struct client *client, const struct trim *trim, bool required) {
    if (trim->limit && !trim->by)
        return reply_error(client, "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy");
    if (required && !trim->by)
        return reply_error(client, "ERR syntax error, XTRIM must be called with a trimming strategy");
    return !trim->limit_given || trim->approximate ||
           reply_error(client, "ERR syntax error, LIMIT cannot be used without the special ~ option");
}

/* The offset below which entries may go. It is found before XADD appends, since it may need a read. */
static bool seek_trim(struct client *client, struct topic *topic, const struct trim *trim, uint64_t *to) {
    *to = topic ? topic->backlog.end : 0;
    if (!topic || !trim->by) return true;
    enum read_result result =
        trim->by == TRIM_MINID ? backlog_seek_id(&topic->backlog, &client->reader, trim->lowest, to) : READ_OK;
    if (trim->removal == REMOVE_IF_CONSUMED)
        MAP_EACH (group, &topic->subscriptions, struct subscription)
            result = read_worse(result, subscription_catch_up(group, &client->reader));
    return client_read(client, result);
}

/* Removing exactly is as cheap as roughly, so `~` only brings its limit. */
static uint64_t apply_trim(struct topic *topic, const struct trim *trim, uint64_t to) {
    uint64_t count = !trim->approximate   ? UINT64_MAX
                     : !trim->limit_given ? TRIM_LIMIT
                     : trim->limit        ? (uint64_t)trim->limit
                                          : UINT64_MAX;
    if (trim->by == TRIM_MAXLEN)
        count = MIN(count, topic->backlog.length - MIN(topic->backlog.length, (uint64_t)trim->length));
    return topic_trim(topic, to, count, trim->removal);
}

static void on_xtrim(struct client *client) {
    struct trim trim = {0};
    for (size_t arg = 2; arg < client->argc; arg++) {
        enum taken taken = take_trim_option(client, &arg, &trim);
        if (taken == NOT_TAKEN) reply_syntax_error(client);
        if (taken != TAKEN) return;
    }
    struct stream stream;
    uint64_t to;
    if (!check_trim(client, &trim, true) || !arg_stream(client, 1, &stream) ||
        !seek_trim(client, stream.topic, &trim, &to))
        return;
    uint64_t removed = stream.topic ? apply_trim(stream.topic, &trim, to) : 0;
    if (removed) note_change(client, &stream);
    if (removed) notify_stream(client, &stream, "xtrim");
    reply_count(client, removed);
}

struct addition {
    struct trim trim;
    bool only_existing;
    enum { ID_AUTOMATIC, ID_MS_GIVEN, ID_GIVEN } id_form;
    struct message_id id;
    const slice *producer, *message_name; /* IDMP gives both, IDMPAUTO the first. */
    size_t first_field;
};

static bool parse_idempotency(struct client *client, size_t *arg, struct addition *addition) {
    bool automatic = arg_is(client, *arg, "idmpauto");
    if (addition->producer) return reply_error(client, "ERR syntax error, IDMP/IDMPAUTO specified multiple times");
    addition->producer = &client->argv[++*arg];
    if (!automatic) addition->message_name = &client->argv[++*arg];
    if (addition->producer->len == 0)
        return reply_error(client, "ERR syntax error, %s requires a non-empty producer ID",
                           automatic ? "IDMPAUTO" : "IDMP");
    return automatic || addition->message_name->len > 0 ||
           reply_error(client, "ERR syntax error, IDMP requires a non-empty idempotent ID");
}

static bool parse_given_id(struct client *client, slice text, struct addition *addition) {
    bool ms_only = text.len > 2 && memcmp(text.ptr + text.len - 2, "-*", 2) == 0;
    addition->id_form = ms_only ? ID_MS_GIVEN : ID_GIVEN;
    if (!(ms_only ? parse_u64((slice){text.ptr, text.len - 2}, &addition->id.ms) : parse_id(text, 0, &addition->id)))
        return reply_invalid_id(client);
    return !addition->producer ||
           reply_error(client, "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs");
}

static bool parse_addition(struct client *client, struct addition *addition) {
    size_t arg = 2;
    for (; arg < client->argc && !slice_equal(client->argv[arg], S("*")); arg++) {
        enum taken taken = take_trim_option(client, &arg, &addition->trim);
        if (taken == TAKEN_WRONG) return false;
        if (taken == TAKEN) continue;
        if (arg_is(client, arg, "nomkstream")) {
            addition->only_existing = true;
        } else if (arg_option(client, arg, "idmpauto", 1) || arg_option(client, arg, "idmp", 2)) {
            if (!parse_idempotency(client, &arg, addition)) return false;
        } else {
            if (!parse_given_id(client, client->argv[arg], addition)) return false;
            break;
        }
    }
    if (!check_trim(client, &addition->trim, false)) return false;
    addition->first_field = arg + 1;
    if (addition->first_field >= client->argc || (client->argc - addition->first_field) % 2)
        return reply_arity_error(client);
    return addition->id_form != ID_GIVEN || addition->id.ms || addition->id.seq ||
           reply_error(client, "ERR The ID specified in XADD must be greater than 0-0");
}

static bool choose_id(struct client *client, const struct topic *topic, struct addition *addition) {
    struct message_id last = topic->backlog.last_id, next;
    if (!topic_next_id(topic, &next))
        return reply_error(client, "ERR The stream has exhausted the last possible ID, unable to add more items");
    if (addition->id_form == ID_AUTOMATIC) addition->id = next;
    if (addition->id_form == ID_MS_GIVEN && addition->id.ms == last.ms) addition->id.seq = last.seq + 1;
    return id_compare(addition->id, last) > 0 ||
           reply_error(client, "ERR The ID specified in XADD is equal or smaller than the target stream top item");
}

/* Of the content, whatever the order of its fields, unless the producer named the message. */
static struct fingerprint fingerprint_addition(const struct client *client, const struct addition *addition) {
    if (addition->message_name) return fingerprint_of(*addition->message_name);
    struct fingerprint sum = {0};
    for (size_t i = addition->first_field; i < client->argc; i += 2) {
        const slice *value = &client->argv[i + 1];
        struct fingerprint pair =
            fingerprint_of(slice_between(request_tail(&client->request, i).ptr, value->ptr + value->len));
        sum = (struct fingerprint){sum.low + pair.low, sum.high + pair.high};
    }
    return sum;
}

static void on_xadd(struct client *client) {
    struct addition addition = {0};
    struct stream stream;
    if (!parse_addition(client, &addition) || !arg_stream(client, 1, &stream)) return;
    if (!stream.topic && addition.only_existing) {
        reply_null(client);
        return;
    }
    uint64_t trim_to;
    if (!seek_trim(client, stream.topic, &addition.trim, &trim_to) ||
        (!stream.topic && !check_client_quota(client, QUOTA_TOPICS, 1)))
        return;
    struct topic *topic = stream.topic ? stream.topic : key_create_stream(client->database, stream.name)->stream;
    struct fingerprint print = addition.producer ? fingerprint_addition(client, &addition) : (struct fingerprint){0};
    if (addition.producer && dedupe_recall(topic, *addition.producer, print, &addition.id)) {
        reply_id(client, addition.id);
        return;
    }
    if (!choose_id(client, topic, &addition)) return;

    char head[WIRE_HEAD_MAX];
    struct appended appended = {
        addition.id, ENCODING_FIELDS, .rest = request_tail(&client->request, addition.first_field),
        .prefix = slice_between(head, wire_head(head, '*', client->argc - addition.first_field))};
    if (topic_refuses(topic, appended.prefix.len + appended.rest.len)) {
        reply_error(client, "ERR the queue '%.*s' is full, and refused the message", SHOWN(stream.name.name));
        return;
    }
    topic_append(topic, &appended);
    if (addition.producer) dedupe_remember(topic, *addition.producer, print);
    if (addition.trim.by == TRIM_MAXLEN || id_compare(addition.id, addition.trim.lowest) < 0)
        trim_to = topic->backlog.end;
    notify_stream(client, &stream, "xadd");
    if (addition.trim.by && apply_trim(topic, &addition.trim, trim_to)) notify_stream(client, &stream, "xtrim");
    note_change(client, &stream);
    reply_id(client, addition.id);
}

/* The ids that XDEL, XDELEX or XACKDEL names. */
struct deletion {
    size_t first_arg, count;
    enum removal removal;
    const struct message_id *ids;
};

static bool parse_deletion(struct client *client, size_t arg, struct deletion *deletion) {
    for (bool removal_given = false; arg < client->argc; arg++) {
        int64_t count;
        if (take_removal(client, arg, &removal_given, &deletion->removal)) continue;
        if (!arg_option(client, arg, "ids", 1)) return reply_syntax_error(client);
        if (!arg_at_least(client, ++arg, 1, &count, "Number of IDs must be a positive integer")) return false;
        if ((uint64_t)count >= client->argc - arg)
            return reply_error(client, "ERR The `numids` parameter must match the number of arguments");
        deletion->first_arg = arg + 1;
        deletion->count = (size_t)count;
        arg += deletion->count;
    }
    return deletion->count > 0 || reply_error(client, "ERR IDS option is required");
}

static bool fetch_deletion(struct client *client, struct topic *topic, struct deletion *deletion) {
    if (!arg_ids(client, deletion->first_arg, deletion->count, &deletion->ids)) return false;
    enum read_result result = READ_OK;
    for (size_t i = 0; i < deletion->count; i++)
        result = read_worse(result, backlog_fetch_id(&topic->backlog, &client->reader, deletion->ids[i]));
    return client_read(client, result);
}

enum deletion_result { NO_SUCH_ENTRY = -1, DELETED = 1, STILL_NEEDED = 2 };

static enum deletion_result delete_entry(struct client *client, const struct stream *stream, struct message_id id,
                                         enum removal removal) {
    uint64_t offset = UINT64_MAX;
    bool exists = backlog_find_fetched(&stream->topic->backlog, id, &offset);
    if (removal == REMOVE_IF_CONSUMED && !topic_consumed(stream->topic, id, offset)) return STILL_NEEDED;
    if (exists) topic_delete_message(stream->topic, offset, id);
    if (removal == REMOVE_WITH_PENDING) topic_forget_pending(stream->topic, id);
    if (!exists) return NO_SUCH_ENTRY;
    note_change(client, stream);
    return DELETED;
}

static void on_xdel(struct client *client) {
    struct stream stream;
    struct deletion deletion = {2, client->argc - 2};
    if (!arg_stream(client, 1, &stream) || (stream.topic && !fetch_deletion(client, stream.topic, &deletion))) return;
    size_t deleted = 0;
    for (size_t i = 0; stream.topic && i < deletion.count; i++)
        deleted += delete_entry(client, &stream, deletion.ids[i], deletion.removal) == DELETED;
    if (deleted) notify_stream(client, &stream, "xdel");
    reply_count(client, deleted);
}

static uint64_t length_of(const struct stream *stream) { return stream->topic ? stream->topic->backlog.length : 0; }

static void on_xdelex(struct client *client) {
    struct stream stream;
    struct deletion deletion = {0};
    if (!arg_stream(client, 1, &stream) || !parse_deletion(client, 2, &deletion) ||
        (stream.topic && !fetch_deletion(client, stream.topic, &deletion)))
        return;
    uint64_t length = length_of(&stream);
    reply_array(client, deletion.count);
    for (size_t i = 0; i < deletion.count; i++)
        reply_integer(client,
                      stream.topic ? delete_entry(client, &stream, deletion.ids[i], deletion.removal) : NO_SUCH_ENTRY);
    if (length_of(&stream) < length) notify_stream(client, &stream, "xdel");
}

static void on_xackdel(struct client *client) {
    struct stream stream;
    struct deletion deletion = {0};
    if (!arg_group(client, 1, 2, &stream) || !parse_deletion(client, 3, &deletion) ||
        (stream.group && !fetch_deletion(client, stream.topic, &deletion)))
        return;
    uint64_t length = length_of(&stream);
    reply_array(client, deletion.count);
    for (size_t i = 0; i < deletion.count; i++) {
        if (!stream.group || !pending_acknowledge(stream.group, deletion.ids[i]))
            reply_integer(client, NO_SUCH_ENTRY);
        else
            reply_integer(client, MAX(delete_entry(client, &stream, deletion.ids[i], deletion.removal), DELETED));
    }
    if (length_of(&stream) < length) notify_stream(client, &stream, "xdel");
}

struct counters {
    struct message_id last_id, max_deleted_id;
    int64_t added;
};

static bool parse_counters(struct client *client, struct counters *counters) {
    if (!arg_id(client, 2, &counters->last_id)) return false;
    for (size_t i = 3; i < client->argc; i += 2) {
        if (arg_option(client, i, "entriesadded", 1)) {
            if (!arg_integer(client, i + 1, &counters->added, NULL)) return false;
            if (counters->added < 0) return reply_error(client, "ERR entries_added must be positive");
        } else if (!arg_option(client, i, "maxdeletedid", 1)) {
            return reply_syntax_error(client);
        } else if (!arg_id(client, i + 1, &counters->max_deleted_id)) {
            return false;
        } else if (id_compare(counters->last_id, counters->max_deleted_id) < 0) {
            return reply_error(client,
                               "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id");
        }
    }
    return true;
}

static bool check_counters(struct client *client, struct topic *topic, const struct counters *counters) {
    uint64_t above;
    if (id_compare(counters->last_id, topic->max_deleted_id) < 0)
        return reply_error(client, "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id");
    if (!client_read(client, seek_after(client, topic, counters->last_id, &above))) return false;
    if (above < topic->backlog.end)
        return reply_error(client, "ERR The ID specified in XSETID is smaller than the target stream top item");
    return (uint64_t)counters->added >= topic->backlog.length ||
           reply_error(client, "ERR The entries_added specified in XSETID is smaller than the target stream length");
}

static void on_xsetid(struct client *client) {
    struct counters counters = {.added = -1};
    struct stream stream;
    if (!parse_counters(client, &counters) || !arg_existing_stream(client, 1, &stream) ||
        !check_counters(client, stream.topic, &counters))
        return;
    struct topic *topic = stream.topic;
    bool keeps_max_deleted = counters.max_deleted_id.ms == 0 && counters.max_deleted_id.seq == 0;
    backlog_set_last_id(&topic->backlog, counters.last_id);
    topic_set_counters(topic, counters.added < 0 ? topic_added(topic) : (uint64_t)counters.added,
                       keeps_max_deleted ? topic->max_deleted_id : counters.max_deleted_id);
    notify_stream(client, &stream, "xsetid");
    reply_ok(client);
}

static bool parse_window_part(struct client *client, size_t arg, const char *name, int64_t highest, const char *unit,
                              int64_t *value) {
    if (*value) return reply_error(client, "ERR %s specified multiple times", name);
    if (!arg_integer(client, arg, value, NULL)) return false;
    return (*value >= 1 && *value <= highest) ||
           reply_error(client, "ERR %s must be between 1 and %d %s", name, (int)highest, unit);
}

static void on_xcfgset(struct client *client) {
    struct stream stream;
    int64_t seconds = 0, count = 0;
    bool sound = arg_existing_stream(client, 1, &stream) &&
                 (client->argc > 2 || reply_error(client, "ERR At least one parameter must be specified"));
    for (size_t i = 2; sound && i < client->argc; i += 2)
        sound = arg_option(client, i, "idmp-duration", 1)
                    ? parse_window_part(client, i + 1, "IDMP-DURATION", 86400, "seconds", &seconds)
                : arg_option(client, i, "idmp-maxsize", 1)
                    ? parse_window_part(client, i + 1, "IDMP-MAXSIZE", 10000, "entries", &count)
                    : reply_syntax_error(client);
    if (!sound) return;
    struct dedupe_window old = dedupe_summary(stream.topic).window;
    dedupe_set_window(stream.topic, (struct dedupe_window){seconds ? (uint64_t)seconds : old.seconds,
                                                           count ? (uint64_t)count : old.count});
    reply_ok(client);
}

#define TRIM_USAGE "MAXLEN|MINID [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]"

const struct command stream_commands[] = {
    {"xadd", on_xadd, -5, GROWS | PRODUCES, ONE_KEY,
     "key [NOMKSTREAM] [IDMP producer name | IDMPAUTO producer] [" TRIM_USAGE "] *|id field value [field value ...]"},
    {"xtrim", on_xtrim, -4, WRITES, ONE_KEY, "key " TRIM_USAGE},
    {"xdel", on_xdel, -3, WRITES, ONE_KEY, "key id [id ...]"},
    {"xdelex", on_xdelex, -5, WRITES, ONE_KEY, "key [KEEPREF|DELREF|ACKED] IDS count id [id ...]"},
    {"xackdel", on_xackdel, -6, WRITES, ONE_KEY, "key group [KEEPREF|DELREF|ACKED] IDS count id [id ...]"},
    {"xsetid", on_xsetid, -3, WRITES, ONE_KEY, "key id [ENTRIESADDED count] [MAXDELETEDID id]"},
    {"xcfgset", on_xcfgset, -2, WRITES, ONE_KEY, "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]"},
    {0},
};
