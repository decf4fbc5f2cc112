"""The same random commands go to weir and to Redis, and only weir is killed now and then.

WEIR_SEEDS=100:400 runs other seeds than the usual few.
"""

import contextlib
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from random_commands import EXPIRY_STEP, KEYS, OLD_MS, Commands
from resp import Error, Wire, client, wire

REDIS = Path(sys.executable).with_name("redis-server")
SEEDS = range(*map(int, os.environ.get("WEIR_SEEDS", "0:8").split(":")))
LIVES, BATCHES, STEPS = 4, 60, 15

pytestmark = pytest.mark.skipif(not REDIS.exists(), reason="no redis-server beside the Python interpreter")


@pytest.fixture
def redis_port(tmp_path):
    for _ in range(10):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [REDIS, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]
        # One node to a stream: Redis can end a trim with ACKED early, at the edge of a node.
        command += ["--stream-node-max-bytes", "0", "--stream-node-max-entries", "1000000"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                if any("Ready to accept" in line for line in process.stdout):
                    yield port
                    return
            finally:
                process.kill()
    pytest.fail("Redis does not start")


def idleness(ms):
    return ms if ms < 0 else "old" if ms >= OLD_MS else "fresh"


def moment(ms):
    return ms if ms < 10**9 else idleness(max(time.time() * 1000 - ms, 0))


def mask_info(reply):
    """XINFO's maps are flat arrays in RESP2."""
    if isinstance(reply, list) and reply[:1] not in ([b"length"], [b"name"]):
        return [mask_info(item) for item in reply]
    if not isinstance(reply, list | dict):
        return reply
    masked = []
    for name, value in reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True):
        if name.startswith(b"radix-tree"):
            value = type(value)
        elif name in (b"idle", b"inactive", b"seen-time", b"active-time"):
            value = min(value, 0)
        elif name == b"lag" and isinstance(value, int):
            value = max(value, 0)  # Redis's goes below zero when a group has read more than was added.
        elif name == b"pending" and isinstance(value, list):
            value = [[*entry[:-2], moment(entry[-2]), entry[-1]] for entry in value]
        elif name in (b"groups", b"consumers"):
            value = mask_info(value)
        masked.append((name, value))
    return type(reply), masked


def mask_claimed(reply):
    """With CLAIM, an entry is its id, fields, idle time and delivery count."""
    if isinstance(reply, dict):
        return {name: mask_claimed(value) for name, value in reply.items()}
    if not isinstance(reply, list):
        return reply
    if len(reply) == 4 and isinstance(reply[2], int):
        return [*reply[:2], idleness(reply[2]), reply[3]]
    return [mask_claimed(item) for item in reply]


def mask(command, reply):
    if isinstance(reply, Error):
        return Error, reply.replace("proto-max-bulk-len", "redis.max_request")
    match command[0], reply:
        case "XINFO", _:
            return mask_info(reply)
        case "XREADGROUP", _:
            return mask_claimed(reply)
        case "XPENDING", [[*_], *_]:
            return [[*entry[:2], idleness(entry[2]), entry[3]] for entry in reply]
        case "KEYS" | "HKEYS" | "HVALS" | "SMEMBERS" | "SUNION" | "SINTER" | "SDIFF", [*_]:
            return sorted(reply)
        case "HGETALL", [*_]:
            return sorted(zip(reply[::2], reply[1::2], strict=True))
        case "TTL" | "PTTL" | "EXPIRETIME" | "PEXPIRETIME", int() if reply > 0:
            seconds = reply / 1000 if command[0].startswith("P") else reply
            return round((seconds - (time.time() if "TIME" in command[0] else 0)) / EXPIRY_STEP, 1)
    return reply


def shown(command):
    return " ".join(f"<{len(word)} bytes>" if isinstance(word, bytes) else str(word) or '""' for word in command)


def compare(ours, theirs, commands, history):
    ours.send(*commands)
    theirs.send(*commands)
    queued = []
    for command in commands:
        got, wanted = ours.read(), theirs.read()
        print(shown(command), file=history)
        checks = [(command, got, wanted)]
        if command == ["MULTI"]:
            queued = []
        elif got == wanted == "QUEUED":
            queued.append(command)
        elif command == ["EXEC"] and isinstance(got, list) and isinstance(wanted, list):
            checks = zip(queued, got, wanted, strict=True)
        for each, from_weir, from_redis in checks:
            assert mask(each, from_weir) == mask(each, from_redis), f"{shown(each)}, after those in {history.name}"


