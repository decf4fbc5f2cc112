"""Three linked brokers, once for each kind of conduit. The producer is on A. B has ten subscribers to a topic and nine
workers on a queue, and C has one worker. Every figure is counted: by the clients, or by A's link to B."""

import json
import random
import select
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

STOMP, HTTP, LINKS = 61613, 8080, 7401
SUBSCRIBERS, WORKERS, JOBS = 10, {"B": 9, "C": 1}, 100
PATIENCE_S = 30


@contextmanager
def broker(program: str, *settings: str) -> Iterator[int]:
    """Yields its port offset."""
    with tempfile.TemporaryDirectory() as data:
        for _ in range(20):
            offset = random.randrange(100, 3900)
            command = [program, "serve", f"--data={data}", f"--port-offset={offset}", *(f"--set={s}" for s in settings)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
                try:
                    if process.stdout and process.stdout.readline().startswith("weir ready"):
                        yield offset
                        return
                finally:
                    process.terminate()
    sys.exit(f"{program} does not start")


def ask(offset: int, path: str) -> Any:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{HTTP + offset}{path}") as reply:
        return json.load(reply)


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the brokers did not get there in time")
        time.sleep(0.01)


class Client:
    """Just enough STOMP."""

    def __init__(self, stack: ExitStack, offset: int, destination: str = "") -> None:
        self.socket = stack.enter_context(socket.create_connection(("127.0.0.1", STOMP + offset)))
        self.input = b""
        self.write("CONNECT\naccept-version:1.2\n\n")
        if destination:
            self.write(f"SUBSCRIBE\nid:0\ndestination:{destination}\n\n")

    def write(self, frame: str) -> None:
        self.socket.sendall(frame.encode() + b"\0")

    def received(self) -> int:
        while select.select([self.socket], [], [], 0)[0] and (more := self.socket.recv(65536)):
            self.input += more
        return self.input.count(b"MESSAGE\n")


def measure(program: str, conduit: str) -> tuple[int, list[int]]:
    """The copies of one topic message that cross to B, and how many jobs B and C get."""
    with ExitStack() as stack:
        far = {name: stack.enter_context(broker(program)) for name in WORKERS}
        links = [f"link.{name}.url=weir://127.0.0.1:{LINKS + offset}" for name, offset in far.items()]
        a = stack.enter_context(broker(program, *links, *(f"link.{name}.conduit={conduit}" for name in far)))
        subscribers = [Client(stack, far["B"], "/topic/prices") for _ in range(SUBSCRIBERS)]
        workers = [[Client(stack, far[name], "/queue/jobs") for _ in range(count)] for name, count in WORKERS.items()]

        def consumers_known() -> int:
            demands = [demand for name in far for demand in ask(a, f"/v1/links/{name}/demand")["items"]]
            return sum(demand["consumers"] for demand in demands if demand["credit"] != 0)

        def shares() -> list[int]:
            return [sum(worker.received() for worker in crew) for crew in workers]

        wait_until(lambda: all(ask(a, f"/v1/links/{name}")["state"] == "up" for name in far))
        wait_until(lambda: consumers_known() == SUBSCRIBERS + sum(WORKERS.values()))
        producer = Client(stack, a)
        producer.write("SEND\ndestination:/topic/prices\n\n42")
        wait_until(lambda: all(subscriber.received() == 1 for subscriber in subscribers))
        copies = ask(a, "/v1/links/B")["sent"]["messages"]
        for job in range(JOBS):
            producer.write(f"SEND\ndestination:/queue/jobs\n\n{job}")
        wait_until(lambda: sum(shares()) == JOBS)
        return copies, shares()


def main() -> None:
    program = sys.argv[1] if len(sys.argv) > 1 else "build/weir"
    print(f"{__doc__}\n\n{'conduit':9}{'copies to B':13}split of {JOBS} jobs, B/C")
    for conduit in ("off", "on", "auto"):
        copies, shares = measure(program, conduit)
        print(f"{conduit:9}{copies:<13}{'/'.join(map(str, shares))}", flush=True)


if __name__ == "__main__":
    main()
