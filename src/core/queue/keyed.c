/* keyed.c: sharing by key. Keys fall into slots, and each slot has an owner among the receivers. A slot's messages go
 * out in order, and never to two receivers at once: a new owner waits until the old one has settled what it holds.
 *
 * Nothing remembers the messages that had to be passed over. One frontier moves for all; a receiver that could not take
 * its message notes where that was, and later catches up from there by itself. So a slow one holds up only its own
 * keys.
 *
 * SHARED receivers come here for their groups. A message that has none goes to whoever can take it. */
#include <xxhash.h>

#include "core/queue/receivers.h"

enum {
    SLOTS_PER_PAGE = 256,
    PASSED_MAX = 8192, /* Of its own messages that a receiver looks past, while their slots are not free. */
};

struct slot {
    struct receiver *owner, *holder;
    uint64_t waiting_from; /* One more than the first offset that was passed over because of the holder, or 0. */
    uint64_t retried;      /* One more than the offset of a message that was backing off, or 0. */
    uint32_t held;
    uint32_t owner_round;
};

struct keyed {
    struct slot *pages[KEY_SLOTS / SLOTS_PER_PAGE];
    uint32_t round; /* Changes with the receivers. */
    uint64_t frontier;
    struct table returned; /* Offsets of the released, and under strict order of those backing off. */
};

static const struct table_shape returned_shape = OFFSETS_SHAPE(0);

static struct slot *slot_at(struct dispatcher *dispatcher, uint16_t number) {
    struct slot **page = &dispatcher->keyed->pages[number / SLOTS_PER_PAGE];
    if (!*page) *page = mem_zalloc(dispatcher_broker(dispatcher)->env, SLOTS_PER_PAGE * sizeof **page);
    return &(*page)[number % SLOTS_PER_PAGE];
}

void keyed_note_pending(struct dispatcher *dispatcher, const struct pending *pending, bool comes) {
    struct keyed *keyed = dispatcher->keyed;
    if (pending->consumer != HELD_RELEASED &&
        !(pending->consumer == HELD_BACKING_OFF && dispatcher->policy->strict_order))
        return;
    (comes ? offsets_add : offsets_remove)(&keyed->returned, pending->offset, pending->offset + 1);
    if (!comes && pending->consumer == HELD_RELEASED) return;
    keyed->frontier = MIN(keyed->frontier, pending->offset);
    LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link) receiver->passed = 0;
    dispatcher_wake(dispatcher);
}

void keyed_begin(struct dispatcher *dispatcher) {
    struct store *store = &dispatcher_broker(dispatcher)->store;
    struct place at;
    dispatcher->keyed = mem_zalloc(store->env, sizeof *dispatcher->keyed);
    table_init(&dispatcher->keyed->returned, store, &returned_shape, NULL);
    TABLE_EACH (pending, at, &dispatcher->subscription->pending, const struct pending)
        keyed_note_pending(dispatcher, pending, true);
}

void keyed_end(struct dispatcher *dispatcher) {
    struct env *env = dispatcher_broker(dispatcher)->env;
    if (!dispatcher->keyed) return;
    for (size_t i = 0; i < COUNT_OF(dispatcher->keyed->pages); i++) mem_free(env, dispatcher->keyed->pages[i]);
    table_clear(&dispatcher->keyed->returned);
    mem_free(env, dispatcher->keyed);
    dispatcher->keyed = NULL;
}

void keyed_reassign(struct dispatcher *dispatcher) {
    dispatcher->keyed->round++;
    dispatcher->keyed->frontier = 0;
    LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link) {
        receiver->behind = NEVER;
        receiver->passed = 0;
    }
    selections_resume(dispatcher);
}

static bool asked_for(const struct receiver *receiver, uint16_t number) {
    for (size_t i = 0; i < receiver->range_count; i++)
        if (number >= receiver->ranges[i].first && number <= receiver->ranges[i].last) return true;
    return false;
}

