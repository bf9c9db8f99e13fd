"""Framed Examples to Arrow columns, and new features into Examples whose other bytes stay as they are."""

from collections.abc import Collection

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
    wanted = None if names is None else [name.encode() for name in names]
    found = _decoder.decode(records.data, np.ascontiguousarray(records.offsets), wanted)
    if found is None:
        return None
    columns, rows = {}, len(records)
    for name, kind, valid, missing, lists, strings, data in found:
        try:
            name = name.decode()
        except UnicodeDecodeError:
            return None
        if kind is None:
            columns[name] = pa.nulls(rows)
            continue
        buffers = [None, *map(pa.py_buffer, (strings, data) if kind == "bytes" else (data,))]
        values = pa.Array.from_buffers(ARROW_TYPES[kind], int(lists[-1]), buffers, 0)
        buffers = [pa.py_buffer(valid) if missing else None, pa.py_buffer(lists)]
        columns[name] = pa.Array.from_buffers(pa.large_list(values.type), rows, buffers, missing, 0, [values])
    return dict(sorted(columns.items()))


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
