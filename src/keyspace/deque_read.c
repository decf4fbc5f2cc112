/* deque_read.c: finding a list's elements, and bringing them into memory. */
#include "keyspace/deque_chunk.h"

enum { LONG_WALK = 32, LANDMARKS_MAX = 512 };

static size_t length_at(const struct chunk *chunk, size_t position) {
    uint32_t length;
    memcpy(&length, buf_slice(&chunk->elements).ptr + position, sizeof length);
    return length;
}

static size_t position_after(const struct chunk *chunk, size_t position) {
    return position + (chunk->form == CHUNK_HELD ? length_at(chunk, position) + FRAMING : 1);
}

static size_t position_before(const struct chunk *chunk, size_t position) {
    return position - (chunk->form == CHUNK_HELD ? length_at(chunk, position - sizeof(uint32_t)) + FRAMING : 1);
}

static size_t end_position(const struct chunk *chunk) {
    return chunk->form == CHUNK_HELD ? buf_len(&chunk->elements) : chunk->count;
}

size_t chunk_position(const struct chunk *chunk, size_t at) {
    if (chunk->form != CHUNK_HELD) return at;
    size_t position = 0;
    if (at <= chunk->count / 2) {
        while (at-- > 0) position = position_after(chunk, position);
        return position;
    }
    for (position = end_position(chunk); at < chunk->count; at++) position = position_before(chunk, position);
    return position;
}

static size_t distance(struct landmark from, size_t index) { return MAX(from.index, index) - MIN(from.index, index); }

static struct landmark nearest_landmark(const struct deque *deque, size_t index) {
    struct landmark nearest = deque->finger;
    size_t last = chunk_count(deque) - 1;
    if (index < nearest.index / 2)
        nearest = (struct landmark){0};
    else if (index > nearest.index && deque->value.length - index < index - nearest.index)
        nearest = (struct landmark){last, deque->value.length - chunks_of(deque)[last]->count};
    if (index - nearest.index < chunks_of(deque)[nearest.chunk]->count) return nearest;
    for (size_t i = 0; i < landmark_count(deque); i++)
        if (distance(landmarks_of(deque)[i], index) < distance(nearest, index) && landmarks_of(deque)[i].chunk <= last)
            nearest = landmarks_of(deque)[i];
    return nearest;
}

/* Each one slows every change a little, so there are about as many as a walk then takes steps. */
static void note_walk(struct deque *deque, size_t steps) {
    if (steps <= LONG_WALK + 2 * landmark_count(deque)) return;
    if (landmark_count(deque) == LANDMARKS_MAX) buf_consume(&deque->landmarks, sizeof(struct landmark));
    BUF_PUSH(deque->value.store->env, &deque->landmarks, struct landmark, deque->finger);
}

struct chunk *deque_locate(struct deque *deque, size_t index) {
    struct chunk **chunks = chunks_of(deque);
    struct landmark start = nearest_landmark(deque, index), at = start;
    while (index < at.index) at.index -= chunks[--at.chunk]->count;
    while (at.chunk + 1 < chunk_count(deque) && index >= at.index + chunks[at.chunk]->count)
        at.index += chunks[at.chunk++]->count;
    deque->finger = at;
    note_walk(deque, MAX(at.chunk, start.chunk) - MIN(at.chunk, start.chunk));
    return chunks[at.chunk];
}

enum read_result deque_fetch(struct deque *deque, struct reader *reader, size_t index, size_t count) {
    enum read_result result = READ_OK;
    if (!deque->backlog) return result;
    bool at_an_end = index == 0 || index + count == deque->value.length;
    size_t wanted = count;
    for (size_t taken; count > 0; index += taken, count -= taken) {
        const struct chunk *chunk = deque_locate(deque, index);
        size_t at = index - deque->finger.index;
        taken = MIN(count, chunk->count - at);
        if (chunk->form == CHUNK_HELD) continue;
        uint64_t from = run_offset(chunk, at, taken);
        if (taken == 1 && backlog_is_at_hand(deque->backlog, from)) continue;
        if (taken == wanted && !at_an_end) return backlog_fetch_few(deque->backlog, reader, from, from + taken);
        result = read_worse(
            result, backlog_fetch(deque->backlog, reader, from, from + taken, at_an_end ? READ_ONWARD : READ_HERE));
    }
    return result;
}

