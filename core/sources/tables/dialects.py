"""Tells from the first rows of delimited text how its cells and its numbers are written."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tfshard.core.sources.tables import _parsers
from tfshard.core.sources.tables.byte_ranges import Dialect
from tfshard.core.sources.tables.cells import CODE, FLOAT, INT, MARKER, Style
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.text_file import HEAD_BYTES

# A comma is the likeliest to be part of a value, as in 1,5;2,5, so of two that fit the other one wins.
DELIMITERS = {"\t": "tab", ";": "semicolon", "\x01": "\\x01", ",": "comma", "|": "pipe"}

_SNIFFED_ROWS = 60
_PLAIN_POINT = re.compile(r"-?(\d+\.(\d{1,2}|\d{4,})|0\.\d+|\d{4,}\.\d+)")
_PLAIN_COMMA = re.compile(_PLAIN_POINT.pattern.replace(r"\.", ","))
_QUOTED = re.compile(rb'("[^"]*")+')
_HAS_COMMA = re.compile(r"\d,\d")
_COMMA, _POINT = Style(",", "."), Style(".", ",")


class Line(NamedTuple):
    """One row, which quotes may spread over several `lines`."""

    cells: list[str]
    start: int
    end: int
    lines: int
    quoted: int
    blank: bool
    broken: bool


def first_lines(head: bytes, dialect: Dialect, count: int = _SNIFFED_ROWS) -> list[Line]:
    lines = [Line(*row) for row in _parsers.first_rows(head, dialect, count)]
    cut_short = len(head) >= HEAD_BYTES // 4 and len(lines) > 1 and lines[-1].end == len(head)
    return lines[:-1] if cut_short else lines


def usual_width(lines: Sequence[Line]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    filled = [line for line in lines if not line.blank and not "".join(line.cells[:1]).startswith("# ")]
    widths = Counter(len(line.cells) for line in filled if not line.broken)
    several = [each for each in widths.most_common() if each[0] > 1]
    below = list(itertools.dropwhile(lambda line: len(line.cells) == 1, filled))
    # Rows of one cell at the top may be a title. If more come further down, that is the table's width.
    single = sum(len(line.cells) == 1 for line in below)
    titled = len(below) < len(filled)
    if not several or (titled and single > 1 and single * 4 > len(below)) or (several[0][1] == 1 < widths[1]):
        return 1, widths[1] / max(1, len(filled))
    return several[0][0], several[0][1] / len(filled)


def dialect_of(head: bytes, options: TableOptions, usual: str = ",") -> Dialect:
    """`usual` is the delimiter that the file's name suggests."""
    candidates = (
        [options.delimiter] if options.delimiter else [each for each in DELIMITERS if each.encode() in head]
    )
    dialects = [_fitted(head, delimiter, options.quotes) for delimiter in candidates]
    score, dialect = max(dialects, key=lambda each: each[0], default=(0.0, None))
    if dialect and (score or options.delimiter):
        return dialect
    return Dialect(usual, options.quotes is not False, lone_cr=True)


def _fitted(head: bytes, delimiter: str, quotes: bool | None) -> tuple[float, Dialect]:
    """The best dialect with this delimiter, and how well it fits."""
    dialect = Dialect(delimiter, quotes is not False, lone_cr=True)
    lines = first_lines(head, dialect)
    width, share = usual_width(lines)
    # Many programs write tab-separated text with no thought of quotes.
    if quotes is None and delimiter == "\t" and any(line.broken for line in lines):
        literal = first_lines(head, replace(dialect, quotes=False))
        if usual_width(literal)[1] > share:
            dialect, lines = replace(dialect, quotes=False), literal
            width, share = usual_width(lines)
    if delimiter != " " and _is_padded([head[line.start : line.end] for line in lines], delimiter.encode()):
        dialect = replace(dialect, padded=True)
        lines = first_lines(head, dialect)
        width, share = usual_width(lines)
    full = [line for line in lines if not line.blank and len(line.cells) == width]
    if len(full) > 1 and all(line.quoted == width for line in full):
        dialect = replace(dialect, all_quoted=True)
    first = next((line for line in lines if not line.blank), None)
    return (share + 0.1 * (first is not None and len(first.cells) == width)) * (width > 1), dialect


def _is_padded(rows: list[bytes], delimiter: bytes) -> bool:
    """A space follows every delimiter, perhaps except in the header; or spaces line the columns up."""
    bare = [_QUOTED.sub(b'"', row).rstrip(b"\r\n") for row in rows if delimiter in row]
    spaced = [
        cells
        for row in bare
        for cells in [row.split(delimiter)[1:]]
        if any(cell.strip(b'"') for cell in cells)
    ]
    count = sum({cell[:1] for cell in cells} - {b"", b'"'} == {b" "} for cells in spaced)
    places = {tuple(map(len, row.decode(errors="replace").split(delimiter.decode())[:-1])) for row in bare}
    aligned = len(bare) > 1 and len(places) == 1 and b" " + delimiter in b"".join(bare)
    return aligned or count >= max(1, len(spaced) - (len(spaced) > 2))


def is_number(cell: str, style: Style) -> bool:
    return _parsers.class_of(cell, style) in (INT, FLOAT, CODE)


def style_of(body: Sequence[Line], options: TableOptions) -> Style:
    """A decimal comma, or a mark between thousands, is believed only where no other reading fits."""
    if options.decimal:
        return _COMMA if options.decimal == "," else _POINT
    if not _HAS_COMMA.search(" ".join(itertools.chain.from_iterable(line.cells for line in body))):
        return Style()
    commas: list[str] = []
    points: list[str] = []
    for column in zip(*(line.cells for line in body), strict=False):
        cells = [cell.strip() for cell in column if _parsers.class_of(cell, _POINT) > MARKER]
        # The first may be a header.
        for style, found in ((_COMMA, commas), (_POINT, points)):
            if all(is_number(cell, style) for cell in cells[1:]):
                found += [cell for cell in cells if is_number(cell, style)]
    comma_sure = any(_PLAIN_COMMA.fullmatch(cell) or ("," in cell and "." in cell) for cell in commas)
    grouped = any(("," in cell and "." in cell) or cell.count(",") > 1 for cell in points)
    if comma_sure and not grouped and not any(map(_PLAIN_POINT.fullmatch, points)):
        return _COMMA if any("." in cell for cell in commas) else Style(",")
    return _POINT if any("," in cell and "." in cell for cell in points) and not comma_sure else Style()
