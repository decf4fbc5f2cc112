"""Exchanges and bindings."""

import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from amqp_clients import (
    LAST_RESORT,
    Consumer,
    bare,
    bind,
    channel,
    declare,
    depth,
    drain,
    exists,
    get,
    publication,
    publish,
    x,
)
from harness import PATIENCE, until


def contents(ch, *queues):
    return [drain(ch, queue) for queue in queues]


def send_keys(ch, exchange, *keys):
    for key in keys:
        publish(ch, key, key, exchange=exchange)


def test_direct_takes_keys_literally_and_fanout_ignores_them(ch):
    for queue, key in (("a", "x.y"), ("b", "x.*"), ("c", "")):
        bind(ch, queue, "amq.direct", key)
        bind(ch, queue, "amq.fanout", key)
    send_keys(ch, "amq.direct", "x.y", "x.*", "", "x")
    send_keys(ch, "amq.fanout", "all")
    assert contents(ch, "a", "b", "c") == [["x.y", "all"], ["x.*", "all"], ["", "all"]]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"a": 1, "b": "two"}, ["both"]),
        ({"x-match": "any", "a": 1, "b": "two"}, ["both", "a"]),
        ({"x-match": "all", "b": None}, ["both", "wrong"]),
        ({"x-match": "all", "a": 1, "x-c": 3}, ["both", "a"]),
        ({"x-match": "all-with-x", "a": 1, "x-c": 3}, ["a"]),
        ({"x-match": "any-with-x", "b": "two", "x-c": 3}, ["both", "a"]),
        ({"x-match": "all"}, ["both", "a", "wrong", "none"]),
        ({"x-match": "any"}, []),
    ],
)
def test_headers(ch, arguments, expected):
    bind(ch, "q", "amq.headers", arguments=arguments)
    sent = {"both": {"a": 1, "b": "two"}, "a": {"a": 1, "x-c": 3}, "wrong": {"a": "1", "b": 2}, "none": None}
    for body, headers in sent.items():
        publish(ch, "", body, exchange="amq.headers", headers=headers)
    assert drain(ch, "q") == expected


def matches(pattern, words):
    if not pattern:
        return not words
    if pattern[0] == "#":
        return any(matches(pattern[1:], words[skip:]) for skip in range(len(words) + 1))
    return bool(words) and pattern[0] in ("*", words[0]) and matches(pattern[1:], words[1:])


@pytest.mark.parametrize("seed", range(3))
def test_topic_matching_agrees_with_a_plain_matcher(ch, seed):
    dice = random.Random(seed)

    def some(words):
        return ".".join(dice.choices(words, k=dice.randint(0, 5)))

    def split(key):
        return key.split(".") if key else []

    queues = [ch.queue_declare("", exclusive=True).method.queue for _ in range(20)]
    consumers = {queue: Consumer(ch, queue, auto_ack=True) for queue in queues}
    bound = set()
    for _ in range(4):
        for queue, pattern in dice.sample(sorted(bound, key=lambda b: (queues.index(b[0]), b[1])), len(bound) // 2):
            ch.queue_unbind(queue, "amq.topic", pattern)
            bound.remove((queue, pattern))
        for _ in range(30):
            queue, pattern = dice.choice(queues), some(["a", "b", "", "a*", "*", "*", "#", "#"])
            ch.queue_bind(queue, "amq.topic", pattern)
            bound.add((queue, pattern))
        keys = [some(["a", "a", "b", "b", "", "a*", "*", "#"]) for _ in range(60)]
        send_keys(ch, "amq.topic", *keys)
        for queue, consumer in consumers.items():
            patterns = [split(pattern) for owner, pattern in bound if owner == queue]
            expected = [key for key in keys if any(matches(pattern, split(key)) for pattern in patterns)]
            assert consumer.bodies(len(expected)) == expected, patterns


def test_the_example_of_events_against_commands(weir, r):
    command = [sys.executable, Path(__file__).parent.parent / "examples/topic_routing.py", str(weir.port("amqp"))]
    assert subprocess.check_output(command, text=True, timeout=PATIENCE).splitlines() == [
        "Q1: quick.orange.rabbit lazy.orange.elephant quick.orange.fox",
        "Q2: quick.orange.rabbit lazy.orange.elephant lazy.brown.fox lazy.orange.new.rabbit",
        "Q3 first: quick.orange.rabbit quick.orange.fox",
        "Q3 second: lazy.orange.elephant",
        "nobody: quick.brown.fox quick.orange.new.rabbit",
    ]
    assert r.info()["messages_unroutable"] == 2


def test_a_message_arrives_once_by_many_ways_and_round_a_ring(ch):
    for name in "abc":
        ch.exchange_declare(name, "topic")
        bind(ch, "q", name, "#")
        bind(ch, "q", name, "*")
    for source, destination in ("ab", "ac", "bc", "ca"):
        ch.exchange_bind(destination, source, "#")
    bind(ch, "far", "c", "k")
    send_keys(ch, "a", "k")
    assert contents(ch, "q", "far") == [["k"], ["k"]]
    ch.exchange_unbind("c", "a", "#")
    send_keys(ch, "a", "k")
    assert get(ch, "far").method.exchange == "a"
    ch.exchange_delete("b")
    send_keys(ch, "a", "k")
    assert contents(ch, "q", "far") == [["k", "k"], []]


def test_a_binding_is_its_key_and_arguments_however_often_it_is_made(ch):
    for arguments in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"c": 3}):
        bind(ch, "q", "amq.direct", "k", arguments)
    ch.queue_unbind("q", "amq.direct", "k", {"a": 1, "b": 2})
    publish(ch, "k", "one left", exchange="amq.direct")
    ch.queue_unbind("q", "amq.direct", "k", {"c": 3})
    publish(ch, "k", "none left", exchange="amq.direct")
    assert drain(ch, "q") == ["one left"]


