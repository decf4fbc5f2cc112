/* dispatcher.c: a dispatcher's life, and what it does when it gets its turn. */
#include "core/queue/receivers.h"

enum {
    DEATH_WORK = 8,
    DEATH_REST_MS = 5,
    ABANDONED_AFTER_MS = 60000,
};

static const struct table_shape out_shape = OFFSETS_SHAPE(0);

void dispatcher_wake(struct dispatcher *dispatcher) {
    if (!link_listed(&dispatcher->due) && !dispatcher->reader.awaited)
        list_append(&dispatcher_broker(dispatcher)->dispatchers_due, &dispatcher->due);
}

static void on_timer(struct timer *timer) { dispatcher_wake(CONTAINER_OF(timer, struct dispatcher, timer)); }

static void on_read(struct reader *reader) { dispatcher_wake(CONTAINER_OF(reader, struct dispatcher, reader)); }

static void on_abandoned(struct timer *timer) {
    subscription_delete(CONTAINER_OF(timer, struct dispatcher, abandonment)->subscription);
}

static void start_scanning(struct dispatcher *dispatcher) {
    for (unsigned level = 0; level <= dispatcher->policy->priority_max; level++) {
        dispatcher->levels[level / 64] |= UINT64_C(1) << level % 64;
        dispatcher->scan[level] = 0;
    }
    expiry_init(dispatcher);
    dispatcher_wake(dispatcher);
}

/* With its texts behind it. */
static struct policy *copy_policy(struct env *env, struct policy policy) {
    slice *exchange = &policy.dead_letter_exchange.bytes, *key = &policy.dead_letter_key.bytes;
    struct policy *copy = mem_alloc(env, sizeof policy + exchange->len + key->len);
    char *texts = (char *)(copy + 1);
    slice_copy(slice_copy(texts, *exchange), *key);
    exchange->ptr = texts;
    key->ptr = texts + exchange->len;
    *copy = policy;
    return copy;
}

/* Keys that are in flight were handed out under one order, so that stays once the dispatcher `has_begun`. */
static void follow_rules(struct dispatcher *dispatcher, bool has_begun) {
    const struct queue *queue = dispatcher->queue;
    const struct policy *plain = queue ? &queue->policy : &default_policy;
    struct policy ruled = *plain;
    bool matched = rules_apply(dispatcher->subscription, queue ? queue->arguments : S(""), &ruled);
    if (has_begun) ruled.strict_order = dispatcher->policy->strict_order;
    struct policy *old = dispatcher->own_policy;
    if (matched || old) dispatcher->own_policy = copy_policy(dispatcher_broker(dispatcher)->env, ruled);
    mem_free(dispatcher_broker(dispatcher)->env, old);
    dispatcher->policy = dispatcher->own_policy ? dispatcher->own_policy : plain;
}

static struct dispatcher *create(struct queue *queue, struct subscription *subscription) {
    struct store *store = topic_store(subscription->topic);
    struct dispatcher *dispatcher = mem_alloc(store->env, sizeof *dispatcher);
    *dispatcher = (struct dispatcher){
        .queue = queue,
        .subscription = subscription,
        .timer = {on_timer},
        .reader = {on_read},
        .doubtful_below = subscription->mark,
        .abandonment = {on_abandoned},
    };
    follow_rules(dispatcher, false);
    dispatcher->scan = mem_alloc(store->env, (dispatcher->policy->priority_max + 1U) * sizeof(uint64_t));
    table_init(&dispatcher->out, store, &out_shape, NULL);
    struct link *lists[] = {&dispatcher->link, &dispatcher->due, &dispatcher->receivers, &dispatcher->ready,
                            &dispatcher->selections};
    for (size_t i = 0; i < COUNT_OF(lists); i++) list_init(lists[i]);
    start_scanning(dispatcher);
    return dispatcher;
}