def everything():
    reads = [["XINFO", "STREAM", "{}", "FULL", "COUNT", 0], ["LRANGE", "{}", 0, -1], ["GET", "{}"], ["TTL", "{}"]]
    reads += [["HGETALL", "{}"], ["SMEMBERS", "{}"], ["ZRANGE", "{}", 0, -1, "WITHSCORES"]]
    in_one = [[key if word == "{}" else word for word in read] for key in KEYS for read in reads]
    return [["SELECT", 1], *in_one, ["SELECT", 0], *in_one]


@pytest.mark.parametrize("seed", SEEDS)
def test_replies_are_those_of_redis(unstarted, redis_port, tmp_path, seed):
    weir = unstarted.start("store.checkpoint_size=1MiB")
    commands, protocol = Commands(seed, int(time.time())), 2 + seed % 2
    checkpoints = 0
    with (tmp_path / "commands").open("w") as history:
        for _ in range(LIVES):
            with contextlib.closing(Wire(redis_port, protocol)) as theirs:
                ours = wire(weir, protocol)
                for _ in range(BATCHES):
                    compare(ours, theirs, [each for _ in range(STEPS) for each in commands.step()], history)
                compare(ours, theirs, everything(), history)
                checkpoints += client(weir).info()["checkpoints"]
                print("# weir is killed", file=history)
                compare(wire(weir.crash(), protocol), theirs, [["SELECT", 0], *everything()], history)
    assert checkpoints > 0


def events_of(w):
    """All that a subscriber has been sent so far."""
    w.send("PING")
    return [event[2:] for event in iter(w.read, [b"pong", b""])]


def test_notifications_are_those_of_redis(weir, redis_port, tmp_path):
    commands = Commands(0, int(time.time()))
    with (
        contextlib.closing(Wire(redis_port)) as theirs,
        contextlib.closing(Wire(redis_port)) as their_events,
        (tmp_path / "commands").open("w") as history,
    ):
        ours, our_events = wire(weir), wire(weir)
        compare(ours, theirs, [["CONFIG", "SET", "notify-keyspace-events", "KEAn"]], history)
        compare(our_events, their_events, [["PSUBSCRIBE", "*"]], history)
        for _ in range(4000):
            step = commands.step()
            compare(ours, theirs, step, history)
            order = sorted if any("MSETEX" in command for command in step) else list  # Redis's `expire` comes first.
            assert order(events_of(our_events)) == order(events_of(their_events)), list(map(shown, step))


def test_scores_are_spelt_as_by_redis(weir, redis_port):
    chance = random.Random(1)
    scores = [chance.randint(-(10**6), 10**6) * 10.0 ** chance.randint(-30, 30) for _ in range(2000)]
    scores += [chance.uniform(0, 2e9) for _ in range(2000)] + [2.0**power for power in range(-1074, 1024, 7)]
    commands = [["ZADD", "z", "INCR", repr(score), number] for number, score in enumerate(scores)]
    with contextlib.closing(Wire(redis_port)) as theirs:
        pairs = list(zip(wire(weir).calls(*commands), theirs.calls(*commands), strict=True))
    assert [float(ours) for ours, _ in pairs] == scores
    # Redis's last digit is not always the nearest, nor its digits the fewest.
    assert [pair for pair in pairs if pair[0] != pair[1] and len(pair[1]) < 17] == []
    assert all(len(ours) <= len(theirs) for ours, theirs in pairs if b"e" not in ours + theirs)


