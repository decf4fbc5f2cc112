"""No AMQP client sees what a power cut could take back, and a low disk makes publishers wait."""

import contextlib

import pika
import pytest
from amqp_clients import Consumer, bare, bind, channel, depth, drain, frame, method_frame, publication, publish
from harness import until
from pika.spec import Basic, Connection, Exchange, Queue, Tx
from resp import silent, wire


@pytest.fixture
def weir(unstarted, disk):
    ch = channel(unstarted.start())
    bind(ch, "q", "amq.topic", "k")
    ch.queue_declare("transient")
    return unstarted


def test_confirms_and_deliveries_wait_for_the_sync(weir, disk, ch):
    ch.queue_declare("s", durable=True, arguments={"x-queue-type": "stream"})
    ch.queue_bind("s", "amq.topic", "k")
    consumers, publisher = [bare(weir).consume(queue) for queue in "qs"], bare(weir).confirming()
    disk.hold(publisher, publication("k", b"m", "amq.topic"))
    assert silent(weir, publisher, *consumers)
    disk.clear("hold-sync")
    assert (publisher.confirms(1), [w.message().body for w in consumers]) == ([True], [b"m", b"m"])


def test_a_publish_from_redis_to_a_durable_queue_waits_for_the_sync(weir, disk):
    consumer, publisher = bare(weir).consume("q"), wire(weir)
    disk.hold(publisher, b"PUBLISH k m\r\n")
    assert silent(weir, publisher, consumer)
    disk.clear("hold-sync")
    assert (publisher.read(), consumer.message().body) == (0, b"m")


@pytest.mark.parametrize(
    "method",
    [
        Queue.Declare(0, "new", durable=True),
        Queue.Bind(0, "q", "amq.direct"),
        Queue.Purge(0, "q"),
        Queue.Delete(0, "q"),
        Exchange.Declare(0, "new", "direct", durable=True),
        Basic.Get(0, "q", no_ack=True),
    ],
    ids=lambda method: method.NAME,
)
def test_an_answer_waits_for_the_sync(weir, disk, ch, method):
    publish(ch, "q", "m")
    w = bare(weir)
    disk.hold(w, method_frame(method))
    assert silent(weir, w)
    disk.clear("hold-sync")
    assert w.method().NAME == method.NAME + "Ok"


@pytest.mark.parametrize(
    ("mode", "then", "answer"),
    [
        (pika.spec.Confirm.Select(), publication("transient", b"m"), "Basic.Ack"),
        (Tx.Select(), method_frame(Tx.Commit()), "Tx.CommitOk"),
        (Basic.Qos(), method_frame(Connection.Close(200, "", 0, 0), 0), "Connection.CloseOk"),
    ],
    ids=["confirm", "commit", "close"],
)
def test_an_acknowledgement_is_on_disk_before_a_later_answer(weir, disk, ch, mode, then, answer):
    publish(ch, "q", "m")
    w = bare(weir)
    w.ask(mode)
    disk.hold(w, method_frame(Basic.Ack(w.get("q").tag)) + then)
    assert silent(weir, w)
    disk.clear("hold-sync")
    assert answer == w.method().NAME


def test_a_redelivery_waits_for_its_count_to_be_on_disk(weir, disk, ch):
    publish(ch, "q", "m")
    w = bare(weir).consume("q")
    disk.hold(w, method_frame(Basic.Nack(w.message().tag)))
    assert silent(weir, w)
    disk.clear("hold-sync")
    assert w.message().method.redelivered


def test_heartbeats_and_transient_queues_go_on_during_a_sync(weir, disk):
    waiting, other = bare(weir, heartbeat=1).confirming(), bare(weir).confirming().consume("transient")
    disk.hold(waiting, publication("q", b"m"))
    other.write(publication("transient", b"passes"))
    assert (other.confirms(1), other.message().body) == ([True], b"passes")
    for _ in range(2):
        assert isinstance(waiting.frame(), pika.frame.Heartbeat)
        waiting.write(frame(8, 0, b""))
    disk.clear("hold-sync")
    assert waiting.confirms(1) == [True]


def test_a_failed_sync_confirms_and_delivers_nothing(weir, disk):
    consumer, publisher = bare(weir).consume("q"), bare(weir).confirming()
    disk.hold(publisher, publication("q", b"m"))
    disk.set("fail-sync")
    disk.clear("hold-sync")
    assert (publisher.rest(), consumer.rest(), weir.wait()) == (b"", b"", 1)


def test_a_low_disk_blocks_publishers_while_consumers_drain(weir, disk, ch, r):
    publish(ch, "q", "old")
    told, untold = bare(weir).confirming(), bare(weir, capabilities=[]).confirming()
    disk.set("low-space")
    until(lambda: r.info()["disk_low"])
    for w in (told, untold):
        w.write(publication("q", b"new"))
    blocked = told.method()
    assert (blocked.NAME, blocked.reason) == ("Connection.Blocked", "low on disk")
    assert wire(weir).call("PUBLISH k refused").startswith("OOM")
    consumer = Consumer(ch, "q")
    assert consumer.bodies(1) == ["old"]
    ch.basic_ack(1)
    consumer.cancel()
    assert silent(weir, told, untold)
    assert depth(ch, "q") == 0
    disk.clear("low-space")
    assert told.method().NAME == "Connection.Unblocked"
    assert told.confirms(1) == untold.confirms(1) == [True]
    assert drain(ch, "q") == ["new", "new"]


@pytest.mark.parametrize("floods", [False, True])
def test_a_blocked_client_that_leaves_gives_back_what_it_held(weir, disk, ch, r, floods):
    """Or the messages that would free the disk wait for the disk to be freed."""
    publish(ch, "q", "held")
    w = bare(weir)
    w.get("q")
    disk.set("low-space")
    until(lambda: r.info()["disk_low"])
    w.write(publication("q", b"new"))
    assert w.method().NAME == "Connection.Blocked"
    w.socket.settimeout(0.3)
    with contextlib.suppress(TimeoutError):
        while floods:  # Until there is no room for its hang-up.
            w.write(publication("q", bytes(100_000)))
    w.close()
    assert Consumer(ch, "q").bodies(1) == ["held"]
    assert r.info()["writes_refused"] == 1


def test_a_low_disk_spares_channels_that_no_queue_is_bound_for(weir, disk, r):
    disk.set("low-space")
    until(lambda: r.info()["disk_low"])
    assert wire(weir).call("PUBLISH k refused").startswith("OOM")
    assert r.publish("unbound", "m") == 0
