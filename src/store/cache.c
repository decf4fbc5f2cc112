#include "store/cache.h"

#include "store/backlog.h"
#include "store/store.h"

static size_t cost(const struct block *block) { return sizeof *block + block->capacity; }

void cache_opened(struct store *store, struct block *block) {
    list_append(&store->cache.open, &block->link);
    store->cache.new_bytes += cost(block);
}

void cache_grow(struct store *store, struct block *block, size_t capacity) {
    store->cache.new_bytes -= cost(block);
    block_grow(store->env, block, capacity);
    store->cache.new_bytes += cost(block);
}

void cache_filled(struct store *store, struct block *block) {
    block->state = BLOCK_FULL;
    list_move_last(&store->cache.full, &block->link);
}

void cache_writing(struct store *store, struct block *block) {
    block->state = BLOCK_WRITING;
    store->cache.new_bytes -= cost(block);
    store->cache.writing_bytes += cost(block);
}

void cache_written(struct store *store, struct block *block) {
    store->cache.writing_bytes -= cost(block);
    block->state = BLOCK_CLEAN;
    link_remove(&block->link);
    cache_drop(store, block);
}

static void unlist(struct store *store, struct block *block) {
    if (!link_listed(&block->link)) return;
    *(block->state == BLOCK_CLEAN ? &store->cache.clean_bytes : &store->cache.new_bytes) -= cost(block);
    link_remove(&block->link);
}

void cache_keep(struct store *store, struct block *block) {
    unlist(store, block);
    list_append(&store->cache.clean, &block->link);
    store->cache.clean_bytes += cost(block);
}

void cache_drop(struct store *store, struct block *block) {
    if (block->backlog) {
        struct place at;
        backlog_row(block->backlog, block->first, &at)->resident = NULL;
        if (block->backlog->recent == block) block->backlog->recent = NULL;
        block->backlog = NULL;
    }
    if (block->state == BLOCK_WRITING || block->state == BLOCK_LOADING) return;
    unlist(store, block);
    if (list_empty(&block->pins)) block_free(store->env, block);
}

void cache_shrink(struct store *store, size_t clean_bytes) {
    outlines_shrink(store, clean_bytes / 2);
    while (store->cache.clean_bytes > clean_bytes) {
        struct block *block = LIST_FRONT(&store->cache.clean, struct block, link);
        if (list_empty(&block->pins))
            cache_drop(store, block);
        else
            unlist(store, block); /* Its last reader drops it. */
    }
}

/* Full blocks go first: an open one would be stored smaller than it could have been. */
void cache_work(struct store *store) {
    struct cache *cache = &store->cache;
    cache_shrink(store, store->options.clean_bytes);
    while (cache->new_bytes > store->options.new_bytes && store->phase != STORE_INSPECTING) {
        struct block *block = LIST_FRONT(list_empty(&cache->full) ? &cache->open : &cache->full, struct block, link);
        backlog_place(block->backlog, block);
    }
}
