/* deque.h: the value of a list key: byte strings in order, packed in chunks. Work at either end takes constant time. */
#pragma once

#include "store/object.h"

struct deque {
    struct object object;
    struct store *store;
    struct buf chunks;
    size_t length;
    struct {
        size_t chunk, index;
    } finger; /* A chunk near the last access, and the index of its first element. */
};

/* Good until the next change. */
struct deque_cursor {
    const struct deque *deque;
    size_t chunk, position;
};

extern const struct unit_class deque_class;

enum { KEYSPACE_ADD_DEQUE = RECORD_OWN_FIRST }; /* {id, chunks to come} */

struct deque *deque_create(struct store *store, struct object *keyspace);
void deque_insert(struct deque *deque, size_t index, slice value);
void deque_remove(struct deque *deque, size_t index, size_t count);

struct deque_cursor deque_seek(struct deque *deque, size_t index); /* Below the length. */
slice deque_value(const struct deque_cursor *cursor);
void deque_step(struct deque_cursor *cursor, bool backward); /* A cursor that leaves the deque must not be used. */

/* Effects, for the keyspace's `apply`. */
bool deque_apply_create(struct store *store, const struct record *record);
void deque_destroy(struct deque *deque);
