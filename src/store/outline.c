#include "store/outline.h"

#include <xxhash.h>

#include "base/crc.h"
#include "store/backlog.h"
#include "store/store.h"

enum { STRETCHES_MAX = 32, ENTRIES_PER_WORD = 6 /* Of a sieve, which then errs one time in 60. */ };

struct stretch {
    uint64_t first; /* Offset. */
    uint32_t at, crc;
};

/* What a pack holds never changes, and its id is never used again. So no memo goes stale; it only goes unused. */
struct memo {
    struct map_node node;
    struct link link;
    size_t size;
};

struct outline {
    struct memo memo;
    struct stretch stretches[STRETCHES_MAX + 1]; /* The one after the last starts at the block's end. */
};

struct sieve {
    struct memo memo;
    uint64_t words[]; /* A Bloom filter, in which each payload sets four bits of one word. */
};

struct memo_name {
    uint64_t pack, position, is_sieve;
};

static struct hashed hash_of(const struct memo_name *name) {
    return (struct hashed){{(const char *)name, sizeof *name},
                           hash_id(&(uint64_t){name->pack << 32 ^ name->position}).hash};
}

static void *memo_find(struct store *store, const struct block_row *row, bool is_sieve) {
    struct outlines *outlines = &store->cache.outlines;
    struct memo *memo =
        MAP_FIND(&outlines->by_place, hash_of(&(struct memo_name){row->pack, row->position, is_sieve}), struct memo);
    if (!memo) return NULL;
    list_move_last(&outlines->all, &memo->link);
    store->active_ms = store->env->now_ms;
    return memo;
}

static void *memo_add(struct store *store, const struct block_row *row, bool is_sieve, size_t size) {
    struct outlines *outlines = &store->cache.outlines;
    struct memo *memo =
        map_add(store->env, &outlines->by_place, hash_of(&(struct memo_name){row->pack, row->position, is_sieve}), size,
                offsetof(struct memo, node));
    list_append(&outlines->all, &memo->link);
    outlines->bytes += memo->size = size;
    return memo;
}

void outline_draw(struct store *store, const struct block_row *row) {
    const struct block *block = row->resident;
    if (block->count < 2 || memo_find(store, row, false)) return;
    struct outline *outline = memo_add(store, row, false, sizeof *outline);
    struct stretch *stretch = outline->stretches;
    uint32_t step = howmany(block->count, STRETCHES_MAX);
    for (uint32_t index = 0; index < block->count; index += step)
        *stretch++ = (struct stretch){block_entry(block, index).offset, block->size - block_size_from(block, index)};
    *stretch = (struct stretch){NEVER, block->size};
    for (; stretch > outline->stretches; stretch--)
        stretch[-1].crc = crc32c(0, slice_between(block->data + stretch[-1].at, block->data + stretch->at));
}

static struct block *empty_excerpt(struct store *store, size_t size) {
    struct outlines *outlines = &store->cache.outlines;
    size_t capacity = size + size / ENTRY_SIZE_MIN * sizeof(uint32_t);
    if (!outlines->excerpt) outlines->excerpt = block_new(store->env, NULL, 0, 0, capacity);
    struct block *excerpt = outlines->excerpt;
    excerpt->end = excerpt->count = 0;
    if (excerpt->capacity < capacity) block_grow(store->env, excerpt, capacity);
    excerpt->size = (uint32_t)size;
    return excerpt;
}

/* Damage is left for the reading of the whole block to report. */
bool outline_read(struct store *store, uint64_t owner, const struct block_row *row, uint64_t from, uint64_t to) {
    const struct outline *outline = memo_find(store, row, false);
    struct pack *pack = pack_find(&store->packs, row->pack);
    if (!outline || pack->file == NO_FILE) return false;
    const struct stretch *first = outline->stretches, *end;
    while (first[1].first <= from) first++;
    for (end = first + 1; end->first < to;) end++;
    size_t size = end->at - first->at;
    if (size > MIN(row->size, store->options.block_bytes) / 2) return false;

    struct block *excerpt = empty_excerpt(store, FRAME_HEAD + size);
    slice bytes = {excerpt->data + FRAME_HEAD, size}, part = {0};
    if (store->disk->read_cached(store->disk, pack->file, excerpt->data + FRAME_HEAD, size,
                                 row->position + first->at) != (ssize_t)size)
        return false;
    for (const struct stretch *stretch = first; stretch < end; stretch++)
        if (!slice_take(&bytes, stretch[1].at - stretch->at, &part) || crc32c(0, part) != stretch->crc) return false;
    excerpt->owner = owner;
    excerpt->first = first->first;
    pack->read_lately = true;
    return block_find_entries(excerpt, (uint32_t)(size / ENTRY_SIZE_MIN));
}

struct mesh {
    size_t word;
    uint64_t bits;
};

static struct mesh mesh_for(const struct block_row *row, slice payload) {
    uint64_t hash = XXH3_64bits(payload.ptr, payload.len), bits = 0;
    for (int i = 0; i < 4; i++) bits |= UINT64_C(1) << (hash >> 6 * i & 63);
    return (struct mesh){(hash >> 32) * howmany(row->stored, ENTRIES_PER_WORD) >> 32, bits};
}

/* A search comes round to each block in turn, so pushing out older sieves would leave it none. */
void sieve_draw(struct store *store, const struct block_row *row) {
    size_t size = sizeof(struct sieve) + howmany(row->stored, ENTRIES_PER_WORD) * sizeof(uint64_t);
    if (store->cache.outlines.bytes + size > store->options.clean_bytes / 2 || memo_find(store, row, true)) return;
    struct sieve *sieve = memo_add(store, row, true, size);
    for (uint32_t index = 0; index < row->resident->count; index++) {
        struct mesh mesh = mesh_for(row, block_payload(row->resident, index));
        sieve->words[mesh.word] |= mesh.bits;
    }
}

bool sieve_rules_out(struct store *store, const struct block_row *row, slice payload) {
    const struct sieve *sieve = memo_find(store, row, true);
    if (!sieve) return false;
    struct mesh mesh = mesh_for(row, payload);
    return (sieve->words[mesh.word] & mesh.bits) != mesh.bits;
}

void outlines_shrink(struct store *store, size_t bytes) {
    struct outlines *outlines = &store->cache.outlines;
    while (outlines->bytes > bytes) {
        struct memo *memo = CONTAINER_OF(outlines->all.next, struct memo, link);
        outlines->bytes -= memo->size;
        link_remove(&memo->link);
        map_remove(store->env, &outlines->by_place, &memo->node);
        mem_free(store->env, memo);
    }
    if (outlines->bytes > 0 || !outlines->excerpt) return;
    block_free(store->env, outlines->excerpt);
    outlines->excerpt = NULL;
}
