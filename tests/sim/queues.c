/* queues.c: random work on queues and exchanges. Messages expire and are dead-lettered whenever the broker gets to it,
 * so the model says only which copies exist: each exactly once, in its own queue, among the dead, or still delayed. */
#include "core/routing/post.h"
#include "sim.h"

enum { BY_PRIORITY, WITH_LIMIT, GRAVEYARD, DELAYED };

static const char *const queue_names[] = {"by-priority", "with-limit", "graveyard"};

static struct namespace *space_of(struct sim *sim) { return namespace_open(&sim->broker, S("other")); }

static struct queue *queue_at(struct sim *sim, size_t number) {
    return topic_find_recent(space_of(sim), slice_of(queue_names[number]))->queue;
}

static struct exchange *fanout_of(struct sim *sim) { return exchange_find(space_of(sim), S("fanout")); }

static void declare_all(struct sim *sim) {
    struct env *env = &sim->env;
    struct namespace *space = space_of(sim);
    struct buf arguments = {0};
    for (size_t i = 0; i < COUNT_OF(queue_names); i++) {
        if (i != GRAVEYARD) add_text_field(env, &arguments, S("x-dead-letter-exchange"), S(""));
        if (i != GRAVEYARD)
            add_text_field(env, &arguments, S("x-dead-letter-routing-key"), slice_of(queue_names[GRAVEYARD]));
        if (i == BY_PRIORITY) add_integer_field(env, &arguments, S("x-max-priority"), 'l', 3);
        if (i == WITH_LIMIT) add_integer_field(env, &arguments, S("x-delivery-limit"), 'l', 2);
        if (i == WITH_LIMIT) add_integer_field(env, &arguments, S("x-delayed-retry-min"), 'l', 50);
        if (i == WITH_LIMIT) add_integer_field(env, &arguments, S("x-max-length-bytes"), 'l', 6000);
        queue_declare(space, slice_of(queue_names[i]), QUEUE_DURABLE, buf_slice(&arguments));
        buf_clear(&arguments);
    }
    exchange_create(space, S("fanout"), EXCHANGE_FANOUT, EXCHANGE_DURABLE, S(""));
    add_text_field(env, &arguments, S("x-delayed-type"), S("fanout"));
    exchange_bind(exchange_create(space, S("delaying"), EXCHANGE_DELAYED, EXCHANGE_DURABLE, buf_slice(&arguments)),
                  &queue_at(sim, WITH_LIMIT)->as_destination, S(""), S(""), NULL);
    buf_free(env, &arguments);
    sim->model.queues.declared = true;
}

/* The copy that a stored message is. */
static struct model_copy identify(struct sim *sim, const struct entry *entry, size_t where) {
    struct letter letter = letter_decode(entry->payload);
    struct model_copy copy = {.origin = where == DELAYED ? WITH_LIMIT : where};
    memcpy(&copy.body, letter.body.ptr, sizeof copy.body);
    CHECK(sim, is_body(letter.body, copy.body));
    if (where == GRAVEYARD)
        copy.origin = slice_equal(fields_find(letter_headers(&letter), S("x-first-death-queue")).bytes,
                                  slice_of(queue_names[WITH_LIMIT]));
    return copy;
}

static struct model_copy *find_copy(struct model_copy *copies, size_t count, struct model_copy wanted) {
    for (size_t i = 0; i < count; i++)
        if (copies[i].body == wanted.body && copies[i].origin == wanted.origin) return &copies[i];
    return NULL;
}

static struct model_copy *modelled(struct sim *sim, struct model_copy wanted) {
    struct model_copy *copy = find_copy(sim->model.queues.copies, sim->model.queues.count, wanted);
    CHECK(sim, copy);
    return copy;
}

static void forget_copy(struct sim *sim, struct model_copy wanted) {
    struct model_copy *copy = modelled(sim, wanted);
    *copy = sim->model.queues.copies[--sim->model.queues.count];
}

