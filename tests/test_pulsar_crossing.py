"""Between Pulsar and the other protocols, and what a topic made by Pulsar keeps."""

import contextlib
import random

import pulsar
import pytest
from amqp_clients import Consumer, bind, channel, declare, drain, get, publish
from harness import KIB, MIB, PATIENCE, until
from http_client import Api
from pulsar_clients import (
    acknowledge,
    arrived,
    batching,
    connect,
    pairs,
    receive,
    send_pairs,
    shared,
    take,
    texts,
)
from resp import client, ids, wire

NUMBERED = [(f"k{number}", number) for number in range(10)]


def numbers(entries):
    return [(fields["key"], int(fields["body"])) for _, fields in entries]


def parts(message):
    return message.data(), message.partition_key(), message.properties()


def test_from_pulsar(weir, ch, r):
    producer = connect(weir).create_producer("t")
    producer.send(b"m", {"colour": "red", "body": "b"}, partition_key="k", event_timestamp=5)
    producer.send(b"")
    assert [fields for _, fields in r.xrange("t")] == [
        {"body": "m", "key": "k", "x-event-time": "5", "colour": "red", "header.body": "b"},
        {"body": ""},
    ]
    full, empty = Consumer(ch, "t").take(2)
    assert (full.body, full.headers) == (b"m", {"x-key": "k", "x-event-time": 5, "colour": "red", "body": "b"})
    assert (empty.body, empty.headers) == (b"", {})


def test_to_pulsar(weir, ch, r):
    consumer = shared(connect(weir), "t")
    bind(ch, "t", "amq.direct", "k")
    publish(ch, "k", b"\xff", exchange="amq.direct", content_type="a/b", headers={"text": "t", "number": 1})
    r.xadd("t", {"body": "m", "key": "k", "colour": "red"})
    r.xadd("t", {"only": "m"})
    assert [parts(message) for message in take(consumer, 3)] == [
        (b"\xff", "k", {"content-type": "a/b", "text": "t", "number": "1"}),
        (b"m", "k", {"colour": "red"}),
        (b"m", "", {"x-body-field": "only"}),
    ]


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZLib", "ZSTD", "SNAPPY"])
def test_a_batch_is_many_messages_to_the_others(weir, compression):
    p = connect(weir)
    producer = batching(p, "t", compression_type=getattr(pulsar.CompressionType, compression))
    for half in (NUMBERED[:5], NUMBERED[5:]):
        send_pairs(producer, half, properties={"colour": "red"})
    p.close()
    r = client(weir.crash())
    entries = r.xrange("t")
    assert numbers(entries) == NUMBERED
    assert r.xrevrange("t") == entries[::-1]
    assert r.xrange("t", entries[2][0], entries[6][0]) == entries[2:7]
    assert [(message.headers, int(message.body)) for message in Consumer(channel(weir), "t").take(10)] == [
        ({"x-key": key, "colour": "red"}, number) for key, number in NUMBERED
    ]


@pytest.mark.parametrize("compression", ["NONE", "ZSTD"])
def test_chunks_are_one_message_to_the_others_and_a_large_one_reaches_pulsar_in_chunks(unstarted, compression):
    weir = unstarted.start("pulsar.max_message=64KiB")
    p, r, body = connect(weir), client(weir, decode_responses=False), random.Random(1).randbytes(300 * KIB)
    producer = p.create_producer(
        "t", chunking_enabled=True, compression_type=getattr(pulsar.CompressionType, compression)
    )
    producer.send(body, {"colour": "red"}, partition_key="k")
    fields = {b"body": body, b"key": b"k", b"colour": b"red"}
    assert [found for _, found in r.xrange("t")] == [fields]
    assert get(channel(weir), "t").body == body
    r.xadd("t", fields)
    assert [parts(message) for message in take(shared(p, "t"), 2)] == [(body, "k", {"colour": "red"})] * 2


@pytest.mark.parametrize("reopen", ["crash", "restart"])
def test_part_of_a_batch_is_removed(weir, r, reopen):
    p = connect(weir)
    send_pairs(batching(p, "t", compression_type=pulsar.CompressionType.LZ4), NUMBERED)
    names = ids(r.xrange("t"))
    assert r.xdel("t", names[4], names[9]) == 2
    assert r.xtrim("t", 6, approximate=False) == 2
    left = [NUMBERED[number] for number in (2, 3, 5, 6, 7, 8)]
    assert pairs(arrived(shared(p, "t", "early"))) == left
    p.close()
    r = client(getattr(weir, reopen)())
    assert (r.xlen("t"), numbers(r.xrange("t"))) == (6, left)
    assert drain(channel(weir), "t") == [str(number) for _, number in left]
    consumer = shared(connect(weir), "t", batch_index_ack_enabled=True)
    messages = arrived(consumer)
    assert pairs(messages) == left
    acknowledge(consumer, messages)
    consumer.close()
    assert arrived(shared(connect(weir), "t")) == []


def test_a_copy_that_a_batch_prevents_replaces_nothing(weir):
    w = wire(weir)
    w.calls("XADD t * f v", "SET target kept")
    send_pairs(batching(connect(weir), "t"), NUMBERED)
    assert "holds Pulsar's batches" in w.call("COPY t target REPLACE")
    assert w.call("GET target") == b"kept"


def test_a_queue_and_a_pulsar_consumer_share_a_batch(weir, ch):
    p = connect(weir)
    declare(ch, "t")
    send_pairs(batching(p, "t"), NUMBERED)
    first, _, third = (get(ch, "t") for _ in range(3))
    ch.basic_ack(first.tag)
    ch.basic_nack(third.tag)
    ch.queue_declare("t", passive=True)
    assert pairs(arrived(shared(p, "t", "default"))) == NUMBERED[2:]


