/* unpacker.h: reads a backup as its bytes come, verifies it, and may put its files in a folder. */
#pragma once

#include <xxhash.h>

#include "cli/show.h"
#include "http/backup.h"

struct unpacker {
    struct cli *cli;
    const char *name;  /* For messages. */
    struct disk *disk; /* NULL only verifies. */
    struct backup_head head;
    uint64_t taken; /* Bytes so far. */
    struct progress progress;

    enum { AT_HEAD, AT_ENTRY, IN_FILE, AT_DIGEST, AT_END } stage;
    char *part; /* What is being gathered. */
    size_t part_len;
    struct buf entries; /* Of struct backup_entry, so far. */
    uint64_t position;  /* In the last of them. */
    int file;
    XXH3_state_t *digest;
};

void unpacker_begin(struct unpacker *unpacker, struct cli *cli, const char *name, struct disk *disk);
bool unpacker_take(struct unpacker *unpacker, slice bytes);

/* Returns whether all went well and the backup was whole. Only then do the files get their names; if not, they go. */
bool unpacker_end(struct unpacker *unpacker, bool went_well);
