#include "protocol/visitor.h"

#include <stdio.h>

#include "core/queue/receivers.h"

enum { UNBLOCK_CHECK_US = 100000, CHECKS_PER_PROBE = 20 };

void visitor_disconnect(struct visitor *visitor, const char *why) {
    env_read_clock(visitor->broker->env);
    conn_log_dismissal(&visitor->conn, LOG_WARNING, why);
    conn_abort(&visitor->conn);
}

void visitor_describe(const struct visitor *visitor, slice name, struct holder *holder) {
    *holder = (struct holder){visitor->conn.protocol->name, name};
    snprintf(holder->address, sizeof holder->address, "%s", conn_peer(&visitor->conn).text);
}

enum login_result visitor_log_in(struct visitor *visitor, slice name, slice secret) {
    enum login_result result = pass_log_in(&visitor->pass, name, secret);
    visitor->repeat = result == LOGIN_PENDING;
    return result;
}

enum admission visitor_admit_to(struct visitor *visitor, struct namespace *space, enum demand demand) {
    enum admission admission = space ? namespace_admit(space, demand) : broker_admit(visitor->broker, demand);
    if (admission != ADMIT_LATER) return admission;
    visitor->repeat = true;
    conn_pause(&visitor->conn, PAUSE_STALLED);
    return admission;
}

bool visitor_admit_or_block(struct visitor *visitor, enum demand demand) {
    enum admission admission = visitor_admit(visitor, demand);
    if (admission == ADMITTED && demand == DEMAND_ROOM) visitor->blocked = ADMITTED;
    if (admission == ADMITTED || admission == ADMIT_LATER) return admission == ADMITTED;
    if (visitor->blocked) visitor->broker->stats.refused--; /* It was counted at the first try. */
    visitor->blocked = admission;
    visitor->repeat = true;
    conn_pause(&visitor->conn, PAUSE_STALLED);
    if (!evtimer_pending(&visitor->unblocking, NULL))
        evtimer_add(&visitor->unblocking, &(struct timeval){.tv_usec = UNBLOCK_CHECK_US});
    return false;
}

/* A blocked client that has gone must give back what it holds. If its hang-up cannot get past its unread input,
 * writing to it brings a reset. */
static void on_unblocking(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct visitor *visitor = argument;
    struct conn *conn = &visitor->conn;
    enum conn_peek peek = visitor->blocked && conn_is_open(conn) ? conn_peek(conn) : PEEK_NOTHING;
    if (peek == PEEK_HANG_UP) visitor_disconnect(visitor, "it hung up while it was blocked");
    if (peek == PEEK_INPUT && ++visitor->blocked_checks % CHECKS_PER_PROBE == 0) conn_send_heartbeat(conn);
    if (conn->pause == PAUSE_STALLED) conn_resume(conn);
}

bool visitor_read(struct visitor *visitor, enum read_result result) {
    if (result == READ_OK || result == READ_FAILED) return result == READ_OK;
    visitor->repeat = true;
    conn_pause(&visitor->conn, PAUSE_FOR_DISK);
    if (result == READ_AGAIN) conn_resume(&visitor->conn);
    return false;
}

static void on_read(struct reader *reader) { conn_resume(&CONTAINER_OF(reader, struct visitor, reader)->conn); }

static void on_pulse_due(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct visitor *visitor = argument;
    bool is_silent = visitor->conn.received == visitor->received_at_pulse && visitor->conn.pause != PAUSE_STALLED;
    visitor->received_at_pulse = visitor->conn.received;
    visitor->silent_pulses = is_silent ? visitor->silent_pulses + 1 : 0;
    visitor->on_pulse(visitor);
}

void visitor_set_pulse(struct visitor *visitor, uint64_t ms) {
    if (ms)
        event_add_us(&visitor->pulse, ms * 1000);
    else
        event_del(&visitor->pulse);
}

void visitor_begin(struct visitor *visitor, struct broker *broker, void (*on_pulse)(struct visitor *visitor),
                   uint64_t pulse_ms) {
    visitor->broker = broker;
    visitor->reader.resume = on_read;
    visitor->on_pulse = on_pulse;
    event_assign(&visitor->pulse, visitor->conn.net->events, -1, EV_PERSIST, on_pulse_due, visitor);
    evtimer_assign(&visitor->unblocking, visitor->conn.net->events, on_unblocking, visitor);
    visitor_set_pulse(visitor, pulse_ms);
}

void visitor_end(struct visitor *visitor) {
    pass_end(&visitor->pass);
    quota_leave(&visitor->home);
    reader_release(&visitor->broker->store, &visitor->reader);
    event_del(&visitor->pulse);
    event_del(&visitor->unblocking);
}