struct dispatcher *dispatcher_new(struct queue *queue, struct subscription *subscription) {
    dispatcher_free(subscription->warden);
    dispatcher_free(subscription->dispatcher);
    struct dispatcher *dispatcher = subscription->dispatcher = create(queue, subscription);
    list_append(&subscription->topic->dispatchers, &dispatcher->link);
    dispatcher_recover(dispatcher);
    return dispatcher;
}

struct dispatcher *dispatcher_for(struct subscription *subscription) {
    /* Any mark records that it is dispatched. */
    bool is_new = !subscription->dispatched;
    if (is_new) subscription_set_mark(subscription, subscription->mark);
    if (subscription->dispatcher) return subscription->dispatcher;
    struct dispatcher *dispatcher = dispatcher_new(NULL, subscription);
    if (is_new) dispatcher_recount_bytes(dispatcher);
    return dispatcher;
}

void warden_appoint(struct subscription *subscription) {
    struct policy ruled = default_policy;
    bool has_work = subscription->held[HELD_BACKING_OFF] + subscription->held[HELD_DOOMED] > 0;
    if (!subscription->dispatcher && (rules_apply(subscription, S(""), &ruled) || has_work))
        subscription->warden = create(NULL, subscription);
}

void dispatcher_reconfigure(struct subscription *subscription) {
    struct dispatcher *dispatcher = subscription_keeper(subscription);
    if (!dispatcher) {
        warden_appoint(subscription);
        return;
    }
    struct policy old = *dispatcher->policy;
    follow_rules(dispatcher, true);
    const struct policy *policy = dispatcher->policy;
    if (policy->message_ttl_ms != old.message_ttl_ms) {
        expiry_free(dispatcher);
        expiry_init(dispatcher);
    }
    if (old.bytes_max == NO_LIMIT) dispatcher_recount_bytes(dispatcher);
    if (dispatcher->queue && policy->unused_ttl_ms != old.unused_ttl_ms) queue_note_use(dispatcher->queue);
    if (policy->message_ttl_ms != NO_LIMIT || policy_limits_length(policy)) dispatcher_wake(dispatcher);
}

void dispatcher_free(struct dispatcher *dispatcher) {
    if (!dispatcher) return;
    struct broker *broker = dispatcher_broker(dispatcher);
    receivers_cancel(dispatcher);
    dispatcher->subscription->dispatcher = dispatcher->subscription->warden = NULL;
    reader_release(&broker->store, &dispatcher->reader);
    timer_set(&broker->timers, &dispatcher->timer, NEVER);
    timer_set(&broker->timers, &dispatcher->abandonment, NEVER);
    link_remove(&dispatcher->link);
    link_remove(&dispatcher->due);
    table_clear(&dispatcher->out);
    expiry_free(dispatcher);
    keyed_end(dispatcher);
    mem_free(broker->env, dispatcher->own_policy);
    mem_free(broker->env, dispatcher->scan);
    mem_free(broker->env, dispatcher);
}

bool dispatcher_is_temporary(const struct dispatcher *dispatcher) {
    return dispatcher->subscription->object.unit.transient &&
           !(dispatcher->queue && dispatcher->queue->dispatcher == dispatcher);
}

/* A temporary subscription waits a while for its receiver to come back. */
void dispatcher_seek(struct dispatcher *dispatcher, uint64_t offset) {
    struct broker *broker = dispatcher_broker(dispatcher);
    receivers_cancel(dispatcher);
    keyed_end(dispatcher);
    table_clear(&dispatcher->out);
    dispatcher->out_count = dispatcher->out_bytes = 0;
    trays_disown(dispatcher->subscription);
    fates_forget(dispatcher->subscription, offset);
    fate_note(dispatcher->subscription, (struct fate){0, dispatcher->subscription->next, offset, "skipped"});
    subscription_reset(dispatcher->subscription, offset);
    expiry_free(dispatcher);
    start_scanning(dispatcher);
    if (dispatcher_is_temporary(dispatcher))
        timer_set(&broker->timers, &dispatcher->abandonment, broker->env->now_ms + ABANDONED_AFTER_MS);
}

