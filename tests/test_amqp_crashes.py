"""What SIGKILL leaves of queues."""

import contextlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from amqp_clients import (
    Consumer,
    bare,
    channel,
    declare,
    declare_with_dead,
    depth,
    drain,
    get,
    publication,
    publish,
    sync,
)
from harness import KIB, until
from pika.spec import Basic, Tx
from resp import await_packed


def numbers(ch, queue):
    count = depth(ch, queue)
    return [int(body) for body in Consumer(ch, queue).bodies(count)]


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_crash_under_load_keeps_what_was_confirmed_and_not_what_was_acknowledged(unstarted, kind):
    weir = unstarted.start("store.checkpoint_size=1MiB")
    declare_with_dead(channel(weir), "q", queue_type=kind)
    dice, counter = random.Random(kind), itertools.count()
    confirmed, acknowledged, in_doubt = set(), set(), set()

    def produce(w):
        with contextlib.suppress(ConnectionError):
            for sent in itertools.count(50, 50):
                batch = list(itertools.islice(counter, 50))
                w.write(b"".join(publication("q", b"%1000d" % number) for number in batch))
                while w.method().delivery_tag < sent:
                    pass
                confirmed.update(batch)

    def consume(w):
        with contextlib.suppress(ConnectionError):
            while True:
                held = [w.message() for _ in range(20)]
                assert acknowledged.isdisjoint(int(message.body) for message in held)
                dice.shuffle(held)
                w.tell(*(Basic.Reject(each.tag, requeue=False) for each in held[:5]))
                w.tell(*(Basic.Ack(each.tag) for each in held[5:]))
                acks = [int(each.body) for each in held[5:]]
                in_doubt.update(acks)
                assert w.ask(Tx.Commit()).NAME == "Tx.CommitOk"
                acknowledged.update(acks)

    for round_number in range(1, 4):
        consumer = bare(weir)
        consumer.ask(Tx.Select())
        consumer.ask(Basic.Qos(prefetch_count=20))
        with ThreadPoolExecutor() as pool:
            jobs = pool.submit(consume, consumer.consume("q")), pool.submit(produce, bare(weir).confirming())
            try:
                until(lambda goal=round_number * 500, jobs=jobs: len(acknowledged) > goal or jobs[0].done())
            finally:
                weir.kill()
        for job in jobs:
            job.result()
        weir.start()

    ch = channel(weir)
    left = numbers(ch, "q") + numbers(ch, "dead")
    assert len(left) == len(set(left))
    assert not acknowledged & set(left)
    assert confirmed - in_doubt <= set(left)


def test_what_may_have_been_seen_is_flagged_and_counts_are_kept(weir, ch):
    declare_with_dead(ch, "q", queue_type="quorum", delivery_limit=3)
    declare(ch, "untouched")
    publish(ch, "untouched", "m")
    publish(ch, "q", "poison", "held")
    for _ in range(2):
        ch.basic_reject(get(ch, "q").tag)
    Consumer(ch, "q").take(2)
    ch = channel(weir.crash())
    poison, held = get(ch, "q"), get(ch, "q")
    assert (poison.body, poison.method.redelivered, poison.headers) == (b"poison", True, {"x-delivery-count": 3})
    assert (held.body, held.method.redelivered, held.headers) == (b"held", True, {})
    assert not get(ch, "untouched").method.redelivered
    ch = channel(weir.crash())
    assert (drain(ch, "q"), drain(ch, "dead")) == (["held"], ["poison"])


def test_acknowledgements_out_of_order_are_all_kept(weir, ch):
    declare(ch, "q")
    publish(ch, "q", *range(2000))
    held = Consumer(ch, "q").take(2000)
    random.Random(1).shuffle(held)
    for message in held[100:]:
        ch.basic_ack(message.tag)
    sync(ch)
    assert numbers(channel(weir.crash()), "q") == sorted(int(message.body) for message in held[:100])


def test_a_fan_out_journals_its_body_once(weir, ch, r):
    queues, body = [f"q{number}" for number in range(100)], random.Random(1).randbytes(64 * KIB)
    for number, queue in enumerate(queues):
        # Neither transient queues in between nor the records that a size limit writes may break the sharing.
        declare(ch, queue, **({"max_length_bytes": 1 << 20} if number % 2 else {}))
        ch.queue_bind(queue, "amq.fanout")
        if number % 10 == 0:
            ch.queue_bind(ch.queue_declare("").method.queue, "amq.fanout")
    ch.confirm_delivery()
    before = r.info()["journal_bytes_written"]
    publish(ch, "", body, exchange="amq.fanout")
    assert len(body) < r.info()["journal_bytes_written"] - before < 2 * len(body)
    ch = channel(weir.crash())
    assert [(get(ch, queue).body == body, depth(ch, queue)) for queue in queues] == [(True, 0)] * 100


def test_a_backlog_in_packs_is_served_in_order_while_a_slow_read_holds_up_nobody_else(unstarted, disk):
    weir = unstarted.start("store.checkpoint_size=1MiB")
    ch = channel(weir)
    declare_with_dead(ch, "q", max_priority=1)
    w = bare(weir).confirming()
    w.write(b"".join(publication("q", b"%2000d" % n, priority=n % 2, type="body") for n in range(1000)))
    w.confirms(1000)
    await_packed(weir)
    ch = channel(weir.crash())
    disk.set("hold-read")
    consumer = Consumer(ch, "q")
    until(lambda: disk.count("read-held"))
    publish(ch, "dead", "passes")
    assert (drain(ch, "dead"), consumer.take()) == (["passes"], [])
    disk.clear("hold-read")
    assert [int(body) for body in consumer.bodies(1000)] == [*range(1, 1000, 2), *range(0, 1000, 2)]
    ch.basic_nack(0, multiple=True, requeue=False)
    until(lambda: depth(ch, "dead") == 1000)
    assert sorted(numbers(ch, "dead")) == list(range(1000))
