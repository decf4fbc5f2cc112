/* wants.c: the table of wants, and what the neighbours say of them. */
#include "network/depot.h"
#include "network/station.h"

enum { NOTE_NAME_SIZE = 13 };

/* | lasting: u8 | origin: u64 | kind: u8 | form: u8 | five texts, each with a u32 length | */
static slice encode(struct network *network, const struct wish *wish) {
    const slice texts[] = {wish->space, wish->name, wish->subscription, wish->selector, wish->arguments};
    struct buf *key = &network->key;
    buf_clear(key);
    char *to = put_be(put_be(buf_reserve(network->env, key, 11), wish->is_lasting, 1), wish->origin, 8);
    buf_commit(key, put_be(put_be(to, wish->kind, 1), wish->form, 1));
    for (size_t i = 0; i < COUNT_OF(texts); i++) add_sized(network->env, key, texts[i], 4);
    return buf_slice(key);
}

static bool wish_decode(slice key, struct wish *wish) {
    struct cursor in = {key};
    slice *texts[] = {&wish->space, &wish->name, &wish->subscription, &wish->selector, &wish->arguments};
    wish->is_lasting = take_be(&in, 1);
    wish->origin = take_be(&in, 8);
    wish->kind = (uint8_t)take_be(&in, 1);
    wish->form = (uint8_t)take_be(&in, 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++) *texts[i] = take_sized(&in, 4);
    return !in.failed && wish->kind < (wish->is_lasting ? CHANNEL_KINDS : WISH_KINDS);
}

bool heard_want_decode(slice item, struct heard_want *heard) {
    struct cursor in = {item};
    heard->item = item;
    heard->count = (uint32_t)take_be(&in, 4);
    heard->path = take_sized(&in, 2);
    return wish_decode(in.rest, &heard->wish) && heard->count > 0 && heard->count <= WANT_COUNT_MAX &&
           heard->path.len > 0 && heard->path.len % 8 == 0 && load_be(heard->path.ptr, 8) == heard->wish.origin;
}

struct want *want_open(struct network *network, const struct wish *wish) {
    slice key = encode(network, wish);
    uint64_t tag = digest_of(slice_after(key, 1)) << 1 | wish->is_lasting;
    struct want *want = want_find(network, tag);
    if (want) return want;
    want = mem_alloc(network->env, sizeof *want + key.len);
    slice_copy((char *)(want + 1), key);
    *want = (struct want){.network = network, .tag = tag, .key = {(char *)(want + 1), key.len}};
    want->node = node_for(hash_id(&want->tag));
    map_insert(network->env, &network->wants, &want->node);
    wish_decode(want->key, &want->wish);
    list_init(&want->legs);
    list_init(&want->stale);
    if (wish->kind < CHANNEL_KINDS) broadcast_file(want);
    if (wish->kind == WISH_QUEUE) station_file(want);
    if (wish_is_inquiry(wish)) station_file_inquiry(want);
    if (wish->kind == WISH_BROKER) list_append(&network->brokers, &want->broker);
    want_touch(want);
    return want;
}

void want_destroy(struct want *want) {
    struct network *network = want->network;
    if (want->wish.kind < CHANNEL_KINDS) broadcast_unfile(want);
    if (want->wish.kind == WISH_QUEUE) station_unfile(want);
    if (wish_is_inquiry(&want->wish)) station_unfile_inquiry(want);
    if (want->wish.kind == WISH_QUEUES) scout_recall(want);
    if (want->wish.kind == WISH_BROKER) link_remove(&want->broker);
    link_remove(&want->stale);
    map_remove(network->env, &network->wants, &want->node);
    mem_free(network->env, want);
}

void wants_free(struct network *network) {
    MAP_DRAIN (want, &network->wants, struct want) want_destroy(want);
}

void want_touch(struct want *want) {
    if (!link_listed(&want->stale)) list_append(&want->network->stale_wants, &want->stale);
    network_wake(want->network);
}

static void note_news(struct want *want) {
    want->has_news = true;
    want->network->broadcast.plan.is_good = false;
    want_touch(want);
}

void want_count(struct want *want, uint32_t count) {
    if (count != want->count) note_news(want);
    want->count = count;
}

void want_count_in(struct network *network, const struct wish *wish, int change) {
    if (wish->name.len > CARGO_NAME_MAX || wish->space.len > CARGO_NAME_MAX) return;
    struct want *want = want_open(network, wish);
    want_count(want, want->count + (uint32_t)change);
}

/* Every broker breaks ties alike, so the ways from one broker to all others form a tree. */
bool leg_is_better(const struct leg *leg, const struct leg *than) {
    if (!than || leg->path.len != than->path.len) return !than || leg->path.len < than->path.len;
    return slice_compare(node_name(&leg->bridge->outbox->node), node_name(&than->bridge->outbox->node)) < 0;
}

/* After a change to one of its legs. */
static void choose(struct want *want, const struct leg *changed) {
    struct leg *before = want->best;
    want->best = NULL;
    LIST_EACH (leg, &want->legs, struct leg, link)
        if (leg_is_a_way(leg) && leg_is_better(leg, want->best)) want->best = leg;
    want->network->broadcast.plan.is_good = false;
    want_touch(want);
    if (want->wish.kind != WISH_QUEUE) depots_retry(want->network);
    if (want->best == before && before != changed) return;
    note_news(want);
    if (want->wish.kind == WISH_QUEUE) station_reroute(want);
    if (wish_is_inquiry(&want->wish)) station_touch(want->inquiry.station);
}

