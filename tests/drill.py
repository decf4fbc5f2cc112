"""The failure drill: six steps on three real nodes, with the official Pulsar client. `make drill` runs it."""

import contextlib
import json
import sqlite3
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pulsar
from harness import BUILD, run, until
from nodes import Cluster
from pulsar_clients import LOOKUP, SHARED, Client, bare, subscribe, take

TOPIC, DEAD = "orders", "orders-dead"
ATTEMPTS = 3
SENTINELS_S = 10


class NotRunError(Exception):
    """What a step builds on is not there."""


class Worker:
    def __init__(self, drill, name, node, *options):
        self.log_path = drill.folder / f"{name}.log"
        effect = ["--schema=CREATE TABLE IF NOT EXISTS shipped(id)", "--sql=INSERT INTO shipped VALUES (:id)"]
        command = [BUILD / "weir", "work", TOPIC, "--subscription=shipping", f"--url={url(node)}", "--lease=1s"]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*command, f"--inbox={drill.inbox}", "--id-header=event-id", *effect, *options], stderr=log
            )
        drill.stack.callback(self.kill)
        self.await_line("READY")

    def says(self, start):
        return any(line.startswith(start) for line in self.log_path.read_text().splitlines())

    def await_line(self, start):
        until(lambda: self.says(start) or self.process.poll() is not None)
        assert self.says(start), f"the worker ended before `{start}`: {self.log_path.read_text()}"

    def kill(self):
        self.process.kill()
        self.process.wait()


def url(node):
    return f"http://127.0.0.1:{node.port('http')}"


