#include "store/pack.h"

#include "store/store.h"

struct pack_write {
    struct task task;
    struct packs *packs;
    struct link blocks;
    uint64_t position;
    size_t staging_size;
};

static struct pack_write *write_of(struct task *task) { return CONTAINER_OF(task, struct pack_write, task); }

static size_t staging_size(const struct store *store) { return roundup(8 * store->options.block_bytes, DISK_BLOCK); }

struct pack *pack_add(struct store *store, uint64_t id, uint64_t size) {
    struct packs *packs = &store->packs;
    struct pack *pack = mem_alloc(store->env, sizeof *pack);
    *pack = (struct pack){.id = id, .size = size, .changed_ms = store->env->now_ms, .file = NO_FILE};
    pack->node = node_for(hash_id(&pack->id));
    map_insert(store->env, &packs->by_id, &pack->node);
    list_append(&packs->all, &pack->link);
    packs->next_id = MAX(packs->next_id, id + 1);
    return pack;
}

struct pack *pack_find(const struct packs *packs, uint64_t id) {
    return MAP_FIND(&packs->by_id, hash_id(&id), struct pack);
}

static void pack_close_file(struct store *store, struct pack *pack) {
    store->packs.files_open -= pack->file != NO_FILE;
    store_close_file(store, &pack->file);
}

static void forget(struct store *store, struct pack *pack) {
    map_remove(store->env, &store->packs.by_id, &pack->node);
    link_remove(&pack->link);
    mem_free(store->env, pack);
}

static int run_write(struct task *task, struct disk *disk) {
    struct pack_write *write = write_of(task);
    struct packs *packs = write->packs;
    int error = packs->file == NO_FILE ? disk->open(disk, task->file.text, DISK_WRITE, &packs->file) : 0;
    uint64_t position = write->position;
    size_t staged = 0;
    LIST_EACH (block, &write->blocks, struct block, link) {
        block_seal(block);
        for (slice rest = {block->data, block->size}; rest.len > 0 && !error;) {
            size_t len = MIN(rest.len, write->staging_size - staged);
            memcpy(packs->staging + staged, rest.ptr, len);
            rest = slice_after(rest, len);
            staged += len;
            if (staged < write->staging_size) break;
            error = disk->write(disk, packs->file, packs->staging, staged, position);
            position += staged;
            staged = 0;
        }
    }
    if (error || staged == 0) return error;
    size_t padded = roundup(staged, DISK_BLOCK);
    memset(packs->staging + staged, 0, padded - staged);
    return disk->write(disk, packs->file, packs->staging, padded, position);
}

static void on_written(struct task *task, struct store *store) {
    LIST_EACH (block, &write_of(task)->blocks, struct block, link) cache_written(store, block);
    mem_free(store->env, write_of(task));
}

static struct pack_write *new_write(struct store *store, int (*run)(struct task *, struct disk *)) {
    struct pack_write *write = mem_alloc(store->env, sizeof *write);
    *write = (struct pack_write){
        .task = {.run = run, .done = on_written, .file = file_numbered(PACK_PREFIX, store->packs.open->id)},
        .packs = &store->packs,
        .position = store->packs.gathered_from,
        .staging_size = staging_size(store),
    };
    list_init(&write->blocks);
    return write;
}

void packs_write_gathered(struct store *store) {
    struct packs *packs = &store->packs;
    if (list_empty(&packs->gathered)) return;
    if (!packs->staging) packs->staging = mem_aligned(store->env, DISK_BLOCK, staging_size(store));
    struct pack_write *write = new_write(store, run_write);
    list_splice(&write->blocks, &packs->gathered);
    packs->gathered_from = packs->open->size = roundup(packs->open->size, DISK_BLOCK);
    lane_submit(&packs->lane, &write->task);
}

uint64_t packs_place(struct store *store, struct block *block) {
    struct packs *packs = &store->packs;
    store->active_ms = store->env->now_ms;
    if (!packs->open) {
        packs->open = pack_add(store, packs->next_id, 0);
        packs->gathered_from = 0;
    }
    if (packs->open->size - packs->gathered_from + block->size > staging_size(store)) packs_write_gathered(store);
    uint64_t position = packs->open->size;
    packs->open->size += block->size;
    store->stats.pack_bytes += block->size;
    list_move_last(&packs->gathered, &block->link);
    return position;
}

static int run_seal(struct task *task, struct disk *disk) {
    struct packs *packs = write_of(task)->packs;
    int error = disk->sync(disk, packs->file);
    disk->close(disk, packs->file);
    packs->file = NO_FILE;
    return error;
}

void packs_seal(struct store *store) {
    if (!store->packs.open) return;
    packs_write_gathered(store);
    lane_submit(&store->packs.lane, &new_write(store, run_seal)->task);
    store->packs.open->changed_ms = store->env->now_ms;
    store->packs.open = NULL;
}

void packs_remove_dead(struct store *store) {
    struct packs *packs = &store->packs;
    LIST_EACH (pack, &packs->all, struct pack, link) {
        bool needed = pack->blocks > 0 || pack->emptied_epoch >= store->checkpoint.published_epoch;
        if (needed || pack == packs->open || pack->reads > 0 || store->file_holds > 0) continue;
        packs->files_open -= pack->file != NO_FILE;
        lane_remove_file(&store->removals, file_numbered(PACK_PREFIX, pack->id), pack->file);
        forget(store, pack);
    }
}

static uint64_t bytes_of_packs(const struct packs *packs, uint64_t blocks_max) {
    uint64_t total = 0;
    LIST_EACH (pack, &packs->all, struct pack, link)
        if (pack->blocks <= blocks_max) total += pack->size;
    return total;
}

uint64_t packs_dead_bytes(const struct packs *packs) { return bytes_of_packs(packs, 0); }

uint64_t packs_disk_bytes(const struct packs *packs) { return bytes_of_packs(packs, UINT64_MAX); }

void packs_tick(struct store *store) {
    struct packs *packs = &store->packs;
    packs_remove_dead(store);
    LIST_EACH (pack, &packs->all, struct pack, link) {
        if (!pack->read_lately && pack->reads == 0) pack_close_file(store, pack);
        pack->read_lately = false;
    }
    if (!packs->open && lane_idle(&packs->lane)) {
        mem_free(store->env, packs->staging);
        packs->staging = NULL;
    }
}

void packs_free(struct store *store) {
    struct packs *packs = &store->packs;
    LIST_EACH (block, &packs->gathered, struct block, link) cache_written(store, block);
    LIST_EACH (pack, &packs->all, struct pack, link) {
        pack_close_file(store, pack);
        forget(store, pack);
    }
    store_close_file(store, &packs->file);
    mem_free(store->env, packs->staging);
}
