#include "store/table.h"

#include "store/store.h"

enum { SMALL_CHUNK = 16 }; /* Most tables stay below this, so they grow a row at a time and waste none. */

struct chunk {
    struct unit unit;
    struct table *table;
    uint64_t *words;
    uint32_t skipped; /* Rows' worth of room before the first. */
    uint32_t count, capacity;
};

static struct chunk **chunks_of(const struct table *table) { return BUF_ITEMS(&table->chunks, struct chunk *); }

static size_t chunk_count(const struct table *table) { return BUF_COUNT(&table->chunks, struct chunk *); }

static size_t row_size(const struct table *table) { return table->shape->words * sizeof(uint64_t); }

static uint64_t *row_in(const struct table *table, const struct chunk *chunk, size_t row) {
    return chunk->words + (chunk->skipped + row) * table->shape->words;
}

static void *row_at(const struct table *table, struct place at) {
    return at.chunk < chunk_count(table) ? row_in(table, chunks_of(table)[at.chunk], at.row) : NULL;
}

static void save_chunk(struct unit *unit, struct store *store) {
    const struct chunk *chunk = CONTAINER_OF(unit, struct chunk, unit);
    const struct table *table = chunk->table;
    if (!table->owner || table->owner->unit.transient) return;
    unit_touch(store, &table->owner->unit);
    char *packed = mem_alloc(store->env, (size_t)chunk->count * table->shape->saved_words * VARINT_MAX), *end = packed;
    for (size_t row = 0; row < chunk->count; row++)
        for (size_t i = 0; i < table->shape->saved_words; i++) end = varint_put(end, row_in(table, chunk, row)[i]);
    store_save(store, table->owner->id,
               RECORD(RECORD_ROWS, {table->shape->tag, chunk->count, table->shape->saved_words},
                      {slice_between(packed, end)}));
    mem_free(store->env, packed);
}

static const struct unit_class chunk_class = {.save = save_chunk};

static struct chunk *new_chunk(struct table *table, size_t capacity) {
    struct chunk *chunk = mem_alloc(table->store->env, sizeof *chunk);
    *chunk = (struct chunk){.table = table, .capacity = (uint32_t)capacity};
    chunk->words = mem_alloc(table->store->env, capacity * row_size(table));
    unit_begin(table->store, &chunk->unit, &chunk_class);
    return chunk;
}

static void free_chunk(struct table *table, struct chunk *chunk) {
    unit_end(table->store, &chunk->unit);
    mem_free(table->store->env, chunk->words);
    mem_free(table->store->env, chunk);
}

static void resize_chunk(struct table *table, struct chunk *chunk, uint32_t capacity) {
    memmove(chunk->words, row_in(table, chunk, 0), chunk->count * row_size(table));
    chunk->words = mem_resize(table->store->env, chunk->words, capacity * row_size(table));
    chunk->skipped = 0;
    chunk->capacity = capacity;
}

static void insert_chunk(struct table *table, size_t index, struct chunk *chunk) {
    buf_open_gap(table->store->env, &table->chunks, index * sizeof(void *), sizeof(void *));
    chunks_of(table)[index] = chunk;
}

static void remove_chunk(struct table *table, size_t index) {
    free_chunk(table, chunks_of(table)[index]);
    buf_close_gap(&table->chunks, index * sizeof(void *), sizeof(void *));
    if (chunk_count(table) == 0) buf_free(table->store->env, &table->chunks);
}

void table_init(struct table *table, struct store *store, const struct table_shape *shape, struct object *owner) {
    *table = (struct table){.store = store, .shape = shape, .owner = owner};
}

void table_clear(struct table *table) {
    while (chunk_count(table) > 0) remove_chunk(table, 0);
    table->rows = 0;
}

/* What is being looked for: the first row whose words come after `key`, or also equal it if `or_equal`. */
struct probe {
    size_t word_at, word_count;
    const uint64_t *key;
    bool or_equal;
};

static bool reaches(const uint64_t *row, const struct probe *probe) {
    for (size_t i = 0; i < probe->word_count; i++)
        if (row[probe->word_at + i] != probe->key[i]) return row[probe->word_at + i] > probe->key[i];
    return probe->or_equal;
}

static struct place search(const struct table *table, const struct probe *probe) {
    struct chunk **chunks = chunks_of(table);
    size_t low = 0, high = chunk_count(table);
    if (high == 0 || reaches(row_in(table, chunks[0], 0), probe)) return (struct place){0};
    if (!reaches(row_in(table, chunks[high - 1], chunks[high - 1]->count - 1), probe)) return (struct place){high, 0};
    for (high--; low < high;) {
        size_t middle = (low + high) / 2;
        if (reaches(row_in(table, chunks[middle], chunks[middle]->count - 1), probe))
            high = middle;
        else
            low = middle + 1;
    }
    uint32_t first = 0, last = chunks[low]->count - 1;
    while (first < last) {
        uint32_t middle = (first + last) / 2;
        if (reaches(row_in(table, chunks[low], middle), probe))
            last = middle;
        else
            first = middle + 1;
    }
    return (struct place){low, first};
}

