"""STOMP's topics, durable subscribers, virtual topics and scheduled delivery, with other protocols too."""

import json
import time

import pika
from amqp_clients import LAST_RESORT, channel, declare
from harness import until
from mqtt_clients import Paho
from resp import client as redis
from stomp_clients import numbers, stomp, texts


def durable(weir, destination="/topic/t.*", **headers):
    return stomp(weir, client_id="c").subscribe(destination, activemq__subscriptionName="d", **headers)


def test_each_subscription_gets_its_own_copy(weir):
    clients = [stomp(weir).subscribe("/topic/t", id=name) for name in ("a", "a", "b", "long")]
    stomp(weir).send("/topic/t", *numbers(3))
    for client, name in zip(clients, ("a", "a", "b", "long"), strict=True):
        assert [(each["subscription"], each.body) for each in client.arrived()] == [(name, b"%d" % n) for n in range(3)]


def test_wildcards_are_the_same_live_and_stored(weir):
    names = ["p", "p.a", "p.a.b", "p.#", "q.a"]
    patterns = {"p.>": names[:4], "*.a": ["p.a", "q.a"], "*.#": ["p.#"], "p.#": ["p.#"], "p,/topic/*": ["p"]}
    for ack in ("auto", "client"):
        clients = {pattern: stomp(weir).subscribe(f"/topic/{pattern}", ack=ack) for pattern in patterns}
        stomp(weir).send(",".join(f"/topic/{name}" for name in names), "")
        for pattern, client in clients.items():
            assert [each["destination"] for each in client.arrived()] == [f"/topic/{n}" for n in patterns[pattern]]


def test_selectors_and_no_local_on_a_topic(weir):
    clients = [stomp(weir).subscribe("/topic/t", selector="n > 3", ack=ack) for ack in ("auto", "client")]
    sender = stomp(weir).subscribe("/topic/t", activemq__noLocal="true").send("/topic/t", "3", n=3)
    stomp(weir).send("/topic/t", "5", n=5)
    assert [texts(client.arrived()) for client in (*clients, sender)] == [["5"]] * 3


def test_a_topic_subscription_that_acknowledges_has_a_prefetch_and_ends_with_its_client(weir):
    client = stomp(weir).subscribe("/topic/t", ack="client", activemq__prefetchSize=1).send("/topic/t", "a", "b", "c")
    (first,) = client.arrived()
    assert texts(client.ack(first).arrived()) == ["b"]
    assert client.do("UNSUBSCRIBE", id="s").subscribe("/topic/t", ack="client").arrived() == []


def test_a_durable_subscriber_misses_nothing(weir):
    durable(weir, selector="n IS NULL OR n > 3").leave()
    stomp(weir.crash()).send("/topic/t.a", "5", n=5, persistent="false").send("/topic/t.a", "3", n=3)
    redis(weir).publish("t.b", "redis")
    client = durable(weir.crash(), selector="n IS NULL OR n > 3", ack="client")
    first, second = client.arrived()
    assert [(each["destination"], each.body) for each in (first, second)] == [
        ("/topic/t.a", b"5"),
        ("/topic/t.b", b"redis"),
    ]
    client.ack(first).do("UNSUBSCRIBE", id="s")
    assert texts(durable(weir.restart(), selector="n IS NULL OR n > 3").arrived()) == ["redis"]


def test_a_durable_subscription_ends_by_name_or_by_changing(weir):
    client = durable(weir)
    assert "in use" in client.refusal("SUBSCRIBE", id=2, destination="/topic/t.*", activemq__subscriptionName="d")
    assert "not to a queue" in client.refusal("SUBSCRIBE", id=2, destination="q", activemq__subscriptionName="e")
    client.do("UNSUBSCRIBE", id="s", activemq__subscriptionName="d").send("/topic/t.a", "missed").leave()
    client = durable(weir)
    assert client.arrived() == []
    client.do("UNSUBSCRIBE", id="s").send("/topic/t.a", "for the old one").leave()
    assert texts(durable(weir, "/topic/u").send("/topic/t.a,/topic/u", "new").arrived()) == ["new"]


def test_a_virtual_topic_feeds_each_consumer_s_queue(weir, ch):
    stomp(weir).subscribe("Consumer.A.VirtualTopic.Orders").subscribe("Consumer.B.VirtualTopic.>", id=2).leave()
    declare(ch, "Consumer.C.VirtualTopic.Orders")
    stomp(weir.crash()).send("/topic/VirtualTopic.Orders", "stomp").send("/topic/VirtualTopic.Other", "other")
    redis(weir).publish("VirtualTopic.Orders", "redis")
    first, second = stomp(weir.crash()).subscribe("/queue/Consumer.A.VirtualTopic.Orders").arrived()
    assert texts([first, second]) == ["stomp", "redis"]
    assert first["destination"] == "/queue/Consumer.A.VirtualTopic.Orders"
    assert first["original-destination"] == "/topic/VirtualTopic.Orders"
    assert texts(stomp(weir).subscribe("Consumer.B.VirtualTopic.>").arrived()) == ["stomp", "other", "redis"]
    assert channel(weir).basic_get("Consumer.C.VirtualTopic.Orders")[2] == b"stomp"


