"""A pytest plugin that turns what each test's brokers receive, store and are set to into inputs for the fuzzers.

    PYTHONPATH=tests/fuzz build/python/bin/python -m pytest -p record tests/test_stomp_queues.py

They go to build/fuzz/corpus, where scripts/fuzz finds them. fuzz.h describes their form."""

import hashlib
import struct
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent.parent
sys.path.insert(0, str(TESTS))

from harness import BUILD, PORTS, Weir  # noqa: E402

CORPUS = TESTS.parent / "build/fuzz/corpus"
INPUT_MAX = 4096
CLIENTS = 8
GO_ON, HANG_UP, WAIT_BRIEFLY, WAIT_LONG, CHECKPOINT, RESTART = (action << 3 for action in range(6))
CROSSING = ["redis", "amqp", "pulsar", "stomp", "mqtt", "http"]
FRAME_HEAD = struct.Struct("<4sHHIIQQQQQ")


def save(target, steps):
    data = b""
    for content, control in steps:
        if len(data) + len(content) + 3 > INPUT_MAX:
            break
        data += content + b"\xfe\xed" + bytes([control])
    if data:
        (CORPUS / target).mkdir(parents=True, exist_ok=True)
        (CORPUS / target / hashlib.sha1(data).hexdigest()).write_bytes(data)


def receipts(weir):
    """Each is a kind of connection, a client, the bytes that it sent, and what came next."""
    kinds, found = {}, []
    for path, offset in weir.recordings:
        names = {port + offset: name for name, port in PORTS.items()}
        data, at, last_ms = path.read_bytes() if path.exists() else b"", 0, None
        while at + 16 <= len(data) and len(found) < 1000:
            own, client, ms, size = struct.unpack_from("<4I", data, at)
            content, at = data[at + 16 : at + 16 + size], at + 16 + size
            if last_ms and ms - last_ms > 100 and found[-1][3] == GO_ON:
                found[-1][3] = WAIT_BRIEFLY
            if client not in kinds and content.startswith((b"GET /ws", b"GET /mqtt")):
                kinds[client] = "ws+" + ("stomp" if content.startswith(b"GET /ws") else "mqtt")
            elif own in names:
                found.append([kinds.setdefault(client, names[own]), client, content, GO_ON if size else HANG_UP])
                last_ms = ms
        if found:
            found[-1][3] = RESTART
    return found


def conversation(found, kinds):
    """The steps for a target whose clients take `kinds` in rotation."""
    slots = {}
    for kind, client, content, action in found:
        if kind in kinds:
            own, known = range(kinds.index(kind), CLIENTS, len(kinds)), slots.setdefault(kind, {})
            slot = known.setdefault(client, own[len(known) % len(own)])
            if kind == "network" and content.startswith(b"weir link") and len(content) > 48:
                yield content[:48], slot
                content = content[48:]
            yield content, slot | action


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def frames(folder):
    for path in sorted(folder.glob("*"), reverse=True):
        name, _, number = path.name.partition("-")
        if name not in (kinds := ["state", "journal", "pack"]):
            continue
        data, at, last = path.read_bytes(), 0, None
        while (at := data.find(b"weir\1\0", at)) >= 0 and at + FRAME_HEAD.size <= len(data):
            _, _, kind, _, _, length, salt, index, _, synced = FRAME_HEAD.unpack_from(data, at)
            at += FRAME_HEAD.size + length
            words = int(number or 0), kind, salt if name == "pack" else 1, index, synced
            if words != last:
                yield b"".join(map(varint, words)) + data[at - length : at], kinds.index(name)
            last = words


def harvest(weir):
    found = receipts(weir)
    kinds = {kind for kind, *_ in found}
    for kind in kinds & {*CROSSING}:
        save(kind, conversation(found, [kind]))
    if len(kinds & {*CROSSING}) > 1:
        save("crossing", conversation(found, CROSSING))
    if "network" in kinds:
        save("link", conversation(found, ["network", "stomp"]))
    save("websocket", conversation(found, ["ws+stomp", "ws+mqtt"]))
    if weir.data.is_dir() and weir.disk_bytes() < 4 << 20:
        packed = weir.data.with_name("packed")  # A salvage moves everything from the journal to the state and packs.
        subprocess.run([BUILD / "weir", "check", weir.data, "--salvage", packed], capture_output=True)
        save("store", frames(weir.data))
        save("store", frames(packed))
    if lines := [word.removeprefix("--set=") + "\n" for word in weir.options if word.startswith("--set=")]:
        text = "".join("[{}]\n{}".format(*line.partition(".")[::2]) for line in lines).encode()
        (CORPUS / "settings").mkdir(parents=True, exist_ok=True)
        (CORPUS / "settings" / hashlib.sha1(text).hexdigest()).write_bytes(text)


def pytest_configure():
    start, close = Weir.start, Weir.close

    def start_recording(weir, *options):
        weir.recordings = getattr(weir, "recordings", [])
        path = weir.data.with_name(f"recording-{len(weir.recordings)}")
        weir.env = {"LD_PRELOAD": str(BUILD / "tests/fuzz/librecorder.so"), **weir.env, "RECORDING": str(path)}
        start(weir, *options)
        weir.recordings.append((path, weir.offset))
        return weir

    def close_and_harvest(weir):
        close(weir)
        if getattr(weir, "recordings", None):
            harvest(weir)

    Weir.start, Weir.close = start_recording, close_and_harvest
