"""Measures weir, beside the peers that are installed, and prints the medians as a Markdown table."""

import argparse
import fnmatch
import math
import os
import shutil
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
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
from results import TABLE_HEAD, Result, ranked, save
from rows import Figure, Measure, Row, Settings
from servers import (
    ACTIVEMQ,
    MOSQUITTO_PATH,
    RABBITMQ,
    REDIS,
    WEIR,
    BenchError,
    Keeper,
    Kind,
    allow_many_files,
    fresh_server,
)
from wide_rows import WIDE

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
ROWS = SPEED | STORAGE | WIDE

Samples = dict[tuple[str, str], list[Figure]]  # By label and unit.


def served(kind: Kind, measure: Measure, *, tls: bool) -> Run:
    def run(settings: Settings) -> Iterator[Figure]:
        with fresh_server(kind, tls=tls) as server:
            yield from measure(server, settings)

    return run


class Bench:
    def __init__(self, settings: Settings, keeper: Keeper, *, alone: bool) -> None:
        self.settings, self.keeper, self.alone = settings, keeper, alone
        self.taken: dict[tuple[Kind, Measure], list[Figure]] = {}

    def kept(self, kind: Kind, measure: Measure, *, tls: bool) -> Run:
        """Measures once, however many rounds and rows ask for it."""

        def run(settings: Settings) -> Iterator[Figure]:
            if (kind, measure) not in self.taken:
                with self.keeper.server(kind, tls=tls) as server:
                    self.taken[kind, measure] = list(measure(server, settings))
            yield from self.taken[kind, measure]

        return run

    def sides_of(self, name: str) -> dict[str, Run]:
        """By name: weir, and then what it is compared with, if anything."""
        row = ROWS[name]
        if isinstance(row, ProgramRow):
            return {WEIR.name: row.run} | ({row.peer_name: row.peer} if row.peer and not self.alone else {})
        sides = {WEIR.name: served(row.own, row.measure, tls=row.tls)}
        kind, measure = (row.baseline.kind, row.baseline.measure) if row.baseline else (row.peer, row.measure)
        if kind and kind.installed() and row.peer_fits(self.settings) and not self.alone:
            title = f"weir's own {row.baseline.name}" if row.baseline and kind is WEIR else kind.name
            sides[title] = (self.kept if kind.is_slow_to_start and name in WIDE else served)(kind, measure, tls=row.tls)
        return sides

    def sample(self, sides: dict[str, Run], rounds: int) -> dict[str, Samples]:
        samples: dict[str, Samples] = {name: defaultdict(list) for name in sides}
        for number in range(rounds):
            for name in reversed(sides) if number % 2 else sides:  # So that neither always goes first.
                try:
                    for figure in sides[name](self.settings):
                        samples[name][figure.label, figure.unit].append(figure)
                except (BenchError, OSError) as error:
                    raise BenchError(f"{name}: {error}") from error
        return samples

    def results(self, name: str, rounds: int) -> Iterator[Result]:
        samples = self.sample(self.sides_of(name), rounds)
        own = samples.pop(WEIR.name)
        peer, other = samples.popitem() if samples else ("", {})
        is_paired = isinstance(row := ROWS[name], Row) and row.baseline
        for (key, ours), paired in zip_longest(own.items(), other.values() if is_paired else []):
            yield Result.of(name, ours, paired or other.get(key, []), peer)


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
    axes = dict.fromkeys(name.partition("/")[0] + "/*" for name in WIDE)
    listing = f"speed rows: {' '.join(SPEED)}\nstorage rows: {' '.join(STORAGE)}\nwide rows: {' '.join(axes)}"
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="what to measure; it may have a * (all speed rows)")
    parser.add_argument("--wide", action="store_true", help="the wide sweep, and a ranking by ratio at the end")
    parser.add_argument("--storage", action="store_true", help="the storage rows, which write tens of GiB")
    parser.add_argument("--size", type=int, default=128, help="bytes in a message (128)")
    parser.add_argument("--seconds", type=positive, default=1, help="length of a timed run (1)")
    parser.add_argument("--rounds", type=int, help="runs on each server (5, or 1 for a wide or storage row)")
    parser.add_argument("--scale", type=positive, default=1, help="multiplies the storage rows' backlogs (1)")
    parser.add_argument("--alone", action="store_true", help="measure no peer")
    parser.add_argument("--save", type=Path, metavar="CSV", help="put the results there, in place of those rows' last")
    parser.add_argument("--rabbitmq", type=rabbitmq_path, metavar="DIR", help="where RabbitMQ is, if not on PATH")
    arguments = parser.parse_intermixed_args()
    if unknown := [pattern for pattern in arguments.rows if not fnmatch.filter(ROWS, pattern)]:
        parser.error(f"no row is called {unknown[0]}\n{listing}")
    if arguments.size < 0 or (arguments.rounds is not None and arguments.rounds < 1):
        parser.error("--size cannot be negative, and --rounds must be at least 1")
    return arguments


def chosen_rows(arguments: argparse.Namespace) -> list[str]:
    names = [name for name in ROWS if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.rows)]
    sets = [*(WIDE if arguments.wide else []), *(STORAGE if arguments.storage else [])]
    return list(dict.fromkeys(names + sets) or SPEED)


def introduce(settings: Settings, names: list[str]) -> None:
    print(f"{settings.size}-byte messages; weir has its default settings, and syncs before it acknowledges.")
    print("A ratio above 1 is in weir's favour.")
    if any("pulsar" in name for name in names):
        print("No Pulsar server is measured: a Pulsar row's ratio is to the same work over AMQP.")
    for program, found in (
        ("redis-server", REDIS),
        ("rabbitmq-server", RABBITMQ.installed()),
        ("activemq", ACTIVEMQ.installed()),
        ("mosquitto", MOSQUITTO_PATH),
        ("javac", library_rows.JAVAC),
    ):
        if not found:
            print(f"No {program} was found to compare with.")


def main() -> int:
    arguments = parse_arguments()
    if arguments.rabbitmq:
        os.environ["PATH"] = os.pathsep.join([arguments.rabbitmq, *os.get_exec_path()])
    allow_many_files()
    settings, names = Settings(arguments.size, arguments.seconds, arguments.scale), chosen_rows(arguments)
    introduce(settings, names)
    print(TABLE_HEAD, flush=True)
    status, everything = 0, []
    with Keeper() as keeper:
        bench = Bench(settings, keeper, alone=arguments.alone)
        for name in names:
            try:
                results = list(bench.results(name, arguments.rounds or (5 if name in SPEED else 1)))
            except BenchError as error:
                print(f"| {name} | FAILED: {' '.join(str(error).split())} | | | | |", flush=True)
                status = 1
                continue
            print(*results, sep="\n", flush=True)
            everything += results
            if arguments.save:
                save(arguments.save, results)
    if arguments.wide:
        print("\nThe worst first:", TABLE_HEAD, *ranked(everything), sep="\n")
    return status


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding removes the data folders.
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
