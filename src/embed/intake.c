#include "embed/intake.h"

#include "embed/lot.h"

enum { APPETITE_MAX = 8192, READY_BYTES_MAX = 1 << 20, BRISK_MS = 2 };

static struct intake *intake_of(struct tray *tray) { return CONTAINER_OF(tray, struct intake, tray); }

bool intake_take(struct intake *intake, uint32_t holder, weir_delivery *delivery) {
    latch_shut(&intake->latch);
    struct lot *lot = LIST_FRONT(&intake->ready, struct lot, ready);
    bool found = lot && (lot->fetched > 0 || lot->after_batch <= intake->w->committed);
    if (found) {
        lot_member(lot, lot->fetched, delivery);
        lot->states[lot->fetched++] = holder;
    }
    if (found && lot->fetched == lot->count) {
        link_remove(&lot->ready);
        intake->ready_bytes -= lot->size;
    }
    latch_open(&intake->latch);
    return found;
}

static void mark_settled(struct intake *intake, struct lot *lot, uint32_t member, uint32_t state) {
    if (!link_listed(&lot->settled)) {
        list_append(&intake->settled, &lot->settled);
        lot->settled_from = lot->settled_to = member;
    }
    lot->states[member] = state;
    lot->settled_from = MIN(lot->settled_from, member);
    lot->settled_to = MAX(lot->settled_to, member + 1);
    intake->settled_count++;
}

static void free_lot(struct intake *intake, struct lot *lot) {
    map_remove(&intake->w->env, &intake->lots, &lot->node);
    mem_free(&intake->w->env, lot);
}

static void report_lot(struct intake *intake, struct lot *lot) {
    for (uint32_t from = lot->settled_from, to; from < lot->settled_to; from = to) {
        uint32_t state = lot->states[from];
        bool is_news = state == MEMBER_ACKED || state == MEMBER_NACKED;
        for (to = from; to < lot->settled_to && lot->states[to] == state; to++)
            if (is_news) lot->states[to] = MEMBER_GONE;
        if (!is_news) continue;
        lot->gone += to - from;
        if (intake->receiver.dispatcher && lot->ticket > intake->attached_at)
            tray_settle(&intake->tray, lot->first.offset + from, lot->first.offset + to - 1,
                        state == MEMBER_ACKED ? ACKNOWLEDGED : RETURNED);
    }
    link_remove(&lot->settled);
    if (lot->gone == lot->count) free_lot(intake, lot);
}

static void report(struct intake *intake) {
    latch_shut(&intake->latch);
    if (!list_empty(&intake->settled)) wake_all(&intake->w->awaiting_room);
    LIST_EACH (lot, &intake->settled, struct lot, settled) report_lot(intake, lot);
    latch_open(&intake->latch);
}

static void set_flooded(struct intake *intake, bool is_flooded) {
    latch_shut(&intake->latch);
    intake->is_flooded = is_flooded;
    latch_open(&intake->latch);
    link_remove(&intake->flooded);
    if (is_flooded) list_append(&intake->w->flooded_intakes, &intake->flooded);
}

weir_status intake_settle(struct intake *intake, uint32_t holder, const weir_delivery *delivery, bool acknowledges) {
    latch_shut(&intake->latch);
    struct lot *lot = CONTAINER_OF(intake->settled.prev, struct lot, settled);
    if (list_empty(&intake->settled) || lot->ticket != delivery->ticket)
        lot = MAP_FIND(&intake->lots, hash_id(&delivery->ticket), struct lot);
    uint64_t member = lot ? delivery->offset - lot->first.offset : 0;
    bool is_held = lot && member < lot->count && lot->states[member] == holder;
    if (is_held) mark_settled(intake, lot, (uint32_t)member, acknowledges ? MEMBER_ACKED : MEMBER_NACKED);
    bool can_wait = intake->is_flooded && acknowledges;
    latch_open(&intake->latch);
    if (!is_held) return call_fails(WEIR_INVALID, "this consumer does not hold that message, or no longer");
    if (can_wait) return WEIR_OK;

    weir_status status = turn_take(intake->w);
    if (!intake->end && turn_is_flooded(intake->w)) set_flooded(intake, true);
    report(intake);
    if (!status && intake->end == WEIR_NOT_FOUND) status = intake_refusal(intake);
    return turn_give(intake->w, status);
}

void intakes_look(weir *w) {
    LIST_EACH (intake, &w->flooded_intakes, struct intake, flooded) {
        latch_shut(&intake->latch);
        bool has_ebbed = intake->settled_count < EBB_MESSAGES;
        intake->settled_count = 0;
        latch_open(&intake->latch);
        if (has_ebbed) set_flooded(intake, false);
        report(intake);
    }
}

void intakes_flush(weir *w, const struct topic *topic) {
    LIST_EACH (intake, &w->flooded_intakes, struct intake, flooded)
        if (intake->receiver.dispatcher && intake->receiver.dispatcher->subscription->topic == topic) report(intake);
}

