"""What Pulsar's producers send, and what their receipts mean."""

import random

import pulsar
import pytest
from harness import KIB, MIB, until
from pulsar import CompressionType, ProducerAccessMode
from pulsar.schema import Integer, JsonSchema, Record, String, StringSchema
from pulsar_clients import (
    GET_SCHEMA,
    PRODUCER,
    PRODUCER_SUCCESS,
    SEND_ERROR,
    SEND_RECEIPT,
    bare,
    batching,
    connect,
    crash,
    numbers,
    rest,
    send,
    subscribe,
    take,
)
from resp import client, silent


def test_a_message_arrives_with_all_that_it_was_given(pc):
    sent = pc.create_producer("t", producer_name="p").send(
        b"\0\xff", properties={"a": "é", "b": ""}, partition_key="k", ordering_key="o", event_timestamp=7
    )
    (m,) = take(subscribe(pc, "persistent://public/default/t"), 1)
    assert (m.data(), m.properties(), m.partition_key()) == (b"\0\xff", {"a": "é", "b": ""}, "k")
    assert (m.ordering_key(), m.event_timestamp(), m.producer_name()) == ("o", 7, "p")
    assert (str(m.message_id()), m.redelivery_count()) == (str(sent), 0)


def test_namespaces_keep_topics_apart(pc):
    topics = ["t", "persistent://acme/one/t", "persistent://acme/two/t"]
    for number, topic in enumerate(topics):
        send(pc.create_producer(topic), [number])
    assert [rest(pc, subscribe(pc, topic), topic) for topic in topics] == [[0], [1], [2]]


def test_receipts_and_deliveries_wait_for_the_sync(unstarted, disk):
    weir = unstarted.start()
    consumer, producer = bare(weir).subscribe(), bare(weir).produce()
    disk.set("hold-sync")
    producer.send(b"m")
    until(lambda: disk.count("sync-held"))
    assert silent(weir, producer, consumer)
    disk.clear("hold-sync")
    assert (producer.read().kind, consumer.message().body) == (SEND_RECEIPT, b"m")


def test_a_failed_sync_gives_no_receipt(unstarted, disk):
    producer = bare(unstarted.start()).produce()
    disk.set("fail-sync")
    producer.send(b"m")
    assert (producer.is_dropped(), unstarted.wait()) == (True, 1)


def test_what_has_a_receipt_survives_a_crash(weir, pc):
    send(pc.create_producer("t"), range(100))
    send(batching(pc, size=7), range(100, 200))
    pc = crash(weir)
    assert rest(pc, subscribe(pc)) == list(range(200))


@pytest.mark.parametrize("name", ["NONE", "LZ4", "ZLib", "ZSTD", "SNAPPY"])
def test_compression_with_and_without_batches(pc, name):
    compression = getattr(CompressionType, name)
    send(batching(pc, size=10, compression_type=compression), range(21))
    send(pc.create_producer("t", compression_type=compression), [21])
    messages = take(subscribe(pc), 22)
    assert numbers(messages) == list(range(22))
    assert [m.message_id().batch_index() for m in messages] == [*range(10), *range(10), 0, -1]


@pytest.mark.parametrize("deduplication", ["false", "true"])
def test_batches_by_key(unstarted, deduplication):
    pc = connect(unstarted.start(f"pulsar.deduplication={deduplication}"))
    send(batching(pc, batching_type=pulsar.BatchingType.KeyBased), range(31), key=lambda number: f"k{number % 3}")
    messages = take(subscribe(pc), 31)
    assert len({m.message_id().entry_id() for m in messages}) == 3
    for key in range(3):
        assert numbers(m for m in messages if m.partition_key() == f"k{key}") == list(range(key, 31, 3))


