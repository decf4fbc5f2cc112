"""MQTT's bad input and limits, and faults that users have reported in other brokers."""

import random
import resource
from pathlib import Path

import pytest
from amqp_clients import declare
from harness import KIB, MIB, until
from mqtt_clients import (
    CONNACK,
    CONNECT,
    DISCONNECT,
    PINGREQ,
    PUBACK,
    PUBCOMP,
    PUBLISH,
    PUBREC,
    PUBREL,
    SUBACK,
    SUBSCRIBE,
    UNSUBSCRIBE,
    Bare,
    Will,
    device,
    lasting,
    numbered,
    packet,
    text,
    varint,
)
from resp import client as redis_client
from resp import silent

MALFORMED, PROTOCOL_ERROR, QUOTA_EXCEEDED = 0x81, 0x82, 0x97


def publish(topic="t", properties=b"", flags=0):
    return packet(PUBLISH, text(topic) + varint(len(properties)) + properties, flags)


def subscribe(payload, properties=b"\0"):
    return packet(SUBSCRIBE, b"\0\1" + properties + payload, 2)


def connect(level=5, flags=2, rest=b"\0\0\1d"):
    return packet(CONNECT, text("MQTT") + bytes([level, flags, 0, 0]) + rest)


BAD_PACKETS = [
    (b"\0\0", MALFORMED, "type 0"),
    (packet(SUBACK), PROTOCOL_ERROR, "type 9"),
    (packet(15), PROTOCOL_ERROR, "type 15"),
    (connect(), PROTOCOL_ERROR, "only once"),
    (packet(PINGREQ, flags=1), MALFORMED, "flags"),
    (packet(PINGREQ, b"x"), MALFORMED, "too many"),
    (packet(PUBREL, b"\0\1"), MALFORMED, "flags"),
    (packet(PUBACK, b"\0"), MALFORMED, "cut short"),
    (b"\x30\xff\xff\xff\xff", MALFORMED, "over 4 bytes"),
    (b"\x30" + varint(16 * MIB), 0x95, "mqtt.max_packet"),
    (publish(flags=6), MALFORMED, "flags"),
    (publish(flags=8), MALFORMED, "flags"),
    (packet(PUBLISH, text("t") + b"\0\0\0", 2), PROTOCOL_ERROR, "must not be 0"),
    (packet(PUBLISH, b"\0\x09t"), MALFORMED, "cut short"),
    (publish(""), PROTOCOL_ERROR, "neither"),
    (publish("a/+"), 0x90, "a/+"),
    (publish("t" * 256), 0x90, "255"),
    (publish("a\0b"), MALFORMED, "U+0000"),
    (publish(b"\xed\xa0\x80"), MALFORMED, "UTF-8"),
    (publish(properties=b"\x23\0\0"), 0x94, "alias"),
    (publish(properties=b"\x23\xff\xff"), 0x94, "alias"),
    (publish("", b"\x23\0\1"), PROTOCOL_ERROR, "has not been set"),
    (publish(properties=b"\x7f"), MALFORMED, "0x7f"),
    (publish(properties=b"\x02\0"), MALFORMED, "cut short"),
    (publish(properties=b"\x11\0\0\0\0"), MALFORMED, "does not belong"),
    (publish(properties=b"\x0b\1"), PROTOCOL_ERROR, "does not belong"),
    (publish(properties=b"\1\1\1\1"), PROTOCOL_ERROR, "twice"),
    (publish(properties=b"\1\2"), PROTOCOL_ERROR, "not allowed"),
    (publish(properties=b"\x08" + text("#")), PROTOCOL_ERROR, "not allowed"),
    (publish(properties=b"\x26" + text("a") + text(b"\xff")), MALFORMED, "UTF-8"),
    (subscribe(b""), PROTOCOL_ERROR, "need a topic filter"),
    (subscribe(text("t")), MALFORMED, "cut short"),
    (subscribe(text("t") + b"\x40"), MALFORMED, "reserved"),
    (subscribe(text("t") + b"\3"), PROTOCOL_ERROR, "must not be 3"),
    (subscribe(text("t") + b"\x30"), PROTOCOL_ERROR, "must not be 3"),
    (subscribe(text("$share/g/t") + b"\4"), PROTOCOL_ERROR, "no-local"),
    (subscribe(text("t") + b"\0", b"\2\x0b\0"), PROTOCOL_ERROR, "not allowed"),
    (packet(UNSUBSCRIBE, b"\0\1\0", 2), PROTOCOL_ERROR, "need a topic filter"),
    (packet(DISCONNECT, b"\0\5\x11\0\0\0\1"), PROTOCOL_ERROR, "expiry"),
]


