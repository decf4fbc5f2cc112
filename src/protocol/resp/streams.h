/* streams.h: what the families of stream commands share. A stream is a topic, and a group a subscription. */
#pragma once

#include "core/subscription.h"
#include "protocol/resp/command.h"

struct stream {
    struct hashed name;
    struct topic *topic;        /* NULL if there is none. */
    struct subscription *group; /* NULL if there is none, or none was named. */
};

/* Those that return bool have replied with an error, or suspended the command, if it is false. */
bool arg_stream(struct client *client, size_t arg, struct stream *stream);
bool arg_existing_stream(struct client *client, size_t arg, struct stream *stream);
bool arg_group(struct client *client, size_t stream_arg, size_t group_arg, struct stream *stream);
bool arg_existing_group(struct client *client, struct stream *stream);       /* From argv[1] and argv[2]. */
bool check_group_exists(struct client *client, const struct stream *stream); /* For `X... SUBCOMMAND key group`. */
struct consumer *arg_consumer(struct client *client, size_t arg, struct subscription *group); /* Made if need be. */

bool parse_id(slice text, uint64_t default_seq, struct message_id *id);
bool reply_invalid_id(struct client *client);
bool arg_id(struct client *client, size_t arg, struct message_id *id);
bool arg_ids(struct client *client, size_t first, size_t count,
             const struct message_id **ids);                                  /* In the scratch buffer. */
bool arg_lowest_id(struct client *client, size_t arg, struct message_id *id); /* These take -, + and ( too. */
bool arg_highest_id(struct client *client, size_t arg, struct message_id *id);

/* The offset of the first live entry above `id`. */
enum read_result seek_after(struct client *client, struct topic *topic, struct message_id id, uint64_t *offset);

/* Up to span->count entries between two ids, from one end or the other. */
bool fetch_range(struct client *client, struct topic *topic, struct message_id lowest, struct message_id highest,
                 bool backward, struct span *span);

/* Of blocks, for one command that reads or claims. Unlike reply_limit, it does not fall as they come in. */
static inline size_t fetch_limit(const struct client *client) {
    return MIN(256 * MIB, memory_margin(client->resp->broker->options.memory_limit));
}

/* Fetches entries that lie anywhere, until their blocks have used up `bytes_left`. */
struct gathering {
    size_t bytes_left;
    enum read_result result;
    uint64_t from, to; /* Known to be in the last block. */
};

bool gather(struct client *client, struct gathering *gathering, struct topic *topic,
            uint64_t offset); /* False: full. */

void reply_id(struct client *client, struct message_id id);
void reply_entry(struct client *client, struct topic *topic, uint64_t offset, size_t extra_elements);
void reply_span(struct client *client, struct topic *topic, struct span span); /* The entries, without an array. */

/* The core signals a listed topic's waiters itself; this reaches those of other databases too. */
static inline void wake_readers(struct client *client, const struct stream *stream) {
    database_signal_waiters(client->database, stream->name);
}

static inline void notify_stream(struct client *client, const struct stream *stream, const char *event) {
    database_notify(client->database, EVENT_STREAM, event, stream->name.name);
}

static inline uint64_t idle_ms(const struct client *client, uint64_t since_ms) {
    return client_env(client)->now_ms - MIN(client_env(client)->now_ms, since_ms);
}

/* The items of a map, by name, in `out`. */
struct map_node **sorted_nodes(struct env *env, const struct map *map, struct buf *out);
