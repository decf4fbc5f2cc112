/* clients.c: producers, workers and subscribers. A message's body starts with its number. */
#include "core/routing/durable.h"
#include "core/routing/post.h"
#include "network/station.h"
#include "world.h"

#define DURABLE S("durable")

static const char *const queue_names[QUEUES] = {"plain", "log", "fed"};

struct held {
    uint64_t tag, message, batch;
};

static struct namespace *space_of(struct site *site) { return site->broker.default_namespace; }

static uint64_t newest(struct site *site) { return store_newest(&site->broker.store); }

static struct subscription *subscription_at(struct site *site, size_t queue) {
    bool is_named = queue == QUEUE_NAMED;
    return subscription_for(&site->network,
                            &(struct wish){.form = is_named ? 0 : FORM_QUEUE | FORM_DURABLE,
                                           .space = S("default"),
                                           .name = slice_of(queue_names[queue]),
                                           .subscription = S("named")},
                            NULL);
}

void publish(struct site *site, bool is_broadcast) {
    static const char *const channels[] = {"news.a", "news.b", "news.c"};
    struct world *world = site->world;
    char body[2048] = {0};
    struct buf headers = {0}, properties = {0};
    if (world->message_count == MESSAGES_MAX) return;
    struct history *history = &world->histories[world->message_count];
    *history = (struct history){is_broadcast};
    put_be(body, world->message_count++, 8);
    add_integer_field(&site->env, &headers, S("n"), 'l', (int64_t)below(&world->dice, 3));
    properties_encode(&site->env, &properties, &(struct properties){{[HEADERS] = buf_slice(&headers)}});
    struct letter letter = {.properties = buf_slice(&properties),
                            .body = {body, 8 + below(&world->dice, one_in(&world->dice, 16) ? 2000 : 16)}};
    if (is_broadcast) {
        struct posted posted = post_to_channel(space_of(site), slice_of(channels[below(&world->dice, 3)]), &letter, 0);
        if (posted.durable) site_note_deed(site, newest(site), &history->published);
        CHECK(world, posted.durable || !world->has_durables);
    } else {
        post_to_topic(subscription_at(site, below(&world->dice, QUEUE_FED))->topic, &letter);
        site_note_deed(site, newest(site), &history->published);
    }
    buf_free(&site->env, &headers);
    buf_free(&site->env, &properties);
    broker_dispatch(&site->broker);
}

static bool is_congested(struct tray *tray) {
    (void)tray;
    return false;
}

static void deliver(struct receiver *receiver, const struct handover *handover) {
    struct worker *worker = CONTAINER_OF(receiver, struct worker, receiver);
    struct world *world = worker->site->world;
    CHECK(world, receiver_selects(receiver, handover->entry));
    BUF_PUSH(&world->env, &worker->held, struct held,
             {handover->tag, load_be(letter_decode(handover->entry->payload).body.ptr, 8), handover->after_batch});
}

static void cancelled(struct receiver *receiver) {
    world_fail(CONTAINER_OF(receiver, struct worker, receiver)->site->world, "a worker was cancelled");
}

static void release(struct receiver *receiver) { (void)receiver; }

static const struct tray_calls calls = {is_congested, deliver, cancelled, .release = release};

static void join(struct worker *worker, struct dispatcher *dispatcher, struct selector *selector) {
    struct site *site = worker->site;
    tray_init(&worker->tray, &site->broker, &calls, 0);
    worker->receiver =
        (struct receiver){&worker->tray, 1U << below(&site->world->dice, 6), .needs_ack = true, .selector = selector};
    worker->is_there = true;
    receiver_join(&worker->receiver, dispatcher);
    broker_dispatch(&site->broker);
}

void worker_join(struct worker *worker, size_t queue, bool may_select) {
    struct site *site = worker->site;
    struct dice *dice = &site->world->dice;
    slice condition = one_in(dice, 2) ? S("n = 1") : S("n < 2");
    worker_leave(worker);
    join(worker, subscription_at(site, queue)->dispatcher,
         may_select && one_in(dice, 4) ? selector_parse(&site->env, condition, &(struct fault){""}) : NULL);
}