static void add_lot(struct intake *intake, struct lot *lot, uint64_t after_batch) {
    lot->first.ticket = lot->ticket = ++intake->w->last_ticket;
    lot->after_batch = after_batch;
    lot->node = node_for(hash_id(&lot->ticket));
    latch_shut(&intake->latch);
    bool was_empty = list_empty(&intake->ready);
    map_insert(&intake->w->env, &intake->lots, &lot->node);
    list_append(&intake->ready, &lot->ready);
    intake->ready_bytes += lot->size;
    latch_open(&intake->latch);
    if (was_empty) wake_one(&intake->sleepers);
}

static size_t ready_bytes(struct intake *intake) {
    latch_shut(&intake->latch);
    size_t bytes = intake->ready_bytes;
    latch_open(&intake->latch);
    return bytes;
}

static void on_delivery(struct receiver *receiver, const struct handover *handover) {
    struct intake *intake = intake_of(receiver->tray);
    weir *w = intake->w;
    const struct delivery *delivery = handover->delivery;
    struct lot *lot;
    if (entry_is_bundle(handover->entry)) {
        lot = lot_of_run(w, handover->entry, delivery->count);
    } else {
        struct letter letter = topic_letter(handover->dispatcher->subscription->topic, handover->entry, &w->converted);
        lot = lot_of_letter(w, &letter, (slice){0});
    }
    lot->first.source = intake->name;
    lot->first.offset = delivery->offset;
    lot->first.attempt = delivery->earlier + 1;
    lot->first.redelivered = delivery->maybe_seen;
    intake->given += delivery->count;
    intake->given_ms = w->env.now_ms;
    add_lot(intake, lot, handover->after_batch);
}

static bool is_congested(struct tray *tray) { return ready_bytes(intake_of(tray)) >= READY_BYTES_MAX; }

static void on_cancelled(struct receiver *receiver) {
    struct intake *intake = intake_of(receiver->tray);
    intake_detach(intake, FORGOTTEN);
    intake_end(intake, WEIR_NOT_FOUND);
}

static const struct tray_calls intake_calls = {
    .is_congested = is_congested, .deliver = on_delivery, .cancelled = on_cancelled};

static void on_heard(struct listener *listener, const struct channel *via, const struct publication *publication) {
    (void)via;
    struct intake *intake = CONTAINER_OF(listener, struct intake, listener);
    weir *w = intake->w;
    if (!intake->end && ready_bytes(intake) > w->config.net.subscriber_max) {
        env_log(&w->env, LOG_WARNING, "the program's consumer of %s is more than server.subscriber_buffer behind",
                intake->name);
        w->server.net.stats.slow_subscribers++;
        intake->end = WEIR_OVERRUN;
    }
    if (intake->end) return;
    struct letter letter = publication->letter
                               ? *publication->letter
                               : (struct letter){.properties = NO_PROPERTIES, .body = publication->body};
    letter.lacks_address = true; /* Its routing key is the channel, and no key. */
    struct lot *lot = lot_of_letter(w, &letter, publication->channel.ptr ? publication->channel : S(""));
    lot->first.attempt = 1;
    add_lot(intake, lot, publication->after_batch);
}

static struct intake *new_intake(weir *w, slice name) {
    struct intake *intake = mem_aligned(&w->env, _Alignof(struct intake), sizeof *intake);
    *intake = (struct intake){w, .last_holder = FIRST_HOLDER, .appetite = 1};
    slice_copy(intake->name, name);
    struct link *lists[] = {&intake->ready, &intake->settled, &intake->flooded, &intake->sleepers};
    for (size_t i = 0; i < COUNT_OF(lists); i++) list_init(lists[i]);
    list_append(&w->intakes, &intake->link);
    return intake;
}

static const struct receiver blank_receiver = {
    .sharing = SHARED, .needs_ack = true, .takes_batches = true, .takes_runs = true};

static void attach_to_subscription(struct intake *intake, struct dispatcher *dispatcher) {
    tray_init(&intake->tray, broker_of(intake->w), &intake_calls, NEVER);
    intake->tray.by_offset = true;
    intake->attached_at = intake->w->last_ticket;
    intake->receiver = blank_receiver;
    intake->receiver.tray = &intake->tray;
    receiver_join(&intake->receiver, dispatcher);
}

static void attach_to_channels(struct intake *intake) {
    intake->listener = (struct listener){.hear = on_heard};
    channels_join(&broker_of(intake->w)->default_namespace->channels, &intake->listener, CHANNEL_WORDS,
                  slice_of(intake->name));
}

struct intake *intake_of_subscription(weir *w, struct dispatcher *dispatcher, const char **conflict) {
    LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link)
        if (receiver->tray->calls == &intake_calls) return intake_of(receiver->tray);
    if ((*conflict = receiver_conflict(&blank_receiver, dispatcher))) return NULL;
    struct intake *intake = new_intake(w, node_name(&dispatcher->subscription->topic->node));
    slice_copy(intake->subscription, node_name(&dispatcher->subscription->node));
    attach_to_subscription(intake, dispatcher);
    return intake;
}

