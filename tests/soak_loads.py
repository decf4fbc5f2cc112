"""What the clients of soak.py do. Each load is a generator that yields the seconds to pause.

It is started again, on new connections, when it ends or the broker does.
"""

import contextlib
import http.client
import itertools
import json
import subprocess
import time

import amqp_clients as amqp
import mqtt_clients as mqtt
import pulsar_clients as pulsar
import resp
from harness import BUILD, PATIENCE
from stomp_clients import stomp
from websocket_client import Socket, send_frame

STEP_S, BATCH = 0.25, 10
WAVE_S = 60  # Consumers stay away for the first half of it, and catch up in the second.
VISIT_S = 0.25
BURST_S, BURST_MESSAGES = 2, 40_000

serial = itertools.count()


class Ledger:
    """The messages of one load that the broker has acknowledged, and has yet to deliver."""

    def __init__(self):
        self.written = self.acknowledged = 0
        self.owed, self.garbled = set(), []
        self.is_closing = False

    @staticmethod
    def body(number):
        return resp.body(number, 8 + number * 7919 % 16384).encode()

    @contextlib.contextmanager
    def batch(self):
        """Gives bodies, which the broker owes once the block has ended well."""
        numbers = range(self.written, self.written + (0 if self.is_closing else BATCH))
        self.written = numbers.stop
        yield [self.body(number) for number in numbers]
        self.owed.update(numbers)
        self.acknowledged += len(numbers)

    @property
    def due(self):
        """How many to take now. Some are always left, so that every crash has something to lose."""
        phase = time.monotonic() % WAVE_S
        kept = 0 if self.is_closing else BATCH * (2 + int(min(phase, WAVE_S - phase) / STEP_S))
        return max(0, len(self.owed) - kept)

    def receive(self, *bodies):
        for body in bodies:
            number = int(body[:8])
            self.owed.discard(number)
            if body != self.body(number):
                self.garbled.append(number)


def web(weir):
    """Returns a function that makes a request, and parses the reply if it is JSON."""
    connection = weir.own(http.client.HTTPConnection("127.0.0.1", weir.port("http"), timeout=PATIENCE))

    def ask(method, path, body=None):
        connection.request(method, path, body)
        reply = connection.getresponse()
        content = reply.read()
        assert reply.status < 300, content
        return json.loads(content) if "json" in reply.headers.get("Content-Type", "") else content

    return ask


def redis_stream(weir, ledger):
    r = resp.client(weir, decode_responses=False)
    if not r.exists("stream"):
        r.xgroup_create("stream", "group", mkstream=True)
    start = "0"  # First what was pending when the last connection ended.
    while True:
        with ledger.batch() as bodies, r.pipeline(transaction=False) as pipeline:
            for body in bodies:
                pipeline.xadd("stream", {"body": body})
            pipeline.execute()
        if count := ledger.due:
            for _, entries in r.xreadgroup("group", "reader", {"stream": start}, count):
                ledger.receive(*(fields[b"body"] for _, fields in entries))
                if entries:
                    r.xack("stream", "group", *resp.ids(entries))
                    r.xtrim("stream", minid=entries[-1][0])
                else:
                    start = ">"
        yield STEP_S


def redis_list(weir, ledger):
    r = resp.client(weir, decode_responses=False)
    while True:
        with ledger.batch() as bodies:
            if bodies:
                r.rpush("list", *bodies)
        if (count := ledger.due) and (bodies := r.lrange("list", 0, count - 1)):
            ledger.receive(*bodies)  # Before they are popped, since a crash can take a pop's reply.
            r.lpop("list", len(bodies))
        yield STEP_S


def amqp_queue(weir, ledger):
    ch = amqp.channel(weir)
    amqp.declare(ch, "quorum", queue_type="quorum")
    ch.confirm_delivery()
    ch.basic_qos(prefetch_count=BATCH)
    deliveries = ch.consume("quorum")
    while True:
        with ledger.batch() as bodies:
            for body in bodies:
                ch.basic_publish("", "quorum", body, mandatory=True)
        for method, _, body in itertools.islice(deliveries, ledger.due):
            ledger.receive(body)
            ch.basic_ack(method.delivery_tag)
        yield STEP_S


