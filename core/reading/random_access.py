"""Records in any order, with each block inflated only once."""

import bisect
import os
import shutil
import tempfile
import threading
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.reading.access import Records
from tfshard.core.records.blocks import stored_spans
from tfshard.core.records.framing import FOOTER, HEADER, scan

# The temporary folder is not ours alone.
_SPARE_SHARE = 0.2


class _Place(NamedTuple):
    """Where the records of a block, the first of which has the number `first`, can be read as they are.

    Attributes:
        start: In the temporary file, or in the shard `path`.
        stored: They lie in a gzip member there that holds them without compression.
    """

    first: int
    offsets: NDArray[np.int64]
    start: int
    path: str | None = None
    stored: bool = False


class RandomAccess:
    """Records that are asked for out of order come straight from their shard, if it does not compress them.

    Other blocks are kept inflated in a temporary file of this process, for as long as its disk has room.
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomAccess, (self._records,)

    def _reset(self) -> None:
        self._owner, self._lock = os.getpid(), threading.Lock()
        self._firsts: list[int] = []
        self._places: list[_Place] = []
        self._file: IO[bytes] | None = None
        self._size, self._previous = 0, -1

    def payload(self, number: int) -> Any:
        if self._owner != os.getpid():
            self._reset()
        with self._lock:
            in_order, self._previous = number == self._previous + 1, number
            place = self._place_of(number)
            if place is None and not in_order:
                self._keep(number)
                place = self._place_of(number)
        if place is None:
            return self._records.payload(number)
        start, stop = place.offsets[number - place.first : number - place.first + 2].tolist()
        if place.path is None:
            assert self._file
            return os.pread(self._file.fileno(), stop - start - HEADER - FOOTER, place.start + start + HEADER)
        spans = stored_spans(start, stop) if place.stored else [(start, stop)]
        low = spans[0][0]
        data = memoryview(storage.read(place.path, place.start + low, spans[-1][1] - low))
        framed = b"".join(data[begin - low : end - low] for begin, end in spans)
        if scan(framed)[0].tolist() != [0, stop - start]:
            raise DataError(f"{place.path} has changed since it was opened. Open it again.")
        return framed[HEADER:-FOOTER]

    def _place_of(self, number: int) -> _Place | None:
        at = bisect.bisect_right(self._firsts, number) - 1
        return (
            self._places[at]
            if at >= 0 and number - self._firsts[at] < len(self._places[at].offsets) - 1
            else None
        )

    def _keep(self, number: int) -> None:
        for first, run, origin in self._records.runs_for(number):
            offsets = run.offsets - run.offsets[0]
            if self._place_of(first):
                continue
            if origin and storage.is_local(origin[0]):
                path, start, stored = origin
                place = _Place(first, offsets, start, path, stored)
            elif (start := self._written(run.bytes)) >= 0:
                place = _Place(first, offsets, start)
            else:
                return
            at = bisect.bisect(self._firsts, first)
            self._firsts.insert(at, first)
            self._places.insert(at, place)

    def _written(self, data: Any) -> int:
        """Where it now lies in the temporary file; -1 if there is no room."""
        try:
            usage = shutil.disk_usage(tempfile.gettempdir())
            if usage.free - len(data) < _SPARE_SHARE * min(usage.total, usage.free + self._size):
                return -1
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            if os.pwrite(self._file.fileno(), data, self._size) != len(data):
                return -1
        except OSError:
            return -1
        self._size += len(data)
        return self._size - len(data)
