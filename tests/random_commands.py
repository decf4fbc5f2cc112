"""Random Redis commands whose replies do not depend on just when they run."""

import itertools
import random

STREAMS, LISTS, STRINGS = ["s1", "s1", "s1", "s2"], ["l1", "l2"], ["k1", "k2"]
HASHES, SETS, ZSETS = ["h1", "h2"], ["t1", "t2"], ["z1", "z2"]
NAMED = "y1"  # A sorted set whose scores are all 0, as ranges by name need.
KEYS = sorted({*STREAMS, *LISTS, *STRINGS, *HASHES, *SETS, *ZSETS, "other"})
REMOVALS = ["KEEPREF", "DELREF", "ACKED"]
LARGEST = str(2**63 - 1)
JUNK = ["", "x", "-1", "0", "1.5", "-", "+", "$", ">", "(", "0-0", "1-x", "COUNT", LARGEST, str(2**64)]
SPARED = {
    "LSET": [LARGEST],  # Redis takes that index for -1.
    "XSETID": [LARGEST],  # Redis's count of entries then wraps around.
    "XNACK": [LARGEST],  # The errors differ in wording alone.
    "GETEX": JUNK,  # Redis overlooks a bad time if the key is absent.
    "XREADGROUP": ["0"],  # What CLAIM 0 takes first depends on the millisecond of each delivery.
}
OLD_MS = 100_000  # Only an entry that XCLAIM has aged is this idle.
EXPIRY_STEP = 10_000  # Seconds. No two expiries are closer, so neither comparing nor rounding them is a race.


