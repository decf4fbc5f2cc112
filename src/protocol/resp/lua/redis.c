/* redis.c: the table `redis`. Its commands run as the client's own, from the one command table; each reply is written
 * to the client's output, read back from there, and retracted. */
#include "protocol/resp/doubles.h"
#include "protocol/resp/lua/engine.h"

enum { LEVEL_DEBUG, LEVEL_VERBOSE, LEVEL_NOTICE, LEVEL_WARNING };

/* In the form of a client's request, which some commands store as it stands. */
static bool take_request(lua_State *lua, struct scripts *scripts) {
    struct client *client = scripts->run.client;
    size_t argc = (size_t)lua_gettop(lua), size = WIRE_HEAD_MAX;
    if (argc == 0) return reply_error(client, "ERR Please specify at least one argument for this redis lib call");
    slice *argv = (void *)buf_reserve(scripts->env, &scripts->argv, argc * sizeof *argv);
    for (size_t i = 0; i < argc; i++) {
        int type = lua_type(lua, (int)i + 1);
        if (type != LUA_TSTRING && type != LUA_TNUMBER)
            return reply_error(client, "ERR Lua redis lib command arguments must be strings or integers");
        argv[i] = type == LUA_TSTRING ? lua_slice(lua, (int)i + 1) : (slice){NULL, DOUBLE_MAX};
        size += argv[i].len + WIRE_HEAD_MAX + 2;
    }
    check_memory(lua, size);
    char *start = buf_reserve(scripts->env, &scripts->request, size), *to = wire_head(start, '*', argc);
    for (size_t i = 0; i < argc; i++) {
        char digits[DOUBLE_MAX];
        if (!argv[i].ptr) argv[i] = slice_between(digits, format_double(digits, lua_tonumber(lua, (int)i + 1)));
        to = wire_bulk(to, argv[i]);
        argv[i].ptr = to - 2 - argv[i].len;
    }
    client_take_request(client, (struct request){slice_between(start, to), argv, argc});
    return (size_t)(to - start) <= client->resp->parser.request_max ||
           reply_error(client, "ERR a command may take %zu bytes (redis.max_request)",
                       client->resp->parser.request_max);
}

/* A script that has begun to write may finish, so that one which consumes is never refused for what it then adds. */
static bool check_command(const struct run *run) {
    struct client *client = run->client;
    unsigned flags = command_running(client)->flags | client->command->flags;
    if (flags & (NEVER_QUEUED | NOT_SCRIPTED))
        return reply_error(client, "ERR This Redis command is not allowed from script");
    if (flags & (CHANGES | PUBLISHES) && run->read_only)
        return reply_error(client, "ERR Write commands are not allowed from read-only scripts.");
    return !(flags & ADDS) || run->script->has_header || run->has_written || check_may_add(client);
}

static void run_command(lua_State *lua, struct scripts *scripts) {
    struct run *run = &scripts->run;
    struct client *client = run->client;
    client->resp3 = run->resp3;
    if (!take_request(lua, scripts) || !command_resolve(client) || !check_command(run) || !command_is_allowed(client))
        return;
    struct store *store = client_store(client);
    unsigned flags = command_running(client)->flags;
    uint64_t records_before = store->journaled_count;
    /* What it publishes must wait also for what it writes afterwards. */
    if (flags & PUBLISHES) client->transaction.batch = journal_begin_batch(&store->journal);
    client_run_nested(client);
    run->has_written |= flags & (CHANGES | PUBLISHES) && store->journaled_count != records_before;
}

