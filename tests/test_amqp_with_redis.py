"""One name in two protocols."""

import json

import pytest
import redis
from amqp_clients import Consumer, bare, bind, channel, declare, declare_with_dead, depth, drain, get, publish, sync
from pika.exceptions import ChannelClosedByBroker, UnroutableError
from resp import blocked, client, ids, wire


def read_group(r, group, **options):
    return [entry for _, entries in r.xreadgroup(group, "ann", {"q": ">"}, **options) for entry in entries]


def texts(entries):
    return [fields["body"] for _, fields in entries]


def test_a_message_as_an_entry(ch, r):
    bind(ch, "q", "amq.direct", "k")
    headers = {"text": "t", "number": 1, "list": [True, None], "body": "b", "key": "c"}
    publish(ch, "k", "m", exchange="amq.direct", content_type="text/plain", priority=2, headers=headers)
    publish(ch, "q", "", headers={"x-key": "wins"})
    assert [fields for _, fields in r.xrange("q")] == [
        {"body": "m", "key": "k", "content-type": "text/plain", "priority": "2"}
        | {"text": "t", "number": "1", "list": "[true,null]", "header.body": "b", "header.key": "c"},
        {"body": "", "key": "wins"},
    ]


def test_an_entry_as_a_message(ch, r):
    declare(ch, "q")
    consumer = Consumer(ch, "q")
    for fields in ({"other": "o", "body": b"\xff", "key": "k"}, {"only": "m"}, {"a": "1", "b": "é"}):
        r.xadd("q", fields)
    named, only, several = consumer.take(3)
    assert (named.body, named.headers, named.method.routing_key) == (b"\xff", {"other": "o", "x-key": "k"}, "q")
    assert (only.body, only.headers) == (b"m", {"x-body-field": "only"})
    assert json.loads(several.body) == several.headers == {"a": "1", "b": "é"}
    assert several.properties.content_type == "application/json"


def test_a_stream_is_a_queue_without_being_declared_and_keeps_its_entries(weir, ch, r):
    r.xadd("q", {"body": "from redis"})
    publish(ch, "q", "from amqp")
    assert drain(ch, "q") == ["from redis", "from amqp"]
    weir.crash()
    assert drain(channel(weir), "q") == []
    assert texts(client(weir).xrange("q")) == ["from redis", "from amqp"]


def test_a_stream_declared_as_a_stream_has_offsets(ch, r):
    for number in range(3):
        r.xadd("q", {"body": number})
    declare(ch, "q", queue_type="stream")
    assert Consumer(ch, "q", prefetch=5, stream_offset=1).bodies(2) == ["1", "2"]


def test_a_publish_wakes_blocked_readers(weir, ch, r):
    declare(ch, "q")
    r.xgroup_create("q", "g")
    waiters = [
        blocked(weir, f"{read} BLOCK 0 STREAMS q {at}") for read, at in [("XREAD", "$"), ("XREADGROUP GROUP g a", ">")]
    ]
    publish(ch, "q", "m")
    assert [waiter.read()[0][1][0][1] for waiter in waiters] == [[b"body", b"m", b"key", b"q"]] * 2


def test_another_group_gets_its_own_copies_whatever_the_queue_does(ch, r):
    declare(ch, "q", max_length=2)
    r.xgroup_create("q", "g")
    publish(ch, "q", *"abc")
    assert get(ch, "q", auto_ack=True).body == b"b"
    ch.queue_purge("q")
    entries = read_group(r, "g")
    assert texts(entries) == list("abc")
    r.xack("q", "g", *ids(entries))
    assert r.xlen("q") == 0


def test_the_group_default_competes_with_the_consumers_of_the_queue(ch, r):
    declare(ch, "q")
    publish(ch, "q", *"abcd")
    held = get(ch, "q")
    entries = read_group(r, "default", count=2)
    assert (texts(entries), depth(ch, "q")) == (["b", "c"], 1)
    ch.basic_nack(held.tag)
    sync(ch)
    entries += read_group(r, "default", count=1)
    assert (texts(entries), drain(ch, "q")) == (["b", "c", "a"], ["d"])
    assert r.xack("q", "default", *ids(entries)) == 3
    assert r.xlen("q") == 0


