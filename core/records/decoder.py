"""Framed Examples to Arrow columns, and new features into Examples whose other bytes stay as they are."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.features import FeatureType
from tfshard.core.records import _decoder
from tfshard.core.records.framing import Framed

ARROW_TYPES: dict[FeatureType, pa.DataType] = {
    "int64": pa.int64(),
    "float": pa.float32(),
    "bytes": pa.large_binary(),
}


def decode(records: Framed, names: Collection[str] | None = None) -> dict[str, pa.Array] | None:
    """A column of lists for each feature, or for each of `names` that occurs. A row that lacks it is null.

    None unless the records are plain Examples whose features each have one type and come once in a record.
    """
    found = _decoded(records, names, None)
    return found and found[0]


class Hashed(NamedTuple):
    """Hashes that depend on names, types and values, and not on how a record is written.

    Attributes:
        records: The sum of those of each record's features.
        features: The type of each, and the sum of its hashes over all records.
        columns: As `decode` gives them.
    """

    records: NDArray[np.uint64]
    features: dict[str, tuple[FeatureType, int]]
    columns: dict[str, pa.Array]


def hash_records(records: Framed, names: Collection[str] = ()) -> Hashed | None:
    """Only `names` are decoded. None where `decode` gives None."""
    hashes = np.zeros(len(records), np.uint64)
    found = _decoded(records, names, hashes)
    return found and Hashed(hashes, found[1], found[0])


def _decoded(
    records: Framed, names: Collection[str] | None, hashes: NDArray[np.uint64] | None
) -> tuple[dict[str, pa.Array], dict[str, tuple[FeatureType, int]]] | None:
    wanted = None if names is None else [name.encode() for name in names]
    found = _decoder.decode(records.data, np.ascontiguousarray(records.offsets), wanted, hashes)
    if found is None:
        return None
    try:
        named = sorted((name.decode(), *rest) for name, *rest in found)
    except UnicodeDecodeError:
        return None
    columns = {name: _column(kind, len(records), *content) for name, kind, _, content in named if content}
    return columns, {name: (kind, total) for name, kind, total, _ in named if kind}


def _column(
    kind: FeatureType | None, rows: int, valid: Any, missing: int, lists: Any, strings: Any, data: Any
) -> pa.Array:
    if kind is None:
        return pa.nulls(rows)
    buffers = [None, *map(pa.py_buffer, (strings, data) if kind == "bytes" else (data,))]
    values = pa.Array.from_buffers(ARROW_TYPES[kind], int(lists[-1]), buffers, 0)
    buffers = [pa.py_buffer(valid) if missing else None, pa.py_buffer(lists)]
    return pa.Array.from_buffers(pa.large_list(values.type), rows, buffers, missing, 0, [values])


def splice(
    old: Framed,
    rows: NDArray[np.int64],
    new: Framed,
    replaced: Collection[str],
    dropped: Collection[str] = (),
) -> Framed | None:
    """Each `new` record, with all else that the record `rows[i]` of `old` holds. None if that is no Example.

    Args:
        replaced: Every feature of `new`. Where a new record lacks one, the old one stays only if it has no values.
        dropped: More features to leave out.
    """
    made = _decoder.splice(
        old.data,
        np.ascontiguousarray(old.offsets),
        np.ascontiguousarray(rows, np.int64),
        new.data,
        np.ascontiguousarray(new.offsets),
        [name.encode() for name in dropped],
        [name.encode() for name in replaced],
    )
    return made and Framed(*made)
