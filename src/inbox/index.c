/* index.c: from an id to its record. inbox.h gives the plan. */
#include <sodium.h>
#include <stdlib.h>

#include "inbox/inbox.h"

enum {
    BUCKET_ENTRIES = 336,      /* As many as fit a page of 4 KiB. */
    SWEPT_PER_STEP = 32 * STEP /* So a sweep lasts while a 32nd of the ids arrive, and at most a 16th are recent. */
};

/* A row of weir_inbox_buckets, whose key is the highest hash that it covers. Entries are in order of hash. */
struct __attribute__((packed)) stored_bucket {
    uint64_t through; /* It is complete up to this record. */
    uint32_t low;
    struct entry entries[];
};

struct bucket {
    const struct stored_bucket *stored;
    size_t count;
    uint32_t high;
};

struct entries {
    struct entry *items;
    size_t count, capacity;
};

uint32_t hash_of(const weir_inbox *inbox, slice id) {
    uint32_t hash[crypto_shorthash_BYTES / sizeof(uint32_t)];
    crypto_shorthash((unsigned char *)hash, (const unsigned char *)id.ptr, id.len, inbox->state.hash_key);
    return hash[0];
}

/* ---- Buckets ---- */

static status bucket_get(weir_inbox *inbox, uint32_t hash, struct bucket *bucket) {
    uint64_t high = hash;
    slice bytes;
    TRY(row_get(inbox, GET_BUCKET, "index bucket", &high, &bytes));
    const struct stored_bucket *stored = (const void *)bytes.ptr;
    if (bytes.len < sizeof *stored || hash < stored->low || hash > high)
        return FAIL(WEIR_INBOX_DAMAGED, "the index bucket for hash %u is missing", hash);
    if (stored->through < inbox->state.indexed) return FAIL(WEIR_INBOX_DAMAGED, "index bucket %lu is stale", high);
    *bucket = (struct bucket){stored, (bytes.len - sizeof *stored) / sizeof(struct entry), (uint32_t)high};
    return WEIR_INBOX_OK;
}

static status bucket_put(weir_inbox *inbox, uint32_t low, uint32_t high, const struct entry *entries, size_t count) {
    size_t size = sizeof(struct stored_bucket) + count * sizeof *entries;
    struct stored_bucket *stored = malloc(size);
    if (!stored) return OUT_OF_MEMORY();
    stored->through = inbox->state.last;
    stored->low = low;
    if (count) memcpy(stored->entries, entries, count * sizeof *entries);
    status result = row_put(inbox, PUT_BUCKET, high, stored, size);
    free(stored);
    return result;
}

static size_t first_at_least(const struct bucket *bucket, uint32_t hash) {
    size_t from = 0, to = bucket->count;
    while (from < to) {
        size_t middle = (from + to) / 2;
        if (bucket->stored->entries[middle].hash < hash)
            from = middle + 1;
        else
            to = middle;
    }
    return from;
}

status index_create(weir_inbox *inbox) { return bucket_put(inbox, 0, UINT32_MAX, NULL, 0); }

status index_check(weir_inbox *inbox) {
    struct bucket bucket;
    for (uint64_t hash = 0; hash <= UINT32_MAX; hash = bucket.high + UINT64_C(1))
        TRY(bucket_get(inbox, (uint32_t)hash, &bucket));
    return WEIR_INBOX_OK;
}

/* ---- Finding ---- */

/* Ids may share a hash, so the record decides. */
static status match(weir_inbox *inbox, uint64_t number, slice id, struct record *record) {
    if (number <= inbox->state.pruned) return WEIR_INBOX_NEW;
    TRY(record_get(inbox, number, record));
    return slice_equal(record->id, id) ? WEIR_INBOX_OK : WEIR_INBOX_NEW;
}

status index_find(weir_inbox *inbox, slice id, uint32_t hash, struct record *record) {
    status found = WEIR_INBOX_NEW;
    struct walk walk = {hash, hash};
    for (struct entry entry; found == WEIR_INBOX_NEW && recent_next(&inbox->recent, &walk, &entry);)
        found = match(inbox, entry.number, id, record);
    if (found != WEIR_INBOX_NEW) return found;

    struct bucket bucket;
    TRY(bucket_get(inbox, hash, &bucket));
    const struct entry *entries = bucket.stored->entries;
    for (size_t i = first_at_least(&bucket, hash);
         found == WEIR_INBOX_NEW && i < bucket.count && entries[i].hash == hash; i++)
        found = match(inbox, entries[i].number, id, record);
    return found;
}

/* ---- Sweeping ---- */

static status reserve(struct entries *list, size_t more) {
    if (list->items && list->count + more <= list->capacity) return WEIR_INBOX_OK;
    size_t capacity = 2 * (list->count + more) + STEP;
    struct entry *items = reallocarray(list->items, capacity, sizeof *items);
    if (!items) return OUT_OF_MEMORY();
    *list = (struct entries){items, list->count, capacity};
    return WEIR_INBOX_OK;
}