def dead_letters(weir, ledger):
    ask = web(weir)
    amqp.declare_with_dead(amqp.channel(weir), "doomed", delivery_limit=1)

    def take(topic, count):
        return ask("POST", f"/v1/topics/{topic}/fetch?count={count}")

    while True:
        with ledger.batch() as bodies:
            if bodies:
                ask("POST", "/v1/topics/doomed/messages?format=lines", b"\n".join(bodies))
        for verdict in ("nack", "reject"):
            if (taken := take("doomed", 2 * BATCH))["messages"]:
                ask("POST", f"/v1/leases/{taken['lease']}/{verdict}")
        if (count := ledger.due) and (taken := take("dead", count))["messages"]:
            ledger.receive(*(message["body"].encode() for message in taken["messages"]))
            ask("POST", f"/v1/leases/{taken['lease']}/ack")
        yield STEP_S


def pulsar_topic(weir, ledger):
    client = pulsar.connect(weir)
    consumer = pulsar.subscribe(client, "keyed", kind=pulsar.KEY_SHARED, receiver_queue_size=BATCH)
    producer = client.create_producer("keyed")
    while True:
        with ledger.batch() as bodies:
            for body in bodies:
                producer.send(body, partition_key=body[:8].decode())
        for _ in range(ledger.due):
            message = consumer.receive()
            ledger.receive(message.data())
            consumer.acknowledge(message)
        yield STEP_S


def stomp_queue(weir, ledger):
    producer = stomp(weir)
    consumer = stomp(weir).subscribe("/queue/stomp", ack="client-individual", prefetch_count=BATCH)
    while True:
        with ledger.batch() as bodies:
            if bodies:
                producer.send("/queue/stomp", *bodies)
        for _ in range(ledger.due):
            message = consumer.message()
            ledger.receive(message.body)
            consumer.post("ACK", id=message["ack"])
        yield STEP_S


def mqtt_session(weir, ledger):
    consumer = mqtt.lasting(weir, ReceiveMaximum=BATCH)
    if not consumer.is_resumed:
        consumer.subscribe("lasting/#", 1)
    producer = mqtt.device(weir)
    while True:
        with ledger.batch() as bodies:
            producer.publish_all((b"lasting/" + body[:8], body) for body in bodies)
        for _ in range(ledger.due):
            message = consumer.message()
            ledger.receive(message.body)
            consumer.ack(mqtt.PUBACK, message.id)
        yield STEP_S


def mqtt_retained(weir, ledger):
    """Each message has a topic of its own, which is cleared once it has been read."""
    producer, consumer = mqtt.device(weir), mqtt.device(weir)
    while True:
        with ledger.batch() as bodies:
            producer.publish_all(((b"retained/%d" % int(body[:8]), body) for body in bodies), retain=True)
        topics = [f"retained/{number}" for number in sorted(ledger.owed)[: ledger.due]]
        for topic in topics:
            ledger.receive(consumer.subscribe(topic).message().body)
            consumer.unsubscribe(topic)
        producer.publish_all(((topic, b"") for topic in topics), retain=True)
        yield STEP_S


def redis_visit(weir):
    name = f"visit.{next(serial)}"
    listener, wire = resp.wire(weir, 3), resp.wire(weir)
    listener.calls(f"SUBSCRIBE {name}", f"PSUBSCRIBE {name}.*")
    replies = wire.calls(
        f"PUBLISH {name} hello",
        *(f"{write} {name}.{write} 1 one" for write in ("HSET", "SADD", "ZADD", "RPUSH")),
        f"XGROUP CREATE {name}.XADD group $ MKSTREAM",
        f"XADD {name}.XADD * body one",
        f"XREADGROUP GROUP group {name} STREAMS {name}.XADD >",
        ["EVAL", "return redis.call('SET', KEYS[1], cjson.encode(ARGV), 'EX', 2)", 1, name, "one"],
        *(f"EXPIRE {name}.{write} 2" for write in ("HSET", "SADD", "ZADD", "RPUSH", "XADD")),
    )
    assert not [reply for reply in replies if isinstance(reply, resp.Error)], replies
    assert listener.read() == [b"message", name.encode(), b"hello"]
    wire.send(f"BLPOP {name}.nothing 0")
    yield VISIT_S


