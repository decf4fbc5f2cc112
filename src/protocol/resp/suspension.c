/* suspension.c: commands that wait, for the disk or for other clients. */
#include "protocol/resp/command.h"

static void set_blocked(struct client *client, bool blocked) {
    struct suspension *suspension = &client->suspension;
    client->resp->blocked_count += (size_t)(blocked - suspension->blocked);
    suspension->blocked = blocked;
    if (blocked) return;
    waiter_cancel(client->resp->broker, &suspension->waiter);
    event_del(&suspension->timer);
}

bool client_read(struct client *client, enum read_result result) {
    if (result == READ_OK) return true;
    if (result == READ_FAILED && !client->reader.awaited)
        return reply_error(client, "ERR stored messages cannot be read; weir's log names the file");
    client->suspension.wanted = true;
    if (client->suspension.blocked) set_blocked(client, false);
    return false;
}

bool client_may_block(struct client *client, uint64_t timeout_ms) {
    struct suspension *suspension = &client->suspension;
    if (client->nested || suspension->timed_out) return false;
    if (suspension->deadline_us) return suspension->deadline_us == NEVER || monotonic_us() < suspension->deadline_us;
    suspension->deadline_us = timeout_ms == 0 || timeout_ms > NEVER / 2000 ? NEVER : monotonic_us() + timeout_ms * 1000;
    return true;
}

/* One that was woken in vain keeps the places that it has in line. */
static void await(struct client *client, struct map *names, struct hashed name, uint64_t want) {
    if (!client->suspension.blocked) waiter_add(client->resp->broker, &client->suspension.waiter, names, name, want);
}

void client_await_key(struct client *client, struct hashed name, uint64_t want) {
    await(client, &client->database->waiters, name, want);
}

void client_await_topic(struct client *client, struct hashed name, uint64_t want) {
    client_await_key(client, name, want);
    if (client->database->number == 0) await(client, &client->resp->keyspace->space->topic_waiters, name, want);
}

void client_block(struct client *client, uint64_t retry_in_ms) {
    struct suspension *suspension = &client->suspension;
    suspension->wanted = true;
    set_blocked(client, true);
    if (suspension->deadline_us == NEVER && retry_in_ms > NEVER / 2000) return;
    uint64_t now_us = monotonic_us(), wait_us = suspension->deadline_us - MIN(now_us, suspension->deadline_us);
    if (retry_in_ms < wait_us / 1000) wait_us = retry_in_ms * 1000;
    evtimer_add(&suspension->timer, (&(struct timeval){(time_t)(wait_us / 1000000), (suseconds_t)(wait_us % 1000000)}));
}

void suspension_cancel(struct client *client) {
    struct suspension *suspension = &client->suspension;
    if (suspension->blocked) set_blocked(client, false);
    if (client->reader.pins) reader_release(client_store(client), &client->reader);
    buf_free(client_env(client), &suspension->request);
    buf_free(client_env(client), &suspension->notes);
    suspension->deadline_us = 0;
    suspension->timed_out = false;
}

void suspension_settle(struct client *client) {
    struct suspension *suspension = &client->suspension;
    if (!suspension->wanted) {
        suspension_cancel(client);
        return;
    }
    suspension->wanted = false;
    if (buf_len(&suspension->request) == 0) buf_add(client_env(client), &suspension->request, client->request.wire);
    if (suspension->blocked) reader_release(client_store(client), &client->reader);
    conn_pause(&client->conn, suspension->blocked ? PAUSE_FOR_OTHERS : PAUSE_FOR_DISK);
}

bool suspension_rerun(struct client *client) {
    slice wire = buf_slice(&client->suspension.request);
    client_rerun(client, request_reparse(&client->resp->parser, &wire));
    suspension_settle(client);
    return buf_len(&client->suspension.request) == 0;
}

/* Returns whether it has stopped waiting for other clients. One that has hung up must not take a message with it. */
static bool retry(struct client *client) {
    if (!conn_is_open(&client->conn))
        suspension_cancel(client);
    else if (suspension_rerun(client))
        conn_resume(&client->conn);
    return !client->suspension.blocked;
}

static bool on_woken(struct waiter *waiter) { return retry(CONTAINER_OF(waiter, struct client, suspension.waiter)); }

static void on_timer(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct client *client = argument;
    env_read_clock(client_env(client));
    retry(client);
    broker_dispatch(client->resp->broker);
}

static void on_read(struct reader *reader) { conn_resume(&CONTAINER_OF(reader, struct client, reader)->conn); }

bool suspension_interrupt(struct client *client, bool with_error) {
    if (!client->suspension.blocked) return false;
    set_blocked(client, false);
    client->suspension.timed_out = true;
    if (with_error) {
        reply_error(client, "UNBLOCKED client unblocked via CLIENT UNBLOCK");
        suspension_cancel(client);
    }
    conn_resume(&client->conn);
    return true;
}

void suspension_init(struct client *client) {
    client->reader.resume = on_read;
    client->suspension.waiter.wake = on_woken;
    evtimer_assign(&client->suspension.timer, client->conn.net->events, on_timer, client);
}
