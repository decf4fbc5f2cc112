"""The rows for STOMP, beside ActiveMQ with the store that it comes with, KahaDB."""

from collections.abc import Iterator

from rows import RATE, Figure, Row, Settings, latency, rate
from servers import ACTIVEMQ, Server

RARITY = 1000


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
    "stomp-groups": Row(rate("1,000 groups to 4 consumers", "stomp-stored", keys=1000, subscribers=4), ACTIVEMQ),
    "stomp-unstored": Row(rate("queue, persistent:false and no acks", "stomp-unstored"), ACTIVEMQ),
    "stomp-topic": Row(rate("topic to 1 subscriber", "stomp-topic"), ACTIVEMQ),
    "stomp-topic-10": Row(rate("topic to 10 subscribers", "stomp-topic", subscribers=10), ACTIVEMQ),
    "stomp-latency": Row(latency("stored queue, send to delivery", "stomp-stored"), ACTIVEMQ),
}

STORAGE = {"stomp-selection": Row(selection, None)}