def amqp_visit(weir):
    name = f"visit.{next(serial)}"
    ch = amqp.channel(weir)
    ch.exchange_declare(name, "topic", auto_delete=True)
    ch.queue_declare(name, durable=True, arguments=amqp.x(expires=2000, message_ttl=500, max_priority=3))
    temporary = ch.queue_declare("", exclusive=True).method.queue
    for queue in (name, temporary):
        ch.queue_bind(queue, name, f"{name}.#")
    amqp.publish(ch, name, "one", "two", exchange=name, priority=1)
    assert amqp.get(ch, temporary).body == b"one"
    yield VISIT_S


def pulsar_visit(weir):
    topic = f"non-persistent://public/default/visit.{next(serial)}"
    consumer = pulsar.bare(weir).subscribe(topic)
    pulsar.bare(weir).produce(topic).send(b"hello")
    assert consumer.message().body == b"hello"
    pulsar.bare(weir).subscribe("keyed", f"reader-{next(serial)}", permits=1, more={8: 0})  # Not durable.
    yield VISIT_S


def stomp_visit(weir):
    name = f"visit.{next(serial)}"
    client = stomp(weir).subscribe(f"/topic/{name}.>", ack="client", selector="n > 1")
    client.subscribe(f"/temp-queue/{name}", id="replies", ack="client")
    client.send(f"/topic/{name}.a", "one", n=2).send(f"/temp-queue/{name}", "two")
    assert sorted(client.bodies(2)) == ["one", "two"]
    client.do("BEGIN", transaction="left").send(f"/topic/{name}", "never", transaction="left")
    page = Socket(weir, context=weir.tls).connect()
    page.say(send_frame(f"/topic/{name}".encode(), b"from a page"))
    yield VISIT_S


def mqtt_visit(weir):
    name = f"visit-{next(serial)}"
    will = mqtt.Will(f"gone/{name}", b"bye", delay=1)
    client = mqtt.lasting(weir, name, SessionExpiryInterval=2, will=will).subscribe(f"{name}/+", 2)
    mqtt.device(weir, version=4).subscribe(f"$share/{name}/{name}/#", 1)
    mqtt.device(weir).publish(f"{name}/a", b"hello", 2, retain=True, MessageExpiryInterval=2)
    assert client.message().body == b"hello"
    yield VISIT_S


def http_visit(weir):
    ask = web(weir)
    for path in ("/metrics", "/", "/v1/topics?sort=backlog", "/v1/connections", "/v1/sessions", "/api/queues"):
        ask("GET", path)
    ask("GET", "/v1/topics/stream/messages?limit=2")
    watcher = weir.own(http.client.HTTPConnection("127.0.0.1", weir.port("http"), timeout=PATIENCE))
    watcher.request("GET", f"/v1/channels/visit.{next(serial)}/events")
    assert weir.own(watcher.getresponse()).status == 200
    yield 4 * VISIT_S


BURSTS = {
    "redis": ["publish", "group", "queue"],
    "amqp": ["amqp-durable", "amqp-transient", "amqp-fanout"],
    "pulsar": ["pulsar-key-shared", "pulsar-batches"],
    "stomp": ["stomp-single-acks", "stomp-topic"],
    "mqtt": ["mqtt-qos1"],
}


def bursts(weir):
    """Enough messages that a few bytes left by each would show."""
    ask = web(weir)
    for protocol, workloads in BURSTS.items():
        for workload in workloads:
            name = f"burst-{next(serial)}"
            options = ["--port", weir.port(protocol), "--name", name, "--count", BURST_MESSAGES]
            options += ["--keys", 100] if protocol in ("pulsar", "stomp") else []
            subprocess.run([BUILD / "bench/load", workload, *map(str, options)], check=True, stdout=subprocess.DEVNULL)
            for topic in ask("GET", "/v1/topics?search=burst-")["items"]:
                ask("DELETE", f"/v1/topics/{topic['name']}")
            yield BURST_S


ACCOUNTED = [redis_stream, redis_list, amqp_queue, dead_letters, pulsar_topic, stomp_queue, mqtt_session, mqtt_retained]
PASSING = [redis_visit, amqp_visit, pulsar_visit, stomp_visit, mqtt_visit, http_visit, bursts]
