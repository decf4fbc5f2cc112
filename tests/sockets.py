"""What the bare clients of all protocols share."""

import select
import socket

from harness import PATIENCE


class Stream:
    """Each protocol adds `read`, which takes one frame."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = bytearray()

    def close(self):
        self.socket.close()

    def write(self, data):
        self.socket.sendall(data)
        return self

    def receive(self):
        data = self.socket.recv(1 << 16)
        if not data:
            raise ConnectionError("closed by the server")
        self.input += data

    def take(self, count):
        while len(self.input) < count:
            self.receive()
        data = bytes(self.input[:count])
        del self.input[:count]
        return data

    def reads(self, count):
        return [self.read() for _ in range(count)]

    def rest(self):
        """All that comes until the server closes the connection."""
        try:
            while True:
                self.receive()
        except ConnectionError:
            return self.take(len(self.input))

    def has_input(self):
        return bool(self.input or select.select([self.socket], [], [], 0)[0])
