/* receivers.c: whose turn it is. */
#include "core/queue/receivers.h"

#include <inttypes.h>
#include <stdio.h>

enum { HELD_WHEN_MEMORY_IS_FULL = 1024 };

static bool has_credit(const struct receiver *receiver) {
    return !receiver->needs_ack || !receiver->credit || receiver->unsettled < receiver->credit;
}

static bool tray_has_room(struct tray *tray, bool needs_ack) {
    if (tray->calls->is_congested(tray)) return false;
    if (!needs_ack) return true;
    if ((tray->credit && tray->pushed >= tray->credit) || tray->held.rows >= TRAY_MAX) return false;
    return tray->held.rows < HELD_WHEN_MEMORY_IS_FULL || !broker_memory_full(tray->broker);
}

static bool ranks_below(struct link *turn, const struct receiver *receiver) {
    return CONTAINER_OF(turn, struct receiver, turn)->priority < receiver->priority;
}

/* After the others of its priority. The place is sought from both ends, since either side of it may be long. */
static void line_up(struct receiver *receiver) {
    link_remove(&receiver->turn);
    struct link *ready = &receiver->dispatcher->ready, *front = ready->next, *back = ready;
    while (front != back && ranks_below(back->prev, receiver)) {
        back = ranks_below(front, receiver) ? front : back->prev;
        if (front != back) front = front->next;
    }
    list_append(back, &receiver->turn);
}

void receiver_resume(struct receiver *receiver) {
    struct dispatcher *dispatcher = receiver->dispatcher;
    if (!receiver->queue || !has_credit(receiver)) return;
    if (!receiver->lined_up) line_up(receiver);
    receiver->lined_up = true;
    dispatcher_wake(dispatcher);
}

void tray_resume(struct tray *tray) {
    LIST_EACH (receiver, &tray->resting, struct receiver, turn) {
        link_remove(&receiver->turn);
        receiver_resume(receiver);
    }
}

static void step_aside(struct receiver *receiver) {
    link_remove(&receiver->turn);
    receiver->lined_up = false;
}

/* The first of the highest priority. It takes over once the active one has settled all that it holds. */
static struct receiver *single_active(struct dispatcher *dispatcher) {
    struct receiver *best = LIST_FRONT(&dispatcher->queue->receivers, struct receiver, link),
                    *active = dispatcher->active;
    if (active && best && best->priority > active->priority && active->unsettled > 0) return NULL;
    if (!active || (best && best->priority > active->priority)) dispatcher->active = best;
    return dispatcher->active && dispatcher->active->lined_up ? dispatcher->active : NULL;
}

struct receiver *receivers_next(struct dispatcher *dispatcher) {
    for (;;) {
        struct receiver *receiver = dispatcher->queue->policy.single_active
                                        ? single_active(dispatcher)
                                        : LIST_FRONT(&dispatcher->ready, struct receiver, turn);
        if (!receiver || (has_credit(receiver) && tray_has_room(receiver->tray, receiver->needs_ack))) return receiver;
        step_aside(receiver);
        if (has_credit(receiver)) list_append(&receiver->tray->resting, &receiver->turn);
    }
}

void receiver_deliver(struct receiver *receiver, const struct delivery *delivery, const struct entry *entry,
                      struct taking *taking) {
    struct handover handover =
        tray_hand_over(receiver->tray, receiver->dispatcher, receiver, delivery, entry, receiver->needs_ack, taking);
    if (receiver->turn.next != &receiver->dispatcher->ready) line_up(receiver);
    receiver->tray->calls->deliver(receiver, &handover);
}

bool receiver_may_join(const struct queue *queue, bool exclusive) {
    const struct receiver *first = LIST_FRONT(&queue->receivers, struct receiver, link);
    return !first || !(exclusive || first->exclusive);
}

static struct dispatcher *own_dispatcher(struct queue *queue, uint64_t from) {
    char name[48];
    do snprintf(name, sizeof name, "reader-%" PRIu64, object_new_id(topic_store(queue->topic)));
    while (subscription_find(queue->topic, slice_of(name)));
    return dispatcher_new(queue,
                          subscription_create(queue->topic, slice_of(name),
                                              (struct position){.next = from, .read_count = COUNT_UNKNOWN}, true));
}

void receiver_join(struct receiver *receiver, struct queue *queue, uint64_t from) {
    struct link *before = &queue->receivers;
    while (before->prev != &queue->receivers &&
           CONTAINER_OF(before->prev, struct receiver, link)->priority < receiver->priority)
        before = before->prev;
    list_append(before, &receiver->link);
    list_init(&receiver->turn);
    receiver->queue = queue;
    receiver->dispatcher = queue->dispatcher ? queue->dispatcher : own_dispatcher(queue, from);
    queue->receiver_count++;
    queue_note_use(queue);
    receiver_resume(receiver);
}

static void leave(struct receiver *receiver) {
    struct dispatcher *dispatcher = receiver->dispatcher;
    struct queue *queue = receiver->queue;
    step_aside(receiver);
    link_remove(&receiver->link);
    queue->receiver_count--;
    receiver->queue = NULL;
    receiver->dispatcher = NULL;
    if (dispatcher->active == receiver) dispatcher->active = NULL;
    if (dispatcher == queue->dispatcher) {
        dispatcher_wake(dispatcher);
        return;
    }
    struct subscription *own = dispatcher->subscription;
    dispatcher_free(dispatcher);
    subscription_destroy(own); /* It is transient, so this needs no record. */
}

void receivers_cancel(struct queue *queue) {
    for (struct receiver *receiver; (receiver = LIST_FRONT(&queue->receivers, struct receiver, link));) {
        leave(receiver);
        receiver->tray->calls->cancelled(receiver);
    }
}

void receiver_dismiss(struct receiver *receiver) {
    struct queue *queue = receiver->queue;
    if (queue) leave(receiver);
    receiver->dismissed = true;
    if (receiver->unsettled == 0) receiver->tray->calls->release(receiver);
    if (!queue || queue->receiver_count > 0) return;
    queue_note_use(queue);
    if (queue->dispatcher) dispatcher_unmark(queue->dispatcher);
    if (queue->flags & QUEUE_AUTO_DELETE) queue_delete(queue);
}
