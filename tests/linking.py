"""Brokers that are linked through relays, which can cut, hold up and count what passes."""

import contextlib
import http.client
import json
import selectors
import socket
import threading

from harness import PATIENCE, until


class Relay:
    """Keeps its port while the broker behind it restarts, and leads nowhere while that is stopped."""

    def __init__(self, weir, protocol="network"):
        self.weir, self.protocol = weir, protocol
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"weir://127.0.0.1:{self.listener.getsockname()[1]}"
        self.is_cut = self.is_closed = False
        self.holds = set()  # "calls" or "answers": nothing is read in that direction.
        self.cut_after = None  # Bytes of each connection.
        self.bytes = self.connections = 0
        self.pumps = []
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def is_leading(self):
        """Whether the broker has opened the port that it now has."""
        line = getattr(self.weir, "ready_line", "")
        return self.weir.process and f" {self.protocol}=127.0.0.1:{self.weir.port(self.protocol)} " in line

    def serve(self):
        self.listener.settimeout(0.02)
        while not self.is_closed:
            with contextlib.suppress(OSError, AssertionError):
                near = self.listener.accept()[0]
                with contextlib.ExitStack() as stack:
                    stack.enter_context(near)
                    self.connections += 1
                    if self.is_cut or not self.is_leading():
                        continue
                    far = socket.create_connection(("127.0.0.1", self.weir.port(self.protocol)))
                    stack.pop_all()
                pump = threading.Thread(target=self.pump, args=(near, far))
                pump.start()
                self.pumps.append(pump)

    def pump(self, near, far):
        left = self.cut_after
        ways = {near: (far, "calls"), far: (near, "answers")}
        with near, far, contextlib.suppress(OSError):
            for end in ways:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                end.settimeout(5)
            while not (self.is_cut or self.is_closed):
                with selectors.PollSelector() as selector:
                    for end, (other, way) in ways.items():
                        if way not in self.holds:
                            selector.register(end, selectors.EVENT_READ, (other, way))
                    ready = selector.select(0.01)
                for key, _ in ready:
                    other, way = key.data
                    if way in self.holds:
                        continue
                    data = key.fileobj.recv(1 << 18 if left is None else left)
                    other.sendall(data)
                    self.bytes += len(data)
                    left = None if left is None else left - len(data)
                    if not data or left == 0:
                        return

    def cut(self):
        self.is_cut = True
        for pump in list(self.pumps):
            pump.join()

    def mend(self):
        self.is_cut = False
        self.holds.clear()

    def close(self):
        self.is_closed = True
        self.thread.join()
        self.cut()
        self.listener.close()


def link_to(weir, name="l", **terms):
    """The settings of a link to `weir`, and its relay."""
    relay = weir.own(Relay(weir))
    return [f"link.{name}.{key}={value}" for key, value in ({"url": relay.url} | terms).items()], relay


def call(weir, method, path, body=None):
    """The status, and the JSON if there is any."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", weir.port("http"), timeout=PATIENCE)) as link:
        link.request(method, path, None if body is None else json.dumps(body))
        reply = link.getresponse()
        return reply.status, json.loads(reply.read() or "null")


def get(weir, path):
    status, found = call(weir, "GET", path)
    assert status == 200, found
    return found


def links(weir):
    return get(weir, "/v1/links")["items"]


def demands(weir):
    """Behind all its links."""
    pages = (call(weir, "GET", f"/v1/links/{link['id']}/demand?limit=1000")[1] for link in links(weir))
    return [demand for page in pages for demand in page.get("items", [])]


def sent(*weirs):
    return sum(link["sent"]["messages"] for weir in weirs for link in links(weir))


def until_up(weir, count=1):
    until(lambda: sum(link["state"] == "up" for link in links(weir)) == count)


def until_wanted(weir, name, consumers=1):
    """Until it knows of so many consumers elsewhere, and may send to them."""

    def known():
        found = {
            (d["origin"], d["kind"], d["subscription"], d["selector"]): d for d in demands(weir) if d["name"] == name
        }
        return sum(demand["consumers"] for demand in found.values() if demand["credit"] != 0)

    until(lambda: known() == consumers)


def backlog(weir, topic):
    return get(weir, f"/v1/topics/{topic}")["backlog"]


class Network:
    """Network(new_weir, "a-b b-c"): a calls b, and so on. Its brokers are attributes, and its relays items."""

    def __init__(self, new_weir, shape, **terms):
        pairs = [pair.split("-") for pair in shape.split()]
        self.brokers = {name: new_weir() for name in sorted({name for pair in pairs for name in pair})}
        self.relays = {}
        settings = {name: [f"network.name={name}"] for name in self.brokers}
        for caller, callee in pairs:
            own, self.relays[f"{caller}-{callee}"] = link_to(self.brokers[callee], callee, **terms)
            settings[caller] += own
        for name in reversed(self.brokers):
            self.brokers[name].start(*settings[name])
        for name, weir in self.brokers.items():
            until_up(weir, sum(name in pair for pair in pairs))
        vars(self).update(self.brokers)

    def __getitem__(self, pair):
        return self.relays[pair]

    def __iter__(self):
        return iter(self.brokers.values())
