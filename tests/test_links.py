"""What crosses a link, how often, and to whom."""

import contextlib
import itertools
import subprocess
import sys
import time
from pathlib import Path

import amqp_clients as amqp
import pulsar_clients as pulsar
import pytest
import redis
from harness import BUILD, KIB, MIB, until
from linking import Network, backlog, demands, get, link_to, links, sent, until_up, until_wanted
from mqtt_clients import device, lasting
from resp import client, wire
from stomp_clients import numbers, stomp, texts


@pytest.fixture
def pair(new_weir):
    return Network(new_weir, "a-b")


def worker(weir, queue="q", prefetch=1000, **headers):
    return stomp(weir).subscribe(f"/queue/{queue}", ack="client-individual", activemq__prefetchSize=prefetch, **headers)


def gather(clients, count):
    """What each has been given, once they have that many together."""
    found = [[] for _ in clients]

    def enough():
        for bodies, one in zip(found, clients, strict=True):
            bodies += texts(one.arrived())
        return sum(map(len, found)) >= count

    until(enough)
    return found


def test_the_demo_measures_each_conduit():
    demo = Path(__file__).parent.parent / "examples" / "network_demo.py"
    shown = subprocess.run([sys.executable, demo, BUILD / "weir"], capture_output=True, text=True, check=True).stdout
    assert [line.split() for line in shown.splitlines()[-3:]] == [
        ["off", "10", "90/10"],
        ["on", "1", "50/50"],
        ["auto", "1", "90/10"],
    ]


def test_every_protocols_subscriber_is_demand_and_they_share_one_copy(pair):
    a, b = pair
    publisher = client(a)
    assert publisher.publish("news.uk", "unwanted") == 0
    by_name, by_glob = wire(b), wire(b)
    by_name.call("SUBSCRIBE news.uk")
    by_glob.call("PSUBSCRIBE n?ws*")
    by_words = stomp(b).subscribe("/topic/news.>")
    by_mqtt = device(b)
    by_mqtt.subscribe("+/uk")
    ch = amqp.channel(b)
    private = ch.queue_declare("", exclusive=True).method.queue
    ch.queue_bind(private, "amq.topic", "#.uk")
    until(lambda: len(demands(a)) == 5)
    publisher.publish("sport.fr", "unwanted")
    publisher.publish("news.uk", "x")
    assert by_name.read() == [b"message", b"news.uk", b"x"]
    assert by_glob.read() == [b"pmessage", b"n?ws*", b"news.uk", b"x"]
    assert by_words.bodies(1) == ["x"]
    assert by_mqtt.bodies(1) == [b"x"]
    assert until(lambda: amqp.drain(ch, private)) == ["x"]
    assert (sent(a), sent(b)) == (1, 0)


def test_a_message_keeps_its_properties(pair):
    a, b = pair
    consumer = amqp.Consumer((ch := amqp.channel(b), amqp.declare(ch, "q", max_priority=9))[0], "q")
    subscriber = stomp(b).subscribe("/topic/t")
    until_wanted(a, "q")
    until_wanted(a, "t")
    producer = amqp.channel(a)
    amqp.declare(producer, "q", max_priority=9)  # The queue that the demand made is declared alike.
    amqp.publish(producer, "q", b"x" * 3 * MIB, headers={"n": 7}, priority=4, correlation_id="c")
    amqp.publish(producer, "t", b"y", exchange="amq.topic", headers={"n": 8})
    (message,) = consumer.take(1)
    assert (message.body, message.headers["n"]) == (b"x" * 3 * MIB, 7)
    assert (message.properties.priority, message.properties.correlation_id) == (4, "c")
    assert subscriber.message()["n"] == "8"


@pytest.mark.parametrize("shape", ["a-b b-c c-d", "a-b a-c a-d", "a-b b-c c-d a-d", "a-b a-c a-d b-c b-d c-d"])
def test_in_any_shape_each_subscriber_gets_one_copy_over_the_fewest_links(new_weir, shape):
    network = Network(new_weir, shape)
    subscribers = [stomp(weir).subscribe("/topic/t") for weir in network]
    for weir in network:
        until_wanted(weir, "t", 3)
    for number, weir in enumerate(network):
        stomp(weir).send("/topic/t", number)
    assert [sorted(bodies) for bodies in gather(subscribers, 16)] == [numbers(4)] * 4
    assert sent(*network) == 4 * 3
    for subscriber in subscribers:
        subscriber.leave()
    until(lambda: not any(demands(weir) for weir in network))


