"""Runs every snippet of the manual, and follows its links.

A page's snippets run in order, in one folder, beside a broker that stands for the reader's. A comment `=> TEXT` says
what must be printed, where `...` is anything. manual.bash names the few commands that are only checked.
"""

import contextlib
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, PATIENCE, SANITIZERS, any_offset

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(.*)\n((?s:.*?))^```\n", re.MULTILINE)
PORT = re.compile(r'(localhost:|127\.0\.0\.\d:|-p |--port |", )(\d{4,5})\b')
NOT_CODE = {"text", "mermaid"}

# What a page supposes that its reader has.
GIVEN = {
    "command.md": """
        printf '#!/bin/sh\\necho "resizing $(cat)"' >resize.sh; chmod +x resize.sh
        weir pub thumbnails cat.png; weir pub payments '{"id": "a", "cents": 5}'""",
    "inbox.md": "cmake --install",
    "security.md": "echo a-password >password.txt",
    "storage.md": 'cp -r "$ROOT/tests/fixtures/format-1" weir-data',
    "tls.md": """
        openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout privkey.pem -out fullchain.pem""",
}

# What is run in place of a page's own words: so that it ends soon, and keeps to this machine and the test's folder.
CHANGED = {
    "cluster.md": {"sleep 2": "wait; sleep 2", "@node-": "@127.0.0."},
    "command.md": {"weir work": "weir work --count 1"},
    "inbox.md": {"/tmp/inbox.db 12000000": "inbox.db 2000"},
    "security.md": {"/run/secrets/weir": "password.txt"},
    "storage.md": {"1 100    ": "1 2 "},
    "websocket.md": {"backend.py": "backend.py --port 8000 --port-offset $OFFSET"},
}

IMPORTS = f"""
import {{ createRequire }} from "node:module";
const require = createRequire("{ROOT}/tests/browser/");
globalThis.WebSocket = require("ws");
const StompJs = require("@stomp/stompjs"), mqtt = require("mqtt");
"""
FILES_AND_COMMANDS = {
    "sh": ("snippet.sh", "source ./snippet.sh"),
    "python": ("snippet.py", '"$PYTHON" snippet.py'),
    "js": ("snippet.mjs", "node snippet.mjs"),
    "ini": ("snippet.ini", 'weir serve --config snippet.ini --data "data-$OFFSET"'),
}


class PortTakenError(Exception):
    """By another test."""


def snippets(page):
    text = page.read_text()
    for old, new in CHANGED.get(page.name, {}).items():
        assert old in text
        text = text.replace(old, new)
    return [(language, code) for language, code in FENCED.findall(text) if language not in NOT_CODE]


def shell(weir, command, offset):
    """Returns all that it printed. What it leaves running is killed."""
    folder = weir.data.parent
    env = {"ROOT": ROOT, "BUILD": BUILD, "PYTHON": sys.executable, "OFFSET": offset, "HOME": folder, "no_proxy": "*"}
    env |= {"WEIR_URL": f"http://127.0.0.1:{weir.port('http')}"}
    with (folder / "output").open("w+") as output:
        process = subprocess.Popen(
            ["bash", "-c", f'source "$ROOT/tests/manual.bash"\n{command}'],
            cwd=folder,
            env=os.environ | SANITIZERS | {name: str(value) for name, value in env.items()},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(PATIENCE)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
    print(printed := (folder / "output").read_text())
    if " in use" in printed:
        raise PortTakenError
    assert status == 0
    return printed


def play(weir, language, code):
    print(code)
    name, command = FILES_AND_COMMANDS[language]
    offset = weir.offset
    if "weir serve" in code + command:  # A fresh broker, with room for an offset of its own.
        offset = 100 + any_offset() % 3000
        shutil.rmtree(weir.data.parent / "weir-data", ignore_errors=True)
    moved = PORT.sub(lambda found: f"{found[1]}{int(found[2]) + offset}", code)
    (weir.data.parent / name).write_text(IMPORTS + moved if language == "js" else moved)
    printed = shell(weir, command, offset)
    for promised in re.findall(r"(?:#|//) => (.*)", code):
        assert re.search(".*".join(map(re.escape, promised.split("..."))), printed), promised


def read(weir, page):
    shell(weir, GIVEN.get(page.name, ""), weir.offset)
    for (language, code), (_, following) in itertools.pairwise([*snippets(page), ("", "")]):
        if language == "c":  # The next snippet builds and runs it.
            (name,) = re.findall(r"^cc (\w+\.c) ", following, re.MULTILINE)
            (weir.data.parent / name).write_text(code)
        else:
            play(weir, language, code)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_the_snippets_do_what_they_say(new_weir, page):
    for _ in range(10):
        with contextlib.suppress(PortTakenError):
            return read(new_weir().start(), page)
    raise AssertionError("no free ports")


def test_no_snippet_escapes_by_being_indented():
    prose = [(page.name, FENCED.sub("", page.read_text())) for page in PAGES]
    assert [
        (name, line) for name, text in prose for line in re.findall(r"(?m)^(?:\n(?: {4}|\t)| *```|~~~).*", text)
    ] == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
