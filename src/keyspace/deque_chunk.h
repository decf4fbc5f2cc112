/* deque_chunk.h: what deque.c and deque_read.c share. */
#pragma once

#include "keyspace/deque.h"

/* An element in memory is | length: u32 | bytes | length: u32 |, so that it can be passed in either direction. */
#define FRAMING (2 * sizeof(uint32_t))

/* A run's offsets rise from left to right if it was pushed on the right, and otherwise fall. These are on disk. */
enum chunk_form { CHUNK_HELD, CHUNK_RISING, CHUNK_FALLING };

struct chunk {
    struct unit unit;
    struct deque *deque;
    size_t count;
    enum chunk_form form;
    uint32_t saved_place; /* Its place when the deque was last saved. */
    struct buf elements;  /* If it is held. */
    uint64_t lowest;      /* Offset, if it is a run. */
};

static inline struct chunk **chunks_of(const struct deque *deque) { return BUF_ITEMS(&deque->chunks, struct chunk *); }

static inline size_t chunk_count(const struct deque *deque) { return BUF_COUNT(&deque->chunks, struct chunk *); }

static inline struct landmark *landmarks_of(const struct deque *deque) {
    return BUF_ITEMS(&deque->landmarks, struct landmark);
}

static inline size_t landmark_count(const struct deque *deque) { return BUF_COUNT(&deque->landmarks, struct landmark); }

/* The lowest offset of `count` elements of a run, from `at` on. */
static inline uint64_t run_offset(const struct chunk *run, size_t at, size_t count) {
    return run->lowest + (run->form == CHUNK_RISING ? at : run->count - at - count);
}

/* Moves the finger to the chunk that holds `index`, or to the last. */
struct chunk *deque_locate(struct deque *deque, size_t index);
size_t chunk_position(const struct chunk *chunk, size_t at); /* In its bytes; for a run, just `at`. */
