"""What is measured. A row is given a fresh server, and yields one figure or several."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from servers import ACTIVEMQ, DURABLE, VOLATILE, WEIR, BenchError, Kind, Report, Server, proc_mib, wait_until

RATE = "msg/s"  # The one unit of which more is better.
RECLAIM_S = 10
JAVA_WARMING_MS = 5000  # Until then it is still compiling, and several times slower.
SLOW_WINDOW = 512  # Of stored messages in ActiveMQ, which would take seconds to finish the usual one.


@dataclass(frozen=True)
class Settings:
    size: int
    seconds: float
    scale: float

    @property
    def time_ms(self) -> int:
        return max(1, round(self.seconds * 1000))

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    unit: str = ""
    generator_load: float = 0  # Of one core. Near 1, the generator was the limit and not the server.


Measure = Callable[[Server, Settings], Iterator[Figure]]


@dataclass(frozen=True)
class Baseline:
    """Other work, measured in turn with the row that it is the yardstick for."""

    name: str
    measure: Measure
    kind: Kind = WEIR


@dataclass(frozen=True)
class Row:
    measure: Measure
    peer: Kind | None
    held: int = 0  # Messages that the peer must keep in memory, before scaling.
    baseline: Baseline | None = None  # In place of a peer. Its figures are paired with the row's in order.
    tls: bool = False
    own: Kind = WEIR

    def peer_fits(self, settings: Settings) -> bool:
        """Twice over, since Redis forks while it writes."""
        return 2 * self.held * settings.scale * (settings.size + 32) / 2**20 < proc_mib("meminfo", "MemAvailable")


def timed(server: Server, settings: Settings, workload: str, **options: int | str) -> Report:
    """After a warm-up, but for work that has a thousand connections: setting that up is enough."""
    options = {"size": settings.size, "time_ms": settings.time_ms, **options}
    is_java = server.kind.name == ACTIVEMQ.name
    if is_java and workload in ("stomp-stored", "stomp-single-acks") and int(options["size"]) <= 1024:
        options.setdefault("window", SLOW_WINDOW)
    if is_java and workload not in server.warmed:
        ports = {name: value for name, value in options.items() if name == "consumer_port"}
        server.load(workload, name="first", window=SLOW_WINDOW, time_ms=JAVA_WARMING_MS, **ports)
        server.warmed.add(workload)
    if all(int(options.get(many, 0)) < 1000 for many in ("producers", "subscribers")):
        server.load(workload, **dict(options, name="warm", time_ms=settings.time_ms // 5 + 1))
    return server.load(workload, **options)


def rate_in(report: Report, label: str) -> Figure:
    return Figure(label, report["rate"], RATE, report["busy"])


def rate(label: str, workload: str, **options: int | str) -> Measure:
    def measure(server: Server, settings: Settings) -> Iterator[Figure]:
        yield rate_in(timed(server, settings, workload, **options), label)

    return measure


def latency(label: str, workload: str, per_second: int = 0) -> Measure:
    """With one message in flight; or at a fixed rate, for long enough that p99.9 is more than a message or two."""

    def measure(server: Server, settings: Settings) -> Iterator[Figure]:
        options = {"rate": per_second, "time_ms": 4 * settings.time_ms} if per_second else {"window": 1}
        report = timed(server, settings, workload, **options)
        for rank in ("p50", "p99", "p99.9") if per_second else ("p50", "p99"):
            yield Figure(f"{label}, {rank}", report[f"{rank}_us"], "µs")

    return measure


def idle_memory(server: Server, settings: Settings) -> Iterator[Figure]:
    time.sleep(settings.seconds)
    yield Figure("RSS with no clients", server.memory_mib("VmRSS"), "MiB")


def restart_time(server: Server) -> Figure:
    question = "XREVRANGE bench:000000 + - COUNT 1"
    last_entry = server.call(question)
    start = time.monotonic()
    server.restart()
    if server.call(question) != last_entry or not last_entry.startswith(b"*1"):
        raise BenchError("the last entry did not survive the restart")
    return Figure("from kill -9 to serving the last entry", (time.monotonic() - start) * 1000, "ms")


def longest_upkeep(server: Server) -> Figure:
    return Figure("longest pause for upkeep", server.info("longest_upkeep_us"), "µs")


def backlog(server: Server, settings: Settings) -> Iterator[Figure]:
    count = settings.scaled(50_000_000)
    yield Figure(f"queueing {count:,} messages", server.load("append", size=settings.size, count=count)["rate"], RATE)
    yield Figure("peak RSS", server.memory_mib("VmHWM"), "MiB")
    if server.kind is WEIR:
        yield Figure("checkpoints", server.info("checkpoints"))
        yield longest_upkeep(server)
    yield restart_time(server)
    if server.call("XLEN bench:000000") != b":%d\r\n" % count:
        raise BenchError("entries were lost in the restart")
    yield Figure("peak RSS of the restart", server.memory_mib("VmHWM"), "MiB")


def many_streams(server: Server, settings: Settings) -> Iterator[Figure]:
    topics = settings.scaled(100_000)
    server.load("append", size=settings.size, topics=topics, count=3 * topics)
    yield Figure(f"RSS with {topics:,} streams of 3 messages", server.memory_mib("VmRSS"), "MiB")
    yield restart_time(server)
    yield Figure("RSS after the restart", server.memory_mib("VmRSS"), "MiB")
    if server.kind is not WEIR:
        return
    # A few large writes bring checkpoints on without queueing much work ahead of the PING.
    goal = server.info("checkpoints") + 3
    with (
        server.loading("ping", "--until-eof", window=1, pause_ms=1) as ping,
        server.loading("append", "--until-eof", name="filler", size=65536, window=2),
    ):
        wait_until(lambda: server.info("checkpoints") >= goal, "checkpoints", limit_s=120, step_s=0.1)
    yield Figure("PING during 3 checkpoints, p99", ping["p99_us"], "µs")
    yield Figure("PING during 3 checkpoints, max", ping["max_us"], "µs")
    yield longest_upkeep(server)


def drain(server: Server, settings: Settings) -> Iterator[Figure]:
    """Each backlog is drained twice: alone for its rate, then beside a live stream for that one's latency."""
    count, size = settings.scaled(10_000_000), settings.size
    alone = server.load("tail", name="live", size=size, window=1, pause_ms=1, time_ms=settings.time_ms)
    yield Figure("live stream alone, p99", alone["p99_us"], "µs")

    def fill(name: str, topics: int) -> dict[str, int | str]:
        options: dict[str, int | str] = {"name": f"{name}{topics}", "size": size, "topics": topics}
        server.load("append", count=count, **options)
        server.restart(cold=True)
        return options | {"held": count}

    rates = []
    for topics, shape in ((1, "one stream"), (1000, "1,000 streams")):
        rates.append(server.load("drain", **fill("quiet", topics))["rate"])
        yield Figure(f"draining {count:,} messages from {shape}", rates[-1], RATE)
        filled = fill("busy", topics)
        with server.loading("tail", "--until-eof", name=f"live{topics}", size=size, window=1, pause_ms=1) as live:
            server.load("drain", **filled)
        yield Figure(f"live stream while draining {shape}, p99", live["p99_us"], "µs")
    yield Figure("rate from 1,000 streams over that from one", rates[1] / rates[0])