static void publish(struct sim *sim) {
    struct model_queues *model = &sim->model.queues;
    struct dice *dice = &sim->dice;
    if (model->count + 2 > COPIES_MAX || broker_admit(&sim->broker, DEMAND_ROOM) == REFUSED_DISK) return;
    body_seed seed = (body_seed)dice_next(dice);
    bool delayed = one_in(dice, 6);
    char body[BODY_MAX], digits[DECIMAL_MAX], priority = (char)below(dice, 6);
    struct buf headers = {0}, room = {0};
    if (delayed) add_integer_field(&sim->env, &headers, S("x-delay"), 'l', (int64_t)below(dice, 4000));
    struct properties properties = {{[HEADERS] = buf_slice(&headers), [PRIORITY] = {&priority, 1}}};
    if (one_in(dice, 4)) properties.of[EXPIRATION] = slice_between(digits, format_u64(digits, below(dice, 6000)));
    struct posting posting = {{.body = body_of(seed, body)},
                              delayed ? exchange_find(space_of(sim), S("delaying")) : fanout_of(sim)};
    letter_set_properties(&sim->env, &posting.letter, &properties, &room);
    CHECK(sim, posting_prepare(&posting, &(struct fault){""}));
    post(space_of(sim), &posting);
    for (size_t i = 0; i < GRAVEYARD; i++)
        if (delayed ? i == WITH_LIMIT : model->bound[i]) model->copies[model->count++] = (struct model_copy){seed, i};
    buf_free(&sim->env, &headers);
    buf_free(&sim->env, &room);
}

static void change_binding(struct sim *sim) {
    size_t number = below(&sim->dice, GRAVEYARD);
    bool binds = sim->model.queues.bound[number] = !one_in(&sim->dice, 5);
    struct destination *destination = &queue_at(sim, number)->as_destination;
    if (binds)
        exchange_bind(fanout_of(sim), destination, S("key"), S(""), NULL);
    else
        exchange_unbind(fanout_of(sim), destination, S("key"), S(""));
}

/* It shares records and packs with the others, and must leave no trace in them. */
static void change_transient_queue(struct sim *sim) {
    struct topic *topic = topic_find_recent(space_of(sim), S("transient"));
    if (topic)
        queue_delete(topic->queue);
    else
        exchange_bind(fanout_of(sim), &queue_declare(space_of(sim), S("transient"), 0, S(""))->as_destination, S(""),
                      S(""), NULL);
}

static void on_delivery(struct receiver *receiver, const struct handover *handover) {
    struct sim *sim = CONTAINER_OF(receiver->tray, struct sim, tray);
    size_t where = (size_t)(receiver - sim->receivers);
    struct sighting sighting = {identify(sim, handover->entry, where), where, handover->tag, handover->after_batch};
    const struct model_copy *copy = modelled(sim, sighting.copy);
    CHECK(sim, where == GRAVEYARD || (!copy->rejected && handover->delivery->earlier >= copy->returns));
    struct sighting *slot = &sim->sightings[sighting.copy.body % SIGHTINGS_MAX];
    bool seen = slot->tag && slot->where == where && find_copy(&slot->copy, 1, sighting.copy) &&
                slot->after_batch <= sim->acknowledged;
    CHECK(sim, handover->delivery->maybe_seen || !seen);
    *slot = sim->holding[sim->holding_count++] = sighting;
}

static bool is_congested(struct tray *tray) {
    return CONTAINER_OF(tray, struct sim, tray)->holding_count == HOLDING_MAX;
}

static void on_release(struct receiver *receiver) { *receiver = (struct receiver){0}; }

static void change_receiver(struct sim *sim) {
    size_t number = below(&sim->dice, COUNT_OF(sim->receivers));
    struct receiver *receiver = &sim->receivers[number];
    if (receiver->dispatcher) {
        receiver_dismiss(receiver);
    } else if (!receiver->tray) {
        *receiver = (struct receiver){&sim->tray, below(&sim->dice, 8), .needs_ack = true};
        receiver_join(receiver, queue_at(sim, number)->dispatcher);
    }
}

static void settle(struct sim *sim) {
    if (sim->holding_count == 0) return;
    struct sighting *slot = &sim->holding[below(&sim->dice, sim->holding_count)], held = *slot;
    enum outcome outcome = one_in(&sim->dice, 2) ? ACKNOWLEDGED : one_in(&sim->dice, 3) ? REJECTED : RETURNED;
    *slot = sim->holding[--sim->holding_count];
    tray_settle(&sim->tray, held.tag, held.tag, outcome);
    if (outcome == ACKNOWLEDGED || (outcome == REJECTED && held.where == GRAVEYARD)) {
        forget_copy(sim, held.copy);
    } else if (held.where != GRAVEYARD) {
        modelled(sim, held.copy)->rejected = outcome == REJECTED;
        modelled(sim, held.copy)->returns++;
    }
}

struct census {
    size_t count, unreadable;
    struct model_copy copies[COPIES_MAX];
    bool ready[COPIES_MAX];
};

