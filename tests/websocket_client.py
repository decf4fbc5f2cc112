"""A bare WebSocket client, which shows each frame as it came."""

import os
import struct

from sockets import Stream

MORE, TEXT, BINARY, CLOSE, PING, PONG, LAST = 0, 1, 2, 8, 9, 10, 0x80
CONNECT = b"CONNECT\naccept-version:1.2\nhost:/\n\n\0"
UPGRADE = {
    "Host": "localhost",
    "Upgrade": "WebSocket",
    "Connection": "keep-alive, Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


def frame(first, payload=b""):
    size, mask = len(payload), os.urandom(4)
    if size < 126:
        head = struct.pack("BB", first, 0x80 | size)
    else:
        head = struct.pack(">BBH", first, 0xFE, size) if size < 1 << 16 else struct.pack(">BBQ", first, 0xFF, size)
    return head + mask + (int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)


def send_frame(queue, body, extra=b""):
    return b"SEND\ndestination:%s\ncontent-length:%d\n%s\n%s\0" % (queue, len(body), extra, body)


class Socket(Stream):
    def __init__(self, weir, path="/ws", headers=None, early=b"", context=None):
        super().__init__(weir.port("http+tls" if context else "http"))
        weir.own(self)
        if context:
            self.socket = context.wrap_socket(self.socket, server_hostname="localhost")
        lines = "".join(f"{name}: {value}\r\n" for name, value in (UPGRADE | (headers or {})).items() if value)
        self.write(f"GET {path} HTTP/1.1\r\n{lines}\r\n".encode() + early)
        while b"\r\n\r\n" not in self.input:
            self.receive()
        status, *lines = self.take(self.input.index(b"\r\n\r\n") + 4).decode().strip().split("\r\n")
        self.status, self.headers = int(status.split()[1]), dict(line.split(": ", 1) for line in lines)

    def read(self):
        first, size = self.take(2)
        assert first & 0xF0 == LAST
        return first & 0xF, self.take(size if size < 126 else int.from_bytes(self.take(2 if size == 126 else 8)))

    def say(self, data, kind=TEXT):
        self.write(frame(LAST | kind, data))

    def connect(self):
        self.say(CONNECT)
        assert self.read()[1].startswith(b"CONNECTED\n")
        return self

    def close_code(self):
        kind, payload = self.read()
        assert (kind, self.rest()) == (CLOSE, b"")
        return int.from_bytes(payload[:2])
