"""What each protocol sends, each protocol receives: body, key and headers, of stored messages and on channels."""

import base64
import json
import queue
import urllib.parse
import urllib.request

import pytest
import stomp
from amqp_clients import Consumer, bind, channel, publish
from harness import PATIENCE
from mqtt_clients import Paho, device, lasting
from pulsar_clients import connect, subscribe, take
from resp import wire

BODY, KEY, HEADERS = b"\0\xff\r\nbody", "key-1", {"colour": "blå", "a.b": "1: 2"}
STORED, LIVE = "stored", "live"


class Redis:
    """Each protocol has `send`, and `listen`, which returns a function that gives a body, a key and headers."""

    def __init__(self, weir):
        self.wire = wire(weir)

    def send(self, way, name):
        if way == LIVE:
            self.wire.call("PUBLISH", name, BODY)
        else:
            self.wire.call("XADD", name, "*", "body", BODY, "key", KEY, *sum(HEADERS.items(), ()))

    def listen(self, way, name):
        if way == LIVE:
            self.wire.call("SUBSCRIBE", name)
            return lambda: (self.wire.read()[2], None, {})
        return lambda: self.entry(name)

    def entry(self, name):
        ((_, ((_, words),)),) = self.wire.call("XREAD", "BLOCK", 0, "STREAMS", name, 0)
        fields = {name.decode(): value for name, value in zip(words[::2], words[1::2], strict=True)}
        return fields.pop("body"), fields.pop("key").decode(), {name: value.decode() for name, value in fields.items()}


class Amqp:
    def __init__(self, weir):
        self.ch = channel(weir)

    def send(self, way, name):
        publish(self.ch, name, BODY, exchange="amq.topic" if way == LIVE else "", headers=HEADERS | {"x-key": KEY})

    def listen(self, way, name):
        if way == LIVE:
            bind(self.ch, f"of {name}", "amq.topic", name)
        consumer = Consumer(self.ch, f"of {name}" if way == LIVE else name)
        return lambda: next((m.body, m.headers.get("x-key"), m.headers) for m in consumer.take(1))


class Pulsar:
    def __init__(self, weir):
        self.client = connect(weir)

    def topic(self, way, name):
        return f"non-persistent://public/default/{name}" if way == LIVE else name

    def send(self, way, name):
        self.client.create_producer(self.topic(way, name)).send(BODY, HEADERS, KEY)

    def listen(self, way, name):
        consumer = subscribe(self.client, self.topic(way, name))
        return lambda: next((m.data(), m.partition_key(), m.properties()) for m in take(consumer, 1))


class Stomp(stomp.ConnectionListener):
    def __init__(self, weir):
        self.receipts, self.frames = queue.Queue(), queue.Queue()
        self.on_receipt, self.on_message = self.receipts.put, self.frames.put
        self.connection = stomp.Connection12([("127.0.0.1", weir.port("stomp"))], auto_decode=False)
        self.connection.set_listener("", self)
        self.connection.connect(wait=True)
        weir.own(self)

    def close(self):
        self.connection.transport.disconnect_socket()

    def destination(self, way, name):
        return f"/topic/{name}" if way == LIVE else f"/queue/{name}"

    def send(self, way, name):
        self.connection.send(self.destination(way, name), BODY, headers=HEADERS | {"JMSXGroupID": KEY}, receipt="r")
        self.receipts.get(timeout=PATIENCE)

    def listen(self, way, name):
        self.connection.subscribe(self.destination(way, name), "s", receipt="r")
        self.receipts.get(timeout=PATIENCE)
        return lambda: self.parts(self.frames.get(timeout=PATIENCE))

    def parts(self, frame):
        return frame.body, frame.headers.get("JMSXGroupID"), frame.headers


