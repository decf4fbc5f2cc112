"""Values too large for one step of a checkpoint or for memory, and commands whose results are random."""

import collections
import json
import random
import urllib.request

import pytest
from amqp_clients import channel, declare
from harness import KIB, MIB, run, until
from resp import NULL, NULL_ARRAY, body, client, wire


def test_large_values_outlive_checkpoints_that_they_change_under(unstarted):
    weir, chance = unstarted.start("store.checkpoint_size=1MiB"), random.Random(1)
    scores, fields, string, checkpoints = {}, {}, bytearray(2 * MIB), 0
    client(weir).set("string", bytes(string))
    while checkpoints < 5:
        r = client(weir, decode_responses=False)
        for _ in range(20):
            pipeline = r.pipeline(transaction=False)
            names = [b"%d" % chance.randrange(20_000) for _ in range(600)]
            added = {name: float(chance.randrange(1000)) for name in names[:500]}
            pipeline.zadd("z", added).zrem("z", *names[500:]).zpopmin("z", 20)
            scores |= added
            for name in names[500:]:
                scores.pop(name, None)
            for name in sorted(scores, key=lambda name: (scores[name], name))[:20]:
                del scores[name]
            added = {name: chance.randbytes(chance.randrange(200)) for name in names[:500]}
            pipeline.hset("h", mapping=added).hdel("h", *names[500:]).copy("h", "doomed", replace=True)
            fields |= added
            for name in names[500:]:
                fields.pop(name, None)
            at, text = chance.randrange(len(string)), chance.randbytes(100 * KIB)
            string[at : at + len(text)] = text
            pipeline.setrange("string", at, text).rename("string", "other").rename("other", "string").execute()
        checkpoints += r.info()["checkpoints"]
        r = client(weir.crash(), decode_responses=False)
        assert r.zrange("z", 0, -1, withscores=True) == sorted(scores.items(), key=lambda pair: pair[::-1])
        assert r.hgetall("h") == r.hgetall("doomed") == fields
        assert r.get("string") == string


def test_a_copied_stream_keeps_its_consumers_times(weir):
    w = wire(weir)
    w.calls("XADD s 1 f v", "XGROUP CREATE s g 0", "XREADGROUP GROUP g c STREAMS s >")
    until(lambda: client(weir).xinfo_consumers("s", "g")[0]["inactive"] > 1)
    assert w.call("COPY s copy") == 1
    assert w.call("XINFO STREAM copy FULL") == w.call("XINFO STREAM s FULL")


def test_a_deleted_value_gives_its_memory_back(r):
    before = r.info()["used_memory"]
    r.eval("for i = 1, 200000 do redis.call('zadd', 'z', i % 1000, i) end", 0)
    assert r.info()["used_memory"] > before + 10 * MIB
    assert [r.zrank("z", 1), r.zcount("z", 10, 19), r.delete("z")] == [200, 2000, 1]
    r.script_flush()
    until(lambda: r.info()["used_memory"] < before + 4 * MIB)


@pytest.mark.parametrize(("push", "pop"), [("LPUSH", "BRPOP"), ("RPUSH", "BLPOP")])
def test_a_queue_can_be_longer_than_memory(unstarted, push, pop):
    weir, count = unstarted.start("memory.limit=32MiB"), 25_000
    w = wire(weir)
    for first in range(0, count, 100):
        assert w.call(f"{push} q", *[body(number, 4000) for number in range(first, first + 100)]) == first + 100
    assert client(weir).info()["used_memory"] < 24 * MIB
    assert "ask for less" in w.call("LRANGE q 0 -1")
    w = wire(weir.crash())
    for first in range(0, count, 500):
        assert w.calls(*[f"{pop} q 0"] * 500) == [[b"q", body(first + i, 4000).encode()] for i in range(500)]
    assert w.call("LPOP q 1") == NULL_ARRAY
    until(lambda: weir.disk_bytes() < 16 * MIB)


def test_a_list_on_disk_is_still_a_list(unstarted):
    weir, chance = unstarted.start("memory.limit=16MiB", "store.checkpoint_size=1MiB"), random.Random(1)
    r, model = client(weir), []
    for step in range(1500):
        new = [body(chance.randrange(300), 1000) for _ in range(40)]
        at = chance.randrange(len(model)) if model else 0
        match chance.randrange(10) if model else 0:
            case 0 | 1:
                model += new
                r.rpush("l", *new)
            case 2:
                model[:0] = new[::-1]
                r.lpush("l", *new)
            case 3:
                assert r.rpop("l", 9) + r.lpop("l", 9) == model[:-10:-1] + model[:9]
                model = model[9:-9]
            case 4:
                model[at] = new[0]
                r.lset("l", at, new[0])
            case 5:
                pivot = model[at]
                model.insert(model.index(pivot), new[0])
                r.linsert("l", "before", pivot, new[0])
            case 6:
                assert r.lrem("l", 0, new[0]) == model.count(new[0])
                model = [element for element in model if element != new[0]]
            case 7:
                assert r.eval("return redis.call('lindex', 'l', ARGV[1])", 0, at) == model[at]
            case 8:
                model.insert(0, model.pop())
                r.rpoplpush("l", "l")
            case 9:
                assert r.lrange("l", at, at + 200) == model[at : at + 201]
        if step % 500 == 499:
            assert r.info()["blocks_read"] > 0 or step < 500
            r = client(weir.crash())
            assert [element for at in range(0, len(model), 999) for element in r.lrange("l", at, at + 998)] == model


