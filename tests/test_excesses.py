"""With little memory and few files, what is too much is refused, and the broker goes on."""

import resource

import pytest
from excesses import EXCESSES, start_capped
from harness import until
from resp import await_packed, client, fill, filled, wire


@pytest.mark.parametrize("name", EXCESSES)
def test_input_past_a_limit_is_refused_under_a_memory_cap(unstarted, name):
    weir = start_capped(unstarted)
    bystander = client(weir)
    bystander.set("kept", "1")
    provoke, cause = EXCESSES[name]
    assert cause in provoke(weir)
    assert bystander.get("kept") == "1"


def test_connections_leave_files_for_the_store(unstarted):
    unstarted.launcher = ["prlimit", "--nofile=100"]
    weir = unstarted.start("store.checkpoint_size=1MiB")
    r = client(weir)
    r.ping()
    crowd = [wire(weir) for _ in range(120)]
    assert crowd[-1].read() == "ERR max number of clients reached"
    fill(r, "s", 3000, 1000)
    until(lambda: weir.files("pack-*"))
    assert r.xrange("s") == filled(3000, 1000)


def test_the_store_waits_for_files(unstarted):
    weir = unstarted.start("store.checkpoint_size=1MiB")
    r, w = client(weir), wire(weir)
    r.ping()
    w.call("PING")
    limits = resource.prlimit(weir.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(weir.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    late = wire(weir)
    until(lambda: "cannot accept" in weir.log)
    w.send(*[["XADD", "s", "*", "f", bytes(1000)]] * 1500)
    until(lambda: weir.log.count("Too many open files") > 1)
    assert r.ping()

    resource.prlimit(weir.process.pid, resource.RLIMIT_NOFILE, limits)
    taken = sum(isinstance(reply, bytes) for reply in w.reads(1500))
    assert late.call("PING") == "PONG"
    await_packed(weir)
    assert client(weir.crash()).xlen("s") == taken > 1000