static int call(lua_State *lua, bool raises) {
    struct scripts *scripts = scripts_of(lua);
    struct client *client = scripts->run.client;
    check_time(lua);
    reply_retract(client, scripts->run.reply_at);
    run_command(lua, scripts);
    check_memory(lua, 0); /* The reply may have been cut short. */
    slice reply = slice_after(buf_slice(&client->conn.out), scripts->run.reply_at);
    bool fails = raises && reply.ptr[0] == '-';
    if (fails)
        lua_push_slice(lua, (slice){reply.ptr + 1, reply.len - 3});
    else
        push_reply(lua, reply);
    reply_retract(client, scripts->run.reply_at);
    if (!fails) return 1;
    lua_pushvalue(lua, -1);
    lua_rawseti(lua, LUA_REGISTRYINDEX, SLOT_RAISED);
    return lua_error(lua);
}

static int on_call(lua_State *lua) { return call(lua, true); }

static int on_pcall(lua_State *lua) { return call(lua, false); }

static int on_sha1hex(lua_State *lua) {
    char digits[SHA1_DIGITS];
    if (lua_gettop(lua) != 1) return luaL_error(lua, "wrong number of arguments");
    sha1_hex(lua_isstring(lua, 1) ? lua_slice(lua, 1) : S(""), digits);
    lua_pushlstring(lua, digits, sizeof digits);
    return 1;
}

static int on_status_reply(lua_State *lua) {
    lua_push_slice(lua, lua_check_slice(lua, 1));
    push_wrapped(lua, "ok");
    return 1;
}

/* An error of one word is given a code. */
static int on_error_reply(lua_State *lua) {
    const char *text = luaL_checkstring(lua, 1);
    lua_pushfstring(lua, "%s%s", strchr(text, ' ') ? "" : "ERR ", text + (text[0] == '-'));
    push_wrapped(lua, "err");
    return 1;
}

static int on_setresp(lua_State *lua) {
    lua_Integer version = luaL_checkinteger(lua, 1);
    if (version != 2 && version != 3) return luaL_error(lua, "RESP version must be 2 or 3.");
    scripts_of(lua)->run.resp3 = version == 3;
    return 0;
}

static int on_log(lua_State *lua) {
    lua_Integer level = luaL_checkinteger(lua, 1);
    if (level < LEVEL_DEBUG || level > LEVEL_WARNING) return luaL_error(lua, "Invalid log level.");
    luaL_checkany(lua, 2);
    if (level < LEVEL_NOTICE) return 0;
    int count = lua_gettop(lua);
    lua_pushliteral(lua, "a script says:");
    for (int i = 2; i <= count; i++) {
        lua_pushfstring(lua, " %s", lua_isstring(lua, i) ? lua_tostring(lua, i) : luaL_typename(lua, i));
        lua_concat(lua, 2);
    }
    env_log(scripts_of(lua)->env, level == LEVEL_WARNING ? LOG_WARNING : LOG_INFO, "%s", lua_tostring(lua, -1));
    return 0;
}

/* Scripts for old versions ask for their effects to be journaled, as they always are. */
static int on_replicate_commands(lua_State *lua) {
    lua_pushboolean(lua, true);
    return 1;
}

void open_redis(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"call", on_call},
        {"pcall", on_pcall},
        {"sha1hex", on_sha1hex},
        {"status_reply", on_status_reply},
        {"error_reply", on_error_reply},
        {"setresp", on_setresp},
        {"log", on_log},
        {"replicate_commands", on_replicate_commands},
        {0},
    };
    static const struct {
        const char *name;
        int value;
    } constants[] = {
        {"LOG_DEBUG", LEVEL_DEBUG},     {"LOG_VERBOSE", LEVEL_VERBOSE},           {"LOG_NOTICE", LEVEL_NOTICE},
        {"LOG_WARNING", LEVEL_WARNING}, {"REDIS_VERSION_NUM", REDIS_VERSION_NUM},
    };
    luaL_register(lua, "redis", functions);
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        lua_pushinteger(lua, constants[i].value);
        lua_setfield(lua, -2, constants[i].name);
    }
    lua_pushliteral(lua, REDIS_VERSION);
    lua_setfield(lua, -2, "REDIS_VERSION");
}