def test_workers_share_alike_however_far_they_are(new_weir):
    a, b, c = Network(new_weir, "a-b b-c")
    workers = [worker(weir) for weir in (a, b, b, c, c, c)]
    until_wanted(a, "q", 5)
    stomp(a).send("/queue/q", *numbers(600))
    shares = gather(workers, 600)
    assert [len(share) for share in shares] == [100] * 6
    assert sorted(map(int, sum(shares, []))) == list(range(600))  # noqa: RUF017
    assert sent(a, b, c) == 500 + 300


def test_a_busy_remote_worker_hoards_nothing(pair):
    a, b = pair
    slow = worker(b, prefetch=1)
    until_wanted(a, "q")
    stomp(a).send("/queue/q", *numbers(50))
    first = slow.message()
    assert worker(a).bodies(49) == numbers(1, 50)
    assert (first.body, sent(a)) == (b"0", 1)


def test_only_what_a_selector_wants_crosses(pair):
    a, b = pair
    picky = worker(b, selector="colour = 'red'")
    until_wanted(a, "q")
    producer = stomp(a)
    for number in range(30):
        producer.send("/queue/q", number, colour="blue" if number % 3 else "red")
    assert picky.bodies(10) == numbers(0, 30, 3)
    assert (sent(a), until(lambda: backlog(a, "q"))) == (10, 20)


def test_a_group_stays_with_one_worker(new_weir):
    a, b, c = Network(new_weir, "a-b a-c")
    workers = [worker(weir) for weir in (b, b, c)]
    until_wanted(a, "q", 3)
    producer = stomp(a)
    for number in range(200):
        producer.send("/queue/q", number, JMSXGroupID=number % 40)
    groups = [{int(body) % 40 for body in share} for share in gather(workers, 200)]
    assert sum(map(len, groups)) == 40


def test_deliveries_are_counted_across_brokers(pair):
    a, b = pair
    channels = [amqp.channel(weir) for weir in pair]
    for ch in channels:
        amqp.declare_with_dead(ch, "q", queue_type="quorum", delivery_limit=5)
    consumers = [amqp.Consumer(ch, "q") for ch in channels]
    until_wanted(a, "q")
    until_wanted(b, "q")
    amqp.publish(channels[0], "q", b"poison")
    tries = []

    def is_dead():
        for ch, consumer in zip(channels, consumers, strict=True):
            for message in consumer.take():
                tries.append(ch)
                ch.basic_nack(message.tag)
        return sum(amqp.depth(ch, "dead") for ch in channels)

    until(is_dead)
    assert len(tries) == 6
    assert set(tries) == set(channels)


def test_a_reply_finds_an_exclusive_queue_which_leaves_nothing_behind(pair):
    a, b = pair
    asker, answerer = amqp.channel(b), amqp.channel(a)
    name = asker.queue_declare("", exclusive=True).method.queue
    replies = amqp.Consumer(asker, name)
    until_wanted(a, name)
    amqp.publish(answerer, name, b"reply")
    assert replies.bodies(1) == ["reply"]
    asker.connection.close()
    until(lambda: not amqp.exists(answerer, name))


def test_an_exclusive_consumer_is_not_kept_out_by_remote_ones(pair):
    a, b = pair
    remote = worker(b)
    until_wanted(a, "q")
    ch = amqp.channel(a)
    only = amqp.Consumer(ch, "q", auto_ack=True, exclusive=True)
    stomp(a).send("/queue/q", *numbers(10))
    assert len(only.take(10)) == 10
    only.cancel()
    stomp(a).send("/queue/q", "next")
    assert remote.bodies(1) == ["next"]


def test_clients_that_pull_are_demand(pair):
    a, b = pair
    stomp(a).send("/queue/q", *numbers(5))
    ch = amqp.channel(b)
    amqp.declare(ch, "q")
    assert [until(lambda: amqp.get(ch, "q", auto_ack=True)).body.decode() for _ in range(5)] == numbers(5)


