/* identity.h: what a node must remember besides its journal: who it is, and how it has voted. */
#pragma once

#include "store/files.h"

/* A member is one life of one node's folder. A node that loses its folder comes back as another member, so that nobody
 * counts on votes and batches that it has forgotten. */
static inline uint32_t member_node(uint64_t member) { return (uint32_t)member; }

static inline uint64_t member_new(uint32_t node) { return (random_u64() | 1) << 32 | node; }

/* These numbers are on disk. The last two are the steps of taking a copy of the leader's files into use. */
enum folder_stage { FOLDER_IN_USE, FOLDER_CLEARING, FOLDER_RENAMING };

struct identity {
    uint64_t cluster, member;
    uint64_t term, vote;
    enum folder_stage stage;
    uint64_t version; /* Counts the saves. */
};

/* These wait for the disk, and return 0 or an errno: ENOENT if there is none, EBADMSG if it is damaged. */
int identity_load(struct env *env, struct disk *disk, struct identity *identity);
int identity_save(struct env *env, struct disk *disk, struct identity *identity);
