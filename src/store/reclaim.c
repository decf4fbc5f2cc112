#include "store/reclaim.h"

#include "store/backlog.h"
#include "store/store.h"

enum {
    SETTLED_MS = 1500,    /* A pack that is still being drained will soon be dead, at no cost. */
    SMALL_PACKS_MAX = 32, /* More than this are gathered into one. */
    SMALL_RUN_MIN = 4,    /* Fewer small blocks than this are not worth merging. */
    RUN_MAX = 64,
    STEP_COST = 8192, /* In rows looked at. Reading a block costs as much as many. */
    BLOCK_COST = 256,
};

void reclaim_begin(struct store *store) {
    list_splice(&store->reclaim.unswept, &store->backlogs);
    store->reclaim.owner = 0;
    store->reclaim.small_older = store->reclaim.small_blocks;
    store->reclaim.sweeping = true;
}

bool reclaim_lags(const struct store *store) {
    uint64_t slack = store->options.new_bytes / 8; /* Two million, so that a burst is not slowed. */
    return store->reclaim.sweeping &&
           store->reclaim.small_blocks > SMALL_RUN_MIN * (uint64_t)store->objects.count + slack;
}

static bool is_small(const struct store *store, const struct pack *pack) {
    return pack->size < store->options.checkpoint_bytes / 16;
}

static bool can_move(const struct store *store, const struct pack *pack) {
    return pack != store->packs.open && pack->blocks > 0 && !pack->damaged;
}

void reclaim_tick(struct store *store) {
    if (store->reclaim.sweeping) return;
    size_t small_packs = 0;
    LIST_EACH (pack, &store->packs.all, struct pack, link)
        small_packs += can_move(store, pack) && is_small(store, pack);

    /* On a low disk, copy no more at once than half of the room that is left. */
    uint64_t allowance = store->space.low ? store->space.free / 2 : UINT64_MAX;
    bool wanted = store->reclaim.small_blocks > store->objects.count + store->options.chunk_rows * SMALL_RUN_MIN;
    LIST_EACH (pack, &store->packs.all, struct pack, link) {
        bool sparse = pack->live_bytes < pack->size / 2 && pack->size - pack->live_bytes > 2 * DISK_BLOCK &&
                      store->env->now_ms - pack->changed_ms >= SETTLED_MS;
        bool stray = small_packs > SMALL_PACKS_MAX && is_small(store, pack);
        pack->doomed = can_move(store, pack) && (sparse || stray) && pack->live_bytes <= allowance;
        if (pack->doomed) allowance -= pack->live_bytes;
        wanted |= pack->doomed;
    }
    if (wanted) reclaim_begin(store);
}

/* Adjacent blocks that would be better as one. */
struct run {
    uint64_t from, to;
    size_t blocks;
    bool doomed;
};

static struct run run_from(struct store *store, struct backlog *backlog, const struct block_row *row, struct place at) {
    struct run run = {.from = row->first, .to = backlog_row_end(backlog, at)};
    for (size_t bytes = 0; row && row->pack && run.blocks < RUN_MAX; row = table_next(&backlog->blocks, &at)) {
        const struct pack *pack = pack_find(&store->packs, row->pack);
        bytes += row_live_bytes(row);
        if (!pack->doomed && (pack->damaged || row->size >= small_block_bytes(store))) break;
        if (run.blocks > 0 && bytes > store->options.block_bytes) break;
        run.to = backlog_row_end(backlog, at);
        run.blocks++;
        run.doomed |= pack->doomed;
    }
    return run;
}

/* Deals with one run, or finishes the backlog. Returns what that cost. */
static size_t sweep(struct store *store, struct backlog *backlog) {
    struct reclaim *reclaim = &store->reclaim;
    if (reclaim->owner != backlog->blocks.owner->id) reclaim->next = 0;
    reclaim->owner = backlog->blocks.owner->id;
    struct place at;
    const struct block_row *row = table_seek(&backlog->blocks, &reclaim->next, &at);
    if (!row || !row->pack) {
        list_move_last(&store->backlogs, &backlog->link);
        return 8;
    }
    struct run run = run_from(store, backlog, row, at);
    size_t cost = 1 + run.blocks;
    if (run.doomed || run.blocks >= SMALL_RUN_MIN) {
        enum read_result result = backlog_fetch(backlog, &reclaim->reader, run.from, run.to, READ_HERE);
        if (result != READ_OK && reclaim->reader.awaited) return STEP_COST;
        if (result == READ_OK) backlog_repack(backlog, run.from, run.to);
        reclaim->small_blocks -= MIN(reclaim->small_blocks, run.blocks);
        reclaim->small_older -= MIN(reclaim->small_older, run.blocks);
        store->active_ms = store->env->now_ms;
        cost += BLOCK_COST * MAX(run.blocks, 4);
    }
    reader_release(store, &reclaim->reader);
    reclaim->next = run.to;
    return cost;
}

static bool may_sweep(const struct store *store) {
    return store->reclaim.sweeping && !store->reclaim.reader.awaited &&
           store->cache.writing_bytes <= store->options.new_bytes / 4 + 16 * store->options.block_bytes;
}

bool reclaim_work(struct store *store) {
    struct reclaim *reclaim = &store->reclaim;
    if (reclaim->sweeping && lane_idle(&store->packs.lane) && !may_sweep(store) && !reclaim->reader.awaited)
        packs_write_gathered(store);
    for (size_t cost = 0; cost < STEP_COST && may_sweep(store);) {
        struct backlog *backlog = LIST_FRONT(&reclaim->unswept, struct backlog, link);
        if (backlog) {
            cost += sweep(store, backlog);
        } else {
            reader_release(store, &reclaim->reader);
            reclaim->small_blocks -= reclaim->small_older;
            reclaim->sweeping = false;
        }
    }
    return may_sweep(store);
}
