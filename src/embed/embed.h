/* embed.h: how a program's threads share one broker.
 *
 * The core wants one thread at a time, so whoever has the *turn* is that thread: a caller between turn_take and
 * turn_give, or the loop, which serves timers, the disk and any clients.
 *
 * Taking the turn for each message would be slow. So while calls come in a flood, small publishes gather in *outlets*
 * and acknowledgements in *intakes*, each under a latch. They reach the core when someone needs them there,
 * and at the latest when the loop looks, every millisecond. The turn is always taken before a latch. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <weir.h>

#include "core/queue/receivers.h"
#include "embed/latch.h"
#include "server/server.h"

enum {
    NAME_BYTES_MAX = SHORT_TEXT_MAX,
    OUTLETS = 64,
    FLOOD_CALLS_PER_MS = 256, /* Above this a flood begins, */
    EBB_MESSAGES = 16,        /* and it ends with fewer than this between two looks. */
};

#define CACHE_LINE _Alignas(64)

struct outlet {
    CACHE_LINE struct latch latch; /* Guards what follows. Changing more than the bodies also takes the turn. */
    struct bodies *bodies;         /* NULL while it is closed. */
    uint32_t room;
    uint32_t name_len;
    char name[NAME_BYTES_MAX];
    uint64_t topic_id;
    size_t flushed; /* Since the loop last looked. */
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): groups that different threads write lie apart.
struct weir {
    /* Read without the turn. */
    _Atomic uint32_t outlet_keys[OUTLETS]; /* A hash of each open one's name, or 0. */
    atomic_bool listening;
    int bell; /* Wakes the loop. */
    CACHE_LINE _Atomic uint64_t committed;
    atomic_size_t users;   /* The program, its consumers, and calls under way. The last one frees it all. */
    atomic_size_t wanting; /* Callers that wait for the turn. */

    pthread_mutex_t turn; /* Guards what follows. */
    pthread_cond_t turn_given;
    uint64_t turns_taken;
    struct env env;
    struct config config;
    struct server server;
    weir_options options;
    pthread_t loop;
    uint64_t loop_due_ms; /* Until when it sleeps; 0 if it is awake, or has been rung. */
    bool stopping;
    weir_status end; /* WEIR_OK while it runs. */
    struct fault fault;

    struct link awaiting_disk, awaiting_room; /* Of struct sleeper. */
    struct link intakes, flooded_intakes;
    uint64_t calls_ms, calls, looked_ms, last_ticket;
    size_t open_outlets;
    struct bodies *spare;
    struct buf properties, converted, headers, parts; /* For the message at hand. */
    struct outlet outlets[OUTLETS];
};

static inline struct broker *broker_of(weir *w) { return &w->server.instance.broker; }

static inline slice slice_of_bytes(weir_bytes bytes) { return (slice){bytes.data, bytes.size}; }

/* handle.c */
weir_status call_fails(weir_status status, const char *format, ...) PRINTF_LIKE(2); /* Sets weir_error. */
weir_status call_check_name(const char *what, const char *name);
weir_status call_lacks(const char *what); /* An argument is NULL. */
void handle_release(weir *w);             /* One user less. */

/* turn.c. Give the turn back whatever turn_take returns; unless that is WEIR_OK, there is no server, or no `w`. */
weir_status turn_take(weir *w);
weir_status turn_give(weir *w, weir_status status); /* Returns `status`. */
void turn_work(weir *w);                            /* Lets the core act on what was done. */
bool turn_is_flooded(weir *w);                      /* Counts a call. */
void *loop_run(void *w);

uint64_t deadline_after(int timeout_ms); /* In monotonic microseconds, or NEVER. */

static inline bool is_past(uint64_t deadline_us) { return deadline_us != NEVER && monotonic_us() >= deadline_us; }

/* These give up the turn meanwhile, and return as turn_take does. Call turn_work first. A sleep may end early.
 * The server may have been reopened by then, so find topics anew. */
weir_status sleep_in(weir *w, struct link *sleepers, uint64_t deadline_us);
weir_status sleep_for_disk(weir *w, uint64_t batch); /* Until it is committed; with 0, for one turn of the loop. */
weir_status turn_commit(weir *w);                    /* Waits until all so far is on disk. */
void wake_one(struct link *sleepers);
void wake_all(struct link *sleepers);

/* topics.c */
weir_status call_find_topic(weir *w, const char *name, struct topic **topic); /* Or makes it: see create_topics. */

/* intake.c */
void intakes_flush(weir *w, const struct topic *topic); /* Tells the core of all acknowledgements so far. */

/* publishing.c. Needs no turn. The message has been checked. False if it does not fit. */
bool bundle_add(struct bodies *bodies, const weir_message *message);

/* outlets.c */
bool outlet_take(weir *w, slice name, const weir_message *message); /* Without the turn. If false, go the slow way. */
void outlet_offer(weir *w, struct topic *topic);                    /* After publishing the slow way. */
void outlet_flush(weir *w, slice name, bool stays_open); /* If not, it has no room until the loop looks, or an offer. */
void outlets_look(weir *w, bool close_all);
