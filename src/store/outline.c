#include "store/outline.h"

#include "base/crc.h"
#include "store/backlog.h"
#include "store/store.h"

enum { STRETCHES_MAX = 32 };

struct stretch {
    uint64_t first; /* Offset. */
    uint32_t at, crc;
};

/* What a pack holds never changes, and its id is never used again. So no outline goes stale; it only goes unused. */
struct outline {
    struct map_node node;
    struct link link;
    struct stretch stretches[STRETCHES_MAX + 1]; /* The one after the last starts at the block's end. */
};

struct pack_place {
    uint64_t pack, position;
};

static struct hashed name_of(const struct pack_place *place) {
    return (struct hashed){{(const char *)place, sizeof *place},
                           hash_id(&(uint64_t){place->pack << 32 ^ place->position}).hash};
}

void outline_draw(struct store *store, const struct block_row *row) {
    struct outlines *outlines = &store->cache.outlines;
    const struct block *block = row->resident;
    struct pack_place place = {row->pack, row->position};
    if (block->count < 2 || map_find(&outlines->by_place, name_of(&place))) return;
    struct outline *outline = MAP_ADD(store->env, &outlines->by_place, name_of(&place), struct outline);
    list_append(&outlines->all, &outline->link);
    outlines->bytes += sizeof *outline;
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
    struct outlines *outlines = &store->cache.outlines;
    struct pack_place place = {row->pack, row->position};
    struct outline *outline = MAP_FIND(&outlines->by_place, name_of(&place), struct outline);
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
    list_move_last(&outlines->all, &outline->link);
    pack->read_lately = true;
    store->active_ms = store->env->now_ms;
    return block_find_entries(excerpt, (uint32_t)(size / ENTRY_SIZE_MIN));
}

void outlines_shrink(struct store *store, size_t bytes) {
    struct outlines *outlines = &store->cache.outlines;
    for (; outlines->bytes > bytes; outlines->bytes -= sizeof(struct outline)) {
        struct outline *outline = CONTAINER_OF(outlines->all.next, struct outline, link);
        link_remove(&outline->link);
        map_remove(store->env, &outlines->by_place, &outline->node);
        mem_free(store->env, outline);
    }
    if (outlines->bytes > 0 || !outlines->excerpt) return;
    block_free(store->env, outlines->excerpt);
    outlines->excerpt = NULL;
}
