"""Pulsar's own client, for the tests of keys, policies and crossing."""

import pulsar
from harness import PATIENCE, until
from pulsar import ConsumerType

SLOTS = 65536


class Pulsar:
    """Consumers start from the earliest message, and producers do not batch, unless told otherwise."""

    def __init__(self, weir):
        url = f"pulsar://127.0.0.1:{weir.port('pulsar')}"
        self.client = pulsar.Client(url, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error))
        weir.own(self)

    def close(self):
        """Says nothing to the broker, which has usually gone."""
        client, self.client = self.client, None
        if client:
            client.shutdown()

    def producer(self, topic, **options):
        return self.client.create_producer(topic, **options)

    def batcher(self, topic, **options):
        """Sends a batch only when flushed."""
        return self.producer(topic, batching_enabled=True, batching_max_publish_delay_ms=PATIENCE * 1000, **options)

    def consumer(self, topic, name="s", kind=ConsumerType.Shared, **options):
        defaults = {"initial_position": pulsar.InitialPosition.Earliest, "negative_ack_redelivery_delay_ms": 1}
        return self.client.subscribe(topic, name, kind, **defaults | options)

    def keyed(self, topic, *ranges, **options):
        if ranges:
            options["key_shared_policy"] = pulsar.ConsumerKeySharedPolicy(
                pulsar.KeySharedMode.Sticky, sticky_ranges=list(ranges)
            )
        return self.consumer(topic, kind=ConsumerType.KeyShared, **options)


def send(producer, messages, **options):
    """Takes (key, body) pairs, and returns once all have receipts."""
    results = []
    for key, body in messages:
        producer.send_async(str(body).encode(), lambda result, _: results.append(result), partition_key=key, **options)
    producer.flush()
    until(lambda: len(results) == len(messages))
    assert set(results) <= {pulsar.Result.Ok}


def receive(consumer):
    return consumer.receive(PATIENCE * 1000)


def take(consumer, count):
    return [receive(consumer) for _ in range(count)]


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
