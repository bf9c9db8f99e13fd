"""Records on their way through a shuffle.

Each record gets a seeded 64-bit key, and the shuffled order is that of the keys. A segment holds the records
whose keys lie in one range: their keys, their ref ids if there is a ledger, then the records under LZ4.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError
from tfshard.core.base.hashing import Hashes, hash_text, salted
from tfshard.core.dataset.chunks import ChunkBatch
from tfshard.core.records.blocks import Block
from tfshard.core.records.framing import Framed, crc32c, scan

_LZ4 = pa.Codec("lz4_raw")


@dataclass(frozen=True)
class Keyed:
    records: Framed
    keys: Hashes
    ids: Hashes | None


def shuffle_keys(load: ChunkBatch[Any], count: int, seed: int) -> Hashes:
    first = np.uint64(hash_text(f"{load.chunk.seed}:{load.number}"))
    return salted(first + np.arange(count, dtype=np.uint64), "order", seed)


def range_of(keys: Hashes, count: int) -> NDArray[np.int64]:
    """Which of `count` equal ranges each key lies in. The ranges of a multiple of `count` nest in these."""
    return ((keys >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.int64)


def pack(records: list[Framed], keys: list[Hashes], ids: list[Hashes], count: int) -> list[Block]:
    """`count` segments, some perhaps empty. `records` is emptied."""
    whole = records[0] if len(records) == 1 else Framed.join(records)
    records.clear()
    keyed = Keyed(whole, np.concatenate(keys), np.concatenate(ids) if ids else None)
    filled = divide(keyed, range_of(keyed.keys, count))
    return [filled.get(number, Block(b"", 0, 0, 0)) for number in range(count)]


def divide(keyed: Keyed, numbers: NDArray[np.int64]) -> dict[int, Block]:
    """A segment for each number that occurs, with its records in the order that they had."""
    # NumPy sorts 16-bit values by radix.
    order = np.argsort(numbers.astype(np.uint16) if numbers.max() < 1 << 16 else numbers, kind="stable")
    numbers = numbers[order]
    starts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(order)]
    records, keys, ids = keyed.records.take(order), keyed.keys[order], keyed.ids
    columns = [keys] if ids is None else [keys, ids[order]]
    segments = {}
    for start, stop in itertools.pairwise(starts):
        raw = records.data[records.offsets[start] : records.offsets[stop]]
        data = b"".join([*(column[start:stop].data for column in columns), _LZ4.compress(raw)])
        segments[int(numbers[start])] = Block(data, stop - start, len(raw), crc32c(data))
    return segments


def unpack(segments: Sequence[Block], *, with_ids: bool) -> Keyed:
    """The records of some segments, end to end."""
    data = np.empty(sum(segment.raw_bytes for segment in segments), np.uint8)
    columns = np.empty((2 if with_ids else 1, sum(segment.records for segment in segments)), np.uint64)
    end = count = 0
    for segment in segments:
        if crc32c(segment.data) != segment.crc32c:
            raise DataError("a staged file was damaged while the job ran. Run the same command again.")
        head = np.frombuffer(segment.data, np.uint64, len(columns) * segment.records)
        columns[:, count : count + segment.records] = head.reshape(len(columns), -1)
        raw = _LZ4.decompress(memoryview(segment.data)[head.nbytes :], segment.raw_bytes)
        data[end : end + segment.raw_bytes] = np.frombuffer(raw, np.uint8)
        end, count = end + segment.raw_bytes, count + segment.records
    return Keyed(Framed(data, scan(data, False)[0]), columns[0], columns[1] if with_ids else None)
