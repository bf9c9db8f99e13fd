"""Cuts the index into chunks. An input's own hash says whether one starts there, so adding it changes one chunk."""

import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.hashing import Hashes, salted
from tfshard.core.index.flow import Flow, joined
from tfshard.core.index.grouping import hashes_of, run_spans, spacing_of
from tfshard.core.index.items import ROW, with_columns

# A small source is still cut finely enough to keep every core busy to the end.
_SMALLEST_CHUNK = 256_000
_LEAST_CHUNKS = 64
# 8 MB is a tenth of a second of work or more, beside which a staged file costs nothing.
_MOST_DOUBLINGS = 5
_USUAL_INPUTS = 512


class RowChunk(NamedTuple):
    number: int
    last: bool
    rows: pa.Table


def chunk_bytes(source_size: int) -> int:
    """The size to aim for. It changes only when the source doubles."""
    doublings = max(source_size // (_LEAST_CHUNKS * _SMALLEST_CHUNK), 1).bit_length() - 1
    return _SMALLEST_CHUNK << min(doublings, _MOST_DOUBLINGS)


def starts_chunk(keys: Hashes, sizes: NDArray[Any], target: int) -> NDArray[np.bool_]:
    return salted(keys, "chunk", 0) / 2.0**64 < np.maximum(sizes / target, 1 / _USUAL_INPUTS)


def in_chunks(rows: Flow[pa.Table]) -> Flow[RowChunk]:
    """At least one, each with its rows in order. Chunk 0 holds what comes before the first start, if anything."""
    target = rows.map(lambda table: [int(table["size"].to_numpy().sum())]).summary(sum).map(chunk_bytes)
    starts = rows.map(_starts, target).summary(joined).map(sorted)
    # A row with no item stands for chunk 0, which must exist even if it is empty.
    anchor = starts.flow(lambda _: [pa.Table.from_pylist([{"hash": 0}], ROW)])
    chunks = rows.map(_numbered, starts).plus(anchor).grouped().map(_chunks, starts.map(len))
    # Kept, so that each chunk is a task of its own.
    return chunks.kept()


def _starts(rows: pa.Table, target: int) -> Iterator[list[bytes]]:
    yield rows["order"].filter(starts_chunk(hashes_of(rows), rows["size"].to_numpy(), target)).to_pylist()


def _numbered(rows: pa.Table, starts: list[bytes]) -> Iterator[pa.Table]:
    spacing = spacing_of(len(starts) + 1)
    yield with_columns(
        rows, hash=[bisect.bisect(starts, each) * spacing for each in rows["order"].to_pylist()]
    )


def _chunks(rows: pa.Table, starts: int) -> Iterator[RowChunk]:
    hashes = hashes_of(rows)
    for start, stop in run_spans(hashes):
        own, number = rows[start:stop], int(hashes[start]) // spacing_of(starts + 1)
        yield RowChunk(number, number == starts, own.filter(own["item"].is_valid()).sort_by("order"))