/* A block's size is shared out among its live elements. */
static uint64_t stored_bytes(struct backlog *backlog, uint64_t from, uint64_t to) {
    uint64_t bytes = 0;
    struct place at;
    for (const struct block_row *row = backlog_row(backlog, from, &at); row && row->first < to;
         row = table_next(&backlog->blocks, &at))
        bytes += row->size * (MIN(to, backlog_row_end(backlog, at)) - MAX(from, row->first)) / MAX(row->live, 1);
    return bytes;
}

bool deque_fetch_fits(struct deque *deque, size_t index, size_t count, size_t bytes_max) {
    if (!deque->backlog || deque->backlog->bytes <= bytes_max) return true;
    uint64_t bytes = 0;
    for (size_t taken; count > 0 && bytes <= bytes_max; index += taken, count -= taken) {
        const struct chunk *chunk = deque_locate(deque, index);
        size_t at = index - deque->finger.index;
        taken = MIN(count, chunk->count - at);
        uint64_t from = run_offset(chunk, at, taken);
        if (chunk->form != CHUNK_HELD) bytes += stored_bytes(deque->backlog, from, from + taken);
    }
    return bytes <= bytes_max;
}

bool deque_fetch_passing(const struct deque_cursor *cursor) {
    const struct chunk *chunk = chunks_of(cursor->deque)[cursor->chunk];
    if (chunk->form == CHUNK_HELD) return true;
    struct backlog *backlog = cursor->deque->backlog;
    uint64_t offset = run_offset(chunk, cursor->position, 1);
    return backlog_is_at_hand(backlog, offset) || backlog_fetch_passing(backlog, offset);
}

struct deque_cursor deque_seek(struct deque *deque, size_t index) {
    const struct chunk *chunk = deque_locate(deque, index);
    return (struct deque_cursor){deque, deque->finger.chunk, chunk_position(chunk, index - deque->finger.index)};
}

slice deque_value(const struct deque_cursor *cursor) {
    const struct chunk *chunk = chunks_of(cursor->deque)[cursor->chunk];
    if (chunk->form != CHUNK_HELD)
        return backlog_entry(cursor->deque->backlog, run_offset(chunk, cursor->position, 1)).payload;
    return (slice){buf_slice(&chunk->elements).ptr + cursor->position + sizeof(uint32_t),
                   length_at(chunk, cursor->position)};
}

void deque_step(struct deque_cursor *cursor, bool backward) {
    struct chunk **chunks = chunks_of(cursor->deque);
    if (backward) {
        if (cursor->position == 0 && cursor->chunk == 0) return;
        if (cursor->position == 0) cursor->position = end_position(chunks[--cursor->chunk]);
        cursor->position = position_before(chunks[cursor->chunk], cursor->position);
        return;
    }
    cursor->position = position_after(chunks[cursor->chunk], cursor->position);
    if (cursor->position == end_position(chunks[cursor->chunk]))
        *cursor = (struct deque_cursor){cursor->deque, cursor->chunk + 1, 0};
}

/* Counts the elements from the cursor on that are not `value`, as far as one block shows. False if that is damaged. */
static bool count_unlike_in_run(const struct deque_cursor *cursor, slice value, bool backward, size_t *count) {
    const struct chunk *run = chunks_of(cursor->deque)[cursor->chunk];
    struct backlog *backlog = cursor->deque->backlog;
    uint64_t offset = run_offset(run, cursor->position, 1);
    size_t most = MIN(*count, backward ? cursor->position + 1 : run->count - cursor->position);
    bool downward = backward == (run->form == CHUNK_RISING);
    if ((*count = backlog_count_ruled_out(backlog, offset, downward, most, value))) return true;
    if (!deque_fetch_passing(cursor)) return false;
    *count = backlog_count_unlike(backlog, offset, downward, most, value);
    return true;
}

bool deque_search(struct deque_cursor *cursor, slice value, bool backward, size_t *left) {
    for (size_t passed; (passed = *left) > 0; *left -= passed) {
        if (chunks_of(cursor->deque)[cursor->chunk]->form == CHUNK_HELD)
            passed = !slice_equal(deque_value(cursor), value);
        else if (!count_unlike_in_run(cursor, value, backward, &passed))
            return false;
        if (passed == 0) break;
        cursor->position += backward ? 1 - passed : passed - 1;
        deque_step(cursor, backward);
    }
    return true;
}
