/* table.h: rows of 64-bit words, sorted by their first few. A table of any size is saved one chunk at a time, as part
 * of the object that owns it. Work at either end takes constant time.
 * A row pointer or a place is good until the next insertion or removal. */
#pragma once

#include "store/object.h"

struct table_shape {
    uint8_t tag; /* Tells an object's tables apart in the state file. */
    uint8_t words, key_words;
    uint8_t saved_words; /* The words after these are zero after a restart. */
};

#define WORDS_IN(type) (sizeof(type) / sizeof(uint64_t))
#define WORD_OF(type, member) (offsetof(type, member) / sizeof(uint64_t))

struct table {
    struct store *store;
    const struct table_shape *shape;
    struct object *owner; /* NULL for a table that is never saved. */
    struct buf chunks;
    size_t rows;
};

struct place {
    size_t chunk;
    uint32_t row;
};

void table_init(struct table *table, struct store *store, const struct table_shape *shape, struct object *owner);
void table_clear(struct table *table);
bool table_restore(struct table *table, const struct record *record); /* False unless it holds this table's rows. */

/* Each of these moves *at, and returns the row there or NULL if there is none. */
void *table_first(const struct table *table, struct place *at);
void *table_last(const struct table *table, struct place *at);
void *table_next(const struct table *table, struct place *at);
void *table_previous(const struct table *table, struct place *at);              /* Works from past the end too. */
void *table_seek(const struct table *table, const void *key, struct place *at); /* The first row not below `key`. */
void *table_find(const struct table *table, const void *key, struct place *at);
void *table_remove(struct table *table, struct place *at); /* Moves to the next row. */

/* The last row whose `word_count` words from `word_at` on are not above `key`. They must rise from row to row. */
void *table_floor(const struct table *table, size_t word_at, size_t word_count, const void *key, struct place *at);

void *table_put(struct table *table, const void *row);  /* Replaces any row with that key. */
void *table_edit(struct table *table, struct place at); /* Call before changing a row; keep the rows in order. */

#define TABLE_EACH(row, at, table, type) \
    for (type *row = table_first(table, &(at)); row; row = table_next(table, &(at)))