def reclaim(server: Server, settings: Settings) -> Iterator[Figure]:
    count, size = settings.scaled(10_000_000), settings.size
    with server.loading("append", "--until-eof", name="forgotten", size=size, window=1, pause_ms=20) as forgotten:
        server.load("append", size=size, topics=1000, count=count)
    kept = server.call("XRANGE forgotten:000000 - +")
    yield Figure("messages in the forgotten stream", forgotten["messages"])
    yield Figure(f"disk with {count:,} messages in 1,000 streams", server.disk_mib(), "MiB")
    server.load("drain", size=size, topics=1000, held=count)
    time.sleep(RECLAIM_S)
    yield Figure(f"disk {RECLAIM_S} s after the drain", server.disk_mib(), "MiB")
    if server.call("XRANGE forgotten:000000 - +") != kept:
        raise BenchError("the forgotten stream changed")


SPEED = {
    "fanout-1": Row(rate("PUBLISH to 1 subscriber", "publish"), VOLATILE),
    "fanout-10": Row(rate("PUBLISH to 10 subscribers", "publish", subscribers=10), VOLATILE),
    "fanout-100": Row(rate("PUBLISH to 100 subscribers", "publish", subscribers=100), VOLATILE),
    "patterns": Row(
        rate("PUBLISH past 10,000 idle patterns", "publish", patterns=10_000, topics=1000, window=256), VOLATILE
    ),
    "xadd": Row(rate("XADD, pipelined", "append"), DURABLE),
    "xadd-vs-memory": Row(rate("XADD, pipelined", "append"), VOLATILE),
    "xadd-50": Row(rate("XADD, 50 connections with 16 in flight", "append", producers=50, window=16), DURABLE),
    "xadd-single": Row(rate("XADD, one in flight", "append", window=1), DURABLE),
    "group": Row(rate("XADD, XREADGROUP and XACK", "group"), DURABLE),
    "queue": Row(rate("LPUSH and BRPOP", "queue"), DURABLE),
    "set": Row(rate("SET over 1,000 keys", "set", topics=1000), DURABLE),
    "get": Row(rate("GET over 1,000 keys", "get", topics=1000), VOLATILE),
    "publish-latency": Row(latency("PUBLISH to receipt", "publish"), VOLATILE),
    "stream-latency": Row(latency("XADD to a blocked XREAD", "tail"), DURABLE),
    "idle-memory": Row(idle_memory, VOLATILE),
}

STORAGE = {
    "backlog": Row(backlog, DURABLE, held=50_000_000),
    "many-streams": Row(many_streams, DURABLE, held=300_000),
    "drain": Row(drain, None),
    "reclaim": Row(reclaim, None),
}
