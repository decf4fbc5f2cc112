#include "base/env.h"

#include <malloc.h>
#include <sodium/randombytes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static uint64_t clock_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

void env_read_clock(struct env *env) { env->now_ms = clock_us(CLOCK_REALTIME) / 1000; }

uint64_t monotonic_us(void) { return clock_us(CLOCK_MONOTONIC); }

uint64_t random_u64(void) {
    uint64_t value;
    randombytes_buf(&value, sizeof value);
    return value;
}

struct stamp stamp_of(uint64_t ms) {
    struct stamp stamp;
    struct tm parts = {0};
    gmtime_r(&(time_t){(time_t)(ms / 1000)}, &parts);
    size_t len = strftime(stamp.text, sizeof stamp.text, "%FT%T", &parts);
    snprintf(stamp.text + len, sizeof stamp.text - len, ".%03uZ", (unsigned)(ms % 1000));
    return stamp;
}

static void log_to_stderr(struct env *env, enum log_level level, const char *line) {
    static const char *const names[] = {"info", "warning", "error"};
    fprintf(stderr, "%s %s: %s\n", stamp_of(env->now_ms).text, names[level], line);
}

void env_init(struct env *env) {
    *env = (struct env){.log = log_to_stderr};
    randombytes_buf(env->hash_key, sizeof env->hash_key);
    env_read_clock(env);
}

static void format_line(char *line, size_t size, const char *format, va_list args) {
    vsnprintf(line, size, format, args);
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f) *c = '?';
}

void env_log(struct env *env, enum log_level level, const char *format, ...) {
    char line[1024];
    va_list args;
    va_start(args, format);
    format_line(line, sizeof line, format, args);
    va_end(args);
    env->log(env, level, line);
}

bool fail(struct fault *fault, const char *format, ...) {
    va_list args;
    va_start(args, format);
    format_line(fault->text, sizeof fault->text, format, args);
    va_end(args);
    return false;
}

static void *counted(struct env *env, void *memory, size_t size) {
    if (!memory) {
        env_log(env, LOG_ERROR, "the system refused %zu bytes of memory; set memory.limit lower", size);
        abort();
    }
    env->memory_used += malloc_usable_size(memory);
    return memory;
}

void *mem_alloc(struct env *env, size_t size) { return counted(env, malloc(size ? size : 1), size); }

void *mem_zalloc(struct env *env, size_t size) { return memset(mem_alloc(env, size), 0, size); }

void *mem_aligned(struct env *env, size_t alignment, size_t size) {
    return counted(env, aligned_alloc(alignment, size), size);
}

void *mem_resize(struct env *env, void *memory, size_t size) {
    env->memory_used -= malloc_usable_size(memory);
    return counted(env, realloc(memory, size ? size : 1), size);
}

void mem_free(struct env *env, const void *memory) {
    env->memory_used -= malloc_usable_size((void *)memory);
    free((void *)memory);
}

slice mem_copy(struct env *env, slice bytes) {
    char *copy = mem_alloc(env, bytes.len);
    slice_copy(copy, bytes);
    return (slice){copy, bytes.len};
}
