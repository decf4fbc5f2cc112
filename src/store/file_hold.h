/* file_hold.h: keeps a running store's files still, so that another thread or machine can copy them.
 * Meanwhile no checkpoint is published, so no disk is given back: let go once store->space.tight is set. */
#pragma once

#include "base/buf.h"
#include "store/files.h"

struct store;

/* Its first `size` bytes, a multiple of DISK_BLOCK, will not change. A pack never changes at all, so it may be linked.
 */
struct held_file {
    struct file_name name;
    uint64_t size;
};

struct file_hold {
    uint64_t batch;   /* The copy has every batch up to this one: at least all that were committed at the start. */
    struct buf files; /* Of struct held_file. Empty until it is ready. */
};

void file_hold_begin(struct store *store, struct file_hold *hold);
bool file_hold_is_ready(struct store *store, struct file_hold *hold); /* If not, ask again after a job is done. */
void file_hold_end(struct store *store, struct file_hold *hold);

/* Reads whole blocks of a held file, on any thread. Returns 0 or an errno. */
int held_file_read(struct disk *disk, const struct file_name *name, char *to, size_t size, uint64_t position);
