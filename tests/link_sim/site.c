/* site.c: a broker that lives and dies. */
#include <inttypes.h>
#include <stdio.h>

#include "world.h"

static void on_log(struct env *env, enum log_level level, const char *line) {
    struct site *site = CONTAINER_OF(env, struct site, env);
    if (site->world->verbose) printf("%" PRIu64 " %s: %s\n", site->world->now_ms, site->name, line);
    if (level != LOG_INFO && (strstr(line, "link ") || strstr(line, "dead-letters")))
        world_fail(site->world, "%s: %s", site->name, line);
}

void site_init(struct site *site, struct world *world, size_t number) {
    memset(site, 0, sizeof *site);
    site->world = world;
    site->number = number;
    site->name[0] = (char)('A' + number);
    site->env = (struct env){.now_ms = world->now_ms, .log = on_log};
    put_be((char *)site->env.hash_key, dice_next(&world->dice), 8);
    fake_workers_init(&site->workers, &world->dice);
    fake_disk_init(&site->disk, &world->dice);
    site->disk.on_call = fake_workers_interleave;
    site->disk.context = &site->workers;
}

void site_note_deed(struct site *site, uint64_t batch, uint8_t *count) {
    BUF_PUSH(&site->world->env, &site->deeds, struct deed, {batch, count});
}

static void count_committed(struct site *site) {
    struct deed *all = BUF_ITEMS(&site->deeds, struct deed), *kept = all;
    for (size_t i = 0; i < BUF_COUNT(&site->deeds, struct deed); i++) {
        if (all[i].batch > store_committed(&site->broker.store))
            *kept++ = all[i];
        else if (++*all[i].count > 1)
            world_fail(site->world, "%s got message %td twice", site->name,
                       (all[i].count - (uint8_t *)site->world->histories) / (ptrdiff_t)sizeof(struct history));
    }
    if (all) buf_commit(&site->deeds, (char *)kept);
}

void site_start(struct site *site) {
    struct world *world = site->world;
    if (site->is_up) return;
    site->env.now_ms = world->now_ms;
    broker_init(&site->broker, &site->env, &site->disk.disk, &site->workers.workers, &world->options);
    if (!store_recover(&site->broker.store, NULL)) world_fail(world, "%s", site->broker.store.fault.text);
    count_committed(site);
    buf_clear(&site->deeds);
    broker_start(&site->broker);
    network_init(&site->network, &site->broker, slice_of(site->name));
    site->is_up = true;
    clients_begin(site);
}

void site_stop(struct site *site, bool crashes) {
    if (!site->is_up) return;
    site->disk.dead |= crashes;
    site->world->totals.crashes += crashes;
    store_stop(&site->broker.store);
    site->is_up = false;
    cables_unplug(site);
    clients_end(site);
    LIST_EACH (bridge, &site->network.bridges, struct bridge, link)
        site->world->totals.crossings += bridge->in.messages;
    network_free(&site->network);
    broker_free(&site->broker);
    CHECK(site->world, site->env.memory_used == 0);
    fake_disk_revive(&site->disk, crashes && one_in(&site->world->dice, 2));
    site->disk.calls_until_death = 0;
}

void site_turn(struct site *site) {
    struct world *world = site->world;
    if (!site->is_up) return;
    site->env.now_ms = world->now_ms;
    for (uint64_t left = below(&world->dice, 16); left > 0; left--) fake_workers_run_one(&site->workers);
    for (uint64_t left = below(&world->dice, 6); left > 0; left--) fake_workers_finish_one(&site->workers);
    if (!site->disk.dead) {
        clients_settle(site);
        broker_work(&site->broker);
        count_committed(site);
    }
    world->totals.waited += site->network.depots.count > 0;
    if (site->disk.dead) site_stop(site, true);
    CHECK(world, !site->is_up || !site->broker.store.failed);
}

void site_free(struct site *site) {
    site_stop(site, false);
    fake_disk_free(&site->disk);
    buf_free(&site->world->env, &site->deeds);
}