def test_alternates_take_what_is_unroutable(ch, r):
    ch.exchange_declare("first", arguments={"alternate-exchange": "second"})
    ch.exchange_declare("second", arguments={"alternate-exchange": "first"})
    for queue, exchange, key in (("a", "first", "a"), ("b", "second", "a"), ("b", "second", "b")):
        bind(ch, queue, exchange, key)
    send_keys(ch, "first", "a", "b", "c")
    assert contents(ch, "a", "b") == [["a"], ["b"]]
    assert r.info()["messages_unroutable"] == 1


@pytest.mark.parametrize("exchange", ["", "amq.direct", "amq.topic"])
def test_cc_and_bcc_are_more_keys_and_bcc_is_hidden(ch, exchange):
    for queue in "abcd":
        bind(ch, queue, exchange or "amq.fanout", queue)
    publish(ch, "a", "m", exchange=exchange, headers={"CC": ["a", "b"], "BCC": ["b", "c"]})
    assert [get(ch, queue).headers for queue in "abc"] == [{"CC": ["a", "b"]}] * 3
    assert contents(ch, *"abcd") == [[]] * 4


def test_an_auto_delete_exchange_goes_with_its_last_binding(ch):
    for name in ("outer", "inner", "never bound"):
        ch.exchange_declare(name, auto_delete=True)
    ch.exchange_bind("inner", "outer")
    bind(ch, "a", "inner", "k")
    bind(ch, "b", "inner", "k")
    ch.queue_unbind("a", "inner", "k")
    assert exists(ch, exchange="inner")
    ch.queue_delete("b")
    assert [exists(ch, exchange=name) for name in ("outer", "inner", "never bound")] == [False, False, True]


def test_consistent_hashing_follows_weights_and_moves_few_keys(weir, ch):
    def spread(ch, queues):
        for key in range(400):
            ch.basic_publish("hash", str(key), str(key))
        return [set(keys) for keys in contents(ch, *queues)]

    ch.exchange_declare("hash", "x-consistent-hash", durable=True)
    bind(ch, "a", "hash", "1")
    bind(ch, "b", "hash", "3")
    a, b = spread(ch, "ab")
    assert len(a) + len(b) == len(a | b) == 400
    assert 60 < len(a) < 140
    ch = channel(weir.crash())
    bind(ch, "c", "hash", "1")
    later_a, later_b, c = spread(ch, "abc")
    assert (later_a, later_b) == (a - c, b - c)
    assert 40 < len(c) < 120


