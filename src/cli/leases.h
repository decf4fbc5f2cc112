/* leases.h: taking messages under leases, as `weir sub`, `weir work` and `weir bench` do. */
#pragma once

#include "cli/api.h"

enum { FETCH_MAX = 10000, GONE = 410 };

/* A fetch is never abandoned, since what it brought would be out of reach until its lease ran out. So it is short. */
enum { FETCH_WAIT_MS = 250 };

/* clang-format off */
#define TAKER_OPTIONS                                                                                  \
    {"subscription", "NAME", "take from this subscription, which is made if need be (default)", 's'},  \
    {"from", "earliest|latest", "where a new subscription starts (earliest)"},                         \
    {"count", "N", "end after so many messages", 'n'},                                                 \
    {"idle", "DURATION", "end when none has come for so long; 0 takes only what is there"},            \
    {"lease", "DURATION", "how soon messages come back if this process is killed (15s)"}
/* clang-format on */

struct taker {
    struct cli *cli;
    const char *topic;
    uint64_t lease_ms, idle_ms;
    uint64_t wanted;     /* What is left of --count. The owner lowers it. */
    uint64_t busy_at_ms; /* Idleness counts from here. */
    const char *acks;    /* A lease for the next fetch to acknowledge, which saves a sync; or NULL. */
    bool is_idle;        /* For longer than --idle, as of the latest fetch. */
};

struct lease {
    char id[40];
    uint64_t count;
    uint64_t renew_ms;
};

struct taker taker_of(struct cli *cli, const char *topic); /* Reads TAKER_OPTIONS. */

/* The messages, of which there may be none, are then in the reply. */
bool taker_fetch(struct taker *taker, const char *format, uint64_t count, uint64_t wait_ms, struct lease *lease);

/* `verb` is ack, release or reject, and `tags` such as 1,4-6, or NULL for all. */
bool lease_settle(struct taker *taker, const struct lease *lease, const char *verb, const char *tags);
bool lease_keep(struct taker *taker, struct lease *lease); /* Renews it, if that is due. */
bool lease_end_in(struct taker *taker, const struct lease *lease, uint64_t ms);