void dispatcher_note_append(struct dispatcher *dispatcher, const struct appended *appended) {
    const struct backlog *backlog = dispatcher_backlog(dispatcher);
    struct entry entry = {.offset = backlog->end - MAX(appended->span, 1),
                          .time_ms = backlog->last_time_ms,
                          .due_ms = appended->due_ms,
                          .delayed = appended->delayed};
    uint8_t level = dispatcher_level(dispatcher, appended->priority);
    uint64_t *levels = &dispatcher->levels[level / 64], bit = UINT64_C(1) << level % 64,
             due_ms = expiry_of(dispatcher, &entry);
    if (!(*levels & bit)) dispatcher->scan[level] = entry.offset;
    *levels |= bit;
    if (due_ms != NEVER) expiry_schedule(dispatcher, entry.offset, due_ms);
    size_t size = appended->rest.len + (appended->encoding == ENCODING_LETTER ? 0 : appended->prefix.len);
    /* Starting afresh when the queue was empty forgets what a salvage removed. */
    if (dispatcher_counts_bytes(dispatcher))
        dispatcher_set_ready_bytes(dispatcher,
                                   size + (dispatcher_ready(dispatcher) > 1 ? dispatcher_ready_bytes(dispatcher) : 0));
    if (!list_empty(&dispatcher->selections)) selections_resume(dispatcher);
    if (!list_empty(&dispatcher->ready) || due_ms != NEVER || policy_limits_length(dispatcher->policy))
        dispatcher_wake(dispatcher);
}

void dispatcher_note_removal(struct dispatcher *dispatcher, uint64_t from, uint64_t to) {
    dispatcher_uncount_bytes(dispatcher, from, to);
    dispatcher->out_count -= offsets_remove(&dispatcher->out, from, to);
}

static void end_backoffs(struct dispatcher *dispatcher, size_t *work) {
    uint64_t now_ms = dispatcher_broker(dispatcher)->env->now_ms;
    const struct pending *pending;
    while (*work < WORK_PER_TURN && (pending = pending_first_held(dispatcher->subscription, HELD_BACKING_OFF)) &&
           pending->delivered_ms >> 8 <= now_ms) {
        struct pending waited = *pending;
        pending_hold(dispatcher->subscription, waited, HELD_RELEASED, waited.delivered_ms & 0xff);
        expiry_schedule(dispatcher, waited.offset, now_ms + EXPIRY_LATE_MS_MAX);
        ++*work;
    }
}

static enum read_result bury_doomed(struct dispatcher *dispatcher, size_t *work) {
    struct backlog *backlog = dispatcher_backlog(dispatcher);
    for (const struct pending *pending;
         *work < WORK_PER_TURN && (pending = pending_first_held(dispatcher->subscription, HELD_DOOMED));) {
        if (death_must_wait(dispatcher, (enum death)pending->delivered_ms)) break;
        *work += DEATH_WORK;
        if (!backlog_has(backlog, pending->offset)) {
            pending_forget(dispatcher->subscription, pending->id);
            continue;
        }
        enum read_result result =
            backlog_fetch(backlog, &dispatcher->reader, pending->offset, pending->offset + 1, READ_HERE);
        if (result != READ_OK) return result;
        struct entry entry = backlog_entry(backlog, pending->offset);
        struct delivery delivery = delivery_of(dispatcher, &entry, pending);
        dispatcher_bury(dispatcher, &delivery, &entry, (enum death)pending->delivered_ms);
    }
    return READ_OK;
}

