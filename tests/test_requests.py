"""Requests that are malformed, too large, cut up or unending harm nobody else."""

import socket

import pytest
from harness import KIB, MIB, until
from resp import body, client, encode, silent, wire


@pytest.mark.parametrize(
    "data",
    [
        b"*x\r\n",
        b"*1\n",
        b"*99999999999\r\n",
        b"*" + b"9" * 30,
        b"*1\r\n:1\r\n",
        b"*1\r\n$-1\r\n",
        b"*1\r\n$\r\n",
        b"*1\r\n$2\r\nPING\r\n",
        b"*2\r\n$4\r\nECHO\r\n$600000000\r\n",
        b'ECHO "open\r\n',
        b'ECHO "a"b\r\n',
        pytest.param(b"x" * 100_000, id="endless line"),
    ],
)
def test_a_malformed_request_gets_an_error_and_ends_its_connection(weir, r, data):
    w = wire(weir)
    w.write(encode("SET", "before", 1) + data)
    assert w.read() == "OK"
    assert w.read().startswith("ERR Protocol error")
    assert w.rest() == b""
    assert r.get("before") == "1"


@pytest.mark.parametrize(
    "head",
    [b"*2\r\n$4\r\nECHO\r\n$70000\r\n", b"*3\r\n$3\r\nSET\r\n$40000\r\n" + b"k" * 40000 + b"\r\n$40000\r\n"],
    ids=["one argument", "their sum"],
)
def test_an_oversized_request_is_refused_before_its_body_comes(unstarted, head):
    w = wire(unstarted.start("redis.max_request=64KiB"))
    assert w.call("ECHO", b"x" * 60000) == b"x" * 60000
    w.write(head)
    assert "redis.max_request" in w.read()


@pytest.mark.parametrize("head", [b"*16000000\r\n$4\r\nMSET\r\n", b"*2\r\n$4\r\nECHO\r\n$500000000\r\nabc"])
def test_a_declared_size_takes_no_memory(weir, r, head):
    before, w = r.info()["used_memory"], wire(weir)
    w.write(head)
    assert silent(weir, w)
    assert r.info()["used_memory"] < before + MIB


def test_requests_cut_at_every_byte(weir):
    requests = encode("SET", "key", "a\r\nb") + b"*0\r\nECHO 'in line'\r\n" + encode("GET", "key")
    w, other = wire(weir), wire(weir)
    cuts = [[requests[:at], requests[at:]] for at in range(1, len(requests))]
    for parts in [*cuts, [bytes([byte]) for byte in requests]]:
        for part in parts:
            w.write(part)
            other.call("PING")  # So that the broker reads each part by itself.
        assert w.reads(3) == ["OK", b"in line", b"a\r\nb"]


def test_a_request_that_is_never_finished_has_no_effect(weir, r):
    request = encode("RPUSH", "list", "element")
    for at in range(len(request)):
        w = wire(weir)
        w.write(request[:at])
        w.socket.shutdown(socket.SHUT_WR)
        assert w.rest() == b""
    assert r.dbsize() == 0


@pytest.mark.parametrize("count", [1, 50_000])
def test_a_half_closed_connection_gets_all_its_replies(weir, count):
    w = wire(weir)
    w.write(encode("INCR", "counter") * count)
    w.socket.shutdown(socket.SHUT_WR)
    assert w.rest() == b"".join(b":%d\r\n" % (number + 1) for number in range(count))


def test_a_huge_pipeline_may_be_written_before_any_reply_is_read(weir, r):
    w, bodies = wire(weir), [body(number, 8 * KIB).encode() for number in range(4000)]
    w.send(*[command for each in bodies for command in (["ECHO", each], "INCR counter")])
    assert r.ping()
    for number, each in enumerate(bodies):
        assert w.reads(2) == [each, number + 1]


def test_replies_that_nobody_reads_do_not_pile_up(weir, r):
    r.set("key", "x" * MIB)
    w = wire(weir)
    w.send(*["GET key"] * 1000)
    assert not silent(weir, w)
    assert r.info()["used_memory"] < 100 * MIB


def test_a_large_binary_entry_comes_back_whole_after_a_crash(weir):
    value = bytes(range(256)) * (40 * KIB)
    assert wire(weir).call("XADD s 1-1", b"\0\r\n", value, "f", 1, "f", 2) == b"1-1"
    assert wire(weir.crash()).call("XRANGE s - +") == [[b"1-1", [b"\0\r\n", value, b"f", b"1", b"f", b"2"]]]


def test_the_connection_limit(unstarted):
    weir = unstarted.start("server.max_connections=2")
    r, second = client(weir), wire(weir)
    assert r.ping()
    assert wire(weir).rest() == b"-ERR max number of clients reached\r\n"
    assert r.info()["rejected_connections"] == 1
    second.close()
    until(lambda: r.info()["connected_clients"] == 1)
    assert wire(weir).call("PING") == "PONG"


@pytest.mark.parametrize("method", [b"POST", b"PUT", b"GET"])
def test_http_cannot_carry_commands(weir, r, method):
    w = wire(weir)
    w.write(method + b" / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 11\r\n\r\nSET key 1\r\n")
    assert b"+OK" not in w.rest()
    assert r.dbsize() == 0
    assert "HTTP" in weir.log
