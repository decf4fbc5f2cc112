/* main.c: for each seed a cluster lives through storms of faults. Nothing that a client was told may be taken back, and
 * after each storm every member must have it all, and vote.
 *
 * usage: cluster_simulation FIRST_SEED COUNT [verbose | without-sync | without-quorum] */
#include <inttypes.h>
#include <sodium/randombytes.h>
#include <stdio.h>
#include <stdlib.h>

#include "world.h"

enum { STORMS = 4, STORM_MS = 6000, CALM_MS_MAX = 60000 };

static struct world the_world;

static uint32_t seeded_word(void) { return (uint32_t)below(&the_world.dice, UINT32_MAX); }

static void seeded_bytes(void *to, size_t size) {
    for (size_t i = 0; i < size; i++) ((unsigned char *)to)[i] = (unsigned char)seeded_word();
}

#define EACH_MACHINE(item, world) \
    for (struct machine *item = (world)->machines; item < (world)->machines + MACHINES; item++)

static struct machine *any_machine(struct world *world) {
    return &world->machines[below(&world->dice, world->founders + 1)];
}

static struct machine *leader_or_any(struct world *world) {
    EACH_MACHINE (machine, world)
        if (machine->serves && !one_in(&world->dice, 4)) return machine;
    return any_machine(world);
}

static void tick(struct world *world, bool has_clients) {
    uint64_t elapsed_ms = 1 + below(&world->dice, 4);
    world->now_ms += elapsed_ms;
    EACH_MACHINE (machine, world) {
        machine->clock_ms += elapsed_ms;
        machine->env.now_ms += elapsed_ms;
        machine_turn(machine, has_clients);
    }
}

static void mend_wires(struct world *world) {
    EACH_MACHINE (machine, world)
        for (size_t i = 0; i < MACHINES; i++) machine->from[i] = (struct wire){machine->from[i].messages, 2};
}

static void cut(struct machine *from, struct machine *to) {
    to->from[from->id - 1].is_cut = true;
    if (one_in(&from->world->dice, 2)) buf_clear(&to->from[from->id - 1].messages);
}

static void change_members(struct world *world, struct machine *leader) {
    struct machine *other = any_machine(world);
    struct node *node = &leader->node;
    struct fault ignored;
    struct chair chair = {other->id};
    snprintf(chair.address.text, sizeof chair.address.text, "sim:%" PRIu32, other->id);
    if (!leader->serves || node->life.is_over) return;
    if (one_in(&world->dice, 2))
        node_transfer(node, other->id, &ignored);
    else if (!chair_of_node(&node->seating, other->id))
        node_add(node, &chair, &ignored);
    else if (seating_voters(&node->seating) > world->founders)
        node_remove(node, other->id, &ignored);
}

static void cause_trouble(struct world *world) {
    struct dice *dice = &world->dice;
    struct machine *target = leader_or_any(world), *other = any_machine(world);
    uint64_t kind = below(dice, 28);
    if (world->verbose)
        printf("%" PRIu64 " trouble %" PRIu64 " for %u, %u\n", world->now_ms, kind, target->id, other->id);
    world->totals.faults += kind < 14;
    switch (kind) {
    case 0:
        EACH_MACHINE (rest, world) cut(target, rest), cut(rest, target);
        break;
    case 1: cut(target, other); break;
    case 2: cut(other, target); break;
    case 3: target->from[other->id - 1].delay_ms = below(dice, 500); break;
    case 4: target->paused_until_ms = world->now_ms + below(dice, 2000); break;
    case 5:
        target->clock_ms += below(dice, 5000);
        target->env.now_ms += below(dice, 200000) - 100000;
        break;
    case 6: machine_stop(target, true, one_in(dice, 2)); break;
    case 7: machine_stop(other, one_in(dice, 2), one_in(dice, 2)); break;
    case 8: other->disk.calls_until_death = 1 + below(dice, 100); break;
    case 9:
        EACH_MACHINE (machine, world) machine_stop(machine, true, true);
        break;
    case 10:
    case 11:
    case 12:
    case 13: change_members(world, target); break;
    case 14:
    case 15:
    case 16:
    case 17:
    case 18:
    case 19: mend_wires(world); break;
    default:
        for (size_t i = 0; i <= world->founders; i++) machine_start(&world->machines[i]);
    }
}

/* Each member has all that the leader has, and votes. */
static bool is_whole(struct world *world, struct machine *leader) {
    const struct seating *seating = &leader->node.seating;
    if (!leader->serves || leader->node.life.heir || seating_voters(seating) < seating->count) return false;
    EACH_CHAIR (chair, seating) {
        struct machine *machine = &world->machines[member_node(chair->member) - 1];
        struct node_status status = node_status(&machine->node);
        if (status.member != chair->member || status.damaged ||
            status.committed != store_newest(&leader->broker.store) ||
            machine->node.scrub_due_ms < machine->node.now_ms + CALM_MS_MAX)
            return false;
    }
    return true;
}