def test_each_redis_group_gets_each_entry_once_with_its_fields(pair):
    a, b = pair
    far, readers = client(b), {group: wire(b) for group in ("g", "h")}
    for group, reader in readers.items():
        far.xgroup_create("s", group, mkstream=True)
        reader.send(f"XREADGROUP GROUP {group} c BLOCK 0 STREAMS s >")
    until_wanted(a, "s", 2)
    wire(a).call("XADD s * a 1 b 2")
    for reader in readers.values():
        ((_, ((_, fields),)),) = reader.read()
        assert fields == [b"a", b"1", b"b", b"2"]
    assert [far.xreadgroup(group, "c", {"s": ">"}) for group in readers] == [[], []]


def test_a_stream_that_is_renamed_is_no_longer_sent_under_its_old_name(pair):
    a, b = pair
    near, reader = client(a), wire(b)
    near.xadd("s", {"n": 0})
    client(b).xgroup_create("s", "g", mkstream=True)
    reader.send("XREADGROUP GROUP g c BLOCK 0 STREAMS s >")
    reader.read()
    near.rename("s", "renamed")
    near.xadd("renamed", {"n": 1})
    assert len(near.xreadgroup("g", "c", {"renamed": ">"})) == sent(a) == 1


def test_each_pulsar_subscription_gets_each_message_once(pair):
    a, b = pair
    far = pulsar.connect(b)
    consumers = [pulsar.subscribe(far, name=name) for name in ("one", "two")]
    until_wanted(a, "t", 2)
    near = pulsar.connect(a)
    pulsar.send(pulsar.batching(near, size=7), range(20))
    pulsar.send(near.create_producer("t"), [20])
    for consumer in consumers:
        assert pulsar.numbers(pulsar.take(consumer, 21)) == list(range(21))
    assert backlog(b, "t") == 42


def test_a_wildcard_consumer_finds_queues_that_only_another_broker_has(new_weir):
    a, _, c = Network(new_weir, "a-b b-c")
    producer = stomp(a).send("/queue/jobs.old", "before").send("/queue/other", "not wanted")
    consumer = stomp(c).subscribe("/queue/jobs.>")
    assert consumer.bodies(1) == ["before"]
    producer.send("/queue/jobs.new", "after")
    assert consumer.bodies(1) == ["after"]
    assert backlog(a, "other") == 1


def test_a_virtual_topics_queue_is_fed_once_wherever_its_consumers_are(new_weir):
    a, b, c = network = Network(new_weir, "a-b b-c")
    workers = [worker(weir, "Consumer.X.VirtualTopic.T") for weir in (b, c)]
    listener = stomp(c).subscribe("/topic/VirtualTopic.T")
    for weir in network:
        until(lambda weir=weir: len({d["origin"] for d in demands(weir) if d["durable"]}) == 2)
    stomp(a).send("/topic/VirtualTopic.T", *numbers(20))
    assert listener.bodies(20) == numbers(20)
    assert sorted(int(body) for share in gather(workers, 20) for body in share) == list(range(20))
    until(lambda: sum(backlog(weir, "Consumer.X.VirtualTopic.T") for weir in network) == 20)


def test_durable_subscribers_miss_nothing_while_links_are_cut_and_brokers_crash(new_weir):
    a, b, c = network = Network(new_weir, "a-b b-c")
    durable = {"destination": "/topic/t.>", "activemq__subscriptionName": "d"}
    stomp(c, client_id="x").subscribe(**durable).leave()
    session = lasting(b)
    session.subscribe("t/#", 1)
    session.leave()
    until(lambda: sum(demand["durable"] for demand in demands(a)) == 2)
    stomp(a).send("/topic/t.x", *numbers(10))
    assert sent(a) == 10
    network["a-b"].cut()
    network["b-c"].cut()
    a.crash()
    stomp(a).send("/topic/t.y", *numbers(10, 20))
    assert get(a.crash(), "/v1/network")["waiting"] == 2 * 10
    network["a-b"].mend()
    until(lambda: (get(a, "/v1/network")["waiting"], links(a)[0]["in_doubt"]) == (10, 0))
    b.crash()
    network["b-c"].mend()
    subscriber = stomp(c, client_id="x").subscribe(**durable)
    assert subscriber.bodies(20) == numbers(20)
    assert [body.decode() for body in lasting(b).bodies(20)] == numbers(20)
    assert subscriber.arrived() == []


