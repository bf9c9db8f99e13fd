"""Arrow data from outside, in types that every later step can take, slice and turn into Python values."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import pyarrow as pa

from tfshard.core.base import startup
from tfshard.core.base.documents import parse_json
from tfshard.core.base.features import DTYPE, Features
from tfshard.core.records.nested import Lists, decoded, is_list, whole

STATED = b"tfshard.features"
"""The key in a schema's metadata for `stated_features`."""


def usable(table: pa.Table) -> pa.Table:
    """The same values without views or run-end encoding, for which most of Arrow's functions have no kernel."""
    kinds = set(table.schema.types)
    names = " ".join(map(str, kinds))
    if "[ns" in names or "extension" in names:
        startup.hide_nothing()
    if not any(map(_is_awkward, kinds)):
        return table
    for at, field in enumerate(table.schema):
        if _is_awkward(field.type):
            chunks = table.column(at).chunks or [pa.nulls(0, field.type)]
            table = table.set_column(at, field.name, pa.chunked_array(list(map(_rebuilt, chunks))))
    return table


def python_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Like `to_pylist`, but for times that Python's own types cannot hold.

    Without pandas, nanoseconds are cut to microseconds. A column with a date beyond the years 1 to 9999 comes
    as the numbers that would be stored.
    """
    try:
        return column.to_pylist()
    except (ValueError, OverflowError, pa.ArrowException):
        array = whole(column) if isinstance(column, pa.ChunkedArray) else column
    try:
        return _rebuilt(array, _without_nanoseconds).to_pylist()
    except (ValueError, OverflowError, pa.ArrowException):
        return _rebuilt(array, _as_numbers).to_pylist()


def python_columns(table: pa.Table) -> dict[str, list[Any]]:
    return dict(zip(table.column_names, map(python_values, table.columns), strict=True))


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names of Hugging Face's ClassLabel columns, alone, in lists, or as `NAME/FIELD` in structs."""
    try:
        features = parse_json((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return dict(_class_labels("", features))
    except (KeyError, ValueError, TypeError, AttributeError, IndexError, RecursionError):
        return {}


def stated_features(schema: pa.Schema) -> Features:
    """What an export has said of its columns of bytes: that they are images, masks or arrays."""
    try:
        features = msgspec.json.decode((schema.metadata or {})[STATED], type=Features)
    except (KeyError, msgspec.DecodeError):
        return {}
    return {
        name: f
        for name, f in features.items()
        if f.type == "bytes" and re.fullmatch(DTYPE, f.dtype or "uint8")
    }


def _class_labels(path: str, feature: Any) -> Iterator[tuple[str, list[str]]]:
    if isinstance(feature, list):
        yield from _class_labels(path, feature[0])
    elif not isinstance(kind := feature.get("_type"), str):
        for name, inner in feature.items():
            yield from _class_labels(f"{path}/{name}" if path else name, inner)
    elif "feature" in feature:
        yield from _class_labels(path, feature["feature"])
    elif kind == "ClassLabel" and feature.get("names"):
        yield path, list(map(str, feature["names"]))


def _is_awkward(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _is_awkward(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _is_awkward(kind.value_type)
    views = (
        pa.types.is_string_view,
        pa.types.is_binary_view,
        pa.types.is_list_view,
        pa.types.is_large_list_view,
    )
    inner = (kind.field(at).type for at in range(kind.num_fields))
    return any(test(kind) for test in (*views, pa.types.is_run_end_encoded)) or any(map(_is_awkward, inner))


def _rebuilt(array: pa.Array, change: Callable[[pa.Array], pa.Array] = lambda values: values) -> pa.Array:
    """Plain lists and structs, with `change` applied to the single values in them."""
    array = decoded(array)
    if is_list(array.type):
        lists, values = Lists.open(array)
        return lists.around(_rebuilt(values, change))
    if pa.types.is_struct(array.type) and array.type.num_fields:
        children = [_rebuilt(child, change) for child in array.flatten()]
        return pa.StructArray.from_arrays(
            children, [field.name for field in array.type], mask=array.is_null()
        )
    return change(array)


def _without_nanoseconds(values: pa.Array) -> pa.Array:
    kind = values.type
    if getattr(kind, "unit", None) != "ns":
        return values
    coarser = pa.timestamp("us", kind.tz) if pa.types.is_timestamp(kind) else pa.duration("us")
    return _as_numbers(values).view(pa.time64("us") if pa.types.is_time(kind) else coarser)


def _as_numbers(values: pa.Array) -> pa.Array:
    from tfshard.core.records.storable import storable_table

    return whole(storable_table(pa.table({"": values}))[0]) if pa.types.is_temporal(values.type) else values
