/* receivers.c: whose turn it is. */
#include "core/queue/receivers.h"
#include "core/copies.h"

enum { HELD_WHEN_MEMORY_IS_FULL = 1024 };

static bool has_credit(const struct receiver *receiver) {
    if (receiver->takes_batches) return receiver->permits > 0;
    return !receiver->needs_ack || !receiver->credit || receiver->unsettled < receiver->credit;
}

static bool tray_has_room(struct tray *tray, bool needs_ack) {
    if (tray->calls->is_congested(tray)) return false;
    if (!needs_ack) return true;
    if ((tray->credit && tray->pushed >= tray->credit) || tray->held.rows >= TRAY_MAX) return false;
    return tray->held.rows < HELD_WHEN_MEMORY_IS_FULL || !broker_memory_full(tray->broker);
}

/* `link_at` says which of a receiver's links the list is made of. */
static bool ranks_below(struct link *link, size_t link_at, const struct receiver *receiver) {
    return ((struct receiver *)(void *)((char *)link - link_at))->priority < receiver->priority;
}

/* After the others of its priority. The place is sought from both ends, since either side of it may be long. */
static void insert_by_priority(struct link *list, struct receiver *receiver, size_t link_at) {
    struct link *front = list->next, *back = list;
    while (front != back && ranks_below(back->prev, link_at, receiver)) {
        back = ranks_below(front, link_at, receiver) ? front : back->prev;
        if (front != back) front = front->next;
    }
    list_append(back, (struct link *)(void *)((char *)receiver + link_at));
}

void receiver_line_up(struct receiver *receiver) {
    link_remove(&receiver->turn);
    insert_by_priority(&receiver->dispatcher->ready, receiver, offsetof(struct receiver, turn));
    receiver->lined_up = true;
}

void receiver_resume(struct receiver *receiver) {
    if (!receiver->dispatcher || !has_credit(receiver)) return;
    if (!receiver->lined_up) receiver_line_up(receiver);
    dispatcher_wake(receiver->dispatcher);
}

void tray_resume(struct tray *tray) {
    LIST_EACH (receiver, &tray->resting, struct receiver, turn) {
        link_remove(&receiver->turn);
        receiver_resume(receiver);
    }
}

void receiver_step_aside(struct receiver *receiver) {
    link_remove(&receiver->turn);
    receiver->lined_up = false;
}

bool receiver_has_room(struct receiver *receiver) {
    if (!receiver->lined_up) return false;
    if (has_credit(receiver) && tray_has_room(receiver->tray, receiver->needs_ack)) return true;
    receiver_step_aside(receiver);
    if (has_credit(receiver)) list_append(&receiver->tray->resting, &receiver->turn);
    return false;
}

static void tell_activity(struct receiver *receiver, bool active) {
    if (receiver && receiver->tray->calls->activated) receiver->tray->calls->activated(receiver, active);
}

/* The first of the highest priority. It takes over once the active one has settled all that it holds. */
static struct receiver *single_active(struct dispatcher *dispatcher) {
    struct receiver *best = LIST_FRONT(&dispatcher->receivers, struct receiver, link), *active = dispatcher->active;
    if (!best || (active && best->priority <= active->priority)) return active;
    if (active && active->unsettled > 0) return NULL;
    tell_activity(active, false);
    tell_activity(best, true);
    return dispatcher->active = best;
}

struct receiver *receivers_next(struct dispatcher *dispatcher) {
    if (dispatcher_has_one_active(dispatcher)) {
        struct receiver *active = single_active(dispatcher);
        return active && receiver_has_room(active) ? active : NULL;
    }
    struct receiver *receiver;
    while ((receiver = LIST_FRONT(&dispatcher->ready, struct receiver, turn)) && !receiver_has_room(receiver)) {
    }
    return receiver;
}

