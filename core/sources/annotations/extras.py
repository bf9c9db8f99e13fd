"""The keys of a row that play no role. Each becomes a feature, with one type in every record."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.records.from_dicts import with_map_entries
from tfshard.core.sources.annotations.entries import Entries, Entry

_NUMBERS = (int, float, np.number, np.bool_)
_FLOATS = (float, np.floating)
_EXACT_IN_FLOAT32 = 2**24

_Facts = dict[tuple[Any, ...], tuple[bytes, int]]
"""What is true of some value, as (key, fact, ...), with the first place where it is. The facts of a key:

    feature, column   It is a value of an image, or of each box.
    misfit, boxed     Such a value is no list with an item for each box; or it is one, and not empty.
    kind, item        The kind of such a value, and of an item in it.
    arrow             The Arrow type of a batch of the values, or the error that they give.
    gap               A list of the values has None in it.
    large             An item is too large for float32 to be exact, or for int64.
and under the key None, `keys` are those that an image with boxes has.
"""


@dataclass(frozen=True)
class _Types:
    """Attributes:
    moved: The lists that always have one value for each box. As columns, they are dropped with their box.
    features: What each of the others becomes: `float`, an Arrow type, or None for what it is.
    arrays: Those of them that become NumPy arrays.
    columns: The dtype of each.
    """

    moved: list[str]
    features: dict[str, Any]
    arrays: set[str]
    columns: dict[str, Any]


def with_typed_extras(batches: Flow[Entries]) -> tuple[Flow[Entries], Summary[list[str]]]:
    """The entries with their extras packed, and notes for the summary."""
    batches = batches.kept()
    types = batches.map(_facts).summary(_merged).map(_types)
    note = '"{0}" has a value for each box, and is stored as image/object/{0}'
    return batches.map(_typed, types), types.map(lambda own: list(map(note.format, own.columns)))


def _boxes_in(entry: Entry) -> int:
    return len(entry.annotations())


def _facts(batch: Entries) -> Iterator[_Facts]:
    facts: _Facts = {}
    values = defaultdict(list)
    for entry in sorted((each for each in batch.entries if not each.problem), key=lambda each: each.position):
        columns, features = entry.columns or {}, entry.features or {}
        boxes = _boxes_in(entry) if features else len(entry.packed) > 2
        found: list[tuple[Any, ...]] = [(None, "keys", frozenset([*columns, *features]))] * bool(boxes)
        for name, items in columns.items():
            found += [(name, "column"), *((name, *fact) for fact in _item_facts(items))]
        for name, value in features.items():
            values[name].append((entry.position, value))
            found += [(name, "feature"), (name, "kind", _kind(value))]
            if _is_flat(value) and len(value) == boxes:
                found += [(name, "boxed")] * bool(boxes) + [(name, *f, "listed") for f in _item_facts(value)]
            else:
                found.append((name, "misfit"))
        order = {name: at for at, name in enumerate([*columns, *features])}
        for fact in found:
            facts.setdefault(fact, (entry.position, order.get(fact[0], 0)))
    for name, own in values.items():
        try:
            column = _as_arrow([value for _, value in own], None)
            facts[name, "arrow", column.type] = own[0][0], 0
            if pa.types.is_list(column.type) and column.values.null_count:
                facts[name, "gap"] = own[0][0], 0
        except (pa.ArrowException, OverflowError) as error:
            facts[name, "arrow", str(error)] = own[0][0], 0
    yield facts


def _kind(value: Any) -> str:
    if isinstance(value, _NUMBERS):
        return "float" if isinstance(value, _FLOATS) else "int"
    if isinstance(value, str | bytes):
        return f"text {type(value).__name__}"
    return "none" if value is None else "array" if isinstance(value, np.ndarray) else "other"


def _item_facts(items: Sequence[Any]) -> set[tuple[str, Any]]:
    kinds = set(map(_kind, items))
    largest = max((abs(item) for item in map(_plain, items) if isinstance(item, int)), default=0)
    large = [("large", bound) for bound in (_EXACT_IN_FLOAT32 + 1, 2**63) if largest >= bound]
    return {*(("item", kind) for kind in kinds), *large}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.integer) else value


def _merged(parts: list[_Facts]) -> _Facts:
    merged: _Facts = {}
    for part in parts:
        merged |= {fact: min(at, merged.get(fact, at)) for fact, at in part.items()}
    return merged


def _types(facts: _Facts) -> _Types:
    ordered = sorted(facts, key=facts.__getitem__)

    def said(name: str | None, what: str) -> list[Any]:
        return [fact[2] for fact in ordered if fact[:2] == (name, what)]

    features = [fact[0] for fact in ordered if fact[1] == "feature"]
    moved = [name for name in features if (name, "boxed") in facts and (name, "misfit") not in facts]
    types = _Types(moved, {}, set(), {})
    for name in (name for name in features if name not in moved):
        kinds = set(said(name, "kind"))
        if kinds <= {"int", "float"}:
            types.features[name] = float if "float" in kinds else None
        elif len(kinds) > 1 or "other" in kinds:
            types.features[name] = kind = _unified(name, said(name, "arrow"))
            inner = kind.value_type if pa.types.is_list(kind) and (name, "gap") not in facts else pa.null()
            if pa.types.is_integer(inner) or pa.types.is_floating(inner):
                types.arrays.add(name)
    for name, what, *_ in ordered:
        if what == "column" or (what == "feature" and name in moved):
            own = {fact[1:3] for fact in facts if fact[0] == name and (len(fact) == 3 or name in moved)}
            lacking = any(name not in keys for keys in said(None, "keys"))
            types.columns.setdefault(name, _dtype(own | ({("item", "none")} if lacking else set())))
    return types


def _unified(name: str, kinds: Sequence[Any]) -> pa.DataType:
    try:
        for error in (kind for kind in kinds if isinstance(kind, str)):
            raise pa.ArrowInvalid(error)
        return pa.unify_schemas([pa.schema({"": kind}) for kind in kinds], promote_options="permissive")[
            0
        ].type
    except pa.ArrowException as error:
        raise _mixed(name, error) from None


def _mixed(name: str, error: Exception) -> DataError:
    return DataError(
        f'the values of "{name}" are not of one type that can be stored: {error}. Convert them, or remove the key.'
    )


def _dtype(facts: set[tuple[Any, ...]]) -> Any:
    """A list of an Example has no gaps: a missing number is NaN, and missing text is empty."""
    kinds = {fact[1] for fact in facts if fact[0] == "item"}
    if kinds <= {"none"} or not kinds <= {"int", "float", "none"}:
        return object
    if kinds == {"int"} and ("large", 2**63) not in facts:
        return np.int64
    return np.float64 if "float" in kinds or ("large", _EXACT_IN_FLOAT32 + 1) not in facts else object


def _typed(batch: Entries, types: _Types) -> Iterator[Entries]:
    sound = [entry for entry in batch.entries if not entry.problem]
    for name, kind in types.features.items():
        holders = [entry.features for entry in sound if entry.features and name in entry.features]
        values = [features[name] for features in holders]
        for features, value in zip(holders, _as_type(name, values, kind, name in types.arrays), strict=True):
            features[name] = value
    for entry in sound if types.columns else ():
        features, entry.columns = entry.features or {}, entry.columns or {}
        entry.columns |= {name: list(features.pop(name)) for name in types.moved if name in features}
        for name, dtype in types.columns.items():
            column = entry.columns[name] if name in entry.columns else [None] * _boxes_in(entry)
            entry.columns[name] = np.array(list(map(_as_text, column)) if dtype is object else column, dtype)
    for entry in batch.entries:
        entry.pack_extras()
    yield batch


def _as_type(name: str, values: list[Any], kind: Any, as_arrays: bool) -> list[Any]:
    """Batches are typed one by one, so a whole number among decimals must become a decimal here."""
    if not isinstance(kind, pa.DataType):
        return list(map(kind, values)) if kind else values
    try:
        column = _as_arrow(values, kind)
    except (pa.ArrowException, OverflowError) as error:
        raise _mixed(name, error) from None
    if not as_arrays:
        return column.to_pylist()
    dtype = column.values.to_numpy().dtype
    return [np.array(value, dtype) for value in column.to_pylist()]


def _as_arrow(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    plain = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    try:
        return pa.array(plain, kind)
    except pa.ArrowException:
        return pa.array(list(map(with_map_entries, plain)), kind)


def _is_flat(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, list | tuple) and not any(
        isinstance(v, list | tuple | dict | np.ndarray) for v in value
    )


def _as_text(value: Any) -> str | bytes:
    if value is None or isinstance(value, str | bytes):
        return value or ""
    return json.dumps(value, default=str) if isinstance(value, list | tuple | dict) else str(value)
