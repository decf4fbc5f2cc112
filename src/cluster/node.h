/* node.h: one node of a cluster. libraft decides who leads and what is committed; the store's journal is its log.
 * A node opens no socket and reads no clock, so the simulation runs all of it.
 *
 * A *life* lasts from opening the store to closing it. Whatever is awkward ends it: losing the lead, batches that a new
 * leader takes back, a copy of the leader's files. The next life starts through ordinary recovery, as after a crash.
 *
 * Its owner calls node_receive for each message, and node_work once a turn. */
#pragma once

#include <raft.h>

#include "cluster/seating.h"
#include "store/file_hold.h"
#include "store/store.h"

enum { HEARTBEAT_MS = 50, STATUS_MS = 100, DOORS_MAX = 4096 };

enum opened { OPENED, OPEN_FOUND_DAMAGE, OPEN_FAILED };

struct node_host {
    struct env *env;
    struct disk *disk;
    struct workers *workers;
    struct store *store; /* Where it is while it is open. */
    enum opened (*open)(struct node_host *host, struct replica *replica, struct fault *fault);
    void (*serve)(struct node_host *host); /* From now on, and until `close`, the broker is the leader's. */
    void (*close)(struct node_host *host); /* Sends no output that is still gated. */

    /* Messages to one address arrive in order, or not at all. */
    void (*send)(struct node_host *host, const struct node_address *to, slice head, slice body);
    bool (*is_congested)(struct node_host *host, const struct node_address *to);
};

struct node_options {
    uint32_t id;
    struct seating peers; /* Whom to ask, and whom to found the cluster with. It names this node too. */
    uint64_t election_ms;
    slice doors; /* Where its clients connect. Only passed on to the others. Borrowed. */
};

/* These numbers are on the wire. */
enum standing {
    STANDING_BLANK,
    STANDING_SINGLE,    /* It holds a single broker's data, which is to become the cluster's. */
    STANDING_REPAIRING, /* It has given up its data, and waits for a copy. */
    STANDING_MEMBER,
};

/* What each node tells the others, several times a second. */
struct node_status {
    uint64_t member, leader, term;
    uint64_t last, committed;
    uint64_t copy; /* The one that it is fetching, or 0. */
    enum standing standing;
    bool serves, damaged, disk_is_low;
};

/* Another node. */
struct fellow {
    uint32_t id; /* 0: the slot is free. */
    struct node_address address;
    struct node_status status;
    uint64_t heard_ms; /* Or 0. */
    char doors[DOORS_MAX];

    /* A leader's. */
    uint64_t next, end; /* The batches that libraft wants sent to it. */
    bool owed_heartbeat;
    uint64_t short_statuses; /* In a row, that showed less than it has confirmed. */
    struct rereading *rereading;
    struct lending *lending;
};

struct node {
    struct node_host *host;
    struct env *env;
    struct node_options options;
    struct identity identity;
    enum standing standing;
    bool failed, damaged, founded, resigned;
    struct fault fault;
    struct fault complaint; /* The last that was logged. */
    struct fellow fellows[2 * NODES_MAX];
    struct seating seating;

    /* Its clock runs with the host's, but for stalls, and faster when the leader has hung up. */
    uint64_t now_ms, host_ms, status_ms, started_ms, leader_heard_ms, complained_ms;
    bool leader_hung_up;

    struct life {
        bool has_store, has_raft, leads, serves;
        bool is_over;
        uint64_t next_end; /* See struct replica. */
        struct replica replica;
        struct raft raft;
        uint64_t seating_index, barrier, looked_ms;
        uint64_t heir, heir_until_ms; /* The member that is to lead next. */
        bool heir_told;
        uint64_t written, written_ms; /* When its own disk last got on, or had nothing to do. */

        uint64_t base; /* The state file's batch. */
        struct buf terms, recovered_seatings, recent;
        uint64_t recent_first;
        size_t recent_bytes;
    } life;
    struct fetching *fetching;
    struct scrub *scrub;
    uint64_t fetch_after_ms, scrub_due_ms;
};

#define EACH_FELLOW(item, node)                                                                                      \
    for (struct fellow *item = (struct fellow *)(node)->fellows; item < (node)->fellows + COUNT_OF((node)->fellows); \
         item++)                                                                                                     \
        if (item->id)

/* If node_start fails, or `failed` is set later, `fault` says why. Call node_stop in any case. */
bool node_start(struct node *node, struct node_host *host, const struct node_options *options, uint64_t host_ms);
void node_stop(struct node *node);

uint32_t node_receive(struct node *node, slice message); /* Returns the sender's id, or 0 if it was turned away. */
void node_note_hang_up(struct node *node, uint32_t id);  /* That node's connection has ended. */
void node_note_traffic(struct node *node, uint32_t id);  /* Part of a long message has come from it. */
void node_work(struct node *node, uint64_t host_ms);     /* Between commands. It may open and close the store. */
uint64_t node_rest_ms(const struct node *node);          /* How long until node_work is due, if nothing happens. */

struct node_status node_status(const struct node *node);
const struct fellow *node_leader(const struct node *node); /* If it is another node, and serves. */
const char *node_role(const struct node *node);
const char *node_trouble(const struct node *node); /* Why no client can be served through it, or NULL. */
bool node_hears(const struct node *node, const struct fellow *fellow);
struct fellow *node_fellow(const struct node *node, uint32_t id); /* Or NULL. */

uint64_t node_confirmed(const struct node *node, const struct fellow *fellow); /* A leader knows. */

/* membership.c. On a leader that serves. A change is a record, and takes effect for good when that is committed. */
bool node_add(struct node *node, const struct chair *chair, struct fault *fault);
bool node_remove(struct node *node, uint32_t id, struct fault *fault);
bool node_transfer(struct node *node, uint32_t id /* or 0 for any */, struct fault *fault); /* Only begins it. */
bool node_resign(struct node *node); /* Call it each turn. Returns whether the lead is still on its way to another. */
