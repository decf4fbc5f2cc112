"""The rows for Redis's collections and scripts, and for the frameworks that are built on them."""

import hashlib
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rows import RATE, Figure, Measure, Row, Settings, longest_upkeep
from servers import DURABLE, BenchError, Server, die_with_parent, wait_until

FRAMEWORKS = Path(__file__).resolve().parent.parent / "tests" / "frameworks"
LARGE = 1_000_000
LOCKED_WRITE = (
    "if redis.call('exists', KEYS[1] .. ':lock') == 0 then redis.call('hset', KEYS[1], ARGV[1], ARGV[2]) end "
    "return redis.call('hlen', KEYS[1])"
)

KEYS = "SET key:<rank> <body>"
STRING = "APPEND b x"
HASH = "HSET h element:<rank> <body>"
SET = "SADD s element:<rank>"
SETS = f"{SET}; SADD t element:<rank>; SADD t other:<rank>"
ZSET = "ZADD z <number> element:<rank>"
ZSETS = f"{ZSET}; ZADD y <rank> element:<rank>"
LIST = "RPUSH l <serial>"


@dataclass(frozen=True)
class Work:
    """Commands, in the generator's notation."""

    label: str
    filling: str  # Sent once for each element.
    commands: str
    window: int = 0  # On the large value, for those that pass over all of it.


def fill(server: Server, commands: str, elements: int, size: int) -> None:
    count = elements * (commands.count(";") + 1)
    server.load("commands", commands=commands, size=size, topics=elements, count=count, in_order=1)


def collection(work: Work, elements: int) -> Measure:
    """Filling the collection is the warm-up."""

    def measure(server: Server, settings: Settings) -> Iterator[Figure]:
        server.call(f'SCRIPT LOAD "{LOCKED_WRITE}"')
        fill(server, work.filling, elements, settings.size)
        wait_until(lambda: b"aof_rewrite_in_progress:1" not in server.call("INFO"), "Redis's rewrite", step_s=0.02)
        few = {"window": work.window} if work.window and elements == LARGE else {}
        report = server.load(
            "commands", commands=work.commands, size=settings.size, time_ms=settings.time_ms, topics=elements, **few
        )
        yield Figure(f"{work.label}, {elements:,} elements", report["rate"], RATE)

    return measure


def cpu_seconds(server: Server) -> float:
    lines = server.call("INFO cpu").decode().splitlines()
    return sum(float(line.split(":")[1]) for line in lines if line.startswith(("used_cpu_sys:", "used_cpu_user:")))


def framework(name: str, program: str, script: str, jobs: int) -> Measure:
    def measure(server: Server, settings: Settings) -> Iterator[Figure]:
        count, before = round(jobs * settings.seconds), cpu_seconds(server)
        command = [program, str(FRAMEWORKS / script), str(server.port), str(count), str(settings.size)]
        result = subprocess.run(command, capture_output=True, text=True, preexec_fn=die_with_parent)
        if result.returncode:
            raise BenchError(result.stderr[-300:])
        yield Figure(f"{name} jobs", count / float(result.stdout), RATE)
        yield Figure("the broker's CPU time for each", (cpu_seconds(server) - before) / count * 1e6, "µs")

    return measure


def long_list(server: Server, settings: Settings) -> Iterator[Figure]:
    for _ in range(settings.scaled(10)):
        fill(server, LIST, LARGE, settings.size)
    length = int(server.call("LLEN l")[1:])
    yield Figure(f"peak RSS with a list of {length:,} elements", server.memory_mib("VmHWM"), "MiB")


def large_values(server: Server, settings: Settings) -> Iterator[Figure]:
    """Each value is deleted while checkpoints follow one another."""
    for filling in (HASH, SET, ZSET, LIST):
        fill(server, filling, settings.scaled(LARGE), 16)
    server.call(f"SETRANGE string {settings.scaled(200 << 20)} x")
    with (
        server.loading("ping", "--until-eof", window=1, pause_ms=1) as ping,
        server.loading("set", "--until-eof", name="filler", size=65536, window=2),
    ):
        goal = server.info("checkpoints") + 2
        wait_until(lambda: server.info("checkpoints") >= goal, "checkpoints", limit_s=120, step_s=0.1)
        wait_until((server.data / "state.new").exists, "a checkpoint to begin", limit_s=120)
        server.call("DEL string h s z l")
        wait_until(lambda: server.info("used_memory") < 64 << 20, "the memory", limit_s=120, step_s=0.1)
    yield Figure("PING while large values are saved and deleted, p99", ping["p99_us"], "µs")
    yield Figure("PING while large values are saved and deleted, max", ping["max_us"], "µs")
    yield longest_upkeep(server)


