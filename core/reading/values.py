"""Records as people use them: scalars as scalars, text as text, arrays in their shape."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Feature
from tfshard.core.reading.parsing import column_form, parse_typed, payloads, to_arrow
from tfshard.core.reading.pixels import size_features
from tfshard.core.reading.tensors import decoded_array
from tfshard.core.records.decoder import ARROW_TYPES
from tfshard.core.records.framing import Framed

UNLIKE_SAMPLE = "The schema came from a sample: run tfshard index on the files, which reads all of them."

_NUMBERS = {"int64": np.int64, "float": np.float32}


def shape_features(name: str, features: Mapping[str, Feature]) -> tuple[str, ...]:
    """The features whose values, joined, give the shape of a flattened array; none if its dims are fixed."""
    feature = features[name]
    if feature.encoding:
        beside = name.removesuffix("value") + "shape"
        return (beside,) if name.endswith("/value") and beside in features else ()
    if f"{name}/shape" in features and (feature.content == "array" or feature.type != "bytes"):
        return (f"{name}/shape",)
    if feature.content == "array" and feature.dims and None in feature.dims[:2] and len(feature.dims) == 3:
        return (size_features(name, features) or ())[:2]
    return ()


class RecordValues:
    """Turns payloads into dicts. A missing value is None, and an encoded image stays bytes."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = features
        shaped = {name: shape_features(name, features) for name in features}
        self._arrays = {n: by for n, by in shaped.items() if by or features[n].content == "array"}
        self._arrays |= {n: shaped[n] for n, f in features.items() if f.encoding not in (None, "images")}

    def __call__(self, payload: Any) -> dict[str, Any]:
        typed = parse_typed(payload)
        record: dict[str, Any] = dict.fromkeys(self._features)
        for name, (kind, sequence, values) in typed.items():
            feature = self._features.get(name)
            if kind and sequence:
                record[name] = [_value(step, kind, feature) for step in values]
            elif kind:
                record[name] = _value(values, kind, feature)
        for name, sources in self._arrays.items():
            if record[name] is not None:
                shape = [size for source in sources for size in typed[source][2]]
                if (feature := self._features[name]).encoding:
                    record[name] = decoded_array(name, typed[name][2], feature, shape)
                else:
                    record[name] = shaped_array(record[name], feature, shape)
        return record


def _value(values: list[Any], kind: str, feature: Feature | None) -> Any:
    scalar = feature is not None and feature.shape == () and len(values) <= 1
    if scalar and not values:
        return None
    if kind != "bytes":
        return _NUMBERS[kind](values[0]) if scalar else np.array(values, _NUMBERS[kind])
    if feature and feature.content == "text":
        with contextlib.suppress(UnicodeDecodeError):
            values = [value.decode() for value in values]
    return values[0] if scalar else values


def shaped_array(value: Any, feature: Feature, shape: list[int]) -> Any:
    if isinstance(value, list):
        return [shaped_array(each, feature, shape) for each in value]
    if isinstance(value, bytes):
        if not value and not shape:
            return None
        value = np.frombuffer(bytearray(value), np.dtype(feature.dtype).newbyteorder("<"))
    dims = feature.dims if feature.dims is not None else tuple(shape) or (None,)
    return np.reshape(value, [*shape, *(-1 if size is None else size for size in dims[len(shape) :])])[()]


def arrow_schema(features: Mapping[str, Feature] | None) -> pa.Schema:
    """None stands for records that are not Examples, which come whole in the column `record`."""
    if features is None:
        return pa.schema({"record": pa.large_binary()})
    columns = {}
    for name, feature in features.items():
        kind = pa.large_string() if feature.content == "text" else ARROW_TYPES[feature.type]
        for _ in range(feature.sequence + (feature.sequence or feature.shape != ())):
            kind = pa.large_list(kind)
        columns[name] = kind
    return pa.schema(columns)


def arrow_batch(records: Framed, features: Mapping[str, Feature] | None, schema: pa.Schema) -> pa.RecordBatch:
    """The records in one schema, whichever features they happen to hold."""
    if features is None:
        return pa.record_batch([pa.array(payloads(records), pa.large_binary())], schema=schema)
    table = to_arrow(records)
    found = {name: table[name].chunk(0) for name in table.column_names if column_form(table[name].type)[0]}
    for name, column in found.items():
        if name not in features or column_form(column.type) != (features[name].type, features[name].sequence):
            raise DataError(f'feature "{name}" is not in the schema with that type. {UNLIKE_SAMPLE}')
    columns = [
        _conformed(found[field.name], field) if field.name in found else pa.nulls(len(records), field.type)
        for field in schema
    ]
    return pa.record_batch(columns, schema=schema)


def _conformed(column: pa.Array, field: pa.Field) -> pa.Array:
    if not pa.types.is_large_list(field.type):
        offsets = column.offsets.to_numpy()
        lengths = np.diff(offsets)
        if lengths.max() > 1:
            raise DataError(f'feature "{field.name}" has several values in a record. {UNLIKE_SAMPLE}')
        column = column.values.take(pa.array(offsets[:-1], mask=lengths == 0))
    try:
        return column.cast(field.type)
    except pa.ArrowInvalid:
        raise DataError(f'feature "{field.name}" is not always UTF-8 text. {UNLIKE_SAMPLE}') from None
