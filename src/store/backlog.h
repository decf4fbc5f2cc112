/* backlog.h: one topic's messages, by dense offset. Memory holds a row for each block and for each run of removed
 * messages; the messages themselves are in packs, but for the newest few.
 *
 * A message is live from its append until its removal. A range [from, to) may take in removed messages too. */
#pragma once

#include "store/cache.h"
#include "store/table.h"

/* A block covers the offsets from its first up to the next block's. It goes when none of them is live. */
struct block_row {
    uint64_t first;
    struct message_id first_id;
    uint64_t last_time_ms;
    uint64_t position;
    uint32_t pack; /* 0 until it has a place. Only the last rows lack one. */
    uint32_t size;
    uint32_t stored, spanned; /* Entries, and the messages in them. */
    uint64_t live;
    uint64_t earliest_due_ms; /* Or 0. */
    uint64_t priorities;      /* The priority_bit of each entry. */
    struct block *resident;
};

static inline uint64_t row_live_bytes(const struct block_row *row) { return row->size * row->live / row->spanned; }

static inline uint64_t priority_bit(uint8_t priority) { return UINT64_C(1) << MIN(priority, 63); }

/* A message on its way in. See struct entry. Its payload is `prefix` and then `rest`. */
struct appended {
    struct message_id id;
    uint8_t encoding, priority;
    bool delayed;
    uint32_t span, slot;
    uint64_t due_ms;
    slice prefix, rest;
    bool repeats_payload; /* Of the last record in the journal that had any bytes. */
};

struct backlog {
    struct link link;
    struct table blocks;
    struct table holes;    /* Removed ranges above `first`, none touching another. */
    uint64_t first, end;   /* The oldest live offset, or `end` if there is none; the offset that comes next. */
    uint64_t length;       /* Live messages. */
    uint64_t bytes;        /* Of all blocks. */
    uint64_t *total_bytes; /* Optional: a sum that its owner shares with others, which follows `bytes`. */
    struct message_id last_id;
    uint64_t last_time_ms;
    struct block *recent; /* The last one read from. */
    uint32_t size_hint;   /* How large its last block grew. */
};

/* The owner passes on the records that it does not know, and saves its backlog after itself. */
void backlog_init(struct backlog *backlog, struct store *store, struct object *owner);
bool backlog_apply(struct backlog *backlog, const struct record *record);
bool record_is_in_place(const struct record *record, bool in_state_file); /* Rows are only there, and changes never. */
bool backlog_record_removes(const struct record *record, uint64_t *from, uint64_t *to);
void backlog_save(struct backlog *backlog);
void backlog_free(struct backlog *backlog);

/* Changes. Each is a record. */
void backlog_append(struct backlog *backlog, const struct appended *appended);
void backlog_remove(struct backlog *backlog, uint64_t from, uint64_t to);
void backlog_set_last_id(struct backlog *backlog, struct message_id id); /* Not below any live message's. */

/* Effects, for an owner whose own records imply them. These messages have no ids or times. */
void backlog_apply_append(struct backlog *backlog, slice payload);
void backlog_apply_remove(struct backlog *backlog, uint64_t from, uint64_t to);

/* Counting, which needs no block. */
uint64_t backlog_next(const struct backlog *backlog, uint64_t offset);     /* The first live one from here, or end. */
uint64_t backlog_previous(const struct backlog *backlog, uint64_t offset); /* The last live one below; there is one. */
uint64_t backlog_run_end(const struct backlog *backlog, uint64_t offset); /* The first one after it that is not live. */
uint64_t backlog_count(const struct backlog *backlog, uint64_t from, uint64_t to);
uint64_t backlog_skip(const struct backlog *backlog, uint64_t from, uint64_t *count); /* Past *count live ones... */
uint64_t backlog_skip_back(const struct backlog *backlog, uint64_t to,
                           uint64_t *count); /* ...or as many as there are. */
uint64_t backlog_skip_bytes(const struct backlog *backlog, uint64_t from, uint64_t to, size_t bytes); /* Roughly. */

uint64_t backlog_bytes_below(const struct backlog *backlog, uint64_t offset); /* Of the blocks that end by then. */

static inline bool backlog_has(const struct backlog *backlog, uint64_t offset) {
    return offset < backlog->end && backlog_next(backlog, offset) == offset;
}

/* Reading. A command first seeks and fetches all that it needs, and gives up before any effect unless they return
 * READ_OK. What it fetched then stays in memory until the command ends. */
enum read_intent { READ_HERE, READ_ONWARD /* The next read will go on from this one. */ };

enum read_result backlog_fetch(struct backlog *backlog, struct reader *reader, uint64_t from, uint64_t to,
                               enum read_intent intent);
/* For a few anywhere, of which only a part of the block may be read. They stay until the next call, on any backlog. */
enum read_result backlog_fetch_few(struct backlog *backlog, struct reader *reader, uint64_t from, uint64_t to);
struct entry backlog_entry(struct backlog *backlog,
                           uint64_t offset); /* Live and fetched. Good until the next change. */

/* For going through any amount within one command: reads the block of a live offset in place, and lets the cache drop
 * whatever was fetched before. Returns false if it cannot be read. */
bool backlog_fetch_passing(struct backlog *backlog, uint64_t offset);
/* How many messages have another payload, from a fetched one on, up to `count` or the end of its block. All `count`
 * must be live, and none a batch. */
size_t backlog_count_unlike(struct backlog *backlog, uint64_t offset, bool downward, size_t count, slice payload);

/* The same with nothing fetched: the rest of a block that an earlier count has shown not to hold it, or else 0. */
size_t backlog_count_ruled_out(struct backlog *backlog, uint64_t offset, bool downward, size_t count, slice payload);

/* Whether it needs no fetch, being in the block that was last read from. */
static inline bool backlog_is_at_hand(const struct backlog *backlog, uint64_t offset) {
    return backlog->recent && offset >= backlog->recent->first && offset < backlog->recent->end;
}

/* Each sets *offset to the first live message that passes, or to the end. */
enum read_result backlog_seek_id(struct backlog *backlog, struct reader *reader, struct message_id lowest,
                                 uint64_t *offset);
enum read_result backlog_seek_time(struct backlog *backlog, struct reader *reader, uint64_t earliest_ms,
                                   uint64_t *offset);
/* Passes if it and all after it take no more than `bytes` in their blocks. */
enum read_result backlog_seek_size(struct backlog *backlog, struct reader *reader, uint64_t bytes, uint64_t *offset);

/* To find the live message with exactly that id, if there is one: fetch, then look. */
enum read_result backlog_fetch_id(struct backlog *backlog, struct reader *reader, struct message_id id);
bool backlog_find_fetched(const struct backlog *backlog, struct message_id id, uint64_t *offset);

/* For the rest of the store. */
struct block_row *backlog_row(const struct backlog *backlog, uint64_t offset, struct place *at); /* Or the next. */
uint64_t backlog_row_end(const struct backlog *backlog, struct place at);
bool backlog_restored(struct backlog *backlog);      /* After the state file. False, and it is emptied, if that lied. */
uint64_t holes_leave(const struct backlog *backlog); /* How many messages; NEVER if the holes make no sense. */
void backlog_place(struct backlog *backlog, struct block *block);
void backlog_repack(struct backlog *backlog, uint64_t from,
                    uint64_t to); /* Whole placed blocks, fetched, become one. */

/* The set of removed offsets; backlog_holes.c. */
extern const struct table_shape hole_shape;
void holes_add(struct backlog *backlog, uint64_t from, uint64_t to);
