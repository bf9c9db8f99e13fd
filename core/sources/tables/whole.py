"""A table that is small enough to be read at once, such as a list of labels or of boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import TfshardError, UsageError
from tfshard.core.records.batch import Reject
from tfshard.core.sources.tables.delimited import Delimited
from tfshard.core.sources.tables.formats import FORMATS, format_of, named_format
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.rows import Rows, Wanted
from tfshard.core.storage import File

_PEEKED_ROWS = 100
_PEEKED_BYTES = 32_000
_LONGEST_PEEKED_ROW = 1_000_000


@dataclass(frozen=True)
class WholeTable:
    """Attributes:
    numbers: The line or row of each row, from 1; `unit` says which.
    header: The file names its columns. Otherwise --names did, or they are column1, column2, ...
    notes: What was detected, for the summary.
    hashed_as: As in `Rows`.
    """

    table: pa.Table
    numbers: NDArray[np.int64]
    rejects: list[Reject]
    unit: str
    header: bool
    notes: list[str]
    hashed_as: dict[str, list[Any]]


def is_table(file: File) -> bool:
    """By its name alone."""
    return named_format(file) not in (None, "libsvm")


def read_table(
    file: File,
    options: TableOptions,
    *,
    text: bool = False,
    as_text: Sequence[str] = (),
    limit: int | None = None,
) -> WholeTable:
    """Plain text is read as delimited too.

    Args:
        text: Leave the cells of delimited text as they are written.
        as_text: Columns to read as text, in any format.
    """
    return _read(file, options, text, limit, None, as_text)


def peek(file: File, options: TableOptions) -> WholeTable | None:
    """The first rows; None if the file is no table."""
    try:
        return _read(
            file, replace(options, max_record_size=_LONGEST_PEEKED_ROW), False, _PEEKED_ROWS, _PEEKED_BYTES
        )
    except TfshardError:
        return None


def _read(
    file: File,
    options: TableOptions,
    text: bool,
    limit: int | None,
    sample: int | None,
    as_text: Sequence[str] = (),
) -> WholeTable:
    name = format_of(file, options)
    if name is None:
        raise UsageError(f"{file.path} is not a table. Give CSV, TSV, JSON, Parquet or Arrow.")
    format = FORMATS["csv" if name == "text" else name](options)
    wanted = Wanted(
        dict.fromkeys(as_text, "text"), new="text" if text and isinstance(format, Delimited) else "empty"
    )
    while True:
        parts: list[Rows] = []
        first, count, kinds = None, 0, dict(wanted.kinds)
        for run in format.probes(file, sample) if sample else format.runs(file):
            first = first or run
            for rows in format.read(run, replace(wanted, kinds=kinds)):
                parts.append(rows.first(limit - count) if limit else rows)
                count += parts[-1].count
                kinds |= {column: widening.kind for column, widening in rows.widenings.items()}
            if sample or count == limit:
                break
        if not any(rows.widenings for rows in parts[1:]):
            break
        wanted = replace(wanted, kinds=kinds)
    assert first is not None
    format = format.following(first)
    warnings = dict.fromkeys(warning for rows in parts for warning in rows.warnings)
    return WholeTable(
        pa.concat_tables([pa.table(rows.columns) for rows in parts], promote_options="permissive"),
        np.concatenate([rows.numbers for rows in parts]),
        sorted((reject for rows in parts for reject in rows.rejects), key=lambda reject: reject.number or 0),
        format.unit,
        first.layout.top.header if isinstance(format, Delimited) else True,
        [f"{file.name}: {note}" for note in (*format.notes(first), *warnings)],
        {
            name: [cell for rows in parts for cell in _hashed(rows, name)]
            for name in {name for rows in parts for name in rows.hashed_as}
        },
    )


def _hashed(rows: Rows, name: str) -> list[Any]:
    column = (rows.columns | rows.hashed_as).get(name)
    return [None] * len(rows.numbers) if column is None else column.to_pylist()
