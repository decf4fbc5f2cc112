/* journal.h: every record, in order, in numbered batches. While one batch is written and synced the next fills, so
 * batches grow with the load and no timer is needed. */
#pragma once

#include "base/buf.h"
#include "store/frame.h"
#include "store/lane.h"

struct journal_file {
    uint64_t first; /* The index of its first batch. */
    uint64_t size;
    uint64_t used; /* No frame of its own lies beyond this. */
};

/* The file being written. Only the lane's tasks touch this. */
struct journal_writer {
    int file;
    uint64_t salt, position, size;
    uint64_t written, synced; /* Batch indexes. */
};

enum { SYNC_BUCKETS = 18 };

/* How long syncs took: each is counted in the first bucket whose bound it does not exceed, or else in the last. */
struct sync_times {
    uint64_t counts[SYNC_BUCKETS], total_us;
};

static inline uint64_t sync_bucket_us(size_t bucket) { return (uint64_t)50 << bucket; }

struct journal {
    uint64_t newest;    /* The last batch that has begun to fill. Output that shows state waits for this one... */
    uint64_t committed; /* ...until this has caught up. */
    uint64_t written;   /* As far as the sync mode asks. That commits it, but for a replica. */
    uint64_t term;      /* Of the last batch, and of the next. */
    uint64_t cut;       /* The last batch that takes no more records. */
    uint64_t marked;    /* The last batch that a mark vouches for. */
    uint64_t marked_ms, cut_ms;
    uint64_t cut_us, committed_us, expected_us; /* Monotonic. See store_commit_is_near. */
    unsigned brisk_run;                         /* Of batches that were cut as soon as the last was written. */
    struct frame_builder filling, idle_builder;
    size_t queued_bytes;   /* Cut, but not yet written. */
    uint64_t recent_bytes; /* Since the last checkpoint began: what a restart would replay. */
    struct buf files;      /* Of struct journal_file, oldest first. */
    uint64_t spare_size;   /* 0 if there is no spare file. */
    struct file_name name; /* Of the file that the next batch goes to. */
    struct lane lane;
    struct journal_writer writer;
};

/* Returns the index of the batch that is filling, which will now be written even if it stays empty. */
static inline uint64_t journal_begin_batch(struct journal *journal) { return journal->newest = journal->cut + 1; }

void journal_cut(struct store *store);              /* Between commands only. */
void journal_copy(struct store *store, slice body); /* Cuts a batch that was made elsewhere. */
void journal_work(struct store *store);             /* Cuts a batch if the disk is ready for one. */
void journal_tick(struct store *store);
void journal_mark(struct store *store); /* Syncs all that was cut, and says so on disk. */

/* Cuts, and goes on in a file with a new salt. With `reuse`, that is the spare file, whose blocks are already laid. */
void journal_roll(struct store *store, bool reuse);
bool journal_rolled(const struct journal *journal, uint64_t index); /* Whether the newest file starts after `index`. */

/* Gets rid of the files that nobody needs any more; with `keep_spare`, one is kept for reuse. */
void journal_retire(struct store *store, bool keep_spare);
uint64_t journal_kept_bytes(const struct store *store); /* Of files that only other replicas need. */
uint64_t journal_disk_bytes(const struct journal *journal);
void journal_free(struct store *store);
