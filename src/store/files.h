/* files.h: the files in a data folder. */
#pragma once

#include "store/disk.h"

#define STATE_FILE "state"
#define NEW_STATE_FILE "state.new"
#define SPARE_JOURNAL_FILE "journal.spare"
#define IDENTITY_FILE "cluster"   /* Only in the folder of a node. */
#define JOURNAL_PREFIX "journal-" /* Then the index of its first batch. */
#define PACK_PREFIX "pack-"       /* Then its id. */

struct file_name {
    char text[FILE_NAME_MAX];
};

struct file_name file_named(const char *text);
struct file_name file_numbered(const char *prefix, uint64_t number);
bool file_number(const char *name, const char *prefix, uint64_t *number);

bool file_holds_data(const char *name); /* The state file, the journal and the packs do. */
bool files_exist(struct disk *disk);    /* Whether any of them is there. */

/* Copies them all, durably. What cannot be read becomes zeroes, for a salvage to find. */
bool files_copy(struct env *env, struct disk *from, struct disk *to, struct fault *fault);
