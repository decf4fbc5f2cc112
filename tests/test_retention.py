"""What is kept, and giving back the disk of what is not."""

import time

import pytest
from harness import KIB, MIB, until
from resp import await_packed, client, fill, filled, ids


def test_by_count_and_pattern(unstarted):
    weir = unstarted.start("retention.logs.*.max_count=10", "retention.logs.audit.max_count=0")
    r, streams = client(weir), ["logs.web", "logs.audit", "orders"]
    for stream in streams:
        fill(r, stream, 50, 10)
    assert [r.xlen(stream) for stream in streams] == [10, 50, 50]
    assert client(weir.crash("--sync=always")).xrange("logs.web") == filled(10, 10, first=41)


def test_by_bytes_but_the_newest_stays(unstarted):
    r = client(unstarted.start("retention.*.max_bytes=100KiB"))
    fill(r, "s", 500, KIB)
    kept = r.xrange("s")
    assert 90 <= len(kept) <= 100
    assert kept == filled(500, KIB)[-len(kept) :]
    fill(r, "s", 1, 200 * KIB, first=501)
    assert ids(r.xrange("s")) == ["501-0"]


def test_by_age_of_the_message_and_not_of_its_id(unstarted):
    r = client(unstarted.start("retention.brief.max_age=300ms", "retention.lasting.max_age=1h"))
    began = time.monotonic()
    fill(r, "lasting", 5, 10)
    fill(r, "brief", 5, 10, first=10**14)
    until(lambda: r.xlen("brief") == 0)
    assert time.monotonic() - began >= 0.29
    assert r.xlen("lasting") == 5


@pytest.mark.parametrize(
    ("rule", "lengths"), [("max_count=7", [7]), ("max_bytes=100KiB", range(90, 101)), ("max_age=100ms", [0])]
)
def test_a_new_rule_reaches_what_is_already_on_disk(unstarted, rule, lengths):
    weir = unstarted.start("store.checkpoint_size=1MiB")
    fill(client(weir), "s", 500, KIB)
    await_packed(weir)
    r = client(weir.restart(f"retention.s.{rule}"))
    until(lambda: r.xlen("s") in lengths)
    length = r.xlen("s")
    assert r.xrange("s") == filled(length, KIB, first=501 - length)


def test_dropping_what_a_group_has_not_read_is_counted(unstarted):
    r = client(unstarted.start("retention.s.max_count=10"))
    r.xgroup_create("s", "g", mkstream=True)
    fill(r, "s", 25, 10)
    assert r.info()["messages_trimmed_unconsumed"] == 15


@pytest.mark.parametrize("drain", [("XTRIM", "busy", "MAXLEN", 0), ("DEL", "busy")], ids=["trim", "delete"])
def test_disk_is_given_back_though_a_forgotten_stream_is_in_every_pack(unstarted, drain):
    weir = unstarted.start("store.checkpoint_size=1MiB")
    r = client(weir)
    for turn in range(20):
        fill(r, "forgotten", 5, 100, first=1 + 5 * turn)
        fill(r, "busy", 128, 8 * KIB, first=1 + 128 * turn)
    assert weir.disk_bytes() > 20 * MIB
    r.execute_command(*drain)
    until(lambda: weir.disk_bytes() < MIB)
    assert client(weir.crash()).xrange("forgotten") == filled(100, 100)
