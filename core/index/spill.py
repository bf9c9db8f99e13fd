"""Temporary files for the parts of an index that do not fit in memory."""

import os
import tempfile
import threading
import weakref
from typing import NamedTuple

import pyarrow as pa

from tfshard.core.base.errors import DataError

# A small source is planned without any file.
HELD_BYTES = 16_000_000
# Paths repeat so much that this shrinks an index several times, for less than the disk would take.
_CODEC = "lz4_raw"


class Spilled(NamedTuple):
    """Where some bytes lie. Worker processes have each other's files under the same descriptors."""

    descriptor: int
    start: int
    length: int
    size: int

    def read(self) -> bytes:
        return pa.decompress(
            os.pread(self.descriptor, self.length, self.start), self.size, _CODEC, asbytes=True
        )


class SpillFile:
    """It has no name, so not even a crash leaves it behind. Threads may share one, and processes may not.

    Args:
        folder: None for the system's temporary folder.
        descriptor: Of the file that a worker process has been given.
    """

    def __init__(self, folder: str | None, descriptor: int | None = None) -> None:
        self.folder, self._descriptor = folder, descriptor
        self._end = 0 if descriptor is None else os.fstat(descriptor).st_size
        self._room = HELD_BYTES if descriptor is None else 0
        self._lock = threading.RLock()

    def descriptor(self) -> int:
        with self._lock:
            if self._descriptor is None:
                try:
                    file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
                except OSError as error:
                    raise self._unwritable(error) from None
                weakref.finalize(self, file.close)
                self._descriptor = file.fileno()
            return self._descriptor

    def keep(self, data: bytes) -> bytes | Spilled:
        """The bytes themselves, while there have been few."""
        with self._lock:
            self._room -= len(data)
            if self._room >= 0:
                return data
        return self.write(data)

    def write(self, data: bytes) -> Spilled:
        rest = memoryview(pa.compress(data, _CODEC, asbytes=True))
        with self._lock:
            spilled = Spilled(self.descriptor(), self._end, len(rest), len(data))
            end = self._end = self._end + len(rest)
        try:
            while rest:
                rest = rest[os.pwrite(spilled.descriptor, rest, end - len(rest)) :]
        except OSError as error:
            raise self._unwritable(error) from None
        return spilled

    def _unwritable(self, error: OSError) -> DataError:
        return DataError(
            f"the source's index cannot be written to {self.folder or tempfile.gettempdir()}: "
            f"{error.strerror}. Make room there, or name another folder with --temp-dir."
        )
