"""Consumers that hold very many messages. Work that grew with the square of that would outlast a client."""

import pulsar
from amqp_clients import declare, depth
from harness import until
from pulsar_clients import bare
from sockets import Stream


def test_a_million_messages_come_back_when_their_consumer_leaves(weir, ch, api):
    count = 1_000_000
    declare(ch, "q")
    for _ in range(10):
        api.publish("q", *["x"] * (count // 10))
    consumer = weir.own(Stream(weir.port("stomp")))
    consumer.write(b"CONNECT\naccept-version:1.2\nhost:/\n\n\0")
    consumer.write(
        b"SUBSCRIBE\nid:1\ndestination:/queue/q\nack:client-individual\nactivemq.prefetchSize:%d\n\n\0" % count
    )
    frames = 0
    while frames <= count:
        consumer.receive()
        frames += consumer.take(len(consumer.input)).count(b"\0")
    assert depth(ch, "q") == 0
    consumer.close()
    until(lambda: api.get("/v1/topics/q/subscriptions/default")["ready"] == count)


def test_a_key_shared_consumer_takes_over_all_that_another_held(weir, r):
    count = 64_000
    leaving, staying = (bare(weir).subscribe(kind=pulsar.ConsumerType.KeyShared, permits=count) for _ in range(2))
    with r.pipeline(transaction=False) as pipeline:
        for number in range(count):
            pipeline.xadd("t", {"body": number, "key": number})
        pipeline.execute()
    held, own = [], []
    while len(held) + len(own) < count:
        held += leaving.arrived()
        own += staying.arrived()
    leaving.close()
    assert sorted(message.body for message in staying.messages(len(held))) == sorted(message.body for message in held)
