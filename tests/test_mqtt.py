"""Publishing and subscribing over MQTT: filters, QoS, properties, retained messages and shared subscriptions."""

import time

import pytest
from harness import MIB
from mqtt_clients import (
    NO_LOCAL,
    NO_RETAINED,
    PINGREQ,
    PINGRESP,
    PUBACK,
    PUBCOMP,
    PUBREC,
    PUBREL,
    RETAIN_AS_PUBLISHED,
    RETAINED_IF_NEW,
    SUBACK,
    Paho,
    device,
    lasting,
    numbered,
    packet,
)

either_session = pytest.mark.parametrize("session", [device, lasting])


@pytest.mark.parametrize("version", [3, 4, 5])
def test_paho_gets_the_lower_of_the_two_qos(weir, version):
    publisher = Paho(weir, "p", version)
    subscribers = [Paho(weir, f"s{qos}", version).listen("a/+", qos) for qos in range(3)]
    for qos in range(3):
        publisher.send("a/b", b"\0\xff%d" % qos, qos)
        for granted, subscriber in enumerate(subscribers):
            message = subscriber.take()
            assert (message.topic, message.payload, message.qos) == ("a/b", b"\0\xff%d" % qos, min(qos, granted))


TOPICS = ["a", "a/", "/a", "/", "a/b", "a.b", "a/b/c", "a/*", "a/\\b", "s/10.0.0.1/t", "$SYS/a", "é/☃"]
MATCHES = {
    "#": [topic for topic in TOPICS if topic != "$SYS/a"],
    "+": ["a", "a.b"],
    "a/#": ["a", "a/", "a/b", "a/b/c", "a/*", "a/\\b"],
    "a/+": ["a/", "a/b", "a/*", "a/\\b"],
    "+/a": ["/a"],
    "/+": ["/a", "/"],
    "+/+/+": ["a/b/c", "s/10.0.0.1/t"],
    "a.b": ["a.b"],
    "a/*": ["a/*"],
    "+/*": ["a/*"],
    "a/\\b": ["a/\\b"],
    "s/+/t": ["s/10.0.0.1/t"],
    "$SYS/#": ["$SYS/a"],
    "é/+": ["é/☃"],
}


def test_filters_match_alike_for_live_stored_shared_and_retained_messages(weir):
    early = {
        name: [
            device(weir).subscribe(name),
            lasting(weir, name).subscribe(name, 1),
            device(weir).subscribe(f"$share/g/{name}", 1),
        ]
        for name in MATCHES
    }
    device(weir).publish_all(((topic, b"m") for topic in TOPICS), retain=True)
    for name, wanted in MATCHES.items():
        for client in early[name]:
            assert [client.take().topic for _ in wanted] == wanted
            client.ping()
        late = device(weir).subscribe(name)
        assert sorted(late.take().topic for _ in wanted) == sorted(wanted)
        late.ping()


@either_session
def test_overlapping_filters_give_one_copy_with_the_highest_qos_and_every_identifier(weir, session):
    client = session(weir).subscribe("a/#", 0, SubscriptionIdentifier=7)
    client.subscribe("a/+", 2, SubscriptionIdentifier=268_435_455).subscribe("b", 1)
    device(weir).publish("a/b", b"m", 2)
    message = client.take()
    assert (message.qos, sorted(message.properties["SubscriptionIdentifier"])) == (2, [7, 268_435_455])
    assert (client.unsubscribe("a/+"), client.unsubscribe("a/+")) == (b"\0", b"\x11")
    device(weir).publish("a/b", b"m", 2)
    message = client.take()
    assert (message.qos, message.properties) == (0, {"SubscriptionIdentifier": [7]})
    client.ping()


@either_session
def test_no_local_skips_its_own_messages(weir, session):
    client = session(weir).subscribe("t", 1 | NO_LOCAL)
    client.publish("t", b"own")
    device(weir).publish("t", b"other")
    assert client.bodies(1) == [b"other"]


@either_session
def test_properties_arrive_unchanged_and_in_order(weir, session):
    sent = {
        "PayloadFormatIndicator": 1,
        "ContentType": "text/plain",
        "ResponseTopic": "answers/1.2",
        "CorrelationData": bytes(range(256)) * 2,
        "UserProperty": [("b", "1"), ("a", "2"), ("b", "3"), ("n" * 300, "")],
    }
    client, old = session(weir).subscribe("t", 1), device(weir, version=4).subscribe("t")
    device(weir).publish("t", b"m", retain=True, **sent)
    assert (client.take().properties, old.take().body) == (sent, b"m")
    assert device(weir).subscribe("t").take().properties == sent


def test_the_answer_says_when_nobody_subscribes(weir):
    publisher = device(weir)
    assert publisher.publish("t") == 0x10
    device(weir).subscribe("t")
    assert publisher.publish("t") == 0


def test_an_alias_stands_for_its_latest_topic(weir):
    client, publisher = device(weir).subscribe("#"), device(weir)
    highest = publisher.terms["TopicAliasMaximum"]
    for topic, alias in [("a", 1), ("b", highest), ("", 1), ("c", 1), ("", 1), ("", highest)]:
        publisher.publish(topic, TopicAlias=alias)
    messages = [client.take() for _ in range(6)]
    assert [(message.topic, message.properties) for message in messages] == [(topic, {}) for topic in "abaccb"]


