"""Reading messages that are only on disk holds up nobody else."""

import resource

import pytest
import redis
from harness import until
from resp import await_packed, body, client, fill, filled, silent, wire

COUNT, SIZE = 500, 1000
FIRST = [b"1-0", [b"body", body(1, SIZE).encode()]]


@pytest.fixture
def weir(unstarted, disk):
    """Just started, so that nothing of the stream `cold` is in memory."""
    weir = unstarted.start("store.checkpoint_size=1MiB")
    r = client(weir)
    r.xgroup_create("cold", "g", mkstream=True)
    fill(r, "cold", COUNT, SIZE)
    await_packed(weir)
    return weir.restart()


def park(weir, disk, *commands):
    w = wire(weir)
    disk.set("hold-read")
    w.send(*commands)
    until(lambda: disk.count("read-held"))
    return w


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        ("XRANGE cold - + COUNT 1", [FIRST]),
        ("XREAD COUNT 1 STREAMS cold 0", [[b"cold", [FIRST]]]),
        ("XREADGROUP GROUP g ann COUNT 1 STREAMS cold >", [[b"cold", [FIRST]]]),
        ("XDEL cold 7-0", 1),
    ],
)
def test_others_are_served_and_the_reader_keeps_its_order(weir, disk, r, command, reply):
    w = park(weir, disk, "INCR counter", command, "INCR counter")
    assert w.read() == 1
    fill(r, "warm", 3, 10)
    assert r.xrange("warm") == filled(3, 10)
    assert (r.get("counter"), r.xlen("cold"), r.xpending("cold", "g")["pending"]) == ("1", COUNT, 0)
    assert silent(weir, w)
    disk.clear("hold-read")
    assert w.reads(2) == [reply, 2]


@pytest.mark.parametrize("change", ["DEL cold", "XTRIM cold MAXLEN 0", "RENAME cold moved"])
def test_a_stream_may_go_while_it_is_being_read(weir, disk, change):
    w = park(weir, disk, "XRANGE cold - +")
    wire(weir).calls(change)
    disk.clear("hold-read")
    assert w.read() == []


def test_a_reader_may_go_while_its_read_is_under_way(weir, disk, r):
    w = park(weir, disk, "CLIENT ID", "XREADGROUP GROUP g ann STREAMS cold >")
    assert r.client_kill_filter(_id=w.read()) == 1
    disk.clear("hold-read")
    assert r.xreadgroup("g", "bob", {"cold": ">"}) == [["cold", filled(COUNT, SIZE)]]


def test_a_transaction_reads_in_place_and_counts_the_stall(weir, r):
    assert wire(weir).calls("MULTI", "XRANGE cold - + COUNT 1", "INCR counter", "EXEC")[-1] == [[FIRST], 1]
    assert r.info()["read_stalls"] == 1


def test_a_failed_read_is_an_error_that_need_not_last(weir, disk, r):
    disk.set("fail-read")
    with pytest.raises(redis.ResponseError, match="cannot be read"):
        r.xreadgroup("g", "ann", {"cold": ">"})
    assert f"{weir.data}/pack-" in weir.log
    disk.clear("fail-read")
    assert r.xreadgroup("g", "ann", {"cold": ">"}) == [["cold", filled(COUNT, SIZE)]]


def test_reads_that_wait_for_a_worker_hold_no_files(unstarted):
    names = [f"s{n}" for n in range(1500)]
    w = wire(unstarted.start("store.checkpoint_size=1MiB"))
    w.calls(*(["XADD", name, "1-0", "f", bytes(20000)] for name in names))
    await_packed(unstarted)
    weir = unstarted.restart()
    resource.prlimit(weir.process.pid, resource.RLIMIT_NOFILE, (200, 200))
    reply = wire(weir).call("XREAD STREAMS", *names, *["0"] * len(names))
    assert reply == [[name.encode(), [[b"1-0", [b"f", bytes(20000)]]]] for name in names]
