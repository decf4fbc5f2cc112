/* replica.h: a store as one of several copies. Its journal is then the log that they share: someone else says which
 * batches are committed, and on a follower the batches come from the leader.
 *
 * A follower applies each batch at once, committed or not, since it serves nobody. A checkpoint is published only when
 * its batch is committed, so reopening the store with an `end` can always take the others back. */
#pragma once

#include "store/record.h"

struct store;

/* A record to no object: {the index of its batch} {who the members are}. It has that batch to itself. */
enum { STORE_MEMBERS = RECORD_OWN_FIRST + 1 };

struct members {
    uint64_t index;
    slice encoded;
};

struct replica {
    uint64_t end;       /* Recovery drops this batch and all after it. NEVER keeps all. */
    uint64_t keep_from; /* The journal is kept from this batch on, for those that lack it. */
    bool frozen;        /* No batch may be cut. */
    bool lacks_room;    /* Too few copies have any, so this store acts as if its own disk were low. */

    /* The journal's term and the store's members are as of that batch. */
    void (*restored)(struct replica *replica, uint64_t index); /* The state file has been read. */
    void (*replayed)(struct replica *replica, uint64_t index);
    void (*cut)(struct replica *replica, uint64_t index, slice body); /* Only for the store's own records. */
};

/* Between commands. These cut a batch, of the journal's term. */
void store_follow(struct store *store, slice body);
void store_set_members(struct store *store, slice encoded);

bool batch_members(slice body, slice *encoded); /* Whether that is what it holds. */

/* For the store's own files. */
bool store_apply_members(struct store *store, const struct record *record);
