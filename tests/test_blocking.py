"""Commands that wait for a list element or a stream entry."""

import time

import pytest
from harness import until
from resp import NULL_ARRAY, blocked, client, silent, wire

LIST_WAITS = ["BLPOP q {}", "BRPOP other q {}", "BLMOVE q to LEFT LEFT {}", "BRPOPLPUSH q to {}", "BLMPOP {} 1 q LEFT"]
GROUP_READ = "XREADGROUP GROUP g {} COUNT 1 BLOCK 0 STREAMS s >"


def delivery(*names):
    return [[b"s", [[name.encode(), [b"f", b"v"]] for name in names]]]


@pytest.fixture
def _group(r):
    r.xgroup_create("s", "g", mkstream=True)


def test_list_waiters_of_all_kinds_are_served_in_order_of_arrival(weir, r):
    waiters = [blocked(weir, command.format(0)) for command in LIST_WAITS]
    assert r.rpush("q", *"abcd") == 4
    assert [waiter.read() for waiter in waiters[:4]] == [[b"q", b"a"], [b"q", b"d"], b"b", b"c"]
    assert silent(weir, waiters[4])
    assert r.lrange("to", 0, -1) == ["c", "b"]
    r.rpush("q", "e")
    assert waiters[4].read() == [b"q", [b"e"]]


def test_a_waiter_that_comes_back_goes_to_the_end_of_the_line(weir, r):
    first, second = blocked(weir, "BLPOP q 0"), blocked(weir, "BLPOP q 0")
    first.send("BLPOP q 0")
    for waiter, element in [(first, b"a"), (second, b"b"), (first, b"c")]:
        r.rpush("q", element)
        assert waiter.read() == [b"q", element]


@pytest.mark.usefixtures("_group")
@pytest.mark.parametrize(
    "command",
    [
        *(command.format("0.05") for command in LIST_WAITS),
        "XREAD BLOCK 50 STREAMS s $",
        "XREADGROUP GROUP g ann BLOCK 50 STREAMS s >",
    ],
)
def test_a_timeout_gives_null_and_is_never_early(weir, command, protocol):
    w, began = wire(weir, protocol), time.monotonic()
    assert w.calls(command, "PING") == [NULL_ARRAY if protocol == 2 else None, "PONG"]
    assert time.monotonic() - began >= 0.049


def test_a_tiny_timeout_is_not_for_ever(weir):
    assert wire(weir).call("BLPOP q 0.0001") == NULL_ARRAY


@pytest.mark.usefixtures("_group")
def test_a_waiter_that_disconnects_takes_nothing(weir, r):
    for command in [*LIST_WAITS, GROUP_READ]:
        blocked(weir, command.format(0)).close()
    until(lambda: r.info()["blocked_clients"] == 0)
    r.rpush("q", "a")
    r.xadd("s", {"f": "v"})
    assert (r.llen("q"), r.xpending("s", "g")["pending"]) == (1, 0)


def test_moves_wake_the_next_waiter_and_so_does_a_rename(weir, r):
    last, mover = blocked(weir, "BLPOP c 0"), blocked(weir, "BLMOVE b c LEFT LEFT 0")
    r.rpush("a", "x")
    r.rename("a", "b")
    assert (mover.read(), last.read(), r.dbsize()) == (b"x", [b"c", b"x"], 0)


def test_a_move_to_the_wrong_type_loses_nothing(weir, r):
    mover = blocked(weir, "BLMOVE q to LEFT LEFT 0")
    r.set("to", 1)
    r.rpush("q", "x")
    assert mover.read().startswith("WRONGTYPE")
    assert r.lrange("q", 0, -1) == ["x"]


def test_waiters_see_only_their_own_database(weir, r):
    waiter = blocked(weir, "BLPOP q 0")
    client(weir, db=1).rpush("q", "x")
    assert silent(weir, waiter)
    r.swapdb(0, 1)
    assert waiter.read() == [b"q", b"x"]


def test_client_unblock(weir, r):
    waiter = blocked(weir, "BLPOP q 0")
    (number,) = [each["id"] for each in r.client_list() if each["flags"] == "b"]
    assert r.client_unblock(number, error=True)
    assert waiter.read().startswith("UNBLOCKED")


def test_every_plain_reader_gets_a_new_entry(weir, r):
    r.xadd("s", {"f": "v"}, "1-0")
    readers = [blocked(weir, f"XREAD BLOCK 0 STREAMS other s $ {start}") for start in ("$", "1-0", "2-0")]
    r.xadd("s", {"f": "v"}, "2-0")
    assert [reader.read() for reader in readers[:2]] == [delivery("2-0")] * 2
    assert silent(weir, readers[2])
    r.xadd("s", {"f": "v"}, "3-0")
    assert readers[2].read() == delivery("3-0")


@pytest.mark.usefixtures("_group")
def test_a_group_shares_entries_in_order_of_arrival(weir, r):
    r.xgroup_create("s", "apart")
    readers = [blocked(weir, GROUP_READ.format(name)) for name in ("cy", "ann", "bob")]
    apart = blocked(weir, "XREADGROUP GROUP apart ann BLOCK 0 STREAMS s >")
    wire(weir).calls("MULTI", "XADD s 1-0 f v", "XADD s 2-0 f v", "EXEC")
    assert [reader.read() for reader in readers[:2]] == [delivery("1-0"), delivery("2-0")]
    assert apart.read() == delivery("1-0", "2-0")
    assert silent(weir, readers[2])


@pytest.mark.usefixtures("_group")
@pytest.mark.parametrize("delivered", ["before", "meanwhile"])
def test_claim_wakes_on_idle_time_alone(weir, r, delivered):
    claim = "XREADGROUP GROUP g bob BLOCK 0 CLAIM 200 STREAMS s >"
    ann = blocked(weir, GROUP_READ.format("ann"))
    bob = blocked(weir, claim) if delivered == "meanwhile" else wire(weir)
    r.xadd("s", {"f": "v"}, "1-0")
    assert ann.read() == delivery("1-0")
    if delivered == "before":
        bob.send(claim)
    [[_, [[name, _, idle, deliveries]]]] = bob.read()
    assert (name, deliveries) == (b"1-0", 1)
    assert idle >= 200
    assert r.xpending("s", "g")["consumers"] == [{"name": "bob", "pending": 1}]


@pytest.mark.usefixtures("_group")
def test_xnack_wakes_a_claiming_reader(weir):
    w = wire(weir)
    w.calls("XADD s 1-0 f v", GROUP_READ.format("ann"))
    bob = blocked(weir, "XREADGROUP GROUP g bob BLOCK 0 CLAIM 3600000 STREAMS s >")
    assert w.call("XNACK s g FAIL IDS 1 1-0") == 1
    assert bob.read()[0][1][0][:2] == [b"1-0", [b"f", b"v"]]
