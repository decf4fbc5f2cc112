"""Pulsar's official client, and a bare one for what that cannot send or does not show."""

import itertools
import struct
from collections import namedtuple

import pulsar
from harness import PATIENCE, until
from sockets import Stream

QUIET = pulsar.ConsoleLogger(pulsar.LoggerLevel.Error)
EARLIEST = pulsar.InitialPosition.Earliest
EXCLUSIVE, SHARED = pulsar.ConsumerType.Exclusive, pulsar.ConsumerType.Shared
FAILOVER, KEY_SHARED = pulsar.ConsumerType.Failover, pulsar.ConsumerType.KeyShared
SLOTS = 65536


class Client(pulsar.Client):
    def close(self):
        """Without a goodbye, since the broker may be gone."""
        self.shutdown()


def connect(weir, port=None, **options):
    url = f"pulsar://127.0.0.1:{port or weir.port('pulsar')}"
    return weir.own(Client(url, logger=QUIET, **options))


def crash(weir):
    """Returns a new client. The old ones end first, or they would go on calling at a port that is no longer weir's."""
    weir.kill()
    while weir.connections:
        weir.connections.pop().close()
    return connect(weir.start())


def subscribe(client, topic="t", name="s", kind=EXCLUSIVE, **options):
    options = {"initial_position": EARLIEST, "negative_ack_redelivery_delay_ms": 1} | options
    return client.subscribe(topic, name, kind, **options)


def shared(client, topic="t", name="s", kind=SHARED, **options):
    return subscribe(client, topic, name, kind, **options)


def keyed(client, topic, *ranges, **options):
    if ranges:
        options["key_shared_policy"] = pulsar.ConsumerKeySharedPolicy(
            pulsar.KeySharedMode.Sticky, sticky_ranges=list(ranges)
        )
    return subscribe(client, topic, kind=KEY_SHARED, **options)


def batching(client, topic="t", size=1000, **options):
    """A producer whose batch goes when it is full or flushed."""
    return client.create_producer(
        topic, batching_enabled=True, batching_max_messages=size, batching_max_publish_delay_ms=600_000, **options
    )


def send_pairs(producer, messages, **options):
    """Takes (key, body) pairs, and returns once all have receipts."""
    results = []
    for key, body in messages:
        producer.send_async(str(body).encode(), lambda result, _: results.append(result), partition_key=key, **options)
    producer.flush()
    until(lambda: len(results) == len(messages))
    assert set(results) <= {pulsar.Result.Ok}


def send(producer, numbers, key=lambda number: None):
    send_pairs(producer, [(key(number), number) for number in numbers])


def take(source, count):
    receive = source.read_next if isinstance(source, pulsar.Reader) else source.receive
    return [receive(PATIENCE * 1000) for _ in range(count)]


def receive(source):
    return take(source, 1)[0]


def poll(consumer):
    try:
        return consumer.receive(1)
    except pulsar.Timeout:
        return None


def arrived(consumer):
    """All that the broker has sent so far, up to the consumer's queue size."""
    for _ in range(2):
        consumer.get_last_message_id()  # Its answer comes behind the deliveries.
    return list(iter(lambda: poll(consumer), None))


def gather(consumers, count):
    """What each receives, once they have `count` between them."""
    shares = [[] for _ in consumers]

    def enough():
        for share, consumer in zip(shares, consumers, strict=True):
            share += iter(lambda consumer=consumer: poll(consumer), None)
        return sum(map(len, shares)) >= count

    until(enough)
    return shares


def acknowledge(consumer, messages):
    for message in messages:
        consumer.acknowledge(message)


def texts(messages):
    return [message.data().decode() for message in messages]


def pairs(messages):
    return [(message.partition_key(), int(message.data())) for message in messages]


def keys(messages):
    return {message.partition_key() for message in messages}


def numbers(messages):
    return [int(message.data()) for message in messages]


def rest(client, source, topic="t"):
    """The numbers that come to `source` ahead of a message that is sent now."""
    producer = client.create_producer(topic)
    producer.send(b"end")
    producer.close()
    return [int(data) for data in iter(lambda: receive(source).data(), b"end")]


