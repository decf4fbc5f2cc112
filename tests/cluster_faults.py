"""Runs three nodes in network namespaces through many faults, and checks that nothing acknowledged is lost or
reordered, and that nothing delivered is taken back. `make test-faults` runs it in a namespace of its own."""

import argparse
import collections
import contextlib
import itertools
import random
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import redis
from harness import BUILD, run, until
from nodes import Cluster, Node
from redis.backoff import NoBackoff
from redis.retry import Retry

WRITERS = 3
USER, PASSWORD = "admin", "only for this run"


def ip(line, *inside):
    subprocess.run([*inside, "ip", *line.split()], check=True)


class Host(Node):
    """A node with a network of its own, on the bridge."""

    login = (USER, PASSWORD)

    def __init__(self, folder, number):
        super().__init__(folder, number)
        self.host = f"10.77.0.{number}"
        self.holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=-1, stdout=-1)
        self.holder.stdout.readline()
        self.launcher = ["nsenter", f"--target={self.holder.pid}", "--net"]
        ip(f"link add name to{number} master hub up type veth peer name eth0 netns {self.holder.pid}")
        for line in (f"address add {self.host}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(line, *self.launcher)

    def cut_toward(self, other):
        """Its packets go to a hardware address that nobody has, so neither end is told."""
        ip(f"neighbour replace {other.host} lladdr 02:00:00:00:00:ff dev eth0 nud permanent", *self.launcher)

    def mend(self):
        ip("neighbour flush dev eth0 nud all", *self.launcher)

    def client(self, timeout=0.7):
        never = Retry(NoBackoff(), 0)
        options = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": never, "protocol": 2}
        return redis.Redis(self.host, self.ports["redis"], 0, PASSWORD, username=USER, **options)

    def start(self, *options):
        super().start(*options)
        self.ports = {"redis": self.port("redis")}
        return self


class Clients:
    """Each goes to any node, and to another after any trouble. Nothing is sent twice."""

    def __init__(self, cluster):
        self.cluster, self.stopping, self.wrongs = cluster, False, []
        self.confirmed, self.read, self.given, self.acknowledged = {}, [], {}, set()
        self.numbers = [itertools.count() for _ in range(WRITERS)]
        jobs = [lambda r, writer=writer: self.write(r, writer) for writer in range(WRITERS)]
        self.threads = [threading.Thread(target=self.repeat, args=(job,)) for job in (*jobs, self.follow, self.consume)]
        for thread in self.threads:
            thread.start()

    def repeat(self, job):
        while not self.stopping:
            try:
                with contextlib.closing(random.choice(self.cluster.nodes).client()) as r:
                    for _ in range(50):
                        job(r)
                        time.sleep(0.02)
            except (redis.ConnectionError, redis.TimeoutError, redis.exceptions.ClusterDownError):
                time.sleep(0.02)
            except Exception as error:
                self.wrongs.append(repr(error))

    def write(self, r, writer):
        names = [b"%d:%d" % (writer, next(self.numbers[writer])) for _ in range(random.randint(1, 8))]
        pipe = r.pipeline(transaction=False)
        for name in names:
            pipe.xadd("s", {"name": name, "pad": b"x" * random.choice([10, 100, 2000])})
        self.confirmed.update(zip(names, pipe.execute(), strict=True))

    def follow(self, r):
        for _, entries in r.xread({"s": self.read[-1][0] if self.read else 0}, count=500):
            self.read += [(id, fields[b"name"]) for id, fields in entries]

    def consume(self, r):
        for _, entries in r.xreadgroup("g", "c", {"s": ">"}, count=500):
            for id, fields in entries:
                assert id not in self.given, f"{id} was new twice"
                self.given[id] = fields[b"name"]
            ids = [id for id, _ in entries]
            assert r.xack("s", "g", *ids) == len(ids), "a delivery was forgotten"
            self.acknowledged.update(ids)

    def stop(self):
        self.stopping = True
        for thread in self.threads:
            thread.join()

    def check(self, r):
        """Returns what the node holds."""
        assert not self.wrongs, self.wrongs[:5]
        held = []
        while page := r.xrange("s", b"(" + held[-1][0] if held else "-", count=5000):
            held += [(id, fields[b"name"]) for id, fields in page]
        by_name = {name: id for id, name in held}
        assert len(by_name) == len(held), "a message is there twice"
        assert self.confirmed.items() <= by_name.items(), "an acknowledged message is lost"
        for writer in range(WRITERS):
            numbers = [int(name[2:]) for _, name in held if name in self.confirmed and name.startswith(b"%d:" % writer)]
            assert numbers == sorted(numbers), "acknowledged messages are out of order"
        assert self.read == held[: len(self.read)], "what was read has been taken back"
        assert self.given.items() <= set(held), "what was delivered has been taken back"
        pending = {entry["message_id"] for entry in r.xpending_range("s", "g", "-", "+", 1_000_000)}
        assert not pending & self.acknowledged, "an acknowledgement is lost"
        return held


def command(node, *words):
    return run("cluster", *words, f"--url=http://{USER}:{PASSWORD.replace(' ', '%20')}@{node.host}:{node.port('http')}")


class Faults:
    """Each is given the node to harm, which is the leader half of the time. `heal` undoes all."""

    def __init__(self, cluster, dice):
        self.cluster, self.dice = cluster, dice

    def others(self, node):
        return [other for other in self.cluster.nodes if other is not node]

    def kill(self, node):
        node.kill()

    def terminate(self, node):
        node.stop()

    def kill_all(self, _):
        for node in self.cluster.nodes:
            node.process.kill()
        for node in self.cluster.nodes:
            node.wait()

    def pause(self, node):
        node.pause()

    def isolate(self, node):
        self.mute(node)
        self.deafen(node)

    def mute(self, node):
        for other in self.others(node):
            node.cut_toward(other)

    def deafen(self, node):
        for other in self.others(node):
            other.cut_toward(node)

    def cut_one_link(self, node):
        node.cut_toward(self.dice.choice(self.others(node)))

    def isolate_then_kill_another(self, node):
        self.isolate(node)
        time.sleep(self.dice.uniform(0.3, 1.5))
        self.dice.choice(self.others(node)).kill()
        for each in self.cluster.nodes:
            each.mend()

    def wipe(self, node):
        node.kill()
        node.wipe()

    def corrupt(self, node):
        node.kill()
        with node.files("state")[0].open("r+b") as state:
            state.seek(state.seek(0, 2) // 2)
            state.write(b"damage")

    def transfer(self, node):
        command(node, "transfer", node.id)

    def remove_and_add(self, node):
        other = self.others(node)[0]
        until(lambda: command(other, "remove", node.id).returncode == 0 or node.id not in members(other))
        self.wipe(node)
        until(lambda: command(other, "add", node.peer).returncode == 0 or node.id in members(other, []))

    def heal(self):
        for node in self.cluster.nodes:
            node.mend()
            node.resume() if node.process else node.start()


KINDS = [
    "kill",
    "terminate",
    "kill_all",
    "pause",
    "isolate",
    "mute",
    "deafen",
    "cut_one_link",
    "isolate_then_kill_another",
    "transfer",
]
LOSSES = ["wipe", "corrupt", "remove_and_add"]  # Only while the two others are whole.


def members(node, unknown=(1, 2, 3)):
    view = node.view()
    return [member["id"] for member in view["nodes"]] if view else unknown


def torment(cluster, clients, count, dice):
    faults, tally = Faults(cluster, dice), collections.Counter()
    for number in range(count):
        kind = dice.choice(KINDS + LOSSES)
        if kind in LOSSES:
            cluster.settle(lag=32)
        node = cluster.leader() if dice.random() < 0.5 else dice.choice(cluster.nodes)
        print(f"{time.strftime('%T')} fault {number + 1}: {kind}, node {node.id}", flush=True)
        getattr(faults, kind)(node)
        time.sleep(dice.uniform(0.05, 1.5))
        faults.heal()
        if kind in LOSSES:
            cluster.settle(lag=32)
        if dice.random() < 0.5:  # Otherwise the next fault strikes during the recovery.
            until(lambda before=len(clients.confirmed): len(clients.confirmed) > before)  # noqa: B008
        tally[kind] += 1
        assert not clients.wrongs, clients.wrongs[:5]
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults, but not their timing")
    arguments = parser.parse_args()
    if len(subprocess.check_output(["ip", "-oneline", "link", "show", "up"]).splitlines()) > 0:
        sys.exit("this changes the network, so run it under `unshare --map-root-user --net`")
    for line in ("link set lo up", "link add name hub up type bridge", "address add 10.77.0.254/24 dev hub"):
        ip(line)
    folder = Path(tempfile.mkdtemp(prefix="faults-", dir=BUILD))
    print(f"The logs are in {folder}")
    with contextlib.closing(Cluster(folder, node=Host)) as cluster:
        first_user = [f"auth.user={USER}", f"auth.password={PASSWORD}"]
        cluster.start(
            "server.bind=0.0.0.0", "cluster.secret=only for this run", "store.checkpoint_size=1MiB", *first_user
        )
        cluster.leader().client(10).xgroup_create("s", "g", "0", mkstream=True)
        clients = Clients(cluster)
        try:
            tally = torment(cluster, clients, arguments.faults, random.Random(arguments.seed))
        finally:
            clients.stop()
        cluster.settle()
        copies = []
        for node in cluster.nodes:
            until(lambda: command(node, "transfer", node.id).returncode == 0)  # noqa: B023
            copies.append(clients.check(node.client(10)))
        assert copies[0] == copies[1] == copies[2], "the copies differ"
    print(", ".join(f"{count} {kind}" for kind, count in tally.most_common()))
    print(f"PASS: {len(clients.confirmed):,} messages acknowledged, and {len(clients.given):,} delivered")


if __name__ == "__main__":
    main()