void worker_leave(struct worker *worker) {
    if (!worker->is_there) return;
    worker->is_there = false;
    receiver_dismiss(&worker->receiver);
    tray_free(&worker->tray, RETURNED);
    selector_free(worker->receiver.selector);
    buf_free(&worker->site->world->env, &worker->held);
}

static void hear(struct listener *listener, const struct channel *via, const struct publication *publication) {
    (void)via;
    struct site *site = CONTAINER_OF(listener, struct site, listener);
    site_note_deed(site, publication->after_batch,
                   &site->world->histories[load_be(publication->body.ptr, 8)].heard[site->number]);
}

void set_listening(struct site *site, bool listens) {
    struct channels *channels = &space_of(site)->channels;
    channels_leave_all(channels, &site->listener);
    site->listens = listens;
    if (!listens) return;
    uint64_t way = below(&site->world->dice, 3);
    if (way == 0) channels_join(channels, &site->listener, CHANNEL_GLOB, S("n*s.?"));
    if (way == 1) channels_join(channels, &site->listener, CHANNEL_WORDS, S("news.#"));
    for (char name[] = "news.a"; way == 2 && name[5] <= 'c'; name[5]++)
        channels_join(channels, &site->listener, CHANNEL_NAME, slice_of(name));
}

void subscribe_durably(struct site *site) {
    struct queue *durable = durable_create(space_of(site), DURABLE, S(""));
    durable_bind(durable, S("news.*"));
    if (one_in(&site->world->dice, 2)) durable_bind(durable, S("#.b"));
    site->has_durable = true;
    join(&site->crew[WORKERS], durable->dispatcher, NULL);
}

void bind_fed_queue(struct site *site) { durable_bind(subscription_at(site, QUEUE_FED)->topic->queue, S("news.#")); }

void unsubscribe_all(struct site *site) {
    clients_end(site);
    if (site->has_durable) queue_delete(durable_find(space_of(site), DURABLE));
    site->has_durable = false;
    durable_unbind(subscription_at(site, QUEUE_FED)->topic->queue, S("news.#"));
}

void clients_begin(struct site *site) {
    site->listener = (struct listener){hear};
    for (size_t i = 0; i <= WORKERS; i++) site->crew[i] = (struct worker){site, .is_durable = i == WORKERS};
    if (site->has_durable) join(&site->crew[WORKERS], durable_find(space_of(site), DURABLE)->dispatcher, NULL);
}

void clients_end(struct site *site) {
    set_listening(site, false);
    for (size_t i = 0; i <= WORKERS; i++) worker_leave(&site->crew[i]);
}

void clients_act(struct site *site) {
    struct dice *dice = &site->world->dice;
    struct worker *worker = &site->crew[below(dice, WORKERS)];
    if (!site->is_up) return;
    if (one_in(dice, 12))
        for (uint64_t left = 1 + below(dice, 8); left > 0; left--) publish(site, one_in(dice, 3));
    if (one_in(dice, 60)) worker_join(worker, below(dice, QUEUES), true);
    if (one_in(dice, 40)) worker_leave(worker);
    if (one_in(dice, 100)) set_listening(site, !site->listens);
}

void clients_settle(struct site *site) {
    struct world *world = site->world;
    for (struct worker *worker = site->crew; worker <= site->crew + WORKERS; worker++) {
        for (uint64_t left = below(&world->dice, 3); left > 0 && buf_len(&worker->held) > 0; left--) {
            struct held held = *BUF_ITEMS(&worker->held, struct held);
            struct history *history = &world->histories[held.message];
            bool is_done = !one_in(&world->dice, 16);
            if (held.batch > store_committed(&site->broker.store)) break;
            buf_consume(&worker->held, sizeof held);
            CHECK(world, tray_settle(&worker->tray, held.tag, held.tag, is_done ? ACKNOWLEDGED : RETURNED) == 1);
            if (is_done)
                site_note_deed(site, newest(site),
                               worker->is_durable ? &history->kept[site->number] : &history->consumed);
            broker_dispatch(&site->broker);
        }
    }
}