class Drill:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.inbox = folder, stack, folder / "inbox.db"
        self.cluster = stack.enter_context(contextlib.closing(Cluster(folder)))
        self.ledger = stack.enter_context((folder / "ledger.jsonl").open("w", buffering=1))
        self.published, self.stopped = [], None

    def note(self, event, **facts):
        print(json.dumps({"time": round(time.time(), 3), "event": event, **facts}), file=self.ledger)

    def begin(self):
        self.cluster.options = [
            "pulsar.deduplication=true",
            f"subscription.poison/*.attempts={ATTEMPTS}",
            f"subscription.poison/*.dead_letter_topic={DEAD}",
        ]
        for node in self.cluster.nodes:
            port = node.start(*self.cluster.settings(node)).port("pulsar")
            node.restart(*node.options, f"listener.inside.url=pulsar://127.0.0.1:{port}")
        self.cluster.settle()
        hosts = ",".join(f"127.0.0.1:{node.port('pulsar')}" for node in self.cluster.nodes)
        self.client = Client(
            f"pulsar://{hosts}",
            listener_name="inside",
            logger=pulsar.FileLogger(pulsar.LoggerLevel.Info, str(self.folder / "client.log")),
        )
        self.stack.callback(self.client.close)
        self.producer = self.client.create_producer(TOPIC)

    def publish(self, event):
        message_id = self.producer.send(event.encode(), properties={"event-id": event})
        self.published.append(event)
        self.note("published", id=event, message_id=str(message_id))

    def effects(self):
        with contextlib.closing(sqlite3.connect(self.inbox)) as database:
            return [event for (event,) in database.execute("SELECT id FROM shipped")]

    def owner(self):
        """As a lookup through each running node tells it, if they agree."""
        with contextlib.suppress(OSError, AssertionError):
            answers = {
                bare(node).ask(LOOKUP, {1: TOPIC, 2: 0, 7: "inside"}, LOOKUP + 1)[1] for node in self.cluster.running
            }
            for node in self.cluster.running:
                if answers == {b"pulsar://127.0.0.1:%d" % node.port("pulsar")}:
                    return node
        return None

    def stored(self):
        reader = self.client.create_reader(TOPIC, pulsar.MessageId.earliest)
        events = []
        while reader.has_message_available():
            events.append(take(reader, 1)[0].data().decode())
        reader.close()
        return events

    def step_1(self):
        """a worker is killed between its COMMIT and its ACK"""
        worker = Worker(self, "worker-1", self.cluster.nodes[0], "--ack-delay=1h")
        self.publish("order-1")
        worker.await_line("COMMIT id=order-1 applied=true")
        worker.kill()
        self.note("killed", worker=1)
        assert not worker.says("ACK")
        assert self.effects() == ["order-1"]

    def step_2(self):
        """a second worker gets the message again, and acknowledges it with applied=false"""
        if not self.published:
            raise NotRunError("nothing was published")
        worker = Worker(self, "worker-2", self.cluster.nodes[1], "--count=1")
        worker.await_line("ACK id=order-1")
        assert worker.says("COMMIT id=order-1 applied=false")
        assert self.effects() == ["order-1"]
        self.note("acknowledged", id="order-1", applied=False)

    def step_3(self):
        """the node that owns the topic is looked up, and killed"""
        owner = until(self.owner)
        assert owner.leads()
        owner.kill()
        self.stopped = owner
        self.note("killed", node=owner.id)

    def step_4(self):
        """under the new owner, three sentinels are acknowledged in time"""
        if not self.stopped:
            raise NotRunError("no node was stopped")
        owner = until(self.owner)
        self.note("owner", node=owner.id)
        worker = Worker(self, "worker-3", self.cluster.followers()[0], "--count=3")
        sentinels, start = [f"sentinel-{number}" for number in (1, 2, 3)], time.monotonic()
        for sentinel in sentinels:
            self.publish(sentinel)
        for sentinel in sentinels:
            worker.await_line(f"ACK id={sentinel}")
            self.note("acknowledged", id=sentinel, seconds=round(time.monotonic() - start, 3))
        assert time.monotonic() - start < SENTINELS_S, f"they took more than {SENTINELS_S} s"
        assert self.effects() == ["order-1", *sentinels]

    def step_5(self):
        """that node returns, another loses its disk and is replaced, and there are three full copies"""
        if not self.stopped:
            raise NotRunError("no node was stopped")
        self.stopped.start()
        self.cluster.settle()
        victim = self.cluster.leader()
        victim.kill()
        victim.wipe()
        self.note("destroyed", node=victim.id)
        self.publish("while-one-is-gone")
        assert self.stored() == self.published
        victim.start()
        self.cluster.settle()
        for node in self.cluster.nodes:  # Only the leader reads from its disk for clients.
            until(lambda: run("cluster", "transfer", node.id, f"--url={url(node)}").returncode == 0)  # noqa: B023
            assert until(self.owner) is node
            assert self.stored() == self.published, f"node {node.id} lacks messages"
            self.note("verified", node=node.id, messages=len(self.published))

    def step_6(self):
        """a poison message is tried three times, dead-lettered with its properties, and redriven"""
        consumer, dead = (
            subscribe(self.client, "poison", kind=SHARED),
            self.client.create_reader(DEAD, pulsar.MessageId.earliest),
        )
        properties = {"event-id": "poison-1", "trace": "abc"}
        self.client.create_producer("poison").send(b"poison", properties=properties)
        for attempt in range(ATTEMPTS):
            (message,) = take(consumer, 1)
            assert message.redelivery_count() == attempt
            consumer.negative_acknowledge(message)
            self.note("refused", id="poison-1", attempt=attempt + 1)
        (letter,) = take(dead, 1)
        self.note("dead-lettered", properties=letter.properties())
        assert letter.data() == b"poison"
        assert letter.properties().items() >= properties.items()
        result = run("dlq", "redrive", DEAD, "--json", f"--url={url(self.cluster.followers()[0])}")
        assert json.loads(result.stdout or "{}").get("moved") == 1, result
        (message,) = take(consumer, 1)
        assert (message.data(), message.redelivery_count()) == (b"poison", 0)
        assert message.properties().items() >= properties.items()
        consumer.acknowledge(message)
        self.note("redriven", id="poison-1")


def attempt(drill, action):
    """Returns the verdict, and its reason."""
    try:
        action()
    except NotRunError as error:
        return "NOT_RUN", str(error)
    except Exception as error:
        drill.note("failure", trace=traceback.format_exc())
        return "FAIL", str(error) or traceback.extract_tb(error.__traceback__)[-1].line
    return "PASS", ""


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else BUILD / "drill" / time.strftime("%Y-%m-%dT%H-%M-%S")
    folder.mkdir(parents=True)
    verdicts = []
    with contextlib.ExitStack() as stack:
        drill = Drill(folder, stack)
        began, trouble = attempt(drill, drill.begin)
        for number in range(1, 7):
            step = getattr(drill, f"step_{number}")
            verdict, why = attempt(drill, step) if began == "PASS" else ("NOT_RUN", f"no cluster: {trouble}")
            drill.note("verdict", step=number, verdict=verdict, why=why)
            print(f"{verdict} {number}. {step.__doc__}{': ' + why if why else ''}", flush=True)
            verdicts.append(verdict)
    print(f"The logs and the ledger are in {folder}")
    return set(verdicts) != {"PASS"}


if __name__ == "__main__":
    sys.exit(main())
