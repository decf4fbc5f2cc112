/* pubsub.c: channels, patterns and their sharded twins. */
#include "base/glob.h"
#include "core/routing/post.h"
#include "protocol/resp/command.h"

enum { CHANNEL_NAME_MAX = 4096 }; /* Bounds the cost of matching a pattern. */

struct push {
    slice head, pattern;
    bool has_pattern;
};

static struct push push_for(const struct channel *via, bool sharded) {
    if (via->kind != CHANNEL_NAME) return (struct push){S("4\r\n$8\r\npmessage\r\n"), node_name(&via->node), true};
    return (struct push){sharded ? S("3\r\n$8\r\nsmessage\r\n") : S("3\r\n$7\r\nmessage\r\n")};
}

static size_t push_size(const struct push *push, const struct publication *publication) {
    return 1 + push->head.len + (push->has_pattern ? wire_bulk_size(push->pattern) : 0) +
           wire_bulk_size(publication->channel) + wire_bulk_size(publication->body);
}

static char *push_encode(char *to, const struct push *push, const struct publication *publication, bool resp3) {
    *to++ = resp3 ? '>' : '*';
    to = slice_copy(to, push->head);
    if (push->has_pattern) to = wire_bulk(to, push->pattern);
    return wire_bulk(wire_bulk(to, publication->channel), publication->body);
}

static uint64_t variant_for(const struct client *client, const struct channel *via) {
    return (uintptr_t)via | client->resp3;
}

static void encode_and_push(struct client *client, const struct channel *via, const struct publication *publication,
                            bool sharded) {
    struct fan_out *fan_out = &client->resp->fan_out;
    struct net *net = client->conn.net;
    struct push push = push_for(via, sharded);
    size_t size = push_size(&push, publication);
    if (!client->running) {
        push_encode(fan_out_begin(fan_out, net, publication, variant_for(client, via), size), &push, publication,
                    client->resp3);
        conn_push(&client->conn, fan_out->frame);
        return;
    }
    struct buf *own = &client->own_pushes;
    bool resp3 = client->resp3 || client->scripting; /* Only then can a subscriber run a script, which has its own. */
    buf_commit(own, push_encode(buf_reserve(net->env, own, size), &push, publication, resp3));
    client->own_pushes_batch = MAX(client->own_pushes_batch, publication->after_batch);
}

static inline void hear(struct client *client, const struct channel *via, const struct publication *publication,
                        bool sharded) {
    struct fan_out *fan_out = &client->resp->fan_out;
    if (!conn_takes_push(&client->conn, client->running ? 0 : publication->after_batch)) return;
    client->resp->push_count++;
    if (fan_out_has(fan_out, client->conn.net, publication, variant_for(client, via)) && !client->running)
        conn_push(&client->conn, fan_out->frame);
    else
        encode_and_push(client, via, publication, sharded);
}

static void on_heard(struct listener *listener, const struct channel *via, const struct publication *publication) {
    hear(CONTAINER_OF(listener, struct client, listener), via, publication, false);
}

static void on_shard_heard(struct listener *listener, const struct channel *via,
                           const struct publication *publication) {
    hear(CONTAINER_OF(listener, struct client, shard_listener), via, publication, true);
}

void pubsub_release_own(struct client *client) {
    conn_hold(&client->conn, conn_position(&client->conn), client->own_pushes_batch);
    reply_raw(client, buf_slice(&client->own_pushes));
    buf_free(client_env(client), &client->own_pushes);
}

/* One of the three ways to subscribe. */
struct mode {
    struct channels *channels;
    struct listener *listener;
    enum channel_kind kind;
};

static struct mode by_name(struct client *client) {
    return (struct mode){&client->resp->keyspace->space->channels, &client->listener, CHANNEL_NAME};
}

static struct mode by_pattern(struct client *client) {
    return (struct mode){&client->resp->keyspace->space->channels, &client->listener, CHANNEL_GLOB};
}

static struct mode by_shard(struct client *client) {
    return (struct mode){&client->resp->shards, &client->shard_listener, CHANNEL_NAME};
}

void pubsub_init(struct client *client) {
    client->listener.hear = on_heard;
    client->shard_listener.hear = on_shard_heard;
}

