/* struct.c: Lua values to and from binary layouts, which a format such as ">I2c3s" describes. */
#include <ctype.h>
#include <math.h>

#include "base/binary.h"
#include "protocol/resp/lua/engine.h"

struct format {
    const char *rest;
    bool big_endian;
    size_t alignment;
    char letter; /* Of the field that was last taken, */
    size_t size; /* whose size is 0 if it depends on the value. */
};

static size_t take_size(lua_State *lua, struct format *format, size_t usual) {
    size_t size = isdigit((unsigned char)*format->rest) ? 0 : usual;
    while (isdigit((unsigned char)*format->rest)) {
        size = size * 10 + (size_t)(*format->rest++ - '0');
        if (size > INT32_MAX) luaL_error(lua, "integral size overflow");
    }
    return size;
}

static size_t field_size(lua_State *lua, struct format *format) {
    static const char letters[] = "sbBxhHfdlLT", sizes[] = {0, 1, 1, 1, 2, 2, 4, 8, 8, 8, 8};
    const char *fixed = strchr(letters, format->letter);
    if (fixed) return (size_t)sizes[fixed - letters];
    if (format->letter == 'c') return take_size(lua, format, 1);
    if (ascii_lower(format->letter) != 'i') luaL_error(lua, "invalid format option '%c'", format->letter);
    size_t size = take_size(lua, format, 4);
    if (size < 1 || size > 8) luaL_error(lua, "integral size %d is not between 1 and 8", (int)size);
    return size;
}

static bool next_field(lua_State *lua, struct format *format) {
    while ((format->letter = *format->rest++)) {
        if (strchr("<>=", format->letter)) {
            format->big_endian = format->letter == '>';
        } else if (format->letter == '!') {
            format->alignment = take_size(lua, format, 8);
            if (!format->alignment || !powerof2(format->alignment)) luaL_error(lua, "alignment is not a power of 2");
        } else if (format->letter != ' ') {
            format->size = field_size(lua, format);
            return true;
        }
    }
    return false;
}

static struct format arg_format(lua_State *lua) { return (struct format){luaL_checkstring(lua, 1), .alignment = 1}; }

static size_t padding(const struct format *format, size_t position) {
    return format->size == 0 || format->letter == 'c' ? 0 : -position & (MIN(format->size, format->alignment) - 1);
}

/* Between a number's bits and their big-endian reading, in either direction. */
static uint64_t in_order(const struct format *format, uint64_t bits) {
    return format->big_endian ? bits : __builtin_bswap64(bits) >> (64 - 8 * format->size);
}

static uint64_t bits_of(const struct format *format, double number) {
    if (format->letter == 'f') return (union real){.narrow = (float)number}.narrow_bits;
    if (format->letter == 'd') return (union real){.wide = number}.wide_bits;
    if (number >= 0 && number < 0x1p64) return (uint64_t)number;
    return (uint64_t)(fabs(number) < 0x1p63 ? (int64_t)number : INT64_MIN);
}

static double number_of(const struct format *format, uint64_t bits) {
    union real real = {.wide_bits = bits};
    if (format->letter == 'f' || format->letter == 'd') return format->letter == 'f' ? real.narrow : real.wide;
    return islower((unsigned char)format->letter) ? (double)sign_extended(bits, format->size) : (double)bits;
}

static void put_text(lua_State *lua, const struct format *format, int arg) {
    slice text = lua_check_slice(lua, arg);
    luaL_argcheck(lua, text.len >= format->size, arg, "string too short");
    text.len = (format->size ? format->size : text.len) + (format->letter == 's'); /* Lua's strings end with a zero. */
    buf_commit(&scripts_of(lua)->packed, slice_copy(packed_reserve(lua, text.len), text));
}

static int on_pack(lua_State *lua) {
    struct buf *packed = &scripts_of(lua)->packed;
    buf_clear(packed);
    int arg = 2;
    for (struct format format = arg_format(lua); next_field(lua, &format);) {
        size_t zeroes = padding(&format, buf_len(packed)) + (format.letter == 'x');
        char *to = put_be(packed_reserve(lua, 2 * sizeof(uint64_t)), 0, zeroes);
        buf_commit(packed, to);
        if (format.letter == 'c' || format.letter == 's')
            put_text(lua, &format, arg++);
        else if (format.letter != 'x')
            buf_commit(packed,
                       put_be(to, in_order(&format, bits_of(&format, luaL_checknumber(lua, arg++))), format.size));
    }
    lua_push_slice(lua, buf_slice(packed));
    return 1;
}

/* `c0` takes its size from the value before it, which it replaces. */
static slice take_text(lua_State *lua, const struct format *format, struct cursor *in) {
    if (format->letter == 's') {
        slice text = take_bytes(in, in->failed ? 0 : strnlen(in->rest.ptr, in->rest.len));
        take_bytes(in, 1);
        return text;
    }
    if (format->size) return take_bytes(in, format->size);
    if (lua_gettop(lua) < 3 || !lua_isnumber(lua, -1)) luaL_error(lua, "format 'c0' needs a previous size");
    slice text = take_bytes(in, (size_t)lua_tointeger(lua, -1));
    lua_pop(lua, 1);
    return text;
}

static int on_unpack(lua_State *lua) {
    struct format format = arg_format(lua);
    slice data = lua_check_slice(lua, 2);
    lua_Integer first = luaL_optinteger(lua, 3, 1);
    luaL_argcheck(lua, first > 0 && (size_t)first - 1 <= data.len, 3, "offset is outside the data");
    struct cursor in = {slice_after(data, (size_t)first - 1)};
    lua_settop(lua, 2);
    while (next_field(lua, &format)) {
        luaL_checkstack(lua, 2, "too many results");
        take_bytes(&in, padding(&format, data.len - in.rest.len) + (format.letter == 'x'));
        if (format.letter == 'c' || format.letter == 's')
            lua_push_slice(lua, take_text(lua, &format, &in));
        else if (format.letter != 'x')
            lua_pushnumber(lua, number_of(&format, in_order(&format, take_be(&in, format.size))));
        luaL_argcheck(lua, !in.failed, 2, "data string too short");
    }
    lua_pushinteger(lua, (lua_Integer)(data.len - in.rest.len + 1));
    return lua_gettop(lua) - 2;
}

static int on_size(lua_State *lua) {
    size_t size = 0;
    for (struct format format = arg_format(lua); next_field(lua, &format); size += padding(&format, size) + format.size)
        luaL_argcheck(lua, format.size > 0, 1, "options 'c0' and 's' have no fixed size");
    lua_pushinteger(lua, (lua_Integer)size);
    return 1;
}

void open_struct(lua_State *lua) {
    static const luaL_Reg functions[] = {{"pack", on_pack}, {"unpack", on_unpack}, {"size", on_size}, {0}};
    luaL_register(lua, "struct", functions);
}
