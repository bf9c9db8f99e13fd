"""Finds where the rows of delimited text begin, and what their columns are called."""

import itertools
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.sources.tables import _parsers
from tfshard.core.sources.tables.cells import BOOL, EMPTY, MARKER, TEXT, Style
from tfshard.core.sources.tables.dialects import Line, usual_width
from tfshard.core.sources.tables.names import counted_up, distinct
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.rows import shown

_YEARS = range(1900, 2101)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LOOSE = Style(".", ",")


@dataclass(frozen=True)
class Top:
    """Attributes:
    first: The position of the first row of data among the file's first lines.
    titles: The text of the rows that were left out above it.
    """

    names: tuple[str, ...]
    first: int
    header: bool
    titles: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def top_of(lines: Sequence[Line], options: TableOptions, earlier: Top | None, path: str) -> Top:
    """`earlier` is the top of the source's first file, which later files may go on from with no header."""
    filled = [at for at, line in enumerate(lines) if not line.blank]
    if not filled:
        return Top((), len(lines), False)
    width = usual_width(lines)[0]
    start = filled[0] if options.skip_rows is not None else _below_titles(lines, filled, width)
    titles = tuple(next(filter(None, lines[at].cells), "") for at in filled if at < start)
    first = [
        " ".join(cell.replace("\ufeff", "").split())
        if "\n" in cell or "\r" in cell
        else cell.strip().strip("\ufeff")
        for cell in lines[start].cells
    ]
    body = [lines[at].cells for at in filled if at > start and len(lines[at].cells) == width]
    given = [name for item in options.names for name in counted_up(item.strip())]
    header = options.header
    if header is None:
        header = _is_header(first, body)
        if given:
            header = header or first == given
        elif earlier and earlier.names:
            known = {name.casefold() for name in earlier.names}
            same = sum(cell.casefold() in known for cell in first) * 2 >= len(first)
            header = same or (earlier.header and header is not False) or bool(header)
        elif header is False and titles and not titles[-1].startswith("#"):
            raise DataError(
                f"{path} starts with {shown(titles[0])}, and goes on with rows of {width} cells and no header. "
                "Leave out a title with --skip-rows, or name the right --delimiter."
            )
    if header is False:
        return Top(_without_header(width, given, earlier, path), start, False, titles)
    if lines[start].broken:
        raise DataError(
            f"the header of {path} has a stray quote. Mend it, or read quotes as text with --no-quotes."
        )
    if len(first) == width + 1 and not first[-1]:
        first.pop()
    if len(first) == width - 1 and body and not any(cells[-1].strip() for cells in body):
        first.append("")
    names, warnings = distinct(_checked(given, len(first), path) if given else first)
    # A delimiter at the end of every line makes a column that has neither a name nor a value.
    if not given and not first[-1] and not any(cells[-1] for cells in body):
        warnings = distinct(first[:-1])[1]
    return Top(names, start + 1, True, titles, tuple(warnings))


def _without_header(width: int, given: list[str], earlier: Top | None, path: str) -> tuple[str, ...]:
    if given:
        return distinct(_checked(given, width, path))[0]
    if earlier and earlier.names and len(earlier.names) != width:
        raise DataError(
            f"{path} has {width} columns and no header to match them by, where the first file has "
            f"{len(earlier.names)}. Give it a header, or convert it apart."
        )
    return earlier.names if earlier and earlier.names else tuple(f"column{at + 1}" for at in range(width))


def _checked(given: list[str], width: int, path: str) -> list[str]:
    if len(given) != width:
        raise UsageError(f"--names has {len(given)} names, and {path} has {width} columns. Name every one.")
    return given


def _below_titles(lines: Sequence[Line], filled: list[int], width: int) -> int:
    """A spreadsheet pads its title with empty cells; other programs write a shorter row, or a comment."""
    full = [at for at in filled if len(lines[at].cells) == width]

    def is_header(at: int) -> bool | None:
        return _is_header(lines[at].cells, [lines[each].cells for each in full if each > at])

    def is_title(at: int) -> bool:
        cells = lines[at].cells
        lone = sum(bool(cell.strip()) for cell in cells) == 1 and (bool(cells[0].strip()) or width > 2)
        return width > 1 and (lone or (cells[:1] > ["#"] and cells[0].startswith("# ")))

    start = next((at for at in filled if not is_title(at)), filled[0])
    if start != filled[0] and len(lines[filled[0]].cells) == width and is_header(start) is False:
        return filled[0]
    below = next((at for at in full if at >= start), start)
    # Merged cells that group the columns leave a row with gaps above the names.
    if (
        start + 1 in full
        and not all(lines[start].cells[1:])
        and all(lines[start + 1].cells)
        and is_header(start + 1)
    ):
        return start + 1 if all(_class(cell) == TEXT for cell in lines[start + 1].cells) else start
    if below != start and (is_header(below) or (is_header(below) is None and lines[below - 1].blank)):
        return below
    comments = list(itertools.takewhile(lambda at: "".join(lines[at].cells[:1]).startswith("#"), filled))
    after = filled[len(comments) :][:1]
    return after[0] if comments and after and after[0] > start and is_header(after[0]) else start


def _is_header(first: Sequence[str], body: Sequence[Sequence[str]]) -> bool | None:
    """None when nothing tells, as in a table that is all text."""
    body = [cells for cells in body if [cell.strip(" \ufeff") for cell in cells] != list(first)]
    numbers = []
    repeats = False
    for cell, column in zip(first, zip(*body, strict=False) if body else [()] * len(first), strict=False):
        own = _class(cell)
        below = [_class(each) for each in column]
        values = [each for each in below if each > MARKER]
        if own == TEXT and values and values.count(TEXT) * 10 <= len(values):
            return True
        if MARKER < own < TEXT and values.count(TEXT) * 10 <= len(values):
            numbers.append(cell.strip())
        suffix = posixpath.splitext(cell)[1]
        repeats |= own != EMPTY and (
            cell in column or (2 < len(suffix) < 6 and bool(column) and column[0].endswith(suffix))
        )
    if not numbers:
        return False if repeats else None
    if not all(each.isdecimal() for each in numbers):
        return False
    counts = [int(each) for each in numbers]
    # Years across the top, or the 0, 1, 2 that pandas writes above an array.
    years = len(counts) > 1 and counts == sorted(set(counts)) and counts[0] in _YEARS and counts[-1] in _YEARS
    return not repeats and (
        (years and not all(cell.isdecimal() and int(cell) in _YEARS for cell in (body or [[""]])[0][-1:]))
        or (
            len(counts) > 2 and counts == list(range(len(counts))) and "." in "".join(body[0] if body else "")
        )
    )


def _class(cell: str) -> int:
    if _DATE.match(cell):
        return BOOL
    return min(_parsers.class_of(cell, _LOOSE), _parsers.class_of(cell, Style(",", ".")))