def test_a_queue_goes_on_from_where_the_group_default_was(ch, r):
    for body in "abcd":
        r.xadd("q", {"body": body})
    r.xgroup_create("q", "default", 0)
    read_group(r, "default", count=2)
    assert drain(ch, "q") == ["c", "d"]
    assert r.xpending("q", "default")["pending"] == 2


@pytest.mark.parametrize("arguments", [{}, {"delayed_retry_min": 20}], ids=["at once", "after a backoff"])
def test_a_returned_message_wakes_a_blocked_reader_of_the_group_default(weir, ch, arguments):
    declare(ch, "q", **arguments)
    publish(ch, "q", "m")
    held = get(ch, "q")
    waiter = blocked(weir, "XREADGROUP GROUP default ann BLOCK 5000 STREAMS q >")
    ch.basic_nack(held.tag)
    sync(ch)
    assert waiter.read()[0][1][0][1][:2] == [b"body", b"m"]


def test_the_keyspace_and_queues_do_not_meet(weir, ch, r):
    declare(ch, "q")
    publish(ch, "q", "m")
    assert (r.keys(), r.exists("q"), r.type("q"), r.delete("q"), r.rpop("q")) == ([], 0, "none", 0, None)
    r.rpush("q", "item")
    assert r.rpop("q") == "item"
    r.flushall()
    assert wire(weir).call("XGROUP DESTROY q default").startswith("ERR")
    assert drain(channel(weir.crash()), "q") == ["m"]


def test_deleting_a_stream_of_redis_cancels_its_consumers(weir, r):
    r.xadd("q", {"body": "m"})
    w = bare(weir, capabilities=["consumer_cancel_notify"]).consume("q")
    w.message()
    assert r.delete("q") == 1
    assert w.method().NAME == "Basic.Cancel"


def test_entries_that_redis_removes_leave_the_queue(ch, r):
    declare(ch, "q")
    publish(ch, "q", *"abcd")
    held, returned = get(ch, "q"), get(ch, "q")
    ch.basic_nack(returned.tag)
    sync(ch)
    assert r.xdel("q", *ids(r.xrange("q"))[:3]) == 3
    ch.basic_nack(held.tag)
    assert (drain(ch, "q"), depth(ch, "q")) == (["d"], 0)


@pytest.mark.parametrize("history", ["trimmed", "added before the queue"])
def test_entries_that_have_gone_take_no_room_in_the_queue(ch, r, history):
    if history == "trimmed":
        declare(ch, "q", max_length_bytes=100)
        publish(ch, "q", bytes(90))
        r.xtrim("q", maxlen=0, approximate=False)
    else:
        r.xadd("q", {"body": "m"})
        declare(ch, "q", max_length_bytes=100)
        assert drain(ch, "q") == ["m"]
    publish(ch, "q", "a" * 95)
    assert drain(ch, "q") == ["a" * 95]


def test_the_policy_of_a_queue_holds_for_redis_too(ch, r):
    declare_with_dead(ch, "q", max_length=1, overflow="reject-publish")
    ch.queue_bind("q", "amq.topic", "#")
    r.xadd("q", {"only": "m"})
    with pytest.raises(redis.ResponseError):
        r.xadd("q", {"body": "refused"})
    with pytest.raises(redis.ResponseError):
        r.publish("a", "refused")
    ch.basic_reject(get(ch, "q").tag, requeue=False)
    sync(ch)
    ((_, fields),) = r.xrange("dead")
    assert (fields["only"], json.loads(fields["x-death"])[0]["reason"]) == ("m", "rejected")