class Commands:
    def __init__(self, seed, now):
        self.random = random.Random(seed)
        self.now = now
        self.ms = 2 * OLD_MS  # Of the newest id; large, since a malformed command may take it for an idle time.
        self.serial = itertools.count(1)

    def any(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def maybe(self, *words, probability=0.3):
        return words if self.chance(probability) else ()

    def some(self, make, most=3):
        return [make() for _ in range(self.random.randint(1, most))]

    def key(self, usual):
        return self.random.choice(KEYS if self.chance(0.03) else usual)

    def index(self):
        return self.random.randint(-6, 6)

    def count(self):
        return self.any(0, 1, 1, 2, 3, 5, 20)

    def value(self):
        if self.chance(0.1):
            return self.random.randbytes(self.any(100, 5000, 40000))
        return self.any("a", "b", "c", "", "7", "-3", "007", "2.5", "x\r\ny")

    def id(self):
        ms = self.ms - int(self.random.expovariate(self.any(0.3, 0.05)))
        return self.any(*[f"{ms}-0"] * 6, f"{ms}-1", ms)

    def counted_ids(self):
        ids = self.some(self.id, 5)
        return ["IDS", len(ids), ids]

    def bound(self, end):
        return self.any(end, end, self.id(), f"({self.id()}")

    def trim(self):
        rule = self.any(["MAXLEN", self.maybe("="), self.any(0, 3, 10, 30, 100, 100)], ["MINID", self.id()])
        return [rule, self.maybe(self.any(*REMOVALS), probability=0.6), self.maybe("LIMIT", 2, probability=0.03)]

    def xadd(self):
        self.ms += self.chance(0.8)
        new_id = self.any(*[f"{self.ms}-*"] * 6, f"{self.ms}-0", self.id())
        options = [self.maybe("NOMKSTREAM", probability=0.1), self.maybe(self.trim(), probability=0.05)]
        return ["XADD", self.key(STREAMS), options, new_id, self.some(lambda: [self.any("f", "body"), self.value()])]

    def stream(self):
        key, count = self.key(STREAMS), self.maybe("COUNT", self.count(), probability=0.6)
        counters = [self.maybe("ENTRIESADDED", self.any(0, 50, 5000)), self.maybe("MAXDELETEDID", self.id())]
        return self.any(
            ["XLEN", key],
            ["XRANGE", key, self.bound("-"), self.bound("+"), count],
            ["XREVRANGE", key, self.bound("+"), self.bound("-"), count],
            ["XREAD", count, "STREAMS", key, self.any(self.id(), 0, "$", "+")],
            ["XREAD", count, "STREAMS", "s1", "s2", self.id(), self.any(self.id(), "+")],
            ["XDEL", key, self.some(self.id)],
            ["XDELEX", key, self.maybe(self.any(*REMOVALS), probability=0.8), self.counted_ids()],
            self.any(["XTRIM", key, self.trim()], ["XSETID", key, self.any(self.id(), f"{self.ms}-5"), counters]),
            ["XINFO", "STREAM", key, self.maybe("FULL", count, probability=0.7)],
            ["XINFO", "GROUPS", key],
        )

    def names(self):
        return self.key(STREAMS), self.any("g1", "g1", "g2"), self.any("ann", "bob", "cy")

    def xgroup(self):
        key, group, consumer = self.names()
        start, read = self.any(0, "$", self.id()), self.maybe("ENTRIESREAD", self.any(-1, 0, 3, 1000))
        return self.any(
            *[["XGROUP", "CREATE", key, group, start, self.maybe("MKSTREAM"), read]] * 4,
            ["XGROUP", "SETID", key, group, start, read],
            ["XGROUP", "CREATECONSUMER", key, group, consumer],
            self.any(["XGROUP", "DELCONSUMER", key, group, consumer], ["XGROUP", "DESTROY", key, group]),
        )

    def group(self):
        key, group, consumer = self.names()
        count, idle = self.maybe("COUNT", self.count(), probability=0.7), self.any(0, 0, OLD_MS)
        read = ["XREADGROUP", "GROUP", group, consumer, self.maybe("NOACK", probability=0.1)]
        retries, force = self.maybe("RETRYCOUNT", self.count()), self.maybe("FORCE")
        age = self.any([], [], ["IDLE", next(self.serial) * 10 * OLD_MS], ["TIME", next(self.serial)])
        claim = [age, retries, force, self.maybe("JUSTID"), self.maybe("LASTID", self.id(), probability=0.1)]
        claimed = self.some(self.id, 5)
        if age:  # Equally idle entries are claimed in order of id by weir, and in order of arrival by Redis.
            claimed.sort(key=str)
        span = [self.bound("-"), self.bound("+"), self.count()]
        return self.any(
            *[[read, count, "STREAMS", key, ">"]] * 2,
            [read, count, "STREAMS", key, self.any(0, self.id())],
            [read, count, "STREAMS", "s1", "s2", ">", self.any(">", 0)],
            [read, count, "CLAIM", OLD_MS, "STREAMS", key, self.any(">", ">", ">", 0)],
            ["XACK", key, group, self.some(self.id, 5)],
            ["XACKDEL", key, group, self.maybe(self.any(*REMOVALS), probability=0.8), self.counted_ids()],
            ["XNACK", key, group, self.any("SILENT", "FAIL", "FATAL"), self.counted_ids(), retries, force],
            ["XCLAIM", key, group, consumer, idle, claimed, claim],
            ["XAUTOCLAIM", key, group, consumer, idle, self.bound("-"), count, self.maybe("JUSTID")],
            ["XPENDING", key, group, self.maybe(self.maybe("IDLE", idle), span, self.maybe(consumer), probability=0.7)],
            ["XINFO", "CONSUMERS", key, group],
        )

    def side(self):
        return self.any("LEFT", "RIGHT")

    def list(self):
        key, other = self.key(LISTS), self.key(LISTS)
        search = [self.maybe("RANK", self.index()), self.maybe("COUNT", self.count()), self.maybe("MAXLEN", 3)]
        return self.any(
            *[[self.any("LPUSH", "RPUSH", "RPUSH", "LPUSHX", "RPUSHX"), key, self.some(self.value, 6)]] * 4,
            [self.any("LPOP", "RPOP"), key, self.maybe(self.count())],
            ["LMPOP", 2, key, other, self.side(), self.maybe("COUNT", self.count())],
            self.any(["LMOVE", key, other, self.side(), self.side()], ["RPOPLPUSH", key, other]),
            self.any(["LLEN", key], ["LINDEX", key, self.index()]),
            [self.any("LRANGE", "LRANGE", "LTRIM"), key, self.index(), self.index()],
            ["LPOS", key, self.value(), search],
            [self.any("LSET", "LREM"), key, self.index(), self.value()],
            ["LINSERT", key, self.any("BEFORE", "AFTER"), self.value(), self.value()],
        )

    def expiry(self):
        seconds = (next(self.serial) * 7919 % 100_003 + 1) * EXPIRY_STEP
        at = self.any(self.now + seconds, self.now + seconds, 1)
        return self.any(("EX", seconds), ("PX", seconds * 1000), ("EXAT", at), ("PXAT", at * 1000))

    def string(self):
        key, other = self.key(STRINGS), self.key(STRINGS)
        options = [
            self.maybe(self.any("NX", "XX", ["IFEQ", "a"], ["IFNE", "a"])),
            self.maybe("GET"),
            self.any([], [], "KEEPTTL", self.expiry()),
        ]
        return self.any(
            *[["SET", key, self.value(), options]] * 2,
            [self.any("GET", "GET", "GETDEL", "STRLEN", "INCR", "DECR"), key],
            ["GETEX", key, self.any([], "PERSIST", self.expiry())],
            [self.any("SETNX", "GETSET", "APPEND"), key, self.value()],
            [self.any("MSET", "MSETNX"), key, self.value(), other, self.value()],
            ["MGET", key, other],
            [self.any("INCRBY", "DECRBY", "INCRBYFLOAT"), key, self.any(1, -20, "0.25", "1e3", 2**63 - 1, -(2**63))],
            self.any(["SETRANGE", key, self.index(), self.value()], ["GETRANGE", key, self.index(), self.index()]),
        )

    def bits(self):
        key, other, bit = self.key(STRINGS), self.key(STRINGS), self.any(0, 1)
        span = [self.index(), self.index(), self.maybe(self.any("BIT", "BYTE"))]
        kind, offset = self.any("u1", "u8", "i5", "u63", "i64", "i16"), self.any(0, 3, 61, "#2")
        number = self.any(1, -1, 100, -300, 2**40)
        field = self.any(["GET", kind, offset], [self.any("SET", "INCRBY"), kind, offset, number])
        overflow = self.maybe("OVERFLOW", self.any("WRAP", "SAT", "FAIL"), probability=0.6)
        lifetime = self.maybe(self.any("KEEPTTL", ["EX", 7 * EXPIRY_STEP // 2]))
        operation = self.any("AND", "OR", "XOR", "NOT", "DIFF", "DIFF1", "ANDOR", "ONE")
        return self.any(
            self.any(["SETBIT", key, self.any(0, 7, 100), bit], ["GETBIT", key, self.any(1, 7, 100)]),
            ["BITCOUNT", key, self.maybe(span, probability=0.7)],
            ["BITPOS", key, bit, span[: self.any(0, 1, 3)]],
            [self.any("BITFIELD", "BITFIELD", "BITFIELD_RO"), key, overflow, field, self.maybe(field)],
            ["BITOP", operation, key, self.some(lambda: self.key(STRINGS))],
            ["MSETEX", 2, key, self.value(), other, "a", self.maybe(self.any("NX", "XX")), lifetime],
            self.any(["DELEX", key, self.maybe(self.any("IFEQ", "IFNE"), "a", probability=0.9)], ["DIGEST", key]),
        )

    def member(self):
        return self.any("a", "b", "", "7", *[f"m{self.random.randrange(300)}"] * 4)

    def several(self, make):
        """Now and then, enough to outgrow the small forms."""
        return self.some(make, self.any(2, 3, 4, 120))

    def hash(self):
        key, field, fields = self.key(HASHES), self.member(), self.some(self.member)
        return self.any(
            [self.any("HSET", "HMSET"), key, self.several(lambda: [self.member(), self.any("a", "7", "2.5")])],
            [self.any("HSET", "HSETNX"), key, field, self.value()],
            [self.any("HGET", "HEXISTS", "HSTRLEN"), key, field],
            [self.any("HMGET", "HDEL"), key, self.several(self.member)],
            ["HGETDEL", key, "FIELDS", len(fields), fields],
            [self.any("HINCRBY", "HINCRBYFLOAT"), key, field, self.any(1, -20, "0.25", 2**63 - 1)],
            [self.any("HLEN", "HGETALL", "HKEYS", "HVALS"), key],
        )

    def set(self):
        key, keys = self.key(SETS), self.some(lambda: self.key(SETS))
        return self.any(
            [self.any("SADD", "SADD", "SREM", "SMISMEMBER"), key, self.several(self.member)],
            self.any(["SISMEMBER", key, self.member()], [self.any("SCARD", "SMEMBERS"), key]),
            ["SMOVE", key, self.key(SETS), self.member()],
            [self.any("SUNION", "SINTER", "SDIFF") + self.any("", "", "STORE"), key, keys],
            ["SINTERCARD", len(keys), keys, self.maybe("LIMIT", self.count())],
        )

    def score(self):
        return self.any(*[self.index()] * 3, *[self.random.randint(-999, 999) / 8] * 3, 2**60, "inf", "-inf")

    def zset(self):
        key, keys = self.key(ZSETS), self.some(lambda: self.key(ZSETS + SETS))
        options = [self.maybe(self.any("NX", "XX")), self.maybe(self.any("GT", "LT")), self.maybe("CH")]
        scores = [self.any("", "", "(") + str(self.score()) for _ in range(2)]
        ranks = [self.index(), self.any(self.index(), 100)]
        limit, shown = self.maybe("LIMIT", self.index(), self.index()), self.maybe("WITHSCORES", probability=0.6)
        span = [self.any(ranks, [scores, "BYSCORE", limit]), self.maybe("REV")]
        weights = self.maybe("WEIGHTS", [self.any(1, 2, "0.5") for _ in keys])
        # A sum's rounding depends on the order of its terms, unless there are two.
        rule = [weights, "AGGREGATE", self.any("MIN", "MAX", "COUNT", "SUM" if len(keys) < 3 else "MIN")]
        formula = self.any(["ZUNION", rule], ["ZINTER", rule], ["ZDIFF", []])
        return self.any(
            *[["ZADD", key, options, self.several(lambda: [self.score(), self.member()])]] * 3,
            [self.any(["ZINCRBY", key], ["ZADD", key, options, "INCR"]), self.score(), self.member()],
            [self.any("ZREM", "ZMSCORE"), key, self.several(self.member)],
            [self.any("ZRANK", "ZREVRANK"), key, self.member(), self.maybe("WITHSCORE")],
            self.any(["ZCARD", key], ["ZSCORE", key, self.member()], ["ZINTERCARD", len(keys), keys]),
            self.any(["ZRANGE", key, span, shown], ["ZREVRANGE", key, ranks, shown]),
            [self.any("ZRANGEBYSCORE", "ZREVRANGEBYSCORE"), key, scores, shown, limit],
            self.any(["ZCOUNT", key, scores], ["ZREMRANGEBYSCORE", key, scores], ["ZREMRANGEBYRANK", key, ranks]),
            [self.any("ZPOPMIN", "ZPOPMAX"), key, self.maybe(self.count())],
            ["ZMPOP", 2, key, self.key(ZSETS), self.any("MIN", "MAX"), self.maybe("COUNT", self.count())],
            [formula[0], len(keys), keys, formula[1], shown],
            self.any([formula[0] + "STORE", key, len(keys), keys, formula[1]], ["ZRANGESTORE", key, keys[0], span]),
        )

    def named(self):
        names = [self.any("-", "+", "[" + self.member(), "(" + self.member()) for _ in range(2)]
        limit = self.maybe("LIMIT", self.count(), self.index())
        return self.any(
            ["ZADD", NAMED, self.several(lambda: [0, self.member()])],
            [self.any("ZRANGEBYLEX", "ZREVRANGEBYLEX"), NAMED, names, limit],
            ["ZRANGE", NAMED, names, "BYLEX", self.maybe("REV"), limit],
            [self.any("ZLEXCOUNT", "ZLEXCOUNT", "ZREMRANGEBYLEX"), NAMED, names],
        )

    def script(self):
        """Only commands whose replies have a set order, since they come back in Lua's shapes."""
        words = flatten(self.any(self.list, self.zset, self.bits, self.xadd)())
        return ["EVAL", f"redis.setresp({self.any(2, 3)}) return redis.pcall(unpack(ARGV))", 0, words]

    def generic(self):
        key, other = self.any(*KEYS), self.any(*KEYS)
        unit, time = self.expiry()
        expire = {"EX": "EXPIRE", "PX": "PEXPIRE", "EXAT": "EXPIREAT", "PXAT": "PEXPIREAT"}[unit]
        if self.chance(0.15):
            return self.any(
                *[[self.any("DEL", "UNLINK", "RENAME", "RENAMENX"), key, other]] * 4,
                ["MOVE", key, self.any(0, 1)],
                *[["COPY", key, other, self.maybe("DB", 1), self.maybe("REPLACE")]] * 2,
                self.any(["SWAPDB", 0, 1], ["SELECT", self.any(0, 0, 1)], ["FLUSHDB"]),
            )
        return self.any(
            [self.any("EXISTS", "TOUCH", "WATCH"), key, other],
            [self.any("TYPE", "PERSIST", "TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"), key],
            [expire, key, time, self.maybe(self.any("NX", "XX", "GT", "LT"))],
            self.any(["KEYS", self.any("*", "s?", "[kl]1")], ["DBSIZE"], ["UNWATCH"]),
        )

    def blocking(self):
        """Only for transactions, in which nothing blocks."""
        key, other = self.key(LISTS), self.key(LISTS)
        stream, group, consumer = self.names()
        return self.any(
            [self.any("BLPOP", "BRPOP"), key, other, 0],
            self.any(["BLMOVE", key, other, self.side(), self.side(), 0], ["BRPOPLPUSH", key, other, "0.5"]),
            ["BLMPOP", 0, 2, key, other, self.side(), self.maybe("COUNT", self.count())],
            [self.any("BZPOPMIN", "BZPOPMAX"), self.key(ZSETS), self.key(ZSETS), 0],
            ["BZMPOP", 0, 1, self.key(ZSETS), self.any("MIN", "MAX"), self.maybe("COUNT", self.count())],
            ["XREAD", "BLOCK", 0, "STREAMS", stream, self.any("$", self.id())],
            ["XREADGROUP", "GROUP", group, consumer, "BLOCK", 0, "STREAMS", stream, ">"],
        )

    def spoil(self, words):
        at = self.random.randint(1, len(words))
        junk = self.any(*JUNK)
        if junk in SPARED.get(words[0], ()):
            return words
        return self.any(words[:at], words[:at] + words[at + 1 :], [*words[:at], junk, *words[at + 1 :]], [*words, junk])

    def command(self, in_transaction=False):
        makers = [self.xadd, self.stream, self.xgroup, self.group, self.list, self.string, self.generic, self.blocking]
        makers += [self.bits, self.hash, self.set, self.zset, self.named, self.script]
        (make,) = self.random.choices(makers, [18, 14, 5, 33, 14, 9, 9, 30 * in_transaction, 6, 9, 7, 18, 3, 6])
        words = flatten(make())
        return self.spoil(words) if self.chance(0.1) and make not in (self.named, self.script) else words

    def step(self):
        """One command, or a whole transaction."""
        if self.chance(0.97):
            return [self.command()]
        return [["MULTI"], *self.some(lambda: self.command(True), 6), [self.any(*["EXEC"] * 9, "DISCARD")]]


def flatten(words):
    return [leaf for word in words for leaf in (flatten(word) if isinstance(word, list | tuple) else [word])]
