"""Redis clients: redis-py, and a bare one for when bytes and their timing matter."""

import redis
from harness import PATIENCE, until
from redis.backoff import NoBackoff
from redis.retry import Retry
from sockets import Stream

NULL, NULL_ARRAY = "$-1", "*-1"  # Of RESP2. RESP3's null is None.


class Error(str):
    pass


class Push(list):
    pass


def encode(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


class Wire(Stream):
    """Bulk strings come back as bytes, and simple ones as str."""

    def __init__(self, port, protocol=2):
        super().__init__(port)
        if protocol != 2:
            assert self.call("HELLO", protocol)[b"proto"] == protocol

    def send(self, *commands):
        """Each command is a list of words, or a string of them."""
        self.write(b"".join(encode(*(each.split() if isinstance(each, str) else each)) for each in commands))

    def call(self, line, *more):
        self.send([*line.split(), *more])
        return self.read()

    def calls(self, *commands):
        self.send(*commands)
        return self.reads(len(commands))

    def read(self):
        while (end := self.input.find(b"\r\n")) < 0:
            self.receive()
        line = self.take(end + 2)[:-2].decode("latin-1")
        kind, rest = line[0], line[1:]
        if line in (NULL, NULL_ARRAY):
            return line
        match kind:
            case "+":
                return rest
            case "-":
                return Error(rest)
            case ":":
                return int(rest)
            case "," | "#" | "(":
                return line
            case "_":
                return None
            case "$" | "=":
                return self.take(int(rest) + 2)[:-2]
            case "*" | "~":
                return self.reads(int(rest))
            case ">":
                return Push(self.reads(int(rest)))
            case "%":
                return dict(self.reads(2) for _ in range(int(rest)))
        raise AssertionError(f"not RESP: {line!r}")


def wire(weir, protocol=2):
    return weir.own(Wire(weir.port("redis"), protocol))


def client(weir, **options):
    """Without retries, which would hide a dropped connection."""
    options = {"decode_responses": True, "socket_timeout": PATIENCE, "retry": Retry(NoBackoff(), 0)} | options
    return weir.own(redis.Redis("127.0.0.1", weir.port("redis"), **options))


def blocked(weir, command, protocol=2):
    """A new connection that is waiting in `command`."""
    waiter, observer = wire(weir, protocol), wire(weir)
    number = waiter.call("CLIENT ID")
    waiter.send(command)
    until(lambda: b" flags=b " in observer.call("CLIENT LIST ID", number))
    observer.close()
    return waiter


def silent(weir, *wires):
    """Whether nothing has come to `wires`, though the broker has had several turns in which to send it."""
    observer = wire(weir)
    for _ in range(5):
        assert observer.call("PING") == "PONG"
    observer.close()
    return not any(each.has_input() for each in wires)


def ids(entries):
    return [entry[0] for entry in entries]


def body(number, size):
    return f"{number:08}".ljust(size, "abcdefg"[number % 7])


def fill(r, stream, count, size, first=1):
    """Adds the entries N-0, each with its own body."""
    pipeline = r.pipeline(transaction=False)
    for number in range(first, first + count):
        pipeline.xadd(stream, {"body": body(number, size)}, f"{number}-0")
    pipeline.execute()


def filled(count, size, first=1):
    return [(f"{number}-0", {"body": body(number, size)}) for number in range(first, first + count)]


def await_packed(weir):
    """Waits until a quiet broker with a small store.checkpoint_size has only packs left to hold the bodies."""

    def packed():
        try:
            return not any(b"body" in path.read_bytes() for path in weir.files("journal-*"))
        except FileNotFoundError:  # The broker removed one meanwhile.
            return False

    until(packed)
