"""What scripts may do, and what stops them. test_differential.py compares their results with Redis's."""

import pytest
from harness import MIB, refusal, until
from resp import NULL, Error, blocked, client, silent, wire

HOLLOW = (  # Many references to a table that is slow to go through, though empty.
    "local e, t = {}, {} for i = 1, 5e4 do e[i] = 1 end for i = 1, 5e4 do e[i] = nil t[i] = {map = e} end "
    "for i = 1, 10 do t = {t, t} end "
)
RUNAWAYS = {
    "loop": "while true do end",
    "pcall": "while true do pcall(function() while true do end end) end",
    "xpcall": "local function spin() while true do end end while true do xpcall(spin, spin) end",
    "coroutine": "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
    "commands": "while true do redis.pcall('ping') end",
    "pattern": "return string.find(('a'):rep(5000), '.-.-.-.-.-b')",
    "sort": "local s, t = ('x'):rep(1e6), {} for i = 1, 1e5 do t[i] = s end table.sort(t)",
    "insert": "table.insert({}, 1 - 2^31, 1)",
    "hollow cmsgpack": HOLLOW + "return cmsgpack.pack(t)",
    "hollow cjson": HOLLOW + "return cjson.encode(t)",
    "hollow reply": HOLLOW + "return t",
}
GLUTTONS = {
    "string": "local s = 'x' while true do pcall(function() s = s .. s end) end",
    "reply": "local t = {('x'):rep(1000)} for i = 1, 50 do t = {t, t} end return t",
    "cmsgpack": "local t = {('x'):rep(100000)} for i = 1, 14 do t = {t, t} end return cmsgpack.pack(t)",
}


def reconnected(weir):
    def attempt():
        try:
            w = wire(weir)
            return w.call("PING") and w
        except ConnectionError:
            return None

    until(lambda: "every client was disconnected" in weir.log)
    return until(attempt)


@pytest.mark.parametrize("script", RUNAWAYS.values(), ids=RUNAWAYS)
def test_a_runaway_that_has_not_written_is_just_stopped(unstarted, script):
    weir = unstarted.start("redis.script_timeout=50ms")
    w, other = wire(weir), wire(weir)
    assert "took more than 50 ms (redis.script_timeout)" in w.call("EVAL", script, 0)
    assert w.call("EVAL", "local n = 0 for i = 1, 5000 do n = n + 1 end return n", 0) == 5000
    assert other.call("PING") == "PONG"


def test_meeting_an_expired_key_is_not_writing(unstarted):
    weir = unstarted.start("redis.script_timeout=50ms")
    w, other = wire(weir), wire(weir)
    pause = ["EVAL", "for i = 1, 2e6 do end", 0]  # No timer runs within a pipeline, so the key is still there.
    stopped = w.calls("SET brief 1 PX 1", pause, ["EVAL_RO", "redis.call('get', 'brief') while true do end", 0])[-1]
    assert stopped.endswith("(redis.script_timeout)")
    assert other.call("PING") == "PONG"


def test_a_read_only_script_does_not_publish(weir):
    assert "not allowed from read-only" in wire(weir).call("EVAL_RO", "return redis.call('publish', 'news', 1)", 0)


def test_a_script_of_few_but_heavy_steps_is_stopped(unstarted):
    w = wire(unstarted.start("redis.script_timeout=50ms"))
    script = "local s = ('x'):rep(2e7) for i = 1, 150 do s:upper() end"  # Under a thousand steps.
    assert "took more than 50 ms" in w.call("EVAL", script, 0)


def test_tables_sort_and_insert_as_in_lua(weir):
    w = wire(weir)
    filled = "local t = {3, 1} table.insert(t, 4) table.insert(t, 2, 5) "
    assert w.call("EVAL", filled + "return t", 0) == [3, 5, 1, 4]
    assert w.call("EVAL", filled + "table.sort(t) return t", 0) == [1, 3, 4, 5]
    assert w.call("EVAL", filled + "table.sort(t, function(a, b) return a > b end) return t", 0) == [5, 4, 3, 1]
    assert "wrong number of arguments" in w.call("EVAL", "table.insert({})", 0)
    for sealed in ["_G", "redis", "getmetatable('')"]:
        assert "readonly table" in w.call("EVAL", f"table.insert({sealed}, 'for the next script')", 0)


@pytest.mark.parametrize("script", GLUTTONS.values(), ids=GLUTTONS)
def test_a_script_has_a_limit_of_memory(unstarted, script):
    weir = unstarted.start("memory.limit=64MiB", "redis.script_timeout=60s")
    w = wire(weir)
    assert "took more than 64 MiB" in w.call("EVAL", script, 0)
    assert w.call("EVAL", "return redis.call('set', 'k', 1)", 0) == "OK"
    assert client(weir).info()["used_memory"] < 16 * MIB


