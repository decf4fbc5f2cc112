"""The example worker on a real broker, and the inbox as other programs link it."""

import contextlib
import os
import select
import sqlite3
import subprocess
import types

import pytest
from harness import BUILD, SANITIZERS, Disk, until


@pytest.fixture
def new_worker(weir, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(ack_delay_ms=0, env=None, first_line="READY"):
            command = [BUILD / "examples/inbox_worker", weir.port("redis"), tmp_path / "ledger.db", ack_delay_ms]
            env = os.environ | SANITIZERS | (env or {})
            worker = stack.enter_context(
                subprocess.Popen(map(str, command), stdout=subprocess.PIPE, text=True, env=env)
            )
            stack.callback(worker.kill)
            assert said(worker) == first_line
            return worker

        yield start


def said(worker):
    return worker.stdout.readline().strip()


def kill(worker):
    worker.kill()
    worker.wait()


def total(folder):
    with contextlib.closing(sqlite3.connect(folder / "ledger.db")) as db:
        return db.execute("SELECT total FROM account").fetchone()[0]


def pending(r):
    return r.xpending("payments", "ledger")["pending"]


def test_a_worker_killed_between_commit_and_ack_is_not_repeated(r, new_worker, tmp_path):
    entry = r.xadd("payments", {"id": "pay-1", "body": 250})
    first = new_worker(ack_delay_ms=600_000)
    assert said(first) == f"COMMIT {entry} applied=true total=250"
    kill(first)
    assert pending(r) == 1

    second = new_worker()
    assert said(second) == f"COMMIT {entry} applied=false total=250"
    assert said(second) == f"ACK {entry}"
    assert (pending(r), total(tmp_path)) == (0, 250)


def test_nothing_is_acknowledged_until_it_is_synced(r, new_worker, tmp_path):
    shimmed = types.SimpleNamespace()
    disk = Disk(shimmed, tmp_path / "shim")
    first = new_worker(env=shimmed.env)
    disk.set("hold-sync")
    entry = r.xadd("payments", {"id": "pay-1", "body": 250})
    until(lambda: disk.count("sync-held"))
    assert not select.select([first.stdout], [], [], 0)[0]
    kill(first)

    # The commit can now be read, though it is not on disk.
    disk.clear("hold-sync")
    disk.set("fail-sync")
    assert new_worker(env=shimmed.env, first_line="").wait() == 1
    assert pending(r) == 1
    assert said(new_worker()) == f"COMMIT {entry} applied=false total=250"


def test_workers_that_race_and_die_credit_each_payment_once(r, new_worker, tmp_path):
    pipeline = r.pipeline()
    for number in [*range(1, 301), *range(1, 301)]:
        pipeline.xadd("payments", {"id": f"pay-{number}", "body": number})
    pipeline.execute()
    for _ in range(5):
        for worker in [new_worker(ack_delay_ms=2), new_worker(ack_delay_ms=2)]:
            said(worker)
            kill(worker)
    new_worker()
    until(lambda: [(group["lag"], group["pending"]) for group in r.xinfo_groups("payments")] == [(0, 0)])
    assert total(tmp_path) == sum(range(1, 301))


def test_conflicts_and_poison_are_set_aside(r, new_worker, tmp_path):
    worker = new_worker()
    for name, body in [("a", 5), ("a", 6), ("b", "junk"), ("b", 7)]:
        r.xadd("payments", {"id": name, "body": body})
    assert [said(worker).split()[0] for _ in range(8)][::2] == ["COMMIT", "REJECT", "REJECT", "COMMIT"]
    assert [fields["error"] for _, fields in r.xrange("payments-rejected")] == [
        "the id 'a' was applied with another payload",
        "the body is not an amount from 1 to 1000000",
    ]
    assert total(tmp_path) == 12


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize(
    ("library", "table"), [("libweir_inbox.so", "--dynamic"), ("libweir_inbox.a", "--extern-only")]
)
def test_only_its_own_names_are_exported(library, table):
    names = output("nm", table, "--defined-only", "--format=just-symbols", BUILD / "src/inbox" / library).split()
    assert "weir_inbox_apply" in names
    assert [name for name in names if not name.startswith("weir_inbox_")] == []


PROGRAM = """
#include <weir_inbox.h>
static int effect(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    return sqlite3_exec(weir_inbox_db(txn), "CREATE TABLE once(a)", 0, 0, 0);
}
int main(int argc, char **argv) {
    weir_inbox *inbox;
    weir_inbox_event event = {"a", 1};
    return weir_inbox_open(argv[1], 0, &inbox) || weir_inbox_apply(inbox, &event, effect, 0, 0) ||
           weir_inbox_apply(inbox, &event, effect, 0, 0) || weir_inbox_close(inbox);
}
"""


@pytest.mark.parametrize(("compiler", "static"), [("gcc", False), ("gcc", True), ("g++", False)])
def test_a_program_builds_against_the_installed_library(tmp_path, monkeypatch, compiler, static):
    if "__asan" in output("nm", BUILD / "src/inbox/libweir_inbox.a"):
        pytest.skip("a sanitized library needs flags that pkg-config does not give")
    monkeypatch.chdir(tmp_path)
    output("cmake", "--install", BUILD / "src/inbox", "--prefix", tmp_path / "prefix")
    (description,) = tmp_path.rglob("weir-inbox.pc")
    libraries = description.parent.parent
    if static:
        for shared in libraries.glob("*.so*"):
            shared.unlink()
    monkeypatch.setenv("PKG_CONFIG_PATH", str(description.parent))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    flags = output("pkg-config", "--cflags", "--libs", *["--static"] * static, "weir-inbox").split()
    (tmp_path / "program.c").write_text(PROGRAM)
    output(compiler, "program.c", *flags)
    output("./a.out", "inbox.db")
