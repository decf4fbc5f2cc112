/* backlog_read.c: finding a backlog's messages, and bringing them into memory. */
#include "store/backlog.h"
#include "store/store.h"

enum { READ_AHEAD_BLOCKS = 16 };

static enum read_result fetch_row(struct backlog *backlog, struct reader *reader, struct block_row *row) {
    return row->pack ? cache_fetch(backlog->blocks.store, reader, backlog, row) : READ_OK;
}

/* While the page cache keeps up, each block read asks for one more; when it does not, for the whole stretch. */
static void read_ahead(struct backlog *backlog, struct block *block, struct place at) {
    block->read_ahead_done = true;
    const struct block_row *row;
    for (int ahead = 1; ahead <= READ_AHEAD_BLOCKS && (row = table_next(&backlog->blocks, &at)) && row->pack; ahead++)
        if (!row->resident && (!block->was_cached || ahead == READ_AHEAD_BLOCKS))
            cache_read_ahead(backlog->blocks.store, row);
}

enum read_result backlog_fetch(struct backlog *backlog, struct reader *reader, uint64_t from, uint64_t to,
                               enum read_intent intent) {
    enum read_result result = READ_OK;
    struct place at;
    from = backlog_next(backlog, from);
    if (from >= MIN(to, backlog->end)) return result;
    for (struct block_row *row = backlog_row(backlog, from, &at); row && row->pack && row->first < to;
         row = table_next(&backlog->blocks, &at)) {
        result = read_worse(result, fetch_row(backlog, reader, row));
        if (intent == READ_ONWARD && row->resident->state != BLOCK_WRITING && !row->resident->read_ahead_done)
            read_ahead(backlog, row->resident, at);
    }
    return result;
}

enum read_result backlog_fetch_few(struct backlog *backlog, struct reader *reader, uint64_t from, uint64_t to) {
    struct store *store = backlog->blocks.store;
    uint64_t owner = backlog->blocks.owner->id;
    if (excerpt_has(store->cache.outlines.excerpt, owner, from, to)) return READ_OK;
    struct place at;
    struct block_row *row = backlog_row(backlog, from, &at);
    if (!row->pack || to > backlog_row_end(backlog, at)) return backlog_fetch(backlog, reader, from, to, READ_HERE);
    if (!row->resident && outline_read(store, owner, row, from, to)) return READ_OK;
    enum read_result result = fetch_row(backlog, reader, row);
    if (result == READ_OK && row->resident->state == BLOCK_CLEAN) outline_draw(store, row);
    return result;
}

/* Each block gives its memory to the next, which spares both the block cache and the processor's. */
bool backlog_fetch_passing(struct backlog *backlog, uint64_t offset) {
    struct store *store = backlog->blocks.store;
    struct reader reader = {.in_place = true};
    struct block *last = backlog->recent;
    if (last && last->is_passed_through && list_empty(&last->pins) && !backlog_is_at_hand(backlog, offset))
        cache_drop(store, last);
    cache_shrink(store, store->options.clean_bytes);
    bool sound = backlog_fetch(backlog, &reader, offset, offset + 1, READ_HERE) == READ_OK;
    if (sound && reader.pins) backlog_row(backlog, offset, &(struct place){0})->resident->is_passed_through = true;
    reader_release(store, &reader);
    return sound;
}

static const struct block *fetched_block(struct backlog *backlog, uint64_t offset) {
    if (backlog_is_at_hand(backlog, offset)) return backlog->recent;
    struct block *block = backlog_row(backlog, offset, &(struct place){0})->resident;
    if (block && block_is_readable(block)) return backlog->recent = block;
    block = backlog->blocks.store->cache.outlines.excerpt;
    assert(excerpt_has(block, backlog->blocks.owner->id, offset, offset + 1));
    return block;
}

struct entry backlog_entry(struct backlog *backlog, uint64_t offset) {
    const struct block *block = fetched_block(backlog, offset);
    struct entry entry = block_entry(block, block_find_offset(block, offset));
    return entry.offset == offset ? entry : entry_member(entry, (uint32_t)(offset - entry.offset));
}

size_t backlog_count_ruled_out(struct backlog *backlog, uint64_t offset, bool downward, size_t count, slice payload) {
    struct place at;
    const struct block_row *row = backlog_row(backlog, offset, &at);
    if (!row->pack || !sieve_rules_out(backlog->blocks.store, row, payload)) return 0;
    return MIN(count, downward ? offset - row->first + 1 : backlog_row_end(backlog, at) - offset);
}

size_t backlog_count_unlike(struct backlog *backlog, uint64_t offset, bool downward, size_t count, slice payload) {
    const struct block *block = fetched_block(backlog, offset);
    const struct block_row *row = backlog_row(backlog, offset, &(struct place){0});
    if (block == row->resident && block->state == BLOCK_CLEAN) sieve_draw(backlog->blocks.store, row);
    uint32_t first = block_find_offset(block, offset), passed = 0;
    count = MIN(count, downward ? first + 1 : block->count - first);
    while (passed < count && !slice_equal(block_payload(block, downward ? first - passed : first + passed), payload))
        passed++;
    return passed;
}

