/* block.h: a run of one backlog's messages in memory, laid out as it is in a pack.
 *
 *   | room for a frame head | entry | entry | ... free ... | start of entry 1: u32 | start of entry 0: u32 |
 *
 * The starts make a block searchable; they are not stored, but found again when it is read. */
#pragma once

#include "base/list.h"
#include "store/frame.h"

/* What Redis calls an entry's id. It rises with the offset, and need not be a time. */
struct message_id {
    uint64_t ms, seq;
};

#define MESSAGE_ID_MAX ((struct message_id){UINT64_MAX, UINT64_MAX})

static inline int id_compare(struct message_id a, struct message_id b) {
    return a.ms != b.ms ? (a.ms > b.ms ? 1 : -1) : (a.seq > b.seq) - (a.seq < b.seq);
}

/* Returns false, and changes nothing, at the highest id. */
static inline bool id_increment(struct message_id *id) {
    if (id_compare(*id, MESSAGE_ID_MAX) == 0) return false;
    if (++id->seq == 0) id->ms++;
    return true;
}

#define DUE_MAX (UINT64_MAX >> 8)

/* One message. A batch is stored as one entry that takes an offset and an id for each member, and is read as any of
 * them. */
struct entry {
    uint64_t offset;
    struct message_id id;
    uint64_t time_ms;      /* When it was appended. */
    uint64_t due_ms;       /* When it expires, or with `delayed` when it may be delivered; or 0. */
    uint32_t member, span; /* Its place in the batch, and the batch's size, which may be 0 for 1. */
    uint32_t slot;         /* One more than the slot of its key, or 0 if that was not worked out. */
    uint8_t priority;
    bool delayed;
    uint8_t encoding; /* Of the payload; the store does not look inside. */
    slice payload;
};

static inline uint32_t entry_span(const struct entry *entry) { return entry->span ? entry->span : 1; }

static inline struct entry entry_member(struct entry entry, uint32_t member) {
    entry.offset += (uint64_t)member - entry.member;
    entry.id.seq += (uint64_t)member - entry.member;
    entry.member = member;
    return entry;
}

enum block_state {
    BLOCK_OPEN,    /* Takes more entries. */
    BLOCK_FULL,    /* Has no place in a pack yet. */
    BLOCK_WRITING, /* Has a place. A worker may be reading it. */
    BLOCK_LOADING, /* A worker is filling it. */
    BLOCK_CLEAN,   /* A copy of what a pack holds. */
    BLOCK_DAMAGED, /* Kept only until those who asked for it have been told. */
};

struct block {
    struct link link;
    struct link pins;
    struct backlog *backlog; /* NULL once that has let go of it. */
    uint64_t owner, first;   /* The id of the backlog's object, and the first entry's offset. */
    uint64_t end;            /* The offset after its last entry. */
    char *data;
    uint32_t size; /* With the frame head. */
    uint32_t count, capacity;
    enum block_state state;
    bool was_cached, read_ahead_done;
    bool is_passed_through; /* It was read for backlog_fetch_passing alone. */
};

enum { ENTRY_SIZE_MIN = 24 };

size_t entry_room(const struct entry *entry); /* What it takes of a block's capacity. */

static inline bool block_is_readable(const struct block *block) {
    return block->state != BLOCK_LOADING && block->state != BLOCK_DAMAGED;
}

static inline size_t block_room(const struct block *block) {
    return block->capacity - block->size - block->count * sizeof(uint32_t);
}

struct block *block_new(struct env *env, struct backlog *backlog, uint64_t owner, uint64_t first, size_t capacity);
void block_grow(struct env *env, struct block *block, size_t capacity);
void block_free(struct env *env, struct block *block);

/* Needs entry_room. The payload is `prefix`, then entry->payload less that length. */
void block_add(struct block *block, const struct entry *entry, slice prefix);
struct entry block_entry(const struct block *block, uint32_t index);
slice block_payload(const struct block *block, uint32_t index);
uint32_t block_size_from(const struct block *block, uint32_t index); /* Of that entry and all after it. */

/* The index of the first entry that is not wholly below the key, or block->count. */
uint32_t block_find_offset(const struct block *block, uint64_t offset);
uint32_t block_find_id(const struct block *block, struct message_id id);

void block_seal(struct block *block); /* Fills in the frame head, which nothing else reads. */
bool block_find_entries(struct block *block, uint32_t count_max); /* In `size` bytes; whether they are just that. */
bool block_adopt(struct block *block); /* After `size` bytes were read: whether they are the `count` entries wanted. */
