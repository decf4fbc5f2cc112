"""The wide sweep: each interface beside its peer, along one axis at a time. A row is called AXIS/SUBJECT/POINT."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import cli_rows
import cluster_rows
import link_rows
from rows import Baseline, Figure, Measure, Row, Settings, latency, rate, rate_in
from servers import ACTIVEMQ, DURABLE, MANAGED_RABBITMQ, MOSQUITTO, PROMPT_MOSQUITTO, RABBITMQ, VOLATILE, Kind, Server

KIB, MIB = 2**10, 2**20
SIZES = (16, KIB, 16 * KIB, 256 * KIB, 8 * MIB)
PULSAR_SIZE_MAX = 4 * MIB  # Its default limit is 5 MiB.
CONNECTIONS = (1, 100, 10_000)
TOPICS = (1, 1000, 100_000)
QUEUES_MAX = 1000  # RabbitMQ and ActiveMQ take minutes to make more.
UNLIMITED = 32_767  # Where there is no word for it: more than is ever in flight.
DELIVERIES_IN_FLIGHT = 200_000
PACE = 10_000  # Messages a second.
SLOW_PACE = 1000  # For ActiveMQ's store, which could not keep that up.

Rows = Iterator[tuple[str, Row]]
shared_rate = cache(rate)  # A peer's figure for the same measure is taken once.
shared_latency = cache(latency)


@dataclass(frozen=True)
class Queue:
    """A protocol's stored messages: the peer, and the generator's workloads. `flow` does for any that is not given."""

    name: str
    peer: Kind
    flow: str
    fill: str
    drain: str
    many_producers: str = ""
    many_topics: str = ""
    single_acks: str = ""


STREAM = Queue("redis-stream", DURABLE, "group", "append", "drain", "append", "append")
AMQP = Queue("amqp", RABBITMQ, "amqp-durable", "amqp-fill", "amqp-drain", "", "amqp-classic", "amqp-single-acks")
PULSAR = Queue("pulsar", RABBITMQ, "pulsar-durable", "pulsar-fill", "pulsar-drain")
STOMP = Queue(
    "stomp-queue", ACTIVEMQ, "stomp-stored", "stomp-fill", "stomp-drain", "", "stomp-single-acks", "stomp-single-acks"
)
MQTT = Queue("mqtt-session", MOSQUITTO, "mqtt-lasting", "mqtt-fill", "mqtt-drain")


@cache
def backlog(fill: str, drain: str, *, cold: bool) -> Measure:
    """Each server drains what it could take in the time, so weir's backlog is the larger."""

    def measure(server: Server, settings: Settings) -> Iterator[Figure]:
        held = int(server.load(fill, size=settings.size, window=1000, time_ms=2 * settings.time_ms)["messages"])
        if cold:
            server.restart(cold=True)
        report = server.load(drain, size=settings.size, held=held)
        yield rate_in(report, "a backlog, after a restart with no page cache" if cold else "a fresh backlog")

    return measure


def by_size(subject: str, workload: str, peer: Kind, **options: int) -> Rows:
    for size in SIZES:
        if workload.startswith("pulsar"):
            size = min(size, PULSAR_SIZE_MAX)
        yield f"size/{subject}/{size}", Row(shared_rate(f"{size:,} bytes", workload, size=size, **options), peer)


def paced(subject: str, workload: str, peer: Kind, pace: int) -> tuple[str, Row]:
    measure = shared_latency(f"{pace:,} a second", workload, pace)
    return f"paced/{subject}/{pace}", Row(measure, PROMPT_MOSQUITTO if peer is MOSQUITTO else peer)


def queue_rows(queue: Queue) -> Rows:
    name, peer = queue.name, queue.peer
    yield from by_size(name, queue.flow, peer)
    for prefetch in () if queue is MQTT else (1, 10, 1000, UNLIMITED):
        option = {
            "batch" if queue is STREAM else "prefetch": 0 if queue is AMQP and prefetch == UNLIMITED else prefetch
        }
        measure = shared_rate(
            "no limit" if prefetch == UNLIMITED else f"{prefetch:,}", queue.flow, window=1000, **option
        )
        yield f"prefetch/{name}/{prefetch}", Row(measure, peer)
    if queue is not MQTT:  # Which must acknowledge in order.
        yield (
            f"acks/{name}/shuffled",
            Row(shared_rate("500 held back", queue.single_acks or queue.flow, shuffle=500, window=2000), peer),
        )
    yield paced(name, "tail" if queue is STREAM else queue.flow, peer, SLOW_PACE if peer is ACTIVEMQ else PACE)
    yield f"backlog/{name}/hot", Row(backlog(queue.fill, queue.drain, cold=False), peer)
    for count in TOPICS:
        has_peer = count <= QUEUES_MAX or not peer.is_slow_to_start
        yield (
            f"topics/{name}/{count}",
            Row(shared_rate(f"{count:,}", queue.many_topics or queue.flow, topics=count), peer if has_peer else None),
        )
    for count in CONNECTIONS:
        measure = shared_rate(
            f"{count:,}, with one message in flight on each",
            queue.many_producers or queue.flow,
            producers=count,
            window=1,
        )
        yield f"producers/{name}/{count}", Row(measure, peer)
    # Mosquitto would have lost it.
    yield f"backlog/{name}/cold", Row(backlog(queue.fill, queue.drain, cold=True), None if peer is MOSQUITTO else peer)


