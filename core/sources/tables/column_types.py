"""The kind of a column: what all of its values, in every file, can be held as.

A kind is JSON: a word, `[kind]` for lists, or `{field: kind}`. Any two have one narrowest kind that holds
both, so the result does not depend on the order in which values are met.
"""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.records.arrow_types import python_values
from tfshard.core.records.nested import Lists, decoded, is_list, over_values
from tfshard.core.records.storable import as_float64, is_whole_decimal

Kind = Any

# An object with more keys than this is a dictionary of data, and not a record with fields.
_MOST_FIELDS = 1000
_DEEPEST = 32
_ARROW = {
    "empty": pa.null(),
    "marker": pa.string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "text": pa.string(),
    "bytes": pa.large_binary(),
}
_PYTHON = {type(None): "empty", bool: "bool", float: "float", str: "text"}
_TESTS = {
    "empty": pa.types.is_null,
    "bool": pa.types.is_boolean,
    "int": lambda kind: pa.types.is_integer(kind) or is_whole_decimal(kind),
    "float": lambda kind: pa.types.is_floating(kind) or pa.types.is_decimal(kind),
    "text": lambda kind: "string" in str(kind),
    "bytes": lambda kind: "binary" in str(kind),
    "date": pa.types.is_date,
    "timestamp": pa.types.is_timestamp,
    "time": pa.types.is_time,
    "duration": pa.types.is_duration,
}


class Spelled:
    """A JSON number with its digits as they were written."""

    def __init__(self, text: str) -> None:
        self.text = text

    @property
    def value(self) -> float:
        return json.loads(self.text)


def wider(one: Kind, other: Kind) -> Kind:
    """`marker` is a column that so far has only words such as NA, which among numbers mean no value."""
    if one == other or other == "empty":
        return one
    if one in ("empty", "marker"):
        return other
    if other == "marker":
        return one
    if isinstance(one, list) or isinstance(other, list):
        return [wider(*(kind[0] if isinstance(kind, list) else kind for kind in (one, other)))]
    if isinstance(one, dict) and isinstance(other, dict):
        fields = one | {name: wider(one.get(name, "empty"), kind) for name, kind in other.items()}
        return fields if len(fields) <= _MOST_FIELDS else "text"
    if "bytes" in (one, other):
        return "bytes"
    return "float" if (one, other) in (("int", "float"), ("float", "int")) else "text"


def kind_of_value(value: Any, depth: int = 0) -> Kind:
    """The kind of a value that JSON gave."""
    if type(value) is int:
        return "int" if -(2**63) <= value < 2**63 else "text"
    if type(value) in _PYTHON or depth > _DEEPEST:
        return _PYTHON.get(type(value), "text")
    if isinstance(value, dict):
        fields = {name: kind_of_value(each, depth + 1) for name, each in value.items()}
        return fields if len(fields) <= _MOST_FIELDS else "text"
    kind = "empty"
    for each in value:
        kind = wider(kind, kind_of_value(each, depth + 1))
    return [kind]


def kind_of_array(array: pa.Array) -> Kind:
    array = decoded(array)
    kind = array.type
    if is_list(kind):
        return [kind_of_array(Lists.open(array)[1])]
    if pa.types.is_struct(kind):
        return {field.name: kind_of_array(child) for field, child in zip(kind, array.flatten(), strict=True)}
    if kind == pa.uint64() and (pc.max(array).as_py() or 0) >= 2**63:
        return "text"
    return next((name for name, test in _TESTS.items() if test(kind)), "text")


def arrow_type(kind: Kind) -> pa.DataType:
    if isinstance(kind, list):
        return pa.list_(arrow_type(kind[0]))
    if isinstance(kind, dict):
        return pa.struct([(name, arrow_type(each)) for name, each in kind.items()])
    return _ARROW.get(kind, pa.null())


def leaf_of(kind: Kind) -> Kind:
    return leaf_of(kind[0]) if isinstance(kind, list) else kind


def with_leaf(kind: Kind, leaf: str) -> Kind:
    return [with_leaf(kind[0], leaf)] if isinstance(kind, list) else leaf


def words_for(kind: Kind) -> str:
    if isinstance(kind, list):
        return f"list of {words_for(kind[0])}"
    return "object" if isinstance(kind, dict) else "text" if kind == "marker" else kind


def value_as(value: Any, kind: Kind) -> Any:
    """A value that JSON gave, as a kind that is at least as wide as its own."""
    if value is None:
        return None
    if isinstance(kind, list):
        return [value_as(each, kind[0]) for each in (value if isinstance(value, list) else [value])]
    if isinstance(kind, dict):
        return {name: value_as(each, kind[name]) for name, each in value.items()}
    if kind == "text" and not isinstance(value, str):
        return _json_text(value)
    value = value.value if isinstance(value, Spelled) else value
    return float(value) if kind == "float" else value


def _json_text(value: Any) -> str:
    """As `json.dumps` writes it, which cannot be given a number's digits."""
    if isinstance(value, Spelled):
        return value.text
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{_json_text(name)}: {_json_text(each)}" for name, each in value.items()) + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(_json_text, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def array_as(array: pa.Array, kind: Kind) -> pa.Array:
    """A column as a kind that is at least as wide as its own."""
    array = decoded(array)
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), arrow_type(kind))
    if isinstance(kind, list):
        if not is_list(array.type):
            return pa.LargeListArray.from_arrays(
                pa.array(range(len(array) + 1), pa.int64()), array_as(array, kind[0]), mask=array.is_null()
            )
        lists, values = Lists.open(array)
        return lists.around(array_as(values, kind[0]))
    if isinstance(kind, dict):
        names = [field.name for field in array.type]
        children = [array_as(child, kind[name]) for name, child in zip(names, array.flatten(), strict=True)]
        return pa.StructArray.from_arrays(children, names, mask=array.is_null()) if names else array
    if kind_of_array(array[:0]) == kind:
        return array
    if kind == "float":
        return as_float64(array)
    return as_text(array).cast(pa.large_binary()) if kind == "bytes" else as_text(array)


def as_text(array: pa.Array) -> pa.Array:
    """Single values as text, and objects as JSON. Lists stay lists."""

    def change(values: pa.Array) -> pa.Array:
        try:
            return values.cast(pa.string())
        except pa.ArrowNotImplementedError:
            return pa.array([value_as(value, "text") for value in python_values(values)], pa.string())

    return over_values(array, change)
