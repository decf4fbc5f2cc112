"""The rows for STOMP, beside ActiveMQ with the store that it comes with, KahaDB."""

from collections.abc import Iterator

from rows import RATE, Figure, Measure, Row, Settings
from servers import ACTIVEMQ, Report, Server

RARITY = 1000
JAVA_WARMING_MS = 5000  # Until then it is still compiling, and several times slower.


def warmed(server: Server, settings: Settings, workload: str, **options: int) -> Report:
    warming_ms = JAVA_WARMING_MS if server.kind is ACTIVEMQ else settings.time_ms // 5 + 1
    server.load(workload, name="warm", size=settings.size, time_ms=warming_ms, **options)
    return server.load(workload, size=settings.size, time_ms=settings.time_ms, **options)


def rate(label: str, workload: str, **options: int) -> Measure:
    def measure(server: Server, settings: Settings) -> Iterator[Figure]:
        yield Figure(label, warmed(server, settings, workload, **options)["rate"], RATE)

    return measure


def latency(server: Server, settings: Settings) -> Iterator[Figure]:
    report = warmed(server, settings, "stomp-stored", window=1)
    for rank in ("p50", "p99"):
        yield Figure(f"stored queue, send to delivery, {rank}", report[f"{rank}_us"], "µs")


def selection(server: Server, settings: Settings) -> Iterator[Figure]:
    count = settings.scaled(10_000) * RARITY
    server.load("stomp-fill", size=settings.size, count=count)
    server.restart(cold=True)
    report = server.load("stomp-selection", size=settings.size, held=count)
    yield Figure(f"searching {count:,} messages on disk for one in {RARITY:,}", report["rate"], RATE)
    yield Figure("peak RSS of the restart and the search", server.memory_mib("VmHWM"), "MiB")


SPEED = {
    "stomp-stored": Row(rate("queue, receipts and cumulative acks", "stomp-stored"), ACTIVEMQ),
    "stomp-producers": Row(rate("the same from 16 producers", "stomp-stored", producers=16, window=512), ACTIVEMQ),
    "stomp-single-acks": Row(rate("queue, receipts and an ack for each", "stomp-single-acks"), ACTIVEMQ),
    "stomp-groups": Row(rate("1,000 groups to 4 consumers", "stomp-stored", topics=1000, subscribers=4), ACTIVEMQ),
    "stomp-unstored": Row(rate("queue, persistent:false and no acks", "stomp-unstored"), ACTIVEMQ),
    "stomp-topic": Row(rate("topic to 1 subscriber", "stomp-topic"), ACTIVEMQ),
    "stomp-topic-10": Row(rate("topic to 10 subscribers", "stomp-topic", subscribers=10), ACTIVEMQ),
    "stomp-latency": Row(latency, ACTIVEMQ),
}

STORAGE = {"stomp-selection": Row(selection, None)}
