"""Columns as the kind that --type declares. A value that does not fit costs its row."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfshard.core.records.arrow_types import python_values
from tfshard.core.records.nested import Lists, decoded, is_list, true_at
from tfshard.core.records.storable import as_float64, ticks_of
from tfshard.core.sources.tables import cells
from tfshard.core.sources.tables.column_types import as_text, kind_of_array
from tfshard.core.sources.tables.rows import Rows, shown

WORDS = {
    "int": "an integer",
    "float": "a number",
    "float64": "a number",
    "bool": "true or false",
    "date": "a date such as 2024-12-31",
    "timestamp": "a time such as 2024-12-31T23:59:00Z",
}

_TIMES = {"date": pa.date32(), "timestamp": pa.timestamp("us")}
_NONE = np.empty(0, np.int64)


def declare(rows: Rows, name: str, kind: str) -> dict[int, tuple[str, str]]:
    """Changes the column, and gives the reason for each row that is to be rejected."""
    failures = {}

    def change(array: pa.Array, row_of: Callable[[NDArray[np.int64]], NDArray[np.int64]]) -> pa.Array:
        array = decoded(array)
        if is_list(array.type):
            lists, inner = Lists.open(array)
            return lists.around(change(inner, lambda positions: row_of(lists.rows_of(positions))))
        values, unfit = _converted(array, kind, rows)
        for row, value in zip(row_of(unfit).tolist(), python_values(array.take(unfit)), strict=True):
            failures[row] = (
                "a value of the wrong type",
                f'column "{name}": {shown(value)} is not {WORDS[kind]}',
            )
        return values

    rows.columns[name] = change(rows.columns[name], lambda positions: positions)
    return failures


def _converted(values: pa.Array, kind: str, rows: Rows) -> tuple[pa.Array, NDArray[np.int64]]:
    own = kind_of_array(values)
    if kind == "text":
        return values if own == "bytes" else as_text(values), _NONE
    if kind == own and kind != "float":
        return values, _NONE
    if kind == "int" and own in ("date", "timestamp", "time", "duration"):
        return ticks_of(values), _NONE
    if kind in _TIMES:
        return (
            (values.cast(_TIMES[kind], safe=False), _NONE)
            if own in ("date", "timestamp")
            else parse_times(values, kind)
        )
    if kind.startswith("float") and own in ("int", "float", "bool"):
        numbers, unfit = as_float64(values), _NONE
    else:
        style = replace(rows.style, declared=True)
        numbers, classes = cells.read_as(as_text(values), kind.removesuffix("64"), style)
        rows.repairs[cells.MARKERS_READ] += int(np.count_nonzero(classes == cells.MARKER))
        unfit = np.flatnonzero(classes == cells.TEXT)
    if kind != "float":
        return numbers, unfit
    narrow = numbers.cast(pa.float32(), safe=False)
    return narrow, np.union1d(unfit, true_at(pc.and_(pc.is_inf(narrow), pc.is_finite(numbers))))


def parse_times(values: pa.Array, kind: str) -> tuple[pa.Array, NDArray[np.int64]]:
    """ISO 8601 only, as 01/02/2024 has two readings. A time with no zone is taken as UTC."""
    texts = as_text(values)
    texts = pc.if_else(cells.classes_of(texts, cells.Style()) > cells.MARKER, pc.utf8_trim(texts, " "), None)
    for target in (_TIMES[kind], pa.timestamp("us", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            return texts.cast(target).cast(_TIMES[kind], safe=False), _NONE
    coded = texts.dictionary_encode()
    times = pa.array([_time(text) for text in coded.dictionary.to_pylist()], pa.timestamp("us")).take(
        coded.indices
    )
    return times.cast(_TIMES[kind], safe=False), true_at(pc.and_(times.is_null(), texts.is_valid()))


def _time(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None
