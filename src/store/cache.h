/* cache.h: the blocks that are in memory, within two budgets: one for new blocks, which go to a pack when it is
 * exceeded, and one for blocks read back. Blocks leave only between commands. */
#pragma once

#include "store/outline.h"

struct cache {
    struct link open, full, clean; /* Oldest first. */
    size_t new_bytes;              /* Open and full. */
    size_t writing_bytes, clean_bytes;
    size_t loads, read_aheads; /* Under way. */
    struct outlines outlines;  /* They may take half as much as the blocks read back. */
};

/* In rising order of how bad it is. */
enum read_result {
    READ_OK,
    READ_AGAIN,  /* A long search has paused so that others get a turn; it goes on when called again. */
    READ_LATER,  /* The reader's `resume` will be called; try again then. */
    READ_FAILED, /* A block is damaged or unreadable. The log names the file. */
};

static inline enum read_result read_worse(enum read_result a, enum read_result b) { return MAX(a, b); }

/* Someone who reads backlogs. It holds on to the blocks that had to be read for it, until reader_release. */
struct reader {
    void (*resume)(struct reader *reader); /* NULL for one that looks at `awaited` each turn. */
    bool in_place;                         /* It cannot try again later, so the broker's thread waits for the disk. */
    struct pin *pins;
    uint32_t pin_count, awaited;
};

void reader_release(struct store *store, struct reader *reader); /* Also cancels `resume`. */

void reader_narrow(struct store *store, struct reader *reader); /* Lets go of all but the blocks that it waits for. */

/* cache_load.c */
enum read_result cache_fetch(struct store *store, struct reader *reader, struct backlog *backlog,
                             struct block_row *row);
void cache_read_ahead(struct store *store, const struct block_row *row);

/* A block's life, in order. */
void cache_opened(struct store *store, struct block *block);
void cache_grow(struct store *store, struct block *block, size_t capacity);
void cache_filled(struct store *store, struct block *block);
void cache_writing(struct store *store, struct block *block);
void cache_written(struct store *store, struct block *block);
void cache_keep(struct store *store, struct block *block); /* It is clean, and was just used. */
void cache_drop(struct store *store, struct block *block); /* Freed now, or when its readers and workers are done. */

void cache_work(struct store *store); /* Gets back within the budgets. */
void cache_shrink(struct store *store, size_t clean_bytes);
