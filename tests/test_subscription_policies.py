"""Attempts, backoff and dead letters as the broker's settings, and sending dead letters back."""

import pulsar
import pulsar_clients
import pytest
from amqp_clients import Consumer, channel, declare, depth, drain, get, publish
from harness import until
from pulsar_clients import (
    KEY_SHARED,
    SHARED,
    acknowledge,
    arrived,
    connect,
    receive,
    send_pairs,
    shared,
    take,
    texts,
)
from resp import client, wire


def policy(pattern="t/*", **settings):
    return [f"subscription.{pattern}.{name}={value}" for name, value in settings.items()]


def dead_letters(r, count=1):
    until(lambda: r.xlen("dead") >= count)
    return [fields for _, fields in r.xrange("dead")]


def redrive(r, *options, topic="dead"):
    return r.execute_command("WEIR.REDRIVE", topic, *options)


def read(r, group, **options):
    return [entry for _, entries in r.xreadgroup(group, "ann", {"t": ">"}, **options) for entry in entries]


def bodies(entries):
    return [fields["body"] for _, fields in entries]


def give_back(r, group, *entries):
    r.execute_command("XNACK", "t", group, "FAIL", "IDS", len(entries), *(name for name, _ in entries))


@pytest.mark.parametrize("kind", [SHARED, KEY_SHARED], ids=["shared", "key_shared"])
def test_a_pulsar_consumer_runs_out_of_attempts(unstarted, kind):
    p = connect(unstarted.start(*policy(attempts=2, backoff="10ms", dead_letter_topic="dead")))
    consumer = shared(p, "t", kind=kind)
    p.create_producer("t").send(b"m", {"colour": "red"}, partition_key="k")
    for attempt in range(2):
        message = receive(consumer)
        assert message.redelivery_count() == attempt
        consumer.negative_acknowledge(message)
    dead = receive(shared(p, "dead"))
    assert (dead.data(), dead.partition_key(), dead.properties()["colour"]) == (b"m", "k", "red")
    assert dead.properties()["x-last-death-reason"] == "delivery_limit"
    assert arrived(consumer) == []


def test_attempts_are_counted_across_a_crash(unstarted):
    weir = unstarted.start(*policy(attempts=2, dead_letter_topic="dead"))
    p = connect(weir)
    consumer = shared(p, "t")
    send_pairs(p.create_producer("t"), [("k", "m")])
    consumer.negative_acknowledge(receive(consumer))
    receive(consumer)
    weir.kill()
    p.close()
    assert [fields["body"] for fields in dead_letters(client(weir.start()))] == ["m"]
    assert arrived(shared(connect(weir), "t")) == []


def test_backoff_keeps_a_message_away_from_every_protocol_even_after_a_crash(unstarted):
    weir = unstarted.start(*policy(backoff="1h"))
    p, r, ch = connect(weir), client(weir), channel(weir)
    consumer = shared(p, "t")
    declare(ch, "t")
    r.xgroup_create("t", "g", 0)
    r.xadd("t", {"body": "m"})
    receive(consumer)
    consumer.redeliver_unacknowledged_messages()
    ch.basic_nack(get(ch, "t").tag)
    give_back(r, "g", *read(r, "g"))
    assert (arrived(consumer), drain(ch, "t"), read(r, "g")) == ([], [], [])
    r.xadd("t", {"body": "next"})
    consumer.close()
    p.close()
    r = client(weir.crash())
    assert texts(arrived(shared(connect(weir), "t"))) == ["next"]
    assert drain(channel(weir), "t") == bodies(read(r, "g")) == ["next"]


def test_a_queue_follows_the_policy_unless_its_arguments_differ(unstarted):
    weir = unstarted.start(*policy("q*/default", attempts=2, backoff="5ms", dead_letter_topic="dead"))
    ch, r = channel(weir), client(weir)
    for count, (queue, arguments, attempts) in enumerate([("q1", {}, 2), ("q2", {"delivery_limit": 2}, 3)], 1):
        declare(ch, queue, **arguments)
        consumer = Consumer(ch, queue)
        publish(ch, queue, queue)
        for _ in range(attempts):
            ch.basic_nack(consumer.take(1)[0].tag)
        assert consumer.take() == []
        assert dead_letters(r, count)[-1]["body"] == queue


