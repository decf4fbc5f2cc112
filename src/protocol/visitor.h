/* visitor.h: a connection to the broker, and what protocols do alike with one: take frames in turn, wait for room or
 * for the disk, and notice a client that has gone.
 *
 * A frame that must wait has no effect. It sets `repeat`, and is handled afresh when the connection resumes. */
#pragma once

#include "core/broker.h"
#include "protocol/pass.h"

enum { HANDSHAKE_MS = 10000 }; /* The first pulse, for a protocol whose client chooses the later ones. */

#define UNREADABLE "stored messages cannot be read; weir's log names the file"

struct visitor {
    struct conn conn;
    struct broker *broker;
    struct pass pass;       /* If its protocol has logins, that calls pass_begin. */
    struct namespace *home; /* See quota_enter. Or NULL. */
    struct reader reader;
    uint64_t wrote_batch; /* The newest that holds a record of its own. */
    bool repeat;
    enum admission blocked; /* Why it waits for room, or ADMITTED. */
    unsigned blocked_checks, silent_pulses;
    uint64_t received_at_pulse;
    void (*on_pulse)(struct visitor *visitor);
    struct event pulse, unblocking;
};

/* At each pulse, silent_pulses says how many in a row have found nothing received while weir was reading. */
void visitor_begin(struct visitor *visitor, struct broker *broker, void (*on_pulse)(struct visitor *visitor),
                   uint64_t pulse_ms);
void visitor_end(struct visitor *visitor);
void visitor_set_pulse(struct visitor *visitor, uint64_t ms);      /* 0 stops it. */
void visitor_disconnect(struct visitor *visitor, const char *why); /* Logs it, and sends no more. */

/* If it is LOGIN_PENDING, the frame will be repeated. */
enum login_result visitor_log_in(struct visitor *visitor, slice name, slice secret);

struct holder;
void visitor_describe(const struct visitor *visitor, slice name, struct holder *holder); /* For tray_calls. */

/* With ADMIT_LATER the frame will be repeated. A refusal is the caller's to report. */
enum admission visitor_admit_to(struct visitor *visitor, struct namespace *space /* or NULL */, enum demand demand);

static inline enum admission visitor_admit(struct visitor *visitor, enum demand demand) {
    return visitor_admit_to(visitor, visitor->home, demand);
}

/* For a protocol that cannot refuse one message: unless admitted, the client is not read until it can be. */
bool visitor_admit_or_block(struct visitor *visitor, enum demand demand);

/* If false, either `repeat` is set or the messages are UNREADABLE. */
bool visitor_read(struct visitor *visitor, enum read_result result);

/* What it writes from here on waits for all that has been recorded so far. */
static inline void visitor_hold(struct visitor *visitor) {
    conn_hold_next(&visitor->conn, store_newest(&visitor->broker->store));
}

/* The loop of a protocol's `receive`, which then calls broker_dispatch. `take_frame` returns the size of the frame
 * that it handled, or 0 if that has not all come. */
static inline size_t visitor_take_frames(struct visitor *visitor, slice input,
                                         size_t (*take_frame)(struct visitor *visitor, slice input)) {
    struct store *store = &visitor->broker->store;
    size_t used = 0;
    while (conn_may_go_on(&visitor->conn, used)) {
        uint64_t journaled_count = store->journaled_count;
        visitor->repeat = false;
        size_t taken = take_frame(visitor, slice_after(input, used));
        if (store->journaled_count != journaled_count) visitor->wrote_batch = store_newest(store);
        if (taken == 0 || visitor->repeat) break;
        if (visitor->reader.pins) reader_release(store, &visitor->reader);
        used += taken;
    }
    pass_limit_input(&visitor->pass);
    return used;
}
