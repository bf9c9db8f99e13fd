"""The keys of a row that play no role. Each becomes a feature, with one type in every record."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfshard.core.base.errors import DataError
from tfshard.core.sources.annotations.entries import Entry, Remarks

_NUMBERS = (int, float, np.number, np.bool_)
_FLOATS = (float, np.floating)
_EXACT_IN_FLOAT32 = 2**24


def sort_extras(entries: Sequence[Entry], counts: Sequence[int], remarks: Remarks) -> None:
    """A list that always has one value for each box becomes a column, so that it is dropped with its box."""
    sound = [(entry, count) for entry, count in zip(entries, counts, strict=True) if not entry.problem]
    holders = defaultdict(list)
    for entry, count in sound:
        for name in entry.features or ():
            holders[name].append((entry, count))
    for name, held in holders.items():
        features = [entry.features or {} for entry, _ in held]
        values = [each[name] for each in features]
        lengths = [count for _, count in held]
        if any(lengths) and all(map(_is_flat, values)) and list(map(len, values)) == lengths:
            for (entry, _), each in zip(held, features, strict=True):
                entry.columns = (entry.columns or {}) | {name: list(each.pop(name))}
        else:
            for each, value in zip(features, _of_one_type(name, values), strict=True):
                each[name] = value
    for name in dict.fromkeys(name for entry, _ in sound for name in entry.columns or ()):
        _fill_column(name, sound)
        remarks.notes.append(f'"{name}" has a value for each box, and is stored as image/object/{name}')


def _is_flat(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, list | tuple) and not any(
        isinstance(v, list | tuple | dict | np.ndarray) for v in value
    )


def _of_one_type(name: str, values: list[Any]) -> list[Any]:
    """Batches are typed one by one, so a whole number among decimals must become a decimal here."""
    if all(isinstance(value, _NUMBERS) for value in values):
        return list(map(float, values)) if any(isinstance(value, _FLOATS) for value in values) else values
    if all(isinstance(value, np.ndarray) for value in values) or (
        len(set(map(type, values))) == 1 and isinstance(values[0], str | bytes)
    ):
        return values
    import pyarrow as pa

    from tfshard.core.records.from_dicts import with_map_entries

    plain = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    try:
        try:
            column = pa.array(plain)
        except pa.ArrowException:
            column = pa.array(list(map(with_map_entries, plain)))
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(
            f'the values of "{name}" are not of one type that can be stored: {error}. '
            "Convert them, or remove the key."
        ) from None
    listed = pa.types.is_list(column.type) and (
        pa.types.is_integer(kind := column.type.value_type) or pa.types.is_floating(kind)
    )
    if listed and not column.values.null_count:
        dtype = column.values.to_numpy().dtype
        return [np.array(value, dtype) for value in column.to_pylist()]
    return column.to_pylist()


def _fill_column(name: str, sound: Sequence[tuple[Entry, int]]) -> None:
    """A list of an Example has no gaps: a missing number is NaN, and missing text is empty."""
    columns = [(entry.columns or {}).get(name, [None] * count) for entry, count in sound]
    values = [value for column in columns for value in column]
    present = [value for value in values if value is not None]
    dtype: Any = object
    if present and all(isinstance(value, _NUMBERS) for value in present):
        largest = max(abs(float(value)) for value in present)
        if any(isinstance(value, _FLOATS) for value in present):
            dtype = np.float64
        elif len(present) == len(values) and largest < 2**63:
            dtype = np.int64
        elif largest <= _EXACT_IN_FLOAT32:
            dtype = np.float64
    for (entry, _), column in zip(sound, columns, strict=True):
        array = np.array(list(map(_as_text, column)) if dtype is object else column, dtype)
        entry.columns = (entry.columns or {}) | {name: array}


def _as_text(value: Any) -> str | bytes:
    if value is None or isinstance(value, str | bytes):
        return value or ""
    return json.dumps(value, default=str) if isinstance(value, list | tuple | dict) else str(value)
