/* deque_read.c: finding a list's elements, and bringing them into memory. */
#include "keyspace/deque_chunk.h"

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

/* Starts from whichever of the finger and the ends is nearest. */
struct chunk *deque_locate(struct deque *deque, size_t index) {
    struct chunk **chunks = chunks_of(deque);
    size_t chunk = deque->finger.chunk, first = deque->finger.index, last = chunk_count(deque) - 1;
    if (index < first / 2) {
        chunk = first = 0;
    } else if (index > first && deque->value.length - index < index - first) {
        chunk = last;
        first = deque->value.length - chunks[last]->count;
    }
    while (index < first) first -= chunks[--chunk]->count;
    while (chunk < last && index >= first + chunks[chunk]->count) first += chunks[chunk++]->count;
    deque->finger.chunk = chunk;
    deque->finger.index = first;
    return chunks[chunk];
}

enum read_result deque_fetch(struct deque *deque, struct reader *reader, size_t index, size_t count) {
    enum read_result result = READ_OK;
    if (!deque->backlog) return result;
    bool at_an_end = index == 0 || index + count == deque->value.length;
    for (size_t taken; count > 0; index += taken, count -= taken) {
        const struct chunk *chunk = deque_locate(deque, index);
        size_t at = index - deque->finger.index;
        taken = MIN(count, chunk->count - at);
        if (chunk->form == CHUNK_HELD) continue;
        uint64_t from = run_offset(chunk, at, taken);
        if (taken == 1 && backlog_is_at_hand(deque->backlog, from)) continue;
        result = read_worse(
            result, backlog_fetch(deque->backlog, reader, from, from + taken, at_an_end ? READ_ONWARD : READ_HERE));
    }
    return result;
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
