"""Input past each limit, with what its refusal says. test_excesses.py checks them, and bench/refusals.py times them."""

import contextlib
import select
import struct

import amqp_clients as amqp
import mqtt_clients as mqtt
import pulsar_clients as pulsar
from harness import BUILD, KIB, MIB
from pika import spec
from resp import Wire, encode, wire
from stomp_clients import stomp

CAP = 256 * MIB  # Of which weir makes a memory.limit of 64 MiB, and messages of up to 8 MiB.
HUGE = 8 * MIB + 1


def start_capped(weir, *options, kind="data"):
    if "sanitize" in BUILD.name:  # AddressSanitizer reserves terabytes.
        return weir.start(f"memory.limit={CAP // 4}", *options)
    weir.launcher = ["prlimit", f"--{kind}={CAP}"]
    return weir.start(*options)


def say(client, data, times=1):
    """The broker may hang up before it has heard everything."""
    with contextlib.suppress(ConnectionError):
        for _ in range(times):
            client.write(data)
    return client


def logged(weir, client):
    """For a refusal that is only a closed connection."""
    with contextlib.suppress(ConnectionError):
        while client.socket.recv(MIB):
            pass
    return weir.log


def to_redis(data):
    return lambda weir: say(wire(weir), data).read()


def redis_calls(*commands):
    return lambda weir: wire(weir).calls(*commands)[-1]


def to_amqp(data):
    def refusal(weir):
        close = say(amqp.bare(weir), data).method()
        return f"{close.reply_code} {close.reply_text}"

    return refusal


def to_stomp(data):
    return lambda weir: say(stomp(weir), data).read()["message"]


def to_mqtt(make):
    def refusal(weir):
        client = mqtt.Bare(weir).connect()
        return hex(say(client, make(client)).expect(mqtt.DISCONNECT)[0])

    return refusal


def to_http(data):
    return lambda weir: say(weir.own(Wire(weir.port("http"))), data).rest().decode()


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


def reply_of_many_copies(weir):
    client = wire(weir)
    client.call("SET large", bytes(4 * MIB))
    client.send(["MGET", *["large"] * 500])
    return logged(weir, client)


def entry_named_many_times(command):
    def refusal(weir):
        client = wire(weir)
        client.calls(["XADD", "s", 1, "f", bytes(4 * MIB)], "XGROUP CREATE s g 0")
        client.send(command)
        return logged(weir, client)

    return refusal


def copies_in_a_transaction(command):
    def refusal(weir):
        client = wire(weir)
        client.calls(["SET", "string", bytes(4 * MIB)], ["SADD", "set", bytes(4 * MIB)])
        return client.calls("MULTI", *[command.format(number) for number in range(100)], "EXEC")[-1][-1]

    return refusal


def bind_many(weir):
    ch = amqp.channel(weir)
    for number in range(100):
        ch.queue_bind(ch.queue_declare(f"q{number}").method.queue, "amq.topic", "wide")
    return ch


def copies_for_many_queues(weir):
    ch = bind_many(weir)
    assert "refused the message" in wire(weir).call("PUBLISH wide", bytes(4 * MIB))
    assert amqp.depth(ch, "q0") == 0
    return weir.log


def endless_transaction(weir):
    client = wire(weir)
    client.send("MULTI", *[["SET", "k", bytes(MIB)]] * 9)
    return client.reads(10)[-1]


def endless_watching(weir):
    client = wire(weir)
    for number in range(1000):
        if (reply := say(client, encode("WATCH", b"%d" % number + bytes(MIB))).read()) != "OK":
            return reply


def bodies_on_many_channels(weir):
    client = amqp.bare(weir)
    for number in range(2, 100):
        client.ask(spec.Channel.Open(), number)
        start = amqp.method_frame(spec.Basic.Publish(0, "", "q"), number)
        say(client, start + amqp.frame(2, number, struct.pack(">HHQH", 60, 0, 8 * MIB, 0)))
    for number in range(2, 100):
        say(client, amqp.frame(3, number, bytes(64 * KIB)), 127)
        if client.has_input():
            break
    close = client.method()
    return f"{close.reply_code} {close.reply_text}"


def many_unfinished(connect, opening):
    """Each is within its own limit."""

    def refusal(weir):
        crowd = []
        for _ in range(60):
            crowd.append(say(connect(weir), opening + bytes(5 * MIB)))
            if answered := [each for each in crowd if select.select([each.socket], [], [], 0)[0]]:
                return answered[0].rest().decode(errors="replace")

    return refusal


def many_that_do_not_read(weir):
    channels = [f"channel-{number}" for number in range(40)]
    for channel in channels:
        wire(weir).call("SUBSCRIBE", channel)
    publisher = wire(weir)
    for channel in channels * 100:
        if publisher.call("PUBLISH", channel, bytes(300 * KIB)) == 0:
            return weir.log


def pulsar_frame(weir):
    return logged(weir, say(pulsar.bare(weir), struct.pack(">I", 6 * MIB)))


def pulsar_name(weir):
    return pulsar.bare(weir).ask(pulsar.PRODUCER, {1: "t" * 4097, 2: 1, 3: 0}, pulsar.ERROR)[3].decode()


