"""DataFrames, Arrow tables, dicts and spooled streams that a Python program hands over."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tfshard.core.base.errors import UsageError
from tfshard.core.records.arrow_types import usable
from tfshard.core.records.spool import Piece, Spool, table_of_dicts
from tfshard.core.sources.tables.byte_ranges import RUN_BYTES
from tfshard.core.sources.tables.columnar import Columnar, rows_of, sliced
from tfshard.core.sources.tables.decoded_size import cut
from tfshard.core.sources.tables.rows import Rows, Run, Wanted
from tfshard.core.storage import File

CLASSES_ARE_LABEL = b"tfshard.classes-are-label"
"""In a schema's metadata: it is a Hugging Face dataset's, whose label is no part of the content that splits a row."""


@dataclass(frozen=True)
class InMemory(Columnar):
    """Each table stands for a file of its name. A run carries its rows, or names its piece of a spool."""

    tables: Mapping[str, pa.Table | Spool] = field(default_factory=dict, compare=False)

    def runs(self, file: File) -> Iterator[Run]:
        table = self.tables[file.path]
        if isinstance(table, Spool):
            return (
                Run(file, each.first, each.rows, each.first + 1, each.size, each) for each in table.pieces
            )
        return sliced(file, [(table, file.size)], table.schema)

    def probes(self, file: File, size: int) -> Iterator[Run]:
        count = sum(1 for _ in self.runs(file))
        return itertools.islice(self.runs(file), 0, None, max(1, count // 4))

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        if not isinstance(run.layout, Piece):
            yield from super().read(run, wanted)
            return
        number = run.number
        for table, _ in cut(self.tables[run.file.path].table(run.layout), RUN_BYTES):
            yield rows_of(table, number, wanted)
            number += len(table)

    def schema_of(self, file: File) -> pa.Schema:
        return self.tables[file.path].schema

    def for_workers(self) -> "InMemory":
        spools = {name: each.for_reading() for name, each in self.tables.items() if isinstance(each, Spool)}
        return InMemory(self.options, spools)


def is_rows(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not value or isinstance(value[0], Mapping)
    return isinstance(value, Spool) or hasattr(value, "__arrow_c_stream__") or hasattr(value, "iloc")


def as_table(value: Any) -> pa.Table:
    if hasattr(value, "iloc"):
        return usable(_from_pandas(value.to_frame() if value.ndim == 1 else value))
    if isinstance(value, Sequence):
        return table_of_dicts(value)
    return value if isinstance(value, pa.Table) else pa.table(value)


def _from_pandas(frame: Any) -> pa.Table:
    """An index that has a name is a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    names = [
        "/".join(map(str, filter(None, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    return pa.Table.from_arrays([_column(frame.iloc[:, at]) for at in range(len(names))], names)


def _column(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return _as_text(series.name, series.astype(object).where(series.notna(), None).tolist())


def column_of(name: str, values: list[Any]) -> pa.Array:
    """A database's column, which in SQLite may mix numbers and text."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return _as_text(name, values)


def _as_text(name: str, values: list[Any]) -> pa.Array:
    if all(isinstance(value, str | int | float | None) for value in values):
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    raise UsageError(
        f'the column "{name}" holds values that no one feature can. '
        "Give it numbers, text, bytes or flat lists of one of those, or drop it."
    )