def test_json_that_would_not_fit_is_an_error(unstarted):
    w = wire(unstarted.start("memory.limit=64MiB"))
    script = "local t = {('x'):rep(10000)} for i = 1, 40 do t = {t, t} end return cjson.encode(t)"
    assert "too large" in w.call("EVAL", script, 0)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_runaway_that_has_written_leaves_nothing(unstarted, in_transaction):
    weir = unstarted.start("redis.script_timeout=50ms")
    w, subscriber, waiter = wire(weir), wire(weir), blocked(weir, "BLPOP q 0")
    subscriber.call("SUBSCRIBE news")
    assert w.calls("SET kept 1", "HSET h f old") == ["OK", 1]
    writes = "redis.call('publish', 'news', 1) redis.call('del', 'kept') redis.call('hset', 'h', 'f', 'new')"
    runaway = ["EVAL", f"{writes} redis.call('rpush', 'q', 1) while true do end", 0]
    if in_transaction:
        assert w.calls("MULTI", "SET before 1", runaway) == ["OK", "QUEUED", "QUEUED"]
        w.send("EXEC")
    else:
        assert "weir reloads to undo its changes" in w.calls(runaway)[0]
    assert [each.rest() for each in (w, subscriber, waiter)] == [b""] * 3
    for _ in range(2):
        assert reconnected(weir).calls("GET kept", "HGET h f", "EXISTS q before") == [b"1", b"old", 0]
        weir.crash()


def test_endless_recursion_is_an_error(weir):
    w = wire(weir)
    for body in ["f()", "('x'):gsub('.', f)", "table.sort({1, 2}, f)", "coroutine.wrap(f)()", "tostring(t)"]:
        script = f"local t = {{}} local function f() {body} end setmetatable(t, {{__tostring = f}}) f()"
        assert w.call("EVAL", script, 0).startswith("ERR "), body


def test_an_error_keeps_what_was_written(weir):
    assert isinstance(wire(weir).call("EVAL", "redis.call('set', 'k', 1) error('late')", 0), Error)
    assert wire(weir.crash()).call("GET k") == b"1"


def test_nothing_of_a_script_shows_before_it_is_on_disk(unstarted, disk):
    weir = unstarted.start("redis.notify_keyspace_events=Kh")
    w, subscriber, watcher = wire(weir), wire(weir), wire(weir)
    subscriber.call("SUBSCRIBE news")
    watcher.call("SUBSCRIBE __keyspace@0__:h")
    disk.set("hold-sync")
    w.send(["EVAL", "redis.call('publish', 'news', 1) return redis.call('hset', 'h', 'f', 1)", 0])
    until(lambda: disk.count("sync-held"))
    assert silent(weir, w, subscriber, watcher)
    disk.clear("hold-sync")
    assert [w.read(), subscriber.read()[2], watcher.read()[2]] == [1, b"1", b"hset"]


def test_waiters_see_only_the_end_of_a_script(weir):
    waiter = blocked(weir, "BZPOPMIN z 0")
    wire(weir).call("EVAL", "redis.call('zadd', 'z', 2, 'late') redis.call('zadd', 'z', 1, 'soon')", 0)
    assert waiter.read() == [b"z", b"soon", b"1"]


def test_a_subscriber_hears_its_own_script_after_the_reply(weir):
    w = wire(weir, 3)
    w.call("SUBSCRIBE news")
    assert w.call("EVAL", "return {redis.call('publish', 'news', 'x')}", 0) == [1]
    assert w.take(1) == b">"


def test_only_lua_is_within_reach(weir):
    w = wire(weir)
    for name in ["io", "os", "package", "require", "ffi", "jit", "debug", "load", "getfenv", "setfenv", "newproxy"]:
        assert f"nonexistent global variable '{name}'" in w.call("EVAL", f"return {name}", 0)
    assert "Error compiling" in w.call("EVAL", b"\x1bLJ\x02", 0)
    assert w.call("EVAL", "return string.dump or (loadstring('\\27LJ\\2'))", 0) == NULL
    for change in ["rawset(_G, 'x', 1)", "rawset(redis, 'call', 1)", "getmetatable('').__index = 1", "string.len = 1"]:
        assert "readonly table" in w.call("EVAL", change, 0)
    assert "readonly table" in w.call("EVAL", "loadstring('x = 1')()", 0)


def test_full_memory_refuses_a_script_that_adds_but_not_one_that_consumes(unstarted):
    w = wire(unstarted.start("memory.limit=16MiB"))
    w.call("RPUSH q job")
    fill = "#!lua flags=allow-oom\nreturn redis.call('hset', 'filler', ARGV[1], ('x'):rep(2^19))"
    assert [w.call("EVAL", fill, 0, number) for number in range(34)] == [1] * 34
    assert w.call("EVAL", "return redis.call('rpush', 'q', 'more')", 0).startswith("OOM")
    assert w.call("EVAL", "return redis.call('hset', 'active', redis.call('lpop', 'q'), 1)", 0) == 1
    assert w.call("EVAL", "#!lua\nreturn 1", 0).startswith("OOM")
    assert w.call("EVAL", "#!lua flags=allow-oom\nreturn redis.call('set', 'k', 1)", 0) == "OK"
    assert w.call("DEL filler") == 1
    until(lambda: w.call("SADD s 1") == 1)


def test_only_loaded_scripts_are_kept_without_limit(weir):
    w, r = wire(weir), client(weir)
    loaded = r.script_load("return 'loaded'")
    first = w.call("EVAL", "return redis.sha1hex(ARGV[1])", 0, "return redis.sha1hex(ARGV[1])")
    assert r.script_exists(loaded, first) == [True, True]
    w.calls(*[["EVAL", f"return {number}", 0] for number in range(500)])
    assert r.script_exists(loaded, first) == [True, False]


def test_unknown_event_letters_are_refused(tmp_path):
    assert "takes the letters" in refusal("serve", f"--data={tmp_path}", "--set=redis.notify_keyspace_events=KQ")
