"""A row's figures beside its peer's: as a line of a Markdown table, and in a CSV file."""

import csv
import statistics
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from rows import RATE, Figure

TABLE_HEAD = "\n| Row | Measure | weir | Peer | Ratio | Which peer |\n|---|---|--:|--:|--:|---|"
GENERATOR_BOUND = 0.9


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(figures: list[Figure]) -> tuple[float, float]:
    """The median, and how far the rounds lay from it: a wide spread means that the machine was busy."""
    values = [figure.value for figure in figures] or [0]
    median = statistics.median(values)
    return float(f"{median:.4g}"), round((max(values) - min(values)) / median / 2, 2) if median else 0


@dataclass(frozen=True)
class Result:
    row: str
    measure: str
    unit: str
    peer: str  # Empty if there is none.
    ours: float
    our_spread: float
    theirs: float
    their_spread: float
    ratio: float
    generator_load: float

    @staticmethod
    def of(row: str, ours: list[Figure], theirs: list[Figure], peer: str) -> "Result":
        first, own, other = ours[0], summary(ours), summary(theirs)
        ratio = (own[0] / other[0]) ** (1 if first.unit == RATE else -1) if theirs else 0
        load = statistics.median(figure.generator_load for figure in ours)
        return Result(row, first.label, first.unit, peer if theirs else "", *own, *other, float(f"{ratio:.3g}"), load)

    def cell(self, value: float, spread: float) -> str:
        return f"{shown(value)} {self.unit}".strip() + (f" ±{spread:.0%}" if spread else "")

    def __str__(self) -> str:
        ours = self.cell(self.ours, self.our_spread) + (" (generator)" if self.generator_load > GENERATOR_BOUND else "")
        beside = [self.cell(self.theirs, self.their_spread), f"{shown(self.ratio)}x"] if self.peer else ["", ""]
        return f"| {' | '.join([self.row, self.measure, ours, *beside, self.peer])} |"


def ranked(results: Iterable[Result]) -> list[Result]:
    return sorted((result for result in results if result.peer), key=lambda result: result.ratio)


def load(path: Path) -> list[Result]:
    with path.open(newline="") as file:
        _, *lines = csv.reader(file)
    return [Result(row, measure, unit, peer, *map(float, numbers)) for row, measure, unit, peer, *numbers in lines]


def save(path: Path, results: list[Result]) -> None:
    rows = {result.row for result in results}
    others = [result for result in load(path) if result.row not in rows] if path.exists() else []
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(field.name for field in fields(Result))
        writer.writerows(astuple(result) for result in sorted(others + results, key=lambda result: result.row))
