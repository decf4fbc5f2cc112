"""The rows for AMQP 0-9-1."""

import time
from collections.abc import Iterator

from rows import RATE, Figure, Measure, Row, Settings, latency, rate
from servers import RABBITMQ, Server

BACKLOG = 10_000_000


def prefetch_one(server: Server, settings: Settings) -> Iterator[Figure]:
    count = 5 * settings.time_ms  # A drain ends with its backlog, so guess at a rate.
    for name, held in (("warm", count // 5), ("bench", count)):
        server.load("amqp-fill", name=name, size=settings.size, count=held)
        report = server.load("amqp-drain", name=name, size=settings.size, held=held, prefetch=1)
    yield Figure("draining a quorum queue with prefetch 1", report["rate"], RATE)


def backlog(adjective: str, workload: str) -> Measure:
    """Leaves one message more than the backlog: the one that shows that the restart is over."""

    def measure(server: Server, settings: Settings) -> Iterator[Figure]:
        count = settings.scaled(BACKLOG)
        report = server.load(workload, size=settings.size, count=count)
        yield Figure(f"queueing {count:,} {adjective} messages", report["rate"], RATE)
        yield Figure("peak RSS", server.memory_mib("VmHWM"), "MiB")
        yield Figure("disk", server.disk_mib(), "MiB")
        start = time.monotonic()
        server.restart()
        server.load(workload, size=settings.size, held=count, count=1)
        yield Figure("from kill -9 to confirming one more", (time.monotonic() - start) * 1000, "ms")
        yield Figure("peak RSS of the restart", server.memory_mib("VmHWM"), "MiB")

    return measure


def priorities(server: Server, settings: Settings) -> Iterator[Figure]:
    yield from backlog("prioritised", "amqp-priorities")(server, settings)
    report = server.load("amqp-ranked-drain", size=settings.size, held=settings.scaled(BACKLOG) + 1)
    yield Figure("draining them in order of priority", report["rate"], RATE)
    yield Figure("peak RSS of the restart and the drain", server.memory_mib("VmHWM"), "MiB")


def dead_letters(server: Server, settings: Settings) -> Iterator[Figure]:
    """Lateness counts from the sending, so a small window keeps the wait in the socket out of it."""
    count = settings.scaled(1_000_000)
    report = server.load("amqp-dead-letters", size=settings.size, count=count, window=1000)
    for rank in ("p50", "p99", "max"):
        yield Figure(f"lateness of {count:,} dead letters, {rank}", report[f"{rank}_us"] / 1000, "ms")
    yield Figure("peak RSS", server.memory_mib("VmHWM"), "MiB")


SPEED = {
    "amqp-transient": Row(rate("transient queue, no acks", "amqp-transient"), RABBITMQ),
    "amqp-durable": Row(rate("quorum queue, confirms and cumulative acks", "amqp-durable"), RABBITMQ),
    "amqp-single-acks": Row(rate("quorum queue, confirms and an ack for each", "amqp-single-acks"), RABBITMQ),
    "amqp-topic": Row(rate("topic exchange with 1,000 idle bindings", "amqp-topic", patterns=1000), RABBITMQ),
    "amqp-fanout": Row(rate("confirmed, to 100 durable queues", "amqp-fanout", subscribers=100, window=1000), RABBITMQ),
    "amqp-prefetch-1": Row(prefetch_one, RABBITMQ),
    "amqp-latency": Row(latency("quorum queue, publish to receipt", "amqp-durable"), RABBITMQ),
}

STORAGE = {
    "amqp-delayed": Row(backlog("delayed", "amqp-delayed"), None),
    "amqp-expiring": Row(backlog("expiring", "amqp-expiring"), None),
    "amqp-priorities": Row(priorities, None),
    "amqp-dead-letters": Row(dead_letters, None),
}
