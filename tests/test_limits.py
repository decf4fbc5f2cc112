"""A full disk or a full memory refuses producers, and drops nothing."""

import os

import pytest
from harness import KIB, MIB, until
from resp import Error, body, client, fill, filled, ids, silent, wire


def refused(reply, why):
    return isinstance(reply, Error) and reply.startswith("OOM") and why in reply


def test_a_low_disk_refuses_producers_while_consumers_drain(unstarted, disk):
    weir = unstarted.start()
    r, w = client(weir), wire(weir)
    fill(r, "s", 20, 100)
    w.calls("XGROUP CREATE s g 0", "RPUSH q a b")
    disk.set("low-space")
    until(lambda: r.info()["disk_low"])
    for command in ("XADD s * f v", "RPUSH q c", "SET key 1"):
        assert refused(w.call(command), "disk")
    assert w.calls("MULTI", "LPOP q", "RPUSH q c", "EXEC")[-1].startswith("EXECABORT")
    assert r.info()["writes_refused"] == 4
    assert "refused" in weir.log

    assert r.xreadgroup("g", "ann", {"s": ">"}) == [["s", filled(20, 100)]]
    assert r.xack("s", "g", *ids(filled(20, 100))) == 20
    drain = "XTRIM s MAXLEN 0", "LMOVE q busy LEFT LEFT", "LPOP q", "DEL busy", "PUBLISH a x"
    assert w.calls(*drain) == [20, b"a", b"b", 1, 0]

    disk.clear("low-space")
    until(lambda: w.call("RPUSH q c") == 1)
    assert "taken again" in weir.log


def test_a_list_that_filled_the_disk_drains_one_commit_at_a_time(unstarted, disk):
    disk.set("small-disk")
    w = wire(unstarted.start())
    pushed = 0
    while not refused(w.call("RPUSH q", body(pushed, KIB)), "disk"):
        pushed += 1
    assert pushed > 2000
    assert [w.call("LPOP q") for _ in range(pushed)] == [body(n, KIB).encode() for n in range(pushed)]
    until(lambda: w.call("RPUSH q again") == 1)


def test_a_message_that_the_disk_cannot_hold_is_refused(unstarted, disk):
    disk.set("small-disk")
    w = wire(unstarted.start())
    assert refused(w.call("XADD s * f", bytes(17 * MIB)), "disk")
    until(lambda: w.call("XADD s 1-1 f v") == b"1-1")
    assert disk.count("write-refused") == 0


def test_a_checkpoint_that_does_not_fit_gives_its_room_back(unstarted, disk):
    disk.set("small-disk")
    weir = unstarted.start("store.checkpoint_size=1MiB")
    w = wire(weir)
    assert w.call(f"SETRANGE sparse {20 * MIB} x") == 20 * MIB + 1
    until(lambda: w.call("RENAME sparse sparse") and w.call("EXPIRE sparse 1000") and disk.count("write-refused"))
    assert w.call("DEL sparse") == 1
    until(lambda: w.call("RPUSH q a") == 1)
    assert wire(weir.crash()).calls("EXISTS sparse", "LPOP q") == [0, b"a"]


def test_one_command_cannot_take_memory_far_past_the_limit(unstarted):
    weir = unstarted.start("memory.limit=32MiB", "redis.max_request=512MiB")
    r, w = client(weir), wire(weir)
    fill(r, "s", 400, 100 * KIB)
    assert refused(w.call(f"SETRANGE sparse {100 * MIB} x"), "memory")
    assert "memory.limit" in w.call("XRANGE s - +")
    assert len(w.call("XRANGE s - + COUNT 30")) == 30


def test_a_write_that_meets_a_full_disk_waits_for_room(unstarted, disk):
    weir = unstarted.start()
    first, second = wire(weir), wire(weir)
    disk.set("no-space")
    first.send("RPUSH q a")
    until(lambda: "refused" in weir.log)
    second.send("RPUSH q b")
    until(lambda: disk.count("write-refused") > 2)
    assert silent(weir, first)
    disk.clear("no-space")
    assert first.read() == 1
    assert refused(second.read(), "disk")
    until(lambda: second.call("RPUSH q c") == 2)
    assert client(weir.crash()).lrange("q", 0, -1) == ["a", "c"]


def test_a_full_disk_during_a_checkpoint_loses_nothing(unstarted, disk):
    weir = unstarted.start("store.checkpoint_size=1MiB")
    fill(client(weir), "s", 500, 1000)
    disk.set("no-space")
    until(lambda: "refused" in weir.log)
    assert client(weir).xrange("s") == filled(500, 1000)
    disk.clear("no-space")
    until(lambda: "taken again" in weir.log and weir.files("state"))
    assert client(weir.crash()).xrange("s") == filled(500, 1000)


@pytest.mark.parametrize("command", ["HSET h {}", "SET key:{}"])
def test_the_memory_limit_refuses_and_never_evicts(unstarted, command):
    weir = unstarted.start("memory.limit=16MiB")
    r, w, taken = client(weir), wire(weir), []
    r.set("expiring", 1, ex=5000)
    while not refused(reply := w.call(command.format(len(taken)), value := body(len(taken), 64 * KIB)), "memory"):
        assert not isinstance(reply, Error)
        taken.append(value)
        assert len(taken) < 300
    assert len(taken) > 100
    assert "memory.limit" in weir.log

    r = client(weir.crash())
    kept = [r.hget("h", number) or r.get(f"key:{number}") for number in range(len(taken))]
    assert kept == taken
    assert r.get("expiring") == "1"


def test_producers_resume_when_memory_is_freed(unstarted):
    w = wire(unstarted.start("memory.limit=16MiB"))
    until(lambda: refused(w.call("SADD s", os.urandom(256 * KIB)), "memory"))
    assert w.call("DEL s") == 1
    until(lambda: w.call("RPUSH q x") == 1)


def test_a_backlog_costs_disk_and_not_memory(unstarted):
    r = client(unstarted.start("memory.limit=16MiB"))
    fill(r, "s", 6000, 8 * KIB)
    assert r.info()["used_memory"] < 16 * MIB
    for first in range(1, 6000, 200):
        assert r.xrange("s", first, count=200) == filled(200, 8 * KIB, first)
    assert r.info()["used_memory"] < 16 * MIB
