/* client.h: one Redis client, and what a command handler can do with it. */
#pragma once

#include "core/waiting.h"
#include "protocol/pass.h"
#include "protocol/resp/resp.h"

/* A command that cannot finish yet is saved, and later run again from its start. It must have had no effect. */
struct suspension {
    struct buf request;
    bool wanted;  /* By the run that is under way. */
    bool blocked; /* It waits for other clients, not for the disk. */
    bool timed_out;
    uint64_t deadline_us; /* Monotonic; 0 until it first blocks. */
    struct buf notes;     /* What the first run wants later runs to know. */
    struct waiter waiter;
    struct event timer;
};

struct transaction {
    enum { NOT_QUEUEING, QUEUEING, QUEUEING_IN_VAIN, EXECUTING } state;
    struct buf queued;
    size_t count;
    unsigned flags; /* Of all the queued commands. */
    struct waiter watcher;
    size_t watch_count;
    bool watched_changed;
    uint64_t watched_expires_ms; /* The earliest, or 0. */
    bool is_cut_short;           /* Memory has refused one of its commands, on which its later writes may depend. */
    uint64_t batch;              /* That its publications wait for, or a script's. */
};

struct client {
    struct conn conn;
    struct resp *resp;
    struct database *database;
    bool resp3;
    struct pass pass;

    /* The command that is running, or else the last one. */
    const struct command *command, *subcommand;
    const slice *argv;
    size_t argc;
    struct request request;
    bool running;
    struct namespace *home; /* See quota_enter. */
    bool nested, scripting; /* It is part of an EXEC or a script, and so cannot wait. */
    bool shows_nothing;     /* Its reply need not wait at the gate after all. */

    struct listener listener, shard_listener;
    struct buf own_pushes; /* What it published to itself follows the reply. */
    uint64_t own_pushes_batch;
    struct progress progress;
    size_t until_look; /* Commands. See look_ahead. */
    struct reader reader;
    struct suspension suspension;
    struct transaction transaction;

    struct link link;
    uint64_t id, connected_ms, active_ms;
    slice name, library_name, library_version;
};

static inline struct env *client_env(const struct client *client) { return client->resp->env; }

static inline struct store *client_store(const struct client *client) { return &client->resp->broker->store; }

static inline struct hashed client_hash(const struct client *client, size_t arg) {
    return hash_name(client_env(client), client->argv[arg]);
}

static inline size_t client_subscription_count(const struct client *client) {
    return (size_t)client->listener.by_kind[CHANNEL_NAME].count + client->listener.by_kind[CHANNEL_GLOB].count +
           client->shard_listener.by_kind[CHANNEL_NAME].count;
}

/* client.c */
void client_take_request(struct client *client, struct request request);
void client_rerun(struct client *client, struct request request); /* A command that was checked when it first came. */
bool check_client_quota(struct client *client, enum quota quota, uint64_t count);
bool check_may_add(struct client *client); /* For new data. Replies with an error if there is none. */
/* The same, for data made from stored values. A transaction is let in once, and could multiply them without end.
 * `bytes` is its size, or 0 if that is no more than a request's. */
bool check_may_copy(struct client *client, size_t bytes);
bool refuse_for_memory(struct client *client); /* Replies, and returns false. */

/* What a command that runs others sets aside meanwhile. */
struct nesting {
    const struct command *command;
    struct request request;
    struct database *database; /* For the caller to put back, if it should. */
    bool nested;
};

struct nesting client_nest(struct client *client);
void client_run_nested(struct client *client); /* Once it is taken and resolved. The outer command holds the reply. */
void client_unnest(struct client *client, const struct nesting *outer);

void client_reset(struct client *client);
void client_set_text(struct client *client, slice *field, slice text);
const char *admission_error(enum admission admission);

/* suspension.c. If client_read returns false the handler must return: it is suspended, or has replied with an error. */
bool client_read(struct client *client, enum read_result result);

/* To block: if client_may_block, name what to wait for and call client_block. Otherwise reply as on a timeout. */
bool client_may_block(struct client *client, uint64_t timeout_ms /* 0: no limit */);
void client_await_key(struct client *client, struct hashed name, uint64_t want);
void client_await_topic(struct client *client, struct hashed name, uint64_t want);
void client_block(struct client *client, uint64_t retry_in_ms /* or NEVER */);

void suspension_init(struct client *client);
void suspension_settle(struct client *client); /* After each top-level run. */
bool suspension_rerun(struct client *client);  /* Returns whether the command is now finished. */
void suspension_cancel(struct client *client);
bool suspension_interrupt(struct client *client, bool with_error);

/* access.c. Those that check have replied with an error if they return false. */
bool check_command_rights(struct client *client);
bool check_right(struct client *client, unsigned want, slice name);
bool check_may_listen(struct client *client, enum channel_kind kind, slice name);
bool client_log_in(struct client *client, slice name, slice password); /* Or it is paused, to be run again. */
slice client_user(const struct client *client);
bool client_may_see(const struct client *client, const struct client *other);

/* lookahead.c. Changes nothing, between commands. Returns how many to run before calling it again. */
size_t look_ahead(struct client *client, slice input);

/* transactions.c */
void transaction_queue(struct client *client);
void transaction_reset(struct client *client);

/* pubsub.c */
void pubsub_init(struct client *client);
void pubsub_leave_all(struct client *client);
void pubsub_release_own(struct client *client);
