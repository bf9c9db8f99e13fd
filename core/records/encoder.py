"""Arrow columns to framed Examples.

The columns are storable ones: int64, float32, text or binary, or a list of one of those with no null inside.
A null leaves the feature out of that record; an empty list is a feature with no values.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.features import Feature, Features, FeatureType
from tfshard.core.base.hashing import Hashes, hash_text
from tfshard.core.records import _encoder
from tfshard.core.records.framing import Framed
from tfshard.core.records.nested import whole

# Types go by their ids, as Arrow makes a string of a type to hash it.
_NULL = pa.null().id
_TEXT = (pa.string().id, pa.large_string().id)
_LISTS = (pa.list_(pa.null()).id, pa.large_list(pa.null()).id)
_OFFSETS = {
    pa.string().id: np.int32,
    pa.binary().id: np.int32,
    pa.large_string().id: np.int64,
    pa.large_binary().id: np.int64,
}
_NUMBERS: dict[int, FeatureType] = {pa.int64().id: "int64", pa.float32().id: "float"}
_TYPES: dict[int, FeatureType] = _NUMBERS | dict.fromkeys(_OFFSETS, "bytes")


@dataclass(frozen=True)
class Buffers:
    """One column as the kernel reads it. The arrays are views of Arrow's memory."""

    name: bytes
    type: FeatureType
    values: NDArray[Any]
    strings: NDArray[Any] | None = None
    lists: NDArray[np.int64] | None = None
    valid: NDArray[np.uint8] | None = None
    first_bit: int = 0


def encode(table: pa.Table) -> Framed:
    """One record a row, byte for byte as protobuf's deterministic serialisation would write it."""
    columns = [_buffers(name, column) for name, column in _typed(table)]
    # Protobuf puts a key after the longer keys that start with it, and no UTF-8 has the byte 0xff.
    columns.sort(key=lambda column: column.name + b"\xff")
    return Framed(*_encoder.encode(columns, table.num_rows))


def hash_rows(table: pa.Table) -> Hashes:
    """A hash of each row's storable columns. Their order, and columns where it is null, have no effect."""
    hashes = np.zeros(table.num_rows, np.uint64)
    for name, column in _typed(table):
        _encoder.add_hashes(_buffers(name, column), hash_text(name), hashes)
    return hashes


def features_of(table: pa.Table) -> Features:
    """What the records of a table look like."""
    features = {}
    for name, column in _typed(table):
        listed = column.type.id in _LISTS
        kind = column.type.value_type if listed else column.type
        feature = Feature(
            _type_of(name, kind), (), column.null_count > 0, "text" if kind.id in _TEXT else None
        )
        features[name] = replace(feature, shape=(_length(whole(column)),)) if listed else feature
    return features


def declared_features(table: pa.Table, declared: Features) -> Features:
    """What is found in the values, with what was declared of them."""
    features = features_of(table)
    for name in features.keys() & declared.keys():
        found, stated = features[name], declared[name]
        if stated.type == found.type:
            # Lists of objects stay lists of any length, even where every record happens to have two.
            features[name] = replace(
                found.meaning(stated), shape=(None,) if stated.shape == (None,) else found.shape
            )
    return features


def _typed(table: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    """A column of Arrow's null type holds nothing to store."""
    columns = zip(table.column_names, table.columns, strict=True)
    return [(name, column) for name, column in columns if column.type.id != _NULL]


def _length(column: pa.Array) -> int | None:
    """The one length that all lists have, unless it is 0."""
    lengths = np.diff(column.offsets.to_numpy())
    if column.null_count:
        lengths = lengths[column.is_valid().to_numpy(zero_copy_only=False)]
    return int(lengths[0]) if len(lengths) and 0 < lengths.min() == lengths.max() else None


def _type_of(name: str, kind: pa.DataType) -> FeatureType:
    if kind.id not in _TYPES:
        raise TypeError(f"column {name!r} holds {kind}, which is not storable")
    return _TYPES[kind.id]


def _view(buffer: pa.Buffer | None, dtype: Any, start: int = 0, count: int | None = None) -> NDArray[Any]:
    if buffer is None:
        return np.empty(0, dtype)
    whole = np.frombuffer(buffer, dtype, buffer.size // np.dtype(dtype).itemsize)
    return whole[start : None if count is None else start + count]


def _buffers(name: str, column: pa.ChunkedArray) -> Buffers:
    array = values = whole(column)
    lists = None
    if array.type.id in _LISTS:
        offsets = array.offsets.to_numpy().astype(np.int64) if len(array) else np.zeros(1, np.int64)
        values = array.values[offsets[0] : offsets[-1]]
        lists = offsets - offsets[0]
        if values.null_count and array.flatten().null_count:
            raise ValueError(f"column {name!r} has a null inside a list")
    kind = _type_of(name, values.type)
    raw = values.buffers()
    if kind == "bytes":
        width = _OFFSETS[values.type.id]
        strings = _view(raw[1], width, values.offset, len(values) + 1) if len(values) else np.zeros(1, width)
        data = _view(raw[2], np.uint8)
    else:
        strings = None
        data = _view(raw[1], np.int64 if kind == "int64" else np.float32, values.offset, len(values))
    valid = _view(array.buffers()[0], np.uint8) if array.null_count else None
    return Buffers(name.encode(), kind, data, strings, lists, valid, array.offset)
