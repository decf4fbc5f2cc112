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

import amqp_rows
import cluster_rows
import keyspace_rows
import mqtt_rows
import pulsar_rows
import rows
import stomp_rows
import tls_rows
import websocket_rows
from rows import RATE, Measure, Row, Settings
from servers import ACTIVEMQ, MOSQUITTO_PATH, RABBITMQ, REDIS, WEIR, BenchError, Kind, fresh_server

SPEED = rows.SPEED | amqp_rows.SPEED | pulsar_rows.SPEED | stomp_rows.SPEED | mqtt_rows.SPEED
SPEED |= tls_rows.SPEED | websocket_rows.SPEED
SPEED |= keyspace_rows.SPEED | cluster_rows.SPEED
STORAGE = rows.STORAGE | amqp_rows.STORAGE | stomp_rows.STORAGE
STORAGE |= keyspace_rows.STORAGE | cluster_rows.STORAGE
ROWS = SPEED | STORAGE

Samples = dict[tuple[str, str], list[float]]  # By label and unit.


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(values: list[float], unit: str) -> str:
    """The median, and how far the rounds lay apart: a wide spread means that the machine was busy."""
    median = statistics.median(values)
    spread = f" ±{(max(values) - min(values)) / median / 2:.0%}" if len(values) > 1 and median else ""
    return f"{shown(median)} {unit}".strip() + spread


def sample(sides: list[tuple[Kind, Measure]], settings: Settings, rounds: int, *, tls: bool) -> list[Samples]:
    samples: list[Samples] = [defaultdict(list) for _ in sides]
    turns = list(zip(sides, samples, strict=True))
    for number in range(rounds):
        for (kind, measure), found in reversed(turns) if number % 2 else turns:  # So that neither always goes first.
            try:
                with fresh_server(kind, tls=tls) as server:
                    for figure in measure(server, settings):
                        found[figure.label, figure.unit].append(figure.value)
            except (BenchError, OSError) as error:
                raise BenchError(f"{kind.name}: {error}") from error
    return samples


def lines(row: Row, settings: Settings, rounds: int) -> Iterator[list[str]]:
    sides, other_name = [(row.own, row.measure)], ""
    if row.baseline:
        sides.append((WEIR, row.baseline.measure))
        other_name = f"weir's own {row.baseline.name}"
    elif row.peer and row.peer.installed() and row.peer_fits(settings):
        sides.append((row.peer, row.measure))
        other_name = row.peer.name
    own, *others = sample(sides, settings, rounds, tls=row.tls)
    other = others[0] if others else {}
    for (label, unit), ours in own.items():
        if theirs := next(iter(other.values())) if row.baseline else other.get((label, unit)):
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
    if any(ROWS[name].baseline for name in names):
        print("No Pulsar server is measured: a Pulsar row's ratio is to another row of weir's own, in the same run.")
    for program, found in (
        ("redis-server", REDIS),
        ("rabbitmq-server", RABBITMQ.installed()),
        ("activemq", ACTIVEMQ.installed()),
        ("mosquitto", MOSQUITTO_PATH),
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
