"""MQTT clients for the tests: Paho, and a bare one that sends and sees each packet."""

import queue
import socket
from typing import NamedTuple

import paho.mqtt.client as mqtt
from harness import PATIENCE
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

CONNECT, CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBSCRIBE, SUBACK, UNSUBSCRIBE, UNSUBACK = range(1, 12)
PINGREQ, PINGRESP, DISCONNECT = range(12, 15)
NO_LOCAL, RETAIN_AS_PUBLISHED, RETAINED_IF_NEW, NO_RETAINED = 4, 8, 16, 32
FOREVER = 0xFFFFFFFF


def properties(kind=PUBLISH, **values):
    made = Properties(kind)
    for name, value in values.items():
        setattr(made, name, value)
    return made


class Paho(mqtt.Client):
    """Each method waits for the broker's answer."""

    def __init__(self, weir, name="", version=5, **options):
        super().__init__(
            mqtt.CallbackAPIVersion.VERSION2, name, protocol=version, reconnect_on_failure=False, **options
        )
        self.answers, self.messages = queue.Queue(), queue.Queue()
        self.on_connect = lambda _, __, flags, reason, ___: self.answers.put(reason)
        self.on_subscribe = lambda _, __, ___, reasons, ____: self.answers.put(reasons)
        self.on_message = lambda _, __, message: self.messages.put(message)
        self.connect("127.0.0.1", weir.port("mqtt"))
        self.loop_start()
        weir.own(self)
        assert self.answers.get(timeout=PATIENCE) == 0

    def listen(self, topic, qos=0):
        self.subscribe(topic, qos)
        assert self.answers.get(timeout=PATIENCE) == [qos]
        return self

    def send(self, topic, body, qos=1, retain=False, **values):
        sent = self.publish(topic, body, qos, retain, properties(**values) if values else None)
        sent.wait_for_publish(PATIENCE)
        assert sent.is_published()

    def take(self):
        return self.messages.get(timeout=PATIENCE)

    def close(self):
        self.disconnect()
        self.loop_stop()


def u16(number):
    return number.to_bytes(2, "big")


def text(value):
    value = value.encode() if isinstance(value, str) else value
    return u16(len(value)) + value


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def packet(kind, rest=b"", flags=0):
    return bytes([kind << 4 | flags]) + varint(len(rest)) + rest


def unpacked(kind, data):
    """The properties that `data` starts with, by name, and what follows them."""
    if data[0] == 0:
        return {}, data[1:]
    found, size = Properties(kind).unpack(data)
    return {name: value for name, value in vars(found).items() if name[0].isupper()}, data[size:]


class Message(NamedTuple):
    topic: str
    body: bytes
    qos: int
    retain: bool
    dup: bool
    id: int
    properties: dict


class Will(NamedTuple):
    topic: str
    body: bytes
    qos: int = 1
    retain: bool = False
    delay: int = 0


