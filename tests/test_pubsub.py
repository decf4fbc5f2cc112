"""Channels: live fan-out, with nothing stored."""

import pytest
from harness import KIB, MIB, until
from resp import NULL, Push, body, client, encode, silent, wire


def subscriber(weir, command, protocol=2):
    w = wire(weir, protocol)
    w.send(command)
    w.reads(len(command.split()) - 1)
    return w


def test_redis_py_gets_messages_by_name_and_pattern_from_any_database(weir, protocol):
    listener = weir.own(client(weir, protocol=protocol).pubsub())
    listener.subscribe("news.tech")
    listener.psubscribe("news.*")
    messages = listener.listen()
    assert [next(messages)["data"] for _ in range(2)] == [1, 2]
    assert client(weir, db=5).publish("news.tech", "hello") == 2
    assert [next(messages) for _ in range(2)] == [
        {"type": "message", "pattern": None, "channel": "news.tech", "data": "hello"},
        {"type": "pmessage", "pattern": "news.*", "channel": "news.tech", "data": "hello"},
    ]


@pytest.mark.parametrize("size", [16, 4 * KIB, 300 * KIB])
def test_every_subscriber_gets_every_message_in_order(weir, size):
    listeners = [subscriber(weir, "SUBSCRIBE a b", protocol) for protocol in (2, 3, 2, 3)]
    messages = [[b"ab"[number % 2 :][:1], body(number, size).encode()] for number in range(40)]
    assert wire(weir).calls(*[["PUBLISH", *each] for each in messages]) == [4] * 40
    for listener in listeners:
        assert listener.reads(40) == [[b"message", *each] for each in messages]


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("*", ["", "a.b"], []),
        ("a?c", ["abc", "a.c"], ["ac", "abbc", "ABC"]),
        ("*.log", [".log", "x.log.log"], ["x.logs", "log"]),
        ("*ab*ab*", ["abab", "xabyabz", "ababab"], ["ab", "aba"]),
        ("[a-c]x", ["ax", "cx"], ["dx", "x"]),
        ("[^a]x", ["bx"], ["ax"]),
        (r"a\*", ["a*"], ["ab", r"a\*"]),
        ("a*" * 25 + "b", ["a" * 60 + "b"], ["a" * 60, "b" + "a" * 60]),
    ],
)
def test_globs(weir, r, pattern, matching, others):
    listener = subscriber(weir, f"PSUBSCRIBE {pattern}")
    assert [r.publish(channel, "x") for channel in others + matching] == [0] * len(others) + [1] * len(matching)
    assert listener.reads(len(matching)) == [[b"pmessage", pattern.encode(), name.encode(), b"x"] for name in matching]


def test_sharded_channels_are_apart_from_the_others(weir, r):
    plain, pattern, sharded = (subscriber(weir, each) for each in ("SUBSCRIBE a", "PSUBSCRIBE *", "SSUBSCRIBE a"))
    assert r.spublish("a", "one") == 1
    assert sharded.read() == [b"smessage", b"a", b"one"]
    assert silent(weir, plain, pattern)
    assert r.publish("a", "two") == 2
    assert sharded.call("SUNSUBSCRIBE") == [b"sunsubscribe", b"a", 0]


def test_pubsub_counts_follow_subscribers(weir, r):
    commands = ("SUBSCRIBE a b b", "SUBSCRIBE a", "PSUBSCRIBE a* b*", "PSUBSCRIBE a*", "SSUBSCRIBE s")
    listeners = [subscriber(weir, command) for command in commands]
    assert (sorted(r.pubsub_channels()), r.pubsub_channels("b*")) == (["a", "b"], ["b"])
    assert r.pubsub_numsub("a", "b", "s") == [("a", 2), ("b", 1), ("s", 0)]
    assert (r.pubsub_numpat(), r.pubsub_shardchannels(), r.pubsub_shardnumsub("s")) == (2, ["s"], [("s", 1)])
    for listener in listeners:
        listener.close()
    until(lambda: (r.pubsub_channels(), r.pubsub_numpat(), r.pubsub_shardchannels()) == ([], 0, []))


def test_a_resp2_subscriber_may_do_little_else(weir):
    w = subscriber(weir, "SUBSCRIBE a")
    assert w.call("GET key").startswith("ERR Can't execute 'get'")
    assert w.call("PING") == [b"pong", b""]
    assert w.calls("UNSUBSCRIBE", "UNSUBSCRIBE") == [[b"unsubscribe", b"a", 0], [b"unsubscribe", NULL, 0]]
    assert w.call("GET key") == NULL


def test_a_resp3_subscriber_gets_pushes_between_replies(weir, r):
    w = subscriber(weir, "SUBSCRIBE a", 3)
    assert w.calls("SET key 1", "PING") == ["OK", "PONG"]
    r.publish("a", "x")
    message = w.read()
    assert (type(message), message) == (Push, [b"message", b"a", b"x"])


@pytest.mark.parametrize("command", ["PUBLISH", "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE"])
def test_a_channel_without_subscribers_takes_no_memory(weir, r, command):
    before, w, count = r.info()["used_memory"], wire(weir), 10_000
    w.write(b"".join(encode(command, f"one.{number}", f"two.{number}*") for number in range(count)))
    w.reads(count if command == "PUBLISH" else 2 * count)
    if command != "PUBLISH":
        assert r.info()["used_memory"] > before + 32 * count
        w.send(command.replace("SUB", "UNSUB"))
        w.reads(2 * count)
    until(lambda: r.info()["used_memory"] < before + count)


def test_a_subscriber_that_stops_reading_is_dropped_and_others_go_on(unstarted):
    weir = unstarted.start("server.subscriber_buffer=1MiB")
    r, stuck, reading = client(weir), subscriber(weir, "SUBSCRIBE a"), subscriber(weir, "SUBSCRIBE a")
    messages = [[b"message", b"a", body(number, 64 * KIB).encode()] for number in range(500)]
    for message in messages:
        receivers = r.publish("a", message[2])
        assert reading.read() == message
    assert receivers == 1
    assert r.info()["client_output_buffer_limit_disconnections"] == 1
    assert f"disconnected the subscriber 127.0.0.1:{stuck.socket.getsockname()[1]}" in weir.log
    gapless = b"".join(encode(*message) for message in messages).startswith(stuck.rest())
    assert gapless


def test_late_readers_share_large_messages_and_get_all_sizes_in_order(weir):
    r, readers = client(weir), [subscriber(weir, "SUBSCRIBE a") for _ in range(20)]
    before = r.info()["used_memory"]
    sizes = [6 * MIB, 200 * KIB, 3 * MIB, 700 * KIB, 700 * KIB, 10, 2 * MIB, 20]
    messages = [[b"message", b"a", body(number, size).encode()] for number, size in enumerate(sizes)]
    for number, message in enumerate(messages):
        assert r.publish("a", message[2]) == len(readers)
        if number == 4:
            assert r.info()["used_memory"] < before + 16 * MIB
    readers.pop().socket.close()
    for reader in readers:
        in_order = reader.reads(len(messages)) == messages
        assert in_order
    until(lambda: r.info()["used_memory"] < before + 2 * MIB)