void *table_first(const struct table *table, struct place *at) { return row_at(table, *at = (struct place){0}); }

void *table_last(const struct table *table, struct place *at) {
    *at = (struct place){chunk_count(table), 0};
    return table_previous(table, at);
}

void *table_next(const struct table *table, struct place *at) {
    if (++at->row >= chunks_of(table)[at->chunk]->count) *at = (struct place){at->chunk + 1, 0};
    return row_at(table, *at);
}

void *table_previous(const struct table *table, struct place *at) {
    if (at->row == 0) {
        if (at->chunk == 0) return NULL;
        at->row = chunks_of(table)[--at->chunk]->count;
    }
    at->row--;
    return row_at(table, *at);
}

void *table_seek(const struct table *table, const void *key, struct place *at) {
    return row_at(table, *at = search(table, &(struct probe){0, table->shape->key_words, key, true}));
}

void *table_find(const struct table *table, const void *key, struct place *at) {
    const uint64_t *row = table_seek(table, key, at);
    return row && !reaches(row, &(struct probe){0, table->shape->key_words, key, false}) ? (void *)row : NULL;
}

void *table_floor(const struct table *table, size_t word_at, size_t word_count, const void *key, struct place *at) {
    *at = search(table, &(struct probe){word_at, word_count, key, false});
    return table_previous(table, at);
}

void *table_edit(struct table *table, struct place at) {
    unit_touch(table->store, &chunks_of(table)[at.chunk]->unit);
    return row_at(table, at);
}

/* Splits the full chunk at `at` and returns where that place went. After the very last row nothing moves, so a table
 * that is filled in order has full chunks. */
static struct place split(struct table *table, struct place at) {
    struct chunk *full = chunks_of(table)[at.chunk], *fresh = new_chunk(table, full->count);
    uint32_t kept = at.row == full->count ? full->count : full->count / 2;
    fresh->count = full->count - kept;
    full->count = kept;
    memcpy(fresh->words, row_in(table, full, kept), fresh->count * row_size(table));
    insert_chunk(table, at.chunk + 1, fresh);
    return at.row < kept ? at : (struct place){at.chunk + 1, at.row - kept};
}

static void *open_gap(struct table *table, struct place at) {
    if (chunk_count(table) == 0) insert_chunk(table, 0, new_chunk(table, 1));
    if (at.chunk == chunk_count(table)) at = (struct place){at.chunk - 1, chunks_of(table)[at.chunk - 1]->count};
    table_edit(table, at);
    if (chunks_of(table)[at.chunk]->count >= table->store->options.chunk_rows) at = split(table, at);

    struct chunk *chunk = chunks_of(table)[at.chunk];
    if (chunk->skipped + chunk->count == chunk->capacity)
        resize_chunk(table, chunk, chunk->count + (chunk->count < SMALL_CHUNK ? 1 : chunk->count));
    uint64_t *gap = row_in(table, chunk, at.row);
    if (at.row < chunk->count) memmove(gap + table->shape->words, gap, (chunk->count - at.row) * row_size(table));
    chunk->count++;
    table->rows++;
    return gap;
}

void *table_put(struct table *table, const void *row) {
    struct place at;
    void *slot = table_find(table, row, &at) ? table_edit(table, at) : open_gap(table, at);
    return memcpy(slot, row, row_size(table));
}

void *table_remove(struct table *table, struct place *at) {
    struct chunk *chunk = chunks_of(table)[at->chunk];
    uint64_t *row = table_edit(table, *at);
    table->rows--;
    if (--chunk->count == 0) {
        remove_chunk(table, at->chunk);
        return row_at(table, *at);
    }
    if (at->row == 0)
        chunk->skipped++;
    else
        memmove(row, row + table->shape->words, (chunk->count - at->row) * row_size(table));
    if (chunk->count < chunk->capacity / 8) resize_chunk(table, chunk, chunk->count);
    if (at->row == chunk->count) *at = (struct place){at->chunk + 1, 0};
    return row_at(table, *at);
}

/* Chunks come back in any order, but they never overlap. */
bool table_restore(struct table *table, const struct record *record) {
    uint64_t count = record->word[1], saved_words = record->word[2];
    slice packed = record->text[0];
    if (record->type != RECORD_ROWS || record->word[0] != table->shape->tag) return false;
    if (count == 0 || count > packed.len || saved_words > table->shape->saved_words) return false;

    struct chunk *chunk = new_chunk(table, count);
    memset(chunk->words, 0, count * row_size(table));
    bool sound = true;
    for (; chunk->count < count; chunk->count++)
        for (size_t i = 0; i < saved_words; i++) sound &= varint_take(&packed, &row_in(table, chunk, chunk->count)[i]);
    if (!sound) {
        free_chunk(table, chunk);
        return false;
    }
    struct place at;
    table_seek(table, chunk->words, &at);
    insert_chunk(table, at.chunk, chunk);
    table->rows += count;
    return true;
}
