"""A bare STOMP client, which shows each frame as it came."""

import re
from typing import NamedTuple

from sockets import Stream

ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", ":": "\\c"}
UNESCAPES = {escape: character for character, escape in ESCAPES.items()}


class Frame(NamedTuple):
    command: str
    headers: dict
    body: bytes

    def __getitem__(self, name):
        return self.headers[name]


class Stomp(Stream):
    """Keyword arguments are headers, with `__` for a dot and `_` for a hyphen."""

    def __init__(self, port):
        super().__init__(port)
        self.version = "1.0"
        self.messages = []

    def encode(self, command, body=b"", headers=(), **named):
        body = body if isinstance(body, bytes) else str(body).encode()
        lines = {name.replace("__", ".").replace("_", "-"): value for name, value in named.items()} | dict(headers)
        if body:
            lines.setdefault("content-length", len(body))
        table = str.maketrans({} if self.version == "1.0" else ESCAPES)
        head = "".join(f"{name.translate(table)}:{str(value).translate(table)}\n" for name, value in lines.items())
        return f"{command}\n{head}\n".encode() + body + b"\0"

    def post(self, command, body=b"", headers=(), **named):
        self.write(self.encode(command, body, headers, **named))

    def take_until(self, end):
        while (at := self.input.find(end)) < 0:
            self.receive()
        return self.take(at + len(end))[:at]

    def unescape(self, text):
        return text if self.version == "1.0" else re.sub(r"\\.", lambda found: UNESCAPES[found[0]], text)

    def read(self):
        while not (command := self.take_until(b"\n")):
            pass
        headers = {}
        while line := self.take_until(b"\n").decode():
            name, value = map(self.unescape, line.split(":", 1))
            assert name not in headers
            headers[name] = value
        body = self.take(int(headers.get("content-length", 0)))
        assert self.take(1) == b"\0"
        return Frame(command.decode(), headers, body)

    def answer(self, command, body=b"", headers=(), **named):
        """The frame that answers this one. Messages that come first are kept."""
        self.post(command, body, headers, receipt="asked", **named)
        while (frame := self.read()).command == "MESSAGE":
            self.messages.append(frame)
        assert frame.headers.get("receipt-id") == "asked", frame
        return frame

    def do(self, command, body=b"", headers=(), **named):
        frame = self.answer(command, body, headers, **named)
        assert frame.command == "RECEIPT", frame
        return self

    def refusal(self, command, body=b"", headers=(), **named):
        frame = self.answer(command, body, headers, **named)
        assert frame.command == "ERROR"
        assert frame.body.decode() == frame["message"]
        return frame["message"]

    def send(self, destination, *bodies, **headers):
        self.write(b"".join(self.encode("SEND", body, destination=destination, **headers) for body in bodies[:-1]))
        return self.do("SEND", bodies[-1], destination=destination, **headers)

    def subscribe(self, destination, id="s", **headers):
        return self.do("SUBSCRIBE", destination=destination, id=id, **headers)

    def ack(self, message, command="ACK", **headers):
        return self.do(command, id=message["ack"], **headers)

    def nack(self, message, **headers):
        return self.ack(message, "NACK", **headers)

    def message(self):
        frame = self.messages.pop(0) if self.messages else self.read()
        assert frame.command == "MESSAGE", frame
        return frame

    def bodies(self, count):
        return [self.message().body.decode() for _ in range(count)]

    def arrived(self):
        """All that the broker has for it now. Deliveries follow the frame that caused them, so it asks twice."""
        self.do("BEGIN", transaction="sync").do("ABORT", transaction="sync")
        messages, self.messages = self.messages, []
        return messages

    def leave(self):
        self.do("DISCONNECT")
        assert self.rest().strip() == b""


def unconnected(weir):
    return weir.own(Stomp(weir.port("stomp")))


def stomp(weir, version="1.2", **headers):
    client = unconnected(weir)
    client.post("CONNECT", accept_version=version, **headers)
    client.connected = client.read()
    assert client.connected.command == "CONNECTED", client.connected
    client.version = client.connected["version"]
    return client


def texts(messages):
    return [message.body.decode() for message in messages]


def numbers(*bounds):
    return [str(number) for number in range(*bounds)]