/* Unless they chose their slots, each receiver draws a lot, so that one that comes or goes moves only its own share. */
static struct receiver *draw_lots(struct dispatcher *dispatcher, uint16_t number, const struct entry *to_select) {
    struct receiver *winner = NULL;
    uint64_t best = 0;
    LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link) {
        uint64_t lot = receiver->range_count ? asked_for(receiver, number)
                                             : XXH3_64bits_withSeed(&number, sizeof number, receiver->serial) | 1;
        if (lot <= best || (to_select && !receiver_selects(receiver, to_select))) continue;
        winner = receiver;
        best = lot;
    }
    return winner;
}

static struct receiver *owner_of(struct dispatcher *dispatcher, struct slot *slot, uint16_t number) {
    if (slot->owner_round != dispatcher->keyed->round) slot->owner = draw_lots(dispatcher, number, NULL);
    slot->owner_round = dispatcher->keyed->round;
    return slot->owner;
}

void keyed_note_held(struct dispatcher *dispatcher, struct receiver *receiver, const struct delivery *delivery) {
    struct slot *slot = slot_at(dispatcher, delivery->slot);
    slot->holder = receiver;
    slot->held += delivery->count;
}

static void look_again(struct receiver *receiver, uint64_t from) {
    receiver->behind = MIN(receiver->behind, from);
    receiver->passed = 0;
    dispatcher_wake(receiver->dispatcher);
}

void keyed_note_settled(struct dispatcher *dispatcher, const struct receiver *receiver,
                        const struct delivery *delivery) {
    struct slot *slot = slot_at(dispatcher, delivery->slot);
    if (slot->holder != receiver || (slot->held -= MIN(slot->held, delivery->count)) > 0) return;
    struct receiver *owner = slot->waiting_from ? owner_of(dispatcher, slot, delivery->slot) : NULL;
    if (owner && !owner->selector) {
        look_again(owner, slot->waiting_from - 1);
    } else if (owner) { /* What waits may have fallen to another. */
        LIST_EACH (other, &dispatcher->receivers, struct receiver, link) look_again(other, slot->waiting_from - 1);
    }
    slot->holder = NULL;
    slot->waiting_from = 0;
}

static bool is_free_for(const struct dispatcher *dispatcher, struct slot *slot, const struct receiver *owner,
                        uint64_t offset) {
    if (slot->retried && slot->retried <= offset && offsets_has(&dispatcher->keyed->returned, slot->retried - 1))
        return false;
    if (!slot->held || (slot->holder == owner && !dispatcher->policy->strict_order)) return true;
    if (!slot->waiting_from || offset < slot->waiting_from) slot->waiting_from = offset + 1;
    return false;
}

static bool can_take(struct receiver *receiver) { return receiver->passed < PASSED_MAX && receiver_has_room(receiver); }

struct pass {
    struct dispatcher *dispatcher;
    struct taking taking;
    size_t *work;
};

/* If there is none, those that had no room will come back for it. */
static struct receiver *first_willing(struct dispatcher *dispatcher, const struct entry *entry) {
    LIST_EACH (receiver, &dispatcher->ready, struct receiver, turn)
        if (receiver->behind > entry->offset && can_take(receiver) && receiver_selects(receiver, entry))
            return receiver;
    LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link)
        if (!can_take(receiver)) receiver->behind = MIN(receiver->behind, entry->offset);
    return NULL;
}

static void consider_ungrouped(struct pass *pass, const struct delivery *delivery, const struct entry *entry,
                               struct receiver *only) {
    struct receiver *taker = !only                           ? first_willing(pass->dispatcher, entry)
                             : receiver_selects(only, entry) ? only
                                                             : NULL;
    if (taker && dispatcher_screen(pass->dispatcher, delivery, entry))
        receiver_deliver(taker, delivery, entry, &pass->taking);
}

/* Looks at the first message from *cursor on that is available and below `end`, and moves past it. With `only`, it is
 * that receiver's cursor, and otherwise the frontier. */
