"""Sharing a subscription by key."""

import collections
import datetime
import random
import time

import pulsar
import pytest
from amqp_clients import publish
from harness import PATIENCE
from pulsar_clients import (
    SLOTS,
    acknowledge,
    arrived,
    batching,
    connect,
    gather,
    keyed,
    keys,
    pairs,
    poll,
    receive,
    send_pairs,
    take,
    texts,
)

KEYS = [f"key-{number}" for number in range(40)]
LOW, HIGH = (0, SLOTS // 2 - 1), (SLOTS // 2, SLOTS - 1)


def rounds(first, end):
    return [(key, number) for number in range(first, end) for key in KEYS]


class Churn:
    """Each key counts from 0. A consumer may be given a number only if it holds all earlier ones not yet done."""

    def __init__(self, weir, seed, batched, strict):
        self.weir, self.random, self.batched, self.strict = weir, random.Random(seed), batched, strict
        self.keys = [f"key-{number}" for number in range(150 if strict else 25)]
        self.sent, self.done = collections.Counter(), collections.Counter()
        self.connect()

    def connect(self):
        self.client = connect(self.weir)
        self.held = {}
        by_key = {"batching_type": pulsar.BatchingType.KeyBased}
        self.producer = batching(self.client, "t", **by_key) if self.batched else self.client.create_producer("t")
        self.join()

    def crash(self):
        self.weir.kill()
        self.client.close()
        self.weir.start()
        self.connect()

    def join(self):
        if len(self.held) < 5:
            size = self.random.choice([2, 10, 1000])
            self.held[keyed(self.client, "t", receiver_queue_size=size, batch_index_ack_enabled=self.batched)] = []

    def leave(self):
        if len(self.held) > 1:
            consumer = self.anyone()
            consumer.close()
            del self.held[consumer]

    def anyone(self):
        return self.random.choice(list(self.held))

    def produce(self):
        messages = []
        for key in self.random.choices(self.keys, k=self.random.randint(1, 10 if self.strict else 40)):
            messages.append((key, self.sent[key]))
            self.sent[key] += 1
        send_pairs(self.producer, messages, properties={"padding": "x" * 1000})  # So that checkpoints happen.

    def consume(self, consumer=None, count=20):
        consumer = consumer or self.anyone()
        for _ in range(count):
            if not (message := poll(consumer)):
                return
            key, number = message.partition_key(), int(message.data())
            assert not any(key in keys(held) for other, held in self.held.items() if other is not consumer)
            own = [earlier for its_key, earlier in pairs(self.held[consumer]) if its_key == key]
            assert not (own and self.strict)
            assert all(earlier < number for earlier in own)
            assert set(range(self.done[key], number)) <= set(own), (key, number)
            self.held[consumer].append(message)

    def finish(self, consumer=None, count=None):
        consumer = consumer or self.anyone()
        held = self.held[consumer]
        count = count or self.random.randint(0, len(held))
        for key, number in pairs(held[:count]):
            self.done[key] = max(self.done[key], number + 1)
        acknowledge(consumer, held[:count])
        del held[:count]

    def refuse(self):
        consumer = self.anyone()
        if self.strict and self.held[consumer]:
            consumer.negative_acknowledge(self.held[consumer].pop())

    def run(self, steps):
        weights = {self.produce: 4, self.consume: 10, self.finish: 6, self.join: 2, self.leave: 2, self.refuse: 1}
        for step in self.random.choices(list(weights), list(weights.values()), k=steps):
            step()

    def drain(self):
        deadline = time.monotonic() + PATIENCE
        while self.done != self.sent:
            assert time.monotonic() < deadline, self.sent - self.done
            for consumer, held in self.held.items():
                self.consume(consumer, 1000)
                self.finish(consumer, len(held))


@pytest.mark.parametrize(("seed", "mode"), list(enumerate(["plain", "plain", "batched", "strict"])))
def test_consumers_come_and_go_through_crashes_and_no_key_is_lost_or_out_of_order(unstarted, seed, mode):
    strict = ["subscription.*.strict_order=true", "subscription.*.backoff=20ms"] if mode == "strict" else []
    churn = Churn(unstarted.start("store.checkpoint_size=1MiB", *strict), seed, mode == "batched", mode == "strict")
    for _ in range(3):
        churn.run(200)
        churn.crash()
    churn.run(200)
    churn.drain()


def test_keys_are_split_among_the_consumers(weir):
    p = connect(weir)
    consumers = [keyed(p, "t") for _ in range(3)]
    send_pairs(p.create_producer("t"), rounds(0, 5))
    shares = gather(consumers, 5 * len(KEYS))
    assert sorted(key for share in shares for key in keys(share)) == sorted(KEYS)
    for share in shares:
        assert share
        assert pairs(share) == [pair for pair in rounds(0, 5) if pair[0] in keys(share)]


def test_sticky_ranges_are_pulsars_and_a_range_without_a_consumer_waits(weir):
    p = connect(weir)
    slot = 0x248BFA47 % SLOTS  # Murmur3 of "hello".
    exact = keyed(p, "t", (slot, slot))
    send_pairs(p.create_producer("t"), [*rounds(0, 1), ("hello", 0)])
    assert pairs([receive(exact)]) == [("hello", 0)]
    rest = keyed(p, "t", (0, slot - 1), (slot + 1, SLOTS - 1))
    assert pairs(take(rest, len(KEYS))) == rounds(0, 1)
    assert arrived(exact) == []


def test_a_key_has_one_consumer_whichever_protocol_sent_it(weir, ch, r):
    p = connect(weir)
    consumers = [keyed(p, "t", LOW), keyed(p, "t", HIGH)]
    send_pairs(p.create_producer("t"), rounds(0, 1))
    for key in KEYS:
        r.xadd("t", {"body": 1, "key": key})
        publish(ch, "t", 2, headers={"x-key": key})
    low, high = gather(consumers, 3 * len(KEYS))
    assert sorted([*keys(low), *keys(high)]) == sorted(KEYS)


def test_a_joining_consumer_waits_only_for_the_keys_that_another_holds(weir):
    p = connect(weir)
    producer, old = p.create_producer("t"), keyed(p, "t")
    send_pairs(producer, rounds(0, 1))
    held = take(old, len(KEYS))
    new = keyed(p, "t")
    others = [(f"other-{number}", 0) for number in range(40)]
    send_pairs(producer, rounds(1, 3) + others)
    kept, free = arrived(old), arrived(new)
    assert free
    assert keys(free) == {key for key, _ in others} - keys(kept)

    moved = [message for message in held if message.partition_key() not in keys(kept)]
    acknowledge(old, moved[:1])
    assert pairs(take(new, 2)) == [(moved[0].partition_key(), number) for number in (1, 2)]
    assert arrived(new) == []
    old.close()
    rest = pairs(take(new, 3 * (len(KEYS) - 1) + len(others) - len(free)))
    for key in keys(moved[1:]):
        assert [number for its_key, number in rest if its_key == key] == [0, 1, 2]


def test_a_joining_consumer_catches_up_on_more_than_it_would_look_past(weir):
    p = connect(weir)
    producer, old = p.create_producer("t", block_if_queue_full=True), keyed(p, "t")
    send_pairs(producer, rounds(0, 1))
    held = take(old, len(KEYS))
    new = keyed(p, "t")
    send_pairs(producer, rounds(1, 600))
    acknowledge(old, held)
    for share in gather([old, new], 599 * len(KEYS)):
        numbers = collections.defaultdict(list)
        for key, number in pairs(share):
            numbers[key].append(number)
        assert numbers
        assert all(each == list(range(1, 600)) for each in numbers.values())


def test_a_stuck_consumer_holds_up_only_its_own_keys(weir):
    p = connect(weir)
    stuck, quick = keyed(p, "t", LOW, receiver_queue_size=1), keyed(p, "t", HIGH)
    producer = p.create_producer("t", block_if_queue_full=True)
    send_pairs(producer, rounds(0, 1))
    own = keys(arrived(quick))
    send_pairs(producer, rounds(1, 100))
    assert pairs(take(quick, 99 * len(own))) == [pair for pair in rounds(1, 100) if pair[0] in own]
    expected = [pair for pair in rounds(0, 10) if pair[0] not in own]
    assert pairs(take(stuck, len(expected))) == expected


@pytest.mark.parametrize("backoff", ["0", "50ms"])
def test_strict_order_holds_a_key_back_across_a_negative_acknowledgement(unstarted, backoff):
    p = connect(unstarted.start("subscription.t/s.strict_order=true", f"subscription.t/s.backoff={backoff}"))
    consumer = keyed(p, "t")
    send_pairs(p.create_producer("t"), [("a", "a0"), ("a", "a1"), ("b", "b0")])
    first, other = arrived(consumer)
    assert texts([first, other]) == ["a0", "b0"]
    consumer.negative_acknowledge(first)
    again = receive(consumer)
    assert (again.data(), again.redelivery_count(), arrived(consumer)) == (b"a0", 1, [])
    consumer.acknowledge(again)
    assert receive(consumer).data() == b"a1"


def test_a_dead_letter_frees_its_key_under_strict_order(unstarted):
    p = connect(unstarted.start("subscription.t/s.strict_order=true", "subscription.t/s.attempts=1"))
    consumer = keyed(p, "t")
    send_pairs(p.create_producer("t"), [("a", 0), ("a", 1)])
    consumer.negative_acknowledge(receive(consumer))
    assert receive(consumer).data() == b"1"


def test_a_delayed_message_does_not_hold_back_its_key(weir):
    p = connect(weir)
    consumer, producer = keyed(p, "t"), p.create_producer("t")
    producer.send(b"never", partition_key="a", deliver_after=datetime.timedelta(hours=1))
    producer.send(b"soon", partition_key="a", deliver_after=datetime.timedelta(milliseconds=50))
    producer.send(b"now", partition_key="a")
    assert sorted(texts(take(consumer, 2))) == ["now", "soon"]
