/* deque.c: what changes a list, and saving it. */
#include "keyspace/deque_chunk.h"
#include "keyspace/keyspace.h"

enum {
    DEQUE_INSERT = RECORD_OWN_FIRST, /* {index} {value} */
    DEQUE_REMOVE,                    /* {index, count} */
    DEQUE_CHUNK,                     /* {place among the chunks, count, form, lowest offset} {elements} */
    DEQUE_SPILL,                     /* {index, count, form} */
};

enum { CHUNK_EFFORT = 16 }; /* Freeing one, beside freeing a member of a hash. */

static struct store *store_of(const struct deque *deque) { return deque->value.store; }

static struct env *env_of(const struct deque *deque) { return store_of(deque)->env; }

static void count_held(struct deque *deque, size_t added, size_t removed) {
    deque->held_bytes += added - removed;
    deque->value.keyspace->list_bytes += added - removed;
}

static struct backlog *backlog_of(struct deque *deque) {
    if (!deque->backlog) {
        deque->backlog = mem_alloc(env_of(deque), sizeof *deque->backlog);
        backlog_init(deque->backlog, store_of(deque), &deque->value.object);
    }
    return deque->backlog;
}

static void save_chunk(struct unit *unit, struct store *store) {
    const struct chunk *chunk = CONTAINER_OF(unit, struct chunk, unit);
    struct collection *value = &chunk->deque->value;
    if (!collection_is_wanted(value)) return;
    unit_touch(store, &value->object.unit);
    store_save(store, value->object.id,
               RECORD(DEQUE_CHUNK, {chunk->saved_place, chunk->count, chunk->form, chunk->lowest},
                      {buf_slice(&chunk->elements)}));
}

/* Those of the chunks from `place` on. */
static void shift_landmarks(struct deque *deque, size_t place, ptrdiff_t chunks, ptrdiff_t elements) {
    struct landmark *landmarks = landmarks_of(deque);
    for (size_t i = 0, count = landmark_count(deque); i < count; i++) {
        size_t if_after = 0 - (size_t)(landmarks[i].chunk >= place); /* A branch would be taken at random. */
        landmarks[i].chunk += (size_t)chunks & if_after;
        landmarks[i].index += (size_t)elements & if_after;
    }
}

static struct chunk *add_chunk(struct deque *deque, size_t place) {
    static const struct unit_class chunk_class = {.save = save_chunk};
    struct chunk *chunk = mem_zalloc(env_of(deque), sizeof *chunk);
    chunk->deque = deque;
    unit_begin(store_of(deque), &chunk->unit, &chunk_class);
    shift_landmarks(deque, place, 1, 0);
    buf_open_gap(env_of(deque), &deque->chunks, place * sizeof(void *), sizeof(void *));
    return chunks_of(deque)[place] = chunk;
}

static void remove_chunk(struct deque *deque, size_t place) {
    struct chunk *chunk = chunks_of(deque)[place];
    unit_end(store_of(deque), &chunk->unit);
    count_held(deque, 0, buf_len(&chunk->elements));
    buf_free(env_of(deque), &chunk->elements);
    mem_free(env_of(deque), chunk);
    buf_close_gap(&deque->chunks, place * sizeof(void *), sizeof(void *));
    shift_landmarks(deque, place + 1, -1, 0);
    if (landmark_count(deque) > chunk_count(deque)) buf_free(env_of(deque), &deque->landmarks);
}

/* Makes `index` the start of a chunk, and returns that chunk's place. The finger is left there or just before. */
static size_t cut(struct deque *deque, size_t index) {
    struct chunk *chunk = deque_locate(deque, index);
    size_t at = index - deque->finger.index;
    if (at == 0 || at == chunk->count) return deque->finger.chunk + (at > 0);
    unit_touch(store_of(deque), &chunk->unit);
    struct chunk *rest = add_chunk(deque, deque->finger.chunk + 1);
    rest->form = chunk->form;
    rest->count = chunk->count - at;
    if (chunk->form == CHUNK_HELD) {
        size_t position = chunk_position(chunk, at);
        buf_add(env_of(deque), &rest->elements, slice_after(buf_slice(&chunk->elements), position));
        buf_close_gap(&chunk->elements, position, buf_len(&rest->elements));
    } else {
        rest->lowest = run_offset(chunk, at, rest->count);
        chunk->lowest = run_offset(chunk, 0, at);
    }
    chunk->count = at;
    return deque->finger.chunk + 1;
}

