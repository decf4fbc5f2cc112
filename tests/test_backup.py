"""`weir backup` and `weir restore`."""

import json
import socket
import threading

import pytest
from amqp_clients import bind, channel, drain, publish
from cli_client import Command, numbered
from harness import MIB, contents, run, until
from resp import await_packed, client, fill

HEAD, ENTRY = 40, 40  # Bytes.


@pytest.fixture
def weir(unstarted):
    return unstarted.start("store.checkpoint_size=1MiB")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup"


def test_all_kinds_of_state_come_back(cli, r, ch, new_weir, file):
    bind(ch, "q", "amq.direct", "key")
    cli("pub", "q", stdin=numbered(4))
    cli("sub", "q", "-n", 2)
    fill(r, "stream", 2000, 1000)
    await_packed(cli.weir)
    r.set("late", "in the journal")
    cli("pub", "q", "elsewhere", "--namespace", "other")
    (cli.weir.data / "cluster").write_text("never copied")
    (saved,) = cli.json("backup", file)
    assert saved["bytes"] == file.stat().st_size
    assert file.stat().st_mode & 0o077 == 0
    assert cli.json("restore", file, "--verify") == [saved]

    copy = new_weir()
    cli("restore", file, copy.data)
    assert {name.partition("-")[0] for name in contents(copy.data)} == {"pack", "state", "journal"}
    assert run("check", copy.data).returncode == 0
    copy.start()
    assert client(copy).xrange("stream") == r.xrange("stream")
    assert client(copy).get("late") == "in the journal"
    publish(channel(copy), "key", "routed", exchange="amq.direct")
    assert drain(channel(copy), "q") == ["2", "3", "routed"]
    assert Command(copy).drain("q", "--namespace", "other") == b"elsewhere\n"


def test_under_load_it_has_all_that_was_acknowledged_before_it_began(cli, new_weir):
    acknowledged, stop = [0], threading.Event()

    def load(r):
        while not stop.is_set():
            both = r.pipeline()
            for number in range(acknowledged[0], acknowledged[0] + 100):
                both.xadd("s", {"n": number, "filling": "x" * 200}, id=f"1-{number}")
                both.xadd("churn", {"body": "y" * 1000}, maxlen=10, approximate=False)
            both.incrby("count", 100).execute()
            acknowledged[0] += 100

    thread = threading.Thread(target=load, args=(client(cli.weir),))
    thread.start()
    backups = []
    try:
        for goal in 100, 2000, 4000:
            until(lambda goal=goal: acknowledged[0] >= goal)
            backups.append((acknowledged[0], cli("backup", "-")))
    finally:
        stop.set()
        thread.join()
    assert cli.weir.files("pack-*")
    for floor, backup in backups:
        copy = new_weir()
        cli("restore", "-", copy.data, stdin=backup)
        r = client(copy.start())
        numbers = [int(fields["n"]) for _, fields in r.xrange("s")]
        assert numbers == list(range(int(r.get("count"))))
        assert len(numbers) >= floor


def test_a_cut_or_changed_backup_is_refused_and_leaves_nothing(cli, tmp_path):
    cli("pub", "q", stdin=numbered(1000))
    whole, folder = cli("backup", "-"), tmp_path / "restored"

    def changed(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    for backup, cause in [
        (b"", "not a weir backup"),
        (changed(0), "not a weir backup"),
        *((whole[:size], "is cut off") for size in (HEAD, HEAD + ENTRY + 1, -16, -1)),
        *((changed(at), "is damaged") for at in (16, 24, HEAD, HEAD + 32, HEAD + ENTRY + 99, len(whole) - 1)),
        (whole[:HEAD] + b"cluster".ljust(32, b"\0") + whole[HEAD + 32 :], "a file that no broker writes"),
        (whole + b"\n", "something follows"),
    ]:
        assert cause in cli.refusal("restore", "-", folder, stdin=backup)
        assert contents(folder) == {}
    assert "is cut off" in cli.refusal("restore", "-", "--verify", stdin=whole[:-1])


def test_nothing_of_the_users_is_written_over(cli, file, tmp_path):
    cli("backup", file)
    cli("pub", "q", "later")
    cli("backup", file)
    assert "in use by another weir" in cli.refusal("restore", file, cli.weir.data)
    cli("restore", file, tmp_path / "new")
    restored = contents(tmp_path / "new")
    assert "sound: 1 messages" in run("check", tmp_path / "new").stdout
    assert "already holds weir data" in cli.refusal("restore", file, tmp_path / "new")
    assert contents(tmp_path / "new") == restored
    file.write_text("my notes")
    assert "is no backup" in cli.refusal("backup", file)


def test_a_failed_backup_leaves_the_older_one(cli, r, tmp_path):
    fill(r, "stream", 2000, 1000)
    await_packed(cli.weir)
    (folder := tmp_path / "backups").mkdir()
    cli("backup", folder / "daily")
    before = contents(folder)
    (pack, *_) = cli.weir.files("pack-*")
    pack.rename(tmp_path / "aside")
    assert "cut off" in cli.refusal("backup", folder / "daily")
    assert f"cannot read {pack}" in cli.weir.log
    assert contents(folder) == before


def test_a_slow_reader_costs_no_memory_and_its_going_frees_the_disk(cli, r):
    fill(r, "stream", 400, 100_000)
    await_packed(cli.weir)
    packs = cli.weir.files("pack-*")

    def memory():
        return json.loads(cli("stats", "--json"))["memory"]["used_bytes"]

    def stalled():
        link = cli.weir.own(socket.create_connection(("127.0.0.1", cli.weir.port("http"))))
        link.sendall(b"GET /v1/backup HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert link.recv(15) == b"HTTP/1.1 200 OK"
        return link

    before, link = memory(), stalled()
    r.delete("stream")
    assert memory() < before + 8 * MIB
    assert all(pack.exists() for pack in packs)
    link.close()
    until(lambda: not any(pack.exists() for pack in packs))
    stalled()  # The broker must stop cleanly with one under way.
