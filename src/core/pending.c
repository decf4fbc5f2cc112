/* pending.c: a subscription's delivered and unacknowledged messages. */
#include "core/queue/dispatcher.h"

static const struct table_shape pending_shape = {
    .tag = 1, .words = WORDS_IN(struct pending), .key_words = 2, .saved_words = WORDS_IN(struct pending)};

/* A row of either view. */
struct ranked {
    uint64_t rank;
    struct message_id id;
};

static const struct view_shape by_consumer_shape = {{.words = 3, .key_words = 3},
                                                    {WORD_OF(struct pending, consumer), 0, 1}};
static const struct view_shape by_time_shape = {{.words = 3, .key_words = 3},
                                                {WORD_OF(struct pending, delivered_ms), 0, 1}};

struct ordered {
    uint64_t hold, order;
    struct message_id id;
};

static const struct view_shape by_hold_shape = {
    {.words = 4, .key_words = 4}, {WORD_OF(struct pending, consumer), WORD_OF(struct pending, delivered_ms), 0, 1}};

static struct store *store_of(const struct subscription *subscription) { return subscription->pending.store; }

void pending_init(struct subscription *subscription) {
    struct store *store = topic_store(subscription->topic);
    table_init(&subscription->pending, store, &pending_shape, &subscription->object);
    view_init(&subscription->by_consumer, store, &by_consumer_shape);
    view_init(&subscription->by_time, store, &by_time_shape);
    view_init(&subscription->by_hold, store, &by_hold_shape);
}

void pending_free(struct subscription *subscription) {
    table_clear(&subscription->pending);
    table_clear(&subscription->by_consumer.table);
    table_clear(&subscription->by_time.table);
    table_clear(&subscription->by_hold.table);
}

const struct pending *pending_find(const struct subscription *subscription, struct message_id id) {
    struct place at;
    return table_find(&subscription->pending, &id, &at);
}

const struct pending *pending_from_offset(const struct subscription *subscription, uint64_t offset, struct place *at) {
    const struct table *pending = &subscription->pending;
    bool some_below =
        offset > 0 && table_floor(pending, WORD_OF(struct pending, offset), 1, &(uint64_t){offset - 1}, at);
    return some_below ? table_next(pending, at) : table_first(pending, at);
}

struct consumer *pending_consumer(const struct subscription *subscription, const struct pending *pending) {
    return OBJECT_FIND(store_of(subscription), pending->consumer, &consumer_class, struct consumer);
}

static void count_for(struct subscription *subscription, const struct pending *pending, struct consumer *consumer,
                      int change) {
    if (subscription->dispatcher && subscription->dispatcher->keyed)
        keyed_note_pending(subscription->dispatcher, pending, change > 0);
    if (consumer) unit_touch(store_of(subscription), &consumer->object.unit);
    *(consumer ? &consumer->pending_count : &subscription->held[pending->consumer % HOLDS]) += (uint64_t)change;
}

static void note_leaving(struct subscription *subscription, const struct pending *pending) {
    count_for(subscription, pending, pending_consumer(subscription, pending), -1);
    view_remove(&subscription->by_consumer, pending);
    view_remove(&subscription->by_time, pending);
    view_remove(&subscription->by_hold, pending);
}

static bool apply_set(struct subscription *subscription, const struct pending *pending, uint64_t backdated_ms) {
    struct consumer *consumer = pending_consumer(subscription, pending);
    if (pending_has_consumer(pending) && (!consumer || consumer->subscription != subscription)) return false;
    const struct pending *old = pending_find(subscription, pending->id);
    if (old) note_leaving(subscription, old);
    table_put(&subscription->pending, pending);
    view_insert(&subscription->by_consumer, pending);
    view_insert(&subscription->by_time, pending);
    view_insert(&subscription->by_hold, pending);
    count_for(subscription, pending, consumer, 1);
    if (consumer) {
        consumer->active_ms = MAX(consumer->active_ms, pending->delivered_ms + backdated_ms);
        consumer->seen_ms = MAX(consumer->seen_ms, consumer->active_ms);
    } else if (pending->consumer == HELD_RELEASED) {
        subscription->release_turns = MAX(subscription->release_turns, pending->delivered_ms);
    }
    return true;
}

static bool apply_forget(struct subscription *subscription, struct message_id id) {
    struct place at;
    const struct pending *pending = table_find(&subscription->pending, &id, &at);
    if (!pending) return false;
    note_leaving(subscription, pending);
    table_remove(&subscription->pending, &at);
    return true;
}

bool pending_apply(struct subscription *subscription, const struct record *record) {
    const uint64_t *word = record->word;
    switch (record->type) {
    case SUBSCRIPTION_SET_PENDING:
        return apply_set(subscription, &(struct pending){{word[0], word[1]}, word[2], word[3], word[4], word[5]},
                         word[6]);
    case SUBSCRIPTION_FORGET_PENDING: return apply_forget(subscription, (struct message_id){word[0], word[1]});
    default: return table_restore(&subscription->pending, record);
    }
}

void pending_drop_all(struct subscription *subscription) {
    for (const struct pending *pending; (pending = table_first(&subscription->pending, &(struct place){0}));)
        apply_forget(subscription, pending->id);
}

void pending_drop_all_of(struct consumer *consumer) {
    struct pending_walk walk;
    for (const struct pending *pending;
         (pending = pending_by_id(&walk, consumer->subscription, consumer, (struct message_id){0}));)
        apply_forget(consumer->subscription, pending->id);
}

