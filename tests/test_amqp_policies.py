"""Times to live, length limits, priorities, delivery limits, and the dead letters that they make."""

import random
import struct
import time

import pytest
from amqp_clients import (
    LAST_RESORT,
    Consumer,
    bare,
    bind,
    channel,
    declare,
    declare_with_dead,
    depth,
    drain,
    exists,
    frame,
    get,
    publication,
    publish,
)
from harness import until


def deaths(message):
    return [(death["queue"], death["reason"], death["count"]) for death in message.headers["x-death"]]


def test_a_short_ttl_behind_a_long_one_expires_on_time(ch):
    declare_with_dead(ch, "q", message_ttl=134_217_728_000)  # Celery's longest, beyond 32 bits.
    publish(ch, "q", "the queue's")
    publish(ch, "q", "long", expiration=str(1 << 40))
    start = time.time()
    publish(ch, "q", "short", expiration="100")
    (dead,) = Consumer(ch, "dead").take(1)
    assert time.time() - start >= 0.099
    assert (dead.body, dead.properties.expiration, deaths(dead)) == (b"short", None, [("q", "expired", 1)])
    assert dead.headers["x-death"][0]["original-expiration"] == "100"
    assert drain(ch, "q") == ["the queue's", "long"]


def test_the_ttl_of_the_queue_caps_that_of_a_message_and_drops_are_counted(ch, r):
    declare(ch, "q", message_ttl=20)
    publish(ch, "q", 1, 2, expiration="900000")
    until(lambda: r.info()["messages_dropped"] == 2)
    assert drain(ch, "q") == []


@pytest.mark.parametrize("kind", "bBsuIil")
def test_an_integer_argument_may_have_any_width(weir, ch, kind):
    table = b"\x0cx-max-length" + kind.encode() + struct.pack(">" + "bBhHiIq"["bBsuIil".index(kind)], 2)
    w = bare(weir)
    w.write(frame(1, 1, struct.pack(">HHH3sI", 50, 10, 0, b"\1q\2", len(table)) + table))
    assert w.method().NAME == "Queue.DeclareOk"
    declare(ch, "q", max_length=2)
    publish(ch, "q", *range(3))
    assert drain(ch, "q") == ["1", "2"]


def test_no_time_to_live_still_reaches_a_waiting_consumer(ch):
    declare_with_dead(ch, "q", message_ttl=0)
    dead, consumer = Consumer(ch, "dead"), Consumer(ch, "q", prefetch=1)
    publish(ch, "q", "taken", "missed")
    assert (consumer.bodies(1), dead.bodies(1)) == (["taken"], ["missed"])


def test_a_held_message_expires_only_once_it_is_back(ch):
    declare_with_dead(ch, "q")
    dead, consumer = Consumer(ch, "dead"), Consumer(ch, "q", prefetch=1)
    publish(ch, "q", "held", expiration="20")
    publish(ch, "q", "waiting", expiration="40")
    assert dead.bodies(1) == ["waiting"]
    ch.basic_nack(consumer.take(1)[0].tag)
    assert (dead.bodies(1), consumer.bodies()) == (["held"], [])


def test_a_ttl_runs_on_through_a_crash(weir, ch):
    declare_with_dead(ch, "q")
    publish(ch, "q", "long", expiration="900000")
    publish(ch, "q", "short", expiration="300")
    ch = channel(weir.crash())
    assert (Consumer(ch, "dead").bodies(1), drain(ch, "q")) == (["short"], ["long"])


@pytest.mark.parametrize("limit", [{"max_length": 2}, {"max_length_bytes": 5}], ids=["count", "bytes"])
@pytest.mark.parametrize(
    ("overflow", "accepted", "kept", "dead"),
    [
        ("drop-head", [True] * 4, ["cc", "dd"], ["aa", "bb"]),
        ("reject-publish", [True, True, False, False], ["aa", "bb"], []),
        ("reject-publish-dlx", [True, True, False, False], ["aa", "bb"], ["cc", "dd"]),
    ],
)
def test_overflow(weir, ch, limit, overflow, accepted, kept, dead):
    declare_with_dead(ch, "q", overflow=overflow, **limit)
    publish(ch, "q", "held")
    get(ch, "q")  # What a consumer holds takes no room.
    w = bare(weir).confirming()
    w.write(b"".join(publication("q", body) for body in (b"aa", b"bb", b"cc", b"dd")))
    assert w.confirms(4) == accepted
    assert drain(ch, "q") == kept
    letters = Consumer(ch, "dead").take(len(dead))
    assert [(each.body.decode(), deaths(each)) for each in letters] == [(body, [("q", "maxlen", 1)]) for body in dead]