static void count_topic(struct sim *sim, struct topic *topic, size_t where, struct census *census) {
    struct dispatcher *dispatcher = topic->queue->dispatcher;
    struct backlog *backlog = &topic->backlog;
    struct reader reader = {.in_place = true};
    uint64_t ready_count = 0;
    for (uint64_t offset = backlog->first; offset < backlog->end; offset = backlog_next(backlog, offset + 1)) {
        if (backlog_fetch(backlog, &reader, offset, offset + 1, READ_HERE) != READ_OK) {
            census->unreadable++;
            continue;
        }
        struct entry entry = backlog_entry(backlog, offset);
        const struct pending *pending = pending_find(dispatcher->subscription, entry.id);
        bool untaken = subscription_next_untaken(dispatcher->subscription, offset) == offset;
        CHECK(sim, !(pending && untaken) && (pending || untaken || offset >= dispatcher->subscription->next));
        if (!pending && !untaken) continue;
        struct model_copy copy = identify(sim, &entry, where);
        CHECK(sim, census->count < COPIES_MAX && !find_copy(census->copies, census->count, copy));
        CHECK(sim,
              where >= GRAVEYARD || !modelled(sim, copy)->rejected || (pending && pending->consumer == HELD_DOOMED));
        copy.expires = entry.due_ms != 0;
        census->ready[census->count] = pending
                                           ? pending->consumer == HELD_RELEASED || pending->consumer == HELD_BACKING_OFF
                                           : !offsets_has(&dispatcher->out, offset);
        ready_count += census->ready[census->count];
        census->copies[census->count++] = copy;
    }
    reader_release(&sim->broker.store, &reader);
    CHECK(sim, census->unreadable || queue_length(topic->queue) == ready_count);
}

static void purge(struct sim *sim) {
    size_t number = below(&sim->dice, COUNT_OF(queue_names));
    struct census census = {0};
    count_topic(sim, queue_at(sim, number)->topic, number, &census);
    if (census.unreadable) return;
    dispatcher_purge(queue_at(sim, number)->dispatcher);
    for (size_t i = 0; i < census.count; i++)
        if (census.ready[i]) forget_copy(sim, census.copies[i]);
}

void operate_on_queues(struct sim *sim) {
    static const struct {
        void (*run)(struct sim *);
        unsigned percent;
    } operations[] = {
        {publish, 38}, {settle, 45}, {change_receiver, 8}, {change_binding, 6}, {change_transient_queue, 2},
        {purge, 1}};
    if (!sim->model.queues.declared) declare_all(sim);
    size_t chosen = 0;
    for (uint64_t roll = below(&sim->dice, 100); roll >= operations[chosen].percent; chosen++)
        roll -= operations[chosen].percent;
    operations[chosen].run(sim);
    broker_dispatch(&sim->broker);
}

size_t check_queues(struct sim *sim, bool all_is_due) {
    struct model_queues *model = &sim->model.queues;
    CHECK(sim, sim->broker.namespaces.count == 1U + model->declared);
    if (!model->declared) return 0;
    CHECK(sim, fanout_of(sim)->bindings.count ==
                   (unsigned)model->bound[0] + model->bound[1] + !!topic_find_recent(space_of(sim), S("transient")));
    struct census census = {0};
    for (size_t i = 0; i < COUNT_OF(queue_names); i++) count_topic(sim, queue_at(sim, i)->topic, i, &census);
    size_t undelayed = census.count;
    struct topic *delayed = exchange_find(space_of(sim), S("delaying"))->delayed;
    if (delayed) count_topic(sim, delayed, DELAYED, &census);
    if (census.unreadable) return census.unreadable;
    CHECK(sim, census.count == model->count);
    for (size_t i = 0; i < census.count; i++) {
        modelled(sim, census.copies[i]);
        CHECK(sim, !all_is_due || (i < undelayed && !(census.copies[i].expires && census.ready[i])));
    }
    return 0;
}

void queues_begin_life(struct sim *sim) {
    static const struct tray_calls calls = {
        .is_congested = is_congested, .deliver = on_delivery, .release = on_release};
    tray_init(&sim->tray, &sim->broker, &calls, NEVER);
    sim->holding_count = 0;
    for (size_t i = 0; i < SIGHTINGS_MAX; i++)
        if (sim->sightings[i].after_batch > sim->acknowledged) sim->sightings[i].tag = 0; /* It never left the gate. */
}

void queues_end_life(struct sim *sim) {
    for (size_t i = 0; i < COUNT_OF(sim->receivers); i++)
        if (sim->receivers[i].dispatcher) receiver_dismiss(&sim->receivers[i]);
    tray_free(&sim->tray, RETURNED);
}
