/* env.h: what a broker takes from its surroundings: memory, time, randomness and a log.
 * Threads: only the broker's own thread uses it. */
#pragma once

#include "base/base.h"

enum log_level { LOG_INFO, LOG_WARNING, LOG_ERROR };

struct env {
    /* Since 1970. The owner moves it, between commands only. It can jump back, so test an interval by unsigned
     * subtraction, which makes it due at once rather than late. */
    uint64_t now_ms;
    size_t memory_used; /* By live allocations. */
    uint8_t hash_key[16];
    void (*log)(struct env *env, enum log_level level, const char *line);
};

/* A real clock, a random hash key, and a log on standard error. */
void env_init(struct env *env);
void env_read_clock(struct env *env);
uint64_t monotonic_us(void);
static inline uint64_t monotonic_ms(void) { return monotonic_us() / 1000; }
uint64_t random_u64(void);

struct stamp {
    char text[40];
};

struct stamp stamp_of(uint64_t ms); /* Such as 2025-01-31T12:00:00.000Z. */

/* Control characters become '?', so that a name in a line cannot forge another line. */
void env_log(struct env *env, enum log_level level, const char *format, ...) PRINTF_LIKE(3);

/* These never return NULL. The memory limit refuses work long before the system would; should the system refuse
 * anyway, the process ends, and loses nothing that was acknowledged. */
void *mem_alloc(struct env *env, size_t size) __attribute__((returns_nonnull));
void *mem_zalloc(struct env *env, size_t size) __attribute__((returns_nonnull));
void *mem_aligned(struct env *env, size_t alignment, size_t size) __attribute__((returns_nonnull));
void *mem_resize(struct env *env, void *memory, size_t size) __attribute__((returns_nonnull));
void mem_free(struct env *env, const void *memory); /* Accepts NULL. */
slice mem_copy(struct env *env, slice bytes);       /* The caller frees .ptr. */

/* Why something could not be opened or done, as one line for a person. */
struct fault {
    char text[512];
};

/* Returns false, so that a failing function can end with it. */
bool fail(struct fault *fault, const char *format, ...) PRINTF_LIKE(2);
