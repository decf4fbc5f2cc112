#include "base/arena.h"

enum { PAGE_SIZE_MIN = 64 << 10 };

struct arena_page {
    struct arena_page *older;
    size_t size;
    _Alignas(max_align_t) char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size) {
    size = roundup(size, _Alignof(max_align_t));
    if (!arena->page || size > arena->page->size - arena->used) {
        struct arena_page *page = mem_alloc(arena->env, sizeof *page + MAX(size, (size_t)PAGE_SIZE_MIN));
        *page = (struct arena_page){arena->page, MAX(size, (size_t)PAGE_SIZE_MIN)};
        arena->page = page;
        arena->used = 0;
    }
    arena->used += size;
    return arena->page->bytes + arena->used - size;
}

static void drop_page(struct arena *arena) {
    struct arena_page *page = arena->page;
    arena->page = page->older;
    mem_free(arena->env, page);
}

slice arena_join(struct arena *arena, const slice *parts, size_t count) {
    size_t len = 0;
    for (size_t i = 0; i < count; i++) len += parts[i].len;
    char *joined = arena_alloc(arena, len), *to = joined;
    for (size_t i = 0; i < count; i++) to = slice_copy(to, parts[i]);
    return (slice){joined, len};
}

void arena_reset(struct arena *arena) {
    while (arena->page && (arena->page->older || arena->page->size > PAGE_SIZE_MIN)) drop_page(arena);
    arena->used = 0;
}

void arena_free(struct arena *arena) {
    while (arena->page) drop_page(arena);
}