/* Appends, in order of hash, the bucket's entries that are not pruned and the recent ones that it lacks. */
static status merge(weir_inbox *inbox, const struct bucket *bucket, struct entries *fresh, struct entries *all) {
    struct walk walk = {bucket->stored->low, bucket->high, MAX(bucket->stored->through, inbox->state.pruned)};
    fresh->count = 0;
    for (struct entry entry; recent_next(&inbox->recent, &walk, &entry);) {
        TRY(reserve(fresh, 1));
        size_t at = fresh->count++; /* A walk gives them nearly in order. */
        for (; at && fresh->items[at - 1].hash > entry.hash; at--) fresh->items[at] = fresh->items[at - 1];
        fresh->items[at] = entry;
    }

    TRY(reserve(all, bucket->count + fresh->count));
    size_t taken = 0;
    for (size_t i = 0; i < bucket->count; i++) {
        struct entry old = bucket->stored->entries[i];
        while (taken < fresh->count && fresh->items[taken].hash < old.hash)
            all->items[all->count++] = fresh->items[taken++];
        if (old.number > inbox->state.pruned) all->items[all->count++] = old;
    }
    while (taken < fresh->count) all->items[all->count++] = fresh->items[taken++];
    return WEIR_INBOX_OK;
}

/* Replaces the buckets from `low` to `high` with as few, evenly filled, as hold `all`. */
static status rewrite(weir_inbox *inbox, uint32_t low, uint32_t high, const struct entries *all) {
    sqlite3_stmt *drop = query(inbox, DROP_BUCKETS, low);
    sqlite3_bind_int64(drop, 2, high);
    TRY(run(inbox, drop));

    size_t from = 0;
    while (all->count - from > BUCKET_ENTRIES) {
        size_t left = all->count - from, to = from + left / howmany(left, BUCKET_ENTRIES);
        while (to < all->count && all->items[to].hash == all->items[to - 1].hash) to++;
        if (to == all->count) break;
        uint32_t next_low = all->items[to].hash;
        TRY(bucket_put(inbox, low, next_low - 1, all->items + from, to - from));
        low = next_low;
        from = to;
    }
    return bucket_put(inbox, low, high, all->items + from, all->count - from);
}

static status sweep(weir_inbox *inbox, struct entries *fresh, struct entries *all) {
    struct state *state = &inbox->state;
    uint32_t low = state->sweep_at;
    if (low == 0) state->sweep_began = state->last;

    struct bucket bucket;
    size_t swept = 0;
    do {
        TRY(bucket_get(inbox, state->sweep_at, &bucket));
        TRY(merge(inbox, &bucket, fresh, all));
        swept += bucket.count + 1;
        state->sweep_at = bucket.high + 1; /* Wraps to 0 at the end. */
    } while (state->sweep_at && swept < SWEPT_PER_STEP);
    sqlite3_reset(inbox->queries[GET_BUCKET]);
    TRY(rewrite(inbox, low, bucket.high, all));
    if (state->sweep_at) return WEIR_INBOX_OK;

    inbox->recent.floor = state->indexed = state->sweep_began;
    return run(inbox, query(inbox, DROP_RECENT, state->indexed / STEP));
}

/* ---- Recent hashes: those of each full step are a row of weir_inbox_recent, and the rest are in the state ---- */

status index_add(weir_inbox *inbox, uint32_t hash) {
    struct state *state = &inbox->state;
    inbox->changed = true;
    TRY(recent_add(&inbox->recent, hash));
    state->hashes[state->last++ % STEP] = hash;
    if (state->last % STEP) return WEIR_INBOX_OK;

    TRY(row_put(inbox, PUT_RECENT, state->last / STEP - 1, state->hashes, sizeof state->hashes));
    struct entries fresh = {0}, all = {0};
    status result = sweep(inbox, &fresh, &all);
    free(fresh.items);
    free(all.items);
    return result;
}

static status hashes_of_step(weir_inbox *inbox, uint64_t step, uint32_t hashes[STEP]) {
    slice bytes = {(const char *)inbox->state.hashes, sizeof inbox->state.hashes};
    uint64_t found = step;
    if (step < inbox->state.last / STEP) TRY(row_get(inbox, GET_RECENT, "row of recent hashes", &found, &bytes));
    if (found != step || bytes.len != sizeof inbox->state.hashes)
        return FAIL(WEIR_INBOX_DAMAGED, "row of recent hashes %lu is missing", step);
    memcpy(hashes, bytes.ptr, bytes.len);
    return WEIR_INBOX_OK;
}

status index_catch_up(weir_inbox *inbox) {
    const struct state *state = &inbox->state;
    struct recent *recent = &inbox->recent;
    recent->floor = state->indexed;
    recent->last = MAX(recent->last, recent->floor);
    while (recent->last < state->last) {
        uint32_t hashes[STEP];
        TRY(hashes_of_step(inbox, recent->last / STEP, hashes));
        do TRY(recent_add(recent, hashes[recent->last % STEP]));
        while (recent->last % STEP && recent->last < state->last);
    }
    return WEIR_INBOX_OK;
}
