/* values.c: replies as Lua values, and Lua values as replies. */
#include <math.h>

#include "protocol/resp/doubles.h"
#include "protocol/resp/lua/engine.h"

void push_wrapped(lua_State *lua, const char *name) {
    lua_createtable(lua, 0, 1);
    lua_insert(lua, -2);
    lua_setfield(lua, -2, name);
}

static slice take_line(slice *in) {
    slice line = {in->ptr, 0};
    while (line.ptr[line.len] != '\r') line.len++;
    *in = slice_after(*in, line.len + 2);
    return line;
}

static void push_bulk(lua_State *lua, slice *in, size_t len, bool verbatim) {
    slice bytes = {in->ptr, len};
    *in = slice_after(*in, len + 2);
    lua_push_slice(lua, slice_after(bytes, verbatim ? 4 : 0));
    if (!verbatim) return;
    push_wrapped(lua, "string");
    lua_push_slice(lua, (slice){bytes.ptr, 3});
    lua_setfield(lua, -2, "format");
    push_wrapped(lua, "verbatim_string");
}

/* NOLINTBEGIN(misc-no-recursion): weir's own replies nest a few deep, and a script's no deeper than NESTING_MAX. */

static void push_next(lua_State *lua, slice *in);

static void push_aggregate(lua_State *lua, slice *in, char type, int count) {
    luaL_checkstack(lua, 4, NULL);
    lua_createtable(lua, type == '*' ? count : 0, type == '*' ? 0 : count);
    for (int i = 1; i <= count; i++) {
        push_next(lua, in);
        if (type == '%') push_next(lua, in);
        if (type == '~') lua_pushboolean(lua, true);
        if (type == '*')
            lua_rawseti(lua, -2, i);
        else
            lua_rawset(lua, -3);
    }
    if (type != '*') push_wrapped(lua, type == '%' ? "map" : "set");
}

static void push_next(lua_State *lua, slice *in) {
    char type = in->ptr[0];
    slice line = slice_after(take_line(in), 1);
    int64_t number = 0;
    double fraction = 0;
    if (type == '+' || type == '-') {
        lua_push_slice(lua, line);
        push_wrapped(lua, type == '+' ? "ok" : "err");
    } else if (type == ',') {
        parse_double(line, &fraction);
        lua_pushnumber(lua, fraction);
        push_wrapped(lua, "double");
    } else if (!parse_i64(line, &number)) {
        lua_pushnil(lua);
    } else if (type == ':') {
        lua_pushnumber(lua, (double)number);
    } else if (number < 0) {
        lua_pushboolean(lua, false);
    } else if (type == '$' || type == '=') {
        push_bulk(lua, in, (size_t)number, type == '=');
    } else {
        push_aggregate(lua, in, type, (int)number);
    }
}

void push_reply(lua_State *lua, slice reply) { push_next(lua, &reply); }

/* Leaves the field on the stack only if it has that type. No metamethod runs. */
static bool has_field(lua_State *lua, const char *name, int type) {
    lua_pushstring(lua, name);
    lua_rawget(lua, -2);
    if (lua_type(lua, -1) == type) return true;
    lua_pop(lua, 1);
    return false;
}

static void reply_top(lua_State *lua, const struct run *run, int depth);

static void reply_pairs(lua_State *lua, const struct run *run, int depth, bool with_values) {
    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) count++;
    (with_values ? reply_map : reply_set)(run->client, count);
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        lua_pushvalue(lua, -2);
        reply_top(lua, run, depth + 1);
        if (with_values)
            reply_top(lua, run, depth + 1);
        else
            lua_pop(lua, 1);
    }
}

/* It ends before its first nil. */
static void reply_sequence(lua_State *lua, const struct run *run, int depth) {
    int count = 0;
    for (lua_rawgeti(lua, -1, 1); !lua_isnil(lua, -1); lua_rawgeti(lua, -1, ++count + 1)) lua_pop(lua, 1);
    lua_pop(lua, 1);
    reply_array(run->client, (size_t)count);
    for (int i = 1; i <= count; i++) {
        lua_rawgeti(lua, -1, i);
        reply_top(lua, run, depth + 1);
    }
}

static bool reply_if_verbatim(lua_State *lua, struct client *client) {
    int top = lua_gettop(lua);
    if (has_field(lua, "verbatim_string", LUA_TTABLE) && has_field(lua, "format", LUA_TSTRING)) {
        lua_insert(lua, -2);
        if (has_field(lua, "string", LUA_TSTRING)) {
            reply_formatted(client, lua_tostring(lua, -3), lua_slice(lua, -1));
            return true;
        }
    }
    lua_settop(lua, top);
    return false;
}

static void reply_table(lua_State *lua, const struct run *run, int depth) {
    struct client *client = run->client;
    check_time(lua); /* A table that was emptied takes long to go through, and adds nothing to the reply. */
    if (has_field(lua, "err", LUA_TSTRING))
        reply_line(client, '-', lua_tostring(lua, -1));
    else if (has_field(lua, "ok", LUA_TSTRING))
        reply_status(client, lua_tostring(lua, -1));
    else if (has_field(lua, "double", LUA_TNUMBER))
        reply_double(client, lua_tonumber(lua, -1));
    else if (has_field(lua, "big_number", LUA_TSTRING))
        client->resp3 ? reply_line(client, '(', lua_tostring(lua, -1)) : reply_bulk(client, lua_slice(lua, -1));
    else if (has_field(lua, "map", LUA_TTABLE))
        reply_pairs(lua, run, depth, true);
    else if (has_field(lua, "set", LUA_TTABLE))
        reply_pairs(lua, run, depth, false);
    else if (!reply_if_verbatim(lua, client))
        reply_sequence(lua, run, depth);
}

static void reply_boolean(const struct run *run, bool value) {
    if (run->resp3 && run->client->resp3)
        reply_raw(run->client, value ? S("#t\r\n") : S("#f\r\n"));
    else if (run->resp3 || value)
        reply_count(run->client, value);
    else
        reply_null(run->client);
}

/* Pops it. Tables can share their parts, so a small value can make an endless reply. */
static void reply_top(lua_State *lua, const struct run *run, int depth) {
    int top = lua_gettop(lua), type = lua_type(lua, top);
    check_memory(lua, 0);
    if (type == LUA_TSTRING) {
        reply_bulk(run->client, lua_slice(lua, top));
    } else if (type == LUA_TNUMBER) {
        double number = lua_tonumber(lua, top);
        reply_integer(run->client, fabs(number) < 0x1p63 ? (int64_t)number : INT64_MIN);
    } else if (type == LUA_TBOOLEAN) {
        reply_boolean(run, lua_toboolean(lua, top));
    } else if (type != LUA_TTABLE) {
        reply_null(run->client);
    } else if (depth < NESTING_MAX && lua_checkstack(lua, 6)) {
        reply_table(lua, run, depth);
    } else {
        reply_error(run->client, "ERR reached lua stack limit");
    }
    lua_settop(lua, top - 1);
}

/* NOLINTEND(misc-no-recursion) */

void reply_returned(lua_State *lua) { reply_top(lua, &scripts_of(lua)->run, 0); }