def pulsar_batch(metadata):
    def refusal(weir):
        client = pulsar.bare(weir).produce()
        client.send(b"x", metadata)
        return client.expect(pulsar.SEND_ERROR)[4].decode()

    return refusal


PUBLISH = amqp.method_frame(spec.Basic.Publish(0, "", "q"))
POST = b"POST /v1/topics/t/messages HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
MANY_GETS = "local keys = {} for i = 1, 200 do keys[i] = 'k' end return #redis.call('MGET', unpack(keys))"
NO_MEMORY = "no memory for what this connection holds"

EXCESSES = {
    "redis request": (to_redis(b"*1\r\n$%d\r\n" % HUGE), "8388608 bytes (redis.max_request)"),
    "redis arguments": (to_redis(b"*16777217\r\n"), "16777216 arguments"),
    "redis inline": (to_redis(b"a" * 64 * KIB), "too big inline"),
    "redis transaction": (endless_transaction, "redis.max_request"),
    "redis string": (redis_calls(f"SETRANGE s {HUGE} x"), "redis.max_request"),
    "redis channel": (redis_calls(["PSUBSCRIBE", "a" * 4097]), "4096 bytes"),
    "redis keys pattern": (redis_calls(["KEYS", "*" + "a" * 4096]), "4096 bytes"),
    "redis scan pattern": (redis_calls(["SCAN", 0, "MATCH", "*" + "a" * 4096]), "4096 bytes"),
    "redis picks": (redis_calls("SADD picks a", "SRANDMEMBER picks -1000000000"), "ERR"),
    "redis reply": (reply_of_many_copies, NO_MEMORY),
    "redis reply in a script": (redis_calls(["SET", "k", bytes(4 * MIB)], ["EVAL", MANY_GETS, 0]), "memory.limit"),
    "redis entries claimed": (entry_named_many_times("XCLAIM s g c 0" + " 1" * 200 + " FORCE"), NO_MEMORY),
    "redis copies": (copies_in_a_transaction("COPY string {}"), "OOM"),
    "redis stored unions": (copies_in_a_transaction("SUNIONSTORE {} set"), "OOM"),
    "redis stored bitmaps": (copies_in_a_transaction("BITOP NOT {} string"), "OOM"),
    "copies for queues": (copies_for_many_queues, "its copies would pass memory.limit"),
    "redis watches": (endless_watching, "OOM there is " + NO_MEMORY),
    "redis requests together": (many_unfinished(wire, b"*1\r\n$8000000\r\n"), "OOM there is " + NO_MEMORY),
    "redis subscribers together": (many_that_do_not_read, NO_MEMORY),
    "amqp message": (to_amqp(PUBLISH + amqp.header_frame(HUGE)), "406 PRECONDITION_FAILED - message size"),
    "amqp frame": (to_amqp(struct.pack(">BHI", 1, 1, 129 * KIB)), "501 FRAME_ERROR"),
    "amqp channels": (to_amqp(amqp.method_frame(spec.Channel.Open(), 2048)), "530 NOT_ALLOWED"),
    "amqp nesting": (to_amqp(amqp.publication("q", b"x", headers=nested(33))), "406 PRECONDITION_FAILED"),
    "amqp bodies together": (bodies_on_many_channels, "506 RESOURCE_ERROR"),
    "pulsar frame": (pulsar_frame, "pulsar.max_message"),
    "pulsar name": (pulsar_name, "4096 bytes"),
    "pulsar batch": (pulsar_batch({11: 65536}), "65535 messages"),
    "pulsar inflation": (pulsar_batch({8: 1, 9: 17 * MIB}), "16 MiB, uncompressed (a quarter of memory.limit)"),
    "stomp message": (to_stomp(b"SEND\ncontent-length:%d\n\n" % HUGE), "stomp.max_message"),
    "stomp endless body": (to_stomp(b"SEND\ndestination:a\n\n" + b"x" * (HUGE + KIB)), "stomp.max_message"),
    "stomp head": (to_stomp(b"SEND\na:" + b"x" * 64 * KIB), "header"),
    "stomp headers": (to_stomp(b"SEND\n" + b"a:b\n" * 1001 + b"\n\0"), "1000"),
    "stomp nesting": (to_stomp(b"SUBSCRIBE\nid:1\ndestination:a\nselector:" + b"(" * 101 + b"a\n\n\0"), "100"),
    "stomp bodies together": (many_unfinished(stomp, b"SEND\ncontent-length:8000000\n\n"), NO_MEMORY),
    "mqtt packet": (to_mqtt(lambda _: b"\x30" + mqtt.varint(HUGE)), "0x95"),
    "mqtt topic": (to_mqtt(lambda client: client.publication("t" * 256)), "0x90"),
    "mqtt aliases": (to_mqtt(lambda client: client.publication("t", TopicAlias=1025)), "0x94"),
    "http body": (to_http(POST + b"Content-Length: %d\r\n\r\n" % HUGE), "http.max_body"),
    "http head": (to_http(POST + b"A: " + b"x" * 81 * KIB), "HTTP/1.1 431"),
}
