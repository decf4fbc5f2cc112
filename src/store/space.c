#include "store/space.h"

#include <inttypes.h>

#include "store/store.h"

enum { STALE_MS = 100 };

static void set_low(struct store *store, bool low) {
    if (low == store->space.low) return;
    store->space.low = low;
    store->active_ms = store->env->now_ms;
    env_log(store->env, low ? LOG_WARNING : LOG_INFO, "%" PRIu64 " MiB are free for %s: %s", store->space.free / MIB,
            store->disk->path, low ? "new messages are refused until there is more" : "new messages are taken again");
}

static uint64_t bytes_produced(const struct store *store) {
    return store->stats.journal_bytes + store->stats.pack_bytes + store->journal.filling.length;
}

/* Nothing takes more room in a frame than in memory, and each frame is written twice. */
static uint64_t space_for_state(const struct store *store) {
    const struct cache *cache = &store->cache;
    uint64_t blocks = cache->new_bytes + cache->writing_bytes + cache->clean_bytes;
    return 2 * (store->env->memory_used - MIN(blocks, store->env->memory_used));
}

static void measure(struct store *store, bool exhausted) {
    struct disk_space space = store->disk->space(store->disk);
    store->space.free = space.free;
    store->space.checked_ms = store->env->now_ms;
    store->space.checked_at_bytes = bytes_produced(store);
    store->space.checked_at_memory = store->env->memory_used;

    uint64_t reserve = store->options.disk_reserve ? store->options.disk_reserve : MIN(256 * MIB, space.total / 8);
    uint64_t unwritten = store->cache.new_bytes + store->cache.writing_bytes + store->journal.queued_bytes +
                         store->journal.filling.length;
    /* Consumers go on filling the journal, so the next checkpoint must fit, and leave room for another. A request
     * that has been received is in memory too, so this also covers its two copies, in the journal and in a pack. */
    uint64_t state = space_for_state(store);
    uint64_t freed = store->checkpoint.state_bytes + journal_disk_bytes(&store->journal);
    uint64_t promised = unwritten + 2 * state - MIN(state, freed);
    store->space.tight = space.free < reserve / 2 + state && journal_disk_bytes(&store->journal) > reserve / 4;
    if (store->space.low) reserve += reserve / 16; /* So that it does not flap. */
    set_low(store, exhausted || space.free < reserve + promised);
}

bool space_is_low(struct store *store) {
    const struct space *space = &store->space;
    uint64_t step = store->options.checkpoint_bytes / 256, memory = store->env->memory_used;
    if (store->env->now_ms - space->checked_ms >= STALE_MS || bytes_produced(store) - space->checked_at_bytes >= step ||
        memory >= space->checked_at_memory + step || (space->low && memory + step <= space->checked_at_memory))
        measure(store, store->journal.lane.stuck || store->packs.lane.stuck);
    return space->low || (store->replica && store->replica->lacks_room);
}

void space_exhausted(struct store *store) { measure(store, true); }
