"""The rows for links: STOMP producers on one broker and consumers on another, beside two linked ActiveMQ brokers."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from rows import Baseline, Figure, Measure, Row, Settings, rate_in, timed
from servers import ACTIVEMQ, NETWORK_SHIFT, STOMP_SHIFT, BenchError, Kind, Server, wait_until

ROUND_TRIP_MS = 50
LONG_WINDOW_BYTES = 32 << 20  # What the generator keeps in flight, so that it is not what a round trip slows down.


def delay(source: socket.socket, sink: socket.socket, seconds: float) -> None:
    """Carries one direction of a connection, each piece `seconds` late."""
    pieces: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read() -> None:
        with suppress(OSError):
            while piece := source.recv(1 << 20):
                pieces.put((time.monotonic() + seconds, piece))
        pieces.put((0, b""))

    threading.Thread(target=read, daemon=True).start()
    with sink, suppress(OSError):
        while (item := pieces.get())[1]:
            time.sleep(max(0, item[0] - time.monotonic()))
            sink.sendall(item[1])
        sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def distant(port: int, round_trip_ms: int) -> Iterator[int]:
    """A port that leads to `port`, for one connection."""

    def serve(listener: socket.socket) -> None:
        with suppress(OSError):
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for source, sink in (ends, ends[::-1]):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=delay, args=(source, sink, round_trip_ms / 2000), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1]


def linked_to(kind: Kind, port: int) -> Kind:
    """Each with its default settings for a link."""

    def command(own_port: int) -> list[str]:
        *words, last = kind.command(own_port)
        if kind is ACTIVEMQ:
            return [*words, last.replace(")?", f",network:static:tcp://127.0.0.1:{port})?brokerName=near&")]
        return [*words, last, f"--set=link.far.url=weir://127.0.0.1:{port}"]

    return replace(kind, command=command)


def await_link(near: Server, far: Server) -> None:
    """Until a queue's message has crossed."""
    with (
        socket.create_connection(("127.0.0.1", near.port + STOMP_SHIFT), timeout=30) as producer,
        socket.create_connection(("127.0.0.1", far.port + STOMP_SHIFT), timeout=30) as consumer,
    ):
        producer.sendall(b"CONNECT\n\n\0SEND\ndestination:/queue/probe\n\n\0")
        consumer.sendall(b"CONNECT\n\n\0SUBSCRIBE\ndestination:/queue/probe\n\n\0")
        received = b""
        while b"MESSAGE" not in received:
            if not (more := consumer.recv(4096)):
                raise BenchError(f"the link does not work: {received!r}")
            received += more


@contextmanager
def caller_of(far: Server, round_trip_ms: int) -> Iterator[Server]:
    port = far.port + (0 if far.kind is ACTIVEMQ else NETWORK_SHIFT)
    folder = far.folder / f"near{far.suffix}"
    folder.mkdir()
    with ExitStack() as stack:
        if round_trip_ms:
            port = stack.enter_context(distant(port, round_trip_ms))
        near = type(far)(linked_to(far.kind, port), folder)
        stack.callback(near.kill)
        wait_until(near.is_ready, "the second broker", limit_s=60)
        await_link(near, far)
        yield near


def rate(label: str, workload: str, round_trip_ms: int = 0, sizes: tuple[int, ...] = (), **options: int) -> Measure:
    def measure(far: Server, settings: Settings) -> Iterator[Figure]:
        common = options | {"consumer_port": far.port + STOMP_SHIFT}
        if round_trip_ms:
            common |= {"window": LONG_WINDOW_BYTES // (settings.size + 128) + 2, "time_ms": 3 * settings.time_ms}
        with caller_of(far, round_trip_ms) as near:
            for size in sizes or [settings.size]:
                near.suffix = f"{far.suffix}-{size}"
                report = timed(near, settings, workload, size=size, **common)
                yield rate_in(report, f"{label}, {size:,} bytes" if sizes else label)

    return measure


def distance(what: str, workload: str) -> Row:
    direct = Baseline("link with no delay", rate(what, workload))
    return Row(
        rate(f"{what}, over a round trip of {ROUND_TRIP_MS} ms", workload, ROUND_TRIP_MS),
        None,
        baseline=direct,
    )


SPEED = {
    "link-topic": Row(rate("topic across a link", "stomp-topic"), ACTIVEMQ),
    "link-topic-10": Row(rate("topic across a link to 10 subscribers", "stomp-topic", subscribers=10), ACTIVEMQ),
    "link-queue": Row(rate("durable queue across a link", "stomp-stored"), ACTIVEMQ),
    "link-topic-far": distance("topic", "stomp-topic"),
    "link-queue-far": distance("durable queue", "stomp-stored"),
}
