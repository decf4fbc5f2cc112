/* sandbox.c: all that a script can reach. Nothing in it opens a file, starts a process or loads code other than
 * source text, and no script can change what another sees of it, but for cjson's settings, which last as in Redis. */
#include <lualib.h>

#include "protocol/resp/lua/engine.h"

int luaopen_cjson(lua_State *lua); /* Its header would bring in those of the other Lua. */

/* Given `fits` and `insert`, it returns the scripts' globals and the table behind them. An xpcall's handler runs only
 * after the unwinding, since one that ran within the time check's error would not itself be checked. A sort compares in
 * Lua, where the clock is looked at. */
static const char prelude[] =
    "local fits, insert = ...\n"
    "local sealed, globals = {}, {}\n"
    "local error, pcall, load, rawset, setmetatable = error, pcall, load, rawset, setmetatable\n"
    "local tostring, type, collect, encode, sparse = tostring, type, collectgarbage, cjson.encode, "
    "cjson.encode_sparse_array\n"
    "local function refuse() error('Attempt to modify a readonly table', 2) end\n"
    "local blank = setmetatable({}, {__newindex = refuse, __metatable = false, __sealed = true})\n"
    "local function seal(table)\n"
    "  local front = setmetatable({}, {__index = table, __newindex = refuse, __metatable = blank, __sealed = true})\n"
    "  sealed[front] = true\n"
    "  return front\n"
    "end\n"
    "local function unless_sealed(change)\n"
    "  return function(table, ...) if sealed[table] then refuse() end return change(table, ...) end\n"
    "end\n"
    "local function handle(handler, ok, ...) if ok then return ok, ... end return ok, (handler((...))) end\n"
    "sealed[blank] = true\n"
    "getmetatable('').__metatable = blank\n"
    "string.dump, cjson.new, math.mod = nil, nil, math.fmod\n"
    "local sort = table.sort\n"
    "table.insert, table.move = insert, nil\n"
    "function table.sort(list, before)\n"
    "  return sort(list, before and function(a, b) return before(a, b) end or function(a, b) return a < b end)\n"
    "end\n"
    "function cjson.encode(...) fits(...) return encode(...) end\n"
    "function cjson.encode_sparse_array(convert, ratio, safe)\n"
    "  if ratio and (ratio < 1 or ratio > 10) or safe and safe > 100 then error('too sparse', 2) end\n"
    "  return sparse(convert, ratio, safe)\n"
    "end\n"
    "for name in ('assert error gcinfo getmetatable ipairs next pairs pcall rawequal rawget select tonumber tostring "
    "type unpack _VERSION'):gmatch('%S+') do globals[name] = _G[name] end\n"
    "for name in ('bit cjson cmsgpack coroutine math redis string struct table'):gmatch('%S+') do\n"
    "  globals[name] = seal(_G[name])\n"
    "end\n"
    "local front = seal(globals)\n"
    "globals._G, globals.rawset, globals.setmetatable = front, unless_sealed(rawset), unless_sealed(setmetatable)\n"
    "function globals.xpcall(body, handler) return handle(handler, pcall(body)) end\n"
    "function globals.loadstring(text, name) return load(tostring(text), name, 't', front) end\n"
    "function globals.collectgarbage(what) return collect(what == 'count' and what or 'collect') end\n"
    "setmetatable(globals, {__index = function(_, name)\n"
    "  error(\"Script attempted to access nonexistent global variable '\" .. tostring(name) .. \"'\", 2)\n"
    "end})\n"
    "return front, globals\n";

/* The most that the top value can take as JSON, counted until that exceeds `limit`. */
static size_t json_bound(lua_State *lua, size_t limit, int depth) { /* NOLINT(misc-no-recursion) */
    size_t bytes = 64;
    if (lua_type(lua, -1) == LUA_TSTRING) bytes += 6 * lua_objlen(lua, -1);
    if (!lua_istable(lua, -1)) return bytes;
    if (depth > NESTING_MAX) luaL_error(lua, "Cannot serialise, excessive nesting (%d)", depth);
    check_time(lua);
    luaL_checkstack(lua, 3, NULL);
    int top = lua_gettop(lua);
    for (lua_pushnil(lua); bytes <= limit && lua_next(lua, top);) {
        bytes += json_bound(lua, limit - bytes, depth + 1);
        lua_pop(lua, 1);
        if (lua_type(lua, -1) == LUA_TSTRING) bytes += 6 * lua_objlen(lua, -1);
    }
    lua_settop(lua, top);
    return bytes;
}

/* cjson's memory is not Lua's, and it ends the process if that runs out. */
static int check_json_fits(lua_State *lua) {
    size_t limit = MIN(GIB, 6 * scripts_of(lua)->memory_max);
    lua_settop(lua, 1);
    return json_bound(lua, limit, 1) <= limit ? 0 : luaL_error(lua, "Cannot serialise, too large");
}

/* The interpreter's own would write to a sealed table, and move billions of nils without looking at the clock. */
static int on_insert(lua_State *lua) {
    int count = lua_gettop(lua);
    luaL_checktype(lua, 1, LUA_TTABLE);
    if (count != 2 && count != 3) return luaL_error(lua, "wrong number of arguments to 'insert'");
    if (luaL_getmetafield(lua, 1, "__sealed")) return luaL_error(lua, "Attempt to modify a readonly table");
    int end = (int)(lua_objlen(lua, 1) + 1), at = count == 2 ? end : luaL_checkint(lua, 2);
    for (; end > at; end--) {
        if (end % 4096 == 0) check_time(lua);
        lua_rawgeti(lua, 1, end - 1);
        lua_rawseti(lua, 1, end);
    }
    lua_rawseti(lua, 1, at);
    return 0;
}

int open_sandbox(lua_State *lua) {
    static const lua_CFunction openers[] = {luaopen_base, luaopen_string, luaopen_table, luaopen_math, luaopen_bit};
    for (int slot = SLOT_RAISED; slot <= SLOT_GLOBALS; slot++) {
        lua_pushboolean(lua, false);
        lua_rawseti(lua, LUA_REGISTRYINDEX, slot);
    }
    for (size_t i = 0; i < COUNT_OF(openers); i++) {
        lua_pushcfunction(lua, openers[i]);
        lua_call(lua, 0, 0);
    }
    lua_pushcfunction(lua, luaopen_cjson);
    lua_call(lua, 0, 1);
    lua_setglobal(lua, "cjson");
    open_redis(lua);
    open_cmsgpack(lua);
    open_patterns(lua);
    open_struct(lua);
    if (luaL_loadbuffer(lua, prelude, sizeof prelude - 1, "=weir") != 0) return lua_error(lua);
    lua_pushcfunction(lua, check_json_fits);
    lua_pushcfunction(lua, on_insert);
    lua_call(lua, 2, 2);
    lua_rawseti(lua, LUA_REGISTRYINDEX, SLOT_GLOBALS);
    lua_replace(lua, LUA_GLOBALSINDEX);
    return 0;
}
