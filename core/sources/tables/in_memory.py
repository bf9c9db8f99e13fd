"""DataFrames, Arrow tables and dicts that a Python program hands over."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tfshard.core.base.errors import UsageError
from tfshard.core.records.arrow_types import usable
from tfshard.core.records.from_dicts import table_of
from tfshard.core.sources.tables.columnar import Columnar, sliced
from tfshard.core.sources.tables.rows import Run
from tfshard.core.storage import File


@dataclass(frozen=True)
class InMemory(Columnar):
    """Each table stands for a file of its name. Runs carry their rows, so a reader needs none of them."""

    tables: Mapping[str, pa.Table] = field(default_factory=dict, compare=False)

    def runs(self, file: File) -> Iterator[Run]:
        table = self.tables[file.path]
        return sliced(file, [(table, file.size)], table.schema)

    def probes(self, file: File, size: int) -> Iterator[Run]:
        count = sum(1 for _ in self.runs(file))
        return itertools.islice(self.runs(file), 0, None, max(1, count // 4))

    def for_workers(self) -> "InMemory":
        return InMemory(self.options)


def is_rows(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not value or isinstance(value[0], Mapping)
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "iloc")


def as_table(value: Any) -> pa.Table:
    if hasattr(value, "iloc"):
        return usable(_from_pandas(value.to_frame() if value.ndim == 1 else value))
    if not isinstance(value, Sequence):
        return pa.table(value)
    for number, row in enumerate(value, 1):
        if not isinstance(row, Mapping):
            raise UsageError(f"row {number} of the source is of type {type(row).__name__}. Give dicts only.")
    table = table_of(value)
    return table.rename_columns([name or "column1" for name in table.column_names])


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
        values = series.astype(object).where(series.notna(), None).tolist()
    if all(isinstance(value, str | int | float | None) for value in values):
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    raise UsageError(
        f'the column "{series.name}" holds values that no one feature can. '
        "Give it numbers, text, bytes or flat lists of one of those, or drop it."
    )
