"""The rows for Redis's collections and scripts, and for the frameworks that are built on them."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rows import RATE, Figure, Measure, Row, Settings, longest_upkeep
from servers import DURABLE, BenchError, Server, die_with_parent, wait_until

FRAMEWORKS = Path(__file__).resolve().parent.parent / "tests" / "frameworks"
LARGE = 1_000_000


def collection(workload: str, label: str, elements: int) -> Measure:
    """Filling the collection is the warm-up."""

    def measure(server: Server, settings: Settings) -> Iterator[Figure]:
        report = server.load(workload, size=settings.size, time_ms=settings.time_ms, topics=elements)
        yield Figure(f"{label}, {elements:,} elements", report["rate"], RATE)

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
        server.load("lindex", size=settings.size, topics=LARGE, count=1)
    length = int(server.call("LLEN bench")[1:])
    yield Figure(f"peak RSS with a list of {length:,} elements", server.memory_mib("VmHWM"), "MiB")


def large_values(server: Server, settings: Settings) -> Iterator[Figure]:
    """Each value is deleted while checkpoints follow one another."""
    names = ["hset", "sadd", "zadd", "lindex"]
    for name in names:
        server.load(name, name=name, size=16, topics=settings.scaled(LARGE), count=1)
    server.call(f"SETRANGE string {settings.scaled(200 << 20)} x")
    with (
        server.loading("ping", "--until-eof", window=1, pause_ms=1) as ping,
        server.loading("set", "--until-eof", name="filler", size=65536, window=2),
    ):
        goal = server.info("checkpoints") + 2
        wait_until(lambda: server.info("checkpoints") >= goal, "checkpoints", limit_s=120, step_s=0.1)
        wait_until((server.data / "state.new").exists, "a checkpoint to begin", limit_s=120)
        server.call(f"DEL string {' '.join(names)}")
        wait_until(lambda: server.info("used_memory") < 64 << 20, "the memory", limit_s=120, step_s=0.1)
    yield Figure("PING while large values are saved and deleted, p99", ping["p99_us"], "µs")
    yield Figure("PING while large values are saved and deleted, max", ping["max_us"], "µs")
    yield longest_upkeep(server)


COMMANDS = {
    "hset": "HSET",
    "hget": "HGET",
    "sadd": "SADD of new members",
    "sismember": "SISMEMBER",
    "zadd": "ZADD of new scores",
    "zrange": "ZRANGEBYSCORE of ten",
    "lmove": "LMOVE",
    "lindex": "LINDEX",
    "evalsha": "EVALSHA of three commands",
}

SPEED = {
    workload + suffix: Row(collection(workload, label, elements), DURABLE)
    for workload, label in COMMANDS.items()
    for suffix, elements in (("-small", 10), ("-large", LARGE))
} | {
    "celery": Row(framework("Celery", sys.executable, "celery_bench.py", 1000), DURABLE),
    "bullmq": Row(framework("BullMQ", "node", "bullmq_bench.js", 10_000), DURABLE),
}

STORAGE = {"long-list": Row(long_list, DURABLE, held=10 * LARGE), "large-values": Row(large_values, None)}
