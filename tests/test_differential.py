"""The same random commands go to weir and to Redis, and only weir is killed now and then.

WEIR_SEEDS=100:400 runs other seeds than the usual few.
"""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from random_commands import EXPIRY_STEP, KEYS, OLD_MS, Commands
from resp import Error, Wire, client, wire

REDIS = Path(sys.executable).with_name("redis-server")
SEEDS = range(*map(int, os.environ.get("WEIR_SEEDS", "0:12").split(":")))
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
        case "KEYS", [*_]:
            return sorted(reply)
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
