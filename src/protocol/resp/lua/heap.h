/* heap.h: the interpreter's memory. A script makes its closures, strings and tables anew in each run, so small blocks
 * that the collector frees are kept by size for the next, rather than merged with their neighbours and split again. */
#pragma once

#include <lua.h>

#include "base/env.h"

enum { HEAP_GRAIN = 8, HEAP_CLASSES = 32 };

struct heap {
    struct env *env;
    lua_Alloc allocate; /* LuaJIT's own, whose addresses suit it. */
    void *arena;
    size_t used, spare_bytes;
    void *spares[HEAP_CLASSES]; /* Each starts with the address of the next. */
};

void heap_init(struct heap *heap, struct env *env, lua_State *lua);
void *heap_resize(struct heap *heap, void *memory, size_t old_size, size_t size); /* As a lua_Alloc does. */
void heap_close(struct heap *heap, lua_State *lua);                               /* And the interpreter with it. */