@pytest.mark.parametrize("compression", [CompressionType.NONE, CompressionType.LZ4], ids=["plain", "lz4"])
def test_a_message_in_chunks_is_one_message(unstarted, compression):
    pc = connect(unstarted.start("pulsar.max_message=64KiB", "pulsar.deduplication=true"))
    bodies = [random.Random(size).randbytes(size) for size in (MIB, 64 * KIB, 1, 200 * KIB)]
    producer = pc.create_producer("t", chunking_enabled=True, compression_type=compression)
    for body in bodies:
        producer.send(body, properties={"a": "b"})
    pc = crash(unstarted)
    consumer = subscribe(pc, receiver_queue_size=2)
    for body in bodies:
        (m,) = take(consumer, 1)
        assert (m.data(), m.properties()) == (body, {"a": "b"})
        consumer.acknowledge(m)
    consumer.close()
    assert rest(pc, subscribe(pc)) == []


def chunk(number):
    return {26: "uuid", 27: 3, 28: 6, 29: number}


def test_chunks_have_no_receipts_until_all_have_come(weir, r):
    producer = bare(weir).produce()
    producer.send(b"ab", chunk(0))
    producer.send(b"cd", chunk(1))
    assert (producer.is_idle(), r.xlen("t")) == (True, 0)
    producer.send(b"ef", chunk(2))
    assert [producer.read().kind for _ in range(3)] == [SEND_RECEIPT] * 3
    assert bare(weir).subscribe().message().body == b"abcdef"


@pytest.mark.parametrize(
    "chunks",
    [[(1, b"cd")], [(0, b"ab"), (2, b"ef")], [(0, b"abcdefg")], [(0, b"ab"), (1, b"cd"), (2, b"e")]],
    ids=["headless", "gap", "long", "short"],
)
def test_chunks_that_do_not_add_up_are_refused(weir, r, chunks):
    producer = bare(weir).produce()
    for number, body in chunks:
        producer.send(body, chunk(number))
    assert (producer.read().kind, r.xlen("t")) == (SEND_ERROR, 0)


def test_duplicates_are_dropped_across_a_crash(unstarted):
    producer = connect(unstarted.start("pulsar.deduplication=true")).create_producer("t", producer_name="p")
    assert producer.last_sequence_id() == -1
    for number in (0, 1, 1, 41):
        producer.send(b"%d" % number, sequence_id=number)
    pc = crash(unstarted)
    producer = pc.create_producer("t", producer_name="p")
    assert producer.last_sequence_id() == 41
    producer.send(b"42")
    producer.send(b"41", sequence_id=41)
    pc.create_producer("t", producer_name="other").send(b"43", sequence_id=0)
    assert rest(pc, subscribe(pc)) == [0, 1, 41, 42, 43]


def test_a_producer_resumes_after_its_last_batch(unstarted):
    send(batching(connect(unstarted.start("pulsar.deduplication=true")), size=4, producer_name="p"), range(10))
    assert crash(unstarted).create_producer("t", producer_name="p").last_sequence_id() == 9


def test_duplicates_are_kept_by_default(pc):
    producer = pc.create_producer("t", producer_name="p")
    for _ in range(2):
        producer.send(b"1", sequence_id=1)
    assert rest(pc, subscribe(pc)) == [1, 1]


def test_a_name_has_one_producer_at_a_time(pc):
    first = pc.create_producer("t", producer_name="p")
    with pytest.raises(pulsar.ProducerBusy):
        pc.create_producer("t", producer_name="p")
    first.close()
    pc.create_producer("t", producer_name="p")


def test_an_exclusive_producer_is_alone(pc):
    shared = pc.create_producer("t")
    with pytest.raises(pulsar.ProducerFenced):
        pc.create_producer("t", access_mode=ProducerAccessMode.Exclusive)
    shared.close()
    exclusive = pc.create_producer("t", access_mode=ProducerAccessMode.Exclusive)
    with pytest.raises(pulsar.ProducerBusy):
        pc.create_producer("t")
    exclusive.send(b"m")


def test_producers_wait_their_turn_for_exclusive_access(weir, pc):
    first = pc.create_producer("t", access_mode=ProducerAccessMode.WaitForExclusive)
    second, third = bare(weir), bare(weir)
    for w in (second, third):
        assert not w.ask(PRODUCER, {1: "t", 2: 1, 3: 0, 10: 2}, PRODUCER_SUCCESS)[6]
    first.close()
    assert second.expect(PRODUCER_SUCCESS)[6]
    assert third.is_idle()
    second.close()
    assert third.expect(PRODUCER_SUCCESS)[6]


