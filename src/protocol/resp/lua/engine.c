/* engine.c: the interpreter, its scripts and their limits. */
#include "protocol/resp/lua/engine.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <sodium/utils.h>
#include <stdio.h>

#include "base/text.h"

enum {
    RECENT_MAX = 500, /* Scripts that only EVAL has named. Some programs make a new one for each call. */
    STEPS_PER_CHECK = 1000,
    HEAVY_STEPS_PER_CHECK = 16, /* Once a script has a large value, one step may pass over all of it. */
};

enum { STACK_ON_ERROR = 1, STACK_RUNNER }; /* These stay on the stack. */

#define CHUNK_NAME "@user_script"

void sha1_hex(slice text, char digits[SHA1_DIGITS]) {
    unsigned char digest[SHA_DIGEST_LENGTH];
    char terminated[SHA1_DIGITS + 1];
    SHA1((const unsigned char *)text.ptr, text.len, digest);
    memcpy(digits, sodium_bin2hex(terminated, sizeof terminated, digest, sizeof digest), SHA1_DIGITS);
}

static void on_steps(lua_State *lua, lua_Debug *where) {
    (void)where;
    check_time(lua);
    check_c_stack(lua);
}

static void check_every(lua_State *lua, int steps) {
    if (lua_gethookcount(lua) != steps) lua_sethook(lua, on_steps, LUA_MASKCOUNT, steps);
}

static void *allocate(void *context, void *memory, size_t old_size, size_t size) {
    struct scripts *scripts = context;
    if (size > old_size && scripts->heap.used + size - old_size > scripts->memory_max && scripts->guarded) {
        scripts->run.state = OUT_OF_MEMORY;
        return NULL;
    }
    if (size > MIB && scripts->guarded && scripts->run.state == RUNNING)
        check_every(scripts->lua, HEAVY_STEPS_PER_CHECK);
    return heap_resize(&scripts->heap, memory, old_size, size);
}

/* From now on every step raises an error, so no pcall can keep the script going. */
static void stop(lua_State *lua) {
    check_every(lua, 1);
    lua_pushnil(lua);
    lua_error(lua);
}

void check_time(lua_State *lua) {
    struct run *run = &scripts_of(lua)->run;
    if (run->state == RUNNING && monotonic_us() > run->deadline_us) run->state = OUT_OF_TIME;
    if (run->state != RUNNING) stop(lua);
}

bool script_may_take(struct scripts *scripts, size_t bytes) {
    if (scripts->env->memory_used + bytes > scripts->run.memory_before + scripts->memory_max)
        scripts->run.state = OUT_OF_MEMORY;
    return scripts->run.state != OUT_OF_MEMORY;
}

void check_memory(lua_State *lua, size_t wanted) {
    if (!script_may_take(scripts_of(lua), wanted)) stop(lua);
}

void check_c_stack(lua_State *lua) {
    if (scripts_of(lua)->run.stack_top - (uintptr_t)__builtin_frame_address(0) > MIB)
        luaL_error(lua, "C stack overflow");
}

char *packed_reserve(lua_State *lua, size_t room) {
    struct scripts *scripts = scripts_of(lua);
    if (scripts->packed.capacity - scripts->packed.tail <= room) check_memory(lua, room);
    return buf_reserve(scripts->env, &scripts->packed, room);
}

static int on_error(lua_State *lua) {
    lua_Debug frame;
    for (int level = 1; level < 16 && lua_getstack(lua, level, &frame) && lua_getinfo(lua, "Sl", &frame); level++) {
        if (strcmp(frame.source, CHUNK_NAME) != 0) continue;
        scripts_of(lua)->run.error_line = frame.currentline;
        break;
    }
    return 1;
}

static void set_arguments(lua_State *lua, const char *name, const slice *argv, size_t count) {
    lua_pushstring(lua, name);
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_push_slice(lua, argv[i]);
        lua_rawseti(lua, -2, (int)i + 1);
    }
    lua_rawset(lua, -3);
}

static int run_guarded(lua_State *lua) {
    const struct run *run = &scripts_of(lua)->run;
    struct client *client = run->client;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, SLOT_GLOBALS);
    set_arguments(lua, "KEYS", client->argv + 3, run->key_count);
    set_arguments(lua, "ARGV", client->argv + 3 + run->key_count, client->argc - 3 - run->key_count);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, run->script->function);
    lua_call(lua, 0, 1);
    client->resp3 = run->client_resp3;
    reply_returned(lua);
    return 0;
}

