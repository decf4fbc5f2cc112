"""Links that break, brokers that crash, and the faults that users of other brokers' networks have reported."""

import contextlib
import random
import shutil
import time

import amqp_clients as amqp
from harness import until
from linking import Network, backlog, call, demands, get, link_to, links, sent, until_up, until_wanted
from mqtt_clients import device
from nodes import Cluster
from resp import client, wire
from stomp_clients import numbers, stomp, texts


def unsettled(weir):
    return sum(link["in_doubt"] for link in links(weir))


def test_messages_follow_a_consumer_that_moves_back_without_acknowledging(new_weir):
    """ActiveMQ counted the replayed messages, and never dispatched them."""
    a, b = Network(new_weir, "a-b")
    stomp(a).send("/queue/q", *numbers(100))
    for weir in (b, a, b):
        consumer = stomp(weir).subscribe("/queue/q", ack="client")
        assert consumer.bodies(100) == numbers(100)
        consumer.leave()
    assert stomp(a).subscribe("/queue/q").bodies(100) == numbers(100)
    until(lambda: [backlog(weir, "q") + unsettled(weir) for weir in (a, b)] == [0, 0])


def test_a_link_that_breaks_anywhere_in_its_handshake_tries_again(new_weir):
    """ActiveMQ's bridge never retried."""
    b = new_weir().start()
    consumer = stomp(b).subscribe("/queue/q")
    settings, relays = zip(*(link_to(b, f"l{size}") for size in range(1, 420, 38)), strict=True)
    for size, relay in zip(range(1, 420, 38), relays, strict=True):
        relay.cut_after = size
    a = new_weir().start(*(setting for own in settings for setting in own))
    stomp(a).send("/queue/q", *numbers(50))
    until(lambda: all(relay.connections >= 2 for relay in relays))
    for relay in relays:
        relay.cut_after = None
    until_up(a, len(relays))
    assert sorted(map(int, consumer.bodies(50))) == list(range(50))


def test_no_demand_outlives_a_durable_subscription(new_weir):
    """In ActiveMQ it looped back when brokers were linked both ways, and the bridges reconnected."""
    network = Network(new_weir, "a-b b-a b-c c-b")
    a, b, c = network
    stomp(c, client_id="x").subscribe("/topic/t", activemq__subscriptionName="d").leave()
    until_wanted(a, "t")
    for weir in (b, a, c):
        weir.restart()
    until_up(b, 4)
    until_wanted(a, "t")
    assert demands(c) == []
    network["a-b"].cut()
    network["b-a"].cut()
    stomp(c, client_id="x").do("UNSUBSCRIBE", id="s", activemq__subscriptionName="d")
    stomp(a).send("/topic/t", "for nobody")
    network["a-b"].mend()
    network["b-a"].mend()
    until(lambda: not any(demands(weir) for weir in network))
    until(lambda: not any(get(weir, "/v1/network")["waiting"] for weir in network))
    assert demands(a.crash()) == []


def test_each_message_in_a_chain_reaches_one_of_the_consumers_at_its_ends(new_weir):
    """NATS lost some."""
    a, b, _, d = Network(new_weir, "a-b b-c c-d")
    consumers = [stomp(weir).subscribe("/queue/q") for weir in (a, d)]
    until_wanted(b, "q", 2)
    stomp(b).send("/queue/q", *numbers(500))
    assert sorted(int(body) for consumer in consumers for body in consumer.bodies(250)) == list(range(500))
    assert [consumer.arrived() for consumer in consumers] == [[], []]


def test_a_topic_that_is_linked_both_ways_does_not_circle(new_weir):
    """Mosquitto's bridges passed it back and forth for ever."""
    a, b = Network(new_weir, "a-b b-a")
    subscribers = [device(weir) for weir in (a, b)]
    for subscriber in subscribers:
        subscriber.subscribe("t/#")
    until_wanted(a, "t.#")
    until_wanted(b, "t.#")
    device(a).publish("t/x", b"once")
    assert [subscriber.bodies(1) for subscriber in subscribers] == [[b"once"]] * 2
    time.sleep(0.1)
    assert not any(subscriber.has_input() for subscriber in subscribers)
    assert sent(a, b) == 1


