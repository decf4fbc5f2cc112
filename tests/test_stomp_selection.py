"""Which consumer gets a queue's message: selectors and message groups."""

import random
from collections import defaultdict

import pytest
from amqp_clients import Consumer
from harness import MIB, until
from resp import client as redis
from stomp_clients import numbers, stomp, texts


def test_what_a_selector_passes_over_stays_for_others(weir):
    client = stomp(weir)
    for n in range(6):
        client.send("q", n, n=n, priority=n)
    client.subscribe("q", selector="n > 3").subscribe("q", id=2, selector="n = '1' OR JMSPriority = 2")
    assert sorted(texts(client.send("q", 6, n=6).send("q", "none").arrived())) == ["1", "2", "4", "5", "6"]
    assert texts(stomp(weir.restart()).subscribe("q").arrived()) == ["0", "3", "none"]


def test_a_selector_finds_what_comes_back_behind_it(weir):
    holder = stomp(weir).send("q", "a", n=1).send("q", "b", n=2).send("q", "c", n=1)
    a, b, c = holder.subscribe("q", ack="client-individual").arrived()
    selective = stomp(weir).subscribe("q", selector="n = 1", activemq__priority=1)
    holder.nack(c).nack(b).nack(a)
    assert texts(selective.arrived()) == ["c", "a"]
    holder.leave()
    assert texts(stomp(weir).subscribe("q", selector=f"JMSMessageID = '{b['message-id']}'").arrived()) == ["b"]


@pytest.mark.parametrize("third", ["", "n > 0"])
def test_consumers_with_and_without_a_selector_take_turns(weir, third):
    consumers = [stomp(weir).subscribe("q", selector=selector) for selector in ("n = 1", "n < 2", third)]
    sender = stomp(weir).send("q", "for no selector")
    for consumer in consumers:
        consumer.arrived()
    for number in numbers(30):
        sender.send("q", number, n=1)
    sender.send("q", *numbers(30), n=1)
    assert all(19 <= len(consumer.arrived()) <= 21 for consumer in consumers)


def test_a_rare_selector_reads_a_backlog_without_keeping_it(unstarted):
    weir, count = unstarted.start("memory.limit=32MiB"), 60_000
    client = stomp(weir)
    common, rare = (client.encode("SEND", "x" * 1000, destination="q", kind=kind) for kind in ("common", "rare"))
    client.write((common * 999 + rare) * (count // 1000))
    client.arrived()
    plain = stomp(weir.restart()).subscribe("q", ack="client", activemq__prefetchSize=1)
    selective = stomp(weir).subscribe("q", selector="kind = 'rare'")
    for _ in range(count // 1000):
        assert selective.message()["kind"] == "rare"
        plain.ack(plain.message())
    assert selective.arrived() == []
    assert redis(weir).info()["used_memory"] < 16 * MIB


def test_groups_stay_together_while_the_rest_is_spread(weir):
    consumers = [stomp(weir).subscribe("q") for _ in range(3)]
    sender = stomp(weir)
    for group in range(60):
        sender.send("q", "first", "second", JMSXGroupID=group)
    sender.send("q", *numbers(30))
    for consumer in consumers:
        groups = defaultdict(list)
        for message in consumer.arrived():
            groups[message.headers.get("JMSXGroupID")].append(message.body)
        assert len(groups.pop(None)) == 10
        assert len(groups) > 5
        assert all(bodies == [b"first", b"second"] for bodies in groups.values())


def test_a_group_waits_for_its_busy_consumer_and_moves_when_that_leaves(weir):
    consumers = [stomp(weir).subscribe("q", ack="client", activemq__prefetchSize=1) for _ in range(2)]
    stomp(weir).send("q", "a", "b", JMSXGroupID="g").send("q", "free")
    got = {consumer.message().body: consumer for consumer in consumers}
    assert set(got) == {b"a", b"free"}
    got[b"a"].leave()
    assert got[b"free"].do("UNSUBSCRIBE", id="s").subscribe("q").bodies(3) == ["a", "b", "free"]


def test_an_amqp_consumer_shares_a_queue_with_groups(weir, ch):
    client = stomp(weir).subscribe("q").send("q", "grouped", JMSXGroupID="g")
    assert client.bodies(1) == ["grouped"]
    Consumer(ch, "q")
    ch.confirm_delivery()
    for _ in range(10):
        ch.basic_publish("", "q", b"its routing key is no group")
    assert len(client.arrived()) == 5


@pytest.mark.parametrize("seed", range(4))
def test_every_message_reaches_one_fitting_consumer_whatever_happens(weir, seed):
    dice, sender = random.Random(seed), stomp(weir)
    held, kinds, waiting = {}, {}, set()

    def join(kind):
        selector = "" if kind is None else f"kind = {kind}"
        consumer = stomp(weir).subscribe("q", ack="client-individual", selector=selector, activemq__prefetchSize=3)
        held[consumer], kinds[consumer] = [], kind

    def collect():
        for consumer, messages in held.items():
            messages += consumer.arrived()
            assert all(kinds[consumer] in (None, int(each["kind"])) for each in messages)
        holders = {(each.headers.get("JMSXGroupID") or each.body, c) for c, all in held.items() for each in all}
        assert len({group for group, _ in holders}) == len(holders)

    def acknowledge(consumer):
        message = held[consumer].pop(dice.randrange(len(held[consumer])))
        consumer.ack(message)
        waiting.remove(message.body)

    for step in range(250):
        consumer, chance = dice.choice([*held, None]), dice.random()
        if chance < 0.4:
            group = {"JMSXGroupID": dice.randrange(4)} if seed % 2 and dice.random() < 0.5 else {}
            sender.send("q", step, kind=dice.randrange(3), **group)
            waiting.add(b"%d" % step)
        elif not consumer and len(held) < 4:
            join(dice.choice([None, 0, 1, 2]))
        elif consumer and chance > 0.95:
            del held[consumer]
            consumer.leave()
        elif consumer and held[consumer] and chance > 0.85:
            consumer.nack(held[consumer].pop())
        elif consumer and held[consumer]:
            acknowledge(consumer)
        collect()

    def is_drained():
        collect()
        for consumer, messages in held.items():
            while messages:
                acknowledge(consumer)
        return not waiting

    for kind in {0, 1, 2} - {kinds[consumer] for consumer in held}:
        join(kind)
    until(is_drained)