static struct handover hand_over(struct receiver *receiver, const struct delivery *delivery, const struct entry *entry,
                                 struct taking *taking) {
    struct dispatcher *dispatcher = receiver->dispatcher;
    if (delivery->has_slot && receiver->needs_ack) keyed_note_held(dispatcher, receiver, delivery);
    receiver->permits -= delivery->count;
    return tray_hand_over(receiver->tray, dispatcher, receiver, delivery, entry, receiver->needs_ack, taking);
}

/* Some of a batch has been consumed or has come back. All that is available of it goes as one. */
static void deliver_part_of_batch(struct receiver *receiver, const struct delivery *chosen, const struct entry *entry,
                                  struct taking *taking) {
    struct dispatcher *dispatcher = receiver->dispatcher;
    uint64_t members[BATCH_MAX / 64 + 1];
    struct handover whole = {dispatcher, entry, chosen,
                             .members = memset(members, 0, howmany(entry->span, 64) * sizeof *members)};
    for (uint32_t i = 0; i < entry->span; i++) {
        struct entry member = entry_member(*entry, i);
        bool is_fresh = dispatcher_is_fresh(dispatcher, member.offset);
        const struct pending *pending = is_fresh ? NULL : pending_find(dispatcher->subscription, member.id);
        if (!is_fresh && !(pending && pending->consumer == HELD_RELEASED)) continue;
        struct delivery delivery = delivery_of(dispatcher, &member, pending);
        delivery.slot = chosen->slot;
        delivery.has_slot = chosen->has_slot;
        uint64_t after_batch = hand_over(receiver, &delivery, &member, taking).after_batch;
        whole.after_batch = MAX(whole.after_batch, after_batch);
        members[i / 64] |= UINT64_C(1) << i % 64;
    }
    receiver->tray->calls->deliver(receiver, &whole);
}

void receiver_deliver(struct receiver *receiver, const struct delivery *chosen, const struct entry *entry,
                      struct taking *taking) {
    struct delivery delivery = *chosen;
    if (receiver->turn.next != &receiver->dispatcher->ready) receiver_line_up(receiver);
    if (receiver->takes_runs) {
        if (entry_is_bundle(entry) && !delivery.has_pending)
            delivery.count = dispatcher_run_length(receiver->dispatcher, entry, (uint64_t)receiver->permits);
    } else if (receiver->takes_batches && entry->span > 1 && entry->encoding == ENCODING_PARCEL) {
        if (delivery.has_pending || entry->member > 0 ||
            dispatcher_fresh_until(receiver->dispatcher, entry->offset) < entry->offset + entry->span) {
            deliver_part_of_batch(receiver, chosen, entry, taking);
            return;
        }
        delivery.count = entry->span;
    }
    struct handover handover = hand_over(receiver, &delivery, entry, taking);
    receiver->tray->calls->deliver(receiver, &handover);
}

/* Sharing by key is dearer, so it waits for the first group. */
void receiver_offer(struct receiver *receiver, const struct delivery *delivery, const struct entry *entry,
                    struct taking *taking) {
    struct dispatcher *dispatcher = receiver->dispatcher;
    if (!dispatcher->grouping_count || dispatcher_has_one_active(dispatcher) ||
        !message_has_group(&dispatcher_broker(dispatcher)->converter, entry)) {
        receiver_deliver(receiver, delivery, entry, taking);
        return;
    }
    keyed_begin(dispatcher);
    keyed_reassign(dispatcher);
    dispatcher_wake(dispatcher);
}

static bool ranges_overlap(const struct receiver *a, const struct receiver *b) {
    for (size_t i = 0; i < a->range_count; i++)
        for (size_t j = 0; j < b->range_count; j++)
            if (a->ranges[i].first <= b->ranges[j].last && b->ranges[j].first <= a->ranges[i].last) return true;
    return false;
}

static bool has_only_proxies(const struct dispatcher *dispatcher) {
    LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link)
        if (!receiver->is_proxy) return false;
    return true;
}