def test_each_message_is_handed_over_once_through_cuts_and_crashes(new_weir):
    """The consumer acknowledges nothing until the end, so that only the link could lose or repeat a message."""
    dice = random.Random(1)
    a, b = network = Network(new_weir, "a-b")
    count = 0
    holder = stomp(b).subscribe("/queue/q", ack="client", activemq__prefetchSize=100000)
    for trouble in ["answers", "calls", a, b] * 2:
        until_wanted(a, "q")
        network["a-b"].holds.add(dice.choice(["answers", "calls"]) if trouble in (a, b) else trouble)
        stomp(a).send("/queue/q", *numbers(count, count := count + 300))
        until(lambda: unsettled(a))
        if trouble in (a, b):
            trouble.crash()
        network["a-b"].cut()
        until_up(a, 0)
        network["a-b"].mend()
        if trouble is b:
            holder = stomp(b).subscribe("/queue/q", ack="client", activemq__prefetchSize=100000)
        until(lambda: backlog(a, "q") + unsettled(a) == 0)
    assert sorted(map(int, holder.bodies(count))) == list(range(count))
    assert backlog(b, "q") == count


def test_a_ring_goes_round_a_cut(new_weir):
    a, _, c = network = Network(new_weir, "a-b b-c a-c")
    consumer = stomp(c).subscribe("/queue/q")
    until_wanted(a, "q")
    network["a-c"].cut()
    until_up(a, 1)
    stomp(a).send("/queue/q", *numbers(20))
    assert consumer.bodies(20) == numbers(20)


def test_failing_over_leaves_what_is_in_doubt_to_an_operator(new_weir):
    b, c = (new_weir().start(f"network.name={name}") for name in "bc")
    first, second = (link_to(weir)[1] for weir in (b, c))
    a = new_weir().start(f"link.l.url={first.url}, {second.url}")
    stomp(b).subscribe("/queue/q")
    consumer = stomp(c).subscribe("/queue/q")
    until_wanted(a, "q")
    first.holds.add("calls")
    producer = stomp(a).send("/queue/q", "in doubt")
    assert call(a, "POST", "/v1/links/l/reassign")[0] == 409
    first.cut()
    until(lambda: links(a)[0]["state"] == "up" and links(a)[0]["peer"]["name"] == "c")
    producer.send("/queue/q", "later")
    assert consumer.bodies(1) == ["later"]
    old = links(a)[1]
    assert (old["peer"]["name"], old["state"], old["in_doubt"]) == ("b", "down", 1)
    assert call(a, "POST", f"/v1/links/{old['id']}/reassign") == (200, {"reassigned": 1})
    assert consumer.bodies(1) == ["in doubt"]
    assert call(a, "DELETE", f"/v1/links/{old['id']}")[0] == 204
    assert [link["id"] for link in links(a)] == ["l"]


def test_a_sender_that_went_back_to_a_backup_loses_no_new_message(new_weir, tmp_path):
    a, b = Network(new_weir, "a-b")
    consumer = stomp(b).subscribe("/queue/q")
    a.stop()
    shutil.copytree(a.data, tmp_path / "backup")
    stomp(a.start()).send("/queue/q", *numbers(10))
    assert consumer.bodies(10) == numbers(10)
    a.stop()
    shutil.rmtree(a.data)
    shutil.move(tmp_path / "backup", a.data)
    stomp(a.start()).send("/queue/q", "new")
    assert consumer.bodies(1) == ["new"]
    assert "restored from a backup" in b.log


def test_what_waits_for_a_broker_that_is_gone_can_be_discarded(new_weir):
    a, b = Network(new_weir, "a-b")
    stomp(a, client_id="x").subscribe("/topic/t", activemq__subscriptionName="d")
    until_wanted(b, "t")
    (link,) = links(b)
    assert call(b, "DELETE", f"/v1/links/{link['id']}")[0] == 409
    a.stop()
    until_up(b, 0)
    producer = stomp(b).send("/topic/t", *numbers(3))
    assert call(b, "DELETE", f"/v1/links/{link['id']}")[0] == 204
    producer.send("/topic/t", "no longer kept")
    assert call(b, "POST", "/v1/network/discard") == (200, {"discarded": 3})
    assert (links(b.crash()), get(b, "/v1/network")["waiting"]) == ([], 0)


