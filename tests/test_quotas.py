"""Each namespace's quotas hold in every protocol, which refuses in its own way."""

import signal
import time

import amqp_clients as amqp
import mqtt_clients as mqtt
import pulsar_clients as pulsar
import pytest
import stomp_clients
from amqp_clients import channel, closed_with, declare
from harness import KIB, until
from http_client import Api
from pika import spec
from resp import Error, wire
from stomp_clients import stomp

QUOTA_EXCEEDED = 0x97


def pulsar_refusal(weir, kind, fields):
    return pulsar.bare(weir).ask(kind, fields, pulsar.ERROR)[3].decode()


def subscription(topic):
    return {1: topic, 2: "new", 3: 0, 4: 1, 5: 0}


def test_topics(unstarted):
    weir = unstarted.start("namespace.default.max_topics=2")
    w, api, cause = wire(weir), Api(weir), "the namespace 'default' may have 2 topics"
    w.calls("XADD a * f v", "XADD b * f v")
    for command in ("XADD c * f v", "XGROUP CREATE c g 0 MKSTREAM", "COPY a c"):
        assert cause in w.call(command)
    with closed_with(406, cause):
        declare(channel(weir), "c")
    with closed_with(406, cause):
        channel(weir).exchange_declare("c")
    assert cause in pulsar_refusal(weir, pulsar.PRODUCER, {1: "c", 2: 1, 3: 0})
    assert cause in pulsar_refusal(weir, pulsar.SUBSCRIBE, subscription("c"))
    assert cause in stomp(weir).refusal("SEND", destination="/queue/c")
    assert cause in stomp(weir).refusal("SUBSCRIBE", destination="/topic/c", id=1, ack="client")
    assert mqtt.Bare(weir).connect().try_subscribe({"$share/g/c": 1, "c": 0}) == [QUOTA_EXCEEDED, 0]
    for method, path in [("PUT", "topics/c"), ("POST", "topics/c/messages"), ("POST", "topics/c/fetch")]:
        assert cause in api.refusal(409, method, f"/v1/{path}")
    assert cause in api.refusal(409, "PUT", "/v1/exchanges/c", {"type": "direct"})

    stomp(weir).send("/queue/a", "what exists still works")
    declare(channel(weir, "other"), "c")
    assert w.call("DEL b") == 1
    declare(channel(weir), "c")
    assert cause in wire(weir.crash()).call("XADD d * f v")


def test_subscriptions(unstarted):
    weir = unstarted.start("namespace.*.max_subscriptions=3")
    w, listener, ch, cause = wire(weir), wire(weir), channel(weir), "may have 3 subscriptions"
    w.call("XGROUP CREATE a g 0 MKSTREAM")
    listener.call("SUBSCRIBE one")
    amqp.bind(ch, "q", "amq.direct", "key")
    amqp.bind(ch, "q", "amq.direct", "key")
    assert listener.call("SUBSCRIBE one") == [b"subscribe", b"one", 1]
    for command in ("XGROUP CREATE a h 0", "PSUBSCRIBE *"):
        assert cause in w.call(command)
    with closed_with(406, cause):
        ch.queue_bind("q", "amq.direct", "another")
    assert cause in pulsar_refusal(weir, pulsar.SUBSCRIBE, subscription("a"))
    assert cause in stomp(weir).refusal("SUBSCRIBE", destination="/topic/c", id=1)
    assert mqtt.Bare(weir).connect().try_subscribe({"c": 0}) == [QUOTA_EXCEEDED]
    assert cause in Api(weir).refusal(409, "PUT", "/v1/topics/a/subscriptions/h")
    assert cause in Api(weir).refusal(409, "GET", "/v1/channels/c/events")

    listener.close()
    until(lambda: w.call("XGROUP CREATE a h 0") == "OK")


def test_connections(unstarted):
    weir = unstarted.start("namespace.default.max_connections=2")
    first, cause = stomp(weir), "may have 2 connections"
    channel(weir)
    assert cause in wire(weir).call("PING")
    with pytest.raises(Exception, match=f"530.*{cause}"):
        channel(weir)
    assert cause in pulsar_refusal(weir, pulsar.PRODUCER, {1: "c", 2: 1, 3: 0})
    late = stomp_clients.unconnected(weir)
    late.post("CONNECT")
    assert cause in late.read()["message"]
    late = mqtt.Bare(weir)
    assert late.write(late.greeting()).expect(mqtt.CONNACK)[1] == QUOTA_EXCEEDED

    channel(weir, "other")
    first.leave()
    until(lambda: wire(weir).call("PING") == "PONG")


def test_stored_bytes(unstarted):
    weir = unstarted.start("namespace.default.max_bytes=100KiB")
    w, ch, cause = wire(weir), channel(weir), "namespace.*.max_bytes"
    amqp.bind(ch, "q", "amq.topic", "c")
    w.call("XADD a * f", bytes(100 * KIB))
    for command in ("XADD a * f v", "PUBLISH c x"):
        assert cause in w.call(command)
    assert cause in w.calls("MULTI", "XADD a * f v", "EXEC")[-1]
    assert cause in w.call("EVAL", "return redis.call('XADD', 'a', '*', 'f', 'v')", 0)
    assert cause in pulsar_refusal(weir, pulsar.PRODUCER, {1: "a", 2: 1, 3: 0})
    assert mqtt.Bare(weir).connect().publish("c") == QUOTA_EXCEEDED
    assert cause in Api(weir).refusal(507, "POST", "/v1/topics/a/messages", "x")
    Api(weir).publish("a", "x", namespace="other")

    w = wire(weir.crash())
    waiting = amqp.bare(weir).confirming()
    waiting.write(amqp.publication("q", b"late"))
    assert cause in waiting.method().reason
    assert w.call("XTRIM a MAXLEN 0") == 1
    assert {type(waiting.method()) for _ in range(2)} == {spec.Connection.Unblocked, spec.Basic.Ack}


@pytest.mark.parametrize("protocol", ["redis", "stomp"])
def test_a_rate_slows_producers_and_drops_nothing(unstarted, protocol):
    weir = unstarted.start("namespace.default.max_rate=1000")
    w, began = wire(weir), time.monotonic()
    if protocol == "redis":
        w.calls(*["XADD a * f v"] * 1400)
    else:
        stomp(weir).send("/queue/a", *range(1400))
    assert time.monotonic() - began > 0.39  # The first second's worth passes at once.
    assert w.call("XLEN a") == 1400


def test_quotas_are_reloaded(unstarted, tmp_path):
    settings = tmp_path / "weir.ini"
    settings.write_text("[namespace.*]\nmax_topics = 1\n")
    weir = unstarted.start(f"--config={settings}")
    w = wire(weir)
    assert [isinstance(reply, Error) for reply in w.calls("XADD a * f v", "XADD b * f v")] == [False, True]
    settings.write_text("[namespace.*]\nmax_topics = 1\n[namespace.def*]\nmax_topics = 0\n")
    weir.process.send_signal(signal.SIGHUP)
    until(lambda: w.call("XADD b 1-1 f v") == b"1-1")
    assert "restart" not in weir.log