def stored_list(weir, count):
    r, model = client(weir), [body(number, 50 + number % 400) for number in range(count)]
    for first in range(0, count, 1000):
        r.rpush("l", *model[first : first + 1000])
    return r, model


def test_reads_all_over_a_list_take_only_parts_of_its_blocks(unstarted):
    weir, chance = unstarted.start("memory.limit=32MiB"), random.Random(1)
    r, model = stored_list(weir, 60_000)
    places = [(chance.randrange(len(model)), chance.randrange(30)) for _ in range(3000)]
    replies = wire(weir).calls(*[f"LRANGE l {at} {at + more}" for at, more in places])
    assert replies == [[element.encode() for element in model[at : at + more + 1]] for at, more in places]
    assert 50 < r.info()["blocks_read"] < 600


def test_damage_is_noticed_in_a_block_that_was_read_before(unstarted):
    weir = unstarted.start("memory.limit=32MiB")
    r, model = stored_list(weir, 60_000)
    marked = model[25_000].encode()
    until(lambda: any(marked in pack.read_bytes() for pack in weir.files("pack-*")))
    for at in range(25_000, 60_000, 200):
        assert r.lindex("l", at) == model[at]
    for pack in weir.files("pack-*"):
        with pack.open("r+b") as file:
            if (position := file.read().find(marked)) >= 0:
                file.seek(position)
                file.write(b"?")
    assert "cannot be read" in wire(weir).call("LINDEX l 25000")


def test_a_list_that_was_changed_all_over_keeps_its_order(unstarted):
    weir, chance = unstarted.start("memory.limit=32MiB"), random.Random(1)
    _, model = stored_list(weir, 30_000)
    commands, expected = [], []
    for step in range(6000):
        at, other, new = chance.randrange(len(model)), chance.randrange(len(model)), f"new{step}"
        match step % 200:
            case 0:
                commands += [f"LREM l -1 {model.pop(at)}", f"LINSERT l AFTER {model[other - 1]} {new}"]
                model.insert(other or len(model), new)
                expected += [1, len(model)]
            case 1:
                commands += ["LPOP l", f"RPUSH l {new}", f"LPOS l {model[at or 1]} RANK -1"]
                expected += [model.pop(0).encode(), len(model) + 1, (at or 1) - 1]
                model.append(new)
            case _:
                model[at] = new
                commands += [f"LSET l {at} {new}", f"LINDEX l {other}"]
                expected += ["OK", model[other].encode()]
    assert wire(weir).calls(*commands) == expected
    r = client(weir.crash())
    assert [element for at in range(0, len(model), 5000) for element in r.lrange("l", at, at + 4999)] == model


def test_searches_pass_by_the_blocks_that_cannot_match_and_miss_nothing(unstarted):
    weir, chance = unstarted.start("memory.limit=32MiB"), random.Random(2)
    r, model = stored_list(weir, 60_000)
    places = chance.sample(range(len(model)), 100)
    searches = [f"LPOS l {model[at]} RANK {chance.choice([1, -1])} COUNT 0" for at in places]
    before = r.info()["blocks_read"]
    assert wire(weir).call("LPOS l absent") == NULL
    one_pass = r.info()["blocks_read"] - before
    assert wire(weir).calls(*searches) == [[at] for at in places]
    assert 0 < r.info()["blocks_read"] - before < 20 * one_pass


def test_long_bitmaps_are_counted_searched_and_combined(weir):
    r, chance = client(weir, decode_responses=False), random.Random(1)
    texts = {"a": chance.randbytes(5000), "b": chance.randbytes(1537), "c": chance.randbytes(9001)}
    r.mset(texts)
    a, b, c = (int.from_bytes(text.ljust(9001, b"\0")) for text in texts.values())
    results = {"and": a & b & c, "or": a | b | c, "xor": a ^ b ^ c, "diff": a & ~(b | c), "diff1": ~a & (b | c)}
    results |= {"andor": a & (b | c), "one": (a ^ b ^ c) & ~(a & b & c)}
    for operation in results:
        assert r.bitop(operation, operation, *texts) == 9001
    assert r.bitop("not", "c", "c") == 9001
    r = client(weir.crash(), decode_responses=False)
    for name, bits in (results | {"c": c ^ (1 << 8 * 9001) - 1}).items():
        assert r.get(name) == bits.to_bytes(9001)
        assert r.bitcount(name, 3, -6, "bit") == f"{bits:072008b}"[3:-5].count("1")
    for at in (9, 127, 2048, 32_775, 65_536, 71_999):
        r.mset({"zeroes": bytes(9000), "ones": b"\xff" * 9000})
        assert [r.setbit("zeroes", at, 1), r.setbit("ones", at, 0)] == [0, 1]
        assert r.bitpos("zeroes", 1) == r.bitpos("ones", 0, 3, -1, "bit") == at