def test_amq_topic_and_channels_are_joined(weir, ch, r):
    bind(ch, "q", "amq.topic", "a.*")
    exact, pattern = wire(weir), wire(weir)
    exact.call("SUBSCRIBE a.b")
    pattern.call("PSUBSCRIBE a.*")
    publish(channel(weir, "other"), "a.b", "another vhost", exchange="amq.topic")
    publish(ch, "a.b", "another exchange", exchange="amq.direct")
    publish(ch, "a.b", "from amqp", exchange="amq.topic")
    assert r.publish("a.b", "from redis") == 2  # Queues are not counted.
    assert [each[-1] for each in exact.reads(2) + pattern.reads(2)] == [b"from amqp", b"from redis"] * 2
    assert (exact.call("PING")[0], r.info()["messages_unroutable"]) == (b"pong", 2)
    got = Consumer(channel(weir.crash()), "q").take(2)
    assert [(each.method.exchange, each.method.routing_key, each.body) for each in got] == [
        ("amq.topic", "a.b", b"from amqp"),
        ("amq.topic", "a.b", b"from redis"),
    ]


def test_a_subscriber_to_a_channel_is_a_route(weir, ch):
    wire(weir).call("SUBSCRIBE heard")
    ch.confirm_delivery()
    publish(ch, "heard", "m", exchange="amq.topic", mandatory=True)
    with pytest.raises(UnroutableError):
        publish(ch, "unheard", "m", exchange="amq.topic", mandatory=True)


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("state", ["fresh", "held", "returned"])
@pytest.mark.parametrize("removal", ["xdel", "xtrim"])
def test_removing_one_entry_frees_exactly_its_bytes(weir, ch, r, removal, state, crash):
    declare(ch, "q", max_length_bytes=100, overflow="reject-publish")
    publish(ch, "q", "a" * 50, "b" * 40)
    held = get(ch, "q") if state != "fresh" else None
    if state == "returned":
        ch.basic_nack(held.tag)
        sync(ch)
    assert (r.xdel("q", ids(r.xrange("q"))[0]) if removal == "xdel" else r.xtrim("q", 1, approximate=False)) == 1
    if crash:
        ch = channel(weir.crash())
    elif state == "held":
        ch.basic_nack(held.tag)
    publish(ch, "q", "c" * 60, "d")
    assert drain(ch, "q") == ["b" * 40, "c" * 60]


def test_a_returned_message_that_redis_acknowledges_takes_no_room(ch, r):
    declare(ch, "q", max_length_bytes=100)
    publish(ch, "q", "a" * 50, "b" * 40)
    ch.basic_nack(get(ch, "q").tag)
    sync(ch)
    assert r.xack("q", "default", ids(r.xrange("q"))[0]) == 1
    publish(ch, "q", "c" * 60)
    assert drain(ch, "q") == ["b" * 40, "c" * 60]


def test_a_byte_limit_on_a_stream_that_is_on_disk(weir, r):
    for _ in range(300):
        r.xadd("q", {"body": "m" * 10_000})
    ch = channel(weir.restart())
    declare(ch, "q", max_length_bytes=3_010_000)
    assert depth(ch, "q") == 300
    assert client(weir).xtrim("q", 100, approximate=False) == 200
    publish(ch, "q", bytes(2_000_000))
    assert depth(ch, "q") == 101
    publish(ch, "q", bytes(10_000))
    assert depth(ch, "q") == 101


def test_a_deleted_queue_is_gone_though_a_group_keeps_its_entries(weir, ch, r):
    declare(ch, "q")
    r.xgroup_create("q", "audit", "0")
    publish(ch, "q", "acknowledged", "waiting")
    ch.basic_ack(get(ch, "q").tag)
    ch.queue_delete("q")
    with pytest.raises(ChannelClosedByBroker, match="404"):
        channel(weir).queue_declare("q", passive=True)
    ch.confirm_delivery()
    with pytest.raises(UnroutableError):
        ch.basic_publish("", "q", b"unroutable", mandatory=True)
    declare(ch, "q")
    publish(ch, "q", "new")
    assert drain(channel(weir.crash()), "q") == ["new"]
    assert texts(read_group(client(weir), "audit")) == ["acknowledged", "waiting", "new"]
