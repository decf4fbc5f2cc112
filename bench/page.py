"""Rewrites the table of docs/performance.md, and its chart, from a CSV file that run.py has saved."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from results import GENERATOR_BOUND, Result, load, shown
from rows import RATE
from run import ROWS
from wide_rows import WIDE

DOCS = Path(__file__).resolve().parent.parent / "docs"
TABLE_HEAD = "| Row | Measure | weir | Peer | Ratio | Which peer |\n|---|---|---|---|---|---|\n"
AFTER_THE_NAME = "[,'].*"  # Of a peer.
SIZED = re.compile(r"(.*)-(?:small|large)")

LABELS_WIDTH, DECADE_WIDTH, LINE_HEIGHT, MARGIN = 190, 130, 24, 44
LOWEST, HIGHEST = -1, 3  # Powers of ten. A ratio beyond them is drawn at the edge.


def series_of(row: str) -> str:
    """Rows that differ in one number share a line."""
    return row.rpartition("/")[0] if row in WIDE else SIZED.sub(r"\1-*", row)


def brief(value: float, unit: str) -> str:
    scale, suffix = next((pair for pair in ((1e6, "M"), (1e3, "k")) if value >= pair[0] and unit == RATE), (1, ""))
    return shown(value / scale) + suffix


def measures(results: list[Result]) -> str:
    """The words that all their labels start with, or end with, stand once."""
    labels = [re.findall(r", | |\d[\d,.]*\d|[^ ,]+", result.measure) for result in results]
    start = end = ""
    while len(labels) > 1 and min(map(len, labels)) > 1 and len({label[0] for label in labels}) == 1:
        start, labels = start + labels[0][0], [label[1:] for label in labels]
    while len(labels) > 1 and min(map(len, labels)) > 1 and len({label[-1] for label in labels}) == 1:
        end, labels = labels[0][-1] + end, [label[:-1] for label in labels]
    return start + " · ".join(map("".join, labels)) + end


def line(name: str, results: list[Result]) -> str:
    unit = "/s" if results[0].unit == RATE else f" {results[0].unit}".rstrip()
    peer = next((result.peer for result in results if result.peer), "")
    ours = [brief(result.ours, result.unit) + "†" * (result.generator_load > GENERATOR_BOUND) for result in results]
    theirs = [brief(result.theirs, result.unit) if result.peer else "-" for result in results]
    ratios = [
        "-" if not result.peer else f"**{result.ratio:.2f}**" if result.ratio < 1 else shown(result.ratio)
        for result in results
    ]
    beside = [" · ".join(theirs) + unit, " · ".join(ratios)] if peer else ["", ""]
    return f"| {' | '.join([f'`{name}`', measures(results), ' · '.join(ours) + unit, *beside, peer])} |\n"


def table(results: list[Result]) -> str:
    series: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        series[series_of(result.row), result.unit].append(result)
    return TABLE_HEAD + "".join(line(name, members) for (name, _), members in series.items())


def subject_of(row: str) -> str | None:
    if row in WIDE:
        axis, subject, _ = row.split("/")
        return axis if axis in ("cluster", "link") else subject.removesuffix("-10")
    return "redis-keyspace" if SIZED.fullmatch(row) else None


def x_of(ratio: float) -> float:
    return LABELS_WIDTH + DECADE_WIDTH * (min(max(math.log10(ratio), LOWEST), HIGHEST) - LOWEST)


def chart(results: list[Result]) -> Iterator[str]:
    ratios: dict[str, list[float]] = defaultdict(list)
    for result in results:
        if (subject := subject_of(result.row)) and result.peer and result.unit == RATE:
            ratios[f"{subject} / {re.sub(AFTER_THE_NAME, '', result.peer)}"].append(result.ratio)
    width, bottom = x_of(10**HIGHEST) + MARGIN, MARGIN + LINE_HEIGHT * len(ratios)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {bottom + MARGIN}"'
    yield 'font-family="sans-serif" font-size="12">'
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield f'<text x="{LABELS_WIDTH}" y="22">Throughput over that of the peer. Each dot is a row.</text>'
    for ratio in (0.1, 1, 2, 10, 100, 1000):
        x, colour = x_of(ratio), "#444" if ratio == 1 else "#ccc"
        yield f'<path d="M{x:.0f} {MARGIN - 8}V{bottom}" stroke="{colour}"/>'
        yield f'<text x="{x:.0f}" y="{bottom + 18}" text-anchor="middle">{ratio:,g}x</text>'
    for number, (label, values) in enumerate(ratios.items()):
        y = MARGIN + LINE_HEIGHT * number + 8
        yield f'<text x="{LABELS_WIDTH - 10}" y="{y + 4}" text-anchor="end">{label}</text>'
        for ratio in values:
            colour = "#c2410c" if ratio < 1 else "#1d4ed8"
            yield f'<circle cx="{x_of(ratio):.0f}" cy="{y}" r="4" fill="{colour}" opacity=".55"/>'
    yield "</svg>\n"


def main(saved: str) -> None:
    places = {row: place for place, row in enumerate(ROWS)}
    results = sorted(load(Path(saved)), key=lambda result: places[result.row])
    page = DOCS / "performance.md"
    before, _, rest = page.read_text().partition(TABLE_HEAD)
    page.write_text(before + table(results) + re.sub(r"\A(\|.*\n)*", "", rest))
    (DOCS / "performance.svg").write_text("\n".join(chart(results)))


if __name__ == "__main__":
    main(*sys.argv[1:])
