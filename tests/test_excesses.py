"""With little memory and few files, what is too much is refused, and the broker goes on."""

import resource

import pytest
from excesses import EXCESSES, start_capped
from harness import KIB, until
from resp import await_packed, client, fill, filled, ids, wire


@pytest.mark.parametrize("name", EXCESSES)
def test_input_past_a_limit_is_refused_under_a_memory_cap(unstarted, name):
    weir = start_capped(unstarted)
    bystander = client(weir)
    bystander.set("kept", "1")
    provoke, cause = EXCESSES[name]
    assert cause in provoke(weir)
    assert bystander.get("kept") == "1"


def test_streams_larger_than_memory_are_read_in_parts(unstarted):
    weir, names, count = start_capped(unstarted), "abcd", 600
    r = client(weir)
    for name in names:
        r.xgroup_create(name, "g", mkstream=True)
        fill(r, name, count, 100 * KIB)

    for start in (">", "0"):  # New entries, and then the same as pending ones.
        after, seen = dict.fromkeys(names, start), {name: [] for name in names}
        while parts := [part for part in r.xreadgroup("g", "c", after) if part[1]]:
            for name, entries in parts:
                seen[name] += ids(entries)
                after[name] = start if start == ">" else entries[-1][0]
        assert seen == {name: [f"{number + 1}-0" for number in range(count)] for name in names}


def test_a_script_or_a_transaction_reads_more_than_memory_holds(unstarted):
    w, count = wire(start_capped(unstarted, "redis.script_timeout=60s")), 3000
    for _ in range(count // 50):
        w.call("RPUSH l", *[bytes(100 * KIB)] * 50)
    script = "local n = 0 for i = 1, ARGV[1] do n = n + #redis.call('lindex', 'l', -i) end return n"
    assert w.call("EVAL", script, 0, count) == count * 100 * KIB
    sizes = [["EVAL", "return #redis.call('lindex', 'l', -ARGV[1])", 0, number + 1] for number in range(count)]
    assert w.calls("MULTI", *sizes, "EXEC")[-1] == [100 * KIB] * count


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
