"""A subscription that remote demand has made goes when the original is deleted, and for no other reason."""

import pulsar_clients as pulsar
import pytest
import redis
from harness import until
from linking import Network, call, demands, get, until_up, until_wanted
from resp import client, wire


def subscriptions(weir, topic="t"):
    return {item["name"] for item in get(weir, f"/v1/topics/{topic}/subscriptions")["items"]}


def until_left(weir, *names):
    until(lambda: subscriptions(weir) == set(names))


def visit(weir, names, *holders):
    """Consumers come to `weir`, and leave once the holders have made their subscriptions."""
    connection = pulsar.connect(weir)
    consumers = [pulsar.subscribe(connection, name=name) for name in names]
    for holder in holders:
        until_wanted(holder, "t", len(names))
    for consumer in consumers:
        consumer.close()
    for holder in holders:
        until(lambda holder=holder: not demands(holder))
    hang_up(weir)


def hang_up(weir):
    weir.connections.pop().close()


def delete(weir, name):
    assert call(weir, "DELETE", f"/v1/topics/t/subscriptions/{name}")[0] < 300


@pytest.mark.parametrize(("shape", "terms"), [("a-b b-c", {"duplex": "false"}), ("a-b b-c c-a", {})])
def test_unsubscribing_deletes_the_copies(new_weir, shape, terms):
    a, b, c = Network(new_weir, shape, **terms)
    consumer = pulsar.subscribe(pulsar.connect(c))
    until_wanted(a, "t")
    pulsar.send(pulsar.connect(a).create_producer("t"), range(3))
    assert pulsar.numbers(pulsar.take(consumer, 3)) == [0, 1, 2]
    assert subscriptions(a) == subscriptions(b) == {"s"}
    consumer.unsubscribe()
    for weir in (a, b, c):
        until_left(weir)


def test_destroying_a_group_deletes_the_copies_that_no_client_has_used(new_weir):
    a, b = Network(new_weir, "a-b")
    near, far = client(a), client(b)
    near.xgroup_create("t", "older", mkstream=True)
    groups = ["older", "created", "joined", "unused"]
    for group in groups:
        far.xgroup_create("t", group, mkstream=True)
        far.xreadgroup(group, "c", {"t": ">"})
    until_wanted(a, "t", len(groups))
    with pytest.raises(redis.ResponseError, match="BUSYGROUP"):
        near.xgroup_create("t", "created")
    near.xgroup_createconsumer("t", "joined", "c")
    for group in groups:
        far.xgroup_destroy("t", group)
    until_left(a, *groups[:-1])
    a.crash()
    assert subscriptions(a) == set(groups[:-1])


def test_a_copy_stays_on_a_stream_that_a_client_has_renamed(new_weir):
    a, b = Network(new_weir, "a-b")
    client(a).xadd("old", {"n": 0})
    for stream in ("old", "witness"):
        client(b).xgroup_create(stream, "g", mkstream=True)
        wire(b).send(f"XREADGROUP GROUP g c BLOCK 0 STREAMS {stream} >")
        until_wanted(a, stream)
    client(a).rename("old", "t")
    client(b).delete("old")
    a.restart()
    until_up(a)
    until_wanted(a, "witness")
    client(b).delete("witness")
    until(lambda: not subscriptions(a, "witness"))
    assert subscriptions(a) == {"g"}


def test_cuts_and_restarts_delete_nothing_and_hide_no_deletion(new_weir):
    a, b, c = network = Network(new_weir, "a-b b-c")
    visit(c, ["kept", "first", "second"], a, b)
    pulsar.send(pulsar.connect(a).create_producer("t"), range(5))
    hang_up(a)

    network["b-c"].cut()
    delete(c, "first")
    for weir in network:
        weir.crash()
    until_up(a)
    assert subscriptions(a) == subscriptions(b) == {"kept", "first", "second"}
    network["b-c"].mend()
    for weir in (a, b):
        until_left(weir, "kept", "second")

    a.stop()
    delete(c, "second")
    c.restart()
    a.start()
    for weir in (a, b):
        until_left(weir, "kept")
    assert pulsar.numbers(pulsar.take(pulsar.subscribe(pulsar.connect(c), name="kept"), 5)) == list(range(5))


def test_a_copy_stays_for_a_local_consumer_and_for_another_broker(new_weir):
    a, b, c = Network(new_weir, "a-b a-c")
    visit(b, ["local", "shared", "witness"], a, c)
    visit(a, ["local"], b)
    visit(c, ["shared"], a, b)
    a.crash()
    until_up(a, 2)
    for name in ("local", "shared", "witness"):
        delete(b, name)
    for weir in (a, c):
        until_left(weir, "local", "shared")
    delete(c, "shared")
    until_left(a, "local")


def test_a_subscription_that_is_made_again_keeps_its_copy(new_weir):
    a, b = network = Network(new_weir, "a-b")
    visit(b, ["s", "witness"], a)
    network["a-b"].cut()
    delete(b, "s")
    delete(b, "witness")
    pulsar.subscribe(pulsar.connect(b)).close()
    pulsar.send(pulsar.connect(a).create_producer("t"), range(5))
    network["a-b"].mend()
    until_left(a, "s")
    assert pulsar.numbers(pulsar.take(pulsar.subscribe(pulsar.connect(b)), 5)) == list(range(5))