def test_a_bad_packet_gets_its_reason_code_and_is_logged(weir):
    for data, reason, cause in BAD_PACKETS:
        code, why = device(weir).write(data).last_words()
        assert (code, cause in why, why in weir.log) == (reason, True, True), (data, why)
    assert device(weir, version=4).write(publish("#")).read() is None


def test_a_bad_connect_is_refused(weir):
    for data, reason in [
        (connect(flags=3), MALFORMED),
        (connect(flags=2 | 32), MALFORMED),
        (connect(rest=b"\0" + text(b"\xff")), MALFORMED),
        (connect(rest=b"\3\x21\0\0" + text("d")), PROTOCOL_ERROR),
        (connect(rest=b"\4\x15" + text("x") + text("d")), 0x8C),
        (Bare(weir).greeting(will=Will("a/#", b"")), 0x90),
    ]:
        assert Bare(weir).write(data).last_words(CONNACK)[0] == reason, data
    assert Bare(weir).write(connect(level=6)).expect(CONNACK) == b"\0\1"
    assert Bare(weir).write(connect(4, 0, text(""))).expect(CONNACK) == b"\0\2"
    for data in publish(), b"GET / HTTP/1.1\r\n\r\n", b"\x10" + varint(2 * MIB):
        assert Bare(weir).write(data).read() is None
    assert Bare(weir).write(connect(4, 0xC2, text("d") + text("ann") + text(b"\xff"))).expect(CONNACK) == b"\0\0"


def test_a_bad_filter_is_refused_alone(weir):
    bad = ["", "a#", "#/a", "a/+b", "t" * 256, "$share/g", "$share/g/", "$share//t", "$share/+/t"]
    for version, code in (4, 0x80), (5, 0x8F):
        client = device(weir, version=version)
        assert client.try_subscribe(dict.fromkeys([*bad, "t" * 255], 1)) == [code] * len(bad) + [1]
        device(weir).publish("t" * 255, b"m")
        assert client.bodies(1) == [b"m"]
    until(lambda: weir.log.count("refused a filter of the MQTT client") == 2)


def test_packets_may_arrive_a_byte_at_a_time(weir):
    client = Bare(weir)
    for byte in (
        client.greeting() + client.subscription({"t": 0}) + client.publication("t", bytes(200), ContentType="x")
    ):
        client.write(bytes([byte]))
    client.expect(CONNACK), client.expect(SUBACK)
    assert client.bodies(1) == [bytes(200)]


def test_damaged_packets_harm_only_their_own_connection(weir):
    dice, bystander = random.Random(1), lasting(weir, "bystander").subscribe("elsewhere", 1)
    sound = bystander.greeting("d", False, will=Will("w", b"m"), SessionExpiryInterval=9, ReceiveMaximum=2)
    sound += bystander.subscription({"a/#": 2, "$share/g/+/b": 1}, SubscriptionIdentifier=3)
    sound += bystander.publication("a/b", b"m", 2, True, TopicAlias=1, UserProperty=("k", "v"), ResponseTopic="r")
    sound += packet(PUBREL, b"\0\1", 2) + packet(PUBREC, b"\0\1") + packet(PUBACK, b"\0\2\0\0")
    for _ in range(300):
        data, client = bytearray(sound), Bare(weir)
        data[dice.randrange(len(data))] = dice.randrange(256)
        client.write(data).socket.shutdown(1)
        client.file.read()
        client.close()
    device(weir).publish("elsewhere", b"m")
    assert bystander.bodies(1) == [b"m"]