const char *receiver_conflict(const struct receiver *receiver, const struct dispatcher *dispatcher) {
    if (has_only_proxies(dispatcher)) return NULL;
    if (receiver->sharing == NOT_SHARED || dispatcher->sharing == NOT_SHARED) return "is in exclusive use";
    if (receiver->sharing != dispatcher->sharing) return "has consumers of another type, and is in their exclusive use";
    if (receiver->sharing != SHARED_BY_KEY) return NULL;
    LIST_EACH (other, &dispatcher->receivers, struct receiver, link) {
        if (!other->range_count != !receiver->range_count) return "has consumers of another key-sharing mode";
        if (ranges_overlap(receiver, other)) return "has a consumer whose hash ranges overlap these";
    }
    return NULL;
}

void receiver_join(struct receiver *receiver, struct dispatcher *dispatcher) {
    if (!receiver->is_proxy) subscription_adopt(dispatcher->subscription);
    if (receiver->sharing != SHARED && has_only_proxies(dispatcher)) receivers_cancel(dispatcher);
    dispatcher->sharing = receiver->sharing;
    if (receiver->sharing != SHARED_BY_KEY && !dispatcher->grouping_count) keyed_end(dispatcher);
    dispatcher->grouping_count += receiver->keeps_groups;
    dispatcher->solo_count += receiver->goes_solo;
    if (receiver->sharing == SHARED_BY_KEY && !dispatcher->keyed) keyed_begin(dispatcher);
    insert_by_priority(&dispatcher->receivers, receiver, offsetof(struct receiver, link));
    list_init(&receiver->turn);
    receiver->dispatcher = dispatcher;
    receiver->serial = ++dispatcher->joined_count;
    if (receiver->selector) selection_begin(receiver);
    if (dispatcher->keyed) keyed_reassign(dispatcher);
    timer_set(&dispatcher_broker(dispatcher)->timers, &dispatcher->abandonment, NEVER);
    if (dispatcher->queue) {
        dispatcher->queue->receiver_count++;
        queue_note_use(dispatcher->queue);
    }
    receiver_resume(receiver);
    dispatcher_wake(dispatcher);
}

static void leave(struct receiver *receiver) {
    struct dispatcher *dispatcher = receiver->dispatcher;
    receiver_step_aside(receiver);
    link_remove(&receiver->link);
    if (receiver->selector) selection_end(receiver);
    receiver->dispatcher = NULL;
    dispatcher->solo_count -= receiver->goes_solo;
    if (receiver->keeps_groups && --dispatcher->grouping_count == 0) keyed_end(dispatcher);
    if (dispatcher->queue) dispatcher->queue->receiver_count--;
    if (dispatcher->active == receiver) dispatcher->active = NULL;
    if (dispatcher->keyed) keyed_reassign(dispatcher);
    dispatcher_wake(dispatcher);
}

void receivers_cancel(struct dispatcher *dispatcher) {
    for (struct receiver *receiver; (receiver = LIST_FRONT(&dispatcher->receivers, struct receiver, link));) {
        leave(receiver);
        receiver->tray->calls->cancelled(receiver);
    }
}

void receiver_dismiss(struct receiver *receiver) {
    struct dispatcher *dispatcher = receiver->dispatcher;
    bool is_proxy = receiver->is_proxy;
    if (dispatcher) leave(receiver);
    receiver->dismissed = true;
    if (receiver->unsettled == 0) receiver_release(receiver);
    if (!dispatcher || !list_empty(&dispatcher->receivers)) return;
    struct queue *queue = dispatcher->queue;
    if (dispatcher_is_temporary(dispatcher))
        subscription_delete(dispatcher->subscription);
    else
        dispatcher_unmark(dispatcher);
    if (queue) queue_note_use(queue);
    if (!queue || !(queue->flags & QUEUE_AUTO_DELETE) || queue->receiver_count > 0) return;
    if (!is_proxy || queue_length(queue) == 0) queue_delete(queue); /* A cut link must not cost messages. */
}