def test_a_pipeline_over_large_maps_is_run_as_it_was_sent(weir):
    w = wire(weir)
    w.call("EVAL", "for i = 1, 20000 do redis.call('set', i, i) redis.call('sadd', 's', i) end", 0)
    commands = [f"DEL {n}; GET {n}; MGET {n + 1} s; SMOVE s t {n}; SISMEMBER s {n}; GET" for n in range(1, 3000)]
    replies = w.calls(*";".join(commands).replace("; ", ";").split(";"))
    assert all("wrong number" in reply for reply in replies[5::6])
    del replies[5::6]
    assert replies == [reply for n in range(1, 3000) for reply in (1, NULL, [b"%d" % (n + 1), NULL], 1, 0)]
    assert w.calls("SUNIONSTORE u s t", "SINTERCARD 2 s u", "ZDIFFSTORE z 2 u s") == [20_000, 17_001, 2999]


def test_damage_to_a_list_costs_only_the_damaged_block(new_weir):
    weir, salvaged, count = new_weir().start("memory.limit=16MiB", "store.checkpoint_size=1MiB"), new_weir(), 8000
    r = client(weir)
    for first in range(0, count, 100):
        r.lpush("q", *[body(number, 1000) for number in range(first, first + 100)])
    marked = body(4000, 1000).encode()
    until(lambda: r.info()["disk_bytes"] < 14 * MIB and any(marked in p.read_bytes() for p in weir.files("pack-*")))
    weir.stop()
    for pack in weir.files("pack-*"):
        pack.write_bytes(pack.read_bytes().replace(marked, marked.upper()))

    w = wire(weir.start())
    assert "cannot be read" in w.call("LINDEX q", count - 1 - 4000)
    assert "cannot be read" in w.call("LPOS q absent")
    weir.stop()
    assert "list q: " in run("check", weir.data, "--salvage", salvaged.data).stdout
    r = client(salvaged.start())
    left = [int(element[:8]) for element in r.rpop("q", count)]
    assert left == sorted(left)
    assert 4000 not in left
    assert count - 200 < len(left) < count


def test_random_commands_are_replayed_as_they_came_out(weir):
    r = client(weir)
    r.sadd("s", *range(500))
    popped = r.spop("s", 100) + r.eval("return {redis.call('spop', 's'), redis.call('spop', 's')}", 0)
    drawn = r.eval("return redis.call('hincrbyfloat', 'h', 'f', math.random() + redis.call('time')[2])", 0)
    r = client(weir.crash())
    assert sorted(map(int, [*popped, *r.smembers("s")])) == list(range(500))
    assert float(r.hget("h", "f")) == float(drawn)


def test_a_scan_misses_nothing_that_stays(r):
    r.sadd("s", *range(3000))
    chance, stayers, seen, cursor = random.Random(1), {str(number) for number in range(0, 3000, 3)}, set(), None
    while cursor != 0:
        cursor, members = r.sscan("s", cursor or 0, count=50)
        seen.update(members)
        r.srem("s", *[3 * chance.randrange(1000) + chance.choice([1, 2]) for _ in range(80)])
        r.sadd("s", *[chance.random() for _ in range(10)])
    assert stayers <= seen


def test_picks_are_fair_and_limited(weir, r):
    r.sadd("s", *range(200))
    for count in (10, 150):
        picks = [r.srandmember("s", count) for _ in range(30_000 // count)]
        assert {len(set(pick)) for pick in picks} == {count}
        times = collections.Counter(member for pick in picks for member in pick)
        assert 70 < min(times[str(number)] for number in range(200)) <= max(times.values()) < 240
    assert "ask for less" in wire(weir).call("SRANDMEMBER s", -(10**12))


def fetch(weir, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{weir.port('http')}{path}") as reply:
        return reply.read().decode()


def test_lists_show_beside_topics(weir, r):
    declare(channel(weir), "jobs")
    r.rpush("jobs", 1, 2, 3)
    r.rpush("gone", 1)
    r.rpush("renamed", *range(5))
    r.rename("renamed", "gone")
    r.swapdb(0, 2)
    r.lpush("jobs", 1)
    pages, cursor = [], ""
    while cursor is not None:
        page = json.loads(fetch(weir, f"/v1/topics?limit=1&cursor={cursor}"))
        pages, cursor = pages + page["items"], page["next"]
    shown = [(each["name"], each["kind"], each.get("database"), each["backlog"]) for each in pages]
    assert shown == [("gone", "list", 2, 5), ("jobs", "queue", None, 0), ("jobs", "list", 0, 1), ("jobs", "list", 2, 3)]
    assert 'weir_list_length{database="2",list="jobs"} 3\n' in fetch(weir, "/metrics")
    listed = run(
        "topics", f"--url=http://127.0.0.1:{weir.port('http')}", "--kind=list", "--sort=backlog"
    ).stdout.splitlines()
    assert [line.split()[:3] for line in listed[1:]] == [
        ["gone", "list", "5"],
        ["jobs", "list", "3"],
        ["jobs", "list", "1"],
    ]
