/* clients.c: a producer and a consumer on whichever node serves, and the ledger of what they were told. */
#include "world.h"

#define TOPIC S("t")

static struct machine *machine_of(struct tray *tray) { return CONTAINER_OF(tray, struct machine, tray); }

static void promise(struct machine *machine, struct promise promise) {
    CHECK(machine->world, machine->promise_count < PROMISES_MAX);
    machine->promises[machine->promise_count++] = promise;
}

static uint64_t body_in(const struct entry *entry) { return load_be(entry->payload.ptr, 8); }

static void on_delivery(struct receiver *receiver, const struct handover *handover) {
    struct machine *machine = machine_of(receiver->tray);
    promise(machine,
            (struct promise){DELIVERED, handover->after_batch, handover->entry->offset, body_in(handover->entry)});
}

static bool is_congested(struct tray *tray) { return !tray; }

static void do_nothing(struct receiver *receiver) { (void)receiver; }

static const struct tray_calls calls = {.is_congested = is_congested, .deliver = on_delivery, .release = do_nothing};

/* A node with a damaged pack may fail a read. It must never give anything else than what was stored. */
void check_all_is_kept(struct machine *machine) {
    struct world *world = machine->world;
    struct topic *topic = topic_find_recent(machine->broker.default_namespace, TOPIC);
    CHECK(world, (topic ? topic->backlog.end : 0) >= world->end);
    struct subscription *subscription = topic ? subscription_find(topic, S("s")) : NULL;
    for (uint64_t offset = 0; offset < world->end; offset++) {
        struct reader reader = {.in_place = true};
        if (backlog_fetch(&topic->backlog, &reader, offset, offset + 1, READ_HERE) == READ_OK) {
            struct entry entry = backlog_entry(&topic->backlog, offset);
            CHECK(world, !world->bodies[offset] || body_in(&entry) == world->bodies[offset]);
        }
        reader_release(&machine->broker.store, &reader);
        CHECK(world, !world->acknowledged[offset] || (subscription_next_untaken(subscription, offset) != offset));
    }
}

void clients_begin(struct machine *machine) {
    struct world *world = machine->world;
    struct topic *topic = machine->topic = topic_open(machine->broker.default_namespace, TOPIC, 0);
    struct subscription *subscription = subscription_find(topic, S("s"));
    if (!subscription)
        subscription = subscription_create(topic, S("s"), (struct position){.read_count = COUNT_UNKNOWN}, false);
    tray_init(&machine->tray, &machine->broker, &calls, NEVER);
    machine->tray.by_offset = true;
    machine->receiver = (struct receiver){&machine->tray, COUNT_OF(machine->held), .needs_ack = true};
    receiver_join(&machine->receiver, dispatcher_for(subscription));
    world->totals.leaders++;
}

void clients_end(struct machine *machine) {
    receiver_dismiss(&machine->receiver);
    tray_free(&machine->tray, RETURNED);
    machine->promise_count = machine->held_count = 0;
}

static void produce(struct machine *machine) {
    struct world *world = machine->world;
    char body[1024] = "";
    struct appended appended = {.rest = {body, 8 + below(&world->dice, sizeof body - 8)}};
    uint64_t offset = machine->topic->backlog.end;
    if (offset == OFFSETS_MAX || broker_admit(&machine->broker, DEMAND_ROOM) != ADMITTED) return;
    put_be(body, ++world->last_body, 8);
    topic_next_id(machine->topic, &appended.id);
    topic_append(machine->topic, &appended);
    promise(machine, (struct promise){STORED, store_newest(&machine->broker.store), offset, world->last_body});
}

static void acknowledge(struct machine *machine) {
    uint64_t *held = &machine->held[below(&machine->world->dice, machine->held_count)], offset = *held;
    *held = machine->held[--machine->held_count];
    tray_settle(&machine->tray, offset, offset, ACKNOWLEDGED);
    promise(machine, (struct promise){ACKNOWLEDGED_FOR_GOOD, store_newest(&machine->broker.store), offset});
}

void clients_act(struct machine *machine) {
    struct dice *dice = &machine->world->dice;
    if (machine->promise_count > PROMISES_MAX / 2) return;
    if (one_in(dice, 2)) produce(machine);
    if (machine->held_count > 0 && one_in(dice, 2)) acknowledge(machine);
}

static void keep(struct machine *machine, const struct promise *promise) {
    struct world *world = machine->world;
    if (promise->what == ACKNOWLEDGED_FOR_GOOD) {
        world->acknowledged[promise->offset] = true;
        return;
    }
    CHECK(world, !world->bodies[promise->offset] || world->bodies[promise->offset] == promise->body);
    world->bodies[promise->offset] = promise->body;
    world->end = MAX(world->end, promise->offset + 1);
    world->totals.stored += promise->what == STORED;
    world->totals.delivered += promise->what == DELIVERED;
    if (promise->what == DELIVERED) machine->held[machine->held_count++] = promise->offset;
}

void clients_hear(struct machine *machine) {
    const struct journal *journal = &machine->broker.store.journal;
    uint64_t gate = machine->world->skips_quorum ? journal->written : journal->committed;
    size_t waiting = 0;
    for (size_t i = 0; i < machine->promise_count; i++) {
        if (machine->promises[i].batch <= gate)
            keep(machine, &machine->promises[i]);
        else
            machine->promises[waiting++] = machine->promises[i];
    }
    machine->promise_count = waiting;
}
