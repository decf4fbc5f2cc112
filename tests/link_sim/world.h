/* world.h: real brokers on fake disks, joined by cables that are slow, stall and break. */
#pragma once

#include "core/queue/receivers.h"
#include "network/bridge.h"
#include "sim/fake_disk.h"
#include "sim/fake_workers.h"
#include "sim/seed.h"

enum { SITES_MAX = 7, LINES_MAX = 14, CABLES_MAX = 64, WORKERS = 4, MESSAGES_MAX = 8192 };
enum { QUEUE_PLAIN, QUEUE_NAMED /* A subscription that is no queue's. */, QUEUE_FED /* By a channel. */, QUEUES };

#define CHECK(world, condition) ((condition) ? (void)0 : world_fail(world, "%s:%d: %s", __FILE__, __LINE__, #condition))

/* What has surely happened to a message: by a record that is committed, or in front of a listener. */
struct history {
    bool is_broadcast;
    uint8_t published, consumed;
    uint8_t kept[SITES_MAX], heard[SITES_MAX]; /* By the durable subscriber there, and by the listener. */
};

/* Something that counts once its batch is committed. */
struct deed {
    uint64_t batch;
    uint8_t *count;
};

struct worker {
    struct site *site;
    struct tray tray;
    struct receiver receiver;
    struct buf held; /* Of the tag, the message's number and the batch that it waits for. */
    bool is_there, is_durable;
};

struct site {
    struct world *world;
    size_t number;
    char name[2];
    struct env env;
    struct fake_disk disk;
    struct fake_workers workers;
    struct broker broker;
    struct network network;
    bool is_up, has_durable, listens;
    struct worker crew[WORKERS + 1]; /* The last one serves the durable subscriber. */
    struct listener listener;
    struct buf deeds;
};

/* A link, as its caller's settings have it. */
struct line {
    struct site *ends[2];
    char name[4];
    struct link_spec spec;
    bool is_cut, is_removed;
    uint64_t slowness, stalled_until_ms[2];
};

struct end {
    struct wire wire;
    struct cable *cable;
    struct site *site;
    struct buf gated, flying; /* Frames, after their batch and their length. */
    bool is_open, is_leaving, awaits_room;
};

/* One connection of a line. */
struct cable {
    struct line *line; /* NULL: it is free. */
    struct end ends[2];
};

struct world {
    uint64_t seed, now_ms;
    struct dice dice;
    struct env env;
    bool verbose, ignores_gate, has_durables;
    struct broker_options options;
    size_t site_count, line_count, message_count;
    uint64_t frame_weight; /* Small frames count as this many times their size, so that links get busy. */
    struct site sites[SITES_MAX];
    struct line lines[LINES_MAX];
    struct cable cables[CABLES_MAX];
    struct history histories[MESSAGES_MAX];
    struct {
        uint64_t messages, crossings, crashes, cuts, removals, waited;
    } totals;
};

#define world_fail(world, ...) seed_fail((world)->seed, __VA_ARGS__)

/* site.c */
void site_init(struct site *site, struct world *world, size_t number);
void site_start(struct site *site);
void site_stop(struct site *site, bool crashes);
void site_turn(struct site *site);
void site_note_deed(struct site *site, uint64_t batch, uint8_t *count);
void site_free(struct site *site);

/* cable.c */
void line_call(struct line *line); /* Unless it is connected, or cannot be. */
void line_remove(struct line *line);
void cables_turn(struct world *world);
void cables_unplug(struct site *site);

/* clients.c */
void clients_begin(struct site *site);
void clients_end(struct site *site);
void clients_act(struct site *site);    /* Publish, come and go. */
void clients_settle(struct site *site); /* Acknowledge, mostly. */
void publish(struct site *site, bool is_broadcast);
void worker_join(struct worker *worker, size_t queue, bool may_select);
void worker_leave(struct worker *worker);
void set_listening(struct site *site, bool listens);
void subscribe_durably(struct site *site);
void bind_fed_queue(struct site *site);
void unsubscribe_all(struct site *site);