struct intake *intake_of_pattern(weir *w, slice pattern) {
    struct intake *intake = new_intake(w, pattern);
    attach_to_channels(intake);
    return intake;
}

/* Those that wait for `from_batch` or a later one. What was fetched stays, since consumers may be reading it. */
static void drop_unfetched(struct intake *intake, uint64_t from_batch, enum outcome outcome) {
    latch_shut(&intake->latch);
    LIST_EACH (lot, &intake->ready, struct lot, ready) {
        if (lot->after_batch < from_batch) continue;
        if (intake->receiver.dispatcher)
            tray_settle(&intake->tray, lot->first.offset + lot->fetched, lot->first.offset + lot->count - 1, outcome);
        link_remove(&lot->ready);
        intake->ready_bytes -= lot->size;
        lot->gone += lot->count - lot->fetched;
        if (lot->gone == lot->count) free_lot(intake, lot);
    }
    latch_open(&intake->latch);
}

void intake_attach_again(struct intake *intake) {
    drop_unfetched(intake, intake->w->committed + 1, FORGOTTEN); /* Heard on a channel, from work that was undone. */
    struct topic *topic = topic_find_recent(broker_of(intake->w)->default_namespace, slice_of(intake->name));
    struct subscription *subscription = topic ? subscription_find(topic, slice_of(intake->subscription)) : NULL;
    if (!*intake->subscription)
        attach_to_channels(intake);
    else if (subscription && subscription->dispatcher)
        attach_to_subscription(intake, subscription->dispatcher);
    else
        intake_end(intake, WEIR_NOT_FOUND);
    wake_all(&intake->sleepers);
}

/* The faster its consumers get through what they were given, the more is fetched ahead for them. */
void intake_ask(struct intake *intake) {
    report(intake);
    if (!intake->receiver.dispatcher || ready_bytes(intake) > 0) return;
    if (intake->given > 0 && intake->w->env.now_ms - intake->given_ms > BRISK_MS)
        intake->appetite = 1;
    else if (intake->given >= intake->appetite)
        intake->appetite = MIN(4 * intake->appetite, APPETITE_MAX);
    intake->given = 0;
    intake->receiver.permits = (int64_t)intake->appetite;
    outlet_flush(intake->w, slice_of(intake->name), true);
    receiver_resume(&intake->receiver);
}

void intake_rest(struct intake *intake) {
    if (list_empty(&intake->sleepers))
        intake->receiver.permits = 0;
    else if (ready_bytes(intake) > 0)
        wake_one(&intake->sleepers);
    else
        intake_ask(intake);
}

bool intake_awaits_disk(struct intake *intake) {
    const struct dispatcher *dispatcher = intake->receiver.dispatcher;
    return ready_bytes(intake) > 0 || (dispatcher && (dispatcher->reader.awaited || link_listed(&dispatcher->due)));
}

weir_status intake_refusal(const struct intake *intake) {
    if (intake->end == WEIR_OVERRUN)
        return call_fails(WEIR_OVERRUN, "the consumer of '%s' fell more than server.subscriber_buffer behind",
                          intake->name);
    return call_fails(intake->end, "the subscription to '%s' has been deleted, or moved by a seek", intake->name);
}

void intake_detach(struct intake *intake, enum outcome unfetched) {
    set_flooded(intake, false);
    report(intake);
    channels_leave_all(&broker_of(intake->w)->default_namespace->channels, &intake->listener);
    if (!intake->receiver.tray) return;
    drop_unfetched(intake, 0, unfetched);
    receiver_dismiss(&intake->receiver);
    tray_free(&intake->tray, unfetched == FORGOTTEN ? FORGOTTEN : RETURNED);
}

void intake_end(struct intake *intake, weir_status why) {
    link_remove(&intake->link);
    intake->end = why;
    drop_unfetched(intake, 0, FORGOTTEN);
    wake_all(&intake->sleepers);
}

uint32_t intake_join(struct intake *intake) {
    intake->consumer_count++;
    intake->last_holder = MAX(intake->last_holder + 1, FIRST_HOLDER);
    return intake->last_holder;
}

void intake_leave(struct intake *intake, uint32_t holder) {
    latch_shut(&intake->latch);
    MAP_EACH (lot, &intake->lots, struct lot)
        for (uint32_t i = 0; i < lot->fetched; i++)
            if (lot->states[i] == holder) mark_settled(intake, lot, i, MEMBER_NACKED);
    latch_open(&intake->latch);
    report(intake);
    if (--intake->consumer_count > 0) return;
    if (link_listed(&intake->link)) intake_detach(intake, RETURNED_UNTRIED);
    link_remove(&intake->link);
    MAP_DRAIN (lot, &intake->lots, struct lot) free_lot(intake, lot);
    mem_free(&intake->w->env, intake);
}