@pytest.mark.parametrize(
    ("arguments", "properties"),
    [({"hash-header": "h"}, {"headers": {"h": "same"}}), ({"hash-property": "message_id"}, {"message_id": "same"})],
)
def test_consistent_hashing_by_something_else_than_the_key(ch, arguments, properties):
    ch.exchange_declare("hash", "x-consistent-hash", arguments=arguments)
    bind(ch, "a", "hash", "1")
    bind(ch, "b", "hash", "1")
    for key in range(30):
        publish(ch, str(key), key, exchange="hash", **properties)
    assert sorted([depth(ch, "a"), depth(ch, "b")]) == [0, 30]


@pytest.fixture
def later(ch):
    ch.exchange_declare("later", "x-delayed-message", durable=True, arguments=x(delayed_type="direct"))
    bind(ch, "q", "later", "k")


@pytest.mark.usefixtures("later")
def test_a_delayed_message_waits_its_own_time(ch):
    consumer, start = Consumer(ch, "q"), time.time()
    publish(ch, "k", "at once", exchange="later")
    for delay in (1 << 40, 200):
        publish(ch, "k", delay, exchange="later", headers=x(delay=delay))
    first, second = consumer.take(2)
    assert time.time() - start >= 0.199
    assert (first.body, second.body) == (b"at once", b"200")
    assert second.headers["x-delay"] == -200


@pytest.mark.usefixtures("later")
def test_many_different_delays_all_end_and_none_early(weir, ch):
    consumer, w, start = Consumer(ch, "q", auto_ack=True), bare(weir), time.time()
    delays = [1 + number * 7 % 500 for number in range(500)]
    w.write(b"".join(publication("k", b"%d" % each, "later", headers=x(delay=each)) for each in delays))
    left = sorted(delays)
    while left:
        for body in consumer.bodies(1):
            assert (time.time() - start) * 1000 >= int(body) - 1
            left.remove(int(body))


@pytest.mark.usefixtures("later")
def test_delays_outlive_a_crash_and_end_once(weir, ch):
    start = time.time()
    for delay in (1 << 40, 1, 700):
        publish(ch, "k", delay, exchange="later", headers=x(delay=delay))
    until(lambda: depth(ch, "q"))
    assert Consumer(channel(weir.crash()), "q").bodies(2) == ["1", "700"]
    assert time.time() - start >= 0.699
    assert drain(channel(weir.crash()), "q") == ["1", "700"]


@pytest.mark.usefixtures("later")
def test_a_delayed_message_keeps_its_blind_copies(ch):
    bind(ch, "blind", "later", "b")
    publish(ch, "k", "m", exchange="later", headers={"x-delay": 1, "BCC": ["b"]})
    until(lambda: depth(ch, "q"))
    assert drain(ch, "blind") == ["m"]


def test_only_durable_routes_outlive_a_restart(weir, ch):
    ch.exchange_declare("lasting", "topic", durable=True)
    ch.exchange_declare("passing", "topic")
    ch.exchange_bind("amq.fanout", "lasting", "a.#")
    bind(ch, "q", "amq.fanout")
    bind(ch, "q", "lasting", "unbound")
    ch.queue_unbind("q", "lasting", "unbound")
    declare(ch, "deleted")
    ch.queue_bind("deleted", "lasting", "#")
    ch.queue_delete("deleted")
    ch = channel(weir.crash())
    declare(ch, "deleted")
    send_keys(ch, "lasting", "a.b", "unbound")
    assert contents(ch, "q", "deleted") == [["a.b"], []]
    assert not exists(ch, exchange="passing")


@pytest.mark.usefixtures("later")
@pytest.mark.parametrize(
    ("arguments", "keeper"),
    [({"dead_letter_exchange": "amq.fanout"}, "dead"), ({}, LAST_RESORT)],
    ids=["with an exchange", "without"],
)
def test_a_delayed_message_that_is_refused_is_kept_once(ch, arguments, keeper):
    bind(ch, "dead", "amq.fanout")
    declare(ch, LAST_RESORT)
    declare(ch, "full", max_length=0, overflow="reject-publish-dlx", **arguments)
    ch.queue_bind("full", "later", "f")
    publish(ch, "f", "m", exchange="later", headers=x(delay=1))
    until(lambda: depth(ch, keeper))
    assert depth(ch, "dead") + depth(ch, LAST_RESORT) == 1
