"""Runs a cluster of real processes, for the tests, the drill and the benchmarks."""

import base64
import contextlib
import json
import random
import shutil
import signal
import socket
import urllib.error
import urllib.request

from harness import PATIENCE, Weir, until


def free_port():
    """Below those that outgoing connections get, so that it is still free after a restart."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", random.randint(13000, 32000))) as server:
            return server.getsockname()[1]


class Node(Weir):
    """It keeps its ports through restarts, as a real one would."""

    host, login = "127.0.0.1", None

    def __init__(self, folder, number):
        super().__init__(folder)
        self.id = number
        self.peer_port = free_port()

    @property
    def peer(self):
        return f"{self.id}@{self.host}:{self.peer_port}"

    def start(self, *options):
        super().start(*options)
        self.keeps_ports = True
        return self

    def ask(self, path, method="GET", body=None, timeout=PATIENCE):
        """Returns the status and the reply; or None and the error, if there was none."""
        request = urllib.request.Request(
            f"http://{self.host}:{self.port('http')}{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": b"Basic " + base64.b64encode(":".join(self.login).encode())}
            if self.login
            else {},
            method=method,
        )
        try:
            try:
                reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=timeout)
            except urllib.error.HTTPError as error:
                reply = error
            with reply:
                text = reply.read().decode()
                return reply.status, json.loads(text) if text.startswith("{") else text
        except OSError as error:
            return None, error

    def view(self):
        status, view = self.ask("/v1/cluster", timeout=1)
        return view if status == 200 else None

    def leads(self):
        status, view = self.ask("/v1/status", timeout=1)
        return status == 200 and view["role"] == "leader"

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def wipe(self):
        shutil.rmtree(self.data)


class Cluster:
    def __init__(self, folder, count=3, node=Node):
        self.folder = folder
        self.nodes = [node(folder / f"node-{number}", number) for number in range(1, count + 1)]
        self.options = []

    def settings(self, node):
        peers = ",".join(other.peer for other in self.nodes)
        return [f"cluster.id={node.id}", f"cluster.peers={peers}", *self.options]

    def start(self, *options):
        self.options = list(options)
        for node in self.nodes:
            node.start(*self.settings(node))
        self.settle()
        return self

    @property
    def running(self):
        return [node for node in self.nodes if node.process]

    def leader(self, among=None):
        return until(lambda: next((node for node in among or self.running if node.leads()), None))

    def followers(self):
        leader = self.leader()
        return [node for node in self.running if node is not leader]

    def is_settled(self, lag):
        """Whether every running node is a healthy voter with a whole copy."""
        view = self.leader().view()
        whole = {
            node["id"]
            for node in (view["nodes"] if view else [])
            if node["voter"] and node["role"] in ("leader", "follower") and node["lag"] <= lag and not node["damaged"]
        }
        return all(node.id in whole and node.ask("/healthz")[0] == 200 for node in self.running)

    def settle(self, lag=0):
        until(lambda: self.is_settled(lag))

    def close(self):
        """Followers go first, so that nobody waits to hand over."""
        for node in self.running:
            node.resume()
        with contextlib.ExitStack() as stack:  # One that fails must not leave the others running.
            for node in sorted(self.nodes, key=lambda node: not (node.process and node.leads())):
                stack.callback(node.close)
