/* groups.c: XGROUP and XACK. */
#include "core/copies.h"
#include "core/queue/dispatcher.h"
#include "core/queue/redrive.h"
#include "protocol/resp/streams.h"

enum { REDRIVE_COUNT = 1000 };

struct placement {
    bool makes_stream;
    int64_t read_count;
};

static bool parse_placement(struct client *client, bool creating, struct placement *placement) {
    *placement = (struct placement){.read_count = -1};
    for (size_t i = 5; i < client->argc; i++) {
        if (creating && arg_is(client, i, "mkstream"))
            placement->makes_stream = true;
        else if (!arg_option(client, i, "entriesread", 1))
            return reply_subcommand_error(client);
        else if (!arg_integer(client, ++i, &placement->read_count, NULL))
            return false;
        else if (placement->read_count < -1)
            return reply_error(client, "ERR value for ENTRIESREAD must be positive or -1");
    }
    return true;
}

static bool find_stream(struct client *client, bool may_be_missing, struct stream *stream) {
    return arg_group(client, 2, 3, stream) &&
           (stream->topic || may_be_missing ||
            reply_error(client,
                        "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to "
                        "use the MKSTREAM option to create an empty stream automatically."));
}

static bool find_group(struct client *client, struct stream *stream) {
    return find_stream(client, false, stream) && check_group_exists(client, stream);
}

static bool check_not_a_queues(struct client *client, const struct stream *stream) {
    return !stream->group || !stream->group->dispatcher || !stream->group->dispatcher->queue ||
           reply_error(client, "ERR the group '%.*s' belongs to the queue '%.*s'", SHOWN(client->argv[3]),
                       SHOWN(client->argv[2]));
}

static bool find_position(struct client *client, struct topic *topic, bool creating, int64_t read_count,
                          struct position *position) {
    slice text = client->argv[4];
    *position = (struct position){
        .read_count = read_count < 0 ? COUNT_UNKNOWN : MIN((uint64_t)read_count, topic ? topic_added(topic) : 0)};
    if (slice_equal(text, S("$"))) {
        if (topic) position->last_id = topic->backlog.last_id;
    } else if (!creating && text.len == 1 ? !arg_lowest_id(client, 4, &position->last_id)
                                          : !arg_id(client, 4, &position->last_id)) {
        return false;
    }
    return !topic || client_read(client, seek_after(client, topic, position->last_id, &position->next));
}

static void on_create(struct client *client) {
    struct placement placement;
    struct stream stream;
    struct position position;
    if (!parse_placement(client, true, &placement) || !find_stream(client, placement.makes_stream, &stream) ||
        !find_position(client, stream.topic, true, placement.read_count, &position))
        return;
    if (stream.group) {
        subscription_adopt(stream.group);
        reply_error(client, "BUSYGROUP Consumer Group name already exists");
        return;
    }
    if (!check_client_quota(client, QUOTA_TOPICS, !stream.topic) || !check_client_quota(client, QUOTA_SUBSCRIPTIONS, 1))
        return;
    struct topic *topic = stream.topic ? stream.topic : key_create_stream(client->database, stream.name)->stream;
    warden_appoint(subscription_create(topic, client->argv[3], position, false));
    notify_stream(client, &stream, "xgroup-create");
    reply_ok(client);
}

static void on_setid(struct client *client) {
    struct placement placement;
    struct stream stream;
    struct position position;
    if (!parse_placement(client, false, &placement) || !find_group(client, &stream) ||
        !check_not_a_queues(client, &stream) ||
        !find_position(client, stream.topic, false, placement.read_count, &position))
        return;
    subscription_adopt(stream.group);
    if (stream.group->dispatcher)
        dispatcher_seek(stream.group->dispatcher, position.next);
    else
        subscription_move(stream.group, position);
    notify_stream(client, &stream, "xgroup-setid");
    wake_readers(client, &stream);
    reply_ok(client);
}

