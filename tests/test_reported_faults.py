"""Faults that users have met in other brokers."""

import pytest
from resp import Push, blocked, fill, ids, silent, wire


def test_lag_leaves_out_what_was_trimmed(r):
    """https://github.com/redis/redis/issues/13957: a group that had caught up was said to be behind."""
    fill(r, "s", 5, 8)
    r.xgroup_create("s", "g", 0)
    r.xreadgroup("g", "ann", {"s": ">"}, count=1)
    r.xtrim("s", maxlen=1, approximate=False)
    assert r.xinfo_groups("s")[0]["lag"] == 1
    assert ids(r.xreadgroup("g", "ann", {"s": ">"})[0][1]) == ["5-0"]
    assert r.xinfo_groups("s")[0]["lag"] == 0


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("DEL s", "NOGROUP"),
        ("PEXPIRE s 10", "NOGROUP"),
        ("FLUSHDB", "NOGROUP"),
        ("FLUSHALL", "NOGROUP"),
        ("RENAME s t", "NOGROUP"),
        ("SWAPDB 0 1", "NOGROUP"),
        ("XGROUP DESTROY s g", "NOGROUP"),
        ("SET s text", "WRONGTYPE"),
    ],
)
def test_a_waiting_group_reader_is_told_when_its_group_goes(weir, r, command, error):
    """https://github.com/redis/redis/issues/6887: it waited for ever."""
    r.xgroup_create("s", "g", mkstream=True)
    grouped = blocked(weir, "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >")
    plain = blocked(weir, "XREAD BLOCK 0 STREAMS s $")
    wire(weir).calls(command)
    assert grouped.read().startswith(error)
    assert silent(weir, plain)
    wire(weir).calls("DEL s", "XADD s 1-0 f v")
    assert plain.read() == [[b"s", [[b"1-0", [b"f", b"v"]]]]]


def test_entries_read_with_noack_count_as_acknowledged(weir, r):
    """https://github.com/redis/redis/issues/14656: a rough trim with ACKED let the stream grow without end."""
    fill(r, "s", 200, 8)
    r.xgroup_create("s", "g", 0)
    r.xreadgroup("g", "ann", {"s": ">"}, noack=True)
    assert wire(weir).calls("XTRIM s MAXLEN ~ 10 ACKED", "XLEN s") == [190, 10]


def test_a_message_to_oneself_comes_after_the_reply_to_exec(weir, protocol):
    """https://github.com/redis/redis/issues/2967: it came in the middle, and clients lost their place."""
    w = wire(weir, protocol)
    replies = w.calls("MULTI", "SUBSCRIBE a", "PUBLISH a x", "ECHO last", "EXEC")
    assert replies[-1] == [[b"subscribe", b"a", 1], 1, b"last"]
    message = w.read()
    assert (type(message), message) == (Push if protocol == 3 else list, [b"message", b"a", b"x"])
