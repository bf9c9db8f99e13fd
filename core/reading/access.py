"""Any record of some files by its number."""

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import deflate
import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.dataset.index import BlockIndex
from tfshard.core.reading.collection import RecordFile
from tfshard.core.reading.counting import Count, count_files
from tfshard.core.reading.stream import stream
from tfshard.core.reading.verifying import read_block_index
from tfshard.core.records.blocks import is_stored
from tfshard.core.records.framing import Framed, crc32c, scan

_FOREIGN_BLOCK_BYTES = 64 * 1024

Origin = tuple[str, int, bool]
"""Of a block that is not compressed: its file, where it starts there, and whether it is a gzip member all the same."""


class Records:
    """The records of files, numbered through. It pickles, holds no file open, and is safe across threads.

    A record costs one block, where a file has blocks or is not compressed. Someone else's gzip or zlib can
    only be read forwards, so there it costs the inflating of all that lies before it, or since the last one.
    """

    def __init__(self, files: Sequence[RecordFile], counts: Sequence[Count] | None = None) -> None:
        self.files = tuple(files)
        if counts is not None:
            self.__dict__["counts"] = list(counts)
        self._indexes: dict[int, BlockIndex] = {}
        self._last: tuple[int, int, Framed] | None = None
        self._cursors: dict[int, tuple[int, Iterator[Framed]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Counts go along, so that no worker process has to scan the files again."""
        return self.__dict__ | {"counts": self.counts, "_last": None, "_cursors": {}}

    @functools.cached_property
    def counts(self) -> list[Count]:
        return count_files(self.files)

    @functools.cached_property
    def starts(self) -> list[int]:
        """The number of each file's first record, and then the record count."""
        return [0, *itertools.accumulate(count.records for count in self.counts)]

    def __len__(self) -> int:
        return self.starts[-1]

    def payload(self, number: int) -> memoryview:
        return self.framed(number).payload(0)

    def framed(self, number: int) -> Framed:
        at = bisect.bisect_right(self.starts, number) - 1
        number -= self.starts[at]
        last = self._last
        if last is None or last[0] != at or not 0 <= number - last[1] < len(last[2]):
            file = self.files[at]
            forwards = file.index_path is None and file.compression != "none"
            first, run = self._run(at, number) if forwards else self._block(at, number)[:2]
            self._last = last = at, first, file.completed(run)
        return last[2].slice(number - last[1], number - last[1] + 1)

    def runs(self) -> Iterator[Framed]:
        return (file.completed(run) for file in self.files for run in stream(file))

    def runs_for(self, number: int) -> Iterator[tuple[int, Framed, Origin | None]]:
        """All that must be inflated for a record: its block, or all of a file that has none. Each run comes with the
        number of its first record."""
        at = bisect.bisect_right(self.starts, number) - 1
        file, first = self.files[at], self.starts[at]
        if file.index_path or file.compression == "none":
            within, run, origin = self._block(at, number - first)
            yield first + within, file.completed(run), None if file.partitions else origin
            return
        for run in stream(file):
            yield first, file.completed(run), None
            first += len(run)

    def _block(self, at: int, number: int) -> tuple[int, Framed, Origin | None]:
        file = self.files[at]
        if at not in self._indexes:
            self._indexes[at] = read_block_index(file) if file.index_path else _scanned_index(file)
        index = self._indexes[at]
        block = index.block_of(number)
        size, raw_bytes, records, crc = index.entries[block].item() if block < len(index) else (0, 0, -1, 0)
        data: Any = storage.read(file.path, int(index.byte_starts[block]), size)
        if crc32c(data) == crc:
            stored = file.compression != "none" and is_stored(data, raw_bytes)
            origin = (
                (file.path, int(index.byte_starts[block]), stored)
                if stored or file.compression == "none"
                else None
            )
            data = data if file.compression == "none" else deflate.gzip_decompress(data, raw_bytes)
            # The block's CRC has already vouched for every record in it.
            offsets, _ = scan(data, payloads=False)
            if len(offsets) - 1 == records:
                return int(index.record_starts[block]), Framed(np.frombuffer(data, np.uint8), offsets), origin
        raise DataError(
            f"{file.path}, record {number}: the block at byte {index.byte_starts[block]} is damaged or cut "
            "short. Restore the file; tfshard verify tells what else is affected."
        )

    def _run(self, at: int, number: int) -> tuple[int, Framed]:
        # Taking the cursor out is what keeps two threads from sharing it.
        first, runs = self._cursors.pop(at, (0, None))
        if runs is None or first > number:
            first, runs = 0, stream(self.files[at])
        for run in runs:
            if number < first + len(run):
                self._cursors = {at: (first + len(run), runs)}
                return first, run
            first += len(run)
        raise DataError(f"{self.files[at].path} has changed since it was counted. Open it again.")


def _scanned_index(file: RecordFile) -> BlockIndex:
    runs = stream(file, run_bytes=_FOREIGN_BLOCK_BYTES)
    return BlockIndex.of((len(run.bytes), len(run.bytes), len(run), crc32c(run.bytes)) for run in runs)
