/* cable.c: connections. Each end learns of a break in its own time, so an old one can outlast its successor's start. */
#include "world.h"

static struct end *end_of(struct wire *wire) { return CONTAINER_OF(wire, struct end, wire); }

static size_t weight_of(const struct end *end) {
    return (buf_len(&end->gated) + buf_len(&end->flying)) * end->site->world->frame_weight;
}

static void send_frame(struct wire *wire, slice frame, uint64_t after_batch) {
    struct end *end = end_of(wire);
    struct world *world = end->site->world;
    add_be(&world->env, &end->gated, world->ignores_gate ? 0 : after_batch, 8);
    add_sized(&world->env, &end->gated, frame, 4);
}

static size_t unsent(struct wire *wire) {
    end_of(wire)->awaits_room |= weight_of(end_of(wire)) >= WIRE_BUSY;
    return weight_of(end_of(wire));
}

static void hang_up(struct wire *wire, const char *why) {
    if (!strstr(why, "newer connection") && !strstr(why, "removed"))
        world_fail(end_of(wire)->site->world, "%s hung up: %s", end_of(wire)->site->name, why);
    end_of(wire)->is_leaving = true;
}

static const struct wire_calls calls = {send_frame, unsent, hang_up};

static void close_end(struct end *end) {
    if (end->is_open) wire_end(&end->wire);
    end->is_open = false;
    buf_free(&end->site->world->env, &end->gated);
}

static void free_if_closed(struct cable *cable) {
    if (cable->ends[0].is_open || cable->ends[1].is_open) return;
    for (size_t side = 0; side < 2; side++) buf_free(&cable->ends[side].site->world->env, &cable->ends[side].flying);
    cable->line = NULL;
}

void line_call(struct line *line) {
    struct world *world = line->ends[0]->world;
    struct cable *spare = NULL;
    for (struct cable *cable = world->cables; cable < world->cables + CABLES_MAX; cable++) {
        if (cable->line == line && cable->ends[0].is_open) return;
        if (!cable->line) spare = cable;
    }
    if (!spare || line->is_cut || line->is_removed || !line->ends[0]->is_up || !line->ends[1]->is_up) return;
    spare->line = line;
    for (size_t side = 0; side < 2; side++) {
        struct site *site = line->ends[side];
        spare->ends[side] =
            (struct end){{&site->network, &calls, side ? NULL : &line->spec}, spare, site, .is_open = true};
        wire_begin(&spare->ends[side].wire);
    }
}

void line_remove(struct line *line) {
    struct world *world = line->ends[0]->world;
    if (!line->ends[0]->is_up) return;
    line->is_removed = true;
    world->totals.removals++;
    for (struct cable *cable = world->cables; cable < world->cables + CABLES_MAX; cable++)
        if (cable->line == line && !cable->ends[0].wire.bridge) close_end(&cable->ends[0]);
    LIST_EACH (bridge, &line->ends[0]->network.bridges, struct bridge, link)
        if (slice_equal(bridge->spec.name, line->spec.name)) bridge_retire(bridge);
}

void cables_unplug(struct site *site) {
    for (struct cable *cable = site->world->cables; cable < site->world->cables + CABLES_MAX; cable++) {
        for (size_t side = 0; cable->line && side < 2; side++)
            if (cable->ends[side].site == site) close_end(&cable->ends[side]);
        if (cable->line) free_if_closed(cable);
    }
}

static void open_gate(struct end *end) {
    for (struct cursor in; in = (struct cursor){buf_slice(&end->gated)}, in.rest.len > 0;) {
        if (take_be(&in, 8) > store_committed(&end->site->broker.store)) return;
        slice frame = take_sized(&in, 4);
        add_sized(&end->site->world->env, &end->flying, frame, 4);
        buf_consume(&end->gated, 12 + frame.len);
    }
}

static void carry(struct end *from, struct end *to, uint64_t count) {
    for (; count > 0 && buf_len(&from->flying) > 0 && to->is_open; count--) {
        slice frame = take_sized(&(struct cursor){buf_slice(&from->flying)}, 4);
        if (!wire_take(&to->wire, frame)) break;
        buf_consume(&from->flying, 4 + frame.len);
        broker_dispatch(&to->site->broker);
    }
    if (!from->is_open || !from->awaits_room || weight_of(from) >= WIRE_BUSY / 2) return;
    from->awaits_room = false;
    network_wake(&from->site->network);
}

void cables_turn(struct world *world) {
    struct dice *dice = &world->dice;
    for (struct cable *cable = world->cables; cable < world->cables + CABLES_MAX; cable++) {
        const struct line *line = cable->line;
        for (size_t side = 0; line && side < 2; side++) {
            struct end *end = &cable->ends[side], *other = &cable->ends[!side];
            if (end->is_open) open_gate(end);
            if (!line->is_cut && world->now_ms >= line->stalled_until_ms[side] && one_in(dice, line->slowness))
                carry(end, other, 1 + below(dice, 4 * line->slowness));
            if (end->is_leaving ? buf_len(&end->gated) == 0 : (line->is_cut || !other->is_open) && one_in(dice, 20))
                close_end(end);
        }
        if (line) free_if_closed(cable);
    }
}
