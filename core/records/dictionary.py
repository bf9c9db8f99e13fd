"""Counts the distinct values of text columns, and finds their places in a list. An empty value is a missing one."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.records import _dictionary

MOST_VALUES = _dictionary.MOST_VALUES


class Dictionary:
    """Unlike Arrow's `index_in`, it builds its hash table only once. Raises ValueError if a value comes twice."""

    def __init__(self, values: pa.Array) -> None:
        self._table = _dictionary.Dictionary(_buffers(values))

    def find(self, values: pa.Array, otherwise: int) -> tuple[NDArray[np.int64], int, int]:
        """The place of each value, how many are unknown, and how many are missing."""
        return self._table.find(_buffers(values), otherwise)


def counted_parts(values: pa.Array, parts: int) -> pa.Array:
    """The counts, packed into so many byte strings. A value is always in the same one."""
    return binary_array(*_dictionary.count(_buffers(values), parts))


def merged_counts(packed: pa.Array) -> pa.Table:
    """Each `value` of some such byte strings, with its total `count`."""
    offsets, data, _, _ = _buffers(packed)
    offsets, data, counts = _dictionary.merge(data[offsets[0] : offsets[-1]])
    return pa.table({"value": binary_array(offsets, data), "count": counts})


def binary_array(offsets: NDArray[np.int64], data: Any) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers, 0)


def offsets_and_bytes(values: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Of a column of text or bytes that has no null. The offsets start at 0."""
    offsets, data, _, _ = _buffers(values)
    return offsets - offsets[0], data[offsets[0] : offsets[-1]]


def _buffers(values: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8], Any, int]:
    if not len(values):
        return np.zeros(1, np.int64), np.empty(0, np.uint8), None, 0
    valid, offsets, data = values.buffers()
    kind = np.dtype(np.int32 if values.type in (pa.string(), pa.binary()) else np.int64)
    ends = np.frombuffer(offsets, kind, len(values) + 1, kind.itemsize * values.offset)
    bits = np.frombuffer(valid, np.uint8) if values.null_count else None
    return ends.astype(np.int64, copy=False), np.frombuffer(data or b"", np.uint8), bits, values.offset