CONNECT, CONNECTED, SUBSCRIBE, PRODUCER, SEND, SEND_RECEIPT, SEND_ERROR, MESSAGE, ACK, FLOW = range(2, 12)
UNSUBSCRIBE, SUCCESS, ERROR, CLOSE_PRODUCER, CLOSE_CONSUMER, PRODUCER_SUCCESS, PING, PONG, REDELIVER = range(12, 21)
LOOKUP, CONSUMER_STATS, SEEK, ACTIVE_CONSUMER_CHANGE, GET_SCHEMA, ACK_RESPONSE = 23, 25, 28, 31, 34, 38
CHECKSUM_ERROR, CONSUMER_NOT_FOUND, INVALID_TOPIC_NAME, NOT_ALLOWED = 9, 13, 17, 22


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(fields):
    """A protobuf message from {number: value}. A list is a repeated field, and a dict an inner message."""
    parts = []
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [varint(number << 3), varint(value)]
                continue
            data = encode(value) if isinstance(value, dict) else value.encode() if isinstance(value, str) else value
            parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


def decode(data):
    """Keeps the last value of each field."""
    stream, fields = iter(data), {}

    def number():
        byte = next(stream, 0)
        return byte if byte < 128 else byte & 127 | number() << 7

    while tag := number():
        fields[tag >> 3] = bytes(itertools.islice(stream, number())) if tag & 7 == 2 else number()
    return fields


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def sized(data):
    return struct.pack(">I", len(data)) + data


def frame(kind, fields, payload=b""):
    return sized(sized(encode({1: kind, kind: fields})) + payload)


def parcel(body, metadata=None):
    checked = sized(encode({1: "bare", 2: 0, 3: 1} | (metadata or {}))) + body
    return b"\x0e\x01" + struct.pack(">I", crc32c(checked)) + checked


Command = namedtuple("Command", "kind fields payload")
Delivery = namedtuple("Delivery", "id body unacknowledged epoch")


def delivery(kind, fields, payload):
    assert kind == MESSAGE, (kind, fields)
    body = payload[10 + struct.unpack_from(">I", payload, 6)[0] :]
    return Delivery(decode(fields[2]), body, fields.get(4), fields.get(5))


class Bare(Stream):
    """Has at most one producer and one consumer, both with the id 1."""

    def is_dropped(self):
        return self.rest() == b""

    def read(self):
        size, command_size = struct.unpack(">II", self.take(8))
        envelope = decode(self.take(command_size))
        return Command(envelope[1], decode(envelope[envelope[1]]), self.take(size - 4 - command_size))

    def expect(self, kind):
        command = self.read()
        assert command.kind == kind, command
        return command.fields

    def tell(self, kind, fields, payload=b""):
        self.write(frame(kind, fields, payload))

    def ask(self, kind, fields, answer, payload=b""):
        self.tell(kind, fields, payload)
        return self.expect(answer)

    def is_idle(self):
        """Also shows that all that was said before is on disk."""
        return all(self.ask(PING, {}, PONG) == {} for _ in range(2))

    def produce(self, topic="t"):
        self.ask(PRODUCER, {1: topic, 2: 1, 3: 0}, PRODUCER_SUCCESS)
        return self

    def send(self, body, metadata=None, sequence=0):
        self.tell(SEND, {1: 1, 2: sequence}, parcel(body, metadata))

    def subscribe(self, topic="t", name="s", kind=EXCLUSIVE, permits=1000, more=None):
        self.ask(SUBSCRIBE, {1: topic, 2: name, 3: int(kind), 4: 1, 5: 0, 13: 1} | (more or {}), SUCCESS)
        self.tell(FLOW, {1: 1, 2: permits})
        return self

    def message(self):
        return delivery(*self.read())

    def arrived(self):
        """The messages that come ahead of the answer to a ping."""
        self.tell(PING, {})
        return [delivery(*command) for command in iter(self.read, (PONG, {}, b""))]

    def messages(self, count):
        return [self.message() for _ in range(count)]

    def ack(self, *ids, cumulative=False):
        """Returns the receipt's fields."""
        return self.ask(ACK, {1: 1, 2: cumulative, 3: list(ids), 8: 0}, ACK_RESPONSE)

    def nack(self, *ids):
        self.tell(REDELIVER, {1: 1, 2: list(ids)})

    def counts(self):
        """The consumer's unacknowledged messages, and its subscription's backlog."""
        stats = self.ask(CONSUMER_STATS, {1: 0, 4: 1}, CONSUMER_STATS + 1)
        return stats[9], stats[15]


def bare(weir, greets=True):
    w = weir.own(Bare(weir.port("pulsar")))
    if greets:
        w.ask(CONNECT, {1: "bare", 4: 21}, CONNECTED)
    return w
