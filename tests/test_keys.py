"""Expiry and scanning."""

import time

import pytest
from harness import until
from resp import client, wire

MAKERS = ["SET key 1", "RPUSH key 1", "XADD key * f v"]


@pytest.mark.parametrize("make", MAKERS)
def test_a_key_expires_though_nobody_asks_for_it(weir, r, make):
    wire(weir).calls(make, "PEXPIRE key 20")
    until(lambda: r.info()["expired_keys"] == 1)
    assert r.dbsize() == 0


@pytest.mark.parametrize("make", MAKERS)
def test_a_deadline_outlives_a_crash(weir, make):
    *_, deadline = wire(weir).calls(make, "EXPIRE key 5000", "PEXPIRETIME key")
    assert client(weir.crash()).pexpiretime("key") == deadline > 0


def test_time_passes_while_the_broker_is_down(weir):
    brief = ["SET gone 1 PX 200", "INCR gone", "SET kept 1 PX 200", "INCR kept", "PERSIST kept"]
    *_, deadline = wire(weir).calls("MULTI", *brief, "PEXPIRETIME gone", "EXEC")[-1]
    weir.kill()
    until(lambda: time.time() * 1000 > deadline + 1)
    assert client(weir.start()).mget("gone", "kept") == [None, "2"]


@pytest.mark.parametrize(
    ("slow", "lease"),
    [
        ("LCS a a LEN", "SET lock 1 PX 100000"),
        (
            ["EVAL", "for i = 1, 1e7 do end", 0],
            ["EVAL", "return redis.call('set', 'lock', 1, 'px', 100000)", 0],
        ),
    ],
    ids=["command", "script"],
)
def test_a_lease_counts_from_when_it_is_given(weir, slow, lease):
    w = wire(weir)
    w.call("SET a", "a" * 2000)
    _, (seconds, microseconds), _, deadline = w.calls(slow, "TIME", lease, "PEXPIRETIME lock")
    assert deadline - 100_000 >= int(seconds) * 1000 + int(microseconds) // 1000 - 1


def test_a_key_that_was_made_again_after_it_expired_is_the_new_one_after_a_crash(weir, r):
    wire(weir).calls("RPUSH key old", "PEXPIRE key 1")
    until(lambda: not r.exists("key"))
    r.rpush("key", "new")
    assert wire(weir.crash()).calls("LRANGE key 0 -1", "TTL key") == [[b"new"], -1]


def test_a_scan_finds_every_lasting_key_while_others_come_and_go(r):
    lasting = {f"lasting:{number}" for number in range(300)}
    passing = [f"passing:{number}" for number in range(3000)]
    r.mset(dict.fromkeys(lasting, 1))
    seen = set()
    for number, key in enumerate(r.scan_iter(match="lasting:*", count=10)):
        seen.add(key)
        if number == 50:
            r.mset(dict.fromkeys(passing, 1))
        if number == 200:
            r.delete(*passing)
    assert seen == lasting