static enum read_result push(struct dispatcher *dispatcher, size_t *work) {
    enum read_result result = READ_OK;
    struct taking taking = {0};
    bool found = true;
    for (struct receiver *receiver; *work < WORK_PER_TURN && found && (receiver = receivers_next(dispatcher));
         ++*work) {
        if (receiver->selector) {
            found = selection_take_turn(receiver, &taking, work);
        } else {
            struct delivery delivery;
            struct entry entry;
            result = dispatcher_choose(dispatcher, &dispatcher->reader, &delivery, &entry, &found);
            if (found) receiver_offer(receiver, &delivery, &entry, &taking);
        }
        if (keyed_is_in_charge(dispatcher)) break;
    }
    taking_flush(&taking);
    return result;
}

static bool is_over_length(const struct dispatcher *dispatcher) {
    const struct policy *policy = dispatcher->policy;
    return policy_limits_length(policy) && policy->overflow == OVERFLOW_DROP_OLDEST &&
           (dispatcher_ready(dispatcher) > policy->length_max ||
            dispatcher_ready_bytes(dispatcher) > policy->bytes_max);
}

static enum read_result drop_oldest(struct dispatcher *dispatcher, size_t *work) {
    enum read_result result = READ_OK;
    for (bool found = true; *work < WORK_PER_TURN && found && is_over_length(dispatcher); *work += DEATH_WORK) {
        if (death_must_wait(dispatcher, DIED_OF_LENGTH)) break;
        struct delivery delivery;
        struct entry entry;
        result = dispatcher_choose(dispatcher, &dispatcher->reader, &delivery, &entry, &found);
        if (found && is_over_length(dispatcher)) dispatcher_bury(dispatcher, &delivery, &entry, DIED_OF_LENGTH);
    }
    return result;
}

static uint64_t next_due(struct dispatcher *dispatcher) {
    const struct pending *waiting = pending_first_held(dispatcher->subscription, HELD_BACKING_OFF);
    uint64_t expiry_ms = expiry_next_due(dispatcher);
    return MIN(expiry_ms, waiting ? waiting->delivered_ms >> 8 : NEVER);
}

/* Delivering comes before expiring, so that a message with no time to live still reaches a waiting consumer. */
static void take_turn(struct dispatcher *dispatcher, size_t *work) {
    struct broker *broker = dispatcher_broker(dispatcher);
    uint64_t now_ms = broker->env->now_ms;
    subscription_stir(dispatcher->subscription, false);
    end_backoffs(dispatcher, work);
    enum read_result result = bury_doomed(dispatcher, work);
    if (result == READ_OK) result = (keyed_is_in_charge(dispatcher) ? keyed_push : push)(dispatcher, work);
    if (result == READ_OK) result = drop_oldest(dispatcher, work);
    while (result == READ_OK && *work < WORK_PER_TURN && expiry_next_due(dispatcher) <= now_ms &&
           !death_must_wait(dispatcher, DIED_EXPIRED))
        result = expiry_sweep(dispatcher, work);
    if (result == READ_LATER) {
        link_remove(&dispatcher->due);
        reader_narrow(&broker->store, &dispatcher->reader);
        return;
    }
    reader_release(&broker->store, &dispatcher->reader);
    uint64_t due_ms = dispatcher->deaths_wait ? now_ms + DEATH_REST_MS : next_due(dispatcher);
    dispatcher->deaths_wait = false;
    timer_set(&broker->timers, &dispatcher->timer, result == READ_FAILED ? now_ms + UNREADABLE_REST_MS : due_ms);
    if (result == READ_AGAIN) *work = WORK_PER_TURN;
    if (result != READ_FAILED && *work >= WORK_PER_TURN) dispatcher_wake(dispatcher);
}

void dispatchers_work(struct broker *broker) {
    size_t work = 0;
    for (struct dispatcher *dispatcher;
         work < WORK_PER_TURN && (dispatcher = LIST_FRONT(&broker->dispatchers_due, struct dispatcher, due)); work++) {
        link_remove(&dispatcher->due);
        take_turn(dispatcher, &work);
    }
}
