/* backup.h: the layout of a backup. Numbers are little-endian.
 *
 *   | backup_head | for each file: backup_entry, then its bytes | XXH3-128 of all before it, in canonical form | */
#pragma once

#include "store/files.h"

#define BACKUP_MAGIC "weir backup 1\n"

struct backup_head {
    char magic[16];
    uint64_t taken_ms;
    uint64_t file_count;
    uint64_t size; /* Of the whole backup. */
};

struct backup_entry {
    struct file_name name; /* Filled out with zeroes. */
    uint64_t size;         /* A multiple of DISK_BLOCK. */
};
