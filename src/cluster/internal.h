/* internal.h: what the files of a node say to each other, and nodes to nodes. */
#pragma once

#include <inttypes.h>

#include "cluster/node.h"

/* A message is | cluster: varint | a record from its sender | body |. */
enum message_type {
    MESSAGE_STATUS = 1, /* {leader, term, last, committed, copy, standing, serves, damaged, low} {address, doors} */
    MESSAGE_REFUSAL,    /* {} {why} */
    MESSAGE_APPEND,     /* {term, previous index, its term, committed, the batch's term or 0 for none} batch */
    MESSAGE_APPENDED,   /* {term, rejected index, last index} */
    MESSAGE_VOTE,       /* {term, last index, its term, disrupts, is a trial} */
    MESSAGE_VOTED,      /* {term, granted, is a trial} */
    MESSAGE_TAKE_OVER,  /* {term, last index, its term} */
    MESSAGE_BEHIND,     /* {term, index, its term}: the leader's journal goes back no further. */
    MESSAGE_REBUILD,    /* {term, member} */
    MESSAGE_WANT,       /* {copy, file, position} */
    MESSAGE_PIECE,      /* {copy, file, position, the file's size, files or 0 to start afresh, term} {name} bytes */
};

struct message {
    uint64_t cluster, sender;
    struct fellow *from;
    struct record record;
    slice body;
};

static inline struct store *node_store(const struct node *node) { return node->host->store; }

/* node.c */
bool node_fail(struct node *node, const char *file, int error); /* If there is an error. Returns whether there was. */
void node_complain(struct node *node, const char *format, ...) PRINTF_LIKE(2); /* Logs it, but not over and over. */
void node_save_identity(struct node *node);
void node_give_up_data(struct node *node, const char *why);
bool life_open_store(struct node *node);
void life_begin(struct node *node);
void life_end(struct node *node);

/* fellows.c */
void fellow_send(struct node *node, const struct fellow *to, const struct record *record, slice body);
void fellows_update(struct node *node); /* After the seating has changed. */
void fellows_tell_status(struct node *node);
bool fellow_is_member(const struct node *node, const struct fellow *fellow);

/* consensus.c: the one place that steps libraft. */
void consensus_start(struct node *node);
void consensus_receive(struct node *node, const struct message *message);
void consensus_submit(struct replica *replica, uint64_t index, slice body);
void consensus_work(struct node *node);
void consensus_transfer(struct node *node, uint64_t member);
uint64_t consensus_leader(const struct node *node);
uint64_t consensus_match(const struct node *node, uint64_t member); /* The last batch that it has confirmed. */

/* log.c: the journal, as libraft's log. */
struct recovered_seating {
    uint64_t index;
    struct seating seating;
};

void log_restored(struct replica *replica, uint64_t index);
void log_replayed(struct replica *replica, uint64_t index);
void log_add(struct node *node, uint64_t index, slice body);
uint64_t log_term(const struct node *node, uint64_t index); /* 0 if this life does not know it. */
uint64_t log_first(const struct node *node);                /* The oldest batch that can still be read. */
bool log_read(struct node *node, struct fellow *reader, uint64_t index, slice *body); /* If false, try after a job. */
void log_forget_reader(struct node *node, struct fellow *reader);
void log_trim(struct node *node);
void log_free(struct node *node);

/* membership.c */
void membership_work(struct node *node);
void membership_note_status(struct node *node, struct fellow *fellow);
bool membership_allows_serving(const struct node *node);
void founding_work(struct node *node);

/* lending.c and fetching.c: a copy of the leader's files, at either end. */
void lending_receive(struct node *node, const struct message *message);
void lending_work(struct node *node, struct fellow *fellow);
void lending_end(struct node *node, struct fellow *fellow);
void fetching_begin(struct node *node, const struct fellow *leader);
void fetching_receive(struct node *node, const struct message *message);
void fetching_work(struct node *node);
void fetching_end(struct node *node);
uint64_t fetching_id(const struct node *node);
void folder_settle(struct node *node); /* Finishes taking a copy into use, or clears away what is left of one. */

/* scrub.c */
struct pack_check {
    struct env env; /* The worker's. */
    uint64_t pack, size, position;
    bool is_bad;
};

void pack_check_run(struct pack_check *check, struct disk *disk, uint64_t until); /* On a worker. */
bool pack_check_report(const struct pack_check *check, struct store *store);      /* Whether it has news of damage. */
void scrub_work(struct node *node);
void scrub_end(struct node *node);

/* For jobs of the node's own, which must be over before what they use is closed. */
struct errand {
    struct job job;
    struct node *node;
    bool is_out;
};

void errand_start(struct errand *errand, struct node *node, enum crew crew, void (*run)(struct job *job));
void errand_await(struct errand *errand);
