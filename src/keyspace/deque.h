/* deque.h: the value of a list key: byte strings in order, in chunks. Work at either end takes constant time.
 *
 * A chunk holds its elements in memory, or is a run of offsets in the list's backlog. When lists take too much memory,
 * a chunk that a push leaves behind is spilled to the backlog, where it joins the run beside it. So a long queue is a
 * few chunks at each end and one run between. Elements are never brought back: they are read, and removed, in place. */
#pragma once

#include "keyspace/collection.h"
#include "store/backlog.h"

/* A chunk's place, and the index of its first element. */
struct landmark {
    size_t chunk, index;
};

struct deque {
    struct collection value;
    struct buf chunks;
    size_t blank_chunks;     /* The state file has yet to fill them. */
    size_t held_bytes;       /* In memory. */
    struct backlog *backlog; /* NULL until it first spills. */
    struct landmark finger;  /* Near the last access. */
    struct buf landmarks;    /* More like it, where long walks have ended. Most lists have none. */
    const struct key *key;   /* NULL until it has one. */
    struct map_node node;    /* In its key's database's lists. */
};

extern const struct collection_class deque_class;

struct deque *deque_create(struct keyspace *keyspace);
void deque_insert(struct deque *deque, size_t index, slice value);
void deque_remove(struct deque *deque, size_t index, size_t count);

static inline uint64_t deque_bytes(const struct deque *deque) {
    return deque->held_bytes + (deque->backlog ? deque->backlog->bytes : 0);
}

/* deque_read.c. As with a backlog, elements must be fetched before they are read. Only the last fetch holds. */
enum read_result deque_fetch(struct deque *deque, struct reader *reader, size_t index, size_t count);
bool deque_fetch_fits(struct deque *deque, size_t index, size_t count, size_t bytes_max); /* The stored ones. */

/* Good until the next change. */
struct deque_cursor {
    const struct deque *deque;
    size_t chunk, position;
};

struct deque_cursor deque_seek(struct deque *deque, size_t index); /* Below the length. */
slice deque_value(const struct deque_cursor *cursor);
void deque_step(struct deque_cursor *cursor, bool backward); /* A cursor that leaves the deque must not be used. */

bool deque_fetch_passing(const struct deque_cursor *cursor); /* See backlog_fetch_passing. */

/* Steps past elements other than `value`, until it is at one that is, or *left, which it counts down, is 0. It fetches
 * in passing, and returns false if that fails. There must be that many elements. */
bool deque_search(struct deque_cursor *cursor, slice value, bool backward, size_t *left);

/* Effects, for the keyspace's `apply`. */
bool deque_apply_create(struct keyspace *keyspace, const struct record *record);
void deque_set_key(struct deque *deque, const struct key *key);
void deque_retire(struct deque *deque);