class Mqtt:
    """It has only channels: it stores through a binding, and is stored for through a lasting session."""

    def __init__(self, weir):
        self.weir = weir

    def send(self, way, name):
        if way == STORED:
            channel(self.weir).queue_bind(name, "amq.topic", name)
        device(self.weir).publish(name.replace(".", "/"), BODY, UserProperty=[*HEADERS.items(), ("x-key", KEY)])

    def listen(self, way, name):
        if way == LIVE:
            client = device(self.weir).subscribe(name.replace(".", "/"))
            return lambda: self.parts(client.take())
        lasting(self.weir, name).subscribe(name.replace(".", "/"), 1).leave()
        return lambda: self.parts(lasting(self.weir, name).take())

    def parts(self, message):
        headers = dict(message.properties.get("UserProperty", []))
        return message.body, headers.get("x-key"), headers


class Http:
    def __init__(self, weir):
        self.weir, self.opener = weir, urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, way, name, tail, data=None):
        url = f"http://127.0.0.1:{self.weir.port('http')}/v1/{'channels' if way == LIVE else 'topics'}/{name}/{tail}"
        request = urllib.request.Request(url, data, {"Content-Type": "application/octet-stream"})
        return self.weir.own(self.opener.open(request, timeout=PATIENCE))

    def send(self, way, name):
        query = {"key": KEY, "header": [":".join(header) for header in HEADERS.items()]}
        self.call(way, name, f"messages?{urllib.parse.urlencode(query, doseq=True)}", BODY)

    def listen(self, way, name):
        events = self.call(way, name, "events")
        return lambda: self.parts(json.loads(next(line for line in events if line.startswith(b"data:"))[5:]))

    def parts(self, message):
        return base64.b64decode(message["body_base64"]), message.get("key"), message.get("headers", {})


PROTOCOLS = [Redis, Amqp, Pulsar, Stomp, Mqtt, Http]


@pytest.mark.parametrize("way", [STORED, LIVE])
@pytest.mark.parametrize("sender", PROTOCOLS)
def test_every_protocol_receives_it(weir, ch, sender, way):
    for receiver in PROTOCOLS:
        name = f"to.{receiver.__name__}"
        sent_way = LIVE if receiver is Mqtt else way
        if sent_way == STORED:
            ch.queue_declare(name, durable=True)
        receive = receiver(weir).listen(way, name)
        sender(weir).send(sent_way, name)
        body, key, headers = receive()
        assert body == BODY, name
        if sent_way == LIVE and Redis in (sender, receiver):  # Its channels carry a body alone.
            assert not HEADERS.keys() & headers.keys(), name
        else:
            assert (key, {name: headers.get(name) for name in HEADERS}) == (KEY, HEADERS), name


def test_a_request_from_mqtt_is_answered_over_amqp_and_the_reverse(weir, ch):
    bind(ch, "q", "amq.topic", "ask.v1/2")
    paho = Paho(weir).listen("answer/+", 1)
    asked = {"ResponseTopic": "answer/1", "CorrelationData": b"c", "ContentType": "text/plain"}
    paho.send("ask/v1.2", b"?", MessageExpiryInterval=60, **asked)
    (request,) = Consumer(ch, "q").take(1)
    terms = {"reply_to": "answer.1", "correlation_id": "c", "content_type": "text/plain", "expiration": "60000"}
    assert {name: value for name, value in vars(request.properties).items() if value} == terms | {"delivery_mode": 2}

    headers = {"n": 5, "raw": b"\xff", "content-type": "twice"}
    publish(ch, request.properties.reply_to, b"!", exchange="amq.topic", app_id="app", headers=headers, **terms)
    answer = paho.take()
    assert (answer.topic, answer.payload, answer.qos) == ("answer/1", b"!", 1)
    assert {name: getattr(answer.properties, name) for name in asked} == asked
    assert answer.properties.MessageExpiryInterval == 60
    converted = {"app-id": "app", "n": "5", "raw": '{"base64":"/w=="}', "content-type": "twice"}
    assert dict(answer.properties.UserProperty) == converted


def test_a_channel_that_is_no_topic_name_does_not_reach_mqtt(weir):
    clients = device(weir).subscribe("#"), lasting(weir).subscribe("#", 1)
    for name in b"", b"a+", b"#", b"\xff", b"a\0", b"a" * 256, b"fine":
        wire(weir).call("PUBLISH", name, "m")
    assert [client.take().topic for client in clients] == ["fine", "fine"]
