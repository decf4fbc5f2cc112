"""Pulsar's subscriptions, acknowledgements and readers."""

import re
import time
from datetime import timedelta

import pulsar
import pytest
from harness import until
from pulsar import MessageId
from pulsar_clients import (
    ACK,
    ACK_RESPONSE,
    ACTIVE_CONSUMER_CHANGE,
    CLOSE_CONSUMER,
    CONSUMER_NOT_FOUND,
    EXCLUSIVE,
    FAILOVER,
    FLOW,
    NOT_ALLOWED,
    REDELIVER,
    SEEK,
    SHARED,
    SUCCESS,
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
from resp import await_packed, client, fill, silent

LATEST = pulsar.InitialPosition.Latest


@pytest.fixture(params=[1, 4], ids=["single", "batched"])
def ten(request, pc):
    """The topic holds 0 to 9."""
    send(pc.create_producer("t") if request.param == 1 else batching(pc, size=request.param), range(10))


def test_the_initial_position_applies_to_a_new_subscription_only(pc, ten):
    subscribe(pc, name="early").close()
    subscribe(pc, name="late", initial_position=LATEST).close()
    send(pc.create_producer("t"), [10])
    assert numbers(take(subscribe(pc, name="early", initial_position=LATEST), 11)) == list(range(11))
    assert rest(pc, subscribe(pc, name="late")) == [10]


@pytest.mark.parametrize(("first", "second"), [(EXCLUSIVE, EXCLUSIVE), (SHARED, EXCLUSIVE), (FAILOVER, SHARED)])
def test_a_subscription_takes_another_type_only_when_it_is_vacant(pc, first, second):
    consumer = subscribe(pc, kind=first)
    with pytest.raises(pulsar.ConsumerBusy):
        subscribe(pc, kind=second)
    consumer.close()
    subscribe(pc, kind=second)


def test_the_next_consumer_takes_over_what_is_unacknowledged(pc, ten):
    active, standby = subscribe(pc, kind=FAILOVER), subscribe(pc, kind=FAILOVER)
    for message in take(active, 10)[:4]:
        active.acknowledge(message)
    active.close()
    assert rest(pc, standby) == list(range(4, 10))


def test_failover_consumers_are_told_which_is_active(weir):
    first = bare(weir).subscribe(kind=FAILOVER)
    assert first.expect(ACTIVE_CONSUMER_CHANGE)[2]
    second = bare(weir).subscribe(kind=FAILOVER)
    assert not second.expect(ACTIVE_CONSUMER_CHANGE)[2]
    first.close()
    assert second.expect(ACTIVE_CONSUMER_CHANGE)[2]


def test_shared_consumers_get_as_much_as_they_permit(weir, pc):
    few, many = bare(weir).subscribe(kind=SHARED, permits=2), bare(weir).subscribe(kind=SHARED)
    assert few.is_idle()
    assert many.is_idle()
    send(pc.create_producer("t"), range(10))
    held = [int(m.body) for m in few.messages(2)]
    assert sorted(held + [int(m.body) for m in many.messages(8)]) == list(range(10))
    few.close()
    assert [int(m.body) for m in many.messages(2)] == held


def test_a_batch_costs_a_permit_for_each_member(weir, pc):
    send(batching(pc, size=5), range(10))
    w = bare(weir).subscribe(permits=1)
    w.message()
    w.tell(FLOW, {1: 1, 2: 4})
    assert w.is_idle()
    w.tell(FLOW, {1: 1, 2: 1})
    assert w.message().id[2] == 5


def test_a_consumer_without_a_queue(pc):
    send(pc.create_producer("t"), range(3))
    consumer = subscribe(pc, receiver_queue_size=0)
    assert numbers(consumer.receive() for _ in range(3)) == [0, 1, 2]


def test_holes_survive_a_crash(weir, pc, ten):
    consumer = subscribe(pc, kind=SHARED, batch_index_ack_enabled=True)
    for message in take(consumer, 10):
        if int(message.data()) % 3:
            consumer.acknowledge(message)
    consumer.close()
    pc = crash(weir)
    assert rest(pc, subscribe(pc, batch_index_ack_enabled=True)) == [0, 3, 6, 9]


@pytest.mark.parametrize(("size", "by_index", "first_left"), [(1, False, 6), (4, False, 4), (4, True, 6)])
def test_a_cumulative_acknowledgement(weir, pc, size, by_index, first_left):
    send(batching(pc, size=size) if size > 1 else pc.create_producer("t"), range(10))
    consumer = subscribe(pc, batch_index_ack_enabled=by_index)
    consumer.acknowledge_cumulative(take(consumer, 10)[5])
    consumer.close()
    pc = crash(weir)
    assert rest(pc, subscribe(pc, batch_index_ack_enabled=by_index)) == list(range(first_left, 10))


def test_a_shared_subscription_refuses_a_cumulative_acknowledgement(weir, pc):
    send(pc.create_producer("t"), range(2))
    w = bare(weir).subscribe(kind=SHARED)
    assert w.ack(w.messages(2)[1].id, cumulative=True)[4] == NOT_ALLOWED
    assert w.counts() == (2, 2)


def test_an_acknowledgement_from_before_a_crash_counts(weir, pc):
    send(batching(pc, size=3), range(6))
    first, _ = bare(weir).subscribe().messages(2)
    crash(weir)
    w = bare(weir).subscribe(permits=0)
    w.ack(first.id)
    assert w.counts() == (0, 3)


def test_acknowledgements_of_what_never_was_change_nothing(weir, pc):
    send(batching(pc, size=3), range(3))
    w = bare(weir).subscribe()
    ledger = w.message().id[1]
    w.ack({1: ledger + 1, 2: 0}, {1: ledger, 2: 1}, {1: ledger, 2: 3}, {1: -1, 2: -1})
    w.ack({1: ledger, 2: -1}, cumulative=True)
    assert w.counts() == (3, 3)


def test_the_receipt_of_an_acknowledgement_waits_for_the_sync(unstarted, disk):
    weir = unstarted.start()
    send(connect(weir).create_producer("t"), range(2))
    w = bare(weir).subscribe()
    first, _ = w.messages(2)
    disk.set("hold-sync")
    w.tell(ACK, {1: 1, 2: 0, 3: first.id, 8: 77})
    until(lambda: disk.count("sync-held"))
    assert silent(weir, w)
    disk.clear("hold-sync")
    assert w.expect(ACK_RESPONSE) == {1: 1, 6: 77}
    pc = crash(weir)
    assert rest(pc, subscribe(pc)) == [1]


def test_redeliveries_are_counted_across_a_crash(weir, pc):
    send(pc.create_producer("t"), [0])
    consumer = subscribe(pc, kind=SHARED)
    for count in range(2):
        (message,) = take(consumer, 1)
        assert message.redelivery_count() == count
        consumer.negative_acknowledge(message)
    assert take(consumer, 1)[0].redelivery_count() == 2
    assert take(subscribe(crash(weir), kind=SHARED), 1)[0].redelivery_count() == 3


def test_all_that_is_unacknowledged_comes_again_in_order_and_in_the_new_epoch(weir, pc):
    send(pc.create_producer("t"), range(4))
    w = bare(weir).subscribe(more={19: 0})
    messages = w.messages(4)
    assert {m.epoch for m in messages} == {0}
    w.ack(messages[1].id)
    w.tell(REDELIVER, {1: 1, 3: 1})
    assert [(m.body, m.epoch) for m in w.messages(3)] == [(b"0", 1), (b"2", 1), (b"3", 1)]


@pytest.mark.parametrize("batched", [False, True])
def test_the_clients_dead_letter_policy_keeps_key_and_properties(pc, r, batched):
    policy = pulsar.ConsumerDeadLetterPolicy(2, initial_subscription_name="inspect")
    consumer = subscribe(pc, kind=SHARED, dead_letter_policy=policy)
    pc.create_producer("t", batching_enabled=batched).send(b"0", properties={"a": "b"}, partition_key="k")
    for _ in range(3):
        consumer.negative_acknowledge(*take(consumer, 1))
    until(lambda: r.xlen("t-s-DLQ"))
    (dead,) = take(subscribe(pc, "t-s-DLQ", "inspect", initial_position=LATEST), 1)
    assert (dead.data(), dead.partition_key(), dead.properties()["a"]) == (b"0", "k", "b")
    assert dead.properties()["REAL_TOPIC"] == "persistent://public/default/t"


def test_a_delayed_message_holds_up_no_other_and_survives_a_crash(weir, pc):
    consumer, producer = subscribe(pc, kind=SHARED), pc.create_producer("t")
    producer.send(b"0", deliver_after=timedelta(hours=1))
    due_ms = int(time.time() * 1000) + 200
    producer.send(b"1", deliver_at=due_ms)
    (message,) = take(consumer, 1)
    assert (message.data(), time.time() * 1000 >= due_ms) == (b"1", True)
    consumer.acknowledge(message)
    consumer.close()
    pc = crash(weir)
    assert rest(pc, subscribe(pc, kind=SHARED)) == []


def test_an_exclusive_subscription_ignores_delays(pc):
    pc.create_producer("t").send(b"0", deliver_after=timedelta(hours=1))
    assert rest(pc, subscribe(pc)) == [0]


def test_unsubscribing_forgets_the_position(pc, ten):
    consumer, other = subscribe(pc, kind=SHARED, initial_position=LATEST), subscribe(pc, kind=SHARED)
    with pytest.raises(pulsar.ConsumerBusy):
        consumer.unsubscribe()
    other.close()
    consumer.unsubscribe()
    assert rest(pc, subscribe(pc)) == list(range(10))


def test_a_reader_starts_where_it_is_told(pc, ten):
    messages = take(pc.create_reader("t", MessageId.earliest), 10)
    assert numbers(messages) == list(range(10))
    for start in (0, 3, 4, 5):
        for inclusive in (False, True):
            reader = pc.create_reader("t", messages[start].message_id(), start_message_id_inclusive=inclusive)
            assert numbers(take(reader, 1)) == [start + (not inclusive)]
    assert rest(pc, pc.create_reader("t", MessageId.latest)) == []


def test_a_reader_knows_when_it_has_read_all(pc, ten):
    assert not pc.create_reader("empty", MessageId.earliest).has_message_available()
    assert not pc.create_reader("t", MessageId.latest).has_message_available()
    reader, read = pc.create_reader("t", MessageId.earliest), []
    while reader.has_message_available():
        read += take(reader, 1)
    assert numbers(read) == list(range(10))


def test_a_reader_goes_on_after_a_message_in_chunks(unstarted):
    pc = connect(unstarted.start("pulsar.max_message=64KiB"))
    producer = pc.create_producer("t", chunking_enabled=True)
    ids = [producer.send(letter * 200_000) for letter in (b"a", b"b", b"c")]
    assert take(pc.create_reader("t", ids[1]), 1)[0].data() == b"c" * 200_000


def test_a_reader_leaves_no_subscription(pc, r, ten):
    pc.create_reader("t", MessageId.earliest).close()
    assert r.xinfo_groups("t") == []


def test_a_seek_undoes_acknowledgements_and_survives_a_crash(weir, pc, ten):
    consumer = subscribe(pc)
    messages = take(consumer, 10)
    consumer.acknowledge_cumulative(messages[-1])
    consumer.close()
    subscribe(pc).seek(messages[4].message_id())
    pc = crash(weir)
    assert rest(pc, subscribe(pc)) == list(range(4, 10))


def test_a_seek_into_a_batch_passes_over_its_earlier_members(weir, pc):
    send(batching(pc, size=4), range(4))
    w = bare(weir).subscribe()
    w.ask(SEEK, {1: 1, 2: 0, 3: w.message().id | {5: 0b1100}}, CLOSE_CONSUMER)
    w.expect(SUCCESS)
    assert (w.subscribe().message().unacknowledged, w.counts()) == (0b1100, (2, 2))


def test_positions_in_messages_that_must_be_read_from_disk(unstarted, disk):
    weir = unstarted.start("store.checkpoint_size=1MiB")
    fill(client(weir), "t", 300, 10_000)
    ids = [m.id for m in bare(weir).subscribe(name="first").messages(300)]
    await_packed(weir)
    weir.restart()
    acker, seeker = (bare(weir).subscribe(name=name, permits=0) for name in "ab")
    disk.set("hold-read")
    acker.tell(ACK, {1: 1, 2: 0, 3: [ids[0], ids[100]], 8: 0})
    seeker.tell(SEEK, {1: 1, 2: 0, 3: ids[50]})
    until(lambda: disk.count("read-held"))
    assert silent(weir, acker, seeker)
    disk.clear("hold-read")
    acker.expect(ACK_RESPONSE)
    assert acker.counts() == (0, 298)
    assert [seeker.read().kind for _ in range(2)] == [CLOSE_CONSUMER, SUCCESS]
    assert seeker.subscribe(name="b", permits=1).message().id == ids[50]


def test_a_table_view_has_the_last_value_of_each_key(pc):
    send(batching(pc, size=4), range(10), key=lambda number: f"k{number % 2}")
    view = pc.create_table_view("t")
    assert (view.get("k0"), view.get("k1")) == (b"8", b"9")


@pytest.mark.parametrize("reads", [False, True], ids=["consumer", "reader"])
def test_a_seek_by_time(pc, reads):
    producer = pc.create_producer("t")
    producer.send(b"0")
    between_ms = int(time.time() * 1000) + 2
    until(lambda: time.time() * 1000 > between_ms + 1)
    producer.send(b"1")
    source = pc.create_reader("t", MessageId.latest) if reads else subscribe(pc, initial_position=LATEST)
    source.seek(between_ms)
    assert rest(pc, source) == [1]


def test_a_pattern_subscribes_to_the_topics_that_match(unstarted):
    pc = connect(unstarted.start("topic.in-parts.partitions=2"))
    for number, topic in enumerate(["out", "in-one", "in-parts", "persistent://acme/other/in-one"]):
        send(pc.create_producer(topic), [number])
    consumer = subscribe(pc, re.compile("persistent://public/default/in-.*"))
    assert sorted(numbers(take(consumer, 2))) == [1, 2]
    assert rest(pc, consumer, "in-one") == []


def test_a_non_persistent_topic_reaches_only_those_who_are_there(weir, pc):
    topic = "non-persistent://public/default/t"
    producer = batching(pc, topic, size=2)
    send(producer, [0])
    one, other = subscribe(pc, topic, "one"), subscribe(pc, topic, "other")
    send(producer, range(1, 4))
    assert numbers(take(one, 3)) == numbers(take(other, 3)) == [1, 2, 3]
    one.close()
    other.unsubscribe()
    send(producer, [4])
    assert rest(pc, subscribe(pc, topic, "one"), topic) == []
    assert rest(pc, subscribe(pc)) == []


def test_a_consumer_whose_subscription_is_deleted_is_closed(weir, r):
    r.xadd("t", {"body": "m"})
    w = bare(weir).subscribe()
    held = w.message()
    r.delete("t")
    w.expect(CLOSE_CONSUMER)
    assert w.ack(held.id)[4] == CONSUMER_NOT_FOUND
