"""Stored features as the Arrow columns that they were made from: single values, text, doubles, dates."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from tfshard.core.base.features import Feature, LogicalType
from tfshard.core.reading.parsing import column_form, table_with
from tfshard.core.records.decoder import ARROW_TYPES
from tfshard.core.records.nested import over_values, whole

_LOGICAL: dict[LogicalType, pa.DataType] = {
    "bool": pa.bool_(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamp_utc": pa.timestamp("us", "UTC"),
    "duration": pa.duration("us"),
}


def holds_doubles(feature: Feature) -> bool:
    """Whether it is a column that --type NAME=float64 has kept exact."""
    exact = (feature.content, feature.dtype, feature.shape, feature.sequence) == (
        "array",
        "float64",
        (),
        False,
    )
    return exact and feature.dims in ((), (None,))


def column_type(feature: Feature) -> pa.DataType:
    if holds_doubles(feature):
        return pa.large_list(pa.float64()) if feature.dims else pa.float64()
    kind = pa.large_string() if feature.content == "text" else ARROW_TYPES[feature.type]
    kind = _LOGICAL[feature.logical_type] if feature.logical_type else kind
    for _ in range(feature.sequence + (feature.sequence or feature.shape != ())):
        kind = pa.large_list(kind)
    return kind


def typed_columns(lists: pa.Table, features: Mapping[str, Feature], names: Collection[str]) -> pa.Table:
    """`lists` is what `to_arrow` gives, and `features` describes all of its records. Each name gets a column."""
    present = set(lists.column_names)
    columns = {}
    for name in names:
        column = whole(lists[name]) if name in present else None
        if column is None or not column_form(column.type)[0]:
            columns[name] = pa.nulls(lists.num_rows, column_type(features[name]))
        else:
            columns[name] = _typed(column, features[name])
    return table_with(columns, lists.num_rows)


def _typed(column: pa.Array, feature: Feature) -> pa.Array:
    if feature.shape == () and not feature.sequence:
        column = _singles(column)
    if holds_doubles(feature):
        return _doubles(column, bool(feature.dims))
    if feature.content == "text":
        return over_values(column, lambda values: values.cast(pa.large_string()))
    if kind := feature.logical_type:
        narrow = pa.int32() if kind == "date" else pa.int64()
        return over_values(column, lambda values: values.cast(narrow).cast(_LOGICAL[kind]))
    return column


def _singles(column: pa.Array) -> pa.Array:
    offsets = column.offsets.to_numpy()
    lengths = offsets[1:] - offsets[:-1]
    if len(column) and lengths.max() > 1:
        raise pa.ArrowInvalid("a record has several values where the manifest says one")
    if offsets[-1] - offsets[0] == len(column):
        return column.values[offsets[0] : offsets[-1]]
    valid = pa.py_buffer(np.packbits(lengths.astype(bool), bitorder="little"))
    if column.values.type != pa.large_binary():
        return column.values.take(
            pa.Array.from_buffers(pa.int64(), len(column), [valid, pa.py_buffer(offsets)])
        )
    # A row with no value spans no bytes, so the bytes need no copy.
    _, strings, data = column.values.buffers()
    ends = np.frombuffer(strings, np.int64)[column.values.offset + offsets]
    return pa.Array.from_buffers(pa.large_binary(), len(column), [valid, pa.py_buffer(ends), data])


def _doubles(column: pa.Array, listed: bool) -> pa.Array:
    if not listed:
        return column.cast(pa.binary(8)).view(pa.float64())
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
    values = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]].copy().view("<f8")
    return pa.LargeListArray.from_arrays((ends - ends[0]) // 8, pa.array(values), mask=column.is_null())
