"""Streams and their groups, above all what random commands cannot reach: automatic ids, time and crashes."""

import pytest
from harness import until
from resp import NULL_ARRAY, client, fill, ids, wire


@pytest.fixture
def w(weir, r):
    """The stream s has the entries 1-0 to 4-0, and ann of the group g holds the first three."""
    fill(r, "s", 4, 8)
    r.xgroup_create("s", "g", 0)
    r.xreadgroup("g", "ann", {"s": ">"}, count=3)
    return wire(weir)


def pending(w):
    return [(name, owner, deliveries) for name, owner, _, deliveries in w.call("XPENDING s g - + 10")]


def test_automatic_ids_follow_the_clock_but_never_go_back(weir, r):
    before = r.time()[0]
    assert before - 1 <= int(r.xadd("s", {"f": "v"}).split("-")[0]) // 1000 <= r.time()[0]
    r.xdel("s", r.xadd("s", {"f": "v"}, "99999999999999-5"))
    assert client(weir.crash()).xadd("s", {"f": "v"}) == "99999999999999-6"


def test_approximate_trims_are_exact_up_to_their_limit(r):
    fill(r, "s", 50, 8)
    assert r.xtrim("s", maxlen=10, approximate=True, limit=7) == 7
    assert r.xtrim("s", maxlen=10, approximate=True) == 33


@pytest.mark.parametrize(("mode", "deliveries"), [("SILENT", 0), ("FAIL", 1), ("FATAL", 2**63 - 1)])
def test_xnack_leaves_an_entry_pending_for_anyone(weir, w, mode, deliveries):
    assert w.call(f"XNACK s g {mode} IDS 3 3-0 2-0 4-0") == 2
    w = wire(weir.crash())
    assert pending(w) == [(b"1-0", b"ann", 1), (b"2-0", b"", deliveries), (b"3-0", b"", deliveries)]
    [[_, claimed]] = w.call("XREADGROUP GROUP g bob CLAIM 3600000 STREAMS s >")
    assert ids(claimed) == [b"3-0", b"2-0", b"4-0"]


def test_xnack_with_force_and_a_count(w):
    assert w.call("XNACK s g FAIL IDS 2 4-0 9-0 RETRYCOUNT 7 FORCE") == 1
    assert pending(w)[3:] == [(b"4-0", b"", 7)]


@pytest.mark.parametrize(
    ("command", "reply", "entries", "held"),
    [
        ("XDELEX s KEEPREF IDS 2 2-0 9-0", [1, -1], "134", "23"),
        ("XDELEX s DELREF IDS 1 2-0", [1], "134", "3"),
        ("XDELEX s ACKED IDS 3 1-0 2-0 4-0", [1, 2, 2], "234", "23"),
        ("XACKDEL s g ACKED IDS 2 2-0 4-0", [1, -1], "134", "3"),
        ("XTRIM s MAXLEN 1 KEEPREF", 3, "4", "23"),
        ("XTRIM s MINID 3 DELREF", 2, "34", "3"),
        ("XTRIM s MAXLEN 0 ACKED", 1, "234", "23"),
    ],
)
def test_removal_and_pending_entries(weir, w, command, reply, entries, held):
    assert w.calls("XACK s g 1-0", command) == [1, reply]
    w = wire(weir.crash())
    assert ids(w.call("XRANGE s - +")) == [f"{digit}-0".encode() for digit in entries]
    assert ids(pending(w)) == [f"{digit}-0".encode() for digit in held]


@pytest.mark.parametrize("move", ["XCLAIM s g ann 0 1-0 LASTID 6-0", "XGROUP SETID s g 6-0"])
def test_entries_that_a_group_has_skipped_count_as_acknowledged(w, move):
    w.calls(move, "XACK s g 1-0 2-0 3-0", "XADD s 5-0 f v", "XADD s 7-0 f v", "XTRIM s MAXLEN 0 ACKED")
    assert ids(w.call("XRANGE s - +")) == [b"7-0"]


