"""A chat whose rooms are channels. Browsers use STOMP over WebSocket, and this backend a Redis client.

    build/weir serve --set http.origins=http://localhost:8000
    build/python/bin/python examples/chat/backend.py

It serves the page, listens to every room, and answers whoever says /roll.
"""

import argparse
import json
import random
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import redis


class Page(SimpleHTTPRequestHandler):
    broker_port: int

    def do_GET(self) -> None:
        if self.path != "/broker":
            return super().do_GET()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"ws://127.0.0.1:{self.broker_port}/ws".encode())
        return None


def answer(said: bytes) -> str | None:
    try:
        match json.loads(said):
            case {"name": str(name), "text": "/roll"}:
                return json.dumps({"name": "backend", "text": f"{name} rolls a {random.randint(1, 6)}"})
    except ValueError:  # Any client may publish anything to a room.
        pass
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8000, help="of the page")
    parser.add_argument("--port-offset", type=int, default=0, help="as given to weir")
    arguments = parser.parse_args()

    broker = redis.Redis("127.0.0.1", 6379 + arguments.port_offset)
    rooms = broker.pubsub(ignore_subscribe_messages=True)  # type: ignore[no-untyped-call, unused-ignore]
    rooms.psubscribe("chat.*")

    Page.broker_port = 8080 + arguments.port_offset
    site = ThreadingHTTPServer(("127.0.0.1", arguments.port), partial(Page, directory=str(Path(__file__).parent)))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    print(f"Open http://localhost:{arguments.port}", flush=True)

    for message in rooms.listen():
        if reply := answer(message["data"]):
            broker.publish(message["channel"], reply)


if __name__ == "__main__":
    main()