def test_a_partitioned_topic_is_one_to_the_others(unstarted):
    weir = unstarted.start("topic.t.partitions=3")
    p, r, ch = connect(weir), client(weir), channel(weir)
    shared(p, "t").close()
    send_pairs(p.create_producer("t"), NUMBERED)
    for key, number in NUMBERED:
        r.xadd("t", {"body": number + 10, "key": key})
        publish(ch, "t", number + 20, headers={"x-key": key})
    expected = sorted((key, number + more) for key, number in NUMBERED for more in (0, 10, 20))
    p.close()
    r = client(weir.crash())
    assert sorted(numbers(r.xrange("t"))) == expected
    assert sorted(map(int, drain(channel(weir), "t"))) == list(range(30))
    messages = take(shared(connect(weir), "t"), 30)
    assert sorted(pairs(messages)) == expected
    placed = {(message.partition_key(), message.topic_name()) for message in messages if int(message.data()) >= 10}
    assert len(placed) == len(NUMBERED)
    assert len({topic for _, topic in placed}) == 3


@pytest.mark.parametrize("upset", ["deleted partition", "queue that counts bytes"])
def test_both_copies_of_a_partitioned_message_are_recovered(unstarted, upset):
    weir = unstarted.start("topic.t.partitions=1")
    p, r = connect(weir), client(weir)
    r.xgroup_create("t-partition-0", "g", mkstream=True)  # Only so can Redis delete it.
    shared(p, "t").close()
    p.close()
    if upset == "deleted partition":
        assert r.delete("t-partition-0") == 1
    else:
        declare(channel(weir), "t", max_length_bytes=1 << 20, message_ttl=3600000)
    for key, number in NUMBERED:
        r.xadd("t", {"body": number, "key": key})
    r = client(weir.crash())
    assert numbers(r.xrange("t")) == numbers(r.xrange("t-partition-0")) == NUMBERED


def test_an_empty_message_is_recovered_empty_in_its_partition(unstarted):
    weir = unstarted.start("topic.t.partitions=1")
    with contextlib.closing(connect(weir)) as p:
        shared(p, "t")
    Api(weir).publish("t", "first", "", "last")
    api = Api(weir.crash())
    assert api.browse("t") == api.browse("t-partition-0") == ["first", "", "last"]


def test_a_message_that_was_inflated_for_another_protocol_does_not_keep_its_memory(unstarted):
    weir = unstarted.start("memory.limit=32MiB")
    p, r = connect(weir), client(weir)
    p.create_producer("t", compression_type=pulsar.CompressionType.ZSTD).send(bytes(4 * MIB))
    before = r.info("memory")["used_memory"]
    assert len(r.xrange("t")[0][1]["body"]) == 4 * MIB
    until(lambda: r.info("memory")["used_memory"] < before + 2 * MIB)


def test_a_non_persistent_topic_is_a_channel(weir, ch, r):
    p, topic = connect(weir), "non-persistent://public/default/a.b"
    consumer, listener = shared(p, topic), weir.own(r.pubsub())
    listener.subscribe("a.b")
    listener.get_message(timeout=PATIENCE)
    bind(ch, "q", "amq.topic", "a.*")
    send_pairs(batching(p, topic, compression_type=pulsar.CompressionType.LZ4), NUMBERED[:2])
    r.publish("a.b", "redis")
    publish(ch, "a.b", "amqp", exchange="amq.topic")
    expected = ["0", "1", "redis", "amqp"]
    assert texts(take(consumer, 4)) == expected
    assert [listener.get_message(timeout=PATIENCE)["data"] for _ in expected] == expected
    assert drain(ch, "q") == expected
    assert r.xlen("a.b") == 0


@pytest.mark.parametrize("limit", ["for=1ms", "size=0"])
def test_only_what_every_subscription_has_consumed_is_dropped(unstarted, limit):
    weir = unstarted.start(f"pulsar.keep_consumed_{limit}")
    p, r = connect(weir), client(weir)
    r.xadd("stream", {"body": 0, "key": "k0"})
    for topic in ("unread", "behind", "hole", "stream", "done"):
        send_pairs(p.create_producer(topic), NUMBERED[topic == "stream" :])
    shared(p, "behind", "idle").close()
    for topic in ("behind", "hole", "stream", "done"):
        consumer = shared(p, topic)
        messages = take(consumer, 10)
        acknowledge(consumer, messages[:3] + messages[3 + (topic == "hole") :])
        consumer.close()
    until(lambda: r.xlen("done") == 0)
    p.close()
    r = client(weir.crash())
    assert [r.xlen(topic) for topic in ("unread", "behind", "stream", "done")] == [10, 10, 10, 0]
    consumer = shared(connect(weir), "hole")
    hole = receive(consumer)
    assert pairs([hole]) == [NUMBERED[3]]
    consumer.acknowledge(hole)
    until(lambda: r.xlen("hole") == 0)


def test_a_group_counts_as_a_subscription_until_it_reads_or_goes(unstarted):
    weir = unstarted.start("pulsar.keep_consumed_size=0")
    p, r = connect(weir), client(weir)
    for topic in ("read", "gone", "done"):
        send_pairs(p.create_producer(topic), NUMBERED)
        if topic != "done":
            r.xgroup_create(topic, "g", 0)
        consumer = shared(p, topic)
        acknowledge(consumer, take(consumer, 10))
        consumer.close()
    until(lambda: r.xlen("done") == 0)
    assert r.xlen("read") == r.xlen("gone") == 10
    r.xreadgroup("g", "ann", {"read": ">"}, noack=True)
    r.xgroup_destroy("gone", "g")
    until(lambda: r.xlen("read") == r.xlen("gone") == 0)