/* `next` is what the entry is about to become, or NULL. */
static void tell_dispatcher(struct subscription *subscription, struct message_id id, const struct pending *next) {
    if (!subscription->dispatcher || !dispatcher_counts_bytes(subscription->dispatcher)) return;
    const struct pending *old = pending_find(subscription, id);
    bool waited = old && pending_is_waiting(old), waits = next && pending_is_waiting(next);
    if (waits != waited) dispatcher_note_waiting(subscription->dispatcher, (waits ? next : old)->offset, waits);
}

static void set(struct subscription *subscription, struct pending p, uint64_t backdated_ms) {
    tell_dispatcher(subscription, p.id, &p);
    store_change(store_of(subscription), &subscription->object,
                 RECORD(SUBSCRIPTION_SET_PENDING, {p.id.ms, p.id.seq, p.offset, p.consumer, p.delivered_ms,
                                                   MIN(p.deliveries, DELIVERIES_MAX), backdated_ms}));
}

void pending_assign(struct consumer *consumer, struct pending pending) {
    pending.consumer = consumer->object.id;
    set(consumer->subscription, pending, store_of(consumer->subscription)->env->now_ms - pending.delivered_ms);
}

void pending_copy(struct consumer *consumer, struct pending pending) {
    pending.consumer = consumer->object.id;
    set(consumer->subscription, pending, 0);
}

void pending_hold(struct subscription *subscription, struct pending pending, enum hold hold, uint64_t order) {
    pending.consumer = hold;
    pending.delivered_ms = order;
    set(subscription, pending, 0);
    if (hold != HELD_RELEASED) return;
    topic_signal(subscription->topic);
    if (subscription->dispatcher) selections_note_release(subscription->dispatcher, &pending);
}

bool pending_is_spent(const struct subscription *subscription, const struct pending *pending) {
    const struct dispatcher *keeper = subscription_keeper(subscription);
    return keeper && pending->deliveries > keeper->policy->redeliveries_max;
}

void pending_release(struct subscription *subscription, struct pending pending) {
    struct dispatcher *dispatcher = subscription_keeper(subscription);
    if (dispatcher)
        dispatcher_take_back(dispatcher, pending, UINT8_MAX, 0);
    else
        pending_hold(subscription, pending, HELD_RELEASED, subscription->release_turns + 1);
}

const struct pending *pending_held_from(struct subscription *subscription, enum hold hold, struct held_place from) {
    if (subscription->held[hold] == 0) return NULL;
    const struct ordered *first = table_seek(view_of(&subscription->by_hold, &subscription->pending),
                                             &(struct ordered){hold, from.order, from.id}, &(struct place){0});
    return first && first->hold == hold ? pending_find(subscription, first->id) : NULL;
}

const struct pending *pending_first_held(struct subscription *subscription, enum hold hold) {
    return pending_held_from(subscription, hold, (struct held_place){0});
}

void pending_forget_only(struct subscription *subscription, struct message_id id) {
    tell_dispatcher(subscription, id, NULL);
    store_change(store_of(subscription), &subscription->object, RECORD(SUBSCRIPTION_FORGET_PENDING, {id.ms, id.seq}));
}

bool pending_forget(struct subscription *subscription, struct message_id id) {
    const struct pending *pending = pending_find(subscription, id);
    if (!pending) return false;
    uint64_t offset = pending->offset;
    pending_forget_only(subscription, id);
    topic_collect(subscription->topic, offset, offset + 1, NULL);
    return true;
}

void pending_forget_between(struct subscription *subscription, uint64_t from, uint64_t to) {
    for (const struct pending *pending;
         (pending = pending_from_offset(subscription, from, &(struct place){0})) && pending->offset < to;)
        pending_forget(subscription, pending->id);
}

bool pending_acknowledge(struct subscription *subscription, struct message_id id) {
    bool was_pending = pending_forget(subscription, id);
    TALLY(subscription, acknowledged, was_pending);
    return was_pending;
}

static const struct pending *resolve(const struct pending_walk *walk, const void *row) {
    if (!row || walk->table == &walk->subscription->pending) return row;
    const struct ranked *ranked = row;
    return walk->consumer && ranked->rank != walk->consumer ? NULL : pending_find(walk->subscription, ranked->id);
}

const struct pending *pending_by_id(struct pending_walk *walk, struct subscription *subscription,
                                    const struct consumer *only, struct message_id lowest) {
    *walk = (struct pending_walk){.subscription = subscription, .table = &subscription->pending};
    if (!only || only->pending_count == subscription->pending.rows) return table_seek(walk->table, &lowest, &walk->at);
    if (only->pending_count == 0) return NULL;
    walk->table = view_of(&subscription->by_consumer, &subscription->pending);
    walk->consumer = only->object.id;
    return resolve(walk, table_seek(walk->table, &(struct ranked){walk->consumer, lowest}, &walk->at));
}

const struct pending *pending_by_age(struct pending_walk *walk, struct subscription *subscription) {
    *walk = (struct pending_walk){subscription, .table = view_of(&subscription->by_time, &subscription->pending)};
    return resolve(walk, table_first(walk->table, &walk->at));
}

const struct pending *pending_next(struct pending_walk *walk) {
    return resolve(walk, table_next(walk->table, &walk->at));
}