static bool has_room(const struct chunk *chunk, size_t size) {
    return chunk->form == CHUNK_HELD &&
           buf_len(&chunk->elements) + size <= store_of(chunk->deque)->options.block_bytes / 16;
}

/* Leaves the finger on a chunk that has room for `size` bytes at `index`. */
static struct chunk *chunk_with_room(struct deque *deque, size_t index, size_t size) {
    if (chunk_count(deque) == 0) return add_chunk(deque, 0);
    struct chunk *chunk = deque_locate(deque, index);
    if (has_room(chunk, size)) return chunk;
    size_t place = cut(deque, index);
    struct chunk *before = place > 0 ? chunks_of(deque)[place - 1] : NULL;
    bool joins = before && has_room(before, size);
    deque->finger.chunk = place - joins;
    deque->finger.index = index - (joins ? before->count : 0);
    return joins ? before : add_chunk(deque, place);
}

static void apply_insert(struct deque *deque, size_t index, slice value) {
    struct chunk *chunk = chunk_with_room(deque, index, value.len + FRAMING);
    unit_touch(store_of(deque), &chunk->unit);
    uint32_t length = (uint32_t)value.len;
    char *to = buf_open_gap(env_of(deque), &chunk->elements, chunk_position(chunk, index - deque->finger.index),
                            value.len + FRAMING);
    memcpy(slice_copy(mempcpy(to, &length, sizeof length), value), &length, sizeof length);
    chunk->count++;
    deque->value.length++;
    shift_landmarks(deque, deque->finger.chunk + 1, 0, 1);
    count_held(deque, value.len + FRAMING, 0);
}

/* From a run, only at one of its ends. */
static void shorten(struct deque *deque, struct chunk *chunk, size_t at, size_t count) {
    unit_touch(store_of(deque), &chunk->unit);
    if (chunk->form == CHUNK_HELD) {
        size_t from = chunk_position(chunk, at), bytes = chunk_position(chunk, at + count) - from;
        buf_close_gap(&chunk->elements, from, bytes);
        count_held(deque, 0, bytes);
    } else {
        uint64_t from = run_offset(chunk, at, count);
        backlog_apply_remove(backlog_of(deque), from, from + count);
        if (from == chunk->lowest) chunk->lowest += count;
    }
    chunk->count -= count;
    deque->value.length -= count;
}

static void apply_remove(struct deque *deque, size_t index, size_t count) {
    for (size_t taken; count > 0; count -= taken) {
        struct chunk *chunk = deque_locate(deque, index);
        size_t at = index - deque->finger.index;
        taken = MIN(count, chunk->count - at);
        if (chunk->form != CHUNK_HELD && at > 0) cut(deque, index + taken);
        deque_locate(deque, index);
        shorten(deque, chunk, at, taken);
        shift_landmarks(deque, deque->finger.chunk + 1, 0, -(ptrdiff_t)taken);
        if (chunk->count > 0) continue;
        remove_chunk(deque, deque->finger.chunk);
        if (deque->finger.chunk > 0) deque->finger.index -= chunks_of(deque)[--deque->finger.chunk]->count;
    }
}

/* The run that takes the elements whose chunks were at `place`: the one before them in its direction, or a new one. */
static struct chunk *run_for(struct deque *deque, size_t place, enum chunk_form form, uint64_t lowest) {
    size_t beside = place - (form == CHUNK_RISING);
    struct chunk *run = beside < chunk_count(deque) ? chunks_of(deque)[beside] : NULL;
    if (run && run->form == form && run->lowest + run->count == lowest) return run;
    run = add_chunk(deque, place);
    run->form = form;
    run->lowest = lowest;
    return run;
}