static void on_destroy(struct client *client) {
    struct stream stream;
    if (!find_stream(client, false, &stream) || !check_not_a_queues(client, &stream)) return;
    reply_count(client, stream.group != NULL);
    if (stream.group) notify_stream(client, &stream, "xgroup-destroy");
    if (stream.group) subscription_delete(stream.group);
    topic_delete_if_unwanted(stream.topic);
    wake_readers(client, &stream);
}

static void on_createconsumer(struct client *client) {
    struct stream stream;
    if (!find_group(client, &stream)) return;
    bool is_new = !consumer_find(stream.group, client->argv[4]);
    if (is_new) arg_consumer(client, 4, stream.group);
    reply_count(client, is_new);
}

static void on_delconsumer(struct client *client) {
    struct stream stream;
    if (!find_group(client, &stream)) return;
    struct consumer *consumer = consumer_find(stream.group, client->argv[4]);
    reply_count(client, consumer ? consumer->pending_count : 0);
    if (consumer) notify_stream(client, &stream, "xgroup-delconsumer");
    if (consumer) consumer_delete(consumer);
}

static void on_xack(struct client *client) {
    struct stream stream;
    const struct message_id *ids = NULL;
    if (!arg_group(client, 1, 2, &stream) || (stream.group && !arg_ids(client, 3, client->argc - 3, &ids))) return;
    size_t count = 0;
    for (size_t i = 0; ids && i < client->argc - 3; i++) count += pending_acknowledge(stream.group, ids[i]);
    reply_count(client, count);
}

/* weir's own. It replies with how many went back, how many could not, and the id to go on from, or 0-0. */
static void on_redrive(struct client *client) {
    struct stream stream;
    struct message_id lowest = {0};
    int64_t count = REDRIVE_COUNT;
    bool sound = arg_existing_stream(client, 1, &stream);
    for (size_t i = 2; sound && i < client->argc; i += 2)
        sound = arg_option(client, i, "count", 1)  ? arg_at_least(client, i + 1, 1, &count, "COUNT must be > 0")
                : arg_option(client, i, "from", 1) ? arg_lowest_id(client, i + 1, &lowest)
                                                   : reply_syntax_error(client);
    struct span span = {.count = (uint64_t)count};
    if (!sound || !fetch_range(client, stream.topic, lowest, MESSAGE_ID_MAX, false, &span)) return;
    struct backlog *backlog = &stream.topic->backlog;
    struct message_id next = {0};
    if (span.count > 0 && backlog_next(backlog, span.to) < backlog->end) {
        next = backlog_entry(backlog, backlog_previous(backlog, span.to)).id;
        id_increment(&next);
    }
    struct redriven redriven = redrive(stream.topic, span.from, span.to);
    if (redriven.moved) database_signal_change(client->database, stream.name);
    reply_array(client, 3);
    reply_count(client, redriven.moved);
    reply_count(client, redriven.left);
    reply_id(client, next);
}

static const struct command xgroup_subcommands[] = {
    {"create", on_create, -5, WRITES | CONSUMES, SUBCOMMAND_KEY, "key group id|$ [MKSTREAM] [ENTRIESREAD count]"},
    {"setid", on_setid, -5, WRITES | CONSUMES, SUBCOMMAND_KEY, "key group id|$ [ENTRIESREAD count]"},
    {"destroy", on_destroy, 4, WRITES | CONSUMES, SUBCOMMAND_KEY, "key group"},
    {"createconsumer", on_createconsumer, 5, WRITES | CONSUMES, SUBCOMMAND_KEY, "key group consumer"},
    {"delconsumer", on_delconsumer, 5, WRITES | CONSUMES, SUBCOMMAND_KEY, "key group consumer"},
    {"help", command_help, 2, 0, NO_KEYS, ""},
    {0},
};

const struct command group_commands[] = {
    {"xgroup", NULL, -2, 0, NO_KEYS, "subcommand", xgroup_subcommands},
    {"weir.redrive", on_redrive, -2, WRITES, ONE_KEY, "key [COUNT count] [FROM id]"},
    {"xack", on_xack, -4, WRITES | CONSUMES, ONE_KEY, "key group id [id ...]"},
    {0},
};