@either_session
def test_receive_maximum_is_kept_to_and_nothing_overtakes(weir, session):
    client, publisher = session(weir, ReceiveMaximum=2).subscribe("t", 2), device(weir)
    for body, qos in zip(numbered(5), [2, 1, 1, 0, 1], strict=True):
        publisher.publish("t", body, qos)
    first, second = client.message(), client.message()
    client.ack(PUBREC, first.id).answer(PUBREL, first.id)
    client.ping()
    third = client.ack(PUBCOMP, first.id).message()
    client.ping()
    client.ack(PUBACK, second.id)
    assert [first.body, second.body, third.body, *client.bodies(2)] == numbered(5)


@either_session
def test_one_unacknowledged_identifier_is_passed_over_when_they_wrap(weir, session):
    client = session(weir, "d", 4).subscribe("t", 1)
    device(weir, version=4).publish_all(("t", body) for body in numbered(66_000))
    stuck, rest = client.message(), [client.take() for _ in range(65_999)]
    assert [message.body for message in rest] == numbered(65_999, 1)
    assert not {0, stuck.id} & {message.id for message in rest}


@either_session
@pytest.mark.parametrize("qos", [0, 1])
def test_a_message_too_large_for_a_client_is_skipped_for_it_alone(weir, session, qos):
    small, other = session(weir, MaximumPacketSize=100).subscribe("t", qos), device(weir).subscribe("t", qos)
    device(weir).publish_all([("t", bytes(2 * MIB)), ("t", bytes(100)), ("t", b"fits")])
    assert (small.bodies(1), other.bodies(3)) == ([b"fits"], [bytes(2 * MIB), bytes(100), b"fits"])


def test_retained_messages_are_replaced_and_cleared(weir):
    publisher, plain = device(weir), device(weir).subscribe("t", 1)
    as_published = device(weir).subscribe("t", RETAIN_AS_PUBLISHED)
    publisher.publish("t", b"old", retain=True)
    publisher.publish("t", b"new", 0, retain=True)
    publisher.publish("t", b"not retained")
    assert [plain.take().retain for _ in range(3)] == [False] * 3
    assert [as_published.take().retain for _ in range(3)] == [True, True, False]
    assert device(weir).subscribe("t", 2).take()[:4] == ("t", b"new", 0, True)
    publisher.publish("t", b"", retain=True)
    assert plain.take().body == b""
    device(weir).subscribe("#").ping()


@either_session
def test_retain_handling(weir, session):
    device(weir).publish("t", b"m", retain=True)
    client = session(weir)
    client.subscribe("+", 1 | NO_RETAINED).ping()
    assert client.subscribe("t", 1 | RETAINED_IF_NEW).take().retain
    client.subscribe("t", 1 | RETAINED_IF_NEW).ping()
    assert client.subscribe("t", 1).take().retain
    client.subscribe("$share/g/t", 1).ping()


def test_each_filter_of_one_subscribe_brings_its_retained_messages_before_the_next_answer(weir):
    topics = [f"{site}/{number}" for site in "abc" for number in range(50)]
    device(weir).publish_all(((topic, b"m") for topic in topics), retain=True)
    client = device(weir)
    client.write(client.subscription({"a/+": 0, "b/7": 0, "c/#": 0}) + packet(PINGREQ)).expect(SUBACK)
    assert {client.take().topic for _ in range(101)} == {*topics[:50], "b/7", *topics[100:]}
    client.expect(PINGRESP)


def test_stored_and_retained_messages_age(weir):
    lasting(weir).subscribe("+", 1).leave()
    publisher = device(weir)
    publisher.publish("brief", b"m", retain=True, MessageExpiryInterval=1)
    publisher.publish("long", b"m", retain=True, MessageExpiryInterval=1000)
    weir.crash()
    time.sleep(1.1)
    for client in lasting(weir), device(weir).subscribe("+", 1), lasting(weir, "late").subscribe("+", 1):
        message = client.take()
        assert message.topic == "long"
        assert 900 < message.properties["MessageExpiryInterval"] < 1000
        client.ping()


@pytest.mark.parametrize("qos", [0, 1])
def test_each_group_gets_a_message_once(weir, qos):
    members = [session(weir).subscribe("$share/g/t", qos) for session in (device, lasting)]
    other = device(weir).subscribe("$share/h/+", qos)
    device(weir).publish_all(("t", body) for body in numbered(10))
    assert sorted(body for member in members for body in member.bodies(5)) == other.bodies(10) == numbered(10)


@either_session
def test_what_a_member_leaves_unacknowledged_goes_to_another_only_at_qos_1(weir, session):
    first = session(weir).subscribe("$share/g/t", 2)
    device(weir).publish("t", b"exactly", 2)
    device(weir).publish("t", b"at least", 1)
    held = [first.message(), first.message()]
    second = device(weir).subscribe("$share/g/t", 2)
    first.close()
    assert second.bodies(1) == [b"at least"]
    second.ping()
    if session is lasting:
        assert lasting(weir).take() == held[0]._replace(dup=True)


def test_a_group_lasts_as_long_as_a_member_does(weir):
    lasting(weir).subscribe("$share/g/kept", 1).leave()
    device(weir).subscribe("$share/g/gone", 1)
    device(weir).publish("kept", b"m")
    publisher = device(weir.crash())
    assert publisher.publish("gone") == 0x10
    member = lasting(weir)
    assert member.bodies(1) == [b"m"]
    member.unsubscribe("$share/g/kept")
    assert publisher.publish("kept") == 0x10
