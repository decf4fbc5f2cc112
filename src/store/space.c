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

static void measure(struct store *store, bool exhausted) {
    struct disk_space space = store->disk->space(store->disk);
    store->space.free = space.free;
    store->space.checked_ms = store->env->now_ms;
    store->space.checked_at_bytes = bytes_produced(store);

    uint64_t reserve = store->options.disk_reserve ? store->options.disk_reserve : MIN(256 * MIB, space.total / 8);
    uint64_t promised = store->cache.new_bytes + store->cache.writing_bytes + store->journal.queued_bytes +
                        store->journal.filling.length + store->checkpoint.state_bytes;
    if (store->space.low) reserve += reserve / 16; /* So that it does not flap. */
    set_low(store, exhausted || space.free < reserve + promised);
}

bool space_is_low(struct store *store) {
    const struct space *space = &store->space;
    if (store->env->now_ms - space->checked_ms >= STALE_MS ||
        bytes_produced(store) - space->checked_at_bytes >= store->options.checkpoint_bytes / 256)
        measure(store, store->journal.lane.stuck || store->packs.lane.stuck);
    return space->low;
}

void space_exhausted(struct store *store) { measure(store, true); }