def test_the_two_connector_set_up(new_weir):
    b = new_weir().start()
    topics, _ = link_to(b, "topics", conduit="on", include="topic:>", exclude="topic:orders.secret, topic:own.>")
    queues, _ = link_to(b, "queues", conduit="off", include="queue:jobs.*")
    a = new_weir().start(*topics, *queues)
    subscriber = stomp(b).subscribe("/topic/own.x", id="unheard").subscribe("/topic/orders.*")
    consumer = stomp(b).subscribe("/queue/mail", id="unheard").subscribe("/queue/jobs.a")
    until_wanted(a, "orders.*")
    until_wanted(a, "jobs.a")
    assert sorted(demand["name"] for demand in demands(a)) == ["jobs.a", "orders.*"]
    stomp(a).send("/topic/orders.secret", "no").send("/topic/orders.new", "t").send("/queue/jobs.a", "q", "r")
    assert (subscriber.bodies(1), consumer.bodies(2)) == (["t"], ["q", "r"])
    assert {link["id"]: link["sent"]["messages"] for link in links(a)} == {"topics": 1, "queues": 2}


def test_demand_stops_at_the_hop_limit_and_at_a_one_way_link(new_weir):
    a, b, c, d = Network(new_weir, "a-b b-c c-d", hops=2, duplex="false")
    for weir, name in ((a, "first"), (d, "last"), (c, "third")):
        stomp(weir).subscribe(f"/topic/{name}")
    until_wanted(b, "last")
    until_wanted(a, "third")
    assert [sorted(demand["name"] for demand in demands(weir)) for weir in (a, b, c, d)] == [
        ["third"],
        ["last", "third"],
        ["last"],
        [],
    ]


def test_namespaces_stay_apart_and_keyspace_events_stay_home(pair):
    a, b = pair
    ch = amqp.channel(b, "other")
    amqp.declare(ch, "q")
    consumer = amqp.Consumer(ch, "q")
    everything = wire(b)
    everything.call("PSUBSCRIBE *")
    until(lambda: len(demands(a)) == 2)
    stomp(a).send("/queue/q", "of the default namespace")
    amqp.publish(amqp.channel(a, "other"), "q", b"theirs")
    r = client(a)
    r.config_set("notify-keyspace-events", "KEA")
    r.set("key", 1)
    r.publish("c", "x")
    assert everything.read()[2:] == [b"c", b"x"]
    assert consumer.bodies(1) == ["theirs"]
    assert sent(a) == 2


def test_a_stalled_link_costs_disk_and_not_memory_and_holds_up_no_quiet_destination(pair):
    a, b = pair
    flooded, quiet, consumer = wire(b), stomp(b).subscribe("/topic/quiet"), worker(b)
    flooded.call("SUBSCRIBE flood")
    for name in ("flood", "quiet", "q"):
        until_wanted(a, name)
    pair["a-b"].holds.add("calls")
    count, filler = 1500, b"x" * 64 * KIB
    publisher = wire(a)
    for start in range(0, count, 100):
        publisher.calls(*(("PUBLISH", "flood", b"%d %s" % (number, filler)) for number in range(start, start + 100)))
    stomp(a).send("/topic/quiet", "t").send("/queue/q", "q")
    assert get(a, "/v1/network")["waiting"] > count - 300
    assert get(a, "/v1/status")["memory"]["used_bytes"] < 64 * MIB
    pair["a-b"].mend()
    for number in range(count):
        assert flooded.read()[2].split()[0] == b"%d" % number
        if number == 400:
            assert (texts(quiet.arrived()), texts(consumer.arrived())) == (["t"], ["q"])


def test_a_full_broker_is_sent_nothing_and_can_still_be_drained(new_weir):
    b = new_weir().start("memory.limit=16MiB")
    a = new_weir().start(*link_to(b)[0])
    until_up(a)
    stomp(b).send("/queue/out", "leaves")
    waiting = worker(b)
    until_wanted(a, "q")
    r = client(b)
    for number in itertools.takewhile(lambda _: not get(b, "/v1/status")["memory"]["full"], itertools.count()):
        with contextlib.suppress(redis.OutOfMemoryError):
            r.set(number, b"x" * 64 * KIB)
    assert worker(a, "out").bodies(1) == ["leaves"]
    stomp(a).send("/queue/q", "waits")
    time.sleep(0.1)
    assert (backlog(a, "q"), sent(a)) == (1, 0)
    r.flushall()
    assert waiting.bodies(1) == ["waits"]
