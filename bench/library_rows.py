"""The rows for the library and the inbox, which run programs of their own instead of a server."""

import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rows import RATE, Figure, Settings
from servers import BUILD, DATA, BenchError, die_with_parent

JAVAC = shutil.which("javac")  # Running a source file takes a JDK.

Run = Callable[[Settings], Iterator[Figure]]


@dataclass(frozen=True)
class ProgramRow:
    run: Run
    peer: Run | None = None
    peer_name: str = ""


def output(*command: object) -> str:
    """Of a command that runs in an empty folder."""
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        words = [str(word) for word in command]
        done = subprocess.run(
            words, cwd=folder, capture_output=True, text=True, check=False, preexec_fn=die_with_parent
        )
    if done.returncode:
        raise BenchError(done.stderr or f"{words[0]} ended with {done.returncode}")
    return done.stdout


def time_choice(program: subprocess.Popen[str], count: int) -> float:
    """From choosing to publish that many to the last line of the report."""
    start = time.monotonic()
    print(1, count, sep="\n", file=program.stdin, flush=True)
    if "topic-mod-4 remaining 0\n" not in (program.stdout or ()):
        raise BenchError("the program ended without its report")
    return time.monotonic() - start


def numbers(*command: str | Path) -> Run:
    def run(settings: Settings) -> Iterator[Figure]:
        count, pipe = max(1, 5000 * settings.time_ms), subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, preexec_fn=die_with_parent) as program:
            time_choice(program, count // 2)  # So that Java has started, and has compiled its loops.
            rate = count / time_choice(program, count)
            program.communicate("0\n")
        yield Figure("examples/numbers.c: 5 topics, 10 threads, a call a message", rate, RATE)

    return run


def library(label: str, folder: str, *, publishers: int = 1, batch: int = 1, keyed: bool = False) -> ProgramRow:
    def run(settings: Settings) -> Iterator[Figure]:
        arguments = [folder, settings.time_ms, settings.size, publishers, batch, *["key"] * keyed]
        rate = float(output(BUILD / "bench/library_bench", *arguments))
        yield Figure(f"publish, fetch and ack {label}", rate, RATE)

    return ProgramRow(run)


def inbox_rate(kind: str, events: int) -> float:
    """Of the last million, or what there is of it."""
    return float(re.findall(r"(\d+) events/s", output(BUILD / "bench/inbox_bench", kind, "inbox.db", events))[-1])


def new_inbox(kind: str) -> Run:
    def run(settings: Settings) -> Iterator[Figure]:
        yield Figure("a new inbox, in batches of 1,000", inbox_rate(kind, 200 * settings.time_ms), RATE)

    return run


def old_inbox(settings: Settings) -> Iterator[Figure]:
    millions = settings.scaled(10)
    label = f"an inbox with {millions} million ids, in batches of 1,000 (the target is 100,000)"
    yield Figure(label, inbox_rate("weir", (millions + 1) * 10**6), RATE)


SPEED = {
    "numbers": ProgramRow(
        numbers(BUILD / "examples/numbers", "--quiet"),
        numbers("java", Path(__file__).with_name("Numbers.java")) if JAVAC else None,
        "Java, LinkedBlockingQueue",
    ),
    "library-memory": library("in memory", "-"),
    "library-keyed": library("in memory, with a key", "-", keyed=True),
    "library-disk": library("on disk, one at a time", "data"),
    "library-disk-16": library("on disk, from 16 threads", "data", publishers=16),
    "library-disk-batch": library("on disk, in batches of 1,000", "data", batch=1000),
    "inbox": ProgramRow(new_inbox("weir"), new_inbox("plain"), "a SQLite table keyed by the id"),
}

STORAGE = {"inbox-history": ProgramRow(old_inbox)}