/* A node that was removed, and then added, must start on an empty folder. */
static void wipe_if_turned_away(struct machine *machine, struct machine *leader) {
    const struct seating *seating = &leader->node.seating;
    if (!leader->serves || !machine->is_up || machine->node.standing != STANDING_MEMBER ||
        !chair_of_node(seating, machine->id) || chair_of_member(seating, machine->node.identity.member) ||
        !strstr(machine->node.complaint.text, "empty one"))
        return;
    machine_stop(machine, false, false);
    machine_wipe(machine);
    machine_start(machine);
}

static struct machine *calm_down(struct world *world) {
    mend_wires(world);
    for (uint64_t until_ms = world->now_ms + CALM_MS_MAX, steady_ms = world->now_ms; world->now_ms < until_ms;) {
        for (size_t i = 0; i <= world->founders; i++) {
            world->machines[i].disk.calls_until_death = 0;
            machine_start(&world->machines[i]);
        }
        tick(world, false);
        struct machine *whole = NULL;
        EACH_MACHINE (leader, world) {
            if (is_whole(world, leader)) whole = leader;
            if (world->now_ms - steady_ms > 10000) wipe_if_turned_away(any_machine(world), leader);
        }
        if (whole) return whole;
    }
    EACH_MACHINE (machine, world) {
        struct node_status status = node_status(&machine->node);
        if (machine->is_up)
            printf("node %u: %s, term %" PRIu64 ", last %" PRIu64 ", committed %" PRIu64 ", %zu voters of %zu\n",
                   machine->id, node_role(&machine->node), status.term, status.last, status.committed,
                   seating_voters(&machine->node.seating), machine->node.seating.count);
    }
    world_fail(world, "the cluster did not become whole again");
}

/* Only while all the others are sound. */
static void ruin_one(struct world *world) {
    struct machine *victim = any_machine(world);
    if (victim->node.standing != STANDING_MEMBER) return;
    machine_stop(victim, false, false);
    if (world->verbose) printf("%" PRIu64 " ruining node %u\n", world->now_ms, victim->id);
    world->totals.faults++;
    if (one_in(&world->dice, 3))
        machine_wipe(victim);
    else
        fake_disk_flip_bit(&victim->disk);
}

static void run_seed(struct world *world, uint64_t seed) {
    struct dice *dice = &world->dice;
    world->seed = dice->state = seed;
    seed_note(seed);
    world->now_ms = world->end = 0;
    memset(world->bodies, 0, sizeof world->bodies);
    memset(world->acknowledged, 0, sizeof world->acknowledged);
    world->founders = one_in(dice, 3) ? 5 : 3;
    world->options = (struct broker_options){.memory_limit = GIB};
    world->options.store = (struct store_options){
        .disk_reserve = 32 * KIB,
        .checkpoint_bytes = 32 * KIB << below(dice, 5),
        .new_bytes = 8 * KIB << below(dice, 4),
        .clean_bytes = 4 * KIB,
        .block_bytes = 4 * KIB,
        .slice_bytes = 4 * KIB,
        .chunk_rows = 16,
    };
    for (uint32_t i = 0; i < MACHINES; i++) machine_init(&world->machines[i], world, i + 1);
    mend_wires(world);
    for (size_t i = 0; i < world->founders; i++) machine_start(&world->machines[i]);

    for (int storm = 0; storm < STORMS; storm++) {
        uint64_t rarity = 20U << below(dice, 4);
        for (uint64_t until_ms = world->now_ms + STORM_MS; world->now_ms < until_ms; tick(world, true))
            if (one_in(dice, rarity)) cause_trouble(world);
        const struct seating *seating = &calm_down(world)->node.seating;
        EACH_CHAIR (chair, seating) check_all_is_kept(&world->machines[member_node(chair->member) - 1]);
        ruin_one(world);
    }
    EACH_MACHINE (machine, world) machine_free(machine);
}

int main(int argc, char **argv) {
    static randombytes_implementation seeded = {.random = seeded_word, .buf = seeded_bytes};
    struct world *world = &the_world;
    uint64_t first, count;
    if (argc < 3 || !parse_u64(slice_of(argv[1]), &first) || !parse_u64(slice_of(argv[2]), &count)) {
        fputs("usage: cluster_simulation FIRST_SEED COUNT [verbose | without-sync | without-quorum]\n", stderr);
        return 2;
    }
    const char *mode = argc > 3 ? argv[3] : "";
    world->verbose = strcmp(mode, "verbose") == 0;
    world->ignored_sync = strcmp(mode, "without-sync") == 0 ? "journal" : NULL;
    world->skips_quorum = strcmp(mode, "without-quorum") == 0;
    randombytes_set_implementation(&seeded);
    for (uint64_t seed = first; seed < first + count; seed++) run_seed(world, seed);
    printf("%" PRIu64 " faults, %" PRIu64 " leaders, %" PRIu64 " truncations, %" PRIu64 " copies, %" PRIu64
           " repairs; %" PRIu64 " messages stored and %" PRIu64 " delivered, and none taken back\n",
           world->totals.faults, world->totals.leaders, world->totals.truncations, world->totals.copies,
           world->totals.repairs, world->totals.stored, world->totals.delivered);
    return 0;
}
