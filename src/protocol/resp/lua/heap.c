#include "protocol/resp/lua/heap.h"

enum { SPARE_BYTES_MAX = 2 << 20 };

void heap_init(struct heap *heap, struct env *env, lua_State *lua) {
    *heap =
        (struct heap){env, .used = (size_t)lua_gc(lua, LUA_GCCOUNT, 0) * KIB + (size_t)lua_gc(lua, LUA_GCCOUNTB, 0)};
    heap->allocate = lua_getallocf(lua, &heap->arena);
    env->memory_used += heap->used;
}

/* Only a whole number of grains has a class, so that any block in one fits any request. */
static void **spares_for(struct heap *heap, size_t size) {
    return size && size % HEAP_GRAIN == 0 && size < (size_t)HEAP_GRAIN * HEAP_CLASSES ? &heap->spares[size / HEAP_GRAIN]
                                                                                      : NULL;
}

static void *reallocate(struct heap *heap, void *memory, size_t old_size, size_t size) {
    void **spares = spares_for(heap, old_size + size);
    if (spares && !memory && *spares) {
        memory = *spares;
        __builtin_prefetch(*spares = *(void **)memory, 1);
        heap->spare_bytes -= size;
        return memory;
    }
    if (spares && !size && heap->spare_bytes < SPARE_BYTES_MAX) {
        *(void **)memory = *spares;
        *spares = memory;
        heap->spare_bytes += old_size;
        return NULL;
    }
    return heap->allocate(heap->arena, memory, old_size, size);
}

void *heap_resize(struct heap *heap, void *memory, size_t old_size, size_t size) {
    void *moved = reallocate(heap, memory, old_size, size);
    if (!moved && size) return NULL;
    heap->used += size - old_size;
    heap->env->memory_used += size - old_size;
    return moved;
}

void heap_close(struct heap *heap, lua_State *lua) {
    lua_setallocf(lua, heap->allocate, heap->arena);
    lua_close(lua); /* It frees the whole arena. */
    heap->env->memory_used -= heap->used;
}
