"""The rows for the weir command, through real pipes. The peer is redis-cli on a list, as a shell user would have it."""

import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from rows import RATE, Figure, Row, Settings
from servers import BUILD, DURABLE, HTTP_SHIFT, REDIS, WEIR, BenchError, Server, die_with_parent

LINES_PER_SECOND = 500_000  # Of the settings' seconds: how much input there is.
POPPED = 10_000


def seconds_for(server: Server, pipeline: str, count: int | None = None) -> float:
    """Runs it in the server's folder. With `count`, it must print that."""
    command = ["bash", "-o", "pipefail", "-c", pipeline]
    began = time.monotonic()
    result = subprocess.run(command, cwd=server.folder, capture_output=True, text=True, preexec_fn=die_with_parent)
    seconds = time.monotonic() - began
    if result.returncode or (count is not None and int(result.stdout) != count):
        raise BenchError(f"{pipeline}: {result.stderr or result.stdout}")
    return seconds


def weir(server: Server, words: str) -> str:
    return f"{shlex.quote(str(BUILD / 'weir'))} {words} --url 127.0.0.1:{server.port + HTTP_SHIFT}"


def write_lines(server: Server, settings: Settings, start: str = "") -> int:
    count = POPPED * max(1, round(LINES_PER_SECOND * settings.seconds * min(1, 100 / settings.size) / POPPED))
    with (server.folder / "lines").open("w") as file:
        file.writelines(f"{start}{number:0{settings.size}}\n" for number in range(count))
    return count


def pipes(server: Server, settings: Settings) -> Iterator[Figure]:
    if server.kind is WEIR:
        count = write_lines(server, settings)
        pub, sub = weir(server, "pub q"), weir(server, f"sub q --count {count}")
    else:
        count = write_lines(server, settings, "RPUSH q ")
        client = f"{shlex.quote(str(Path(str(REDIS)).with_name('redis-cli')))} -p {server.port}"
        pub, sub = f"{client} --pipe", f"{client} -r {count // POPPED} LPOP q {POPPED}"
    yield Figure("lines from a pipe", count / seconds_for(server, f"cat lines | {pub}"), RATE)
    yield Figure("lines to a pipe", count / seconds_for(server, f"{sub} | wc -l", count), RATE)


def work(server: Server, settings: Settings) -> Iterator[Figure]:
    count = write_lines(server, settings) // 5
    seconds_for(server, f"{weir(server, 'pub q')} <lines")
    sql = "--inbox inbox.db --schema 'CREATE TABLE done(body)' --sql 'INSERT INTO done VALUES (:body)'"
    worker = weir(server, f"work q --count {count} {sql}")
    yield Figure("SQL, exactly once", count / seconds_for(server, f"{worker} 2>&1 | grep -c ^ACK", count), RATE)
    count //= 100
    worker = weir(server, f"work q --count {count} --concurrency 4") + " -- true"
    yield Figure("a process for each", count / seconds_for(server, f"{worker} 2>&1 | grep -c ^ACK", count), RATE)


SPEED = {"cli-pipes": Row(pipes, DURABLE), "cli-work": Row(work, None)}
