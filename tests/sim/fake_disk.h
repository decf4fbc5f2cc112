/* fake_disk.h: a disk in memory that keeps no promise it has not made. Until a sync, any sector of any write, and any
 * change of a name, may or may not survive a loss of power, in any combination. */
#pragma once

#include "base/buf.h"
#include "dice.h"
#include "store/files.h"

enum { FAKE_FILES = 512 };

struct fake_name {
    struct file_name name;
    struct fake_file *file; /* NULL: the slot is free. */
};

struct fake_disk {
    struct disk disk;
    struct dice *dice;
    struct env env;
    struct buf files; /* Of struct fake_file *: every one that is not yet freed. */
    struct fake_name names[FAKE_FILES], durable_names[FAKE_FILES];
    struct buf name_changes;
    struct fake_file *open[FAKE_FILES];

    uint64_t capacity;
    uint64_t calls_until_death; /* 0: never. A dead disk fails every call. */
    uint64_t syncs_until_failure;
    bool dead, sync_failed;
    const char *ignored_sync; /* Files with this prefix, or "folder", are not really synced. */
    void (*on_call)(void *context);
    void *context;
    uint64_t full_writes, failed_syncs;
};

void fake_disk_init(struct fake_disk *fake, struct dice *dice);
void fake_disk_free(struct fake_disk *fake);
void fake_disk_revive(struct fake_disk *fake, bool lost_power); /* Every file must have been closed. */
uint64_t fake_disk_bytes(const struct fake_disk *fake, const char *prefix);
struct file_name fake_disk_flip_bit(struct fake_disk *fake);
