"""CSV, TSV and their like."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow.compute as pc

from tfshard.core.base.errors import DataError
from tfshard.core.records.batch import Reject
from tfshard.core.records.nested import true_at
from tfshard.core.sources.tables import _parsers, cells
from tfshard.core.sources.tables.byte_ranges import Dialect, Layout, TextFormat, data_of
from tfshard.core.sources.tables.dialects import DELIMITERS, Line, dialect_of, first_lines, style_of
from tfshard.core.sources.tables.headers import Top, top_of
from tfshard.core.sources.tables.lines import NOT_TEXT
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.rows import Rows, Run, Wanted, shown
from tfshard.core.sources.tables.text_file import HEAD_BYTES, TextFile
from tfshard.core.storage import File

_EXCELS_HINT = re.compile(rb'"?sep=([\t -~])"?[\t;,]*(\r\n|\r|\n)')
_ROWS_FOR_STYLE = 300


@dataclass(frozen=True)
class Sheet(Layout):
    """`header` is the header as it is written, by which it is known if it comes again."""

    top: Top = field(default_factory=lambda: Top((), 0, False))
    style: cells.Style = field(default_factory=cells.Style)
    header: bytes = b""


@dataclass(frozen=True)
class Delimited(TextFormat):
    """Attributes:
    usual: The delimiter of a file that has one column.
    earlier: The top of the source's first file.
    """

    prose: ClassVar[bool] = False

    usual: str = ","
    earlier: Top | None = None

    def layout(self, file: File) -> Sheet:
        options = self.options
        text, head = self.opened(file)
        skipped = lines = 0
        if len(head) >= HEAD_BYTES // 4 and head.count(b"\n") + head.count(b"\r") < 8 + (
            options.skip_rows or 0
        ):
            head = self._longer_head(text)
        for _ in range(options.skip_rows or 0):
            skipped += _parsers.cut(memoryview(head)[skipped:], 0, True, Dialect(lone_cr=True))[0]
            lines += 1
        if hint := _EXCELS_HINT.match(head, skipped):
            options = replace(options, delimiter=options.delimiter or hint[1].decode())
            skipped, lines = hint.end(), lines + 1
        head = head[skipped:]
        dialect = self.dialect(head, options)
        found = first_lines(head, dialect)
        top = top_of(found, options, self.earlier, file.path)
        above = found[: top.first]
        header = head[above[-1].start : above[-1].end].rstrip() if top.header else b""
        if _parsers.first_invalid(header) < len(header):
            raise DataError(
                f"the header of {file.path} is not {text.encoding}. Name its encoding with --encoding."
            )
        if dialect.delimiter != "," or b'"' in head:
            found = first_lines(head, dialect, _ROWS_FOR_STYLE)
        style = self.style([line for line in found[top.first :] if len(line.cells) == len(top.names)])
        skipped, lines = skipped + (above[-1].end if above else 0), lines + sum(line.lines for line in above)
        return Sheet(text, dialect, skipped, lines, top, style, header)

    def opened(self, file: File) -> tuple[TextFile, bytes]:
        return TextFile.open(file, self.options.encoding)

    def dialect(self, head: bytes, options: TableOptions) -> Dialect:
        return dialect_of(head, options, self.usual)

    def style(self, body: list[Line]) -> cells.Style:
        return style_of(body, self.options)

    def _longer_head(self, text: TextFile) -> bytes:
        """For rows so wide, or a title so long, that the usual head holds too few of them."""
        head = b""
        for run in self.cut(Layout(text, Dialect(lone_cr=True)), HEAD_BYTES):
            head += run.data
            if run.number > 8 + (self.options.skip_rows or 0) or len(head) > 64 * HEAD_BYTES:
                break
        return head

    def following(self, run: Run) -> "Delimited":
        return replace(self, earlier=run.layout.top)

    def facts(self, sheet: Sheet, header: str) -> list[str]:
        delimiter = DELIMITERS.get(sheet.dialect.delimiter) or repr(sheet.dialect.delimiter)
        facts = [str(sheet.text), f"{delimiter} between cells", header]
        facts += ["spaces around cells dropped"] * sheet.dialect.padded
        facts += ["quotes read as text"] * (not sheet.dialect.quotes)
        facts += ["decimal commas"] * (sheet.style.decimal == ",")
        return facts + [f'"{sheet.style.grouping}" between thousands'] * bool(sheet.style.grouping)

    def notes(self, run: Run) -> list[str]:
        sheet: Sheet = run.layout
        header = f"header on line {sheet.lines}" if sheet.top.header else "no header"
        notes = [", ".join(self.facts(sheet, header))]
        if titles := sheet.top.titles:
            notes.append(
                f"left out above the table: {', '.join(map(shown, titles[:3]))}; --skip-rows overrides that"
            )
        if not sheet.top.header and self.options.header is None and not self.options.names:
            notes.append(
                "the first row looks like data. Name the columns with --names, or insist with --header"
            )
        return notes

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        sheet: Sheet = run.layout
        data, names = data_of(run), sheet.top.names or ("",)
        kinds = [wanted.kind(name) if name else None for name in names]
        native = [cells.SKIP if kind is None else cells.NATIVE.get(kind, cells.TEXT) for kind in kinds]
        if self.options.missing:
            native = [each if each == cells.SKIP else cells.TEXT for each in native]
        rows, unfit = _parsed(data, sheet, native, run.number)
        # Among numbers, a header that comes again cannot pass unseen.
        unsure = unfit or not {cells.BOOL, cells.INT, cells.FLOAT}.intersection(native)
        if unsure and len(names) > 1 and sheet.header and sheet.header in bytes(data):
            native = [cells.TEXT] * len(names)
            rows = _parsed(data, sheet, native, run.number)[0]
            _reject_headers(rows, sheet)
        elif unfit:
            native = [cells.TEXT if name in unfit else each for name, each in zip(names, native, strict=True)]
            rows = _parsed(data, sheet, native, run.number)[0]
        for name, kind, parsed in zip(names, kinds, native, strict=True):
            if kind is None:
                rows.columns.pop(name, None)
            elif parsed == cells.TEXT:
                texts = cells.without(rows.columns[name], self.options.missing)
                rows.columns[name] = texts if name in wanted.loose else rows.read_cells(name, texts, kind)
        yield rows


def _parsed(data: Any, sheet: Sheet, native: list[int], line: int) -> tuple[Rows, set[str]]:
    """The rows, less the columns that have a cell which is not of their kind; and those columns' names."""
    columns, numbers, faults, blanks = _parsers.parse(data, sheet.dialect, sheet.style, native, line)
    rejects = [Reject(0, number, *_fault(cause, found, len(native))) for number, cause, found in faults]
    rows = Rows({}, numbers, rejects, warnings=sheet.text.warnings + sheet.top.warnings, style=sheet.style)
    count, unfit, markers = len(numbers), set(), 0
    for name, kind, column in zip(sheet.top.names, native, columns, strict=False):
        if column is None:
            unfit.add(name)
        elif kind != cells.SKIP:
            buffers, present, marked = column
            rows.columns[name] = cells.parsed_column(kind, count, buffers, present)
            markers += marked
    rows.repairs.update({"blank rows skipped": blanks, cells.MARKERS_READ: markers})
    return rows, unfit


def _fault(cause: int, found: int, width: int) -> tuple[str, str]:
    if cause == 0:
        return (
            f"a {'short' if found < width else 'long'} row",
            f"it has {found} cells, and there are {width} columns",
        )
    if cause == 1:
        return "a stray quote", "a quote opens a cell and none ends it. With --no-quotes they are plain text"
    return NOT_TEXT


def _reject_headers(rows: Rows, sheet: Sheet) -> None:
    """Files that were joined end to end have their header in the middle too."""
    same = np.arange(len(rows.numbers))
    for written, column in zip(
        first_lines(sheet.header, sheet.dialect)[0].cells, rows.columns.values(), strict=False
    ):
        same = same[true_at(pc.equal(pc.utf8_ltrim(column.take(same).fill_null(""), "\ufeff"), written))]
    rows.reject(dict.fromkeys(same.tolist(), ("the header again", "")))
