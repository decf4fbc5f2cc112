/* main.c: for each seed, a random network carries messages through cuts, stalls, crashes and the removal of links.
 * Once it is left in peace, each message must have been consumed exactly once, though workers remain on one broker
 * only; a channel's must cross no more links than it has to; and with the last consumer all demand must go.
 *
 * usage: link_simulation FIRST_SEED COUNT [verbose | without-gate] */
#include <inttypes.h>
#include <stdio.h>

#include "network/wants.h"
#include "world.h"

enum { STORM_STEPS = 1200, PATIENCE_STEPS = 60000, QUIET_STEPS = 150 };

#define EACH_SITE(site, world) \
    for (struct site *site = (world)->sites; site < (world)->sites + (world)->site_count; site++)
#define EACH_LINE(line, world) \
    for (struct line *line = (world)->lines; line < (world)->lines + (world)->line_count; line++)

static struct site *any_site(struct world *world) { return &world->sites[below(&world->dice, world->site_count)]; }

static struct line *add_line(struct world *world, struct site *one, struct site *other) {
    struct dice *dice = &world->dice;
    struct line *line = &world->lines[world->line_count];
    bool is_reversed = one_in(dice, 2);
    *line = (struct line){{is_reversed ? other : one, is_reversed ? one : other}, .slowness = 1 + below(dice, 4)};
    snprintf(line->name, sizeof line->name, "l%c", (char)('a' + world->line_count++));
    line->spec.name = slice_of(line->name);
    if (one_in(dice, 6)) line->spec.of[LINK_CONDUIT] = one_in(dice, 2) ? S("on") : S("off");
    return line;
}

/* A chain, a star or any tree; then more links, which make rings and meshes, and need not carry everything. */
static void lay_lines(struct world *world) {
    struct dice *dice = &world->dice;
    uint64_t shape = below(dice, 3);
    for (size_t i = 1; i < world->site_count; i++)
        add_line(world, &world->sites[i], &world->sites[shape == 0 ? i - 1 : shape == 1 ? 0 : below(dice, i)]);
    for (uint64_t left = one_in(dice, 4) ? 0 : below(dice, 9); left > 0; left--) {
        struct site *one = any_site(world), *other = any_site(world);
        if (one == other) continue;
        struct link_spec *spec = &add_line(world, one, other)->spec;
        if (one_in(dice, 4)) spec->of[LINK_DUPLEX] = S("false");
        if (one_in(dice, 4)) spec->of[LINK_HOPS] = one_in(dice, 2) ? S("1") : S("2");
        if (one_in(dice, 4)) spec->of[one_in(dice, 2) ? LINK_INCLUDE : LINK_EXCLUDE] = S("queue:>");
    }
}

static void step(struct world *world) {
    world->now_ms += one_in(&world->dice, 100) ? below(&world->dice, 400) : below(&world->dice, 4);
    EACH_SITE (site, world) site_turn(site);
    EACH_LINE (line, world)
        if (one_in(&world->dice, 8)) line_call(line);
    cables_turn(world);
}

/* A durable subscriber is promised nothing across the removal of a link. */
static void make_trouble(struct world *world) {
    struct dice *dice = &world->dice;
    struct site *site = any_site(world);
    struct line *line = &world->lines[below(dice, world->line_count)];
    if (one_in(dice, 150)) site_stop(site, !one_in(dice, 4));
    if (one_in(dice, 150) && site->is_up) site->disk.calls_until_death = 1 + below(dice, 8);
    if (one_in(dice, 12)) site_start(site);
    if (one_in(dice, 300) && site->is_up && site->broker.store.checkpoint.phase == CHECKPOINT_IDLE)
        checkpoint_begin(&site->broker.store, false);
    if (one_in(dice, 60)) world->totals.cuts += line->is_cut = true;
    if (one_in(dice, 60)) line->stalled_until_ms[below(dice, 2)] = world->now_ms + below(dice, 400);
    if (one_in(dice, 150) && !world->has_durables) line_remove(line);
    if (one_in(dice, 12)) line->is_cut = line->is_removed = false;
}

static uint64_t crossings(struct world *world) {
    uint64_t count = 0;
    EACH_SITE (site, world)
        LIST_EACH (bridge, &site->network.bridges, struct bridge, link) count += bridge->in.messages;
    return count;
}

static bool is_at_rest(struct world *world) {
    size_t up_count = 0;
    EACH_SITE (site, world) {
        if (site->network.depots.count > 0 || buf_len(&site->deeds) > 0) return false;
        for (size_t i = 0; i <= WORKERS; i++)
            if (buf_len(&site->crew[i].held) > 0) return false;
        LIST_EACH (bridge, &site->network.bridges, struct bridge, link) {
            if (bridge_in_doubt(bridge) > 0) return false;
            up_count += bridge->state == BRIDGE_UP;
        }
    }
    return up_count == 2 * world->line_count;
}

/* It never ends if something circles, or is stuck in an outbox or a depot. */
static void come_to_rest(struct world *world) {
    uint64_t before = crossings(world);
    for (size_t steps = 0, quiet = 0; quiet < QUIET_STEPS; steps++) {
        step(world);
        CHECK(world, steps < PATIENCE_STEPS);
        quiet = is_at_rest(world) && crossings(world) == before ? quiet + 1 : 0;
        before = crossings(world);
    }
}