static struct scripts *start(struct resp *resp) {
    lua_State *lua = luaL_newstate();
    if (!lua) return NULL;
    struct scripts *scripts = mem_alloc(resp->env, sizeof *scripts);
    *scripts = (struct scripts){resp->env, lua, .memory_max = MAX(resp->broker->options.memory_limit / 4, 64 * MIB)};
    list_init(&scripts->recent);
    heap_init(&scripts->heap, resp->env, lua);
    lua_setallocf(lua, allocate, scripts);
    if (lua_cpcall(lua, open_sandbox, NULL) != 0) {
        scripts_free(scripts);
        return NULL;
    }
    lua_pushcfunction(lua, on_error);
    lua_pushcfunction(lua, run_guarded);
    return scripts;
}

static void forget(struct scripts *scripts, struct script *script) {
    luaL_unref(scripts->lua, LUA_REGISTRYINDEX, script->function);
    scripts->recent_count -= link_listed(&script->recent);
    link_remove(&script->recent);
    map_remove(scripts->env, &scripts->by_sha1, &script->node);
    mem_free(scripts->env, script);
}

static void free_buffers(struct scripts *scripts, size_t kept_max) {
    struct buf *buffers[] = {&scripts->request, &scripts->argv, &scripts->packed};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (buffers[i]->capacity > kept_max) buf_free(scripts->env, buffers[i]);
}

void scripts_free(struct scripts *scripts) {
    if (!scripts) return;
    MAP_DRAIN (script, &scripts->by_sha1, struct script) forget(scripts, script);
    heap_close(&scripts->heap, scripts->lua);
    free_buffers(scripts, 0);
    mem_free(scripts->env, scripts);
}

struct script *script_find(const struct client *client, slice sha1) {
    struct scripts *scripts = client->resp->scripts;
    char lower[SHA1_DIGITS];
    if (!scripts || sha1.len != sizeof lower) return NULL;
    for (size_t i = 0; i < sizeof lower; i++) lower[i] = ascii_lower(sha1.ptr[i]);
    struct script *script =
        MAP_FIND(&scripts->by_sha1, hash_name(scripts->env, (slice){lower, sizeof lower}), struct script);
    if (script && link_listed(&script->recent)) list_move_last(&scripts->recent, &script->recent);
    return script;
}

static bool parse_flags(struct client *client, slice flags, struct script *script) {
    while (flags.len > 0) {
        slice flag = take_part(&flags, ',');
        if (slice_is(flag, "no-writes"))
            script->never_writes = true;
        else if (slice_is(flag, "allow-oom"))
            script->ignores_shortage = true;
        else if (!slice_is(flag, "allow-stale") && !slice_is(flag, "no-cluster") &&
                 !slice_is(flag, "allow-cross-slot-keys")) /* These concern Redis's replicas and slots. */
            return reply_error(client, "ERR Unexpected flag in script shebang: %.*s", SHOWN(flag));
    }
    return true;
}

/* `#!lua flags=a,b`. Lua itself skips that line. */
static bool parse_header(struct client *client, slice text, struct script *script) {
    script->has_header = has_prefix(text, S("#!"));
    if (!script->has_header) return true;
    slice line = take_part(&text, '\n'), name;
    if (line.ptr + line.len == text.ptr) return reply_error(client, "ERR Invalid script shebang");
    if (line.len > 0 && line.ptr[line.len - 1] == '\r') line.len--;
    if (!slice_equal(name = take_part(&line, ' '), S("#!lua")))
        return reply_error(client, "ERR Unexpected engine in script shebang: %.*s", SHOWN(name));
    while (line.len > 0) {
        slice option = take_part(&line, ' '), value = option;
        if (option.len > 0 && !slice_equal(take_part(&value, '='), S("flags")))
            return reply_error(client, "ERR Unknown lua shebang option: %.*s", SHOWN(option));
        if (!parse_flags(client, value, script)) return false;
    }
    return true;
}

static struct script *compile(struct client *client, slice text, slice sha1) {
    struct scripts *scripts = client->resp->scripts;
    struct script fresh = {0};
    if (!parse_header(client, text, &fresh)) return NULL;
    scripts->guarded = true;
    int error = luaL_loadbufferx(scripts->lua, text.ptr, text.len, CHUNK_NAME, "t");
    scripts->guarded = false;
    if (error) {
        reply_error(client, "ERR Error compiling script (new function): %s", lua_tostring(scripts->lua, -1));
        lua_pop(scripts->lua, 1);
        return NULL;
    }
    if (scripts->recent_count == RECENT_MAX) forget(scripts, CONTAINER_OF(scripts->recent.next, struct script, recent));
    struct script *script = MAP_ADD(scripts->env, &scripts->by_sha1, hash_name(scripts->env, sha1), struct script);
    fresh.node = script->node;
    fresh.function = luaL_ref(scripts->lua, LUA_REGISTRYINDEX);
    *script = fresh;
    list_append(&scripts->recent, &script->recent);
    scripts->recent_count++;
    return script;
}