void pubsub_leave_all(struct client *client) {
    channels_leave_all(by_name(client).channels, &client->listener);
    channels_leave_all(by_shard(client).channels, &client->shard_listener);
}

static bool check_name(struct client *client, slice name) {
    return name.len <= CHANNEL_NAME_MAX ||
           reply_error(client, "ERR a channel name or pattern may take %d bytes", CHANNEL_NAME_MAX);
}

/* A message that queues are bound for is stored, and its reply means that it is on disk. */
static bool post_to_queues(struct client *client, struct namespace *space) {
    enum admission admission = namespace_admit(space, DEMAND_ROOM);
    if (is_refusal(admission)) return reply_error(client, "%s", admission_error(admission));
    struct posted posted = post_from_channel(space, client->argv[1], NO_PROPERTIES, client->argv[2]);
    if (posted.durable) conn_hold(&client->conn, conn_position(&client->conn), store_newest(client_store(client)));
    return !posted.refused ||
           reply_error(client, "ERR a queue that is bound to this channel is full, and refused the message");
}

static void publish(struct client *client, struct channels *channels) {
    struct resp *resp = client->resp;
    struct namespace *space = resp->keyspace->space;
    if (!check_name(client, client->argv[1])) return;
    if (channels == &space->channels && channels_lead_to_queues(space) && route_from_channel(space, client->argv[1]) &&
        !post_to_queues(client, space))
        return;
    resp->push_count = 0;
    channels_publish(channels, &(struct publication){
                                   .channel = client->argv[1],
                                   .body = client->argv[2],
                                   .after_batch = MAX(conn_awaited_batch(&client->conn), client->transaction.batch),
                                   .number = ++resp->broker->stats.published,
                               });
    reply_count(client, resp->push_count);
}

static void begin_confirmation(struct client *client) {
    reply_push(client, 3);
    reply_text(client, client->command->name);
}

static void end_confirmation(struct client *client, struct mode mode) {
    reply_count(client,
                (uint64_t)mode.listener->by_kind[CHANNEL_NAME].count + mode.listener->by_kind[CHANNEL_GLOB].count);
}

static void subscribe(struct client *client, struct mode mode) {
    size_t new_count = 0;
    for (size_t i = 1; i < client->argc; i++) {
        if (!check_name(client, client->argv[i]) || !check_may_listen(client, mode.kind, client->argv[i])) return;
        new_count += !map_find(&mode.listener->by_kind[mode.kind], client_hash(client, i));
    }
    if (!check_client_quota(client, QUOTA_SUBSCRIPTIONS, new_count)) return;
    for (size_t i = 1; i < client->argc; i++) {
        if (!broker_can_spare(client->resp->broker, 0)) conn_drop_for_memory(&client->conn);
        if (!conn_is_open(&client->conn)) return;
        channels_join(mode.channels, mode.listener, mode.kind, client->argv[i]);
        begin_confirmation(client);
        reply_bulk(client, client->argv[i]);
        end_confirmation(client, mode);
    }
}

static void leave(struct client *client, struct mode mode, slice name) {
    begin_confirmation(client);
    reply_bulk(client, name);
    channels_leave(mode.channels, mode.listener, mode.kind, name);
    end_confirmation(client, mode);
}

static void unsubscribe(struct client *client, struct mode mode) {
    struct map *joined = &mode.listener->by_kind[mode.kind];
    for (size_t i = 1; i < client->argc; i++) leave(client, mode, client->argv[i]);
    if (client->argc > 1) return;
    if (joined->count == 0) {
        begin_confirmation(client);
        reply_null(client);
        end_confirmation(client, mode);
    }
    MAP_DRAIN (membership, joined, struct membership) leave(client, mode, node_name(&membership->node));
}

static size_t redis_listeners(const struct channel *channel, struct mode mode) {
    size_t count = 0;
    for (size_t i = 0; channel && i < BUF_COUNT(&channel->seats, struct seat); i++)
        count += BUF_ITEMS(&channel->seats, struct seat)[i].listener->hear == mode.listener->hear;
    return count;
}

