"""The rows for three nodes on this machine."""

import json
import time
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rows import Figure, Measure, Row, Settings, latency, rate
from servers import (
    HTTP_SHIFT,
    RABBITMQ,
    WEIR,
    BenchError,
    Kind,
    RabbitServer,
    Server,
    free_port,
    wait_until,
    weir_command,
)

NUMBERS = (1, 2, 3)
KILLS = 20
CALM_S = 600


def subfolder(folder: Path, number: int) -> Path:
    (path := folder / f"node-{number}").mkdir()
    return path


def status(node: Server, path: str) -> dict[str, int | str]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), opener.open(f"http://127.0.0.1:{node.port + HTTP_SHIFT}{path}") as reply:
        return dict(json.load(reply))
    return {}


class WeirCluster(Server):
    """Its port is the leader's."""

    def spawn(self) -> None:
        peers = ",".join(f"{number}@127.0.0.1:{free_port() + 10000}" for number in NUMBERS)

        def kind(number: int) -> Kind:
            settings = [f"--set=cluster.id={number}", f"--set=cluster.peers={peers}"]
            return Kind("weir", lambda port: weir_command(port) + settings)

        self.nodes = [Server(kind(number), subfolder(self.folder, number)) for number in NUMBERS]

    def is_ready(self) -> bool:
        for node in self.nodes:
            if status(node, "/v1/status").get("role") == "leader":
                self.leader, self.port = node, node.port
                return all(status(other, "/v1/cluster").get("role") == "leader" for other in self.nodes)
        return False

    def follower(self) -> Server:
        return next(node for node in self.nodes if node is not self.leader)

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()


class RabbitCluster(Server):
    """A quorum queue is led by the node on which it was declared, which is the one that is measured."""

    def spawn(self) -> None:
        mapper_port = self.port
        members = "".join(f"cluster_formation.classic_config.nodes.{n} = bench{n}@localhost\n" for n in NUMBERS)
        self.nodes: list[Server] = []
        for number in NUMBERS:
            traits = {
                "node": f"bench{number}",
                "mapper_port": mapper_port,
                "more_settings": members,
                "home": self.folder,
            }
            self.nodes.append(type("Node", (RabbitServer,), traits)(RABBITMQ, subfolder(self.folder, number)))
            if number == 1:  # It makes the cookie that they share.
                wait_until((self.folder / ".erlang.cookie").exists, "RabbitMQ's cookie", limit_s=60)
        self.port = self.nodes[0].port

    def is_ready(self) -> bool:
        if not all(node.is_ready() for node in self.nodes):
            return False
        if sum(b"rabbit on node" in (node.folder / "log").read_bytes() for node in self.nodes) < len(NUMBERS) - 1:
            raise BenchError("the nodes did not form a cluster")
        return True

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()


WEIR_CLUSTER = replace(WEIR, name="weir, three nodes", runner=WeirCluster)
RABBIT_CLUSTER = replace(RABBITMQ, name="RabbitMQ, three nodes", runner=RabbitCluster)


def through_follower(measure: Measure) -> Measure:
    """RabbitMQ keeps its best case."""
    return lambda server, settings: measure(server.follower() if isinstance(server, WeirCluster) else server, settings)


def takes_write(node: Server) -> bool:
    with suppress(OSError, BenchError):
        return node.call("XADD probe * n 1").startswith(b"$")
    return False


def failover(server: Server, settings: Settings) -> Iterator[Figure]:
    assert isinstance(server, WeirCluster)
    gaps = []
    for number in range(KILLS):
        server.load("append", name=f"s{number}", size=settings.size, time_ms=100)
        old, other = server.leader, server.follower()
        start = time.monotonic()
        old.kill()
        wait_until(lambda: takes_write(other), "a write", limit_s=30)  # noqa: B023
        gaps.append((time.monotonic() - start) * 1000)
        old.spawn()
        wait_until(server.is_ready, "the old leader", limit_s=30)
    yield Figure(f"from the leader's SIGKILL to a write, median of {KILLS}", sorted(gaps)[KILLS // 2], "ms")
    yield Figure("the longest", max(gaps), "ms")


def calm(server: Server, settings: Settings) -> Iterator[Figure]:
    seconds = settings.scaled(CALM_S)
    term = int(status(server, "/v1/cluster")["term"])
    report = server.load("amqp-durable", size=settings.size, time_ms=seconds * 1000)
    yield Figure(f"quorum queue for {seconds} s", report["rate"], "msg/s")
    yield Figure("elections meanwhile", int(status(server, "/v1/cluster")["term"]) - term)


def row(measure: Measure, peer: Kind | None = RABBIT_CLUSTER) -> Row:
    return Row(measure, peer, own=WEIR_CLUSTER)


SPEED = {
    "cluster-durable": row(rate("quorum queue, confirms and cumulative acks", "amqp-durable")),
    "cluster-relayed": row(through_follower(rate("the same, through one of weir's followers", "amqp-durable"))),
    "cluster-latency": row(latency("quorum queue, publish to receipt", "amqp-durable")),
}

STORAGE = {"cluster-failover": row(failover, None), "cluster-calm": row(calm, None)}