struct script *script_load(struct client *client, slice text, bool lasting) {
    struct resp *resp = client->resp;
    if (!resp->scripts && !(resp->scripts = start(resp))) {
        reply_error(client, "ERR the Lua interpreter cannot start");
        return NULL;
    }
    char digits[SHA1_DIGITS];
    slice sha1 = {digits, sizeof digits};
    sha1_hex(text, digits);
    struct script *script = script_find(client, sha1);
    if (!script) script = compile(client, text, sha1);
    if (script && lasting) {
        resp->scripts->recent_count -= link_listed(&script->recent);
        link_remove(&script->recent);
    }
    return script;
}

/* An error that a command raised, or a table with `err`, has its own code. */
static void reply_raised(lua_State *lua, const struct run *run) {
    lua_rawgeti(lua, LUA_REGISTRYINDEX, SLOT_RAISED);
    bool has_code = lua_rawequal(lua, -1, -2);
    lua_pop(lua, 1);
    if (lua_istable(lua, -1)) {
        lua_pushliteral(lua, "err");
        lua_rawget(lua, -2);
        has_code = true;
    }
    const char *text = lua_tostring(lua, -1);
    char place[64] = ""; /* A tail call leaves no trace of its line. */
    if (run->error_line) snprintf(place, sizeof place, ", on " CHUNK_NAME ":%d.", run->error_line);
    reply_error(run->client, "%s%.800s script: %.*s%s", text && has_code ? "" : "ERR ", text ? text : "unknown error",
                SHOWN(node_name(&run->script->node)), place);
}

/* Nothing can take records back but recovery. Output that shows them is held for a batch that is never written. */
static void reply_stopped(struct scripts *scripts) {
    const struct run *run = &scripts->run;
    struct client *client = run->client;
    struct fault why;
    bool late = run->state == OUT_OF_TIME;
    fail(&why, "script %.*s was stopped: it took more than %" PRIu64 " %s", SHOWN(node_name(&run->script->node)),
         late ? client->resp->options.script_timeout_ms : scripts->memory_max / MIB,
         late ? "ms (redis.script_timeout)" : "MiB (a quarter of memory.limit)");
    env_log(scripts->env, LOG_WARNING, "%s", why.text);
    reply_error(client, "ERR %s%s", why.text, run->has_written ? "; weir reloads to undo its changes" : "");
    if (run->has_written) store_abandon(client_store(client), why.text);
    client->shows_nothing = run->has_written && client->transaction.state != EXECUTING;
}

void script_run(struct client *client, const struct script *script, size_t key_count, bool read_only) {
    struct scripts *scripts = client->resp->scripts;
    lua_State *lua = scripts->lua;
    struct run *run = &scripts->run;
    *run = (struct run){
        client,
        script,
        key_count,
        read_only || script->never_writes,
        .client_resp3 = client->resp3,
        .reply_at = reply_length(client),
        .memory_before = scripts->env->memory_used,
        .deadline_us = monotonic_us() + client->resp->options.script_timeout_ms * 1000,
        .stack_top = (uintptr_t)__builtin_frame_address(0),
    };
    size_t heap_before = scripts->heap.used;
    struct nesting outer = client_nest(client);
    client->scripting = scripts->guarded = true;
    check_every(lua, STEPS_PER_CHECK);
    lua_pushvalue(lua, STACK_RUNNER);
    bool failed = lua_pcall(lua, 0, 0, STACK_ON_ERROR) != 0;
    client->scripting = scripts->guarded = false;
    client_unnest(client, &outer);
    client->database = outer.database;
    client->resp3 = run->client_resp3;
    if (failed || run->state != RUNNING) reply_retract(client, run->reply_at);
    if (run->state != RUNNING)
        reply_stopped(scripts);
    else if (failed)
        reply_raised(lua, run);
    lua_settop(lua, STACK_RUNNER);
    /* The collector only runs with scripts, and their garbage would count against the memory limit until then. */
    for (size_t last = SIZE_MAX; scripts->heap.used > heap_before + 4 * MIB && scripts->heap.used < last;) {
        last = scripts->heap.used;
        lua_gc(lua, LUA_GCCOLLECT, 0);
    }
    free_buffers(scripts, MIB);
}
