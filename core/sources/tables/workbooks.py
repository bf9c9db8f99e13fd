"""Excel and OpenDocument workbooks. A sheet is read as the CSV of its values, so the same rules find its header."""

import csv
import io
import itertools
from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Any, NamedTuple

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError, nearest
from tfshard.core.base.extras import imported
from tfshard.core.sources.tables import cells
from tfshard.core.sources.tables.byte_ranges import Dialect
from tfshard.core.sources.tables.delimited import Delimited, Sheet
from tfshard.core.sources.tables.dialects import Line
from tfshard.core.sources.tables.names import listed
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.text_file import HEAD_BYTES, Blocks, TextFile
from tfshard.core.storage import File
from tfshard.core.storage.reader_cache import cursor


class _Values(NamedTuple):
    sheet: str
    others: tuple[str, ...]
    text: bytes


@dataclass(frozen=True)
class _SheetText(TextFile):
    """`asked` is what --sheet says. `others` are the sheets that were passed over without it."""

    asked: str | None = None
    sheet: str = ""
    others: tuple[str, ...] = ()

    @property
    def seekable(self) -> bool:
        return False

    def blocks(self, size: int) -> Blocks:
        text = _values(self.file, self.asked).text
        for start in range(0, len(text), size):
            yield text[start : start + size], self.file.size * min(start + size, len(text)) // len(text)

    @property
    def warnings(self) -> tuple[str, ...]:
        said = f'only the sheet "{self.sheet}" was read, and not {listed(self.others, 5)}. Choose one with --sheet.'
        return (said,) * bool(self.others)


@dataclass(frozen=True)
class Workbook(Delimited):
    def opened(self, file: File) -> tuple[TextFile, bytes]:
        asked = self.options.sheet
        sheet, others, text = _values(file, asked)
        line_bytes = len(text) // (text.count(b"\n") + 1) + 1
        return _SheetText(file, None, "utf-8", 0, False, line_bytes, asked, sheet, others), text[:HEAD_BYTES]

    def dialect(self, head: bytes, options: TableOptions) -> Dialect:
        return Dialect(quotes=True, lone_cr=True)

    def style(self, body: list[Line]) -> cells.Style:
        return cells.Style()

    def facts(self, sheet: Sheet, header: str) -> list[str]:
        assert isinstance(sheet.text, _SheetText)
        return [f'the sheet "{sheet.text.sheet}"', header]


def _values(file: File, asked: str | None) -> _Values:
    return cursor((file, "sheet", asked), lambda _: True, lambda _: _read(file, asked))


def _read(file: File, asked: str | None) -> _Values:
    calamine = imported("python_calamine", "excel", "reading a workbook")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(storage.read_listed(file)))
        shown = [
            each.name
            for each in book.sheets_metadata
            if each.typ == calamine.SheetTypeEnum.WorkSheet
            and each.visible == calamine.SheetVisibleEnum.Visible
        ]
        names = [_named(asked, book.sheet_names, file)] if asked else shown
        sheets = (sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height)
        if (sheet := next(sheets, None)) is None:
            return _Values("".join(names[:1]), (), b"")
        others = tuple(each.name for each in sheets)
        rows = iter(sheet.iter_rows())
        first = next(rows)
        # Empty rows at the top stay, so that a line's number is its row's. Empty columns at the left go.
        left = len(first) - sheet.width
        text = io.StringIO()
        csv.writer(text).writerows([*map(_cell, row[left:])] for row in itertools.chain([first], rows))
    except calamine.CalamineError as error:
        raise DataError(
            f"{file.path} cannot be read as a workbook: {str(error).rstrip('.')}. "
            "Check that it is whole and has no password."
        ) from None
    storage.check_unchanged(file)
    return _Values(sheet.name, others, text.getvalue().encode())


def _named(asked: str, names: list[str], file: File) -> str:
    if asked in names:
        return asked
    if asked.isdecimal() and 1 <= int(asked) <= len(names):
        return names[int(asked) - 1]
    raise UsageError(
        f'{file.path} has no sheet "{asked}".{nearest(asked, names)} Its sheets are {listed(names, 40)}.'
    )


def _cell(value: Any) -> Any:
    """A workbook keeps every number as a double."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return value.isoformat() if isinstance(value, date | time) else value