SCRIPTS = [
    "return {1.9, -1.9, 'a', true, false, {ok='fine'}, {err='NO bad'}, {double=0.1}, {map={a=1}}, {set={b=1}}, nil, 2}",
    "redis.setresp(3) return {true, false, {big_number='12'}, {verbatim_string={format='md', string='x'}}}",
    "return redis.call('echo', 7368188010868736) .. redis.call('echo', 0.1) .. tostring(7368188010868736)",
    "redis.call('set', 'k', 'v') \n redis.call('lpush', 'k', 1)",
    "return {pcall(redis.call, 'incr', 'k')}",
    "error('mine')",
    "error({err='MY own'})",
    "return redis.error_reply('one')",
    "return redis.error_reply('TWO words')",
    "redis.call('multi')",
    "return redis.sha1hex('abc')",
    "return {cjson.encode({}), cjson.encode({1, 'a/b', cjson.null, 1e15, 0.5}), cjson.decode('[1,[2]]')}",
    "return cmsgpack.pack(1, -1, 200, -200, 70000, -2^31, 2^40, 0.5, 0.1, ('x'):rep(40), {}, {1, {a=true}}, {[2]=1})",
    "return {cmsgpack.unpack(cmsgpack.pack(-129, 65536, -2^40, {1, 'b'}, ('x'):rep(300)))}",
    "return {pcall(cmsgpack.unpack, '\\146\\1')}",
    "return struct.pack('>hI3<Lfd!4bi c2 s x c0', -2, 70000, 2^40, 0.5, 0.1, 1, 2, 'abc', 'zero', 'all')",
    "return {struct.size('!8bdi2'), struct.unpack('>hBc0s<i3', '\\255\\254\\2abcd\\0\\1\\0\\128')}",
    "local t = {} for i = 1, 9000 do t[i] = i end return (pcall(unpack, t))",
    "return {string.format('%d %5.2f %x', 3, 1 / 3, 255), bit.tohex(bit.lshift(1, 31)), table.getn({1})}",
    "return loadstring('return ARGV[1] or 7')()",
]


def test_scripts_give_what_they_give_on_redis(weir, redis_port, protocol):
    with contextlib.closing(Wire(redis_port, protocol)) as theirs:
        ours = wire(weir, protocol)
        for script in SCRIPTS:
            assert ours.call("EVAL", script, 0) == theirs.call("EVAL", script, 0), script


def test_each_command_of_redis_is_served_or_said_to_be_out_of_scope(weir, redis_port):
    ours = wire(weir)
    served = {each[0] for command in ours.call("COMMAND") for each in [command, *command[9]]}
    with contextlib.closing(Wire(redis_port)) as theirs:
        others = {*theirs.call("COMMAND LIST"), b"client|maint_notifications"} - served
    assert [name for name in others if "outside weir's scope" not in ours.calls(name.split(b"|"))[0]] == []


def test_keys_are_where_redis_finds_them(weir, redis_port):
    commands, ours = Commands(0, 0), wire(weir)
    commands.spoil = lambda words: words
    asked = [["COMMAND", "GETKEYS", *commands.command(in_transaction=True)] for _ in range(3000)]
    asked.append(["COMMAND", "GETKEYS", "EVALSHA", "x", 2, "a", "b", "c"])
    with contextlib.closing(Wire(redis_port)) as theirs:
        for command in asked:
            assert ours.calls(command) == theirs.calls(command), shown(command)


def test_lua_patterns_match_as_on_redis(weir, redis_port):
    script = """
        local text, pattern, all = ARGV[1], ARGV[2], {}
        local function try(...) local results = {pcall(...)} all[#all + 1] = results[1] and results end
        try(string.find, text, pattern, tonumber(ARGV[3]))
        try(string.match, text, pattern)
        try(string.gsub, text, pattern, '<%0%1%%>')
        try(string.gsub, text, pattern, {a = 'A'}, 2)
        try(string.gsub, text, pattern, function(first, second) return second end)
        try(function() for first, second in text:gmatch(pattern) do all[#all + 1] = {first, second} end end)
        return all"""
    pieces = [*"ab.*+-?^$() ", "%a", "%D", "%.", "[a-b]", "[^%d]", "[]b]", "%b()", "%f[%w]", "(.)", "(a*)%1", "[", "%"]
    chance = random.Random(1)

    def some(choices, most):
        return "".join(chance.choices(choices, k=chance.randint(0, most)))

    commands = [["EVAL", script, 0, some("aab1. ()]", 9), some(pieces, 4), chance.randint(-3, 4)] for _ in range(3000)]
    with contextlib.closing(Wire(redis_port)) as theirs:
        ours = wire(weir)
        for command in commands:
            assert ours.calls(command) == theirs.calls(command), command[3:]
