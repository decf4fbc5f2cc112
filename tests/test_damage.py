"""Damaged data is reported, never served and never deleted; `weir check` saves the rest."""

import re
import struct

import pytest
import redis
from harness import contents, refusal, run
from resp import await_packed, body, client, fill, filled, wire

COUNT, SIZE = 400, 1000


@pytest.fixture
def stopped(unstarted):
    """`orders` and `other` are in packs, and `recent` only in the journal, with a batch for each entry."""
    weir = unstarted.start("store.checkpoint_size=1MiB")
    r = client(weir)
    r.xgroup_create("orders", "g", mkstream=True)
    r.rpush("jobs", "a", "b")
    fill(r, "orders", COUNT, SIZE)
    fill(r, "other", COUNT, SIZE, first=1001)
    await_packed(weir)
    r = client(weir.restart("store.checkpoint_size=1GiB"))
    for number in range(2001, 2006):
        fill(r, "recent", 1, SIZE, first=number)
    weir.stop()
    return weir


def find(weir, pattern, text):
    """Returns a file that holds `text`, and where."""
    return next((path, at) for path in weir.files(pattern) if (at := path.read_bytes().find(text.encode())) >= 0)


def overwrite(path, at, data):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(data)


def spoil(weir, pattern, text):
    """Returns the file, and the offset of the frame that now fails its checksum."""
    path, at = find(weir, pattern, text)
    overwrite(path, at, b"?")
    return path, path.read_bytes().rindex(b"weir\1\0", 0, at)


def salvage(weir, new_weir):
    """Returns what a check says, and a client of the salvaged copy."""
    before, saved = contents(weir.data), new_weir()
    checked = run("check", weir.data)
    assert checked.returncode == 1, checked
    salvaged = run("check", weir.data, "--salvage", saved.data)
    assert salvaged.returncode == 0, salvaged
    assert checked.stdout.splitlines()[0] in salvaged.stdout
    assert contents(weir.data) == before
    again = run("check", saved.data)
    assert again.returncode == 0, again
    return checked.stdout, client(saved.start())


def refused_start(weir):
    before = contents(weir.data)
    line = refusal("serve", "--data", weir.data, "--port-offset", weir.offset)
    assert contents(weir.data) == before
    return line


def test_a_sound_folder(stopped):
    before, result = contents(stopped.data), run("check", stopped.data)
    assert (result.returncode, result.stdout) == (0, f"{stopped.data} is sound: {2 * COUNT + 5} messages\n")
    assert contents(stopped.data) == before


def test_a_salvage_overwrites_nothing(new_weir):
    source, target = new_weir().start(), new_weir().start()
    source.stop()
    target.stop()
    before = contents(target.data)
    assert "already holds weir data" in refusal("check", source.data, "--salvage", target.data)
    assert contents(target.data) == before


def test_a_damaged_pack(stopped, new_weir):
    path, offset = spoil(stopped, "pack-*", body(200, SIZE))
    report, r = salvage(stopped, new_weir)
    assert f"{path}, offset {offset}:" in report
    assert "topic other" not in report
    lost = int(re.search(r"topic orders: (\d+) messages are lost", report)[1])
    kept, whole = r.xrange("orders"), filled(COUNT, SIZE)
    assert 0 < len(kept) == r.xlen("orders") == COUNT - lost
    assert kept == [entry for entry in whole if entry in kept]
    assert r.xreadgroup("g", "ann", {"orders": ">"}) == [["orders", kept]]
    assert (r.xrange("other"), r.xrange("recent")) == (filled(COUNT, SIZE, 1001), filled(5, SIZE, 2001))


def test_a_damaged_pack_is_a_read_error_while_all_else_goes_on(stopped):
    path, offset = spoil(stopped, "pack-*", body(200, SIZE))
    damaged, r = path.read_bytes(), client(stopped.start())
    for read in (lambda: r.xrange("orders"), lambda: r.xreadgroup("g", "ann", {"orders": ">"})):
        with pytest.raises(redis.ResponseError, match="cannot be read"):
            read()
    error, after = wire(stopped).calls("MULTI", "XRANGE orders - +", "LLEN jobs", "EXEC")[-1]
    assert ("cannot be read" in error, after) == (True, 2)
    assert f"{path} at offset {offset}" in stopped.log
    assert r.info()["read_errors"] > 0
    assert r.xrange("other") == filled(COUNT, SIZE, 1001)
    fill(r, "orders", 1, SIZE, first=COUNT + 1)
    assert r.xrange("orders", COUNT) == filled(2, SIZE, COUNT)
    stopped.stop()
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("harm", ["removed", "cut short"])
def test_a_pack_that_is_not_all_there(stopped, new_weir, harm):
    path, at = find(stopped, "pack-*", body(200, SIZE))
    path.unlink() if harm == "removed" else path.write_bytes(path.read_bytes()[:at])
    report, r = salvage(stopped, new_weir)
    assert f"{path}, offset" in report
    assert "topic orders" in report
    assert r.xrange("orders", 200, 200) == []
    assert (r.lrange("jobs", 0, -1), r.xrange("recent")) == (["a", "b"], filled(5, SIZE, 2001))


@pytest.mark.parametrize("number", [2003, 2005], ids=["middle", "last"])
def test_a_damaged_journal(stopped, new_weir, number):
    path, offset = spoil(stopped, "journal-*", body(number, SIZE))
    assert f"{path} is damaged at offset {offset}" in refused_start(stopped)
    report, r = salvage(stopped, new_weir)
    assert f"{path}, offset {offset}:" in report
    assert "topic recent" in report
    assert r.xrange("recent") == [entry for entry in filled(5, SIZE, 2001) if entry[0] != f"{number}-0"]
    assert r.xrange("orders") == filled(COUNT, SIZE)


def test_a_torn_last_batch_is_cut_off(stopped):
    path, at = find(stopped, "journal-*", body(2005, SIZE))
    overwrite(path, at, bytes(path.stat().st_size - at))
    r = client(stopped.start())
    assert "cut short" in stopped.log
    fill(r, "recent", 1, SIZE, first=2006)
    assert client(stopped.crash()).xrange("recent") == filled(4, SIZE, 2001) + filled(1, SIZE, 2006)


def test_a_damaged_state_file_is_salvaged_whole(stopped, new_weir):
    path, offset = spoil(stopped, "state", "orders")
    assert f"{path} is damaged at offset {offset}" in refused_start(stopped)
    report, r = salvage(stopped, new_weir)
    assert f"{path}, offset {offset}:" in report
    assert r.xreadgroup("g", "ann", {"orders": ">"}) == [["orders", filled(COUNT, SIZE)]]
    assert (r.lrange("jobs", 0, -1), r.xlen("other"), r.xlen("recent")) == (["a", "b"], COUNT, 5)


@pytest.mark.parametrize("pattern", ["state", "journal-*"])
def test_a_missing_file_stops_the_start(stopped, pattern):
    for path in stopped.files(pattern):
        path.unlink()
    assert "missing" in refused_start(stopped)


@pytest.mark.parametrize("pattern", ["state", "journal-*"])
def test_an_unknown_format_version_is_refused(stopped, pattern):
    path = stopped.files(pattern)[-1]
    for frame in re.finditer(b"weir\1\0", path.read_bytes()):
        overwrite(path, frame.start() + 4, struct.pack("<H", 99))
    assert f"{path} has format version 99" in refused_start(stopped)
    assert f"{path} has format version 99" in refusal("check", stopped.data)
