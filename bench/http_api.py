"""The HTTP API: how fast lines move, and how long a scrape or a listing of 100,000 topics holds up other traffic.

usage: http_api.py rates|stalls|rabbitmq
"""

import http.client
import json
import multiprocessing
import socket
import sys
import time
from collections.abc import Callable
from functools import partial

from servers import HTTP_SHIFT, MANAGED_RABBITMQ, WEIR, Server, fresh_server

TOPICS = 100_000
LOGIN = {"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q=", "Content-Type": "application/json"}  # RabbitMQ's guest.


class Client:
    def __init__(self, server: Server) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port + HTTP_SHIFT)

    def ask(self, method: str, path: str, body: bytes | None = None) -> http.client.HTTPResponse:
        """Reads the reply's body and throws it away."""
        self.connection.request(method, path, body, LOGIN if path.startswith("/api") else {})
        reply = self.connection.getresponse()
        assert reply.status < 300, reply.read()
        while reply.read(1 << 20):
            pass
        return reply


def report(what: str, count: int, work: Callable[[], object]) -> None:
    began = time.perf_counter()
    work()
    print(f"{what:50} {count / (time.perf_counter() - began):12,.0f} a second", flush=True)


def repeat(client: Client, times: int, path: str, body: bytes | None = None) -> None:
    for _ in range(times):
        client.ask("POST", path, body)


def drain(client: Client, form: str, count: int) -> None:
    lease = ""
    while count > 0 or lease:
        reply = client.ask("POST", f"/v1/topics/t/fetch?format={form}&count=10000&ack={lease}")
        lease = reply.getheader("Weir-Lease", "")
        count -= int(reply.getheader("Weir-Count", "0"))


def rates(server: Server) -> None:
    client = Client(server)
    for form, size, count in [
        ("lines", 20, 4_000_000),
        ("lines", 100, 2_000_000),
        ("lines", 1000, 300_000),
        ("json", 100, 1_000_000),
    ]:
        line = (b"x" * size if form == "lines" else b'{"body":"%s"}' % (b"x" * size)) + b"\n"
        each = 10_000 if size < 1000 else 1000
        path = f"/v1/topics/t/messages?format={form}"
        report(f"in, {form}, {size} bytes", count, partial(repeat, client, count // each, path, line * each))
        report(f"out and acknowledged, {form}, {size} bytes", count, partial(drain, client, form, count))
    report("in, one a request", 2000, partial(repeat, client, 2000, "/v1/topics/t/messages", b"x" * 100))


def define_queues(client: Client, count: int) -> None:
    queues = [{"name": f"orders.{i}", "vhost": "/", "durable": True} for i in range(count)]
    client.ask("POST", "/api/definitions", json.dumps({"queues": queues}).encode())


def ping_during(server: Server, what: str, work: Callable[[], object]) -> None:
    worker = multiprocessing.Process(target=work)
    waits = []
    with socket.create_connection(("127.0.0.1", server.port)) as link:
        began = time.perf_counter()
        worker.start()
        while worker.is_alive():
            sent = time.perf_counter()
            link.sendall(b"PING\r\n")
            link.recv(16)
            waits.append(1000 * (time.perf_counter() - sent))
    assert worker.exitcode == 0
    waits.sort()
    took, typical = time.perf_counter() - began, waits[len(waits) * 99 // 100]
    print(
        f"{what:50} took {took:6.3f} s; a PING waited {typical:5.2f} ms (99%), at most {waits[-1]:5.2f} ms", flush=True
    )


def stalls(server: Server) -> None:
    client = Client(server)
    define_queues(client, TOPICS)
    client.ask("PUT", "/v1/exchanges/all", b'{"type": "fanout"}')
    bindings = [{"source": "all", "destination": f"orders.{i}"} for i in range(TOPICS)]
    client.ask("POST", "/api/definitions", json.dumps({"bindings": bindings}).encode())
    client.ask("POST", "/v1/exchanges/all/messages", b"a backlog for each")
    time.sleep(3)  # For the checkpoint that all this brings on.
    ping_during(server, "nothing", partial(time.sleep, 1))
    listings = ["/v1/topics?limit=1000", "/v1/topics?sort=backlog", "/v1/topics?search=999", "/v1/summary"]
    for path in ["/metrics", "/metrics?topics=false", *listings, "/api/queues", "/api/overview", "/api/definitions"]:
        ping_during(server, path, partial(client.ask, "GET", path))
    policy = b'{"pattern": "^orders", "definition": {"max-length": 10}}'
    ping_during(server, "a policy for all", partial(client.ask, "PUT", "/v1/policies/p", policy))


def beside_rabbitmq(server: Server) -> None:
    client, name = Client(server), server.kind.name
    report(f"{name}: queues imported", 500, partial(define_queues, client, 500))
    report(f"{name}: queues listed", 2500, lambda: [client.ask("GET", "/api/queues") for _ in range(5)])


def main() -> None:
    jobs = {"rates": rates, "stalls": stalls, "rabbitmq": beside_rabbitmq}
    if len(sys.argv) != 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    for kind in [WEIR, MANAGED_RABBITMQ] if sys.argv[1] == "rabbitmq" else [WEIR]:
        with fresh_server(kind) as server:
            jobs[sys.argv[1]](server)


if __name__ == "__main__":
    main()