static void check_histories(struct world *world) {
    for (size_t i = 0; i < world->message_count; i++) {
        const struct history *history = &world->histories[i];
        if ((!history->is_broadcast || world->has_durables) && history->consumed != history->published)
            world_fail(world, "message %zu was published %u times, and consumed %u", i, history->published,
                       history->consumed);
        EACH_SITE (site, world)
            if (history->is_broadcast && site->has_durable && history->kept[site->number] != history->published)
                world_fail(world, "message %zu was published %u times, and %s kept it %u", i, history->published,
                           site->name, history->kept[site->number]);
    }
}

static void check_nothing_is_stranded(struct world *world) {
    EACH_LINE (line, world) line->is_cut = line->is_removed = false;
    EACH_SITE (site, world) {
        if (site->disk.calls_until_death || site->disk.dead) site_stop(site, true);
        site_start(site);
        for (size_t i = 0; i < WORKERS; i++) worker_leave(&site->crew[i]);
    }
    for (size_t queue = 0; queue < QUEUES; queue++) worker_join(&any_site(world)->crew[queue], queue, false);
    come_to_rest(world);
    check_histories(world);
}

/* The ways form a tree, unless a hop limit lets a link lead to some of the brokers behind it and not to others.
 * Each broker has one listener, so `off` makes a copy for each on each link. */
static void check_broadcast(struct world *world) {
    uint64_t listener_count = 0, copies = 1;
    if (world->message_count == MESSAGES_MAX) return;
    EACH_SITE (site, world) {
        set_listening(site, one_in(&world->dice, 2));
        listener_count += site->listens;
    }
    EACH_LINE (line, world)
        if (slice_equal(line->spec.of[LINK_CONDUIT], S("off")) || line->spec.of[LINK_HOPS].len)
            copies = world->site_count;
    come_to_rest(world);
    uint64_t before = crossings(world);
    const struct history *history = &world->histories[world->message_count];
    publish(any_site(world), true);
    come_to_rest(world);
    EACH_SITE (site, world) CHECK(world, history->heard[site->number] == site->listens);
    CHECK(world, crossings(world) - before <= (listener_count ? copies * (world->site_count - 1) : 0));
}

static void check_no_demand_is_left(struct world *world) {
    EACH_SITE (site, world) unsubscribe_all(site);
    come_to_rest(world);
    EACH_SITE (site, world) {
        size_t inquiries = 0;
        MAP_EACH (want, &site->network.wants, struct want) {
            CHECK(world, !wish_is_demand(&want->wish));
            inquiries += wish_is_inquiry(&want->wish);
        }
        /* Only the named subscription can be asked about. */
        CHECK(world, site->network.wants.count == world->site_count + inquiries);
        CHECK(world, site->network.stations.count == (inquiries > 0));
    }
}

static void set_up(struct world *world) {
    struct dice *dice = &world->dice;
    world->options = (struct broker_options){.memory_limit = GIB};
    world->options.store = (struct store_options){
        .sync_interval_ms = 200,
        .disk_reserve = 32 * KIB,
        .checkpoint_bytes = 64 * KIB << below(dice, 4),
        .new_bytes = 4 * KIB << below(dice, 6),
        .clean_bytes = 512U << below(dice, 6),
        .block_bytes = 256U << below(dice, 6),
        .slice_bytes = 128U << below(dice, 6),
        .chunk_rows = 2 + below(dice, 8),
    };
    world->now_ms = 1800000000000;
    world->site_count = 2 + below(dice, SITES_MAX - 1);
    world->line_count = world->message_count = 0;
    world->frame_weight = one_in(dice, 2) ? 1 : 500;
    world->has_durables = one_in(dice, 2);
    EACH_SITE (site, world) {
        site_init(site, world, (size_t)(site - world->sites));
        site_start(site);
        if (world->has_durables && one_in(dice, 2)) subscribe_durably(site);
        if (world->has_durables && (site == world->sites || one_in(dice, 3))) bind_fed_queue(site);
    }
    lay_lines(world);
    EACH_LINE (line, world)
        if (world->verbose)
            printf("%s: %s calls %s, hops '%.*s'\n", line->name, line->ends[0]->name, line->ends[1]->name,
                   SHOWN(line->spec.of[LINK_HOPS]));
    come_to_rest(world);
}

static void run_seed(struct world *world, uint64_t seed) {
    seed_note(seed);
    world->seed = world->dice.state = seed;
    set_up(world);
    for (size_t steps = 0; steps < STORM_STEPS; steps++) {
        make_trouble(world);
        EACH_SITE (site, world) clients_act(site);
        step(world);
    }
    check_nothing_is_stranded(world);
    check_no_demand_is_left(world);
    world->has_durables = false;
    check_broadcast(world);
    check_no_demand_is_left(world);
    world->totals.messages += world->message_count;
    EACH_SITE (site, world) site_free(site);
}

int main(int argc, char **argv) {
    static struct world world;
    uint64_t first, count;
    if (argc < 3 || !parse_u64(slice_of(argv[1]), &first) || !parse_u64(slice_of(argv[2]), &count)) {
        fputs("usage: link_simulation FIRST_SEED COUNT [verbose | without-gate]\n", stderr);
        return 2;
    }
    const char *option = argc > 3 ? argv[3] : "";
    world.verbose = strcmp(option, "verbose") == 0;
    world.ignores_gate = strcmp(option, "without-gate") == 0;
    for (uint64_t seed = first; seed < first + count; seed++) run_seed(&world, seed);
    printf("%" PRIu64 " messages crossed links %" PRIu64 " times, through %" PRIu64 " crashes, %" PRIu64
           " cuts and %" PRIu64 " removals; some waited in a depot in %" PRIu64 " turns\n",
           world.totals.messages, world.totals.crossings, world.totals.crashes, world.totals.cuts,
           world.totals.removals, world.totals.waited);
    return 0;
}