struct leg *leg_open(struct bridge *bridge, struct want *want) {
    struct env *env = bridge->network->env;
    struct leg *leg = leg_find(bridge, want->tag);
    if (leg) return leg;
    leg = mem_alloc(env, sizeof *leg);
    *leg = (struct leg){node_for(hash_id(&want->tag)), .want = want, .bridge = bridge};
    map_insert(env, &bridge->legs, &leg->node);
    list_append(&want->legs, &leg->link);
    return leg;
}

static void destroy_leg(struct leg *leg) {
    struct env *env = leg->bridge->network->env;
    map_remove(env, &leg->bridge->legs, &leg->node);
    link_remove(&leg->link);
    mem_free(env, leg->path.ptr);
    mem_free(env, leg);
}

void leg_set_told(struct leg *leg, bool is_told) {
    if (wish_is_demand(&leg->want->wish) && !leg->want->wish.is_lasting)
        leg->bridge->out.wants += (size_t)(is_told - leg->is_told);
    leg->is_told = is_told;
    if (!is_told) leg->granted = 0;
    if (!is_told && !leg->path.len) destroy_leg(leg);
}

static void set_path(struct leg *leg, slice path) {
    struct env *env = leg->bridge->network->env;
    if (wish_is_demand(&leg->want->wish) && !leg->want->wish.is_lasting)
        leg->bridge->in.wants += (size_t)((path.len > 0) - (leg->path.len > 0));
    mem_free(env, leg->path.ptr);
    leg->path = path.len ? mem_copy(env, path) : (slice){0};
    leg->is_unconfirmed = false;
    choose(leg->want, leg);
}

static slice note_name(uint64_t tag, char room[NOTE_NAME_SIZE]) {
    return slice_between(room, put_be(slice_copy(room, S("want ")), tag, 8));
}

static struct leg *hear(struct bridge *bridge, const struct heard_want *heard) {
    struct leg *leg = leg_open(bridge, want_open(bridge->network, &heard->wish));
    leg->count = heard->count;
    set_path(leg, heard->path);
    return leg;
}

void wants_take(struct bridge *bridge, const struct heard_want *heard) {
    char name[NOTE_NAME_SIZE];
    uint64_t tag = hear(bridge, heard)->want->tag;
    if (heard->wish.is_lasting) note_write(bridge->outbox, note_name(tag, name), heard->item);
}

void wants_restore(struct bridge *bridge) {
    struct heard_want heard;
    MAP_EACH (note, &bridge->outbox->notes, struct note)
        if (node_name(&note->node).len == NOTE_NAME_SIZE && heard_want_decode(note->text, &heard))
            hear(bridge, &heard)->is_unconfirmed = true;
}

static void unhear(struct leg *leg) {
    char name[NOTE_NAME_SIZE];
    struct note *note =
        leg->want->wish.is_lasting ? note_find(leg->bridge->outbox, note_name(leg->want->tag, name)) : NULL;
    if (note) note_delete(note);
    leg->allowance = 0;
    set_path(leg, (slice){0});
}

void wants_take_withdrawal(struct bridge *bridge, uint64_t tag) {
    struct leg *leg = leg_find(bridge, tag);
    if (!leg) return;
    unhear(leg);
    leg_set_told(leg, leg->is_told);
}

void wants_take_grant(struct bridge *bridge, uint64_t tag, int32_t change, uint32_t ceiling) {
    struct leg *leg = leg_find(bridge, tag);
    if (!leg || !leg->path.len || leg->want->wish.kind != WISH_QUEUE) return;
    leg->allowance = (uint32_t)MIN(MAX((int64_t)leg->allowance + change, 0), INT32_MAX);
    leg->ceiling = ceiling;
    want_touch(leg->want);
    station_resume(leg->want);
}

/* `visit` may destroy the leg that it is given. */
static void each_leg(struct bridge *bridge, void (*visit)(struct leg *leg)) {
    struct buf legs = {0};
    MAP_EACH (leg, &bridge->legs, struct leg) BUF_PUSH(bridge->network->env, &legs, struct leg *, leg);
    for (size_t i = 0; i < BUF_COUNT(&legs, struct leg *); i++) visit(BUF_ITEMS(&legs, struct leg *)[i]);
    buf_free(bridge->network->env, &legs);
}

static void confirm(struct leg *leg) {
    if (leg->is_unconfirmed)
        wants_take_withdrawal(leg->bridge, leg->want->tag);
    else if (!leg->want->wish.is_lasting)
        choose(leg->want, NULL);
}

static void forget(struct leg *leg) {
    unhear(leg);
    leg_set_told(leg, false);
}

static void cut(struct leg *leg) {
    leg->is_unconfirmed = leg->path.len > 0;
    if (leg->want->wish.is_lasting)
        leg_set_told(leg, false);
    else
        forget(leg);
}

void wants_take_synced(struct bridge *bridge) { each_leg(bridge, confirm); }

void wants_cut(struct bridge *bridge) { each_leg(bridge, cut); }

void wants_forget(struct bridge *bridge) { each_leg(bridge, forget); }

void wants_unlink(struct bridge *bridge) { each_leg(bridge, destroy_leg); }
