/* outbox.c: handing messages over exactly once, and no faster than the link takes them. */
#include <inttypes.h>

#include "network/arrival.h"

#define INCARNATION S("incarnation")
#define THEIR_INCARNATION S("their incarnation")

enum {
    UNSENT_MAX = 4 << 20,    /* In memory. What comes beyond this waits on disk. */
    IN_DOUBT_MAX = 32 << 20, /* In bytes; it allows 640 MiB/s over a round trip of 50 ms. */
    CATCHING_UP_MAX = 2 * WIRE_BUSY,
    TURN_BYTES = 32 << 10,
};

static size_t unsent(struct bridge *bridge) {
    return bridge->wire->calls->unsent(bridge->wire) + buf_len(&bridge->frame);
}

static bool has_sent_all(const struct bridge *bridge) { return bridge->cursor == bridge->outbox->backlog.end; }

bool bridge_keeps_up(struct bridge *bridge) {
    return has_sent_all(bridge) && !bridge->peer_is_full && unsent(bridge) < UNSENT_MAX;
}

static bool is_busy(struct bridge *bridge) {
    return unsent(bridge) >= WIRE_BUSY || !has_sent_all(bridge) || bridge->peer_is_full ||
           (bridge->outbox->backlog.bytes >= IN_DOUBT_MAX && bridge_in_doubt(bridge) > 0);
}

bool bridge_admits(struct bridge *bridge, struct sender *sender) {
    if ((sender->turn_bytes > 0 && !bridge->peer_is_full) || (list_empty(&bridge->senders) && !is_busy(bridge)))
        return true;
    list_move_last(&bridge->senders, &sender->link);
    network_wake(bridge->network);
    return false;
}

void bridge_resume_senders(struct bridge *bridge) {
    LIST_EACH (sender, &bridge->senders, struct sender, link) {
        link_remove(&sender->link);
        sender->turn_bytes = TURN_BYTES;
        sender->resume(sender);
    }
}

void bridge_send_live(struct bridge *bridge, const struct cargo *cargo, uint64_t after_batch) {
    slice_copy(cargo_put_front(bridge_add_item(bridge, ITEM_LIVE, cargo_size(cargo)), cargo), cargo->rest);
    bridge_hold(bridge, after_batch);
    bridge->out.messages++;
}

static char *add_stored(struct bridge *bridge, size_t size) {
    char *to = put_be(bridge_add_item(bridge, ITEM_STORED, 8 + size), bridge->cursor++, 8);
    bridge_hold_newest(bridge);
    bridge->out.messages++;
    return to;
}

void bridge_send_stored(struct bridge *bridge, const struct cargo *cargo) {
    bool goes_now = bridge_keeps_up(bridge);
    network_store(bridge->network, bridge->outbox, cargo);
    if (goes_now) slice_copy(cargo_put_front(add_stored(bridge, cargo_size(cargo)), cargo), cargo->rest);
    network_wake(bridge->network);
}

static void catch_up(struct bridge *bridge) {
    struct backlog *backlog = &bridge->outbox->backlog;
    slice cargo;
    while ((bridge->cursor = backlog_next(backlog, bridge->cursor)) < backlog->end && !bridge->peer_is_full &&
           unsent(bridge) < CATCHING_UP_MAX && network_fetch(bridge->outbox, &bridge->reader, bridge->cursor, &cargo))
        slice_copy(add_stored(bridge, cargo.len), cargo);
    if (!bridge->reader.awaited) reader_release(&bridge->network->broker->store, &bridge->reader);
}

void outbox_work(struct bridge *bridge) {
    if (bridge->owes_ack && bridge->has_resumed) {
        put_be(put_be(bridge_add_item(bridge, ITEM_ACK, 9), bridge->received->number, 8), bridge->network->is_full, 1);
        bridge_hold_newest(bridge);
        bridge->owes_ack = false;
    }
    if (bridge->cursor < bridge->outbox->backlog.end) catch_up(bridge);
    bridge_flush(bridge);
    if (!is_busy(bridge)) bridge_resume_senders(bridge);
}

void outbox_begin(struct bridge *bridge) {
    const struct backlog *backlog = &bridge->outbox->backlog;
    struct note *incarnation = note_open(bridge->outbox, INCARNATION, S(""));
    if (!incarnation->number) note_set(incarnation, network_draw(bridge->network), 0);
    char *to = bridge_add_item(bridge, ITEM_RESUME, 24);
    put_be(put_be(put_be(to, incarnation->number, 8), backlog->first, 8), backlog->end, 8);
    bridge_hold_newest(bridge);
    bridge->cursor = NEVER;
    bridge->has_resumed = false;
}

/* The numbers disagree only if an end has gone back to a backup, or an operator has reassigned what was in doubt. */
bool outbox_take_resume(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    uint64_t incarnation = take_be(in, 8), first = take_be(in, 8), end = take_be(in, 8);
    struct note *known = note_open(bridge->outbox, THEIR_INCARNATION, S(""));
    uint64_t received = known->number == incarnation ? bridge->received->number : first;
    if (bridge->has_resumed || first > end || end == NEVER) return fail(fault, "the other end resumed wrongly");
    if (known->number != incarnation) note_set(known, incarnation, 0);
    uint64_t expected = MIN(MAX(received, first), end);
    if (expected != bridge->received->number) note_set(bridge->received, expected, 0);
    if (expected != received)
        env_log(bridge->network->env, LOG_WARNING,
                "link %.*s goes on from message %" PRIu64 ", not %" PRIu64
                ": an end was restored from a backup, or its messages in doubt were reassigned",
                SHOWN(bridge->spec.name), expected, received);
    bridge->owes_ack = bridge->has_resumed = true;
    if (bridge->state != BRIDGE_GREETED) return true;
    bridge->state = BRIDGE_RESUMED;
    return bridge->owes_wants = true;
}

bool outbox_take_ack(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    struct backlog *backlog = &bridge->outbox->backlog;
    uint64_t expected = take_be(in, 8);
    if (expected > MIN(bridge->cursor, backlog->end))
        return fail(fault, "the other end acknowledged what was not sent");
    if (expected > backlog->first) backlog_remove(backlog, backlog->first, expected);
    if (bridge->cursor == NEVER) bridge->cursor = expected;
    bridge->peer_is_full = take_be(in, 1);
    return true;
}

/* The number is recorded first, so that there is a batch for the message's listeners to wait for. */
bool outbox_take_stored(struct bridge *bridge, struct cursor *in, struct fault *fault) {
    uint64_t number = take_be(in, 8), expected = bridge->received->number;
    if (!bridge->has_resumed || number < expected || number == NEVER)
        return fail(fault, "a message came out of sequence");
    note_set(bridge->received, number + 1, 0);
    bridge->owes_ack = true;
    if (admit_cargo(bridge, in->rest, true, fault)) return true;
    note_set(bridge->received, expected, 0);
    return false;
}

uint64_t bridge_reassign(struct bridge *bridge) {
    struct backlog *backlog = &bridge->outbox->backlog;
    uint64_t before = backlog->length;
    struct reader reader = {.in_place = true};
    struct cargo cargo;
    for (slice bytes; backlog->length > 0 && network_fetch(bridge->outbox, &reader, backlog->first, &bytes);) {
        if (cargo_decode(bytes, &cargo)) cargo_start_again(bridge->network, &cargo);
        backlog_remove(backlog, backlog->first, backlog->first + 1);
        reader_release(&bridge->network->broker->store, &reader);
    }
    reader_release(&bridge->network->broker->store, &reader);
    return before - backlog->length;
}