def test_a_message_that_waits_behind_a_stuck_worker_goes_on_to_an_idle_one(new_weir):
    a, b = Network(new_weir, "a-b")
    stuck = stomp(b).subscribe("/queue/q", ack="client", activemq__prefetchSize=1)
    until_wanted(a, "q")
    stomp(b).send("/queue/q", "never finished")
    stomp(a).send("/queue/q", "behind it")
    until(lambda: backlog(b, "q") == 2)
    assert stomp(a).subscribe("/queue/q").bodies(1) == ["behind it"]
    assert texts(stuck.arrived()) == ["never finished"]


def test_a_stream_that_is_deleted_and_made_again_still_reaches_a_waiting_reader(new_weir):
    a, b = Network(new_weir, "a-b")
    near, reader = client(a), wire(b)
    near.xadd("s", {"n": 0})
    client(b).xgroup_create("s", "g", mkstream=True)
    reader.send("XREADGROUP GROUP g c BLOCK 0 STREAMS s >")
    reader.read()
    reader.send("XREADGROUP GROUP g c BLOCK 0 STREAMS s >")
    assert near.delete("s") == 1
    near.xadd("s", {"n": 1})
    ((_, ((_, fields),)),) = reader.read()
    assert fields == [b"n", b"1"]


def test_queues_of_one_name_are_each_fed_while_no_link_joins_them(new_weir):
    a, b, c = network = Network(new_weir, "a-b a-c", include="topic:>")
    channels = [amqp.channel(weir) for weir in network]
    for ch in channels:
        amqp.bind(ch, "audit", "amq.topic", "t")

    def publish(depths, joined):
        until(lambda: sorted(bool(d["subscription"]) for d in demands(a) if d["durable"]) == [False, joined])
        amqp.publish(channels[0], "t", "x", exchange="amq.topic")
        until(lambda: [amqp.depth(ch, "audit") for ch in channels] == depths)

    publish([1, 1, 1], joined=False)
    assert call(a, "PUT", "/v1/links/q", {"url": link_to(b)[1].url, "include": "queue:>"})[0] == 201
    publish([2, 1, 2], joined=True)
    assert call(a, "DELETE", "/v1/links/q")[0] == 204
    publish([3, 2, 3], joined=False)
    for ch in channels:
        ch.queue_delete("audit")
    until(lambda: not any(demands(weir) for weir in (a, b, c)))


def test_a_clusters_next_leader_takes_over_its_links(new_weir, tmp_path):
    """One link is the cluster's own, and the other comes in through a follower. Both have messages in doubt."""
    far = new_weir().start()
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        leader, (follower, _) = cluster.start().leader(), cluster.followers()
        outward, inward = link_to(far)[1], link_to(follower)[1]
        assert call(leader, "PUT", "/v1/links/out", {"url": outward.url, "include": "queue:out"})[0] == 201
        assert call(far, "PUT", "/v1/links/in", {"url": inward.url, "include": "queue:in"})[0] == 201
        consumer = stomp(far).subscribe("/queue/out")
        stomp(leader).subscribe("/queue/in", ack="client")
        until_wanted(leader, "out")
        until_wanted(far, "in")
        for relay in (outward, inward):
            relay.holds.add("answers")
        stomp(leader).send("/queue/out", *numbers(50))
        stomp(far).send("/queue/in", *numbers(50))
        assert consumer.bodies(50) == numbers(50)
        until(lambda: backlog(leader, "in") == 50)
        assert (unsettled(leader), unsettled(far)) == (50, 50)
        leader.kill()
        for relay in (outward, inward):
            relay.cut()
            relay.mend()
        leader = cluster.leader()
        stomp(leader).send("/queue/out", "next")
        assert consumer.bodies(1) == ["next"]
        until(lambda: unsettled(leader) == unsettled(far) == 0)
        assert backlog(leader, "in") == 50
        inward.close()