@pytest.mark.parametrize("limit", [{"max_length": 2}, {"max_length_bytes": 5}], ids=["count", "bytes"])
@pytest.mark.parametrize("event", ["requeue", "crash", "purge"])
def test_a_length_limit_stays_exact(weir, ch, limit, event):
    declare(ch, "q", **limit)
    publish(ch, "q", "aa", "bb")
    match event:
        case "requeue":
            ch.basic_nack(get(ch, "q").tag)
        case "crash":
            ch = channel(weir.crash())
        case "purge":
            ch.queue_purge("q")
            publish(ch, "q", "bb")
    publish(ch, "q", "cc")
    assert drain(ch, "q") == ["bb", "cc"]


@pytest.mark.parametrize("highest", [5, 255])
def test_priorities_order_a_backlog_before_and_after_a_crash(weir, ch, highest):
    declare(ch, "q", max_priority=highest)
    priorities = random.Random(highest).choices([None, 0, 1, 4, 5, 6, 63, 64, 200, 255], k=600)
    w = bare(weir).confirming()
    w.write(b"".join(publication("q", b"%500d" % number, priority=each) for number, each in enumerate(priorities)))
    w.confirms(600)
    expected = sorted(range(600), key=lambda number: -min(priorities[number] or 0, highest))
    assert [int(get(ch, "q", auto_ack=True).body) for _ in range(100)] == expected[:100]
    assert [int(body) for body in Consumer(channel(weir.crash()), "q").bodies(500)] == expected[100:]


def test_a_returned_message_keeps_its_priority(ch):
    declare(ch, "q", max_priority=5)
    publish(ch, "q", "returned", "peer", priority=2)
    held = get(ch, "q")
    publish(ch, "q", "low", priority=1)
    publish(ch, "q", "high", priority=3)
    ch.basic_nack(held.tag)
    assert drain(ch, "q") == ["high", "returned", "peer", "low"]


def reject_until_gone(ch, queue):
    counts = []
    while message := get(ch, queue):
        counts.append(message.headers.get("x-delivery-count", 0))
        assert len(counts) < 100
        ch.basic_reject(message.tag)
    return counts


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_delivery_limit(ch, kind):
    declare_with_dead(ch, "q", queue_type=kind, delivery_limit=2)
    publish(ch, "q", "poison")
    assert reject_until_gone(ch, "q") == [0, 1, 2]
    assert deaths(Consumer(ch, "dead").take(1)[0]) == [("q", "delivery_limit", 1)]


def test_poison_with_nowhere_to_go_is_kept(ch, r):
    declare(ch, "q", queue_type="quorum")
    publish(ch, "q", "poison")
    assert reject_until_gone(ch, "q") == list(range(21))
    assert deaths(get(ch, LAST_RESORT)) == [("q", "delivery_limit", 1)]
    assert (r.info()["messages_dead_lettered"], r.info()["messages_dropped"]) == (1, 0)


@pytest.mark.parametrize(
    ("backoff", "waits_ms"),
    [
        ({}, [40, 80, 120]),
        ({"delayed_retry_multiplier": 3}, [40, 120, 360]),
        ({"delayed_retry_multiplier": 100_000, "delayed_retry_max": 90}, [40, 90, 90]),
    ],
    ids=["even steps", "multiplied", "capped"],
)
def test_redeliveries_back_off(ch, backoff, waits_ms):
    declare_with_dead(ch, "q", delivery_limit=3, delayed_retry_min=40, **backoff)
    consumer = Consumer(ch, "q")
    publish(ch, "q", "poison")
    (message,) = consumer.take(1)
    for wait_ms in waits_ms:
        start = time.time()
        ch.basic_reject(message.tag)
        (message,) = consumer.take(1)
        assert (time.time() - start) * 1000 >= wait_ms - 1
    ch.basic_reject(message.tag)
    assert drain(ch, "dead") == ["poison"]


def test_a_backoff_lets_others_pass_and_outlives_a_crash(weir, ch):
    declare(ch, "q", delayed_retry_min=900_000)
    publish(ch, "q", "poison", "next")
    ch.basic_reject(get(ch, "q").tag)
    assert drain(ch, "q") == ["next"]
    ch = channel(weir.crash())
    assert (drain(ch, "q"), depth(ch, "q")) == ([], 1)


