#include "keyspace/deque.h"

#include "store/store.h"

enum {
    DEQUE_INSERT = RECORD_OWN_FIRST, /* {index} {value} */
    DEQUE_REMOVE,                    /* {index, count} */
    DEQUE_CHUNK,                     /* {place among the chunks, count} {elements} */
};

/* An element is | length: u32 | bytes | length: u32 |, so that it can be passed in either direction. */
#define FRAMING (2 * sizeof(uint32_t))

struct chunk {
    struct unit unit;
    struct deque *deque;
    struct buf elements;
    uint32_t count;
    uint32_t saved_place; /* Its place when the deque was last saved. */
};

static struct chunk **chunks_of(const struct deque *deque) { return BUF_ITEMS(&deque->chunks, struct chunk *); }

static size_t chunk_count(const struct deque *deque) { return BUF_COUNT(&deque->chunks, struct chunk *); }

static size_t length_at(const struct chunk *chunk, size_t position) {
    uint32_t length;
    memcpy(&length, buf_slice(&chunk->elements).ptr + position, sizeof length);
    return length;
}

static size_t position_after(const struct chunk *chunk, size_t position) {
    return position + length_at(chunk, position) + FRAMING;
}

static size_t position_before(const struct chunk *chunk, size_t position) {
    return position - length_at(chunk, position - sizeof(uint32_t)) - FRAMING;
}

static size_t position_of(const struct chunk *chunk, size_t index) {
    size_t position = 0;
    if (index <= chunk->count / 2) {
        while (index-- > 0) position = position_after(chunk, position);
        return position;
    }
    for (position = buf_len(&chunk->elements); index < chunk->count; index++)
        position = position_before(chunk, position);
    return position;
}

/* Moves the finger to the chunk that holds `index`, from whichever of the finger and the ends is nearest. */
static struct chunk *locate(struct deque *deque, size_t index) {
    struct chunk **chunks = chunks_of(deque);
    size_t chunk = deque->finger.chunk, first = deque->finger.index, last = chunk_count(deque) - 1;
    if (index < first / 2) {
        chunk = first = 0;
    } else if (index > first && deque->length - index < index - first) {
        chunk = last;
        first = deque->length - chunks[last]->count;
    }
    while (index < first) first -= chunks[--chunk]->count;
    while (chunk < last && index >= first + chunks[chunk]->count) first += chunks[chunk++]->count;
    deque->finger.chunk = chunk;
    deque->finger.index = first;
    return chunks[chunk];
}

struct deque_cursor deque_seek(struct deque *deque, size_t index) {
    const struct chunk *chunk = locate(deque, index);
    return (struct deque_cursor){deque, deque->finger.chunk, position_of(chunk, index - deque->finger.index)};
}

slice deque_value(const struct deque_cursor *cursor) {
    const struct chunk *chunk = chunks_of(cursor->deque)[cursor->chunk];
    return (slice){buf_slice(&chunk->elements).ptr + cursor->position + sizeof(uint32_t),
                   length_at(chunk, cursor->position)};
}

void deque_step(struct deque_cursor *cursor, bool backward) {
    struct chunk **chunks = chunks_of(cursor->deque);
    if (backward) {
        if (cursor->position == 0 && cursor->chunk == 0) return;
        if (cursor->position == 0) cursor->position = buf_len(&chunks[--cursor->chunk]->elements);
        cursor->position = position_before(chunks[cursor->chunk], cursor->position);
        return;
    }
    cursor->position = position_after(chunks[cursor->chunk], cursor->position);
    if (cursor->position == buf_len(&chunks[cursor->chunk]->elements))
        *cursor = (struct deque_cursor){cursor->deque, cursor->chunk + 1, 0};
}

static void save_chunk(struct unit *unit, struct store *store) {
    struct chunk *chunk = CONTAINER_OF(unit, struct chunk, unit);
    unit_touch(store, &chunk->deque->object.unit);
    store_save(store, chunk->deque->object.id,
               RECORD(DEQUE_CHUNK, {chunk->saved_place, chunk->count}, {buf_slice(&chunk->elements)}));
}

static const struct unit_class chunk_class = {.save = save_chunk};

static struct chunk *add_chunk(struct deque *deque, size_t place) {
    struct chunk *chunk = mem_zalloc(deque->store->env, sizeof *chunk);
    chunk->deque = deque;
    unit_begin(deque->store, &chunk->unit, &chunk_class);
    buf_open_gap(deque->store->env, &deque->chunks, place * sizeof(void *), sizeof(void *));
    return chunks_of(deque)[place] = chunk;
}

static void remove_chunk(struct deque *deque, size_t place) {
    struct chunk *chunk = chunks_of(deque)[place];
    unit_end(deque->store, &chunk->unit);
    buf_free(deque->store->env, &chunk->elements);
    mem_free(deque->store->env, chunk);
    buf_close_gap(&deque->chunks, place * sizeof(void *), sizeof(void *));
}