class Bare:
    def __init__(self, weir, version=5):
        self.version = version
        self.socket = socket.create_connection(("127.0.0.1", weir.port("mqtt")), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")
        weir.own(self)

    def close(self):
        self.file.close()
        self.socket.close()

    def write(self, data):
        self.socket.sendall(data)
        return self

    def has_input(self):
        self.socket.setblocking(False)
        try:
            return bool(self.file.peek(1))
        finally:
            self.socket.settimeout(PATIENCE)

    def packed(self, kind, **values):
        if self.version != 5:
            return b""
        return properties(kind, **values).pack() if values else b"\0"

    def read(self):
        """The next packet's first byte and the rest after its size, or None at the end."""
        if not (first := self.file.read(1)):
            return None
        size = shift = 0
        while True:
            (byte,) = self.file.read(1)
            size, shift = size | (byte & 127) << shift, shift + 7
            if byte < 128:
                return first[0], self.file.read(size)

    def expect(self, kind):
        first, rest = self.read()
        assert first >> 4 == kind, (first, rest)
        return rest

    def greeting(self, name="", clean=True, keep_alive=0, will=None, **values):
        flags, payload = clean << 1, text(name)
        if will:
            flags |= 4 | will.qos << 3 | will.retain << 5
            payload += self.packed(PacketTypes.WILLMESSAGE, WillDelayInterval=will.delay)
            payload += text(will.topic) + text(will.body)
        head = text("MQTT") + bytes([self.version, flags]) + u16(keep_alive)
        return packet(CONNECT, head + self.packed(CONNECT, **values) + payload)

    def connect(self, *args, **options):
        rest = self.write(self.greeting(*args, **options)).expect(CONNACK)
        assert rest[1] == 0, rest
        self.is_resumed = bool(rest[0])
        self.terms = unpacked(CONNACK, rest[2:])[0] if self.version == 5 else {}
        return self

    def subscription(self, filters, **values):
        payload = b"".join(text(name) + bytes([options]) for name, options in filters.items())
        return packet(SUBSCRIBE, u16(1) + self.packed(SUBSCRIBE, **values) + payload, 2)

    def try_subscribe(self, filters, **values):
        return list(self.write(self.subscription(filters, **values)).expect(SUBACK)[-len(filters) :])

    def subscribe(self, name, options=0, **values):
        assert self.try_subscribe({name: options}, **values) == [options & 3]
        return self

    def unsubscribe(self, name):
        return self.write(packet(UNSUBSCRIBE, u16(1) + self.packed(UNSUBSCRIBE) + text(name), 2)).expect(UNSUBACK)[3:]

    def publication(self, topic, body=b"", qos=0, retain=False, dup=False, id=1, **values):
        rest = text(topic) + (u16(id) if qos else b"") + self.packed(PUBLISH, **values) + body
        return packet(PUBLISH, rest, dup << 3 | qos << 1 | retain)

    def ack(self, kind, id):
        return self.write(packet(kind, u16(id), 2 if kind == PUBREL else 0))

    def answer(self, kind, id=1):
        """The reason code of the acknowledgement that comes next."""
        rest = self.expect(kind)
        assert rest[:2] == u16(id)
        return rest[2] if rest[2:] else 0

    def publish(self, topic, body=b"", qos=1, **options):
        """Returns the reason code, once the broker has the message."""
        self.write(self.publication(topic, body, qos, **options))
        reason = self.answer(PUBACK if qos == 1 else PUBREC) if qos else self.ping()
        if qos == 2 and reason < 0x80:
            assert self.ack(PUBREL, 1).answer(PUBCOMP) == 0
        return reason

    def publish_all(self, messages, **options):
        """Takes topics and bodies, and sends them at QoS 1, many at a time."""
        messages = list(messages)
        for start in range(0, len(messages), 1000):
            some = list(enumerate(messages[start : start + 1000], 1))
            self.write(b"".join(self.publication(*message, 1, id=id, **options) for id, message in some))
            assert all(self.answer(PUBACK, id) < 0x80 for id, _ in some)

    def message(self):
        first, rest = self.read()
        assert first >> 4 == PUBLISH, (first, rest)
        qos, end = first >> 1 & 3, 2 + int.from_bytes(rest[:2], "big")
        id, after = (int.from_bytes(rest[end : end + 2], "big"), rest[end + 2 :]) if qos else (0, rest[end:])
        found, body = unpacked(PUBLISH, after) if self.version == 5 else ({}, after)
        return Message(rest[2:end].decode(), body, qos, bool(first & 1), bool(first & 8), id, found)

    def take(self):
        """The next message, acknowledged. At QoS 2 no other may be on its way."""
        message = self.message()
        if message.qos == 1:
            self.ack(PUBACK, message.id)
        if message.qos == 2:
            assert self.ack(PUBREC, message.id).answer(PUBREL, message.id) == 0
            self.ack(PUBCOMP, message.id)
        return message

    def bodies(self, count):
        return [self.take().body for _ in range(count)]

    def ping(self):
        """Fails if anything else was on its way. The second comes after what the first one's turn dispatched."""
        for _ in range(2):
            self.write(packet(PINGREQ)).expect(PINGRESP)
        return 0

    def last_words(self, kind=DISCONNECT):
        """The reason code and string with which the broker ends the connection."""
        rest = self.expect(kind)[kind == CONNACK :]
        assert self.read() is None
        return rest[0], unpacked(kind, rest[1:])[0].get("ReasonString")

    def leave(self, reason=0, **values):
        self.write(
            packet(DISCONNECT, bytes([reason]) + self.packed(DISCONNECT, **values) if self.version == 5 else b"")
        )
        while self.read():
            pass
        self.close()


def device(weir, name="", version=5, **options):
    return Bare(weir, version).connect(name, **options)


def lasting(weir, name="d", version=5, **options):
    return device(weir, name, version, clean=False, **{"SessionExpiryInterval": FOREVER} | options)


def numbered(count, first=0):
    return [b"%d" % number for number in range(first, first + count)]
