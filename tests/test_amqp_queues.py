"""The kinds of queue, and how long each lives."""

import datetime
import decimal
import time

import pika
import pytest
from amqp_clients import Consumer, bare, channel, closed_with, declare, depth, drain, exists, get, publish, sync
from harness import until
from pika.spec import Queue


@pytest.mark.parametrize("ending", ["restart", "crash"])
def test_only_durable_queues_outlive_the_broker(weir, ch, ending):
    kinds = ["classic", "quorum", "stream"]
    for kind in kinds:
        declare(ch, kind, queue_type=kind)
    ch.queue_declare("transient")
    ch.queue_declare("exclusive", durable=True, exclusive=True)
    for queue in [*kinds, "transient", "exclusive"]:
        publish(ch, queue, 1, 2)
    ch = channel(getattr(weir, ending)())
    assert [depth(ch, kind) for kind in kinds] == [2, 2, 2]
    assert not exists(ch, "exclusive")
    assert ch.queue_declare("transient").method.message_count == 0
    with closed_with(406, "x-queue-type"):
        declare(ch, "quorum")


def test_a_message_arrives_as_it_was_sent(weir, ch):
    when = datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)
    headers = {"none": None, "list": [1, "é", {"yes": True}], "wide": -(1 << 40), "price": decimal.Decimal("1.5")}
    texts = ["content_type", "content_encoding", "correlation_id", "reply_to", "message_id", "type", "app_id"]
    properties = {name: name for name in texts} | {"headers": headers | {"bytes": b"\xff"}, "delivery_mode": 2}
    properties |= {"priority": 3, "expiration": "900000", "timestamp": int(when.timestamp()), "user_id": "guest"}
    declare(ch, "q")
    ch.queue_bind("q", "amq.direct", "k")
    publish(ch, "k", bytes(range(256)), exchange="amq.direct", **properties)
    method, got, body = get(channel(weir.crash()), "q")
    assert (method.exchange, method.routing_key, method.redelivered) == ("amq.direct", "k", False)
    assert (got, body) == (pika.BasicProperties(**properties), bytes(range(256)))


def test_an_exclusive_queue_takes_from_anyone_and_goes_with_its_connection(weir, ch):
    owner = bare(weir)
    name, other_name = (owner.ask(Queue.Declare(0, "", exclusive=True)).queue for _ in range(2))
    assert name.startswith("amq.gen-")
    assert name != other_name
    publish(ch, other_name, "m")
    assert owner.get("").body == b"m"  # No name means the last one declared.
    owner.close()
    sync(channel(weir))
    assert [exists(ch, name), exists(ch, other_name)] == [False, False]


def test_an_auto_delete_queue_goes_with_its_last_consumer(ch):
    ch.queue_declare("q", auto_delete=True)
    assert get(ch, "q") is None
    first, second = Consumer(ch, "q"), Consumer(ch.connection.channel(), "q")
    first.cancel()
    assert ch.queue_declare("q", passive=True).method.consumer_count == 1
    publish(ch, "q", "held")
    second.take(1)
    second.ch.close()
    assert not exists(ch, "q")


def test_an_unused_queue_expires(ch):
    for queue in ("consumed", "polled", "unused"):
        declare(ch, queue, expires=500)
    consumer = Consumer(ch, "consumed")
    ch.confirm_delivery()
    with pytest.raises(pika.exceptions.UnroutableError):  # Publishing is no use of it, though asking about it is.
        until(lambda: get(ch, "polled") or publish(ch, "unused", "m", mandatory=True))
    assert [exists(ch, queue) for queue in ("consumed", "polled", "unused")] == [True, True, False]
    consumer.cancel()
    with pytest.raises(pika.exceptions.UnroutableError):
        until(lambda: publish(ch, "consumed", "m", mandatory=True))


def test_a_purge_spares_what_consumers_hold(ch):
    declare(ch, "q")
    publish(ch, "q", *range(5))
    returned, held = get(ch, "q"), get(ch, "q")
    ch.basic_nack(returned.tag)
    assert ch.queue_purge("q").method.message_count == 4
    ch.basic_nack(held.tag)
    assert drain(ch, "q") == ["1"]


def test_settling_for_a_deleted_queue_does_nothing_to_its_successor(ch):
    declare(ch, "q")
    publish(ch, "q", *range(5))
    first, second = get(ch, "q"), get(ch, "q")
    assert ch.queue_delete("q").method.message_count == 3
    declare(ch, "q")
    publish(ch, "q", "a", "b")
    ch.basic_ack(first.tag)
    ch.basic_nack(second.tag)
    assert drain(ch, "q") == ["a", "b"]


@pytest.mark.parametrize(
    ("start", "first"),
    [
        ("first", 0),
        ("last", 2),
        ("next", 3),
        (None, 3),
        (1, 1),
        (99, 3),
        ("1h", 0),
        (datetime.datetime(2020, 1, 1), 0),
        (datetime.datetime(2100, 1, 1), 3),
    ],
    ids=str,
)
def test_a_stream_is_read_from_where_the_consumer_says(ch, start, first):
    declare(ch, "s", queue_type="stream")
    publish(ch, "s", 0, 1, 2)
    consumer = Consumer(ch, "s", prefetch=10, **({} if start is None else {"stream_offset": start}))
    publish(ch, "s", 3)
    got = [(int(message.body), message.headers["x-stream-offset"]) for message in consumer.take(4 - first)]
    assert got == [(number, number) for number in range(first, 4)]


def test_a_stream_is_read_from_a_time_between_its_messages(ch):
    declare(ch, "s", queue_type="stream")
    publish(ch, "s", "old")
    second = int(time.time()) + 1
    until(lambda: time.time() > second + 0.01)
    publish(ch, "s", "new")
    start = datetime.datetime.fromtimestamp(second, datetime.UTC)
    assert Consumer(ch, "s", prefetch=10, stream_offset=start).bodies(1) == ["new"]


def test_each_reader_of_a_stream_gets_all_and_takes_nothing_away(ch):
    declare(ch, "s", queue_type="stream")
    publish(ch, "s", *range(4))
    for _ in range(2):
        consumer = Consumer(ch.connection.channel(), "s", prefetch=2, stream_offset="first")
        for expected in (["0", "1"], ["2", "3"]):
            assert consumer.bodies(2) == expected
            consumer.ch.basic_ack(0, multiple=True)
    assert ch.queue_delete("s").method.message_count == 4


def test_what_a_stream_refuses(ch):
    declare(ch, "s", queue_type="stream")
    for text, mistake in {
        "basic.get": lambda ch: get(ch, "s"),
        "queue.purge": lambda ch: ch.queue_purge("s"),
        "x-stream-offset": lambda ch: Consumer(ch, "s", prefetch=1, stream_offset="middle"),
        "x-message-ttl": lambda ch: declare(ch, "t", queue_type="stream", message_ttl=1),
    }.items():
        with closed_with(406, text):
            mistake(ch.connection.channel())


def test_a_stream_keeps_within_its_size(ch):
    declare(ch, "s", queue_type="stream", max_length_bytes=1000)
    publish(ch, "s", *(f"{number:0100}" for number in range(50)))
    until(lambda: depth(ch, "s") <= 10)
    kept = [int(body) for body in Consumer(ch, "s", prefetch=50, stream_offset="first").bodies(1)]
    assert kept == list(range(50 - depth(ch, "s"), 50))
