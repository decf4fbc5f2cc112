#include "protocol/resp/lua/heap.h"

enum { SPARE_BYTES_MAX = 2 << 20 };

void heap_init(struct heap *heap, struct env *env, lua_State *lua) {
    *heap =
        (struct heap){env, .used = (size_t)lua_gc(lua, LUA_GCCOUNT, 0) * KIB + (size_t)lua_gc(lua, LUA_GCCOUNTB, 0)};
    heap->allocate = lua_getallocf(lua, &heap->arena);
    env->memory_used += heap->used;
}

/* Only a whole number of grains has a class, so that any block in one fits any request. Otherwise 0. */
static size_t class_of(size_t size) {
    return size % HEAP_GRAIN == 0 && size / HEAP_GRAIN < HEAP_CLASSES ? size / HEAP_GRAIN : 0;
}

static void *reallocate(struct heap *heap, void *memory, size_t old_size, size_t size) {
    if (!memory && heap->spares[class_of(size)]) {
        memory = heap->spares[class_of(size)];
        __builtin_prefetch(heap->spares[class_of(size)] = *(void **)memory, 1);
        heap->spare_bytes -= size;
        return memory;
    }
    if (memory && !size && class_of(old_size) && heap->spare_bytes < SPARE_BYTES_MAX) {
        *(void **)memory = heap->spares[class_of(old_size)];
        heap->spares[class_of(old_size)] = memory;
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