static bool apply_spill(struct deque *deque, size_t index, size_t count, uint64_t form) {
    if (count == 0 || (form != CHUNK_RISING && form != CHUNK_FALLING)) return false;
    size_t first = cut(deque, index), end = cut(deque, index + count);
    for (size_t place = first; place < end; place++)
        if (chunks_of(deque)[place]->form != CHUNK_HELD) return false;
    struct backlog *backlog = backlog_of(deque);
    struct deque_cursor cursor = deque_seek(deque, form == CHUNK_RISING ? index : index + count - 1);
    for (size_t left = count; left > 0; left--, deque_step(&cursor, form == CHUNK_FALLING))
        backlog_apply_append(backlog, deque_value(&cursor));
    while (end > first) remove_chunk(deque, --end);
    struct chunk *run = run_for(deque, first, (enum chunk_form)form, backlog->end - count);
    unit_touch(store_of(deque), &run->unit);
    run->count += count;
    deque->finger = (struct landmark){0};
    buf_free(env_of(deque), &deque->landmarks);
    return true;
}

static bool is_framed(slice elements, uint64_t count) {
    for (uint32_t length; count > 0 && elements.len >= FRAMING; count--) {
        memcpy(&length, elements.ptr, sizeof length);
        if (length > elements.len - FRAMING ||
            memcmp(elements.ptr + sizeof length + length, &length, sizeof length) != 0)
            break;
        elements = slice_after(elements, length + FRAMING);
    }
    return count == 0 && elements.len == 0;
}

static bool apply_chunk(struct deque *deque, const struct record *record) {
    uint64_t count = record->word[1], form = record->word[2];
    if (record->word[0] >= chunk_count(deque) || form > CHUNK_FALLING || count == 0 ||
        count > INT64_MAX - deque->value.length || record->word[3] > INT64_MAX ||
        !is_framed(record->text[0], form == CHUNK_HELD ? count : 0))
        return false;
    struct chunk *chunk = chunks_of(deque)[record->word[0]];
    if (chunk->count > 0) return false;
    deque->blank_chunks--;
    chunk->count = count;
    chunk->form = (enum chunk_form)form;
    chunk->lowest = record->word[3];
    if (record->text[0].len) buf_add(env_of(deque), &chunk->elements, record->text[0]);
    count_held(deque, record->text[0].len, 0);
    deque->value.length += chunk->count;
    return true;
}

/* A salvage removes the offsets of a damaged block. Going backward, what has been passed is all that moves. */
static void apply_loss(struct deque *deque, uint64_t from, uint64_t to) {
    for (size_t end = deque->value.length; end > 0;) {
        const struct chunk *chunk = deque_locate(deque, end - 1);
        uint64_t low = MAX(from, chunk->lowest), high = MIN(to, chunk->lowest + chunk->count);
        end = deque->finger.index;
        if (chunk->form == CHUNK_HELD || low >= high) continue;
        size_t at = chunk->form == CHUNK_RISING ? low - chunk->lowest : chunk->lowest + chunk->count - high;
        apply_remove(deque, end + at, high - low);
    }
}

static bool apply(struct object *object, const struct record *record) {
    struct deque *deque = CONTAINER_OF(object, struct deque, value.object);
    uint64_t index = record->word[0], count = record->word[1], from, to;
    bool is_restoring = store_of(deque)->in_state_file;
    if (deque->blank_chunks && !is_restoring) return false;
    bool within = !is_restoring && index <= deque->value.length && count <= deque->value.length - index;
    if (record->type == DEQUE_INSERT && within)
        apply_insert(deque, index, record->text[0]);
    else if (record->type == DEQUE_REMOVE && within)
        apply_remove(deque, index, count);
    else if (record->type == DEQUE_SPILL && within)
        return apply_spill(deque, index, count, record->word[2]);
    else if (record->type == DEQUE_CHUNK)
        return apply_chunk(deque, record);
    else if (backlog_record_removes(record, &from, &to))
        apply_loss(deque, from, to);
    else
        return record->type < RECORD_OWN_FIRST && backlog_apply(backlog_of(deque), record);
    return true;
}

