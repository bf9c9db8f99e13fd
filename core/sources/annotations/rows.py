"""Dicts, DataFrames and table files, all as columns of Python values."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.text import text_of
from tfshard.core.index.listing import Listing
from tfshard.core.records.arrow_types import python_columns
from tfshard.core.records.spool import Spool
from tfshard.core.sources.annotations.detection import has_boxes
from tfshard.core.sources.annotations.entries import BAD_ANNOTATION, Remarks
from tfshard.core.sources.annotations.files import content
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.tables import whole
from tfshard.core.storage import File
from tfshard.core.storage.compression import without_twins

IN_MEMORY = "the source"


@dataclass(frozen=True)
class Rows:
    """Attributes:
    file: None for data in memory.
    columns: None stands for a missing value.
    numbers: The line or row of each, from 1.
    broken: The lines or rows that could not be read at all.
    on_broken_lines: Whatever may be a cell of such a line, with the line's number.
    hashed_as: What decides a row's split in place of a column that has JSON numbers as they are written.
    """

    file: File | None
    columns: dict[str, list[Any]]
    numbers: Sequence[int]
    unit: str = "row"
    broken: dict[int | None, Rejected] = field(default_factory=dict)
    on_broken_lines: dict[str, int] = field(default_factory=dict)
    hashed_as: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def path(self) -> str:
        return self.file.path if self.file else IN_MEMORY

    @property
    def folder(self) -> str:
        return storage.parent(self.file.path) if self.file else storage.absolute(".")


def rows_of(listing: Listing, settings: SourceSettings, remarks: Remarks) -> Iterator[Rows]:
    if listing.value is not None:
        yield _from_value(listing.value)
        return
    tables = without_twins(
        [file for file in listing.files if listing.is_file or whole.is_table(file)], (".zip",)
    )
    files = (
        tables
        if len(tables) == 1
        else [file for file in tables if has_boxes(file, settings.tables)] or tables
    )
    if not files:
        raise UsageError(f"there is no CSV or JSON file of boxes in {listing.root}. Name it as the source.")
    if others := [file.name for file in tables if file not in files]:
        remarks.notes.append(
            f"left out what has no boxes: {', '.join(others[:5])}{', ...' * (len(others) > 5)}"
        )
    for file in files:
        read = whole.read_table(file, settings.tables)
        remarks.notes += read.notes
        broken = {reject.number: Rejected(reject.reason, reject.detail) for reject in read.rejects}
        cells = _cells_on(file, broken) if broken and read.unit == "line" else {}
        yield Rows(
            file, python_columns(read.table), read.numbers.tolist(), read.unit, broken, cells, read.hashed_as
        )


def _cells_on(file: File, lines: Container[int | None]) -> dict[str, int]:
    """The delimiter is not known here, so the lines are cut at every usual one."""
    text = text_of(content(file))
    return {
        cell.strip(): number
        for number, line in enumerate(re.split(r"\r\n?|\n", text), 1)
        if number in lines
        for cell in (*re.split(r'[,;|\t"]', line), *line.split('"'), *line.split())
    }


def _from_value(value: Any) -> Rows:
    if isinstance(value, Spool):
        value = value.head()
    if hasattr(value, "to_pydict"):
        return Rows(None, python_columns(value), range(1, len(value) + 1))
    if hasattr(value, "iloc"):
        cells = {
            str(name): column.astype(object).where(column.notna(), None) for name, column in value.items()
        }
        return Rows(None, {name: column.tolist() for name, column in cells.items()}, range(1, len(value) + 1))
    numbers, dicts = [], []
    broken: dict[int | None, Rejected] = {}
    for number, row in enumerate(value, 1):
        if isinstance(row, Mapping):
            numbers.append(number)
            dicts.append(row)
        else:
            broken[number] = Rejected(BAD_ANNOTATION, f"it is a {type(row).__name__}, not a dict")
    keys = dict.fromkeys(key for row in dicts for key in row)
    return Rows(None, {str(key): [row.get(key) for row in dicts] for key in keys}, numbers, broken=broken)
