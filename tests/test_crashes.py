"""SIGKILL under load takes back nothing that was acknowledged."""

import contextlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import until
from resp import NULL_ARRAY, body, client, ids, wire

SCRIPT = """
local count = redis.call('hincrby', 'jobs', 'count', 1)
redis.call('hset', 'jobs', count, ('x'):rep(300))
redis.call('zadd', 'due', math.random(), count)
if count % 3 == 0 then redis.call('sadd', 'done', redis.call('zpopmin', 'due')[1]) end
return count
"""


class Load:
    """Clients that note what the broker has told them, and what they have asked without hearing back."""

    def __init__(self):
        self.numbers = itertools.count()
        self.entries, self.pushed = {}, []
        self.popped, self.pops_in_doubt = set(), 0
        self.delivered, self.acking, self.acked = set(), set(), set()
        self.transactions = self.scripts = 0

    def produce(self, w):
        bodies = [body(next(self.numbers), 700).encode() for _ in range(8)]
        w.send(*[["XADD", "s", "*", "body", each] for each in bodies])
        for each in bodies:
            self.entries[w.read()] = [b"body", each]

    def consume(self, w):
        reply = w.call("XREADGROUP GROUP g ann COUNT 6 BLOCK 0 STREAMS s >")
        names = ids(reply[0][1])
        assert self.delivered.isdisjoint(names)
        self.delivered.update(names)
        self.entries.update(reply[0][1])
        self.acking.update(names[::2])
        assert w.call("XACK s g", *names[::2]) == len(names[::2])
        self.acked.update(names[::2])

    def push(self, w):
        elements = [b"%d" % next(self.numbers) for _ in range(3)]
        assert w.call("RPUSH q", *elements) >= 3
        self.pushed += elements

    def pop(self, w):
        self.pops_in_doubt += 1
        reply = w.call("BLPOP q 0")
        self.pops_in_doubt -= 1
        assert reply != NULL_ARRAY
        self.popped.add(reply[1])

    def transact(self, w):
        reply = w.calls("MULTI", "XADD whole * f v", "RPUSH whole-list x", "INCR whole-count", "EXEC")[-1]
        self.transactions = reply[-1]

    def script(self, w):
        self.scripts = w.call("EVAL", SCRIPT, 0)

    def verify(self, w):
        stored = dict(w.call("XRANGE s - +"))
        assert [name for name, fields in self.entries.items() if stored.get(name) != fields] == []

        pending = set(ids(w.call("XPENDING s g - + 1000000")))
        assert self.delivered - self.acking <= pending
        assert pending.isdisjoint(self.acked)
        (group,) = w.call("XINFO GROUPS s")
        position = group[group.index(b"last-delivered-id") + 1]
        read = set(ids(w.call("XRANGE s -", position)))
        assert self.delivered <= read
        assert read - self.acking <= pending

        queue = w.call("LRANGE q 0 -1")
        assert queue == sorted(set(queue), key=int)
        assert self.popped.isdisjoint(queue)
        assert len(set(self.pushed) - self.popped - set(queue)) <= self.pops_in_doubt

        entries, elements, count = w.calls("XLEN whole", "LLEN whole-list", "GET whole-count")
        assert entries == elements == int(count) >= self.transactions

        count, fields, due, done = w.calls("HINCRBY jobs count 0", "HLEN jobs", "ZRANGE due 0 -1", "SMEMBERS done")
        assert count == fields - 1 >= self.scripts
        assert sorted(map(int, due + done)) == list(range(1, count + 1))
        assert len(done) == count // 3


def until_killed(step, w):
    with contextlib.suppress(ConnectionError):
        while True:
            step(w)


@pytest.mark.parametrize(("sync", "kills"), [("always", 25), ("interval", 8), ("off", 8)])
def test_kills_under_load(unstarted, sync, kills):
    """A kill spares the page cache, so the modes that sync less must lose nothing either."""
    weir, load, chance = unstarted.start(f"--sync={sync}", "store.checkpoint_size=1MiB"), Load(), random.Random(1)
    client(weir).xgroup_create("s", "g", mkstream=True)
    for _ in range(kills):
        goal = load.transactions + chance.randint(1, 50)
        with ThreadPoolExecutor(7) as pool:
            steps = load.produce, load.produce, load.consume, load.push, load.pop, load.transact, load.script
            runs = [pool.submit(until_killed, step, wire(weir)) for step in steps]
            try:
                until(lambda goal=goal: load.transactions >= goal)
            finally:
                weir.kill()
        for run in runs:
            run.result()
        load.verify(wire(weir.start()))
    assert load.acked
    assert load.popped
    assert load.scripts
    assert weir.files("pack-*")