def test_a_retry_loop_writes_its_history_in_x_death(ch):
    ch.exchange_declare("retry")
    declare(ch, "work", dead_letter_exchange="retry")
    declare(ch, "wait", message_ttl=1, dead_letter_exchange="amq.direct")
    ch.queue_bind("work", "amq.direct", "k")
    ch.queue_bind("wait", "retry", "k")
    consumer = Consumer(ch, "work")
    publish(ch, "k", "m", exchange="amq.direct", headers={"mine": 1}, message_id="7")
    for _ in range(3):
        ch.basic_reject(consumer.take(1)[0].tag, requeue=False)
    (message,) = consumer.take(1)
    assert deaths(message) == [("wait", "expired", 3), ("work", "rejected", 3)]
    history = message.headers.pop("x-death")
    assert [(each["exchange"], each["routing-keys"]) for each in history] == [("retry", ["k"]), ("amq.direct", ["k"])]
    assert history[0]["time"] >= history[1]["time"]
    assert message.properties.message_id == "7"
    assert message.headers == {
        "mine": 1,
        **{"x-first-death-queue": "work", "x-first-death-reason": "rejected", "x-first-death-exchange": "amq.direct"},
        **{"x-last-death-queue": "wait", "x-last-death-reason": "expired", "x-last-death-exchange": "retry"},
    }


def test_a_message_that_a_client_publishes_again_is_in_no_cycle(ch):
    """Retrying by hand usually copies the headers, and x-death with them."""
    declare_with_dead(ch, "second", message_ttl=1)
    declare(ch, "first", message_ttl=1, dead_letter_exchange="", dead_letter_routing_key="second")
    publish(ch, "first", "m")
    publish(ch, "first", "again", headers=until(lambda: get(ch, "dead")).headers)
    until(lambda: depth(ch, "dead") or exists(ch, LAST_RESORT))
    assert drain(ch, "dead") == ["again"]


@pytest.mark.parametrize(
    ("exchange", "key"),
    [("none", "k"), ("amq.direct", "unbound"), ("", "full"), ("", "q")],
    ids=["no exchange", "no route", "refused", "cycle"],
)
def test_a_dead_letter_that_cannot_be_delivered_is_kept(ch, exchange, key):
    declare(ch, "full", max_length=0, overflow="reject-publish")
    declare(ch, "q", message_ttl=1, dead_letter_exchange=exchange, dead_letter_routing_key=key)
    publish(ch, "q", "m")
    until(lambda: exists(ch, LAST_RESORT))
    assert [drain(ch, queue) for queue in (LAST_RESORT, "q", "full")] == [["m"], [], []]


def test_the_last_resort_does_not_feed_itself(ch, r):
    declare(ch, LAST_RESORT, max_length=1, dead_letter_exchange="none")
    publish(ch, LAST_RESORT, "a", "b")
    assert r.info()["messages_dead_lettered"] <= 2


def test_a_dead_letter_is_routed_like_any_message(ch):
    bind(ch, "a", "amq.topic", "k.*")
    bind(ch, "b", "amq.topic", "copy")
    declare(ch, "q", dead_letter_exchange="amq.topic")
    ch.queue_bind("q", "amq.fanout")
    publish(ch, "k.1", "m", exchange="amq.fanout", headers={"CC": ["copy"]})
    ch.basic_nack(get(ch, "q").tag, requeue=False)
    for queue in "ab":
        (message,) = Consumer(ch, queue).take(1)
        assert (message.method.exchange, message.method.routing_key) == ("amq.topic", "k.1")
        assert message.headers["x-death"][0]["routing-keys"] == ["k.1", "copy"]


def test_the_last_resort_does_not_feed_itself_through_another_queue(ch, r):
    declare(ch, "other", max_length=0, dead_letter_exchange="none")
    declare(ch, LAST_RESORT, max_length=1, dead_letter_exchange="", dead_letter_routing_key="other")
    publish(ch, LAST_RESORT, "a", "b")
    until(lambda: r.info()["messages_dropped"] == 1)
    assert drain(ch, LAST_RESORT) == ["b"]


@pytest.mark.parametrize(("key", "copies"), [({}, 1), ({"dead_letter_routing_key": "k"}, 0)], ids=["same key", "new"])
def test_a_dead_letter_keeps_its_blind_copies_unless_it_is_readdressed(weir, ch, key, copies):
    bind(ch, "open", "amq.direct", "k")
    bind(ch, "blind", "amq.direct", "secret")
    declare(ch, "q", dead_letter_exchange="amq.direct", **key)
    ch.queue_bind("q", "amq.fanout")
    publish(ch, "k", "m", exchange="amq.fanout", headers={"BCC": ["secret"]})
    ch = channel(weir.crash())
    ch.basic_reject(get(ch, "q").tag, requeue=False)
    (message,) = Consumer(ch, "open").take(1)
    assert message.body == b"m"
    assert "secret" not in str(message.headers)
    assert depth(ch, "blind") == copies


def test_a_returned_message_still_expires_unasked(ch):
    declare_with_dead(ch, "q", message_ttl=500)
    publish(ch, "q", "m")
    ch.basic_nack(get(ch, "q").tag)
    assert Consumer(ch, "dead").bodies(1) == ["m"]
