"""WebSocket from pages in Chromium."""

import functools
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from certificates import Authority
from chromium import in_chromium
from harness import any_offset


def test_stompjs_and_mqtt_js(unstarted, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        allowed, foreign = (f"http://{host}:{site.server_port}" for host in ("localhost", "127.0.0.1"))
        weir = unstarted.start(f"http.origins={allowed}", *Authority(tmp_path, "authority").issue("broker").settings)
        brokers = [f"ws://127.0.0.1:{weir.port('http')}", f"wss://localhost:{weir.port('http+tls')}"]
        try:
            in_chromium("clients.js", allowed=allowed, foreign=foreign, brokers=brokers)
        finally:
            site.shutdown()


def test_the_chat_example(unstarted):
    port = 20000 + any_offset()
    weir = unstarted.start(f"http.origins=http://localhost:{port}")
    backend = Path(__file__).parent.parent / "examples/chat/backend.py"
    command = [sys.executable, backend, f"--port={port}", f"--port-offset={weir.offset}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            in_chromium("chat.js", url=process.stdout.readline().split()[-1])
        finally:
            process.terminate()
