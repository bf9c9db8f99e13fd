"""A dict of NumPy columns, and how it differs from a dict of splits."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import UsageError
from tfshard.core.index.split_names import IMAGES
from tfshard.core.sources.python import streams

_MASKS = frozenset({"mask", "masks"})


def is_columns(source: Mapping[Any, Any]) -> bool:
    """Whether some value can only be a column. An array of three or more dimensions may be a split's images."""
    values = list(source.values())
    if len(values) > 1 and not _MASKS.isdisjoint(source) and all(map(_dimensions, values)):
        return True
    return any(
        _dimensions(each) in (1, 2) or (isinstance(each, list | range) and each and _is_numeric(each[0]))
        for each in values
    )


def stream_of(source: Mapping[Any, Any]) -> Iterator[Any]:
    """Tables or dicts that are cut from the columns as they are asked for, so a memory map stays on its disk."""
    if set(source) <= set(IMAGES.words.values()):
        raise UsageError(
            f"{', '.join(source)} would be columns, as an array of one or two dimensions is no source by itself. "
            'Name the columns of each split: {"train": {"x": array}}.'
        )
    for name, each in source.items():
        if not (_dimensions(each) or isinstance(each, list | tuple | range) or hasattr(each, "iloc")):
            raise UsageError(f'the column "{name}" is a {type(each).__name__}. Give an array or a list.')
    columns = {str(name): _values(each) for name, each in source.items()}
    (first, count), *others = ((name, len(each)) for name, each in columns.items())
    for name, length in others:
        if length != count:
            raise UsageError(
                f'the column "{first}" has {count:,} rows, and "{name}" has {length:,}. Give all the same number.'
            )
    if all(_dimensions(each) in (1, 2) and each.dtype.kind in "biufUS" for each in columns.values()):
        return _tables(columns, count)
    cells = (map(_cell, each) for each in columns.values())
    return (dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True))


def _dimensions(value: Any) -> int:
    """0 for anything but an array."""
    framed = hasattr(value, "iloc") or hasattr(value, "__arrow_c_stream__")
    return len(getattr(value, "shape", ())) if hasattr(value, "__array__") and not framed else 0


def _is_numeric(cell: Any) -> bool:
    if isinstance(cell, list) and cell:
        cell = cell[0]
    return isinstance(cell, numbers.Number) or _dimensions(cell) == 1


def _values(column: Any) -> Any:
    if getattr(column, "hasnans", False):  # pandas marks missing text with a float
        return column.astype(object).where(column.notna(), None).tolist()
    return np.asanyarray(column) if hasattr(column, "__array__") else column


def _cell(value: Any) -> Any:
    return None if value is np.ma.masked else value


def _tables(columns: Mapping[str, Any], count: int) -> Iterator[pa.Table]:
    row_bytes = sum(each[:1].nbytes for each in columns.values())
    step = max(1, streams.PIECE_BYTES // 2 // max(1, row_bytes))
    for start in range(0, max(1, count), step):
        yield pa.table({name: _column(each[start : start + step]) for name, each in columns.items()})


def _column(array: Any) -> pa.Array:
    flat = array.ravel().astype(array.dtype.newbyteorder("="), copy=False)
    # Arrow would end NumPy's text and bytes at their first zero.
    values = pa.array(flat.tolist() if flat.dtype.kind in "US" else flat)
    if array.ndim == 1:
        return values
    return pa.LargeListArray.from_arrays(np.arange(len(array) + 1) * array.shape[1], values)
