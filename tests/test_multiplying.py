"""Input within every limit on its size, which would take many times that in memory, does not end a capped broker."""

import contextlib
import os
import resource
import select
import signal
import socket
import ssl

import amqp_clients as amqp
import pytest
from certificates import Authority
from excesses import NO_MEMORY, POST, bind_many, logged, say, start_capped, to_http
from harness import KIB, MIB, until
from linking import link_to
from pika import spec
from pika.exceptions import ChannelClosedByBroker
from resp import Error, Wire, blocked, client, encode, wire
from stomp_clients import stomp

LARGE = bytes(6 * MIB)


def copies_in_an_amqp_transaction(weir):
    ch = bind_many(weir)
    ch.tx_select()
    amqp.publish(ch, "wide", *[bytes(8 * KIB)] * 500, exchange="amq.topic")
    with amqp.closed_with(406, "the transaction was aborted"):
        ch.tx_commit()
    assert amqp.depth(ch.connection.channel(), "q0") == 0
    return weir.log


def copies_in_a_stomp_transaction(weir):
    ch, client = bind_many(weir), stomp(weir).do("BEGIN", transaction="t")
    client.send("/topic/wide", *[bytes(8 * KIB)] * 500, transaction="t")
    assert "the transaction was aborted" in client.refusal("COMMIT", transaction="t")
    assert amqp.depth(ch, "q0") == 0
    return weir.log


def copies_for_many_destinations(weir):
    return stomp(weir).refusal("SEND", bytes(512 * KIB), destination=",".join(f"/queue/{n}" for n in range(900)))


def scheduled_copies_in_a_transaction(weir):
    client, destinations = stomp(weir).do("BEGIN", transaction="t"), ",".join(f"/queue/{n}" for n in range(900))
    client.send(destinations, bytes(512 * KIB), transaction="t", headers={"AMQ_SCHEDULED_DELAY": 1})
    return client.refusal("COMMIT", transaction="t")


def in_a_transaction(first, *commands):
    return lambda weir: wire(weir).calls(first, "MULTI", *commands, "EXEC")[-1][-1]


def range_of_the_few_large_elements(weir):
    client = wire(weir)
    for _ in range(80):
        client.call("RPUSH uneven", bytes(4 * MIB))
        client.call("LPUSH uneven", *[""] * 2000)
    return client.call("LRANGE uneven -80 -1")


def removal_of_every_other_element(weir):
    client = wire(weir)
    for _ in range(30):
        client.call("RPUSH alternating", *["a", "b"] * 50_000)
    return client.call("LREM alternating 0 a")


def many_replies(weir):
    client = wire(weir)
    client.calls("MULTI", *["COMMAND"] * 30_000)
    client.send("EXEC")
    return logged(weir, client)


def patterns_at_once(weir):
    return logged(weir, say(wire(weir), encode("PSUBSCRIBE", *[b"%d*" % number for number in range(550_000)])))


def json_of_many_values(weir):
    body = b'{"headers":{"a":[' + b"{}," * 2_500_000 + b"{}]}}"
    head = POST.replace(b"messages", b"messages?format=json") + b"Content-Length: %d\r\n\r\n" % len(body)
    return to_http(head + body)(weir)


MULTIPLIED = {
    "copies in an amqp transaction": (copies_in_an_amqp_transaction, "its copies would pass memory.limit"),
    "copies in a stomp transaction": (copies_in_a_stomp_transaction, "its copies would pass memory.limit"),
    "copies for destinations": (copies_for_many_destinations, "900 destinations would pass memory.limit"),
    "scheduled copies": (scheduled_copies_in_a_transaction, "aborted: the message's copies for 900 destinations"),
    "redis moves": (in_a_transaction(["RPUSH", "l", bytes(2 * MIB)], *["RPOPLPUSH l l"] * 300), "OOM"),
    "redis list range": (range_of_the_few_large_elements, "ask for less"),
    "redis list matches": (removal_of_every_other_element, "give a lower count"),
    "redis replies": (many_replies, NO_MEMORY),
    "redis patterns": (patterns_at_once, NO_MEMORY),
    "http values": (json_of_many_values, "more than 65536 values"),
}


