"""How Pulsar's clients find weir, and what becomes of bad input."""

import contextlib
import select
import socket
import socketserver
import struct
import threading
import zlib

import pulsar
import pytest
from harness import KIB, MIB, until
from pulsar_clients import (
    ACK,
    ACK_RESPONSE,
    CHECKSUM_ERROR,
    CONNECT,
    CONNECTED,
    ERROR,
    INVALID_TOPIC_NAME,
    LOOKUP,
    MESSAGE,
    NOT_ALLOWED,
    PING,
    PRODUCER,
    SEND,
    SEND_ERROR,
    SEND_RECEIPT,
    bare,
    connect,
    encode,
    frame,
    numbers,
    parcel,
    rest,
    send,
    sized,
    subscribe,
    take,
)
from resp import client, silent


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        address = ("127.0.0.1", self.server.weir.port("pulsar"))
        with socket.create_connection(address) as inner, contextlib.suppress(OSError):
            other = {inner: self.request, self.request: inner}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(MIB):
                self.server.carried += data
                other[source].sendall(data)


@pytest.fixture
def mapping(unstarted):
    """Another port that leads to weir's, as a container's published port does."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.weir, server.carried, server.daemon_threads = unstarted, bytearray(), True
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def carries_both_ways(mapping, pc):
    pc.create_producer("t").send(b"a telltale body")
    take(subscribe(pc), 1)
    return mapping.carried.count(b"a telltale body") == 2


def test_a_client_stays_with_the_mapped_port_that_it_came_by(unstarted, mapping):
    assert carries_both_ways(mapping, connect(unstarted.start(), mapping.port))


def test_a_named_listener_sends_the_client_to_its_address(unstarted, mapping):
    weir = unstarted.start(f"listener.outside.url=pulsar://127.0.0.1:{mapping.port}")
    send(connect(weir).create_producer("other"), [0])
    assert not mapping.carried
    assert carries_both_ways(mapping, connect(weir, listener_name="outside"))


def test_a_listeners_own_port_stands_for_its_name(unstarted, mapping):
    weir = unstarted.start(f"listener.outside.url=pulsar://127.0.0.1:{mapping.port}", "listener.outside.port=6651")
    assert carries_both_ways(mapping, connect(weir, 6651 + weir.offset))


def test_an_unknown_listener_is_refused_with_the_known_ones(unstarted):
    weir = unstarted.start("listener.a.url=pulsar://a.invalid:1", "listener.b.url=pulsar://b.invalid:1")
    answer = bare(weir).ask(LOOKUP, {1: "t", 2: 0, 7: "c"}, LOOKUP + 1)
    assert (answer[6], answer[7]) == (NOT_ALLOWED, b"there is no listener 'c'; the known ones are: a, b")
    with pytest.raises(pulsar.NotAllowedError):
        connect(weir, listener_name="c").create_producer("t")


def test_clients_resume_by_themselves_after_a_crash(weir, pc):
    weir.keeps_ports = True
    producer, consumer, reader = (
        pc.create_producer("t"),
        subscribe(pc),
        pc.create_reader("t", pulsar.MessageId.earliest),
    )
    send(producer, [0])
    assert numbers(take(consumer, 1) + take(reader, 1)) == [0, 0]
    weir.crash()
    send(producer, [1])
    assert (numbers(take(consumer, 2)), numbers(take(reader, 1))) == ([0, 1], [1])


@pytest.mark.parametrize(("offered", "agreed"), [(15, 15), (21, 20)])
def test_the_handshake_gives_the_lower_version_and_the_size_limit(weir, offered, agreed):
    answer = bare(weir, greets=False).ask(CONNECT, {1: "bare", 4: offered}, CONNECTED)
    assert (answer[2], answer[3]) == (agreed, 5 * MIB)


def test_a_frame_may_be_cut_anywhere(weir):
    w = bare(weir).produce()
    for byte in frame(SEND, {1: 1, 2: 0}, parcel(b"m")):
        assert silent(weir, w)
        w.write(bytes([byte]))
    w.expect(SEND_RECEIPT)


def test_a_wrong_checksum_is_refused_and_the_next_message_taken(weir, pc):
    w = bare(weir).produce()
    answer = w.ask(SEND, {1: 1, 2: 5}, SEND_ERROR, parcel(b"0")[:-1] + b"9")
    assert (answer[2], answer[3]) == (5, CHECKSUM_ERROR)
    w.ask(SEND, {1: 1, 2: 6}, SEND_RECEIPT, parcel(b"1"))
    assert rest(pc, subscribe(pc)) == [1]


@pytest.mark.parametrize(
    ("payload", "complaint"),
    [
        pytest.param(b"", b"checksum", id="nothing"),
        pytest.param(b"\x0e\x01\0", b"checksum", id="cut short"),
        pytest.param(b"\x0e\x01\0\0\0\0", b"malformed", id="no metadata"),
        pytest.param(parcel(b"", {11: 0}), b"a batch may have", id="empty batch"),
        pytest.param(parcel(b"", {11: 65536}), b"a batch may have", id="long batch"),
        pytest.param(parcel(b"x", {8: 2, 9: 256 * MIB + 1, 11: 1}), b"256 MiB", id="inflates too far"),
        pytest.param(parcel(b"x", {26: "uuid", 27: 2, 28: -1, 29: 0}), b"256 MiB", id="too much in chunks"),
        pytest.param(parcel(b"x", {22: 1, 23: 1}), b"transactions", id="in a transaction"),
    ],
)
def test_a_bad_message_is_not_stored(weir, r, payload, complaint):
    assert complaint in bare(weir).produce().ask(SEND, {1: 1, 2: 0}, SEND_ERROR, payload)[4]
    assert r.xlen("t") == 0


def test_a_batch_is_never_inflated_past_the_size_that_it_states(weir):
    packed = zlib.compress(sized(encode({3: MIB})) + bytes(MIB))
    bare(weir).produce().ask(SEND, {1: 1, 2: 0}, SEND_RECEIPT, parcel(packed, {8: 2, 9: 100, 11: 1}))
    ((_, fields),) = client(weir, decode_responses=False).xrange("t")
    assert (fields[b"body"], b"x-unopened" in fields) == (packed, True)


def test_an_oversized_frame_is_refused_before_it_has_come(unstarted):
    weir = unstarted.start("pulsar.max_message=64KiB")
    w = bare(weir).produce()
    w.write(struct.pack(">I", 75 * KIB))
    assert w.is_dropped()
    assert "larger than pulsar.max_message" in weir.log
    with pytest.raises(pulsar.MessageTooBig):
        connect(weir).create_producer("t").send(bytes(65 * KIB))
    assert client(weir).xlen("t") == 0


def test_large_properties_do_not_push_a_delivery_past_the_limit(unstarted):
    weir = unstarted.start("pulsar.max_message=64KiB")
    body, note = "b" * (63 * KIB), "n" * (20 * KIB)
    client(weir).xadd("t", {"body": body, "note": note})
    first = bare(weir).subscribe(name="bare").read()
    assert (first.kind, len(first.payload) <= 64 * KIB) == (MESSAGE, True)
    (message,) = take(subscribe(connect(weir)), 1)
    assert (message.data().decode(), message.properties()) == (body, {"note": note})


@pytest.mark.parametrize(
    ("greets", "data"),
    [
        pytest.param(False, b"GET / HTTP/1.1\r\n\r\n", id="http"),
        pytest.param(False, frame(PING, {}), id="no handshake"),
        pytest.param(True, frame(CONNECT, {1: "bare"}), id="second handshake"),
        pytest.param(True, sized(b""), id="empty"),
        pytest.param(True, sized(b"\0\0\0\x09\x08"), id="command longer than frame"),
        pytest.param(True, sized(sized(b"\xff" * 11)), id="endless number"),
        pytest.param(True, frame(PRODUCER, {1: "t"}), id="missing field"),
    ],
)
def test_a_bad_frame_ends_the_connection(weir, greets, data):
    w = bare(weir, greets)
    w.write(data)
    assert w.is_dropped()
    until(lambda: "disconnected the Pulsar client" in weir.log)


@pytest.mark.parametrize("topic", ["", "a/b", "persistent://t", "persistent://a/b/"])
def test_a_bad_topic_name(weir, topic):
    assert bare(weir).ask(PRODUCER, {1: topic, 2: 1, 3: 0}, ERROR)[2] == INVALID_TOPIC_NAME


def test_transactions_are_refused_by_name(weir, pc):
    new_transaction, coordinator_connect = 50, 62
    w = bare(weir).subscribe()
    refusals = [
        (w.ask(coordinator_connect, {1: 0, 2: 0}, coordinator_connect + 1), 2),
        (w.ask(new_transaction, {1: 0}, new_transaction + 1), 4),
        (w.ask(PRODUCER, {1: "t", 2: 1, 3: 0, 12: 1}, ERROR), 2),
        (w.ask(ACK, {1: 1, 2: 0, 6: 1, 7: 1, 8: 0}, ACK_RESPONSE), 4),
    ]
    for answer, at in refusals:
        assert (answer[at], answer[at + 1]) == (NOT_ALLOWED, b"weir does not support Pulsar's transactions")
    with pytest.raises(pulsar.NotAllowedError):
        pc.get_topic_partitions("persistent://pulsar/system/transaction_coordinator_assign")


def test_an_unknown_command_is_refused_and_the_connection_goes_on(weir):
    w = bare(weir)
    answer = w.ask(64, {1: 7}, ERROR)
    assert (answer[1], answer[2], w.is_idle()) == (7, NOT_ALLOWED, True)
