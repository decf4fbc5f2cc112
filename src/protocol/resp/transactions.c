/* transactions.c: MULTI, EXEC and WATCH. A transaction's records share a batch, so a crash keeps all or none. */
#include "protocol/resp/command.h"

enum { GROWTH_MAX = 16 }; /* How much larger than in a request the smallest members are in memory. */

static void unwatch(struct client *client) {
    struct transaction *transaction = &client->transaction;
    waiter_cancel(client->resp->broker, &transaction->watcher);
    transaction->watched_changed = false;
    transaction->watch_count = transaction->watched_expires_ms = 0;
}

void transaction_reset(struct client *client) {
    unwatch(client);
    buf_free(client_env(client), &client->transaction.queued);
    client->transaction = (struct transaction){0};
}

void transaction_queue(struct client *client) {
    struct transaction *transaction = &client->transaction;
    if (buf_len(&transaction->queued) + client->request.wire.len > client->resp->parser.request_max) {
        transaction->state = QUEUEING_IN_VAIN;
        reply_error(client, "ERR a transaction may take %zu bytes (redis.max_request)",
                    client->resp->parser.request_max);
        return;
    }
    if (transaction->state == QUEUEING) buf_add(client_env(client), &transaction->queued, client->request.wire);
    transaction->count++;
    transaction->flags |= command_running(client)->flags;
    reply_raw(client, S("+QUEUED\r\n"));
}

static void on_multi(struct client *client) {
    if (client->transaction.state != NOT_QUEUEING) {
        reply_error(client, "ERR MULTI calls can not be nested");
        return;
    }
    client->transaction.state = QUEUEING;
    reply_ok(client);
}

/* A reply that takes too much costs the client its connection, but not its writes. */
static size_t memory_besides_reply(const struct client *client) {
    return client_env(client)->memory_used - client->conn.out.capacity;
}

static bool may_write(const struct client *client, size_t memory_before) {
    size_t used = memory_besides_reply(client), taken = used - MIN(used, memory_before);
    bool multiplies = taken > MIB + GROWTH_MAX * buf_len(&client->transaction.queued); /* Its buffers may double. */
    return !client->transaction.is_cut_short &&
           (taken <= MIB || broker_can_spare(client->resp->broker, multiplies ? taken : 0));
}

/* A few short commands can copy, or show, far more than there is memory for. */
static void run_within_memory(struct client *client, size_t memory_before) {
    struct conn *conn = &client->conn;
    if (conn->out.capacity > MIB && (conn->state == CONN_ABORTED || !conn_may_buffer(conn, NET_TURN_OUTPUT)))
        buf_free(client_env(client), &conn->out);
    if (command_running(client)->flags & (CHANGES | PUBLISHES) && !may_write(client, memory_before))
        refuse_for_memory(client);
    else
        client_run_nested(client);
}

static void run_queued(struct client *client) {
    struct transaction *transaction = &client->transaction;
    struct store *store = client_store(client);
    /* What it publishes must wait also for what it writes afterwards. */
    if (transaction->flags & PUBLISHES && transaction->flags & READS)
        transaction->batch = transaction->flags & CHANGES ? journal_begin_batch(&store->journal) : store_newest(store);
    transaction->state = EXECUTING;
    uint64_t start = conn_position(&client->conn);
    struct nesting outer = client_nest(client);
    reply_array(client, transaction->count);
    size_t memory_before = memory_besides_reply(client);
    for (slice wire = buf_slice(&transaction->queued); wire.len > 0 && !store->abandoned;) {
        client_take_request(client, request_reparse(&client->resp->parser, &wire));
        if (command_resolve(client)) run_within_memory(client, memory_before);
    }
    client_unnest(client, &outer);
    /* A PUBLISH in it may have set a hold for the same batch, further on, which conn_hold would take for enough. */
    if (conn_awaited_batch(&client->conn) > store_committed(store))
        conn_add_hold(&client->conn, start, store_newest(store));
}

static void on_exec(struct client *client) {
    struct transaction *transaction = &client->transaction;
    enum admission admission =
        transaction->flags & ADDS ? namespace_admit(client->resp->keyspace->space, DEMAND_ROOM) : ADMITTED;
    bool expired = transaction->watched_expires_ms && transaction->watched_expires_ms < client_env(client)->now_ms;
    if (transaction->state == NOT_QUEUEING) {
        reply_error(client, "ERR EXEC without MULTI");
        return;
    }
    if (transaction->state == QUEUEING_IN_VAIN)
        reply_error(client, "EXECABORT Transaction discarded because of previous errors.");
    else if (is_refusal(admission))
        reply_error(client, "EXECABORT Transaction discarded because of: %s", admission_error(admission));
    else if (transaction->watched_changed || expired)
        reply_null_array(client);
    else
        run_queued(client);
    transaction_reset(client);
}

static void on_discard(struct client *client) {
    if (client->transaction.state == NOT_QUEUEING) {
        reply_error(client, "ERR DISCARD without MULTI");
        return;
    }
    transaction_reset(client);
    reply_ok(client);
}

static bool on_watched_changed(struct waiter *waiter) {
    struct client *client = CONTAINER_OF(waiter, struct client, transaction.watcher);
    waiter_cancel(client->resp->broker, waiter);
    client->transaction.watched_changed = true;
    return true;
}

static void on_watch(struct client *client) {
    struct transaction *transaction = &client->transaction;
    if (transaction->state != NOT_QUEUEING) {
        reply_error(client, "ERR WATCH inside MULTI is not allowed");
        return;
    }
    transaction->watcher.wake = on_watched_changed;
    for (size_t i = 1; i < client->argc && !transaction->watched_changed; i++) {
        struct hashed name = client_hash(client, i);
        const struct key *key = key_find(client->database, name);
        if (key && key->expires_ms &&
            (!transaction->watched_expires_ms || key->expires_ms < transaction->watched_expires_ms))
            transaction->watched_expires_ms = key->expires_ms;
        waiter_add(client->resp->broker, &transaction->watcher, &client->database->watchers, name, WANT_ALONE);
        transaction->watch_count++;
    }
    reply_ok(client);
}

static void on_unwatch(struct client *client) {
    unwatch(client);
    reply_ok(client);
}

const struct command transaction_commands[] = {
    {"multi", on_multi, 1, NEVER_QUEUED, NO_KEYS, ""},
    {"exec", on_exec, 1, NEVER_QUEUED | READS | CHECKS_ITSELF, NO_KEYS, ""},
    {"discard", on_discard, 1, NEVER_QUEUED, NO_KEYS, ""},
    {"watch", on_watch, -2, NEVER_QUEUED | READS, {1, -1, 1}, "key [key ...]"},
    {"unwatch", on_unwatch, 1, 0, NO_KEYS, ""},
    {0},
};