@pytest.mark.parametrize("name", MULTIPLIED)
def test_what_one_command_would_multiply_is_refused(unstarted, name):
    weir = start_capped(unstarted)
    provoke, cause = MULTIPLIED[name]
    assert cause in provoke(weir)
    assert client(weir).ping()


def all_at_once(weir, requests):
    """Takes pairs of a connection and its bytes, which the broker finds in one turn. Each is answered or closed."""
    weir.process.send_signal(signal.SIGSTOP)
    for connection, data in requests:
        connection.write(data)
    weir.process.send_signal(signal.SIGCONT)
    await_all(weir, [connection for connection, _ in requests])


def await_all(weir, crowd):
    until(lambda: len(select.select([each.socket for each in crowd], [], [], 0)[0]) == len(crowd))
    assert client(weir).ping()


def store_large(weir, streams):
    w = wire(weir)
    for stream in streams:
        while isinstance(w.call("XADD", stream, "*", "body", LARGE), Error):
            pass
    return w


def test_a_large_message_wakes_many_readers(unstarted):
    weir = start_capped(unstarted)
    crowd = [blocked(weir, "XREAD BLOCK 0 STREAMS s $") for _ in range(60)]
    store_large(weir, "s")
    await_all(weir, crowd)


def test_a_large_message_is_pushed_to_many_consumers(unstarted):
    weir = start_capped(unstarted)
    ch = amqp.channel(weir)
    amqp.declare(ch, "q", queue_type="stream")
    crowd = [amqp.bare(weir) for _ in range(60)]
    for each in crowd:
        each.ask(spec.Basic.Qos(0, 10))
        each.consume("q")
    amqp.publish(ch, "q", LARGE)
    await_all(weir, crowd)


def test_many_ask_for_a_large_message_at_once(unstarted):
    weir = start_capped(unstarted)
    store_large(weir, "s")
    request = b"GET /v1/topics/s/messages HTTP/1.1\r\nHost: localhost\r\n\r\n"
    all_at_once(weir, [(weir.own(Wire(weir.port("http"))), request) for _ in range(20)])


def test_large_messages_are_read_from_disk_a_few_at_a_time(unstarted):
    weir = start_capped(unstarted)
    streams = range(45)
    w = store_large(weir, streams)
    assert 0 < len(w.call("XREAD STREAMS", *streams, *[0] * 45)) < 45
    assert 0 < len(w.call("XREAD STREAMS", *[0] * 1000)) < 45  # One stream, 500 times.
    all_at_once(weir, [(wire(weir), encode("XRANGE", stream, "-", "+")) for stream in streams])


def test_a_reader_without_a_count_gets_through_more_than_memory_holds(unstarted):
    w = store_large(start_capped(unstarted), ["s"] * 20)
    w.call("XGROUP CREATE s g 0")
    count = 0
    while count < 20:
        count += len(w.call("XREADGROUP GROUP g c STREAMS s >")[0][1])
    assert 0 < len(w.call("XREADGROUP GROUP g c STREAMS s 0")[0][1]) < 20


def test_a_set_that_fills_half_of_memory_is_not_copied(unstarted):
    w = wire(start_capped(unstarted))
    for first in range(0, 48_000, 1000):
        assert w.call("SADD s", *[f"{number:01000}" for number in range(first, first + 1000)]) == 1000
    for command in "COPY s t", "SUNIONSTORE t s s", "SINTERSTORE t s":
        assert w.call(command).startswith("OOM")
        assert [reply[:3] for reply in w.calls("MULTI", command, "DEL s", "EXEC")[-1]] == ["OOM", "OOM"]
    assert w.calls("EXISTS t", "SCARD s") == [0, 48_000]


@pytest.mark.parametrize("expire", [False, True])
def test_dead_letters_for_many_queues_wait_for_the_disk(unstarted, expire):
    weir = start_capped(unstarted)
    ch = bind_many(weir)
    ttl = {"message_ttl": 500} if expire else {}
    amqp.declare(ch, "source", dead_letter_exchange="amq.topic", dead_letter_routing_key="wide", **ttl)
    amqp.publish(ch, "source", *[bytes(8 * KIB)] * 400)
    if not expire:
        ch.basic_nack(amqp.Consumer(ch, "source").take(400)[-1].tag, multiple=True, requeue=False)
    until(lambda: amqp.depth(ch, "q99") == 400)