static void list_channels(struct client *client, struct mode mode) {
    const struct map *channels = &mode.channels->by_kind[mode.kind];
    if (client->argc > 3) {
        reply_subcommand_error(client);
        return;
    }
    if (client->argc == 3 && !check_name(client, client->argv[2])) return;
    struct open_reply array = reply_open(client, '*', channels->count);
    size_t count = 0;
    MAP_EACH (channel, channels, struct channel) {
        if (!redis_listeners(channel, mode) ||
            !login_may(&client->pass.login, CAN_READ | AS_CHANNEL, node_name(&channel->node)) ||
            (client->argc == 3 && !glob_match(client->argv[2], node_name(&channel->node))))
            continue;
        reply_bulk(client, node_name(&channel->node));
        count++;
    }
    reply_close(client, array, count);
}

static void count_subscribers(struct client *client, struct mode mode) {
    for (size_t i = 2; i < client->argc; i++)
        if (!login_may(&client->pass.login, CAN_WRITE | AS_CHANNEL, client->argv[i]) &&
            !check_may_listen(client, CHANNEL_NAME, client->argv[i]))
            return;
    reply_array(client, 2 * (client->argc - 2));
    for (size_t i = 2; i < client->argc; i++) {
        reply_bulk(client, client->argv[i]);
        reply_count(client,
                    redis_listeners(
                        MAP_FIND(&mode.channels->by_kind[mode.kind], client_hash(client, i), struct channel), mode));
    }
}

static void on_publish(struct client *client) { publish(client, by_name(client).channels); }
static void on_spublish(struct client *client) { publish(client, by_shard(client).channels); }
static void on_subscribe(struct client *client) { subscribe(client, by_name(client)); }
static void on_psubscribe(struct client *client) { subscribe(client, by_pattern(client)); }
static void on_ssubscribe(struct client *client) { subscribe(client, by_shard(client)); }
static void on_unsubscribe(struct client *client) { unsubscribe(client, by_name(client)); }
static void on_punsubscribe(struct client *client) { unsubscribe(client, by_pattern(client)); }
static void on_sunsubscribe(struct client *client) { unsubscribe(client, by_shard(client)); }
static void on_channels(struct client *client) { list_channels(client, by_name(client)); }
static void on_shardchannels(struct client *client) { list_channels(client, by_shard(client)); }
static void on_numsub(struct client *client) { count_subscribers(client, by_name(client)); }
static void on_shardnumsub(struct client *client) { count_subscribers(client, by_shard(client)); }
static void on_numpat(struct client *client) {
    reply_count(client, by_pattern(client).channels->by_kind[CHANNEL_GLOB].count);
}

static const struct command pubsub_subcommands[] = {
    {"channels", on_channels, -2, 0, NO_KEYS, "[pattern]"},
    {"numsub", on_numsub, -2, 0, NO_KEYS, "[channel ...]"},
    {"numpat", on_numpat, 2, 0, NO_KEYS, ""},
    {"shardchannels", on_shardchannels, -2, 0, NO_KEYS, "[pattern]"},
    {"shardnumsub", on_shardnumsub, -2, 0, NO_KEYS, "[channel ...]"},
    {"help", command_help, 2, 0, NO_KEYS, ""},
    {0},
};

enum { SUBSCRIBES = WHILE_SUBSCRIBED | NOT_SCRIPTED };

const struct command pubsub_commands[] = {
    {"publish", on_publish, 3, PUBLISHES, NO_KEYS, "channel message"},
    {"spublish", on_spublish, 3, PUBLISHES, ONE_KEY, "channel message"},
    {"subscribe", on_subscribe, -2, SUBSCRIBES, NO_KEYS, "channel [channel ...]"},
    {"psubscribe", on_psubscribe, -2, SUBSCRIBES, NO_KEYS, "pattern [pattern ...]"},
    {"ssubscribe", on_ssubscribe, -2, SUBSCRIBES, {1, -1, 1}, "channel [channel ...]"},
    {"unsubscribe", on_unsubscribe, -1, SUBSCRIBES, NO_KEYS, "[channel ...]"},
    {"punsubscribe", on_punsubscribe, -1, SUBSCRIBES, NO_KEYS, "[pattern ...]"},
    {"sunsubscribe", on_sunsubscribe, -1, SUBSCRIBES, {1, -1, 1}, "[channel ...]"},
    {"pubsub", NULL, -2, 0, NO_KEYS, "subcommand", pubsub_subcommands},
    {0},
};
