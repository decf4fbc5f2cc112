/* selecting.c: receivers that have a selector. Nothing remembers the messages that one passes over: it has a cursor
 * among the fresh, and one among those that came back. It looks at only a few each time that its turn comes, and waits
 * for the disk by itself, so the other receivers go on while it searches. */
#include "core/queue/receivers.h"

enum {
    LOOKS_PER_TURN = 8,
    PASSING_WORK = 16, /* A search has nothing to send, and so no congestion would end its turn. */
};

struct selection {
    struct receiver *receiver;
    struct link link; /* In the dispatcher. */
    struct reader reader;
    struct timer rest;
    uint64_t fresh_from;
    struct held_place returned_from;
};

static void on_read(struct reader *reader) {
    receiver_resume(CONTAINER_OF(reader, struct selection, reader)->receiver);
}

static void on_rested(struct timer *timer) { receiver_resume(CONTAINER_OF(timer, struct selection, rest)->receiver); }

void selection_begin(struct receiver *receiver) {
    struct dispatcher *dispatcher = receiver->dispatcher;
    receiver->selection = mem_alloc(dispatcher_broker(dispatcher)->env, sizeof *receiver->selection);
    *receiver->selection = (struct selection){receiver, .reader = {on_read}, .rest = {on_rested}};
    list_append(&dispatcher->selections, &receiver->selection->link);
}

void selection_end(struct receiver *receiver) {
    struct broker *broker = dispatcher_broker(receiver->dispatcher);
    reader_release(&broker->store, &receiver->selection->reader);
    timer_set(&broker->timers, &receiver->selection->rest, NEVER);
    link_remove(&receiver->selection->link);
    mem_free(broker->env, receiver->selection);
    receiver->selection = NULL;
}

void selections_resume(struct dispatcher *dispatcher) {
    LIST_EACH (selection, &dispatcher->selections, struct selection, link) receiver_resume(selection->receiver);
}

void selections_note_release(struct dispatcher *dispatcher, const struct pending *pending) {
    LIST_EACH (selection, &dispatcher->selections, struct selection, link) {
        struct held_place *from = &selection->returned_from;
        if (pending->delivered_ms < from->order ||
            (pending->delivered_ms == from->order && id_compare(pending->id, from->id) < 0))
            *from = (struct held_place){pending->delivered_ms, pending->id};
        receiver_resume(selection->receiver);
    }
}

bool receiver_selects(const struct receiver *receiver, const struct entry *entry) {
    return !receiver->selector ||
           selector_matches_entry(receiver->selector, receiver->dispatcher->subscription->topic, entry);
}

static bool fetch(struct selection *selection, uint64_t offset, enum read_intent intent) {
    struct broker *broker = dispatcher_broker(selection->receiver->dispatcher);
    struct backlog *backlog = dispatcher_backlog(selection->receiver->dispatcher);
    if (selection->reader.awaited || selection->rest.slot) return false;
    enum read_result result = backlog_is_at_hand(backlog, offset)
                                  ? READ_OK
                                  : backlog_fetch(backlog, &selection->reader, offset, offset + 1, intent);
    if (result == READ_LATER) reader_narrow(&broker->store, &selection->reader);
    if (result == READ_FAILED) timer_set(&broker->timers, &selection->rest, broker->env->now_ms + UNREADABLE_REST_MS);
    return result == READ_OK;
}

enum look { PASSED, FOUND, STUCK /* At the end, or waiting for a block. */ };

static enum look look_at_next(struct selection *selection, struct taking *taking) {
    struct receiver *receiver = selection->receiver;
    struct dispatcher *dispatcher = receiver->dispatcher;
    struct backlog *backlog = dispatcher_backlog(dispatcher);
    const struct pending *back = pending_held_from(dispatcher->subscription, HELD_RELEASED, selection->returned_from);
    if (back && !backlog_has(backlog, back->offset)) {
        pending_forget(dispatcher->subscription, back->id);
        return PASSED;
    }
    uint64_t offset =
        back ? back->offset : (selection->fresh_from = dispatcher_next_fresh(dispatcher, selection->fresh_from));
    if (offset >= backlog->end || !fetch(selection, offset, back ? READ_HERE : READ_ONWARD)) return STUCK;
    struct entry entry = backlog_entry(backlog, offset);
    if (receiver_selects(receiver, &entry)) {
        struct delivery delivery = delivery_of(dispatcher, &entry, back);
        if (dispatcher_screen(dispatcher, &delivery, &entry)) receiver_offer(receiver, &delivery, &entry, taking);
        return FOUND;
    }
    if (back) {
        selection->returned_from = (struct held_place){back->delivered_ms, back->id};
        selection->returned_from.order += !id_increment(&selection->returned_from.id);
    } else {
        selection->fresh_from++;
    }
    return PASSED;
}

/* It keeps its place while there is nothing for anyone. Those that step aside will line up again in the same order. */
bool selection_take_turn(struct receiver *receiver, struct taking *taking, size_t *work) {
    struct selection *selection = receiver->selection;
    struct dispatcher *dispatcher = receiver->dispatcher;
    enum look look = PASSED;
    for (size_t looks = 0; look == PASSED && looks < LOOKS_PER_TURN; looks++) {
        look = look_at_next(selection, taking);
        *work += look == PASSED ? PASSING_WORK : 0;
    }
    if (!selection->reader.awaited) reader_release(&dispatcher_broker(dispatcher)->store, &selection->reader);
    if (look == PASSED) receiver_line_up(receiver);
    if (look != STUCK) return true;
    if (dispatcher_ready(dispatcher) <= dispatcher->subscription->held[HELD_BACKING_OFF]) return false;
    receiver_step_aside(receiver);
    list_move_last(&dispatcher->selections, &selection->link);
    return true;
}