def test_a_clean_session_that_falls_too_far_behind_is_told_so_and_sees_no_gap(unstarted):
    weir = unstarted.start("mqtt.max_backlog=1MiB")
    slow, kept = device(weir, ReceiveMaximum=1).subscribe("t", 1), lasting(weir, ReceiveMaximum=1).subscribe("t", 1)
    bodies = [body.ljust(64 * KIB) for body in numbered(40)]
    device(weir).publish_all(("t", body) for body in bodies)
    assert slow.message().body == bodies[0]
    assert slow.last_words() == (QUOTA_EXCEEDED, "it is too far behind (mqtt.max_backlog)")
    assert kept.bodies(40) == bodies


def test_a_low_disk_refuses_only_what_would_be_stored(unstarted, disk):
    weir = unstarted.start()
    r = redis_client(weir)
    lasting(weir).subscribe("stored", 1).leave()
    live, new, old = device(weir).subscribe("live", 1), device(weir), device(weir, version=4)
    new.publish("stored", b"before")
    disk.set("low-space")
    until(lambda: r.info()["disk_low"])
    assert [new.publish("stored", qos=2), new.publish("live", b"m", retain=True)] == [QUOTA_EXCEEDED] * 2
    assert (new.publish("live", b"passes"), live.bodies(1)) == (0, [b"passes"])
    assert silent(weir, old.write(old.publication("stored", b"waited", 1)))
    drainer = lasting(weir)
    assert drainer.bodies(1) == [b"before"]
    drainer.subscribe("stored", 1)
    disk.clear("low-space")
    assert (old.answer(PUBACK), drainer.bodies(1)) == (0, [b"waited"])


def test_a_full_queue_refuses_a_publish(weir, ch):
    declare(ch, "q", max_length=1, overflow="reject-publish")
    ch.queue_bind("q", "amq.topic", "t")
    new, old = device(weir), device(weir, version=4)
    assert [new.publish("t", qos=qos) for qos in (1, 1, 2, 2)] == [0] + [QUOTA_EXCEEDED] * 3
    assert old.write(old.publication("t", qos=1)).read() is None


def test_an_idle_connection_costs_under_2_kib(weir):
    def resident():
        return int(Path(f"/proc/{weir.process.pid}/statm").read_text().split()[1]) * resource.getpagesize()

    if "libasan" in Path(f"/proc/{weir.process.pid}/maps").read_text():
        pytest.skip("the sanitizer pads every allocation")
    device(weir).ping()
    before = resident()
    for number in range(900):
        device(weir, f"device-{number}", 4, keep_alive=60)
    assert (resident() - before) / 900 < 2 * KIB


def test_a_qos_2_publish_sent_three_times_is_delivered_once(weir):
    subscriber, publisher = device(weir).subscribe("t", 2), device(weir)
    for attempt in range(3):
        assert publisher.write(publisher.publication("t", b"m", 2, dup=attempt > 0)).answer(PUBREC) == 0
    assert publisher.ack(PUBREL, 1).answer(PUBCOMP) == 0
    assert subscriber.bodies(1) == [b"m"]
    subscriber.ping()


def test_100_000_retained_messages_all_reach_slow_readers_before_a_newer_one(weir):
    publisher = device(weir, version=4)
    topics = [f"site/{number % 100}/{number}" for number in range(100_000)]
    publisher.publish_all(((topic, bytes(64)) for topic in topics), retain=True)
    readers = [device(weir, version=4).subscribe("#", qos) for qos in (0, 1)]
    publisher.publish(topics[0], b"newer")
    for reader in readers:
        assert {reader.take().topic for _ in topics} == set(topics)
        assert reader.bodies(1) == [b"newer"]