static void save(struct unit *unit, struct store *store) {
    struct deque *deque = CONTAINER_OF(unit, struct deque, value.object.unit);
    for (size_t i = 0; i < chunk_count(deque); i++) chunks_of(deque)[i]->saved_place = (uint32_t)i;
    store_save(store, OBJECT_KEYSPACE, RECORD(KEYSPACE_ADD_DEQUE, {deque->value.object.id, chunk_count(deque)}));
    if (deque->backlog) backlog_save(deque->backlog);
}

static void describe(struct object *object, struct buf *out) {
    const struct deque *deque = CONTAINER_OF(object, struct deque, value.object);
    slice name = deque->key ? node_name(&deque->key->node) : S("without a name");
    buf_printf(env_of(deque), out, "list %.*s", SHOWN(name));
}

static bool shed(struct collection *value, size_t effort) {
    struct deque *deque = CONTAINER_OF(value, struct deque, value);
    for (; effort > 0 && chunk_count(deque) > 0; effort -= MIN(effort, (size_t)CHUNK_EFFORT)) remove_chunk(deque, 0);
    if (chunk_count(deque) > 0) return false;
    buf_free(env_of(deque), &deque->chunks);
    buf_free(env_of(deque), &deque->landmarks);
    mem_free(env_of(deque), deque);
    return true;
}

static bool is_small(const struct collection *value) {
    return chunk_count(CONTAINER_OF(value, const struct deque, value)) <= 8;
}

const struct collection_class deque_class = {{.save = save, .apply = apply, .describe = describe}, shed, is_small};

bool deque_apply_create(struct keyspace *keyspace, const struct record *record) {
    const struct store *store = &keyspace->broker->store;
    if (record->word[1] > (store->in_state_file ? store->checkpoint.state_bytes : 0)) return false;
    struct deque *deque = collection_begin(keyspace, &deque_class, record->word[0], sizeof *deque);
    if (!deque) return false;
    while (deque->blank_chunks < record->word[1]) add_chunk(deque, deque->blank_chunks++);
    return true;
}

void deque_set_key(struct deque *deque, const struct key *key) {
    if (deque->key) map_remove(env_of(deque), &deque->key->database->lists, &deque->node);
    deque->key = key;
    if (!key) return;
    deque->node = node_for(node_hashed(&key->node));
    map_insert(env_of(deque), &key->database->lists, &deque->node);
}

void deque_retire(struct deque *deque) {
    unit_touch(store_of(deque), &deque->value.object.unit);
    if (deque->backlog) backlog_free(deque->backlog);
    mem_free(env_of(deque), deque->backlog);
    deque_set_key(deque, NULL);
    collection_retire(&deque->value);
}

struct deque *deque_create(struct keyspace *keyspace) {
    struct store *store = &keyspace->broker->store;
    uint64_t id = object_new_id(store);
    store_change(store, &keyspace->object, RECORD(KEYSPACE_ADD_DEQUE, {id}));
    return CONTAINER_OF(object_find(store, id, NULL), struct deque, value.object);
}

static void change(struct deque *deque, const struct record *record) {
    store_change(store_of(deque), &deque->value.object, record);
}

/* Lists share as much memory as new blocks may have, and beyond that each keeps a little. */
static void spill_behind(struct deque *deque, bool left) {
    const struct store_options *options = &store_of(deque)->options;
    if (deque->value.keyspace->list_bytes <= options->new_bytes || deque->held_bytes <= options->block_bytes / 4)
        return;
    const struct chunk *behind = chunks_of(deque)[left ? 1 : chunk_count(deque) - 2];
    if (behind->form != CHUNK_HELD) return;
    size_t index = left ? 1 : deque->value.length - 1 - behind->count;
    change(deque, RECORD(DEQUE_SPILL, {index, behind->count, left ? CHUNK_FALLING : CHUNK_RISING}));
}

void deque_insert(struct deque *deque, size_t index, slice value) {
    size_t chunks_before = chunk_count(deque);
    change(deque, RECORD(DEQUE_INSERT, {index}, {value}));
    if (chunk_count(deque) > chunks_before && chunks_before >= 2 && (index == 0 || index == deque->value.length - 1))
        spill_behind(deque, index == 0);
}

void deque_remove(struct deque *deque, size_t index, size_t count) {
    if (count > 0) change(deque, RECORD(DEQUE_REMOVE, {index, count}));
}