/* Makes `at` of the finger's chunk the start of a new chunk. */
static void split(struct deque *deque, struct chunk *chunk, size_t at) {
    struct chunk *rest = add_chunk(deque, deque->finger.chunk + 1);
    size_t position = position_of(chunk, at);
    buf_add(deque->store->env, &rest->elements, slice_after(buf_slice(&chunk->elements), position));
    rest->count = chunk->count - (uint32_t)at;
    buf_close_gap(&chunk->elements, position, buf_len(&rest->elements));
    chunk->count = (uint32_t)at;
}

/* Leaves the finger on a chunk that has room for `size` bytes at `index`. */
static struct chunk *chunk_with_room(struct deque *deque, size_t index, size_t size) {
    size_t size_max = deque->store->options.block_bytes / 16;
    if (chunk_count(deque) == 0) return add_chunk(deque, 0);
    struct chunk *chunk = locate(deque, index);
    unit_touch(deque->store, &chunk->unit);
    size_t at = index - deque->finger.index;
    if (buf_len(&chunk->elements) + size > size_max && at > 0 && at < chunk->count) split(deque, chunk, at);
    if (buf_len(&chunk->elements) + size <= size_max) return chunk;
    deque->finger.chunk += at > 0;
    deque->finger.index = index;
    return add_chunk(deque, deque->finger.chunk);
}

static void apply_insert(struct deque *deque, size_t index, slice value) {
    struct chunk *chunk = chunk_with_room(deque, index, value.len + FRAMING);
    uint32_t length = (uint32_t)value.len;
    char *to = buf_open_gap(deque->store->env, &chunk->elements, position_of(chunk, index - deque->finger.index),
                            value.len + FRAMING);
    memcpy(slice_copy(mempcpy(to, &length, sizeof length), value), &length, sizeof length);
    chunk->count++;
    deque->length++;
}

static void apply_remove(struct deque *deque, size_t index, size_t count) {
    while (count > 0) {
        struct chunk *chunk = locate(deque, index);
        size_t at = index - deque->finger.index, taken = MIN(count, chunk->count - at);
        count -= taken;
        deque->length -= taken;
        if (taken == chunk->count) {
            remove_chunk(deque, deque->finger.chunk);
            if (deque->finger.chunk > 0) deque->finger.index -= chunks_of(deque)[--deque->finger.chunk]->count;
            continue;
        }
        unit_touch(deque->store, &chunk->unit);
        size_t from = position_of(chunk, at);
        buf_close_gap(&chunk->elements, from, position_of(chunk, at + taken) - from);
        chunk->count -= (uint32_t)taken;
    }
}

static bool apply(struct object *object, const struct record *record) {
    struct deque *deque = CONTAINER_OF(object, struct deque, object);
    uint64_t index = record->word[0], count = record->word[1];
    if (record->type == DEQUE_INSERT && index <= deque->length) {
        apply_insert(deque, index, record->text[0]);
    } else if (record->type == DEQUE_REMOVE && index <= deque->length && count <= deque->length - index) {
        apply_remove(deque, index, count);
    } else if (record->type == DEQUE_CHUNK && index < chunk_count(deque)) {
        buf_add(deque->store->env, &chunks_of(deque)[index]->elements, record->text[0]);
        chunks_of(deque)[index]->count = (uint32_t)count;
        deque->length += count;
    } else {
        return false;
    }
    return true;
}

static void save(struct unit *unit, struct store *store) {
    struct deque *deque = CONTAINER_OF(unit, struct deque, object.unit);
    for (size_t i = 0; i < chunk_count(deque); i++) chunks_of(deque)[i]->saved_place = (uint32_t)i;
    store_save(store, OBJECT_KEYSPACE, RECORD(KEYSPACE_ADD_DEQUE, {deque->object.id, chunk_count(deque)}));
}

const struct unit_class deque_class = {.save = save, .apply = apply};

bool deque_apply_create(struct store *store, const struct record *record) {
    if (!object_id_is_free(store, record->word[0])) return false;
    struct deque *deque = mem_zalloc(store->env, sizeof *deque);
    deque->store = store;
    object_begin(store, &deque->object, &deque_class, record->word[0]);
    for (size_t i = 0; i < record->word[1]; i++) add_chunk(deque, i);
    return true;
}

void deque_destroy(struct deque *deque) {
    struct store *store = deque->store;
    unit_touch(store, &deque->object.unit);
    while (chunk_count(deque) > 0) remove_chunk(deque, 0);
    object_end(store, &deque->object);
    buf_free(store->env, &deque->chunks);
    mem_free(store->env, deque);
}

struct deque *deque_create(struct store *store, struct object *keyspace) {
    uint64_t id = object_new_id(store);
    store_change(store, keyspace, RECORD(KEYSPACE_ADD_DEQUE, {id}));
    return OBJECT_FIND(store, id, &deque_class, struct deque);
}

void deque_insert(struct deque *deque, size_t index, slice value) {
    store_change(deque->store, &deque->object, RECORD(DEQUE_INSERT, {index}, {value}));
}

void deque_remove(struct deque *deque, size_t index, size_t count) {
    if (count > 0) store_change(deque->store, &deque->object, RECORD(DEQUE_REMOVE, {index, count}));
}