uint64_t backlog_skip_bytes(const struct backlog *backlog, uint64_t from, uint64_t to, size_t bytes) {
    if (backlog->bytes <= bytes) return to;
    struct place at;
    size_t total = 0;
    for (const struct block_row *row = backlog_row(backlog, backlog_next(backlog, from), &at); row && row->first < to;
         row = table_next(&backlog->blocks, &at)) {
        if (total >= bytes) return row->first;
        total += row->size;
    }
    return to;
}

/* From whichever end is nearer. */
uint64_t backlog_bytes_below(const struct backlog *backlog, uint64_t offset) {
    if (offset >= backlog->end) return backlog->bytes;
    struct place at;
    uint64_t bytes = 0;
    const struct block_row *row = backlog_row(backlog, offset, &at);
    if (row && offset > backlog->first + (backlog->end - backlog->first) / 2) {
        for (; row; row = table_next(&backlog->blocks, &at)) bytes += row->size;
        return backlog->bytes - bytes;
    }
    while (row && (row = table_previous(&backlog->blocks, &at))) bytes += row->size;
    return bytes;
}

static uint64_t live_from(const struct backlog *backlog, struct place at, const struct block *block, uint32_t index) {
    return backlog_next(backlog,
                        index < block->count ? block_entry(block, index).offset : backlog_row_end(backlog, at));
}

static struct block_row *row_for_id(const struct backlog *backlog, struct message_id id, struct place *at) {
    return table_floor(&backlog->blocks, WORD_OF(struct block_row, first_id), WORDS_IN(struct message_id), &id, at);
}

/* The first member of the block's entry that is not below the id, given that its last is not. */
static struct entry member_from(const struct block *block, uint32_t index, struct message_id id) {
    struct entry entry = block_entry(block, index);
    return id_compare(entry.id, id) < 0 ? entry_member(entry, (uint32_t)(id.seq - entry.id.seq)) : entry;
}

/* If the block that could hold the id has gone, this meets the one before, which may not be in memory. */
bool backlog_find_fetched(const struct backlog *backlog, struct message_id id, uint64_t *offset) {
    const struct block_row *row = row_for_id(backlog, id, &(struct place){0});
    if (!row || !row->resident || !block_is_readable(row->resident)) return false;
    uint32_t index = block_find_id(row->resident, id);
    if (index == row->stored) return false;
    struct entry entry = member_from(row->resident, index, id);
    if (id_compare(entry.id, id) != 0 || !backlog_has(backlog, entry.offset)) return false;
    *offset = entry.offset;
    return true;
}

enum read_result backlog_fetch_id(struct backlog *backlog, struct reader *reader, struct message_id id) {
    struct block_row *row = id_compare(id, backlog->last_id) > 0 ? NULL : row_for_id(backlog, id, &(struct place){0});
    return row ? fetch_row(backlog, reader, row) : READ_OK;
}

enum read_result backlog_seek_id(struct backlog *backlog, struct reader *reader, struct message_id lowest,
                                 uint64_t *offset) {
    *offset = backlog->end;
    if (id_compare(lowest, backlog->last_id) > 0) return READ_OK;
    struct place at;
    struct block_row *row = row_for_id(backlog, lowest, &at);
    if (!row || id_compare(row->first_id, lowest) == 0) {
        *offset = backlog_next(backlog, row ? row->first : 0);
        return READ_OK;
    }
    enum read_result result = fetch_row(backlog, reader, row);
    if (result != READ_OK) return result;
    uint32_t index = block_find_id(row->resident, lowest);
    *offset = backlog_next(backlog, index < row->stored ? member_from(row->resident, index, lowest).offset
                                                        : backlog_row_end(backlog, at));
    return READ_OK;
}

enum read_result backlog_seek_time(struct backlog *backlog, struct reader *reader, uint64_t earliest_ms,
                                   uint64_t *offset) {
    struct place at;
    bool passed_some = earliest_ms > 0 && table_floor(&backlog->blocks, WORD_OF(struct block_row, last_time_ms), 1,
                                                      &(uint64_t){earliest_ms - 1}, &at);
    struct block_row *row = passed_some ? table_next(&backlog->blocks, &at) : table_first(&backlog->blocks, &at);
    *offset = backlog->end;
    if (!row) return READ_OK;
    enum read_result result = fetch_row(backlog, reader, row);
    if (result != READ_OK) return result;
    uint32_t index = block_find_offset(row->resident, backlog->first);
    while (index < row->stored && block_entry(row->resident, index).time_ms < earliest_ms) index++;
    *offset = live_from(backlog, at, row->resident, index);
    return READ_OK;
}

enum read_result backlog_seek_size(struct backlog *backlog, struct reader *reader, uint64_t bytes, uint64_t *offset) {
    *offset = backlog->first;
    if (backlog->bytes <= bytes) return READ_OK;
    struct place at;
    struct block_row *row = table_first(&backlog->blocks, &at);
    uint64_t after = backlog->bytes - row->size;
    for (; after > bytes; after -= row->size) row = table_next(&backlog->blocks, &at);
    enum read_result result = fetch_row(backlog, reader, row);
    if (result != READ_OK) return result;
    const struct block *block = row->resident;
    uint32_t index = block_find_offset(block, backlog->first);
    while (index < block->count && after + block_size_from(block, index) > bytes) index++;
    *offset = live_from(backlog, at, block, index);
    return READ_OK;
}