def pulsar_rows() -> Rows:
    """With no Pulsar server to measure, each stands beside the same work on RabbitMQ."""
    for (name, row), (_, twin) in zip(queue_rows(PULSAR), queue_rows(AMQP), strict=True):
        if name.endswith(f"/{PULSAR_SIZE_MAX}"):
            twin = Row(rate("", AMQP.flow, size=PULSAR_SIZE_MAX), RABBITMQ)
        yield (
            name,
            Row(row.measure, None, baseline=Baseline("over AMQP", twin.measure, twin.peer) if twin.peer else None),
        )


def channel_rows(subject: str, workload: str, peer: Kind) -> Rows:
    yield from by_size(subject, workload, peer)
    yield from by_size(f"{subject}-10", workload, peer, subscribers=10)
    yield paced(subject, workload, peer, PACE)
    for count in () if peer is ACTIVEMQ else TOPICS:
        yield f"topics/{subject}/{count}", Row(rate(f"{count:,}", workload, topics=count), peer)
    for count in CONNECTIONS:
        window = min(8192, DELIVERIES_IN_FLIGHT // count)
        yield (
            f"subscribers/{subject}/{count}",
            Row(rate(f"{count:,}", workload, subscribers=count, window=window), peer),
        )


def tls_rows(subject: str, workload: str, peer: Kind) -> Rows:
    for size in (128, 64 * KIB):
        yield f"tls/{subject}/{size}", Row(rate(f"{size:,} bytes", workload, size=size), peer, tls=True)


def http_rows() -> Rows:
    for name, label, options in (
        ("producers/http/1", "1", {}),
        ("producers/http/100", "100", {"producers": 100}),
        *((f"size/http/{size}", f"{size:,} bytes, from 4", {"size": size, "producers": 4}) for size in SIZES),
    ):
        baseline = Baseline("publishing", rate(label, "http-rabbitmq", **options), MANAGED_RABBITMQ)
        yield name, Row(rate(label, "http-weir", **options), None, baseline=baseline)


def command_rows() -> Rows:
    def piped(size: int) -> Measure:
        return lambda server, settings: cli_rows.pipes(server, replace(settings, size=size))

    for size in (16, KIB):
        yield f"size/command/{size}", Row(piped(size), DURABLE)


def distributed_rows() -> Rows:
    for size in (128, 16 * KIB, MIB):
        yield f"cluster/amqp/{size}", cluster_rows.row(rate(f"{size:,} bytes", "amqp-durable", size=size))
    yield "cluster/amqp/paced", cluster_rows.row(latency(f"{SLOW_PACE:,} a second", "amqp-durable", SLOW_PACE))
    for subject, workload in (("topic", "stomp-topic"), ("queue", "stomp-stored")):
        yield f"link/{subject}/sizes", Row(link_rows.rate(subject, workload, sizes=(128, MIB)), ACTIVEMQ)


def all_rows() -> Rows:
    """Those with the same peer come together, so that it need start only once."""
    for subject, workload, peer in (("redis-channel", "publish", VOLATILE), ("mqtt-qos0", "mqtt-qos0", MOSQUITTO)):
        yield from channel_rows(subject, workload, peer)
        yield from tls_rows(subject, workload, peer)
    for queue in (STREAM, MQTT, AMQP):
        yield from queue_rows(queue)
    yield from pulsar_rows()
    for queue in (STREAM, MQTT, AMQP):
        yield from tls_rows(queue.name, queue.flow, queue.peer)
    yield from http_rows()
    yield from command_rows()
    yield from queue_rows(STOMP)
    yield from channel_rows("stomp-topic", "stomp-topic", ACTIVEMQ)
    yield from distributed_rows()


WIDE = dict(all_rows())
