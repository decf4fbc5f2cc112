/* pack.h: the files that hold blocks. One is open and takes blocks until the next checkpoint seals it; the others
 * never change. A pack is deleted once no state file that a restart could read mentions it. */
#pragma once

#include "base/map.h"
#include "store/block.h"
#include "store/lane.h"

struct pack {
    struct map_node node;
    struct link link;
    uint64_t id, size;
    uint64_t live_bytes; /* An estimate. */
    uint64_t blocks;     /* That backlogs still point at. */
    uint64_t changed_ms; /* When it last lost live bytes. */
    uint32_t emptied_epoch;
    int file;       /* For reading; opened on demand. */
    uint32_t reads; /* Under way. */
    bool opening;   /* One of them will set `file`. */
    bool read_lately;
    bool doomed;  /* Its live blocks are to be moved out. */
    bool damaged; /* It is left as it is. */
};

struct packs {
    struct map by_id;
    struct link all;
    struct pack *open;
    uint64_t next_id;
    struct link gathered; /* Blocks that have a place, and wait to be written together. */
    uint64_t gathered_from;
    size_t files_open;
    struct lane lane;
    int file;      /* The open pack. Only the lane's tasks touch this... */
    char *staging; /* ...and this. */
};

struct pack *pack_add(struct store *store, uint64_t id, uint64_t size);
struct pack *pack_find(const struct packs *packs, uint64_t id);

/* Gives the block a place in packs->open and returns its position. It is handed to cache_written once it is there. */
uint64_t packs_place(struct store *store, struct block *block);
void packs_write_gathered(struct store *store);
void packs_seal(struct store *store); /* Tasks that join the lane after this find every placed block synced. */

void packs_remove_dead(struct store *store);
uint64_t packs_dead_bytes(const struct packs *packs);
uint64_t packs_disk_bytes(const struct packs *packs);
void packs_tick(struct store *store);
void packs_free(struct store *store);