WORKS = {
    "mget": Work("MGET of two keys", KEYS, "MGET key:<rank> key:<number>"),
    "setex": Work("SET with an expiry", KEYS, "SET key:<rank> <body> EX 1000"),
    "incr": Work("INCR", "INCR key:<rank>", "INCR key:<rank>"),
    "expire": Work("EXPIRE and TTL", KEYS, "EXPIRE key:<rank> 1000; TTL key:<rank>"),
    "del": Work("DEL and SET", KEYS, f"DEL key:<rank>; {KEYS}"),
    "scan": Work("SCAN", KEYS, "SCAN <rank>"),
    "keys": Work("KEYS with a pattern", KEYS, "KEYS *:77", window=2),
    "setrange": Work("SETRANGE and GETRANGE", STRING, "SETRANGE b <rank> y; GETRANGE b <rank> <rank>"),
    "setbit": Work("SETBIT and GETBIT", STRING, "SETBIT b <rank> 1; GETBIT b <rank>; SETBIT b <rank> 0"),
    "bitfield": Work("BITFIELD", STRING, "BITFIELD b INCRBY u16 <rank> 1"),
    "bitcount": Work("BITCOUNT", STRING, "BITCOUNT b", window=64),
    "bitpos": Work("BITPOS", "BITFIELD b SET u8 #<rank> 0", "BITPOS b 1", window=64),
    "bitop": Work("BITOP", f"{STRING}; APPEND c y", "BITOP XOR d b c", window=64),
    "hset": Work("HSET", HASH, HASH),
    "hget": Work("HGET", HASH, "HGET h element:<rank>"),
    "hdel": Work("HDEL and HSET", HASH, f"HDEL h element:<rank>; {HASH}"),
    "hgetall": Work("HGETALL", HASH, "HGETALL h", window=2),
    "hscan": Work("HSCAN", HASH, "HSCAN h <rank>"),
    "sadd": Work("SADD of new members", SET, "SADD s new:<number>"),
    "sismember": Work("SISMEMBER", SET, "SISMEMBER s element:<rank>"),
    "srandmember": Work("SRANDMEMBER", SET, "SRANDMEMBER s"),
    "smembers": Work("SMEMBERS", SET, "SMEMBERS s", window=2),
    "sinter": Work("SINTER and SDIFF", SETS, "SINTER s t; SDIFF t s", window=2),
    "sunion": Work("SUNION", SETS, "SUNION s t", window=2),
    "sinterstore": Work("SINTERSTORE", SETS, "SINTERSTORE u s t", window=2),
    "zadd": Work("ZADD of new scores", ZSET, ZSET),
    "zrank": Work("ZRANK and ZSCORE", ZSET, "ZRANK z element:<rank>; ZSCORE z element:<rank>"),
    "zrange": Work("ZRANGEBYSCORE of ten", ZSET, "ZRANGEBYSCORE z <number> inf WITHSCORES LIMIT 0 10"),
    "zpopmin": Work("ZPOPMIN and ZADD", ZSET, "ZPOPMIN z; ZADD z <number> new:<number>"),
    "zunionstore": Work("ZUNIONSTORE", ZSETS, "ZUNIONSTORE u 2 y z", window=2),
    "lmove": Work("LMOVE", LIST, "LMOVE l l LEFT RIGHT"),
    "lindex": Work("LINDEX", LIST, "LINDEX l <rank>"),
    "lrange": Work("LRANGE of one, anywhere, and of the first ten", LIST, "LRANGE l <rank> <rank>; LRANGE l 0 9"),
    "lset": Work("LSET", LIST, "LSET l <rank> <serial>"),
    "lpos": Work("LPOS", LIST, "LPOS l <serial>", window=2),
    "lrem": Work("LINSERT and LREM", LIST, "LINSERT l AFTER <serial> <serial>; LREM l 1 <serial>", window=2),
    "evalsha": Work(
        "EVALSHA of three commands",
        HASH,
        f"EVALSHA {hashlib.sha1(LOCKED_WRITE.encode()).hexdigest()} 1 h element:<rank> <body>",
    ),
}

SPEED = {
    name + suffix: Row(collection(work, elements), DURABLE)
    for name, work in WORKS.items()
    for suffix, elements in (("-small", 10), ("-large", LARGE))
} | {
    "celery": Row(framework("Celery", sys.executable, "celery_bench.py", 1000), DURABLE),
    "bullmq": Row(framework("BullMQ", "node", "bullmq_bench.js", 10_000), DURABLE),
}

STORAGE = {"long-list": Row(long_list, DURABLE, held=10 * LARGE), "large-values": Row(large_values, None)}
