"""The tables that benchmarks give, their medians over several runs, and their places in the manual."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parents[1] / "docs" / "benchmarks"


class Figure(NamedTuple):
    """A value that differs from run to run, and the format that it is shown in."""

    value: float
    form: str = ".1f"


Cell = Figure | str | int


class Table(NamedTuple):
    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def ratio(value: float) -> Figure:
    return Figure(value, ".3g" if value < 1000 else ",.0f")


def whole(value: float) -> Figure:
    return Figure(value, ",.0f")


def markdown(runs: Sequence[Table]) -> str:
    """One table from several runs of it: each figure's median, and its range where that shows."""
    header = runs[0].header
    rows = [map(_merged, zip(*row, strict=True)) for row in zip(*(run.rows for run in runs), strict=True)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def publish(runs: Sequence[Table], docs: Path = DOCS) -> Path:
    """Replaces the table that follows its marker, on whichever page that is."""
    marker = f"<!-- table: {runs[0].name} -->\n"
    pages = [page for page in docs.glob("*.md") if marker in page.read_text()]
    if len(pages) != 1:
        raise SystemExit(f"one page of {docs} must have the line {marker.strip()}, and {len(pages)} have it.")
    text = re.sub(re.escape(marker) + r"(\|.*\n)*", lambda _: marker + markdown(runs), pages[0].read_text())
    pages[0].write_text(text)
    return pages[0]


def _merged(cells: Sequence[Cell]) -> str:
    first = cells[0]
    if not isinstance(first, Figure):
        if len(set(cells)) > 1:
            raise SystemExit(f"a cell that should be the same in every run was {cells}.")
        return first if isinstance(first, str) else f"{first:,}"
    values = [cell.value for cell in cells if isinstance(cell, Figure)]
    low, middle, high = (format(pick(values), first.form) for pick in (min, statistics.median, max))
    return middle if low == high else f"{middle} ({low} to {high})"