def test_a_deleted_entry_is_pending_without_a_body_until_it_is_claimed(w):
    w.call("XDEL s 1-0")
    assert w.call("XREADGROUP GROUP g ann COUNT 1 STREAMS s 0") == [[b"s", [[b"1-0", NULL_ARRAY]]]]
    assert w.call("XAUTOCLAIM s g bob 0 0 JUSTID") == [b"0-0", [b"2-0", b"3-0"], [b"1-0"]]


def test_a_consumer_that_backdates_its_claim_is_still_active_after_a_crash(weir, w):
    w.call("XCLAIM s g bob 0 1-0 IDLE 86400000")
    _, bob = client(weir.crash()).xinfo_consumers("s", "g")
    assert 0 <= bob["inactive"] < 3600000


@pytest.mark.parametrize("option", ["IDMP producer name", "IDMPAUTO producer"])
@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_repeated_message_is_stored_once_even_after_a_crash(unstarted, option, checkpointed):
    weir, command = unstarted.start("store.checkpoint_size=1MiB"), f"XADD s {option} * f v"
    first, again = wire(weir).calls(command, command)
    if checkpointed:
        r = client(weir)
        fill(r, "padding", 200, 8000)
        until(lambda: r.info()["checkpoints"])
    assert wire(weir.crash()).calls(command, "XLEN s") == [first, 1]
    assert again == first


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("s IDMP p a * f 1", "s IDMP p a * f 2", True),
        ("s IDMP p a * f 1", "s IDMP p b * f 1", False),
        ("s IDMP p a * f 1", "s IDMP q a * f 1", False),
        ("s IDMP p a * f 1", "t IDMP p a * f 1", False),
        ("s IDMPAUTO p * f 1 g 2", "s IDMPAUTO p * g 2 f 1", True),
        ("s IDMPAUTO p * f 1 g 2", "s IDMPAUTO p * f 2 g 1", False),
        ("s IDMPAUTO p * ab c", "s IDMPAUTO p * a bc", False),
        ("s IDMPAUTO p * f 1 f 1", "s IDMPAUTO p * g 2 g 2", False),
    ],
)
def test_what_counts_as_the_same_message(weir, r, first, second, same):
    wire(weir).calls(f"XADD {first}", f"XADD {second}")
    assert r.xlen("s") + r.xlen("t") == (1 if same else 2)


def test_xcfgset_bounds_how_many_names_are_remembered(weir, w):
    assert w.call("XCFGSET s IDMP-MAXSIZE 2 IDMP-DURATION 500") == "OK"
    a, b, c = w.calls(*[f"XADD s IDMP p {name} * f v" for name in "abc"])
    info = client(weir.crash()).xinfo_stream("s")
    assert [info[name] for name in ("idmp-maxsize", "idmp-duration", "iids-tracked", "iids-added")] == [2, 500, 2, 3]
    again = wire(weir).calls(*[f"XADD s IDMP p {name} * f v" for name in "cba"])
    assert again[:2] == [c, b]
    assert again[2] not in (a, b, c)


def test_xcfgset_bounds_how_long_names_are_remembered(w):
    w.call("XCFGSET s IDMP-DURATION 1")
    first = w.call("XADD s IDMP p a * f v")
    second = until(lambda: (name := w.call("XADD s IDMP p a * f v")) != first and name)
    assert int(second.split(b"-")[0]) - int(first.split(b"-")[0]) >= 1000


@pytest.mark.parametrize(
    "command",
    [
        "XADD s IDMP p a 9-0 f v",
        "XADD s IDMP p a IDMPAUTO p * f v",
        ["XADD", "s", "IDMP", "", "a", "*", "f", "v"],
        "XCFGSET s",
        "XCFGSET s IDMP-MAXSIZE 5 IDMP-DURATION 0",
        "XCFGSET s IDMP-MAXSIZE 10001",
        "XCFGSET absent IDMP-MAXSIZE 5",
    ],
)
def test_bad_idempotency_options_change_nothing(w, command):
    before, refused, after = w.calls("XINFO STREAM s", command, "XINFO STREAM s")
    assert refused.startswith("ERR")
    assert after == before
