"""Tables cut up by their hashes, and put together again: the two halves of `Flow.grouped`."""

import functools
import itertools
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.hashing import Hashes
from tfshard.core.index.flow import HASH

SEGMENT_BITS = 8
# Rows are gathered up to this before they are cut, so that the segments are not too small to be worth a read.
RUN_BYTES = 8_000_000
# What a function of a flow is handed at once, because it may make a Python object of each row.
_TABLE_ROWS = 4096
_TABLE_BYTES = 4_000_000


def hashes_of(table: pa.Table, column: str = HASH) -> Hashes:
    return table[column].to_numpy()


def in_order(tables: Sequence[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables).combine_chunks()
    return table.take(np.argsort(hashes_of(table), kind="stable"))


def segments(tables: Sequence[pa.Table], used_bits: int = 0) -> Iterator[tuple[int, bytes]]:
    """The number and the content of each segment that has rows. All share their first `used_bits` of hash."""
    table = in_order(tables)
    numbers = hashes_of(table) << np.uint64(used_bits) >> np.uint64(64 - SEGMENT_BITS)
    for start, stop in run_spans(numbers):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table[start:stop])
        yield int(numbers[start]), sink.getvalue().to_pybytes()


def table_in(segment: bytes) -> pa.Table:
    return pa.ipc.open_stream(segment).read_all()


def groups(tables: Sequence[pa.Table]) -> Iterator[pa.Table]:
    """All rows by their hash, in small tables that never part equal hashes."""
    table = in_order(tables)
    hashes = hashes_of(table)
    rows = min(_TABLE_ROWS, max(1, _TABLE_BYTES * len(table) // max(1, table.nbytes)))
    start = 0
    while start < len(table):
        stop = int(np.searchsorted(hashes, hashes[min(start + rows, len(table)) - 1], "right"))
        # A slice would be pickled with the whole of its buffers.
        yield table if stop - start == len(table) else table.take(np.arange(start, stop))
        start = stop


def spacing_of(count: int) -> int:
    """Numbers below `count`, times this, spread over all 64 bits. They are grouped like hashes, and stay in order."""
    return (2**64 - 1) // count


def run_starts(values: NDArray[Any]) -> NDArray[np.intp]:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.concatenate([[len(values) > 0], values[1:] != values[:-1]]))


def run_spans(*columns: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """Where each run of rows that are equal in all the columns begins and ends."""
    starts = functools.reduce(np.union1d, map(run_starts, columns)).tolist()
    return itertools.pairwise([*starts, len(columns[0])])


def keyed(hashes: Hashes | Sequence[int], values: Iterable[Any]) -> pa.Table:
    """Python values as a table to group. Two flows of such tables make a join."""
    pickled = [pickle.dumps(value, pickle.HIGHEST_PROTOCOL) for value in values]
    return pa.table({HASH: pa.array(hashes, pa.uint64()), "value": pa.array(pickled, pa.large_binary())})


def values_by_hash(table: pa.Table) -> Iterator[list[Any]]:
    """The values of each hash in a grouped table that `keyed` made, in no fixed order."""
    values = list(map(pickle.loads, table["value"].to_pylist()))
    return (values[start:stop] for start, stop in run_spans(hashes_of(table)))