def test_a_group_retries_what_it_gives_back_until_it_runs_out_of_attempts(unstarted):
    r = client(unstarted.start(*policy("t/g", attempts=3, backoff="5ms", dead_letter_topic="dead")))
    r.xadd("t", {"body": "m", "key": "k", "colour": "red"})
    r.xgroup_create("t", "g", 0)
    for _ in range(3):
        give_back(r, "g", *read(r, "g", block=0))
    (dead,) = dead_letters(r)
    assert dead.items() >= {"body": "m", "key": "k", "colour": "red"}.items()
    assert (read(r, "g"), r.xpending("t", "g")["pending"], r.xlen("t")) == ([], 0, 1)


@pytest.mark.parametrize("claim", ["XAUTOCLAIM t g bob 0 0", "XREADGROUP GROUP g bob CLAIM 0 STREAMS t >"])
def test_claiming_uses_up_attempts(unstarted, claim):
    r = client(unstarted.start(*policy(attempts=2, dead_letter_topic="dead")))
    r.xadd("t", {"body": "m"})
    r.xgroup_create("t", "g", 0)
    read(r, "g")
    for _ in range(2):
        assert r.xlen("dead") == 0
        wire(unstarted).call(claim)
    assert len(dead_letters(r)) == 1
    assert r.xpending("t", "g")["pending"] == 0


@pytest.mark.parametrize("failing", ["pulsar", "amqp", "redis"])
def test_redrive_repeats_a_message_only_where_it_failed(unstarted, failing):
    weir = unstarted.start(*policy(attempts=1, dead_letter_topic="dead"))
    p, r, ch = connect(weir), client(weir), channel(weir)
    consumer = shared(p, "t")
    declare(ch, "t")
    r.xgroup_create("t", "g", 0)
    send_pairs(p.create_producer("t"), [("k", "m")])
    message, tag, (entry,) = receive(consumer), get(ch, "t").tag, read(r, "g")
    consumer.redeliver_unacknowledged_messages() if failing == "pulsar" else consumer.acknowledge(message)
    consumer.close()
    ch.basic_nack(tag) if failing == "amqp" else ch.basic_ack(tag)
    give_back(r, "g", entry) if failing == "redis" else r.xack("t", "g", entry[0])
    assert depth(ch, "t") == 0
    dead_letters(r)
    r.xadd("t", {"body": "before"})
    assert redrive(r) == [1, 0, "0-0"]
    r.xadd("t", {"body": "after"})
    p.close()

    r = client(weir.crash())
    seen = {
        "pulsar": texts(arrived(shared(connect(weir), "t"))),
        "amqp": drain(channel(weir), "t"),
        "redis": bodies(read(r, "g") + read(r, "g")),
    }
    assert seen.pop(failing) == ["before", "m", "after"]
    assert list(seen.values()) == [["before", "after"]] * 2
    assert r.xlen("dead") == 0


def test_redrive_in_steps_leaves_what_has_nowhere_to_go(unstarted):
    r = client(unstarted.start(*policy(attempts=1, dead_letter_topic="dead")))
    r.xadd("dead", {"body": "stray"})
    for number in range(3):
        r.xadd("t", {"body": number})
    r.xgroup_create("t", "g", 0)
    r.xgroup_create("t", "other", "$")
    give_back(r, "g", *read(r, "g"))
    dead_letters(r, 4)
    *counts, cursor = redrive(r, "COUNT", 2)
    assert counts == [1, 1]
    assert redrive(r, "FROM", cursor) == [2, 0, "0-0"]
    again = read(r, "g")
    assert (bodies(again), read(r, "other"), dead_letters(r)) == (["0", "1", "2"], [], [{"body": "stray"}])
    give_back(r, "g", *again)
    assert len(dead_letters(r, 4)) == 4
    r.xgroup_destroy("t", "g")
    assert redrive(r) == [0, 4, "0-0"]


