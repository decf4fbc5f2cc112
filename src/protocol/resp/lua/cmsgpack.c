/* cmsgpack.c: MessagePack, straight to and from Lua's stack. */
#include <float.h>
#include <math.h>

#include "base/binary.h"
#include "protocol/resp/lua/engine.h"

enum { PACKED_NESTING_MAX = 16 }; /* Deeper tables become nil, which is how scripts expect a cycle to end. */

/* The first of a run of tags whose operands double in width. */
enum {
    TAG_SHORT_MAP = 0x80,
    TAG_SHORT_ARRAY = 0x90,
    TAG_SHORT_STRING = 0xa0,
    TAG_NIL = 0xc0,
    TAG_FALSE = 0xc2,
    TAG_TRUE,
    TAG_BINARY,
    TAG_FLOAT = 0xca,
    TAG_DOUBLE,
    TAG_UNSIGNED,
    TAG_SIGNED = 0xd0,
    TAG_STRING = 0xd9,
    TAG_ARRAY = 0xdc,
    TAG_MAP = 0xde,
    TAG_NEGATIVE = 0xe0,
};

static void put(lua_State *lua, uint64_t tag, uint64_t operand, size_t width) {
    buf_commit(&scripts_of(lua)->packed, put_be(put_be(packed_reserve(lua, 1 + width), tag, 1), operand, width));
}

/* In the narrowest width, from `width` up, that has room for `magnitude`. */
static void put_narrowest(lua_State *lua, unsigned tag, size_t width, uint64_t magnitude, uint64_t operand) {
    for (; width < 8 && magnitude >> 8 * width; width *= 2) tag++;
    put(lua, tag, operand, width);
}

static void put_count(lua_State *lua, unsigned short_tag, unsigned tag, size_t count) {
    if (count < (tag == TAG_STRING ? 32U : 16U))
        put(lua, short_tag | count, 0, 0);
    else
        put_narrowest(lua, tag, tag == TAG_STRING ? 1 : 2, count, count);
}

static void put_number(lua_State *lua, double number) {
    if (fabs(number) < 0x1p63 && number == trunc(number)) {
        uint64_t bits = (uint64_t)(int64_t)number;
        if (number >= -32 && number < 128)
            put(lua, bits, 0, 0);
        else
            put_narrowest(lua, number < 0 ? TAG_SIGNED : TAG_UNSIGNED, 1, number < 0 ? ~bits << 1 : bits, bits);
    } else if (isinf(number) || (fabs(number) <= FLT_MAX && number == (float)number)) {
        put(lua, TAG_FLOAT, (union real){.narrow = (float)number}.narrow_bits, 4);
    } else {
        put(lua, TAG_DOUBLE, (union real){.wide = number}.wide_bits, 8);
    }
}

/* NOLINTBEGIN(misc-no-recursion): both directions limit their depth. */

static void put_top(lua_State *lua, int depth);

/* An array, if its keys are 1 to N. */
static void put_table(lua_State *lua, int depth) {
    size_t count = 0, length = lua_objlen(lua, -1);
    bool is_array = true;
    check_time(lua);
    luaL_checkstack(lua, 4, NULL);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1), count++) {
        double key = lua_type(lua, -2) == LUA_TNUMBER ? lua_tonumber(lua, -2) : 0;
        is_array &= key >= 1 && key <= (double)length && key == trunc(key);
    }
    if (is_array && count == length) {
        put_count(lua, TAG_SHORT_ARRAY, TAG_ARRAY, count);
        for (size_t i = 1; i <= count; i++) {
            lua_rawgeti(lua, -1, (int)i);
            put_top(lua, depth + 1);
        }
        return;
    }
    put_count(lua, TAG_SHORT_MAP, TAG_MAP, count);
    for (lua_pushnil(lua); lua_next(lua, -2); put_top(lua, depth + 1)) {
        lua_pushvalue(lua, -2);
        put_top(lua, depth + 1);
    }
}

static void put_top(lua_State *lua, int depth) {
    int type = lua_type(lua, -1);
    if (type == LUA_TSTRING) {
        slice text = lua_slice(lua, -1);
        put_count(lua, TAG_SHORT_STRING, TAG_STRING, text.len);
        buf_commit(&scripts_of(lua)->packed, slice_copy(packed_reserve(lua, text.len), text));
    } else if (type == LUA_TNUMBER) {
        put_number(lua, lua_tonumber(lua, -1));
    } else if (type == LUA_TTABLE && depth < PACKED_NESTING_MAX) {
        put_table(lua, depth);
    } else {
        put(lua, type != LUA_TBOOLEAN ? TAG_NIL : lua_toboolean(lua, -1) ? TAG_TRUE : TAG_FALSE, 0, 0);
    }
    lua_pop(lua, 1);
}

static void push_next(lua_State *lua, struct cursor *in, int depth);

