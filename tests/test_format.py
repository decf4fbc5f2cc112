"""A folder that an earlier build wrote opens whole.

Each fixture has everything twice: under `old` in the state file and a pack, and under `new` in the journal alone.
A released fixture never changes. For a new version, run this file with the folder to make.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pulsar
import pytest
from amqp_clients import channel, declare
from harness import Weir, run
from pulsar_clients import connect
from resp import await_packed, client, wire

FIXTURES = sorted((Path(__file__).parent / "fixtures").iterdir())


def subscribe(pulsar_, topic):
    return pulsar_.subscribe(topic, "s", consumer_type=pulsar.ConsumerType.Shared, batch_index_ack_enabled=True)


def write(weir, age):
    r, ch, p = client(weir), channel(weir), connect(weir)
    r.set(f"{age}-string", "text")
    r.rpush(f"{age}-list", "a", "b")
    for number in (1, 2, 3):
        r.xadd(f"{age}-stream", {"body": number}, id=f"{number}-0")
    r.xgroup_create(f"{age}-stream", "g", "0")
    r.xreadgroup("g", "ann", {f"{age}-stream": ">"}, count=1)
    r.xdel(f"{age}-stream", "2-0")

    ch.confirm_delivery()
    ch.exchange_declare(f"{age}-exchange", "topic", durable=True)
    declare(ch, f"{age}-queue", max_priority=3)
    ch.queue_bind(f"{age}-queue", f"{age}-exchange", "a.*")
    for text in (b"returned", b"fresh"):
        ch.basic_publish(f"{age}-exchange", "a.b", text)
    ch.basic_nack(ch.basic_get(f"{age}-queue")[0].delivery_tag)
    ch.queue_declare(f"{age}-queue", passive=True)

    consumer = subscribe(p, f"{age}-topic")
    producer = p.create_producer(
        f"{age}-topic",
        batching_enabled=True,
        batching_max_publish_delay_ms=60000,
        compression_type=pulsar.CompressionType.LZ4,
    )
    for text in (b"x", b"y", b"z"):
        producer.send_async(text, lambda *_: None)
    producer.flush()
    consumer.acknowledge([consumer.receive() for _ in range(3)][1])
    consumer.close()


@pytest.mark.parametrize("age", ["old", "new"])
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_released_format_opens_whole(unstarted, fixture, age):
    assert run("check", fixture).returncode == 0
    shutil.copytree(fixture, unstarted.data)
    weir = unstarted.start()
    r, ch = client(weir), channel(weir)
    assert r.get(f"{age}-string") == "text"
    assert r.lrange(f"{age}-list", 0, -1) == ["a", "b"]
    assert r.xrange(f"{age}-stream") == [("1-0", {"body": "1"}), ("3-0", {"body": "3"})]
    assert r.xpending(f"{age}-stream", "g")["consumers"] == [{"name": "ann", "pending": 1}]

    ch.basic_publish(f"{age}-exchange", "a.c", b"routed")
    got = [ch.basic_get(f"{age}-queue") for _ in range(3)]
    assert [text for _, _, text in got] == [b"returned", b"fresh", b"routed"]
    assert got[0][0].redelivered

    consumer = subscribe(connect(weir), f"{age}-topic")
    assert [consumer.receive().data() for _ in range(2)] == [b"x", b"z"]


def make(folder):
    weir = Weir(Path(tempfile.mkdtemp()) / "weir").start("store.checkpoint_size=1MiB")
    write(weir, "old")
    wire(weir).calls(["SET", "filler", bytes(1 << 18)], "DEL filler")
    await_packed(weir)
    write(weir, "new")
    weir.close()
    shutil.copytree(weir.data, folder)


if __name__ == "__main__":
    make(sys.argv[1])