static enum read_result consider_next(struct pass *pass, uint64_t *cursor, uint64_t end, struct receiver *only) {
    struct dispatcher *dispatcher = pass->dispatcher;
    struct backlog *backlog = dispatcher_backlog(dispatcher);
    uint64_t returned = offsets_next_in(&dispatcher->keyed->returned, *cursor);
    uint64_t offset = *cursor = dispatcher_first_fresh(dispatcher, *cursor, MIN(returned, end));
    if (offset == end) return READ_OK;
    bool is_fresh = offset < returned, is_live = is_fresh || backlog_has(backlog, offset);
    enum read_result result = !is_live || backlog_is_at_hand(backlog, offset)
                                  ? READ_OK
                                  : backlog_fetch(backlog, &dispatcher->reader, offset, offset + 1, READ_ONWARD);
    *cursor += result == READ_OK;
    if (result != READ_OK || !is_live) return result;

    struct entry entry = backlog_entry(backlog, offset);
    const struct pending *pending = is_fresh ? NULL : pending_find(dispatcher->subscription, entry.id);
    struct delivery delivery = delivery_of(dispatcher, &entry, pending);
    struct converter *converter = &dispatcher_broker(dispatcher)->converter;
    bool backs_off = pending && pending->consumer == HELD_BACKING_OFF;
    delivery.has_slot = dispatcher->sharing == SHARED_BY_KEY || message_has_group(converter, &entry);
    if (!delivery.has_slot && !backs_off) consider_ungrouped(pass, &delivery, &entry, only);
    if (!delivery.has_slot) return READ_OK;

    struct slot *slot = slot_at(dispatcher, delivery.slot = message_slot(converter, &entry));
    struct receiver *owner = owner_of(dispatcher, slot, delivery.slot);
    if (owner && owner->selector) owner = draw_lots(dispatcher, delivery.slot, &entry);
    if (backs_off) {
        if (is_free_for(dispatcher, slot, owner, offset) || slot->held) slot->retried = offset + 1;
    } else if (!owner || (only ? owner != only : owner->behind <= offset) ||
               !dispatcher_screen(dispatcher, &delivery, &entry)) {
        return READ_OK;
    } else if (!is_free_for(dispatcher, slot, owner, offset)) {
        if (++owner->passed >= PASSED_MAX) owner->behind = MIN(owner->behind, offset);
    } else if (can_take(owner)) {
        receiver_deliver(owner, &delivery, &entry, &pass->taking);
    } else {
        owner->behind = offset;
    }
    return READ_OK;
}

static enum read_result catch_up(struct pass *pass, struct receiver *receiver) {
    enum read_result result = READ_OK;
    const uint64_t *frontier = &pass->dispatcher->keyed->frontier;
    for (; result == READ_OK && receiver->behind < *frontier && *pass->work < WORK_PER_TURN && can_take(receiver);
         ++*pass->work)
        result = consider_next(pass, &receiver->behind, *frontier, receiver);
    if (receiver->behind >= *frontier) receiver->behind = NEVER;
    return result;
}

static bool anyone_wants_more(struct dispatcher *dispatcher) {
    LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link)
        if (receiver->behind == NEVER && can_take(receiver)) return true;
    return false;
}

enum read_result keyed_push(struct dispatcher *dispatcher, size_t *work) {
    struct pass pass = {dispatcher, .work = work};
    uint64_t *frontier = &dispatcher->keyed->frontier;
    enum read_result result = READ_OK;
    LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link)
        if (result == READ_OK) result = catch_up(&pass, receiver);
    for (size_t steps = 0;
         result == READ_OK && *frontier < dispatcher_backlog(dispatcher)->end && *work < WORK_PER_TURN; ++*work) {
        if (steps++ % 64 == 0 && !anyone_wants_more(dispatcher)) break;
        result = consider_next(&pass, frontier, dispatcher_backlog(dispatcher)->end, NULL);
    }
    taking_flush(&pass.taking);
    return result;
}