static void push_table(lua_State *lua, struct cursor *in, uint64_t count, bool is_map, int depth) {
    if (depth >= NESTING_MAX) luaL_error(lua, "Input is nested too deeply.");
    int expected = (int)MIN(count, MIN(in->rest.len, 1024));
    lua_createtable(lua, is_map ? 0 : expected, is_map ? expected : 0);
    for (uint64_t i = 1; i <= count; i++) {
        if (is_map)
            push_next(lua, in, depth + 1);
        else
            lua_pushnumber(lua, (double)i);
        push_next(lua, in, depth + 1);
        lua_rawset(lua, -3);
    }
}

/* If `tag` is among `count` tags from `first`, takes its operand. */
static bool take_operand(struct cursor *in, unsigned tag, unsigned first, unsigned count, size_t width,
                         uint64_t *operand) {
    if (tag - first >= count) return false;
    *operand = take_be(in, width << (tag - first));
    return true;
}

static void push_next(lua_State *lua, struct cursor *in, int depth) {
    unsigned tag = (unsigned)take_be(in, 1);
    uint64_t operand = tag & ((tag & 0xe0) == TAG_SHORT_STRING ? 0x1f : 0xf);
    luaL_checkstack(lua, 3, "too many values");
    if (tag < TAG_SHORT_MAP || tag >= TAG_NEGATIVE) {
        lua_pushnumber(lua, (int8_t)tag);
    } else if (tag < TAG_SHORT_ARRAY || take_operand(in, tag, TAG_MAP, 2, 2, &operand)) {
        push_table(lua, in, operand, true, depth);
    } else if (tag < TAG_SHORT_STRING || take_operand(in, tag, TAG_ARRAY, 2, 2, &operand)) {
        push_table(lua, in, operand, false, depth);
    } else if (tag < TAG_NIL || take_operand(in, tag, TAG_STRING, 3, 1, &operand) ||
               take_operand(in, tag, TAG_BINARY, 3, 1, &operand)) {
        lua_push_slice(lua, take_bytes(in, operand));
    } else if (take_operand(in, tag, TAG_UNSIGNED, 4, 1, &operand)) {
        lua_pushnumber(lua, (double)operand);
    } else if (take_operand(in, tag, TAG_SIGNED, 4, 1, &operand)) {
        lua_pushnumber(lua, (double)sign_extended(operand, (size_t)1 << (tag - TAG_SIGNED)));
    } else if (take_operand(in, tag, TAG_FLOAT, 2, 4, &operand)) {
        union real real = {.wide_bits = operand};
        lua_pushnumber(lua, tag == TAG_FLOAT ? real.narrow : real.wide);
    } else if (tag == TAG_FALSE || tag == TAG_TRUE) {
        lua_pushboolean(lua, tag == TAG_TRUE);
    } else if (tag == TAG_NIL) {
        lua_pushnil(lua);
    } else {
        luaL_error(lua, "Bad data format in input.");
    }
    if (in->failed) luaL_error(lua, "Missing bytes in input.");
}

/* NOLINTEND(misc-no-recursion) */

static int on_pack(lua_State *lua) {
    struct buf *packed = &scripts_of(lua)->packed;
    luaL_argcheck(lua, lua_gettop(lua) > 0, 0, "MessagePack pack needs input.");
    buf_clear(packed);
    for (int i = 1; i <= lua_gettop(lua); i++) {
        lua_pushvalue(lua, i);
        put_top(lua, 0);
    }
    lua_push_slice(lua, buf_slice(packed));
    return 1;
}

/* Given a limit or an offset, the first result is the offset to go on from, or -1 at the end. */
static int unpack(lua_State *lua, lua_Integer limit, lua_Integer offset) {
    slice input = lua_check_slice(lua, 1);
    if (limit < 0 || (size_t)offset > input.len) return luaL_error(lua, "Invalid offset or limit.");
    struct cursor in = {slice_after(input, (size_t)offset)};
    bool partial = limit || offset;
    int count = 0;
    lua_settop(lua, 1);
    for (; in.rest.len > 0 && (!partial || count < limit); count++) push_next(lua, &in, 0);
    if (!partial) return count;
    lua_pushinteger(lua, in.rest.len ? (lua_Integer)(input.len - in.rest.len) : -1);
    lua_insert(lua, 2);
    return count + 1;
}

static int on_unpack(lua_State *lua) { return unpack(lua, 0, 0); }

static int on_unpack_one(lua_State *lua) { return unpack(lua, 1, luaL_optinteger(lua, 2, 0)); }

static int on_unpack_limit(lua_State *lua) {
    return unpack(lua, luaL_checkinteger(lua, 2), luaL_optinteger(lua, 3, 0));
}

void open_cmsgpack(lua_State *lua) {
    static const luaL_Reg functions[] = {{"pack", on_pack},
                                         {"unpack", on_unpack},
                                         {"unpack_one", on_unpack_one},
                                         {"unpack_limit", on_unpack_limit},
                                         {0}};
    luaL_register(lua, "cmsgpack", functions);
}