def test_what_a_link_brings_for_too_many_queues_is_kept(new_weir):
    weir, other = new_weir(), new_weir()
    settings, _ = link_to(weir)
    ch = bind_many(start_capped(weir))
    sender = wire(other.start(*settings))
    until(lambda: sender.call("PUBLISH wide small") is not None and amqp.depth(ch, "q0"))
    sender.call("PUBLISH wide", LARGE)
    until(lambda: amqp.exists(ch, amqp.LAST_RESORT))
    assert amqp.get(ch, amqp.LAST_RESORT).body == LARGE


def test_a_scripts_reply_with_memory_full_and_addresses_capped(unstarted):
    w = wire(start_capped(unstarted, kind="as"))
    for number in range(70):
        w.call("SET", number, bytes(MIB))
    script = "local s, t = string.rep('x', 1e6), {} for i = 1, 300 do t[i] = s end return t"
    assert "memory.limit" in w.call("EVAL", script, 0)


def test_connections_are_refused_once_they_have_used_up_memory(unstarted):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    identity = Authority(unstarted.data.parent, "authority").issue("broker")
    weir = unstarted.start("memory.limit=16MiB", *identity.settings)
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with pytest.raises(OSError):  # noqa: PT011, PT012
        for _ in range(2000):
            secure = weir.own(context.wrap_socket(socket.create_connection(("127.0.0.1", weir.port("redis+tls")))))
            os.write(secure.fileno(), b"\x17\3\3\x40\0")
    assert len(weir.connections) >= 1000


@pytest.mark.parametrize("protocol", ["amqp", "stomp"])
def test_a_transaction_that_only_just_fits_is_stored_whole(unstarted, protocol):
    """The largest that is let in takes more than was foreseen, since the journal has a copy too."""
    weir = start_capped(unstarted)
    ch, queues = amqp.channel(weir), [f"q{number}" for number in range(12)]
    for queue in queues:
        amqp.declare(ch, queue)
        amqp.bind(ch, queue, "amq.topic", "wide")

    def commit_by_amqp(bodies):
        sender = amqp.channel(weir)
        sender.tx_select()
        amqp.publish(sender, "wide", *bodies, exchange="amq.topic")
        with contextlib.suppress(ChannelClosedByBroker):
            sender.tx_commit()

    def commit_by_stomp(bodies):
        sender = stomp(weir).do("BEGIN", transaction="t")
        sender.send("/topic/wide", *bodies, transaction="t")
        sender.answer("COMMIT", b"", (), transaction="t")

    count = 36
    while amqp.depth(ch, "q0") == 0:
        count -= 1
        (commit_by_amqp if protocol == "amqp" else commit_by_stomp)([bytes(224 * KIB)] * count)
    assert count < 35
    assert {amqp.depth(ch, queue) for queue in queues} == {count}


def test_a_transaction_writes_nothing_after_what_memory_refused(unstarted):
    w = wire(start_capped(unstarted))
    w.call("SET original", bytes(4 * MIB))
    copies = [f"COPY original {number}" for number in range(30)]
    *_, last_copy, deleted, published, length = w.calls(
        "MULTI", *copies, "DEL original", "PUBLISH moved original", "STRLEN original", "EXEC"
    )[-1]
    assert [str(reply)[:3] for reply in (last_copy, deleted, published)] == ["OOM"] * 3
    assert length == 4 * MIB
    assert w.calls("MULTI", "DEL original", "EXEC")[-1] == [1]


def test_a_transaction_whose_reply_is_too_large_still_writes_all(unstarted):
    weir = start_capped(unstarted)
    w = wire(weir)
    w.calls(["SET", "large", bytes(4 * MIB)], "MULTI", "SET first 1", *["GET large"] * 100, "SET last 1")
    w.send("EXEC")
    assert NO_MEMORY in logged(weir, w)
    assert wire(weir).call("EXISTS first last") == 2