def schedule(delay, **terms):
    return {f"AMQ_SCHEDULED_{name.upper()}": value for name, value in (terms | {"delay": delay}).items()}


def test_scheduled_messages_come_on_time_through_a_crash(weir, ch):
    sent_ms = time.time() * 1000
    client = stomp(weir).do("SEND", "never", schedule(3_600_000), destination="q")
    client.do("SEND", "stomp", schedule(300, period=50, repeat=2), destination="q")
    ch.confirm_delivery()
    ch.basic_publish("", "q", b"amqp", pika.BasicProperties(headers=schedule(300)))
    client = stomp(weir.crash()).subscribe("q")
    messages = sorted((client.message() for _ in range(4)), key=lambda message: message.body)
    assert texts(messages) == ["amqp", "stomp", "stomp", "stomp"]
    for message, delay in zip(messages, (300, 300, 350, 400), strict=True):
        assert int(message["timestamp"]) >= int(sent_ms) + delay
        assert not any(name.startswith("AMQ_") for name in message.headers)
    assert len({message["scheduledJobId"] for message in messages}) == 2
    time.sleep(0.1)
    assert client.arrived() == []


def test_a_scheduled_message_reaches_a_topic_and_outlives_its_queue(weir):
    client = stomp(weir).subscribe("/topic/t").subscribe(LAST_RESORT, id="dead")
    stomp(weir).do("SEND", "late", schedule(300), destination="/topic/t,/temp-queue/gone").leave()
    assert {client.message()["destination"] for _ in range(2)} == {"/topic/t", f"/queue/{LAST_RESORT}"}


def test_a_request_to_amqp_and_its_reply(weir, ch):
    client = stomp(weir).subscribe("/temp-queue/r")
    client.send("/queue/q", "ping", reply_to="/temp-queue/r", correlation_id="c", JMSXGroupID="g", n=5, priority=3)
    _, asked, body = ch.basic_get("q", auto_ack=True)
    assert (body, asked.correlation_id, asked.priority, asked.delivery_mode) == (b"ping", "c", 3, 2)
    assert asked.headers == {"x-key": "g", "n": "5"}
    headers = {"n": 5, "list": [True], "ack": "forged", "zero": "a\0b"}
    ch.basic_publish("", asked.reply_to, b"pong", pika.BasicProperties(headers=headers, message_id="m", reply_to="q"))
    reply = client.message()
    assert (reply.body, reply["n"], reply["amqp-message-id"], reply["reply-to"]) == (b"pong", "5", "m", "/queue/q")
    assert (json.loads(reply["list"]), json.loads(reply["zero"]), reply["header.ack"]) == ([True], "a\0b", "forged")
    assert "ack" not in reply.headers


def test_streams_and_channels_cross_with_redis(weir, r):
    r.xadd("s", {"body": "a", "key": "k", "n": 1})
    r.xadd("s", {"body": "b", "n": 2})
    client = stomp(weir).subscribe("s", selector="n = 1").subscribe("/topic/c", id="c")
    r.publish("c", "live")
    assert [(each.body, each.headers.get("JMSXGroupID")) for each in client.arrived()] == [(b"a", "k"), (b"live", None)]
    with r.pubsub(ignore_subscribe_messages=True) as listener:
        listener.subscribe("c")
        until(lambda: r.pubsub_numsub("c")[0][1])
        client.send("s,/topic/c", "back", JMSXGroupID="g")
        assert until(listener.get_message)["data"] == "back"
    assert r.xrevrange("s", count=1)[0][1] == {"body": "back", "key": "g"}


def test_replies_find_their_way_to_and_from_mqtt(weir):
    device, client = Paho(weir).listen("to/device"), stomp(weir).subscribe("/topic/from.*", selector="n > 3")
    device.send("from/device", b"ping", ResponseTopic="to/device", UserProperty=("n", "5"))
    asked = client.message()
    assert (asked["destination"], asked.body) == ("/topic/from.device", b"ping")
    client.send(asked["reply-to"], "pong", reply_to="/topic/from.again")
    reply = device.take()
    assert (reply.payload, reply.properties.ResponseTopic) == (b"pong", "from/again")
