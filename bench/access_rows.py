"""What users cost: rows again with a user whose rights are by pattern, and a good client beside a siege."""

import base64
import collections
import contextlib
import itertools
import json
import resource
import socket
import struct
import threading
import time
import urllib.request
from collections.abc import Iterator

from rows import Baseline, Figure, Measure, Row, Settings, rate, timed
from servers import HTTP_SHIFT, Server

STALLED, GUESSES_PER_S = 5000, 2000
ELSEWHERE = ("127.0.0.2", 0)  # Guesses are rationed by address.


def add_user(server: Server) -> None:
    """The one that the generator logs in as."""

    def post(path: str, **members: object) -> None:
        url = f"http://127.0.0.1:{server.port + HTTP_SHIFT}/v1/users{path}"
        headers = {"Authorization": f"Basic {base64.b64encode(b'admin:admin').decode()}"}
        urllib.request.urlopen(urllib.request.Request(url, json.dumps(members).encode(), headers)).close()

    post("", name="admin", password="admin")
    post("", name="guest", password="guest")
    for pattern in ("orders.*", "warm*", "bench*"):
        post("/guest/grants", pattern=pattern, rights=["read", "write", "configure"])


def as_user(measure: Measure) -> Measure:
    def logged_in(server: Server, settings: Settings) -> Iterator[Figure]:
        add_user(server)
        yield from measure(server, settings)

    return logged_in


def with_users(label: str, workload: str, **options: int) -> Row:
    measure = as_user(rate(f"{label}, as a user", workload, logs_in=1, **options))
    return Row(measure, None, baseline=Baseline("without users", rate(label, workload, **options)))


def call(port: int) -> socket.socket:
    """It ends with a reset, or the ports that wait out their close would soon be all that there are."""
    connection = socket.create_connection(("127.0.0.1", port), source_address=ELSEWHERE)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return connection


def guess(port: int, stop: threading.Event) -> None:
    """Each on a connection of its own, which does not wait for the answer."""
    waiting: collections.deque[socket.socket] = collections.deque()
    began = time.monotonic()
    for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
        waiting.append(call(port))
        waiting[-1].sendall(f"AUTH user{number % 100} guess{number}\r\n".encode())
        if len(waiting) > GUESSES_PER_S // 2:
            waiting.popleft().close()
        time.sleep(max(0.0, began + number / GUESSES_PER_S - time.monotonic()))
    for connection in waiting:
        connection.close()


@contextlib.contextmanager
def besieged(port: int) -> Iterator[None]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    stop = threading.Event()
    flood = threading.Thread(target=guess, args=(port, stop))
    with contextlib.ExitStack() as stack:
        for _ in range(STALLED):
            stalled = stack.enter_context(call(port))
            stalled.sendall(b"*3\r\n$4\r\nAUTH\r\n")
        flood.start()
        stack.callback(flood.join)
        stack.callback(stop.set)
        yield


def siege(server: Server, settings: Settings) -> Iterator[Figure]:
    def p99(workload: str) -> float:
        return timed(server, settings, workload, window=1, logs_in=1)["p99_us"]

    labels = {"publish": "PUBLISH to receipt", "append": "XADD"}
    calm = {workload: p99(workload) for workload in labels}
    with besieged(server.port):
        for workload, label in labels.items():
            yield Figure(f"{label}, p99", calm[workload], "µs")
            yield Figure(f"{label}, p99 beside {STALLED:,} stalled connections and bad logins", p99(workload), "µs")


SPEED = {
    "users-fanout": with_users("PUBLISH to 1 subscriber", "publish"),
    "users-xadd": with_users("XADD, pipelined", "append"),
    "users-queue": with_users("LPUSH and BRPOP", "queue"),
    "users-amqp": with_users("quorum queue, confirms and cumulative acks", "amqp-durable"),
    "users-mqtt": with_users("MQTT QoS 1 to 1 subscriber", "mqtt-qos1"),
    "users-stomp": with_users("STOMP queue, receipts and cumulative acks", "stomp-stored"),
    "siege": Row(as_user(siege), None),
}