def test_a_redriven_message_has_its_first_address_and_so_its_key(unstarted):
    weir = unstarted.start(*policy(attempts=1, dead_letter_topic="dead"))
    ch, r = channel(weir), client(weir)
    declare(ch, "t")
    ch.queue_bind("t", "amq.direct", "k")
    publish(ch, "k", "m", exchange="amq.direct")
    for _ in range(2):
        message = get(ch, "t")
        assert (message.method.exchange, message.method.routing_key) == ("amq.direct", "k")
        ch.basic_nack(message.tag)
        dead_letters(r)
        assert redrive(r) == [1, 0, "0-0"]


def test_what_is_redriven_to_a_group_takes_no_room_in_the_queue(unstarted):
    weir = unstarted.start(*policy("t/g", attempts=1, dead_letter_topic="dead"))
    ch, r = channel(weir), client(weir)
    declare(ch, "t", max_length_bytes=250)
    r.xgroup_create("t", "g", 0)
    publish(ch, "t", "a" * 100)
    give_back(r, "g", *read(r, "g"))
    dead_letters(r)
    assert redrive(r) == [1, 0, "0-0"]
    publish(ch, "t", "b" * 100)
    assert drain(ch, "t") == ["a" * 100, "b" * 100]


@pytest.mark.parametrize("partitions", [0, 2])
def test_redrive_of_what_a_pulsar_client_gave_up_on(unstarted, partitions):
    weir = unstarted.start(f"topic.t.partitions={partitions}")
    p, r = connect(weir), client(weir)
    consumer, other = shared(p, "t", dead_letter_policy=pulsar.ConsumerDeadLetterPolicy(1)), shared(p, "t", "other")
    send_pairs(p.create_producer("t"), [("k", "m")], properties={"x-last-death-queue": "long ago"})
    acknowledge(other, take(other, 1))
    for _ in range(2):
        consumer.negative_acknowledge(receive(consumer))
    names = ["t-s-DLQ", *(f"t-partition-{number}-s-DLQ" for number in range(partitions))]
    (dead,) = until(lambda: list(filter(r.xlen, names)))
    assert redrive(r, topic=dead) == [1, 0, "0-0"]
    message = receive(consumer)
    assert (message.data(), message.partition_key(), message.redelivery_count()) == (b"m", "k", 0)
    send_pairs(p.create_producer("t"), [("k", "next")])
    assert receive(other).data() == b"next"


@pytest.mark.parametrize("deleted", [0, 1])
def test_a_group_reads_past_what_was_redriven_to_another(unstarted, deleted):
    r = client(unstarted.start(*policy(attempts=1, dead_letter_topic="dead")))
    r.xadd("t", {"body": "m"})
    r.xgroup_create("t", "g", 0)
    r.xgroup_create("t", "other", "$")
    give_back(r, "g", *read(r, "g"))
    dead_letters(r)
    before = r.xadd("t", {"body": "before"})
    redrive(r)
    r.xadd("t", {"body": "after"})
    if deleted:
        r.xdel("t", before)
    assert bodies(read(r, "other") + read(r, "other")) == ["before", "after"][deleted:]
    assert [group["lag"] for group in r.xinfo_groups("t") if group["name"] == "other"] == [0]


def test_redrive_from_a_queue_keeps_its_depth_right(unstarted):
    weir = unstarted.start(*policy(attempts=1, dead_letter_topic="dead"))
    ch, r = channel(weir), client(weir)
    declare(ch, "dead")
    declare(ch, "t")
    publish(ch, "t", "m")
    ch.basic_nack(get(ch, "t").tag)
    until(lambda: get(ch, "dead"))
    assert redrive(r) == [1, 0, "0-0"]
    publish(ch, "dead", "stray")
    assert (depth(ch, "dead"), drain(ch, "t")) == (1, ["m"])


def test_a_reader_that_has_looked_at_a_dead_letter_does_not_keep_it_from_redrive(unstarted):
    weir = unstarted.start(*policy(attempts=1, dead_letter_topic="dead"))
    r = client(weir)
    r.xadd("t", {"body": "m"})
    r.xgroup_create("t", "g", 0)
    give_back(r, "g", *read(r, "g"))
    dead_letters(r)
    reader = pulsar_clients.bare(weir)
    reader.subscribe("dead", more={8: 0, 13: 1})  # Not durable, and from the earliest.
    reader.ack(reader.message().id, cumulative=True)
    assert reader.is_idle()
    assert redrive(r) == [1, 0, "0-0"]
