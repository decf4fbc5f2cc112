/* engine.h: what the parts of the script engine share. A function that takes a lua_State may raise a Lua error, which
 * unwinds the C stack: so whatever it allocates belongs to the engine. */
#pragma once

#include <lauxlib.h>

#include "protocol/resp/command.h"
#include "protocol/resp/lua/heap.h"
#include "protocol/resp/lua/scripts.h"

enum {
    NESTING_MAX = 1000,
    SLOT_RAISED = 1, /* In the registry: the last error that a command raised. */
    SLOT_GLOBALS,    /* The table behind the read-only one that scripts see. */
};

struct run {
    struct client *client;
    const struct script *script;
    size_t key_count;
    bool read_only;
    bool has_written;         /* To the journal. A read that meets an expired key does not count. */
    bool resp3, client_resp3; /* What its commands reply in, and what it does. */
    size_t reply_at, memory_before;
    uint64_t deadline_us;
    uintptr_t stack_top;
    int error_line;
    enum { RUNNING, OUT_OF_TIME, OUT_OF_MEMORY } state;
};

struct scripts {
    struct env *env;
    lua_State *lua;
    struct heap heap;
    size_t memory_max;
    bool guarded; /* An allocation may be refused. */
    struct map by_sha1;
    struct link recent;
    size_t recent_count;
    struct run run;
    struct buf request, argv, packed;
};

static inline struct scripts *scripts_of(lua_State *lua) {
    void *scripts;
    lua_getallocf(lua, &scripts);
    return scripts;
}

static inline slice lua_slice(lua_State *lua, int index) {
    slice text = {0};
    text.ptr = lua_tolstring(lua, index, &text.len);
    return text;
}

static inline slice lua_check_slice(lua_State *lua, int index) {
    slice text = {0};
    text.ptr = luaL_checklstring(lua, index, &text.len);
    return text;
}

static inline void lua_push_slice(lua_State *lua, slice text) {
    lua_pushlstring(lua, text.len ? text.ptr : "", text.len);
}

/* For the two binary formats. */
union real {
    float narrow;
    double wide;
    uint32_t narrow_bits;
    uint64_t wide_bits;
};

static inline int64_t sign_extended(uint64_t bits, size_t width) {
    assert(width >= 1 && width <= sizeof bits);
    return (int64_t)(bits << (64 - 8 * width)) >> (64 - 8 * width);
}

/* engine.c */
void sha1_hex(slice text, char digits[SHA1_DIGITS]);
void check_memory(lua_State *lua, size_t wanted); /* These stop the script if it is over its limit. */
void check_time(lua_State *lua);
void check_c_stack(lua_State *lua);                /* The interpreter does not, when C calls back into Lua. */
char *packed_reserve(lua_State *lua, size_t room); /* In scripts->packed. */

/* values.c */
void push_reply(lua_State *lua, slice reply);
void push_wrapped(lua_State *lua, const char *name); /* Makes the top value the field `name` of a new table. */
void reply_returned(lua_State *lua);                 /* With the top value. */

/* Each sets a global. sandbox.c opens them all, and then replaces the globals. */
int open_sandbox(lua_State *lua);
void open_redis(lua_State *lua);
void open_cmsgpack(lua_State *lua);
void open_patterns(lua_State *lua);
void open_struct(lua_State *lua);
