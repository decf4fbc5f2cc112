"""MULTI, EXEC and WATCH."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import until
from resp import NULL_ARRAY, blocked, client, silent, wire


def test_nothing_happens_before_exec_and_one_error_spares_the_rest(weir, r):
    w = wire(weir)
    assert w.calls("MULTI", "SET key 1", "LPOP key", "INCR key") == ["OK", *["QUEUED"] * 3]
    assert r.get("key") is None
    first, second, third = w.call("EXEC")
    assert (first, second.split()[0], third) == ("OK", "WRONGTYPE", 2)


@pytest.mark.parametrize("bad", ["FROBNICATE", "GET", ["SET", "large", "x" * 65480]], ids=["name", "arity", "size"])
def test_a_command_that_cannot_be_queued_aborts_all(unstarted, bad):
    w = wire(unstarted.start("redis.max_request=64KiB"))
    assert w.calls("MULTI", "SET key 1", bad, "EXEC")[-1].startswith("EXECABORT")
    assert w.call("DBSIZE") == 0


@pytest.mark.parametrize(
    ("commands", "aborts"),
    [
        (["SET key 1"], True),
        (["DEL key", "SET key 1"], True),
        (["EXPIRE key 1000"], True),
        (["RENAME key elsewhere"], True),
        (["FLUSHALL"], True),
        (["SWAPDB 0 1"], True),
        (["RPUSH absent 1", "LPOP absent"], True),
        (["XADD absent * f v"], True),
        (["GET key", "SET other 1", "SETNX key 2", "DEL absent"], False),
        (["SELECT 1", "SET key 2", "FLUSHDB"], False),
    ],
)
def test_watch(weir, commands, aborts):
    w = wire(weir)
    w.calls("SET key 1", "WATCH key absent")
    wire(weir).calls(*commands)
    assert w.calls("MULTI", "PING", "EXEC")[-1] == (NULL_ARRAY if aborts else ["PONG"])
    assert w.calls("MULTI", "PING", "EXEC")[-1] == ["PONG"]


def test_watch_sees_an_expiry(weir, r):
    w = wire(weir)
    w.calls("SET key 1 PX 200", "WATCH key")
    until(lambda: not r.exists("key"))
    assert w.calls("MULTI", "PING", "EXEC")[-1] == NULL_ARRAY


def test_racing_updates_under_watch_lose_nothing(weir, r):
    def increase(pipeline):
        value = int(pipeline.get("counter") or 0)
        pipeline.multi()
        pipeline.set("counter", value + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: each.transaction(increase, "counter"), [client(weir) for _ in range(4)] * 30))
    assert r.get("counter") == "120"


def test_waiters_see_only_what_a_transaction_leaves(weir):
    waiters = blocked(weir, "BLPOP q 0"), blocked(weir, "XREAD BLOCK 0 STREAMS s $")
    replies = wire(weir).calls("MULTI", "RPUSH q a", "LPOP q", "BLPOP q 0", "XADD s 1-0 f v", "XDEL s 1-0", "EXEC")
    assert replies[-1] == [1, b"a", NULL_ARRAY, b"1-0", 1]
    assert silent(weir, *waiters)
