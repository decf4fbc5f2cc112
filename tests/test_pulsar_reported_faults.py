"""Faults that users have met in other Pulsar brokers."""

import collections

from harness import until
from pulsar_clients import (
    ACK,
    CLOSE_CONSUMER,
    KEY_SHARED,
    SHARED,
    SUCCESS,
    bare,
    batching,
    crash,
    rest,
    send,
    subscribe,
)


def key_of(number):
    return f"k{number % 20}"


def test_keys_stay_in_order_while_consumers_restart_in_turn(weir, pc):
    """https://github.com/apache/pulsar/issues/23307: a key's later messages overtook its earlier ones."""
    producer, done = pc.create_producer("t"), collections.defaultdict(list)
    held = {bare(weir).subscribe(kind=KEY_SHARED): [] for _ in range(3)}

    def work(share):
        for w, messages in held.items():
            messages += w.arrived()
        keys = [key for messages in held.values() for key in {key_of(int(m.body)) for m in messages}]
        assert len(keys) == len(set(keys))
        for w, messages in held.items():
            finished, messages[:] = messages[:share], messages[share:]
            w.tell(ACK, {1: 1, 2: 0, 3: [m.id for m in finished]})
            for m in finished:
                done[key_of(int(m.body))].append(int(m.body))
        return sum(map(len, done.values()))

    for turn in range(9):
        send(producer, range(turn * 50, turn * 50 + 50), key_of)
        work(10)
        leaving = next(iter(held))
        leaving.tell(CLOSE_CONSUMER, {1: 1, 2: 0})
        del held[leaving]
        work(3)
        held[bare(weir).subscribe(kind=KEY_SHARED)] = []
    until(lambda: work(1000) >= 450)
    assert done == {key_of(first): list(range(first, 450, 20)) for first in range(20)}


def test_a_key_that_moves_away_and_back_is_free_once_its_holder_leaves(weir, pc):
    """https://github.com/apache/pulsar/pull/24736: the backlog stayed blocked."""
    producer, holder = pc.create_producer("t"), bare(weir).subscribe(kind=KEY_SHARED)
    send(producer, range(20), key_of)
    holder.messages(20)
    visitor = bare(weir).subscribe(kind=KEY_SHARED)
    send(producer, range(20, 40), key_of)
    assert visitor.arrived() == []
    visitor.ask(CLOSE_CONSUMER, {1: 1, 2: 0}, SUCCESS)
    heir = bare(weir).subscribe(kind=KEY_SHARED)
    send(producer, range(40, 60), key_of)
    holder.close()
    received = [int(m.body) for m in heir.messages(60)]
    assert sorted(received, key=key_of) == sorted(range(60), key=key_of)


def test_no_acknowledgement_is_forgotten_however_many_holes_there_are(weir, pc):
    """https://github.com/apache/pulsar/issues/25540: only 10,000 ranges survived a restart."""
    count = 30_000
    send(pc.create_producer("t", max_pending_messages=count), range(count))
    w = bare(weir).subscribe(kind=SHARED, permits=count)
    w.ack(*[m.id for m in w.messages(count)[::2]])
    pc = crash(weir)
    assert sorted(rest(pc, subscribe(pc, kind=SHARED))) == list(range(1, count, 2))


def test_the_unacknowledged_count_is_right_when_batches_are_settled_in_part(weir, pc):
    """https://github.com/apache/pulsar/pull/14288: it went below zero."""
    odd = 0b1010101010
    send(batching(pc, size=10), range(50))
    w = bare(weir).subscribe(kind=SHARED)
    ids = [m.id for m in w.messages(5)]
    assert w.counts() == (50, 50)
    for _ in range(2):
        w.ack(*[each | {5: odd} for each in ids])
        w.nack(*ids)
        assert [(m.id, m.unacknowledged) for m in w.messages(5)] == [(each, odd) for each in ids]
        assert w.counts() == (25, 25)
    w.ack(*ids)
    assert w.counts() == (0, 0)
