"""AMQP clients: pika, and a bare one for when frames and their timing matter."""

import contextlib
import logging
import struct
from typing import NamedTuple

import pika
import pytest
from harness import until
from pika import spec
from pika.exceptions import AMQPError, ChannelClosedByBroker
from sockets import Stream

HEADER = b"AMQP\0\0\x09\x01"
LAST_RESORT = "weir.dead-letters"

logging.getLogger("pika").setLevel(logging.CRITICAL)  # It would report each broker that a test stops.


class Message(NamedTuple):
    method: object
    properties: pika.BasicProperties
    body: bytes

    @property
    def tag(self):
        return self.method.delivery_tag

    @property
    def headers(self):
        return self.properties.headers or {}


class Connection(pika.BlockingConnection):
    def close(self):
        with contextlib.suppress(AMQPError):  # The broker has usually gone first.
            super().close()


def channel(weir, vhost="/"):
    """On a connection of its own."""
    parameters = pika.ConnectionParameters("127.0.0.1", weir.port("amqp"), vhost, heartbeat=0)
    return weir.own(Connection(parameters)).channel()


def x(**arguments):
    """x(max_length=1) is {"x-max-length": 1}."""
    return {"x-" + name.replace("_", "-"): value for name, value in arguments.items()}


def declare(ch, queue, **arguments):
    ch.queue_declare(queue, durable=True, arguments=x(**arguments))


def declare_with_dead(ch, queue, **arguments):
    """Its dead letters go to the queue `dead`."""
    declare(ch, "dead")
    declare(ch, queue, dead_letter_exchange="", dead_letter_routing_key="dead", **arguments)


def bind(ch, queue, exchange, key="", arguments=None):
    declare(ch, queue)
    ch.queue_bind(queue, exchange, key, arguments)


def sync(ch):
    """Returns once the broker has done all that was sent, and what it delivered meanwhile has been handled."""
    ch.exchange_declare("amq.direct", passive=True)
    ch.connection.process_data_events(0)


def publish(ch, key, *bodies, exchange="", mandatory=False, **properties):
    for body in bodies:
        body = body if isinstance(body, bytes) else str(body)
        ch.basic_publish(exchange, key, body, pika.BasicProperties(**properties), mandatory)
    sync(ch)


def get(ch, queue, auto_ack=False):
    message = Message(*ch.basic_get(queue, auto_ack))
    return message if message.method else None


def bodies(messages):
    return [message.body.decode() for message in messages]


def drain(ch, queue):
    return bodies(iter(lambda: get(ch, queue, auto_ack=True), None))


def depth(ch, queue):
    return ch.queue_declare(queue, passive=True).method.message_count


def exists(ch, queue=None, exchange=None):
    """Asks on another channel, since no for an answer closes it."""
    probe = ch.connection.channel()
    try:
        probe.queue_declare(queue, passive=True) if queue else probe.exchange_declare(exchange, passive=True)
    except ChannelClosedByBroker as error:
        if error.reply_code != 404:
            raise
        return False
    probe.close()
    return True


@contextlib.contextmanager
def closed_with(code, text):
    with pytest.raises(ChannelClosedByBroker) as caught:
        yield
    assert caught.value.reply_code == code
    assert text in caught.value.reply_text


class Consumer:
    def __init__(self, ch, queue, prefetch=None, auto_ack=False, exclusive=False, **arguments):
        self.ch, self.messages = ch, []
        if prefetch is not None:
            ch.basic_qos(prefetch_count=prefetch)
        self.tag = ch.basic_consume(queue, self.on_message, auto_ack, exclusive, arguments=x(**arguments))

    def on_message(self, _, *message):
        self.messages.append(Message(*message))

    def take(self, count=0):
        """All that has come since the last call, once that is at least `count`."""

        def enough():
            sync(self.ch)
            return len(self.messages) >= count

        until(enough)
        taken, self.messages = self.messages, []
        return taken

    def bodies(self, count=0):
        return bodies(self.take(count))

    def cancel(self):
        self.ch.basic_cancel(self.tag)


def frame(kind, number, payload):
    return struct.pack(">BHI", kind, number, len(payload)) + payload + b"\xce"


def method_frame(method, number=1):
    return pika.frame.Method(number, method).marshal()


def header_frame(size, **properties):
    return pika.frame.Header(1, size, pika.BasicProperties(**properties)).marshal()


def publication(key, body, exchange="", mandatory=False, **properties):
    start = method_frame(spec.Basic.Publish(0, exchange, key, mandatory))
    return start + header_frame(len(body), **properties) + frame(3, 1, body)


class Bare(Stream):
    """Methods go on channel 1 unless told otherwise. pika only encodes and decodes them."""

    def open(self, heartbeat=0, frame_max=131072, mechanism="PLAIN", capabilities=("connection.blocked",)):
        self.write(HEADER)
        self.start = self.method()
        properties = {"capabilities": dict.fromkeys(capabilities, True)}
        self.tune = self.ask(spec.Connection.StartOk(properties, mechanism, "\0guest\0guest"), 0)
        self.write(method_frame(spec.Connection.TuneOk(100, frame_max, heartbeat), 0))
        assert self.ask(spec.Connection.Open("/"), 0).NAME == "Connection.OpenOk"
        assert self.ask(spec.Channel.Open()).NAME == "Channel.OpenOk"
        return self

    def frame(self):
        head = self.take(7)
        return pika.frame.decode_frame(head + self.take(int.from_bytes(head[3:]) + 1))[1]

    def method(self):
        while isinstance(found := self.frame(), pika.frame.Heartbeat):
            pass
        return found.method

    def message(self):
        method, header, body = self.method(), self.frame(), b""
        while len(body) < header.body_size:
            body += self.frame().fragment
        return Message(method, header.properties, body)

    def tell(self, *methods):
        self.write(b"".join(map(method_frame, methods)))

    def ask(self, method, number=1):
        self.write(method_frame(method, number))
        return self.method()

    def confirming(self):
        assert self.ask(spec.Confirm.Select()).NAME == "Confirm.SelectOk"
        return self

    def consume(self, queue, **options):
        assert self.ask(spec.Basic.Consume(0, queue, **options)).NAME == "Basic.ConsumeOk"
        return self

    def get(self, queue):
        self.tell(spec.Basic.Get(0, queue))
        return self.message()

    def confirms(self, count):
        """Whether each of the channel's first `count` publishes was accepted."""
        accepted = []
        while len(accepted) < count:
            confirm = self.method()
            covered = confirm.delivery_tag - len(accepted)
            assert covered == 1 or (covered > 1 and confirm.multiple)
            accepted += [confirm.NAME == "Basic.Ack"] * covered
        return accepted


def unopened(weir):
    return weir.own(Bare(weir.port("amqp")))


def bare(weir, **options):
    return unopened(weir).open(**options)
