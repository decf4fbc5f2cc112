/* patterns.c: string.find, match, gmatch and gsub. A pattern can backtrack for years within one call, where the
 * interpreter's own would never look at the clock. */
#include <ctype.h>

#include "protocol/resp/lua/engine.h"

enum { CAPTURES_MAX = 32, BRANCHES_MAX = 200, STEPS_PER_CHECK = 1 << 16 };

struct matcher {
    lua_State *lua;
    slice text;
    const char *end, *pattern; /* A pattern ends at its first zero. */
    size_t steps;
    int count;
    struct capture {
        const char *from, *to; /* `to` is NULL while it is open. */
        bool is_position;
    } captures[CAPTURES_MAX];
};

static void spend(struct matcher *m, size_t steps) {
    if ((m->steps += steps) < STEPS_PER_CHECK) return;
    m->steps = 0;
    check_time(m->lua);
}

static bool in_class(int c, char letter) {
    bool is_in;
    switch (ascii_lower(letter)) {
    case 'a': is_in = isalpha(c); break;
    case 'c': is_in = iscntrl(c); break;
    case 'd': is_in = isdigit(c); break;
    case 'l': is_in = islower(c); break;
    case 'p': is_in = ispunct(c); break;
    case 's': is_in = isspace(c); break;
    case 'u': is_in = isupper(c); break;
    case 'w': is_in = isalnum(c); break;
    case 'x': is_in = isxdigit(c); break;
    case 'z': is_in = c == 0; break;
    default: return (uint8_t)letter == c;
    }
    return is_in == (ascii_lower(letter) == letter);
}

/* An item stands for one character: itself, any, a class or a set. */
static slice item_at(const struct matcher *m, const char *pattern) {
    const char *end = pattern + 1;
    if (*pattern == '%' && !*end++) luaL_error(m->lua, "malformed pattern (ends with '%%')");
    if (*pattern != '[') return slice_between(pattern, end);
    end += *end == '^';
    do {
        if (!*end) luaL_error(m->lua, "malformed pattern (missing ']')");
        end += end[0] == '%' && end[1] ? 2 : 1;
    } while (*end != ']');
    return slice_between(pattern, end + 1);
}

static bool admits(slice item, uint8_t c) {
    if (item.len == 1) return item.ptr[0] == '.' || (uint8_t)item.ptr[0] == c;
    if (item.ptr[0] == '%') return in_class(c, item.ptr[1]);
    bool negated = item.ptr[1] == '^', found = false;
    const uint8_t *at = (const uint8_t *)item.ptr + 1 + negated, *end = (const uint8_t *)item.ptr + item.len - 1;
    for (; at < end && !found; at++) {
        if (*at == '%') {
            found = in_class(c, (char)*++at);
        } else if (at[1] == '-' && at + 2 < end) {
            found = at[0] <= c && c <= at[2];
            at += 2;
        } else {
            found = *at == c;
        }
    }
    return found != negated;
}

static bool admits_next(struct matcher *m, slice item, const char *at) {
    spend(m, item.len);
    return at < m->end && admits(item, (uint8_t)*at);
}

/* From here on, a function returns where its match ends, or NULL. */

static const char *match_balanced(struct matcher *m, const char *at, const char *pair) {
    if (!pair[0] || !pair[1]) luaL_error(m->lua, "unbalanced pattern");
    if (at == m->end || *at != pair[0]) return NULL;
    for (size_t open = 1; ++at < m->end; spend(m, 1)) {
        if (*at == pair[1] && --open == 0) return at + 1;
        open += *at == pair[0] && *at != pair[1];
    }
    return NULL;
}

