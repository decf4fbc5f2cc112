"""No client sees what a power cut could take back."""

import socket

import pytest
from harness import until
from resp import blocked, client, fill, silent, wire

ENTRY = [b"2-0", [b"f", b"v"]]


@pytest.fixture
def weir(unstarted, disk):
    weir = unstarted.start()
    wire(weir).calls("XADD s 1-0 f v", "XGROUP CREATE s g $", "RPUSH ready x")
    return weir


def hold(weir, disk, *commands):
    """Returns a connection that has sent `commands`, whose sync is being held up."""
    w = wire(weir)
    disk.set("hold-sync")
    w.send(*commands)
    until(lambda: disk.count("sync-held"))
    return w


def listener(weir, channel):
    w = wire(weir)
    w.call("SUBSCRIBE", channel)
    return w


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        ("XADD s 2-0 f v", b"2-0"),
        ("SET key 1", "OK"),
        ("RPUSH q x", 1),
        ("LPOP ready", b"x"),
        ("DEL ready", 1),
        ("EXPIRE ready 1000", 1),
        ("XTRIM s MAXLEN 0", 1),
        ("XGROUP SETID s g 0", "OK"),
        ("XCLAIM s g ann 0 1-0 FORCE JUSTID", [b"1-0"]),
        ("FLUSHALL", "OK"),
    ],
)
def test_a_reply_waits_for_the_sync_and_so_do_those_behind_it(weir, disk, command, reply):
    w = hold(weir, disk, command, "PING")
    assert silent(weir, w)
    disk.clear("hold-sync")
    assert w.reads(2) == [reply, "PONG"]


def test_deliveries_wait_for_the_sync(weir, disk):
    commands = "XREAD BLOCK 0 STREAMS s $", "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >", "BLPOP q 0"
    waiters = [blocked(weir, command) for command in commands]
    hold(weir, disk, "XADD s 2-0 f v", "RPUSH q x")
    assert silent(weir, *waiters)
    disk.clear("hold-sync")
    assert [waiter.read() for waiter in waiters] == [[[b"s", [ENTRY]]], [[b"s", [ENTRY]]], [b"q", b"x"]]


def test_reads_by_others_wait_for_the_sync(weir, disk):
    expected = {"GET key": b"1", "EXISTS ready": 0, "XRANGE s 2 +": [ENTRY], "SETNX key 2": 0, "DBSIZE": 2}
    readers = {command: wire(weir) for command in [*expected, "LLEN key"]}
    w = hold(weir, disk, "SET key 1", "DEL ready", "XADD s 2-0 f v")
    assert silent(weir, w)
    for command, reader in readers.items():
        reader.send(command)
    assert silent(weir, *readers.values())
    disk.clear("hold-sync")
    assert {command: readers[command].read() for command in expected} == expected
    assert readers["LLEN key"].read().startswith("WRONGTYPE")


def test_the_reply_to_a_duplicate_waits_for_the_original(weir, disk):
    first, second = hold(weir, disk, "XADD s IDMP p a * f v"), wire(weir)
    second.send("XADD s IDMP p a * f v")
    assert silent(weir, first, second)
    disk.clear("hold-sync")
    assert first.read() == second.read()


@pytest.mark.parametrize(
    "commands",
    [
        ["SET result 1", "PUBLISH done x"],
        ["MULTI", "SET result 1", "PUBLISH done x", "EXEC"],
        ["MULTI", "PUBLISH done x", "SET result 1", "EXEC"],
    ],
    ids=["after", "after in a transaction", "before in a transaction"],
)
def test_news_of_a_write_waits_while_other_channels_go_on(weir, disk, commands):
    told, chatting = listener(weir, "done"), listener(weir, "chat")
    hold(weir, disk, *commands)
    assert wire(weir).call("PUBLISH chat hello") == 1
    assert chatting.read() == [b"message", b"chat", b"hello"]
    assert silent(weir, told)
    disk.clear("hold-sync")
    assert told.read() == [b"message", b"done", b"x"]


@pytest.mark.parametrize("ending", ["quit", "half-close", "bad request", "client kill", "sigterm"])
def test_closing_lets_nothing_out_early(weir, disk, ending):
    w = hold(weir, disk, "CLIENT ID", "SET key 1")
    number = w.read()
    match ending:
        case "quit":
            w.send("QUIT")
        case "half-close":
            w.socket.shutdown(socket.SHUT_WR)
        case "bad request":
            w.write(b"*x\r\n")
        case "client kill":
            assert wire(weir).call("CLIENT KILL ID", number) == 1
            assert w.rest() == b""
            return
        case "sigterm":
            weir.process.terminate()
            disk.set("fail-sync")  # A stopping broker answers no probe, so let a failure show that it waited.
            disk.clear("hold-sync")
            assert (w.rest(), weir.wait()) == (b"", 1)
            return
    assert silent(weir, w)
    disk.clear("hold-sync")
    assert w.rest().startswith(b"+OK\r\n")


def test_writes_share_a_sync(weir, disk):
    writers = [hold(weir, disk, "INCR counter") for _ in range(50)]
    assert silent(weir, *writers)
    before = disk.count("sync")
    disk.clear("hold-sync")
    assert sorted(writer.read() for writer in writers) == list(range(1, 51))
    assert disk.count("sync") - before < 10


def test_a_failed_sync_is_fatal_and_acknowledges_nothing(weir, disk):
    waiter, told = blocked(weir, "BLPOP q 0"), listener(weir, "done")
    writer = hold(weir, disk, "RPUSH q x", "PUBLISH done x")
    assert silent(weir, writer)
    disk.set("fail-sync")
    disk.clear("hold-sync")
    assert [w.rest() for w in (writer, waiter, told)] == [b""] * 3
    assert weir.wait() == 1
    assert f"cannot write {weir.data}/journal-" in weir.log
    disk.clear("fail-sync")
    assert client(weir.start()).lrange("ready", 0, -1) == ["x"]


@pytest.mark.parametrize("mode", ["interval", "off"])
def test_the_lax_modes_answer_without_a_sync_and_sync_when_they_stop(unstarted, disk, mode):
    weir = unstarted.start(f"--sync={mode}", "store.sync_interval=1h")
    r = client(weir)
    fill(r, "s", 10, 8)
    before = disk.count("sync")
    assert [r.incr("counter") for _ in range(100)][-1] == 100
    assert r.info()["sync"] == mode
    assert disk.count("sync") - before < 5
    before = disk.count("sync")
    weir.stop()
    assert disk.count("sync") > before


def test_interval_syncs_by_itself(unstarted, disk):
    r = client(unstarted.start("--sync=interval", "store.sync_interval=100ms"))
    for _ in range(3):
        before = disk.count("sync")
        r.incr("counter")
        until(lambda before=before: disk.count("sync") > before)
