"""Measures weir, beside the peers that are installed, and prints the medians as a Markdown table."""

import argparse
import math
import os
import shutil
import signal
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import access_rows
import amqp_rows
import cli_rows
import cluster_rows
import keyspace_rows
import library_rows
import link_rows
import mqtt_rows
import pulsar_rows
import rows
import stomp_rows
import tls_rows
import websocket_rows
from library_rows import ProgramRow, Run
from rows import RATE, Figure, Measure, Row, Settings
from servers import ACTIVEMQ, MOSQUITTO_PATH, RABBITMQ, REDIS, WEIR, BenchError, Kind, fresh_server

SPEED: dict[str, Row | ProgramRow] = {
    **rows.SPEED,
    **amqp_rows.SPEED,
    **pulsar_rows.SPEED,
    **stomp_rows.SPEED,
    **mqtt_rows.SPEED,
    **tls_rows.SPEED,
    **websocket_rows.SPEED,
    **keyspace_rows.SPEED,
    **library_rows.SPEED,
    **cluster_rows.SPEED,
    **cli_rows.SPEED,
    **link_rows.SPEED,
    **access_rows.SPEED,
}
STORAGE: dict[str, Row | ProgramRow] = {
    **rows.STORAGE,
    **amqp_rows.STORAGE,
    **stomp_rows.STORAGE,
    **keyspace_rows.STORAGE,
    **library_rows.STORAGE,
    **cluster_rows.STORAGE,
}
ROWS = SPEED | STORAGE

Samples = dict[tuple[str, str], list[float]]  # By label and unit.


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(values: list[float], unit: str) -> str:
    """The median, and how far the rounds lay apart: a wide spread means that the machine was busy."""
    median = statistics.median(values)
    spread = f" ±{(max(values) - min(values)) / median / 2:.0%}" if len(values) > 1 and median else ""
    return f"{shown(median)} {unit}".strip() + spread


def served(kind: Kind, measure: Measure, *, tls: bool) -> Run:
    def run(settings: Settings) -> Iterator[Figure]:
        with fresh_server(kind, tls=tls) as server:
            yield from measure(server, settings)

    return run


def has_baseline(row: Row | ProgramRow) -> bool:
    return isinstance(row, Row) and row.baseline is not None


def sides_of(row: Row | ProgramRow, settings: Settings) -> dict[str, Run]:
    """By name: weir, and then what it is compared with, if anything."""
    if isinstance(row, ProgramRow):
        return {WEIR.name: row.run} | ({row.peer_name: row.peer} if row.peer else {})
    sides = {WEIR.name: served(row.own, row.measure, tls=row.tls)}
    if row.baseline:
        sides[f"weir's own {row.baseline.name}"] = served(WEIR, row.baseline.measure, tls=row.tls)
    elif row.peer and row.peer.installed() and row.peer_fits(settings):
        sides[row.peer.name] = served(row.peer, row.measure, tls=row.tls)
    return sides


def sample(sides: dict[str, Run], settings: Settings, rounds: int) -> dict[str, Samples]:
    samples: dict[str, Samples] = {name: defaultdict(list) for name in sides}
    for number in range(rounds):
        for name in reversed(sides) if number % 2 else sides:  # So that neither always goes first.
            try:
                for figure in sides[name](settings):
                    samples[name][figure.label, figure.unit].append(figure.value)
            except (BenchError, OSError) as error:
                raise BenchError(f"{name}: {error}") from error
    return samples


def lines(row: Row | ProgramRow, settings: Settings, rounds: int) -> Iterator[list[str]]:
    samples = sample(sides_of(row, settings), settings, rounds)
    own = samples.pop(WEIR.name)
    other_name, other = samples.popitem() if samples else ("", {})
    for (label, unit), ours in own.items():
        if theirs := next(iter(other.values())) if has_baseline(row) else other.get((label, unit)):
            ratio = statistics.median(ours) / statistics.median(theirs)
            lead = ratio if unit == RATE else 1 / ratio
            yield [label, cell(ours, unit), cell(theirs, unit), f"{shown(lead)}x", other_name]
        else:
            yield [label, cell(ours, unit), "", "", ""]


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def rabbitmq_path(folder: str) -> str:
    path = os.pathsep.join(str(Path(folder, below).resolve()) for below in ("bin", "sbin", "."))
    if not shutil.which("rabbitmq-server", path=path):
        raise argparse.ArgumentTypeError(f"no rabbitmq-server is in {folder}, or in its bin or sbin")
    return path


def parse_arguments() -> argparse.Namespace:
    listing = f"speed rows: {' '.join(SPEED)}\nstorage rows: {' '.join(STORAGE)}"
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="what to measure (all speed rows)")
    parser.add_argument("--storage", action="store_true", help="the storage rows, which write tens of GiB")
    parser.add_argument("--size", type=int, default=128, help="bytes in a message (128)")
    parser.add_argument("--seconds", type=positive, default=1, help="length of a timed run (1)")
    parser.add_argument("--rounds", type=int, help="runs on each server (5, or 1 for a storage row)")
    parser.add_argument("--scale", type=positive, default=1, help="multiplies the storage rows' backlogs (1)")
    parser.add_argument("--rabbitmq", type=rabbitmq_path, metavar="DIR", help="where RabbitMQ is, if not on PATH")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}\n{listing}")
    if arguments.size < 0 or (arguments.rounds is not None and arguments.rounds < 1):
        parser.error("--size cannot be negative, and --rounds must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.rabbitmq:
        os.environ["PATH"] = os.pathsep.join([arguments.rabbitmq, *os.get_exec_path()])
    settings = Settings(arguments.size, arguments.seconds, arguments.scale)
    names = dict.fromkeys([*arguments.rows, *(STORAGE if arguments.storage else [])]) or SPEED
    print(f"{settings.size}-byte messages; weir has its default settings, and syncs before it acknowledges.")
    print("A ratio above 1 is in weir's favour.")
    if any(has_baseline(ROWS[name]) and "pulsar" in name for name in names):
        print("No Pulsar server is measured: a Pulsar row's ratio is to another row of weir's own, in the same run.")
    for program, found in (
        ("redis-server", REDIS),
        ("rabbitmq-server", RABBITMQ.installed()),
        ("activemq", ACTIVEMQ.installed()),
        ("mosquitto", MOSQUITTO_PATH),
        ("javac", library_rows.JAVAC),
    ):
        if not found:
            print(f"No {program} was found to compare with.")
    print("\n| Row | Measure | weir | Peer | Ratio | Which peer |\n|---|---|--:|--:|--:|---|", flush=True)
    status = 0
    for name in names:
        try:
            table = list(lines(ROWS[name], settings, arguments.rounds or (1 if name in STORAGE else 5)))
        except BenchError as error:
            table, status = [["FAILED: " + " ".join(str(error).split()), "", "", "", ""]], 1
        for cells in table:
            print("|", " | ".join([name, *cells]), "|", flush=True)
    return status


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding removes the data folders.
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