/* %bxy, %f[set] and %1 to %9. Moves *pattern past it. */
static const char *match_special(struct matcher *m, const char *at, const char **pattern) {
    char letter = (*pattern)[1];
    *pattern += 2;
    if (letter == 'b') {
        at = match_balanced(m, at, *pattern);
        *pattern += 2;
        return at;
    }
    if (letter == 'f') {
        if (**pattern != '[') luaL_error(m->lua, "missing '[' after '%%f' in pattern");
        slice set = item_at(m, *pattern);
        *pattern += set.len;
        return !admits(set, at > m->text.ptr ? (uint8_t)at[-1] : 0) && admits(set, (uint8_t)*at) ? at : NULL;
    }
    int index = letter - '1';
    if (index < 0 || index >= m->count || !m->captures[index].to) luaL_error(m->lua, "invalid capture index");
    size_t len = (size_t)(m->captures[index].to - m->captures[index].from);
    spend(m, len);
    return (size_t)(m->end - at) >= len && memcmp(at, m->captures[index].from, len) == 0 ? at + len : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than BRANCHES_MAX. */

static const char *match(struct matcher *m, const char *at, const char *pattern, int depth);

static const char *match_bracket(struct matcher *m, const char *at, const char *pattern, int depth) {
    int index = m->count;
    if (*pattern == ')') {
        do index--;
        while (index >= 0 && m->captures[index].to);
        if (index < 0) luaL_error(m->lua, "invalid pattern capture");
        m->captures[index].to = at;
    } else {
        if (m->count == CAPTURES_MAX) luaL_error(m->lua, "too many captures");
        m->captures[m->count++] = (struct capture){at, pattern[1] == ')' ? at : NULL, pattern[1] == ')'};
    }
    const char *end = match(m, at, pattern + 1 + (*pattern == '(' && pattern[1] == ')'), depth + 1);
    if (!end && *pattern == '(') m->count--;
    if (!end) m->captures[index].to = NULL;
    return end;
}

static const char *match_repeated(struct matcher *m, const char *at, slice item, int depth) {
    char quantifier = item.ptr[item.len];
    const char *rest = item.ptr + item.len + 1, *end = NULL;
    if (quantifier == '-') {
        while (!(end = match(m, at, rest, depth + 1)) && admits_next(m, item, at)) at++;
        return end;
    }
    ptrdiff_t count = 0;
    while ((quantifier != '?' || count == 0) && admits_next(m, item, at + count)) count++;
    for (; count >= (quantifier == '+') && !end; count--) end = match(m, at + count, rest, depth + 1);
    return end;
}

static const char *match(struct matcher *m, const char *at, const char *pattern, int depth) {
    if (depth > BRANCHES_MAX) luaL_error(m->lua, "pattern too complex");
    while (at && *pattern) {
        spend(m, 1);
        if (*pattern == '(' || *pattern == ')') return match_bracket(m, at, pattern, depth);
        if (*pattern == '$' && !pattern[1]) return at == m->end ? at : NULL;
        if (*pattern == '%' && (pattern[1] == 'b' || pattern[1] == 'f' || isdigit((uint8_t)pattern[1]))) {
            at = match_special(m, at, &pattern);
            continue;
        }
        slice item = item_at(m, pattern);
        pattern += item.len;
        if (*pattern == '*' || *pattern == '+' || *pattern == '-' || *pattern == '?')
            return match_repeated(m, at, item, depth);
        at = admits_next(m, item, at) ? at + 1 : NULL;
    }
    return at;
}

/* NOLINTEND(misc-no-recursion) */

static void begin(struct matcher *m, lua_State *lua, int text_index, int pattern_index) {
    m->lua = lua;
    m->text = lua_check_slice(lua, text_index);
    m->end = m->text.ptr + m->text.len;
    m->pattern = luaL_checkstring(lua, pattern_index);
    m->steps = 0;
}

/* The first match from `offset` on; its `ptr` is NULL if there is none. */
static slice search(struct matcher *m, size_t offset, bool anchored) {
    for (; offset <= m->text.len; offset++) {
        m->count = 0;
        const char *end = match(m, m->text.ptr + offset, m->pattern + anchored, 0);
        if (end) return slice_between(m->text.ptr + offset, end);
        if (anchored) break;
    }
    return (slice){0};
}

/* Without captures, the whole match is the first. */
static void push_capture(const struct matcher *m, int index, slice whole) {
    if (index >= MAX(m->count, 1)) luaL_error(m->lua, "invalid capture index");
    struct capture capture = m->count ? m->captures[index] : (struct capture){whole.ptr, whole.ptr + whole.len};
    if (!capture.to) luaL_error(m->lua, "unfinished capture");
    if (capture.is_position)
        lua_pushinteger(m->lua, capture.from - m->text.ptr + 1);
    else
        lua_push_slice(m->lua, slice_between(capture.from, capture.to));
}

static int push_captures(const struct matcher *m, int count, slice whole) {
    luaL_checkstack(m->lua, count, "too many captures");
    for (int index = 0; index < count; index++) push_capture(m, index, whole);
    return count;
}

static int find(lua_State *lua, bool gives_place) {
    struct matcher m;
    begin(&m, lua, 1, 2);
    lua_Integer first = luaL_optinteger(lua, 3, 1), len = (lua_Integer)m.text.len;
    size_t offset = (size_t)MAX(MIN(first < 0 ? first + len : first - 1, len), 0);
    slice found = {NULL, lua_objlen(lua, 2)};
    m.count = 0;
    if (gives_place && (lua_toboolean(lua, 4) || !strpbrk(m.pattern, "^$*+?.([%-")))
        found.ptr = memmem(m.text.ptr + offset, m.text.len - offset, m.pattern, found.len);
    else
        found = search(&m, offset, *m.pattern == '^');
    if (!found.ptr) {
        lua_pushnil(lua);
        return 1;
    }
    if (!gives_place) return push_captures(&m, MAX(m.count, 1), found);
    lua_pushinteger(lua, found.ptr - m.text.ptr + 1);
    lua_pushinteger(lua, found.ptr + found.len - m.text.ptr);
    return 2 + push_captures(&m, m.count, found);
}

static int on_find(lua_State *lua) { return find(lua, true); }

static int on_match(lua_State *lua) { return find(lua, false); }

static size_t offset_after(const struct matcher *m, slice found) {
    return (size_t)(found.ptr - m->text.ptr) + MAX(found.len, 1);
}

static int on_next_match(lua_State *lua) {
    struct matcher m;
    begin(&m, lua, lua_upvalueindex(1), lua_upvalueindex(2));
    slice found = search(&m, (size_t)lua_tointeger(lua, lua_upvalueindex(3)), false);
    if (!found.ptr) return 0;
    lua_pushinteger(lua, (lua_Integer)offset_after(&m, found));
    lua_replace(lua, lua_upvalueindex(3));
    return push_captures(&m, MAX(m.count, 1), found);
}

static int on_gmatch(lua_State *lua) {
    begin(&(struct matcher){0}, lua, 1, 2);
    lua_settop(lua, 2);
    lua_pushinteger(lua, 0);
    lua_pushcclosure(lua, on_next_match, 3);
    return 1;
}

static void add_template(struct matcher *m, luaL_Buffer *out, slice found) {
    slice template = lua_slice(m->lua, 3);
    spend(m, template.len);
    for (size_t i = 0; i < template.len; i++) {
        if (template.ptr[i] != '%' || !isdigit((uint8_t) template.ptr[++i])) {
            luaL_addlstring(out, template.ptr + i, 1);
        } else if (template.ptr[i] == '0') {
            luaL_addlstring(out, found.ptr, found.len);
        } else {
            push_capture(m, template.ptr[i] - '1', found);
            luaL_addvalue(out);
        }
    }
}

static void add_replacement(struct matcher *m, luaL_Buffer *out, slice found) {
    lua_State *lua = m->lua;
    if (lua_isstring(lua, 3)) {
        add_template(m, out, found);
        return;
    }
    if (lua_istable(lua, 3)) {
        push_capture(m, 0, found);
        lua_gettable(lua, 3);
    } else {
        lua_pushvalue(lua, 3);
        lua_call(lua, push_captures(m, MAX(m->count, 1), found), 1);
    }
    if (!lua_toboolean(lua, -1)) {
        lua_pop(lua, 1);
        lua_push_slice(lua, found);
    }
    if (!lua_isstring(lua, -1)) luaL_error(lua, "invalid replacement value (a %s)", luaL_typename(lua, -1));
    luaL_addvalue(out);
}

static int on_gsub(lua_State *lua) {
    struct matcher m;
    begin(&m, lua, 1, 2);
    check_c_stack(lua);
    luaL_argcheck(lua, lua_isstring(lua, 3) || lua_istable(lua, 3) || lua_isfunction(lua, 3), 3,
                  "string/function/table expected");
    bool anchored = *m.pattern == '^';
    lua_Integer count = 0, count_max = MIN(luaL_optinteger(lua, 4, INT32_MAX), anchored ? 1 : INT32_MAX);
    luaL_Buffer out;
    luaL_buffinit(lua, &out);
    const char *copied = m.text.ptr;
    slice found;
    for (size_t offset = 0; count < count_max && (found = search(&m, offset, anchored)).ptr; count++) {
        luaL_addlstring(&out, copied, (size_t)(found.ptr - copied));
        add_replacement(&m, &out, found);
        copied = found.ptr + found.len;
        offset = offset_after(&m, found);
    }
    luaL_addlstring(&out, copied, (size_t)(m.end - copied));
    luaL_pushresult(&out);
    lua_pushinteger(lua, count);
    return 2;
}

void open_patterns(lua_State *lua) {
    static const luaL_Reg functions[] = {{"find", on_find},    {"match", on_match}, {"gmatch", on_gmatch},
                                         {"gfind", on_gmatch}, {"gsub", on_gsub},   {0}};
    luaL_register(lua, "string", functions);
}
