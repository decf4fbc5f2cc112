/* arena.h: memory for decoding one message, all given back at once. All zeroes but for `env` is an empty one. */
#pragma once

#include "base/env.h"

struct arena {
    struct env *env;
    struct arena_page *page;
    size_t used;
};

void *arena_alloc(struct arena *arena, size_t size);
slice arena_join(struct arena *arena, const slice *parts, size_t count);
void arena_reset(struct arena *arena); /* Keeps one small page. */
void arena_free(struct arena *arena);