def test_a_fenced_producer_stores_nothing_more(weir, pc):
    old = pc.create_producer("t", access_mode=ProducerAccessMode.Exclusive)
    old.send(b"0")
    new = connect(weir).create_producer("t", access_mode=ProducerAccessMode.ExclusiveWithFencing)
    new.send(b"1")
    new.close()
    with pytest.raises(pulsar.ProducerFenced):
        old.send(b"2")
    assert rest(pc, subscribe(pc)) == [0, 1]


class Before(Record):
    name = String()


class After(Record):
    name = String()
    age = Integer()


def test_schemas_have_versions_that_survive_a_crash(weir, pc):
    pc.create_producer("t", schema=JsonSchema(Before)).send(Before(name="a"))
    pc.create_producer("t", schema=JsonSchema(After)).send(After(name="b", age=2))
    pc = crash(weir)
    pc.create_producer("t", schema=JsonSchema(Before)).send(Before(name="c"))
    messages = take(subscribe(pc, schema=JsonSchema(After)), 3)
    assert [(m.value().name, ord(m.schema_version()[-1])) for m in messages] == [("a", 0), ("b", 1), ("c", 0)]
    w = bare(weir)
    assert b"age" not in w.ask(GET_SCHEMA, {1: 0, 2: "t", 3: bytes(8)}, GET_SCHEMA + 1)[4]
    assert b"age" in w.ask(GET_SCHEMA, {1: 0, 2: "t"}, GET_SCHEMA + 1)[4]


def test_a_schema_of_another_type_is_refused(pc):
    pc.create_producer("t", schema=JsonSchema(Before))
    with pytest.raises(pulsar.IncompatibleSchema):
        pc.create_producer("t", schema=StringSchema())
    with pytest.raises(pulsar.IncompatibleSchema):
        subscribe(pc, schema=StringSchema())


def test_a_partitioned_topic_keeps_each_key_in_order(unstarted):
    pc = connect(unstarted.start("topic.t*.partitions=3"))
    assert len(pc.get_topic_partitions("other")) == 1
    send(pc.create_producer("t"), range(100), key=lambda number: f"k{number % 20}")
    unstarted.options = []
    pc = crash(unstarted)
    partitions = [f"persistent://public/default/t-partition-{number}" for number in range(3)]
    assert pc.get_topic_partitions("t") == partitions
    messages = take(subscribe(pc), 100)
    assert {m.topic_name() for m in messages} == set(partitions)
    for key in range(20):
        assert numbers(m for m in messages if m.partition_key() == f"k{key}") == list(range(key, 100, 20))


def test_a_partition_that_is_named_first_belongs_to_its_topic(unstarted):
    pc = connect(unstarted.start("topic.t.partitions=2"))
    send(pc.create_producer("t-partition-1"), [7])
    assert numbers(take(subscribe(pc), 1)) == [7]
    assert client(unstarted).xlen("t") == 1


def test_a_producer_outlives_the_deletion_of_its_topic(pc, r):
    r.xadd("t", {"body": "0"})
    producer = pc.create_producer("t")
    producer.send(b"0")
    assert r.delete("t") == 1
    producer.send(b"1")
    assert rest(pc, subscribe(pc)) == [1]


def test_a_low_disk_refuses_producers_while_consumers_drain(unstarted, disk):
    pc, r = connect(unstarted.start()), client(unstarted)
    producer = pc.create_producer("t")
    producer.send(b"0")
    consumer = subscribe(pc)
    disk.set("low-space")
    until(lambda: r.info()["disk_low"])
    with pytest.raises(pulsar.ProducerBlockedQuotaExceededException):
        producer.send(b"1")
    with pytest.raises(pulsar.ProducerBlockedQuotaExceededException):
        pc.create_producer("t")
    consumer.acknowledge(*take(consumer, 1))
    consumer.close()
    disk.clear("low-space")
    until(lambda: not r.info()["disk_low"])
    producer.send(b"2")
    assert rest(pc, subscribe(pc)) == [2]
